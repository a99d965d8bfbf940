"""The affine dialect."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

from irnb.dialects.constraints import are, same_element, verifier
from irnb.dialects.directives import TERMINATOR, Size, attribute_in, check_mixed, enum, mixed, rows
from irnb.dialects.elementwise import is_plain
from irnb.dialects.spellings import without
from irnb.ir import (
    DYNAMIC,
    AffineExpr,
    AffineMap,
    Attribute,
    Dense,
    Error,
    FloatType,
    IntegerType,
    MemRefType,
    Number,
    Op,
    ScalarType,
    Source,
    Type,
    Value,
    VectorType,
    define,
    require,
    require_types,
)
from irnb.ir.definitions import lookup
from irnb.ir.types import element_of, index
from irnb.syntax.affine_parser import read_affine_map
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer
from irnb.syntax.scanner import Scanner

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
    fits = [value.type for value in op.operands] == [index] * _arity(op.map)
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
        skipped = 0 if self.side == "lower" else len(op.operands) - _arity(map)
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
_CONSTRAINT = re.compile(r"(.*?)(>=|<=|==)(.*)", re.DOTALL)


def combiner(kind: Attribute) -> str | None:
    """The arith op behind a kind of atomic update or reduction. `assign` has none."""
    name = kind if isinstance(kind, str) else ATOMIC_KINDS.split()[int(kind)]
    return None if name == "assign" else lookup(f"arith.{name}{'' if name[-1] in 'fi' else 'i'}").name


def require_combiner(op: Op, kind: Attribute, type: Type) -> None:
    if (name := combiner(kind)) is not None:
        require(op, name[6:] in (*ATOMIC_KINDS.split(), "maxsi", "maxui", "minsi", "minui"), f"it has no kind '{kind}'")
        fits = isinstance(type, FloatType if name.endswith("f") else IntegerType)
        require(op, fits, f"its kind does not apply to {type}")


def identity(name: str, type: ScalarType) -> float:
    """What a reduction by an arith op starts from."""
    if name.endswith("numf"):
        return math.nan
    sign = 1 << (type.width - 1)
    known = {"mulf": 1, "muli": 1, "andi": -1, "minui": -1, "maxsi": -sign, "minsi": sign - 1}
    return {**known, "maximumf": -math.inf, "minimumf": math.inf}.get(name.removeprefix("arith."), 0)


def constraints(op: Op) -> tuple[AffineMap, list[bool]]:
    """An `affine.if`'s set, as expressions that must be at least 0, and for each whether it must be exactly 0."""
    head, _, rest = op.condition.text.removeprefix("affine_set").strip()[1:-1].partition(":")
    parts = [_CONSTRAINT.fullmatch(text) for text in rest.strip()[1:-1].split(",") if text.strip()]
    found = [part.groups() for part in parts if part]
    require(op, len(found) == len(parts), "each constraint of its set needs >=, <= or ==")
    texts = (f"({b}) - ({a})" if relation == "<=" else f"({a}) - ({b})" for a, relation, b in found)
    try:
        map = read_affine_map(Scanner(Source("set", f"affine_map<{head} -> ({', '.join(texts)})>")))
    except Error as error:
        raise op.error(f"its set cannot be read: {error.message}") from None
    return map, [relation == "==" for _, relation, _ in found]


Bound = tuple[AffineMap, Sequence[Value]]  # the extreme of the map's results at these operands


def ranges(op: Op) -> list[tuple[Bound, Bound, int]]:
    """The lower bound, upper bound and step of each counter of an `affine.for` or `affine.parallel`."""
    if op.name == "affine.for":
        return [((op.lowerBoundMap, op.lower), (op.upperBoundMap, op.upper), int(op.attributes.get("step", 1)))]
    sides, count = [], _arity(op.lowerBoundsMap)
    for side, values in (("lower", op.operands[:count]), ("upper", op.operands[count:])):
        map, sizes = op.attributes[f"{side}BoundsMap"], op.attributes[f"{side}BoundsGroups"]
        ends = pairwise(accumulate(sizes.array if isinstance(sizes, Dense) else sizes, initial=0))
        sides.append([(replace(map, results=map.results[a:b]), values) for a, b in ends])
    steps = [int(step) for step in op.attributes.get("steps") or [1] * len(sides[0])]
    return list(zip(sides[0], sides[1], steps, strict=True))


def basis(op: Op) -> list[Size]:
    """The sizes of a linearised index's parts, but for the outermost, which changes no result."""
    count = len(op.results if op.name == "affine.delinearize_index" else op.indices)
    return mixed(op, "basis")[len(op.static_basis) + 1 - count :]


def _arity(map: AffineMap) -> int:
    return map.dim_count + map.symbol_count


def _require_operands(op: Op, map: AffineMap, values: Sequence[Value]) -> None:
    require_types(op, values, [index] * _arity(map), "its map takes")


def _verify_basis(op: Op) -> None:
    count = len(op.results if op.name == "affine.delinearize_index" else op.indices)
    check_mixed(op, len(op.static_basis), "basis")
    require(op, count and count - len(op.static_basis) in (0, 1), "its basis needs a size for each inner part")
    require(op, all(size > 0 or size == DYNAMIC for size in op.static_basis), "its sizes must be positive")


def _on_indices(op: Op) -> str | None:
    odd = [value.type for value in (*op.operands, *op.results) if value.type is not index]
    return f"it computes on {odd[0]}" if odd else None


def _verify_access(op: Op) -> None:
    _require_operands(op, op.map, op.indices)
    require(op, isinstance(op.base.type, MemRefType), f"{op.base} must be a ranked memref")
    require(op, len(op.map.results) == op.base.type.rank, f"{op.base} needs {op.base.type.rank} indices")
    if op.name == "affine.store":
        require_types(op, [op.value], [op.base.type.element], f"{op.base} holds")
    elif op.name != "affine.load":
        vector = "results" if op.results else "value"
        verifier(are(VectorType, vector), same_element(f"base {vector}"))(op)


def _verify_yields(op: Op) -> None:
    for block in (block for region in op.regions for block in region.blocks):
        require(op, block.last and block.last.name == "affine.yield", "its region must end with affine.yield")
        require_types(block.terminator, block.terminator.operands, [v.type for v in op.results], f"{op.name} needs")


def _verify_loop(op: Op) -> None:
    loops = ranges(op)
    for lower, upper, step in loops:
        require(op, step > 0, f"its step must be positive, not {step}")
        for map, values in (lower, upper):
            require(op, map.results, "a bound needs a result")
            _require_operands(op, map, values)
    types = [value.type for value in op.results]
    if op.name == "affine.for":
        require_types(op, op.inits, types, "its results call for")
        require_types(op, op.body.arguments, [index, *types], "its counter and results call for")
    else:
        require_types(op, op.body.arguments, [index] * len(loops), "its bounds call for")
        require(op, len(op.attributes.get("reductions", ())) == len(types), "it needs a reduction for each result")
        for kind, type in zip(op.attributes.get("reductions", ()), types, strict=True):
            require_combiner(op, kind, element_of(type))
    _verify_yields(op)


def _verify_if(op: Op) -> None:
    _require_operands(op, constraints(op)[0], op.operands)
    require(op, op.regions[1].blocks or not op.results, "it needs an else region, since it has results")
    _verify_yields(op)


def _reduction_obstacle(op: Op) -> str | None:
    if not all(map(combiner, op.attributes.get("reductions", ()))):
        return "it reduces by assigning"
    return are(ScalarType, "results")(op)


def _wide_vector(op: Op) -> str | None:
    type = op.type if op.results else op.value.type
    return None if is_plain(type) and op.base.type.rank else f"it computes on {type}"


_INDEXING: dict[str, Any] = {"pure": True, "verify": _verify_basis, "display_only": _on_indices}
_VECTOR: dict[str, Any] = {"verify": _verify_access, "display_only": _wide_vector}
define("affine.yield", TERMINATOR, results=0, terminator=True)
define("affine.delinearize_index", f" %index into {_BASIS}", **_INDEXING)
define("affine.linearize_index", f"&flag(disjoint, $disjoint) [%indices*] by {_BASIS}", results=1, **_INDEXING)
define(
    "affine.load",
    f" {_ELEMENT}&attrs : &type(base)",
    results=1,
    infer=lambda op: [op.base.type.element],
    verify=_verify_access,
)
define("affine.store", f" %value, {_ELEMENT}&attrs : &type(base)", results=0, verify=_verify_access)
define("affine.vector_load", f" {_ELEMENT}&attrs : &type(base), &type(results)", results=1, **_VECTOR)
define("affine.vector_store", f" %value, {_ELEMENT}&attrs : &type(base), &type(value)", results=0, **_VECTOR)
define("affine.prefetch", f" {_ELEMENT}{PREFETCH}", results=0)
define(
    "affine.for",
    " &counter = &bound(%lower*, $lowerBoundMap, max) to &bound(%upper*, $upperBoundMap, min){{ step $step:index}}"
    "&carried(iter_args, %inits*) &body&attrs",
    upgrade=without(step=Number(1, index)),
    verify=_verify_loop,
    **_LOOP,
)
define(
    "affine.if",
    " $condition&map_operands(%arguments*){{ -> &results}} &region{{ else &region(1)}}&attrs",
    verify=_verify_if,
    regions=2,
    implicit_terminator="affine.yield",
)
define(
    "affine.parallel",
    " &counters = &bounds(lower, max) to &bounds(upper, min){{ step (" + rows("$steps:int", inline=True) + ")}}"
    "{{ reduce (" + rows(enum("reductions", ATOMIC_KINDS, style="quoted"), inline=True) + ")}}"
    "{{ -> &results(parenthesized)}} &body&attrs",
    operands="%bounds*",
    display_only=_reduction_obstacle,
    verify=_verify_loop,
    **_LOOP,
)
