"""The loop nest of one structured op over one tile."""

from __future__ import annotations

from functools import partial

from irnb.dialects import structured
from irnb.ir import Op, byte_width
from irnb.ir.target import CACHE_LINE, PAGE
from irnb.passes.loops.addressing import Access, Box
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.packing import as_matrix, contiguous_loop, is_matrix, pack, transpose
from irnb.passes.loops.reductions import Reduction, tile_steps
from irnb.passes.loops.vectorization import each_point, lanes_for, merge_loops
from irnb.passes.loops.walks import counted_loops, memory_accesses, parallel_loops, stream_large_inputs

_SHORTEST_TO_TURN, _TURNED_AT_ONCE = 16, 256
_MOST_PAGES_APART = 64


def emit_nest(bodies: Bodies, op: Op, box: Box) -> None:
    bodies.emitter.build.location = op.location
    if any(0 in result.type.shape for result in op.results):
        return
    if structured.reduction_loops(op):
        Reduction(bodies, op, box).emit()
        return
    stream_large_inputs(bodies, op, {})
    loops, crossed, tile = parallel_loops(op), _crossed_operands(bodies, op, box), {}
    if crossed:
        across = next(iter(crossed.values()))
        if _transpose_directly(bodies, op, box, across):
            return
        tile = dict.fromkeys(loops, 1) | {across: _crossed_step(op), loops[-1]: _TURNED_AT_ONCE}
    with bodies.emitter.tiles(box, tile) as box:
        for operand, across in crossed.items():
            source, read = bodies.accesses(op)[operand], partial(bodies.read, op, operand)
            element = op.operands[operand].type.element
            bodies.staged[op, operand] = pack(
                bodies.emitter, "turned", element, box, [across], loops[-1:], source, read
            ).access
        with each_point(bodies.emitter, box, loops, memory_accesses(bodies, op), counted_loops(op)) as point:
            bodies.write(op, point, bodies.evaluate(op, point))


def _transpose_directly(bodies: Bodies, op: Op, box: Box, across: int) -> bool:
    """A plain copy needs no scratch in between. Says whether the op is one."""
    block, (*outer, inner) = structured.body(op), parallel_loops(op)
    if len(block.ops) > 1 or list(block.terminator.operands) != block.arguments[:1]:
        return False
    source, target = bodies.accesses(op)[0], Access(bodies.views[op.result], structured.output_maps(op)[0])
    if not is_matrix(source, box, [inner], [across]) or not is_matrix(target, box, [across], [inner]):
        return False
    emitter = bodies.emitter
    box = merge_loops(emitter, box, outer, [source, target], ())
    with emitter.tiles(box, {loop: 1 for loop in outer if loop != across}) as box:
        transpose(
            emitter,
            as_matrix(emitter, source, box, [inner], [across]),
            as_matrix(emitter, target, box, [across], [inner]),
        )
    return True


def _crossed_step(op: Op) -> int:
    """Enough of a row that lies across to fill a cache line."""
    return max(CACHE_LINE // min(byte_width(value.type) for value in op.operands), 16)


def _crossed_operands(bodies: Bodies, op: Op, box: Box) -> dict[int, int]:
    """The inputs that lie across the output, all along one other loop. Gathering would use each cache line once."""
    if len(loops := parallel_loops(op)) < 2:
        return {}
    *outer, inner = loops
    if (box[inner].most or _SHORTEST_TO_TURN) < _SHORTEST_TO_TURN:
        return {}
    crossed = {}
    for operand, access in enumerate(bodies.accesses(op)[: len(op.inputs)]):
        if access.stride(inner) not in (0, 1) and (across := contiguous_loop(access, box, outer)) is not None:
            crossed[operand] = across
    return crossed if len(set(crossed.values())) == 1 and len(crossed) <= 4 else {}


def longest_steps(bodies: Bodies, op: Op, box: Box) -> dict[int, int]:
    """Bounds on tile sizes. Rows that are whole pages apart evict each other, so a tile must not cross many."""
    for operand in () if structured.reduction_loops(op) else _crossed_operands(bodies, op, box):
        stride = bodies.accesses(op)[operand].stride(inner := parallel_loops(op)[-1])
        if isinstance(stride, int) and stride * byte_width(op.operands[operand].type) % PAGE == 0:
            return {inner: _MOST_PAGES_APART}
    return {}


def preferred_steps(bodies: Bodies, op: Op, box: Box) -> dict[int, int]:
    """What each loop's tile size should be a multiple of, to fill lanes and registers and to use whole cache lines."""
    if structured.reduction_loops(op):
        return tile_steps(bodies, op, box)
    if crossed := _crossed_operands(bodies, op, box):
        return dict.fromkeys([*crossed.values(), parallel_loops(op)[-1]], _crossed_step(op))
    accesses = memory_accesses(bodies, op)
    return {loop: lanes_for(box[loop]) for loop in parallel_loops(op) if any(a.stride(loop) == 1 for a in accesses)}
