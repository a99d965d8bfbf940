"""The arith, math, complex and affine dialects."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from irnb.dialects.elementwise import evaluate, signed
from irnb.interp.arrays import spell
from irnb.interp.grid import first_where, per_lane
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import ELEMENTWISE, rule
from irnb.ir import AffineExpr, Dense, Number, Op, Resource, ScalarType, TensorType
from irnb.ir.types import dtype_of


def _constant_value(op: Op) -> Any:
    value = op.attributes["value"]
    if isinstance(value, Dense | Resource):
        return value.array
    if not isinstance(value, Number | int):
        raise op.error("irnb cannot read a constant that is spelled this way")
    return np.array(getattr(value, "value", value)).astype(dtype_of(op.type))[()]


@rule("arith.constant")
def constant(interpreter: Interpreter, op: Op) -> Any:
    return interpreter.prepared(_constant_value, op)


@rule("complex.constant")
def complex_constant(interpreter: Interpreter, op: Op) -> Any:
    return dtype_of(op.type).type(complex(*map(float, op.value)))


@rule(ELEMENTWISE)
def elementwise(interpreter: Interpreter, op: Op, *operands: Any) -> Any:
    is_tensor = type(op.results[0].type) is TensorType
    if is_tensor and len({operand.shape for operand in operands}) > 1:
        shapes = (f"{spell(array.shape)} in {value}" for value, array in zip(op.operands, operands, strict=True))
        raise op.error(f"the operands' shapes disagree: {', '.join(shapes)}")
    try:
        result = evaluate(op, *operands)
    except ZeroDivisionError:
        result = _divide_where_active(interpreter, op, *operands)
    if not is_tensor:
        return result
    return list(map(np.asarray, result)) if isinstance(result, list) else np.asarray(result)


def _divide_where_active(interpreter: Interpreter, op: Op, lhs: Any, rhs: Any) -> Any:
    is_power = op.name == "math.ipowi"
    undefined = (signed(lhs, op.type) == 0) & (signed(rhs, op.type) < 0) if is_power else signed(rhs, op.type) == 0
    active = interpreter.frame.active
    failing = undefined if active is None else undefined & per_lane(active, op.type)
    if failing.any():
        a, b = first_where(failing, lhs, rhs)
        raise op.error(f"division by zero ({a} {'**' if is_power else '/'} {b})")
    return evaluate(op, lhs, np.where(undefined, rhs.dtype.type(1), rhs))


@rule("arith.select")
def select(interpreter: Interpreter, op: Op, condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(op.operands[0].type, ScalarType):
        if not condition.ndim:
            return [if_true if condition else if_false]
        condition = per_lane(condition, op.results[0].type)
    return elementwise(interpreter, op, condition, if_true, if_false)


def _require_divisors(op: Op, expr: AffineExpr, dims: Sequence[Any], symbols: Sequence[Any], active: Any) -> None:
    for operand in expr.operands:
        _require_divisors(op, operand, dims, symbols, active)
    if expr.kind in ("floordiv", "ceildiv", "mod"):
        zero = expr.operands[1].evaluate(dims, symbols) == 0
        if np.any(zero if active is None else zero & active):
            raise op.error(f"division by zero in {expr}")


@rule("affine.apply", "affine.min", "affine.max", on_grids=True)
def affine(interpreter: Interpreter, op: Op, *operands: Any) -> Any:
    map = op.attributes["map"]
    dims, symbols = operands[: map.dim_count], operands[map.dim_count :]
    for expr in map.results:
        _require_divisors(op, expr, dims, symbols, interpreter.frame.active)
    result = reduce(np.minimum if op.name == "affine.min" else np.maximum, map.evaluate(dims, symbols))
    return np.asarray(result, np.int64)[()]
