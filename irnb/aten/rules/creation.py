"""Ops that make tensors, copy them or change their type. Devices, layouts and memory formats do not matter here."""

from __future__ import annotations

from typing import Any

from irnb.aten import dtypes, scalars
from irnb.aten.backend import Backend
from irnb.aten.complex import Field, parted
from irnb.aten.dtypes import DType, si64
from irnb.aten.registry import aten, element_of, held_type
from irnb.aten.scalars import Scalar, Shape, Size, require
from irnb.aten.tensor import Tensor, as_tensor, concat, constant, iota, pointwise, result_type, where
from irnb.dialects.torch import signless
from irnb.ir import Dense, Error, Op, Resource, TensorType
from irnb.ir.types import f32, f64, index


@aten("torch.vtensor.literal", "torch.tensor.literal")
def literal(*, op: Op, backend: Backend) -> Field:
    if not isinstance(value := op.value, Dense | Resource) or not isinstance(value.type, TensorType):
        raise Error("its value must be a dense<...> or dense_resource<...> tensor")
    type = value.type
    dtype = dtypes.BY_CODE.get({"i8": 1, "i16": 2, "i32": 3, "i64": 4}.get(type.element.text, -1)) or held_type(type)
    shape = [size or 0 for size in type.shape]
    return parted(Tensor(backend, backend.literal(value, type.with_element(signless(dtype))), shape, dtype))


def default_dtype(dtype: DType | None, declared: TensorType | None, natural: DType) -> DType:
    """Without a dtype operand, floats have the default type of the exporting process, which only the result shows."""
    return dtype or (element_of(declared) if declared else natural)


def filled(backend: Backend, shape: Shape, value: Tensor | Scalar, dtype: DType) -> Tensor:
    for size in shape:
        require(size, "ge", 0, "a size cannot be negative")
    return as_tensor(backend, value, dtype).expand(shape)


@aten("full")
def full(
    shape: Shape, value: Scalar, dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
) -> Tensor:
    return filled(backend, shape, value, default_dtype(dtype, declared, result_type(value)))


@aten("full_like", "fill.Scalar", "fill.Tensor")
def full_like(x: Tensor, value: Tensor | Scalar, dtype: DType | None = None, *_: object) -> Tensor:
    return filled(x.backend, x.shape, value, dtype or x.dtype)


@aten("new_full")
def new_full(x: Tensor, shape: Shape, value: Scalar, dtype: DType | None = None, *_: object) -> Tensor:
    return filled(x.backend, shape, value, dtype or x.dtype)


def _family(value: int, name: str, overload: str = "") -> None:
    @aten(name + overload)
    def new(
        shape: Shape, dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
    ) -> Tensor:
        return filled(backend, shape, value, default_dtype(dtype, declared, f32))

    @aten(f"{name}_like")
    def like(x: Tensor, dtype: DType | None = None, *_: object) -> Tensor:
        return full_like(x, value, dtype)

    @aten(f"new_{name}")
    def beside(x: Tensor, shape: Shape, dtype: DType | None = None, *_: object) -> Tensor:
        return new_full(x, shape, value, dtype)


_family(0, "zeros")
_family(1, "ones")
_family(0, "empty", ".memory_format")  # zeros, so that runs repeat


@aten("empty_strided", "empty_permuted")
def empty_strided(
    shape: Shape, strides: object, dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
) -> Tensor:
    return filled(backend, shape, 0, default_dtype(dtype, declared, f32))


@aten("new_empty_strided")
def new_empty_strided(x: Tensor, shape: Shape, strides: object, dtype: DType | None = None, *_: object) -> Tensor:
    return new_full(x, shape, 0, dtype)


@aten("zero")
def zero(x: Tensor) -> Tensor:
    return full_like(x, 0)


@aten("scalar_tensor", "tensor.int", "tensor.float", "tensor.bool", "prim.NumToTensor.Scalar")
def scalar_tensor(
    value: Scalar, dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
) -> Tensor:
    return constant(backend, value, default_dtype(dtype, declared, result_type(value)))


@aten("tensor")
def from_list(
    items: list[Any], dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
) -> Tensor:
    if not items:
        return filled(backend, [0], 0, default_dtype(dtype, declared, f32))
    if isinstance(items[0], list):
        rows = [from_list(item, dtype, backend=backend, declared=declared) for item in items]
    else:
        rows = [constant(backend, item, default_dtype(dtype, declared, result_type(*items))) for item in items]
    return concat([row.unsqueeze(0) for row in rows], 0)


@aten("_shape_as_tensor")
def shape_as_tensor(x: Tensor) -> Tensor:
    return from_list(list(x.shape), si64, backend=x.backend, declared=None)


@aten("arange.start_step")
def arange(
    start: Scalar,
    end: Scalar,
    step: Scalar = 1,
    dtype: DType | None = None,
    *_: object,
    backend: Backend,
    declared: TensorType | None,
) -> Tensor:
    if dtype is si64:  # only for this type does PyTorch truncate before it counts
        start, end, step = (scalars.to(value, index) for value in (start, end, step))
    natural = dtypes.promote(result_type(start, end, step), si64)
    require(scalars.to(scalars.compare(step, "ne", 0), index), "ne", 0, "its step cannot be 0")
    span: Any = end - start
    if natural is si64:
        count = span if step == 1 else -(-span // step)
    else:
        ratio = span / step
        count = scalars.to(ratio, index)
        count = count + scalars.to(scalars.compare(count, "lt", ratio), index)
    require(count, "ge", 0, "its step leads away from its end")
    positions, dtype = iota(backend, count), default_dtype(dtype, declared, natural)
    if natural is si64 or dtypes.kind(dtype) != dtypes.FLOAT:
        return (positions * scalars.to(step, index) + scalars.to(start, index)).to(dtype)
    return (positions.to(f64) * step + start).to(dtype)


@aten("arange.start")
def arange_from(
    start: Scalar, end: Scalar, dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
) -> Tensor:
    return arange(start, end, 1, dtype, backend=backend, declared=declared)


@aten("arange")
def arange_to(
    end: Scalar, dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
) -> Tensor:
    return arange(0, end, 1, dtype, backend=backend, declared=declared)


@aten("prims.iota")
def prims_iota(count: Size, start: Size, step: Size, dtype: DType, *_: object, backend: Backend) -> Tensor:
    require(count, "ge", 0, "a size cannot be negative")
    return (iota(backend, count) * step + start).to(dtype)


def _spaced(backend: Backend, start: Tensor | Scalar, end: Tensor | Scalar, steps: Size, truncated: bool) -> Tensor:
    require(steps, "ge", 0, "a size cannot be negative")
    first, final = (as_tensor(backend, value, f64) for value in (start, end))
    first, final = (first.math("trunc"), final.math("trunc")) if truncated else (first, final)
    position, last = iota(backend, steps).to(f64), scalars.maximum(steps - 1, 1)
    step = (final - first) / last
    return where(position * 2 < last, position * step + first, final - (last - position) * step)  # both ends are exact


_ENDS = ("", ".Tensor_Tensor", ".Tensor_Scalar", ".Scalar_Tensor")


@aten(*(f"logspace{ends}" for ends in _ENDS))
def logspace(
    start: Tensor | Scalar,
    end: Tensor | Scalar,
    steps: Size,
    base: Scalar = 10.0,
    dtype: DType | None = None,
    *_: object,
    backend: Backend,
    declared: TensorType | None,
) -> Tensor:
    dtype = default_dtype(dtype, declared, f32)
    exponents = _spaced(backend, start, end, steps, dtypes.kind(dtype) != dtypes.FLOAT)
    return constant(backend, base, f64).math("powf", exponents).to(dtype)


@aten(*(f"linspace{ends}" for ends in _ENDS))
def linspace(
    start: Tensor | Scalar,
    end: Tensor | Scalar,
    steps: Size,
    dtype: DType | None = None,
    *_: object,
    backend: Backend,
    declared: TensorType | None,
) -> Tensor:
    dtype = default_dtype(dtype, declared, f32)
    return _spaced(backend, start, end, steps, dtypes.kind(dtype) != dtypes.FLOAT).to(dtype)


@aten("eye.m")
def eye(
    rows: Size, columns: Size, dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
) -> Tensor:
    grid = filled(backend, [rows, columns], 0, si64)
    return grid.positions(0).eq(grid.positions(1)).to(default_dtype(dtype, declared, f32))


@aten("eye")
def square_eye(
    size: Size, dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
) -> Tensor:
    return eye(size, size, dtype, backend=backend, declared=declared)


@aten("clone", "contiguous", "detach", "alias", "lift_fresh", "lift", "cpu", "positive", "resolve_conj", "resolve_neg")
@aten("prims.view_of", "prims.clone")
def same(x: Tensor, *_: object) -> Tensor:
    return x


@aten("to.dtype", "to.dtype_layout", "_to_copy", "prims.convert_element_type")
def to(x: Tensor, dtype: DType | None = None, *_: object) -> Tensor:
    return x.to(dtype or x.dtype)


@aten("to.device", "to.prim_Device")
def to_device(x: Tensor, device: object, dtype: DType | None = None, *_: object) -> Tensor:
    return to(x, dtype)


@aten("to.other", "type_as")
def to_other(x: Tensor, other: Tensor, *_: object) -> Tensor:
    return x.to(other.dtype)


@aten("view.dtype")
def reinterpret(x: Tensor, dtype: DType) -> Tensor:
    if dtype.width != x.dtype.width:
        raise Error(f"irnb can view {x.dtype} only as a type of the same width, not as {dtype}")
    return x.to(dtype) if signless(dtype) is signless(x.dtype) else pointwise("arith.bitcast", x, dtype=dtype)


@aten("copy")
def copy(x: Tensor, source: Tensor, *_: object) -> Tensor:
    return source.to(x.dtype).expand(x.shape)
