"""Format directives that several dialects share, and the mixed lists of static and dynamic sizes."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.ir import DYNAMIC, DenseArray, Op, ShapedType, Type, Value
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

Size = int | Value

TERMINATOR = "&attrs{{ %values* : &type(values)}}"
OFFSETS, SIZES, STRIDES = (f"&mixed(%{name}*, $static_{name})" for name in ("offsets", "sizes", "strides"))


def mixed(op: Op, name: str) -> list[Size]:
    """Merges the attribute `static_<name>` with the operand group `<name>`."""
    dynamic = iter(op.group(name))
    return [next(dynamic) if size == DYNAMIC else size for size in op.attributes[f"static_{name}"]]


def split(sizes: Sequence[Size]) -> tuple[DenseArray, list[Value]]:
    """The inverse of `mixed`."""
    static = DenseArray(DYNAMIC if isinstance(size, Value) else size for size in sizes)
    return static, [size for size in sizes if isinstance(size, Value)]


def check_mixed(op: Op, count: int, *names: str) -> None:
    for name in names:
        static = op.attributes[f"static_{name}"]
        if len(static) != count or static.count(DYNAMIC) != len(op.group(name)):
            raise op.error(f"it needs {count} {name.replace('_', ' ')} entries, not {len(static)}")
        if wrong := [value for value in op.group(name) if value.type.text != "index"]:
            raise op.error(f"{wrong[0]} is {wrong[0].type}, but {name} must be of type index")


def read_sizes(parser: Parser, brackets: str) -> list[Size]:
    return parser.bracketed(brackets, lambda: parser.operand() if parser.peek("%") else parser.integer())


@directive("mixed")
class Mixed(Element):
    """`[4, %n]`."""

    name: str
    static: str

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.static], state.groups[self.name] = split(read_sizes(parser, "[]"))

    def print(self, printer: Printer, op: Op) -> str:
        return str(mixed(op, self.name))


@directive("visibility")
class Visibility(Element):
    """`public`, `private`, `nested` or nothing. Brings its own space."""

    spells = ("sym_visibility",)

    def parse(self, parser: Parser, state: State) -> None:
        if word := parser.accept_word("public", "private", "nested"):
            state.attributes["sym_visibility"] = word

    def print(self, printer: Printer, op: Op) -> str:
        return f" {op.sym_visibility}" if "sym_visibility" in op.attributes else ""


def dynamic_dim_count(type: Type) -> int:
    # IREE's dispatch tensor types wrap a tensor type.
    return len(type.dynamic_dims) if isinstance(type, ShapedType) else type.text.count("?")


def read_dims(parser: Parser, type: Type, dims: list[Value]) -> None:
    """Reads the `{%a, %b}` that IREE writes after a type with dynamic sizes."""
    if count := dynamic_dim_count(type):
        start = parser.position
        dims += (sizes := parser.bracketed("{}", parser.operand))
        if len(sizes) != count:
            raise parser.error(f"{type} has {count} dynamic sizes, not {len(sizes)}", start)


def with_dims(printer: Printer, values: Sequence[Value], dims: Sequence[Value]) -> list[str]:
    """For each value, its `{%a, %b}` or nothing."""
    suffixes, start = [], 0
    for value in values:
        end = start + dynamic_dim_count(value.type)
        suffixes.append(f"{{{printer.values(dims[start:end])}}}" if end > start else "")
        start = end
    return suffixes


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
        values = op.results if self.name == "results" else op.group(self.name)
        suffixes = with_dims(printer, values, op.group(self.dims))
        return ", ".join(value.type.text + suffix for value, suffix in zip(values, suffixes, strict=True))
