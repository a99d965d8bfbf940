"""Functions, loops and branches for library code that is written over `Value`."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from llvmlite import ir

from irnb.codegen.library.values import (
    POINTER,
    VOID,
    Element,
    Pointer,
    Value,
    broadcast,
    call,
    constant,
    f64,
    index,
    llvm_type,
    partwise,
)


def define(module: ir.Module, name: str, parameters: Sequence[Element | None], element: Element) -> list:
    """Starts a function without a result, and gives its arguments. None stands for a pointer to `element`."""
    types = [POINTER if each is None else llvm_type(each) for each in parameters]
    function = ir.Function(module, ir.FunctionType(VOID, types), name)
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    return [
        Pointer(builder, raw, element) if each is None else Value(builder, raw, each)
        for raw, each in zip(function.args, parameters, strict=True)
    ]


def shared(formula: Callable[..., Value]) -> Callable[..., Value]:
    """Builds a long formula once in each module, since LLVM inlines it much faster than Python repeats it.

    The result has the type of the first operand.
    """

    @wraps(formula)
    def use(*operands: Value) -> Value:
        first = operands[0]
        module, name = first.builder.module, f"irnb.{formula.__name__}.{first.suffix}"
        if name not in module.globals:
            function = ir.Function(module, ir.FunctionType(first.raw.type, [each.raw.type for each in operands]), name)
            function.linkage = "internal"
            function.attributes.add("alwaysinline")
            builder = ir.IRBuilder(function.append_basic_block())
            pairs = zip(function.args, operands, strict=True)
            builder.ret(formula(*(Value(builder, raw, each.element, each.lanes) for raw, each in pairs)).raw)
        return first.derive(call(first.builder, name, first.raw.type, *(each.raw for each in operands)))

    return use


def libm(name: str, *operands: Value) -> Value:
    """The C library's f64 function `name` on each lane of f32, f64 or complex operands."""
    wide = [with_precision(each, f64) for each in broadcast(*operands)]
    first = wide[0]
    builder = first.builder

    def evaluate(lane: Value | int) -> Value:
        # The C conventions of x86-64 and ARM64 pass a complex number as two floats, and return it as a pair.
        scalars = [part.raw for each in wide for part in _components(each.lane(lane))]
        return Value(builder, call(builder, name, llvm_type(first.element), *scalars), first.element)

    def fill(lane: Value, result: Value) -> list[Value]:
        def insert(vector: Value, scalar: Value) -> Value:
            return vector.derive(builder.insert_element(vector.raw, scalar.raw, lane.raw))

        return [partwise(insert, result, evaluate(lane)) if result.element.part else insert(result, evaluate(lane))]

    if first.lanes == 1:
        result = evaluate(0)
    else:
        _, result = loop(constant(builder, 0, index), constant(builder, first.lanes, index), 1, fill, first)
    return with_precision(result, operands[0].element.part or operands[0].element)


def _components(x: Value) -> list[Value]:
    return x.parts if x.element.part else [x]


def with_precision(x: Value, element: Element) -> Value:
    """A real or complex value whose numbers are f32 or f64, with numbers of the other kind or the same."""
    if x.element.part:
        return partwise(lambda part: with_precision(part, element), x)
    return x.cast("fpext" if element is f64 else "fptrunc", element)


def _merge(builder: ir.IRBuilder, value: Value, source: ir.Block) -> Value:
    phi = builder.phi(value.raw.type)
    phi.add_incoming(value.raw, source)
    return value.derive(phi)


def repeat(
    carried: Sequence[Value], condition: Callable[..., Value], body: Callable[..., Sequence[Value]]
) -> list[Value]:
    """`while condition(*carried): carried = body(*carried)`; gives the last values."""
    builder = carried[0].builder
    before = builder.block
    head, inside, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    current = [_merge(builder, value, before) for value in carried]
    builder.cbranch(condition(*current).raw, inside, after)
    builder.position_at_end(inside)
    for phi, value in zip(current, body(*current), strict=True):
        phi.raw.add_incoming(value.raw, builder.block)
    builder.branch(head)
    builder.position_at_end(after)
    return current


def loop(
    start: Value, stop: Value, step: Value | int, body: Callable[..., Sequence[Value] | None], *carried: Value
) -> list[Value]:
    """`for i in range(start, stop, step): carried = body(i, *carried)`; gives the last `i` and values."""
    assert start.element is index
    return repeat([start, *carried], lambda i, *_: i < stop, lambda i, *rest: [i + step, *(body(i, *rest) or ())])


def branch(condition: Value, usual: Callable[[], Value | None], rare: Callable[[], Value | None]) -> Any:
    """`usual() if condition else rare()`, laid out for a condition that nearly always holds."""
    builder = condition.builder
    outcomes = []
    with builder.if_else(condition.raw, likely=True) as arms:
        for arm, emit in zip(arms, (usual, rare), strict=True):
            with arm:
                outcomes.append((emit(), builder.block))
    (first, first_block), (second, second_block) = outcomes
    if first is None or second is None:
        return None
    merged = _merge(builder, first, first_block)
    merged.raw.add_incoming(second.raw, second_block)
    return merged
