"""The complex dialect. Functions other than the four operations are evaluated in complex<f64> and rounded once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from irnb.dialects.directives import CAST
from irnb.dialects.elementwise import (
    booleans_like,
    elementwise,
    require_kind,
    require_shape,
    require_type,
    signed,
    uniform,
    width,
)
from irnb.ir import IntegerType, Op, ScalarType, Type, Value, define, require, require_types
from irnb.ir.types import ComplexType, dtype_of, element_of, like

_UNARY, _BINARY = " %operand&flags&attrs : &type(operand)", " %lhs, %rhs&flags&attrs : &type(lhs)"


def _from_parts(real: Any, imaginary: Any) -> Any:
    """Adding `1j * imaginary` would turn an infinity into NaN."""
    numbers = np.empty(np.broadcast(real, imaginary).shape, np.result_type(real, imaginary, np.complex64))
    numbers.real, numbers.imag = real, imaginary
    return numbers


def _part_type(op: Op, value: Value) -> Type:
    require_kind(op, value, ComplexType)
    element: Any = element_of(value.type)
    return like(value.type, element.part)


def _verify_constant(op: Op) -> None:
    part = _part_type(op, op.result)
    types = [getattr(item, "type", None) for item in op.value] if isinstance(op.value, tuple) else []
    is_integer = isinstance(part, IntegerType)  # Python's own integers stand for i64s
    require(op, types == [part, part] or (is_integer and len(types) == 2), f"its value must be two numbers of {part}")


define(
    "complex.constant",
    " $value&attrs : &type(results)",
    results=1,
    pure=True,
    constant=True,
    verify=_verify_constant,
    name_hint="cst",
)
elementwise(
    "complex.create",
    " %real, %imaginary&attrs : &type(results)",
    function=lambda op, *parts: _from_parts(*parts),
    verify=lambda op: require_type(op, _part_type(op, op.result), *op.operands),
)


def _verify_bitcast(op: Op) -> None:
    types = [element_of(op.source.type), element_of(op.type)]
    fits = all(isinstance(type, ScalarType) for type in types) and width(types[0]) == width(types[1])
    require(op, fits, f"it cannot convert {op.source.type} to {op.type}")
    require_shape(op, op.source)


elementwise("complex.bitcast", CAST, function=lambda op, x: x.view(dtype_of(op.type)), verify=_verify_bitcast)


def _declare(
    name: str, spelling: str, gives: Callable[[Op], Type], function: Callable[..., Any], **traits: Any
) -> None:
    """Declares an op on complex numbers of one type, whose result has another."""

    def verify(op: Op) -> None:
        require_kind(op, op.operands[0], ComplexType)
        require_type(op, op.operands[0].type, *op.operands)
        require_types(op, op.results, [gives(op)], "its operands call for")

    elementwise(
        f"complex.{name}",
        spelling,
        function=lambda op, *operands: function(*operands),
        infer=lambda op: [gives(op)],
        verify=verify,
        **traits,
    )


def _take_part(op: Op) -> Value | None:
    create = op.operand.defined_by("complex.create")
    return create and create.operands[op.name == "complex.im"]


def _in_f64(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*(operand.astype(np.complex128) for operand in operands))


def _part_of_operand(op: Op) -> Type:
    return _part_type(op, op.operand)


_declare("re", _UNARY, _part_of_operand, np.real, simplify=_take_part)
_declare("im", _UNARY, _part_of_operand, np.imag, simplify=_take_part)
_declare("abs", _UNARY, _part_of_operand, _in_f64(np.abs))
_declare("angle", _UNARY, _part_of_operand, _in_f64(np.angle))
_declare("eq", _BINARY, lambda op: booleans_like(op.lhs.type), np.equal, commutative=True)
_declare("neq", _BINARY, lambda op: booleans_like(op.lhs.type), np.not_equal, commutative=True)


def _multiply(a: Any, b: Any) -> Any:
    """NumPy's own product fuses the multiplications with the additions, on some machines."""
    return _from_parts(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _log1p(z: Any) -> Any:
    """NumPy's own adds 1 first, which loses a small number."""
    near = np.log1p(z.real * (2 + z.real) + z.imag * z.imag) / 2
    far = np.log(_from_parts(1 + z.real, z.imag))
    return _from_parts(np.where(abs(z) < 0.5, near, far.real), far.imag)


def _atan2(y: Any, x: Any) -> Any:
    logarithm = np.log(_from_parts(x.real - y.imag, x.imag + y.real) / np.sqrt(x * x + y * y))
    return _from_parts(logarithm.imag, -logarithm.real)


def _sign(z: Any) -> Any:
    return np.where(z == 0, z, _from_parts(z.real / abs(z), z.imag / abs(z)))


def _closed(name: str, function: Callable[..., Any], arity: int = 1, **traits: Any) -> None:
    uniform(f"complex.{name}", arity, ComplexType, lambda op, *operands: function(*operands), **traits)


_closed("add", np.add, 2, commutative=True)
_closed("sub", np.subtract, 2)
_closed("mul", _multiply, 2, commutative=True)
_closed("div", np.divide, 2)
_closed("neg", np.negative)
_closed("conj", np.conj)
for _name in ("cos", "exp", "expm1", "log", "sin", "sqrt", "tan", "tanh"):
    _closed(_name, _in_f64(getattr(np, _name)))
_closed("log1p", _in_f64(_log1p))
_closed("rsqrt", _in_f64(lambda z: 1 / np.sqrt(z)))
_closed("sign", _in_f64(_sign))
_closed("atan2", _in_f64(_atan2), 2)
_closed("pow", _in_f64(np.power), 2)


def _verify_powi(op: Op) -> None:
    require_kind(op, op.lhs, ComplexType)
    require_kind(op, op.rhs, IntegerType)
    require_shape(op, op.rhs)
    require_type(op, op.type, op.lhs)


elementwise(
    "complex.powi",
    f"{_BINARY}, &type(rhs)",
    function=lambda op, z, n: np.power(z.astype(np.complex128), signed(n, op.rhs.type)),
    infer=lambda op: [op.lhs.type],
    verify=_verify_powi,
)
