"""Format directives that several dialects share, and the mixed lists of static and dynamic sizes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from irnb.ir import (
    DYNAMIC,
    UNIT,
    Attribute,
    Builder,
    DenseArray,
    Error,
    Op,
    OpaqueAttribute,
    OpDefinition,
    Source,
    Value,
    plural,
    type_of,
)
from irnb.ir.ops import flatten_groups
from irnb.ir.types import f64, i64, index
from irnb.syntax.attribute_parser import AttributeParser
from irnb.syntax.formats import AttributeDictionary, Element, State, compile_format, directive
from irnb.syntax.parser import Argument, Parser
from irnb.syntax.printer import Printer
from irnb.syntax.spelling import quote, spell_key

Size = int | Value

TERMINATOR = "&attrs{{ %values* : &type(values)}}"
YIELD = "{{ %values*}}&attrs{{ : &type(values)}}"
CAST = " %source&attrs : &type(source) to &type(results)"
OFFSETS, SIZES, STRIDES = (f"&mixed(%{name}*, $static_{name})" for name in ("offsets", "sizes", "strides"))


def mixed(op: Op, name: str) -> list[Size]:
    """Merges the attribute `static_<name>` with the operand group `<name>`."""
    dynamic = iter(op.group(name))
    return [next(dynamic) if size == DYNAMIC else size for size in op.attributes[f"static_{name}"]]


def split(sizes: Sequence[Size]) -> tuple[DenseArray, list[Value]]:
    """The inverse of `mixed`."""
    if not (dynamic := [size for size in sizes if type(size) is Value]):
        return DenseArray(sizes), []  # type: ignore[arg-type]
    return DenseArray(DYNAMIC if isinstance(size, Value) else size for size in sizes), dynamic


def check_mixed(op: Op, count: int, *names: str) -> None:
    for name in names:
        static = op.attributes[f"static_{name}"]
        if len(static) != count or static.count(DYNAMIC) != len(op.group(name)):
            raise op.error(f"it needs {count} {name.replace('_', ' ')} entries, not {len(static)}")
        if wrong := [value for value in op.group(name) if value.type.text != "index"]:
            raise op.error(f"{wrong[0]} is {wrong[0].type}, but {name} must be of type index")


def upgrade_mixed(op: Op, build: Builder) -> None:
    """Until late 2022 the generic form marked a dynamic size or padding with -1."""
    for name in ("sizes", "low", "high"):
        static = op.attributes.get(f"static_{name}", ())
        if -1 in static and DYNAMIC not in static and op.group(name):
            op.attributes[f"static_{name}"] = DenseArray(DYNAMIC if size == -1 else size for size in static)


def read_sizes(parser: Parser, brackets: str) -> list[Size]:
    return parser.bracketed(brackets, lambda: parser.operand() if parser.peek("%") else parser.integer())


@directive("mixed")
class Mixed(Element):
    """`[4, %n]`, or `(4, %n)` with the argument "parenthesized"."""

    name: str
    static: str
    style: str = ""

    def is_present(self, op: Op) -> bool:
        return bool(op.attributes.get(self.static))

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.static], state.groups[self.name] = split(read_sizes(parser, "()" if self.style else "[]"))

    def print(self, printer: Printer, op: Op) -> str:
        text = str(mixed(op, self.name))
        return f"({text[1:-1]})" if self.style else text


_VISIBILITIES = {None: "", "public": " public", "private": " private", "nested": " nested"}


@directive("visibility")
class Visibility(Element):
    """`public`, `private`, `nested` or nothing. Brings its own space."""

    spells = ("sym_visibility",)

    def parse(self, parser: Parser, state: State) -> None:
        if word := parser.accept_word("public", "private", "nested"):
            state.attributes["sym_visibility"] = word

    def print(self, printer: Printer, op: Op) -> str:
        return _VISIBILITIES[op.attributes.get("sym_visibility")]


def attribute_in(parser: Parser, text: str, position: int) -> Attribute:
    """Reads an attribute that the op spells in its own way at `position`, from `text` in the usual way."""
    inner = AttributeParser(Source("attribute", text), parser.constants)
    inner.blobs = parser.blobs
    try:
        return inner.attribute()
    except Error as error:
        raise parser.error(error.message, position) from None


@directive("result")
class _Result(Element):
    """The type of one result: the one of that number, or the "last"."""

    number: str

    def parse(self, parser: Parser, state: State) -> None:
        state.types = [*(state.types or ()), parser.type()]

    def print(self, printer: Printer, op: Op) -> str:
        return op.results[-1 if self.number == "last" else int(self.number)].type.text


@directive("twice")
class _Twice(Element):
    """The type of two results."""

    def parse(self, parser: Parser, state: State) -> None:
        state.types = [parser.type()] * 2

    def print(self, printer: Printer, op: Op) -> str:
        return op.results[0].type.text


@directive("trait")
class _Trait(AttributeDictionary):
    """Like `&attrs`, but the dictionary may be an alias."""

    def parse(self, parser: Parser, state: State) -> None:
        start = parser.position
        if not isinstance(trait := parser.attribute(), dict):
            raise parser.error("expected a dictionary of attributes", start)
        state.attributes.update(trait)


@directive("string")
class _String(Element):
    """A string that does not take a `: type` after it for its own."""

    name: str

    def is_next(self, parser: Parser) -> bool:
        return parser.peek('"')

    def is_present(self, op: Op) -> bool:
        return self.name in op.attributes

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.name] = parser.string()

    def print(self, printer: Printer, op: Op) -> str:
        return printer.attribute(op.attributes[self.name])


@directive("stripped")
class _Stripped(_String):
    """A dialect's attribute, which may be written from its `<` on."""

    prefix: str

    def parse(self, parser: Parser, state: State) -> None:
        if parser.peek("<"):
            state.attributes[self.name] = OpaqueAttribute(f"#{self.prefix}{parser.expand_aliases(parser.balanced())}")
        else:
            state.attributes[self.name] = parser.attribute()


@directive("inherent")
class _Inherent(Element):
    """`<name = value>` for the attributes listed with `|`, with no type on a plain number. Brings its own space."""

    names: str

    def __post_init__(self) -> None:
        self.spells = tuple(self.names.split("|"))

    def parse(self, parser: Parser, state: State) -> None:
        if parser.peek("<"):
            state.attributes.update(parser.dictionary("<>"))

    def print(self, printer: Printer, op: Op) -> str:
        def entry(name: str, value: Any) -> str:
            text = printer.attribute(tuple(value) if isinstance(value, DenseArray) else value)
            text = text.rpartition(" : ")[0] if type_of(value) in (i64, index, f64) else text
            return name if value is UNIT else f"{name} = {text}"

        entries = [entry(name, op.attributes[name]) for name in self.spells if name in op.attributes]
        return f" <{', '.join(entries)}>" if entries else ""


_ENUMS: list[dict[int, str]] = []


def enum(attribute: str, cases: str | dict[int, str], style: str = "") -> str:
    """The format of an enum, given its cases in the order of their numbers, or of a bit set, given them by mask.

    In the style "quoted" it is always a string, and in the style "always" it is printed even where it was left out.
    """
    _ENUMS.append(cases if isinstance(cases, dict) else dict(enumerate(cases.split())))
    return f"&{'bits' if isinstance(cases, dict) else 'enum'}(${attribute}, {len(_ENUMS) - 1}{style and ', '}{style})"


@directive("enum")
class _Enum(Element):
    """A keyword, which the generic form gives as a number."""

    name: str
    table: str
    style: str = ""

    def is_next(self, parser: Parser) -> bool:
        return parser.peek_word() in _ENUMS[int(self.table)].values()

    def is_present(self, op: Op) -> bool:
        return self.style == "always" or self.name in op.attributes

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.name] = parser.key() if parser.peek('"') or parser.peek_word() else parser.integer()

    def print(self, printer: Printer, op: Op) -> str:
        value = op.attributes.get(self.name, 0)
        text = value if isinstance(value, str) else self.case(int(value))
        return quote(text) if self.style == "quoted" or text == "None" else spell_key(text)

    def case(self, number: int) -> str:
        return _ENUMS[int(self.table)].get(number, str(number))


@directive("bits")
class _Bits(_Enum):
    def case(self, number: int) -> str:
        return "|".join(name for mask, name in _ENUMS[int(self.table)].items() if number & mask == mask) or "None"


_ROWS: list[tuple[OpDefinition, Sequence[str], str]] = []


def rows(spelling: str, shared: str = "", separator: str = ",", inline: bool = False) -> str:
    """The format of a list whose rows each give one operand to several groups, one entry to arrays, or one result.

    `shared` names the operands that every row repeats. Unless `inline`, each row is printed on its own line.
    """
    _ROWS.append((OpDefinition("", [spelling], results=1), shared.split(), separator))
    return f"&rows({len(_ROWS) - 1}{', inline' * inline})"


@directive("rows")
class _Rows(Element):
    number: str
    inline: str = ""

    def __post_init__(self) -> None:
        self.row, self.shared, self.separator = _ROWS[int(self.number)]
        self.spells = tuple(re.findall(r"\$(\w+)", self.row.formats[0]))

    def count(self, op: Op) -> int:
        columns = [op.group(name) for name in self.row.groups if name not in self.shared]
        return len(columns[0] if columns else op.attributes.get(self.spells[0], ()))

    def is_present(self, op: Op) -> bool:
        return self.count(op) > 0

    def parse(self, parser: Parser, state: State) -> None:
        found: list[State] = []
        while not parser.peek(("]", "}", ")")) and (not found or not self.separator or parser.accept(self.separator)):
            found.append(State(self.row, 0))
            compile_format(self.row.formats[0]).parse(parser, found[-1])
        for name in self.row.groups:
            column = [value for row in found for value in row.groups.get(name, ())]
            state.groups[name] = column[:1] if name in self.shared else column
        state.attributes.update({name: tuple(row.attributes[name] for row in found) for name in self.spells})
        if types := [type for row in found for type in row.types or ()]:
            state.types = [*(state.types or ()), *types]

    def print(self, printer: Printer, op: Op) -> str:
        texts = []
        for i in range(self.count(op)):
            attributes = {name: op.attributes[name][i] for name in self.spells}
            row = Op("", (), [value.type for value in op.results[i : i + 1]], attributes, definition=self.row)
            groups = [op.group(name) if name in self.shared else op.group(name)[i : i + 1] for name in self.row.groups]
            row.operands = tuple(flatten_groups(self.row, groups, attributes))  # without becoming one of their uses
            texts.append(compile_format(self.row.formats[0]).print(printer, row))
        return f"{self.separator} ".join(texts) if self.inline else lines(printer, texts, self.separator)


def lines(printer: Printer, texts: Sequence[str], separator: str = ",") -> str:
    """Each text on its own line, indented under the op being printed."""
    start = f"\n{printer.indent}"
    return separator.join(f"{start}  {text}" for text in texts) + (start if texts else "")


@directive("arguments")
class _Arguments(Element):
    """`(%a: f32, %b: f32)`. They are declared by the `&body` that follows."""

    number: str = "0"

    def parse(self, parser: Parser, state: State) -> None:
        state.arguments = parser.bracketed("()", parser.argument)

    def print(self, printer: Printer, op: Op) -> str:
        return f"({printer.arguments(op.regions[int(self.number)].blocks[0])})"


@directive("counters")
class _Counters(Element):
    """`(%i, %j)`. They are declared by the `&body` that follows."""

    def parse(self, parser: Parser, state: State) -> None:
        state.arguments = [(name, index, start) for name, start in parser.bracketed("()", parser.new_name)]

    def print(self, printer: Printer, op: Op) -> str:
        return f"({printer.values(op.body.arguments)})"


@directive("body")
class _Body(Element):
    """A region whose arguments stand earlier in the op."""

    number: str = "0"

    def is_present(self, op: Op) -> bool:
        return bool(op.regions[int(self.number)].blocks)

    def parse(self, parser: Parser, state: State) -> None:
        parser.region(state, state.arguments)

    def print(self, printer: Printer, op: Op) -> str:
        return printer.region(op.regions[int(self.number)], header=False)


@directive("regions")
class _Regions(Element):
    """Any number of regions, with commas between them."""

    def is_next(self, parser: Parser) -> bool:
        return parser.peek("{") and not parser.peek("{-#")

    def is_present(self, op: Op) -> bool:
        return bool(op.regions)

    def parse(self, parser: Parser, state: State) -> None:
        parser.separated(lambda: parser.region(state))

    def print(self, printer: Printer, op: Op) -> str:
        return ", ".join([printer.region(region) for region in op.regions])


def read_assignments(parser: Parser, state: State, group: str) -> list[Argument]:
    """`(%name = %value, ...)`, then `->` and the results' types, or `:` and the op's whole type."""

    def assignment() -> tuple[tuple[str, int], Value]:
        name = parser.new_name()
        parser.expect("=")
        return name, parser.operand()

    pairs, start = parser.bracketed("()", assignment) if parser.peek("(") else [], parser.position
    state.groups[group] = [value for _, value in pairs]
    if parser.accept(":"):
        type = parser.function_type()
        types, state.types = list(type.inputs), list(type.results)
    else:
        parser.expect("->")
        types = state.types = parser.result_types()
    if len(types) != len(pairs):
        raise parser.error(f"expected {plural(len(pairs), 'type')}, found {len(types)}", start)
    for (_, value), declared in zip(pairs, types, strict=True):
        parser.check_type(value, declared, start)
    return [(name, value.type, position) for (name, position), value in pairs]


def assignments(names: Sequence[Value], values: Sequence[Value]) -> str:
    return f"({', '.join(f'{name} = {value}' for name, value in zip(names, values, strict=True))})"


@directive("carried")
class _Carried(Element):
    """`keyword(%a = %b) -> (types)`, or nothing. The names join those of `&body`. Brings its own space."""

    keyword: str
    name: str

    def parse(self, parser: Parser, state: State) -> None:
        if parser.accept_word(self.keyword):
            state.arguments += read_assignments(parser, state, self.name)

    def print(self, printer: Printer, op: Op) -> str:
        if not (values := op.group(self.name)):
            return ""
        names = op.body.arguments[-len(values) :]
        return f" {self.keyword}{assignments(names, values)} -> ({printer.types(op.results)})"


@directive("captures")
class _Captures(Element):
    """`(%a = %b) : (types) -> types`. The names are those of `&body`."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        state.arguments = read_assignments(parser, state, self.name)

    def print(self, printer: Printer, op: Op) -> str:
        values = op.group(self.name)
        return f"{assignments(op.body.arguments, values)} : ({printer.types(values)}) -> ({printer.types(op.results)})"
