"""What NumPy lacks for floats of any format: rounding once and in any direction, and telling subnormals apart."""

from __future__ import annotations

from collections.abc import Callable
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


def cast(x: Any, dtype: np.dtype) -> Any:
    """`astype`, but for f8E8M0FNU, to which ml_dtypes before 0.7 misrounds what is subnormal in f32."""
    if dtype.type.__name__ != "float8_e8m0fnu":
        return x.astype(dtype)
    fraction, exponent = np.frexp(x := x.astype(np.float64))
    biased = np.clip(exponent + 126 + (fraction >= 0.75), 0, 0xFF)
    return np.where((x > 0) & (x < np.inf), biased, 0xFF).astype(np.uint8).view(dtype)


def spans(wide: np.dtype, narrow: np.dtype) -> bool:
    """Whether the first format holds each finite number of the second. More bits do not see to that."""
    a, b = _limits(wide), _limits(narrow)
    return a.nmant >= b.nmant and a.maxexp >= b.maxexp and a.minexp - a.nmant <= b.minexp - b.nmant


def _to_odd(near: Any, error: Any) -> Any:
    """`near + error` with a last bit that records inexactness, so that a second rounding is as good as one."""
    bits = near.view(f"u{near.itemsize}") - (np.sign(error) * np.sign(near) < 0)
    return np.where(abs(error) > 0, (bits | 1).view(near.dtype), near)


def add_to_odd(a: Any, b: Any) -> Any:
    """A sum that can still be rounded to a narrower type. Knuth's two-sum gives its error."""
    total = a + b
    share = total - a
    return _to_odd(total, (a - (total - share)) + (b - share))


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
