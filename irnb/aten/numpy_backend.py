"""The primitives, computed with NumPy. Tensors are arrays that are never written to, and symbols are NumPy scalars."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from irnb.aten import dtypes, scalars
from irnb.aten.backend import Backend, Data
from irnb.aten.scalars import Scalar, Shape, Size, Symbol
from irnb.aten.tensor import Tensor
from irnb.dialects import arith, elementwise
from irnb.dialects.torch import signless
from irnb.ir import AffineExpr, Block, Builder, Dense, Error, IntegerType, Op, Resource, ScalarType, TensorType, Value
from irnb.ir.types import dtype_of

_MOST_ELEMENTS = 1 << 24  # that a contraction copies out of one operand at a time

_UFUNCS = {
    f"arith.{name}": ufunc
    for names, ufunc in {
        "addf addi": np.add,
        "mulf muli": np.multiply,
        "maximumf maxsi maxui": np.maximum,
        "minimumf minsi minui": np.minimum,
        "ori": np.bitwise_or,
        "andi": np.bitwise_and,
    }.items()
    for name in names.split()
} | {"logaddexp": np.logaddexp}


@cache
def _op(name: str, type: ScalarType, *operands: np.dtype, **attributes: str) -> Op:
    types = {each.dtype: signless(each) for each in (*dtypes.BY_CODE.values(), *dtypes.COMPLEX.values())}
    return Op(name, [Value(types[dtype]) for dtype in operands], [type], dict(attributes))


@cache
def _conversion(source: ScalarType, target: ScalarType, is_unsigned: bool) -> list[Op]:
    block = Block([source])
    arith.convert(Builder(block), block.arguments[0], target, is_unsigned)
    return block.ops


def _integers(sizes: Shape) -> list[int]:
    return [int(size.data) if isinstance(size, Symbol) else size for size in sizes]


def _compact(array: np.ndarray) -> np.ndarray:
    """Undoes broadcasting, so that a repeated element is computed once."""
    if not array.size:
        return array
    return np.asarray(array[tuple(slice(None) if stride else slice(1) for stride in array.strides)])


def _spread(result: Any, like: Tensor) -> np.ndarray:
    result = np.asarray(result)
    return result if result.shape == like.data.shape else np.broadcast_to(result, like.data.shape)


def _window(offsets: Shape, shape: Shape, strides: Shape) -> tuple[slice, ...]:
    parts = zip(_integers(offsets), _integers(shape), _integers(strides), strict=True)
    return tuple(slice(start, start + size * step, step) for start, size, step in parts)


def _unsigned(array: np.ndarray) -> np.ndarray:
    return array.view(f"u{array.itemsize}")


def _operand(name: str | None, array: np.ndarray) -> np.ndarray:
    return _unsigned(array) if name and name.endswith("ui") else array


def _in_bounds(indices: np.ndarray, dim: int, size: int) -> np.ndarray:
    indices = _compact(indices)
    if (outside := indices[(indices < 0) | (indices >= size)]).size:
        raise Error(f"index {outside[0]} is out of bounds for dim {dim}, whose size is {size}")
    return indices


def _einsum(a: np.ndarray, b: np.ndarray, loops: Sequence[Sequence[int]], result: np.ndarray) -> None:
    """Works in halves while an operand is large: a convolution's windows take many times the image's memory."""
    larger = loops[b.size > a.size]
    kept = [loop for loop in larger if loop < result.ndim and result.shape[loop] > 1]
    if max(a.size, b.size) <= _MOST_ELEMENTS or not kept:
        result[...] = np.einsum(a, list(loops[0]), b, list(loops[1]), list(range(result.ndim)), optimize=True)
        return
    middle = result.shape[kept[0]] // 2
    for half in (slice(middle), slice(middle, None)):
        parts = [
            array[tuple(half if loop == kept[0] else slice(None) for loop in own)] if own else array
            for array, own in zip((a, b, result), (*loops, range(result.ndim)), strict=True)
        ]
        _einsum(parts[0], parts[1], loops, parts[2])


class NumpyBackend(Backend):
    """Use it with NumPy's floating-point warnings off."""

    def number(self, value: int | float, type: ScalarType) -> Data:
        return dtype_of(type).type(type.wrap(int(value)) if isinstance(type, IntegerType) else value)

    def scalar(self, name: str, type: ScalarType, operands: Sequence[Data], **attributes: str) -> Data:
        return elementwise.evaluate(_op(name, type, *(x.dtype for x in operands), **attributes), *operands)

    def check(self, a: Data, relation: str, b: Data, message: str) -> None:
        scalars.require(int(a), relation[-2:], int(b), message)

    def size(self, data: Data, dim: int) -> Data:
        return np.int64(data.shape[dim])

    def literal(self, attribute: Dense | Resource, type: TensorType) -> Data:
        return attribute.array.view(dtype_of(type))

    def from_scalar(self, value: Scalar, type: ScalarType) -> Data:
        return np.asarray(value.data if isinstance(value, Symbol) else self.number(value, type))

    def item(self, x: Tensor) -> Data:
        return x.data[()]

    def iota(self, size: Size) -> Data:
        return np.arange(*_integers([size]), dtype=np.int64)

    def pointwise(self, name: str, type: ScalarType, operands: Sequence[Tensor], **attributes: str) -> Data:
        return _spread(self.scalar(name, type, [_compact(x.data) for x in operands], **attributes), operands[0])

    def convert(self, x: Tensor, type: ScalarType, is_unsigned: bool) -> Data:
        data = _compact(x.data)
        for op in _conversion(x.type.element, type, is_unsigned):
            data = elementwise.evaluate(op, data)
        return _spread(data, x)

    def reindex(self, x: Tensor, shape: Shape, subscripts: Sequence[AffineExpr]) -> Data:
        sizes, strides = _integers(shape), [0] * len(shape)
        last = [size - 1 for size in sizes]  # as_strided checks nothing
        if 0 not in sizes and any(e.evaluate(last) >= size for e, size in zip(subscripts, x.data.shape, strict=True)):
            raise Error("its operands' sizes do not fit each other")
        for subscript, stride in zip(subscripts, x.data.strides, strict=True):
            linear = subscript.linear()
            assert linear is not None and not linear[1]
            for dim, scale in linear[0].items():
                strides[dim] += scale * stride
        bits = _unsigned(x.data)  # as_strided loses the dtypes of ml_dtypes
        return as_strided(bits, sizes, strides, writeable=False).view(x.data.dtype)

    def reshape(self, x: Tensor, shape: Shape) -> Data:
        return x.data.reshape(_integers(shape))

    def slice(self, x: Tensor, offsets: Shape, shape: Shape, strides: Shape) -> Data:
        return x.data[_window(offsets, shape, strides)]

    def insert(self, x: Tensor, part: Tensor, offsets: Shape, strides: Shape) -> Data:
        result = x.data.copy()
        result[_window(offsets, part.shape, strides)] = part.data
        return result

    def concat(self, pieces: Sequence[Tensor], dim: int, shape: Shape) -> Data:
        return np.concatenate([piece.data for piece in pieces], dim)

    def pad(self, x: Tensor, low: Shape, high: Shape, value: Tensor, shape: Shape) -> Data:
        result = np.full(_integers(shape), value.data)
        result[_window(low, x.shape, [1] * x.rank)] = x.data
        return result

    def reduce(self, name: str, x: Tensor, dims: Sequence[int], initial: int | float) -> Data:
        data = _operand(name, x.data)
        accumulator = np.dtype(np.float64) if x.is_float else data.dtype  # NumPy sums outer dims one by one
        result = _UFUNCS[name].reduce(data, tuple(dims), accumulator, initial=accumulator.type(initial))
        return np.asarray(result).astype(x.data.dtype)

    def scan(self, name: str, x: Tensor, dim: int) -> Data:
        data = _operand(name, x.data)
        return _UFUNCS[name].accumulate(data, dim, data.dtype).view(x.data.dtype)

    def sort(self, x: Tensor, dim: int, descending: bool, count: int | None) -> tuple[Data, Data]:
        keys = _unsigned(x.data) if dtypes.is_unsigned(x.dtype) else x.data
        if descending:  # turned round twice, so that equal elements keep their order
            positions = keys.shape[dim] - 1 - np.flip(np.argsort(np.flip(keys, dim), dim, stable=True), dim)
        else:
            positions = np.argsort(keys, dim, stable=True)
        positions = positions if count is None else positions.take(range(count), dim).astype(np.int32)
        return np.take_along_axis(x.data, positions, dim), positions

    def contract(self, a: Tensor, b: Tensor, loops: Sequence[Sequence[int]], shape: Shape) -> Data:
        result = np.empty(_integers(shape), a.data.dtype)
        _einsum(a.data, b.data, loops, result)
        return result

    def gather(self, x: Tensor, indices: Sequence[Tensor]) -> Data:
        checked = tuple(_in_bounds(index.data, dim, x.data.shape[dim]) for dim, index in enumerate(indices))
        return _spread(x.data[checked], indices[0])

    def scatter(self, name: str | None, x: Tensor, indices: Tensor, updates: Tensor) -> Data:
        columns = list(np.ascontiguousarray(indices.data.T))
        for dim, column in enumerate(columns):
            _in_bounds(column, dim, x.data.shape[dim])
        result = x.data.copy()
        if name is None:
            result[tuple(columns)] = updates.data
        else:
            _UFUNCS[name].at(_operand(name, result), tuple(columns), _operand(name, updates.data))
        return result

    def relabel(self, x: Tensor, shape: Shape) -> Data:
        return x.data

    def stored(self, x: Tensor) -> Data:
        return x.data
