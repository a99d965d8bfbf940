"""Vector and matrix norms, and the distances and similarities that come from them."""

from __future__ import annotations

import math

from irnb.aten.dtypes import DType
from irnb.aten.registry import Axes, Axis, Operand, Order, Real, aten, axis
from irnb.aten.rules.indexing import index_select
from irnb.aten.rules.masks import triangle
from irnb.aten.rules.pointwise import power_of
from irnb.aten.rules.reductions import every_dim, extreme, widened_floats
from irnb.aten.scalars import Scalar, require
from irnb.aten.tensor import Tensor, broadcast, where
from irnb.ir import Error


@aten("linalg_vector_norm", "norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype", "norm.Scalar")
def vector_norm(
    x: Tensor, order: float | None = 2, dims: Axes | None = None, keep: bool = False, dtype: DType | None = None
) -> Tensor:
    size, dims = abs(widened_floats(x, dtype)), every_dim(x) if dims is None else dims
    order = 2 if order is None else order
    if order == math.inf:
        result = size.amax(dims, keep).maximum(0)
    elif order == -math.inf:
        result = extreme("minimum", size, dims, keep)
    elif order == 0:
        result = size.ne(0).to(size.dtype).sum(dims, keep)
    else:
        result = power_of(power_of(size, order).sum(dims, keep), 1 / order)
    return result.to(dtype or x.dtype)


@aten("frobenius_norm.dim")
def frobenius_norm(x: Tensor, dims: Axes, keep: bool = False) -> Tensor:
    return vector_norm(x, 2, dims, keep)


@aten("linalg_matrix_norm", "linalg_matrix_norm.str_ord")
def matrix_norm(x: Tensor, order: object, dims: Order, keep: bool = False, dtype: DType | None = None) -> Tensor:
    if order == "fro":
        return vector_norm(x, 2, sorted(dims), keep, dtype)
    if not isinstance(order, int | float) or abs(order) not in (1, math.inf):
        raise Error(f"irnb does not compute singular values, which the norm of order {order} needs")
    summed, other = dims if abs(order) == 1 else dims[::-1]
    sums = abs(widened_floats(x, dtype)).sum([summed], keep=True)
    return vector_norm(sums, math.copysign(math.inf, order), sorted([summed, other]), keep).to(dtype or x.dtype)


@aten("linalg_norm", "linalg_norm.ord_str")
def norm(x: Tensor, order: object, dims: Order | None = None, keep: bool = False, dtype: DType | None = None) -> Tensor:
    dims = every_dim(x) if dims is None else dims
    if order is not None and len(dims) == 2:
        return matrix_norm(x, order, dims, keep, dtype)
    if not isinstance(order, int | float | None):
        raise Error(f"a vector has no norm of order {order}")
    return vector_norm(x, order, sorted(dims) or None, keep, dtype)


@aten("renorm")
def limit_norms(x: Real, order: float, dim: Axis, most: Scalar) -> Tensor:
    norms = vector_norm(x, order, [other for other in every_dim(x) if other != dim], True)
    return x * where(norms > most, most / (norms + 1e-7), 1)


@aten("cosine_similarity")
def cosine_similarity(x: Real, y: Real, dim: int = 1, eps: float = 1e-8) -> Tensor:
    x, y = broadcast(x, y)
    dims = [axis(dim, x.rank)]
    x, y = (part / vector_norm(part, 2, dims, True).maximum(eps) for part in (x, y))
    return (x * y).sum(dims)


@aten("dist")
def distance(x: Real, y: Real, order: float = 2) -> Tensor:
    return vector_norm(x - y, order)


@aten("pairwise_distance")
def row_distances(x: Operand, y: Operand, order: float = 2, eps: float = 1e-6, keep: bool = False) -> Tensor:
    gap = x - y + eps
    return vector_norm(gap, order, [gap.rank - 1], keep)


@aten("cdist", "_cdist_forward", "_euclidean_dist")
def cross_distances(x: Real, y: Real, order: float = 2, *_: object) -> Tensor:
    """Always from the differences: PyTorch's shortcut through a product loses the digits of near points."""
    if min(x.rank, y.rank) < 2:
        raise Error(f"it needs matrices, not {x} and {y}")
    require(x.shape[-1], "eq", y.shape[-1], "the rows must have one length")
    return row_distances(x.unsqueeze(x.rank - 1), y.unsqueeze(y.rank - 2), order, 0)


@aten("pdist", "_pdist_forward")
def pair_distances(x: Real, order: float = 2) -> Tensor:
    rows = x.shape[0]
    pairs = triangle(x.backend, rows, rows, 1, False, rows * (rows - 1) // 2)
    return row_distances(index_select(x, 0, pairs[0]), index_select(x, 0, pairs[1]), order, 0)
