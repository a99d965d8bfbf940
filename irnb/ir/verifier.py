"""Checks that a module is well formed: its structure here, and each op by its definition."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.ir.attributes import SymbolRef
from irnb.ir.diagnostics import plural
from irnb.ir.module import SymbolTable
from irnb.ir.ops import SEGMENTS, Block, Op, Region, Value
from irnb.ir.types import UNKNOWN, Type


def verify(root: Op) -> None:
    """Raises an `Error` at the first op that is malformed."""
    _verify_op(root, set(), SymbolTable())


def require(op: Op, condition: object, message: str) -> None:
    if not condition:
        raise op.error(message)


def require_types(op: Op, values: Sequence[Value], types: Sequence[Type], wanted_by: str) -> None:
    """Requires `values` to have `types`. `wanted_by` completes "but ... 2 values", as in "@f returns"."""
    if len(values) != len(types):
        raise op.error(f"it has {plural(len(values), 'value')}, but {wanted_by} {len(types)}")
    for value, type in zip(values, types, strict=True):
        if value.type is not type and value.type is not UNKNOWN:
            raise op.error(f"{value} is {value.type}, but {wanted_by} {type}")


def _verify_op(op: Op, visible: set[Value], table: SymbolTable) -> None:
    for operand in op.operands:
        if operand not in visible:
            raise op.error(f"{operand} is not defined on every path to this use")
    definition = op.definition
    if not op.is_opaque:
        _verify_arity(op)
    for region in op.regions:
        _verify_region(region, set() if definition.isolated else visible, table)
    if (definition.verify or definition.symbol) and all(operand.type is not UNKNOWN for operand in op.operands):
        with op.reading():
            if definition.verify:
                definition.verify(op)
            if definition.symbol:
                attribute, check = definition.symbol
                require(op, isinstance(op.attributes.get(attribute), SymbolRef), f"'{attribute}' must be a symbol")
                check(op, table.resolve(op.attributes[attribute], op))


def _verify_arity(op: Op) -> None:
    definition = op.definition
    count, groups = len(op.operands), definition.groups
    if definition.variadic_groups > 1:
        sizes = op.attributes.get(SEGMENTS)
        fits = isinstance(sizes, tuple) and len(sizes) == len(groups) and all(type(size) is int for size in sizes)
        require(op, fits and sum(op.attributes[SEGMENTS]) == count, f"{SEGMENTS} does not match its operands")
    elif count != len(groups) and (not definition.variadic_groups or count < len(groups) - 1):
        raise op.error(f"it takes {plural(len(groups) - definition.variadic_groups, 'operand')}, not {count}")
    if definition.results is not None and len(op.results) != definition.results:
        raise op.error(f"it has {plural(definition.results, 'result')}, not {len(op.results)}")
    if definition.regions is not None and len(op.regions) != definition.regions:
        raise op.error(f"it has {plural(definition.regions, 'region')}, not {len(op.regions)}")
    if definition.terminator and op.next:
        raise op.error("it must be the last op of its block")


def _verify_region(region: Region, visible: set[Value], table: SymbolTable) -> None:
    dominators = _dominators(region) if len(region.blocks) > 1 else {}
    for block in region.blocks:
        ops = block.ops
        added = list(block.arguments)
        for dominator in dominators.get(block, {block}) - {block}:
            added += [*dominator.arguments, *(result for op in dominator.ops for result in op.results)]
        visible.update(added)
        names: set[str] = set()
        for op in ops:
            _verify_op(op, visible, table)
            visible.update(op.results)
            added += op.results
            if isinstance(name := op.attributes.get("sym_name"), str):
                require(op, name not in names, f"@{name} is defined twice")
                names.add(name)
        visible.difference_update(added)


def _dominators(region: Region) -> dict[Block, set[Block]]:
    entry, *others = region.blocks
    predecessors: dict[Block, list[Block]] = {block: [] for block in region.blocks}
    for block in region.blocks:
        for successor in block.last.successors if block.last else ():
            predecessors[successor].append(block)
    dominators = {entry: {entry}} | {block: set(region.blocks) for block in others}
    changed = True
    while changed:
        changed = False
        for block in others:
            if predecessors[block]:
                common = {block} | set.intersection(*(dominators[other] for other in predecessors[block]))
                changed |= common != dominators[block]
                dominators[block] = common
    return dominators
