"""Sliding windows, and convolution, which is a contraction over them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from irnb.aten import scalars
from irnb.aten.dtypes import si64
from irnb.aten.registry import aten
from irnb.aten.rules.creation import filled
from irnb.aten.rules.slicing import flip, pad_constant
from irnb.aten.rules.views import flatten, unflatten
from irnb.aten.scalars import Shape, Size, require
from irnb.aten.tensor import Tensor, constant, contract, where
from irnb.ir import AffineExpr, Error
from irnb.ir.types import i1

_MOST_TERMS = 64  # that one kernel adds up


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


def each(values: Shape, rank: int) -> list[Any]:
    if len(values) not in (1, rank):
        raise Error(f"it needs 1 or {rank} values, not {list(values)}")
    return list(values) * (rank // len(values))


def windows_of(rank: int, sizes: Shape, strides: Shape, padding: Shape, dilations: Shape) -> list[Window]:
    windows = list(map(Window, *(each(values, rank) for values in (sizes, strides, padding, dilations))))
    for window in windows:
        for amount in (window.size, window.stride, window.dilation):
            require(amount, "gt", 0, "kernel sizes, strides and dilations must be positive")
        require(window.padding, "ge", 0, "padding cannot be negative")
    return windows


def slide(x: Tensor, windows: Sequence[Window], counts: Shape) -> Tensor:
    """The last dims of a padded tensor give way to each window's place, and then to the positions within it."""
    lead, rank = x.rank - len(windows), len(windows)
    sliding = [
        AffineExpr.dim(dim) * window.stride + AffineExpr.dim(dim + rank) * window.dilation
        for dim, window in enumerate(windows, lead)
    ]
    return x.reindex([*x.shape[:lead], *counts, *(window.size for window in windows)], [*range(lead), *sliding])


def overlapped(x: Tensor, windows: Sequence[Window], lengths: Shape) -> Tensor:
    """The transpose of padding and `slide`: adds each window's elements to the positions that they would come from."""
    lead, area = x.rank - 2 * len(windows), scalars.product(lengths)
    places, inside = filled(x.backend, x.shape[lead:], 0, si64), constant(x.backend, True, i1)
    for dim, (window, length) in enumerate(zip(windows, lengths, strict=True)):
        position = places.positions(dim) * window.stride + places.positions(dim + len(windows)) * window.dilation
        position = position - window.padding
        places, inside = places * length + position, inside & (position >= 0) & (position < length)
    updates = x.permute([*range(lead, x.rank), *range(lead)])
    totals = filled(x.backend, [area + 1, *x.shape[:lead]], 0, x.dtype).scatter(
        [where(inside, places, area)], updates, "add"
    )
    return totals.slice(0, 0, area).permute([*range(1, lead + 1), 0]).reshape([*x.shape[:lead], *lengths])


def _convolve(x: Tensor, weight: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    rank, channels, filters = len(windows), x.shape[1], weight.shape[0]
    require(channels, "eq", weight.shape[1] * groups, "the input must have the channels that the weight is for")
    counts = [window.places(length) for window, length in zip(windows, x.shape[2:], strict=True)]
    padding = [window.padding for window in windows]
    x = x.pad(padding, padding)
    places, taps = [f"o{i}" for i in range(rank)], [f"k{i}" for i in range(rank)]
    if groups == 1:
        return contract(slide(x, windows, counts), [*"nc", *places, *taps], weight, [*"fc", *taps], [*"nf", *places])
    if filters == groups and weight.shape[1] == 1:
        weight = weight.reshape([filters, *weight.shape[2:]])
        return contract(slide(x, windows, counts), [*"nc", *places, *taps], weight, ["c", *taps], [*"nc", *places])
    x, weight = unflatten(x, 1, [groups, weight.shape[1]]), unflatten(weight, 0, [groups, filters // groups])
    y = contract(slide(x, windows, counts), [*"ngc", *places, *taps], weight, [*"gfc", *taps], [*"ngf", *places])
    return flatten(y, 1, 2)


def _pieces(window: Window) -> list[range] | None:
    """A static kernel's taps, in runs that land side by side within one stride."""
    if not isinstance(window.size, int) or window.size > _MOST_TERMS * window.stride:
        return None
    run = window.stride if window.dilation == 1 else 1
    return [range(window.size)[first : first + run] for first in range(0, window.size, run)]


def _overlapped_by_phase(x: Tensor, windows: Sequence[Window], lengths: Shape) -> Tensor:
    """`overlapped`, for taps that come before the places.

    Written as `place * stride + phase`, the positions that a run of taps adds to are a box. So a few padded slices
    add up to the result, with no scatter.
    """
    rank = len(windows)
    lead, pieces = x.rank - 2 * rank, [_pieces(window) or [] for window in windows]
    taps, places = range(lead, lead + rank), range(lead + rank, x.rank)
    if not 0 < math.prod(map(len, pieces)) <= _MOST_TERMS:
        return overlapped(x.permute([*range(lead), *places, *taps]), windows, lengths)
    counts = [
        scalars.maximum(x.shape[dim] + (w.reach - 1) // w.stride, scalars.ceil_divide(length + w.padding, w.stride))
        for dim, w, length in zip(places, windows, lengths, strict=True)
    ]
    shape, terms = [*(window.stride for window in windows), *counts], []
    for runs in itertools.product(*pieces):
        term = x
        for dim, run in zip(taps, runs, strict=True):
            term = term.slice(dim, run.start, len(run))
        starts = [divmod(run.start * w.dilation, w.stride) for run, w in zip(runs, windows, strict=True)]
        low = [*(phase for _, phase in starts), *(place for place, _ in starts)]
        high = [size - own - before for size, own, before in zip(shape, term.shape[lead:], low, strict=True)]
        terms.append(term.pad(low, high).relabel([*x.shape[:lead], *shape]))
    y = sum(terms[1:], terms[0]).permute([*range(lead), *itertools.chain(*zip(places, taps, strict=True))])
    y = y.reshape([*x.shape[:lead], *(count * window.stride for count, window in zip(counts, windows, strict=True))])
    for dim, window, length in zip(taps, windows, lengths, strict=True):
        y = y.slice(dim, window.padding, length)
    return y


def _convolve_transposed(x: Tensor, weight: Tensor, windows: Sequence[Window], extra: Shape, groups: int) -> Tensor:
    """Each input is multiplied by the whole kernel, and the products are added where they land.

    Spreading the input out with zeros would take more work, and give NaN where they meet an infinite weight.
    """
    require(x.shape[1], "eq", weight.shape[0], "the input must have the channels that the weight is for")
    weight = unflatten(weight, 0, [groups, weight.shape[0] // groups])
    if all(window.stride == 1 for window in windows):
        return _convolve_turned(x, weight, windows, extra, groups)
    lengths = [
        (count - 1) * window.stride + (window.reach - window.padding * 2 + more)
        for count, window, more in zip(x.shape[2:], windows, extra, strict=True)
    ]
    for length in lengths:
        require(length, "ge", 0, "the padding cannot exceed the result")
    rows = x.reshape([x.shape[0], *weight.shape[:2], x.count(range(2, x.rank))])
    products = contract(rows, "ngci", flatten(weight, 2, weight.rank - 1), "gcf", "ngfi")
    products = products.reshape([x.shape[0], weight.shape[2] * groups, *weight.shape[3:], *x.shape[2:]])
    return _overlapped_by_phase(products, windows, lengths)


def _convolve_turned(x: Tensor, weight: Tensor, windows: Sequence[Window], extra: Shape, groups: int) -> Tensor:
    """With no stride, it is a plain convolution with the kernel turned round, which Winograd's method suits."""
    amounts: list[Size] = []
    for window, more in zip(windows, extra, strict=True):
        margin = window.reach - 1 - window.padding
        amounts = [margin, margin + more, *amounts]
    taps = list(range(3, weight.rank))
    weight = flatten(flip(weight, taps).permute([0, 2, 1, *taps]), 0, 1)
    return _convolve(pad_constant(x, amounts), weight, [window._replace(padding=0) for window in windows], groups)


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
    x, windows = x.unsqueeze(*added), windows_of(rank, weight.shape[2:], strides, padding, dilations)
    if transposed:
        y = _convolve_transposed(x, weight, windows, each(extra, rank), groups)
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


@aten("conv1d.padding", "conv2d.padding", "conv3d.padding", "_convolution_mode")
def conv_padded(
    x: Tensor, weight: Tensor, bias: Tensor | None, strides: list[int], padding: str, dilations: list[int], groups: int
) -> Tensor:
    if padding == "same" and set(strides) == {1}:
        spare = [window.reach - 1 for window in windows_of(weight.rank - 2, weight.shape[2:], strides, [0], dilations)]
        x = x.pad([amount // 2 for amount in spare], [amount - amount // 2 for amount in spare])
    elif padding != "valid":
        raise Error(f"there is no padding '{padding}' for strides {strides}")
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


@aten("conv_tbc")
def conv_over_time(x: Tensor, weight: Tensor, bias: Tensor, padding: Size = 0) -> Tensor:
    return conv(x.permute([1, 2, 0]), weight.permute([2, 1, 0]), bias, [1], [padding], [1], 1).permute([2, 0, 1])
