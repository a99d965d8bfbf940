"""Lowers the affine dialect to scf, memref and arith."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce

from irnb.dialects import affine, scf, sizes
from irnb.dialects.directives import Size
from irnb.ir import AffineMap, Block, Builder, Op, Region, Value
from irnb.ir.types import i1, index
from irnb.passes.canonicalize import expand_affine_op
from irnb.rewrite import Patterns, register_pass

patterns = Patterns()
patterns.on("affine.apply", "affine.min", "affine.max")(expand_affine_op)


def applied(build: Builder, map: AffineMap, values: Sequence[Value]) -> list[Value]:
    dims, symbols = values[: map.dim_count], values[map.dim_count :]
    return [sizes.as_value(build, sizes.apply(build, expr, dims, symbols)) for expr in map.results]


def _ranges(op: Op, build: Builder) -> list[list[Value]]:
    def extreme(pick: Callable[..., Size], bound: affine.Bound) -> Value:
        results: list[Size] = [*applied(build, *bound)]
        return sizes.as_value(build, reduce(partial(pick, build), results))

    return [
        [extreme(sizes.maximum, lower), extreme(sizes.minimum, upper), build.constant(step)]
        for lower, upper, step in affine.ranges(op)
    ]


def _move(build: Builder, old: Block, new: Block) -> None:
    inner = build.inside(new)
    scf.yield_(inner, scf.move_body(inner, old, new.arguments))


@patterns.on("affine.for")
def lower_for(op: Op, build: Builder) -> Op:
    ((lower, upper, step),) = _ranges(op, build)
    loop = scf.for_(build, lower, upper, step, op.inits)
    _move(build, op.body, loop.body)
    return loop


@patterns.on("affine.parallel")
def lower_parallel(op: Op, build: Builder) -> Op | list[Value]:
    names = [str(affine.combiner(kind)) for kind in op.attributes.get("reductions", ())]
    types, ranges = [value.type for value in op.results], _ranges(op, build)
    if not ranges:
        return scf.move_body(build, op.body, [])
    inits = [build.constant(affine.identity(name, type), type) for name, type in zip(names, types, strict=True)]
    body, reductions = Block([index] * len(ranges)), [Block([type, type]) for type in types]
    for name, block in zip(names, reductions, strict=True):
        inner = build.inside(block)
        inner.op("scf.reduce.return", [inner.value(name, *block.arguments)], [])
    terms = scf.move_body(build.inside(body), op.body, body.arguments)
    body.insert(Op("scf.reduce", terms, regions=list(map(Region, reductions)), location=op.location))
    return build.op("scf.parallel", [*zip(*ranges, strict=True), inits], types, [body])


@patterns.on("affine.if")
def lower_if(op: Op, build: Builder) -> Op:
    map, equalities = affine.constraints(op)
    pairs = zip(applied(build, map, op.operands), equalities, strict=True)
    tests = [sizes.compare(build, "eq" if is_equality else "sge", value, 0) for value, is_equality in pairs]
    condition = reduce(partial(build.value, "arith.andi"), tests) if tests else build.constant(True, i1)
    branch = scf.if_(build, condition, [value.type for value in op.results], bool(op.regions[1].blocks))
    for old, new in zip(op.regions, branch.regions, strict=True):
        if old.blocks:
            _move(build, old.blocks[0], new.blocks[0])
    return branch


@patterns.on("affine.load", "affine.store", "affine.vector_load", "affine.vector_store")
def lower_access(op: Op, build: Builder) -> Op:
    name = op.name.replace("affine.vector_", "vector.").replace("affine.", "memref.")
    groups = [*([] if op.results else [op.value]), op.base, applied(build, op.map, op.indices)]
    return build.op(name, groups, [value.type for value in op.results])


@patterns.on("affine.prefetch")
def drop_prefetch(op: Op, build: Builder) -> list[Value]:
    return []


@patterns.on("affine.linearize_index")
def lower_linearize(op: Op, build: Builder) -> Value:
    total: Size = op.indices[0]
    for part, size in zip(op.indices[1:], affine.basis(op), strict=True):
        total = sizes.add(build, sizes.multiply(build, total, size), part)
    return sizes.as_value(build, total)


@patterns.on("affine.delinearize_index")
def lower_delinearize(op: Op, build: Builder) -> list[Value]:
    rest, parts = op.operands[0], []
    for size in reversed(affine.basis(op)):
        quotient = build.value("arith.floordivsi", rest, sizes.as_value(build, size))
        parts.append(sizes.as_value(build, sizes.subtract(build, rest, sizes.multiply(build, quotient, size))))
        rest = quotient
    return [rest, *reversed(parts)]


@register_pass("lower-affine")
def lower_affine(root: Op) -> Counter[str]:
    """Turns affine loops, conditions, accesses and maps into `scf`, `memref` and `arith` ops."""
    return patterns.apply(root, tidy=False)
