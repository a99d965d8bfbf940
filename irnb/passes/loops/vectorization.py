"""Chooses which loop of a nest the vector lanes run along, after merging loops that memory does not tell apart."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise, product

from irnb.dialects import sizes
from irnb.ir.target import host
from irnb.passes.loops.addressing import Access, Box, Index, Span
from irnb.passes.loops.emitter import Emitter

MOST_LANES = 64
_LOAD_COSTS: dict[int | None, float] = {0: 1, 1: 1, 2: 3, 3: 5, 4: 7}  # by stride
_GATHER_COST = 0.8  # for each lane, against one whole vector load
_HORIZONTAL_COST = 8


def merge_loops(
    emitter: Emitter, box: Box, order: Sequence[int], accesses: Sequence[Access], fixed: Collection[int]
) -> Box:
    """Lets an inner loop run on past its end in place of the outer one, where every access then lands the same."""
    box, accesses = list(box), [each for access in accesses for each in access.with_rulers]
    moving = [loop for loop in order if box[loop].extent != 1]
    inner = moving[-1] if moving else 0
    for outer, _ in reversed(list(pairwise(moving))):
        extent, most = box[inner].extent, box[outer].most
        strides = [(access.stride(outer), access.stride(inner)) for access in accesses]
        if (
            not isinstance(extent, int)
            or outer in fixed
            or inner in fixed
            or not all(b is not None and a == b * extent for a, b in strides)
        ):
            inner = outer
            continue
        box[inner] = Span(
            box[inner].start, sizes.multiply(emitter.build, box[outer].extent, extent), most and most * extent
        )
        box[outer] = Span(box[outer].start, 1, 1)
    return box


def lanes_for(span: Span, registers: int = 1) -> int:
    """As many lanes as fill some registers, but no more than a short loop needs."""
    native = host().lanes(4)
    lanes = min(native * registers, MOST_LANES)
    while (
        span.most is not None
        and lanes > 1
        and (lanes >= 2 * span.most or (lanes > native and span.most % lanes and span.most < 4 * lanes))
    ):
        lanes //= 2
    return lanes


def choose_vector_loop(
    box: Box, candidates: Sequence[int], accesses: Sequence[Access], reductions: Collection[int] = ()
) -> int | None:
    """The loop whose vectors cost least for each point, if any beats scalar code. Ties go to the last."""

    def cost(loop: int) -> float:
        lanes, extent = lanes_for(box[loop]), box[loop].most or 256
        steps = -(-extent // lanes)
        each = 2 + sum(_LOAD_COSTS.get(access.stride(loop), _GATHER_COST * lanes) for access in accesses)
        return (each * steps + _HORIZONTAL_COST * (loop in reductions)) / extent

    best = min((loop for loop in reversed(candidates) if box[loop].most not in (0, 1)), key=cost, default=None)
    return best if best is not None and cost(best) < 2 + len(accesses) else None


@contextmanager
def parallel_nest(
    emitter: Emitter, box: Box, loops: Sequence[int], vector: int | None, steps: dict[int, int]
) -> Iterator[list[list[Index]]]:
    """Loops over some of a box's loops, and gives the points of one iteration.

    `steps` has the lanes of the vector loop, and how often to unroll others. An unrolled copy past the end repeats the
    last point, so that no remainder loop is needed.
    """
    loops = sorted(loops, key=lambda loop: loop == vector)
    with emitter.parallel([box[loop].extent for loop in loops], [steps.get(loop, 1) for loop in loops]) as counters:
        choices = [[span.start] for span in box]
        for loop, counter in zip(loops, counters, strict=True):
            start, extent, _ = box[loop]
            offsets = [Index.of(counter) + copy for copy in range(steps.get(loop, 1))]
            if loop == vector:
                offsets = [emitter.enter_lanes(steps[loop], counter, box[loop])]
            elif not isinstance(extent, int) or extent % len(offsets):
                last = emitter.materialize(Index.of(extent) - 1)
                offsets[1:] = [
                    Index.of(emitter.value("arith.minsi", emitter.materialize(o), last)) for o in offsets[1:]
                ]
            choices[loop] = [start + offset for offset in offsets]
        yield [list(point) for point in product(*choices)]


@contextmanager
def each_point(
    emitter: Emitter, box: Box, loops: Sequence[int], accesses: Sequence[Access], fixed: Collection[int] = ()
) -> Iterator[list[Index]]:
    """Vectorised loops over independent points. `fixed` loops have their counters read, so they cannot be merged."""
    box = merge_loops(emitter, box, loops, accesses, fixed)
    vector = choose_vector_loop(box, loops, accesses)
    with parallel_nest(
        emitter, box, loops, vector, {} if vector is None else {vector: lanes_for(box[vector])}
    ) as points:
        yield points[0]
