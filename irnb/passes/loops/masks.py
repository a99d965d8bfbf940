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
from irnb.dialects.arith import DIVISIONS
from irnb.dialects.directives import Size
from irnb.ir import Op, Value
from irnb.ir.types import f32
from irnb.passes.loop_groups import SharedLoop
from irnb.passes.loops.addressing import Box, Index, Span
from irnb.passes.loops.bodies import Bodies, Point
from irnb.passes.loops.contraction import PackedContraction
from irnb.passes.loops.emitter import Emitter
from irnb.passes.loops.reductions import combiners_of
from irnb.passes.loops.vectorization import MOST_LANES

_MODERATE = 2.0**30  # factors below this cannot make a score overflow
_IDEMPOTENT = ("arith.maximumf", "arith.maxnumf", "arith.andi", "arith.ori")
# What a value is at the hidden keys: -inf or NaN, 0 or NaN, or just the same at each.
_LOW, _ZERO, _SAME = range(3)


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
        scores, sums = contractions
        between = members[1 : members.index(sums.op)]
        if not between or list(scores.op.result.uses) != between[:1] or not scores.starts_at_zero(bodies):
            return None
        own = {op: set(range(structured.loop_count(op))) - {loop[op] for loop in shared} for op in between}
        own |= {scores.op: set(scores.columns), sums.op: set(sums.depth)}
        if not all(map(_is_plain, contractions)) or any(len(loops) > 1 for loops in own.values()):
            return None
        loops = {op: min(loops) for op, loops in own.items() if loops}
        if not _only_masks(between[0], scores.op.result) or not all(map(_cannot_fault, between)):
            return None
        hidden = {between[0].result: _LOW}
        if not all(_follow(op, loops[op], hidden) for op in between[1:] if op in loops):
            return None
        is_private = all(user in loops for value in hidden for user in value.uses)
        vanishes = hidden.get(sums.op.inputs[sums.left]) == _ZERO
        return Mask(scores, between[0], sums, loops) if is_private and vanishes else None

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


def _is_plain(packed: PackedContraction) -> bool:
    """Whether it sums floats in f32, from operands that it reads as they are."""
    op, conversions = packed.op, structured.body(packed.op).ops[:-3]
    return (
        op.type.element is f32
        and _reads_plainly(op)
        and not packed.panels
        and all(each.name == "arith.extf" for each in conversions)
    )


def _cannot_fault(op: Op) -> bool:
    names = (each.name for each in structured.body(op).ops)
    is_arithmetic = all(name.startswith(("arith.", "math.", "linalg.")) and name not in DIVISIONS for name in names)
    return is_arithmetic and _reads_plainly(op)


def _reads_plainly(op: Op) -> bool:
    return all(map.is_projection and None not in map.positions for map in structured.indexing_maps(op))


def _only_masks(op: Op, scores: Value) -> bool:
    """Whether it gives -inf for any moderate score where it does for 0: it may scale, add to and replace scores."""
    body = structured.body(op)
    if (
        len(op.results) != 1
        or op.type.shape != scores.type.shape
        or scores.uses[op] != 1
        or scores not in op.inputs
        or structured.reduction_loops(op)
    ):
        return False
    value, names = body.arguments[op.inputs.index(scores)], list[str]()
    while list(value.uses.values()) == [1] and (user := next(iter(value.uses))) is not body.terminator:
        factor = user.rhs.constant if user.name in ("arith.mulf", "arith.divf") and not names else None
        names.append("scale" if factor and 1 / _MODERATE < abs(factor) < _MODERATE else user.name)
        value = user.results[0]
    steps = [name for name in names if name not in ("scale", "arith.select")]
    return value.uses == {body.terminator: 1} and steps in ([], ["arith.addf"]) and names not in ([], ["scale"])


def _follow(op: Op, loop: int, hidden: dict[Value, int]) -> bool:
    """Notes what an op gives at the hidden keys. Says whether one of them will do for all."""
    body, (*maps, output) = structured.body(op), structured.indexing_maps(op)
    if len(op.results) != 1 or any(each.name == "linalg.index" for each in body.ops):
        return False
    varying = [
        (value, argument)
        for value, map, argument in zip(op.operands, maps, body.arguments, strict=False)
        if loop in map.dims
    ]
    if not varying or any(value not in hidden for value, _ in varying):
        return False
    known = {argument: hidden[value] for value, argument in varying}

    def kind(value: Value) -> int:
        return _ZERO if value.constant == 0 else known.get(value, _SAME)

    for each in body.ops[:-1]:
        known[each.results[0]] = _kind_of(each.name, list(map(kind, each.operands)))
    (result,) = body.terminator.operands
    if loop in output.dims:
        hidden[op.result] = kind(result)
        return not body.arguments[-1].uses
    combiner = result.op if combiners_of(op) else None
    is_sum_of_zeros = combiner and combiner.name == "arith.addf" and _ZERO in map(kind, combiner.operands)
    return bool(combiner and (combiner.name in _IDEMPOTENT or is_sum_of_zeros))


def _kind_of(name: str, operands: list[int]) -> int:
    match name:
        case "arith.subf" if operands[0] == _LOW:
            return _LOW
        case "math.exp" | "math.exp2" if operands == [_LOW]:
            return _ZERO
        case "arith.divf" | "arith.extf" | "arith.truncf" if operands[0] == _ZERO:
            return _ZERO
        case "arith.mulf" if _ZERO in operands:
            return _ZERO
        case "arith.select" if operands[1] == operands[2]:
            return operands[1]
    return _SAME


def _is_moderate(bodies: Bodies, op: Op, operand: int, point: Point) -> Value:
    emitter, value = bodies.emitter, bodies.read(op, operand, point)
    if op.inputs[operand].type.element is not f32:
        value = emitter.compute("arith.extf", value, element=f32)
    size = emitter.compute("math.absf", value)
    return emitter.compute("arith.cmpf", size, emitter.constant(_MODERATE, f32), predicate="olt")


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
