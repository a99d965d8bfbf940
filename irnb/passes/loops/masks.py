"""Spares a task of attention the last keys, as far as its mask hides them from all of its rows: half, if it is causal.

Hidden scores are all -inf, so every later op treats them alike. One is kept to stand for the rest, which changes no
maximum, and no sum of terms that are 0 or NaN. A task checks the mask, and that no NaN or infinity lies behind it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from irnb.dialects import sizes, structured
from irnb.dialects.directives import Size
from irnb.ir import Op, Value
from irnb.ir.types import f32
from irnb.passes.loop_groups import SharedLoop
from irnb.passes.loops.addressing import Box, Index, Span
from irnb.passes.loops.bodies import Bodies, Point
from irnb.passes.loops.contraction import PackedContraction
from irnb.passes.loops.emitter import Emitter
from irnb.passes.loops.hidden_keys import MODERATE, key_loops
from irnb.passes.loops.vectorization import MOST_LANES


class Mask(NamedTuple):
    scores: PackedContraction
    op: Op  # which applies it
    sums: PackedContraction
    key_loops: dict[Op, int]

    @staticmethod
    def of(
        bodies: Bodies, members: list[Op], contractions: list[PackedContraction], shared: Sequence[SharedLoop]
    ) -> Mask | None:
        """None unless the members of a chain are such that hidden keys count for nothing."""
        loops = key_loops(bodies, members, contractions, shared)
        return Mask(contractions[0], members[1], contractions[1], loops) if loops else None

    def keys(self, bodies: Bodies, box_of: Callable[[Op], Box]) -> Span:
        """Those that a task must go through, which are whole vectors."""
        emitter, count = bodies.emitter, box_of(self.op)[self.key_loops[self.op]].most or 0

        def keys_in(steps: Value) -> Size:
            return sizes.minimum(emitter.build, sizes.multiply(emitter.build, steps, MOST_LANES), count)

        def check(op: Op, operand: int, point: Point, steps: Value) -> Value:
            return _unless(emitter, _is_moderate(bodies, op, operand, point), steps, Index.of(count))

        steps = self._steps_to_hidden(bodies, box_of(self.op), count)
        first = Index.of(keys_in(steps))
        for op, operand in (self.scores.op, 0), (self.scores.op, 1), (self.sums.op, self.sums.right):
            box, loops = box_of(op), structured.indexing_maps(op)[operand].positions
            box[self.key_loops[op]] = Span(first, emitter.size(Index.of(count) - first), count)
            steps = _sweep(emitter, box, loops, partial(check, op, operand), steps)
        return Span(Index(), keys_in(steps), count)

    def _steps_to_hidden(self, bodies: Bodies, box: Box, count: int) -> Value:
        """How many vectors of keys it takes until the last of them, and all that follow, are hidden from every row."""
        emitter, score, keys = bodies.emitter, self.scores.op.result, self.key_loops[self.op]
        blank = bodies.views[score]._replace(base=emitter.constant(0, f32), strides=[0] * score.type.rank)
        probe, low = Bodies(emitter, bodies.views | {score: blank}), emitter.constant(-math.inf, f32)

        def check(point: Point, steps: Value) -> Value:
            is_hidden = emitter.compute("arith.cmpf", *probe.evaluate(self.op, point), low, predicate="oeq")
            step = sizes.floor_divide(emitter.build, emitter.materialize(point[keys].split()[0] + 1), MOST_LANES)
            return _unless(emitter, is_hidden, steps, Index.of(step) + 1)

        def check_row(point: Point, steps: Value) -> Value:
            """Its vectors start one key early, at the one that would stand for the rest."""
            first, row = Index.of(steps) * MOST_LANES - 1, [Span(start, 1, 1) for start in point]
            row[keys] = Span(first, sizes.maximum(emitter.build, emitter.size(Index.of(count) - first), 0), count)
            return _sweep(emitter, row, [keys], check, steps)

        rows = [loop for loop in range(len(box)) if loop != keys]
        return _sweep(emitter, box, rows, check_row, emitter.constant(1), lanes=1)


def _is_moderate(bodies: Bodies, op: Op, operand: int, point: Point) -> Value:
    emitter, value = bodies.emitter, bodies.read(op, operand, point)
    if op.inputs[operand].type.element is not f32:
        value = emitter.compute("arith.extf", value, element=f32)
    size = emitter.compute("math.absf", value)
    return emitter.compute("arith.cmpf", size, emitter.constant(MODERATE, f32), predicate="olt")


def _unless(emitter: Emitter, holds: Value, value: Value, otherwise: Index) -> Value:
    """The value if a condition holds in every lane."""
    holds = emitter.across_lanes("and", emitter.if_active(holds, True))
    return emitter.compute("arith.select", holds, value, emitter.materialize(otherwise))


def _sweep(
    emitter: Emitter,
    box: Box,
    loops: Sequence[int | None],
    update: Callable[[Point, Value], Value],
    start: Value,
    lanes: int = MOST_LANES,
) -> Value:
    """Carries a scalar through the points of some loops. Lanes run along the last."""
    if not loops:
        return update([span.start for span in box], start)
    loop, *inner = loops
    assert loop is not None
    width = 1 if inner else lanes

    def step(counter: Size, carried: list[Value]) -> list[Value]:
        offset = emitter.enter_lanes(width, counter, box[loop])
        part = [Span(span.start + offset, 1, 1) if own == loop else span for own, span in enumerate(box)]
        return [_sweep(emitter, part, inner, update, carried[0], lanes)]

    return emitter.fold(0, box[loop].extent, width, [start], step)[0]
