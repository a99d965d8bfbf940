"""Checks that a module is well formed: its structure here, and each op by its definition."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from operator import attrgetter
from typing import NamedTuple

from irnb.ir.attributes import SymbolRef
from irnb.ir.collector import collector_paused
from irnb.ir.definitions import OPAQUE
from irnb.ir.diagnostics import plural
from irnb.ir.dominance import dominator_tree
from irnb.ir.module import SymbolTable
from irnb.ir.ops import MALFORMED, SEGMENTS, Block, MissingPart, Op, Region, Value
from irnb.ir.types import UNKNOWN, Type

_type = attrgetter("type")


class _Known(NamedTuple):
    """What one run of the verifier has found out so far."""

    symbols: SymbolTable
    sound_forms: set[tuple]
    sound_bodies: Container[Op]


def verify(root: Op, sound_bodies: Container[Op] = ()) -> None:
    """Raises an `Error` at the first op that is malformed. What is inside `sound_bodies` has been verified before."""
    with collector_paused():
        _verify_op(root, set(), _Known(SymbolTable(), set(), sound_bodies))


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


def _verify_op(op: Op, visible: set[Value], known: _Known) -> None:
    definition, operands, results, regions = op.definition, op.operands, op.results, op.regions
    is_checkable = True
    for operand in operands:
        if operand not in visible:
            raise op.error(f"{operand} is not defined on every path to this use")
        if not operand.type.is_definite:
            is_checkable = False
    for result in results:
        if not result.type.is_definite:
            is_checkable = False
    if definition is not OPAQUE:
        if len(operands) != len(definition.groups) or definition.variadic_groups > 1:
            _verify_operand_count(op)
        if len(results) != definition.results and definition.results is not None:
            raise op.error(f"it has {plural(definition.results, 'result')}, not {len(results)}")
        if len(regions) != definition.regions and definition.regions is not None:
            raise op.error(f"it has {plural(definition.regions, 'region')}, not {len(regions)}")
        if definition.terminator and op.next:
            raise op.error("it must be the last op of its block")
    for region in regions if regions and op not in known.sound_bodies else ():
        _verify_region(region, op.has_graph_regions, set() if definition.isolated else visible, known)
    if is_checkable:
        try:
            if definition.verify and definition.variadic_groups > 1 and definition.pure:
                _verify_by_form(op, definition.verify, known.sound_forms)
            elif definition.verify:
                definition.verify(op)
            if definition.symbol:
                attribute, check = definition.symbol
                require(op, isinstance(op.attributes.get(attribute), SymbolRef), f"'{attribute}' must be a symbol")
                check(op, known.symbols.resolve(op.attributes[attribute], op))
        except MissingPart:
            pass  # it is checked against an op that irnb could not read
        except MALFORMED as error:
            raise op.malformed(error) from error


def _verify_by_form(op: Op, check: Callable[[Op], None], sound_forms: set[tuple]) -> None:
    """Checks each form once. It is for pure ops with several lists of operands: linalg ops, slices and pads.

    Their checks are the costly ones, and may look only at what is in the form: the op's types and attributes, and what
    its blocks take and yield.
    """
    parts = [op.definition, *map(_type, op.operands), None, *map(_type, op.results), *op.attributes.items()]
    for region in op.regions:
        parts.append(None)
        for block in region.blocks:
            yielded = (block.last.name, *map(_type, block.last.operands)) if block.last else ()
            parts += [*map(_type, block.arguments), yielded]
    if (form := tuple(parts)) not in sound_forms:
        check(op)
        sound_forms.add(form)


def _verify_operand_count(op: Op) -> None:
    count, groups, variadic = len(op.operands), op.definition.groups, op.definition.variadic_groups
    if variadic > 1:
        sizes = op.attributes.get(SEGMENTS)
        fits = isinstance(sizes, tuple) and len(sizes) == len(groups) and {*map(type, sizes)} == {int}
        if not (fits and sum(op.attributes[SEGMENTS]) == count and min(op.attributes[SEGMENTS]) >= 0):
            raise op.error(f"{SEGMENTS} does not match its operands")
    elif not variadic or count < len(groups) - 1:
        raise op.error(f"it takes {plural(len(groups) - variadic, 'operand')}, not {count}")


def _verify_region(region: Region, is_graph: bool, visible: set[Value], known: _Known) -> None:
    blocks = unordered = region.blocks
    if len(blocks) == 1 and not is_graph:
        visible.difference_update(_verify_block(blocks[0], visible, known))
        return
    if len(blocks) > 1:
        tree = dominator_tree(region)
        pending: list[Block | list[Value]] = [blocks[0]]  # a block to enter, or the values that leaving one hides
        while pending:
            if isinstance(item := pending.pop(), Block):
                pending += [_verify_block(item, visible, known), *tree[item][::-1]]
            else:
                visible.difference_update(item)
        unordered = [block for block in blocks if block not in tree]
    # Order means nothing in a graph region, or in a block that is never reached.
    values = [value for block in blocks for value in block.arguments]
    values += [result for block in blocks for op in block.ops for result in op.results]
    visible.update(values)
    for block in unordered:
        _verify_block(block, visible, known)
    visible.difference_update(values)


def _verify_block(block: Block, visible: set[Value], known: _Known) -> list[Value]:
    """Gives the values that the block defines, which it leaves in `visible`."""
    defined, names, op = list(block.arguments), set[str](), block.first
    visible.update(defined)
    while op is not None:
        _verify_op(op, visible, known)
        if results := op.results:
            visible.update(results)
            defined += results
        if "sym_name" in op.attributes and isinstance(name := op.attributes["sym_name"], str) and not op.is_opaque:
            require(op, name not in names, f"@{name} is defined twice")
            names.add(name)
        op = op.next
    return defined
