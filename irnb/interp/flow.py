"""The flow dialect. Inside a dispatch, a binding is an array that stores write in place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from irnb.dialects import flow
from irnb.interp import grid
from irnb.interp.arith import constant
from irnb.interp.arrays import (
    allocate,
    assign,
    conforming,
    read_only,
    reinterpreted,
    require_writable,
    reshaped,
    shape_from,
    spell,
    window,
)
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.interp.tensor import extract_slice
from irnb.ir import Op, TensorType, Value, storage
from irnb.ir.types import dtype_of


@rule("flow.dispatch.region")
def region(interpreter: Interpreter, op: Op, *sizes: Any) -> list[Any]:
    return interpreter.run_region(op.regions[0])


@rule("flow.dispatch", "flow.dispatch.workgroups")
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
    function = flow.dispatched_function(op, interpreter.symbols) if op.name == "flow.dispatch" else op
    if len(arguments) != len(function.body.arguments):
        raise op.error(f"it passes {len(arguments)} values to a body that takes {len(function.body.arguments)}")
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


@rule(*flow.IDENTITIES)
def identity(interpreter: Interpreter, op: Op, source: Any, *dims: Any) -> Any:
    return conforming(op, source, op.type)


rule(*flow.CONSTANTS)(constant)


@rule("flow.tensor.load")
def load_element(interpreter: Interpreter, op: Op, source: np.ndarray, *rest: Any) -> Any:
    return grid.load(op, op.source, source, rest[len(op.source_dims) :], None)


@rule("flow.tensor.store")
def store_element(interpreter: Interpreter, op: Op, value: Any, target: np.ndarray, *rest: Any) -> Any:
    grid.store(op, op.target, target := target.copy(), rest[len(op.target_dims) :], value, None)
    return target


def _part(op: Op, whole: np.ndarray, starts: Any, lengths: Any) -> np.ndarray:
    if not all(0 <= start <= start + n <= size for start, n, size in zip(starts, lengths, whole.shape, strict=True)):
        raise op.error(f"sizes {spell(lengths)} from {spell(starts)} do not fit shape {spell(whole.shape)}")
    slices: Any = [slice(start, start + n) for start, n in zip(starts, lengths, strict=True)]
    return whole[(*slices, ...)]


@rule("flow.tensor.slice")
def slice_(interpreter: Interpreter, op: Op, source: np.ndarray, *rest: Any) -> Any:
    rest, rank = rest[len(op.source_dims) :], source.ndim
    return conforming(op, _part(op, source, rest[:rank], rest[rank : 2 * rank]), op.type)


@rule("flow.tensor.update")
def update(interpreter: Interpreter, op: Op, target: np.ndarray, *rest: Any) -> Any:
    *starts, source = rest[len(op.target_dims) :][: target.ndim + 1]
    _part(op, target := target.copy(), starts, source.shape)[...] = source
    return conforming(op, target, op.type)


@rule(*flow.BITCASTS)
def bitcast(interpreter: Interpreter, op: Op, source: np.ndarray, *dims: Any) -> Any:
    shape = source.shape if op.name == "tensor.bitcast" else shape_from(op.type, dims[len(op.source_dims) :])
    data, element = storage.pack(source, op.source.type), op.type.element
    bits = math.prod(shape) * (element.width if storage.is_packed(element) else dtype_of(element).itemsize * 8)
    if -(-bits // 8) != data.size:
        raise op.error(f"{data.size} bytes cannot be read as {spell(shape)} of {element}")
    return conforming(op, storage.unpack(data, element)[: math.prod(shape)].reshape(shape), op.type)


@rule("flow.tensor.trace")
def trace(interpreter: Interpreter, op: Op, *operands: Any) -> None:
    """It prints, as it does in IREE."""
    print(f"=== {op.key} ===", *operands[: len(op.values)], sep="\n")


@rule("iree_linalg_ext.custom_op")
def custom_op(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    results = interpreter.run_region(op.regions[0], operands)
    return [conforming(op, result, value.type) for result, value in zip(results, op.results, strict=True)]
