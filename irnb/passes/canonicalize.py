"""The canonicalizer: folds, dead code, and the rules that always simplify."""

from __future__ import annotations

from collections import Counter
from functools import partial, reduce

from irnb.dialects import sizes
from irnb.ir import Builder, Op, Value
from irnb.passes import linalg_rules, tensor_rules
from irnb.rewrite import Patterns, register_pass

patterns = Patterns(tensor_rules.patterns, linalg_rules.patterns)


@patterns.on("cf.assert")
def drop_true_assertion(op: Op, build: Builder) -> list[Value] | None:
    return [] if op.condition.constant is True else None


@patterns.on("math.powf", "math.fpowi")
def square_by_multiplying(op: Op, build: Builder) -> Value | None:
    """Both round the exact square once."""
    return build.value("arith.mulf", op.lhs, op.lhs) if op.rhs.constant == 2 else None


@patterns.on("scf.if")
def take_known_branch(op: Op, build: Builder) -> list[Value] | None:
    if (condition := op.condition.constant) is None:
        return None
    blocks = op.regions[0 if condition else 1].blocks
    return build.inline(blocks[0], []) if blocks else []


@patterns.on("affine.apply", "affine.min", "affine.max")
def expand_affine_op(op: Op, build: Builder) -> Value:
    dims, symbols = op.operands[: op.map.dim_count], op.operands[op.map.dim_count :]
    values = [sizes.apply(build, expr, dims, symbols) for expr in op.map.results]
    return sizes.as_value(
        build, reduce(partial(sizes.minimum if op.name == "affine.min" else sizes.maximum, build), values)
    )


@register_pass("canonicalize")
def canonicalize(
    root: Op,
    *,
    max_iterations: int = 10,
    max_num_rewrites: int = -1,
    region_simplify: str = "normal",
    test_convergence: bool = False,
    top_down: bool = True,
) -> Counter[str]:
    """Folds constants, resolves sizes, merges reshapes and drops dead code.

    MLIR's options are accepted, so that its pipelines can be pasted, but this driver always runs to a fixed point.
    """
    return patterns.apply(root)
