"""Sort, top-k and arg_compare."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from irnb.dialects.orderings import ARG_COMPARE, SORTS, TOPKS, unsorted
from irnb.interp.arrays import require_shape
from irnb.interp.grid import BOX_ELEMENTS, run_on_arrays
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.interp.skipping import any_but_along, eventful_steps, is_harmless
from irnb.ir import Op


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


@rule(*SORTS)
def sort(interpreter: Interpreter, op: Op, *operands: np.ndarray) -> list[Any]:
    """The comparator may be strict or not: elements that it does not tell apart keep their order."""
    for number, operand in enumerate(operands):
        require_shape(op, number, operand, operands[0].shape)
    rows = [np.moveaxis(operand, op.dimension, -1) for operand in operands[: len(unsorted(op))]]

    def goes_first(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        pairs = [[np.take_along_axis(row, side, -1) for side in (a, b)] for row in rows]
        (forward,), (backward,) = (
            run_on_arrays(interpreter, op.body, [side for pair in pairs for side in pair[::way]]) for way in (1, -1)
        )
        return np.where(forward != backward, forward, a < b)

    order = _bitonic_order(rows[0].shape, goes_first)
    return [np.moveaxis(np.take_along_axis(row, order, -1), -1, op.dimension) for row in rows]


def _candidates(op: Op, operands: Sequence[np.ndarray], shape: Sequence[int]) -> list[np.ndarray]:
    """The values and their indices, with the op's dim last. Its outputs must have the given shape."""
    for number, operand in enumerate(operands):
        require_shape(op, number, operand, operands[0].shape if number < len(op.inputs) else shape)
    values, *indices = (np.moveaxis(operand, op.dimension, -1) for operand in operands[: len(op.inputs)])
    return [values, *(indices or [np.broadcast_to(np.arange(values.shape[-1]), values.shape)])]


def _steps(op: Op, shape: Sequence[int], would_count: Callable[[slice], np.ndarray]) -> Iterator[int]:
    """The positions along the last dim at which the candidate of some row counts."""
    most = BOX_ELEMENTS // max(math.prod(shape[:-1]), 1) if is_harmless(op.body) else 0
    return eventful_steps(shape[-1], most, lambda steps: any_but_along(would_count(steps), -1))


@rule(*TOPKS)
def topk(interpreter: Interpreter, op: Op, *operands: np.ndarray) -> list[Any]:
    """The outputs hold the best so far, in order. A candidate that beats the last is passed down their row."""
    outputs, shape = operands[len(op.inputs) :], list(operands[0].shape)
    count = shape[op.dimension] = outputs[0].shape[op.dimension]
    rows = [row.astype(output.dtype) for row, output in zip(_candidates(op, operands, shape), outputs, strict=False)]
    best = [np.moveaxis(output, op.dimension, -1).copy() for output in outputs]

    def beats(a: list[np.ndarray], b: list[np.ndarray]) -> np.ndarray:
        (forward,) = run_on_arrays(interpreter, op.body, [a[0], b[0]])
        if len(a) == 1:  # with no indices, ties do not show
            return forward
        return forward | ((forward == run_on_arrays(interpreter, op.body, [b[0], a[0]])[0]) & (a[1] < b[1]))

    def would_enter(steps: slice) -> np.ndarray:
        return beats([row[..., steps] for row in rows], [row[..., -1:] for row in best])

    for i in _steps(op, rows[0].shape, would_enter) if count else ():
        line = [np.concatenate([row[..., i : i + 1], held], -1) for row, held in zip(rows, best, strict=True)]
        enters = beats([row[..., :1] for row in line], [row[..., -1:] for row in line])
        # A place is offered what the last swap before it put out. Each round settles one more place, and mostly all.
        swaps, guess = np.zeros(best[0].shape, bool), None
        while guess is None or (swaps != guess).any():
            guess = swaps
            offered = np.maximum.accumulate(np.where(np.roll(guess, 1, -1), np.arange(count), 0), -1)
            carried = [np.take_along_axis(row, offered, -1) for row in line]
            swaps = enters & beats(carried, best)
        best = [np.where(swaps, new, old) for new, old in zip(carried, best, strict=True)]
    return [np.moveaxis(row, -1, op.dimension) for row in best]


@rule(ARG_COMPARE)
def arg_compare(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    """Each value in turn takes the lead if the comparator prefers it to the leader, which starts as the outputs."""
    operands, base = (operands[:-1], operands[-1]) if op.index_base else (operands, 0)
    values, indices = _candidates(op, operands, np.delete(operands[0].shape, op.dimension).tolist())
    best, place = operands[-2:]
    indices = (indices + base).astype(place.dtype)

    def would_win(steps: slice) -> np.ndarray:
        return run_on_arrays(interpreter, op.body, [values[..., steps], best[..., None]])[0]

    for i in _steps(op, values.shape, would_win):
        (wins,) = run_on_arrays(interpreter, op.body, [values[..., i], best])
        best, place = np.where(wins, values[..., i], best), np.where(wins, indices[..., i], place)
    return [best, place]
