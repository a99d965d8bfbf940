"""Ops that cut, join, turn and pad tensors."""

from __future__ import annotations

from itertools import accumulate, pairwise

from irnb.aten import scalars
from irnb.aten.registry import Dim, NewAxis, Order, aten, axis
from irnb.aten.rules.views import at_least, declared_size, meshgrid, ravel, transpose
from irnb.aten.scalars import Scalar, Shape, Size, Symbol, agreed, maximum, minimum, require
from irnb.aten.tensor import Tensor, concat, iota, result_type, where
from irnb.ir import Error, Op, TensorType
from irnb.ir.types import i1, index

_END = 2**62  # exporters write the end of a dim as a huge number
_MOST_UNROLLED = 1 << 16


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
    x: Tensor, dim: Dim, start: Size | None, end: Size | None, step: Size = 1, *, declared: TensorType | None = None
) -> Tensor:
    first, length = _span(x.shape[dim], start, end, step)
    if isinstance(length, Symbol) and (size := declared_size(declared, x.rank, dim)) is not None:
        length = agreed(length, size, f"dim {dim} of its result must have the declared size")
    return x.slice(dim, first, length, step)


@aten("slice_scatter")
def slice_scatter(x: Tensor, part: Tensor, dim: Dim, start: Size | None, end: Size | None, step: Size = 1) -> Tensor:
    first, length = _span(x.shape[dim], start, end, step)
    return x.insert(part.expand(x.shape_with(dim, length)), dim, first, step)


def _position(x: Tensor, dim: int, position: Size) -> Size:
    message = f"the index must be within dim {dim}"
    if isinstance(position, Symbol) or position >= 0:
        require(position, "lt", x.shape[dim], message)
    if not scalars.is_natural(position):
        require(-position, "le", x.shape[dim], message)
    return scalars.wrapped(position, x.shape[dim])


@aten("select.int")
def select(x: Tensor, dim: Dim, position: Size) -> Tensor:
    return x.slice(dim, _position(x, dim, position), 1).squeeze(dim)


@aten("select_scatter")
def select_scatter(x: Tensor, part: Tensor, dim: Dim, position: Size) -> Tensor:
    return x.insert(part.expand([*x.shape[:dim], *x.shape[dim + 1 :]]).unsqueeze(dim), dim, _position(x, dim, position))


@aten("narrow.Tensor")
def narrow_at(x: Tensor, dim: Dim, start: Tensor, length: Size) -> Tensor:
    return narrow(x, dim, scalars.to(start.item(), index), length)


@aten("narrow")
def narrow(x: Tensor, dim: Dim, start: Size, length: Size) -> Tensor:
    start, message = scalars.wrapped(start, x.shape[dim]), f"the piece must be within dim {dim}"
    require(start, "ge", 0, message)
    require(length, "ge", 0, message)
    require(start + length, "le", x.shape[dim], message)
    return x.slice(dim, start, length)


def unrolled(count: int, things: str) -> int:
    """A number of things that each become ops, or items of a list."""
    if count > _MOST_UNROLLED:
        raise Error(f"irnb unrolls at most {_MOST_UNROLLED:,} {things}, not {count:,}")
    return count


def _piece_count(op: Op, count: Size) -> int:
    """A list's length is static. Where the sizes do not give it, the op that unpacks the list does."""
    if isinstance(count, int):
        return unrolled(count, "pieces")
    unpacked = next((len(user.results) for user in op.result.uses if user.name == "torch.prim.ListUnpack"), None)
    if unpacked is None:
        raise Error("the number of pieces is dynamic, and no prim.ListUnpack says what it is")
    require(count, "eq", unpacked, "it must give as many pieces as are unpacked")
    return unpacked


@aten("split_with_sizes", "split.sizes", "unsafe_split_with_sizes")
def split_with_sizes(x: Tensor, sizes: Shape, dim: Dim = 0) -> list[Tensor]:
    *starts, total = accumulate(sizes, initial=0)
    require(total, "eq", x.shape[dim], f"the sizes must add up to that of dim {dim}")
    for size in sizes:
        require(size, "ge", 0, "a size cannot be negative")
    return [x.slice(dim, start, size) for start, size in zip(starts, sizes, strict=True)]


@aten("split.Tensor", "unsafe_split.Tensor")
def split(x: Tensor, size: Size, dim: Dim = 0, *, op: Op) -> list[Tensor]:
    whole = _piece_count(op, maximum(scalars.ceil_divide(x.shape[dim], size), 1)) - 1
    return split_with_sizes(x, [*[size] * whole, x.shape[dim] - size * whole], dim)


@aten("chunk", "unsafe_chunk")
def chunk(x: Tensor, count: int, dim: Dim = 0, *, op: Op) -> list[Tensor]:
    if x.shape[dim] == 0:
        return [x] * unrolled(count, "pieces")
    return split(x, scalars.ceil_divide(x.shape[dim], count), dim, op=op)


@aten("tensor_split.indices")
def split_at(x: Tensor, cuts: Shape, dim: Dim = 0) -> list[Tensor]:
    return [slice_dim(x, dim, start, end) for start, end in pairwise([None, *cuts, None])]


@aten("tensor_split.sections")
def split_evenly(x: Tensor, count: int, dim: Dim = 0) -> list[Tensor]:
    require(unrolled(count, "pieces"), "gt", 0, "the number of pieces must be positive")
    return split_with_sizes(x, [(x.shape[dim] + (count - 1 - piece)) // count for piece in range(count)], dim)


@aten("unbind.int")
def unbind(x: Tensor, dim: Dim = 0, *, op: Op) -> list[Tensor]:
    return [x.slice(dim, position, 1).squeeze(dim) for position in range(_piece_count(op, x.shape[dim]))]


@aten("cat", "concat", "concatenate", "prims.cat")
def cat(tensors: list[Tensor], dim: int = 0) -> Tensor:
    dtype = result_type(*tensors)
    pieces = [x for x in tensors if x.rank != 1] or tensors
    for x in tensors:
        if x.rank == 1 != pieces[0].rank:
            require(x.shape[0], "eq", 0, "only an empty vector joins with tensors of another rank")
    if not pieces[0].rank:
        raise Error("tensors of rank 0 have no dim to join along")
    return concat([x.to(dtype) for x in pieces], axis(dim, pieces[0].rank))


@aten("stack")
def stack(tensors: list[Tensor], dim: NewAxis = 0) -> Tensor:
    return concat([x.unsqueeze(dim) for x in tensors], dim)


@aten("hstack")
def stack_columns(tensors: list[Tensor]) -> Tensor:
    return cat([at_least(1, x) for x in tensors], int(tensors[0].rank > 1))


@aten("vstack", "row_stack")
def stack_rows(tensors: list[Tensor]) -> Tensor:
    return cat([at_least(2, x) for x in tensors])


@aten("dstack")
def stack_layers(tensors: list[Tensor]) -> Tensor:
    return cat([at_least(3, x) for x in tensors], 2)


@aten("column_stack")
def stack_as_columns(tensors: list[Tensor]) -> Tensor:
    return cat([x.unsqueeze(*range(x.rank, 2)) for x in tensors], 1)


@aten("block_diag")
def block_diagonal(tensors: list[Tensor]) -> Tensor:
    blocks = [at_least(2, x) for x in tensors]
    *starts, width = accumulate((block.shape[1] for block in blocks), initial=0)
    pairs = zip(blocks, starts, strict=True)
    return concat([block.pad([start], [width - start - block.shape[1]]) for block, start in pairs], 0)


@aten("cartesian_prod")
def cartesian_product(vectors: list[Tensor]) -> Tensor:
    return stack(list(map(ravel, meshgrid(vectors))), 1) if len(vectors) > 1 else vectors[0]


@aten("diff")
def diff(x: Tensor, order: int, dim: Dim, before: Tensor | None = None, after: Tensor | None = None) -> Tensor:
    require(order, "ge", 0, "its order cannot be negative")
    x = concat([piece for piece in (before, x, after) if piece is not None], dim) if order else x
    for _ in range(unrolled(order, "differences")):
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


@aten("flipud")
def flip_rows(x: Tensor) -> Tensor:
    return flip(x, [0])


@aten("fliplr")
def flip_columns(x: Tensor) -> Tensor:
    return flip(x, [axis(1, x.rank)])


@aten("rot90")
def rotate(x: Tensor, turns: int, dims: Order) -> Tensor:
    if len(dims) != 2 or dims[0] == dims[1]:
        raise Error("it needs two different dims")
    first, second = dims
    x = flip(x, [[], [second], dims, [first]][turns % 4]) if turns % 4 else x
    return transpose(x, first, second) if turns % 2 else x


@aten("roll")
def roll(x: Tensor, shifts: Shape, dims: Order) -> Tensor:
    if len(shifts) != max(len(dims), 1) or (dims and not x.rank):
        raise Error(f"it cannot shift dims {dims} of {x} by {list(shifts)}")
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
            first = maximum(-low, 0)  # what negative amounts cut does not come round
            period = size - first + minimum(high, 0)
            sources[dim] = (position - first + period).binary("fmod", period) + first
        else:
            raise Error(f"there is no padding mode '{mode}'")
    return remapped(x, sources)


@aten("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def pad_reflecting(x: Tensor, amounts: Shape) -> Tensor:
    return pad(x, amounts, "reflect")


@aten("replication_pad1d", "replication_pad2d", "replication_pad3d")
def pad_replicating(x: Tensor, amounts: Shape) -> Tensor:
    return pad(x, amounts, "replicate")


@aten("_pad_circular")
def pad_wrapping(x: Tensor, amounts: Shape) -> Tensor:
    return pad(x, amounts, "circular")
