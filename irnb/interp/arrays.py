"""Making, reshaping and slicing arrays, with errors that name the op."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from irnb.ir import DYNAMIC, Error, Op, ShapedType, Type
from irnb.ir.memory import require_memory
from irnb.ir.types import dtype_of


def spell(shape: Iterable[int]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def shape_from(type: ShapedType, dynamic: Iterable[Any]) -> tuple[int, ...]:
    """The type's shape, whose dynamic sizes are taken from the front of `dynamic`."""
    sizes = iter(dynamic)
    try:
        return tuple([int(next(sizes)) if size is None else size for size in type.shape])
    except StopIteration:
        raise Error(f"it does not give each dynamic size of {type}") from None


def mixed_values(op: Op, dynamic: Iterable[Any], *names: str) -> Iterator[list[int]]:
    """The op's mixed lists of those names, given the values of their dynamic entries."""
    values = iter(dynamic)
    for name in names:
        yield [int(next(values)) if entry == DYNAMIC else entry for entry in op.attributes[f"static_{name}"]]


def require_sizes(op: Op, shape: Sequence[int]) -> None:
    if shape and min(shape) < 0:
        raise op.error(f"the size {min(shape)} in {spell(shape)} is negative")


def require_shape(op: Op, operand: int, array: np.ndarray, shape: Sequence[int]) -> None:
    if array.shape != tuple(shape):
        raise op.error(f"{op.operands[operand]} must have shape {spell(shape)}, but has {spell(array.shape)}")


def require_writable(op: Op, array: np.ndarray) -> np.ndarray:
    if not array.flags.writeable:
        raise op.error("it writes to a buffer that is read-only")
    return array


def allocate(op: Op, shape: Sequence[int], type: Type) -> np.ndarray:
    """Zeros, which take no memory until they are written."""
    require_sizes(op, shape)
    try:
        require_memory(math.prod(shape) * dtype_of(type).itemsize)
        return np.zeros(shape, dtype_of(type))
    except (MemoryError, ValueError):
        size = math.prod(shape) * dtype_of(type).itemsize
        raise op.error(f"there is not enough memory for shape {spell(shape)}, which takes {size:,} bytes") from None


def splat(op: Op, value: Any, shape: Sequence[int], type: Type) -> np.ndarray:
    return np.broadcast_to(value, allocate(op, shape, type).shape)


def conforming(op: Op, array: np.ndarray, type: Type) -> np.ndarray:
    """The array, which must have the sizes that the type fixes."""
    if isinstance(type, ShapedType) and array.shape != type.shape and not type.admits(array.shape):
        raise op.error(f"a value of shape {spell(array.shape)} is not a {type}")
    return array


def as_result(op: Op, array: np.ndarray) -> np.ndarray:
    """As `conforming`, for the elements too. The verifier lets an op pass if its source is unranked."""
    if array.dtype != dtype_of(op.type):
        raise op.error(f"a value of {array.dtype} is not a {op.type}")
    return conforming(op, array, op.type)


def reshaped(op: Op, array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    require_sizes(op, shape)
    if math.prod(shape) != array.size:
        counts = f"{array.size} and {math.prod(shape)} elements"
        raise op.error(f"shape {spell(array.shape)} cannot become {spell(shape)}: they have {counts}")
    return array.reshape(shape)


def reinterpreted(op: Op, array: np.ndarray, shape: Sequence[int], type: Type) -> np.ndarray:
    """The same bytes in another shape and element type."""
    dtype = dtype_of(type)
    if array.dtype != dtype:
        if array.nbytes % dtype.itemsize:
            raise op.error(f"{array.nbytes} bytes of {array.dtype} cannot be read as {type}")
        array = array.ravel().view(dtype)
    return array if array.shape == shape else reshaped(op, array, shape)


def window(op: Op, array: np.ndarray, dynamic: Iterable[Any]) -> np.ndarray:
    """The view that the op's offsets, sizes and strides select."""
    offsets, sizes, strides = mixed_values(op, dynamic, "offsets", "sizes", "strides")
    require_sizes(op, sizes)
    slices = []
    for dim, (extent, offset, size, stride) in enumerate(zip(array.shape, offsets, sizes, strides, strict=True)):
        last = offset + (size - 1) * stride
        if size and not (0 <= offset < extent and 0 <= last < extent):
            raise op.error(f"it runs from {offset} to {last} in dim {dim}, whose size is {extent}")
        if size > 1 and not stride:
            raise op.error(f"its stride in dim {dim} is 0")
        stop = last + (-1 if stride < 0 else 1)
        slices.append(slice(offset, None if stop < 0 else stop, stride or 1) if size else slice(0))
    return array[(*slices, ...)]


def strided(array: np.ndarray, shape: Sequence[int], strides: Sequence[int], origin: Sequence[int] = ()) -> np.ndarray:
    """An unchecked view that starts at one of the array's elements. Strides are in bytes."""
    if array.flags.c_contiguous and not any(origin):
        return np.ndarray(shape, array.dtype, array, 0, strides)
    corner = array[tuple(slice(start, None) for start in origin)]
    # `as_strided` loses the dtypes that ml_dtypes adds.
    return as_strided(corner.view(f"V{array.itemsize}"), shape, strides).view(array.dtype)


def assign(op: Op, target: np.ndarray, source: np.ndarray) -> None:
    """Copies between arrays whose shapes differ at most in unit dims."""
    if source.shape != target.shape and source.squeeze().shape != target.squeeze().shape:
        raise op.error(f"a value of shape {spell(source.shape)} does not fit sizes {spell(target.shape)}")
    target[...] = source.reshape(target.shape)


def out_of_bounds(op: Op, index: Any, dim: int, size: int, subject: object) -> Error:
    return op.error(f"index {index} is out of bounds for dim {dim} of {subject}, whose size is {size}")


def is_same_memory(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays are the same bytes in the same order."""
    is_alike = a.nbytes == b.nbytes and a.flags.c_contiguous and b.flags.c_contiguous
    return a is b or (is_alike and a.ctypes.data == b.ctypes.data)


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
