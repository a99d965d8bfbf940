"""The loops of a scatter. Updates that may land on the same element are applied in order, by one thread."""

from __future__ import annotations

import math

from irnb.dialects import arith, sizes, structured
from irnb.dialects.linalg_ext import Scatter
from irnb.ir import AffineMap, Block, Builder, Op, Value
from irnb.ir.target import host
from irnb.ir.types import i1, index
from irnb.passes.loops.addressing import Access, Box, Index, Span, choose_tile
from irnb.passes.loops.bodies import Bodies, Point
from irnb.passes.loops.borders import BorderedEmitter
from irnb.passes.loops.vectorization import each_point

_SLICE_TILE = 1024
_SLICE_FOR_A_THREAD, _TYPICAL_SIZE = 64, 64
_OPS_PER_UPDATE = 8
_CASTS = ("arith.index_cast", "arith.trunci", "arith.extsi")


def emit_scatter(bodies: Bodies, op: Op) -> int:
    """Gives the number of scalar ops in a task, roughly."""
    emitter, scatter = bodies.emitter, Scatter.of(op)
    emitter.build.location = op.location
    updates, dest, rank = bodies.views[scatter.updates], bodies.views[scatter.dest], scatter.updates.type.rank
    shift = scatter.dest.type.rank - rank  # from a slice loop to its dim of the destination
    box = list(map(Span.whole, updates.sizes))
    slices = list(range(scatter.batch_rank, rank))
    free = [loop for loop in slices if loop + shift not in scatter.dimension_map or box[loop].most == 1]
    apart = _separating_loops(bodies, scatter)
    tile = dict.fromkeys(apart, 1)
    tile |= zip(free, choose_tile([box[loop].most for loop in free], _SLICE_TILE), strict=True)
    stretches, split = _stretches(scatter, box, tile)
    whole = [*(box[loop] for loop in tile), Span.whole(stretches)]
    with emitter.tasks(whole, [*tile.values(), 1]) as (*spans, stretch):
        box = [spans[list(tile).index(loop)] if loop in tile else span for loop, span in enumerate(box)]
        work = math.prod(span.most or _TYPICAL_SIZE for span in box)
        with emitter.tiles(box, {loop: 1 for loop in range(scatter.batch_rank) if loop not in apart}) as box:
            corner = [Index()] * scatter.dest.type.rank
            for dim, value in zip(
                scatter.dimension_map, _indices(bodies, scatter, [span.start for span in box]), strict=True
            ):
                corner[dim] = Index.of(arith.convert(emitter.build, value, index))
                message = f"{op.name}: the index is out of bounds in dim {dim} of the destination"
                extent = updates.sizes[dim - shift] if dim - shift in slices else 1
                emitter.check(corner[dim], "ult", Index.of(dest.sizes[dim]) - extent + 1, message)
            strides = [dest.strides[loop + shift] if loop in slices else 0 for loop in range(rank)]
            target = dest._replace(strides=strides, offset=emitter.address(dest, corner))
            accesses = [Access(view, AffineMap.identity(rank)) for view in (updates, target)]
            is_own = emitter.constant(True, i1)
            if stretches > 1:
                length = sizes.ceil_divide(emitter.build, dest.sizes[split], stretches)
                place = emitter.materialize(corner[split] - emitter.scale(stretch.start, length))
                is_own = emitter.compute("arith.cmpi", place, emitter.materialize(length), predicate="ult")
            with emitter.only_if(is_own), each_point(emitter, box, slices, accesses) as point:
                pairs = zip(op.body.arguments, (updates, target), strict=True)
                loaded = {
                    argument: emitter.load(view, point, argument.type) for argument, view in pairs if argument.uses
                }
                emitter.store(target, point, *bodies.run(op, op.body, loaded))
    return work * _OPS_PER_UPDATE // stretches


def _stretches(scatter: Scatter, box: Box, tile: dict[int, int]) -> tuple[int, int]:
    """Into how many stretches to cut which dim of the destination, where threads would otherwise have nothing to share.

    Each stretch's task goes through all the indices, which pays only if slices are long.
    """
    slices, shift = range(scatter.batch_rank, len(box)), scatter.dest.type.rank - len(box)
    single = [dim for dim in scatter.dimension_map if dim - shift not in slices or box[dim - shift].most == 1]
    if not single or not all(box[loop].fits(size) for loop, size in tile.items()):
        return 1, 0
    length = math.prod(box[loop].most or _TYPICAL_SIZE for loop in slices)
    return max(min(host().threads, length // _SLICE_FOR_A_THREAD), 1), min(single)


def _indices(bodies: Bodies, scatter: Scatter, point: Point) -> list[Value]:
    """One update's index vector: read from memory, or computed here if its producer is in the dispatch."""
    producer, values = scatter.indices.op, []
    for part in range(len(scatter.dimension_map)):
        position = [*point[: scatter.batch_rank], *[Index.of(part)] * scatter.has_index_dim]
        if producer and structured.is_structured(producer) and producer.name != "linalg.fill":
            loops = structured.output_maps(producer)[0].inverse().evaluate(position)
            values += bodies.evaluate(producer, loops)
        else:
            values.append(bodies.emitter.load(bodies.views[scatter.indices], position, scatter.indices.type.element))
    return values


def _separating_loops(bodies: Bodies, scatter: Scatter) -> list[int]:
    """The batch loops whose counter is itself a part of the index, so that their iterations never collide."""
    probe = Block([index] * scatter.batch_rank)
    values = _indices(
        Bodies(BorderedEmitter(Builder(probe)), bodies.views), scatter, list(map(Index.of, probe.arguments))
    )
    shift, loops = scatter.dest.type.rank - scatter.updates.type.rank, []
    for dim, value in zip(scatter.dimension_map, values, strict=True):
        narrowest = 64
        while cast := value.defined_by(*_CASTS):
            narrowest, value = min(narrowest, value.type.width), cast.source
        is_window = dim - shift >= scatter.batch_rank and scatter.updates.type.shape[dim - shift] != 1
        if value.owner is probe and not is_window:
            size = scatter.updates.type.shape[value.index]
            loops += [value.index] * (narrowest == 64 or (size is not None and size <= 1 << (narrowest - 1)))
    for op in reversed(probe.ops):
        op.erase()
    return sorted(set(loops))
