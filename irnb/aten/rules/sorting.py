"""Ops that order elements, or look them up among ordered ones. Equal elements stay in the order of their positions."""

from __future__ import annotations

import math

from irnb.aten import dtypes
from irnb.aten.dtypes import si32, si64
from irnb.aten.registry import Axis, Operand, aten
from irnb.aten.rules.creation import filled
from irnb.aten.rules.indexing import gather
from irnb.aten.rules.slicing import narrow
from irnb.aten.rules.views import flatten, move_dim, ravel, unflatten
from irnb.aten.scalars import Scalar, Size, maximum, require
from irnb.aten.tensor import Tensor, constant, iota, promoted, where
from irnb.ir import Error

Pair = tuple[Tensor, Tensor]  # values, and their positions
_FEW = 256  # elements, among which nothing cleverer pays
_MOST_INSERTED, _MOST_SCANNED = 64, 4096  # by a top-k that is no sort


@aten("sort")
def sort(x: Tensor, dim: Axis, descending: bool = False) -> Pair:
    return x.sort(dim, descending)


@aten("sort.stable")
def sort_stably(x: Tensor, stable: object, dim: Axis, descending: bool = False) -> Pair:
    return x.sort(dim, descending)


@aten("argsort")
def order(x: Tensor, dim: Axis, descending: bool = False) -> Tensor:
    return x.sort(dim, descending)[1]


@aten("argsort.stable")
def order_stably(x: Tensor, stable: object, dim: Axis, descending: bool = False) -> Tensor:
    return x.sort(dim, descending)[1]


@aten("msort")
def sort_rows(x: Tensor) -> Tensor:
    return x.sort(0)[0]


def _first(x: Tensor, count: Size, dim: int, largest: bool) -> Pair:
    """A few are passed down the row of the best so far. For more, all are sorted."""
    length = x.shape[dim]
    if isinstance(count, int) and 0 < count <= _MOST_INSERTED and not (isinstance(length, int) and length < 2 * count):
        require(length, "lt", 1 << 31, f"dim {dim} is too long")
        return x.sort(dim, largest, count)
    values, positions = (narrow(part, dim, 0, count) for part in x.sort(dim, largest))
    return values, positions


def _pays_to_search_blocks(count: int, length: int) -> bool:
    return length > 16 * count > 0 and (length > _MOST_SCANNED or count > _MOST_INSERTED)


def _greatest(x: Tensor, count: int, length: int) -> Pair:
    """Along the last dim. They lie in the `count` blocks with the greatest maxima, so only those are searched."""
    last, width = x.rank - 1, math.isqrt(length // count)
    x = x.pad([0], [-length % width], dtypes.limits(x.dtype)[0])
    blocks = top(unflatten(x, last, [-1, width]).amax([last + 1]), count, last)[1].sort(last)[0]
    candidates = flatten(blocks.unsqueeze(last + 1) * width + iota(x.backend, width), last, last + 1)
    values, places = _first(gather(x, last, candidates), count, last, True)
    return values, gather(candidates, last, places)


@aten("topk")
def top(x: Tensor, count: Size, dim: Axis, largest: bool = True, *_: object) -> Pair:
    if not x.rank:
        return x.sort(dim)
    length, last = x.shape[dim], x.rank - 1
    require(count, "le", length, f"k cannot exceed the size of dim {dim}")
    if largest and isinstance(length, int) and isinstance(count, int) and _pays_to_search_blocks(count, length):
        found = _greatest(move_dim(x.widened(), dim, last), count, length)
        values, positions = (move_dim(part, last, dim) for part in found)
        return values.to(x.dtype), positions
    return _first(x, count, dim, largest)


def _ranked(x: Tensor, dim: int, place: Tensor, keep: bool) -> Pair:
    """What comes at `place` in each sorted line along `dim`."""
    if not x.rank:
        return x.sort(dim)
    require(x.shape[dim], "gt", 0, f"dim {dim} cannot be empty")
    place = place.expand(x.shape_with(dim, 1))
    values, positions = (gather(part, dim, place).squeeze(*[dim] * (not keep)) for part in x.sort(dim))
    return values, positions


@aten("kthvalue")
def kth_least(x: Tensor, k: Size, dim: Axis, keep: bool = False) -> Pair:
    require(k, "ge", 1, "k counts from 1")
    require(k, "le", x.shape[dim] if x.rank else 1, f"k cannot exceed the size of dim {dim}")
    return _ranked(x, dim, constant(x.backend, k - 1, si64), keep)


def _medians(name: str, skips_nan: bool) -> None:
    @aten(f"{name}.dim")
    def along(x: Tensor, dim: Axis, keep: bool = False) -> Pair:
        numbers = x.eq(x).to(si64).sum([dim], keep=True)  # which is also where the first NaN is sorted to
        middle = (numbers - 1).maximum(0) / 2
        place = middle if skips_nan else where(numbers.eq(x.count([dim] * bool(x.rank))), middle, numbers)
        return _ranked(x, dim, place, keep)

    @aten(name)
    def of_all(x: Tensor) -> Tensor:
        flat = ravel(x)
        return along(flat.pad([0], [maximum(1 - flat.shape[0], 0)], math.nan) if x.is_float else flat, 0)[0]


_medians("median", False)
_medians("nanmedian", True)


@aten("searchsorted.Tensor", "searchsorted.Scalar")
def search(
    bounds: Tensor,
    x: Tensor | Scalar,
    narrow: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """A binary search, a bit of the answer at a time. NaN goes after everything."""
    last, length = bounds.rank - 1, bounds.shape[-1]
    bounds, values = (
        part.widened() for part in promoted(bounds if sorter is None else gather(bounds, last, sorter), x)
    )
    if last and values.rank != bounds.rank:
        raise Error(f"it cannot look up {values} in {bounds}")
    bounds, found = bounds.pad([1], [0]), filled(bounds.backend, values.shape, 0, si64)
    for bit in reversed(range(length.bit_length() if isinstance(length, int) else 32)):
        tried = (found + (1 << bit)).minimum(length)
        bound = bounds.gather([*map(values.positions, range(last)), tried])
        found = where(bound.compare("gt" if right or side == "right" else "ge", values), found, tried)
        found = found.settled() if bit and not bit % 8 else found
    require(length, "lt", 1 << 32, "there are too many boundaries")
    return found.to(si32 if narrow else si64)


@aten("bucketize.Tensor", "bucketize.Scalar")
def bucketize(x: Tensor | Scalar, bounds: Tensor, narrow: bool = False, right: bool = False) -> Tensor:
    return search(bounds, x, narrow, right)


@aten("isin.Tensor_Tensor", "isin.Tensor_Scalar", "isin.Scalar_Tensor")
def is_in(x: Operand, members: Operand, assume_unique: bool = False, invert: bool = False) -> Tensor:
    members = ravel(members)
    if isinstance(count := members.shape[0], int) and count <= _FEW:
        found = x.unsqueeze(x.rank).eq(members).amax([x.rank])
    else:
        ordered = members.sort(0)[0]
        place = search(ordered.binary("fmin", math.inf) if x.is_float else ordered, x)  # NaN would mislead it
        found = ordered.pad([0], [1]).gather([place]).eq(x) & (place < count)
    return ~found if invert else found
