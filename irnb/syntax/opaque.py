"""Ops in a syntax that irnb does not know. They keep their text, with holes for values, blocks and regions."""

from __future__ import annotations

import re
from contextlib import suppress
from enum import Enum
from itertools import groupby
from typing import TYPE_CHECKING

from irnb.ir import Error, Op, Type
from irnb.ir.types import UNKNOWN
from irnb.syntax.formats import State
from irnb.syntax.scanner import IDENTIFIER, SPACE, STRING, SUFFIX

if TYPE_CHECKING:
    from irnb.syntax.parser import Argument, Parser
    from irnb.syntax.printer import Printer

# No real attribute can be spelled bare like these.
TEXT, PROPERTIES = "<text>", "<properties>"


class Hole(Enum):
    OPERAND, ARGUMENT, SUCCESSOR, REGION, HEADLESS_REGION = range(5)


_PIECE = re.compile(
    rf"(?P<value>%{SUFFIX}(?:#[0-9]+)?)|(?P<block>\^{SUFFIX})|(?P<break>[ \t]*+(?://[^\n]*+)?\r?\n{SPACE})"
    rf"|(?P<open>[(\[{{])|(?P<close>[)\]}}])|(?P<location>[ \t]+loc\()|{STRING}|->|[#!]?[\w$.]++|(?s:.)"
)
_NEW_OP = re.compile(
    rf"%{SUFFIX}(?::[0-9]+)?(?:\s*,\s*%{SUFFIX}(?::[0-9]+)?)*\s*=|[}}^]|{STRING}\(|[A-Za-z_]\w*\.[\w$.]++(?!\s*=)"
    rf"|(?:return|module|func|call|br|cond_br)\b|[#!]{SUFFIX}\s*=|\{{-#|\Z"
)
_REGION = re.compile(
    rf"\{{(?!-#)(?:\s*\n\s*\}}|{SPACE}(?!(?:{IDENTIFIER}|{STRING})\s*(?:[=,]|[ \t]*\}})|\}}|%[^=\n{{]*\}}))"
)
_DECLARES = re.compile(r"\s*(?::|=(?!>))|\s+(?:in|as)\b")


def read_opaque(parser: Parser, state: State, position: int) -> State:
    """Reads from the end of the op's name to where the next op seems to start."""
    text, parts, depth = parser.text, list[str | Hole](), 0
    operands = state.groups["arguments"] = []
    arguments: dict[int, Argument] = {}  # by their place in `parts`; they belong to the next region
    type_starts = []
    while piece := _PIECE.match(text, position):
        kind, start, position = piece.lastgroup, position, piece.end()
        ends = kind == "break" and not text.endswith((",", ":", "=", "->"), 0, start) and _NEW_OP.match(text, position)
        if depth == 0 and (ends or kind in ("close", "location")):
            position = start
            break
        part: str | Hole = piece[0]
        if kind == "value":
            name = piece[0][1:]
            if not parser.is_defined(name) and (parts[-2:] == ["as", " "] or _DECLARES.match(text, position)):
                arguments[len(parts)] = (name, UNKNOWN, start)
            else:
                operands.append(parser.resolve(name, start))
                part = Hole.OPERAND
        elif kind == "block" or _REGION.match(text, start):
            parser.position = start
            part = _read_block_or_region(parser, state, parts, arguments)
            position = piece.end() if kind == "block" else parser.region_end
        elif kind == "location":
            position, part = parser.balanced_end(position - 1), ""
        elif kind == "break":
            part = " "
        elif kind:
            depth += 1 if kind == "open" else -1
        elif depth == 0 and piece[0] in (":", "->", "to"):
            type_starts.append(position)
        parts.append(part)
    for name, _, used_at in arguments.values():
        if state.result_count or not any(isinstance(part, str) and part.startswith("@") for part in parts):
            raise parser.error(f"%{name} is not defined", used_at)  # only a declaration names values it never defines
    state.attributes[TEXT] = _joined(parser, parts)
    state.types = _guess_result_types(parser, type_starts, state.result_count)
    parser.move_to(position)
    return state


def _read_block_or_region(
    parser: Parser, state: State, parts: list[str | Hole], arguments: dict[int, Argument]
) -> Hole:
    if parser.peek("^"):
        state.successors.append(parser.successor())
        return Hole.SUCCESSOR
    parser.region(state, list(arguments.values()))
    hole = Hole.HEADLESS_REGION if arguments else Hole.REGION
    for place in arguments:
        parts[place] = Hole.ARGUMENT
    arguments.clear()
    return hole


def _joined(parser: Parser, parts: list[str | Hole]) -> tuple[str | Hole, ...]:
    joined: list[str | Hole] = []
    for is_text, run in groupby(parts, lambda part: isinstance(part, str)):
        pieces = list(run)
        joined += [parser.expand_aliases("".join(map(str, pieces)))] if is_text else pieces
    return tuple(joined)


def _guess_result_types(parser: Parser, starts: list[int], count: int) -> list[Type]:
    """Only a type after `->` or `to` is surely a result's. Otherwise the first use that spells it will tell."""
    if count and starts and not parser.text.endswith(":", 0, starts[-1]):
        parser.move_to(starts[-1])
        with suppress(Error):
            if len(types := parser.result_types()) == count:
                return types
    return [UNKNOWN] * count


def print_opaque(printer: Printer, op: Op) -> str:
    holes = [part for part in op.attributes[TEXT] if part in (Hole.REGION, Hole.HEADLESS_REGION)]
    regions = list(zip(op.regions, holes, strict=True))
    printed = (printer.region(region, header=hole is Hole.REGION) for region, hole in regions)
    declared = (region.blocks[0].arguments for region, hole in regions if hole is Hole.HEADLESS_REGION)
    fillers = {
        Hole.OPERAND: map(repr, op.operands),
        Hole.ARGUMENT: (repr(argument) for arguments in declared for argument in arguments),
        Hole.SUCCESSOR: (f"^{block.name}" for block in op.successors),
        Hole.REGION: printed,
        Hole.HEADLESS_REGION: printed,
    }
    return op.name + "".join(part if isinstance(part, str) else next(fillers[part]) for part in op.attributes[TEXT])
