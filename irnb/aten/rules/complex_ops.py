"""What ops do with complex tensors. Most only move or add elements, and run their real rule on each part."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from irnb.aten import dtypes
from irnb.aten.backend import Backend
from irnb.aten.complex import Complex, Field, as_complex, bilinear, each_part, rotation
from irnb.aten.dtypes import DType
from irnb.aten.registry import RULES, Axes, F, Rule, aten, dtype_named, full_name
from irnb.aten.rules import creation, distances, indexing, pointwise, products, reductions, scalar_ops, slicing, views  # noqa: F401
from irnb.aten.scalars import Scalar, require
from irnb.aten.tensor import Tensor, broadcast, where
from irnb.ir import Op
from irnb.ir.types import i1


def on_complex(names: str) -> Callable[[F], F]:
    """Declares what ops that have a real rule do when an operand is complex."""

    def register(function: F) -> F:
        for name in names.split():
            RULES[full_name(name)].on_complex = Rule(function)
        return function

    return register


def _part(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return [_part(item, name) for item in value]
    if isinstance(value, Tensor | Complex):
        return getattr(as_complex(value), name)
    return value if name == "real" or value is None else 0


def _paired(real: Any, imag: Any) -> Any:
    return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)


def _by_parts(rule: Rule, positions: Sequence[int], op: Op, operands: Sequence[Any], backend: Backend) -> Any:
    def run(name: str) -> Any:
        return rule(op, [_part(value, name) if i in positions else value for i, value in enumerate(operands)], backend)

    return _paired(run("real"), run("imag"))


def _linear(names: str, *positions: int) -> None:
    """`positions` are the operands that hold the elements."""
    for name in names.split():
        rule = RULES[full_name(name)]
        rule.on_complex = partial(_by_parts, rule, positions)


def _on_real_parts(rule: Rule, op: Op, operands: Sequence[Any], backend: Backend) -> Any:
    return rule(op, _part(list(operands), "real"), backend)


def _by_shape(names: str) -> None:
    """For ops that take only a shape and a type from a tensor."""
    for name in names.split():
        rule = RULES[full_name(name)]
        rule.on_complex = partial(_on_real_parts, rule)


_linear(
    "view reshape _unsafe_view _reshape_alias flatten.using_ints unflatten.int ravel unsqueeze squeeze squeeze.dim", 0
)
_linear("squeeze.dims permute transpose.int swapaxes swapdims t numpy_T mT movedim.int movedim.intlist expand", 0)
_linear(
    "broadcast_to repeat tile repeat_interleave.self_int diagonal unfold slice.Tensor select.int narrow flip roll", 0
)
_linear("split.Tensor split_with_sizes split.sizes chunk unbind.int cat concat concatenate stack tril triu", 0)
_linear("index.Tensor index.Tensor_hacked_twin _unsafe_index.Tensor index_select gather embedding neg negative", 0)
_linear("sum sum.dim_IntList mean mean.dim cumsum clone contiguous detach alias lift_fresh resolve_conj resolve_neg", 0)
_linear("add.Tensor add.Scalar sub.Tensor sub.Scalar rsub.Tensor rsub.Scalar copy slice_scatter select_scatter", 0, 1)
_linear("constant_pad_nd masked_fill.Scalar masked_fill.Tensor index_put index_put.hacked_twin", 0, 2)
_linear("pad", 0, 3)
_linear("where.self where.ScalarSelf where.ScalarOther", 1, 2)
_by_shape("zeros_like ones_like empty_like full_like new_zeros new_ones new_empty new_full fill.Scalar zero")
_by_shape("size size.int sym_size sym_size.int numel sym_numel dim len.Tensor prim.device prim.layout")


@aten("view_as_complex")
def from_pairs(x: Tensor) -> Complex:
    require(x.shape[-1], "eq", 2, "the last dim must have size 2")
    return Complex(slicing.select(x, x.rank - 1, 0), slicing.select(x, x.rank - 1, 1))


@aten("view_as_real")
def as_pairs(z: Complex) -> Tensor:
    return slicing.stack([z.real, z.imag], z.rank)


@aten("complex")
def from_parts(real: Tensor, imag: Tensor) -> Complex:
    return Complex(*broadcast(real, imag))


@aten("polar")
def from_polar(size: Tensor, angle: Tensor) -> Complex:
    return rotation(angle.widened()).map(lambda part: size * part)


@aten("real")
def real_part(z: Field) -> Tensor:
    return as_complex(z).real


@aten("imag")
def imaginary_part(z: Complex) -> Tensor:
    return z.imag


@aten("conj", "_conj", "conj_physical", "_conj_physical")
def conjugate(z: Field) -> Field:
    return z.conjugate() if isinstance(z, Complex) else z


@aten("mH", "adjoint")
def adjoint(z: Field) -> Field:
    return each_part(conjugate(z), views.transpose_matrices) if z.rank else conjugate(z)


@aten("angle")
def angle(z: Field) -> Tensor:
    if isinstance(z, Complex):
        return z.imag.math("atan2", z.real)
    x = pointwise.as_float(z)
    return where(x.ne(x), x, (x < 0).to(x.dtype) * math.pi)


@on_complex("view_as reshape_as")
def view_as(z: Field, other: Field) -> Field:
    return each_part(z, lambda part: views.view(part, other.shape))


@on_complex("expand_as")
def expand_as(z: Field, other: Field) -> Field:
    return each_part(z, lambda part: part.expand(other.shape))


@on_complex("abs absolute")
def modulus(z: Complex) -> Tensor:
    return pointwise.hypotenuse(z.real, z.imag)


@on_complex("linalg_vector_norm")
def norm(z: Complex, order: float | None, dims: Axes, keep: bool, dtype: DType | None) -> Tensor:
    return distances.vector_norm(modulus(z), order, dims, keep, dtype)


@on_complex("mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar")
def times(a: Field, b: Field | Scalar) -> Any:
    return bilinear(operator.mul, a, b) if isinstance(a, Complex) or isinstance(b, Complex) else a * b


@on_complex("reciprocal")
def reciprocal(z: Complex) -> Complex:
    size = modulus(z)  # its square might overflow
    return z.conjugate().map(lambda part: part / size / size)


@on_complex("div.Tensor div.Scalar divide.Tensor divide.Scalar true_divide.Tensor true_divide.Scalar")
def divide(a: Field, b: Field | Scalar) -> Complex:
    return times(a, reciprocal(b)) if isinstance(b, Complex) else as_complex(a).map(lambda part: part / b)


@on_complex("matmul mm bmm mv dot")
def product(a: Field, b: Field) -> Complex:
    return bilinear(products.matmul, a, b)


@on_complex("outer")
def outer(a: Field, b: Field) -> Complex:
    return bilinear(products.outer, a, b)


@on_complex("einsum")
def einsum(equation: str, tensors: list[Field], *_: object) -> Complex:
    """It is linear in each operand, so it takes their parts one operand at a time."""
    if (position := next((i for i, x in enumerate(tensors) if isinstance(x, Complex)), None)) is None:
        return as_complex(products.einsum(equation, [real_part(x) for x in tensors]))
    z = as_complex(tensors[position])
    a, b = (einsum(equation, [*tensors[:position], part, *tensors[position + 1 :]]) for part in (z.real, z.imag))
    return Complex(a.real - b.imag, a.imag + b.real)


@on_complex("exp")
def exponential(z: Complex) -> Complex:
    return from_polar(z.real.exp(), z.imag)


@on_complex("log")
def logarithm(z: Complex) -> Complex:
    return Complex(modulus(z).log(), angle(z))


@on_complex("square")
def square(z: Complex) -> Complex:
    return times(z, z)


@on_complex("pow.Tensor_Scalar")
def power(z: Complex, exponent: Scalar) -> Complex:
    if exponent == 2:
        return square(z)
    return from_polar(pointwise.power_of(modulus(z), exponent), angle(z) * exponent)


@on_complex("sqrt")
def square_root(z: Complex) -> Complex:
    return power(z, 0.5)


@on_complex("eq.Tensor eq.Scalar")
def equal(a: Field, b: Field | Scalar) -> Tensor:
    return _part(a, "real").eq(_part(b, "real")) & _part(a, "imag").eq(_part(b, "imag"))


@on_complex("ne.Tensor ne.Scalar")
def unequal(a: Field, b: Field | Scalar) -> Tensor:
    return ~equal(a, b)


@on_complex("prim.dtype")
def dtype_code(z: Complex) -> int:
    return dtypes.COMPLEX_CODES[z.real.dtype]


@on_complex("to.dtype to.dtype_layout _to_copy prims.convert_element_type")
def to(z: Complex, code: int | None = None, *_: object) -> Field:
    """A real type drops the imaginary part."""
    if code is None:
        return z
    if (dtype := dtypes.BY_CODE.get(code)) is not None:
        return unequal(z, 0) if dtype is i1 else z.real.to(dtype)
    return z.map(lambda part: part.to(dtype_named(code)))


@on_complex("to.other type_as")
def to_other(z: Field, other: Field, *_: object) -> Field:
    return to(as_complex(z), dtype_code(other) if isinstance(other, Complex) else scalar_ops.dtype_code(other))
