"""The affine dialect."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from irnb.dialects.directives import TERMINATOR, attribute_in, enum, rows
from irnb.dialects.spellings import shown, without
from irnb.ir import AffineExpr, AffineMap, Dense, Number, Op, Value, define, require
from irnb.ir.types import index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

_VALUE = re.compile(r"(symbol\s*\(\s*)?%(\d+(?:#\d+)?|[\w$.-]+(?:#\d+)?)(?(1)\s*\))")
_EXTREME = re.compile(r"\b(?:min|max)\s*\(|[(),]")


def _read_map_operands(parser: Parser) -> list[Value]:
    dims = parser.bracketed("()", parser.operand)
    return dims + (parser.bracketed("[]", parser.operand) if parser.peek("[") else [])


def _map_operands(printer: Printer, values: Sequence[Value], dim_count: int) -> str:
    dims, symbols = values[:dim_count], values[dim_count:]
    return f"({printer.values(dims)})" + (f"[{printer.values(symbols)}]" if symbols else "")


@directive("map_operands")
class _MapOperands(Element):
    """`(%dims)[%symbols]`."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        state.groups[self.name] = _read_map_operands(parser)

    def print(self, printer: Printer, op: Op) -> str:
        if "map" in op.attributes:
            return _map_operands(printer, op.operands, op.map.dim_count)
        dims = printer.attribute(op.condition).partition(")")[0].partition("(")[2]
        return _map_operands(printer, op.operands, len(dims.replace(",", " ").split()))


def _verify(op: Op) -> None:
    fits = [value.type for value in op.operands] == [index] * (op.map.dim_count + op.map.symbol_count)
    require(op, fits, "it needs one index for each dimension and symbol of its map")
    require(op, len(op.map.results) == 1 or (op.map.results and op.name != "affine.apply"), "its map needs one result")


for _name in ("affine.apply", "affine.min", "affine.max"):
    define(
        _name, " $map&map_operands(%arguments*)&attrs", results=1, pure=True, infer=lambda op: [index], verify=_verify
    )


def _read_expressions(parser: Parser, text: str, start: int) -> tuple[AffineMap, list[Value]]:
    """Expressions in which values stand for dims, and `symbol(%n)` for symbols, as a map and its operands."""
    names: dict[str, list[str]] = {"d": [], "s": []}

    def numbered(found: re.Match[str]) -> str:
        kind = "s" if found[1] else "d"
        if found[2] not in names[kind]:
            names[kind].append(found[2])
        return f"{kind}{names[kind].index(found[2])}"

    results = _VALUE.sub(numbered, text)
    dims, symbols = (", ".join(f"{kind}{i}" for i in range(len(group))) for kind, group in names.items())
    map = attribute_in(parser, f"affine_map<({dims})[{symbols}] -> ({results})>", start)
    return map, [parser.resolve(name, start) for name in (*names["d"], *names["s"])]


def _expressions(map: AffineMap, values: Sequence[Value]) -> list[str]:
    def named(found: re.Match[str]) -> str:
        return repr(values[int(found[2])]) if found[1] == "d" else f"symbol({values[map.dim_count + int(found[2])]})"

    return [re.sub(r"\b([ds])(\d+)", named, str(result)) for result in map.results]


def _read_bracketed(parser: Parser, bracket: str) -> str:
    if not parser.peek(bracket):
        raise parser.expected(f"'{bracket}'")
    return parser.balanced()[1:-1]


@directive("subscripts")
class _Subscripts(Element):
    """`[%i + 1, symbol(%n)]`."""

    name: str
    spells = ("map",)

    def parse(self, parser: Parser, state: State) -> None:
        start, text = parser.position, _read_bracketed(parser, "[")
        state.attributes["map"], state.groups[self.name] = _read_expressions(parser, text, start)

    def print(self, printer: Printer, op: Op) -> str:
        return f"[{', '.join(_expressions(op.map, op.group(self.name)))}]"


@directive("bound")
class _Bound(Element):
    """`4`, `%n`, or a map with its operands, after the `extreme` if it has several results."""

    name: str
    map: str
    extreme: str

    def parse(self, parser: Parser, state: State) -> None:
        parser.accept_word(self.extreme)
        if parser.peek("%"):
            map, state.groups[self.name] = AffineMap(0, (AffineExpr("s"),), 1), [parser.operand()]
        elif parser.peek(("#", "affine_map")):
            map, state.groups[self.name] = parser.attribute(), _read_map_operands(parser)
        else:
            map = AffineMap.of(0, [parser.integer()])
        state.attributes[self.map] = map

    def print(self, printer: Printer, op: Op) -> str:
        map, values = op.attributes[self.map], op.group(self.name)
        if len(map.results) == 1 and (map.results[0].kind, len(values)) in (("c", 0), ("s", 1)):
            return printer.values(values) or str(map.results[0])
        extreme = f"{self.extreme} " if len(map.results) > 1 else ""
        return extreme + printer.attribute(map) + _map_operands(printer, values, map.dim_count)


@directive("counter")
class _Counter(Element):
    def parse(self, parser: Parser, state: State) -> None:
        name, start = parser.new_name()
        state.arguments = [(name, index, start)]

    def print(self, printer: Printer, op: Op) -> str:
        return repr(op.body.arguments[0])


def _ungrouped(text: str) -> tuple[str, list[int]]:
    """`a, max(b, c)` as `a, b, c`, and how many of those each entry had."""
    pieces, sizes, brackets, position = [], [1] if text.strip() else [], list[str](), 0
    for found in _EXTREME.finditer(text):
        if found[0] == ",":
            sizes[-1:] = [sizes[-1] + 1] if brackets else [sizes[-1], 1]
            continue
        if found[0] != ")":
            brackets.append(found[0])
        if (brackets.pop() if found[0] == ")" and brackets else found[0])[0] == "m":
            pieces.append(text[position : found.start()])
            position = found.end()
    return "".join([*pieces, text[position:]]), sizes


@directive("bounds")
class _Bounds(Element):
    """`(0, max(%i, 1))`. The operands of the lower bounds come before those of the upper ones."""

    side: str
    extreme: str

    def __post_init__(self) -> None:
        self.spells = (f"{self.side}BoundsMap", f"{self.side}BoundsGroups")

    def parse(self, parser: Parser, state: State) -> None:
        start, (text, sizes) = parser.position, _ungrouped(_read_bracketed(parser, "("))
        map, values = _read_expressions(parser, text, start)
        state.attributes.update(zip(self.spells, (map, tuple(sizes)), strict=True))
        state.groups.setdefault("bounds", []).extend(values)

    def print(self, printer: Printer, op: Op) -> str:
        map, sizes = (op.attributes[name] for name in self.spells)
        skipped = 0 if self.side == "lower" else len(op.operands) - map.dim_count - map.symbol_count
        texts, sizes = _expressions(map, op.operands[skipped:]), sizes.array if isinstance(sizes, Dense) else sizes
        groups = (texts[a:b] for a, b in pairwise(accumulate(sizes, initial=0)))
        return f"({', '.join(g[0] if len(g) == 1 else self.extreme + '(' + ', '.join(g) + ')' for g in groups)})"


@directive("choice")
class _Choice(Element):
    """One of two words, for a boolean attribute."""

    name: str
    yes: str
    no: str

    def parse(self, parser: Parser, state: State) -> None:
        if not (word := parser.accept_word(self.yes, self.no)):
            raise parser.expected(f"'{self.yes}' or '{self.no}'")
        state.attributes[self.name] = word == self.yes

    def print(self, printer: Printer, op: Op) -> str:
        return self.yes if op.attributes[self.name] else self.no


ATOMIC_KINDS = "addf addi andi assign maximumf maxnumf maxs maxu minimumf minnumf mins minu mulf muli ori xori"
PREFETCH = (
    ", &choice($isWrite, write, read), locality<$localityHint:index>, &choice($isDataCache, data, instr)"
    "&attrs : &type(base)"
)
_ELEMENT, _BASIS = "%base&subscripts(%indices*)", "&mixed(%basis*, $static_basis, parenthesized)&attrs : &type(results)"
_LOOP: dict[str, Any] = {"regions": 1, "implicit_terminator": "affine.yield"}
define("affine.yield", TERMINATOR, results=0, terminator=True)
shown("affine.delinearize_index", f" %index into {_BASIS}")
shown("affine.linearize_index", f"&flag(disjoint, $disjoint) [%indices*] by {_BASIS}")
shown("affine.load", f" {_ELEMENT}&attrs : &type(base)", infer=lambda op: [op.base.type.element])
shown("affine.store", f" %value, {_ELEMENT}&attrs : &type(base)")
shown("affine.vector_load", f" {_ELEMENT}&attrs : &type(base), &type(results)")
shown("affine.vector_store", f" %value, {_ELEMENT}&attrs : &type(base), &type(value)")
shown("affine.prefetch", f" {_ELEMENT}{PREFETCH}")
shown(
    "affine.for",
    " &counter = &bound(%lower*, $lowerBoundMap, max) to &bound(%upper*, $upperBoundMap, min){{ step $step:index}}"
    "&carried(iter_args, %inits*) &body&attrs",
    upgrade=without(step=Number(1, index)),
    **_LOOP,
)
shown(
    "affine.if",
    " $condition&map_operands(%arguments*){{ -> &results}} &region{{ else &region(1)}}&attrs",
    **_LOOP | {"regions": 2},
)
shown(
    "affine.parallel",
    " &counters = &bounds(lower, max) to &bounds(upper, min){{ step (" + rows("$steps:int", inline=True) + ")}}"
    "{{ reduce (" + rows(enum("reductions", ATOMIC_KINDS, style="quoted"), inline=True) + ")}}"
    "{{ -> &results(parenthesized)}} &body&attrs",
    operands="%bounds*",
    **_LOOP,
)
