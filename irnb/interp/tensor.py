"""The tensor dialect. A result may be a read-only view of an operand."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irnb.dialects.directives import mixed
from irnb.dialects.tensor import kept_dims
from irnb.interp import grid
from irnb.interp.arrays import (
    allocate,
    as_result,
    assign,
    conforming,
    mixed_values,
    reshaped,
    shape_from,
    spell,
    splat,
    window,
)
from irnb.interp.interpreter import Interpreter
from irnb.interp.ownership import writable
from irnb.interp.rules import rule
from irnb.ir import Op
from irnb.ir.types import dtype_of


@rule("tensor.empty", "flow.tensor.empty", "flow.tensor.alloca")
def empty(interpreter: Interpreter, op: Op, *sizes: Any) -> Any:
    return allocate(op, shape_from(op.type, sizes), op.type)


@rule("tensor.splat", "flow.tensor.splat")
def splat_(interpreter: Interpreter, op: Op, value: Any, *sizes: Any) -> Any:
    return splat(op, value, shape_from(op.type, sizes), op.type)


@rule("tensor.from_elements")
def from_elements(interpreter: Interpreter, op: Op, *elements: Any) -> Any:
    return np.array(elements, dtype_of(op.type)).reshape(op.type.shape)


@rule("tensor.dim", "memref.dim")
def dim(interpreter: Interpreter, op: Op, source: np.ndarray, dimension: Any) -> Any:
    if np.ndim(dimension):  # no verifier looks at an op on an unranked value
        raise op.error("its dim must be an index")
    dimension = int(dimension)
    if not 0 <= dimension < source.ndim:
        raise op.error(f"{op.source} has shape {spell(source.shape)}, so it has no dim {dimension}")
    return np.int64(source.shape[dimension])


@rule("tensor.rank", "memref.rank")
def rank(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    return np.int64(source.ndim)


@rule("tensor.extract", "memref.load", on_grids=True)
@grid.takes_private
def extract(interpreter: Interpreter, op: Op, source: np.ndarray, *indices: Any) -> Any:
    return grid.load(op, op.operands[0], source, indices, interpreter.frame.active)


@rule("tensor.insert")
def insert(interpreter: Interpreter, op: Op, scalar: Any, dest: np.ndarray, *indices: Any) -> Any:
    result = writable(interpreter, op, dest)
    grid.store(op, op.operands[1], result, indices, scalar, None)
    return result


def _kept_dims(op: Op) -> list[int]:
    sizes = mixed(op, "sizes")
    kept = kept_dims(sizes, op.type.shape)
    return list(range(len(sizes))) if kept is None else kept


@rule("tensor.extract_slice")
def extract_slice(interpreter: Interpreter, op: Op, source: np.ndarray, *dynamic: Any) -> Any:
    part = window(op, source, dynamic)
    return conforming(op, part.reshape([part.shape[dim] for dim in interpreter.prepared(_kept_dims, op)]), op.type)


@rule("tensor.insert_slice")
def insert_slice(interpreter: Interpreter, op: Op, source: np.ndarray, dest: np.ndarray, *dynamic: Any) -> Any:
    result = writable(interpreter, op, dest)
    assign(op, window(op, result, dynamic), source)
    return result


@rule("tensor.cast")
def cast(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    return as_result(op, source)


@rule("tensor.collapse_shape")
def collapse_shape(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    shape = [math.prod([source.shape[dim] for dim in group]) for group in op.attributes["reassociation"]]
    return conforming(op, reshaped(op, source, shape), op.type)


@rule("tensor.expand_shape")
def expand_shape(interpreter: Interpreter, op: Op, source: np.ndarray, *dynamic: Any) -> Any:
    (shape,) = mixed_values(op, dynamic, "output_shape")
    for dim, group in enumerate(op.attributes["reassociation"]):
        if math.prod(parts := [shape[part] for part in group]) != source.shape[dim]:
            raise op.error(f"dim {dim}, whose size is {source.shape[dim]}, cannot be split into {spell(parts)}")
    return conforming(op, reshaped(op, source, shape), op.type)


@rule("tensor.reshape")
def reshape(interpreter: Interpreter, op: Op, source: np.ndarray, shape: np.ndarray) -> Any:
    return conforming(op, reshaped(op, source, shape.tolist()), op.type)


@rule("tensor.concat")
def concat(interpreter: Interpreter, op: Op, *pieces: np.ndarray) -> Any:
    axis = int(op.dim)
    if len({piece.shape[:axis] + piece.shape[axis + 1 :] for piece in pieces}) > 1:
        raise op.error(f"its pieces disagree outside dim {axis}: {', '.join(spell(piece.shape) for piece in pieces)}")
    shape = [sum(piece.shape[axis] for piece in pieces) if dim == axis else n for dim, n in enumerate(pieces[0].shape)]
    return np.concatenate(pieces, axis, out=conforming(op, allocate(op, shape, op.type), op.type))


def _generate(interpreter: Interpreter, op: Op, result: np.ndarray, skipped: grid.Box | None = None) -> None:
    """Fills an array from the op's body, which is not run for the skipped box."""
    block = op.body
    if result.size and not any(argument.uses for argument in block.arguments):
        (result[...],) = interpreter.run_region(op.regions[0], [None] * result.ndim)
        return
    for box in grid.boxes(result.shape, interpreter.prepared(grid.capacity_of, block)):
        indices = grid.counters(box)
        wanted: Any = np.bool_(skipped is None)
        for index, part in zip(indices, skipped or (), strict=False):
            wanted = wanted | (index < part.start) | (index >= part.stop)
        with grid.only_where(interpreter.frame, wanted.squeeze() if wanted.size == 1 else wanted) as is_wanted:
            if is_wanted:
                (result[box],) = grid.run_on_box(interpreter, block, indices)


@rule("tensor.generate")
def generate(interpreter: Interpreter, op: Op, *sizes: Any) -> Any:
    result = allocate(op, shape_from(op.type, sizes), op.type)
    _generate(interpreter, op, result)
    return result


@rule("tensor.pad")
def pad(interpreter: Interpreter, op: Op, source: np.ndarray, *dynamic: Any) -> Any:
    low, high = mixed_values(op, dynamic, "low", "high")
    if min(low + high, default=0) < 0:
        raise op.error(f"its padding must not be negative, but is low{spell(low)} high{spell(high)}")
    result = allocate(op, [sum(parts) for parts in zip(low, source.shape, high, strict=True)], op.type)
    inside = tuple(slice(start, start + size) for start, size in zip(low, source.shape, strict=True))
    _generate(interpreter, op, result, inside)
    result[inside] = source
    return conforming(op, result, op.type)
