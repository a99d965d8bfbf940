"""What an array holds, worked out a chunk at a time so that a large one needs little more memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

BINS = 48
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Statistics:
    """`min`, `max`, `mean`, `std` and `histogram` are of the finite elements, and of a complex one's magnitude."""

    nans: int
    infinities: int
    zeros: int
    min: float
    max: float
    mean: float
    std: float
    histogram: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray) -> Statistics:
        nans = count = zeros = 0
        low, high = math.inf, -math.inf
        for chunk, finite in _chunks(array):
            nans += int(np.isnan(chunk).sum()) if finite.size < chunk.size else 0
            count, zeros = count + finite.size, zeros + finite.size - int(np.count_nonzero(finite))
            low, high = float(finite.min(initial=low)), float(finite.max(initial=high))
        histogram = np.zeros(BINS, int)
        if not count:
            return cls(nans, array.size - nans, 0, math.nan, math.nan, math.nan, math.nan, histogram)
        # Scaled to lie between 0 and 1, since sums and differences of large numbers overflow.
        half_span, total, squares = high / 2 - low / 2, 0.0, 0.0
        for _, finite in _chunks(array):
            places = (finite / 2 - low / 2) / (half_span or 1)
            total, squares = total + float(places.sum()), squares + float(places @ places)
            histogram += np.bincount(np.minimum(places * BINS, BINS - 1).astype(int), minlength=BINS)
        centre = total / count
        mean, std = low * (1 - centre) + high * centre, 2 * math.sqrt(max(squares / count - centre**2, 0)) * half_span
        return cls(nans, array.size - count - nans, zeros, low, high, mean, std, histogram)


def as_real(array: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return (np.abs(array) if array.dtype.kind == "c" else array).astype(np.float64)


def _chunks(array: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each with its finite elements."""
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, _CHUNK):
        chunk = as_real(flat[start : start + _CHUNK])
        is_finite = np.isfinite(chunk)
        yield chunk, chunk if is_finite.all() else chunk[is_finite]
