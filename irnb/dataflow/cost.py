"""The bytes that a dispatch moves and the arithmetic that it does, worked out from its shapes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from irnb.dialects import flow, structured
from irnb.ir import FloatType, Op, ScalarType, ShapedType, Type

_NOT_ARITHMETIC = ("constant", "select", "extf", "truncf", "sitofp", "uitofp", "bitcast")
_ONLY_MOVE = ("pack", ".scatter", ".gather", ".sort", ".topk", ".im2col")
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Amount:
    """A count that may grow with dynamic sizes. `terms` has the coefficient of each power of such a size."""

    terms: Counter[int]

    @classmethod
    def of(cls, shape: Sequence[int | None], each: int) -> Amount:
        return cls(+Counter({shape.count(None): each * math.prod(size for size in shape if size is not None)}))

    @classmethod
    def total(cls, amounts: Iterable[Amount]) -> Amount:
        terms: Counter[int] = Counter()
        for amount in amounts:
            for power, coefficient in amount.terms.items():
                terms[power] += coefficient
        return cls(terms)

    @property
    def value(self) -> int | None:
        """None if it depends on a dynamic size."""
        return None if any(self.terms) else self.terms[0]

    def at(self, size: int) -> int:
        """With every dynamic size the same."""
        return sum(coefficient * size**power for power, coefficient in self.terms.items())

    def spell(self, unit: str) -> str:
        """As in `4.1 kB + 256 B·?`."""
        powers = {0: "", 1: "·?"}
        return " + ".join(
            quantity(coefficient, unit) + powers.get(power, f"·?{str(power).translate(_SUPERSCRIPTS)}")
            for power, coefficient in sorted(self.terms.items()) or [(0, 0)]
        )


class Cost(NamedTuple):
    """`flops` is None where the ops do not tell."""

    bytes: Amount
    flops: Amount | None

    @classmethod
    def total(cls, costs: Sequence[Cost]) -> Cost:
        flops = [cost.flops for cost in costs if cost.flops]
        return cls(
            Amount.total(cost.bytes for cost in costs), Amount.total(flops) if len(flops) == len(costs) else None
        )

    def __str__(self) -> str:
        parts = [(self.bytes, "B"), (self.flops, "FLOP")]
        return ", ".join(amount.spell(unit) for amount, unit in parts if amount and amount.terms)


def quantity(number: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G", "T"):
        if number < 999.5 or prefix == "T":
            break
        number /= 1000
    return f"{number:.3g} {prefix}{unit}"


def cost_of(kernel: Op | None, types: Sequence[Type]) -> Cost:
    """Bytes are those of the tensors that it loads and stores, or else of its `types`."""
    ops = kernel.body.ops if kernel and kernel.regions[0].blocks else []
    known = [op for op in ops if not op.is_opaque and not _is_second_layout(op)]
    moved = [op.type if op.name == flow.LOAD else op.value.type for op in known if op.name in (flow.LOAD, flow.STORE)]
    flops = [_flops(op) for op in ops]
    counted = [amount for amount in flops if amount]
    return Cost(
        Amount.total(map(_bytes, moved or types)), Amount.total(counted) if ops and len(counted) == len(ops) else None
    )


def _is_second_layout(load: Op) -> bool:
    """A cast ties packed weights to those that the ops name. A kernel reads only one of the two."""
    casts = (
        [user for user in load.result.uses if user.name.endswith("conversion_cast")] if load.name == flow.LOAD else []
    )
    return any(load.result in cast.operands[1:] for cast in casts)


def _bytes(type: Type) -> Amount:
    if isinstance(type, ShapedType) and isinstance(type.element, ScalarType):
        return Amount.of(type.shape, -(-type.element.width // 8))
    return Amount(Counter())


def _flops(op: Op) -> Amount | None:
    """Each float op counts as one at each point of the loops, `exp` as much as an addition."""
    if structured.is_structured(op) and not op.is_opaque:
        with op.reading():
            return Amount.of(structured.loop_shape(op), sum(map(_is_arithmetic, structured.body(op).ops)))
    if op.name.startswith(("arith.", "math.")) and op.results and isinstance(op.results[0].type, ShapedType):
        return Amount.of(op.results[0].type.shape, _is_arithmetic(op))
    if op.name == "iree_linalg_ext.scan" and not op.is_opaque:
        return Amount.of(op.operands[0].type.shape, sum(map(_is_arithmetic, op.body.ops)))
    computes = op.name.startswith(("linalg.", "iree_linalg_ext.", "scf.", "vector."))
    return None if computes and not op.name.endswith(_ONLY_MOVE) else Amount(Counter())


def _is_arithmetic(op: Op) -> bool:
    dialect, _, name = op.name.partition(".")
    if dialect not in ("arith", "math") or name in _NOT_ARITHMETIC or not op.results:
        return False
    type = op.results[0].type
    return isinstance(type.element if isinstance(type, ShapedType) else type, FloatType)
