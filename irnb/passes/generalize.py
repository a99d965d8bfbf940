"""Rewrites the many ways of spelling a tensor computation into the few that later passes know."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable

from irnb.dialects import elementwise, linalg, reshapes, sizes, structured, tensor
from irnb.dialects.structured import STRUCTURES
from irnb.ir import AffineMap, Block, Builder, Op, TensorType, Value
from irnb.ir.definitions import DEFINITIONS, is_display_only
from irnb.passes.host import is_loose, on_host
from irnb.passes.linalg_rules import copy_body
from irnb.rewrite import Patterns, register_pass

_to_linalg, softmax = Patterns(), Patterns()


@_to_linalg.on(*(name for name in DEFINITIONS if name.startswith(("arith.", "complex.", "math."))))
def elementwise_to_generic(op: Op, build: Builder) -> Op | None:
    if not elementwise.is_elementwise(op) or not isinstance(op.results[0].type, TensorType) or not on_host(op):
        return None
    tensors = [value for value in op.operands if isinstance(value.type, TensorType)]

    def compute(inner: Builder, arguments: list[Value]) -> list[Value]:
        scalar = inner.insert(op.clone(dict(zip(tensors, arguments, strict=False))))
        for result in scalar.results:
            result.type, result.name = result.type.element, None
        return scalar.results

    outputs = [tensor.empty_like(build, tensors[0], result.type.element) for result in op.results]
    maps = [AffineMap.identity(outputs[0].type.rank)] * (len(tensors) + len(outputs))
    return linalg.generic(build, tensors, outputs, maps, compute)


def generate(build: Builder, body: Block, output: Value) -> Value:
    """Fills `output` from a body that takes an element's indices."""
    return linalg.generate(build, output, lambda inner, position, _: inner.inline(body, position)[0])


@_to_linalg.on("tensor.generate")
def generate_to_generic(op: Op, build: Builder) -> Value:
    return generate(build, op.body, tensor.empty_like(build, op.result))


@_to_linalg.on("tensor.splat", "flow.tensor.splat")
def splat_to_fill(op: Op, build: Builder) -> Value:
    return build.value("linalg.fill", [op.value], [tensor.empty_like(build, op.result)])


@_to_linalg.on("flow.tensor.empty", "flow.tensor.alloca")
def flow_empty_to_empty(op: Op, build: Builder) -> Value:
    return tensor.empty_like(build, op.result)


@_to_linalg.on("tensor.reshape")
def reshape_to_collapse_and_expand(op: Op, build: Builder) -> Value:
    return tensor.cast(build, reshapes.reshape(build, op.source, sizes.sizes_of(build, op.result)), op.type)


@_to_linalg.on("linalg.softmax")
@softmax.on("linalg.softmax")
def decompose_softmax(op: Op, build: Builder) -> Op | None:
    """Four generics, which then share one dispatch. This applies inside IREE's dispatches too."""
    if is_display_only(op):
        return None
    source, rank = op.input, op.type.rank
    kept = [dim for dim in range(rank) if dim != op.dimension]
    whole, row = AffineMap.identity(rank), AffineMap.projection(rank, kept)

    def reduce(value: Value, combiner: str, start: float) -> Value:
        shape = [sizes.size_of(build, source, dim) for dim in kept]
        output = linalg.fill(build, build.constant(start, op.type.element), shape)
        return linalg.generic(
            build, [value], [output], [whole, row], lambda inner, x: [inner.value(combiner, *x)]
        ).result

    def each(value: Value, per_row: Value, compute: Callable[[Builder, Value, Value], Value]) -> Op:
        maps = [whole, row, whole]
        return linalg.generic(build, [value, per_row], [op.output], maps, lambda inner, x: [compute(inner, x[0], x[1])])

    greatest = reduce(source, "arith.maxnumf", -math.inf)
    powers = each(
        source, greatest, lambda inner, x, top: inner.value("math.exp", inner.value("arith.subf", x, top))
    ).result
    return each(powers, reduce(powers, "arith.addf", 0), lambda inner, x, total: inner.value("arith.divf", x, total))


@register_pass("convert-elementwise-to-linalg")
def convert_elementwise_to_linalg(root: Op) -> Counter[str]:
    """Turns arithmetic on whole tensors, splats, generators and softmax into plain linalg ops."""
    return _to_linalg.apply(root, tidy=False)


_named = Patterns()


@_named.on("linalg.broadcast", "linalg.copy", "linalg.reduce", "linalg.transpose")
def generalize(op: Op, build: Builder) -> Op | None:
    if not is_loose(op):
        return None
    maps = structured.indexing_maps(op)
    return linalg.generic(build, op.inputs, op.outputs, maps, lambda inner, arguments: copy_body(inner, op, arguments))


@_named.on(*STRUCTURES)
def detach_bias(op: Op, build: Builder) -> Op | None:
    """A contraction that starts from a computed tensor adds it afterwards, where it can be fused."""
    if not is_loose(op) or not structured.as_contraction(op):
        return None
    (start,) = op.outputs
    if start.defined_by("linalg.fill") or not structured.is_elementwise(start.op):
        return None
    add = structured.body(op).terminator.operands[0].op
    assert add is not None
    zeros = build.value("linalg.fill", [build.constant(0, op.type.element)], [tensor.empty_like(build, start)])
    product = build.insert(op.clone())
    product.set_groups(outputs=[zeros])
    product.result.name = None
    return linalg.generic(
        build,
        [product.result, start],
        [tensor.empty_like(build, start)],
        [AffineMap.identity(op.type.rank)] * 3,
        lambda inner, arguments: [inner.value(add.name, *arguments[:2])],
    )


@register_pass("iree-global-opt-generalize-linalg-named-ops")
def generalize_named_ops(root: Op) -> Counter[str]:
    """Turns copies, transposes, broadcasts and reductions into generics, and moves biases out of contractions."""
    return _named.apply(root, tidy=False)
