"""f16, bf16 and the 8-bit floats: exact widening to f32, and rounding back to nearest even."""

from llvmlite import ir

from irnb.codegen.library.values import (
    INTEGERS,
    Element,
    Value,
    bf16,
    f8E4M3FN,
    f8E5M2,
    f16,
    f32,
    f64,
    float_bits,
    i16,
    i32,
    where,
)
from irnb.ir.target import host

_INFINITY = 0x7F800000


def _has_half() -> bool:
    """Whether LLVM converts f16 without calling compiler-rt, which a Python process may lack."""
    return host().is_arm or host().has("f16c")


def _half(lanes: int) -> ir.Type:
    return ir.VectorType(ir.HalfType(), lanes) if lanes > 1 else ir.HalfType()


def _bias(element: Element) -> int:
    return (1 << (element.bits - element.mantissa - 2)) - 1


def _overflow(element: Element) -> int:
    """The lowest bit pattern that is not finite: infinity, or NaN in the format that has no infinity."""
    return 0x7F if element is f8E4M3FN else (2 * _bias(element) + 1) << element.mantissa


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
    sign = 1 << (element.bits - 1)
    magnitude = bits & (sign - 1)
    aligned = magnitude << (23 - element.mantissa)
    normal = aligned + ((127 - _bias(element)) << 23)
    subnormal = (magnitude.cast("sitofp", f32) * 2.0 ** (1 - _bias(element) - element.mantissa)).bits
    result = where(magnitude < (1 << element.mantissa), subnormal, normal)
    result = where(magnitude >= _overflow(element), aligned | _INFINITY, result)
    return (result | (bits & sign) << (32 - element.bits)).view(f32)


def round_to(x: Value, element: Element) -> Value:
    """An f32 or f64 in the float type `element`, rounded once."""
    if not element.is_narrow:
        return x.cast("fptrunc" if element is f32 else "fpext", element)
    if x.element is f64:
        x = _round_to_odd(x)
    if element is f16 and _has_half():
        return x.derive(x.builder.fptrunc(x.raw, _half(x.lanes)), f32).view(f16)
    storage = INTEGERS[element.bits]
    if element is bf16:
        return where(x != x, (x.bits >> 16) | 0x40, _drop_bits(x.bits, 16)).resize(storage).view(bf16)
    size = abs(x)
    normal = _drop_bits(size.bits - ((127 - _bias(element)) << 23), 23 - element.mantissa)
    # Adding a number whose last place is the subnormals' spacing makes the hardware round.
    anchor = 2.0 ** (24 - _bias(element) - element.mantissa)
    subnormal = (size + anchor).bits - float_bits(anchor)
    result = where(size < 2.0 ** (1 - _bias(element)), subnormal, normal.intrinsic("smin", _overflow(element)))
    result = where(x != x, _overflow(element) | 1 << (element.mantissa - 1), result)
    sign = (x.bits >> (32 - element.bits)) & 1 << (element.bits - 1)
    return (result | sign).resize(storage).view(element)


def _drop_bits(bits: Value, count: int) -> Value:
    """`bits >> count`, rounded to nearest even."""
    return (bits + ((bits >> count) & 1) + ((1 << (count - 1)) - 1)) >> count


def _round_to_odd(x: Value) -> Value:
    """An f64 as an f32 whose last bit records inexactness, so that rounding it again is as good as rounding once."""
    nearest = x.cast("fptrunc", f32)
    back = nearest.cast("fpext", f64)
    toward_zero = nearest.bits + (abs(back) > abs(x)).resize(i32)
    return (toward_zero | (back != x).resize(i32, signed=False)).view(f32)
