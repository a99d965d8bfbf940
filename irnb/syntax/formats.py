"""Format strings: one of them both reads and prints an op.

A format looks like the op's text after its name, and its spaces are the ones printed.

    %x  %x?  %x*      an operand, an optional one, a list
    $x                an attribute; $x:int, :index, :ints, :keyword and :symbol are written without decoration
    &name(a, b)       a directive: one of those below, or one that a dialect adds with @directive
    {{ ...}}          an optional part: read if its first element is next, printed if it has anything to say

Anything else is literal.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby, takewhile
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

from irnb.ir import UNIT, Attribute, Block, DenseArray, Number, Op, OpDefinition, Region, Type, Value
from irnb.ir.ops import SEGMENTS
from irnb.ir.types import index, spell_results
from irnb.syntax.scanner import SPACE
from irnb.syntax.spelling import spell_key, spell_symbol

if TYPE_CHECKING:
    from irnb.syntax.parser import Argument, Parser
    from irnb.syntax.printer import Printer


class State:
    """The parts of the op being read."""

    __slots__ = (
        "arguments", "attributes", "definition", "groups", "is_guess", "regions", "result_count", "successors", "types",
    )  # fmt: skip

    def __init__(self, definition: OpDefinition, result_count: int) -> None:
        self.definition = definition
        self.result_count = result_count  # how many names stand before the `=`
        self.groups: dict[str, list[Value]] = {}
        self.attributes: dict[str, Attribute] = {}
        self.types: list[Type] | None = None
        self.is_guess = False  # whether a later use may overrule `types`
        self.regions: list[Region] = []
        self.successors: list[Block] = []
        self.arguments: list[Argument] = []  # named ahead of the region that they belong to


class Element:
    """A piece of a format. Its arguments arrive without their `%`, `$`, `*` and `?`."""

    spells: tuple[str, ...] = ()  # attributes that it prints, beyond those named with `$`

    def parse(self, parser: Parser, state: State) -> None:
        raise NotImplementedError

    def print(self, printer: Printer, op: Op) -> str:
        raise NotImplementedError

    def is_next(self, parser: Parser) -> bool:
        """Needed only to open an optional part."""
        raise NotImplementedError

    def is_present(self, op: Op) -> bool:
        return False


E = TypeVar("E", bound=type[Element])
_DIRECTIVES: dict[str, Callable[..., Element]] = {}


@dataclass_transform()
def directive(name: str) -> Callable[[E], E]:
    def register(element: E) -> E:
        _DIRECTIVES[name] = dataclass(element)
        return element

    return register


@dataclass
class Literal(Element):
    text: str

    def is_next(self, parser: Parser) -> bool:
        return parser.peek(self.text) and (not self.text[0].isalpha() or parser.peek_word() == self.text)

    def parse(self, parser: Parser, state: State) -> None:
        parser.expect(self.text)

    def print(self, printer: Printer, op: Op) -> str:
        return self.text


@dataclass
class Operands(Element):
    name: str
    arity: str

    def is_next(self, parser: Parser) -> bool:
        return parser.at_operand()

    def is_present(self, op: Op) -> bool:
        return bool(op.group(self.name))

    def parse(self, parser: Parser, state: State) -> None:
        if self.arity == "*":
            state.groups[self.name] = parser.operands()
        elif not self.arity or parser.at_operand():
            state.groups[self.name] = [parser.operand()]

    def print(self, printer: Printer, op: Op) -> str:
        return printer.values(op.group(self.name))


_ATTRIBUTE_KINDS: dict[str, tuple[Callable[[Parser], Attribute], Callable[[Attribute], str]]] = {
    "int": (lambda parser: parser.integer(), str),
    "index": (lambda parser: Number(parser.integer(), index), lambda number: str(int(number))),
    "ints": (lambda parser: DenseArray(parser.bracketed("[]", parser.integer)), lambda values: str(list(values))),
    "keyword": (lambda parser: parser.key(), spell_key),
    "symbol": (lambda parser: parser.symbol(), spell_symbol),
}


@dataclass
class NamedAttribute(Element):
    name: str
    kind: str

    def is_next(self, parser: Parser) -> bool:
        return parser.peek("@" if self.kind == "symbol" else '"')

    def is_present(self, op: Op) -> bool:
        return self.name in op.attributes

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.name] = _ATTRIBUTE_KINDS[self.kind][0](parser) if self.kind else parser.attribute()

    def print(self, printer: Printer, op: Op) -> str:
        return (_ATTRIBUTE_KINDS[self.kind][1] if self.kind else printer.attribute)(op.attributes[self.name])


class _Literals(Element):
    """Literals in a row, matched at once."""

    def __init__(self, literals: list[Literal]) -> None:
        self._literals = literals
        words = (re.escape(each.text) + (r"(?![\w$.])" if each.text[0].isalpha() else "") for each in literals)
        self.match = re.compile("".join(word + SPACE for word in words)).match

    def parse(self, parser: Parser, state: State) -> None:
        if found := self.match(parser.text, parser.position):
            parser.position = found.end()
        else:
            for literal in self._literals:  # to say which one is missing
                literal.parse(parser, state)


class Sequence(Element):
    """Elements in a row; the strings among them are spaces."""

    def __init__(self, parts: list[Element | str]) -> None:
        self.parts = parts
        self.elements = [part for part in parts if isinstance(part, Element)]
        self.spells = tuple(name for element in self.elements for name in element.spells)
        self._readers: list[Callable[[Parser, State], None]] = []
        for is_literal, run in groupby(self.elements, lambda element: isinstance(element, Literal)):
            elements: list[Any] = list(run)
            self._readers += [_Literals(elements).parse] if is_literal else [each.parse for each in elements]
        self._writers: list[tuple[str, Callable[[Printer, Op], str]]] = []  # each with the fixed text before it
        self._tail = ""
        for part in parts:
            if isinstance(part, str | Literal):
                self._tail += part if isinstance(part, str) else part.text
            else:
                self._writers.append((self._tail, part.print))
                self._tail = ""

    def parse(self, parser: Parser, state: State) -> None:
        for read in self._readers:
            read(parser, state)

    def print(self, printer: Printer, op: Op) -> str:
        text = ""
        for fixed, write in self._writers:
            text += fixed + write(printer, op)
        return text + self._tail


class Optional(Sequence):
    def __init__(self, parts: list[Element | str]) -> None:
        super().__init__(parts)
        leading: list[Any] = list(takewhile(lambda element: isinstance(element, Literal), self.elements))
        self._opening = _Literals(leading).match if leading else None
        self._rest = self._readers[1:]
        self._tellers = [element.is_present for element in self.elements if not isinstance(element, Literal)]

    def is_present(self, op: Op) -> bool:
        for is_present in self._tellers:  # noqa: SIM110 (a generator takes twice as long)
            if is_present(op):
                return True
        return False

    def parse(self, parser: Parser, state: State) -> None:
        if self._opening and (found := self._opening(parser.text, parser.position)):
            parser.position = found.end()
            for read in self._rest:
                read(parser, state)
        elif self.elements[0].is_next(parser):
            Sequence.parse(self, parser, state)

    def print(self, printer: Printer, op: Op) -> str:
        return Sequence.print(self, printer, op) if self.is_present(op) else ""


@directive("type")
class Types(Element):
    """The types of an operand group, or of the "results"."""

    name: str

    def is_present(self, op: Op) -> bool:
        return bool(op.results if self.name == "results" else op.group(self.name))

    def parse(self, parser: Parser, state: State) -> None:
        if self.name != "results":
            parser.types_of(state.groups.get(self.name, []))
        else:
            state.types = [parser.type()] if state.definition.results == 1 else parser.separated(parser.type)

    def print(self, printer: Printer, op: Op) -> str:
        return printer.types(op.results if self.name == "results" else op.group(self.name))


@directive("results")
class ResultTypes(Element):
    """What follows an arrow. With the argument "parenthesized", even one type has parentheses."""

    style: str = ""

    def is_present(self, op: Op) -> bool:
        return bool(op.results)

    def parse(self, parser: Parser, state: State) -> None:
        state.types = parser.bracketed("()", parser.type) if parser.peek("(") else parser.separated(parser.type)

    def print(self, printer: Printer, op: Op) -> str:
        return f"({printer.types(op.results)})" if self.style else spell_results([value.type for value in op.results])


@directive("signature")
class Signature(Element):
    """`(operand types) -> result types`."""

    def parse(self, parser: Parser, state: State) -> None:
        start, type = parser.position, parser.function_type()
        operands = [value for name in state.definition.groups for value in state.groups.get(name, ())]
        parser.check_signature(operands, type, start)
        state.types = list(type.results)

    def print(self, printer: Printer, op: Op) -> str:
        return f"({printer.types(op.operands)}) -> {spell_results([value.type for value in op.results])}"


@directive("attrs")
class AttributeDictionary(Element):
    """The attributes that the format has no other place for, after a keyword if one is given. Brings its own space."""

    keyword: str = ""

    def parse(self, parser: Parser, state: State) -> None:
        if parser.accept_word(self.keyword) if self.keyword else parser.at_dictionary():
            state.attributes.update(parser.dictionary())

    def print(self, printer: Printer, op: Op) -> str:
        if not op.attributes:
            return ""
        spelled = compile_format(op.definition.formats[0]).spells
        entries = [entry for entry in op.attributes.items() if entry[0] not in spelled]
        if SEGMENTS in op.attributes and not op.definition.variadic_groups:  # a pass left it behind as a plain one
            entries.append((SEGMENTS, op.attributes[SEGMENTS]))
        return f"{self.keyword and ' '}{self.keyword} {{{printer.entries(entries)}}}" if entries else ""


@directive("flag")
class Flag(Element):
    """A keyword that stands for a unit attribute. Brings its own space."""

    keyword: str
    name: str

    def parse(self, parser: Parser, state: State) -> None:
        if parser.accept_word(self.keyword):
            state.attributes[self.name] = UNIT

    def print(self, printer: Printer, op: Op) -> str:
        return f" {self.keyword}" if self.name in op.attributes else ""


@directive("region")
class RegionElement(Element):
    number: str = "0"

    def is_next(self, parser: Parser) -> bool:
        return parser.peek("{") and not parser.peek("{-#")

    def is_present(self, op: Op) -> bool:
        return int(self.number) < len(op.regions) and bool(op.regions[int(self.number)].blocks)

    def parse(self, parser: Parser, state: State) -> None:
        parser.region(state)

    def print(self, printer: Printer, op: Op) -> str:
        return printer.region(op.regions[int(self.number)])


@directive("successor")
class Successor(Element):
    """`^block(%values : types)`."""

    number: str
    operands: str

    def parse(self, parser: Parser, state: State) -> None:
        state.successors.append(parser.successor())
        if parser.accept("("):
            values = state.groups[self.operands] = parser.operands()
            parser.expect(":")
            parser.types_of(values)
            parser.expect(")")

    def print(self, printer: Printer, op: Op) -> str:
        name, values = op.successors[int(self.number)].name, op.group(self.operands)
        return f"^{name}({printer.values(values)} : {printer.types(values)})" if values else f"^{name}"


_PIECE = re.compile(
    r"(?P<space>\s+)|%(?P<operand>\w+)(?P<arity>[*?]?)|\$(?P<attribute>\w+)(?::(?P<kind>\w+))?"
    r"|&(?P<directive>\w+)(?:\((?P<arguments>[^()]*)\))?|\{\{|\}\}(?!\})|[-=]>|\w+|."
)


@cache
def compile_format(text: str) -> Sequence:
    def parts(pieces: Iterator[re.Match[str]]) -> Iterator[Element | str]:
        for piece in pieces:
            if piece[0] == "}}":
                return
            if piece[0] == "{{":
                yield Optional(list(parts(pieces)))
            elif piece["operand"]:
                yield Operands(piece["operand"], piece["arity"])
            elif piece["attribute"]:
                yield NamedAttribute(piece["attribute"], piece["kind"] or "")
            elif piece["directive"]:
                yield _DIRECTIVES[piece["directive"]](*re.findall(r"[\w|.]+", piece["arguments"] or ""))
            else:
                yield piece["space"] or Literal(piece[0])

    compiled = Sequence(list(parts(_PIECE.finditer(text))))
    compiled.spells += (SEGMENTS, *re.findall(r"\$(\w+)", text))
    return compiled
