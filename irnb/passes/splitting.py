"""Gives threads a share of reductions that have too few results to share out."""

from __future__ import annotations

from collections import Counter

from irnb.dialects import linalg, structured
from irnb.ir import AffineExpr, AffineMap, Builder, Op, Value
from irnb.ir.types import static_product
from irnb.passes.expansion import split_loops
from irnb.passes.host import is_loose
from irnb.passes.linalg_rules import copy_body
from irnb.passes.loops.reductions import combiners_of, identity_of
from irnb.rewrite import Patterns, register_pass

_LEAST_WORK, _FEWEST_RESULTS, _MOST_PARTS = 1 << 18, 4, 1024
_patterns = Patterns()


@_patterns.on("linalg.generic")
def split_reduction(op: Op, build: Builder) -> Op | list[Value] | None:
    shape, loops = structured.loop_shape(op), structured.reduction_loops(op)
    if not is_loose(op) or not loops or len(op.results) > 1 or not (combiners := combiners_of(op)):
        return None
    if (
        (static_product(shape) or 0) < _LEAST_WORK
        or (op.type.size or _FEWEST_RESULTS) >= _FEWEST_RESULTS
        or op.type.element.width < 32
    ):
        return None
    (*reads, written), outer = op.indexing_maps, loops[0]
    size = shape[outer] or 0
    if size > _MOST_PARTS or len(loops) == 1:
        parts = next((count for count in (32, *range(64, _FEWEST_RESULTS - 1, -1)) if size % count == 0), None)
        operand = next(i for i, map in enumerate(reads) if outer in map.positions)
        return (
            split_loops(build, op, operand, {reads[operand].positions.index(outer): [parts, size // parts]})
            if parts
            else None
        )
    start = linalg.fill(
        build, build.constant(identity_of(combiners[0], op.type.element), op.type.element), [size, *op.type.shape]
    )
    maps = [*reads, AffineMap.of(len(shape), [AffineExpr.dim(outer), *written.results])]
    partial = linalg.generic(build, op.inputs, [start], maps, lambda inner, values: copy_body(inner, op, values)).result
    maps = [AffineMap.identity(op.type.rank + 1), AffineMap.projection(op.type.rank + 1, range(1, op.type.rank + 1))]
    return linalg.generic(
        build, [partial], op.outputs, maps, lambda inner, values: [inner.value(combiners[0], *values)]
    )


@register_pass("iree-dispatch-creation-split-reduction-ops")
def split_reductions(root: Op) -> Counter[str]:
    """Turns a long reduction with few results into partial ones, which threads can share, and a short one of those."""
    return _patterns.apply(root, tidy=False)
