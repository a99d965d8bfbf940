"""How a structured op's loops walk through memory."""

from __future__ import annotations

from irnb.dialects import sizes, structured
from irnb.ir import Op, TensorType, byte_width
from irnb.ir.target import NEAR_CACHE_BYTES, PAGE
from irnb.passes.loops.addressing import Access
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.vectorization import MOST_LANES


def parallel_loops(op: Op) -> list[int]:
    return [loop for loop in structured.output_maps(op)[0].positions if loop is not None]


def counted_loops(op: Op) -> set[int]:
    return {inner.dim for inner in op.walk() if inner.name == "linalg.index"}


def memory_accesses(bodies: Bodies, op: Op) -> list[Access]:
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


def scratch_accesses(bodies: Bodies, op: Op) -> list[Access]:
    """How it will read the inputs that have no memory yet, and will lie in scratch row by row."""
    accesses = []
    for value, (view, map) in zip(op.inputs, bodies.accesses(op), strict=False):
        if view.base is None:
            shape = [size or MOST_LANES for size in value.type.shape]
            accesses.append(Access(view._replace(strides=sizes.row_major_strides(bodies.emitter.build, shape)), map))
    return accesses


def large_inputs(bodies: Bodies, op: Op) -> dict[int, Access]:
    """Those that come from further away than the nearest caches. A dynamic one may, if each element is read once."""
    large = {}
    for operand, (value, (view, map)) in enumerate(zip(op.inputs, bodies.accesses(op), strict=False)):
        if isinstance(value.type, TensorType) and view.base and not view.base.defined_by("memref.alloca"):
            size, is_read_once = value.type.size, len(map.dims) == map.dim_count
            if is_read_once if size is None else size * byte_width(value.type) >= NEAR_CACHE_BYTES:
                large[operand] = Access(view, map)
    return large


def stream_large_inputs(bodies: Bodies, op: Op, steps: dict[int, int]) -> None:
    """The CPU's own prefetcher stops at each page, and loses track of masked loads.

    Loads fetch a page ahead or, where some loops take several rows in a step, the next rows.
    """
    for operand, access in large_inputs(bodies, op).items():
        strides = ((access.stride(loop) or 0) * step for loop, step in steps.items())
        ahead = max([PAGE // byte_width(op.inputs[operand].type), *strides])
        bodies.staged[op, operand] = Access(access.view._replace(ahead=ahead), access.map)
