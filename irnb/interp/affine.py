"""The affine dialect's loops, accesses and linearised indices, and the index dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irnb.dialects import affine, index
from irnb.dialects.elementwise import evaluate, scalar_op
from irnb.interp import grid, memref, vector
from irnb.interp.control import points
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.ir import AffineMap, Op, Value
from irnb.ir.attributes import make_constant
from irnb.ir.types import dtype_of, i64


def _as_arith(op: Op) -> Op:
    operands = [Value(value.type) for value in op.operands]
    return Op(index.OPS[op.name], operands, [op.type], index.arith_attributes(op), location=op.location)


@rule(*index.OPS, on_grids=True)
def index_op(interpreter: Interpreter, op: Op, *operands: Any) -> Any:
    return interpreter.execute(interpreter.prepared(_as_arith, op), operands)


def _apply(op: Op, map: AffineMap, operands: Sequence[Any]) -> list[Any]:
    numbers = [int(operand) for operand in operands]
    try:
        results = map.evaluate(numbers[: map.dim_count], numbers[map.dim_count :])
    except ZeroDivisionError:
        raise op.error(f"division by zero in {map}") from None
    return [np.int64(make_constant(result, i64)) for result in results]


def _counters(interpreter: Interpreter, op: Op, operands: Sequence[Any]) -> list[range]:
    known = dict(zip(op.operands, operands, strict=True))

    def results(bound: affine.Bound) -> list[Any]:
        return _apply(op, bound[0], [known[value] for value in bound[1]])

    loops = interpreter.prepared(affine.ranges, op)
    return [range(max(results(lower)), min(results(upper)), step) for lower, upper, step in loops]


@rule("affine.for")
def for_(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    carried = list(operands[len(operands) - len(op.results) :])
    for point in points(_counters(interpreter, op, operands)):
        carried = interpreter.run_region(op.regions[0], [*point, *carried])
    return carried


@rule("affine.parallel")
def parallel(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    pairs = zip(op.attributes.get("reductions", ()), op.results, strict=True)
    combiners = [scalar_op(affine.combiner(kind), result.type) for kind, result in pairs]
    totals = [np.array(affine.identity(one.name, one.type)).astype(dtype_of(one.type))[()] for one in combiners]
    for point in points(_counters(interpreter, op, operands)):
        terms = interpreter.run_region(op.regions[0], point)
        totals = [evaluate(*parts) for parts in zip(combiners, totals, terms, strict=True)]
    return totals


@rule("affine.if")
def if_(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    map, equalities = interpreter.prepared(affine.constraints, op)
    pairs = zip(_apply(op, map, operands), equalities, strict=True)
    holds = all(value == 0 if is_equality else value >= 0 for value, is_equality in pairs)
    return interpreter.run_region(op.regions[0 if holds else 1])


@rule("affine.load", "affine.vector_load")
def load(interpreter: Interpreter, op: Op, base: np.ndarray, *operands: Any) -> Any:
    indices = _apply(op, op.map, operands)
    if op.name == "affine.vector_load":
        return vector.load(interpreter, op, base, *indices)
    return grid.load(op, op.base, base, indices, None)


@rule("affine.store", "affine.vector_store")
def store(interpreter: Interpreter, op: Op, value: Any, base: np.ndarray, *operands: Any) -> None:
    write = memref.store if op.name == "affine.store" else vector.store
    write(interpreter, op, value, base, *_apply(op, op.map, operands))


def _basis(op: Op, operands: Sequence[Any]) -> list[Any]:
    known = dict(zip(op.operands, operands, strict=True))
    return [known[size] if isinstance(size, Value) else np.int64(size) for size in affine.basis(op)]


@rule("affine.linearize_index", on_grids=True)
def linearize(interpreter: Interpreter, op: Op, *operands: Any) -> Any:
    total = operands[0]
    for part, size in zip(operands[1:], _basis(op, operands), strict=False):
        total = total * size + part
    return total


@rule("affine.delinearize_index", on_grids=True)
def delinearize(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    rest, parts, active = operands[0], [], interpreter.frame.active
    for size in reversed(_basis(op, operands)):
        if np.any(size == 0 if active is None else (size == 0) & active):
            raise op.error("division by zero: a size in its basis is 0")
        rest, part = np.divmod(rest, size)
        parts.append(part)
    return [rest, *reversed(parts)]
