"""The scf dialect."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects.directives import TERMINATOR, check_mixed, mixed, read_sizes, split
from irnb.ir import Block, Op, Type, Value, define, require, require_types
from irnb.ir.types import i1, index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Argument, Parser
from irnb.syntax.printer import Printer


def _read_assignments(parser: Parser, values: list[Value]) -> list[Argument]:
    """`(%name = %value, ...)`. The values are added to `values`."""

    def assignment() -> Argument:
        name, start = parser.new_name()
        parser.expect("=")
        values.append(parser.operand())
        return name, values[-1].type, start

    return parser.bracketed("()", assignment)


def _assignments(names: Sequence[Value], values: Sequence[Value]) -> str:
    return f"({', '.join(f'{name} = {value}' for name, value in zip(names, values, strict=True))})"


def _require_yields(op: Op, block: Block, types: Sequence[Type]) -> None:
    require(op, block.last and block.last.name == "scf.yield", "its region must end with scf.yield")
    require_types(block.terminator, block.terminator.operands, types, f"{op.name} needs")


@directive("for")
class _For(Element):
    """`%i = %lower to %upper step %step iter_args(%a = %b) -> (types) : type { ... }`."""

    def parse(self, parser: Parser, state: State) -> None:
        name, start = parser.new_name()
        for keyword, group in (("=", "lower"), ("to", "upper"), ("step", "step")):
            parser.expect(keyword)
            state.groups[group] = [parser.operand()]
        carried: list[Argument] = []
        if parser.accept_word("iter_args"):
            carried = _read_assignments(parser, state.groups.setdefault("inits", []))
            parser.expect("->")
            state.types = parser.result_types()
        parser.region(state, [(name, parser.type() if parser.accept(":") else index, start), *carried])

    def print(self, printer: Printer, op: Op) -> str:
        counter, *carried = op.body.arguments
        text = f"{counter} = {op.lower} to {op.upper} step {op.step}"
        if carried:
            text += f" iter_args{_assignments(carried, op.inits)} -> ({printer.types(op.results)})"
        suffix = "" if counter.type is index else f" : {counter.type}"
        return f"{text}{suffix} {printer.region(op.regions[0], header=False)}"


def _verify_for(op: Op) -> None:
    types = [value.type for value in op.results]
    require_types(op, op.operands, [op.body.arguments[0].type] * 3 + types, "its counter and results call for")
    _require_yields(op, op.body, types)


define("scf.yield", TERMINATOR, results=0, terminator=True)
define(
    "scf.for",
    " &for&attrs",
    operands="%lower %upper %step %inits*",
    regions=1,
    pure=True,
    implicit_terminator="scf.yield",
    infer=lambda op: [value.type for value in op.inits],
    verify=_verify_for,
)


def _verify_if(op: Op) -> None:
    require_types(op, op.operands, [i1], "a condition is")
    require(op, op.regions[1].blocks or not op.results, "it needs an else region, since it has results")
    for block in (block for region in op.regions for block in region.blocks):
        _require_yields(op, block, [value.type for value in op.results])


define(
    "scf.if",
    " %condition{{ -> &results(parenthesized)}} &region{{ else &region(1)}}&attrs",
    regions=2,
    pure=True,
    implicit_terminator="scf.yield",
    verify=_verify_if,
)


@directive("while")
class _While(Element):
    """`(%a = %b) : (types) -> types { ... }`."""

    def parse(self, parser: Parser, state: State) -> None:
        carried = _read_assignments(parser, state.groups.setdefault("inits", [])) if parser.peek("(") else []
        parser.expect(":")
        state.types = list(parser.function_type().results)
        parser.region(state, carried)

    def print(self, printer: Printer, op: Op) -> str:
        types = f"({printer.types(op.inits)}) -> ({printer.types(op.results)})"
        return f"{_assignments(op.body.arguments, op.inits)} : {types} {printer.region(op.regions[0], header=False)}"


def _verify_while(op: Op) -> None:
    condition, after, types = op.body.terminator, op.regions[1].blocks[0], [value.type for value in op.results]
    require(op, condition.name == "scf.condition", "its first region must end with scf.condition")
    require_types(condition, condition.operands, [i1, *types], "scf.while needs")
    require_types(op, after.arguments, types, "its results call for")
    _require_yields(op, after, [value.type for value in op.inits])


define("scf.while", " &while do &region(1)&attrs(attributes)", operands="%inits*", regions=2, verify=_verify_while)
define("scf.condition", "(%condition)&attrs{{ %values* : &type(values)}}", results=0, terminator=True)


@directive("counters")
class _Counters(Element):
    """`(%i, %j)`. They are declared by the `&loop_body` that follows."""

    def parse(self, parser: Parser, state: State) -> None:
        state.arguments = [(name, index, start) for name, start in parser.bracketed("()", parser.new_name)]

    def print(self, printer: Printer, op: Op) -> str:
        return f"({printer.values(op.body.arguments)})"


@directive("loop_body")
class _LoopBody(Element):
    def parse(self, parser: Parser, state: State) -> None:
        parser.region(state, state.arguments)

    def print(self, printer: Printer, op: Op) -> str:
        return printer.region(op.regions[0], header=False)


@directive("trip_counts")
class _TripCounts(Element):
    """`(4, %n)`."""

    name: str
    static: str

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.static], state.groups[self.name] = split(read_sizes(parser, "()"))

    def print(self, printer: Printer, op: Op) -> str:
        return f"({str(mixed(op, self.name))[1:-1]})"


define("scf.reduce", "&attrs", results=0, terminator=True)
define(
    "scf.parallel",
    " &counters = (%lower*) to (%upper*) step (%step*) &loop_body&attrs",
    operands="%lower* %upper* %step* %inits*",
    results=0,
    regions=1,
    implicit_terminator="scf.reduce",
    verify=lambda op: require_types(op, op.operands, [index] * 3 * len(op.body.arguments), "its counters need"),
)
define("scf.forall.in_parallel", "{{ &region}}&attrs", results=0, regions=None, terminator=True)
define(
    "scf.forall",
    " &counters in &trip_counts(%upper*, $static_upper) &loop_body&attrs",
    results=0,
    regions=1,
    implicit_terminator="scf.forall.in_parallel",
    verify=lambda op: check_mixed(op, len(op.body.arguments), "upper"),
)
