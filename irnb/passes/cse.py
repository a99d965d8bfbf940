"""Common subexpression elimination."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from irnb.ir import Op, Region, Value
from irnb.rewrite import register_pass


@register_pass("cse")
def cse(root: Op) -> Counter[str]:
    """Keeps one of each pure op or assertion that is repeated with the same operands."""
    fired: Counter[str] = Counter()
    for region in root.regions:
        _eliminate(region, {}, fired)
    return fired


def _eliminate(region: Region, known: dict[Hashable, Op], fired: Counter[str]) -> None:
    for block in region.blocks:
        count = len(known)
        for op in block.ops:
            for inner in op.regions:
                _eliminate(inner, {} if op.definition.isolated or op.is_opaque else known, fired)
            if op.is_pure or op.name == "cf.assert":
                first = known.setdefault(op.operands if op.name == "cf.assert" else structure_of(op), op)
                if first is not op:
                    op.replace(first.results)
                    fired[op.name] += 1
        while len(known) > count:
            known.popitem()


def structure_of(op: Op, numbers: dict[Value, int] | None = None, ignored: tuple[str, ...] = ()) -> Hashable:
    """A key that two ops share if they are the same but for names, locations and the `ignored` attributes."""
    numbers = {} if numbers is None else numbers
    operands = tuple(map(numbers.get, op.operands, op.operands))
    regions = []
    for region in op.regions:
        for block in region.blocks:
            for argument in block.arguments:
                numbers[argument] = len(numbers)
            types = tuple([argument.type for argument in block.arguments])
            regions.append((types, *[structure_of(inner, numbers, ignored) for inner in block.ops]))
    result_types = []
    for result in op.results:
        numbers[result] = len(numbers)
        result_types.append(result.type)
    attributes = op.attributes.items()
    return (
        op.name,
        frozenset(operands) if op.definition.commutative else operands,
        frozenset([entry for entry in attributes if entry[0] not in ignored] if ignored else attributes),
        tuple(result_types),
        tuple(regions),
        op.successors,
    )
