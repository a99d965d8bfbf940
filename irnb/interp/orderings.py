"""Sort, top-k and arg_compare. A comparator may be strict or not: elements that it does not order keep their order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irnb.dialects.orderings import ARG_COMPARE, SORTS, TOPKS, unsorted
from irnb.interp.along_dim import require_shape, run_on_arrays
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.ir import Op


def _order(interpreter: Interpreter, op: Op, keys: Sequence[np.ndarray], ranks: np.ndarray) -> np.ndarray:
    """The permutation that sorts the last axis by the op's comparator, and then by `ranks` and by position."""

    def goes_first(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        pairs = [[np.take_along_axis(key, side, -1) for side in (a, b)] for key in (*keys, ranks)]
        forward, backward = (
            run_on_arrays(interpreter, op.body, [side for pair in pairs[:-1] for side in pair[::step]])[0]
            for step in (1, -1)
        )
        return np.where(forward != backward, forward, np.where(np.equal(*pairs[-1]), a < b, np.less(*pairs[-1])))

    return _bitonic_order(ranks.shape, goes_first)


def _bitonic_order(shape: tuple[int, ...], goes_first: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """A sorting network compares many pairs at once, and gives a permutation whatever the comparator says."""
    places = np.arange(shape[-1])
    order = np.broadcast_to(places, shape).copy()
    for stage in range(max(shape[-1] - 1, 0).bit_length()):
        for flipped in [(2 << stage) - 1, *(1 << bit for bit in reversed(range(stage)))]:
            low = places[(places < places ^ flipped) & (places ^ flipped < shape[-1])]
            a, b = order[..., low], order[..., low ^ flipped]
            stays = goes_first(a, b)
            order[..., low], order[..., low ^ flipped] = np.where(stays, a, b), np.where(stays, b, a)
    return order


def _positions(rows: np.ndarray) -> np.ndarray:
    return np.broadcast_to(np.arange(rows.shape[-1]), rows.shape)


@rule(*SORTS)
def sort(interpreter: Interpreter, op: Op, *operands: np.ndarray) -> list[Any]:
    for number, operand in enumerate(operands):
        require_shape(op, number, operand, operands[0].shape)
    rows = [np.moveaxis(operand, op.dimension, -1) for operand in operands[: len(unsorted(op))]]
    order = _order(interpreter, op, rows, _positions(rows[0]))
    return [np.moveaxis(np.take_along_axis(row, order, -1), -1, op.dimension) for row in rows]


def _candidates(op: Op, operands: Sequence[np.ndarray], shape: Sequence[int]) -> list[np.ndarray]:
    """The values and their indices, with the op's dim last. Its outputs must have the given shape."""
    for number, operand in enumerate(operands):
        require_shape(op, number, operand, operands[0].shape if number < len(op.inputs) else tuple(shape))
    values, *indices = (np.moveaxis(operand, op.dimension, -1) for operand in operands[: len(op.inputs)])
    return [values, *(indices or [_positions(values)])]


@rule(*TOPKS)
def topk(interpreter: Interpreter, op: Op, *operands: np.ndarray) -> list[Any]:
    """The first version's outputs hold the best so far, and compete. Of equal values it takes the lower index."""
    outputs, shape = operands[len(op.inputs) :], list(operands[0].shape)
    count = shape[op.dimension] = outputs[0].shape[op.dimension]
    rows = _candidates(op, operands, shape)
    if op.name.endswith("_v2"):
        if count > rows[0].shape[-1]:
            raise op.error(f"it cannot take {count} elements out of {rows[0].shape[-1]}")
        ranks = _positions(rows[0])
    else:
        pairs = zip(outputs, rows, strict=True)
        rows = [np.concatenate([np.moveaxis(old, op.dimension, -1), new.astype(old.dtype)], -1) for old, new in pairs]
        ranks = rows[1]
    order = _order(interpreter, op, rows[:1], ranks)[..., :count]
    return [
        np.moveaxis(np.take_along_axis(row, order, -1), -1, op.dimension).astype(output.dtype)
        for row, output in zip(rows, outputs, strict=False)
    ]


@rule(ARG_COMPARE)
def arg_compare(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    """Each value in turn takes the lead if the comparator prefers it to the leader, which starts as the outputs."""
    operands, base = (operands[:-1], operands[-1]) if op.index_base else (operands, 0)
    values, indices = _candidates(op, operands, np.delete(operands[0].shape, op.dimension).tolist())
    best, place = operands[-2:]
    indices = (indices + base).astype(place.dtype)
    for i in range(values.shape[-1]):
        (wins,) = run_on_arrays(interpreter, op.body, [values[..., i], best])
        best, place = np.where(wins, values[..., i], best), np.where(wins, indices[..., i], place)
    return [best, place]
