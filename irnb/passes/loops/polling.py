"""Finds the loops that could keep one task busy for long, and has them look out for Ctrl-C."""

from __future__ import annotations

import math

from irnb.dialects.func import POLLS
from irnb.ir import Block, Value

_LONG = 1 << 22  # in ops: a thread claims 16 tasks at first, and must be through them well within a second
_OPS_IN_A_UNIT = 256  # of the fuel that `library.guards` counts
_BLOCK_ROUTINES = {"linalg.matmul": 1 << 15, "linalg.transpose": 1 << 8}


def mark_long_loops(block: Block) -> float:
    """Gives the most ops that the block runs, where that can be seen, counting none of those in a marked loop."""
    total = 0.0
    for op in block.ops:
        inside = sum(mark_long_loops(inner) for region in op.regions for inner in region.blocks)
        if op.name in ("scf.for", "scf.parallel"):
            bounds = zip(op.group("lower"), op.group("upper"), op.group("step"), strict=True)
            steps = math.prod(max(_most(upper, lower) / step.constant, 1) for lower, upper, step in bounds)
            if steps * inside <= _LONG:
                inside *= steps
            else:
                op.attributes[POLLS], inside = int(inside) // _OPS_IN_A_UNIT, 0
        total += inside + _BLOCK_ROUTINES.get(op.name, 1)
    return total


def _most(value: Value, start: Value | None = None) -> float:
    """How far a value can be above a start, which is not negative."""
    if value.constant is not None:
        return value.constant - ((start and start.constant) or 0)
    if op := value.defined_by("arith.minsi"):
        return min(_most(operand, start) for operand in op.operands)
    if op := value.defined_by("arith.muli"):
        return math.prod(max(_most(operand), 1) for operand in op.operands)
    if (op := value.defined_by("arith.addi")) and op.lhs is start:
        return _most(op.rhs)
    return math.inf
