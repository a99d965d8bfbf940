"""f16, bf16 and the smaller floats: exact widening to f32, and rounding back."""

import math

from llvmlite import ir

from irnb.codegen.library.values import (
    INTEGERS,
    Element,
    Value,
    bf16,
    constant,
    f8E5M2,
    f8E8M0FNU,
    f16,
    f32,
    f64,
    float_bits,
    i16,
    i32,
    require,
    where,
)
from irnb.ir.target import host

HALF_FROM_DOUBLE = "__truncdfhf2"  # of compiler-rt
_INFINITY = 0x7F800000


def _has_half() -> bool:
    """Whether LLVM converts f16 without calling compiler-rt, which a Python process may lack."""
    return host().is_arm or host().has("f16c")


def _half(lanes: int) -> ir.Type:
    return ir.VectorType(ir.HalfType(), lanes) if lanes > 1 else ir.HalfType()


def _largest(element: Element) -> int:
    """The bits of the largest finite number."""
    ones = (1 << (element.bits - (element is not f8E8M0FNU))) - 1
    return ones - {"ieee": 1 << element.mantissa, "ones": 1}.get(element.specials, 0)


def has_sign_bit(element: Element) -> bool:
    """Whether flipping the top bit negates every value."""
    return element.specials != "minus_zero" and element is not f8E8M0FNU


def widen(x: Value) -> Value:
    """A narrow float as f32; anything else as it is."""
    element = x.element
    if not element.is_narrow:
        return x
    if element is f8E5M2:
        return widen((x.bits.resize(i16, signed=False) << 8).view(f16))
    if element is f16 and _has_half():
        return x.derive(x.builder.bitcast(x.raw, _half(x.lanes))).cast("fpext", f32)
    bits = x.bits.resize(i32, signed=False)
    if element is bf16:
        return (bits << 16).view(f32)
    if element is f8E8M0FNU:  # its least number is subnormal in f32, and its NaN would be infinite
        return where((bits == 0) | (bits == 0xFF), bits << 23 | 1 << 22, bits << 23).view(f32)
    sign = 1 << (element.bits - 1)
    magnitude = bits & (sign - 1)
    aligned = magnitude << (23 - element.mantissa)
    normal = aligned + ((127 - element.bias) << 23)
    subnormal = (magnitude.cast("sitofp", f32) * 2.0 ** (1 - element.bias - element.mantissa)).bits
    result = where(magnitude < (1 << element.mantissa), subnormal, normal)
    if element.specials == "minus_zero":
        result = where(bits == sign, _INFINITY | 1 << 22, result)
    elif element.specials != "none":
        result = where(magnitude > _largest(element), aligned | _INFINITY, result)
    return (result | (bits & sign) << (32 - element.bits)).view(f32)


def round_to(x: Value, element: Element) -> Value:
    """An f32 or f64 in the float type `element`, rounded once to nearest even. A type without NaN has 0 for it."""
    if not element.is_narrow:
        return x.cast("fptrunc" if element is f32 else "fpext", element)
    if x.element is f64:
        x = _round_to_odd(x)
    if element is f16 and _has_half():
        return x.derive(x.builder.fptrunc(x.raw, _half(x.lanes)), f32).view(f16)
    storage = INTEGERS[element.bits]
    if element is bf16:
        return where(x != x, (x.bits >> 16) | 0x40, _drop_bits(x.bits, 16)).resize(storage).view(bf16)
    if element is f8E8M0FNU:  # ties go up
        exponent = where(x < 1.5 * 2.0**-127, 0, (x.bits + (1 << 22)) >> 23)
        return where(x > 0, exponent, 0xFF).resize(storage).view(element)
    size, top = abs(x), 1 << (element.bits - 1)
    overflow = _largest(element) + (element.specials != "none")
    normal = _drop_bits(size.bits - ((127 - element.bias) << 23), 23 - element.mantissa)
    # Adding a number whose last place is the subnormals' spacing makes the hardware round.
    anchor = 2.0 ** (24 - element.bias - element.mantissa)
    subnormal = (size + anchor).bits - float_bits(anchor)
    result = where(size < 2.0 ** (1 - element.bias), subnormal, normal.intrinsic("smin", overflow))
    sign = (x.bits >> (32 - element.bits)) & top
    result = where(result == 0, result, result | sign) if element.specials == "minus_zero" else result | sign
    nan = {"ieee": overflow | 1 << (element.mantissa - 1), "none": 0}.get(element.specials, overflow)
    return where(x != x, nan, result).resize(storage).view(element)


def round_in_mode(x: Value, element: Element, mode: str) -> Value:
    """`round_to` in one of MLIR's other rounding modes."""
    require(mode in ("downward", "upward", "toward_zero", "to_nearest_away"), f"{mode!r} is not a rounding mode")
    size = abs(x)
    is_finite = size < math.inf
    if mode == "to_nearest_away":  # setting the last bit breaks a tie, and changes nothing else
        return round_to(where(is_finite & (size > 0), (x.bits | 1).view(x.element), x), element)

    def number(bits: Value) -> Value:
        return widen(bits.view(element)).cast("fpext", x.element)

    largest = constant(x.builder, _largest(element), INTEGERS[element.bits])
    bits = round_to(where(size > number(largest), number(largest), size), element).bits
    bits = where((number(bits) > size) & (bits != 0), bits - 1, bits)
    if mode != "toward_zero":
        goes_up = (number(bits) < size) & ((x < 0) if mode == "downward" else (x > 0))
        bits = where(goes_up & (bits != largest) if element.specials == "none" else goes_up, bits + 1, bits)
    return round_to(where(is_finite, number(bits).intrinsic("copysign", x), x), element)


def _drop_bits(bits: Value, count: int) -> Value:
    """`bits >> count`, rounded to nearest even."""
    return (bits + ((bits >> count) & 1) + ((1 << (count - 1)) - 1)) >> count


def half_from_double() -> ir.Module:
    """Defines `HALF_FROM_DOUBLE`, which LLVM may call after it has merged two roundings."""
    function = ir.Function(ir.Module(), ir.FunctionType(ir.HalfType(), [ir.DoubleType()]), HALF_FROM_DOUBLE)
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(builder.fptrunc(_round_to_odd(Value(builder, function.args[0], f64)).raw, ir.HalfType()))
    return function.module


def _round_to_odd(x: Value) -> Value:
    """An f64 as an f32 whose last bit records inexactness, so that rounding it again is as good as rounding once."""
    nearest = x.cast("fptrunc", f32)
    back = nearest.cast("fpext", f64)
    toward_zero = nearest.bits + (abs(back) > abs(x)).resize(i32)
    return (toward_zero | (back != x).resize(i32, signed=False)).view(f32)
