"""What Python's own operators and builtins mean in a kernel."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from irnb.codegen.library import arith, complexes, maths
from irnb.codegen.library.arith import Elementwise
from irnb.codegen.library.system import stack_words
from irnb.codegen.library.values import Pointer, Value, i1, index, llvm_type, require


class Range(Pointer):
    """A range that is being walked: three words, for the next index, the stop and the step."""


class Step:
    """What a `for` loop gets from its range: an index, and whether that is still inside."""

    def __init__(self, position: Value, inside: Value):
        builder = position.builder
        empty = ir.LiteralStructType([llvm_type(index), llvm_type(i1)])(ir.Undefined)
        self.raw = builder.insert_value(builder.insert_value(empty, position.raw, 0), inside.raw, 1)


def _range(*bounds: Value) -> Range:
    require(1 <= len(bounds) <= 3, "range takes one to three indices")
    zero = bounds[0].as_index().like(0)
    words = stack_words(zero.like(3))
    for slot, bound in enumerate([zero, *bounds] if len(bounds) == 1 else bounds):
        (words + slot).write(bound.as_index())
    if len(bounds) < 3:
        (words + 2).write(zero.like(1))
    return Range(words.builder, words.raw, index)


def _next(walk: Range) -> Step:
    position, stop, step = ((walk + slot).read() for slot in range(3))
    walk.write(position.derive(walk.builder.add(position.raw, step.raw, flags=["nsw"])))
    return Step(position, arith.select(step < 0, position > stop, position < stop))


def _either(for_floats: Elementwise, for_integers: Elementwise, for_complex: Elementwise | None = None) -> Elementwise:
    def op(first: Value, *rest: Value) -> Value:
        real = for_floats if first.element.is_float else for_integers
        return (for_complex if first.element.part and for_complex else real)(first, *rest)

    return op


def _comparison(for_floats: str, for_integers: str) -> Elementwise:
    return _either(functools.partial(arith.cmpf, for_floats), functools.partial(arith.cmpi, for_integers))


def _modulo(a: Value, b: Value) -> Value:
    return a - arith.floordivsi(a, b) * b


def _truth(x: Value) -> Value:
    require(x.lanes == 1, f"{x} has no single truth value; use reduce() or select()")
    return x if x.element is i1 else x.expect(floating=False) != 0


def _set(base: Pointer, i: Value, value: Value) -> None:
    require(value.lanes == 1, f"use store() for a {value}")
    (base + i).write(value)


def _add(a: Value, b: Value) -> Value:
    """A pointer moves by elements."""
    return a + b if isinstance(a, Pointer) else _either(arith.addf, arith.addi, complexes.complex_add)(a, b)


_BINARY: dict[str, Elementwise] = {
    "add": _add,
    "sub": _either(arith.subf, arith.subi, complexes.complex_sub),
    "mul": _either(arith.mulf, arith.muli, complexes.complex_mul),
    "truediv": _either(arith.divf, arith.divf, complexes.complex_div),
    "floordiv": arith.floordivsi,
    "mod": _modulo,
    "and": arith.andi,
    "or": arith.ori,
    "xor": arith.xori,
    "lshift": arith.shli,
    "rshift": arith.shrsi,
}

MEANINGS: dict[Any, Callable[..., Any]] = {
    **{getattr(operator, f"__{prefix}{name}__"): op for name, op in _BINARY.items() for prefix in ("", "i")},
    operator.neg: _either(arith.negf, operator.neg),
    operator.invert: arith.integral(operator.invert),
    operator.not_: lambda x: ~_truth(x),
    operator.lt: _comparison("olt", "slt"),
    operator.le: _comparison("ole", "sle"),
    operator.gt: _comparison("ogt", "sgt"),
    operator.ge: _comparison("oge", "sge"),
    operator.eq: _comparison("oeq", "eq"),
    operator.ne: _comparison("une", "ne"),
    operator.getitem: lambda base, i: (base + i).read(),
    operator.setitem: _set,
    abs: _either(maths.absf, maths.absi),
    bool: _truth,
    max: lambda *values: functools.reduce(arith.maxsi, values),
    min: lambda *values: functools.reduce(arith.minsi, values),
    range: _range,
    "getiter": lambda walk: walk,
    "iternext": _next,
}
