"""Turns what a watch saw into findings in the user's own text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from irnb.abi.dtypes import is_inexact
from irnb.dataflow import Dispatch, Node
from irnb.debug.inspection.build import Build
from irnb.debug.inspection.culprit import Culprit, replay
from irnb.debug.inspection.findings import Finding, of_culprit
from irnb.debug.inspection.statistics import statistics_of
from irnb.debug.inspection.watch import Watch
from irnb.ir import plural

if TYPE_CHECKING:
    from irnb.debug.inspection.run import DispatchRun, Run


class Diagnosis:
    """A run that was resumed is judged from the step `start` on."""

    def __init__(self, run: Run, build: Build, watch: Watch, start: int) -> None:
        self._run, self._build, self._watch, self._start = run, build, watch, start
        self._stages = [(build.loading, run.initializers)] * (not start) + [(watch, run.dispatches)]

    def _blame(self, culprit: Culprit, record: DispatchRun | None) -> Finding:
        return of_culprit(culprit, self._build.users_op(culprit.op, culprit.location), record)

    def first_fault(self) -> Finding | None:
        for watch, records in self._stages:
            if watch.culprit:
                return self._blame(watch.culprit[1], _holder(records, watch.culprit[0]))
        return None

    def first_zeros(self) -> Finding | None:
        if self._watch.collapse is None:
            return None
        step, position = self._watch.collapse
        op = self._build.users_op(self._watch.steps[step].site.producer(position))
        message = f"{op.name} gives only zeros, though its dispatch's inputs vary"
        return Finding("zeros", message, op, _holder(self._run.dispatches, step))

    def uninitialized_reads(self, results: Sequence[Any]) -> list[Finding]:
        found = []
        for watch, records in self._stages:
            for reader, step in watch.uninitialized.items():
                op = self._build.users_op(reader)
                message = f"{op.name} reads elements of a tensor.empty that nothing has written"
                found.append(Finding("uninitialized", message, op, _holder(records, step)))
        return [*found, *self._unwritten(results)]

    def _unwritten(self, results: Sequence[Any]) -> Iterator[Finding]:
        for number, result in enumerate(results):
            if (mask := self._watch.unwritten.mask(result)) is not None and mask.any():
                message = f"result {number} has {plural(int(mask.sum()), 'element')} that nothing has written"
                index = tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))
                end = self._build.source.regions[0].blocks[-1].terminator
                yield Finding("uninitialized", message, end, None, index, mask.shape)

    def made_of_infinities(self, results: Sequence[Any]) -> Finding | None:
        """Deliberate infinities may turn into NaN, as in a fully masked row. It is a fault if that reaches a result."""
        run, ignored = self._run, self._build.ignored
        if all(one.is_finite for step in self._watch.steps for one in step.outputs) and not run.nonfinite_inputs:
            return None
        shown = [statistics_of(x) for x in results if isinstance(x, np.ndarray) and is_inexact(x.dtype)]
        if all(one.could_be_mask for one in shown):
            return None
        tainted = [record for record in run.dispatches if any(one.nans for one in record.outputs)]
        reaching = self._reaching_results({one.node for one in tainted}) if any(one.nans for one in shown) else ()
        for record in (one for one in tainted if one.node in reaching and max(one.steps) >= self._start):
            operands = record.capture().operands
            steps = [(at, step) for at, step in record.steps.items() if any(one.nans for one in step.outputs)]
            for position, step in steps:
                if culprit := replay(step.site.function, operands[position], ignored, nans=True):
                    return self._blame(culprit, record)
            if not ignored and not run.nonfinite_inputs:
                site = steps[0][1].site
                op = self._build.users_op(site.producer(site.outputs[0].position))
                return Finding("op", f"{op.name} passes on a NaN that no op made, such as a constant's", op, record)
        return next(iter(run.nonfinite_inputs), None)

    def _reaching_results(self, tainted: set[Dispatch]) -> set[Node]:
        """The nodes from which a path leads to an output through none but these dispatches."""
        graph = self._build.lowered.graph
        reached, size = set(graph.outputs), 0
        while len(reached) > size:
            size = len(reached)
            for edge in reversed(graph.edges):
                if edge.target in reached and (edge.source in tainted or not isinstance(edge.source, Dispatch)):
                    reached.add(edge.source)
        return reached


def _holder(records: Sequence[DispatchRun], step: int | None) -> DispatchRun | None:
    return next((record for record in records if step in record.steps), None)
