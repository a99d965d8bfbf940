"""The scf dialect."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from irnb.dialects import sizes
from irnb.dialects.directives import (
    TERMINATOR,
    Size,
    assignments,
    check_mixed,
    mixed,
    read_assignments,
    read_sizes,
    split,
)
from irnb.ir import Block, Builder, DenseArray, IntegerType, Op, Type, Value, define, require, require_types
from irnb.ir.types import UNKNOWN, i1, index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Argument, Parser
from irnb.syntax.printer import Printer

_Body = Callable[[Builder, list[Value], list[Value]], Sequence[Value]]  # counters and carried values to the next ones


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
            carried = read_assignments(parser, state, "inits")
        type = parser.type() if parser.accept(":") else index
        for group in ("lower", "upper", "step"):
            if state.groups[group][0].type is UNKNOWN:
                parser.check_type(state.groups[group][0], type, start)
        parser.region(state, [(name, type, start), *carried])

    def print(self, printer: Printer, op: Op) -> str:
        counter, *carried = op.body.arguments
        text = f"{counter} = {op.lower} to {op.upper} step {op.step}"
        if carried:
            text += f" iter_args{assignments(carried, op.inits)} -> ({printer.types(op.results)})"
        suffix = "" if counter.type is index else f" : {counter.type}"
        return f"{text}{suffix} {printer.region(op.regions[0], header=False)}"


def _verify_for(op: Op) -> None:
    types = [value.type for value in op.results]
    require_types(op, op.operands, [op.body.arguments[0].type] * 3 + types, "its counter and results call for")
    require(op, isinstance(op.lower.type, IntegerType), f"its counter must be an integer, not {op.lower.type}")
    require_types(op, op.body.arguments[1:], types, "its results call for")
    _require_yields(op, op.body, types)


def is_unsigned(loop: Op) -> bool:
    return "unsignedCmp" in loop.attributes


define("scf.yield", TERMINATOR, results=0, terminator=True)
define(
    "scf.for",
    "&flag(unsigned, $unsignedCmp) &for&attrs",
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


def _verify_while(op: Op) -> None:
    condition, after, types = op.body.terminator, op.regions[1].blocks[0], [value.type for value in op.results]
    require(op, condition.name == "scf.condition", "its first region must end with scf.condition")
    require_types(condition, condition.operands, [i1, *types], "scf.while needs")
    require_types(op, after.arguments, types, "its results call for")
    require_types(op, op.body.arguments, [value.type for value in op.inits], "its operands call for")
    _require_yields(op, after, [value.type for value in op.inits])


define(
    "scf.while",
    " &captures(inits) &body do &region(1)&attrs(attributes)",
    operands="%inits*",
    regions=2,
    verify=_verify_while,
)
define("scf.condition", "(%condition)&attrs{{ %values* : &type(values)}}", results=0, terminator=True)


@directive("cases")
class _Cases(Element):
    """`case 2 { ... } default { ... }`. The default is the op's first region. Brings its own space."""

    spells = ("cases",)

    def parse(self, parser: Parser, state: State) -> None:
        cases = []
        while parser.accept_word("case"):
            cases.append(parser.integer())
            parser.region(state)
        parser.expect("default")
        parser.region(state)
        state.attributes["cases"] = DenseArray(cases)
        state.regions.insert(0, state.regions.pop())

    def print(self, printer: Printer, op: Op) -> str:
        pairs = [*zip((f"case {case}" for case in op.cases), op.regions[1:], strict=True), ("default", op.regions[0])]
        return "".join(f" {label} {printer.region(region)}" for label, region in pairs)


def _end_default(op: Op, build: Builder) -> None:
    """Only the default region may leave out its terminator."""
    if op.body.last is None or op.body.last.name != "scf.yield":
        build.inside(op.body).op("scf.yield", [], [])


def _verify_yields(op: Op) -> None:
    for region in op.regions:
        require(op, region.blocks, "it has an empty region")
        for block in region.blocks:
            if not (
                block.last and (block.last.successors or block.last.is_opaque or block.last.name == "ub.unreachable")
            ):
                _require_yields(op, block, [value.type for value in op.results])


def _verify_switch(op: Op) -> None:
    require_types(op, op.operands, [index], "it switches on")
    require(op, len(set(op.cases)) == len(op.regions) - 1, "it needs a different value for each case")
    _verify_yields(op)


define(
    "scf.index_switch",
    " %index&attrs{{ -> &type(results)}}&cases",
    regions=None,
    upgrade=_end_default,
    verify=_verify_switch,
)
define(
    "scf.execute_region",
    "{{ -> &results}}&flag(no_inline, $no_inline) &region&attrs",
    regions=1,
    verify=_verify_yields,
)


def _merge_reductions(op: Op, build: Builder) -> None:
    """Before 2024 each reduction was an op of its own, and the body ended with scf.yield."""
    parts = [inner for inner in op.body.ops if inner.name in ("scf.reduce", "scf.yield")]
    if [part.name for part in parts] != ["scf.reduce"] or parts[0].next:
        operands = [value for part in parts for value in part.operands]
        regions = [region for part in parts for region in part.regions]
        for part in parts:
            part.regions = ()
            part.erase()
        op.body.insert(Op("scf.reduce", operands, regions=regions, location=op.location))


def _verify_parallel(op: Op) -> None:
    require_types(op, [*op.lower, *op.upper, *op.step], [index] * 3 * len(op.body.arguments), "its counters need")
    types, end = [value.type for value in op.results], op.body.terminator
    require_types(op, op.inits, types, "its results call for")
    require_types(end, end.operands, types, "scf.parallel needs")
    require(end, len(end.regions) == len(types), "it needs one region for each value")
    for region, type in zip(end.regions, types, strict=True):
        require_types(end, region.blocks[0].arguments, [type, type], "a reduction takes")
        require_types(end, region.blocks[0].terminator.operands, [type], "a reduction gives")


define(
    "scf.reduce",
    "{{(%values* : &type(values)) &regions}}&attrs",
    "(%values*) : &type(values) &regions&attrs",
    results=0,
    regions=None,
    terminator=True,
)
define("scf.reduce.return", " %value&attrs : &type(value)", results=0, terminator=True)
define(
    "scf.parallel",
    "&flag(unsigned, $unsignedCmp) &counters = (%lower*) to (%upper*) step (%step*)"
    "{{ init (%inits*) -> &results}} &body&attrs",
    regions=1,
    implicit_terminator="scf.reduce",
    upgrade=_merge_reductions,
    verify=_verify_parallel,
)


@directive("results_alone")
class _ResultsAlone(Element):
    """`-> (types)` with no shared_outs before it, as in 2022. Brings its own space."""

    def parse(self, parser: Parser, state: State) -> None:
        if parser.accept("->"):
            state.types = parser.result_types()

    def print(self, printer: Printer, op: Op) -> str:
        return f" -> ({printer.types(op.results)})" if op.results and not op.outputs else ""


@directive("ranges")
class _Ranges(Element):
    """`(%i) in (4)`, or `(%i) = (0) to (4) step (2)`. Only the second form has static_lower and static_step."""

    spells = ("static_lower", "static_upper", "static_step")

    def parse(self, parser: Parser, state: State) -> None:
        state.arguments = [(name, index, start) for name, start in parser.bracketed("()", parser.new_name)]
        parts = {"=": "lower", "to": "upper", "step": "step"} if parser.peek("=") else {"in": "upper"}
        for keyword, name in parts.items():
            parser.expect(keyword)
            state.attributes[f"static_{name}"], state.groups[name] = split(read_sizes(parser, "()"))

    def print(self, printer: Printer, op: Op) -> str:
        parts = {"=": "lower", "to": "upper", "step": "step"} if "static_lower" in op.attributes else {"in": "upper"}
        ranges = " ".join(f"{keyword} ({str(mixed(op, name))[1:-1]})" for keyword, name in parts.items())
        return f"({printer.values(op.body.arguments[: len(op.static_upper)])}) {ranges}"


def _upgrade_forall(op: Op, build: Builder) -> None:
    attributes = op.attributes
    if "staticUpperBound" in attributes:  # the generic form, whose first group is the lower bounds
        for name, generic in {"lower": "LowerBound", "upper": "UpperBound", "step": "Step"}.items():
            attributes[f"static_{name}"] = attributes.pop(f"static{generic}")
        op.set_groups(lower=op.upper, upper=op.lower)
    if set(attributes.get("static_lower", ())) <= {0} and set(attributes.get("static_step", ())) <= {1}:
        attributes.pop("static_lower", None)
        attributes.pop("static_step", None)


def _forall_obstacle(op: Op) -> str | None:
    if len(op.results) != len(op.outputs):
        return "it has results but no shared_outs"
    shared = op.body.arguments[len(op.static_upper) :]
    for insertion in insertions(op):
        if insertion.name != "tensor.parallel_insert_slice" or insertion.dest not in shared:
            return "it ends with more than insertions into its shared_outs"
    return None


def insertions(forall: Op) -> list[Op]:
    return forall.body.terminator.walk()[1:]


def forall_ranges(op: Op) -> list[tuple[Size, Size, Size]]:
    """The lower bound, upper bound and step of each counter."""
    if "static_lower" not in op.attributes:
        return [(0, upper, 1) for upper in mixed(op, "upper")]
    return list(zip(mixed(op, "lower"), mixed(op, "upper"), mixed(op, "step"), strict=True))


def _verify_forall(op: Op) -> None:
    rank = len(op.body.arguments) - len(op.outputs)
    check_mixed(op, rank, "upper", *(["lower", "step"] if "static_lower" in op.attributes else []))
    if op.outputs:
        require_types(op, op.outputs, [value.type for value in op.results], "its results call for")


define(
    "scf.forall.in_parallel",
    "{{ &region}}&attrs",
    formerly="scf.foreach_thread.perform_concurrently",
    results=0,
    regions=None,
    terminator=True,
)
define(
    "scf.forall",
    " &ranges&carried(shared_outs, outputs)&results_alone &body&attrs",
    formerly="scf.foreach_thread",
    operands="%upper* %lower* %step* %outputs*",
    regions=1,
    implicit_terminator="scf.forall.in_parallel",
    upgrade=_upgrade_forall,
    verify=_verify_forall,
    display_only=_forall_obstacle,
)


def for_(build: Builder, lower: Value, upper: Value, step: Value, inits: Sequence[Value] = ()) -> Op:
    """A loop whose body is still empty."""
    return build.op("scf.for", [lower, upper, step, inits], None, [Block([lower.type, *(v.type for v in inits)])])


def if_(build: Builder, condition: Value, types: Sequence[Type] = (), has_else: bool = False) -> Op:
    """A branch whose blocks are still empty."""
    return build.op("scf.if", [condition], types, [Block() for _ in range(2 if types or has_else else 1)])


def yield_(build: Builder, values: Sequence[Value] = ()) -> None:
    build.op("scf.yield", [values], [])


def loop_nest(
    build: Builder, ranges: Sequence[Sequence[Size]], body: _Body, inits: Sequence[Value] = ()
) -> list[Value]:
    """Builds one `scf.for` in another for each lower bound, upper bound and step."""
    bounds = [[sizes.as_value(build, size) for size in parts] for parts in ranges]

    def nest(build: Builder, counters: list[Value], carried: list[Value]) -> list[Value]:
        if len(counters) == len(bounds):
            return list(body(build, counters, carried))
        lower, upper, step = bounds[len(counters)]
        loop = for_(build, lower, upper, step, carried)
        inner, (counter, *rest) = build.inside(loop.body), loop.body.arguments
        yield_(inner, nest(inner, [*counters, counter], rest))
        return loop.results

    return nest(build, [], list(inits))


def trip_count(build: Builder, lower: Size, upper: Size, step: Size) -> Size:
    return sizes.ceil_divide(build, sizes.subtract(build, sizes.maximum(build, upper, lower), lower), step)


def move_body(build: Builder, block: Block, arguments: Sequence[Value]) -> list[Value]:
    """Moves all but a block's terminator to the builder's place, and gives what the terminator was given."""
    for old, new in zip(block.arguments, arguments, strict=True):
        if new.name is None and new.constant is None:
            new.name = old.name
        old.replace_uses(new)
    for op in block.ops[:-1]:
        build.insert(op.detach())
    return list(block.terminator.operands)
