"""Recognises the ops that a reduction may apply in any order, and applies them pairwise."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from irnb.dialects.elementwise import evaluate
from irnb.dialects.vector import REDUCTION_KINDS
from irnb.ir import Block, IntegerType, Op, Value

_UFUNCS = {"arith.addf": np.add, "arith.addi": np.add, "arith.mulf": np.multiply, "arith.muli": np.multiply}
_UFUNCS["complex.add"] = np.add


def combiner_of(accumulator: Value, yielded: Value) -> tuple[Op, Value] | None:
    """The op and the term in `yielded = op(accumulator, term)`, if nothing else sees the running value."""
    op = yielded.defined_by(*REDUCTION_KINDS)
    if op is None or accumulator.uses != {op: 1} or sum(yielded.uses.values()) != 1:
        return None
    return op, op.operands[op.operands[0] is accumulator]


def sole_combiner(body: Block) -> Op | None:
    """The op of a body that does nothing but combine its two arguments."""
    found = combiner_of(body.arguments[0], body.terminator.operands[0])
    return found[0] if found and found[1] is body.arguments[1] and len(body.ops) == 2 else None


def ufunc_of(combiner: Op) -> np.ufunc | None:
    """For a sum or a product that NumPy rounds or wraps as its type does."""
    type = combiner.type
    is_native = not type.is_padded and type.width >= (8 if isinstance(type, IntegerType) else 16)
    return _UFUNCS.get(combiner.name) if is_native else None


def is_exact(combiner: Op) -> bool:
    """Whether it gives the same bits in any order."""
    return combiner.name not in ("arith.addf", "arith.mulf", "complex.add")


def reduce_pairwise(combiner: Op, terms: np.ndarray, axes: Iterable[int]) -> np.ndarray:
    """Folds each axis in half until one element is left, so that rounding errors grow with the logarithm of its size.

    NumPy's own reductions are pairwise only along contiguous axes, and add f16 in f32.
    """
    for axis in axes:
        before: tuple[Any, ...] = (slice(None),) * axis
        while half := terms.shape[axis] // 2:
            low, high, odd = (terms[(*before, slice(i * half, (i + 1) * half))] for i in range(3))
            terms = evaluate(combiner, low, high)
            if odd.shape[axis]:
                terms = np.concatenate([terms, odd], axis)
    return terms
