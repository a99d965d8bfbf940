"""Calls and globals: the func, util, ml_program and builtin dialects."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.dialects.func import CALLS, too_deep
from irnb.dialects.util import HINTS, LOADS, STORES
from irnb.interp.arrays import conforming, spell
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.ir import Op, ScalarType, TensorType, Value
from irnb.ir.types import element_of


@rule(*CALLS)
def call(interpreter: Interpreter, op: Op, *arguments: Any) -> list[Any]:
    return call_indirect(interpreter, op, interpreter.symbols.resolve(op.attributes["callee"], op), *arguments)


@rule("func.constant")
def reference(interpreter: Interpreter, op: Op) -> Op:
    return interpreter.symbols.resolve(op.value, op)


@rule("func.call_indirect")
def call_indirect(interpreter: Interpreter, op: Op, callee: Any, *arguments: Any) -> list[Any]:
    if not isinstance(callee, Op):
        raise op.error(f"{op.callee} is not a function of this module")
    try:
        return interpreter.call(callee, arguments)
    except RecursionError:
        raise too_deep(op, callee.sym_name) from None


@rule(*LOADS)
def load(interpreter: Interpreter, op: Op) -> Any:
    return [conforming(op, interpreter.globals[op.attributes["global"].path[-1]], op.type)]


@rule(*STORES)
def store(interpreter: Interpreter, op: Op, value: Any) -> None:
    target = interpreter.symbols.resolve(op.attributes["global"], op)
    is_state = "is_mutable" in target.attributes and isinstance(op.value.type, TensorType)
    if is_state and value is not interpreter.globals[target.sym_name]:
        value = value.copy()  # it outlives the call, and may be a view of an argument or a result
    interpreter.globals[target.sym_name] = value


@rule("util.optimization_barrier", *HINTS, on_grids=True)
def barrier(interpreter: Interpreter, op: Op, *values: Any) -> list[Any]:
    return list(values)


@rule("builtin.unrealized_conversion_cast")
def conversion_cast(interpreter: Interpreter, op: Op, *values: Any) -> list[Any]:
    if len(values) != len(op.results):
        raise op.error("irnb can run it only if it has one result for each operand")
    return [_converted(op, value, result) for value, result in zip(values, op.results, strict=True)]


def _converted(op: Op, value: Any, result: Value) -> Any:
    """The same bits under the result's type, as between `ui8` and `i8`."""
    dtype = getattr(element_of(result.type), "dtype", None)
    if dtype is not None and result.type.is_definite:
        if isinstance(result.type, ScalarType) and np.ndim(value):
            raise op.error(f"irnb cannot read a value of shape {spell(value.shape)} as {result.type}")
        conforming(op, np.asarray(value), result.type)
    if dtype is None or getattr(value, "dtype", dtype) == dtype:
        return value
    if value.dtype.itemsize != dtype.itemsize:
        raise op.error(f"irnb cannot read {value.dtype} as {result.type}")
    return value.view(dtype)
