"""What a tensor holds, counted by a vectorised kernel in one pass."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from irnb.abi.dtypes import is_inexact
from irnb.codegen.cache import Kernel, load_kernel
from irnb.codegen.library.values import ELEMENTS
from irnb.ir import FloatType
from irnb.runtime.executor import Address, Commands

_LEAST_TASK, _MOST_TASK, _USUAL_TASKS = 1 << 15, 1 << 22, 8  # the first two in elements

# Nearly every tensor is finite, which its sum proves. Only the others get the second, slower kernel.
_SOURCE = """
from irnb.codegen.library import *


@kernel
def statistics(args, first, last, scratch, fault):
    x = buffer(args, 0, {element})
    out = buffer(args, 1, f64)
    for task in range(first, last):
        end = min(args[2], (task + 1) * args[3])
        low = splat({wide}(inf), 16)
        high = splat({wide}(-inf), 16)
        total = splat(f64(0.0), 16)
        zeros = splat(i32(0), 16)
        nans = splat(i32(0), 16)
        above = splat(i32(0), 16)
        below = splat(i32(0), 16)
        for start in range(task * args[3], end, 512):
            part = splat({wide}(0.0), 16)
            for i in range(start, min(end, start + 512), 16):
                {body}
                low = select(cmpf("olt", {least}, low), v, low)
                high = select(cmpf("ogt", {most}, high), v, high)
            total = total + extf(part, f64)
        out[7 * task] = extf(reduce("minimumf", low), f64)
        out[7 * task + 1] = extf(reduce("maximumf", high), f64)
        out[7 * task + 2] = reduce("add", total)
        out[7 * task + 3] = sitofp(reduce("add", zeros), f64)
        out[7 * task + 4] = sitofp(reduce("add", nans), f64)
        out[7 * task + 5] = sitofp(reduce("add", above), f64)
        out[7 * task + 6] = sitofp(reduce("add", below), f64)
    return 0
"""
_QUICK = """v = {convert}(load(x, i, 16), {wide})
                part = part + v
                zeros = select(cmpf("oeq", v, {wide}(0.0)), zeros + i32(1), zeros)"""
_CAREFUL = """mask = first_lanes(end - i, 16)
                v = {convert}(load(x, i, 16, mask), {wide})
                counts = andi(mask, isfinite(v))
                total = total + extf(select(counts, v, {wide}(0.0)), f64) * f64(2.0**-64)
                zeros = select(andi(mask, cmpf("oeq", v, {wide}(0.0))), zeros + i32(1), zeros)
                nans = select(andi(mask, isnan(v)), nans + i32(1), nans)
                above = select(cmpf("oeq", v, {wide}(inf)), above + i32(1), above)
                below = select(cmpf("oeq", v, {wide}(-inf)), below + i32(1), below)"""


class Statistics(NamedTuple):
    """`min`, `max` and `mean` are of the finite elements. Each part of a complex number counts as an element."""

    shape: tuple[int, ...]
    dtype: np.dtype
    min: float
    max: float
    mean: float
    nans: int
    infs: int
    negative_infs: int  # among `infs`
    zeros: float  # a share, from 0 to 1

    @property
    def is_finite(self) -> bool:
        return not (self.nans or self.infs)

    @property
    def could_be_mask(self) -> bool:
        """Whether all that is not finite in it is -inf."""
        return not self.nans and self.infs == self.negative_infs

    @property
    def type(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"

    @property
    def specials(self) -> str:
        counts = {"NaN": self.nans, "+inf": self.infs - self.negative_infs, "-inf": self.negative_infs}
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)

    def __str__(self) -> str:
        parts = [] if math.isnan(self.mean) else [f"{self.min:.4g} to {self.max:.4g}", f"mean {self.mean:.4g}"]
        parts += [self.specials] * bool(self.specials) + [f"{share(self.zeros)} zeros"] * bool(self.zeros)
        return f"{self.type}: {', '.join(parts) or 'empty'}"


def share(fraction: float) -> str:
    """A percentage that is 0 or 100 only if it is exactly so."""
    return "<1%" if 0 < fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


@cache
def _kernel(dtype: np.dtype, is_careful: bool) -> Kernel:
    if is_inexact(dtype):
        element = next(
            name for name, one in ELEMENTS.items() if one.is_float and FloatType(name, one.bits).dtype == dtype
        )
        convert, wide = "extf", "f64" if element == "f64" else "f32"
    else:
        element = f"i{8 * dtype.itemsize}"
        convert, wide = "sitofp" if dtype.kind == "i" else "uitofp", "f64"
    body = (_CAREFUL if is_careful else _QUICK).format(convert=convert, wide=wide)
    least, most = (f"select(counts, v, {extreme})" if is_careful else "v" for extreme in ("low", "high"))
    source = _SOURCE.format(element=element, wide=wide, body=body, least=least, most=most)
    return load_kernel(source)


@lru_cache(maxsize=1024)
def _commands(dtype: np.dtype, count: int, is_careful: bool) -> tuple[Commands, int]:
    size = -(-min(max(count // _USUAL_TASKS, _LEAST_TASK), _MOST_TASK) // 512) * 512
    commands, tasks = Commands(), -(-count // size)
    commands.dispatch(_kernel(dtype, is_careful), tasks, tasks > 2, [Address(0), Address(1), count, size])
    return commands, tasks


def _rows(flat: np.ndarray, is_careful: bool) -> list[list[float]]:
    if not flat.size:
        return []
    commands, tasks = _commands(flat.dtype, flat.size, is_careful)
    rows = np.empty((tasks, 7))
    commands.run([flat, rows])
    if is_careful:
        rows[:, 2] *= 2.0**64 / flat.size  # the kernel scales its sum down, so that it cannot overflow
    return rows.tolist()


def statistics_of(array: np.ndarray) -> Statistics:
    flat = array.ravel()
    if flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    elif flat.dtype.kind == "V" and not is_inexact(flat.dtype):  # integers of under a byte
        flat = flat.astype(np.int8)
    size = flat.size
    whole = size - size % 16
    rows = _rows(flat[:whole], False)
    mean = sum([row[2] for row in rows]) / (size or 1)
    if not math.isfinite(mean):
        rows, mean, whole = [], 0.0, 0
    rest = _rows(flat[whole:], True)
    mean += sum([row[2] for row in rest]) * ((size - whole) / (size or 1))
    lows, highs, _, *counts = zip(*rows, *rest, strict=True) if size else [()] * 7
    zeros, nans, above, below = [int(sum(column)) for column in counts]
    finite = size - nans - above - below
    low, high, mean = (min(lows) + 0.0, max(highs) + 0.0, mean * (size / finite)) if finite else (math.nan,) * 3
    return Statistics(array.shape, array.dtype, low, high, mean, nans, above + below, below, zeros / (size or 1))
