"""Recognises the ops that a reduction may apply in any order, and applies them pairwise."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from irnb.dialects.elementwise import evaluate
from irnb.dialects.vector import REDUCTION_KINDS
from irnb.ir import Op, Value


def combiner_of(accumulator: Value, yielded: Value) -> tuple[Op, Value] | None:
    """The op and the term in `yielded = op(accumulator, term)`, if nothing else sees the running value."""
    op = yielded.defined_by(*REDUCTION_KINDS)
    if op is None or accumulator.uses != {op: 1} or sum(yielded.uses.values()) != 1:
        return None
    return op, op.operands[op.operands[0] is accumulator]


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
