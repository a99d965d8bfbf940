"""Gives threads a share of reductions that have too few results to share out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from irnb.dialects import linalg, sizes, structured, tensor
from irnb.dialects.directives import Size
from irnb.ir import AffineExpr, AffineMap, Builder, Op, Value
from irnb.ir.types import static_product
from irnb.passes.expansion import split_loops
from irnb.passes.host import is_loose
from irnb.passes.linalg_rules import copy_body, keep_names
from irnb.passes.loops.contraction import PackedContraction
from irnb.passes.loops.reductions import combiners_of, identity_of
from irnb.passes.loops.vectorization import MOST_LANES
from irnb.rewrite import register_pass

_LEAST_WORK, _FEWEST_RESULTS = 1 << 18, 4
_LEAST_PRODUCTS = 1 << 24
_USUAL_PARTS, _MOST_PARTS, _WORK_OF_A_DYNAMIC_PART = 32, 1024, 1 << 15


@register_pass("iree-dispatch-creation-split-reduction-ops")
def split_reductions(root: Op) -> Counter[str]:
    """Turns a long reduction with few results into partial ones, which threads can share, and a short one of those."""
    found = [op for op in root.walk() if is_loose(op) and _is_one_task(op)]
    for op in found:
        _split(Builder.before(op), op)
    return +Counter(split=len(found))


def _is_one_task(op: Op) -> bool:
    loops, work = structured.reduction_loops(op), static_product(structured.loop_shape(op))
    if not loops or len(op.results) != 1 or not op.type.size or (work is not None and work < _LEAST_WORK):
        return False
    *reads, written = maps = structured.indexing_maps(op)
    # Results that lie side by side in the terms share one vector.
    are_lanes = not structured.as_contraction(op) and all(written.dims >= {*map.positions[-1:]} for map in reads)
    has_few_results = op.type.size < _FEWEST_RESULTS or (are_lanes and op.type.size <= MOST_LANES)
    # A deep product with a small result, as the gradient of a narrow layer's weights is.
    product = PackedContraction.of(op) if (work or 0) >= _LEAST_PRODUCTS else None
    return (
        ((has_few_results and op.name == "linalg.generic") or (product is not None and product.is_one_block))
        and op.type.element.width >= 32
        and all(map.is_projection for map in maps)
        and combiners_of(op) is not None
    )


def _steps_in_a_part(op: Op, outer: int) -> int:
    shape = list(structured.loop_shape(op))
    size, inner = shape.pop(outer), static_product(shape)
    if size is None:
        return max(_WORK_OF_A_DYNAMIC_PART // inner, 1) if inner else 1
    if size <= _MOST_PARTS and len(structured.reduction_loops(op)) > 1:
        return 1
    counts = (_USUAL_PARTS, *range(2 * _USUAL_PARTS, _FEWEST_RESULTS - 1, -1))
    return max(size // next((count for count in counts if size % count == 0), _USUAL_PARTS), 1)


def _split(build: Builder, op: Op) -> None:
    """The parts are equal stretches of the outermost reduction loop. What is left over comes last."""
    outer = structured.reduction_loops(op)[0]
    size, steps = structured.loop_sizes(build, op)[outer], _steps_in_a_part(op, outer)
    parts = sizes.floor_divide(build, size, steps)
    end = sizes.multiply(build, parts, steps)
    maps = structured.indexing_maps(op)
    operand, dim = next((i, map.positions.index(outer)) for i, map in enumerate(maps) if outer in map.positions)
    even = _stretch(build, op, outer, 0, end, op.outputs) if end != size else op
    source = even
    if steps > 1:
        (split,) = split_loops(build, even, operand, {dim: [parts, steps]}) or []
        source = split.op or op
    result = _in_two_levels(build, source, outer, parts)
    if end != size:
        result = _stretch(build, op, outer, end, sizes.subtract(build, size, end), [result.result])
    keep_names(result, op)
    op.replace(result.results)
    for unused in {source, even} - {op}:
        unused.erase()


def _stretch(build: Builder, op: Op, loop: int, start: Size, length: Size, outputs: Sequence[Value]) -> Op:
    """The op over a part of one loop."""

    def cut(value: Value, map: AffineMap) -> Value:
        if loop not in map.positions:
            return value
        pairs = zip(map.positions, sizes.sizes_of(build, value), strict=True)
        offsets, extents = zip(*((start, length) if own == loop else (0, size) for own, size in pairs), strict=True)
        return tensor.extract_slice(build, value, offsets, extents)

    def counter(inner: Builder, own: int) -> Size:
        return sizes.add(inner, linalg.loop_index(inner, own), start if own == loop else 0)

    maps = structured.indexing_maps(op)
    inputs = list(map(cut, op.inputs, maps))
    return linalg.generic(build, inputs, outputs, maps, lambda inner, x: copy_body(inner, op, x, counter))


def _in_two_levels(build: Builder, op: Op, loop: int, size: Size) -> Op:
    """A result for each step of a reduction loop, and then the reduction of those."""
    (*reads, written), (combiner,), element, rank = (
        structured.indexing_maps(op),
        combiners_of(op) or [],
        op.type.element,
        op.type.rank,
    )
    start = linalg.fill(build, build.constant(identity_of(combiner, element), element), [size, *op.type.shape])
    maps = [*reads, AffineMap.of(written.dim_count, [AffineExpr.dim(loop), *written.results])]
    each = linalg.generic(build, op.inputs, [start], maps, lambda inner, values: copy_body(inner, op, values)).result
    maps = [AffineMap.identity(rank + 1), AffineMap.projection(rank + 1, range(1, rank + 1))]
    return linalg.generic(build, [each], op.outputs, maps, lambda inner, values: [inner.value(combiner, *values)])
