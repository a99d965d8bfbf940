"""MLIR's math ops, with its names and meanings."""

import math

from irnb.codegen.library import identities, polynomials
from irnb.codegen.library.arith import Elementwise, floating, integral, least_normal, sign_bit
from irnb.codegen.library.control import libm, repeat
from irnb.codegen.library.narrow import has_sign_bit, round_to, widen
from irnb.codegen.library.values import Value, broadcast, f32, f64, i8, where


def _from_libm(name: str, polynomial: Elementwise) -> Elementwise:
    inlined = (f32, f64) if name in polynomials.IN_F64 else (f32,)
    return floating(lambda *xs: polynomial(*xs) if xs[0].element in inlined else libm(name, *xs))


exp = _from_libm("exp", polynomials.exp)
exp2 = _from_libm("exp2", polynomials.exp2)
expm1 = _from_libm("expm1", polynomials.expm1)
log = _from_libm("log", polynomials.log)
log2 = _from_libm("log2", polynomials.log2)
log10 = _from_libm("log10", polynomials.log10)
log1p = _from_libm("log1p", polynomials.log1p)
tanh = _from_libm("tanh", polynomials.tanh)
erf = _from_libm("erf", polynomials.erf)
sin = _from_libm("sin", polynomials.sin)
cos = _from_libm("cos", polynomials.cos)
powf = _from_libm("pow", polynomials.powf)
cbrt = _from_libm("cbrt", identities.cbrt)
tan = _from_libm("tan", identities.tan)
asin = _from_libm("asin", identities.asin)
acos = _from_libm("acos", identities.acos)
atan = _from_libm("atan", identities.atan)
atan2 = _from_libm("atan2", identities.atan2)
sinh = _from_libm("sinh", identities.sinh)
cosh = _from_libm("cosh", identities.cosh)
asinh = _from_libm("asinh", identities.asinh)
acosh = _from_libm("acosh", identities.acosh)
atanh = _from_libm("atanh", identities.atanh)
erfc = _from_libm("erfc", identities.erfc)

ceil = floating(lambda x: x.intrinsic("ceil"))
floor = floating(lambda x: x.intrinsic("floor"))
trunc = floating(lambda x: x.intrinsic("trunc"))
round = floating(lambda x: x.intrinsic("round"))
roundeven = floating(lambda x: x.intrinsic("rint"))  # Every libm has rint; not all have roundeven.
sqrt = floating(lambda x: x.intrinsic("sqrt"))
rsqrt = floating(lambda x: 1 / x.intrinsic("sqrt"))
isnan = floating(lambda x: x != x)
isinf = floating(lambda x: abs(x) == math.inf)
isfinite = floating(lambda x: abs(x) < math.inf)

absi = integral(abs)
ctlz = integral(lambda x: x.intrinsic("ctlz", flags=[False]))
cttz = integral(lambda x: x.intrinsic("cttz", flags=[False]))
ctpop = integral(lambda x: x.intrinsic("ctpop"))


def fma(*operands: Value) -> Value:
    """A narrow one is computed in f64, since a sum in f32 may land on a tie that the exact one misses."""
    a, b, c = broadcast(*(each.expect(floating=True) for each in operands))
    if not a.element.is_narrow:
        return a.intrinsic("fma", b, c)
    return round_to(fma(*(widen(each).cast("fpext", f64) for each in (a, b, c))), a.element)


def absf(x: Value) -> Value:
    element = x.expect(floating=True).element
    if element.is_narrow and has_sign_bit(element):
        return (x.bits & ~sign_bit(element)).view(element)
    return round_to(abs(widen(x)), element)


def isnormal(x: Value) -> Value:
    return floating(lambda wide: (abs(wide) >= least_normal(x.element)) & (abs(wide) < math.inf))(x)


@floating
def clampf(x: Value, low: Value, high: Value) -> Value:
    x = where((x > high) | (high != high), high, x)
    return where((x < low) | (low != low), low, x)


def copysign(x: Value, sign: Value) -> Value:
    x, sign = broadcast(x.expect(floating=True), sign)
    if x.element.is_narrow and has_sign_bit(x.element):
        return (absf(x).bits | (sign.bits & sign_bit(x.element))).view(x.element)
    return round_to(widen(x).intrinsic("copysign", widen(sign)), x.element)


def power(base: Value, exponent: Value) -> Value:
    """`base ** abs(exponent)` by repeated squaring."""
    if exponent.known is not None:
        result = base.like(1)
        for digit in f"{abs(exponent.known):b}":
            result = result * result * base if digit == "1" else result * result
        return result

    def square(left: Value, factor: Value, product: Value) -> list[Value]:
        return [left.binary("lshr", 1), factor * factor, where((left & 1) != 0, product * factor, product)]

    exponent = exponent.resize(i8) if exponent.element.bits < 8 else exponent
    return repeat([abs(exponent), base, base.like(1)], lambda left, *_: (left != 0).any(), square)[-1]


def fpowi(base: Value, exponent: Value) -> Value:
    lanes = max(base.lanes, exponent.expect(floating=False).lanes)
    exponent = exponent.splat(lanes)

    def formula(x: Value) -> Value:
        if exponent.known == 2:
            return x * x
        if x.element is f64:
            return libm("pow", x, exponent.cast("sitofp", f64))
        product = power(x.cast("fpext", f64), exponent)  # in f64, so that the roundings do not add up
        return where(exponent < 0, 1 / product, product).cast("fptrunc", f32)

    return floating(formula)(base.splat(lanes))


@integral
def ipowi(base: Value, exponent: Value) -> Value:
    return where((exponent < 0) & (abs(base) != 1), 0, power(base, exponent))
