"""Concatenation and padding: seen through where that lets index tensors fuse, and otherwise made insertions."""

from __future__ import annotations

import math
from collections import Counter
from functools import partial
from itertools import accumulate, islice

from irnb.dialects import linalg, sizes, structured, tensor
from irnb.dialects.arith import DIVISIONS
from irnb.dialects.directives import Size, mixed
from irnb.dialects.elementwise import is_elementwise
from irnb.dialects.linalg_ext import SCATTERS
from irnb.dialects.sizes import sizes_of
from irnb.ir import AffineMap, Builder, Op, Value
from irnb.passes import canonicalize
from irnb.passes.generalize import generate
from irnb.passes.host import VIEWS, is_loose, on_host
from irnb.passes.linalg_rules import copy_body, uniform_value
from irnb.passes.unit_dims import without_dims
from irnb.rewrite import Patterns, register_pass

# Every piece is computed for every element.
_MOST_STACKED, _MOST_SELECTED, _MOST_OPS_PER_PIECE = 8, 4, 4

raising = Patterns()


def _makes_indices(op: Op, piece_count: int) -> bool:
    """Whether an op joins a few pieces into a scatter's indices, which the scatter can then compute as it goes."""
    value = op.result
    while len(value.uses) == 1 and 1 < piece_count <= _MOST_STACKED:
        (user,) = value.uses
        if user.name in SCATTERS:
            return value is user.inputs[1]
        if len(user.results) != 1 or not (user.name in VIEWS or structured.is_elementwise(user)):
            break
        value = user.result
    return False


@raising.on("tensor.insert_slice")
def insertions_to_concat(op: Op, build: Builder) -> Value | None:
    """Insertions that fill a tensor from end to end along its first dim are a concatenation."""
    if op.type.size is None or not op.type.rank or not on_host(op):
        return None
    pieces: list[Value] = []
    end, insertion = op.type.shape[0], op
    while end and len(pieces) <= _MOST_STACKED:
        piece = insertion.source.type
        if piece.size is None or piece.rank != op.type.rank or piece.shape[1:] != op.type.shape[1:]:
            return None
        end -= piece.shape[0]
        if tensor.slice_of(insertion)[::2] != ([end] + [0] * (piece.rank - 1), [1] * piece.rank):
            return None
        pieces.insert(0, insertion.source)
        if end and not (insertion := insertion.dest.defined_by("tensor.insert_slice")):
            return None
    return tensor.concat(build, pieces, 0) if _makes_indices(op, len(pieces)) else None


@raising.on("tensor.expand_shape")
def expand_pieces(op: Op, build: Builder) -> Value | None:
    """An expansion that splits a concatenation where its pieces meet applies to each piece."""
    concat = op.source.defined_by("tensor.concat")
    if not concat or op.type.size is None or not _makes_indices(op, len(concat.inputs)):
        return None
    outer, *inner = op.reassociation[concat.dim]
    step = math.prod(op.type.shape[dim] for dim in inner)
    if any(piece.type.shape[concat.dim] != step for piece in concat.inputs):
        return None
    shape = [1 if dim == outer else size for dim, size in enumerate(op.type.shape)]
    return tensor.concat(
        build, [tensor.expand(build, piece, op.reassociation, shape) for piece in concat.inputs], outer
    )


@raising.on("tensor.concat")
def stack_by_selecting(op: Op, build: Builder) -> Op | None:
    """Stacking index tensors is an elementwise choice between them, which fuses."""
    if (
        any(piece.type.shape[op.dim] != 1 for piece in op.inputs)
        or not _makes_indices(op, len(op.inputs))
        or not on_host(op)
    ):
        return None

    def choose(inner: Builder, arguments: list[Value]) -> list[Value]:
        position, chosen = linalg.loop_index(inner, op.dim), arguments[-2]
        for i in reversed(range(len(op.inputs) - 1)):
            chosen = inner.value("arith.select", sizes.compare(inner, "eq", position, i), arguments[i], chosen)
        return [chosen]

    rank, pieces = op.type.rank, [without_dims(build, piece, [op.dim]) for piece in op.inputs]
    others = AffineMap.projection(rank, (dim for dim in range(rank) if dim != op.dim))
    maps = [others] * len(pieces) + [AffineMap.identity(rank)]
    return linalg.generic(build, pieces, [tensor.empty_like(build, op.result)], maps, choose)


selecting = Patterns()


def _cheap_producer(piece: Value) -> Op | None:
    """An elementwise op that only makes this piece, and that may as well run on padding too."""
    op = piece.op
    if (
        op is None
        or not is_loose(op)
        or len(op.results) > 1
        or len(piece.uses) > 1
        or not structured.is_elementwise(op)
    ):
        return None
    *maps, output = structured.indexing_maps(op)
    body = structured.body(op)
    is_plain = all(is_elementwise(inner) and inner.name not in DIVISIONS for inner in body.ops[:-1])
    is_aligned = output.is_identity and all(e.kind in "cd" for map in maps for e in map.results)
    is_cheap = len(body.ops) <= _MOST_OPS_PER_PIECE and not body.arguments[-1].uses
    return op if is_plain and is_aligned and is_cheap and all(map(_is_stored, op.inputs)) else None


def _is_stored(value: Value) -> bool:
    """Whether it is in memory anyway, so that no producer could write it straight into a concatenation."""
    while (view := value.defined_by(*VIEWS)) and len(value.uses) == 1:
        value = view.source
    return not is_loose(value.op) or len(value.uses) > 1 or value.defined_by("linalg.fill") is not None


@selecting.on("tensor.concat")
def concat_by_selecting(op: Op, build: Builder) -> Op | None:
    """Pieces that would each need a copy are padded to the full size and chosen from, which fuses with readers."""
    producers = list(map(_cheap_producer, op.inputs))
    if not 1 < len(op.inputs) <= _MOST_SELECTED or not on_host(op) or _makes_indices(op, len(op.inputs)):
        return None
    if not all(producer or _is_stored(piece) for producer, piece in zip(producers, op.inputs, strict=True)):
        return None
    whole, total = AffineMap.identity(op.type.rank), sizes.size_of(build, op.result, op.dim)
    ends = list(accumulate((sizes.size_of(build, piece, op.dim) for piece in op.inputs), partial(sizes.add, build)))
    inputs, maps = [], []
    for producer, piece, start, end in zip(producers, op.inputs, [0, *ends], ends, strict=False):
        operands = (
            zip(producer.inputs, structured.indexing_maps(producer), strict=False) if producer else [(piece, whole)]
        )
        for value, read in operands:
            low, high = (
                [size if loop == op.dim else 0 for loop in read.positions]
                for size in (start, sizes.subtract(build, total, end))
            )
            is_along = op.dim in read.positions
            inputs.append(
                tensor.pad(build, value, low, high, build.constant(0, value.type.element)) if is_along else value
            )
            maps.append(read)

    def choose(inner: Builder, arguments: list[Value]) -> list[Value]:
        given, position = iter(arguments), linalg.loop_index(inner, op.dim)
        *firsts, chosen = (
            copy_body(inner, producer, [*islice(given, len(producer.inputs)), arguments[-1]])[0]
            if producer
            else next(given)
            for producer in producers
        )
        for element, end in reversed(list(zip(firsts, ends, strict=False))):
            chosen = inner.value("arith.select", sizes.compare(inner, "slt", position, end), element, chosen)
        return [chosen]

    return linalg.generic(build, inputs, [tensor.empty_like(build, op.result)], [*maps, whole], choose)


@register_pass("irnb-select-concatenated-pieces")
def select_concatenated_pieces(root: Op) -> Counter[str]:
    """Turns a concatenation of tensors that are in memory anyway into an elementwise choice between them."""
    return selecting.apply(root, tidy=False)


_lowering = Patterns(canonicalize.patterns)


def _insert(build: Builder, piece: Value, dest: Value, offsets: list[Size]) -> Value:
    shape = sizes_of(build, piece)
    return tensor.insert_slice(
        build, tensor.cast(build, piece, piece.type.with_shape(sizes.as_shape(shape))), dest, offsets, shape
    )


@_lowering.on("tensor.concat")
def concat_to_insertions(op: Op, build: Builder) -> Value:
    result = tensor.empty_like(build, op.result)
    offsets: list[Size] = [0] * op.type.rank
    for piece in op.inputs:
        result = _insert(build, piece, result, offsets)
        offsets[op.dim] = sizes.add(build, offsets[op.dim], sizes.size_of(build, piece, op.dim))
    return result


@_lowering.on("tensor.insert_slice")
def insertion_to_pad(op: Op, build: Builder) -> Value | None:
    """A tensor that is put into a filled one is padded, and then need not be copied at all."""
    padding, (low, extents, strides) = uniform_value(build, op.dest), tensor.slice_of(op)
    if not padding or set(strides) != {1} or op.source.type.rank != op.type.rank or not on_host(op):
        return None
    if any(user.name == "tensor.insert_slice" or user.name in SCATTERS for user in op.result.uses):
        return None
    ends = map(partial(sizes.add, build), low, extents)
    high = list(map(partial(sizes.subtract, build), sizes_of(build, op.dest), ends))
    return tensor.cast(build, tensor.pad(build, op.source, low, high, padding), op.type)


@_lowering.on("tensor.pad")
def pad_to_insertion(op: Op, build: Builder) -> Value | None:
    """A pad with one value stays, since kernels read it in place."""
    if tensor.uniform_padding(op):
        return None
    return _insert(build, op.source, generate(build, op.body, tensor.empty_like(build, op.result)), mixed(op, "low"))


@register_pass("irnb-decompose-concat-and-pad")
def decompose_concat_and_pad(root: Op) -> Counter[str]:
    """Turns concatenation and computed padding into insertions, so that producers write straight into place."""
    return _lowering.apply(root)
