"""The cf, scf and ub dialects. Branches between blocks are the interpreter's own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from irnb.dialects import cf, scf
from irnb.interp.arrays import assign, window
from irnb.interp.grid import first_where, only_where, per_lane, run_loops
from irnb.interp.interpreter import Interpreter
from irnb.interp.ownership import updated_in_loop
from irnb.interp.plans import Plan, plan_for, plan_of
from irnb.interp.rules import rule
from irnb.ir import Op, Value
from irnb.ir.types import dtype_of, index


@rule("cf.assert", on_grids=True)
def assert_(interpreter: Interpreter, op: Op, condition: Any) -> None:
    if condition is np.True_:
        return
    frame = interpreter.frame
    failing = ~condition if frame.active is None else ~condition & frame.active
    if not failing.any():
        return
    comparison = cf.comparison_behind(op)
    if comparison is None:
        raise cf.failure(op)
    operands = [frame.values.get(value) for value in comparison.operands]
    if reduction := op.condition.defined_by("vector.reduction"):
        lanes = frame.values.get(reduction.source, np.False_)
        failing = per_lane(failing, reduction.source.type) & ~lanes
    if any(operand is None for operand in operands):  # they were freed in an earlier block
        raise cf.failure(op)
    raise cf.failure(op, *first_where(failing, *operands))


def _merge(condition: Any, like: Sequence[Value], if_true: Sequence[Any], if_false: Sequence[Any]) -> list[Any]:
    triples = zip(like, if_true, if_false, strict=True)
    return [np.where(per_lane(condition, value.type), a, b) for value, a, b in triples]


@rule("scf.if", on_grids=True)
def if_(interpreter: Interpreter, op: Op, condition: Any) -> list[Any]:
    if not condition.ndim:
        return interpreter.run_region(op.regions[0 if condition else 1])
    outcomes = []
    for region, taken in zip(op.regions, (condition, ~condition), strict=True):
        with only_where(interpreter.frame, taken) as is_reached:
            if is_reached:
                outcomes.append(interpreter.run_region(region))
    return outcomes[0] if len(outcomes) == 1 else _merge(condition, op.results, *outcomes)


def _range(op: Op, lower: Any, upper: Any, step: Any) -> range:
    if step <= 0:
        raise op.error(f"its step must be positive, not {step}")
    return range(int(lower), int(upper), int(step))


def _as_compared(op: Op, bounds: Sequence[Any]) -> Sequence[Any]:
    return [bound.view(f"u{bound.itemsize}") for bound in bounds] if scf.is_unsigned(op) else bounds


def points(loops: Sequence[range]) -> Iterator[list[Any]]:
    """The counters of each iteration, in order. Unlike `itertools.product`, it does not list the ranges first."""
    if not loops:
        yield []
    elif all(loops):
        for counter in loops[0]:
            yield from ([np.int64(index.wrap(counter)), *inner] for inner in points(loops[1:]))


@rule("scf.for", on_grids=True)
def for_(interpreter: Interpreter, op: Op, lower: Any, upper: Any, step: Any, *inits: Any) -> list[Any]:
    plan, carried, dtype = interpreter.prepared(plan_of, op.body), list(inits), lower.dtype
    lower, upper, step = _as_compared(op, (lower, upper, step))
    for position in interpreter.prepared(updated_in_loop, op):
        carried[position] = carried[position].copy()
    if not (lower.ndim or upper.ndim or step.ndim):
        for counter in map(type(lower[()]), _range(op, lower, upper, step)):
            carried = interpreter.run_plan(plan, [counter if counter.dtype == dtype else counter.view(dtype), *carried])
        return carried
    with only_where(interpreter.frame, step <= 0) as is_stuck:
        if is_stuck:
            _range(op, *first_where(interpreter.frame.active, lower, upper, step))
    running = lower < upper
    while True:
        with only_where(interpreter.frame, running) as is_running:
            if not is_running:
                return carried
            carried = _merge(running, op.results, interpreter.run_plan(plan, [lower.view(dtype), *carried]), carried)
        running = running & (upper - lower > step)
        lower = lower + step


@rule("scf.while", on_grids=True)
def while_(interpreter: Interpreter, op: Op, *carried: Any) -> list[Any]:
    before, after = op.regions
    running, *results = interpreter.run_region(before, carried)
    while not running.ndim:
        if not running:
            return results
        running, *results = interpreter.run_region(before, interpreter.run_region(after, results))
    while True:
        with only_where(interpreter.frame, running) as is_running:
            if not is_running:
                return results
            again, *updated = interpreter.run_region(before, interpreter.run_region(after, results))
        running, results = running & again, _merge(running, op.results, updated, results)


@rule("scf.execute_region", "memref.alloca_scope")
def execute_region(interpreter: Interpreter, op: Op) -> list[Any]:
    return interpreter.run_region(op.regions[0])


@rule("scf.index_switch")
def index_switch(interpreter: Interpreter, op: Op, choice: Any) -> list[Any]:
    return interpreter.run_region(op.regions[op.cases.index(choice) + 1 if choice in op.cases else 0])


@rule("ub.poison", on_grids=True)
def poison(interpreter: Interpreter, op: Op) -> Any:
    return np.zeros(getattr(op.type, "shape", ()), dtype_of(op.type))[()]


@rule("scf.parallel", on_grids=True)
def parallel(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    rank = len(op.body.arguments)
    bounds, totals = _as_compared(op, operands[: 3 * rank]), list(operands[3 * rank :])
    loops = [_range(op, *bounds[loop::rank]) for loop in range(rank)]
    if not totals and not scf.is_unsigned(op):
        run_loops(interpreter, op.body, loops)
        return []
    for point in points(loops):
        terms = interpreter.run_region(op.regions[0], point)
        triples = zip(op.body.terminator.regions, totals, terms, strict=True)
        totals = [interpreter.run_region(region, [total, term])[0] for region, total, term in triples]
    return totals


def _plan_to_insertions(op: Op) -> Plan:
    return plan_for(op.body, op.body.ops[:-1], op.body.terminator.used_values())


@rule("scf.forall")
def forall(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    """Each iteration sees the shared tensors as they were at the start."""
    known: dict[Any, Any] = dict(zip(op.operands, operands, strict=True))
    loops = [_range(op, *(known.get(bound, bound) for bound in bounds)) for bounds in scf.forall_ranges(op)]
    if not op.outputs:
        run_loops(interpreter, op.body, loops)
        return []
    plan, initial = interpreter.prepared(_plan_to_insertions, op), [known[value] for value in op.outputs]
    results = {value: array.copy() for value, array in zip(op.body.arguments[len(loops) :], initial, strict=True)}
    for point in points(loops):
        known = dict(zip(plan.outputs, interpreter.run_plan(plan, [*point, *initial]), strict=True))
        for insertion in scf.insertions(op):
            source, _, *dynamic = (known[value] for value in insertion.operands)
            interpreter.execute(insertion, [source, results[insertion.dest], *dynamic])
    return list(results.values())


@rule("tensor.parallel_insert_slice")
def parallel_insert_slice(interpreter: Interpreter, op: Op, source: Any, result: np.ndarray, *dynamic: Any) -> None:
    assign(op, window(op, result, dynamic), source)
