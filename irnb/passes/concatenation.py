"""Concatenation and padding: seen through where that lets index tensors fuse, and otherwise made insertions."""

from __future__ import annotations

import math
from collections import Counter

from irnb.dialects import linalg, sizes, structured, tensor
from irnb.dialects.directives import Size, mixed
from irnb.dialects.linalg_ext import SCATTERS
from irnb.dialects.sizes import sizes_of
from irnb.ir import AffineMap, Builder, Op, Value
from irnb.passes import canonicalize
from irnb.passes.generalize import generate
from irnb.passes.host import VIEWS, on_host
from irnb.passes.unit_dims import without_dims
from irnb.rewrite import Patterns, register_pass

_MOST_STACKED = 8  # every piece is computed for every element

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


@_lowering.on("tensor.pad")
def pad_to_insertion(op: Op, build: Builder) -> Value:
    return _insert(build, op.source, generate(build, op.body, tensor.empty_like(build, op.result)), mixed(op, "low"))


@register_pass("irnb-decompose-concat-and-pad")
def decompose_concat_and_pad(root: Op) -> Counter[str]:
    """Turns concatenation and padding into insertions, so that producers write straight into place."""
    return _lowering.apply(root)
