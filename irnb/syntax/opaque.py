"""Ops in a syntax that irnb does not know. They keep their text, with holes for values, blocks and regions."""

from __future__ import annotations

import re
from contextlib import suppress
from enum import Enum
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from irnb.ir import Dense, Error, Location, Op, Resource, Type, Value
from irnb.ir.definitions import lookup
from irnb.ir.types import UNKNOWN
from irnb.syntax.formats import State
from irnb.syntax.scanner import IDENTIFIER, SPACE, STRING, SUFFIX, token, unquote
from irnb.syntax.value_parser import NAME, RESULTS

if TYPE_CHECKING:
    from irnb.syntax.parser import Argument, Parser
    from irnb.syntax.printer import Printer

# No real attribute can be spelled bare like these.
TEXT, PROPERTIES = "<text>", "<properties>"


class Hole(Enum):
    OPERAND, SUCCESSOR, REGION = range(3)
    HEADLESS_REGION = 3  # the op's text declares its arguments
    TWIN_REGION = 4  # its arguments have the names of those of the region before it, as in stablehlo.while


class Declared(NamedTuple):
    """A hole for the name, or else the location, of a region's argument."""

    region: int
    argument: int
    is_location: bool = False


class _Mention(NamedTuple):
    """A value's name, before it is known whether that is a use or a declaration."""

    name: str
    position: int
    is_location: bool = False


_DOTTED = r"[A-Za-z_]\w*+\.[\w$.]++"
# What can only begin an op, or end a block or the file.
OP_START = (
    rf"(?:{RESULTS}|[}}^]|{_DOTTED}(?!\s*+=)|{STRING}\(|(?:return|module|func|call|br|cond_br|yield)\b(?!\s*+=)"
    rf"|[#!]{SUFFIX}\s*+=|\{{-#|\Z)"
)
_at_op = re.compile(OP_START).match
_at_named_op = re.compile(rf"{RESULTS}\s*+(?:{_DOTTED}|{STRING}\()").match
_PIECE = re.compile(
    rf"%(?P<value>{NAME})|(?P<block>\^{SUFFIX})|(?P<break>[ \t]*+(?=[\r\n]|//){SPACE})|(?P<location>[ \t]*+loc\()"
    r'|(?P<elements>dense(?:_resource<|<"0x))|(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<string>")'
    r"|(?P<marker>[-=]>|::?|(?:in)?to\b(?![$.]))|(?P<angle>[#!]?[\w$.]++<|>)|[#!@]?[\w$.]++|[ \t]++|(?s:.)"
)
_REGION = re.compile(
    rf"\{{(?:[ \t]*+(?=[\n/]){SPACE}\}}|{SPACE}(?:\^|{RESULTS}|{STRING}\(|[\w.]*(?:return|yield)\s*+\}}"
    rf"|{IDENTIFIER}(?!{SPACE}[=,:]|[ \t]*+\}})(?:(?<=\w)(?!\s*+\}}))|{_DOTTED}\s*\n\s*+\}}))"
)
_AT_LABEL = re.compile(rf"\{{{SPACE}\^")
_ASSIGNED = re.compile(r"\s*+=(?![>=])")
_TYPED = token(r"\s*+:")
_SYMBOL = re.compile(rf"((?:[ \t]++\w++)*+)[ \t]*+@({SUFFIX}|{STRING})(?!::)")
_TIED = token(rf"%({NAME})")
_TERMINATORS = ("yield", "return", "terminator", "_end")
_SAME_TYPE_DIALECTS = ("stablehlo.", "mhlo.", "chlo.")  # where one type after the colon is the result's too


class _Reader:
    """Reads from the end of an op's name to where the next op seems to start."""

    def __init__(self, parser: Parser, state: State, name: str, position: int) -> None:
        self.parser, self.state, self.name = parser, state, name
        self.text, self.position = parser.text, position
        self.parts: list[Any] = []
        self.mentions: list[int] = []  # the places in `parts` of the names since the last region
        self.markers: list[tuple[str, int]] = []  # each `:`, `->` and the like outside brackets, with its end
        self.carried: list[Argument] = []  # declared as `%name = %value`
        self.symbol = _SYMBOL.match(self.text, position)

    def read(self) -> None:
        parser, text, parts = self.parser, self.text, self.parts
        opened: list[int] = []
        angles = 0
        while piece := _PIECE.match(text, self.position):
            kind, start = piece.lastgroup, self.position
            if not opened and self._ends_at(piece):
                break
            part: Any = piece[0]
            self.position = piece.end()
            if kind == "value":
                self.mentions.append(len(parts))
                part = _Mention(piece["value"], start)
            elif kind == "block":
                parser.position, part = start, Hole.SUCCESSOR
                self.state.successors.append(parser.successor())
            elif kind == "open":
                if part == "{" and not self._follows("attributes", start) and _REGION.match(text, start):
                    part = self._region(start)
                else:
                    opened.append(start)
            elif kind == "close":
                if text[opened.pop()] + part not in ("()", "[]", "{}"):
                    raise parser.error(f"{self.name}: this '{part}' closes another kind of bracket", start)
            elif kind == "break":
                part = " "
            elif kind == "string":
                self.position = parser.string_end(start)
                part = text[start : self.position]
            elif kind == "location":
                part = self._location(piece.end() - len("loc("))
            elif kind == "elements":
                part = self._elements(start, is_outermost=not opened and not angles)
            elif kind == "angle":
                angles = max(angles - 1, 0) if part == ">" else angles + 1
            elif kind == "marker" and not opened and not angles:
                self.markers.append((part, self.position))
            parts.append(part)
        if opened:
            raise parser.never_closed(opened[-1])
        if self.position == len(text) and (angles or self._follows((",", ":", "=", "->"), self.position)):
            parser.position = self.position
            raise parser.expected(f"the rest of {self.name}")

    def _follows(self, endings: str | tuple[str, ...], position: int) -> bool:
        return self.text[max(position - 40, 0) : position].rstrip().endswith(endings)

    def _ends_at(self, piece: re.Match[str]) -> bool:
        kind, start = piece.lastgroup, piece.start()
        if kind == "break":
            return bool(_at_op(self.text, piece.end())) and not self.text.endswith((",", ":", "=", "->"), 0, start)
        if kind == "value":
            return not self._follows(",", start) and bool(_at_named_op(self.text, start))
        return kind == "close" or (kind == "location" and not self._follows(("=", "<"), start))

    def _location(self, start: int) -> Any:
        """An attribute, or else the location of the argument named last."""
        parser, lead = self.parser, self.text[start - 1] * self.text[start - 1].isspace()
        parser.position, self.position = start, parser.balanced_end(start + len("loc"))
        if self._follows(("=", "<", ",", "[", "("), start):
            return lead + parser.attribute().text
        location = Location(parser.source, start, parser.debug_location())
        if not self.mentions:
            return ""
        name, position, _ = self.parts[self.mentions[-1]]
        parser.argument_locations[position] = location
        self.mentions.append(len(self.parts))
        return _Mention(name, position, is_location=True)

    def _elements(self, start: int, is_outermost: bool) -> Dense | Resource | str:
        """Weights are read as attributes, so that they stay undecoded and a resource stays with its user."""
        parser = self.parser
        parser.position, self.position = start, parser.balanced_end(self.text.index("<", start))
        with suppress(Error):
            if isinstance(attribute := parser.attribute(), Dense | Resource):
                colon = self.text.index(":", self.position) + 1
                self.markers += [(":", colon)] * is_outermost
                self.position = colon
                self.parts.append(attribute)
                return " :"
        return self.text[start : self.position]

    def _is_declaration(self, mention: _Mention) -> bool:
        """Whether a name that a region follows is one of its arguments. If it is defined already, it may shadow."""
        if not self.parser.defined(mention.name):
            return "#" not in mention.name
        end = mention.position + 1 + len(mention.name)
        is_parameter = self.symbol and self.text.startswith("(", self.symbol.end()) and _TYPED.match(self.text, end)
        return bool(is_parameter or _ASSIGNED.match(self.text, end) or self._follows(" as", mention.position))

    def _declare(self) -> list[Argument]:
        """Turns the names since the last region that declare arguments of the next into holes."""
        parser, parts, region = self.parser, self.parts, len(self.state.regions)
        arguments: list[Argument] = []
        numbers: dict[str, int] = {}
        for place in self.mentions:
            name, position, is_location = mention = parts[place]
            is_new = not is_location and name not in numbers and self._is_declaration(mention)
            if is_new:
                numbers[name] = len(arguments)
                arguments.append((name, self._declared_type(position + 1 + len(name)), position))
                parser.guessed_arguments.add(position)
            if name in numbers and (is_new or is_location or not parser.defined(name) or self.symbol):
                parts[place] = Declared(region, numbers[name], is_location)
        return arguments

    def _declared_type(self, position: int) -> Type:
        if found := _TYPED.match(self.text, position):
            self.parser.position = found.end()
            with suppress(Error):
                return self.parser.type()
        return UNKNOWN

    def _region(self, start: int) -> Hole:
        has_label = _AT_LABEL.match(self.text, start)
        arguments = [] if has_label else self._declare()
        hole = Hole.HEADLESS_REGION if arguments else Hole.REGION
        if arguments:
            is_carried = all(_ASSIGNED.match(self.text, position + 1 + len(name)) for name, _, position in arguments)
            self.carried = arguments if is_carried else []
        elif self.carried and not has_label:
            arguments, hole = self.carried, Hole.TWIN_REGION
        self.mentions.clear()
        self.parser.position = start
        self.parser.region(self.state, arguments)
        self.position = self.parser.region_end
        return hole

    def template(self) -> tuple[Any, ...]:
        """The parts, once the names that declared nothing have become operands."""
        parser, parts, operands = self.parser, self.parts, self.state.groups.setdefault("arguments", [])
        is_signature = self.symbol and not self.state.result_count and not self.state.regions
        parameters = set()  # of a function without a body
        for place, part in enumerate(parts):
            if isinstance(part, _Mention):
                name, position, is_location = part
                if is_signature and not parser.defined(name) and _TYPED.match(self.text, position + 1 + len(name)):
                    parameters.add(name)
                if is_location or name in parameters:
                    parts[place] = "" if is_location else f"%{name}"
                else:
                    operands.append(parser.resolve(name, position))
                    parts[place] = Hole.OPERAND
        while parts and isinstance(parts[-1], str) and not parts[-1].strip():
            parts.pop()
        joined: list[Any] = []
        for is_text, run in groupby(parts, lambda part: isinstance(part, str)):
            pieces = list(run)
            joined += [parser.expand_aliases("".join(pieces))] if is_text else pieces
        return tuple(joined)

    def defined_symbol(self) -> str | None:
        """The `@name` after its own name, if it looks like a function, a global or a container of them."""
        if not self.symbol or self.state.result_count or self.state.groups["arguments"]:
            return None
        keywords, name = self.symbol.groups()
        if self.state.regions or keywords or self.name.endswith(("func", "global", "import")):
            return unquote(name) if name[0] == '"' else name
        return None

    def result_types(self) -> list[Type] | None:
        """Types after the last `->` or `to` are the results'. Those after a last colon may be the operands'."""
        count, markers, operands = self.state.result_count, self.markers, self.state.groups["arguments"]
        if not count or not markers:
            return None
        marker, position = markers[-1]
        types = self._types_at(position, may_be_tied=marker == "->")
        if marker == "=>" and len(types) < count and len(markers) > 1:  # stream ops put their timepoint last
            types = self._types_at(markers[-2][1], may_be_tied=True) + types
        if marker == ":" and self.name.startswith(_SAME_TYPE_DIALECTS):
            types = types[-count:]
        elif marker == ":" and any(value.type is UNKNOWN or value.type in types for value in operands):
            return None
        return types if len(types) == count else None

    def _types_at(self, position: int, may_be_tied: bool) -> list[Type]:
        parser = self.parser

        def item() -> Type:
            tied = parser.match(_TIED) if may_be_tied else None
            value: Value | None = parser.defined(tied[1]) if tied else None
            type = value.type if value and not parser.accept_word("as") else parser.type()
            if parser.peek("{%"):
                parser.balanced()
            return type

        parser.move_to(position)
        try:
            return parser.bracketed("()", item) if parser.peek("(") else parser.separated(item)
        except Error:
            return []


def read_opaque(parser: Parser, state: State, name: str, position: int) -> State:
    """Reads the op whose name ends at `position`."""
    if _ASSIGNED.match(parser.text, position):
        raise parser.error(f"expected an op, found an entry for '{name}'", position - len(name))
    reader = _Reader(parser, state, name, position)
    reader.read()
    state.attributes[TEXT] = reader.template()
    if symbol := reader.defined_symbol():
        state.attributes["sym_name"] = symbol
    state.types, state.is_guess = reader.result_types() or [UNKNOWN] * state.result_count, True
    parser.move_to(reader.position)
    return state


def may_end_block(op: Op) -> bool:
    if not op.is_opaque:
        return op.definition.terminator
    return bool(op.successors) or op.name.endswith(_TERMINATORS) or lookup(op.name).terminator


def print_opaque(printer: Printer, op: Op) -> str:
    operands, successors, regions = iter(op.operands), iter(op.successors), iter(op.regions)
    texts, declared = [op.name], list[Value]()
    for part in op.attributes[TEXT]:
        if isinstance(part, str):
            texts.append(part)
        elif part is Hole.OPERAND:
            texts.append(f"%{next(operands).name}")
        elif part is Hole.SUCCESSOR:
            texts.append(f"^{next(successors).name}")
        elif isinstance(part, Declared):
            argument = op.regions[part.region].blocks[0].arguments[part.argument]
            texts.append(printer.location(argument.location) if part.is_location else f"%{argument.name}")
        elif isinstance(part, Hole):
            region = next(regions)
            if part is Hole.HEADLESS_REGION:
                declared = region.blocks[0].arguments
            elif part is Hole.TWIN_REGION:
                for argument, twin in zip(region.blocks[0].arguments, declared, strict=True):
                    argument.name = twin.name
            texts.append(printer.region(region, header=part is Hole.REGION))
        else:
            texts.append(printer.elements(part))
    return "".join(texts)
