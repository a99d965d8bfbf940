"""Arithmetic, comparisons, logic and selection, element by element."""

from __future__ import annotations

import math
import operator
from functools import reduce

from irnb.aten import dtypes
from irnb.aten.backend import Backend
from irnb.aten.registry import Operand, Real, aten, element_of
from irnb.aten.scalars import Scalar, Size, Symbol
from irnb.aten.tensor import Tensor, as_tensor, result_type, where
from irnb.ir import Error, TensorType
from irnb.ir.types import dtype_of, f32, f64, i1


def _overloads(*names: str) -> list[str]:
    return [f"{name}.{overload}" for name in names for overload in ("Tensor", "Scalar")]


def _math(function: str, *names: str) -> None:
    @aten(function, f"prims.{function}", *names)
    def rule(x: Real) -> Tensor:
        return x.math(function)


def _rounding(function: str, *names: str) -> None:
    @aten(*names)
    def rule(x: Operand) -> Tensor:
        return x.math(function) if x.is_float else x


def _binary(operation: str, *names: str) -> None:
    @aten(*names)
    def rule(x: Operand, y: Operand) -> Tensor:
        return x.binary(operation, y)


def _comparison(relation: str, *names: str) -> None:
    @aten(*_overloads(relation, *names), f"prims.{relation}")
    def rule(x: Operand, y: Operand) -> Tensor:
        return x.compare(relation, y)


def _logical(operation: str) -> None:
    @aten(f"logical_{operation}")
    def rule(x: Tensor, y: Tensor) -> Tensor:
        return x.to(i1).binary(operation, y.to(i1))


for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _math(_name)
    _math(f"a{_name}", f"arc{_name}")
for _name in ("exp", "exp2", "log", "log2", "log10", "sqrt", "rsqrt"):
    _math(_name)
for _name in ("erf", "erfc", "expm1", "log1p"):
    _math(_name, f"special_{_name}")
_rounding("ceil", "ceil", "prims.ceil")
_rounding("floor", "floor", "prims.floor")
_rounding("trunc", "trunc", "fix", "prims.trunc")
_rounding("roundeven", "round", "prims.round")
_binary("maximum", "maximum", "prims.maximum", "max.other", "clamp_min", "clamp_min.Tensor")
_binary("minimum", "minimum", "prims.minimum", "min.other", "clamp_max", "clamp_max.Tensor")
_binary("fmax", "fmax")
_binary("fmin", "fmin")
_binary("fmod", *_overloads("fmod"), "prims.fmod")
_binary("divide", "prims.div")  # of integers it truncates
for _name in ("and", "or", "xor"):
    _binary(_name, *_overloads(f"bitwise_{_name}", f"__{_name}__"), f"bitwise_{_name}.Scalar_Tensor")
    _logical(_name)
for _name in ("left_shift", "right_shift"):
    _binary(_name, *(f"bitwise_{_name}.{overload}" for overload in ("Tensor", "Tensor_Scalar", "Scalar_Tensor")))
    _binary(_name, *_overloads(f"__{_name[0]}shift__"))
_comparison("eq")
_comparison("ne", "not_equal")
_comparison("lt", "less")
_comparison("le", "less_equal")
_comparison("gt", "greater")
_comparison("ge", "greater_equal")


def scaled(x: Tensor, factor: Scalar) -> Tensor:
    return x if factor == 1 else x * as_tensor(x.backend, factor, x.dtype)


@aten(*_overloads("add"), "prims.add")
def add(x: Operand, y: Operand, alpha: Scalar = 1) -> Tensor:
    return x + scaled(y, alpha)


@aten(*_overloads("sub", "subtract"), "prims.sub")
def subtract(x: Operand, y: Operand, alpha: Scalar = 1) -> Tensor:
    return x - scaled(y, alpha)


@aten(*_overloads("rsub"))
def subtract_from(x: Operand, y: Operand, alpha: Scalar = 1) -> Tensor:
    return y - scaled(x, alpha)


@aten(*_overloads("mul", "multiply"), "prims.mul", exact_scalars=True)
def multiply(x: Operand, y: Operand) -> Tensor:
    return x * y


@aten(*_overloads("div", "divide", "true_divide"), exact_scalars=True)
def divide(x: Real, y: Real) -> Tensor:
    return x / y


def _leans_wrong(rest: Tensor, y: Tensor) -> Tensor:
    """Whether a truncating division's remainder has the sign that a flooring one's would not."""
    return rest.ne(0) & ((rest < 0) ^ (y < 0))


@aten("floor_divide", "floor_divide.Scalar", exact_scalars=True)
def floor_divide(x: Operand, y: Operand) -> Tensor:
    if not x.is_float:
        return x.binary("floor_divide", y)
    rest = x.binary("fmod", y)  # as Python does it: floor(x / y) is one too many where the quotient rounds up
    whole = (x - rest) / y
    whole = where(_leans_wrong(rest, y), whole - 1, whole).math("roundeven")
    return where(y.eq(0), x / y, where(whole.eq(0), whole.math("copysign", x / y), whole))


@aten("div.Tensor_mode", "div.Scalar_mode", exact_scalars=True)
def divide_rounding(x: Operand, y: Operand, mode: str | None, *, declared: TensorType | None) -> Tensor:
    if mode not in (None, "floor", "trunc"):
        raise Error(f"there is no rounding mode '{mode}'")
    if mode is None:
        return x / y if x.is_float else x.to(f32) / y.to(f32)
    if mode == "floor":
        return floor_divide(x, y)
    if not x.is_float:
        return x / y
    # A narrow quotient is rounded before it is truncated, unless the divisor is a scalar.
    return (x / y).to(element_of(declared) if declared and y.rank else x.dtype).to(x.dtype).math("trunc")


@aten(*_overloads("remainder"), "remainder.Scalar_Tensor", "prims.remainder")
def remainder(x: Operand, y: Operand) -> Tensor:
    rest = x.binary("fmod", y)
    return where(_leans_wrong(rest, y), rest + y, rest)


@aten("pow.Tensor_Tensor", "pow.Scalar", "prims.pow")
def power(x: Operand, y: Operand) -> Tensor:
    if x.is_float:
        return x.math("powf", y)
    if dtypes.is_unsigned(x.dtype):
        return x.to(dtypes.si64).math("ipowi", y.to(dtypes.si64)).to(x.dtype)
    return where(x.eq(0) & (y < 0), 2, x).math("ipowi", y)  # PyTorch gives 0 where ipowi would divide by zero


@aten("pow.Tensor_Scalar")
def power_of(x: Tensor, exponent: Scalar) -> Tensor:
    dtype = result_type(x, exponent)
    base = x.to(dtype).widened()
    if isinstance(exponent, Symbol) or abs(exponent) not in (0.5, 1, 2, 3) or exponent == -3:
        return power(base, as_tensor(x.backend, exponent, dtype).widened()).to(dtype)
    if exponent < 0 and not base.is_float:
        raise Error("an integer cannot be raised to a negative power")
    result = base.sqrt() if abs(exponent) == 0.5 else reduce(operator.mul, [base] * int(abs(exponent)))
    return (result if exponent > 0 else 1 / result).to(dtype)


@aten("neg", "negative", "prims.neg")
def negate(x: Tensor) -> Tensor:
    return -x


@aten("abs", "absolute", "prims.abs")
def absolute(x: Tensor) -> Tensor:
    return abs(x)


@aten("sign", "sgn", "prims.sign")
def sign(x: Operand) -> Tensor:
    return x if x.dtype is i1 else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@aten("signbit")
def signbit(x: Operand) -> Tensor:
    return as_tensor(x.backend, 1, x.dtype).math("copysign", x) < 0 if x.is_float else x < 0


@aten("square")
def square(x: Tensor) -> Tensor:
    return power_of(x, 2)


@aten("reciprocal", "prims.reciprocal")
def reciprocal(x: Real) -> Tensor:
    return 1 / x


@aten("frac")
def fraction(x: Real) -> Tensor:
    return x - x.math("trunc")


@aten("round.decimals")
def round_to(x: Real, decimals: int) -> Tensor:
    scale = 10.0 ** abs(decimals)
    return (x * scale).math("roundeven") / scale if decimals >= 0 else (x / scale).math("roundeven") * scale


@aten("deg2rad")
def radians(x: Real) -> Tensor:
    return x * (math.pi / 180)


@aten("rad2deg")
def degrees(x: Real) -> Tensor:
    return x * (180 / math.pi)


@aten("atan2", "arctan2")
def atan2(y: Real, x: Real) -> Tensor:
    return y.math("atan2", x)


@aten(*_overloads("copysign"))
def copysign(x: Real, y: Real) -> Tensor:
    return x.math("copysign", y)


@aten("logaddexp")
def log_add_exp(x: Real, y: Real) -> Tensor:
    return where(x.eq(y), x + math.log(2), x.maximum(y) + (-abs(x - y)).exp().math("log1p"))


@aten("logaddexp2")
def log_add_exp2(x: Real, y: Real) -> Tensor:
    return where(x.eq(y), x + 1, x.maximum(y) + (-abs(x - y)).math("exp2").math("log1p") / math.log(2))


@aten("hypot")
def hypotenuse(x: Real, y: Real) -> Tensor:
    """Scaled by the longer side, whose square might overflow."""
    longer = abs(x).maximum(abs(y))
    ratio = where(longer.eq(0), 0, abs(x).minimum(abs(y)) / longer)
    return where(is_infinite(x) | is_infinite(y), math.inf, longer * (1 + ratio * ratio).sqrt())


@aten("ldexp.Tensor")
def times_power_of_two(x: Real, exponent: Real) -> Tensor:
    return (x.to(f64) * exponent.to(f64).math("exp2")).to(x.dtype)


@aten("float_power.Tensor_Tensor", "float_power.Tensor_Scalar", "float_power.Scalar")
def power_in_f64(x: Tensor | Scalar, y: Tensor | Scalar, *, backend: Backend) -> Tensor:
    return as_tensor(backend, x, f64).math("powf", as_tensor(backend, y, f64))


@aten("special_xlog1py")
def x_log1p_y(x: Real, y: Real) -> Tensor:
    return where(x.eq(0) & y.eq(y), 0, x * y.math("log1p"))


@aten("xlogy.Tensor", "xlogy.Scalar_Self", "xlogy.Scalar_Other", "special_xlogy")
def x_log_y(x: Real, y: Real) -> Tensor:
    return where(x.eq(0) & y.eq(y), 0, x * y.log())


@aten("heaviside")
def heaviside(x: Operand, at_zero: Operand) -> Tensor:
    return where(x.eq(0), at_zero, (x > 0).to(x.dtype))


@aten("sinc", "special_sinc")
def sinc(x: Real) -> Tensor:
    angle = x * math.pi
    return where(x.eq(0), 1, angle.math("sin") / angle)


@aten("logit", "special_logit")
def logit(x: Real, eps: Scalar | None = None) -> Tensor:
    x = x if eps is None else x.maximum(eps).minimum(1 - eps)
    return (x / (1 - x)).log()


@aten("lerp.Tensor", "lerp.Scalar", exact_scalars=True)
def lerp(start: Real, end: Real, weight: Real) -> Tensor:
    return where(abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight))


@aten("addcmul")
def add_product(x: Operand, a: Operand, b: Operand, value: Scalar = 1) -> Tensor:
    return x + scaled(a, value) * b


@aten("addcdiv")
def add_quotient(x: Real, a: Real, b: Real, value: Scalar = 1) -> Tensor:
    return x + scaled(a, value) / b


@aten("clamp", "clamp.Tensor", "clip", "clip.Tensor")
def clamp(x: Operand, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


@aten("isnan")
def is_nan(x: Operand) -> Tensor:
    return x.ne(x)


def as_float(x: Tensor) -> Tensor:
    return x.widened() if x.is_float else x.to(f32)


@aten("isinf")
def is_infinite(x: Tensor) -> Tensor:
    return abs(as_float(x)).eq(math.inf)


@aten("isposinf")
def is_positive_infinity(x: Tensor) -> Tensor:
    return as_float(x).eq(math.inf)


@aten("isneginf")
def is_negative_infinity(x: Tensor) -> Tensor:
    return as_float(x).eq(-math.inf)


@aten("isfinite")
def is_finite(x: Tensor) -> Tensor:
    return abs(as_float(x)) < math.inf


@aten("isclose")
def is_close(x: Real, y: Real, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    close = x.eq(y) | (is_finite(x - y) & (abs(x - y) <= abs(y * rtol) + atol))
    return close | (x.ne(x) & y.ne(y)) if equal_nan else close


@aten("nan_to_num")
def nan_to_num(x: Tensor, nan: float | None = None, high: float | None = None, low: float | None = None) -> Tensor:
    if not x.is_float:
        return x
    import ml_dtypes

    largest = float(ml_dtypes.finfo(dtype_of(x.dtype)).max)
    finite = where(x.eq(-math.inf), -largest if low is None else low, x)
    return where(x.ne(x), nan or 0, where(x.eq(math.inf), largest if high is None else high, finite))


@aten("bitwise_not")
def bitwise_not(x: Tensor) -> Tensor:
    return ~x


@aten("logical_not")
def logical_not(x: Tensor) -> Tensor:
    return ~x.to(i1)


@aten("where.self", "where.Scalar", "where.ScalarSelf", "where.ScalarOther", "prims.where")
def select(condition: Tensor, x: Tensor | Scalar, y: Tensor | Scalar) -> Tensor:
    return where(condition, x, y)


@aten(*_overloads("masked_fill"))
def masked_fill(x: Tensor, mask: Tensor, value: Tensor | Scalar) -> Tensor:
    return where(mask, as_tensor(x.backend, value, x.dtype), x)


@aten("tril")
def lower_triangle(x: Tensor, diagonal: Size = 0) -> Tensor:
    return masked_fill(x, _diagonals(x) > diagonal, 0)


@aten("triu")
def upper_triangle(x: Tensor, diagonal: Size = 0) -> Tensor:
    return masked_fill(x, _diagonals(x) < diagonal, 0)


def _diagonals(x: Tensor) -> Tensor:
    if x.rank < 2:
        raise Error(f"it needs a matrix, not {x}")
    return x.positions(x.rank - 1) - x.positions(x.rank - 2)
