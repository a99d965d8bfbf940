"""Convolution and pooling: contractions and reductions over sliding windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from irnb.aten import dtypes, scalars
from irnb.aten.registry import aten
from irnb.aten.rules.creation import filled
from irnb.aten.rules.slicing import flip, pad_constant, remapped
from irnb.aten.rules.views import flatten, unflatten
from irnb.aten.scalars import Shape, Size, require
from irnb.aten.tensor import Tensor, contract, iota, where
from irnb.ir import AffineExpr, Error


class Window(NamedTuple):
    """How a kernel moves along one dim."""

    size: Size
    stride: int
    padding: Size
    dilation: int

    @property
    def reach(self) -> Size:
        return (self.size - 1) * self.dilation + 1

    def places(self, length: Size, ceil: bool = False) -> Size:
        """How many places it takes. With `ceil` the last may stick out, if it starts before the far padding."""
        room = length + (self.padding * 2 - self.reach)
        require(room + (self.stride - 1) * ceil, "ge", 0, "the kernel must fit in the padded input")
        if not ceil:
            return room // self.stride + 1
        return scalars.minimum(scalars.ceil_divide(room, self.stride), (length + self.padding - 1) // self.stride) + 1


def _each(values: Shape, rank: int) -> list[Any]:
    if len(values) not in (1, rank):
        raise Error(f"it needs 1 or {rank} values, not {list(values)}")
    return list(values) * (rank // len(values))


def _windows(rank: int, sizes: Shape, strides: Shape, padding: Shape, dilations: Shape) -> list[Window]:
    windows = list(map(Window, *(_each(values, rank) for values in (sizes, strides, padding, dilations))))
    for window in windows:
        for amount in (window.size, window.stride, window.dilation):
            require(amount, "gt", 0, "kernel sizes, strides and dilations must be positive")
        require(window.padding, "ge", 0, "padding cannot be negative")
    return windows


def _slide(x: Tensor, windows: Sequence[Window], counts: Shape) -> Tensor:
    """The last dims of a padded tensor give way to each window's place, and then to the positions within it."""
    lead, rank = x.rank - len(windows), len(windows)
    sliding = [
        AffineExpr.dim(dim) * window.stride + AffineExpr.dim(dim + rank) * window.dilation
        for dim, window in enumerate(windows, lead)
    ]
    return x.reindex([*x.shape[:lead], *counts, *(window.size for window in windows)], [*range(lead), *sliding])


def _convolve(x: Tensor, weight: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    rank, channels, filters = len(windows), x.shape[1], weight.shape[0]
    require(channels, "eq", weight.shape[1] * groups, "the input must have the channels that the weight is for")
    counts = [window.places(length) for window, length in zip(windows, x.shape[2:], strict=True)]
    padding = [window.padding for window in windows]
    x = x.pad(padding, padding)
    places, taps = [f"o{i}" for i in range(rank)], [f"k{i}" for i in range(rank)]
    if groups == 1:
        return contract(_slide(x, windows, counts), [*"nc", *places, *taps], weight, [*"fc", *taps], [*"nf", *places])
    if filters == groups and weight.shape[1] == 1:
        weight = weight.reshape([filters, *weight.shape[2:]])
        return contract(_slide(x, windows, counts), [*"nc", *places, *taps], weight, ["c", *taps], [*"nc", *places])
    x, weight = unflatten(x, 1, [groups, weight.shape[1]]), unflatten(weight, 0, [groups, filters // groups])
    y = contract(_slide(x, windows, counts), [*"ngc", *places, *taps], weight, [*"gfc", *taps], [*"ngf", *places])
    return flatten(y, 1, 2)


def _convolve_transposed(x: Tensor, weight: Tensor, windows: Sequence[Window], extra: Shape, groups: int) -> Tensor:
    """A plain convolution, with the kernel turned round, of the input spread out with zeros."""
    amounts: list[Size] = []
    for dim, window, more in zip(range(2, x.rank), windows, extra, strict=True):
        if window.stride > 1:
            shape = x.shape_with(dim, (x.shape[dim] - 1) * window.stride + 1)
            x = filled(x.backend, shape, 0, x.dtype).insert(x, dim, 0, window.stride)
        margin = window.reach - 1 - window.padding
        amounts = [margin, margin + more, *amounts]
    weight = unflatten(flip(weight, list(range(2, weight.rank))), 0, [groups, weight.shape[0] // groups])
    weight = flatten(weight.permute([0, 2, 1, *range(3, weight.rank)]), 0, 1)
    return _convolve(pad_constant(x, amounts), weight, [w._replace(stride=1, padding=0) for w in windows], groups)


@aten("convolution", "_convolution", "_convolution.deprecated", "convolution_overrideable")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: list[int],
    padding: Shape,
    dilations: list[int],
    transposed: bool,
    extra: Shape,
    groups: int,
    *_: object,
) -> Tensor:
    rank = weight.rank - 2
    if rank < 1 or x.rank not in (rank + 1, rank + 2):
        raise Error(f"it cannot convolve {x} with {weight}")
    added = [0] * (rank + 2 - x.rank)  # the batch may be left out
    x, windows = x.unsqueeze(*added), _windows(rank, weight.shape[2:], strides, padding, dilations)
    if transposed:
        y = _convolve_transposed(x, weight, windows, _each(extra, rank), groups)
    else:
        y = _convolve(x, weight, windows, groups)
    return (y if bias is None else y + bias.to(y.dtype).along(1, y.shape)).to(x.dtype).squeeze(*added)


@aten("conv1d", "conv2d", "conv3d")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: list[int],
    padding: Shape,
    dilations: list[int],
    groups: int,
) -> Tensor:
    return convolution(x, weight, bias, strides, padding, dilations, False, [0], groups)


@aten("conv1d.padding", "conv2d.padding", "conv3d.padding")
def conv_padded(
    x: Tensor, weight: Tensor, bias: Tensor | None, strides: list[int], padding: str, dilations: list[int], groups: int
) -> Tensor:
    if padding == "same":
        spare = [window.reach - 1 for window in _windows(weight.rank - 2, weight.shape[2:], strides, [0], dilations)]
        x = x.pad([amount // 2 for amount in spare], [amount - amount // 2 for amount in spare])
    elif padding != "valid":
        raise Error(f"there is no padding '{padding}'")
    return conv(x, weight, bias, strides, [0], dilations, groups)


@aten("conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input")
def conv_transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: list[int],
    padding: Shape,
    extra: Shape,
    groups: int,
    dilations: list[int],
) -> Tensor:
    return convolution(x, weight, bias, strides, padding, dilations, True, extra, groups)


@aten("im2col")
def patches(x: Tensor, sizes: list[int], dilations: list[int], padding: Shape, strides: list[int]) -> Tensor:
    pool, channel = _Pool(x, 2, sizes, strides, padding, dilations, False), x.rank - 3
    columns = pool.over(x, 0).permute([*range(channel + 1), *pool.taps, channel + 1, channel + 2])
    return flatten(flatten(columns, channel + 3, channel + 4), channel, channel + 2)


class _Pool:
    """The windows of a pooling over the last dims of `x`."""

    def __init__(
        self, x: Tensor, rank: int, sizes: Shape, strides: Shape, padding: Shape, dilations: Shape, ceil: bool
    ) -> None:
        _require_pooled_rank(x, rank)
        self.windows = _windows(rank, sizes, strides or sizes, padding, dilations)
        self.lengths = x.shape[-rank:]
        self.counts = [window.places(length, ceil) for window, length in zip(self.windows, self.lengths, strict=True)]
        self.taps = list(range(x.rank, x.rank + rank))
        self.ceil = ceil

    def over(self, x: Tensor, filler: float) -> Tensor:
        low = high = [window.padding for window in self.windows]
        if self.ceil:
            high = [
                scalars.maximum((count - 1) * window.stride + window.reach - length - window.padding, 0)
                for window, length, count in zip(self.windows, self.lengths, self.counts, strict=True)
            ]
        return _slide(x.pad(low, high, filler), self.windows, self.counts)


def _require_pooled_rank(x: Tensor, rank: int) -> None:
    if x.rank - rank not in (1, 2):
        raise Error(f"its input must have {rank + 1} or {rank + 2} dims, not {x.rank}")


def _greatest(x: Tensor, pool: _Pool) -> Tensor:
    return pool.over(x, dtypes.limits(x.dtype)[0]).widened().amax(pool.taps).to(x.dtype)


def _position_of(best: Tensor, x: Tensor, pool: _Pool) -> Tensor:
    """The flat position in its plane of each window's first maximum, or of its last NaN."""
    area = scalars.product(pool.lengths)
    values = pool.over(x, dtypes.limits(x.dtype)[0]).widened()
    planar = iota(x.backend, area).reshape(pool.lengths).expand(x.shape)
    positions = pool.over(planar, dtypes.limits(planar.dtype)[1])
    keys = where(values.eq(best.unsqueeze(*pool.taps).widened()), positions, area)
    return abs(where(values.ne(values), -positions, keys).reduce("minimum", pool.taps))


def _average(
    x: Tensor,
    rank: int,
    sizes: Shape,
    strides: Shape,
    padding: Shape,
    ceil: bool,
    with_padding: bool,
    divisor: Size | None,
) -> Tensor:
    pool = _Pool(x, rank, sizes, strides, padding, [1], ceil)
    total = pool.over(x, 0).widened().sum(pool.taps)
    covered: Any = 1
    for dim, window in enumerate(pool.windows, x.rank - rank):
        if ceil or not (with_padding or window.padding == 0):
            start = total.positions(dim) * window.stride - window.padding
            margin = window.padding if with_padding else 0
            covered = covered * ((start + window.size).minimum(x.shape[dim] + margin) - start.maximum(-margin))
        else:
            covered = covered * window.size
    return (total / (covered if divisor is None else divisor)).to(x.dtype)


def _adaptive_average(x: Tensor, sizes: Shape) -> Tensor:
    """Output `i` of `n` covers the positions from floor(i * length / n) up to ceil((i + 1) * length / n)."""
    _require_pooled_rank(x, len(sizes))
    counts = dict(enumerate(sizes, x.rank - len(sizes)))
    y = x.widened().mean([dim for dim, count in counts.items() if count == 1], keep=True)
    for dim, count in counts.items():
        length = y.shape[dim]
        if isinstance(length, int) and isinstance(count, int) and length % count == 0:
            y = y if count == length else unflatten(y, dim, [count, length // count]).mean([dim + 1])
            continue
        width, place = scalars.ceil_divide(length, count) + 1, iota(x.backend, count).unsqueeze(1)
        start, end = place * length / count, ((place + 1) * length + (count - 1)) / count
        position = start + iota(x.backend, width)
        taken = unflatten(remapped(y, {dim: position.minimum(end - 1).reshape([count * width])}), dim, [count, width])
        total = where((position < end).reindex(taken.shape, [dim, dim + 1]), taken, 0).sum([dim + 1])
        y = total / (end - start).squeeze(1).along(dim, total.shape)
    return y.to(x.dtype)


def _poolings(rank: int) -> None:
    @aten(f"max_pool{rank}d")
    def max_pool(
        x: Tensor, sizes: Shape, strides: list[int], padding: Shape, dilations: list[int], ceil: bool
    ) -> Tensor:
        return _greatest(x, _Pool(x, rank, sizes, strides, padding, dilations, ceil))

    @aten(f"max_pool{rank}d_with_indices")
    def max_pool_with_indices(
        x: Tensor, sizes: Shape, strides: list[int], padding: Shape, dilations: list[int], ceil: bool
    ) -> tuple[Tensor, Tensor]:
        pool = _Pool(x, rank, sizes, strides, padding, dilations, ceil)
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
        return _average(x, rank, sizes, strides, padding, ceil, with_padding, divisor)

    @aten(f"adaptive_avg_pool{rank}d", *([f"_adaptive_avg_pool{rank}d"] if rank > 1 else []))
    def adaptive_average_pool(x: Tensor, sizes: Shape) -> Tensor:
        return _adaptive_average(x, _each(sizes, rank))


for _rank in (1, 2, 3):
    _poolings(_rank)
