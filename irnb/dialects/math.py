"""The math dialect. Float functions are evaluated in f64 and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, reduce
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

_ERF_NODES = 256  # to a unit, which leaves an error of 1e-14
_erf = np.vectorize(math.erf, "d")


def _float(name: str, function: Callable[..., Any], arity: int = 1, **traits: Any) -> None:
    def in_f64(op: Op, *operands: Any) -> Any:
        return function(*(operand.astype(np.float64) for operand in operands))

    uniform(f"math.{name}", arity, FloatType, in_f64, **traits)


for _name in "acos acosh asin asinh atan atanh cbrt ceil cos cosh exp exp2 expm1 floor".split():  # noqa: SIM905
    _float(_name, getattr(np, _name))
for _name in "log log10 log1p log2 sin sinh sqrt tan tanh trunc".split():  # noqa: SIM905
    _float(_name, getattr(np, _name))
_float("absf", np.abs, formerly="math.abs")
_float("erfc", np.vectorize(math.erfc, "d"))
_float("round", lambda x: np.where(abs(x - np.trunc(x)) >= 0.5, np.trunc(x) + np.sign(x), np.trunc(x)))
_float("roundeven", np.rint)
_float("rsqrt", lambda x: 1 / np.sqrt(x))
_float("atan2", np.arctan2, 2)
_float("copysign", np.copysign, 2)
_float("powf", np.float_power, 2)  # np.power takes x ** 0.5 for a square root, which differs at -0 and -inf


uniform("math.fma", 3, FloatType, lambda op, *operands: floats.fused_multiply_add(*operands))


@cache
def _erf_series() -> np.ndarray:
    """The first five Taylor coefficients at each node. Past the last, erf is 1 in f32."""
    x = np.arange(4 * _ERF_NODES + 1) / _ERF_NODES
    slope = np.exp(-x * x) * (2 / math.sqrt(math.pi))
    return np.array([_erf(x), slope, -x * slope, (2 * x * x - 1) / 3 * slope, (3 - 2 * x * x) * x / 6 * slope])


def _error_function(op: Op, x: Any) -> Any:
    """NumPy has none, and calling Python's for each element is what would make a GELU slow."""
    if x.dtype == np.float64:
        return _erf(x)
    x = x.astype(np.float64)
    size = np.minimum(abs(x), 4)
    node = np.rint(np.fmax(size, 0) * _ERF_NODES)
    offset, terms = size - node / _ERF_NODES, _erf_series().take(node.astype(np.intp), 1)
    return np.copysign(reduce(lambda total, term: total * offset + term, terms[::-1]), x)


uniform("math.erf", 1, FloatType, _error_function)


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
