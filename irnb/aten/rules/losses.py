"""Loss functions."""

from __future__ import annotations

import math

from irnb.aten.registry import Operand, Real, aten
from irnb.aten.rules.activations import log_sigmoid, log_softmax_of
from irnb.aten.rules.distances import row_distances
from irnb.aten.rules.indexing import gather, index_select
from irnb.aten.rules.pointwise import power_of, x_log_y
from irnb.aten.rules.reductions import every_dim, widened_floats
from irnb.aten.scalars import Size
from irnb.aten.tensor import Tensor, as_tensor, where
from irnb.ir import Error


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    """0 is none, 1 the mean and 2 the sum."""
    if reduction not in range(3):
        raise Error(f"there is no reduction number {reduction}")
    return losses.mean(every_dim(losses)) if reduction == 1 else losses.sum(every_dim(losses) if reduction else [])


@aten("mse_loss")
def squared_error(x: Real, target: Real, reduction: int = 1) -> Tensor:
    return _reduced(power_of(x - target, 2), reduction)


@aten("l1_loss")
def absolute_error(x: Real, target: Real, reduction: int = 1) -> Tensor:
    return _reduced(abs(x - target), reduction)


@aten("huber_loss")
def huber_loss(x: Real, target: Real, reduction: int = 1, delta: float = 1) -> Tensor:
    gap = abs(x - target)
    return _reduced(where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta)), reduction)


@aten("smooth_l1_loss")
def smooth_absolute_error(x: Real, target: Real, reduction: int = 1, beta: float = 1) -> Tensor:
    return huber_loss(x, target, reduction, beta) / beta if beta else absolute_error(x, target, reduction)


@aten("binary_cross_entropy")
def binary_entropy(x: Real, target: Real, weight: Real | None = None, reduction: int = 1) -> Tensor:
    losses = (target - 1) * (-x).math("log1p").maximum(-100) - target * x.log().maximum(-100)
    return _reduced(losses * weight if weight else losses, reduction)


@aten("binary_cross_entropy_with_logits")
def logit_entropy(
    x: Real, target: Real, weight: Real | None = None, positive: Real | None = None, reduction: int = 1
) -> Tensor:
    losses = (1 - target) * x - (log_sigmoid(x) * ((positive - 1) * target + 1) if positive else log_sigmoid(x))
    return _reduced(losses * weight if weight else losses, reduction)


@aten("nll_loss_forward", "nll_loss2d_forward")
def likelihood_and_weight(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: Size
) -> tuple[Tensor, Tensor]:
    dim, counted = min(x.rank - 1, 1), target.ne(ignored)
    label = where(counted, target, 0)
    share = counted if weight is None else where(counted, index_select(weight, 0, label).reshape(label.shape), 0)
    picked = widened_floats(gather(x, dim, label.unsqueeze(dim)).squeeze(dim))
    losses, total = where(counted, -picked * share, 0), share.to(picked.dtype).sum(every_dim(share))
    if not reduction:
        return losses.to(x.dtype), (total if x.rank == 1 else as_tensor(x.backend, 0, x.dtype)).to(x.dtype)
    loss = losses.sum(every_dim(losses))
    return (loss / total if reduction == 1 else loss).to(x.dtype), total.to(x.dtype)


@aten("nll_loss", "nll_loss2d", "nll_loss_nd")
def likelihood(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: Size) -> Tensor:
    return likelihood_and_weight(x, target, weight, reduction, ignored)[0]


@aten("cross_entropy_loss")
def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: Size, smoothing: float = 0
) -> Tensor:
    dim = min(x.rank - 1, 1)
    logarithms = log_softmax_of(widened_floats(x), dim)
    weighted = -logarithms if weight is None else -logarithms * weight.along(dim, x.shape)
    if target.is_float:
        shares = target.widened() * (1 - smoothing) + smoothing / x.shape[dim] if smoothing else target
        return _reduced((weighted * shares).sum([dim]), reduction).to(x.dtype)
    loss, total = likelihood_and_weight(logarithms, target, weight, reduction, ignored)
    if smoothing:
        spread = _reduced(where(target.eq(ignored), 0, weighted.mean([dim])), reduction and 2)
        loss = loss * (1 - smoothing) + (spread / total if reduction == 1 else spread) * smoothing
    return loss.to(x.dtype)


@aten("kl_div")
def divergence(x: Real, target: Real, reduction: int = 1, is_logarithm: bool = False) -> Tensor:
    return _reduced(target.exp() * (target - x) if is_logarithm else x_log_y(target, target) - target * x, reduction)


@aten("poisson_nll_loss")
def poisson_likelihood(x: Real, target: Real, is_logarithm: bool, full: bool, eps: float, reduction: int) -> Tensor:
    losses = x.exp() - target * x if is_logarithm else x - target * (x + eps).log()
    stirling = target * target.log() - target + (target * (2 * math.pi)).log() / 2
    return _reduced(losses + where(target <= 1, 0, stirling) if full else losses, reduction)


@aten("soft_margin_loss")
def soft_margin(x: Real, target: Real, reduction: int = 1) -> Tensor:
    return _reduced((-x * target).exp().math("log1p"), reduction)


@aten("margin_ranking_loss")
def ranking_margin(x: Operand, y: Operand, target: Operand, margin: float = 0, reduction: int = 1) -> Tensor:
    return _reduced((target * (y - x) + float(margin)).maximum(0), reduction)


@aten("hinge_embedding_loss")
def hinge(x: Real, target: Real, margin: float = 1, reduction: int = 1) -> Tensor:
    return _reduced(where(target.ne(1), (margin - x).maximum(0), 0) + where(target.ne(-1), x, 0), reduction)


@aten("cosine_embedding_loss")
def cosine_margin(x: Real, y: Real, target: Tensor, margin: float = 0, reduction: int = 1) -> Tensor:
    across, own, other = ((a * b).sum([target.rank]) for a, b in ((x, y), (x, x), (y, y)))
    cosine = across / ((own + 1e-12) * (other + 1e-12)).sqrt()
    return _reduced(where(target.eq(1), 1 - cosine, where(target.eq(-1), (cosine - margin).maximum(0), 0)), reduction)


@aten("triplet_margin_loss")
def triplet_margin(
    x: Operand, near: Operand, far: Operand, margin: float, order: float, eps: float, swap: bool, reduction: int
) -> Tensor:
    apart = row_distances(x, far, order, eps)
    apart = apart.minimum(row_distances(near, far, order, eps)) if swap else apart
    return _reduced((row_distances(x, near, order, eps) + margin - apart).maximum(0), reduction)
