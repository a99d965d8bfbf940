"""The memref and bufferization dialects. A memref is an array that ops write in place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irnb.interp import grid
from irnb.interp.arrays import allocate, assign, conforming, mixed_values, require_sizes, shape_from, spell
from irnb.interp.interpreter import Interpreter
from irnb.interp.ownership import detach_tensors
from irnb.interp.rules import rule
from irnb.ir import FloatType, Op
from irnb.ir.types import dtype_of


@rule("memref.alloc", "memref.alloca")
def alloc(interpreter: Interpreter, op: Op, *sizes: Any) -> Any:
    type = op.results[0].type
    array = allocate(op, shape_from(type, sizes), type)
    if op.name == "memref.alloca" and isinstance(type.element, FloatType):
        array[...] = np.nan  # zeros would hide a tile that is read before it is written
    return array


@rule("memref.dealloc")
def dealloc(interpreter: Interpreter, op: Op, source: np.ndarray) -> None:
    return None


@rule("memref.copy")
def copy(interpreter: Interpreter, op: Op, source: np.ndarray, target: np.ndarray) -> None:
    if source.shape != target.shape:
        raise op.error(f"it cannot copy shape {spell(source.shape)} to shape {spell(target.shape)}")
    require_writable(op, target)[...] = source


@rule("memref.store", on_grids=True)
def store(interpreter: Interpreter, op: Op, value: Any, base: np.ndarray, *indices: Any) -> None:
    grid.store(op, op.operands[1], require_writable(op, base), indices, value, interpreter.frame.active)


def require_writable(op: Op, array: np.ndarray) -> np.ndarray:
    if not array.flags.writeable:
        raise op.error("it writes to a buffer that is read-only")
    return array


def _require_contiguous(op: Op, source: np.ndarray) -> None:
    if not source.flags.c_contiguous:
        raise op.error(f"irnb can run it only on a contiguous buffer, which {op.source} is not")


@rule("memref.view")
def view(interpreter: Interpreter, op: Op, source: np.ndarray, shift: Any, *sizes: Any) -> Any:
    type = op.results[0].type
    shape, dtype, start = shape_from(type, sizes), dtype_of(type), int(shift)
    require_sizes(op, shape)
    _require_contiguous(op, source)
    end = start + math.prod(shape) * dtype.itemsize
    if start < 0 or end > source.nbytes:
        raise op.error(f"it runs from byte {start} to {end} of {op.source}, which has {source.nbytes}")
    return np.ndarray(shape, dtype, source, start)


@rule("memref.reinterpret_cast")
def reinterpret_cast(interpreter: Interpreter, op: Op, source: np.ndarray, *dynamic: Any) -> Any:
    (offset,), shape, strides = mixed_values(op, dynamic, "offsets", "sizes", "strides")
    require_sizes(op, shape)
    _require_contiguous(op, source)
    if 0 in shape:
        return np.empty(shape, source.dtype)
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    first, last = (offset + sum([extreme(reach, 0) for reach in reaches]) for extreme in (min, max))
    if first < 0 or last >= source.size:
        raise op.error(f"it runs from element {first} to {last} of {op.source}, which has {source.size}")
    width = source.itemsize
    return np.ndarray(shape, source.dtype, source, offset * width, [stride * width for stride in strides])


@rule("bufferization.to_buffer")
def to_buffer(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    """Writes reach the tensor's own array, unless that is a constant or an argument that must stay as it is."""
    flags = conforming(op, source, op.results[0].type).flags
    is_usable = flags.c_contiguous and flags.aligned and (flags.writeable or "read_only" in op.attributes)
    return source if is_usable else source.copy()


@rule("bufferization.to_tensor")
def to_tensor(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    return conforming(op, source, op.results[0].type)


@rule("bufferization.materialize_in_destination")
def materialize(interpreter: Interpreter, op: Op, source: np.ndarray, dest: np.ndarray) -> Any:
    """A tensor destination is only a hint, so the result is the source."""
    if not op.results:
        detach_tensors(interpreter.frame, dest, op)
        assign(op, require_writable(op, dest), source)
    return source
