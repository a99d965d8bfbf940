"""Reductions over windows that slide or that adapt to the result's size, and the ops that list windows' elements."""

from __future__ import annotations

from typing import Any

from irnb.aten import dtypes, scalars
from irnb.aten.backend import Backend
from irnb.aten.registry import Operand, aten
from irnb.aten.rules.creation import filled
from irnb.aten.rules.indexing import scatter
from irnb.aten.rules.slicing import remapped
from irnb.aten.rules.views import flatten, ravel, unflatten
from irnb.aten.rules.windows import Window, each, overlapped, slide, windows_of
from irnb.aten.scalars import Shape, Size, require
from irnb.aten.tensor import Tensor, iota, where
from irnb.ir import Error


@aten("im2col")
def patches(x: Tensor, sizes: list[int], dilations: list[int], padding: Shape, strides: list[int]) -> Tensor:
    _require_pooled_rank(x, 2)
    windows, channel = windows_of(2, sizes, strides, padding, dilations), x.rank - 3
    counts = [window.places(length) for window, length in zip(windows, x.shape[-2:], strict=True)]
    columns = slide(x.pad(each(padding, 2), each(padding, 2)), windows, counts)
    columns = columns.permute([*range(channel + 1), *(channel + dim for dim in (3, 4, 1, 2))])
    return flatten(flatten(columns, channel + 3, channel + 4), channel, channel + 2)


@aten("col2im")
def from_patches(
    x: Operand, lengths: Shape, sizes: list[int], dilations: list[int], padding: Shape, strides: list[int]
) -> Tensor:
    windows, lengths, channel = windows_of(2, sizes, strides, padding, dilations), each(lengths, 2), x.rank - 2
    columns = unflatten(
        x, channel + 1, [window.places(length) for window, length in zip(windows, lengths, strict=True)]
    )
    columns = unflatten(columns, channel, [-1, *(window.size for window in windows)])
    return overlapped(
        columns.permute([*range(channel + 1), *(channel + dim for dim in (3, 4, 1, 2))]), windows, lengths
    )


def _clipped(window: Window, length: Size) -> Window:
    """In ceil mode a window may be far longer than its input, as models that want a global pool have it."""
    if not (isinstance(length, int) and isinstance(window.size, int) and isinstance(window.padding, int)):
        return window
    return window._replace(size=min(window.size, max(length + window.padding, 1)))


class Pool:
    """The windows of a pooling over the last dims of `x`."""

    def __init__(
        self, x: Tensor, rank: int, sizes: Shape, strides: Shape, padding: Shape, dilations: Shape, ceil: bool
    ) -> None:
        _require_pooled_rank(x, rank)
        self.windows = windows_of(rank, sizes, strides or sizes, padding, dilations)
        for window in self.windows:
            require(window.padding * 2, "le", window.reach, "the padding cannot exceed half the kernel")
        self.lengths = x.shape[-rank:]
        self.counts = [window.places(length, ceil) for window, length in zip(self.windows, self.lengths, strict=True)]
        self.taps = list(range(x.rank, x.rank + rank))
        self.ceil = ceil

    def over(self, x: Tensor, filler: float) -> Tensor:
        low = high = [window.padding for window in self.windows]
        windows = self.windows
        if self.ceil:
            windows = list(map(_clipped, windows, self.lengths))
            high = [
                scalars.maximum((count - 1) * window.stride + window.reach - length - window.padding, 0)
                for window, length, count in zip(windows, self.lengths, self.counts, strict=True)
            ]
        return slide(x.pad(low, high, filler), windows, self.counts)

    def covered(self, pooled: Tensor, with_padding: bool) -> Tensor | Size:
        """How many elements each window has, not counting those past the padding."""
        count: Any = 1
        for dim, (window, length) in enumerate(
            zip(self.windows, self.lengths, strict=True), self.taps[0] - len(self.taps)
        ):
            if self.ceil or not (with_padding or window.padding == 0):
                start = pooled.positions(dim) * window.stride - window.padding
                margin = window.padding if with_padding else 0
                count = count * ((start + window.size).minimum(length + margin) - start.maximum(-margin))
            else:
                count = count * window.size
        return count


class Bins:
    """Bin `i` of `count` covers the positions from floor(i * length / count) up to ceil((i + 1) * length / count)."""

    def __init__(self, backend: Backend, length: Size, count: Size) -> None:
        require(count, "ge", 0, "a size cannot be negative")
        place, divisor = iota(backend, count), scalars.maximum(count, 1)
        start, end = place * length / divisor, ((place + 1) * length + (count - 1)) / divisor
        self.widths = end - start
        positions = start.unsqueeze(1) + iota(backend, scalars.ceil_divide(length, divisor) + 1)
        self.inside, self.positions = positions < end.unsqueeze(1), positions.minimum(end.unsqueeze(1) - 1)

    def taken(self, x: Tensor, dim: int) -> Tensor:
        """One dim gives way to the bins and their elements. A narrow bin repeats its last element."""
        return unflatten(remapped(x, {dim: ravel(self.positions)}), dim, self.positions.shape)

    def sums(self, x: Tensor, dim: int) -> Tensor:
        taken = self.taken(x, dim)
        return where(self.inside.reindex(taken.shape, [dim, dim + 1]), taken, 0).sum([dim + 1])


class _AdaptivePool:
    def __init__(self, x: Tensor, counts: Shape) -> None:
        _require_pooled_rank(x, len(counts))
        self.lengths = x.shape[-len(counts) :]
        self.bins = [Bins(x.backend, *pair) for pair in zip(self.lengths, counts, strict=True)]
        self.taps = list(range(x.rank - len(counts) + 1, x.rank + len(counts), 2))

    def over(self, x: Tensor, filler: float) -> Tensor:
        for bins, tap in zip(self.bins, self.taps, strict=True):
            x = bins.taken(x, tap - 1)
        return x


def _require_pooled_rank(x: Tensor, rank: int) -> None:
    if x.rank - rank not in (1, 2):
        raise Error(f"its input must have {rank + 1} or {rank + 2} dims, not {x.rank}")


def _greatest(x: Tensor, pool: Pool | _AdaptivePool) -> Tensor:
    return pool.over(x, dtypes.limits(x.dtype)[0]).widened().amax(pool.taps).to(x.dtype)


def _position_of(best: Tensor, x: Tensor, pool: Pool | _AdaptivePool) -> Tensor:
    """The flat position in its plane of each window's first maximum, or of its last NaN."""
    area = scalars.product(pool.lengths)
    values = pool.over(x, dtypes.limits(x.dtype)[0]).widened()
    planar = iota(x.backend, area).reshape(pool.lengths).expand(x.shape)
    positions = pool.over(planar, dtypes.limits(planar.dtype)[1])
    keys = where(values.eq(best.unsqueeze(*pool.taps).widened()), positions, area)
    return abs(where(values.ne(values), -positions, keys).reduce("minimum", pool.taps))


def _adaptive_average(x: Tensor, sizes: Shape) -> Tensor:
    _require_pooled_rank(x, len(sizes))
    counts = dict(enumerate(sizes, x.rank - len(sizes)))
    y = x.widened().mean([dim for dim, count in counts.items() if count == 1], keep=True)
    for dim, count in counts.items():
        length = y.shape[dim]
        if isinstance(length, int) and isinstance(count, int) and count > 0 and length % count == 0:
            y = y if count == length else unflatten(y, dim, [count, length // count]).mean([dim + 1])
        else:
            bins = Bins(x.backend, length, count)
            y = bins.sums(y, dim) / bins.widths.along(dim, y.shape_with(dim, count))
    return y.to(x.dtype)


def _poolings(rank: int) -> None:
    @aten(f"max_pool{rank}d")
    def max_pool(
        x: Tensor, sizes: Shape, strides: list[int], padding: Shape, dilations: list[int], ceil: bool
    ) -> Tensor:
        return _greatest(x, Pool(x, rank, sizes, strides, padding, dilations, ceil))

    @aten(f"max_pool{rank}d_with_indices")
    def max_pool_with_indices(
        x: Tensor, sizes: Shape, strides: list[int], padding: Shape, dilations: list[int], ceil: bool
    ) -> tuple[Tensor, Tensor]:
        pool = Pool(x, rank, sizes, strides, padding, dilations, ceil)
        best = _greatest(x, pool)
        return best, _position_of(best, x, pool)

    @aten(f"avg_pool{rank}d")
    def average_pool(
        x: Tensor,
        sizes: Shape,
        strides: list[int],
        padding: Shape,
        ceil: bool,
        with_padding: bool,
        divisor: Size | None = None,
    ) -> Tensor:
        pool = Pool(x, rank, sizes, strides, padding, [1], ceil)
        total = pool.over(x, 0).widened().sum(pool.taps)
        require(1 if divisor is None else divisor, "ne", 0, "its divisor cannot be 0")
        return (total / (pool.covered(total, with_padding) if divisor is None else divisor)).to(x.dtype)

    @aten(f"adaptive_max_pool{rank}d")
    def adaptive_max_pool(x: Tensor, sizes: Shape) -> tuple[Tensor, Tensor]:
        pool = _AdaptivePool(x, each(sizes, rank))
        best = _greatest(x, pool)
        return best, _position_of(best, x, pool)

    @aten(f"adaptive_avg_pool{rank}d", *([f"_adaptive_avg_pool{rank}d"] if rank > 1 else []))
    def adaptive_average_pool(x: Tensor, sizes: Shape) -> Tensor:
        return _adaptive_average(x, each(sizes, rank))


for _rank in (1, 2, 3):
    _poolings(_rank)


@aten("max_unpool2d", "max_unpool3d")
def unpool(x: Tensor, positions: Tensor, lengths: Shape, *_: object) -> Tensor:
    _require_pooled_rank(x, len(lengths))
    dim = x.rank - len(lengths)
    planes = filled(x.backend, [*x.shape[:dim], scalars.product(lengths)], 0, x.dtype)
    flat, places = (flatten(part, dim, x.rank - 1) for part in (x, positions.expand(x.shape)))
    return scatter(planes, dim, places, flat).reshape([*x.shape[:dim], *lengths])
