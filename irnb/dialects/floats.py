"""What NumPy lacks for floats of any format: rounding once and in any direction, and telling subnormals apart."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

_DIRECTIONS: dict[str, Callable[[Any], Any]] = {
    "downward": np.floor,
    "upward": np.ceil,
    "toward_zero": np.trunc,
    "to_nearest_away": lambda x: np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x),
}


@cache
def _limits(dtype: np.dtype) -> Any:
    if dtype.type.__module__ == "numpy":
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def round_to(x: Any, dtype: np.dtype, mode: str | None = None) -> Any:
    """Numbers that a cast to `dtype` takes to where `x` rounds in that mode, or else to nearest even."""
    if mode is not None:
        return _round_directed(x.astype(np.float64), dtype, mode)
    if dtype.itemsize >= 4:
        return x
    if x.dtype.itemsize < 4 or x.dtype == np.float32:
        return x.astype(np.float32)
    # ml_dtypes would round twice, so round to odd on the way through f32.
    near = x.astype(np.float32)
    if x.dtype.kind in "iu":
        low = x & 0x7FF  # without these bits f64 holds any integer, so the error is exact
        error = (x - low).astype(np.float64) - near + low.astype(np.float64)
    else:
        error = x - near
    return _to_odd(near, error)


def spans(wide: np.dtype, narrow: np.dtype) -> bool:
    """Whether the first format holds each finite number of the second. More bits do not see to that."""
    a, b = _limits(wide), _limits(narrow)
    return a.nmant >= b.nmant and a.maxexp >= b.maxexp and a.minexp - a.nmant <= b.minexp - b.nmant


def _to_odd(near: Any, error: Any) -> Any:
    """`near + error` with a last bit that records inexactness, so that a second rounding is as good as one."""
    bits = near.view(f"u{near.itemsize}") - (np.sign(error) * np.sign(near) < 0)
    return np.where(abs(error) > 0, (bits | 1).view(near.dtype), near)


def _sum_and_error(a: Any, b: Any) -> tuple[Any, Any]:
    """Knuth's two-sum."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


def _product_and_error(a: Any, b: Any) -> tuple[Any, Any]:
    """Dekker's, from halves whose products are exact."""
    high_a, high_b = ((spread := x * (2.0**27 + 1)) - (spread - x) for x in (a, b))
    low_a, low_b, product = a - high_a, b - high_b, a * b
    return product, high_a * high_b - product + high_a * low_b + low_a * high_b + low_a * low_b


def _rational_fma(x: float, y: float, z: float) -> float:
    try:
        return float(Fraction(x) * Fraction(y) + Fraction(z))
    except OverflowError:
        return math.copysign(math.inf, x * y + z)


def fused_multiply_add(x: Any, y: Any, z: Any) -> Any:
    """The product of two narrower floats is exact in f64. That of two f64s is added as Boldo and Melquiond do."""
    if x.dtype != np.float64:
        product = x.astype(np.float64) * y.astype(np.float64)
        return round_to(_to_odd(*_sum_and_error(product, z.astype(np.float64))), x.dtype)
    x, y, z = np.broadcast_arrays(x, y, z)
    product, low = _product_and_error(x, y)
    total, error = _sum_and_error(z, product)
    is_plain = ~np.isfinite(x) | ~np.isfinite(y) | (x == 0) | (y == 0)
    result = np.where(is_plain, product + z, np.where(np.isfinite(z), total + _to_odd(*_sum_and_error(error, low)), z))
    # Near the ends of the range those errors are not exact.
    is_extreme = ~is_plain & np.isfinite(z) & ~((abs(product) > 2.0**-900) & (abs(result) < 2.0**990))
    result[is_extreme] = np.vectorize(_rational_fma, "d")(x[is_extreme], y[is_extreme], z[is_extreme])
    return result


def _round_directed(x: Any, dtype: np.dtype, mode: str) -> Any:
    limits = _limits(dtype)
    spacing = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 1, limits.minexp) - limits.nmant)
    rounded = _DIRECTIONS[mode](x / spacing) * spacing
    largest = float(limits.max)
    low = -largest if mode in ("upward", "toward_zero") else -np.inf
    high = largest if mode in ("downward", "toward_zero") else np.inf
    if not limits.nmant:  # a format of bare exponents has no zero to round to
        rounded = np.where(x > 0, np.maximum(rounded, float(limits.tiny)), np.nan)
    return np.where(np.isfinite(x), np.clip(rounded, low, high), x)


def is_normal(x: Any) -> Any:
    size = abs(x.astype(np.float64))
    return (size >= float(_limits(x.dtype).tiny)) & (size < np.inf)


def flush_denormals(x: Any) -> Any:
    wide = x.astype(np.float64)
    return np.where(abs(wide) < float(_limits(x.dtype).tiny), np.copysign(0, wide), wide)
