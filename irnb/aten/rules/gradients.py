"""The backward ops that exported training steps keep whole. A gradient that is not asked for is declared None."""

from __future__ import annotations

import math
from typing import Any

from irnb.aten.dtypes import si64
from irnb.aten.registry import Axis, Operand, Real, aten, axis
from irnb.aten.rules.activations import sigmoid
from irnb.aten.rules.creation import filled, full_like
from irnb.aten.rules.indexing import index_add, scatter_add
from irnb.aten.rules.norms import Triple, last_dims
from irnb.aten.rules.pooling import Bins, Pool
from irnb.aten.rules.slicing import narrow, select_scatter, slice_scatter
from irnb.aten.rules.views import flatten, ravel, unflatten, view
from irnb.aten.rules.windows import convolution, each, overlapped, slide, windows_of
from irnb.aten.scalars import Scalar, Shape, Size, require
from irnb.aten.tensor import Tensor, contract, where
from irnb.ir import Error


@aten("threshold_backward")
def threshold(gradient: Operand, x: Operand, limit: Scalar) -> Tensor:
    return where(x <= limit, 0, gradient)


@aten("hardtanh_backward")
def hardtanh(gradient: Real, x: Real, low: Scalar, high: Scalar) -> Tensor:
    return where((x <= low) | (x >= high), 0, gradient)


@aten("leaky_relu_backward")
def leaky_relu(gradient: Real, x: Real, slope: Scalar, *_: object) -> Tensor:
    return where(x > 0, gradient, gradient * slope)


@aten("sigmoid_backward")
def logistic(gradient: Real, y: Real) -> Tensor:
    return gradient * (1 - y) * y


@aten("tanh_backward")
def tanh(gradient: Real, y: Real) -> Tensor:
    return gradient * (1 - y * y)


@aten("silu_backward")
def silu(gradient: Real, x: Real) -> Tensor:
    return gradient * sigmoid(x) * (1 + x * sigmoid(-x))


@aten("gelu_backward")
def gelu(gradient: Real, x: Real, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return gradient * ((x * -math.sqrt(0.5)).math("erfc") / 2 + x * (x * x / -2).exp() / math.sqrt(2 * math.pi))
    scale = math.sqrt(2 / math.pi)
    inner = (scale * (x + 0.044715 * (x * x * x))).math("tanh")
    return gradient * (1 + inner + x * (1 - inner * inner) * scale * (1 + 3 * 0.044715 * (x * x))) / 2


@aten("elu_backward")
def elu(gradient: Real, alpha: Scalar, scale: Scalar, input_scale: Scalar, is_result: bool, x: Real) -> Tensor:
    slope = x + alpha * scale if is_result else (x * input_scale).exp() * (alpha * scale)
    return gradient * where(x <= 0, slope * input_scale, scale)


@aten("softplus_backward")
def softplus(gradient: Real, x: Real, beta: Scalar, limit: Scalar) -> Tensor:
    return where(x * beta > limit, gradient, gradient * sigmoid(x * beta))


@aten("_softmax_backward_data")
def softmax(gradient: Real, y: Real, dim: Axis, *_: object) -> Tensor:
    return y * (gradient - (gradient * y).sum([dim], keep=True))


@aten("_log_softmax_backward_data")
def log_softmax(gradient: Real, y: Real, dim: Axis, *_: object) -> Tensor:
    return gradient - y.exp() * gradient.sum([dim], keep=True)


@aten("mse_loss_backward")
def squared_error(gradient: Real, x: Real, target: Real, reduction: int) -> Tensor:
    gap = x - target
    return gradient * gap * 2 / (gap.count() if reduction == 1 else 1)


@aten("nll_loss_backward", "nll_loss2d_backward")
def likelihood(
    gradient: Real, x: Real, target: Tensor, weight: Real | None, reduction: int, ignored: Size, total: Real
) -> Tensor:
    dim = min(x.rank - 1, 1)
    share = (-gradient / total if reduction == 1 else -gradient).expand(target.shape).unsqueeze(dim)
    label = target.unsqueeze(dim)
    return where(
        x.positions(dim).eq(label) & label.ne(ignored), share * weight.along(dim, x.shape) if weight else share, 0
    )


@aten("slice_backward")
def slice_dim(gradient: Tensor, shape: Shape, dim: int, start: Size, end: Size, step: Size) -> Tensor:
    dim = axis(dim, len(shape))
    return slice_scatter(filled(gradient.backend, shape, 0, gradient.dtype), gradient, dim, start, end, step)


@aten("select_backward")
def select(gradient: Tensor, shape: Shape, dim: int, position: Size) -> Tensor:
    dim = axis(dim, len(shape))
    return select_scatter(filled(gradient.backend, shape, 0, gradient.dtype), gradient, dim, position)


@aten("embedding_dense_backward")
def embedding(gradient: Real, positions: Tensor, count: Size, padding: Size, by_frequency: bool) -> Tensor:
    positions, backend = ravel(positions), gradient.backend
    rows = gradient.reshape([*positions.shape, gradient.shape[-1]])
    table = index_add(filled(backend, [count, rows.shape[1]], 0, rows.dtype), 0, positions, rows)
    if by_frequency:
        counts = index_add(filled(backend, [count], 0, si64), 0, positions, full_like(positions, 1, si64))
        table = table / counts.maximum(1).unsqueeze(1)
    return where(table.positions(0).eq(padding), 0, table)


def _through_standardising(gradient: Tensor, standard: Tensor, scale: Tensor, dims: list[int]) -> Tensor:
    return (gradient - gradient.mean(dims, True) - standard * (gradient * standard).mean(dims, True)) * scale


def _wide(x: Tensor, *others: Tensor) -> list[Tensor]:
    return [part.to(x.widened().dtype) for part in (x, *others)]


@aten("native_layer_norm_backward")
def layer_norm(
    gradient: Tensor, x: Tensor, shape: Shape, mean: Tensor, scale: Tensor, weight: Tensor | None, *_: object
) -> Triple:
    dims, (x, gradient, mean, scale) = last_dims(x, shape), _wide(x, gradient, mean, scale)
    standard, others = (x - mean) * scale, list(range(dims[0]))
    inner = _through_standardising(gradient * weight if weight else gradient, standard, scale, dims)
    return inner, (gradient * standard).sum(others), gradient.sum(others)


@aten("native_group_norm_backward")
def group_norm(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    batch: Size,
    channels: Size,
    area: Size,
    groups: Size,
    *_: object,
) -> Triple:
    shape, (flat, gradient, mean, scale) = [batch, groups, channels // groups, area], _wide(x, gradient, mean, scale)
    gradient, scale = view(gradient, shape), scale.unsqueeze(2, 3)
    standard = (view(flat, shape) - mean.unsqueeze(2, 3)) * scale
    weighted = gradient * view(weight, [*shape[1:3], 1]) if weight else gradient
    inner = _through_standardising(weighted, standard, scale, [2, 3]).reshape(x.shape)
    return inner, ravel((gradient * standard).sum([0, 3])), ravel(gradient.sum([0, 3]))


@aten("native_batch_norm_backward")
def batch_norm(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    mean: Tensor | None,
    scale: Tensor | None,
    training: bool,
    eps: Scalar,
    *_: object,
) -> Triple:
    if not training:
        mean, scale = running_mean, running_variance and (running_variance.widened() + eps).math("rsqrt")
    if not (mean and scale):
        raise Error("it needs the statistics that the forward op used")
    dims, (x, gradient, mean, scale) = [0, *range(2, x.rank)], _wide(x, gradient, mean, scale)
    standard = (x - mean.along(1, x.shape)) * scale.along(1, x.shape)
    scale = (scale * weight if weight else scale).along(1, x.shape)
    inner = _through_standardising(gradient, standard, scale, dims) if training else gradient * scale
    return inner, (gradient * standard).sum(dims), gradient.sum(dims)


@aten("convolution_backward")
def convolve(
    gradient: Real,
    x: Real,
    weight: Real,
    bias_shape: object,
    strides: list[int],
    padding: Shape,
    dilations: list[int],
    transposed: bool,
    extra: object,
    groups: int,
    *_: object,
) -> Triple:
    """A transposed convolution is a plain one with the roles of its input and its result exchanged."""
    rank = weight.rank - 2
    windows = windows_of(rank, weight.shape[2:], strides, padding, dilations)
    image, places = (gradient, x) if transposed else (x, gradient)
    for window, length, count in zip(windows, image.shape[2:], places.shape[2:], strict=True):
        require(count, "le", window.places(length), "the gradient must have the shape of the convolution's result")
    unused = [
        length + (window.padding * 2 - window.reach) - (count - 1) * window.stride
        for window, length, count in zip(windows, image.shape[2:], places.shape[2:], strict=True)
    ]
    inner = convolution(gradient, weight, None, strides, padding, dilations, not transposed, unused, groups)
    for dim in range(2, x.rank):
        inner = narrow(inner, dim, 0, x.shape[dim])
    image, places = (unflatten(part, 1, [groups, part.shape[1] // groups]) for part in (image, places))
    patches = slide(image.pad(each(padding, rank), each(padding, rank)), windows, places.shape[3:])
    at, taps = "xyz"[:rank], "ijk"[:rank]
    filters = contract(patches, f"ngc{at}{taps}", places, f"ngf{at}", f"gfc{taps}")
    return inner, flatten(filters, 0, 1), gradient.sum([0, *range(2, gradient.rank)])


def _poolings(rank: int) -> None:
    def unpooled(gradient: Tensor, x: Tensor, positions: Tensor) -> Tensor:
        plane, flat, places = (
            flatten(part, x.rank - rank, x.rank - 1) for part in (full_like(x, 0), gradient, positions)
        )
        return scatter_add(plane, x.rank - rank, places, flat).reshape(x.shape)

    @aten(f"max_pool{rank}d_with_indices_backward", f"adaptive_max_pool{rank}d_backward")
    def max_pool(gradient: Real, x: Real, *others: Any) -> Tensor:
        return unpooled(gradient, x, others[-1])

    @aten(f"avg_pool{rank}d_backward")
    def average_pool(
        gradient: Real,
        x: Real,
        sizes: Shape,
        strides: list[int],
        padding: Shape,
        ceil: bool,
        with_padding: bool,
        divisor: Size | None,
    ) -> Tensor:
        pool = Pool(x, rank, sizes, strides, padding, [1], ceil)
        share = gradient / (pool.covered(gradient, with_padding) if divisor is None else divisor)
        shape = [*x.shape[:-rank], *pool.counts, *(window.size for window in pool.windows)]
        return overlapped(share.unsqueeze(*pool.taps).expand(shape), pool.windows, pool.lengths)

    @aten(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_average_pool(gradient: Real, x: Real) -> Tensor:
        """The bins that hold an element are themselves a bin, with the two sizes exchanged."""
        for dim in range(x.rank - rank, x.rank):
            length, count = x.shape[dim], gradient.shape[dim]
            share = gradient / Bins(x.backend, length, count).widths.along(dim, gradient.shape)
            gradient = Bins(x.backend, count, length).sums(share, dim)
        return gradient


_poolings(2)
_poolings(3)
