"""Moves reshapes out from between ops that could fuse, by splitting the ops' loops to match the finer shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise

from irnb.dialects import linalg, reshapes, sizes, structured, tensor
from irnb.dialects.directives import Size
from irnb.dialects.linalg_ext import Scatter
from irnb.dialects.sizes import sizes_of
from irnb.dialects.structured import indexing_maps
from irnb.ir import AffineExpr, AffineMap, Builder, Op, ShapedType, Value
from irnb.passes import concatenation, unit_dims
from irnb.passes.fusion import fold_into_map, only_rearranges
from irnb.passes.host import VIEWS, behind_views, is_loose, on_host
from irnb.passes.linalg_rules import copy_body, keep_names, take_body
from irnb.rewrite import Patterns, register_pass

_patterns = Patterns(unit_dims.patterns, concatenation.raising)
Splits = dict[int, list[Size]]  # for a dim or loop, the sizes that it splits into


def _splits(build: Builder, reshape: Op) -> Splits:
    """How a reshape splits the dims of its lower-rank side, apart from adding unit dims."""
    fine = reshape.result if reshape.name == "tensor.expand_shape" else reshape.source
    groups = ([dim for dim in group if fine.type.shape[dim] != 1] for group in reshape.reassociation)
    return {dim: [sizes.size_of(build, fine, d) for d in group] for dim, group in enumerate(groups) if len(group) > 1}


def _groups(count: int, splits: Splits) -> list[range]:
    ends = accumulate((len(splits.get(dim, [1])) for dim in range(count)), initial=0)
    return [range(*bounds) for bounds in pairwise(ends)]


def _split_value(build: Builder, value: Value, splits: Splits) -> Value:
    if not splits:
        return value
    shape = [size for dim, whole in enumerate(sizes_of(build, value)) for size in splits.get(dim, [whole])]
    return tensor.expand(build, value, _groups(value.type.rank, splits), shape)


def split_loops(build: Builder, op: Op, operand: int, splits: Splits) -> list[Value] | None:
    """The op with its loops split as one operand's dims are. Its results keep the finer shape. The old op must go."""
    maps = indexing_maps(op)
    positions = maps[operand].positions
    in_sums = {loop for map in maps for expr in map.results if expr.position is None for loop in expr.dims()}
    if not splits or not maps[operand].is_projection or any(positions[dim] in in_sums for dim in splits):
        return None
    by_loop: Splits = {loop: splits[dim] for dim, loop in enumerate(positions) if dim in splits and loop is not None}
    groups = _groups(maps[0].dim_count, by_loop)
    firsts = [AffineExpr.dim(group[0]) for group in groups]

    def split_expr(expr: AffineExpr) -> Sequence[AffineExpr]:
        return [expr.evaluate(firsts)] if expr.position is None else list(map(AffineExpr.dim, groups[expr.position]))

    def old_loop(inner: Builder, loop: int) -> Size:
        position: Size = linalg.loop_index(inner, groups[loop][0])
        for new, size in zip(groups[loop][1:], by_loop.get(loop, [])[1:], strict=True):
            position = sizes.add(inner, sizes.multiply(inner, position, size), linalg.loop_index(inner, new))
        return position

    operands = [
        _split_value(build, value, {dim: by_loop[loop] for dim, loop in enumerate(map.positions) if loop in by_loop})
        for value, map in zip(op.operands, maps, strict=True)
    ]
    new_maps = [AffineMap.of(groups[-1].stop, (e for expr in map.results for e in split_expr(expr))) for map in maps]
    inputs, outputs = operands[: len(op.inputs)], operands[len(op.inputs) :]
    new = linalg.generic_with(build, inputs, outputs, new_maps, take_body(op, old_loop))
    keep_names(new, op)
    return new.results


@_patterns.on("tensor.expand_shape")
def bubble_up_expansion(op: Op, build: Builder) -> Value | None:
    """A producer computes the finer shape directly, if the expansion's user could then fuse with it."""
    producer = op.source.op
    if not producer or not is_loose(producer) or len(producer.results) > 1 or len(op.source.uses) > 1:
        return None
    if producer.block is not op.block or not any(_fuses_with_producers(user) for user in op.result.uses):
        return None
    results = split_loops(build, producer, len(producer.inputs), _splits(build, op))
    if results is None:
        return None
    return tensor.cast(build, reshapes.reshape(build, results[0], sizes_of(build, op.result)), op.type)


def _fuses_with_producers(op: Op) -> bool:
    return op.name == "iree_linalg_ext.scatter" or (structured.is_structured(op) and not structured.as_contraction(op))


def _is_broadcast(op: Op | None) -> bool:
    return op is not None and is_loose(op) and only_rearranges(op) and not indexing_maps(op)[0].is_permutation


@_patterns.on(*structured.STRUCTURES)
def sink_collapse(op: Op, build: Builder) -> list[Value] | None:
    """An op that reads a collapsed result works on the finer shape, and its own result is collapsed."""
    for i, value in enumerate(op.inputs):
        if not (collapse := value.defined_by("tensor.collapse_shape")) or not is_loose(op):
            continue
        maps, producer = indexing_maps(op), behind_views(value).op
        if structured.as_contraction(op):  # it takes in only a broadcast, such as of the keys that heads share
            could_fuse = _is_broadcast(producer)
        else:
            could_fuse = op.name == "linalg.generic" and is_loose(producer) and maps[i].is_permutation
        if not could_fuse:
            continue
        splits = _splits(build, collapse)
        if results := split_loops(build, op, i, splits):
            loops = {maps[i].positions[dim]: split for dim, split in splits.items()}
            return [
                _merge_value(
                    build, new, old, {dim: loops[loop] for dim, loop in enumerate(map.positions) if loop in loops}
                )
                for new, old, map in zip(results, op.results, structured.output_maps(op), strict=True)
            ]
    return None


@_patterns.on("linalg.generic")
def compute_before_broadcasting(op: Op, build: Builder) -> Op | None:
    """An elementwise op on the way to a contraction skips the loops that its inputs do not vary along."""
    *reads, written = op.indexing_maps
    if any(map.is_permutation for map in reads) or len(op.results) != 1:
        return None
    if not is_loose(op) or not structured.is_elementwise(op) or only_rearranges(op):
        return None
    varying = [loop for loop in written.positions if any(loop in map.dims for map in reads)]
    users = [inner for user in op.result.uses for inner in (user.result.uses if user.name in VIEWS else [user])]
    if len(varying) in (0, op.type.rank) or not all(map(structured.as_contraction, users)) or not op.is_pure:
        return None
    if op.body.arguments[-1].uses or any(inner.name == "linalg.index" for inner in op.walk()):
        return None
    loops = AffineMap.of(
        len(varying), (AffineExpr.dim(varying.index(d)) if d in varying else 0 for d in range(op.type.rank))
    )
    kept = AffineMap.projection(op.type.rank, (loop or 0 for loop in varying))
    small = tensor.empty(build, kept.evaluate(structured.loop_sizes(build, op)), op.type.element)
    maps = [*(map.compose(loops) for map in reads), AffineMap.identity(len(varying))]
    value = linalg.generic(build, op.inputs, [small], maps, lambda inner, values: copy_body(inner, op, values)).result
    return linalg.generic(build, [value], op.outputs, [kept, written], lambda _, values: values[:1])


_patterns.on(*structured.STRUCTURES)(fold_into_map)


def _merge_value(build: Builder, value: Value, like: Value, splits: Splits) -> Value:
    assert isinstance(like.type, ShapedType)
    return tensor.cast(build, tensor.collapse(build, value, _groups(like.type.rank, splits)), like.type)


@_patterns.on("iree_linalg_ext.scatter")
def split_scatter_batch(op: Op, build: Builder) -> bool | None:
    """A scatter of a flattened tensor loops over its real dims, where indices need no division to be computed."""
    scatter = Scatter.of(op)
    collapse = scatter.updates.defined_by("tensor.collapse_shape")
    if not collapse or not op.results or not on_host(op) or not is_loose(behind_views(scatter.indices).op):
        return None
    splits = {dim: split for dim, split in _splits(build, collapse).items() if dim < scatter.batch_rank}
    if not splits:
        return None
    op.set_groups(inputs=[_split_value(build, value, splits) for value in op.inputs])
    return True


@register_pass("iree-dispatch-creation-bubble-up-expand-shapes")
def bubble_up_expand_shapes(root: Op) -> Counter[str]:
    """Moves reshapes out from between ops that could fuse, by splitting those ops' loops."""
    return _patterns.apply(root)
