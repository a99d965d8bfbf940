"""Spares a scatter that replaces many rows of an argument the copy of those rows."""

from __future__ import annotations

import math
from collections import Counter

from irnb.dialects import arith, linalg, reshapes, scf, sizes, tensor
from irnb.dialects.func import FUNCTIONS
from irnb.dialects.linalg_ext import Scatter
from irnb.ir import AffineMap, Block, Builder, Op, TensorType, Value, static_bytes
from irnb.ir.target import NEAR_CACHE_BYTES
from irnb.ir.types import i64, index
from irnb.passes.host import behind_views, host_ops
from irnb.passes.linalg_rules import keep_names
from irnb.rewrite import register_pass

_SHORTEST_ROW = 256  # bytes
_MOST_ROWS_PER_UPDATE = 4


@register_pass("irnb-gather-scattered-rows")
def gather_scattered_rows(root: Op) -> Counter[str]:
    """Scatters only the numbers of the new rows, and then takes each row of the result from where it lies."""
    found = [op for op in host_ops(root) if op.name == "iree_linalg_ext.scatter" and _pays(op)]
    for op in found:
        build, scatter = Builder.before(op), Scatter.of(op)
        gather = _gather(build, scatter, _sources(build, op, scatter))
        keep_names(gather, op)
        op.replace(gather.results)
    return +Counter(gathered=len(found))


def _pays(op: Op) -> bool:
    """Whether it overwrites a good part of a large tensor, in long whole rows, and could not do so in place."""
    updates, indices, dest, dims, batch_rank = Scatter.of(op)
    owner = behind_views(dest).owner
    is_argument = isinstance(owner, Block) and owner.op is not None and owner.op.name in FUNCTIONS
    overwrites = len(op.inputs) == 2 and op.body.first is op.body.last and op.body.arguments[0].uses
    if not (is_argument and overwrites and isinstance(dest.type, TensorType) and batch_rank and indices.type.size):
        return False
    size = static_bytes(dest.type)
    return (
        NEAR_CACHE_BYTES <= size <= _MOST_ROWS_PER_UPDATE * static_bytes(updates.type)
        and dims == tuple(range(len(dims)))
        and updates.type.shape[batch_rank:] == dest.type.shape[len(dims) :]
        and static_bytes(dest.type.with_shape(dest.type.shape[len(dims) :])) >= _SHORTEST_ROW
    )


def _sources(build: Builder, op: Op, scatter: Scatter) -> Value:
    """For each row of the destination, the number of the last update that lands on it, or -1."""
    batch = scatter.updates.type.shape[: scatter.batch_rank]
    empty = tensor.empty(build, [math.prod(batch)], i64)
    numbers = linalg.generate(build, empty, lambda inner, position, _: arith.convert(inner, position[0], i64))
    inputs = [reshapes.reshape(build, numbers, batch), scatter.indices]
    body = Block([i64, i64])
    build.inside(body).op("iree_linalg_ext.yield", [body.arguments[:1]], [])
    start = linalg.fill(build, build.constant(-1, i64), scatter.dest.type.shape[: len(scatter.dimension_map)])
    return build.op(op.name, [inputs, [start]], None, [body], **op.attributes).result


def _gather(build: Builder, scatter: Scatter, sources: Value) -> Op:
    dest, rank, outer = scatter.dest, scatter.dest.type.rank, sources.type.rank
    count = math.prod(scatter.updates.type.shape[: scatter.batch_rank])
    updates = reshapes.reshape(build, scatter.updates, [count, *dest.type.shape[outer:]])

    def choose(inner: Builder, arguments: list[Value]) -> list[Value]:
        source, position = arith.convert(inner, arguments[0], index), [linalg.loop_index(inner, d) for d in range(rank)]
        # A branch, since a selection would read both rows.
        branch = scf.if_(inner, sizes.compare(inner, "sge", source, 0), [dest.type.element])
        reads = (updates, [source, *position[outer:]]), (dest, position)
        for region, read in zip(branch.regions, reads, strict=True):
            taken = inner.inside(region.blocks[0])
            scf.yield_(taken, [taken.value("tensor.extract", *read)])
        return [branch.result]

    maps = [AffineMap.projection(rank, range(outer)), AffineMap.identity(rank)]
    return linalg.generic(build, [sources], [tensor.empty_like(build, dest)], maps, choose)
