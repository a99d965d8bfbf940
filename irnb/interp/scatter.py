"""Scatters, on tensors and on memrefs. Updates that meet in one element are combined in their order."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.dialects.linalg_ext import SCATTERS, Scatter
from irnb.interp import grid
from irnb.interp.arrays import spell
from irnb.interp.interpreter import Interpreter
from irnb.interp.memref import require_writable
from irnb.interp.ownership import writable
from irnb.interp.reductions import combiner_of
from irnb.interp.rules import rule
from irnb.ir import Block, Op


@rule(*SCATTERS)
def scatter(interpreter: Interpreter, op: Op, updates: np.ndarray, indices: np.ndarray, dest: np.ndarray) -> list[Any]:
    layout = Scatter.of(op)
    rank = layout.batch_rank
    if updates.shape[:rank] != indices.shape[:rank]:
        shapes = f"{spell(updates.shape[:rank])} in {layout.updates}, {spell(indices.shape[:rank])} in {layout.indices}"
        raise op.error(f"the operands disagree on the number of updates: {shapes}")
    dest = writable(interpreter, op, dest) if op.results else require_writable(op, dest)
    flat = dest.ravel()  # a copy if the memref is strided
    indices = indices if layout.has_index_dim else indices[..., None]
    for box in grid.boxes(updates.shape, interpreter.prepared(grid.capacity_of, op.body)):
        coordinates: list[Any] = [0] * (dest.ndim - layout.slice_rank) + grid.counters(box[rank:])
        for part, dim in enumerate(layout.dimension_map):
            offsets = indices[(*box[:rank], part, *[None] * layout.slice_rank, ...)]
            coordinates[dim] = coordinates[dim] + offsets.astype(np.int64)
        positions = np.ravel_multi_index(grid.in_bounds(op, layout.dest, dest.shape, coordinates, None), dest.shape)
        _combine(
            interpreter, op.body, flat, np.broadcast_to(positions, grid.extents(box)).ravel(), updates[box].ravel()
        )
    if not dest.flags.c_contiguous:
        dest[...] = flat.reshape(dest.shape)
    return [dest] * len(op.results)


def _combine(interpreter: Interpreter, body: Block, dest: np.ndarray, positions: np.ndarray, updates: Any) -> None:
    (update, old), (yielded,) = body.arguments, body.terminator.operands
    combiner, term = combiner_of(old, yielded) or (None, None)
    if yielded is update and len(body.ops) == 1:
        dest[positions] = updates  # the last of equal positions wins
    elif (
        combiner and combiner.name[:-1] == "arith.add" and term is update and len(body.ops) == 2 and dest.dtype != bool
    ):
        np.add.at(dest, positions, updates)
    else:
        for chosen in _rounds(positions):
            targets = positions[chosen]
            (dest[targets],) = grid.run_on_box(interpreter, body, [updates[chosen], dest[targets]])


def _rounds(positions: np.ndarray) -> list[np.ndarray]:
    """Which updates are the first to reach their element, which are the second, and so on."""
    order = np.argsort(positions, kind="stable")
    ordered = positions[order]
    turns = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return np.split(order[np.argsort(turns, kind="stable")], np.cumsum(np.bincount(turns))[:-1])
