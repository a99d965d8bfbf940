"""The math dialect. Float functions are evaluated in f64 and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from irnb.dialects import floats
from irnb.dialects.elementwise import (
    at_least_f32,
    booleans_like,
    elementwise,
    paired,
    require_kind,
    require_shape,
    require_type,
    signed,
    uniform,
    unsigned,
    width,
)
from irnb.ir import FloatType, IntegerType, Op


def _float(name: str, function: Callable[..., Any], arity: int = 1, **traits: Any) -> None:
    def in_f64(op: Op, *operands: Any) -> Any:
        return function(*(operand.astype(np.float64) for operand in operands))

    uniform(f"math.{name}", arity, FloatType, in_f64, **traits)


for _name in "acos acosh asin asinh atan atanh cbrt ceil cos cosh exp exp2 expm1 floor".split():  # noqa: SIM905
    _float(_name, getattr(np, _name))
for _name in "log log10 log1p log2 sin sinh sqrt tan tanh trunc".split():  # noqa: SIM905
    _float(_name, getattr(np, _name))
_float("absf", np.abs, formerly="math.abs")
_float("erf", np.vectorize(math.erf, "d"))
_float("erfc", np.vectorize(math.erfc, "d"))
_float("round", lambda x: np.where(abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x)))
_float("roundeven", np.rint)
_float("rsqrt", lambda x: 1 / np.sqrt(x))
_float("atan2", np.arctan2, 2)
_float("copysign", np.copysign, 2)
_float("powf", np.float_power, 2)  # np.power takes x ** 0.5 for a square root, which differs at -0 and -inf


def _exact_fma(x: float, y: float, z: float) -> float:
    if not (math.isfinite(x) and math.isfinite(y)) or not x or not y:
        return x * y + z
    try:
        return float(Fraction(x) * Fraction(y) + Fraction(z)) if math.isfinite(z) else z
    except OverflowError:
        return math.copysign(math.inf, x * y + z)


def _fma(op: Op, x: Any, y: Any, z: Any) -> Any:
    """The product of two narrower floats is exact in f64, and that of two f64s in rational numbers."""
    if x.dtype == np.float64:
        return np.vectorize(_exact_fma, "d")(x, y, z)
    return floats.round_to(
        floats.add_to_odd(x.astype(np.float64) * y.astype(np.float64), z.astype(np.float64)), x.dtype
    )


uniform("math.fma", 3, FloatType, _fma)


def _leading_zeros(op: Op, x: Any) -> Any:
    bits = unsigned(x, op.type)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return width(op.type) - np.bitwise_count(bits)


def _trailing_zeros(op: Op, x: Any) -> Any:
    bits = unsigned(x, op.type)
    return np.bitwise_count(unsigned(~bits & (bits - 1), op.type))


def _integer_power(op: Op, x: Any, y: Any) -> Any:
    x, y = signed(x, op.type), signed(y, op.type)
    if np.any((x == 0) & (y < 0)):
        raise ZeroDivisionError
    return np.where(y < 0, np.where(abs(x) == 1, x ** (y & 1), 0), x ** np.maximum(y, 0))


uniform("math.absi", 1, IntegerType, lambda op, x: np.abs(signed(x, op.type)))
uniform("math.ctlz", 1, IntegerType, _leading_zeros)
uniform("math.ctpop", 1, IntegerType, lambda op, x: np.bitwise_count(unsigned(x, op.type)))
uniform("math.cttz", 1, IntegerType, _trailing_zeros)
uniform("math.ipowi", 2, IntegerType, _integer_power)


def _verify_fpowi(op: Op) -> None:
    require_type(op, op.type, op.lhs)
    require_kind(op, op.lhs, FloatType)
    require_kind(op, op.rhs, IntegerType)
    require_shape(op, op.rhs)


elementwise(
    "math.fpowi",
    " %lhs, %rhs&flags&attrs : &type(lhs), &type(rhs)",
    function=lambda op, x, y: np.float_power(x.astype(np.float64), signed(y, op.rhs.type)),
    infer=lambda op: [op.lhs.type],
    verify=_verify_fpowi,
)


def _verify_test(op: Op) -> None:
    require_kind(op, op.operand, FloatType)
    require_type(op, booleans_like(op.operand.type), op.result)


def _test(name: str, function: Callable[[Any], Any]) -> None:
    elementwise(
        f"math.{name}",
        " %operand&flags&attrs : &type(operand)",
        function=lambda op, x: function(x),
        infer=lambda op: [booleans_like(op.operand.type)],
        verify=_verify_test,
    )


_test("isfinite", np.isfinite)
_test("isinf", np.isinf)
_test("isnan", np.isnan)
_test("isnormal", floats.is_normal)


def _clamp(op: Op, *operands: Any) -> Any:
    x, low, high = map(at_least_f32, operands)
    x = np.where((x > high) | np.isnan(high), high, x)
    return np.where((x < low) | np.isnan(low), low, x)


uniform("math.clampf", 3, FloatType, _clamp, " %value to [%min, %max]&flags&attrs : &type(results)")
paired(
    "math.sincos",
    " %operand&flags&attrs : &type(operand)",
    FloatType,
    lambda op, x: [function(x.astype(np.float64)) for function in (np.sin, np.cos)],
)
