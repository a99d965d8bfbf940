"""Attention, as two contractions with a softmax between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from irnb.dialects import arith, linalg, sizes, tensor
from irnb.dialects.attention import ATTENTIONS, INDEX, Attention, Indexed
from irnb.ir import AffineMap, Builder, FloatType, Op, Type, Value
from irnb.ir.types import dtype_of, f32, f64, i1
from irnb.rewrite import Patterns

patterns = Patterns()
_Compute = Callable[..., Value]  # from a builder, and an element of each operand


class _Arrays:
    """Builds generics over some of an attention's loops. They compute in one wide type."""

    def __init__(self, build: Builder, parts: Attention) -> None:
        self.build = build
        self.wide = f64 if parts.query.value.type.element is f64 else f32
        self._sizes = {loop: (value, dim) for value, loops in parts.tensors for dim, loop in enumerate(loops)}

    def constant(self, value: float) -> Value:
        return self.build.constant(value, self.wide)

    def empty(self, loops: tuple[int, ...], element: Type | None = None) -> Indexed:
        shape = [sizes.size_of(self.build, *self._sizes[loop]) for loop in loops]
        return Indexed(tensor.empty(self.build, shape, element or self.wide), loops)

    def full(self, loops: tuple[int, ...], value: float) -> Indexed:
        return Indexed(self.build.value("linalg.fill", [self.constant(value)], [self.empty(loops).value]), loops)

    def generic(self, inputs: Sequence[Indexed], output: Indexed, compute: _Compute) -> Indexed:
        order = list(dict.fromkeys(loop for operand in (output, *inputs) for loop in operand.loops))
        maps = [AffineMap.projection(len(order), map(order.index, operand.loops)) for operand in (*inputs, output)]

        def body(inner: Builder, arguments: list[Value]) -> list[Value]:
            widened = [
                arith.convert(inner, x, self.wide) if isinstance(x.type, FloatType) else x for x in arguments[:-1]
            ]
            return [arith.convert(inner, compute(inner, *widened, arguments[-1]), arguments[-1].type)]

        op = linalg.generic(self.build, [operand.value for operand in inputs], [output.value], maps, body)
        return Indexed(op.result, output.loops)

    def each(self, name: str, a: Indexed, b: Indexed) -> Indexed:
        return self.generic([a, b], self.empty(a.loops), lambda inner, x, y, _: inner.value(name, x, y))

    def decayed(self, scores: Indexed, top: Indexed) -> Indexed:
        """2 to the power of the difference. Where every score is masked, so that the top is too, that gives 0."""
        lowest = self.constant(float(np.finfo(dtype_of(self.wide)).min))

        def compute(inner: Builder, score: Value, greatest: Value, _: Value) -> Value:
            shift = inner.value("arith.maximumf", greatest, lowest)
            return inner.value("math.exp2", inner.value("arith.subf", score, shift))

        return self.generic([scores, top], self.empty(scores.loops), compute)

    def reduce(self, name: str, terms: Indexed, start: Indexed) -> Indexed:
        return self.generic([terms], start, lambda inner, x, total: inner.value(name, total, x))

    def contract(self, a: Indexed, b: Indexed, start: Indexed) -> Indexed:
        return self.generic(
            [a, b], start, lambda inner, x, y, total: inner.value("arith.addf", total, inner.value("arith.mulf", x, y))
        )

    def copy(self, source: Indexed, output: Indexed) -> Indexed:
        return self.generic([source], output, lambda inner, x, _: x)


def _scale(op: Op, parts: Attention, arrays: _Arrays) -> Value:
    build = arrays.build
    if parts.scale:
        return arith.convert(build, parts.scale, arrays.wide)
    if "scale" in op.attributes or not op.name.startswith("tm_"):
        return arrays.constant(float(op.attributes.get("scale", 1)))
    depth = sizes.maximum(build, sizes.sizes_of(build, parts.query.value)[-1], 1)
    return build.value("math.rsqrt", arith.convert(build, sizes.as_value(build, depth), arrays.wide))


def _scores(op: Op, parts: Attention, arrays: _Arrays) -> Indexed:
    """As in IREE they are exponents of 2, also where the op's body and its running maximum see them."""
    loops, log2e = parts.row_loops + parts.key_loops, arrays.constant(math.log2(math.e))
    scale = arrays.build.value("arith.mulf", _scale(op, parts, arrays), log2e)

    def adjust(inner: Builder, product: Value, mask: Value, *_: Value) -> Value:
        score = inner.value("arith.mulf", product, scale)
        if parts.body:
            (score,) = inner.inline(parts.body, [arith.convert(inner, score, parts.body.arguments[0].type)])
            score = arith.convert(inner, score, arrays.wide)
            for asked in [new for new in inner.created if new.name == INDEX]:
                asked.replace([linalg.loop_index(Builder.before(asked), asked.dim)])
        if not parts.mask:
            return score
        if mask.type is arrays.wide:
            return inner.value("arith.addf", score, inner.value("arith.mulf", mask, log2e))
        if mask.type is not i1:
            mask = inner.value("arith.cmpi", mask, inner.constant(0, mask.type), predicate="ne")
        return inner.value("arith.select", mask, score, inner.constant(-math.inf, arrays.wide))

    products = arrays.contract(parts.query, parts.key, arrays.full(loops, 0))
    return arrays.generic([products, *filter(None, [parts.mask])], arrays.empty(loops), adjust)


def _share(inner: Builder, weight: Value, total: Value, _: Value) -> Value:
    is_masked = inner.value("arith.cmpf", total, inner.constant(0, total.type), predicate="oeq")
    return inner.value("arith.select", is_masked, weight, inner.value("arith.divf", weight, total))


@patterns.on(*ATTENTIONS)
def decompose_attention(op: Op, build: Builder) -> list[Value]:
    parts = Attention.of(op)
    arrays, rows, (output, *running) = _Arrays(build, parts), parts.row_loops, parts.outputs
    scores = _scores(op, parts, arrays)
    start = arrays.copy(running[0], arrays.empty(rows)) if running else arrays.full(rows, -math.inf)
    top = arrays.reduce("arith.maximumf", scores, start)
    weights = arrays.decayed(scores, top)
    if running:
        decay = arrays.decayed(start, top)
        total = arrays.reduce("arith.addf", weights, arrays.each("arith.mulf", running[1], decay))
        results = [arrays.contract(weights, parts.value, arrays.each("arith.mulf", output, decay)), top, total]
    else:
        total = arrays.reduce("arith.addf", weights, arrays.full(rows, 0))
        shares = arrays.generic([weights, total], arrays.empty(weights.loops), _share)
        results = [arrays.contract(shares, parts.value, arrays.full(output.loops, 0))]
    return [arrays.copy(result, wanted).value for result, wanted in zip(results, parts.outputs, strict=True)]
