"""Structured ops whose outputs are not all indexed by the same distinct loops."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects import linalg, sizes, structured
from irnb.dialects.structured import STRUCTURES, indexing_maps
from irnb.ir import Block, Builder, Op, TensorType, Value
from irnb.ir.types import index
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
    results = []
    for i, output in enumerate(op.outputs):
        new = linalg.generic(
            build,
            op.operands,
            [output],
            [*maps, maps[count + i]],
            lambda inner, x, i=i: [copy_body(inner, op, [*x[: count + i], x[-1], *x[count + i + 1 : -1]])[i]],  # type: ignore[misc]
        )
        erase_unused(new.body.ops)
        results.append(new.result)
    return results


patterns = Patterns(splitting)


@patterns.on(*STRUCTURES)
def structured_to_loops(op: Op, build: Builder) -> Sequence[Value] | None:
    """Iterations that may meet anywhere in an output run one by one, in order."""
    if not is_loose(op) or not op.results or structured.has_plain_outputs(op):
        return None
    maps, zero, one = indexing_maps(op), build.constant(0), build.constant(1)
    counts = [sizes.as_value(build, count) for count in structured.loop_sizes(build, op)]

    def nest(outer: Builder, counters: list[Value], outputs: Sequence[Value]) -> Sequence[Value]:
        if len(counters) < len(counts):
            body = Block([index, *(value.type for value in outputs)])
            inner = outer.inside(body)
            inner.op("scf.yield", [nest(inner, [*counters, body.arguments[0]], body.arguments[1:])], [])
            return outer.op("scf.for", [zero, counts[len(counters)], one, outputs], None, [body]).results
        places = [[sizes.as_value(outer, sizes.apply(outer, expr, counters)) for expr in map.results] for map in maps]
        elements = [
            outer.value("tensor.extract", value, place) if isinstance(value.type, TensorType) else value
            for value, place in zip((*op.inputs, *outputs), places, strict=True)
        ]
        triples = zip(
            copy_body(outer, op, elements, lambda _, loop: counters[loop]),
            outputs,
            places[len(op.inputs) :],
            strict=True,
        )
        return [outer.value("tensor.insert", *triple) for triple in triples]

    return nest(build, [], op.outputs)
