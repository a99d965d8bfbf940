"""Sums, extremes and moments, whole and running."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from irnb.aten import scalars
from irnb.aten.dtypes import DType, si64, ui8
from irnb.aten.registry import Axes, Axis, Operand, Real, aten
from irnb.aten.rules.pointwise import is_close
from irnb.aten.rules.views import diagonal
from irnb.aten.scalars import Scalar, Shape, require
from irnb.aten.tensor import Tensor, as_tensor, where
from irnb.ir import Error
from irnb.ir.types import f32, f64, i1


def every_dim(x: Tensor) -> list[int]:
    return list(range(x.rank))


def widened_floats(x: Tensor, dtype: DType | None = None) -> Tensor:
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
        return over_dims(x, every_dim(x), False, dtype)


_accumulation("add", "sum", "sum.dim_IntList")
_accumulation("multiply", "prod", "prod.dim_int")


def _running(operation: str, name: str) -> None:
    @aten(name)
    def rule(x: Tensor, dim: Axis, dtype: DType | None = None) -> Tensor:
        dtype = dtype or (x.dtype if x.is_float else si64)
        x = x.to(dtype)
        return (x.to(f64) if dtype is f32 else x.widened()).scan(operation, dim).to(dtype)  # as PyTorch accumulates


_running("add", "cumsum")
_running("multiply", "cumprod")


def _running_extreme(name: str, operation: str) -> None:
    @aten(name)
    def rule(x: Operand, dim: Axis) -> tuple[Tensor, Tensor]:
        """Of equal elements the last wins, and NaN beats every number."""
        best = x.scan(operation, dim)
        places = x.positions(dim) if x.rank else as_tensor(x.backend, 0, si64)
        return best, where(x.eq(best) | x.ne(x), places, 0).scan("maximum", dim)


_running_extreme("cummax", "maximum")
_running_extreme("cummin", "minimum")


@aten("logcumsumexp", "_logcumsumexp")
def running_log_sum_exp(x: Real, dim: Axis) -> Tensor:
    return (x.to(f64) if x.dtype is f32 else x).scan("logaddexp", dim).to(x.dtype)


@aten("nansum")
def sum_of_numbers(x: Tensor, dims: Axes, keep: bool = False, dtype: DType | None = None) -> Tensor:
    dtype = dtype or (x.dtype if x.is_float else si64)
    return where(x.ne(x), False, x).to(dtype).widened().sum(dims, keep).to(dtype)


@aten("nanmean")
def mean_of_numbers(x: Tensor, dims: Axes, keep: bool = False, dtype: DType | None = None) -> Tensor:
    total = sum_of_numbers(widened_floats(x, dtype), dims, keep)
    return (total / x.eq(x).to(si64).sum(dims, keep)).to(dtype or x.dtype)


@aten("trace")
def trace(x: Tensor) -> Tensor:
    if x.rank != 2:
        raise Error(f"it needs a matrix, not {x}")
    return diagonal(x.widened() if x.is_float else x.to(si64), 0, 0, 1).sum([0]).to(x.dtype if x.is_float else si64)


@aten("sum_to_size")
def sum_to_size(x: Tensor, shape: Shape) -> Tensor:
    extra = x.rank - len(shape)
    dims = [dim for dim in range(x.rank) if dim < extra or (shape[dim - extra] == 1 and x.shape[dim] != 1)]
    total = (x.widened() if x.is_float or (shape and not dims) else x.to(si64)).sum(dims, keep=True)
    return total.squeeze(*range(extra)).expand(shape).to(x.dtype if x.is_float else total.dtype)


@aten("prims.prod")
def prims_product(x: Tensor, dims: Axes, dtype: DType | None = None) -> Tensor:
    return x.widened().reduce("multiply", dims).to(dtype or x.dtype)


@aten("prims.sum")
def prims_sum(x: Tensor, dims: Axes, dtype: DType | None = None) -> Tensor:
    return x.widened().sum(dims).to(dtype or x.dtype)


@aten("mean.dim")
def mean(x: Tensor, dims: Axes, keep: bool = False, dtype: DType | None = None) -> Tensor:
    return widened_floats(x, dtype).mean(dims, keep).to(dtype or x.dtype)


@aten("mean")
def mean_of_all(x: Tensor, dtype: DType | None = None) -> Tensor:
    return mean(x, every_dim(x), False, dtype)


@aten("count_nonzero", "count_nonzero.dim_IntList")
def count_nonzero(x: Tensor, dims: Axes | None = None) -> Tensor:
    return x.to(i1).to(si64).sum(every_dim(x) if dims is None else dims)


def extreme(operation: str, x: Tensor, dims: list[int], keep: bool) -> Tensor:
    for dim in dims if x.rank else ():
        require(x.shape[dim], "gt", 0, f"dim {dim} cannot be empty")
    return x.widened().reduce(operation, dims, keep).to(x.dtype)


def _with_position(operation: str, x: Tensor, dim: int, keep: bool) -> tuple[Tensor, Tensor]:
    """The first position of the extreme, found by a second plain reduction. NaN beats every number."""
    best = extreme(operation, x, [dim], False)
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
        return extreme(operation, x, every_dim(x) if dims is None else dims, keep)

    @aten(f"prims.a{name}")
    def primitive(x: Tensor, dims: Axes, *_: object) -> Tensor:
        return value(x, dims)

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
    return extreme("minimum", x, dims, keep), extreme("maximum", x, dims, keep)


def _quantifier(name: str, operation: str) -> None:
    @aten(f"{name}.dims")
    def over_dims(x: Tensor, dims: list[Axis] | None = None, keep: bool = False) -> Tensor:
        return (
            x.to(i1).reduce(operation, every_dim(x) if dims is None else dims, keep).to(ui8 if x.dtype is ui8 else i1)
        )

    @aten(name, f"{name}.dim")
    def over_one(x: Tensor, dim: Axis | None = None, keep: bool = False) -> Tensor:
        return over_dims(x, None if dim is None else [dim], keep)


_quantifier("any", "maximum")
_quantifier("all", "minimum")


@aten("equal")
def are_equal(x: Tensor, y: Tensor) -> Scalar:
    if x.rank != y.rank:
        return False
    # Only the part that they have in common is compared, since the sizes may differ in the run.
    same = as_tensor(x.backend, True, i1)
    for dim, (a, b) in enumerate(zip(x.shape, y.shape, strict=True)):
        same, size = same & scalars.compare(a, "eq", b), scalars.minimum(a, b)
        x, y = x.slice(dim, 0, size), y.slice(dim, 0, size)
    return (same & x.eq(y).reduce("minimum", every_dim(x))).item()


@aten("allclose")
def are_close(x: Real, y: Real, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Scalar:
    close = is_close(x, y, rtol, atol, equal_nan)
    return close.reduce("minimum", every_dim(close)).item()


def moments(x: Tensor, dims: list[int], correction: Scalar = 0) -> tuple[Tensor, Tensor]:
    """The variance and the mean, with the dims kept. It takes two passes, so that a large mean loses no digits."""
    average = x.mean(dims, keep=True)
    deviation = x - average
    return (deviation * deviation).sum(dims, keep=True) / scalars.maximum(x.count(dims) - correction, 0), average


def _spread(name: str, finish: Callable[[Tensor], Tensor], with_mean: bool) -> None:
    @aten(f"{name}.correction")
    def corrected(x: Tensor, dims: Axes, correction: Scalar | None = None, keep: bool = False) -> Any:
        variance, average = moments(widened_floats(x), dims, 1 if correction is None else correction)
        results = tuple(part.to(x.dtype).squeeze(*([] if keep else dims)) for part in (finish(variance), average))
        return results if with_mean else results[0]

    @aten(f"{name}.dim")
    def over_dims(x: Tensor, dims: Axes, unbiased: bool = True, keep: bool = False) -> Any:
        return corrected(x, dims, int(unbiased), keep)

    @aten(name)
    def over_all(x: Tensor, unbiased: bool = True) -> Any:
        return over_dims(x, every_dim(x), unbiased)


for _suffix in ("", "_mean"):
    _spread(f"var{_suffix}", lambda variance: variance, bool(_suffix))
    _spread(f"std{_suffix}", lambda variance: variance.sqrt(), bool(_suffix))


@aten("prims.var")
def prims_var(x: Tensor, dims: Axes, correction: Scalar | None = 1, *_: object) -> Tensor:
    return moments(widened_floats(x), dims, 1 if correction is None else correction)[0].to(x.dtype).squeeze(*dims)


@aten("logsumexp", "special_logsumexp")
def log_sum_exp(x: Real, dims: Axes, keep: bool = False) -> Tensor:
    greatest = x.amax(dims, keep=True)
    shift = where(abs(greatest).eq(math.inf), 0, greatest)
    return ((x - shift).exp().sum(dims, keep=True).log() + shift).squeeze(*([] if keep else dims))
