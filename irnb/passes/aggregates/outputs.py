"""Structured ops whose outputs are not all indexed by the same distinct loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from irnb.dialects import linalg, scf, structured
from irnb.dialects.structured import STRUCTURES, indexing_maps
from irnb.ir import Block, Builder, Op, TensorType, Value
from irnb.passes.handwritten.lower_affine import applied
from irnb.passes.host import is_loose
from irnb.passes.linalg_rules import copy_body
from irnb.rewrite import Patterns, erase_unused

splitting = Patterns()


def _depends_on(value: Value, block: Block) -> set[Value]:
    """The arguments of a block that one of its values is computed from."""
    needed = {value}
    for op in reversed(block.ops):
        if not needed.isdisjoint(op.results) or not (op.is_pure or op.definition.terminator):
            needed.update(op.used_values())
    return needed.intersection(block.arguments)


@splitting.on(*STRUCTURES)
def split_outputs(op: Op, build: Builder) -> list[Value] | None:
    """IREE merges an elementwise op with a reduction of it. Each output that ignores the others gets its own op."""
    if len(op.results) < 2 or structured.has_plain_outputs(op):
        return None
    block, count, maps = structured.body(op), len(op.inputs), indexing_maps(op)
    for value, own in zip(block.terminator.operands, block.arguments[count:], strict=True):
        if not _depends_on(value, block) <= {*block.arguments[:count], own}:
            return None

    def compute(own: int, inner: Builder, arguments: list[Value]) -> list[Value]:
        elements = arguments[:-1]
        elements[count + own] = arguments[-1]
        return [copy_body(inner, op, elements)[own]]

    parts = [
        linalg.generic(build, op.operands, [output], [*maps, maps[count + i]], partial(compute, i))
        for i, output in enumerate(op.outputs)
    ]
    for part in parts:
        erase_unused(part.body.ops)
    return [part.result for part in parts]


patterns = Patterns(splitting)


@patterns.on(*STRUCTURES)
def structured_to_loops(op: Op, build: Builder) -> Sequence[Value] | None:
    """Iterations that may meet anywhere in an output run one by one, in order."""
    if not is_loose(op) or not op.results or structured.has_plain_outputs(op):
        return None
    structured.check_loop_sizes(build, op)

    def body(inner: Builder, counters: list[Value], outputs: list[Value]) -> list[Value]:
        places = [applied(inner, map, counters) for map in indexing_maps(op)]
        elements = [
            inner.value("tensor.extract", value, place) if isinstance(value.type, TensorType) else value
            for value, place in zip((*op.inputs, *outputs), places, strict=True)
        ]
        results = copy_body(inner, op, elements, lambda _, loop: counters[loop])
        updates = zip(results, outputs, places[len(op.inputs) :], strict=True)
        return [inner.value("tensor.insert", *update) for update in updates]

    return scf.loop_nest(build, [(0, count, 1) for count in structured.loop_sizes(build, op)], body, op.outputs)
