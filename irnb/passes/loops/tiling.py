"""Splits the loops that a kernel's structured ops share into tasks, and runs each op over each tile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby

from irnb.dialects import structured
from irnb.ir import Op, byte_width
from irnb.ir.target import SCRATCH_BYTES, host
from irnb.passes import loop_groups
from irnb.passes.loop_groups import SharedLoop
from irnb.passes.loops.addressing import Box, Span, choose_tile, dense_view
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.chains import Chain
from irnb.passes.loops.contraction import PackedContraction
from irnb.passes.loops.masks import Mask
from irnb.passes.loops.nests import emit_nest, longest_steps, preferred_steps
from irnb.passes.loops.vectorization import MOST_LANES
from irnb.passes.loops.winograd import Convolution

_POINTS_PER_TASK = 8192
_POINTS_PER_SHARED_TILE = 2048  # what one op hands the next stays in the first-level cache
_TYPICAL_SIZE = 256  # of a dynamic dim, in estimates


def emit_tiled(bodies: Bodies, members: list[Op]) -> int:
    """Gives the number of scalar ops in a task, roughly."""
    emitter, shared = bodies.emitter, loop_groups.shared_loops(members)
    boxes = {op: list(map(Span.whole, structured.loop_sizes(emitter.build, op))) for op in members}

    def box_of(op: Op, spans: Box) -> Box:
        tiled = {loop[op]: span for loop, span in zip(shared, spans, strict=True)}
        return [tiled.get(loop, span) for loop, span in enumerate(boxes[op])]

    chain = Chain.of(members)
    # Another compiler may have grouped a contraction with ops that its blocks do not suit.
    found = (Convolution.prepared(op) or PackedContraction.of(op) for op in members)
    usable = chain.contractions if chain else [] if loop_groups.refusal(members) else filter(None, found)
    packed = {each.op: each for each in usable}
    ordered = members if chain else sorted(members, key=lambda op: op not in packed)
    stages = [list(ops) for _, ops in groupby(ordered, packed.get)]
    tiles = [[] if ops[0] in packed else _shared_tile(bodies, ops, shared, boxes) for ops in stages]
    task_tile = tiles[0]
    if first := packed.get(ordered[0]):
        blocks = (chain or first).task_tile()
        task_tile = [blocks.get(loop[first.op], 1) for loop in shared]

    def grid(op: Op, loops: list[SharedLoop]) -> list[tuple[int, int | None]]:
        return [(loop[ordered[0]], boxes[op][loop[op]].most) for loop in loops]

    if isinstance(first, Convolution) and len(members) > 1:
        emitter.leaves_stage_empty = grid(members[-1], shared) == grid(first.op, loop_groups.shared_loops([first.op]))
    with emitter.tasks([boxes[members[-1]][loop[members[-1]]] for loop in shared], task_tile) as task:
        if mask := chain and Mask.of(bodies, members, chain.contractions, shared):
            keys = mask.keys(bodies, partial(box_of, spans=task))
            for op, loop in mask.key_loops.items():
                boxes[op][loop] = keys
        for ops, tile in zip(stages, tiles, strict=True):
            if _writes_in_place(bodies, packed.get(ops[0]), members, box_of(ops[0], task)):
                break
            if ops[0] in packed:
                bodies.views[ops[0].result] = packed[ops[0]].emit(bodies, box_of(ops[0], task))
                continue
            for op in ops:
                if any(user in members and user not in ops for result in op.results for user in result.uses):
                    _give_scratch(bodies, op, box_of(op, task))
            with emitter.tiles(task, dict(enumerate(tile)) if len(ops) > 1 else {}) as spans:
                for op in ops:
                    _give_scratch(bodies, op, box_of(op, spans))
                    emit_nest(bodies, op, box_of(op, spans))
    return sum(_own_points(op, shared) * len(structured.body(op).ops) for op in members) * math.prod(task_tile)


def _writes_in_place(bodies: Bodies, first: object, members: list[Op], box: Box) -> bool:
    """Emits a contraction whose result is only copied, if it needs no scratch in between. Says whether it did."""
    copy = members[-1]
    if not isinstance(first, PackedContraction) or members != [first.op, copy] or copy.name != "linalg.copy":
        return False
    is_plain = copy.inputs[0] is first.op.result and copy.type is first.op.type
    return is_plain and first.emit_into(bodies, box, bodies.views[copy.result])


def _own_points(op: Op, shared: Sequence[SharedLoop]) -> int:
    """About how many points of an op's loops there are for each point of the shared ones."""
    taken = {loop[op] for loop in shared}
    own = (size for loop, size in enumerate(structured.loop_shape(op)) if loop not in taken)
    return math.prod(_TYPICAL_SIZE if size is None else max(size, 1) for size in own)


def _shared_tile(bodies: Bodies, members: list[Op], shared: list[SharedLoop], boxes: dict[Op, Box]) -> list[int]:
    most_points = max(_own_points(op, shared) for op in members)
    budget = (_POINTS_PER_TASK if len(members) == 1 else _POINTS_PER_SHARED_TILE) // most_points
    # An epilogue has little to do beside a reduction, so it may leave lanes idle.
    steps = {op: preferred_steps(bodies, op, boxes[op]) for op in members if 4 * _own_points(op, shared) >= most_points}
    multiples = [max(steps[op].get(loop[op], 1) for op in steps) for loop in shared]
    shape = [boxes[members[-1]][loop[members[-1]]].most for loop in shared]
    for op in steps:
        bounds = longest_steps(bodies, op, boxes[op])
        for position, loop in enumerate(shared):
            if bound := bounds.get(loop[op]):
                shape[position] = min(shape[position] or bound, bound)
    tile = choose_tile(shape, budget, multiples)
    fits = math.prod(tile) * (loop_groups.bytes_per_point(members, shared) or 0) <= loop_groups.MOST_BYTES_PER_POINT
    return tile if fits else choose_tile(shape, budget)


def _give_scratch(bodies: Bodies, op: Op, box: Box) -> None:
    """A result that only later members read lives in a tile of scratch memory."""
    for result, map in zip(op.results, structured.output_maps(op), strict=True):
        if (view := bodies.views[result]).base is None and result.uses:
            spans = [Span.whole(1) if loop is None else box[loop] for loop in map.positions]
            shape = [SCRATCH_BYTES if span.most is None else span.most for span in spans]  # unbounded never fits
            if shape and shape[-1] > MOST_LANES:  # so that rows start where cache lines do
                shape[-1] = host().padded(shape[-1], byte_width(result.type))
            strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
            buffer = bodies.emitter.scratch("tile", math.prod(shape), result.type.element)
            bodies.views[result] = dense_view(buffer, spans, strides)._replace(sizes=view.sizes)
