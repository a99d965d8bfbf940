"""The loop that runs ops."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from irnb.abi import Parameters, initial_globals
from irnb.dialects import cf
from irnb.interp.plans import Plan, plan_of
from irnb.interp.rules import RULES, find_rule
from irnb.interp.support import initializers, require_runnable
from irnb.ir import Block, Error, Module, Op, Region, SymbolTable, Value

_Key = TypeVar("_Key", bound=Hashable)
_T = TypeVar("_T")


class Frame:
    """One call's live values, and the grid that its ops are being evaluated over, if any (see `grid`)."""

    __slots__ = ("active", "caller", "grid", "loop_indices", "values")

    def __init__(self, caller: Frame | None, values: dict[Value, Any]) -> None:
        self.caller = caller
        self.values = values
        self.grid: tuple[int, ...] = ()  # the shape of the box being run
        self.active: Any = None  # which points take the branch being run; None is all
        self.loop_indices: Sequence[Any] = ()  # of the linalg op being run


class _Thread(threading.local):
    frame: Any = None


class Interpreter:
    """Runs the functions of a module, which must not change meanwhile. Several threads may call it at once."""

    @property
    def sees_each_rounding(self) -> bool:
        """Whether float sums must go through `execute` term by term, and not to NumPy whole."""
        return False

    def __init__(self, module: Module, parameters: Parameters | None = None) -> None:
        self.module = module
        self.symbols = SymbolTable()
        self.globals = initial_globals(module, parameters or Parameters())
        self._thread = _Thread()
        self._prepared: dict[tuple[Any, Any], Any] = {}
        require_runnable(initializers(module))
        for initializer in initializers(module):
            self.call(initializer, [])

    @property
    def frame(self) -> Frame:
        return self._thread.frame

    def call(self, function: Op, arguments: Sequence[Any]) -> list[Any]:
        """The results of a function, for values such as `Signature.bind` gives. They may be views of anything."""
        return self._in_frame({}, self.run_region, function.regions[0], arguments)

    def evaluate(self, wanted: Sequence[Value], known: Mapping[Value, Any]) -> list[Any]:
        """Computes some values from others, such as a block's arguments, running only the ops that lie between."""
        plan = self.prepared(_plan_between, (tuple(wanted), tuple(known)))
        return self._in_frame(dict(known), self.run_plan, plan, ())

    def execute(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        """The results of one op. Every op but a terminator comes through here."""
        results = (RULES.get(op.name) or find_rule(op))(self, op, *operands)
        return results if type(results) is list else [results] if op.results else []

    def run_region(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        """Runs a region of the op being executed, and gives the operands of the terminator that leaves it."""
        if not region.blocks:
            return []
        block = region.blocks[0]
        while True:
            outputs = self.run_plan(self.prepared(plan_of, block), arguments)
            if block.last and block.last.name == "ub.unreachable":
                raise block.last.error("it was reached")
            if block.last is None or not block.last.successors:
                return outputs
            block, arguments = _branch(block.last, outputs)

    def run_plan(self, plan: Plan, arguments: Sequence[Any]) -> list[Any]:
        values, execute = self._thread.frame.values, self.execute
        values.update(zip(plan.arguments, arguments, strict=True))
        try:
            for op, dead in plan.steps:
                values.update(zip(op.results, execute(op, [values[value] for value in op.operands]), strict=True))
                for value in dead:
                    del values[value]
        except MemoryError as error:
            raise op.error(f"there is not enough memory ({error})") from None
        except Error as error:
            if error.location is None and op.location is not None:
                raise op.error(error.message) from None
            raise
        outputs = [values[value] for value in plan.outputs]
        for value in plan.leftovers:
            del values[value]
        return outputs

    def prepared(self, analysis: Callable[[_Key], _T], subject: _Key) -> _T:
        """`analysis(subject)`, worked out once."""
        try:
            return self._prepared[analysis, subject]
        except KeyError:
            pass
        return self._prepared.setdefault((analysis, subject), analysis(subject))

    def _in_frame(self, values: dict[Value, Any], run: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
        thread = self._thread
        caller = thread.frame
        thread.frame = Frame(caller, values)
        try:
            with np.errstate(all="ignore"):
                return run(*arguments)
        finally:
            thread.frame = caller


def _branch(op: Op, operands: list[Any]) -> tuple[Block, list[Any]]:
    taken = int(op.name == "cf.cond_br" and not operands[0])
    if op.name == "cf.switch":
        cases = [op.flag.type.wrap(case) for case in cf.case_values(op)]
        taken = cases.index(operands[0]) + 1 if operands[0] in cases else 0
    (block, values), known = cf.targets(op)[taken], dict(zip(op.operands, operands, strict=True))
    return block, [known[value] for value in values]


def _plan_between(ends: tuple[Sequence[Value], Sequence[Value]]) -> Plan:
    wanted, known = ends[0], set(ends[1])
    steps: list[tuple[Op, list[Value]]] = []
    pending = list(wanted)
    while pending:
        value = pending[-1]
        if value in known:
            pending.pop()
            continue
        assert value.op is not None, f"{value} is a block's argument, so it must be given"
        if missing := [operand for operand in value.op.used_values() if operand not in known]:
            pending += missing
        else:
            steps.append((value.op, []))
            known.update(value.op.results)
    return Plan((), steps, wanted, [])
