"""Which structured ops can run tile by tile under the same outer loops.

Dispatch formation asks before it fuses, and loop lowering then uses the same answer.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from irnb.dialects import structured
from irnb.dialects.structured import indexing_maps, loop_shape
from irnb.ir import AffineMap, Op, byte_width
from irnb.ir.types import static_product

SharedLoop = dict[Op, int]  # each member's own number for the loop

MOST_MEMBERS = 16
MOST_BYTES_PER_POINT = 256 << 10  # of intermediates, for one point of the shared loops: they should stay in cache
_WORTH_THREADS = 1 << 16  # in loop iterations
_ENOUGH_TASKS = 8


class _Edge(NamedTuple):
    producer: Op
    written: AffineMap
    consumer: Op
    read: AffineMap


def _edges(members: Sequence[Op]) -> list[_Edge]:
    return [
        _Edge(value.op, structured.output_maps(value.op)[value.index], consumer, map)
        for consumer in members
        for value, map in zip(consumer.operands, indexing_maps(consumer), strict=True)
        if value.op is not None and value.op in members
    ]


def shared_loops(members: Sequence[Op]) -> list[SharedLoop]:
    """The parallel loops along which every member reads just what the others wrote, in the last one's layout."""
    edges = _edges(members)
    starts = (loop for loop in structured.output_maps(members[-1])[0].positions if loop is not None)
    return [shared for loop in starts if (shared := _follow({members[-1]: loop}, edges, members))]


def _follow(shared: SharedLoop, edges: list[_Edge], members: Sequence[Op]) -> SharedLoop | None:
    for _ in members:
        for producer, written, consumer, read in edges:
            for known, here, other, there in ((producer, written, consumer, read), (consumer, read, producer, written)):
                if known in shared:
                    loop = (
                        there.positions[here.positions.index(shared[known])]
                        if shared[known] in here.positions
                        else None
                    )
                    if loop is None or shared.setdefault(other, loop) != loop:
                        return None
    is_parallel = all(loop not in structured.reduction_loops(op) for op, loop in shared.items())
    return shared if is_parallel and len(shared) == len(members) else None


def bytes_per_point(members: Sequence[Op], shared: Sequence[SharedLoop]) -> int | None:
    """How much the members hand each other for one point of the shared loops, if that is static."""
    total = 0
    for op in members:
        shape, own = loop_shape(op), {loop[op] for loop in shared}
        for value, map in zip(op.results, structured.output_maps(op), strict=True):
            if any(user in members for user in value.uses):
                count = static_product([shape[loop] for loop in map.dims - own])
                if count is None:
                    return None
                total += count * byte_width(value.type)
    return total


def gathers_from_member(members: Sequence[Op]) -> bool:
    return any(value.op in members for op in members for inner in op.walk()[1:] for value in inner.operands)


def refusal(members: Sequence[Op]) -> str | None:
    """Why these ops, in program order, should not be one dispatch."""
    if len(members) > MOST_MEMBERS:
        return f"the dispatch would hold more than {MOST_MEMBERS} ops"
    if gathers_from_member(members):
        return "its elements are gathered at computed positions"
    shared = shared_loops(members)
    if contractions := [op for op in members if structured.as_contraction(op)]:
        if any(edge.consumer in contractions for edge in _edges(members)):
            return "a contraction reads each element of its operands many times"
        if len(contractions) > 1:
            return "two contractions share a dispatch only to save storing a large tensor"
        if any(structured.loop_count(op) > len(shared) for op in members if op not in contractions):
            return "only an elementwise op over the same loops can follow a contraction"
    return _partial_refusal(members, shared) if any(_own_loops(op, shared) for op in members) else None


def _own_loops(op: Op, shared: Sequence[SharedLoop]) -> list[int]:
    """The dims of an op's output that are not shared."""
    positions = structured.output_maps(op)[0].positions
    return [dim for dim, loop in enumerate(positions) if loop is not None and all(s[op] != loop for s in shared)]


def _partial_refusal(members: Sequence[Op], shared: Sequence[SharedLoop]) -> str | None:
    """Members that share only some parallel loops run the others whole, inside each task."""
    handed = bytes_per_point(members, shared)
    if handed is None or handed > MOST_BYTES_PER_POINT:
        return "the part of it needed at once is dynamic or too large to stay in cache"
    work = [static_product(loop_shape(op)) for op in members]
    if all(count is not None and count <= _WORTH_THREADS for count in work):
        return None
    tasks = static_product([loop_shape(members[-1])[loop[members[-1]]] for loop in shared])
    if tasks is not None and tasks < _ENOUGH_TASKS:
        return "the two share too few iterations to keep the threads busy"
    if any(dim < len(shared) for op in members for dim in _own_loops(op, shared)):
        return "the loops that the two share are not the outermost"
    return None
