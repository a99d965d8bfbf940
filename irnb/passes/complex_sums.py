"""Splits sums of complex numbers into real ones, which get the blocked additions and the packed matmul."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from irnb.dialects import linalg, structured, tensor
from irnb.ir import AffineMap, Builder, Op, Type, Value
from irnb.ir.types import ComplexType, element_of, static_product
from irnb.passes.host import is_loose
from irnb.passes.linalg_rules import copy_body
from irnb.rewrite import Patterns, register_pass

_LEAST_REUSE = 8  # of each factor's elements, for copying their parts out to pay
_patterns = Patterns()


def _mapped(build: Builder, inputs: Sequence[Value], element: Type, compute: Callable[..., Value]) -> Value:
    maps = [AffineMap.identity(inputs[0].type.rank)] * (len(inputs) + 1)
    output = tensor.empty_like(build, inputs[0], element)
    return linalg.generic(build, inputs, [output], maps, lambda inner, values: [compute(inner, *values[:-1])]).result


def _part(build: Builder, value: Value, name: str, negated: bool = False) -> Value:
    def compute(inner: Builder, number: Value) -> Value:
        part = inner.value(f"complex.{name}", number)
        return inner.value("arith.negf", part) if negated else part

    return _mapped(build, [value], value.type.element.part, compute)


def _joined(build: Builder, parts: Sequence[Value], like: Value) -> Value:
    element = like.type.element
    return _mapped(build, parts, element, lambda inner, *pair: inner.value("complex.create", *pair, type=element))


def _is_complex_sum(op: Op) -> bool:
    if len(op.results) != 1 or not isinstance(element_of(op.type), ComplexType):
        return False
    if not is_loose(op) or not structured.reduction_loops(op):
        return False
    block = structured.body(op)
    add = block.terminator.operands[0].defined_by("complex.add")
    return add is not None and block.arguments[-1].uses == {add: 1} and len(add.result.uses) == 1


@_patterns.on(*structured.STRUCTURES)
def split_product(op: Op, build: Builder) -> Value | None:
    """A large complex contraction is four real ones."""
    if not _is_complex_sum(op) or not structured.as_contraction(op):
        return None
    maps, shape = structured.indexing_maps(op), structured.loop_shape(op)
    reuses = (static_product([size for loop, size in enumerate(shape) if loop not in map.dims]) for map in maps[:2])
    if any(reuse is not None and reuse < _LEAST_REUSE for reuse in reuses) or not all(map.results for map in maps[:2]):
        return None

    def multiply_add(inner: Builder, values: list[Value]) -> list[Value]:
        return [inner.value("arith.addf", values[2], inner.value("arith.mulf", *values[:2]))]

    def add_product(total: Value, *factors: Value) -> Value:
        return linalg.generic(build, factors, [total], maps, multiply_add).result

    (a, b), (c, d), (real, imaginary) = ([_part(build, value, name) for name in ("re", "im")] for value in op.operands)
    real = add_product(add_product(real, a, c), _part(build, op.inputs[0], "im", negated=True), d)
    return _joined(build, [real, add_product(add_product(imaginary, a, d), b, c)], op.result)


@_patterns.on(*structured.STRUCTURES)
def split_sum(op: Op, build: Builder) -> Value | None:
    """Any other sum keeps its terms complex, and adds their parts to two outputs."""
    if not _is_complex_sum(op):
        return None

    def compute(inner: Builder, values: list[Value]) -> list[Value]:
        *inputs, real, imaginary = values
        stand_in = inner.constant(0, op.type.element)
        add = copy_body(inner, op, [*inputs, stand_in])[0].op
        assert add is not None
        term = add.operands[add.operands[0] is stand_in]
        pairs = ((real, "complex.re"), (imaginary, "complex.im"))
        return [inner.value("arith.addf", total, inner.value(name, term)) for total, name in pairs]

    maps, outputs = structured.indexing_maps(op), [_part(build, op.outputs[0], name) for name in ("re", "im")]
    return _joined(build, linalg.generic(build, op.inputs, outputs, [*maps, maps[-1]], compute).results, op.result)


@register_pass("irnb-split-complex-sums")
def split_complex_sums(root: Op) -> Counter[str]:
    """Turns each sum of complex numbers, a matmul included, into sums of their real and imaginary parts."""
    return _patterns.apply(root)
