"""The loops of a scatter. Updates that may land on the same element are applied in order, by one thread."""

from __future__ import annotations

import math

from irnb.dialects import arith, structured
from irnb.dialects.linalg_ext import Scatter
from irnb.ir import AffineMap, Block, Builder, Op, Value
from irnb.ir.types import index
from irnb.passes.loops.addressing import Access, Index, Span, choose_tile
from irnb.passes.loops.bodies import Bodies, Point
from irnb.passes.loops.borders import BorderedEmitter
from irnb.passes.loops.vectorization import each_point

_SLICE_TILE = 1024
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
    with emitter.tasks([box[loop] for loop in tile], list(tile.values())) as spans:
        box = [spans[list(tile).index(loop)] if loop in tile else span for loop, span in enumerate(box)]
        work = math.prod(span.most or 64 for span in box)
        with emitter.tiles(box, {loop: 1 for loop in range(scatter.batch_rank) if loop not in apart}) as box:
            corner = [Index()] * scatter.dest.type.rank
            for dim, value in zip(
                scatter.dimension_map, _indices(bodies, scatter, [span.start for span in box]), strict=True
            ):
                corner[dim] = Index.of(arith.convert(emitter.build, value, index))
                message = f"{op.name}: the index is out of bounds in dim {dim} of {scatter.dest.type}"
                extent = updates.sizes[dim - shift] if dim - shift in slices else 1
                emitter.check(corner[dim], "ult", Index.of(dest.sizes[dim]) - extent + 1, message)
            strides = [dest.strides[loop + shift] if loop in slices else 0 for loop in range(rank)]
            target = dest._replace(strides=strides, offset=emitter.address(dest, corner))
            with each_point(
                emitter, box, slices, [Access(view, AffineMap.identity(rank)) for view in (updates, target)]
            ) as point:
                pairs = zip(op.body.arguments, (updates, target), strict=True)
                loaded = {
                    argument: emitter.load(view, point, argument.type) for argument, view in pairs if argument.uses
                }
                emitter.store(target, point, *bodies.run(op, op.body, loaded))
    return work * _OPS_PER_UPDATE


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
