"""Format directives of IREE's dialects: types with their sizes, tied results, entry points and parameters."""

from __future__ import annotations

import re
from collections.abc import Sequence

from irnb.dialects.func import set_ties, spelled_ties
from irnb.ir import Number, Op, ShapedType, SymbolRef, Type, Value
from irnb.ir.types import index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

ON = "{{ on(&stripped($affinity, hal.device.affinity))}}"
MORE = "&attrs(attributes)"
EXPORT = f"&visibility &export_name&workgroups(workgroups){MORE}"

_DISPATCH_TENSOR = re.compile(r"!\w+\.dispatch\.tensor<\s*\w+\s*:\s*(?:tensor<)?([\d?x]*)")
_SIZED = ("!stream.resource", "!util.buffer", "!hal.buffer")


def dynamic_dim_count(type: Type) -> int:
    """How many sizes follow the type. A resource or buffer has one, in bytes."""
    if isinstance(type, ShapedType):
        return len(type.dynamic_dims)
    found = _DISPATCH_TENSOR.match(type.text)
    return found[1].count("?") if found else int(type.text.partition("<")[0] in _SIZED)


def read_dims(parser: Parser, type: Type, dims: list[Value]) -> None:
    """Reads the `{%a, %b}` that IREE writes after a type with dynamic sizes."""
    if count := dynamic_dim_count(type):
        start = parser.position
        dims += (sizes := parser.bracketed("{}", parser.operand))
        if len(sizes) != count:
            raise parser.error(f"{type} has {count} dynamic sizes, not {len(sizes)}", start)


def with_dims(printer: Printer, types: Sequence[Type], dims: Sequence[Value]) -> list[str]:
    """For each type, its `{%a, %b}` or nothing."""
    suffixes, start = [], 0
    for type in types:
        end = start + dynamic_dim_count(type)
        suffixes.append(f"{{{printer.values(dims[start:end])}}}" if end > start else "")
        start = end
    return suffixes


def types_of(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


@directive("dims")
class _Dims(Element):
    """`{%a, %b}`, or nothing, whatever the type before it."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        if parser.peek("{") and not parser.at_dictionary():
            state.groups[self.name] = parser.bracketed("{}", parser.operand)

    def print(self, printer: Printer, op: Op) -> str:
        return f"{{{printer.values(values)}}}" if (values := op.group(self.name)) else ""


@directive("shaped")
class Shaped(Element):
    """The types of an operand group or of the "results", each with its dynamic sizes."""

    name: str
    dims: str

    def parse(self, parser: Parser, state: State) -> None:
        dims = state.groups[self.dims] = []

        def result() -> Type:
            read_dims(parser, type := parser.type(), dims)
            return type

        if self.name == "results":
            state.types = [] if parser.peek(")") else parser.separated(result)
        for i, value in enumerate(state.groups.get(self.name, ())):
            if i:
                parser.expect(",")
            parser.types_of([value])
            read_dims(parser, value.type, dims)

    def print(self, printer: Printer, op: Op) -> str:
        types = types_of(op.results if self.name == "results" else op.group(self.name))
        suffixes = with_dims(printer, types, op.group(self.dims))
        return ", ".join(type.text + suffix for type, suffix in zip(types, suffixes, strict=True))


@directive("tied")
class _Tied(Element):
    """`%target as type`: the type of the one result, which updates that operand. The name may be left out.

    With the argument "optional", leaving it out means that the result is not tied.
    """

    name: str
    optional: str = ""
    spells = ("tied_operands",)

    def parse(self, parser: Parser, state: State) -> None:
        if parser.peek("%"):
            parser.operand()
            parser.expect("as")
        elif self.optional:
            state.attributes["tied_operands"] = (Number(-1, index),)
        state.types = [parser.type()]

    def print(self, printer: Printer, op: Op) -> str:
        is_loose = self.optional and "tied_operands" in op.attributes and spelled_ties(op, 1) == [None]
        return op.type.text if is_loose else f"{printer.values(op.group(self.name))} as {op.type}"


def read_tied_type(parser: Parser, arguments: Sequence[Value], ties: list[int]) -> Type:
    """`type`, `%argument` or `%argument as type`. The argument's position, or -1, is added to `ties`."""
    start, value = parser.position, parser.operand() if parser.peek("%") else None
    if value and value not in arguments:
        raise parser.error(f"a result can be tied only to an argument, and {value} is not one", start)
    ties.append(arguments.index(value) if value else -1)
    return parser.type() if value is None or parser.accept_word("as") else value.type


def tied_types(op: Op, results: Sequence[Value]) -> list[str]:
    texts = []
    for value, tied in zip(results, spelled_ties(op, len(results)), strict=True):
        argument = None if tied is None else op.arguments[tied]
        text = f"{argument} as {value.type}" if argument else value.type.text
        texts.append(repr(argument) if argument and argument.type is value.type else text)
    return texts


def result_list(texts: Sequence[str]) -> str:
    return texts[0] if len(texts) == 1 and texts[0][0] != "(" else f"({', '.join(texts)})"


@directive("tied_results")
class _TiedResults(Element):
    """Each result is a type or the argument that it is tied to, then its sizes if there is a group for them.

    With the argument "timed", the op's last result is not among them.
    """

    dims: str = ""
    timed: str = ""
    spells = ("tied_operands",)

    def is_present(self, op: Op) -> bool:
        return len(op.results) > bool(self.timed)

    def parse(self, parser: Parser, state: State) -> None:
        ties: list[int] = []

        def result() -> Type:
            type = read_tied_type(parser, state.groups.get("arguments", ()), ties)
            if self.dims:
                read_dims(parser, type, state.groups.setdefault(self.dims, []))
            return type

        state.types = parser.bracketed("()", result) if parser.peek("(") else parser.separated(result)
        set_ties(state, ties)

    def print(self, printer: Printer, op: Op) -> str:
        results = op.results[:-1] if self.timed else op.results
        texts = tied_types(op, results)
        if self.dims:
            suffixes = with_dims(printer, types_of(results), op.group(self.dims))
            texts = [text + suffix for text, suffix in zip(texts, suffixes, strict=True)]
        return result_list(texts)


@directive("entry_points")
class _EntryPoints(Element):
    spells = ("entry_points",)

    def parse(self, parser: Parser, state: State) -> None:
        names = parser.bracketed("{}", parser.attribute) if parser.peek("{") else [parser.attribute()]
        state.attributes["entry_points"] = tuple(names)

    def print(self, printer: Printer, op: Op) -> str:
        text = ", ".join(map(printer.attribute, op.entry_points))
        return text if len(op.entry_points) == 1 else f"{{{text}}}"


@directive("workgroups")
class _Workgroups(Element):
    """`keyword(%workload: index) -> (index, index, index) { ... }`, or nothing. Brings its own space."""

    keyword: str

    def parse(self, parser: Parser, state: State) -> None:
        if parser.accept_word(self.keyword):
            arguments = parser.bracketed("()", parser.argument)
            if parser.accept("->"):
                parser.result_types()
            parser.region(state, arguments)

    def print(self, printer: Printer, op: Op) -> str:
        region = op.regions[-1]
        if not region.blocks:
            return ""
        arguments = printer.arguments(region.blocks[0])
        return f" {self.keyword}({arguments}) -> (index, index, index) {printer.region(region, header=False)}"


@directive("export_name")
class _ExportName(Element):
    """`@function`, then `as("name")` if it is exported under another."""

    spells = ("function_ref", "sym_name")

    def parse(self, parser: Parser, state: State) -> None:
        name = parser.symbol()
        state.attributes["function_ref"] = SymbolRef((name,))
        state.attributes["sym_name"] = parser.bracketed("()", parser.string)[0] if parser.accept_word("as") else name

    def print(self, printer: Printer, op: Op) -> str:
        alias = "" if op.function_ref.path == (op.sym_name,) else f" as({printer.attribute(op.sym_name)})"
        return printer.attribute(op.function_ref) + alias


@directive("parameter")
class _Parameter(Element):
    """`%scope::%key`, or `%key`."""

    scope: str
    key: str

    def parse(self, parser: Parser, state: State) -> None:
        state.groups[self.key] = [parser.operand()]
        if parser.accept("::"):
            state.groups[self.scope], state.groups[self.key] = state.groups[self.key], [parser.operand()]

    def print(self, printer: Printer, op: Op) -> str:
        return "::".join(map(repr, op.group(self.scope) + op.group(self.key)))


PARAMETER = "&parameter(%scope?, %key)[%parameter_offset]"
