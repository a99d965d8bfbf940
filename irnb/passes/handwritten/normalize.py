"""Reduces the many ways to write a loop, a choice or an update to the few that later passes know."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from irnb.dialects import affine, index, memref, scf, sizes, tensor, vector
from irnb.dialects.func import CALLS, GUARDED, KERNEL
from irnb.ir import UNIT, Builder, Op, Value, types
from irnb.ir.definitions import is_display_only
from irnb.rewrite import Patterns, register_pass

_SIGN = -(1 << 63)


def forall_to_for(op: Op, build: Builder) -> list[Value] | None:
    def body(build: Builder, counters: list[Value], shared: list[Value]) -> list[Value]:
        scf.move_body(build, op.body, [*counters, *shared])
        updated = dict(zip(shared, shared, strict=True))
        for insertion in scf.insertions(op):
            leading = [insertion.source, updated[insertion.dest]]
            new = tensor.slice_op(build, "tensor.insert_slice", leading, None, *tensor.slice_of(insertion))
            new.location, updated[insertion.dest] = insertion.location, new.result
        return list(updated.values())

    return None if is_display_only(op) else scf.loop_nest(build, scf.forall_ranges(op), body, op.outputs)


def parallel_to_for(op: Op, build: Builder) -> list[Value]:
    def body(build: Builder, counters: list[Value], totals: list[Value]) -> list[Value]:
        triples = zip(op.body.terminator.regions, totals, scf.move_body(build, op.body, counters), strict=True)
        return [scf.move_body(build, region.blocks[0], [total, term])[0] for region, total, term in triples]

    results = scf.loop_nest(build, list(zip(op.lower, op.upper, op.step, strict=True)), body, op.inits)
    if scf.is_unsigned(op):
        for loop in [loop for loop in build.created[-1].walk() if loop.name == "scf.for"][: len(op.lower)]:
            loop.attributes["unsignedCmp"] = UNIT
    return results


_loops, _updates = Patterns(), Patterns()


@_loops.on("scf.parallel")
def serialize_reduction(op: Op, build: Builder) -> list[Value] | None:
    return parallel_to_for(op, build) if op.results or scf.is_unsigned(op) else None


@_loops.on("scf.forall")
def lower_forall(op: Op, build: Builder) -> Op | list[Value] | None:
    """A kernel's own loop over tasks stays."""
    if op.outputs or not op.body.arguments:
        return forall_to_for(op, build)
    if is_display_only(op) or (op.parent and KERNEL in op.parent.attributes):
        return None
    columns = [[sizes.as_value(build, size) for size in column] for column in zip(*scf.forall_ranges(op), strict=True)]
    loop = build.op("scf.parallel", columns, [], [op.regions[0].blocks.pop()])
    loop.body.terminator.erase()
    build.inside(loop.body).op("scf.reduce", [], [])
    return loop


@_loops.on("scf.for")
def count_with_signed_index(op: Op, build: Builder) -> Op | None:
    """Flipping the sign bit puts 64-bit unsigned numbers in signed order."""
    type, is_unsigned = op.lower.type, scf.is_unsigned(op)
    if type is types.index and not is_unsigned:
        return None

    def cast(build: Builder, value: Value, target: types.Type) -> Value:
        name = "arith.index_castui" if is_unsigned else "arith.index_cast"
        return value if value.type is target else build.value(name, value, type=target)

    def flip(build: Builder, value: Value) -> Value:
        return build.value("arith.xori", value, build.constant(_SIGN)) if is_unsigned and type.width == 64 else value

    lower, upper, step = (cast(build, value, types.index) for value in (op.lower, op.upper, op.step))
    loop = scf.for_(build, flip(build, lower), flip(build, upper), step, op.inits)
    inner, (counter, *carried) = build.inside(loop.body), loop.body.arguments
    scf.yield_(inner, scf.move_body(inner, op.body, [cast(inner, flip(inner, counter), type), *carried]))
    return loop


@_loops.on("scf.index_switch")
def switch_to_ifs(op: Op, build: Builder) -> list[Value]:
    def choose(build: Builder, cases: Sequence[int]) -> list[Value]:
        """Halves the cases, so that a long switch does not nest deeply."""
        if not cases:
            return build.inline(op.body, [])
        half = len(cases) // 2
        test = sizes.compare(build, "slt" if half else "eq", op.operands[0], cases[half])
        branch = scf.if_(build, test, [value.type for value in op.results], has_else=True)
        first, second = (build.inside(region.blocks[0]) for region in branch.regions)
        block = op.regions[op.cases.index(cases[0]) + 1].blocks[0]
        scf.yield_(first, choose(first, cases[:half]) if half else first.inline(block, []))
        scf.yield_(second, choose(second, cases[half:] if half else []))
        return branch.results

    return choose(build, sorted(op.cases))


@_loops.on("scf.execute_region", "memref.alloca_scope")
def inline_region(op: Op, build: Builder) -> list[Value] | None:
    is_plain = len(op.regions[0].blocks) == 1 and op.body.terminator.name != "ub.unreachable"
    return scf.move_body(build, op.body, []) if is_plain else None


@_loops.on(*index.OPS)
def index_to_arith(op: Op, build: Builder) -> Op:
    return build.op(index.OPS[op.name], op.operands, [op.type], **index.arith_attributes(op))


@_loops.on("ub.poison")
def poison_to_zero(op: Op, build: Builder) -> Value | None:
    return None if is_display_only(op) else build.constant(0, op.type)


@_loops.on("func.call_indirect")
def call_directly(op: Op, build: Builder) -> Op | None:
    known = op.callee.defined_by("func.constant")
    return known and build.op("func.call", [op.arguments], [value.type for value in op.results], callee=known.value)


@_loops.on("memref.assume_alignment", "memref.distinct_objects", "memref.prefetch", "bufferization.dealloc_tensor")
def drop_hint(op: Op, build: Builder) -> Sequence[Value]:
    return op.operands[: len(op.results)]


@_loops.on("bufferization.alloc_tensor")
def allocate_by_empty(op: Op, build: Builder) -> Value:
    return op.copy or build.value("tensor.empty", op.dynamic_sizes, type=op.type)


@_loops.on("vector.fma")
def fma_elementwise(op: Op, build: Builder) -> Value | None:
    return None if is_display_only(op) else build.value("math.fma", *op.operands, type=op.type)


@_loops.on("vector.transfer_read", "vector.transfer_write")
def transfer_by_mask(op: Op, build: Builder) -> Op | None:
    if is_display_only(op):
        return None
    type, mask, place = (op.type if op.results else op.value.type), op.mask, [op.base, op.indices]
    if not vector.is_in_bounds(op):
        left = sizes.subtract(build, sizes.size_of(build, op.base, len(op.indices) - 1), op.indices[-1])
        inside = build.value("vector.create_mask", sizes.as_value(build, left), type=type.with_element(types.i1))
        mask = build.value("arith.andi", mask, inside) if mask else inside
    if mask is None:
        return (
            build.op("vector.load", place, [type]) if op.results else build.op("vector.store", [op.value, *place], [])
        )
    if op.results:
        return build.op(
            "vector.maskedload", [*place, mask, build.value("vector.broadcast", op.padding, type=type)], [type]
        )
    return build.op("vector.maskedstore", [*place, mask, op.value], [])


@_updates.on(*memref.ATOMICS)
def update_in_order(op: Op, build: Builder) -> Value:
    old = build.value("memref.load", op.base, op.indices)
    if op.regions:
        (new,) = scf.move_body(build, op.body, [old])
    else:
        new = build.value(name, old, op.value) if (name := affine.combiner(op.kind)) else op.value
    build.op("memref.store", [new, op.base, op.indices], [])
    return old


def _serialize_around_atomics(root: Op) -> None:
    """Loops that run in order need no atomic instructions, and give the same sums in every run."""
    racing = (*memref.ATOMICS, *CALLS)
    for op in reversed(root.walk()):
        if op.name in ("scf.parallel", "scf.forall") and any(inner.name in racing for inner in op.walk()):
            convert = parallel_to_for if op.name == "scf.parallel" else forall_to_for
            if (results := convert(op, Builder.before(op))) is not None:
                op.replace(results)


@register_pass("irnb-normalize-loops", whole_module=True)
def normalize_loops(module: Op) -> Counter[str]:
    """Leaves `scf.for` on indices, `scf.while`, `scf.if` and plain `scf.parallel`, with arith for index ops.

    Kernels that are already in the module may have been edited, so they are marked to be checked.
    """
    fired: Counter[str] = Counter()
    for function in module.body.ops:
        if KERNEL in function.attributes:
            function.attributes[GUARDED] = UNIT
    if any(op.name in memref.ATOMICS for op in module.walk()):
        _serialize_around_atomics(module)
        fired = _updates.apply(module, tidy=False)
    return fired + _loops.apply(module, tidy=False)


@register_pass("scf-forall-to-for")
def convert_foralls(root: Op) -> Counter[str]:
    """Turns each `scf.forall` into a nest of `scf.for` loops."""
    patterns = Patterns()
    patterns.on("scf.forall")(forall_to_for)
    return patterns.apply(root, tidy=False)
