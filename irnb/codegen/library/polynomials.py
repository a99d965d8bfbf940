"""The functions that are inlined as polynomials: within 4 ULP everywhere, with or without fused multiply-add.

All take f32, and those of `IN_F64` take f64 too. Coefficients come lowest degree first. Those that are spelled out are
minimax fits, and the f32 ones were rounded one at a time, refitting the rest.
"""

import math
from collections.abc import Sequence

from irnb.codegen.library.control import branch, libm, shared
from irnb.codegen.library.values import (
    Value,
    call,
    clamp,
    f32,
    f64,
    i16,
    i32,
    llvm_type,
    multiply_add,
    where,
)
from irnb.ir.target import host

# (expm1(r) - r) / r^2 for |r| <= ln(2) / 2
_EXP = (0.49999997, 0.16666546, 0.041667435, 0.008366259, 0.0013870646)
# (log1p(f) - f) / f^2 for sqrt(1/2) <= 1 + f <= sqrt(2)
_LOG = (-0.49999988, 0.33333325, -0.2500161, 0.20002013, -0.1660843, 0.14180596, -0.132475, 0.12914729, -0.0762317)
# erf(x) / x - 1 in x^2 for |x| <= 1
_ERF_NEAR = (0.12837912, -0.37612325, 0.11280175, -0.026711227, 0.004917484, -0.00056312163)
# log2(erfc(1 + t)) for 0 <= t <= 3
_ERF_FAR = (-2.6684167, -3.8072214, -1.2164017, -0.059698768, 0.013946013, -0.0023766845, 0.00019546544)
# sin(r) / r in r^2 for |r| <= pi / 2
_SIN = (
    1.0,
    -0.1666666662609902,
    0.00833333110639347,
    -0.00019840867912477404,
    2.7525368762752983e-06,
    -2.3888626828361644e-08,
)
# log2((1 + s) / (1 - s)) / s in s^2 for |s| <= 3 - 2 sqrt(2)
_LOG2_WIDE = (2.8853900817901494, 0.9617966732750035, 0.5770835962223544, 0.4116721099223948, 0.34074041658284765)
# 2^r for |r| <= 1/2
_EXP2_WIDE = (
    1.0,
    0.6931471807045326,
    0.2402265106656154,
    0.055504103659900765,
    0.009618038132008233,
    0.0013333935056552338,
    0.0001546675633154175,
    1.5196156334481425e-05,
)

# Taylor's series for f64: that of `_EXP`, and (2 atanh(s) - 2s) / s^3 in s^2 for |s| <= 3 - 2 sqrt(2)
_EXP_SERIES = [1 / math.factorial(degree) for degree in range(2, 14)]
_ATANH_SERIES = [2 / degree for degree in range(3, 23, 2)]

_LN2 = math.log(2)
IN_F64 = ("exp", "expm1", "tanh", "log", "log1p")


def horner(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(result, x, coefficient)
    return result


def _split(number: float, bits: int) -> tuple[float, float]:
    """`number` as its leading bits, whose products with small integers are exact, and the rest."""
    unit = 2.0 ** (math.frexp(number)[1] - bits)
    head = math.floor(number / unit) * unit
    return head, number - head


def _nearest(x: Value, factor: float = 1.0) -> tuple[Value, Value]:
    """The integer nearest to `x * factor`, as a float and as an integer. Adding 1.5 * 2^mantissa drops the fraction."""
    anchor = x.like(1.5 * 2.0**x.element.mantissa)
    shifted = multiply_add(x, factor, anchor)
    return shifted - anchor, shifted.bits - anchor.bits


def _two_to(n: Value) -> Value:
    return ((n + 127) << 23).view(f32) if n.element is i32 else ((n + 1023) << 52).view(f64)


def _scale(x: Value, power: Value, n: Value) -> Value:
    """`x * 2^n`, where `power` is `n` as a float. Either way it rounds once, also into the subnormals."""
    if x.element is f32 and x.lanes == 16 and host().has("avx512f"):
        every_lane, current_rounding = llvm_type(i16)(-1), llvm_type(i32)(4)
        name = "llvm.x86.avx512.mask.scalef.ps.512"
        return x.derive(call(x.builder, name, x.raw.type, x.raw, power.raw, x.raw, every_lane, current_rounding))
    half = n >> 1
    return x * _two_to(half) * _two_to(n - half)


def _reduce_by_ln2(x: Value) -> tuple[Value, Value, Value]:
    power, n = _nearest(x, 1 / _LN2)
    head, rest = _split(_LN2, 15 if x.element is f32 else 40)
    rest += 2.3190468138462996e-17  # ln(2) - _LN2
    return multiply_add(power, -rest, multiply_add(power, -head, x)), power, n


def _exp_terms(x: Value) -> Sequence[float]:
    return _EXP if x.element is f32 else _EXP_SERIES


@shared
def exp(x: Value) -> Value:
    low, high = (-104, 89) if x.element is f32 else (-746, 710)
    r, power, n = _reduce_by_ln2(clamp(x, low, high))
    # An underflow takes Intel's CPUs over 100 cycles, and a masked softmax would have one in most vectors.
    return _scale(where(x < low, 0, horner(r, (1, 1, *_exp_terms(x)))), power, n)


def _exp2(x: Value, vanishes: Value | None = None) -> Value:
    power, n = _nearest(x)
    coefficients = [each * _LN2**degree for degree, each in enumerate((1, 1, *_EXP))]
    fraction = horner(x - power, coefficients)
    return _scale(fraction if vanishes is None else where(vanishes, 0, fraction), power, n)


@shared
def exp2(x: Value) -> Value:
    return _exp2(clamp(x, -151, 129), x < -151)


def _half_expm1(x: Value) -> Value:
    """Halved, because 2^n alone can overflow where the result does not."""
    r, _, n = _reduce_by_ln2(x)
    half = _two_to(n - 1)
    return multiply_add(multiply_add(r * r, horner(r, _exp_terms(x)), r), half, half - 0.5)


@shared
def expm1(x: Value) -> Value:
    within = clamp(x, -20, 89) if x.element is f32 else clamp(x, -40, 710)
    return where(abs(x) < 2.0 ** -(x.element.mantissa + 2), x, _half_expm1(within) * 2)


@shared
def tanh(x: Value) -> Value:
    size, flat = abs(x), 10 if x.element is f32 else 20
    half = _half_expm1(where(size > flat, flat, size) * 2)
    return where(size < 2.0 ** -(x.element.mantissa // 2 + 2), x, (half / (half + 1)).intrinsic("copysign", x))


def _logarithm(x: Value, base: float, correction: Value | None = None) -> Value:
    """`log(x) + correction`, divided by `log(base)`."""
    element, mantissa = x.element, x.element.mantissa
    tiny = x < 2.0 ** (-126 if element is f32 else -1022)
    bits = where(tiny, x * 2.0**mantissa, x).bits
    exponent = (bits - x.like(math.sqrt(0.5)).bits) >> mantissa
    f = (bits - (exponent << mantissa)).view(element) - 1
    power = where(tiny, exponent - mantissa, exponent).resize(i32).cast("sitofp", element)
    if element is f32:
        factor, series = f * f, horner(f, _LOG)
    else:
        factor = f / (f + 2)
        series = multiply_add(factor * factor, horner(factor * factor, _ATANH_SERIES), -f)
    small = factor * series if correction is None else multiply_add(factor, series, correction)
    if base == math.e:
        result = multiply_add(power, _LN2, f + small)
    else:
        # The small terms come first, so that exact powers of the base tend to give exact results.
        head, rest = _split(1 / math.log(base), 24)
        power_head, power_rest = _split(_LN2 / math.log(base), 15)
        small = multiply_add(small, head, multiply_add(power, power_rest, f * rest) if power_rest else f * rest)
        result = multiply_add(power, power_head, multiply_add(f, head, small))
    special = where(x == 0, -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, special)


@shared
def log(x: Value) -> Value:
    return _logarithm(x, math.e)


@shared
def log2(x: Value) -> Value:
    return _logarithm(x, 2)


@shared
def log10(x: Value) -> Value:
    return _logarithm(x, 10)


@shared
def log1p(x: Value) -> Value:
    rounded = x + 1
    return where(rounded == 1, x, _logarithm(rounded, math.e, (x - (rounded - 1)) / rounded))


@shared
def erf(x: Value) -> Value:
    size = abs(x)
    near = multiply_add(size, horner(x * x, _ERF_NEAR), size)
    far = 1 - _exp2(horner(where(size > 4, 4, size) - 1, _ERF_FAR))
    return where(size < 1, near, far).intrinsic("copysign", x)


def _sine(x: Value, name: str) -> Value:
    """sin or cos. In f64, two pieces of pi reduce any argument up to 2^20; libm takes the rest."""
    wide = x.cast("fpext", f64)
    if name == "sin":
        turns, n = _nearest(wide, 1 / math.pi)
    else:
        turns, n = _nearest(wide + math.pi / 2, 1 / math.pi)
        turns -= 0.5
    head, rest = _split(math.pi, 32)
    rest += 1.2246467991473532e-16  # pi - math.pi
    r = multiply_add(turns, -rest, multiply_add(turns, -head, wide))
    result = ((r * horner(r * r, _SIN)).bits ^ (n << 63)).view(f64).cast("fptrunc", f32)
    huge = abs(x) > 2.0**20
    return branch(~huge.any(), lambda: result, lambda: where(huge, libm(name, x), result))


@shared
def sin(x: Value) -> Value:
    return _sine(x, "sin")


@shared
def cos(x: Value) -> Value:
    return _sine(x, "cos")


@shared
def powf(x: Value, y: Value) -> Value:
    """`2^(y log2 |x|)` in f64, since the product's error is multiplied by up to 150."""
    size = abs(x)
    wide = size.cast("fpext", f64)
    exponent = (wide.bits - wide.like(math.sqrt(0.5)).bits) >> 52
    fraction = (wide.bits - (exponent << 52)).view(f64)
    s = (fraction - 1) / (fraction + 1)
    logarithm = multiply_add(s, horner(s * s, _LOG2_WIDE), exponent.resize(i32).cast("sitofp", f64))
    logarithm = where(wide == 0, -math.inf, where(wide < math.inf, logarithm, wide))
    product = clamp(y.cast("fpext", f64) * logarithm, -200, 200)
    power, n = _nearest(product)
    result = (horner(product - power, _EXP2_WIDE) * _two_to(n)).cast("fptrunc", f32)

    whole = y.intrinsic("trunc") == y
    odd = whole & ((y * 0.5).intrinsic("trunc") != y * 0.5)
    result = where(odd, result.intrinsic("copysign", x), result)
    result = where((x < 0) & (x > -math.inf) & ~whole, math.nan, result)
    return where((y == 0) | (x == 1) | ((size == 1) & (abs(y) == math.inf)), 1, result)
