"""MLIR's complex ops. Each has its name after `complex_`."""

import math
import operator
from functools import wraps

from irnb.codegen.library import arith, maths
from irnb.codegen.library.arith import Elementwise
from irnb.codegen.library.control import branch, libm, with_precision
from irnb.codegen.library.values import Value, broadcast, f32, f64, from_parts, partwise, where


def _in_f64(formula: Elementwise) -> Elementwise:
    """A formula of several steps, whose roundings would add up in f32."""

    @wraps(formula)
    def op(*operands: Value) -> Value:
        result = formula(*(with_precision(each, f64) for each in broadcast(*operands)))
        return with_precision(result, operands[0].parts[0].element)

    return op


def _from_libm(name: str) -> Elementwise:
    return lambda z: libm(name, z)


complex_create = from_parts
complex_bitcast = arith.bitcast
complex_add: Elementwise = operator.add
complex_sub: Elementwise = operator.sub
complex_mul: Elementwise = operator.mul
complex_cos = _from_libm("ccos")
complex_log = _from_libm("clog")
complex_sin = _from_libm("csin")
complex_sqrt = _from_libm("csqrt")
complex_tan = _from_libm("ctan")
complex_tanh = _from_libm("ctanh")


def complex_re(z: Value) -> Value:
    return z.parts[0]


def complex_im(z: Value) -> Value:
    return z.parts[1]


def complex_neg(z: Value) -> Value:
    return partwise(operator.neg, z)


def complex_conj(z: Value) -> Value:
    x, y = z.parts
    return from_parts(x, -y)


def complex_eq(z: Value, w: Value) -> Value:
    (a, b), (c, d) = z.parts, w.parts
    return (a == c) & (b == d)


def complex_neq(z: Value, w: Value) -> Value:
    return ~complex_eq(z, w)


def complex_abs(z: Value) -> Value:
    if z.element.part is f64:
        return libm("hypot", *z.parts)
    x, y = with_precision(z, f64).parts  # whose squares cannot overflow
    size = where((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, maths.sqrt(x * x + y * y))
    return with_precision(size, f32)


def complex_angle(z: Value) -> Value:
    return maths.atan2(*z.parts[::-1])


def complex_div(z: Value, w: Value) -> Value:
    """Smith's method, which divides by the larger part of `w` first, so that nothing overflows early."""
    (a, b), (c, d) = (each.parts for each in broadcast(z, w))
    is_flat = abs(c) >= abs(d)
    large, small = where(is_flat, c, d), where(is_flat, d, c)
    is_zero, ratio = (c == 0) & (d == 0), small / large
    size = where(is_zero, abs(large), large + small * ratio)
    real, imaginary = where(is_flat, a + b * ratio, a * ratio + b), where(is_flat, b - a * ratio, b * ratio - a)
    return from_parts(where(is_zero, a, real) / size, where(is_zero, b, imaginary) / size)


def complex_exp(z: Value) -> Value:
    x, y = z.parts
    if x.element is f64:
        return libm("cexp", z)
    size = maths.exp(x)
    plain = from_parts(size * maths.cos(y), size * maths.sin(y))
    is_plain = (x < 88) & (abs(y) < math.inf)
    return branch(is_plain.all(), lambda: plain, lambda: where(is_plain, plain, libm("cexp", z)))


@_in_f64
def complex_expm1(z: Value) -> Value:
    x, y = z.parts
    half = maths.sin(y * 0.5)
    return from_parts(maths.expm1(x) * maths.cos(y) - half * half * 2, maths.exp(x) * maths.sin(y))


@_in_f64
def complex_log1p(z: Value) -> Value:
    x, y = z.parts
    real, imaginary = complex_log(from_parts(x + 1, y)).parts
    return from_parts(where(x * x + y * y < 0.25, maths.log1p(x * (x + 2) + y * y) * 0.5, real), imaginary)


@_in_f64
def complex_rsqrt(z: Value) -> Value:
    return complex_div(z.like(1), complex_sqrt(z))


@_in_f64
def complex_sign(z: Value) -> Value:
    size = complex_abs(z)
    return where(size == 0, z, partwise(lambda part: part / size, z))


@_in_f64
def complex_atan2(y: Value, x: Value) -> Value:
    (a, b), (c, d) = x.parts, y.parts
    real, imaginary = complex_log(complex_div(from_parts(a - d, b + c), complex_sqrt(x * x + y * y))).parts
    return from_parts(imaginary, -real)


def complex_pow(z: Value, w: Value) -> Value:
    """C leaves powers of 0 open. These are NumPy's."""
    zero = z.like(0)
    of_zero = where(complex_re(w) > 0, zero, from_parts(complex_re(z).like(math.nan), math.nan))
    return where(complex_eq(w, zero), 1, where(complex_eq(z, zero), of_zero, libm("cpow", z, w)))


def complex_powi(z: Value, exponent: Value) -> Value:
    lanes = max(z.lanes, exponent.expect(floating=False).lanes)

    def formula(base: Value) -> Value:
        product = maths.power(base, exponent.splat(lanes))
        return where(exponent < 0, complex_div(base.like(1), product), product)

    return _in_f64(formula)(z.splat(lanes))
