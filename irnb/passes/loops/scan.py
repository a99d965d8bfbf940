"""The loops of a scan: sequential along its dim, with lanes and threads across the others."""

from __future__ import annotations

import math

from irnb.dialects import sizes
from irnb.dialects.directives import Size
from irnb.ir import AffineMap, Op, Value
from irnb.ir.types import bf16, f16
from irnb.passes.loops.addressing import Access, Index, Span, choose_tile
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.vectorization import each_point

_ROWS_PER_TASK = 64
_OPS_PER_STEP = 8


def emit_scan(bodies: Bodies, op: Op) -> int:
    """Gives the number of scalar ops in a task, roughly."""
    emitter, dim, element = bodies.emitter, op.dimension, op.inputs[0].type.element
    emitter.build.location = op.location
    source, start, running, last = (bodies.views[value] for value in (*op.inputs, op.outputs[1], *op.results))
    rank, length = len(source.sizes), source.sizes[dim]
    others = [loop for loop in range(rank) if loop != dim]
    whole, row = AffineMap.identity(rank), AffineMap.projection(rank, others)
    accesses = [Access(source, whole), Access(running, whole), Access(start, row), Access(last, row)]
    box = [Span.whole(1 if loop == dim else size) for loop, size in enumerate(source.sizes)]
    tile = choose_tile([span.most for span in box], _ROWS_PER_TASK)
    if 0 in source.sizes:  # then strides are 0, and say nothing about lanes
        running = running._replace(base=None)
        last = last._replace(base=None) if 0 in last.sizes else last
    # Lanes across rows would gather and scatter each element, which costs more than a scalar step that is not rounded.
    is_scalar = source.strides[dim] == 1 and element not in (f16, bf16)
    with (
        emitter.tasks(box, tile) as box,
        emitter.tiles(box, dict.fromkeys(others, 1) if is_scalar else {}) as box,
        each_point(emitter, box, others, accesses) as point,
    ):
        across = [position for loop, position in enumerate(point) if loop != dim]

        def at(step: Index) -> list[Index]:
            return [*point[:dim], step, *point[dim + 1 :]]

        def emit(step: Index, value: Value) -> Value:
            if running.base is not None:
                emitter.store(running, at(step), value)
            return emitter.spread(value)

        def first_step(counter: Size, carried: list[Value]) -> list[Value]:
            return [emit(Index(), emitter.load(source, at(Index()), element) if op.inclusive else initial)]

        def next_step(counter: Size, carried: list[Value]) -> list[Value]:
            term = emitter.load(source, at(Index.of(counter) - (not op.inclusive)), element)
            (value,) = bodies.run(op, op.body, dict(zip(op.body.arguments, (carried[0], term), strict=True)))
            return [emit(Index.of(counter), value)] * 2

        initial = emitter.spread(emitter.load(start, across, element))
        head = emitter.fold(0, sizes.minimum(emitter.build, length, 1), 1, [initial], first_step)
        _, final = emitter.fold(1, length, 1, [*head, initial], next_step)
        if last.base is not None:
            emitter.store(last, across, final)
    return math.prod(tile) * (length if isinstance(length, int) else 256) * _OPS_PER_STEP
