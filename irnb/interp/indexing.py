"""Gathers, and the ops that move each element to or from a position that their body gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.dialects.indexing import GATHERS, MAP_LOAD, MAP_STORE, Lookup
from irnb.interp import grid
from irnb.interp.arrays import allocate, conforming, spell
from irnb.interp.grid import run_on_arrays
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.ir import Op, Value


def positions(op: Op, known: dict[Value, np.ndarray], shape: tuple[int, ...], box: grid.Box) -> tuple[Any, Any]:
    """For a box of the lookup's part, which has `shape`: its checked places in the whole, and which of them count."""
    lookup = Lookup.of(op)
    rank, whole = lookup.batch_rank, known[lookup.whole]
    for value in filter(None, [lookup.indices, lookup.mask]):
        if known[value].shape[:rank] != shape[:rank]:
            shapes = f"{spell(shape[:rank])} in {lookup.part}, {spell(known[value].shape[:rank])} in {value}"
            raise op.error(f"the operands disagree on the number of slices: {shapes}")
    coordinates: list[Any] = [0] * whole.ndim
    for dim, counter in zip(lookup.slice_dims, grid.counters(box[rank:]), strict=True):
        coordinates[dim] = counter
    indices, spread = known[lookup.indices].reshape(*shape[:rank], -1), (*[None] * len(lookup.slice_dims), ...)
    for part, dim in enumerate(lookup.offset_dims):
        coordinates[dim] = coordinates[dim] + indices[(*box[:rank], part, *spread)].astype(np.int64)
    active = known[lookup.mask][(*box[:rank], *spread)] != 0 if lookup.mask else None
    return grid.in_bounds(op, lookup.whole, whole.shape, coordinates, active), active


@rule(*GATHERS)
def gather(interpreter: Interpreter, op: Op, source: np.ndarray, indices: np.ndarray, *rest: np.ndarray) -> Any:
    known, lookup = dict(zip(op.operands, (source, indices, *rest), strict=True)), Lookup.of(op)
    sliced = [1 if dim in lookup.offset_dims else source.shape[dim] for dim in lookup.slice_dims]
    result = rest[-1].copy() if rest else allocate(op, (*indices.shape[:-1], *sliced), op.type)
    for box in grid.boxes(result.shape, grid.BOX_ELEMENTS):
        places, active = positions(op, known, result.shape, box)
        part: Any = (*box, ...)
        np.copyto(result[part], source[places] if source.size else 0, where=True if active is None else active)
    return conforming(op, result, op.type)


@rule("tensor.scatter")
def scatter(interpreter: Interpreter, op: Op, source: np.ndarray, dest: np.ndarray, indices: np.ndarray) -> Any:
    known, result = dict(zip(op.operands, (source, dest, indices), strict=True)), dest.copy()
    for box in grid.boxes(source.shape, grid.BOX_ELEMENTS):
        grid.write(result, positions(op, known, source.shape, box)[0], source[box], None)
    return result


@rule(MAP_STORE)
def map_store(interpreter: Interpreter, op: Op, source: np.ndarray, dest: np.ndarray) -> Any:
    *places, active = run_on_arrays(interpreter, op.body, np.indices(source.shape, sparse=True))
    if np.any(active):
        grid.store(op, op.dest, dest := dest.copy(), places, source, active)
    return dest


@rule(MAP_LOAD)
def map_load(interpreter: Interpreter, op: Op, source: np.ndarray, dest: np.ndarray) -> Any:
    """A position outside the source gives the padding value."""
    *places, result = run_on_arrays(interpreter, op.body, np.indices(dest.shape, sparse=True))
    inside = np.ones(dest.shape, bool)
    for place, size in zip(places, source.shape, strict=True):
        inside &= (place >= 0) & (place < size)
    result[inside] = source[tuple(place[inside] for place in places)]
    return result
