"""Python expressions for the ops of a kernel that have no effects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from irnb.dialects.arith import RELATIONS
from irnb.dialects.elementwise import is_elementwise, rounding
from irnb.ir import FloatType, IntegerType, Op, Type, Value, VectorType
from irnb.ir.types import ComplexType, element_of, f64, i1, index

_ATOM = 9
_PRECEDENCE = {
    **dict.fromkeys(RELATIONS.values(), 1),
    "|": 2,
    "^": 3,
    "&": 4,
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "//": 6,
    "%": 6,
}
_OPERATORS = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/", "addi": "+", "subi": "-", "muli": "*"}
_OPERATORS |= {"complex_add": "+", "complex_sub": "-", "complex_mul": "*", "complex_div": "/"}
_BITWISE = {"andi": "&", "ori": "|", "xori": "^"}


class Expression(NamedTuple):
    """`is_scalar` marks one that stands for a vector with that value in every lane."""

    text: str
    precedence: int = _ATOM
    is_scalar: bool = False

    def apply(self, operator: str, other: Expression) -> Expression:
        level = _PRECEDENCE[operator]
        left = self.text if self.precedence >= max(level, 2) else f"({self.text})"
        right = other.text if other.precedence > level else f"({other.text})"
        return Expression(f"{left} {operator} {right}", level)

    def __str__(self) -> str:
        return self.text


def call(function: str | Type, *arguments: object) -> Expression:
    def spell(item: object) -> str:
        if isinstance(item, ComplexType):
            return f"complex{item.width}"
        return item.text.lstrip("su") if isinstance(item, IntegerType) else str(item)  # the library's are signless

    return Expression(f"{spell(function)}({', '.join(map(spell, arguments))})")


def literal(value: Any, type: Type) -> Expression:
    if isinstance(type, ComplexType):
        return call(type, complex(value).real, complex(value).imag)
    if type is i1:
        return Expression(str(bool(value)))
    if type is index:
        return Expression(str(int(value)), _ATOM if value >= 0 else 7)
    if not isinstance(type, FloatType):
        return call(type, int(value))
    short = f"{float(value):.7g}"
    is_exact = type is not f64 and type.dtype is not None and type.dtype.type(float(short)) == value
    return call(type, float(short) if is_exact else float(value))


def pure_expression(
    op: Op, get: Callable[[Value], Expression], whole: Callable[[Value], Expression]
) -> Expression | None:
    """The op's result, given its operands as they are (`get`) and spread to their own types (`whole`)."""
    match op.name:
        case "arith.constant" | "complex.constant":
            dense = op.result.dense
            if dense is None or dense.is_splat:
                return literal(dense.data[()] if dense else op.result.constant, element_of(op.type))._replace(
                    is_scalar=bool(dense)
                )
        case "vector.broadcast":
            return get(op.source)._replace(is_scalar=True)
        case "vector.step":
            return call("iota", op.type.shape[0])
        case "vector.create_mask":
            return call("first_lanes", get(op.count), op.type.shape[0])
        case "vector.reduction":
            return call("reduce", f'"{op.kind}"', whole(op.source))
    if not is_elementwise(op) or len(op.results) > 1:
        return None
    operands = list(map(get, op.operands))
    is_scalar = isinstance(op.type, VectorType) and all(operand.is_scalar for operand in operands)
    # Python's own operators would widen booleans, and trap or assume no overflow on other scalars that numba knows.
    is_native = (is_scalar or not isinstance(op.type, VectorType)) and element_of(op.operands[0].type) in (i1, f64)
    return _elementwise(op, operands, is_native)._replace(is_scalar=is_scalar)


def _elementwise(op: Op, operands: list[Expression], is_native: bool) -> Expression:
    name = op.name.replace(".", "_") if op.name.startswith("complex.") else op.name.partition(".")[2]
    if name in ("cmpi", "cmpf"):
        predicate = op.predicate
        is_plain = predicate in ("eq", "ne", "une") or (predicate[0] in "so" and predicate not in ("one", "ord"))
        if is_plain and not is_native:
            return operands[0].apply(RELATIONS[predicate[-2:]], operands[1])
        return call(name, f'"{predicate}"', *operands)
    if (operator := (_OPERATORS | _BITWISE).get(name)) and not is_native:
        return operands[0].apply(operator, operands[1])
    if op.type is index and name in ("minsi", "maxsi"):
        return call(name[:3], *operands)
    if "source" not in op.definition.groups:
        return call(name, *operands)
    return call(name, *operands, element_of(op.type), *[f'"{mode}"'] if (mode := rounding(op)) else [])
