"""A block's ops in the order that they run, with the values that each is the last to need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from irnb.dialects.cf import comparison_behind
from irnb.ir import Block, Op, Value


class Plan(NamedTuple):
    arguments: Sequence[Value]
    steps: list[tuple[Op, list[Value]]]  # each op, and the values to free after it
    outputs: Sequence[Value]
    leftovers: list[Value]  # to free once the outputs are read


def plan_of(block: Block) -> Plan:
    """The plan that gives the operands of the block's terminator."""
    ops = block.ops
    outputs = ops.pop().operands if ops and ops[-1].definition.terminator else ()
    return plan_for(block, ops, outputs)


def plan_for(block: Block, ops: Sequence[Op], outputs: Sequence[Value]) -> Plan:
    """The plan that runs some of a block's ops."""
    local = {*block.arguments, *(result for op in ops for result in op.results)}
    if block.region and len(block.region.blocks) > 1:
        local = {value for value in local if all(user.ancestor_in(block) for user in value.uses)}
    leftovers = list(local.intersection(outputs))
    local.difference_update(outputs)
    steps = []
    for op in reversed(ops):
        dead = local.intersection([*op.results, *_needs(op)])
        local -= dead
        steps.append((op, list(dead)))
    return Plan(block.arguments, steps[::-1], outputs, [*leftovers, *local])


def _needs(op: Op) -> list[Value]:
    """What it reads. A failed assertion also shows the values that were compared."""
    needed: list[Value] = []
    for inner in op.walk():
        needed += inner.operands
        if inner.name == "cf.assert" and (comparison := comparison_behind(inner)):
            needed += (*comparison.operands, *inner.condition.op.operands)
    return needed
