"""The loops of a top-k: each candidate that beats the last of the best so far is passed down their row."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects import arith, sizes
from irnb.dialects.directives import Size
from irnb.ir import Op, Value
from irnb.passes.loops.addressing import Index
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.sort import each_row, row_of

_OPS_PER_TASK = 1 << 15


def emit_topk(bodies: Bodies, op: Op) -> int:
    """Gives the number of scalar ops in a task, roughly."""
    emitter, dim, elements = bodies.emitter, op.dimension, [value.type.element for value in op.outputs]
    emitter.build.location = op.location
    length, count = (bodies.views[value].sizes[dim] for value in (op.inputs[0], op.outputs[0]))

    def beats(a: Sequence[Value], b: Sequence[Value]) -> Value:
        forward, backward = (
            bodies.run(op, op.body, dict(zip(op.body.arguments, pair, strict=True)))[0]
            for pair in ((a[0], b[0]), (b[0], a[0]))
        )
        if len(a) == 1:  # with no indices, ties do not show
            return forward
        is_tied = emitter.compute("arith.cmpi", forward, backward, predicate="eq")
        is_earlier = emitter.compute("arith.cmpi", a[1], b[1], predicate="slt")
        return emitter.compute("arith.ori", forward, emitter.compute("arith.andi", is_tied, is_earlier))

    def read(values: Sequence[Value], position: Index) -> list[Value]:
        pairs = zip(values, elements, strict=False)
        return [emitter.load(row_of(emitter, bodies.views[x], corner, dim), [position], type) for x, type in pairs]

    def write(position: Index, values: Sequence[Value]) -> None:
        for result, value in zip(op.results, values, strict=True):
            emitter.store(row_of(emitter, bodies.views[result], corner, dim), [position], value)

    def start(counter: Size, _: list[Value]) -> list[Value]:
        write(Index.of(counter), read(op.outputs, Index.of(counter)))
        return []

    def pass_down(counter: Size, carried: list[Value]) -> list[Value]:
        held = read(op.results, Index.of(counter))
        swaps, pairs = beats(carried, held), list(zip(carried, held, strict=True))
        write(Index.of(counter), [emitter.compute("arith.select", swaps, new, old) for new, old in pairs])
        return [emitter.compute("arith.select", swaps, old, new) for new, old in pairs]

    def offer(counter: Size, _: list[Value]) -> list[Value]:
        candidate = read(op.inputs, Index.of(counter))
        if len(candidate) < len(elements):
            candidate.append(arith.convert(emitter.build, emitter.materialize(counter), elements[1]))
        enters = beats(candidate, read(op.results, Index.of(count) - 1))
        steps = emitter.compute("arith.select", enters, emitter.materialize(count), emitter.constant(0))
        emitter.fold(0, steps, 1, candidate, pass_down)
        return []

    with each_row(emitter, bodies.views[op.inputs[0]].sizes, dim) as corner:
        if 0 not in bodies.views[op.outputs[0]].sizes:
            emitter.fold(0, count, 1, [], start)
            has_room = sizes.minimum(emitter.build, count, 1)
            emitter.fold(0, sizes.multiply(emitter.build, length, has_room), 1, [], offer)
    return max(_OPS_PER_TASK, 8 * length) if isinstance(length, int) else _OPS_PER_TASK
