"""The vector dialect. A vector's lanes are the last axis of its array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irnb.dialects.elementwise import evaluate, scalar_op
from irnb.dialects.vector import combiner, is_in_bounds
from irnb.interp import grid
from irnb.interp.arrays import require_writable, strided
from irnb.interp.interpreter import Interpreter
from irnb.interp.reductions import reduce_pairwise
from irnb.interp.rules import rule
from irnb.ir import Op, VectorType
from irnb.ir.types import dtype_of


def _lanes(type: VectorType) -> np.ndarray:
    return np.arange(type.size or 0)


@rule("vector.step", on_grids=True)
def step(interpreter: Interpreter, op: Op) -> Any:
    return _lanes(op.type).astype(dtype_of(op.type))


@rule("vector.broadcast", on_grids=True)
def broadcast(interpreter: Interpreter, op: Op, source: Any) -> Any:
    type = op.results[0].type
    if not isinstance(op.operands[0].type, VectorType):
        source = grid.per_lane(source, type)
    return np.broadcast_to(source, source.shape[: -type.rank] + type.shape)


@rule("vector.create_mask", on_grids=True)
def create_mask(interpreter: Interpreter, op: Op, count: Any) -> Any:
    lanes = _lanes(op.type)
    return lanes >= 0 if count.min() >= len(lanes) else lanes < count[..., None]


@rule("vector.reduction", on_grids=True)
def reduction(interpreter: Interpreter, op: Op, source: np.ndarray, start: Any = None) -> Any:
    combine = scalar_op(interpreter.prepared(combiner, op), op.type)
    total = reduce_pairwise(combine, source, [source.ndim - 1])[..., 0][()]
    return total if start is None else evaluate(combine, start, total)


def _active_lanes(interpreter: Interpreter, mask: Any = None) -> Any:
    """The lanes that an access touches, or None for all."""
    if (active := interpreter.frame.active) is not None:
        mask = active[..., None] if mask is None else active[..., None] & mask
    return None if mask is None or mask.all() else mask


def _per_lane(indices: Sequence[Any], offsets: np.ndarray) -> list[np.ndarray]:
    *outer, last = (index[..., None] for index in indices)
    return [*outer, last + offsets.astype(np.int64, copy=False)]


def _runs(base: np.ndarray, indices: Sequence[Any], lanes: int) -> np.ndarray | None:
    """A view in which each index selects a whole vector, unless some lane lies outside the memref."""
    shape = (*base.shape[:-1], base.shape[-1] - lanes + 1)
    if all(index.min() >= 0 and index.max() < size for index, size in zip(indices, shape, strict=True)):
        return strided(base, (*shape, lanes), (*base.strides, base.strides[-1]))
    return None


def _load(op: Op, base: np.ndarray, indices: Sequence[Any], active: Any) -> Any:
    type = op.results[0].type
    if (runs := _runs(base, indices, type.size)) is None:
        loaded = grid.load(op, op.operands[0], base, _per_lane(indices, _lanes(type)), active)
        return np.broadcast_to(loaded, loaded.shape[:-1] + type.shape)
    loaded = runs[tuple(indices)]
    return loaded.copy() if loaded.ndim == 1 else loaded


def _store(op: Op, base: np.ndarray, indices: Sequence[Any], value: np.ndarray, active: Any) -> None:
    lanes = value.shape[-1]
    if active is None and (runs := _runs(require_writable(op, base), indices, lanes)) is not None:
        shape = np.broadcast_shapes(value.shape[:-1], *(index.shape for index in indices))
        runs[tuple(np.broadcast_to(index, shape) for index in indices)] = value
    else:
        grid.store(op, op.base, require_writable(op, base), _per_lane(indices, np.arange(lanes)), value, active)


@rule("vector.load", on_grids=True)
@grid.takes_private
def load(interpreter: Interpreter, op: Op, base: np.ndarray, *indices: Any) -> Any:
    return _load(op, base, indices, _active_lanes(interpreter))


@rule("vector.store", on_grids=True)
@grid.takes_private
def store(interpreter: Interpreter, op: Op, value: np.ndarray, base: np.ndarray, *indices: Any) -> None:
    _store(op, base, indices, value, _active_lanes(interpreter))


@rule("vector.maskedload", on_grids=True)
@grid.takes_private
def masked_load(interpreter: Interpreter, op: Op, base: np.ndarray, *operands: Any) -> Any:
    *indices, mask, pass_through = operands
    active = _active_lanes(interpreter, mask)
    loaded = _load(op, base, indices, active)
    return loaded if active is None else np.where(mask, loaded, pass_through)


@rule("vector.maskedstore", on_grids=True)
@grid.takes_private
def masked_store(interpreter: Interpreter, op: Op, base: np.ndarray, *operands: Any) -> None:
    *indices, mask, value = operands
    _store(op, base, indices, value, _active_lanes(interpreter, mask))


@rule("vector.gather", on_grids=True)
@grid.takes_private
def gather(interpreter: Interpreter, op: Op, base: np.ndarray, *operands: Any) -> Any:
    *indices, offsets, mask, pass_through = operands
    active = _active_lanes(interpreter, mask)
    loaded = grid.load(op, op.operands[0], base, _per_lane(indices, offsets), active)
    return loaded if active is None else np.where(mask, loaded, pass_through)


@rule("vector.scatter", on_grids=True)
@grid.takes_private
def scatter(interpreter: Interpreter, op: Op, base: np.ndarray, *operands: Any) -> None:
    *indices, offsets, mask, value = operands
    active = _active_lanes(interpreter, mask)
    grid.store(op, op.operands[0], require_writable(op, base), _per_lane(indices, offsets), value, active)


@rule("vector.fma", on_grids=True)
def fma(interpreter: Interpreter, op: Op, *operands: Any) -> Any:
    return evaluate(scalar_op("math.fma", op.type, 3), *operands)


def _transferred(op: Op, base: np.ndarray, start: Any, lanes: int, mask: Sequence[Any]) -> np.ndarray:
    """Lanes past the end are left out, unless the op says that there are none."""
    inside = np.arange(lanes) < (lanes if is_in_bounds(op) else base.shape[-1] - int(start))
    return inside & mask[0] if mask else inside


@rule("vector.transfer_read")
def transfer_read(interpreter: Interpreter, op: Op, base: np.ndarray, *operands: Any) -> Any:
    indices, (padding, *mask) = operands[: base.ndim], operands[base.ndim :]
    active = _transferred(op, base, indices[-1], op.type.size, mask)
    return np.where(active, _load(op, base, indices, active), padding)


@rule("vector.transfer_write")
def transfer_write(interpreter: Interpreter, op: Op, value: np.ndarray, base: np.ndarray, *operands: Any) -> None:
    indices, mask = operands[: base.ndim], operands[base.ndim :]
    _store(op, base, indices, value, _transferred(op, base, indices[-1], len(value), mask))
