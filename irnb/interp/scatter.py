"""Scatters, on tensors and on memrefs. Updates that meet in one element are combined in their order."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.dialects.elementwise import evaluate
from irnb.dialects.linalg_ext import SCATTERS
from irnb.interp import grid
from irnb.interp.arrays import require_writable
from irnb.interp.indexing import positions
from irnb.interp.interpreter import Interpreter
from irnb.interp.ownership import writable
from irnb.interp.reductions import is_exact, sole_combiner, ufunc_of
from irnb.interp.rules import rule
from irnb.ir import Block, Op


@rule(*SCATTERS)
def scatter(interpreter: Interpreter, op: Op, *operands: np.ndarray) -> list[Any]:
    updates, dest, known = operands[0], operands[-1], dict(zip(op.operands, operands, strict=True))
    dest = writable(interpreter, op, dest) if op.results else require_writable(op, dest)
    flat = dest.ravel()  # a copy if the memref is strided
    for box in grid.boxes(updates.shape, interpreter.prepared(grid.capacity_of, op.body)):
        places, active = positions(op, known, updates.shape, box)
        chosen = ... if active is None else np.broadcast_to(active, grid.extents(box))
        offsets = np.broadcast_to(np.ravel_multi_index(places, dest.shape), grid.extents(box))
        _combine(interpreter, op.body, flat, offsets[chosen].ravel(), updates[box][chosen].ravel())
    if not dest.flags.c_contiguous:
        dest[...] = flat.reshape(dest.shape)
    return [dest] * len(op.results)


def _combine(interpreter: Interpreter, body: Block, dest: np.ndarray, offsets: np.ndarray, updates: Any) -> None:
    combiner = sole_combiner(body)
    if body.terminator.operands[0] is body.arguments[0] and len(body.ops) == 1:
        dest[offsets] = updates  # the last of equal offsets wins
        return
    if combiner and (ufunc := ufunc_of(combiner)) and (is_exact(combiner) or not interpreter.sees_each_rounding):
        ufunc.at(dest, offsets, updates)
        return
    order = np.argsort(offsets, kind="stable")
    offsets, updates = offsets[order], updates[order]
    turns = np.arange(len(offsets)) - np.searchsorted(offsets, offsets)  # how many reach its element before each
    while combiner and is_exact(combiner) and (odd := np.flatnonzero(turns & 1)).size:
        updates[odd - 1] = evaluate(combiner, updates[odd - 1], updates[odd])
        offsets, updates, turns = (each[turns & 1 == 0] for each in (offsets, updates, turns >> 1))
    for chosen in np.split(np.argsort(turns, kind="stable"), np.cumsum(np.bincount(turns))[:-1]):
        targets = offsets[chosen]
        (dest[targets],) = grid.run_on_box(interpreter, body, [updates[chosen], dest[targets]])
