"""Ops that put elements into bins, and count them, repeat them or add them up there."""

from __future__ import annotations

import math

from irnb.aten.dtypes import si64
from irnb.aten.registry import Axis, Real, aten
from irnb.aten.rules.creation import filled
from irnb.aten.rules.indexing import index_select
from irnb.aten.rules.sorting import search
from irnb.aten.rules.views import at_least, ravel
from irnb.aten.scalars import Size, agreed, require, wrapped
from irnb.aten.tensor import Tensor, constant, iota, where
from irnb.ir import Error
from irnb.ir.types import f32, f64


@aten("histc")
def histogram(x: Real, bins: int, low: float = 0, high: float = 0) -> Tensor:
    """Without a range it takes that of the data."""
    require(bins, "gt", 0, "the number of bins must be positive")
    if low > high or not math.isfinite(high - low):
        raise Error(f"[{low}, {high}] is not a finite range")
    x = ravel(x)
    first, last = (constant(x.backend, end, x.dtype) for end in (low, high))
    if low == high:
        first, last = x.reduce("minimum", [0]), x.amax([0])
        first, last = first - first.eq(last).to(x.dtype), last + first.eq(last).to(x.dtype)
    place = ((x - first) * bins / (last - first)).to(si64).minimum(bins - 1)
    return _counted(where((x >= first) & (x <= last), place, bins), bins + 1).slice(0, 0, bins).to(x.dtype)


def _counted(positions: Tensor, size: Size) -> Tensor:
    ones = filled(positions.backend, positions.shape, 1, si64)
    return filled(positions.backend, [size], 0, si64).scatter([positions], ones, "add")


@aten("bincount")
def count_each(positions: Tensor, weights: Tensor | None = None, least: Size = 0) -> Tensor:
    size = (positions.to(si64) + 1).amax([0]).maximum(least).size()
    if weights is None:
        return _counted(positions, size)
    require(weights.count(), "eq", positions.count(), "it needs one weight for each element")
    return filled(weights.backend, [size], 0, f32 if weights.dtype is f32 else f64).scatter([positions], weights, "add")


@aten("repeat_interleave.Tensor")
def repeated_positions(counts: Tensor, size: Size | None = None) -> Tensor:
    wide = counts.to(si64)
    require((wide < 0).to(si64).sum([0]).size(), "eq", 0, "a count cannot be negative")
    total = wide.sum([0]).size()
    size = total if size is None else agreed(total, size, "the counts must add up to the given size")
    return search(wide.scan("add", 0), iota(counts.backend, size), right=True).to(counts.dtype)


@aten("repeat_interleave.self_Tensor")
def repeat_each(x: Tensor, counts: Tensor, dim: Axis | None = None, size: Size | None = None) -> Tensor:
    x, dim = (ravel(x), 0) if dim is None else (x, dim)
    return index_select(x, dim, repeated_positions(at_least(1, counts).expand([x.shape[dim]]), size))


@aten("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only")
def bagged(
    table: Real,
    positions: Tensor,
    starts: Tensor,
    by_frequency: object,
    mode: int,
    sparse: object,
    weights: Real | None,
    has_end: bool,
    padding: Size | None = None,
) -> tuple[object, ...]:
    """The modes are sum, mean and maximum. Padding, and what follows the last bag, goes to a spare bag."""
    positions, count = ravel(positions), starts.shape[0] - has_end
    bags = _counted(starts, positions.shape[0] + 1).slice(0, 0, positions.shape[0]).scan("add", 0) - 1
    bags = bags if padding in (None, -1) else where(positions.eq(padding), count, bags)
    rows = index_select(table, 0, positions)
    rows = rows if weights is None else rows * ravel(weights).along(0, rows.shape)
    height = count + (has_end or padding not in (None, -1))
    totals = filled(table.backend, [height, table.shape[1]], -math.inf if mode == 2 else 0, table.dtype)
    totals = totals.scatter([bags], rows, "maximum" if mode == 2 else "add")
    if mode:
        sizes = _counted(bags, height).unsqueeze(1)
        totals = where(sizes.eq(0), 0, totals / sizes if mode == 1 else totals)
    return totals.slice(0, 0, count), *[NotImplemented] * 3


@aten("embedding_bag.padding_idx")
def bagged_with_padding(
    table: Real,
    positions: Tensor,
    starts: Tensor,
    by_frequency: object,
    mode: int,
    sparse: object,
    weights: Real | None,
    has_end: bool,
    padding: Size | None,
) -> tuple[object, ...]:
    """Here a negative row counts from the end. For the other ops it means that there is none."""
    padding = None if padding is None else wrapped(padding, table.shape[0])
    return bagged(table, positions, starts, by_frequency, mode, sparse, weights, has_end, padding)
