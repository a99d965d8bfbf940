"""The loop nest of one structured op over one tile: elementwise, or a reduction kept in registers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from irnb.dialects import sizes, structured
from irnb.dialects.vector import REDUCTION_KINDS
from irnb.ir import FloatType, Op, TensorType, Type, Value, VectorType, byte_width
from irnb.ir.target import CACHE_LINE, NEAR_CACHE_BYTES, host
from irnb.ir.types import element_of, f32, f64
from irnb.passes.loops.addressing import Access, Border, Box, Index, choose_tile
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.packing import as_matrix, contiguous_loop, is_matrix, pack, transpose
from irnb.passes.loops.vectorization import choose_vector_loop, each_point, lanes_for, merge_loops, parallel_nest

# A float sum adds at most this many terms in a row. The sums of such blocks are added in a wider type.
_BLOCK = 32
_LONGEST_PLAIN_SUM = 64
_LONGEST_PLAIN_DOT = 256
_SHORTEST_TO_TURN, _TURNED_AT_ONCE = 16, 256
_PAGE = 4096
_LARGEST_WINDOW, _MOST_ROWS = 49, 7


def emit_nest(bodies: Bodies, op: Op, box: Box) -> None:
    bodies.emitter.build.location = op.location
    if any(0 in result.type.shape for result in op.results):
        return
    if structured.reduction_loops(op):
        _Reduction(bodies, op, box).emit()
        return
    _stream_large_inputs(bodies, op, {})
    loops, crossed, tile = _parallel_loops(op), _crossed_operands(bodies, op, box), {}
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
        with each_point(bodies.emitter, box, loops, _accesses(bodies, op), _counted_loops(op)) as point:
            bodies.write(op, point, bodies.evaluate(op, point))


def _stream_large_inputs(bodies: Bodies, op: Op, steps: dict[int, int]) -> None:
    """The CPU's own prefetcher stops at each page, and loses track of masked loads.

    Loads fetch a page ahead or, where they read whole rows several at a time, the next rows.
    """
    for operand, (value, (view, map)) in enumerate(zip(op.inputs, bodies.accesses(op), strict=False)):
        if isinstance(value.type, TensorType) and view.base and not view.base.defined_by("memref.alloca"):
            size = value.type.size
            if (
                size * byte_width(value.type) >= NEAR_CACHE_BYTES
                if size is not None
                else len(map.dims) == map.dim_count
            ):
                strides = ((Access(view, map).stride(loop) or 0) * step for loop, step in steps.items())
                ahead = max([_PAGE // byte_width(value.type), *strides])
                bodies.staged[op, operand] = Access(view._replace(ahead=ahead), map)


def _transpose_directly(bodies: Bodies, op: Op, box: Box, across: int) -> bool:
    """A plain copy needs no scratch in between. Says whether the op is one."""
    block, (*outer, inner) = structured.body(op), _parallel_loops(op)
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
    if len(loops := _parallel_loops(op)) < 2:
        return {}
    *outer, inner = loops
    if (box[inner].most or _SHORTEST_TO_TURN) < _SHORTEST_TO_TURN:
        return {}
    crossed = {}
    for operand, access in enumerate(bodies.accesses(op)[: len(op.inputs)]):
        if access.stride(inner) not in (0, 1) and (across := contiguous_loop(access, box, outer)) is not None:
            crossed[operand] = across
    return crossed if len(set(crossed.values())) == 1 and len(crossed) <= 4 else {}


def preferred_steps(bodies: Bodies, op: Op, box: Box) -> dict[int, int]:
    """What each loop's tile size should be a multiple of, to fill lanes and registers and to use whole cache lines."""
    if structured.reduction_loops(op):
        return _plan(op, box, _accesses(bodies, op))[1]
    if crossed := _crossed_operands(bodies, op, box):
        return dict.fromkeys([*crossed.values(), _parallel_loops(op)[-1]], _crossed_step(op))
    accesses = _accesses(bodies, op)
    return {loop: lanes_for(box[loop]) for loop in _parallel_loops(op) if any(a.stride(loop) == 1 for a in accesses)}


def _parallel_loops(op: Op) -> list[int]:
    return [loop for loop in structured.output_maps(op)[0].positions if loop is not None]


def _counted_loops(op: Op) -> set[int]:
    return {inner.dim for inner in op.walk() if inner.name == "linalg.index"}


def _accesses(bodies: Bodies, op: Op) -> list[Access]:
    """The reads and writes that touch memory."""
    read = [
        access
        for access, argument in zip(bodies.accesses(op), structured.body(op).arguments, strict=True)
        if argument.uses
    ]
    written = [
        Access(bodies.views[value], map) for value, map in zip(op.results, structured.output_maps(op), strict=True)
    ]
    return [access for access in (*read, *written) if any(access.view.strides) or access.view.borders]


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
    parallel, reductions = _parallel_loops(op), structured.reduction_loops(op)
    vector = choose_vector_loop(box, parallel + (reductions if combiners_of(op) else []), accesses, reductions)
    if vector is None:
        return None, {}
    if sliding := _sliding_loops(op, box, vector):
        rows = box[sliding[0]].most or 4
        return vector, {sliding[0]: choose_tile([rows], _MOST_ROWS)[0], vector: lanes_for(box[vector])}
    if not structured.as_contraction(op):
        return vector, {vector: lanes_for(box[vector], 4 if len(structured.body(op).ops) < 12 else 1)}
    wide = host().vector_registers // 8
    others = [loop for loop in parallel if loop != vector and box[loop].most not in (0, 1)]
    unrolled = zip(others[::-1], [wide, 4] if vector in reductions else [4], strict=False)
    steps = {loop: min(copies, box[loop].most or copies) for loop, copies in unrolled}
    return vector, steps | {vector: lanes_for(box[vector], wide if vector in parallel or not steps else 1)}


@dataclass
class _Reduction:
    bodies: Bodies
    op: Op
    box: Box

    def __post_init__(self) -> None:
        op, self.emitter, accesses = self.op, self.bodies.emitter, _accesses(self.bodies, self.op)
        self.loops = structured.reduction_loops(op)
        for loops in (_parallel_loops(op), self.loops):
            self.box = merge_loops(self.emitter, self.box, loops, accesses, _counted_loops(op))
        self.vector, self.steps = _plan(op, self.box, accesses)
        self.combiners = combiners_of(op)
        sliding = _sliding_loops(op, self.box, self.vector)
        self.sliding, self.unrolled = sliding if sliding and self.combiners else (None, None)
        self.loops.sort(key=lambda loop: (loop in (self.vector, self.unrolled), self.box[loop].extent != 1))
        _stream_large_inputs(self.bodies, op, self.steps if self.vector in self.loops else {})
        self.lanes = 1 if self.vector is None else self.steps[self.vector]

    def _is_blocked(self) -> bool:
        limit = _LONGEST_PLAIN_DOT if structured.as_contraction(self.op) else _LONGEST_PLAIN_SUM
        counts = [(self.box[loop].most or math.inf) / self.steps.get(loop, 1) for loop in self.loops]
        pairs = zip(self.combiners or (), self.op.results, strict=False)
        return (
            any(name == "arith.addf" and value.type.element is not f64 for name, value in pairs)
            and math.prod(counts) > limit
        )

    def emit(self) -> None:
        op, bodies, count = self.op, self.bodies, len(self.op.outputs)
        parallel = _parallel_loops(op)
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

    def _overhanging(self, points: list[list[Index]]) -> list[list[Index]]:
        """Lets a window slide on past the end, over zeros: a point that repeats the last one would share no loads."""
        op, bodies, loop = self.op, self.bodies, self.sliding
        cannot_fault = structured.as_contraction(op) or len(structured.body(op).ops) == 2  # just the combiner
        linear = [expr.linear() for map in structured.indexing_maps(op) for expr in map.results]
        is_rising = all(each and each[0].get(loop or 0, 0) >= 0 for each in linear)
        if loop is None or not cannot_fault or not is_rising:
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
        emitter, elements, blocked = self.emitter, [element_of(value.type) for value in starts], self._is_blocked()
        wide = [
            (f64 if element.width >= 32 else f32)
            if blocked and name == "arith.addf" and isinstance(element, FloatType)
            else element
            for name, element in zip(combiners, elements, strict=True)
        ]
        totals = self._sweep(
            self.loops, points, self._identities(combiners, wide), (combiners, elements) if blocked else None
        )
        results = []
        for name, start, total, element in zip(combiners, starts, totals, elements, strict=True):
            if self.vector in self.loops:
                total = emitter.value("vector.reduction", total, None, kind=REDUCTION_KINDS[name])
            if element_of(total.type) is not element:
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
        """Runs the reduction loops. With `blocks`, the innermost adds up blocks into wider `carried` values."""
        emitter, (loop, *inner) = self.emitter, loops
        extent, step = self.box[loop].extent, self.steps.get(loop, 1)

        def iteration(counter: Value | int, values: list[Value]) -> list[Value]:
            offset = emitter.enter_lanes(step, counter, self.box[loop]) if loop == self.vector else Index.of(counter)
            moved = [[*point[:loop], point[loop] + offset, *point[loop + 1 :]] for point in points]
            return self._sweep(inner, moved, values, blocks) if inner else self._accumulate(moved, values)

        if loop == self.unrolled and isinstance(extent, int):
            return reduce(lambda values, counter: iteration(counter, values), range(extent), carried)
        if inner or blocks is None:
            return emitter.fold(0, extent, step, carried, iteration)
        combiners, elements = blocks

        def block(first: Value | int, totals: list[Value]) -> list[Value]:
            end = sizes.minimum(emitter.build, emitter.size(Index.of(first) + _BLOCK * step), extent)
            parts = emitter.fold(first, end, step, self._identities(combiners, elements), iteration)
            parts = [
                part if part.type is total.type else emitter.value("arith.extf", part, type=total.type)
                for part, total in zip(parts, totals, strict=True)
            ]
            return [emitter.value(*step) for step in zip(combiners, totals, parts, strict=True)]

        return emitter.fold(0, extent, _BLOCK * step, carried, block)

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
