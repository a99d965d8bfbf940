"""The cf dialect, and what a failed assertion tells the user."""

from __future__ import annotations

from irnb.dialects.arith import RELATIONS
from irnb.ir import Builder, Error, Op, Value, define, require, require_types
from irnb.ir.types import i1

CHECK = "irnb.check"  # marks an assertion that irnb added; its message already names the op that it guards


def _verify_branch(op: Op) -> None:
    groups = [name for name in op.definition.groups if name != "condition"]
    for block, name in zip(op.successors, groups, strict=True):
        require_types(op, op.group(name), [value.type for value in block.arguments], f"^{block.name} takes")


def _verify_assert(op: Op) -> None:
    require(op, op.condition.type is i1, f"its condition must be i1, not {op.condition.type}")
    require(op, isinstance(op.msg, str), "its message must be a string")


define("cf.assert", " %condition, $msg&attrs", formerly="assert std.assert", results=0, verify=_verify_assert)
define("cf.br", " &successor(0, %arguments*)&attrs", formerly="br", results=0, terminator=True, verify=_verify_branch)
define(
    "cf.cond_br",
    " %condition, &successor(0, %true_arguments*), &successor(1, %false_arguments*)&attrs",
    formerly="cond_br",
    results=0,
    terminator=True,
    verify=_verify_branch,
)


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
