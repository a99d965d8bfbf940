"""The one rule for "differs beyond rounding".

No fixed tolerance fits both a bf16 network and an f64 sum, or a result that cancels to nearly nothing. So the reference
is run again with its roundings disturbed (see `jitter`), and how far an element moves is what rounding can do to it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from irnb.abi.dtypes import is_inexact
from irnb.interp.arrays import spell
from irnb.ir import Error

MOST_RUNS = 24  # the chance that so many all leave a sensitive element where it was is below one in ten million
_FEWEST_RUNS = 6  # enough to convict a tensor of which much is wrong
_ELEMENT_MARGIN, _NORM_MARGIN = 4, 2


def widened(array: Any) -> np.ndarray:
    """In a dtype of NumPy's own, in which neighbours subtract exactly."""
    array = np.asarray(array)
    return array.astype(np.float32 if array.itemsize < 4 else array.dtype if is_inexact(array.dtype) else np.float64)


def ulp(values: Any, dtype: np.dtype) -> Any:
    """The step between the numbers of a dtype around some widened values, or 0 where they are not finite.

    It is at least the smallest normal f32 or f64, since a compiler may flush what is below that to zero.
    """
    info, size = ml_dtypes.finfo(dtype), np.abs(values)
    bits = f"u{size.itemsize}"
    power = (size.view(bits) & np.array(np.inf, size.dtype).view(bits)).view(size.dtype)  # np.spacing is much slower
    least = max(float(info.smallest_subnormal), float(np.finfo(np.float64 if info.bits > 32 else np.float32).tiny))
    return np.where(power < np.inf, np.maximum(power * float(info.eps), least), 0)


@dataclass(frozen=True)
class Mismatch:
    """The worst element of a tensor that differs beyond rounding. `index` is None if its shape or type differs."""

    what: str
    index: tuple[int, ...] | None
    expected: Any
    actual: Any
    allowed: float = 0
    count: int = 0  # of the elements that are beyond their allowance; 0 if it is only their norm
    size: int = 0

    def __str__(self) -> str:
        if self.index is None:
            return f"{self.what} is {self.actual}, and should be {self.expected}"
        element = f"{self.what} at {list(self.index)}" if self.index else self.what
        place = f"{element} is {self.actual!s}, and should be {self.expected!s}"
        if not self.count:
            return f"{place}; no one element is too far off, but the {self.size:,} together are"
        within = f" ± {self.allowed:.2g}" if self.allowed else ""
        return f"{place}{within}; {self.count:,} of {self.size:,} elements {'is' if self.count == 1 else 'are'} wrong"


@dataclass(frozen=True)
class Agreement:
    """`error` is the largest relative error of a tensor, by its norm, and at most 1."""

    error: float = 0
    mismatch: Mismatch | None = None


class Reference:
    """Right results, and what rounding can do to them. `rerun(n)` gives how run n moved them: (before, after).

    `resolution` is the relative error with which values were written down, if they were.
    """

    def __init__(
        self,
        results: Sequence[Any],
        names: Sequence[str],
        rerun: Callable[[int], tuple[Sequence[Any], Sequence[Any]]] | None = None,
        resolution: float = 0,
    ) -> None:
        self.results, self.names = [np.asarray(result) for result in results], names
        self._rerun, self._resolution = rerun, resolution
        self._runs = 0 if rerun else MOST_RUNS
        self._spreads: list[Any] = [np.float32(0)] * len(results)
        self._norms = [0.0] * len(results)

    @np.errstate(all="ignore")
    def compare(self, results: Sequence[Any]) -> Agreement:
        """Allowances only grow with more runs, so those stop as soon as they explain the difference."""
        if len(results) != len(self.results):
            return Agreement(1, Mismatch("the number of results", None, len(self.results), len(results)))
        found = [self._compare(number, np.asarray(result)) for number, result in enumerate(results)]
        mismatch = next((one.mismatch for one in found if one.mismatch), None)
        return Agreement(max((one.error for one in found), default=0), mismatch)

    @np.errstate(all="ignore")
    def allowances(self) -> list[np.ndarray]:
        """How far each element may be off."""
        while self._runs < _FEWEST_RUNS:
            self._run()
        return [self._allowance(number, self._step(one, one.dtype)) for number, one in enumerate(self.results)]

    def _compare(self, number: int, actual: np.ndarray) -> Agreement:
        expected, name = self.results[number], self.names[number]
        if expected.shape != actual.shape or is_inexact(expected.dtype) != is_inexact(actual.dtype):
            theirs, ours = (f"{array.dtype}{spell(array.shape)}" for array in (actual, expected))
            return Agreement(1, Mismatch(name, None, ours, theirs))
        if not is_inexact(actual.dtype) and actual.itemsize == expected.itemsize:
            actual = actual.view(expected.dtype)  # lowering forgets signedness
        if np.array_equal(expected, actual):
            return Agreement()
        distance = distances(expected, actual)
        step = self._step(expected, min(expected.dtype, actual.dtype, key=lambda dtype: dtype.itemsize))
        while True:
            allowed = self._allowance(number, step)
            is_open = np.isinf(allowed)
            counted = np.where(is_open, 0, distance)
            count, norm = np.count_nonzero(counted > allowed), _norm(counted)
            is_fine = not count and norm <= _NORM_MARGIN * self._norms[number] + _norm(step)
            is_gross = self._runs >= _FEWEST_RUNS and count > max(256, expected.size // 4)
            if is_fine or is_gross or self._runs >= MOST_RUNS:
                break
            self._run()
        error = min(1, norm / (_norm(np.nan_to_num(widened(expected), posinf=0, neginf=0)) or norm or 1))
        if is_fine:
            return Agreement(error)
        worst = np.argmax(np.nan_to_num(counted / allowed))
        index = tuple(map(int, np.unravel_index(worst, expected.shape)))
        within = float(np.broadcast_to(allowed, expected.shape)[index])
        return Agreement(error, Mismatch(name, index, expected[index], actual[index], within, int(count), actual.size))

    def _step(self, expected: np.ndarray, dtype: np.dtype) -> Any:
        if not is_inexact(dtype):
            return np.float32(0)
        values = widened(expected)
        return ulp(values, dtype) + np.abs(np.nan_to_num(values, posinf=0, neginf=0)) * self._resolution

    def _allowance(self, number: int, step: Any) -> Any:
        return _ELEMENT_MARGIN * self._spreads[number] + 2 * step

    def _run(self) -> None:
        assert self._rerun
        self._runs += 1
        try:
            plain, moved = self._rerun(self._runs - 1)
        except Error:  # such as an index, computed from floats, that was moved out of bounds
            return
        for number, (before, after) in enumerate(zip(plain, moved, strict=True)):
            if np.shape(before) == np.shape(after) == self.results[number].shape:
                distance = distances(before, after)
                self._spreads[number] = np.maximum(self._spreads[number], distance)
                self._norms[number] = max(self._norms[number], _norm(np.where(np.isinf(distance), 0, distance)))


def distances(a: Any, b: Any) -> np.ndarray:
    """0 between two NaNs or equal infinities, and infinite between either and anything else."""
    x, y = widened(a), widened(b)
    distance = np.abs(x - y)
    if not is_inexact(np.asarray(a).dtype):
        return np.where(a == b, 0, np.maximum(distance, 1))  # f64 does not tell large integers apart
    if np.isfinite(distance).all():
        return distance
    return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, np.where(np.isnan(distance), np.inf, distance))


def _norm(values: Any) -> float:
    sizes = np.abs(np.ravel(values))
    largest = float(sizes.max(initial=0))
    return largest * math.sqrt(np.square(sizes / largest).sum()) if 0 < largest < math.inf else largest
