"""The cf and scf dialects. Branches between blocks are the interpreter's own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irnb.dialects import cf
from irnb.interp.arrays import mixed_values
from irnb.interp.grid import first_where, only_where, per_lane, run_loops
from irnb.interp.interpreter import Interpreter
from irnb.interp.ownership import updated_in_loop
from irnb.interp.plans import plan_of
from irnb.interp.rules import rule
from irnb.ir import Op, Value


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
    return range(lower, upper, step)


@rule("scf.for", on_grids=True)
def for_(interpreter: Interpreter, op: Op, lower: Any, upper: Any, step: Any, *inits: Any) -> list[Any]:
    plan, carried = interpreter.prepared(plan_of, op.body), list(inits)
    for position in interpreter.prepared(updated_in_loop, op):
        carried[position] = carried[position].copy()
    if not (lower.ndim or upper.ndim or step.ndim):
        for counter in map(type(lower[()]), _range(op, lower, upper, step)):
            carried = interpreter.run_plan(plan, [counter, *carried])
        return carried
    with only_where(interpreter.frame, step <= 0) as is_stuck:
        if is_stuck:
            _range(op, *first_where(interpreter.frame.active, lower, upper, step))
    running = lower < upper
    while True:
        with only_where(interpreter.frame, running) as is_running:
            if not is_running:
                return carried
            carried = _merge(running, op.results, interpreter.run_plan(plan, [lower, *carried]), carried)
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


@rule("scf.parallel", on_grids=True)
def parallel(interpreter: Interpreter, op: Op, *bounds: Any) -> None:
    rank = len(bounds) // 3
    run_loops(interpreter, op.body, [_range(op, *bounds[loop::rank]) for loop in range(rank)])


@rule("scf.forall")
def forall(interpreter: Interpreter, op: Op, *dynamic: Any) -> None:
    (counts,) = mixed_values(op, dynamic, "upper")
    run_loops(interpreter, op.body, [range(count) for count in counts])
