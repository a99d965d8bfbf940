"""Ops that rearrange elements without looking at them: reshapes, transposes, slices, joins and padding."""

from __future__ import annotations

from itertools import accumulate

from irnb.aten import scalars
from irnb.aten.registry import Axis, NewAxis, Order, aten, axis
from irnb.aten.scalars import Scalar, Shape, Size, Symbol, agreed, maximum, minimum, require
from irnb.aten.tensor import Tensor, broadcast, concat, iota, result_type, where
from irnb.ir import AffineExpr, Error, Op, TensorType
from irnb.ir.types import i1

_END = 2**62  # exporters write the end of a dim as a huge number


def _declared_size(declared: TensorType | None, rank: int, dim: int) -> int | None:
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


@aten("view", "reshape", "_unsafe_view", "_reshape_alias")
def view(x: Tensor, shape: Shape, *_: object, declared: TensorType | None = None) -> Tensor:
    return x.reshape(_fitted(x.shape, shape, [_declared_size(declared, len(shape), dim) for dim in range(len(shape))]))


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


@aten("unflatten.int")
def unflatten(x: Tensor, dim: Axis, sizes: Shape, *, declared: TensorType | None = None) -> Tensor:
    hints = [_declared_size(declared, x.rank + len(sizes) - 1, dim + i) for i in range(len(sizes))]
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


@aten("movedim.int")
def move_dim(x: Tensor, source: Axis, target: Axis) -> Tensor:
    others = [dim for dim in range(x.rank) if dim != source]
    return x.permute([*others[:target], source, *others[target:]]) if x.rank else x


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


@aten("repeat_interleave.self_int")
def repeat_interleave(x: Tensor, count: Size, dim: Axis | None = None, *_: object) -> Tensor:
    x, dim = (ravel(x), 0) if dim is None else (x, dim)
    single = x.unsqueeze(dim + 1)
    return flatten(expand(single, single.shape_with(dim + 1, count)), dim, dim + 1)


@aten("meshgrid", "meshgrid.indexing")
def meshgrid(vectors: list[Tensor], indexing: str = "ij") -> list[Tensor]:
    order = [1, 0, *range(2, len(vectors))] if indexing == "xy" and len(vectors) > 1 else list(range(len(vectors)))
    shape = [vectors[position].count() for position in order]
    return [ravel(vector).along(dim, shape) for vector, dim in zip(vectors, order, strict=True)]


@aten("diagonal")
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


@aten("unfold")
def unfold(x: Tensor, dim: Axis, size: int, step: int) -> Tensor:
    require(step, "gt", 0, "its step must be positive")
    require(size, "ge", 0, "a size cannot be negative")
    require(size, "le", x.shape[dim], f"the window must fit in dim {dim}")
    sliding = AffineExpr.dim(dim) * step + AffineExpr.dim(x.rank)
    shape = [*x.shape_with(dim, (x.shape[dim] - size) // step + 1), size]
    return x.reindex(shape, [sliding if other == dim else other for other in range(x.rank)])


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


def _span(size: Size, start: Size | None, end: Size | None, step: Size) -> tuple[Size, Size]:
    """The start and length of a Python slice."""

    def clamped(position: Size) -> Size:
        if isinstance(position, int) and abs(position) >= _END:
            return size if position > 0 else 0
        if isinstance(position, int) and position < 0:
            return maximum(size + position, 0)
        return minimum(maximum(scalars.wrapped(position, size), 0), size)

    require(step, "gt", 0, "its step must be positive")
    first, last = clamped(0 if start is None else start), clamped(_END if end is None else end)
    return first, scalars.ceil_divide(maximum(last - first, 0), step)


@aten("slice.Tensor")
def slice_dim(
    x: Tensor, dim: Axis, start: Size | None, end: Size | None, step: Size = 1, *, declared: TensorType | None = None
) -> Tensor:
    first, length = _span(x.shape[dim], start, end, step)
    if isinstance(length, Symbol) and (size := _declared_size(declared, x.rank, dim)) is not None:
        length = agreed(length, size, f"dim {dim} of its result must have the declared size")
    return x.slice(dim, first, length, step)


@aten("slice_scatter")
def slice_scatter(x: Tensor, part: Tensor, dim: Axis, start: Size | None, end: Size | None, step: Size = 1) -> Tensor:
    first, length = _span(x.shape[dim], start, end, step)
    return x.insert(part.expand(x.shape_with(dim, length)), dim, first, step)


def _position(x: Tensor, dim: int, position: Size) -> Size:
    message = f"the index must be within dim {dim}"
    require(position, "lt", x.shape[dim], message)
    require(position := scalars.wrapped(position, x.shape[dim]), "ge", 0, message)
    return position


@aten("select.int")
def select(x: Tensor, dim: Axis, position: Size) -> Tensor:
    return x.slice(dim, _position(x, dim, position), 1).squeeze(dim)


@aten("select_scatter")
def select_scatter(x: Tensor, part: Tensor, dim: Axis, position: Size) -> Tensor:
    return x.insert(part.unsqueeze(dim).expand(x.shape_with(dim, 1)), dim, _position(x, dim, position))


@aten("narrow")
def narrow(x: Tensor, dim: Axis, start: Size, length: Size) -> Tensor:
    start, message = scalars.wrapped(start, x.shape[dim]), f"the piece must be within dim {dim}"
    require(start, "ge", 0, message)
    require(length, "ge", 0, message)
    require(start + length, "le", x.shape[dim], message)
    return x.slice(dim, start, length)


def _piece_count(op: Op, count: Size) -> int:
    """A list's length is static. Where the sizes do not give it, the op that unpacks the list does."""
    if isinstance(count, int):
        return count
    unpacked = next((len(user.results) for user in op.result.uses if user.name == "torch.prim.ListUnpack"), None)
    if unpacked is None:
        raise Error("the number of pieces is dynamic, and no prim.ListUnpack says what it is")
    require(count, "eq", unpacked, "it must give as many pieces as are unpacked")
    return unpacked


@aten("split_with_sizes", "split.sizes", "unsafe_split_with_sizes")
def split_with_sizes(x: Tensor, sizes: Shape, dim: Axis = 0) -> list[Tensor]:
    *starts, total = accumulate(sizes, initial=0)
    require(total, "eq", x.shape[dim], f"the sizes must add up to that of dim {dim}")
    for size in sizes:
        require(size, "ge", 0, "a size cannot be negative")
    return [x.slice(dim, start, size) for start, size in zip(starts, sizes, strict=True)]


@aten("split.Tensor", "unsafe_split.Tensor")
def split(x: Tensor, size: Size, dim: Axis = 0, *, op: Op) -> list[Tensor]:
    whole = _piece_count(op, maximum(scalars.ceil_divide(x.shape[dim], size), 1)) - 1
    return split_with_sizes(x, [*[size] * whole, x.shape[dim] - size * whole], dim)


@aten("chunk")
def chunk(x: Tensor, count: int, dim: Axis = 0, *, op: Op) -> list[Tensor]:
    return [x] * count if x.shape[dim] == 0 else split(x, scalars.ceil_divide(x.shape[dim], count), dim, op=op)


@aten("unbind.int")
def unbind(x: Tensor, dim: Axis = 0, *, op: Op) -> list[Tensor]:
    return [x.slice(dim, position, 1).squeeze(dim) for position in range(_piece_count(op, x.shape[dim]))]


@aten("cat", "concat", "concatenate")
def cat(tensors: list[Tensor], dim: int = 0) -> Tensor:
    dtype = result_type(*tensors)
    pieces = [x for x in tensors if x.shape != (0,)] or tensors[:1]  # an empty vector joins with any shape
    return concat([x.to(dtype) for x in pieces], axis(dim, pieces[0].rank))


@aten("stack")
def stack(tensors: list[Tensor], dim: NewAxis = 0) -> Tensor:
    return concat([x.unsqueeze(dim) for x in tensors], dim)


@aten("diff")
def diff(x: Tensor, order: int, dim: Axis, before: Tensor | None = None, after: Tensor | None = None) -> Tensor:
    x = concat([piece for piece in (before, x, after) if piece is not None], dim) if order else x
    for _ in range(order):
        x = slice_dim(x, dim, 1, None).binary("xor" if x.dtype is i1 else "subtract", slice_dim(x, dim, 0, -1))
    return x


def remapped(x: Tensor, sources: dict[int, Tensor]) -> Tensor:
    """In each of the given dims, a vector says which position of `x` each position of the result takes."""
    shape = [sources[dim].shape[0] if dim in sources else size for dim, size in enumerate(x.shape)]
    vectors = [sources.get(dim) or iota(x.backend, size) for dim, size in enumerate(shape)]
    return x.gather([vector.reindex(shape, [dim]) for dim, vector in enumerate(vectors)])


@aten("flip", "prims.rev")
def flip(x: Tensor, dims: Order) -> Tensor:
    return remapped(x, {dim: (x.shape[dim] - 1) - iota(x.backend, x.shape[dim]) for dim in dims if x.rank})


@aten("roll")
def roll(x: Tensor, shifts: Shape, dims: Order) -> Tensor:
    if not dims:
        return roll(ravel(x), shifts, [0]).reshape(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        moved = shift % maximum(x.shape[dim], 1)
        kept = x.shape[dim] - moved
        x = concat([x.slice(dim, kept, moved), x.slice(dim, 0, kept)], dim).relabel(x.shape)
    return x


def _margins(x: Tensor, amounts: Shape) -> dict[int, tuple[Size, Size]]:
    if len(amounts) % 2 or len(amounts) > 2 * x.rank:
        raise Error(f"it needs two amounts for each of at most {x.rank} dims, not {len(amounts)}")
    return {x.rank - 1 - i: (amounts[2 * i], amounts[2 * i + 1]) for i in range(len(amounts) // 2)[::-1]}


@aten("constant_pad_nd")
def pad_constant(x: Tensor, amounts: Shape, value: Scalar = 0) -> Tensor:
    margins = _margins(x, amounts)
    for dim, (low, high) in margins.items():  # negative amounts cut
        if not (scalars.is_natural(low) and scalars.is_natural(high)):
            x = narrow(x, dim, maximum(-low, 0), x.shape[dim] + minimum(low, 0) + minimum(high, 0))
    lows, highs = ([maximum(margin[side], 0) for margin in margins.values()] for side in (0, 1))
    return x.pad(lows, highs, value)


@aten("pad")
def pad(x: Tensor, amounts: Shape, mode: str = "constant", value: Scalar | None = None) -> Tensor:
    if mode == "constant":
        return pad_constant(x, amounts, 0 if value is None else value)
    sources = {}
    for dim, (low, high) in _margins(x, amounts).items():
        size = x.shape[dim]
        require(size + (low + high), "ge", 0, "a size cannot be negative")
        position = iota(x.backend, size + (low + high)) - low
        if mode == "replicate":
            sources[dim] = position.maximum(0).minimum(size - 1)
        elif mode == "reflect":
            require(maximum(low, high), "lt", size, f"the padding must be less than the size of dim {dim}")
            sources[dim] = where(position < size, position.maximum(-position), (size - 1) * 2 - position)
        elif mode == "circular":
            require(maximum(low, high), "le", size, f"the padding cannot exceed the size of dim {dim}")
            sources[dim] = (position + size).binary("fmod", size)
        else:
            raise Error(f"there is no padding mode '{mode}'")
    return remapped(x, sources)


@aten("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def pad_reflecting(x: Tensor, amounts: Shape) -> Tensor:
    return pad(x, amounts, "reflect")


@aten("replication_pad1d", "replication_pad2d", "replication_pad3d")
def pad_replicating(x: Tensor, amounts: Shape) -> Tensor:
    return pad(x, amounts, "replicate")
