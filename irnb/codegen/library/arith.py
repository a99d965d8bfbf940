"""MLIR's arith ops, with its names and meanings. Where MLIR leaves a result undefined, these still give a value."""

from collections.abc import Callable
from functools import wraps

from irnb.codegen.library.narrow import round_to, widen
from irnb.codegen.library.values import (
    Element,
    Value,
    bf16,
    broadcast,
    constant,
    f32,
    f64,
    i1,
    i8,
    i32,
    index,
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


addf = floating(lambda a, b: a + b)
subf = floating(lambda a, b: a - b)
mulf = floating(lambda a, b: a * b)
divf = floating(lambda a, b: a / b)
remf = floating(lambda a, b: a.binary("frem", b))
maximumf = floating(lambda a, b: a.intrinsic("maximum", b))
minimumf = floating(lambda a, b: a.intrinsic("minimum", b))
maxnumf = floating(lambda a, b: a.intrinsic("maximumnum", b))
minnumf = floating(lambda a, b: a.intrinsic("minimumnum", b))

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
    return (x.bits ^ sign_bit(element)).view(element) if element.is_narrow else -x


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
    require(element.is_float == to_float, f"this cast cannot give {element}")


def extf(x: Value, element: Element) -> Value:
    _converts(x, True, element, True)
    return x if x.element is element else round_to(widen(x), element)


def extsi(x: Value, element: Element) -> Value:
    _converts(x, False, element, False)
    return x.resize(element)


def extui(x: Value, element: Element) -> Value:
    _converts(x, False, element, False)
    return x.resize(element, signed=False)


truncf = extf
trunci = index_cast = extsi
index_castui = extui


def bitcast(x: Value, element: Element) -> Value:
    require(x.element.bits == element.bits, f"{x} and {element} differ in width")
    return x.view(element)


def _to_float(x: Value, element: Element, signed: bool) -> Value:
    _converts(x, False, element, True)
    instruction = "sitofp" if signed else "uitofp"
    if not element.is_narrow:
        return x.cast(instruction, element)
    if element is not bf16 or x.element.bits <= 16:
        return round_to(x.cast(instruction, f32), element)  # An integer that f32 rounds overflows these anyway.
    if x.element.bits == 64:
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


def make(element: Element, number: Value) -> Value:
    """What `f32(0.5)` and `i8(-3)` mean."""
    if not element.is_float:
        is_literal = number.element is index and number.known is not None
        return constant(number.builder, number.known, element) if is_literal else extui(number, element)
    require(number.element in (index, f64), f"{element}() takes a Python number, not {number}")
    return extf(number, element) if number.element is f64 else sitofp(number, element)
