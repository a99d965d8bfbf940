"""Lines that differ only in the names of their values are read once. Most lines of a model repeat an earlier one."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from irnb.ir import Attribute, Op, OpDefinition, Type, Value
from irnb.syntax.opaque import OP_START
from irnb.syntax.scanner import SPACE
from irnb.syntax.value_parser import NAME

# A line that opens no region, and that the next cannot continue.
match_line = re.compile(rf"([^\n]{{1,2000}}+)(?<![{{,])\n{SPACE}(?={OP_START})").match
split_line = re.compile(f"%({NAME})").split


class Template(NamedTuple):
    """An op without its values. It holds only for operands of the same types, from which its own may follow."""

    name: str
    definition: OpDefinition
    operands: Sequence[tuple[int, Type]]  # for each, which piece of the split line names it
    types: Sequence[Type]
    attributes: dict[str, Attribute]
    is_named: bool  # whether the line opens with its result's name
    offset: int  # of the op's name in the line, less the length of the result's
    debug: str | None
    is_guess: bool


def template_of(op: Op, pieces: list[str], values: Mapping[str, Value], offset: int, is_guess: bool) -> Template | None:
    """The template of the op read from a line, if each name in the line was just its one result or one operand."""
    is_named = offset > 0
    places = range(1 + 2 * is_named, len(pieces), 2)
    if op.regions or op.successors or len(places) != len(op.operands) or (is_named and len(op.results) != 1):
        return None
    if is_named and op.results[0].name != pieces[1]:
        return None
    used, definition = [values.get(pieces[place]) for place in places], op.definition
    place_of = dict(zip(used, places, strict=True))
    if len(place_of) == len(used) and place_of.keys() == set(op.operands):
        operands = [(place_of[value], value.type) for value in op.operands]
    elif definition.operands is None and len(definition.formats) <= 1 and tuple(used) == op.operands:
        operands = [(place, value.type) for place, value in zip(places, op.operands, strict=True)]
    else:
        return None  # a value is used twice, and there is no telling which mention went where
    assert op.location is not None
    types, offset = [result.type for result in op.results], offset - len(pieces[1]) if is_named else 0
    attributes, debug = dict(op.attributes), op.location.debug
    return Template(op.name, definition, operands, types, attributes, is_named, offset, debug, is_guess)
