"""The cheap test that most kernels run in place of the rule.

A NaN or an infinity survives nearly all arithmetic, and so shows in the statistics of an output. Only the values that
enter an op which could hide one are asserted to be finite, so many kernels need no assertion at all.
"""

from __future__ import annotations

from irnb.debug.inspection import rule
from irnb.dialects import structured
from irnb.dialects.linalg_ext import SCANS, SCATTERS
from irnb.ir import Op, Value

# An operand that is not finite gives a result that is not.
_REVEALING = """
    arith.addf arith.subf arith.mulf arith.negf arith.extf math.absf math.fma math.sqrt math.log math.log2 math.log10
    math.log1p math.sin math.cos math.ceil math.floor math.roundeven linalg.yield iree_linalg_ext.yield
"""


def _reveals(user: Op, value: Value) -> bool:
    if user.name == "arith.truncf":
        return user.type.width >= 16 and "roundingmode" not in user.attributes
    return user.rhs is not value if user.name == "arith.divf" else user.name in _REVEALING.split()


def _suspects(kernel: Op) -> list[Value]:
    """The scalars that could carry a fault of this kernel's. Its inputs have been looked at already."""
    found: dict[Value, None] = {}

    def visit(op: Op) -> bool:
        if structured.is_structured(op) and op.regions:
            pairs = zip(op.operands, structured.body(op).arguments, strict=True)
            found.update((argument, None) for operand, argument in pairs if operand in found)
        inner = [visit(one) for region in op.regions for block in region.blocks for one in block.ops]
        is_suspect = any(inner) or rule.can_overflow(op) or rule.is_sum(op) or any(v in found for v in op.operands)
        if is_suspect and op is not kernel:
            carried = op.body.arguments if op.name in ("scf.for", *SCANS, *SCATTERS) else ()
            found.update(dict.fromkeys([*op.results, *carried]))
        return is_suspect

    visit(kernel)
    return [value for value in found if rule.is_inexact(value.type)]


def add_screen(kernel: Op) -> None:
    rule.generalize(kernel)
    folding = {inner for op in kernel.walk() for inner in rule.combiners(op)}
    hidden = [
        value
        for value in _suspects(kernel)
        if value.op not in folding
        and not rule.saturates(value)
        and not _is_running_value(value, folding)
        and not all(_reveals(user, value) for user in value.uses)
    ]
    for block in rule.watched_blocks(kernel):
        add = rule.Assertions(block)
        own = [value for value in hidden if (value.op.block if value.op else value.owner) is block]
        if condition := add.all(*map(add.finite, own)):
            add.require(condition, 0)


def _is_running_value(value: Value, folding: set[Op]) -> bool:
    return value.op is None and any(user in folding and value.index >= len(user.parent.inputs) for user in value.uses)  # type: ignore[union-attr]
