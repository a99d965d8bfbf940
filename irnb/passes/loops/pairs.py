"""Computes the scalar ops that have two results from ops that have one, so that an unused half costs nothing."""

from __future__ import annotations

from irnb.dialects.elementwise import width
from irnb.ir import Type, Value
from irnb.ir.types import element_of, i64, index, integer
from irnb.passes.loops.emitter import Emitter


def split_pair(emitter: Emitter, name: str, *operands: Value) -> list[Value]:
    compute = emitter.compute
    match name:
        case "math.sincos":
            return [compute("math.sin", *operands), compute("math.cos", *operands)]
        case "arith.addui_extended":
            total = compute("arith.addi", *operands)
            return [total, compute("arith.cmpi", total, operands[0], predicate="ult")]
        case "arith.subui_extended":
            return [compute("arith.subi", *operands), compute("arith.cmpi", *operands, predicate="ult")]
    return [compute("arith.muli", *operands), _high_half(emitter, name == "arith.mulsi_extended", *operands)]


def _high_half(emitter: Emitter, is_signed: bool, a: Value, b: Value) -> Value:
    compute, element, bits = emitter.compute, element_of(a.type), width(a.type)
    wide = integer(min(max(2 * bits, 8), 64))

    def resized(value: Value, to: Type) -> Value:
        source = element_of(value.type)
        name = "index_cast" if index in (source, to) else "trunci" if to is element else f"ext{'us'[is_signed]}i"
        return value if source is to else compute(f"arith.{name}", value, element=to)

    a, b = resized(a, wide), resized(b, wide)
    if bits <= 32:
        return resized(compute("arith.shrui", compute("arith.muli", a, b), emitter.constant(bits, wide)), element)
    a = compute("arith.shli", a, emitter.constant(64 - bits, i64))
    high = _unsigned_high_word(emitter, a, b)
    for factor, other in ((a, b), (b, a)) if is_signed else ():  # a negative factor was read as 2^64 more
        is_negative = compute("arith.shrsi", factor, emitter.constant(63, i64))
        high = compute("arith.subi", high, compute("arith.andi", is_negative, other))
    return resized(high, element)


def _unsigned_high_word(emitter: Emitter, a: Value, b: Value) -> Value:
    """Long multiplication with digits of 32 bits."""

    def low(value: Value) -> Value:
        return emitter.compute("arith.andi", value, emitter.constant((1 << 32) - 1, i64))

    def high(value: Value) -> Value:
        return emitter.compute("arith.shrui", value, emitter.constant(32, i64))

    def multiply_add(x: Value, y: Value, carry: Value) -> Value:
        return emitter.compute("arith.addi", emitter.compute("arith.muli", x, y), carry)

    first = multiply_add(high(a), low(b), high(emitter.compute("arith.muli", low(a), low(b))))
    second = multiply_add(low(a), high(b), low(first))
    return multiply_add(high(a), high(b), emitter.compute("arith.addi", high(first), high(second)))
