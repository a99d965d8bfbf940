"""Ops that rearrange elements without looking at them: reshapes, transposes and broadcasts."""

from __future__ import annotations

from collections.abc import Mapping

from irnb.aten import scalars
from irnb.aten.registry import Axis, NewAxis, Order, aten, axis
from irnb.aten.scalars import Shape, Size, Symbol, maximum, minimum, require
from irnb.aten.tensor import Tensor, broadcast, where
from irnb.ir import AffineExpr, Error, TensorType


def declared_size(declared: TensorType | None, rank: int, dim: int) -> int | None:
    return declared.shape[dim] if declared and declared.rank == rank else None


def _fitted(before: Shape, after: Shape, hints: list[int | None]) -> list[Size]:
    """Sizes with as many elements as `before`, where one may be -1. `hints` are those that the result declares."""
    shape = list(after)
    if shape.count(-1) > 1:
        raise Error("only one size can be -1")
    for size in shape:
        require(0 if size == -1 else size, "ge", 0, "a size cannot be negative")
    if -1 in shape:
        dim = shape.index(-1)
        whole, part = scalars.cancelled(before, shape[:dim] + shape[dim + 1 :])
        if (hint := hints[dim]) is None or (isinstance(whole, int) and isinstance(part, int)):
            require(part, "ne", 0, "a size of -1 is ambiguous beside a size of 0")
            shape[dim] = whole // part
        else:
            shape[dim] = hint
    (old_static, old), (new_static, new) = scalars.factorised(before), scalars.factorised(shape)
    if old_static != new_static or not old_static:  # otherwise the check is on the dynamic sizes, and tells more
        old, new = [old_static, *old], [new_static, *new]
    if scalars.cancelled(old, new) != (1, 1):
        require(scalars.product(old), "eq", scalars.product(new), "the new sizes must hold as many elements as the old")
    return shape


@aten("view", "reshape", "_unsafe_view", "_reshape_alias", "prims.reshape")
def view(x: Tensor, shape: Shape, *_: object, declared: TensorType | None = None) -> Tensor:
    return x.reshape(_fitted(x.shape, shape, [declared_size(declared, len(shape), dim) for dim in range(len(shape))]))


@aten("view_as", "reshape_as")
def view_as(x: Tensor, other: Tensor) -> Tensor:
    return view(x, other.shape)


@aten("flatten.using_ints", "prims.collapse")
def flatten(x: Tensor, first: Axis, last: Axis) -> Tensor:
    if first > last:
        raise Error(f"dim {first} comes after dim {last}")
    return x.reshape([*x.shape[:first], scalars.product(x.shape[first : last + 1]), *x.shape[last + 1 :]])


@aten("ravel")
def ravel(x: Tensor) -> Tensor:
    return x.reshape([x.count()])


def at_least(rank: int, x: Tensor) -> Tensor:
    """A vector becomes a row, and a third dim comes last."""
    x = x.unsqueeze(*range(min(rank, 2) - x.rank))
    return x.unsqueeze(*range(x.rank, rank))


def _at_least(rank: int) -> None:
    @aten(f"atleast_{rank}d")
    def one(x: Tensor) -> Tensor:
        return at_least(rank, x)

    @aten(f"atleast_{rank}d.Sequence")
    def several(tensors: list[Tensor]) -> list[Tensor]:
        return list(map(one, tensors))


for _rank in (1, 2, 3):
    _at_least(_rank)


@aten("unflatten.int")
def unflatten(x: Tensor, dim: Axis, sizes: Shape, *, declared: TensorType | None = None) -> Tensor:
    hints = [declared_size(declared, x.rank + len(sizes) - 1, dim + i) for i in range(len(sizes))]
    return x.reshape([*x.shape[:dim], *_fitted([x.shape[dim]], sizes, hints), *x.shape[dim + 1 :]])


@aten("prims.split_dim")
def split_dim(x: Tensor, dim: Axis, outer: Size) -> Tensor:
    return unflatten(x, dim, [outer, -1])


@aten("unsqueeze")
def unsqueeze(x: Tensor, dim: NewAxis) -> Tensor:
    return x.unsqueeze(dim)


@aten("squeeze.dims", "prims.squeeze")
def squeeze(x: Tensor, dims: Order, *, declared: TensorType | None) -> Tensor:
    """Whether dynamic dims go is settled by the declared rank, and checked in the run."""
    dropped = [dim for dim in dims if x.rank and x.shape[dim] == 1]
    unknown = [dim for dim in dims if x.rank and isinstance(x.shape[dim], Symbol)]
    if declared and declared.rank == x.rank - len(dropped) - len(unknown):
        return x.squeeze(*dropped, *unknown)
    for dim in unknown:
        require(x.shape[dim], "ne", 1, f"dim {dim} is kept in the result's type, so its size cannot be 1")
    return x.squeeze(*dropped)


@aten("squeeze.dim")
def squeeze_one(x: Tensor, dim: Axis, *, declared: TensorType | None) -> Tensor:
    return squeeze(x, [dim], declared=declared)


@aten("squeeze")
def squeeze_all(x: Tensor, *, declared: TensorType | None) -> Tensor:
    return squeeze(x, list(range(x.rank)), declared=declared)


@aten("permute", "prims.transpose")
def permute(x: Tensor, order: Order) -> Tensor:
    return x.permute(order)


@aten("transpose.int", "swapaxes", "swapdims")
def transpose(x: Tensor, a: Axis, b: Axis) -> Tensor:
    return x.permute([b if dim == a else a if dim == b else dim for dim in range(x.rank)])


@aten("t", "numpy_T")
def reverse_dims(x: Tensor) -> Tensor:
    return x.permute(range(x.rank)[::-1])


@aten("mT")
def transpose_matrices(x: Tensor) -> Tensor:
    return transpose(x, axis(-2, x.rank), axis(-1, x.rank))


@aten("movedim.intlist", "moveaxis.intlist")
def move_dims(x: Tensor, sources: Order, targets: Order) -> Tensor:
    if not len(sources) == len(set(sources)) == len(targets) == len(set(targets)):
        raise Error(f"it cannot move dims {sources} to {targets}")
    order = [dim for dim in range(x.rank) if dim not in sources]
    for target, source in sorted(zip(targets, sources, strict=True)):
        order.insert(target, source)
    return x.permute(order) if x.rank else x


@aten("movedim.int", "moveaxis.int")
def move_dim(x: Tensor, source: Axis, target: Axis) -> Tensor:
    return move_dims(x, [source], [target])


@aten("expand", "broadcast_to")
def expand(x: Tensor, shape: Shape, *_: object) -> Tensor:
    extra = len(shape) - x.rank
    sizes = [x.shape[dim - extra] if size == -1 and 0 <= extra <= dim else size for dim, size in enumerate(shape)]
    for size in sizes:
        require(size, "ge", 0, "a size cannot be negative")
    return x.expand(sizes)


@aten("expand_as")
def expand_as(x: Tensor, other: Tensor) -> Tensor:
    return x.expand(other.shape)


@aten("broadcast_tensors")
def broadcast_tensors(tensors: list[Tensor]) -> list[Tensor]:
    return broadcast(*tensors)


@aten("prims.broadcast_in_dim")
def broadcast_in_dim(x: Tensor, shape: Shape, dims: list[int]) -> Tensor:
    return expand(x.unsqueeze(*(dim for dim in range(len(shape)) if dim not in dims)), shape)


@aten("repeat")
def repeat(x: Tensor, counts: Shape) -> Tensor:
    if len(counts) < x.rank:
        raise Error(f"it needs a count for each of {x.rank} dims")
    x = x.unsqueeze(*range(len(counts) - x.rank))
    pairs = list(zip(counts, x.shape, strict=True))
    tiles = expand(x.unsqueeze(*range(0, 2 * x.rank, 2)), [size for pair in pairs for size in pair])
    return tiles.reshape([count * size for count, size in pairs])


@aten("tile")
def tile(x: Tensor, counts: Shape) -> Tensor:
    return repeat(x, [*[1] * (x.rank - len(counts)), *counts])


def repeated(x: Tensor, counts: Mapping[int, Size]) -> Tensor:
    """Each element several times in a row, along each of the given dims."""
    groups = [[size, counts[dim]] if dim in counts else [size] for dim, size in enumerate(x.shape)]
    single = x.unsqueeze(*(dim + 1 + i for i, dim in enumerate(sorted(counts))))
    return expand(single, [size for group in groups for size in group]).reshape(list(map(scalars.product, groups)))


@aten("repeat_interleave.self_int")
def repeat_interleave(x: Tensor, count: Size, dim: Axis | None = None, *_: object) -> Tensor:
    return repeated(ravel(x), {0: count}) if dim is None else repeated(x, {dim: count})


@aten("meshgrid", "meshgrid.indexing")
def meshgrid(vectors: list[Tensor], indexing: str = "ij") -> list[Tensor]:
    order = [1, 0, *range(2, len(vectors))] if indexing == "xy" and len(vectors) > 1 else list(range(len(vectors)))
    shape = [vectors[position].count() for position in order]
    return [ravel(vector).along(dim, shape) for vector, dim in zip(vectors, order, strict=True)]


@aten("diagonal", "linalg_diagonal")
def diagonal(x: Tensor, offset: int, rows: Axis, columns: Axis) -> Tensor:
    if rows == columns:
        raise Error("it needs two different dims")
    starts = {rows: max(-offset, 0), columns: max(offset, 0)}
    length = maximum(minimum(*(x.shape[dim] - start for dim, start in starts.items())), 0)
    for dim, start in starts.items():
        x = x.slice(dim, minimum(start, x.shape[dim]), length)
    others = [dim for dim in range(x.rank) if dim not in starts]
    subscripts = [others.index(dim) if dim in others else len(others) for dim in range(x.rank)]
    return x.reindex([*(x.shape[dim] for dim in others), length], subscripts)


@aten("diag_embed")
def embed_diagonal(x: Tensor, offset: int, rows: NewAxis, columns: NewAxis) -> Tensor:
    line = x.pad([max(-offset, 0)], [max(offset, 0)]).unsqueeze(x.rank)
    square = line.expand(line.shape_with(x.rank, line.shape[-2]))
    matrices = where((square.positions(x.rank) - square.positions(x.rank - 1)).eq(offset), square, False)
    return move_dims(matrices, [x.rank - 1, x.rank], [rows, columns])


@aten("diag")
def diag(x: Tensor, offset: int = 0) -> Tensor:
    if x.rank not in (1, 2):
        raise Error(f"it needs a vector or a matrix, not {x}")
    return embed_diagonal(x, offset, 0, 1) if x.rank == 1 else diagonal(x, offset, 0, 1)


@aten("diagflat")
def diagonal_matrix(x: Tensor, offset: int = 0) -> Tensor:
    return diag(ravel(x), offset)


@aten("diagonal_scatter")
def diagonal_scatter(x: Tensor, line: Tensor, offset: int, rows: Axis, columns: Axis) -> Tensor:
    line, row = line.to(x.dtype).expand(diagonal(x, offset, rows, columns).shape), x.positions(rows)
    is_on = (x.positions(columns) - row).eq(offset)
    others = [x.positions(dim) for dim in range(x.rank) if dim not in (rows, columns)]
    return where(is_on, line.pad([1], [0]).gather([*others, where(is_on, row + (1 + min(offset, 0)), 0)]), x)


@aten("kron")
def kronecker(a: Tensor, b: Tensor) -> Tensor:
    rank = max(a.rank, b.rank)
    a, b = (x.unsqueeze(*range(rank - x.rank)) for x in (a, b))
    blocks = a.unsqueeze(*range(1, 2 * rank, 2)) * b.unsqueeze(*range(0, 2 * rank, 2))
    return blocks.reshape([outer * inner for outer, inner in zip(a.shape, b.shape, strict=True)])


@aten("unfold")
def unfold(x: Tensor, dim: Axis, size: int, step: int) -> Tensor:
    if not x.rank:
        return ravel(x).slice(0, 0, min(size, 1))
    require(step, "gt", 0, "its step must be positive")
    require(size, "ge", 0, "a size cannot be negative")
    require(size, "le", x.shape[dim], f"the window must fit in dim {dim}")
    sliding = AffineExpr.dim(dim) * step + AffineExpr.dim(x.rank)
    shape = [*x.shape_with(dim, (x.shape[dim] - size) // step + 1), size]
    return x.reindex(shape, [sliding if other == dim else other for other in range(x.rank)])


@aten("channel_shuffle")
def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    return transpose(unflatten(x, 1, [groups, x.shape[1] // groups]), 1, 2).reshape(x.shape)


def _channel_blocks(x: Tensor, tail: int) -> tuple[Shape, list[int]]:
    if x.rank < tail:
        raise Error(f"it needs at least {tail} dims, not {x.rank}")
    return x.shape[: x.rank - tail], list(range(x.rank - tail))


@aten("pixel_shuffle")
def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    (batch, dims), (channels, height, width) = _channel_blocks(x, 3), x.shape[-3:]
    channels //= factor * factor
    blocks = view(x, [*batch, channels, factor, factor, height, width])
    blocks = blocks.permute([*dims, *(len(dims) + dim for dim in (0, 3, 1, 4, 2))])
    return blocks.reshape([*batch, channels, height * factor, width * factor])


@aten("pixel_unshuffle")
def pixel_unshuffle(x: Tensor, factor: int) -> Tensor:
    (batch, dims), (channels, height, width) = _channel_blocks(x, 3), x.shape[-3:]
    height, width = height // factor, width // factor
    blocks = view(x, [*batch, channels, height, factor, width, factor])
    blocks = blocks.permute([*dims, *(len(dims) + dim for dim in (0, 2, 4, 1, 3))])
    return blocks.reshape([*batch, channels * (factor * factor), height, width])
