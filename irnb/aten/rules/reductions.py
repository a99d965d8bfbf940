"""Sums, extremes, moments, vector norms and losses."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from irnb.aten import scalars
from irnb.aten.dtypes import DType, si64, ui8
from irnb.aten.registry import Axes, Axis, Real, aten
from irnb.aten.rules.activations import log_softmax_of
from irnb.aten.rules.indexing import gather, index_select
from irnb.aten.rules.pointwise import power_of
from irnb.aten.scalars import Scalar, Size, require
from irnb.aten.tensor import Tensor, as_tensor, where
from irnb.ir import Error
from irnb.ir.types import i1


def _every(x: Tensor) -> list[int]:
    return list(range(x.rank))


def _floats(x: Tensor, dtype: DType | None = None) -> Tensor:
    if not (x := x.to(dtype or x.dtype)).is_float:
        raise Error(f"it needs floats, not {x.dtype}")
    return x.widened()


def _accumulation(operation: str, whole: str, *partial: str) -> None:
    @aten(*partial)
    def over_dims(x: Tensor, dims: Axes, keep: bool = False, dtype: DType | None = None) -> Tensor:
        dtype = dtype or (x.dtype if x.is_float else si64)
        return x.to(dtype).widened().reduce(operation, dims, keep).to(dtype)

    @aten(whole)
    def over_all(x: Tensor, dtype: DType | None = None) -> Tensor:
        return over_dims(x, _every(x), False, dtype)


_accumulation("add", "sum", "sum.dim_IntList")
_accumulation("multiply", "prod", "prod.dim_int")


@aten("prims.sum")
def prims_sum(x: Tensor, dims: Axes, dtype: DType | None = None) -> Tensor:
    return x.widened().sum(dims).to(dtype or x.dtype)


@aten("mean.dim")
def mean(x: Tensor, dims: Axes, keep: bool = False, dtype: DType | None = None) -> Tensor:
    return _floats(x, dtype).mean(dims, keep).to(dtype or x.dtype)


@aten("mean")
def mean_of_all(x: Tensor, dtype: DType | None = None) -> Tensor:
    return mean(x, _every(x), False, dtype)


@aten("count_nonzero", "count_nonzero.dim_IntList")
def count_nonzero(x: Tensor, dims: Axes | None = None) -> Tensor:
    return x.to(i1).to(si64).sum(_every(x) if dims is None else dims)


def _extreme(operation: str, x: Tensor, dims: list[int], keep: bool) -> Tensor:
    for dim in dims if x.rank else ():
        require(x.shape[dim], "gt", 0, f"dim {dim} cannot be empty")
    return x.widened().reduce(operation, dims, keep).to(x.dtype)


def _with_position(operation: str, x: Tensor, dim: int, keep: bool) -> tuple[Tensor, Tensor]:
    """The first position of the extreme, found by a second plain reduction. NaN beats every number."""
    best = _extreme(operation, x, [dim], False)
    if not x.rank:
        return best, as_tensor(x.backend, 0, si64)
    wide = x.widened()
    found = wide.eq(best.unsqueeze(dim).widened())
    found = found | wide.ne(wide) if x.is_float else found
    position = where(found, x.positions(dim), x.shape[dim]).reduce("minimum", [dim], keep)
    return best.unsqueeze(dim) if keep else best, position


def _extremes(name: str, operation: str) -> None:
    @aten(f"a{name}", name)
    def value(x: Tensor, dims: Axes | None = None, keep: bool = False) -> Tensor:
        return _extreme(operation, x, _every(x) if dims is None else dims, keep)

    @aten(f"{name}.dim")
    def both(x: Tensor, dim: Axis, keep: bool = False) -> tuple[Tensor, Tensor]:
        return _with_position(operation, x, dim, keep)

    @aten(f"arg{name}")
    def position(x: Tensor, dim: Axis | None = None, keep: bool = False) -> Tensor:
        if dim is None:
            return position(x.reshape([x.count()]), 0).reshape([1] * x.rank if keep else [])
        return _with_position(operation, x, dim, keep)[1]


_extremes("max", "maximum")
_extremes("min", "minimum")


@aten("aminmax")
def least_and_greatest(x: Tensor, dims: Axes, keep: bool = False) -> tuple[Tensor, Tensor]:
    return _extreme("minimum", x, dims, keep), _extreme("maximum", x, dims, keep)


def _quantifier(name: str, operation: str) -> None:
    @aten(f"{name}.dims")
    def over_dims(x: Tensor, dims: list[Axis] | None = None, keep: bool = False) -> Tensor:
        return x.to(i1).reduce(operation, _every(x) if dims is None else dims, keep).to(ui8 if x.dtype is ui8 else i1)

    @aten(name, f"{name}.dim")
    def over_one(x: Tensor, dim: Axis | None = None, keep: bool = False) -> Tensor:
        return over_dims(x, None if dim is None else [dim], keep)


_quantifier("any", "maximum")
_quantifier("all", "minimum")


def moments(x: Tensor, dims: list[int], correction: Scalar = 0) -> tuple[Tensor, Tensor]:
    """The variance and the mean, with the dims kept. It takes two passes, so that a large mean loses no digits."""
    average = x.mean(dims, keep=True)
    deviation = x - average
    return (deviation * deviation).sum(dims, keep=True) / scalars.maximum(x.count(dims) - correction, 0), average


def _spread(name: str, finish: Callable[[Tensor], Tensor], with_mean: bool) -> None:
    @aten(f"{name}.correction")
    def corrected(x: Tensor, dims: Axes, correction: Scalar | None = None, keep: bool = False) -> Any:
        variance, average = moments(_floats(x), dims, 1 if correction is None else correction)
        results = tuple(part.to(x.dtype).squeeze(*([] if keep else dims)) for part in (finish(variance), average))
        return results if with_mean else results[0]

    @aten(f"{name}.dim")
    def over_dims(x: Tensor, dims: Axes, unbiased: bool = True, keep: bool = False) -> Any:
        return corrected(x, dims, int(unbiased), keep)

    @aten(name)
    def over_all(x: Tensor, unbiased: bool = True) -> Any:
        return over_dims(x, _every(x), unbiased)


for _suffix in ("", "_mean"):
    _spread(f"var{_suffix}", lambda variance: variance, bool(_suffix))
    _spread(f"std{_suffix}", lambda variance: variance.sqrt(), bool(_suffix))


@aten("prims.var")
def prims_var(x: Tensor, dims: Axes, correction: Scalar | None = 1, *_: object) -> Tensor:
    return moments(_floats(x), dims, 1 if correction is None else correction)[0].to(x.dtype).squeeze(*dims)


@aten("logsumexp")
def log_sum_exp(x: Real, dims: Axes, keep: bool = False) -> Tensor:
    greatest = x.amax(dims, keep=True)
    shift = where(abs(greatest).eq(math.inf), 0, greatest)
    return ((x - shift).exp().sum(dims, keep=True).log() + shift).squeeze(*([] if keep else dims))


@aten("linalg_vector_norm", "norm.ScalarOpt_dim", "norm.Scalar")
def vector_norm(
    x: Tensor, order: float | None = 2, dims: Axes | None = None, keep: bool = False, dtype: DType | None = None
) -> Tensor:
    size, dims, order = abs(_floats(x, dtype)), _every(x) if dims is None else dims, 2 if order is None else order
    if math.isinf(order):
        result = _extreme("maximum" if order > 0 else "minimum", size, dims, keep)
    elif order == 0:
        result = size.ne(0).to(size.dtype).sum(dims, keep)
    else:
        result = power_of(power_of(size, order).sum(dims, keep), 1 / order)
    return result.to(dtype or x.dtype)


@aten("frobenius_norm.dim")
def frobenius_norm(x: Tensor, dims: Axes, keep: bool = False) -> Tensor:
    return vector_norm(x, 2, dims, keep)


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    """0 is none, 1 the mean and 2 the sum."""
    return losses if not reduction else losses.mean(_every(losses)) if reduction == 1 else losses.sum(_every(losses))


@aten("mse_loss")
def squared_error(x: Real, target: Real, reduction: int = 1) -> Tensor:
    return _reduced(power_of(x - target, 2), reduction)


@aten("l1_loss")
def absolute_error(x: Real, target: Real, reduction: int = 1) -> Tensor:
    return _reduced(abs(x - target), reduction)


@aten("nll_loss_forward", "nll_loss2d_forward")
def likelihood_and_weight(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: Size
) -> tuple[Tensor, Tensor]:
    dim, counted = min(x.rank - 1, 1), target.ne(ignored)
    label = where(counted, target, 0)
    share = counted if weight is None else where(counted, index_select(weight, 0, label).reshape(label.shape), 0)
    picked = _floats(gather(x, dim, label.unsqueeze(dim)).squeeze(dim))
    losses, total = where(counted, -picked * share, 0), share.to(picked.dtype).sum(_every(share))
    if not reduction:
        return losses.to(x.dtype), (total if x.rank == 1 else as_tensor(x.backend, 0, x.dtype)).to(x.dtype)
    loss = losses.sum(_every(losses))
    return (loss / total if reduction == 1 else loss).to(x.dtype), total.to(x.dtype)


@aten("nll_loss", "nll_loss_nd")
def likelihood(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: Size) -> Tensor:
    return likelihood_and_weight(x, target, weight, reduction, ignored)[0]


@aten("cross_entropy_loss")
def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: Size, smoothing: float = 0
) -> Tensor:
    if smoothing or target.is_float:
        raise Error("irnb supports only class indices, without label smoothing")
    return likelihood(log_softmax_of(_floats(x), min(x.rank - 1, 1)), target, weight, reduction, ignored).to(x.dtype)
