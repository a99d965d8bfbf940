"""The rarer f32 functions, by identities. These are computed in f64, so that their roundings do not add up."""

import math
from collections.abc import Callable
from functools import wraps

from irnb.codegen.library.control import shared
from irnb.codegen.library.polynomials import cos, exp, expm1, horner, log, log1p, sin
from irnb.codegen.library.values import Value, f32, f64, where

_ATAN = [
    (-1) ** degree / (2 * degree + 1) for degree in range(9)
]  # Taylor's atan(t) / t in t^2, for |t| <= tan(pi / 8)
# erfc(x) exp(x^2) / t in t = 2 / (2 + x), for 0 <= x <= 10.1: a least-squares fit, within 1.1e-9
_ERFC = (
    0.282098667173, 0.281972736363, 0.248533296942, 0.162476133225, 0.156754400217, -0.26648471186, 0.593176453564,
    -1.15341988906, 1.20263590772, -0.695551493083, 0.216440111448, -0.0286316115714,
)  # fmt: skip


def _in_f64(formula: Callable[..., Value]) -> Callable[..., Value]:
    @wraps(formula)
    def widened(*operands: Value) -> Value:
        return formula(*(each.cast("fpext", f64) for each in operands)).cast("fptrunc", f32)

    return shared(widened)


def _angle(y: Value, x: Value) -> Value:
    """atan2. The angle is brought into the first octant, and then to within half of that from one of its sides."""
    is_steep = abs(y) > abs(x)
    low, high = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    is_diagonal = low > high * math.tan(math.pi / 8)
    t = where(is_diagonal, low - high, low) / where(is_diagonal, low + high, high)
    angle = t * horner(t * t, _ATAN)
    angle = where(is_diagonal, angle + math.pi / 4, angle)
    angle = where(low == high, where(low == 0, low, math.pi / 4), angle)  # two zeros, or two infinities
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return where(x.bits < 0, math.pi - angle, angle).intrinsic("copysign", y)


def _other_leg(x: Value) -> Value:
    return (1 - x * x).intrinsic("sqrt")


@_in_f64
def atan2(y: Value, x: Value) -> Value:
    return _angle(y, x)


@_in_f64
def atan(x: Value) -> Value:
    return _angle(x, x.like(1))


@_in_f64
def asin(x: Value) -> Value:
    return _angle(x, _other_leg(x))


@_in_f64
def acos(x: Value) -> Value:
    return _angle(_other_leg(x), x)


@_in_f64
def sinh(x: Value) -> Value:
    rise = expm1(abs(x))
    return (rise * (1 / (rise + 1) + 1) * 0.5).intrinsic("copysign", x)


@_in_f64
def cosh(x: Value) -> Value:
    power = exp(x)
    return (power + 1 / power) * 0.5


@_in_f64
def asinh(x: Value) -> Value:
    size = abs(x)
    result = log1p(size + x * x / ((x * x + 1).intrinsic("sqrt") + 1))
    return where(size == math.inf, size, result).intrinsic("copysign", x)


@_in_f64
def acosh(x: Value) -> Value:
    return where(x < 1, math.nan, log(x + (x * x - 1).intrinsic("sqrt")))


@_in_f64
def atanh(x: Value) -> Value:
    size = abs(x)
    return (log1p(size * 2 / (1 - size)) * 0.5).intrinsic("copysign", x)


@_in_f64
def cbrt(x: Value) -> Value:
    return exp(log(abs(x)) * (1 / 3)).intrinsic("copysign", x)


@_in_f64
def erfc(x: Value) -> Value:
    t = 2 / (abs(x) + 2)
    tail = exp(-(x * x)) * t * horner(t, _ERFC)
    return where(x < 0, 2 - tail, tail)


def tan(x: Value) -> Value:
    """Both are rounded from f64 already."""
    return sin(x) / cos(x)
