"""What an inspection found, in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from irnb.debug.inspection.build import Input
from irnb.debug.inspection.culprit import Culprit
from irnb.ir import Location, Op

if TYPE_CHECKING:
    from irnb.debug.inspection.run import DispatchRun

_SIGNS = {"arith.addf": "+", "arith.subf": "-", "arith.mulf": "*", "arith.divf": "/"}
_POLES = ("arith.divf", "math.rsqrt", "math.log", "math.log2", "math.log10", "math.powf", "math.fpowi")


@dataclass(frozen=True, repr=False)
class Finding:
    """`op` is in the user's own module. `dispatch` is None for an input, and for an op that runs on the host.

    `index` is a point of the dispatch's loops around the op, whose trip counts are `shape`. There `scalar_op` turned
    `operands` into `result`. For an input they are the index and the shape of the array.
    """

    kind: str  # "op", "argument", "weight", "edit", "zeros" or "uninitialized"
    message: str
    op: Op
    dispatch: DispatchRun | None = None
    index: tuple[int, ...] | None = None
    shape: tuple[int, ...] | None = None
    scalar_op: str | None = None
    operands: tuple[Any, ...] = ()
    result: Any = None

    @property
    def location(self) -> Location | None:
        return self.op.location

    @property
    def line(self) -> int | None:
        return self.op.line

    @property
    def place(self) -> str:
        """The element and the dispatch."""
        parts = [f"at {list(self.index)} of {list(self.shape or ())}"] if self.index else []
        if self.dispatch:
            number = self.dispatch.number
            parts.append(f"in {self.dispatch.name} ({'at load time' if number is None else f'dispatches[{number}]'})")
        return " ".join(parts)

    def __repr__(self) -> str:
        heading = f"{self.location}: {self.message}" if self.location else self.message
        return "\n".join(filter(None, [heading, self.location and self.location.excerpt(), self.place]))


def _number(value: Any) -> str:
    return f"{value.item() if isinstance(value, np.generic) else value:.6g}".replace("nan", "NaN")


def _formula(name: str, operands: Sequence[Any]) -> str:
    numbers = list(map(_number, operands))
    return f" {_SIGNS[name]} ".join(numbers) if name in _SIGNS else f"{name.partition('.')[2]}({', '.join(numbers)})"


def of_culprit(culprit: Culprit, op: Op, dispatch: DispatchRun | None) -> Finding:
    name, operands, result = culprit.op.name, culprit.operands, culprit.result
    type = culprit.op.results[0].type
    if culprit.is_folded:
        message = f"{op.name} makes {_number(result)} out of constants"
        message += f": {', '.join(map(_number, operands))}" * bool(operands)
    elif result is None:
        message = f"{op.name} overflows {type} while it adds up, in the order that its kernel takes"
    else:
        is_conversion = "source" in culprit.op.definition.groups and name.startswith("arith.")
        if is_conversion and not culprit.origin:
            what, formula = f"overflows {type}", f"{_number(operands[0])} rounds to"
        elif culprit.origin:
            what, formula = (
                f"overflows {type}",
                f"{_formula(*culprit.origin)} = {_number(operands[0])}, which rounds to",
            )
        else:
            is_pole = name in _POLES and operands[name == "arith.divf"] == 0
            is_invalid = np.isnan(result) and not (culprit.is_sum and np.isfinite(operands).all())
            what = "makes a NaN" if is_invalid else "makes an infinity" if is_pole else f"overflows {type}"
            formula = f"{_formula(name, operands)} gives"
        message = f"{op.name} {what}{' while it accumulates' * culprit.is_sum}: {formula} {_number(result)}"
    return Finding("op", message, op, dispatch, culprit.index, culprit.shape, name, operands, result)


def of_input(given: Input, op: Op) -> Finding:
    statistics = given.statistics
    subject = "the edited value" if given.kind == "edit" else f"the {given.kind}"
    message = f"{subject} {given.name} holds {statistics.specials}"
    return Finding(given.kind, message, op, None, given.index, statistics.shape)
