"""The loop nest of a reduction over one tile, with its accumulators in registers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

from irnb.dialects import sizes, structured
from irnb.dialects.arith import DIVISIONS
from irnb.dialects.vector import REDUCTION_KINDS
from irnb.ir import FloatType, Op, Type, Value, VectorType
from irnb.ir.target import host
from irnb.ir.types import element_of, f32, f64
from irnb.passes.loops.addressing import Access, Border, Box, Index, choose_tile
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.packing import Matrix
from irnb.passes.loops.vectorization import choose_vector_loop, lanes_for, merge_loops, parallel_nest
from irnb.passes.loops.walks import (
    counted_loops,
    large_inputs,
    memory_accesses,
    parallel_loops,
    scratch_accesses,
    stream_large_inputs,
)

# A float sum adds at most this many terms in a row. The sums of such blocks are added in a wider type.
_BLOCK = 32
_LONGEST_PLAIN_SUM = 64
_LONGEST_PLAIN_DOT = 256
_LARGEST_WINDOW, _MOST_ROWS = 49, 7
_BAND = 8  # rows, which may all fall in one set of an 8-way cache
_BAND_LENGTH, _MOST_TOTALS = 2048, 1 << 14


def combiners_of(op: Op) -> list[str] | None:
    """The op that folds each output, if that is all the body does with it, so that terms may come in any order."""
    block, names = structured.body(op), []
    for accumulator, value in zip(block.arguments[len(op.inputs) :], block.terminator.operands, strict=True):
        combiner = value.defined_by(*REDUCTION_KINDS)
        if not combiner or accumulator.uses != {combiner: 1} or value.uses != {block.terminator: 1}:
            return None
        if isinstance(value.type, FloatType) and value.type.width <= 8:  # some lack the identity to start from
            return None
        names.append(combiner.name)
    return names


def identity_of(combiner: str, element: Type) -> float | int:
    top = 1 << (getattr(element, "width", 1) - 1)
    floats = {"addf": -0.0, "maximumf": -math.inf, "minimumf": math.inf, "maxnumf": math.nan, "minnumf": math.nan}
    integers = {"mulf": 1, "muli": 1, "andi": -1, "minui": -1, "maxsi": -top, "minsi": top - 1}
    return (floats | integers).get(combiner.removeprefix("arith."), 0)


def _total_types(combiners: list[str], elements: Sequence[Type]) -> list[Type]:
    """In which the sums of blocks are added."""
    pairs = zip(combiners, elements, strict=True)
    return [
        (f64 if each.width >= 32 else f32) if name == "arith.addf" and isinstance(each, FloatType) else each
        for name, each in pairs
    ]


def _sums_products(op: Op) -> bool:
    """Whether it is a contraction, perhaps with a little arithmetic on its factors, such as widening quantised ones."""
    if structured.as_contraction(op):
        return True
    ops, maps, loops = structured.body(op).ops, structured.indexing_maps(op), set(structured.reduction_loops(op))
    is_plain = len(ops) < 12 and all(each.name.startswith("arith.") and each.name not in DIVISIONS for each in ops[:-1])
    factors = [map.dims - loops for map in maps[: len(op.inputs)] if loops <= map.dims]
    is_product = [each.name[:-1] for each in ops[-3:-1]] == ["arith.mul", "arith.add"]
    return is_plain and is_product and len(op.results) == 1 and any(dims != factors[0] for dims in factors)


def _sliding_loops(op: Op, box: Box, vector: int | None) -> tuple[int, int] | None:
    """A loop that a small window slides along, and the window's own. Unrolling both lets neighbours share loads."""
    reductions = structured.reduction_loops(op)
    if vector in reductions or math.prod(box[loop].most or math.inf for loop in reductions) > _LARGEST_WINDOW:
        return None
    for expr in (expr for map in structured.indexing_maps(op) for expr in reversed(map.results)):  # nearest in memory
        loops = sorted(expr.dims(), key=reductions.__contains__)
        if [loop in reductions for loop in loops] == [False, True] and loops[0] != vector and expr.linear():
            extent = box[loops[1]].extent
            return (
                (loops[0], loops[1])
                if isinstance(extent, int) and 0 < extent <= 7 and box[loops[0]].most != 0
                else None
            )
    return None


def _plan(op: Op, box: Box, accesses: Sequence[Access]) -> tuple[int | None, dict[int, int]]:
    """The vector loop, and each loop's step: enough independent accumulators to hide the latency of each."""
    parallel, reductions = parallel_loops(op), structured.reduction_loops(op)
    vector = choose_vector_loop(box, parallel + (reductions if combiners_of(op) else []), accesses, reductions)
    if vector is None:
        return None, {}
    if sliding := _sliding_loops(op, box, vector):
        rows = box[sliding[0]].most or 4
        return vector, {sliding[0]: choose_tile([rows], _MOST_ROWS)[0], vector: lanes_for(box[vector])}
    if not _sums_products(op):
        return vector, {vector: lanes_for(box[vector], 4 if len(structured.body(op).ops) < 12 else 1)}
    wide = host().vector_registers // 8
    others = [loop for loop in parallel if loop != vector and box[loop].most not in (0, 1)]
    unrolled = zip(others[::-1], [wide, 5] if vector in reductions else [5], strict=False)
    steps = {loop: choose_tile([box[loop].most or 4], copies)[0] for loop, copies in unrolled}
    return vector, steps | {vector: lanes_for(box[vector], wide if vector in parallel or not steps else 1)}


def goes_in_bands(bodies: Bodies, op: Op, box: Box, vector: int | None, lanes: int) -> bool:
    """Whether its lanes would walk down the columns of a large input, taking a little from each of many pages."""
    reductions = structured.reduction_loops(op)
    if vector is None or vector in reductions or not combiners_of(op) or _sliding_loops(op, box, vector):
        return False
    return (
        math.prod(box[loop].most or math.inf for loop in reductions) > _BAND
        and (box[vector].most or math.inf) > lanes
        and any(access.stride(vector) == 1 for access in large_inputs(bodies, op).values())
    )


def tile_steps(bodies: Bodies, op: Op, box: Box) -> dict[int, int]:
    """The loops' steps, but for bands as long a row as leaves each thread some."""
    vector, steps = _plan(op, box, [*memory_accesses(bodies, op), *scratch_accesses(bodies, op)])
    if vector is None or not goes_in_bands(bodies, op, box, vector, steps[vector]):
        return steps
    length = box[vector].most or _BAND_LENGTH
    others = math.prod(-(-(box[loop].most or 1) // steps.get(loop, 1)) for loop in parallel_loops(op) if loop != vector)
    parts = -(-host().threads // others)
    parts *= -(-length // (parts * _BAND_LENGTH))
    return steps | {vector: -(-length // (parts * steps[vector])) * steps[vector]}


@dataclass
class Reduction:
    bodies: Bodies
    op: Op
    box: Box

    def __post_init__(self) -> None:
        op, self.emitter, accesses = self.op, self.bodies.emitter, memory_accesses(self.bodies, self.op)
        self.loops, given = structured.reduction_loops(op), self.box
        for loops in (parallel_loops(op), self.loops):
            self.box = merge_loops(self.emitter, self.box, loops, accesses, counted_loops(op))
        self.merged = {loop for loop, span in enumerate(given) if self.box[loop] is not span}
        self.vector, self.steps = _plan(op, self.box, accesses)
        self.combiners = combiners_of(op)
        sliding = _sliding_loops(op, self.box, self.vector)
        self.sliding = sliding[0] if sliding and self.combiners else None
        self.unrolled = sliding[1] if sliding and self.combiners else None
        self.loops.sort(key=lambda loop: (loop in (self.vector, self.unrolled), self.box[loop].extent != 1))
        self.lanes = 1 if self.vector is None else self.steps[self.vector]

    def _is_blocked(self, at_once: int = 1) -> bool:
        """Whether a sum is long enough to need two levels, if it adds up so many terms at once."""
        limit = _LONGEST_PLAIN_DOT if _sums_products(self.op) else _LONGEST_PLAIN_SUM
        counts = [(self.box[loop].most or math.inf) / self.steps.get(loop, 1) for loop in self.loops]
        pairs = zip(self.combiners or (), self.op.results, strict=False)
        return (
            any(name == "arith.addf" and value.type.element is not f64 for name, value in pairs)
            and math.prod(counts) > limit * at_once
        )

    def emit(self) -> None:
        op, bodies, count = self.op, self.bodies, len(self.op.outputs)
        parallel = parallel_loops(op)
        is_small = math.prod(self.box[loop].most or math.inf for loop in parallel) <= _MOST_TOTALS
        if self.combiners and is_small and goes_in_bands(bodies, op, self.box, self.vector, self.lanes):
            self._emit_in_bands(self.combiners)
            return
        # A matrix times one vector does nothing but load, and asking ahead only gets in its way.
        if not (structured.as_contraction(op) and self.vector in self.loops and len(parallel) == 1):
            stream_large_inputs(bodies, op, self.steps if self.vector in self.loops else {})
        with parallel_nest(
            self.emitter, self.box, parallel, self.vector if self.vector in parallel else None, self.steps
        ) as points:
            starts = [bodies.read(op, len(op.inputs) + i, point) for point in points for i in range(count)]
            read = self._overhanging(points)
            if self.combiners and (self.vector in self.loops or self._is_blocked()):
                results = self._from_identity(read, starts, self.combiners * len(points))
            else:
                results = self._sweep(self.loops, read, list(map(self.emitter.spread, starts)))
            order = range(len(points))
            for i in order if read is points else reversed(order):  # the last real point overwrites its repeats
                bodies.write(op, points[i], results[i * count : (i + 1) * count])

    def _emit_in_bands(self, combiners: list[str]) -> None:
        """Takes a few rows of the terms at a time, from end to end, and keeps the totals in scratch."""
        op, bodies, emitter, box, parallel = self.op, self.bodies, self.emitter, self.box, parallel_loops(self.op)
        elements = [value.type.element for value in op.results]
        is_narrow = any(element.width < 32 for element in elements)
        wide = _total_types(combiners, elements) if self._is_blocked(1 if is_narrow else _BAND) else elements
        *others, vector = sorted(parallel, key=lambda loop: loop == self.vector)
        totals = [Matrix.in_scratch(emitter, "totals", element, box, others, [vector]) for element in wide]
        with parallel_nest(emitter, box, parallel, vector, {vector: self.lanes}) as (point,):
            for total, identity in zip(totals, self._identities(combiners, wide), strict=True):
                total.store(point, identity)
        stream_large_inputs(bodies, op, {self.loops[-1]: _BAND})
        with (
            emitter.tiles(box, dict.fromkeys(self.loops, 1) | {self.loops[-1]: _BAND}) as self.box,
            parallel_nest(emitter, self.box, parallel, vector, self.steps) as points,
        ):
            places, names = list(product(points, totals)), combiners * len(points)
            parts = self._sweep(self.loops, points, self._identities(combiners, elements) * len(points))
            sums = self._added(names, [total.load(point) for point, total in places], parts)
            for (point, total), value in zip(places, sums, strict=True):
                total.store(point, value)
        with parallel_nest(emitter, box, parallel, vector, {vector: self.lanes}) as (point,):
            starts = [bodies.read(op, len(op.inputs) + i, point) for i in range(len(totals))]
            bodies.write(op, point, self._finished(combiners, starts, [total.load(point) for total in totals]))

    def _overhanging(self, points: list[list[Index]]) -> list[list[Index]]:
        """Lets a window slide on past the end, over zeros: a point that repeats the last one would share no loads."""
        op, bodies, loop = self.op, self.bodies, self.sliding
        cannot_fault = structured.as_contraction(op) or len(structured.body(op).ops) == 2  # just the combiner
        exprs = [expr for map in structured.indexing_maps(op) for expr in map.results]
        linear = [expr.linear() for expr in exprs]
        is_rising = all(each and each[0].get(loop or 0, 0) >= 0 for each in linear)
        if loop is None or not cannot_fault or not is_rising:
            return points
        if any(loop in expr.dims() and self.merged & expr.dims() for expr in exprs):  # it no longer ends with its dim
            return points
        first = points[0]
        straight = [[*first[:loop], first[loop] + copy, *first[loop + 1 :]] for copy in range(len(points))]
        if straight == points:
            return points
        for operand, (view, map) in enumerate(bodies.accesses(op)[: len(op.inputs)]):
            zero = self.emitter.constant(0, element_of(op.inputs[operand].type))
            dims = (dim for dim, expr in enumerate(map.results) if loop in expr.dims() and view.strides[dim] != 0)
            new = [Border.along(view, dim, view.sizes[dim], zero) for dim in dims]
            new = [border for border in new if not any(old.ends_within(border) for old in view.borders)]
            bodies.staged[op, operand] = Access(view._replace(borders=(*view.borders, *new)), map)
        return straight

    def _identities(self, combiners: list[str], elements: Sequence[Type]) -> list[Value]:
        types = [VectorType([self.lanes], element) if self.lanes > 1 else element for element in elements]
        return [
            self.emitter.constant(identity_of(name, element_of(type)), type)
            for name, type in zip(combiners, types, strict=True)
        ]

    def _from_identity(self, points: list[list[Index]], starts: list[Value], combiners: list[str]) -> list[Value]:
        """Reduces the terms apart from the starting values, which come in last."""
        elements, blocked = [element_of(value.type) for value in starts], self._is_blocked()
        identities = self._identities(combiners, _total_types(combiners, elements) if blocked else elements)
        totals = self._sweep(self.loops, points, identities, (combiners, elements) if blocked else None)
        return self._finished(combiners, starts, totals)

    def _added(self, combiners: list[str], totals: list[Value], parts: list[Value]) -> list[Value]:
        parts = [
            part if part.type is total.type else self.emitter.value("arith.extf", part, type=total.type)
            for part, total in zip(parts, totals, strict=True)
        ]
        return [self.emitter.value(*step) for step in zip(combiners, totals, parts, strict=True)]

    def _finished(self, combiners: list[str], starts: list[Value], totals: list[Value]) -> list[Value]:
        emitter, results = self.emitter, []
        for name, start, total in zip(combiners, starts, totals, strict=True):
            if self.vector in self.loops:
                total = emitter.value("vector.reduction", total, None, kind=REDUCTION_KINDS[name])
            if element_of(total.type) is not (element := element_of(start.type)):
                total = emitter.compute("arith.truncf", total, element=element)
            results.append(emitter.compute(name, start, total))
        return results

    def _sweep(
        self,
        loops: Sequence[int],
        points: list[list[Index]],
        carried: list[Value],
        blocks: tuple[list[str], list[Type]] | None = None,
    ) -> list[Value]:
        """Runs the reduction loops. With `blocks`, one of them adds up blocks into wider `carried` values."""
        emitter, (loop, *inner) = self.emitter, loops
        extent, step = self.box[loop].extent, self.steps.get(loop, 1)

        within = math.prod(math.ceil((self.box[each].most or 1 << 32) / self.steps.get(each, 1)) for each in inner)
        run = (
            _BLOCK // within * step if blocks else 0
        )  # how far this loop goes in a block, if the inner ones fit in one

        def iteration(counter: Value | int, values: list[Value]) -> list[Value]:
            offset = emitter.enter_lanes(step, counter, self.box[loop]) if loop == self.vector else Index.of(counter)
            moved = [[*point[:loop], point[loop] + offset, *point[loop + 1 :]] for point in points]
            return (
                self._sweep(inner, moved, values, None if run else blocks) if inner else self._accumulate(moved, values)
            )

        if loop == self.unrolled and isinstance(extent, int) and not run:
            return reduce(lambda values, counter: iteration(counter, values), range(extent), carried)
        if not run or blocks is None:
            return emitter.fold(0, extent, step, carried, iteration)
        combiners, elements = blocks

        def block(first: Value | int, totals: list[Value]) -> list[Value]:
            end = sizes.minimum(emitter.build, emitter.size(Index.of(first) + run), extent)
            parts = emitter.fold(first, end, step, self._identities(combiners, elements), iteration)
            return self._added(combiners, totals, parts)

        return emitter.fold(0, extent, run, carried, block)

    def _accumulate(self, points: list[list[Index]], accumulators: list[Value]) -> list[Value]:
        emitter, count = self.emitter, len(self.op.outputs)
        results: list[Value] = []
        for i, point in enumerate(points):
            own = accumulators[i * count : (i + 1) * count]
            results += map(emitter.spread, self.bodies.evaluate(self.op, point, own, fused=bool(self.combiners)))
        if self.vector in self.loops and emitter.mask:
            return [
                emitter.compute("arith.select", emitter.mask, *pair) for pair in zip(results, accumulators, strict=True)
            ]
        return results
