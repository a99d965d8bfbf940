"""The math dialect. Float functions are evaluated in f64 and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from irnb.dialects.elementwise import booleans_like, elementwise, require_kind, require_type, signed, uniform, unsigned
from irnb.dialects.spellings import shown
from irnb.ir import FloatType, IntegerType, Op


def _float(name: str, function: Callable[..., Any], arity: int = 1, **traits: Any) -> None:
    def in_f64(*operands: Any) -> Any:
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
    plain = x * y + z
    if plain == z == 0 or not math.isfinite(plain):
        return plain
    return float(Fraction(x) * Fraction(y) + Fraction(z))


def _fma(x: Any, y: Any, z: Any) -> Any:
    """The product of two narrower floats is exact in f64, and that of two f64s in rational numbers."""
    if x.dtype == np.float64:
        return np.vectorize(_exact_fma, "d")(x, y, z)
    return x.astype(np.float64) * y.astype(np.float64) + z.astype(np.float64)


uniform("math.fma", 3, FloatType, _fma)


def _leading_zeros(x: Any) -> Any:
    if x.dtype == np.bool_:
        return ~x
    bits = unsigned(x)
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> shift
    return np.bitwise_count(~bits)


def _integer_power(x: Any, y: Any) -> Any:
    if np.any((x == 0) & (y < 0)):
        raise ZeroDivisionError
    return np.where(y < 0, np.where(abs(x) == 1, x ** (y & 1), 0), x ** np.maximum(y, 0))


uniform("math.absi", 1, IntegerType, np.abs)
uniform("math.ctlz", 1, IntegerType, _leading_zeros)
uniform("math.ctpop", 1, IntegerType, lambda x: np.bitwise_count(unsigned(x)))
uniform("math.cttz", 1, IntegerType, lambda x: ~x if x.dtype == np.bool_ else np.bitwise_count(unsigned(~x & (x - 1))))
uniform("math.ipowi", 2, IntegerType, lambda x, y: _integer_power(signed(x), signed(y)))


def _verify_fpowi(op: Op) -> None:
    require_type(op, op.type, op.lhs)
    require_kind(op, op.lhs, FloatType)
    require_kind(op, op.rhs, IntegerType)


elementwise(
    "math.fpowi",
    " %lhs, %rhs&flags&attrs : &type(lhs), &type(rhs)",
    function=lambda op, x, y: np.float_power(x.astype(np.float64), y),
    infer=lambda op: [op.lhs.type],
    verify=_verify_fpowi,
)
for _name in ("isfinite", "isinf", "isnan"):
    elementwise(
        f"math.{_name}",
        " %operand&flags&attrs : &type(operand)",
        function=lambda op, x: getattr(np, op.name.removeprefix("math."))(x),
        infer=lambda op: [booleans_like(op.operand.type)],
        verify=lambda op: require_kind(op, op.operand, FloatType),
    )
shown("math.isnormal", " %operand&flags&attrs : &type(operand)", infer=lambda op: [booleans_like(op.operand.type)])
shown("math.sincos", " %operand&flags&attrs : &type(operand)", infer=lambda op: [op.operand.type] * 2)
shown("math.clampf", " %value to [%min, %max]&flags&attrs : &type(results)")
