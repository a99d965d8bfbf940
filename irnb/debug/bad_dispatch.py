"""Finds the first dispatch that IREE computes wrongly.

irnb interprets the host code of IREE's own flow IR. At each dispatch it takes the tensors that IREE traced, recomputes
the outputs from those inputs, and goes on with IREE's, so that no error is carried from one dispatch to the next.
"""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from irnb.abi import Parameters, entry_points, with_weights
from irnb.abi.tracing import imported_type
from irnb.dataflow import Dispatch, Graph
from irnb.dataflow.picture import count_dispatches
from irnb.debug.counterparts import error_measure
from irnb.debug.jitter import UNDEFINED, Jittered, Noise
from irnb.debug.reproducers import Reproducer, export_dispatch
from irnb.debug.rounding import Agreement, Mismatch, Reference
from irnb.debug.showing import Finding
from irnb.debug.subjects import Subject, first_message
from irnb.debug.trace_logs import RESOLUTION, read_trace_log
from irnb.dialects.util import GLOBALS
from irnb.external.iree import RESULTS, Buffer, Iree, Recording, has_irees_dispatches, trace_key, traced
from irnb.interp.support import initializers
from irnb.ir import (
    Block,
    Error,
    IntegerType,
    Location,
    Module,
    Op,
    Region,
    SymbolTable,
    TensorType,
    Value,
    plural,
)
from irnb.ir.progress import Progress, report

Status = Literal["agrees", "differs", "wrong input", "stopped", "cannot run"]
_UNWRITTEN = 0x5A  # each byte of an empty tensor, so that what the host never wrote is not compared

# These change only the layout, which IREE undoes for a trace and notes after its key.
_ENCODINGS = ("flow.tensor.encode", "iree_encoding.set_encoding", "iree_encoding.unset_encoding")
_DEMOTED = "IREE computes in a narrower type than the module's. --iree-input-demote-f64-to-f32=false keeps f64."
_FIND_THE_PASS = "To find the pass, call irnb.find_bad_pass on irnb.run_tool('iree-compile', module, flags)."


@dataclass(eq=False, repr=False)
class DispatchCheck:
    """One run of one of IREE's dispatches. `operands` and `outputs` are IREE's, and `error` is relative to irnb's."""

    dispatch: Dispatch
    status: Status
    operands: list[Any]
    outputs: list[np.ndarray] = field(default_factory=list)
    error: float = 0
    mismatch: Mismatch | None = None
    reason: str = ""
    flags: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.dispatch.name

    @property
    def line(self) -> int | None:
        """That of its main op, in the user's text."""
        return self.dispatch.line or next(iter(self.lines), None)

    @property
    def lines(self) -> list[int]:
        return self.dispatch.lines

    @property
    def locations(self) -> list[Location]:
        return self.dispatch.locations

    @property
    def inputs(self) -> list[Any]:
        """Its arguments: tensors and scalars."""
        assert self.dispatch.op
        known = dict(zip(self.dispatch.op.operands, self.operands, strict=True))
        return [known[value] for value in self.dispatch.op.arguments]

    def export(self, folder: str | os.PathLike[str]) -> Reproducer:
        """Writes it as a program of its own, with IREE's inputs and the right outputs."""
        assert self.dispatch.op
        return export_dispatch(self.dispatch.op, self.operands, folder, self.flags)

    def __repr__(self) -> str:
        return f"<irnb.DispatchCheck {self.name}: {self.status}>"


@dataclass(eq=False, repr=False)
class BadDispatch(Finding):
    """`checks` are in the order of execution. `mismatch` is the culprit's, or else that of the program's results."""

    checks: list[DispatchCheck]
    mismatch: Mismatch | None
    finding: str  # a fault that is in no dispatch
    notes: list[str]
    _graph: Graph

    def __bool__(self) -> bool:
        return bool(self.culprit or self.finding)

    @property
    def culprits(self) -> list[DispatchCheck]:
        """Each was given IREE's own inputs, so each is wrong on its own account."""
        return [check for check in self.checks if check.status not in ("agrees", "cannot run")]

    @property
    def culprit(self) -> DispatchCheck | None:
        return next(iter(self.culprits), None)

    @property
    def not_run(self) -> list[DispatchCheck]:
        return [check for check in self.checks if check.status == "cannot run"]

    @cached_property
    def graph(self) -> Graph:
        """IREE's dispatches, with the measure `error`."""
        errors, last = defaultdict[Dispatch, float](float), {check.dispatch: check for check in self.checks}
        for check in self.checks:
            if check.status != "cannot run":
                errors[check.dispatch] = max(errors[check.dispatch], check.error)
        last |= {check.dispatch: check for check in reversed(self.culprits)}
        self._graph.measures["error"] = error_measure(errors, "IREE's relative error, on its own inputs")
        self._graph.tensors = lambda dispatch: _tensors(last[dispatch]) if dispatch in last else {}
        return self._graph

    @property
    def dispatch(self) -> Dispatch | None:
        """The culprit's node in `graph`."""
        return self.culprit.dispatch if self.culprit else None

    @property
    def headline(self) -> str:
        if culprit := self.culprit:
            where = culprit.name + (f", from line {culprit.line}" if culprit.line else "")
            return {
                "differs": f"IREE computes a wrong result in {where}.",
                "wrong input": f"IREE hands a wrong input to {where}, so the fault is in its copies or allocation.",
                "stopped": f"IREE stopped in {where}.",
            }[culprit.status]
        if self.finding:
            return self.finding
        count = len(self.checks) - len(self.not_run)
        unchecked = f" irnb cannot run {len(self.not_run)} more." if self.not_run else ""
        return f"IREE agrees with irnb on {count_dispatches(count)}.{unchecked}"

    @property
    def details(self) -> list[str]:
        cause = self.culprit.reason if self.culprit else str(self.mismatch or "")
        return [text for text in (cause, *self.notes) if text]


def _tensors(check: DispatchCheck) -> dict[str, Any]:
    inputs = {f"input {n}": value for n, value in enumerate(check.inputs) if isinstance(value, np.ndarray)}
    return inputs | {f"output {n}": value for n, value in enumerate(check.outputs)}


def find_bad_dispatch(
    module: Module,
    /,
    *arguments: Any,
    flags: Sequence[str] = (),
    log: str | os.PathLike[str] | None = None,
    device: str | None = None,
    timeout: float | None = 600,
    entry: str | None = None,
    parameters: Any = None,
    random_weights: bool | int = False,
    **named: Any,
) -> BadDispatch:
    """Runs a module in IREE, recomputes each dispatch from IREE's inputs, and names the first that is wrong.

    `flags` are for `iree-compile`, and `device` is as for `iree-run-module`. Each process has `timeout` seconds.
    With a `log` of `--iree-flow-trace-dispatch-tensors`, nothing is run in IREE. The rest is as for `irnb.compile`.
    """
    if not isinstance(module, Module):
        raise Error(f"irnb.find_bad_dispatch takes a Module, not a value of type {type(module).__name__}")
    if not isinstance(flags, list | tuple) or not all(isinstance(flag, str) for flag in flags):
        raise Error('irnb.find_bad_dispatch takes its flags as a list of str, such as ["--iree-opt-level=O3"]')
    if not isinstance(log, str | os.PathLike | None):
        raise Error(f"log must be a file's path, not a value of type {type(log).__name__}")
    if not isinstance(device, str | None):
        raise Error(f"device must be a str, such as 'local-sync', not {device!r}")
    if not (timeout is None or (isinstance(timeout, int | float) and timeout > 0)):
        raise Error(f"timeout must be a number of seconds above 0, or None, not {timeout!r}")
    weights = Parameters(parameters)
    source = Subject(with_weights(module, weights, random_weights), entry, weights).given(arguments, named)
    recording = None if log is None else read_trace_log(log)
    if recording and source.notes:
        raise Error(f"a log holds no sizes or scalars, so give the inputs of the run that wrote it: {source.signature}")
    with ExitStack() as stack:
        stack.callback(report, None)
        if recording and has_irees_dispatches(source.module):
            return _judge(source, source, recording, flags, is_log=True)
        iree = stack.enter_context(closing(Iree(flags, timeout)))
        report(Progress("IREE is forming dispatches"))
        lowered = Subject(iree.to_flow(source.module), source.function.sym_name, weights).like(source)
        report(Progress("IREE is compiling and running"))
        return _judge(source, lowered, recording or _record(iree, lowered, device), flags, is_log=bool(recording))


def _record(iree: Iree, subject: Subject, device: str | None) -> Recording:
    table, bound = SymbolTable(), subject.bound()
    types = [_passed_as(*pair, table) for pair in zip(subject.function.body.arguments, bound, strict=True)]
    shown = [number for number, value in enumerate(bound) if value is not None]
    arguments, written = list(zip(bound, types, strict=True)), [shown[number] for number in subject.written]
    return iree.run(subject.module, subject.function.sym_name, arguments, written, subject.parameters, device)


def _passed_as(argument: Value, given: Any, table: SymbolTable) -> TensorType | None:
    """None for a scalar or a fence. A buffer that is never imported may have any type."""
    if not isinstance(given, np.ndarray):
        return None
    types = (type for type in reversed(imported_type(argument, table)) if isinstance(type, TensorType))
    return next(types, TensorType(given.shape, IntegerType(f"i{8 * given.itemsize}", 8 * given.itemsize)))


def _judge(source: Subject, lowered: Subject, recording: Recording, flags: Sequence[str], is_log: bool) -> BadDispatch:
    graph = Graph.of(lowered.module, [entry_points(lowered.module).get(lowered.function.sym_name, lowered.function)])
    run = _Run(graph, recording, flags, is_log)
    outcome, notes = None, list(source.notes)
    try:
        outcome = lowered.run(_Follower(lowered, run))
    except _Ended as end:
        if not run.checks:
            raise Error(recording.failure or str(end)) from None
        notes.append(str(end))
    result = BadDispatch(run.checks, None, "", notes, graph)
    if result.culprit:
        result.mismatch = result.culprit.mismatch
    elif recording.failure:
        result.finding, result.notes = "IREE stopped outside any dispatch.", [recording.failure]
    elif outcome is not None:
        _check_outcome(result, source, lowered, outcome, run)
    if outcome is not None and is_log and (left := sum(map(len, run.pending.values()))):
        notes.append(f"The log has {plural(left, 'more record')} than one call prints. They were not checked.")
    return result


def _check_outcome(
    result: BadDispatch, source: Subject, lowered: Subject, outcome: list[np.ndarray], run: _Run
) -> None:
    """With each dispatch right, a fault may still lie after the last of them, or in the passes that formed them."""
    if run.pending[RESULTS]:
        returned = [_returned(one, ours) for one, ours in zip(run.pending[RESULTS].pop(), outcome, strict=True)]
        result.mismatch = Reference(outcome, lowered.names(len(outcome))).compare(returned).mismatch
        outcome = returned
        if result.mismatch:
            result.finding = "IREE computes each dispatch rightly, but returns something else."
            return
    if has_irees_dispatches(source.module):
        return
    try:
        source.require_runnable()
        reference = source.reference(lowered if source.is_wider_than(lowered) else None, run.resolution)
    except Error as error:
        result.notes.append(
            f"irnb cannot run the module as given, so only its dispatches were checked: {first_message(error)}"
        )
        return
    if mismatch := reference.compare(outcome).mismatch:
        result.mismatch = mismatch
        result.finding = "IREE computes each dispatch rightly, but its results are not those of the module as given."
        result.notes.append(_DEMOTED if source.is_wider_than(lowered) else _FIND_THE_PASS)
        if result.not_run:
            result.finding = "IREE's results are wrong. The fault may be in a dispatch that irnb cannot run."


def _returned(value: Any, like: np.ndarray) -> np.ndarray:
    if not isinstance(value, Buffer):
        return np.array(value).astype(like.dtype)
    with suppress(ValueError):
        return _without_unwritten(like, value.data.view(like.dtype).reshape(value.shape))
    return like  # several elements to a byte, which the last dispatch's check has covered


class _Ended(Exception):
    """IREE traced nothing further."""


class _Run:
    """What IREE traced, and what has been checked of it. Names repeat, so those that are alike go by their order."""

    def __init__(self, graph: Graph, recording: Recording, flags: Sequence[str], is_log: bool) -> None:
        self.nodes = {node.op: node for node in graph.nodes if isinstance(node, Dispatch)}
        self.failure, self.flags, self.resolution = recording.failure, flags, RESOLUTION * is_log
        self.checks: list[DispatchCheck] = []
        self.total = len(recording.records) // 2
        self.pending: dict[str, deque[list[Any]]] = defaultdict(deque)
        for key, tensors in recording.records:
            if tensors or key == RESULTS:
                self.pending[key.partition(" with {")[0]].append(tensors)

    def take(self, op: Op, side: str, values: Sequence[Value]) -> list[np.ndarray] | None:
        """The next tensors that IREE traced on one side of a dispatch, if it got so far."""
        if not values:
            return []
        key = trace_key(op, side)
        if not self.pending[key]:
            if others := [other for other, left in self.pending.items() if left and other != RESULTS]:
                raise Error(
                    f"IREE traced '{others[0]}' but not '{key}', so this is another compilation's log; "
                    "give the flags that it was compiled with, or the IR that --compile-to=flow prints with them"
                )
            return None
        tensors = self.pending[key].popleft()[: len(values)]
        is_last = not any(self.pending.values())
        try:
            if len(tensors) < len(values) or not all(
                v.type.admits(t.shape) for v, t in zip(values, tensors, strict=True)
            ):
                wanted = ", ".join(value.type.text for value in values)
                raise Error(f"'{key}' should have {wanted}; is this the log of this module, with these flags?")
            return [tensor.read(value.type) for value, tensor in zip(values, tensors, strict=True)]
        except Error:
            if is_last and self.checks:  # the log was cut short
                return None
            raise


class _Follower(Jittered):
    def __init__(self, subject: Subject, run: _Run) -> None:
        self._run, self._is_inside = run, False
        # The interpreter would refuse initializers with a dispatch that it cannot run, and those are only passed over.
        declarations = Block()
        for op in (op for op in subject.module.op.body.ops if op.name in GLOBALS):
            declarations.insert(op.clone())
        super().__init__(Module(Op("builtin.module", regions=[Region(declarations)])), subject.parameters)
        for initializer in initializers(subject.module):
            self.call(initializer, [])

    def execute(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        if op.name in _ENCODINGS:
            return [operands[0]]
        if self._is_inside:
            return super().execute(op, operands)
        if op.name == "flow.dispatch":
            return self._follow(op, operands)
        results = super().execute(op, operands)
        return [np.broadcast_to(_unwritten(results[0].dtype), results[0].shape)] if op.name in UNDEFINED else results

    def _follow(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        run = self._run
        report(Progress("Checking dispatches", len(run.checks), run.total))
        known, tensors = dict(zip(op.operands, operands, strict=True)), traced(op.arguments)
        if (inputs := run.take(op, "inputs", tensors)) is None:
            raise _Ended(f"IREE traced nothing from {run.nodes[op].name} on, so the rest was not checked.")
        ours, theirs = [known[value] for value in tensors], known | dict(zip(tensors, inputs, strict=True))
        check = DispatchCheck(run.nodes[op], "agrees", [theirs[value] for value in op.operands], flags=run.flags)
        if (outputs := run.take(op, "outputs", traced(op.results))) is None:
            if run.failure:
                check.status, check.reason, check.error = "stopped", run.failure, 1
                run.checks.append(check)
            raise _Ended("" if run.failure else f"The log ends in {check.name}, so the rest was not checked.")
        check.outputs = outputs
        run.checks.append(check)
        names = [f"input {op.arguments.index(value)}" for value in tensors]
        handed = Reference(ours, names, resolution=run.resolution).compare([*map(_without_unwritten, ours, inputs)])
        if handed.mismatch and run.resolution and len(run.checks) == 1:
            raise Error(f"the log is of other inputs or weights: in {check.name}, {handed.mismatch}")
        try:
            agreement = handed if handed.mismatch else self._recomputed(op, check)
        except Error as error:
            check.status, check.reason = "cannot run", first_message(error)
            return outputs
        check.error, check.mismatch = agreement.error, agreement.mismatch
        if check.mismatch:
            check.status, check.reason = "wrong input" if handed.mismatch else "differs", str(check.mismatch)
        return outputs

    def _recomputed(self, op: Op, check: DispatchCheck) -> Agreement:
        resolution = self._run.resolution

        def results(noise: Noise | None) -> list[Any]:
            operands = check.operands
            if noise and resolution:  # six digits tell any narrower float exactly
                operands = [
                    noise.moved(one, lambda x: resolution * np.abs(x)) if one.ndim and one.itemsize > 2 else one
                    for one in operands
                ]
            self._is_inside, self.noise = True, noise
            try:
                return self.execute(op, operands)
            finally:
                self._is_inside, self.noise = False, None

        plain = results(None)
        names = [f"output {number}" for number in range(len(plain))]
        return Reference(plain, names, lambda run: (plain, results(Noise(run))), resolution).compare(check.outputs)


def _unwritten(dtype: np.dtype) -> Any:
    return np.full(dtype.itemsize, _UNWRITTEN, np.uint8).view(dtype)[0]


def _without_unwritten(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    if ours.shape != theirs.shape or np.array_equal(ours, theirs):
        return theirs
    return np.where(ours == _unwritten(ours.dtype), ours, theirs)
