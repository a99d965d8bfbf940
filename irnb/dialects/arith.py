"""The arith dialect."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from irnb.dialects import floats
from irnb.dialects.elementwise import (
    Simplify,
    at_least_f32,
    booleans_like,
    cast,
    elementwise,
    paired,
    require_kind,
    require_shape,
    require_type,
    rounding,
    signed,
    uniform,
    unsigned,
    width,
)
from irnb.dialects.spellings import become, replaced
from irnb.ir import (
    Builder,
    FloatType,
    IntegerType,
    Op,
    ScalarType,
    Type,
    Value,
    define,
    require,
    type_of,
)
from irnb.ir.types import UNKNOWN, ComplexType, dtype_of, element_of, f32, i1, i64, index, like
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer


def _constant_name(op: Op) -> str:
    value = op.result.constant
    if isinstance(value, bool):
        return str(value).lower()
    return f"c{value}{'' if op.type is index else f'_{op.type}'}" if isinstance(value, int) else "cst"


def constant_type(op: Op) -> list[Type]:
    if (type := type_of(op.value)) is None:
        raise op.error("its value needs a type, as in '0 : index'")
    return [type]


define(
    "arith.constant",
    "&attrs $value",
    formerly="constant",
    results=1,
    pure=True,
    constant=True,
    infer=constant_type,
    verify=lambda op: require(op, constant_type(op) == [op.type], f"its value is not of type {op.type}"),
    name_hint=_constant_name,
)


def _laws(identity: Any = None, zero: Any = None, same: Any = None, commutative: bool = False) -> dict[str, Any]:
    """Traits for: x op identity = x; x op zero = zero; x op x = `same`, where "x" means x itself."""

    def simplify(op: Op) -> Any:
        lhs, rhs = op.operands
        for kept, other in ((lhs, rhs), (rhs, lhs)) if commutative else ((lhs, rhs),):
            if other.op and (constant := other.constant) is not None:
                spelled = repr(-constant if other.type is i1 else constant)  # tells 0.0 from -0.0; true is all ones
                if spelled in (repr(identity), repr(zero)):
                    return kept if spelled == repr(identity) else other
        return (lhs if same == "x" else same) if lhs is rhs else None

    return {"simplify": simplify, "commutative": commutative}


def _float_binary(name: str, function: Callable[[Any, Any], Any], **traits: Any) -> None:
    # Rounding an f32 sum, product or quotient to a narrower float equals rounding the exact one.
    uniform(f"arith.{name}", 2, FloatType, lambda op, a, b: function(at_least_f32(a), at_least_f32(b)), **traits)


def _integer_binary(name: str, function: Callable[[Any, Any], Any], **traits: Any) -> None:
    view = unsigned if name.endswith("ui") else signed
    uniform(f"arith.{name}", 2, IntegerType, lambda op, a, b: function(view(a, op.type), view(b, op.type)), **traits)


def _extreme(pick: np.ufunc, sign_of_zero: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """NumPy leaves it open which of -0 and +0 wins. Between equal numbers, only the sign bit can differ."""

    def extreme(a: Any, b: Any) -> Any:
        picked, are_equal, bits = pick(a, b), a == b, f"u{a.itemsize}"
        if not are_equal.any():
            return picked
        return np.where(are_equal, sign_of_zero(a.view(bits), b.view(bits)).view(a.dtype), picked)

    return extreme


def _extreme_number(extreme: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: np.where(np.isnan(a), b, np.where(np.isnan(b), a, extreme(a, b)))


def _division(name: str, function: Callable[[Any, Any], Any], **traits: Any) -> None:
    def checked(a: Any, b: Any) -> Any:
        if not np.all(b):
            raise ZeroDivisionError
        return function(a, b)

    DIVISIONS.add(f"arith.{name}")
    _integer_binary(name, checked, **traits)


DIVISIONS = {"math.ipowi"}  # the ops that fail on a zero divisor, which a negative power of 0 has

_float_binary("addf", np.add, **_laws(-0.0, commutative=True))
_float_binary("subf", np.subtract, **_laws(0.0))
_float_binary("mulf", np.multiply, **_laws(1.0, commutative=True))
_float_binary("divf", np.divide, **_laws(1.0))
_float_binary("remf", np.fmod)
for _name, _pick in {"max": _extreme(np.maximum, operator.and_), "min": _extreme(np.minimum, operator.or_)}.items():
    _float_binary(f"{_name}imumf", _pick, commutative=True, formerly=f"arith.{_name}f")
    _float_binary(f"{_name}imumnumf", _extreme_number(_pick), commutative=True)
    _float_binary(f"{_name}numf", _extreme_number(_pick), commutative=True)
uniform("arith.negf", 1, FloatType, lambda op, x: np.negative(x))
uniform("arith.flush_denormals", 1, FloatType, lambda op, x: floats.flush_denormals(x))

# On the scalars that host code computes with, an operator takes a fraction of the time of its ufunc.
_integer_binary("addi", operator.add, **_laws(0, commutative=True))
_integer_binary("subi", operator.sub, **_laws(0, same=0))
_integer_binary("muli", operator.mul, **_laws(1, zero=0, commutative=True))
_integer_binary("andi", np.bitwise_and, **_laws(-1, zero=0, same="x", commutative=True))
_integer_binary("ori", np.bitwise_or, **_laws(0, zero=-1, same="x", commutative=True))
_integer_binary("xori", np.bitwise_xor, **_laws(0, same=0, commutative=True))
_integer_binary("shli", np.left_shift, **_laws(0))
_integer_binary("shrsi", np.right_shift, **_laws(0))
_integer_binary("shrui", np.right_shift, **_laws(0))
for _name, _function in {"maxsi": np.maximum, "maxui": np.maximum, "minsi": np.minimum, "minui": np.minimum}.items():
    _integer_binary(_name, _function, **_laws(same="x", commutative=True))
_division("divsi", lambda a, b: (a - np.fmod(a, b)) // b, **_laws(1))
_division("divui", np.floor_divide, **_laws(1))
_division("floordivsi", np.floor_divide, **_laws(1))
_division("remsi", np.fmod)
_division("remui", np.remainder)
for _name in ("ceildivsi", "ceildivui"):
    _division(_name, lambda a, b: a // b + (a % b != 0), **_laws(1))


def _full_product(view: Callable[[Any, Type], Any]) -> Callable[..., Any]:
    def multiply(op: Op, a: Any, b: Any) -> Any:
        type = op.lhs.type
        wide = object if width(type) > 32 else np.int64 if view is signed else np.uint64
        product = np.asarray(view(a, type)).astype(wide) * np.asarray(view(b, type)).astype(wide)
        return [np.asarray(half & (1 << width(type)) - 1, np.uint64) for half in (product, product >> width(type))]

    return multiply


def _with_carry(op: Op, a: Any, b: Any) -> Any:
    a, b = unsigned(a, op.lhs.type), unsigned(b, op.lhs.type)
    return (a + b, b > (1 << width(op.lhs.type)) - 1 - a) if op.name == "arith.addui_extended" else (a - b, a < b)


_CARRIES = " %lhs, %rhs&attrs : &type(results)"
for _name in ("addui", "subui"):
    paired(f"arith.{_name}_extended", _CARRIES, IntegerType, _with_carry, is_flag=True)
for _name, _view in {"mulsi": signed, "mului": unsigned}.items():
    paired(f"arith.{_name}_extended", " %lhs, %rhs&flags&attrs : &type(lhs)", IntegerType, _full_product(_view))
replaced("arith.addui_carry", _CARRIES, by=lambda op, build: become(op, "arith.addui_extended"))


def _undoes(*names: str) -> Simplify:
    """Folds a cast that takes back one of the named casts, where that lost nothing."""

    def simplify(op: Op) -> Value | None:
        inner = op.source.defined_by(*names)
        return inner.source if inner and inner.source.type is op.type and width(inner.type) >= width(op.type) else None

    return simplify


def _undoes_extension(op: Op) -> Value | None:
    source = _undoes("arith.extf")(op)
    wide, narrow = (getattr(element_of(value.type), "dtype", None) for value in (op.source, op.result))
    is_exact = width(op.source.type) >= 32 or (wide and narrow and wide.itemsize > 1 and floats.spans(wide, narrow))
    return source if is_exact else None


def _saturate(op: Op, x: Any) -> Any:
    """MLIR leaves values out of range open; irnb gives the nearest integer, and 0 for NaN."""
    bits, x = width(op.type), np.nan_to_num(x.astype(np.float64))
    low, dtype = (-(1 << bits - 1), np.int64) if op.name == "arith.fptosi" else (0, np.uint64)
    high = low + (1 << bits) - 1
    return np.where(x >= float(high), dtype(high), np.maximum(x, low).astype(dtype))


def _signed_source(op: Op, x: Any) -> Any:
    return signed(x, op.source.type)


def _unsigned_source(op: Op, x: Any) -> Any:
    return unsigned(x, op.source.type)


def _round(op: Op, x: Any) -> Any:
    return floats.round_to(x, dtype_of(op.type), rounding(op))


cast("arith.extf", FloatType, FloatType, lambda op, x: at_least_f32(x), 1)
cast("arith.truncf", FloatType, FloatType, _round, -1, simplify=_undoes_extension)
cast("arith.convertf", FloatType, FloatType, _round, 0)
cast("arith.extsi", IntegerType, IntegerType, _signed_source, 1)
cast("arith.extui", IntegerType, IntegerType, _unsigned_source, 1)
cast("arith.trunci", IntegerType, IntegerType, _signed_source, -1, simplify=_undoes("arith.extsi", "arith.extui"))
cast("arith.index_cast", IntegerType, IntegerType, _signed_source, simplify=_undoes("arith.index_cast"))
cast("arith.index_castui", IntegerType, IntegerType, _unsigned_source)
cast("arith.sitofp", IntegerType, FloatType, lambda op, x: _round(op, _signed_source(op, x)))
cast("arith.uitofp", IntegerType, FloatType, lambda op, x: _round(op, _unsigned_source(op, x)))
cast("arith.fptosi", FloatType, IntegerType, _saturate)
cast("arith.fptoui", FloatType, IntegerType, _saturate)
cast("arith.bitcast", ScalarType, ScalarType, lambda op, x: _unsigned_source(op, x).view(dtype_of(op.type)), 0)


def _scale(op: Op, x: Any, scale: Any) -> Any:
    """Only the scale's exponent counts. It is rounded to the wider type, as is the product or quotient."""
    exponent = scale.astype(np.float32).view(np.uint32) >> 23 & 0xFF
    power = np.where(exponent == 0xFF, np.nan, np.ldexp(1.0, exponent.astype(np.int32) - 127))
    is_extension = op.name == "arith.scaling_extf"
    wide = dtype_of(op.type if is_extension else op.source.type)
    x, power = x.astype(np.float64), power.astype(wide).astype(np.float64)
    return x * power if is_extension else _round(op, (x / power).astype(wide))


def _verify_scaling(op: Op) -> None:
    for value in (*op.operands, op.result):
        require_kind(op, value, FloatType)
    require_shape(op, *op.operands)
    growth = 1 if op.name == "arith.scaling_extf" else -1
    require(
        op, growth * (width(op.type) - width(op.source.type)) > 0, f"it cannot convert {op.source.type} to {op.type}"
    )


for _name in ("extf", "truncf"):
    elementwise(
        f"arith.scaling_{_name}",
        " %source, %scale&flags&attrs : &type(source), &type(scale) to &type(results)",
        function=_scale,
        verify=_verify_scaling,
    )

# Each predicate ends in one of these relations.
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _compare_integers(op: Op, a: Any, b: Any) -> Any:
    view = unsigned if op.predicate[0] == "u" else signed
    return getattr(operator, op.predicate[-2:])(view(a, op.lhs.type), view(b, op.lhs.type))


def _compare_floats(op: Op, a: Any, b: Any) -> Any:
    unordered = np.isnan(a) | np.isnan(b)
    match op.predicate:
        case "true" | "false":
            return np.full_like(unordered, op.predicate == "true")
        case "ord" | "uno":
            return unordered == (op.predicate == "uno")
    holds = getattr(operator, op.predicate[1:])(a, b)
    return holds | unordered if op.predicate[0] == "u" else holds & ~unordered


def _comparison(name: str, kind: type[Type], predicates: str, **traits: Any) -> None:
    """`predicates` are in the order of their numbers in the generic form."""

    def upgrade(op: Op, build: Builder) -> None:
        if isinstance(op.predicate, int):
            op.attributes["predicate"] = predicates.split()[op.predicate]

    def verify(op: Op) -> None:
        require(op, op.predicate in predicates.split(), f"'{op.predicate}' is not one of: {predicates}")
        require_type(op, op.lhs.type, op.rhs)
        require(op, op.type in (booleans_like(op.lhs.type), like(op.lhs.type, i1)), f"it cannot give {op.type}")
        require_kind(op, op.lhs, kind)

    spelling = " $predicate:keyword, %lhs, %rhs&flags&attrs : &type(lhs)"
    elementwise(name, spelling, infer=lambda op: [booleans_like(op.lhs.type)], upgrade=upgrade, verify=verify, **traits)


_comparison(
    "arith.cmpi",
    IntegerType,
    "eq ne slt sle sgt sge ult ule ugt uge",
    function=_compare_integers,
    simplify=lambda op: op.predicate[-2:] in ("eq", "le", "ge") if op.lhs is op.rhs else None,
)
_comparison(
    "arith.cmpf",
    FloatType,
    "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
    function=_compare_floats,
)


def _simplify_select(op: Op) -> Value | None:
    if (condition := op.condition.constant) is not None or op.true_value is op.false_value:
        return op.true_value if condition else op.false_value
    return None


def _verify_select(op: Op) -> None:
    require_type(op, op.type, op.true_value, op.false_value)
    require(
        op,
        op.condition.type in (i1, like(op.type, i1), booleans_like(op.type)),
        f"its condition must be i1, not {op.condition.type}",
    )


@directive("select_types")
class _SelectTypes(Element):
    """The result's type, after the condition's if that is shaped."""

    def parse(self, parser: Parser, state: State) -> None:
        start, types = parser.position, parser.separated(parser.type)
        state.types = types[-1:]
        for name, type in zip(state.groups, [types[0] if len(types) > 1 else i1, types[-1], types[-1]], strict=True):
            if state.groups[name][0].type is UNKNOWN:
                parser.check_type(state.groups[name][0], type, start)

    def print(self, printer: Printer, op: Op) -> str:
        return printer.types([op.result] if op.condition.type is i1 else [op.condition, op.result])


elementwise(
    "arith.select",
    " %condition, %true_value, %false_value&attrs : &select_types",
    formerly="select std.select",
    function=lambda op, *operands: np.where(*operands),
    simplify=_simplify_select,
    infer=lambda op: [op.true_value.type],
    verify=_verify_select,
)


def convert(build: Builder, value: Value, element: Type, is_unsigned: bool = False) -> Value:
    """A numeric conversion to another element type. `is_unsigned` describes the integer that is read or made."""
    source = element_of(value.type)
    if source is element:
        return value
    if isinstance(element, ComplexType):
        is_complex = isinstance(source, ComplexType)
        parts = [build.value(f"complex.{part}", value) for part in ("re", "im")] if is_complex else [value]
        parts = [convert(build, part, element.part, is_unsigned) for part in parts]
        return build.value(
            "complex.create", *parts, *[] if is_complex else [build.constant(0, element.part)], type=element
        )
    is_unsigned = is_unsigned or source.text.startswith("ui")
    if index in (source, element) and (isinstance(source, FloatType) or isinstance(element, FloatType)):
        return convert(build, convert(build, value, i64, is_unsigned), element, is_unsigned)
    sign = "u" if is_unsigned or source is i1 else "s"
    if isinstance(source, FloatType) and isinstance(element, FloatType):
        if source.width == element.width:
            return convert(build, convert(build, value, f32), element)
        name = "extf" if source.width < element.width else "truncf"
    elif isinstance(source, FloatType) or isinstance(element, FloatType):
        name = f"fpto{sign}i" if isinstance(source, FloatType) else f"{sign}itofp"
    elif index in (source, element):
        name = "index_castui" if sign == "u" else "index_cast"
    else:
        name = f"ext{sign}i" if width(source) < width(element) else "trunci"
    return build.value(f"arith.{name}", value, type=like(value.type, element))


def is_zero(value: Value) -> bool:
    """Whether it is the constant 0 or +0.0, as memory that is cleared holds."""
    return repr(value.constant) in ("0", "0.0")
