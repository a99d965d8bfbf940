"""Linalg ops on memrefs become ops on tensors, to reach the tiled kernels, or else loops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from irnb.dialects import memref, scf, sizes, structured
from irnb.dialects.elementwise import is_elementwise
from irnb.ir import UNIT, Builder, MemRefType, Op, ScalarType, TensorType, Value
from irnb.ir.definitions import is_display_only
from irnb.ir.types import static_product
from irnb.passes.handwritten.lower_affine import applied
from irnb.passes.handwritten.nests import LOOPS
from irnb.passes.host import host_ops
from irnb.rewrite import register_pass

_WORTH_A_DISPATCH = 1 << 18  # points: plain loops do this many in the time that the host needs to start a kernel
_READERS = ("bufferization.to_tensor", "memref.load", "memref.dim")


def on_buffers(op: Op) -> bool:
    return structured.is_structured(op) and not op.results and not is_display_only(op)


def to_loops(op: Op) -> None:
    """A contraction's innermost loop runs along its output, which keeps the order of each sum and can be vectorised."""
    build, maps, block = Builder.before(op), structured.indexing_maps(op), structured.body(op)
    structured.check_loop_sizes(build, op)
    counts = structured.loop_sizes(build, op)
    last = maps[-1].positions[-1:] if structured.as_contraction(op) else ()
    order = sorted(range(len(counts)), key=lambda loop: loop in last)

    def body(build: Builder, counters: list[Value], _: list[Value]) -> Sequence[Value]:
        point = [counters[order.index(loop)] for loop in range(len(order))]
        positions = [applied(build, map, point) for map in maps]
        elements = []
        for value, position, argument in zip(op.operands, positions, block.arguments, strict=True):
            load = "memref.load" if isinstance(value.type, MemRefType) else "tensor.extract"
            is_loaded = argument.uses and not isinstance(value.type, ScalarType)
            elements.append(build.value(load, value, position) if is_loaded else value)
        results = build.inline(block, elements)
        for output, position, result in zip(op.outputs, positions[len(op.inputs) :], results, strict=True):
            build.op("memref.store", [result, output, position], [])
        for inner in [inner for new in build.created for inner in new.walk()]:
            inner.location = inner.location or op.location
            if inner.name == "linalg.index" and not any(map(structured.is_structured, inner.ancestors())):
                inner.replace([point[inner.dim]])
        return []

    scf.loop_nest(build, [(0, counts[loop], 1) for loop in order], body)
    op.erase()


def _copy(build: Builder, buffer: Value) -> Value:
    type = MemRefType(buffer.type.shape, buffer.type.element)
    copy = build.value("memref.alloc", sizes.dynamic_sizes_of(build, buffer), type=type)
    build.op("memref.copy", [buffer, copy], [])
    return copy


def _as_tensor(build: Builder, buffer: Value) -> Value:
    if not isinstance(buffer.type, MemRefType):
        return buffer
    is_strided = memref.has_layout(buffer.type)  # dispatches take contiguous buffers
    return memref.to_tensor(build, _copy(build, buffer) if is_strided else buffer)


def _may_write(op: Op) -> bool:
    is_reader = op.is_pure or op.definition.terminator or op.name in _READERS
    return not is_reader and any(isinstance(value.type, MemRefType) for value in op.operands)


def _snapshot_buffers(ops: Sequence[Op]) -> None:
    """Fusion may move the readers of a tensor past a write to the buffer that it was made from."""
    is_written = False
    for op in reversed(ops):
        if op.name == "bufferization.to_tensor" and is_written and "restrict" not in op.attributes:
            op.set_operands([_copy(Builder.before(op), op.source)])
        is_written = is_written or _may_write(op)


def _to_tensors(op: Op) -> None:
    """The result is copied back at once, so nothing can come between the op and the memory that it reads."""
    build, (output,) = Builder.before(op), op.outputs
    structured.check_loop_sizes(build, op)
    op.set_operands([_as_tensor(build, value) for value in op.operands])
    op.results = [Value(TensorType(output.type.shape, output.type.element), op)]
    build, type = Builder.after(op), MemRefType(output.type.shape, output.type.element)
    build.op("memref.copy", [build.value("bufferization.to_buffer", op.result, type=type, read_only=UNIT), output], [])


def _suits_a_dispatch(op: Op) -> bool:
    inner = structured.body(op).ops[:-1]
    if not all(is_elementwise(one) or one.definition.constant or one.name == "linalg.index" for one in inner):
        return False
    if len(op.outputs) > 1 or not structured.output_maps(op)[0].is_projection:
        return False
    if any(getattr(value.type, "suffix", "") and not memref.has_layout(value.type) for value in op.operands):
        return False  # it names a memory space
    if not any(outer.name in LOOPS for outer in op.ancestors()):
        return True
    if (points := static_product(structured.loop_shape(op))) is not None:
        return points > _WORTH_A_DISPATCH
    return not any(value.defined_by("memref.subview") for value in op.operands)  # a tile is probably small


@register_pass("irnb-convert-linalg-on-buffers")
def convert_linalg_on_buffers(root: Op) -> Counter[str]:
    """Moves linalg ops on memrefs to tensors. Small ones inside loops, and those with effects, become loops."""
    fired, ops = Counter[str](), host_ops(root)
    if any(op.name == "bufferization.to_tensor" for op in ops):
        _snapshot_buffers(root.walk())
    for op in filter(on_buffers, ops):
        is_large = _suits_a_dispatch(op)
        (_to_tensors if is_large else to_loops)(op)
        fired["to tensors" if is_large else "to loops"] += 1
    return fired


@register_pass("convert-linalg-to-loops")
def convert_linalg_to_loops(root: Op) -> Counter[str]:
    """Turns each linalg op on memrefs into `scf.for` loops around loads and stores."""
    ops = list(filter(on_buffers, reversed(root.walk())))
    for op in ops:
        to_loops(op)
    return Counter(op.name for op in ops)
