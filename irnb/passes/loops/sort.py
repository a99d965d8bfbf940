"""The loops of a sort: a merge sort of each row, with no branches, between the two halves of a workspace."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from irnb.dialects import sizes
from irnb.dialects.directives import Size
from irnb.ir import Op, Value
from irnb.ir.types import i1, i64, index
from irnb.passes.loops.addressing import Index, Span, View, choose_tile
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.emitter import Emitter

_ELEMENTS_PER_TASK = 2048
_OPS_PER_ELEMENT = 200


@contextmanager
def each_row(emitter: Emitter, shape: Sequence[Size], dim: int) -> Iterator[list[Index]]:
    """Tasks and loops over the rows that run along a dim. Gives the position of a row's first element."""
    box, length = [Span.whole(1 if loop == dim else size) for loop, size in enumerate(shape)], shape[dim]
    rows = _ELEMENTS_PER_TASK // max(length, 1) if isinstance(length, int) else 1
    with (
        emitter.tasks(box, choose_tile([span.most for span in box], rows)) as box,
        emitter.tiles(box, dict.fromkeys(range(len(box)), 1)) as box,
    ):
        yield [span.start for span in box]


def row_of(emitter: Emitter, view: View, corner: Sequence[Index], dim: int) -> View:
    return View(view.base, [view.sizes[dim]], [view.strides[dim]], emitter.address(view, corner))


def emit_sort(bodies: Bodies, op: Op) -> int:
    """Gives the number of scalar ops in a task, roughly. The kernel's last arguments are the workspaces."""
    emitter, dim, shape = bodies.emitter, op.dimension, bodies.views[op.inputs[0]].sizes
    emitter.build.location = op.location
    assert op.block is not None
    length, rows = shape[dim], [1 if loop == dim else size for loop, size in enumerate(shape)]
    rounds, row_strides = _rounds(emitter, length), sizes.row_major_strides(emitter.build, rows)

    def copy(readers: Iterable[View], writers: Iterable[View]) -> None:
        with emitter.tiles([Span.whole(length)], {0: 1}) as (span,):
            for reader, writer, value in zip(readers, writers, op.inputs, strict=True):
                if writer.base is not None:
                    emitter.store(writer, [span.start], emitter.load(reader, [span.start], value.type.element))

    def rows_of(values: Sequence[Value]) -> list[View]:
        return [row_of(emitter, bodies.views[value], corner, dim) for value in values]

    with each_row(emitter, shape, dim) as corner:
        if 0 in shape:
            return 0
        start = emitter.scale(emitter.address(View(None, rows, row_strides), corner) * 2, length)
        spaces = [View(base, [2, length], [length, 1], start) for base in op.block.arguments[-len(op.inputs) :]]
        copy(rows_of(op.inputs), [row_of(emitter, space, [Index()] * 2, 1) for space in spaces])
        with emitter.tiles([Span.whole(rounds)], {0: 1}) as (span,):
            _merge_runs(bodies, op, spaces, emitter.materialize(span.start))
        last = [_half(emitter, emitter.materialize(rounds)), Index()]
        copy([row_of(emitter, space, last, 1) for space in spaces], rows_of(op.results))
    return max(length if isinstance(length, int) else 0, _ELEMENTS_PER_TASK) * _OPS_PER_ELEMENT


def _rounds(emitter: Emitter, length: Size) -> Size:
    """How often runs of one element must double to cover a row."""
    if isinstance(length, int):
        return max(length - 1, 0).bit_length()
    last = emitter.materialize(sizes.maximum(emitter.build, emitter.size(Index.of(length) - 1), 0))
    zeros = emitter.compute("math.ctlz", emitter.compute("arith.index_cast", last, element=i64))
    return emitter.size(Index.of(64) - emitter.compute("arith.index_cast", zeros, element=index))


def _half(emitter: Emitter, rounds: Value) -> Index:
    """The half of the workspace that holds the row after some rounds."""
    return Index.of(emitter.compute("arith.andi", rounds, emitter.constant(1)))


def _merge_runs(bodies: Bodies, op: Op, spaces: Sequence[View], rounds: Value) -> None:
    emitter, length, half = bodies.emitter, spaces[0].sizes[1], _half(bodies.emitter, rounds)
    width = Index.of(emitter.compute("arith.shli", emitter.constant(1), rounds))

    def at_most(position: Index, limit: Index | Size) -> Value:
        return emitter.compute("arith.minsi", emitter.materialize(position), emitter.materialize(limit))

    def read(position: Index) -> list[Value]:
        inside = Index.of(at_most(position, Index.of(length) - 1))  # what is read from a spent run is not used
        return [emitter.load(space, [half, inside], x.type.element) for space, x in zip(spaces, op.inputs, strict=True)]

    def precedes(a: Sequence[Value], b: Sequence[Value]) -> Value:
        interleaved = (value for pair in zip(a, b, strict=True) for value in pair)
        return bodies.run(op, op.body, dict(zip(op.body.arguments, interleaved, strict=True)))[0]

    def below(position: Index, end: Value) -> Value:
        return emitter.compute("arith.cmpi", emitter.materialize(position), end, predicate="slt")

    pairs = emitter.compute(
        "arith.shrsi", emitter.materialize(width * 2 + length - 1), emitter.materialize(Index.of(rounds) + 1)
    )
    with emitter.tiles([Span.whole(sizes.static(pairs))], {0: 1}) as (pair,):
        start = emitter.scale(pair.start * 2, emitter.size(width))
        middle, end = at_most(start + width, length), at_most(start + width * 2, length)

        def take(counter: Size, carried: list[Value]) -> list[Value]:
            i, j = Index.of(carried[0]), Index.of(middle) + counter - carried[0]
            left, right, no = read(i), read(j), emitter.constant(False, i1)
            # Asking both ways keeps equal elements in order, whether the comparator is strict or not.
            overtakes = emitter.compute("arith.select", precedes(left, right), no, precedes(right, left))
            is_due = emitter.compute("arith.select", below(i, middle), overtakes, emitter.constant(True, i1))
            takes_right = emitter.compute("arith.andi", below(j, end), is_due)
            for space, a, b in zip(spaces, left, right, strict=True):
                emitter.store(
                    space, [Index.of(1) - half, Index.of(counter)], emitter.compute("arith.select", takes_right, b, a)
                )
            return [emitter.compute("arith.select", takes_right, carried[0], emitter.materialize(i + 1))]

        emitter.fold(emitter.size(start), sizes.static(end), 1, [emitter.materialize(start)], take)
