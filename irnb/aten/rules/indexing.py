"""Reading and writing at positions that tensors give. A negative index counts from the end."""

from __future__ import annotations

from irnb.aten import dtypes
from irnb.aten.dtypes import si64
from irnb.aten.registry import Axis, aten
from irnb.aten.rules.masks import true_positions
from irnb.aten.rules.pointwise import scaled
from irnb.aten.rules.views import at_least, ravel
from irnb.aten.scalars import Scalar, Size, require
from irnb.aten.tensor import Tensor, as_tensor, broadcast, broadcast_shape, iota, where
from irnb.ir import Error
from irnb.ir.types import i1

_REDUCTIONS = {"sum": "add", "add": "add", "prod": "multiply", "multiply": "multiply"}
_REDUCTIONS |= {"amax": "maximum", "amin": "minimum", "mean": "add"}


def _integers(index: Tensor) -> Tensor:
    if index.is_float or index.dtype is i1:
        raise Error(f"indices must be integers, not {index.dtype}")
    return index.to(si64)


def _wrapped(index: Tensor, size: Size) -> Tensor:
    return where(index < 0, index + size, index)


def _without_masks(x: Tensor, indices: list[Tensor | None]) -> list[Tensor | None]:
    """A mask stands for the positions of its true elements, in as many dims as it has."""
    result: list[Tensor | None] = []
    for index in indices:
        if index is None or index.dtype not in (i1, dtypes.ui8):
            result.append(index)
            continue
        if not 0 < index.rank <= x.rank - len(result):
            raise Error(f"it cannot index {x} with {index} as a mask")
        for dim, size in enumerate(index.shape, len(result)):
            require(size, "eq", x.shape[dim], f"a mask must have the size of dim {dim}")
        result += true_positions(index)
    return result


class _Selection:
    """`x[indices]`: the indexed dims give way to the indices' common shape, which comes first if they are apart."""

    def __init__(self, x: Tensor, indices: list[Tensor | None]) -> None:
        given = {dim: _integers(index) for dim, index in enumerate(indices) if index is not None}
        if not given or len(indices) > x.rank:
            raise Error(f"it needs between 1 and {x.rank} indices")
        self.indices = dict(zip(given, broadcast(*given.values()), strict=True))
        self.others = [dim for dim in range(x.rank) if dim not in given]
        common = self.indices[min(given)].shape
        start = min(given) if max(given) - min(given) < len(given) else 0
        sizes = [x.shape[dim] for dim in self.others]
        self.shape = [*sizes[:start], *common, *sizes[start:]]
        self.index_dims = list(range(start, start + len(common)))  # these and the next are dims of `shape`
        self.other_dims = [dim for dim in range(len(self.shape)) if dim not in self.index_dims]

    def positions(self, x: Tensor, rank: int, wrap: bool) -> list[Tensor]:
        """Where each element lies in the first `rank` dims of `x`. The later dims are left out of their shape."""
        shape, positions = self.shape[: len(self.shape) - (x.rank - rank)], {}
        for dim, index in self.indices.items():
            index = index.reindex(shape, self.index_dims)
            positions[dim] = _wrapped(index, x.shape[dim]) if wrap else index
        for dim, target in zip(self.others, self.other_dims, strict=True):
            if dim < rank:
                positions[dim] = iota(x.backend, x.shape[dim]).reindex(shape, [target])
        return [positions[dim] for dim in range(rank)]


def _select(x: Tensor, indices: list[Tensor | None], wrap: bool) -> Tensor:
    return x.gather(_Selection(x, indices).positions(x, x.rank, wrap))


@aten("index.Tensor", "index.Tensor_hacked_twin", "_unsafe_index.Tensor")
def index(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    return _select(x, _without_masks(x, indices), wrap=True)


@aten("_unsafe_masked_index")
def index_where(x: Tensor, mask: Tensor, indices: list[Tensor | None], filler: Scalar) -> Tensor:
    if 0 in x.shape:
        return as_tensor(x.backend, filler, x.dtype).expand(_Selection(x, indices).shape)
    return where(mask, _select(x, _clamped(x, indices), wrap=False), as_tensor(x.backend, filler, x.dtype))


def _clamped(x: Tensor, indices: list[Tensor | None]) -> list[Tensor | None]:
    pairs = zip(indices, x.shape, strict=False)
    return [index and _wrapped(index.to(si64), size).minimum(size - 1).maximum(0) for index, size in pairs]


@aten("index_select")
def index_select(x: Tensor, dim: Axis, positions: Tensor) -> Tensor:
    """PyTorch refuses a negative index here, as in `embedding`, `gather` and `scatter`."""
    if not x.rank:
        return _select(ravel(x), [positions], wrap=False).reshape([])
    return _select(x, [*[None] * dim, ravel(positions)], wrap=False)


@aten("embedding")
def embedding(table: Tensor, positions: Tensor, *_: object) -> Tensor:
    return _select(table, [positions], wrap=False)


@aten("take")
def take(x: Tensor, positions: Tensor) -> Tensor:
    return index(ravel(x), [positions])


def _coordinates(x: Tensor, dim: int, positions: Tensor) -> list[Tensor]:
    """Each element of `positions` stands for its own place in `x`, moved along one dim."""
    if positions.rank != x.rank:
        raise Error(f"its indices must have {x.rank} dims, not {positions.rank}")
    return [_integers(positions) if other == dim else positions.positions(other) for other in range(x.rank)]


@aten("gather")
def gather(x: Tensor, dim: Axis, positions: Tensor, *_: object) -> Tensor:
    if 0 in positions.shape:
        return as_tensor(x.backend, 0, x.dtype).expand(positions.shape)
    x = at_least(1, x)
    return x.gather(_coordinates(x, dim, at_least(1, positions))).reshape(positions.shape)


@aten("take_along_dim")
def take_along_dim(x: Tensor, positions: Tensor, dim: Axis | None = None) -> Tensor:
    if dim is None:
        return take(x, ravel(positions))
    shape = broadcast_shape(x.shape_with(dim, 1), positions.shape)
    x = x.expand([*shape[:dim], x.shape[dim], *shape[dim + 1 :]])
    return gather(x, dim, _wrapped(_integers(positions).expand(shape), x.shape[dim]))


@aten("one_hot")
def one_hot(positions: Tensor, classes: Size) -> Tensor:
    classes = (ravel(positions).amax([0]) + 1).size() if classes == -1 else classes
    require(classes, "gt", 0, "the number of classes must be positive")
    every = iota(positions.backend, classes)
    return index_select(every, 0, positions).reshape([*positions.shape, 1]).eq(every).to(si64)  # checks the range


def _put(x: Tensor, indices: list[Tensor | None], values: Tensor, operation: str | None, wrap: bool) -> Tensor:
    if not x.rank:
        return _put(ravel(x), indices, values, operation, wrap).reshape([])
    selection = _Selection(x, indices)
    extra = max(values.rank - len(selection.shape), 0)
    values = values.squeeze(*range(extra)).expand(selection.shape)
    return x.scatter(selection.positions(x, max(selection.indices) + 1, wrap), values, operation)


@aten("index_put", "index_put.hacked_twin", "_index_put_impl", "_unsafe_index_put", "_unsafe_index_put.hacked_twin")
def index_put(x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False, *_: object) -> Tensor:
    *skipped, mask = indices
    if mask is not None and mask.dtype is i1 and not any(skipped) and all(size == 1 for size in values.shape):
        mask = mask.unsqueeze(*range(mask.rank, x.rank - len(skipped))).expand(x.shape)
        value = values.reshape([]).to(x.dtype)
        return where(mask, x + value if accumulate else value, x)
    return _put(x, _without_masks(x, indices), values, "add" if accumulate else None, wrap=True)


@aten("_unsafe_masked_index_put_accumulate")
def add_where(x: Tensor, mask: Tensor, indices: list[Tensor | None], values: Tensor) -> Tensor:
    return x if 0 in x.shape else _put(x, _clamped(x, indices), where(mask, values, False), "add", wrap=False)


@aten("put")
def put(x: Tensor, positions: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    return _put(ravel(x), [ravel(positions)], ravel(values), "add" if accumulate else None, True).reshape(x.shape)


@aten("index_add")
def index_add(x: Tensor, dim: Axis, positions: Tensor, source: Tensor, alpha: Scalar = 1) -> Tensor:
    return _put(x, [*[None] * dim, ravel(positions)], scaled(source, alpha), "add", wrap=False)


@aten("index_copy")
def index_copy(x: Tensor, dim: Axis, positions: Tensor, source: Tensor) -> Tensor:
    return _put(x, [*[None] * dim, ravel(positions)], source, None, wrap=False)


@aten("index_fill.int_Scalar", "index_fill.int_Tensor")
def index_fill(x: Tensor, dim: Axis, positions: Tensor, value: Tensor | Scalar) -> Tensor:
    return _put(x, [*[None] * dim, positions], as_tensor(x.backend, value, x.dtype), None, wrap=True)


@aten("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
def scatter(x: Tensor, dim: Axis, positions: Tensor, source: Tensor | Scalar, reduction: str | None = None) -> Tensor:
    if reduction is not None and reduction not in _REDUCTIONS:
        raise Error(f"there is no reduction '{reduction}'")
    target, positions = at_least(1, x), at_least(1, positions)
    updates = as_tensor(x.backend, source, x.dtype)
    if updates.rank > positions.rank:
        raise Error(f"its source must have {positions.rank} dims, not {updates.rank}")
    for other in range(updates.rank):
        require(positions.shape[other], "le", updates.shape[other], f"the source is too small in dim {other}")
        updates = updates.slice(other, 0, positions.shape[other])
    coordinates = _coordinates(target, dim, positions)
    result = target.scatter(coordinates, updates.expand(positions.shape), reduction and _REDUCTIONS[reduction])
    return result.reshape(x.shape)


@aten("scatter_add")
def scatter_add(x: Tensor, dim: Axis, positions: Tensor, source: Tensor) -> Tensor:
    return scatter(x, dim, positions, source, "add")


@aten("scatter_reduce.two")
def scatter_reduce(
    x: Tensor, dim: Axis, positions: Tensor, source: Tensor, reduction: str, include_self: bool = True
) -> Tensor:
    if x.widened().dtype is not x.dtype:
        return scatter_reduce(x.widened(), dim, positions, source, reduction, include_self).to(x.dtype)
    if not include_self:
        least, greatest = dtypes.limits(x.dtype)
        x = scatter(x, dim, positions, {"prod": 1, "amax": least, "amin": greatest}.get(reduction, 0))
    result = scatter(x, dim, positions, source, reduction)
    if reduction != "mean":
        return result
    counts = scatter(as_tensor(x.backend, include_self, x.dtype).expand(x.shape), dim, positions, 1, "add").maximum(1)
    return result.binary("divide" if x.is_float else "floor_divide", counts)


@aten("index_reduce")
def index_reduce(
    x: Tensor, dim: Axis, positions: Tensor, source: Tensor, reduction: str, include_self: bool = True
) -> Tensor:
    source = at_least(1, source)
    return scatter_reduce(x, dim, ravel(positions).along(dim, source.shape), source, reduction, include_self)
