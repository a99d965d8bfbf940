"""Moves what does not change out of loops."""

from __future__ import annotations

from collections import Counter

from irnb.dialects.arith import DIVISIONS
from irnb.dialects.elementwise import is_elementwise
from irnb.ir import Builder, Op, TensorType, Value
from irnb.passes.handwritten.nests import LOOPS
from irnb.rewrite import register_pass


def is_inside(value: Value, loop: Op) -> bool:
    """Whether a loop defines the value, as an argument of its body or anywhere within that."""
    block = value.owner.block if isinstance(value.owner, Op) else value.owner
    parent = block.op if block else None
    return parent is not None and (parent is loop or loop in parent.ancestors())


@register_pass("loop-invariant-code-motion")
def hoist_invariants(root: Op) -> Counter[str]:
    """Moves arithmetic that is the same in every iteration, and that cannot fail, ahead of its loop."""
    fired: Counter[str] = Counter()
    for loop in reversed([op for op in root.walk() if op.name in (*LOOPS, "affine.for", "affine.parallel")]):
        for op in (op for region in loop.regions for op in region.blocks[0].ops):
            is_safe = (
                is_elementwise(op)
                and op.name not in DIVISIONS
                and not any(isinstance(v.type, TensorType) for v in op.results)
            )
            is_size = op.name == "memref.dim" and op.dimension.constant in range(getattr(op.source.type, "rank", 0))
            if (is_safe or is_size or op.definition.constant) and not any(is_inside(v, loop) for v in op.operands):
                Builder.before(loop).insert(op.detach())
                fired[op.name] += 1
    return fired
