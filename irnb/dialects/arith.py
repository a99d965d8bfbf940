"""The arith dialect."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from irnb.dialects.elementwise import (
    Simplify,
    at_least_f32,
    booleans_like,
    cast,
    elementwise,
    require_kind,
    require_type,
    signed,
    uniform,
    unsigned,
    width,
)
from irnb.dialects.spellings import become, replaced, shown, type_of_group, without
from irnb.ir import (
    Builder,
    FloatType,
    IntegerType,
    Op,
    OpaqueAttribute,
    ScalarType,
    Type,
    Value,
    define,
    require,
    type_of,
)
from irnb.ir.types import UNKNOWN, dtype_of, element_of, f32, i1, index, like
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
        for kept, other in (op.operands, op.operands[::-1])[: 1 + commutative]:
            if (constant := other.constant) is not None:
                spelled = repr(-constant if other.type is i1 else constant)  # tells 0.0 from -0.0; true is all ones
                if spelled in (repr(identity), repr(zero)):
                    return kept if spelled == repr(identity) else other
        return (op.lhs if same == "x" else same) if op.lhs is op.rhs else None

    return {"simplify": simplify, "commutative": commutative}


def _float_binary(name: str, function: Callable[[Any, Any], Any], **traits: Any) -> None:
    # Rounding an f32 sum, product or quotient to a narrower float equals rounding the exact one.
    uniform(f"arith.{name}", 2, FloatType, lambda a, b: function(at_least_f32(a), at_least_f32(b)), **traits)


def _integer_binary(name: str, function: Callable[[Any, Any], Any], **traits: Any) -> None:
    view = unsigned if name.endswith("ui") else signed
    uniform(f"arith.{name}", 2, IntegerType, lambda a, b: function(view(a), view(b)), **traits)


def _extreme(pick: np.ufunc, sign_of_zero: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """NumPy leaves it open which of -0 and +0 wins."""
    return lambda a, b: np.where(
        a == b, np.where(sign_of_zero(np.signbit(a), np.signbit(b)), -abs(a), abs(a)), pick(a, b)
    )


def _division(name: str, function: Callable[[Any, Any], Any], **traits: Any) -> None:
    def checked(a: Any, b: Any) -> Any:
        if not np.all(b):
            raise ZeroDivisionError
        return function(a, b)

    DIVISIONS.add(f"arith.{name}")
    _integer_binary(name, checked, **traits)


DIVISIONS: set[str] = set()  # the ops that fail on a zero divisor

_float_binary("addf", np.add, **_laws(-0.0, commutative=True))
_float_binary("subf", np.subtract, **_laws(0.0))
_float_binary("mulf", np.multiply, **_laws(1.0, commutative=True))
_float_binary("divf", np.divide, **_laws(1.0))
_float_binary("remf", np.fmod)
_float_binary("maximumf", _extreme(np.maximum, operator.and_), commutative=True, formerly="arith.maxf")
_float_binary("minimumf", _extreme(np.minimum, operator.or_), commutative=True, formerly="arith.minf")
_float_binary("maxnumf", np.fmax, commutative=True)
_float_binary("minnumf", np.fmin, commutative=True)
uniform("arith.negf", 1, FloatType, np.negative)

_integer_binary("addi", np.add, **_laws(0, commutative=True))
_integer_binary("subi", np.subtract, **_laws(0, same=0))
_integer_binary("muli", np.multiply, **_laws(1, zero=0, commutative=True))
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


def _undoes(*names: str) -> Simplify:
    """Folds a cast that takes back one of the named casts, where that lost nothing."""

    def simplify(op: Op) -> Value | None:
        inner = op.source.defined_by(*names)
        return inner.source if inner and inner.source.type is op.type and width(inner.type) >= width(op.type) else None

    return simplify


def _saturate(x: Any, dtype: np.dtype) -> Any:
    """MLIR leaves values out of range open; irnb gives the nearest integer, and 0 for NaN."""
    if dtype == np.bool_:
        return np.abs(at_least_f32(x)) >= 1
    limits, x = np.iinfo(dtype), np.nan_to_num(x.astype(np.float64))
    return np.where(x >= float(limits.max), dtype.type(limits.max), np.maximum(x, limits.min).astype(dtype))


def _narrow(op: Op, x: Any) -> Any:
    """Rounds to odd on the way through f32, since ml_dtypes would otherwise round twice."""
    if width(op.type) >= 32:
        return x
    wide = x.astype(np.float64)
    near = wide.astype(np.float32)
    bits = near.view(np.uint32) - (np.abs(near) > np.abs(wide))
    return np.where((near != wide) & ~np.isnan(wide), (bits | 1).view(np.float32), near)


cast("arith.extf", FloatType, FloatType, lambda op, x: at_least_f32(x), 1)
cast("arith.truncf", FloatType, FloatType, _narrow, -1, simplify=_undoes("arith.extf"))
cast("arith.extsi", IntegerType, IntegerType, lambda op, x: signed(x), 1)
cast("arith.extui", IntegerType, IntegerType, lambda op, x: unsigned(x), 1)
cast("arith.trunci", IntegerType, IntegerType, lambda op, x: x, -1, simplify=_undoes("arith.extsi", "arith.extui"))
cast("arith.index_cast", IntegerType, IntegerType, lambda op, x: signed(x), simplify=_undoes("arith.index_cast"))
cast("arith.index_castui", IntegerType, IntegerType, lambda op, x: unsigned(x))
cast("arith.sitofp", IntegerType, FloatType, lambda op, x: _narrow(op, signed(x)))
cast("arith.uitofp", IntegerType, FloatType, lambda op, x: _narrow(op, unsigned(x)))
cast("arith.fptosi", FloatType, IntegerType, lambda op, x: _saturate(x, dtype_of(op.type)))
cast("arith.fptoui", FloatType, IntegerType, lambda op, x: _saturate(x, np.dtype(f"u{dtype_of(op.type).itemsize}")))
cast("arith.bitcast", ScalarType, ScalarType, lambda op, x: x.view(dtype_of(op.type)), 0)

# Each predicate ends in one of these relations.
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _compare_integers(op: Op, a: Any, b: Any) -> Any:
    view = unsigned if op.predicate[0] == "u" else signed
    return getattr(operator, op.predicate[-2:])(view(a), view(b))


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


_PAIR = " %lhs, %rhs&flags&attrs : &type(lhs)"
for _name in ("maximumnumf", "minimumnumf"):
    shown(f"arith.{_name}", _PAIR, infer=type_of_group("lhs"))
for _name in ("mulsi_extended", "mului_extended"):
    shown(f"arith.{_name}", _PAIR, infer=lambda op: [op.lhs.type] * 2)
for _name in ("addui_extended", "subui_extended"):
    shown(f"arith.{_name}", " %lhs, %rhs&attrs : &type(results)", results=2)
for _name in ("scaling_extf", "scaling_truncf"):
    shown(f"arith.{_name}", " %source, %scale&flags&attrs : &type(source), &type(scale) to &type(results)")
replaced(
    "arith.addui_carry", " %lhs, %rhs&attrs : &type(results)", by=lambda op, build: become(op, "arith.addui_extended")
)
shown("arith.convertf", " %source&flags&attrs : &type(source) to &type(results)")
shown("arith.flush_denormals", " %operand&flags&attrs : &type(results)")
shown("ub.poison", "&attrs{{ <$value>}} : &type(results)", upgrade=without(value=OpaqueAttribute("#ub.poison")))
shown("ub.unreachable", "&attrs")


def convert(build: Builder, value: Value, element: Type, is_unsigned: bool = False) -> Value:
    """A numeric conversion to another element type. `is_unsigned` describes the integer that is read or made."""
    source = element_of(value.type)
    if source is element:
        return value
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
