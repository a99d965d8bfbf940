"""MLIR's arith ops, with its names and meanings. Where MLIR leaves a result undefined, these still give a value."""

import math
from collections.abc import Callable
from functools import wraps

from irnb.codegen.library.control import branch
from irnb.codegen.library.narrow import has_sign_bit, round_in_mode, round_to, widen
from irnb.codegen.library.values import (
    Element,
    Value,
    bf16,
    broadcast,
    constant,
    f8E8M0FNU,
    f32,
    f64,
    from_parts,
    i1,
    i8,
    i32,
    i64,
    index,
    llvm_type,
    require,
    where,
)

Elementwise = Callable[..., Value]


def floating(formula: Elementwise) -> Elementwise:
    """An op on floats of one type. `formula` sees f32 or f64; its result is rounded to the operands' type."""

    @wraps(formula)
    def op(*operands: Value) -> Value:
        values = broadcast(*(each.expect(floating=True) for each in operands))
        result = formula(*map(widen, values))
        return round_to(result, values[0].element) if result.element.is_float else result

    return op


def integral(formula: Elementwise) -> Elementwise:
    """An op on integers of one type."""

    @wraps(formula)
    def op(*operands: Value) -> Value:
        return formula(*broadcast(*(each.expect(floating=False) for each in operands)))

    return op


def _extreme_number(a: Value, b: Value, a_wins: Value, tie: Value) -> Value:
    """With AVX-512, LLVM 22's `maximumnum` of scalars gives NaN where it knows that the other operand is a number."""
    return where(a == b, tie.view(a.element), where(b != b, a, where(a_wins, a, b)))


addf = floating(lambda a, b: a + b)
subf = floating(lambda a, b: a - b)
mulf = floating(lambda a, b: a * b)
divf = floating(lambda a, b: a / b)
maximumf = floating(lambda a, b: a.intrinsic("maximum", b))
minimumf = floating(lambda a, b: a.intrinsic("minimum", b))
maxnumf = floating(lambda a, b: _extreme_number(a, b, a > b, a.bits & b.bits))
minnumf = floating(lambda a, b: _extreme_number(a, b, a < b, a.bits | b.bits))
maximumnumf, minimumnumf = maxnumf, minnumf


@floating
def remf(a: Value, b: Value) -> Value:
    """`frem` calls the C library for each lane. In f64, the product of an f32 and a modest quotient is exact."""
    if a.element is not f32:
        return a.binary("frem", b)
    x, y = a.cast("fpext", f64), b.cast("fpext", f64)
    quotient = (x / y).intrinsic("trunc")
    rest = (x - quotient * y).cast("fptrunc", f32).intrinsic("copysign", a)
    return branch(((abs(quotient) < 2.0**26) & (abs(b) < math.inf)).all(), lambda: rest, lambda: a.binary("frem", b))


addi = integral(lambda a, b: a + b)
subi = integral(lambda a, b: a - b)
muli = integral(lambda a, b: a * b)
andi = integral(lambda a, b: a & b)
ori = integral(lambda a, b: a | b)
xori = integral(lambda a, b: a ^ b)
maxsi = integral(lambda a, b: a.intrinsic("smax", b))
maxui = integral(lambda a, b: a.intrinsic("umax", b))
minsi = integral(lambda a, b: a.intrinsic("smin", b))
minui = integral(lambda a, b: a.intrinsic("umin", b))
shli = integral(lambda a, b: where(b.compare("<", a.element.bits, unsigned=True), a << b, 0))
shrui = integral(lambda a, b: where(b.compare("<", a.element.bits, unsigned=True), a.binary("lshr", b), 0))
shrsi = integral(lambda a, b: a >> b.intrinsic("umin", a.element.bits - 1))


def sign_bit(element: Element) -> int:
    return 1 << (element.bits - 1)


def negf(x: Value) -> Value:
    element = x.expect(floating=True).element
    if element.is_narrow and has_sign_bit(element):
        return (x.bits ^ sign_bit(element)).view(element)
    return round_to(-widen(x), element)


def least_normal(element: Element) -> float:
    return 2.0 ** ((element is not f8E8M0FNU) - element.bias)


def flush_denormals(x: Value) -> Value:
    return floating(lambda wide: where(abs(wide) < least_normal(x.element), wide * 0, wide))(x)


def _divide(instruction: str, a: Value, b: Value) -> Value:
    """Divides by 1 where the hardware would trap."""
    signed = instruction.startswith("s")
    if a.element is i1:
        return _divide(instruction, a.resize(i8, signed), b.resize(i8, signed)).resize(i1)
    if b.known in (None, 0, -1):
        traps = (b == 0) | ((b == -1) & (a == sign_bit(a.element))) if signed else b == 0
        b = where(traps, 1, b)
    return a.binary(instruction, b)


divsi = integral(lambda a, b: _divide("sdiv", a, b))
divui = integral(lambda a, b: _divide("udiv", a, b))
remsi = integral(lambda a, b: _divide("srem", a, b))
remui = integral(lambda a, b: _divide("urem", a, b))


@integral
def floordivsi(a: Value, b: Value) -> Value:
    if b.known is not None and b.known > 0:
        # Complementing a negative dividend before and after rounds down, and needs only an unsigned division.
        negative = a >> (a.element.bits - 1)
        return a >> (b.known.bit_length() - 1) if b.known.bit_count() == 1 else divui(a ^ negative, b) ^ negative
    quotient = divsi(a, b)
    return where((quotient * b != a) & ((a ^ b) < 0), quotient - 1, quotient)


@integral
def ceildivsi(a: Value, b: Value) -> Value:
    quotient = divsi(a, b)
    return where((quotient * b != a) & ((a ^ b) >= 0), quotient + 1, quotient)


@integral
def ceildivui(a: Value, b: Value) -> Value:
    return where(a == 0, a, divui(a - 1, b) + 1)


def select(condition: Value, a: Value, b: Value) -> Value:
    return where(condition, a, b)


_ORDERINGS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_RELATIONS = {"eq": "==", "ne": "!=", **_ORDERINGS}
_CMPI = {"eq": "==", "ne": "!="} | {sign + name: symbol for sign in "su" for name, symbol in _ORDERINGS.items()}
_CMPF = {order + name: symbol for order in "ou" for name, symbol in _RELATIONS.items()}
_CMPF |= {name: name for name in ("ord", "uno", "true", "false")}


def cmpi(predicate: str, a: Value, b: Value) -> Value:
    require(predicate in _CMPI, f"{predicate!r} is not a predicate of cmpi")
    return a.expect(floating=False).compare(_CMPI[predicate], b, unsigned=predicate.startswith("u"))


def cmpf(predicate: str, a: Value, b: Value) -> Value:
    require(predicate in _CMPF, f"{predicate!r} is not a predicate of cmpf")
    return floating(lambda x, y: x.compare(_CMPF[predicate], y, unsigned=predicate.startswith("u")))(a, b)


def _converts(x: Value, from_float: bool, element: Element, to_float: bool) -> None:
    x.expect(from_float)
    require(element.is_float == to_float and not element.part, f"this cast cannot give {element}")


def extf(x: Value, element: Element) -> Value:
    _converts(x, True, element, True)
    return x if x.element is element else round_to(widen(x), element)


def truncf(x: Value, element: Element, mode: str | None = None) -> Value:
    _converts(x, True, element, True)
    return extf(x, element) if mode is None else round_in_mode(widen(x), element, mode)


def _scale(scale: Value, element: Element) -> Value:
    """The power of two that a scale's exponent stands for."""
    if scale.element is not f8E8M0FNU:
        scale = (extf(scale, f32).bits >> 23).resize(i8).view(f8E8M0FNU)
    return extf(scale, element)


def scaling_extf(x: Value, scale: Value, element: Element) -> Value:
    return mulf(extf(x, element), _scale(scale, element))


def scaling_truncf(x: Value, scale: Value, element: Element, mode: str | None = None) -> Value:
    return truncf(divf(x, _scale(scale, x.element)), element, mode)


def extsi(x: Value, element: Element) -> Value:
    _converts(x, False, element, False)
    return x.resize(element)


def extui(x: Value, element: Element) -> Value:
    _converts(x, False, element, False)
    return x.resize(element, signed=False)


convertf = truncf
trunci = index_cast = extsi
index_castui = extui


def bitcast(x: Value, element: Element) -> Value:
    require(x.element.bits == element.bits, f"{x} and {element} differ in width")
    if x.element is element:
        return x
    if x.element.part:
        x = x.interleaved()
        return Value(x.builder, x.builder.bitcast(x.raw, llvm_type(element, x.lanes // 2)), element, x.lanes // 2)
    if element.part:
        parts = x.builder.bitcast(x.raw, llvm_type(element.part, 2 * x.lanes))
        return Value(x.builder, parts, element.part, 2 * x.lanes).deinterleaved()
    return x.view(element)


def _to_float(x: Value, element: Element, signed: bool) -> Value:
    _converts(x, False, element, True)
    instruction = "sitofp" if signed else "uitofp"
    if not element.is_narrow:
        return x.cast(instruction, element)
    if element not in (bf16, f8E8M0FNU) or x.element.bits <= 16:
        return round_to(x.cast(instruction, f32), element)  # An integer that f32 rounds overflows these anyway.
    if x.element.bits > 53:
        x = x.resize(i64, signed)
        # Past 53 bits, fold the low bits into one that sticks, so that the f64 is exact and bf16 rounds once.
        large = (abs(x) if signed else x).compare(">=", 1 << 53, unsigned=True)
        x = where(large, (x | ((x & 0x7FF) + 0x7FF)) & ~0x7FF, x)
    return round_to(x.cast(instruction, f64), element)


def sitofp(x: Value, element: Element) -> Value:
    return _to_float(x, element, signed=True)


def uitofp(x: Value, element: Element) -> Value:
    return _to_float(x, element, signed=False)


def _to_integer(x: Value, element: Element, low: int, high: int) -> Value:
    """Saturates to `low..high`. LLVM's own saturating casts are done lane by lane on x86."""
    _converts(x, True, element, False)
    x = widen(x)
    if element.bits < 32:
        inside = x.cast("fptosi", i32).resize(element)
    else:
        inside = x.cast("fptosi" if low else "fptoui", element)
    return where(x != x, 0, where(x >= high + 1, high, where(x <= low, low, inside)))


def fptosi(x: Value, element: Element) -> Value:
    return _to_integer(x, element, -sign_bit(element), sign_bit(element) - 1)


def fptoui(x: Value, element: Element) -> Value:
    return _to_integer(x, element, 0, 2 * sign_bit(element) - 1)


def make(element: Element, number: Value, imaginary: Value | None = None) -> Value:
    """What `f32(0.5)`, `i8(-3)` and `complex64(0.0, 1.0)` mean."""
    if element.part:
        return from_parts(make(element.part, number), 0 if imaginary is None else make(element.part, imaginary))
    if not element.is_float:
        is_literal = number.element is index and number.known is not None
        return constant(number.builder, number.known, element) if is_literal else extui(number, element)
    require(number.element in (index, f64), f"{element}() takes a Python number, not {number}")
    return extf(number, element) if number.element is f64 else sitofp(number, element)
