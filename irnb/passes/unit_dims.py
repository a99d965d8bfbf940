"""Removes loops and operand dims of size 1, which hide that two ops have the same loops."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from irnb.dialects import linalg, reshapes, sizes, structured, tensor
from irnb.dialects.directives import mixed
from irnb.dialects.structured import STRUCTURES
from irnb.ir import AffineExpr, AffineMap, Builder, Op, ShapedType, Type, Value
from irnb.ir.types import shape_of
from irnb.passes import canonicalize
from irnb.passes.host import is_loose, on_host
from irnb.passes.linalg_rules import keep_names, loops_through, take_body
from irnb.rewrite import Patterns, register_pass

patterns = Patterns(canonicalize.patterns)
_ZERO = AffineExpr.of(0)


class _Plan(NamedTuple):
    """How an op loses its unit dims. The lists have an entry for each operand."""

    old_loops: AffineMap  # from the new ones
    maps: list[AffineMap]
    dropped: list[list[int]]
    bared: list[dict[int, int]]  # each dim that was indexed by a sum and now is by one loop, with that loop


@lru_cache(maxsize=4096)  # layers repeat them
def _plan(maps: tuple[AffineMap, ...], *types: Type) -> _Plan | None:
    if not any(1 in shape_of(type) for type in types):
        return None
    shape = structured.static_loops(maps, *types)
    kept = [loop for loop, size in enumerate(shape) if size != 1]
    old_loops = AffineMap.of(len(kept), (AffineExpr.dim(kept.index(d)) if d in kept else 0 for d in range(len(shape))))
    plan = _Plan(old_loops, [], [], [])
    for type, map in zip(types, maps, strict=True):
        exprs = map.compose(old_loops).results
        is_unit = [size == 1 or loop is not None for size, loop in zip(shape_of(type), map.positions, strict=True)]
        plan.dropped.append(dims := [dim for dim, expr in enumerate(exprs) if expr is _ZERO and is_unit[dim]])
        plan.maps.append(AffineMap.of(len(kept), (expr for dim, expr in enumerate(exprs) if dim not in dims)))
        # A sum that has become a bare loop would claim the loop's size, though the dim may be longer.
        plan.bared.append(
            {dim: kept[expr.value] for dim, expr in enumerate(exprs) if expr.kind == "d" and map.positions[dim] is None}
        )
    return plan if any(plan.dropped) else None


@patterns.on(*(name for name in STRUCTURES if name != "linalg.fill"))
def drop_unit_dims(op: Op, build: Builder) -> list[Value] | None:
    plan = _plan(tuple(structured.indexing_maps(op)), *[value.type for value in op.operands])
    if plan is None or not is_loose(op):
        return None
    operands = [
        without_dims(build, _trimmed(build, op, value, bared), dims)
        for value, bared, dims in zip(op.operands, plan.bared, plan.dropped, strict=True)
    ]
    count, body = len(op.inputs), take_body(op, loops_through(plan.old_loops))
    new = linalg.generic_with(build, operands[:count], operands[count:], plan.maps, body)
    keep_names(new, op)
    return [
        _with_dims(build, result, dims, old)
        for result, dims, old in zip(new.results, plan.dropped[count:], op.results, strict=True)
    ]


@patterns.on("tensor.pad")
def pad_without_unit_dims(op: Op, build: Builder) -> Value | None:
    """No reshape then stands between a pad and what computes its source."""
    low, high, padding = mixed(op, "low"), mixed(op, "high"), tensor.uniform_padding(op)
    dims = [dim for dim, size in enumerate(op.source.type.shape) if (size, low[dim], high[dim]) == (1, 0, 0)]
    if not dims or not padding or not on_host(op):
        return None
    low, high = ([size for dim, size in enumerate(side) if dim not in dims] for side in (low, high))
    return _with_dims(
        build, tensor.pad(build, without_dims(build, op.source, dims), low, high, padding), dims, op.result
    )


def _trimmed(build: Builder, op: Op, value: Value, loops: dict[int, int]) -> Value:
    """The part of an operand that some of its dims' loops reach."""
    if not loops:
        return value
    counts = structured.loop_sizes(build, op)
    extents = [counts[loops[dim]] if dim in loops else size for dim, size in enumerate(sizes.sizes_of(build, value))]
    return tensor.extract_slice(build, value, [0] * len(extents), extents)


def without_dims(build: Builder, value: Value, dims: list[int]) -> Value:
    """Collapses away dims that are known to have size 1."""
    if not dims:
        return value
    type, groups = _unit_form(value.type, *dims)
    return tensor.collapse(build, tensor.cast(build, value, type), groups)


@lru_cache(maxsize=4096)
def _unit_form(type: ShapedType, *dims: int) -> tuple[ShapedType, tensor.Groups]:
    """The type with these dims of size 1, and the groups that merge them into their neighbours."""
    shape = [1 if dim in dims else size for dim, size in enumerate(type.shape)]
    return type.with_shape(shape), tuple(map(tuple, reshapes.unit_groups(shape, dims)))


def _with_dims(build: Builder, value: Value, dims: list[int], like: Value) -> Value:
    shape = sizes.sizes_of(build, value)
    for dim in dims:
        shape.insert(dim, 1)
    return tensor.cast(build, tensor.expand(build, value, _unit_form(like.type, *dims)[1], shape), like.type)


@register_pass("linalg-fold-unit-extent-dims")
def fold_unit_extent_dims(root: Op) -> Counter[str]:
    """Removes dims of size 1 from structured ops, and merges the reshapes that this leaves between them."""
    return patterns.apply(root)
