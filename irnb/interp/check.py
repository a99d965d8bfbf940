"""The check dialect. A failed expectation is an error that names the first element at fault."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.dialects.check import DEFAULT_TOLERANCES
from irnb.interp.arrays import spell
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.ir import Op


def _require_all(op: Op, holds: Any, actual: Any, expected: Any) -> None:
    if not np.all(holds):
        place: Any = np.unravel_index(np.argmin(holds), np.shape(holds))
        wanted = np.broadcast_to(expected, np.shape(holds))[place]
        count = f"; {np.size(holds) - np.count_nonzero(holds)} of {np.size(holds)} elements differ" * bool(place)
        raise op.error(f"{op.actual}{spell(place) if place else ''} is {actual[place]!s}, not {wanted!s}{count}")


@rule("check.expect_true", "check.expect_false", "check.expect_all_true")
def expect_truth(interpreter: Interpreter, op: Op, *operands: Any) -> None:
    wanted = op.name.endswith("true")
    _require_all(op, (operands[-1] != 0) == wanted, operands[-1], str(wanted).lower())


@rule(*(f"check.expect_{kind}{suffix}" for kind in ("eq", "almost_eq") for suffix in ("", "_const")))
def expect_equal(interpreter: Interpreter, op: Op, *operands: np.ndarray) -> None:
    """As in IREE, `expect_eq` compares bits, and `expect_almost_eq` takes one NaN for another."""
    actual, expected = (operands[-1], op.value.array) if op.name.endswith("_const") else operands[-2:]
    if actual.shape != expected.shape:
        raise op.error(f"{op.actual} has shape {spell(actual.shape)}, not {spell(expected.shape)}")
    if "almost" in op.name:
        tolerances = {name: float(op.attributes.get(name, value)) for name, value in DEFAULT_TOLERANCES.items()}  # type: ignore[arg-type]
        wide = np.complex128 if actual.dtype.kind == "c" else np.float64
        holds = np.isclose(actual.astype(wide), expected.astype(wide), tolerances["rtol"], tolerances["atol"], True)
    else:
        holds = actual.view(f"V{actual.itemsize}") == expected.view(f"V{expected.itemsize}")
    _require_all(op, holds, actual, expected)
