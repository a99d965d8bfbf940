"""The memref and bufferization dialects. A memref is an array that ops write in place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irnb.dialects.affine import combiner
from irnb.dialects.elementwise import evaluate, scalar_op
from irnb.dialects.memref import ATOMICS, has_layout
from irnb.interp import grid, tensor
from irnb.interp.arrays import (
    allocate,
    as_result,
    assign,
    conforming,
    mixed_values,
    require_sizes,
    require_writable,
    shape_from,
    spell,
)
from irnb.interp.interpreter import Interpreter
from irnb.interp.ownership import detach_tensors
from irnb.interp.rules import RULES, rule
from irnb.ir import Dense, FloatType, MemRefType, Op, Resource
from irnb.ir.types import dtype_of


@rule("memref.alloc", "memref.alloca")
def alloc(interpreter: Interpreter, op: Op, *sizes: Any) -> Any:
    type = op.results[0].type
    points = interpreter.frame.grid
    array = allocate(op, [math.prod(points)] * bool(points) + list(shape_from(type, sizes)), type)
    if op.name == "memref.alloca" and isinstance(type.element, FloatType):
        array[...] = np.nan  # zeros would hide a tile that is read before it is written
    return grid.Private(array, np.arange(len(array)).reshape(points)) if points else array


@rule("memref.dealloc", "bufferization.dealloc_tensor", "memref.prefetch", "affine.prefetch")
def nothing(interpreter: Interpreter, op: Op, *operands: Any) -> None:
    return None


@rule("bufferization.dealloc")
def conditional_dealloc(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    """Nothing is freed early. Each result says whether a retained memref is one that would have been."""
    count = len(op.memrefs)
    owned = [array for array, condition in zip(operands[:count], operands[count:], strict=False) if condition]
    return [np.bool_(any(np.may_share_memory(kept, array) for array in owned)) for kept in operands[2 * count :]]


@rule("memref.realloc")
def realloc(interpreter: Interpreter, op: Op, source: np.ndarray, *size: Any) -> Any:
    result = allocate(op, shape_from(op.type, size), op.type)
    result[: len(source)] = source[: len(result)]
    return result


@rule("bufferization.clone")
def clone(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    return conforming(op, source, op.type).copy()


@rule("bufferization.alloc_tensor")
def alloc_tensor(interpreter: Interpreter, op: Op, *operands: Any) -> Any:
    return operands[0] if op.copy else allocate(op, shape_from(op.type, operands), op.type)


@rule("memref.get_global")
def get_global(interpreter: Interpreter, op: Op) -> Any:
    target = interpreter.symbols.resolve(op.attributes["name"], op)
    if target.sym_name not in interpreter.globals:
        array = allocate(op, op.type.shape, op.type)
        if isinstance(target.initial_value, Dense | Resource):
            array[...] = target.initial_value.array
        array.flags.writeable = "constant" not in target.attributes
        interpreter.globals.setdefault(target.sym_name, array)
    return interpreter.globals[target.sym_name]


@rule("memref.assume_alignment", "memref.distinct_objects")
def assume(interpreter: Interpreter, op: Op, *sources: np.ndarray) -> list[Any]:
    return list(sources)


@rule(*ATOMICS)
def atomic_update(interpreter: Interpreter, op: Op, *operands: Any) -> Any:
    """These are not grid ops, so the loops around them run one iteration at a time."""
    base, *indices = operands if op.regions else operands[1:]
    old = grid.load(op, op.base, base, indices, None)
    if op.regions:
        (new,) = interpreter.run_region(op.regions[0], [old])
    else:
        name = combiner(op.kind)
        new = evaluate(scalar_op(name, op.type), old, operands[0]) if name else operands[0]
    grid.store(op, op.base, require_writable(op, base), indices, new, None)
    return old


@rule("memref.copy")
def copy(interpreter: Interpreter, op: Op, source: np.ndarray, target: np.ndarray) -> None:
    if source.shape != target.shape:
        raise op.error(f"it cannot copy shape {spell(source.shape)} to shape {spell(target.shape)}")
    require_writable(op, target)[...] = source


@rule("memref.store", on_grids=True)
@grid.takes_private
def store(interpreter: Interpreter, op: Op, value: Any, base: np.ndarray, *indices: Any) -> None:
    grid.store(op, op.operands[1], require_writable(op, base), indices, value, interpreter.frame.active)


def _require_contiguous(op: Op, source: np.ndarray) -> None:
    if not source.flags.c_contiguous:
        raise op.error(f"irnb can run it only on a contiguous buffer, which {op.source} is not")


def _typed(op: Op, view: np.ndarray) -> np.ndarray:
    """The view, which must be what the op's result type says: kernels go by the type."""
    if isinstance(op.type, MemRefType) and not has_layout(op.type) and not view.flags.c_contiguous:
        raise op.error(f"its result is not contiguous, so it needs a strided layout, which {op.type} lacks")
    return as_result(op, view)


@rule("memref.cast", "memref.memory_space_cast")
def cast(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    return _typed(op, source)


@rule("memref.subview")
def subview(interpreter: Interpreter, op: Op, source: np.ndarray, *dynamic: Any) -> Any:
    return _typed(op, tensor.extract_slice(interpreter, op, source, *dynamic))


@rule("memref.transpose")
def transpose(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    return _typed(op, source.transpose(op.permutation.positions))


@rule("memref.collapse_shape", "memref.expand_shape", "memref.reshape")
def reshape(interpreter: Interpreter, op: Op, source: np.ndarray, *rest: Any) -> Any:
    view = RULES[op.name.replace("memref.", "tensor.")](interpreter, op, source, *rest)
    if view.size and not np.may_share_memory(view, source):
        raise op.error(f"the dims of {op.source} that it merges are not contiguous")
    return _typed(op, view)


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
    steps = [stride * width if size > 1 else width for size, stride in zip(shape, strides, strict=True)]
    return _typed(op, np.ndarray(shape, source.dtype, source, offset * width, steps))


@rule("bufferization.to_buffer")
def to_buffer(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    """Writes reach the tensor's own array, unless that is a constant or an argument that must stay as it is."""
    flags = as_result(op, source).flags
    is_usable = flags.c_contiguous and flags.aligned and (flags.writeable or "read_only" in op.attributes)
    return source if is_usable else source.copy()


@rule("bufferization.to_tensor")
def to_tensor(interpreter: Interpreter, op: Op, source: np.ndarray) -> Any:
    return as_result(op, source)


@rule("bufferization.materialize_in_destination")
def materialize(interpreter: Interpreter, op: Op, source: np.ndarray, dest: np.ndarray) -> Any:
    """A tensor destination is only a hint, so the result is the source."""
    if not op.results:
        detach_tensors(interpreter.frame, dest, op)
        assign(op, require_writable(op, dest), source)
    return source
