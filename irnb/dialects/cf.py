"""The cf and ub dialects, and what a failed assertion tells the user."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects.arith import RELATIONS
from irnb.dialects.directives import lines
from irnb.dialects.spellings import without
from irnb.ir import (
    Block,
    Builder,
    Dense,
    Error,
    IntegerType,
    Op,
    OpaqueAttribute,
    ScalarType,
    Value,
    VectorType,
    define,
    require,
    require_types,
)
from irnb.ir.types import i1
from irnb.syntax.formats import Element, State, Successor, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

CHECK = "irnb.check"  # marks an assertion that irnb added; its message already names the op that it guards


def _verify_branch(op: Op) -> None:
    if op.name == "cf.cond_br":
        require_types(op, [op.condition], [i1], "a condition is")
    for block, values in targets(op):
        require_types(op, values, [value.type for value in block.arguments], f"^{block.name} takes")


def _verify_assert(op: Op) -> None:
    require(op, op.condition.type is i1, f"its condition must be i1, not {op.condition.type}")
    require(op, isinstance(op.msg, str), "its message must be a string")


define("cf.assert", " %condition, $msg&attrs", formerly="assert std.assert", results=0, verify=_verify_assert)
define("cf.br", " &successor(0, %arguments*)&attrs", formerly="br", results=0, terminator=True, verify=_verify_branch)
define(
    "cf.cond_br",
    " %condition{{ weights($branch_weights:ints)}}, "
    "&successor(0, %true_arguments*), &successor(1, %false_arguments*)&attrs",
    formerly="cond_br",
    results=0,
    terminator=True,
    verify=_verify_branch,
)


@directive("switch_cases")
class _SwitchCases(Element):
    """`default: ^a, 4: ^b(%x : i32)`."""

    default: str
    cases: str
    spells = ("case_values", "case_operand_segments")

    def parse(self, parser: Parser, state: State) -> None:
        parser.expect("default")
        parser.expect(":")
        Successor("0", "default_arguments").parse(parser, state)
        values, groups = [], []
        while parser.accept(","):
            values.append(parser.integer())
            parser.expect(":")
            Successor("0", "case").parse(parser, state)
            groups.append(state.groups.pop("case", []))
        state.groups["case_arguments"] = [value for group in groups for value in group]
        state.attributes.update(case_values=tuple(values), case_operand_segments=tuple(map(len, groups)))

    def print(self, printer: Printer, op: Op) -> str:
        passed = (f"({printer.values(group)} : {printer.types(group)})" if group else "" for _, group in targets(op))
        triples = zip(["default", *case_values(op)], op.successors, passed, strict=True)
        return lines(printer, [f"{label}: ^{block.name}{arguments}" for label, block, arguments in triples])


def targets(branch: Op) -> list[tuple[Block, Sequence[Value]]]:
    """The blocks that a branch may go to, each with the values that it passes. A switch's default comes first."""
    if branch.name == "cf.switch":
        rest = iter(branch.case_arguments)
        groups = [branch.default_arguments, *([next(rest) for _ in range(n)] for n in branch.case_operand_segments)]
    else:
        groups = [branch.group(name) for name in branch.definition.groups if name != "condition"]
    return list(zip(branch.successors, groups, strict=True))


def case_values(switch: Op) -> list[int]:
    cases = switch.attributes.get("case_values", ())
    return list(map(int, cases.array if isinstance(cases, Dense) else cases))


def _verify_switch(op: Op) -> None:
    require(op, isinstance(op.flag.type, IntegerType), f"its flag must be an integer, not {op.flag.type}")
    require(op, len(case_values(op)) == len(op.successors) - 1, "it needs one value for each case")
    _verify_branch(op)


define(
    "cf.switch",
    " %flag : &type(flag), [&switch_cases(%default_arguments*, %case_arguments*)]&attrs",
    formerly="switch",
    results=0,
    terminator=True,
    verify=_verify_switch,
)
define(
    "ub.poison",
    "&attrs{{ <$value>}} : &type(results)",
    results=1,
    pure=True,
    upgrade=without(value=OpaqueAttribute("#ub.poison")),
    display_only=lambda op: not isinstance(op.type, ScalarType | VectorType),
)
define("ub.unreachable", "&attrs", results=0, terminator=True)


def check(build: Builder, condition: Value, message: str) -> None:
    """Asserts a condition, unless it is known to hold. `message` starts with the name of the op that needs it."""
    if condition.constant is not True:
        build.op("cf.assert", [condition], [], msg=message, **{CHECK: True})


def comparison_behind(assertion: Op) -> Op | None:
    """The comparison that an assertion tests, perhaps over the active lanes of a vector."""
    value = assertion.condition
    if reduction := value.defined_by("vector.reduction"):
        value = reduction.source
        if select := value.defined_by("arith.select"):
            value = select.true_value
    return value.defined_by("arith.cmpi", "arith.cmpf")


def failure(assertion: Op, lhs: object = None, rhs: object = None) -> Error:
    """The error for a failed assertion, given the operands of the comparison behind it."""
    message = assertion.msg if CHECK in assertion.attributes else f"{assertion.name}: {assertion.msg}"
    comparison = comparison_behind(assertion)
    if comparison and lhs is not None and (relation := RELATIONS.get(comparison.predicate[-2:])):
        lower = "0 <= " if comparison.name == "arith.cmpi" and comparison.predicate in ("ult", "ule") else ""
        message += f" ({lower}{lhs} {relation} {rhs} does not hold)"
    return Error(message, assertion.location)
