"""Normalisation layers."""

from __future__ import annotations

import numpy as np

from irnb.aten.registry import aten, axis
from irnb.aten.rules.creation import filled
from irnb.aten.rules.reductions import moments
from irnb.aten.rules.views import unflatten
from irnb.aten.scalars import Scalar, Shape, Size, require
from irnb.aten.tensor import Tensor
from irnb.ir import Error
from irnb.ir.types import dtype_of

Triple = tuple[Tensor, Tensor, Tensor]


def _standardised(x: Tensor, dims: list[int], eps: Scalar) -> Triple:
    """The normalised values, the mean and the reciprocal of the deviation, all widened."""
    x = x.widened()
    variance, mean = moments(x, dims)
    scale = (variance + eps).math("rsqrt")
    return (x - mean) * scale, mean, scale


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight.to(x.dtype)
    return x if bias is None else x + bias.to(x.dtype)


def _per_channel(x: Tensor, *vectors: Tensor | None) -> list[Tensor | None]:
    return [vector and vector.along(1, x.shape) for vector in vectors]


def last_dims(x: Tensor, shape: Shape) -> list[int]:
    if not 0 < len(shape) <= x.rank:
        raise Error(f"it cannot normalise {x} over {list(shape)}")
    dims = list(range(x.rank - len(shape), x.rank))
    for dim, size in zip(dims, shape, strict=True):
        require(x.shape[dim], "eq", size, f"dim {dim} must have the size that is listed")
    return dims


@aten("native_layer_norm")
def native_layer_norm(x: Tensor, shape: Shape, weight: Tensor | None, bias: Tensor | None, eps: Scalar) -> Triple:
    y, mean, scale = _standardised(x, last_dims(x, shape), eps)
    return _affine(y, weight, bias).to(x.dtype), mean, scale


@aten("layer_norm")
def layer_norm(x: Tensor, shape: Shape, weight: Tensor | None, bias: Tensor | None, eps: Scalar, *_: object) -> Tensor:
    return native_layer_norm(x, shape, weight, bias, eps)[0]


@aten("_fused_rms_norm")
def rms_norm_and_scale(x: Tensor, shape: Shape, weight: Tensor | None, eps: Scalar | None) -> tuple[Tensor, Tensor]:
    wide = x.widened()
    eps = float(np.finfo(dtype_of(wide.dtype)).eps) if eps is None else eps
    scale = ((wide * wide).mean(last_dims(x, shape), keep=True) + eps).math("rsqrt")
    return _affine(wide * scale, weight, None).to(x.dtype), scale


@aten("rms_norm")
def rms_norm(x: Tensor, shape: Shape, weight: Tensor | None = None, eps: Scalar | None = None) -> Tensor:
    return rms_norm_and_scale(x, shape, weight, eps)[0]


def _group_norm(x: Tensor, groups: Size, weight: Tensor | None, bias: Tensor | None, eps: Scalar) -> Triple:
    """It stays in the grouped shape to the end, so that no reshape parts the statistics from their use."""
    grouped = unflatten(x, 1, [groups, x.shape[1] // groups])
    dims = list(range(2, grouped.rank))
    y, mean, scale = _standardised(grouped, dims, eps)
    weight, bias = (
        vector and unflatten(vector, 0, grouped.shape[1:3]).reindex(grouped.shape, [1, 2]) for vector in (weight, bias)
    )
    return _affine(y, weight, bias).to(x.dtype).reshape(x.shape), mean.squeeze(*dims), scale.squeeze(*dims)


@aten("group_norm")
def group_norm(x: Tensor, groups: Size, weight: Tensor | None, bias: Tensor | None, eps: Scalar, *_: object) -> Tensor:
    return _group_norm(x, groups, weight, bias, eps)[0]


@aten("native_group_norm")
def native_group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: Size,
    channels: Size,
    area: Size,
    groups: Size,
    eps: Scalar,
) -> Triple:
    return _group_norm(x, groups, weight, bias, eps)


@aten("native_batch_norm", "_native_batch_norm_legit")
def native_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: object,
    eps: Scalar,
) -> Triple:
    if training and (mean or variance):
        raise Error("in training it updates its running statistics in place; export the model in eval mode")
    if training:
        dims = [0, *range(2, x.rank)]
        y, mean, scale = _standardised(x, dims, eps)
        saved = mean.squeeze(*dims), scale.squeeze(*dims)
    elif mean and variance:
        wide = x.widened()
        scale = (variance.to(wide.dtype) + eps).math("rsqrt")
        y = (wide - mean.to(wide.dtype).along(1, x.shape)) * scale.along(1, x.shape)
        saved = (filled(x.backend, [0], 0, mean.dtype),) * 2
    else:
        raise Error("outside training it needs running statistics")
    return _affine(y, *_per_channel(x, weight, bias)).to(x.dtype), *saved


@aten("_native_batch_norm_legit_no_training")
def batch_norm_inference(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, momentum: object, eps: Scalar
) -> Triple:
    return native_batch_norm(x, weight, bias, mean, variance, False, momentum, eps)


@aten("_batch_norm_no_update")
def batch_norm_with_reserve(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, momentum: object, eps: Scalar
) -> tuple[object, ...]:
    return *batch_norm_inference(x, weight, bias, mean, variance, momentum, eps), NotImplemented


@aten("_native_batch_norm_legit_functional")
def batch_norm_and_statistics(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    training: bool,
    momentum: Scalar,
    eps: Scalar,
) -> tuple[Tensor, ...]:
    """The last two results are the new running statistics."""
    if not training:
        return *batch_norm_inference(x, weight, bias, mean, variance, momentum, eps), mean, variance
    dims = [0, *range(2, x.rank)]
    pairs = zip((mean, variance), moments(x.widened(), dims, 1)[::-1], strict=True)
    updated = ((old.widened() * (1 - momentum) + new.squeeze(*dims) * momentum).to(old.dtype) for old, new in pairs)
    return *native_batch_norm(x, weight, bias, None, None, True, momentum, eps), *updated


@aten("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, training: bool, momentum: object, eps: Scalar
) -> Triple:
    return native_batch_norm(x, weight, bias, None, None, training, momentum, eps)


@aten("batch_norm")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: object,
    eps: Scalar,
    *_: object,
) -> Tensor:
    if x.rank < 2:
        require(x.count(), "eq", 0, "only an empty input may lack channels")
        return x
    return native_batch_norm(x, weight, bias, mean, variance, training, momentum, eps)[0]


@aten("instance_norm")
def instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    own_statistics: bool,
    momentum: object,
    eps: Scalar,
    *_: object,
) -> Tensor:
    if mean or variance or not own_statistics:
        return batch_norm(x, weight, bias, mean, variance, own_statistics, momentum, eps)
    return _affine(_standardised(x, list(range(2, x.rank)), eps)[0], *_per_channel(x, weight, bias)).to(x.dtype)


@aten("_weight_norm_interface")
def weight_and_norm(direction: Tensor, length: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    """A dim of -1 means the whole tensor."""
    wide, kept = direction.widened(), None if dim == -1 else axis(dim, direction.rank)
    norm = (wide * wide).sum([other for other in range(wide.rank) if other != kept], keep=True).sqrt()
    return (wide * (length.widened() / norm)).to(direction.dtype), norm


@aten("_weight_norm")
def weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    return weight_and_norm(direction, length, dim)[0]
