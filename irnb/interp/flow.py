"""The flow dialect. Inside a dispatch, a binding is an array that stores write in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.dialects import flow
from irnb.interp.arrays import allocate, assign, read_only, reinterpreted, reshaped, shape_from, window
from irnb.interp.interpreter import Interpreter
from irnb.interp.memref import require_writable
from irnb.interp.rules import rule
from irnb.interp.tensor import extract_slice
from irnb.ir import Op, TensorType, Value


@rule("flow.dispatch.region")
def region(interpreter: Interpreter, op: Op, *sizes: Any) -> list[Any]:
    return interpreter.run_region(op.regions[0])


@rule("flow.dispatch")
def dispatch(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    """The function takes the arguments, then a binding for each result that is not tied to one of them."""
    known = dict(zip(op.operands, operands, strict=True))
    arguments, dims = [known[value] for value in op.arguments], (known[value] for value in op.result_dims)
    results = []
    for result, tied in zip(op.results, flow.tied_operands(op), strict=True):
        shape = shape_from(result.type, dims)
        if tied is None:
            results.append(allocate(op, shape, result.type))
            arguments.append(results[-1])
        else:
            arguments[tied] = arguments[tied].copy()
            results.append(reinterpreted(op, arguments[tied], shape, result.type))
    function = flow.dispatched_function(op, interpreter.symbols)
    if len(arguments) != len(function.body.arguments):
        raise op.error(f"it passes {len(arguments)} values to @{function.sym_name}, which takes another number")
    for position in set(range(len(op.arguments))).difference(flow.tied_operands(op)):
        if isinstance(arguments[position], np.ndarray):
            arguments[position] = read_only(arguments[position])
    interpreter.call(function, arguments)
    return results


def _bound(op: Op, value: Value, array: np.ndarray, dims: Any) -> np.ndarray:
    """The array in the type that the binding gives it, which need not be the type of the dispatch's operand."""
    type = binding[1] if (binding := flow.binding_of(value.type)) else value.type
    return reinterpreted(op, array, shape_from(type, dims), type) if isinstance(type, TensorType) else array


@rule("flow.dispatch.tie_shape")
def tie_shape(interpreter: Interpreter, op: Op, source: np.ndarray, *dims: Any) -> Any:
    return _bound(op, op.source, source, dims)


@rule(flow.LOAD)
def load(interpreter: Interpreter, op: Op, source: np.ndarray, *rest: Any) -> Any:
    dynamic = iter(rest)
    part = extract_slice(interpreter, op, _bound(op, op.source, source, dynamic), *dynamic)
    return part.copy() if source.flags.writeable else part


@rule(flow.STORE)
def store(interpreter: Interpreter, op: Op, value: np.ndarray, target: np.ndarray, *rest: Any) -> None:
    dynamic = iter(rest)
    assign(op, window(op, _bound(op, op.target, require_writable(op, target), dynamic), dynamic), value)


@rule("flow.tensor.clone", "iree_tensor_ext.dispatch.workload.ordinal")
def clone(interpreter: Interpreter, op: Op, source: Any, *dims: Any) -> Any:
    return source.copy()


@rule("flow.tensor.reshape")
def reshape(interpreter: Interpreter, op: Op, source: np.ndarray, *dims: Any) -> Any:
    return reshaped(op, source, shape_from(op.type, dims[len(op.source_dims) :]))
