"""IREE's own spellings of tensor ops, as those of the tensor dialect."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects import flow, linalg, reshapes, sizes, tensor
from irnb.dialects.attention import ATTENTIONS, INDEX
from irnb.dialects.elementwise import width
from irnb.dialects.util import HINTS
from irnb.ir import AffineMap, Builder, FloatType, IntegerType, Op, Type, Value
from irnb.ir.types import index, integer
from irnb.rewrite import Patterns

patterns = Patterns()


@patterns.on(*flow.IDENTITIES, *HINTS)
def drop_hint(op: Op, build: Builder) -> Sequence[Value]:
    return op.operands[: len(op.results)]


@patterns.on(*flow.CONSTANTS)
def spell_out_constant(op: Op, build: Builder) -> Value:
    """What was written to stay unfolded does so behind a barrier."""
    value = build.op("arith.constant", value=op.value).result
    if op.name == "flow.tensor.constant":
        return value
    return build.value("util.optimization_barrier", [tensor.cast(build, value, op.type)])


@patterns.on("flow.tensor.load")
def load_to_extract(op: Op, build: Builder) -> Value:
    return build.value("tensor.extract", op.source, op.indices)


@patterns.on("flow.tensor.store")
def store_to_insert(op: Op, build: Builder) -> Value:
    return build.value("tensor.insert", op.value, op.target, op.indices)


@patterns.on("flow.tensor.slice")
def slice_to_extract_slice(op: Op, build: Builder) -> Value:
    starts, lengths = (list(map(sizes.static, each)) for each in (op.starts, op.lengths))
    return tensor.cast(build, tensor.extract_slice(build, op.source, starts, lengths), op.type)


@patterns.on("flow.tensor.update")
def update_to_insert_slice(op: Op, build: Builder) -> Value:
    shape = sizes.sizes_of(build, op.source)
    part = tensor.cast(build, op.source, op.source.type.with_shape(sizes.as_shape(shape)))
    return tensor.insert_slice(build, part, op.target, list(map(sizes.static, op.starts)), shape)


@patterns.on("iree_linalg_ext.custom_op")
def inline_custom_op(op: Op, build: Builder) -> list[Value]:
    """It runs as one tile, which starts at 0."""
    pairs = zip(op.operands, op.body.arguments, strict=True)
    results = build.inline(op.body, [tensor.cast(build, value, argument.type) for value, argument in pairs])
    for asked in [inner for copy in build.created for inner in copy.walk() if inner.name == INDEX]:
        if not any(outer.name in ATTENTIONS for outer in asked.ancestors()):
            asked.replace([Builder.before(asked).constant(0)])
    return [tensor.cast(build, value, result.type) for value, result in zip(results, op.results, strict=True)]


@patterns.on("tensor.rank")
def rank_to_constant(op: Op, build: Builder) -> Value:
    return build.constant(op.source.type.rank)


def _as(build: Builder, value: Value, element: Type) -> Value:
    return value if value.type is element else build.value("arith.bitcast", value, type=element)


def _regrouped(build: Builder, source: Value, element: Type) -> Value:
    """The bits of a tensor as a flat one of another type. Narrow elements fill a wide one from its low end."""
    old, new = width(source.type), width(element)
    narrow, wide, ratio = integer(min(old, new)), integer(max(old, new)), max(old, new) // min(old, new)
    count = sizes.floor_divide(build, sizes.product(build, sizes.sizes_of(build, source)), 1 if old >= new else ratio)
    whole, row = AffineMap.identity(2), AffineMap.projection(2, [0])

    def shift(inner: Builder, name: str, value: Value) -> Value:
        bits = sizes.as_value(inner, sizes.multiply(inner, linalg.loop_index(inner, 1), narrow.width))
        return inner.value(name, value, inner.value("arith.index_cast", bits, type=wide))

    def split(inner: Builder, arguments: list[Value]) -> list[Value]:
        bits = _as(inner, arguments[0], wide)
        return [inner.value("arith.trunci", shift(inner, "arith.shrui", bits), type=narrow) if ratio > 1 else bits]

    def join(inner: Builder, arguments: list[Value]) -> list[Value]:
        bits = inner.value("arith.extui", _as(inner, arguments[0], narrow), type=wide)
        return [inner.value("arith.ori", arguments[1], shift(inner, "arith.shli", bits))]

    if old >= new:
        flat, output = reshapes.reshape(build, source, [count]), tensor.empty(build, [count, ratio], narrow)
        bits = linalg.generic(build, [flat], [output], [row, whole], split).result
    else:
        rows, output = (
            reshapes.reshape(build, source, [count, ratio]),
            linalg.fill(build, build.constant(0, wide), [count]),
        )
        bits = linalg.generic(build, [rows], [output], [whole, row], join).result
    return (
        bits
        if bits.type.element is element
        else build.value("arith.bitcast", bits, type=bits.type.with_element(element))
    )


@patterns.on(*flow.BITCASTS)
def bitcast_to_shifts(op: Op, build: Builder) -> Value | None:
    """Any other bitcast is left to the host."""
    old, new = op.source.type.element, op.type.element
    if not all(isinstance(type, FloatType | IntegerType) and type is not index for type in (old, new)):
        return None
    if not {old.width, new.width} <= {2, 4, 8, 16, 32, 64}:
        return None
    return tensor.cast(
        build, reshapes.reshape(build, _regrouped(build, op.source, new), sizes.sizes_of(build, op.result)), op.type
    )
