"""The run that users hold."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from irnb.dataflow import Dispatch, Graph
from irnb.dataflow.measures import duration
from irnb.debug.inspection import findings, report
from irnb.debug.inspection.breaks import Break, Capture, Pause
from irnb.debug.inspection.build import Build, Input, build_of, examine
from irnb.debug.inspection.diagnosis import Diagnosis
from irnb.debug.inspection.findings import Finding
from irnb.debug.inspection.health import Health
from irnb.debug.inspection.host import Edits, Observer
from irnb.debug.inspection.precision import Comparison, Precision
from irnb.debug.inspection.sites import outer_ports
from irnb.debug.inspection.statistics import Statistics, statistics_of
from irnb.debug.inspection.watch import Step
from irnb.ir import Error, Module, TensorType, plural

if TYPE_CHECKING:
    from irnb.debug.reproducers import Reproducer


def inspect(
    module: Module,
    arguments: Sequence[Any],
    named: Mapping[str, Any],
    entry: str | None,
    parameters: Any,
    random_weights: bool | int,
    ignore: Iterable[int],
) -> Run:
    lines = list(ignore) if isinstance(ignore, Iterable) else [ignore]
    if not all(isinstance(line, int | np.integer) for line in lines):
        raise Error(f"'ignore' takes line numbers, such as [17], not {ignore!r}")
    build = build_of(module, entry, parameters, random_weights, frozenset(lines))
    return Run(build, build.signature.bind(build.signature.in_order(arguments, named)))


class DispatchRun:
    """One execution of a dispatch. `number` is its place in `run.dispatches`, or None if it ran at load time."""

    def __init__(self, run: Run, number: int | None, node: Dispatch, steps: dict[int, Step]) -> None:
        self._run, self.number, self.node, self.steps = run, number, node, steps

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def lines(self) -> list[int]:
        return self.node.lines

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps.values())

    @cached_property
    def outputs(self) -> list[Statistics]:
        shown = outer_ports([step.site for step in self.steps.values()])[1]
        pairs = (pair for step in self.steps.values() for pair in zip(step.site.outputs, step.outputs, strict=True))
        return [statistics for port, statistics in pairs if port in shown]

    @property
    def operands(self) -> dict[str, np.ndarray]:
        """The tensors that it took, by their names in the IR. They are recomputed unless the run still has them."""
        return self._run.capture(self).inputs

    @property
    def results(self) -> dict[str, np.ndarray]:
        return self._run.capture(self).outputs

    def export(self, folder: str | os.PathLike[str]) -> Reproducer:
        """Writes it as a program of its own, with these inputs, the expected outputs and IREE's command lines."""
        from irnb.debug.reproducers import export_dispatch

        capture, site = self._run.capture(self), next(iter(self.steps.values())).site
        call = self.node.op if len(self.steps) > 1 else site.call
        if len(self.steps) > 1 or call is None:
            raise Error(f"irnb runs {self.name} as several kernels; export it from irnb.find_bad_dispatch")
        given = capture.operands[min(self.steps)]
        known = dict(zip(call.arguments, given, strict=False))
        for dims, ports in ((call.argument_dims, site.inputs), (call.result_dims, site.outputs)):
            typed = (port for port in ports if isinstance(port.value.type, TensorType))
            sizes = [given[port.position].shape[dim] for port in typed for dim in port.value.type.dynamic_dims]
            known = dict(zip(dims, map(np.int64, sizes), strict=True)) | known
        return export_dispatch(call, [known.get(v, np.int64(v.constant or 1)) for v in call.operands], folder)

    def __repr__(self) -> str:
        return f"<irnb.DispatchRun {self.name}, {duration(self.seconds)}: {'; '.join(map(str, self.outputs))}>"


class Run:
    """What one call did. Tensors are recomputed on request, and the latest `memory_budget` bytes of them are kept."""

    memory_budget = 512 << 20

    def __init__(self, build: Build, bound: Sequence[Any], edits: Edits | None = None) -> None:
        self._build, self._edits, self.signature = build, edits or {}, build.signature
        self._captures: OrderedDict[DispatchRun, Capture] = OrderedDict()
        slots = iter(build.signature.arguments)
        self._slots: list[Any] = [value if value is None else next(slots) for value in bound]
        self._arguments = self._with_copies(bound)
        self._given = [statistics_of(np.asarray(x)) if x is not None else None for x in bound]
        inputs = list(self._examine_inputs())
        alarming = [one for one in inputs if not one.statistics.could_be_mask]
        start = max(self._edits, default=-1) + 1
        watch = build.watch(start)
        watch.seeks_culprit = not alarming and (bool(self._edits) or build.loading.culprit is None)
        results = build.play(self._with_copies(bound, True) if self._edits else bound, watch, self._edits) or []
        self.results = build.signature.wrap(results)
        self.initializers, self.dispatches = self._records(build.loading.steps, True), self._records(watch.steps, False)
        self.nonfinite_inputs = [findings.of_input(one, build.users_op(one.op)) for one in inputs]
        diagnosis = Diagnosis(self, build, watch, start)
        self.uninitialized_reads = diagnosis.uninitialized_reads(results)
        self.first_zeros = diagnosis.first_zeros()
        self.first_nonfinite = (
            self.nonfinite_inputs[inputs.index(alarming[0])]
            if alarming
            else diagnosis.first_fault() or diagnosis.made_of_infinities([*results, *self._written(bound)])
        )

    def _with_copies(self, bound: Sequence[Any], of_all: bool = False) -> list[Any]:
        """Of the arguments that a call writes, or of all."""
        pairs = zip(self._slots, bound, strict=True)
        return [x.copy() if isinstance(x, np.ndarray) and (of_all or slot.is_mutated) else x for slot, x in pairs]

    def _written(self, bound: Sequence[Any]) -> list[Any]:
        return [x for slot, x in zip(self._slots, bound, strict=True) if slot and slot.is_mutated]

    def _examine_inputs(self) -> Iterator[Input]:
        source = self._build.source
        if self._edits:
            for name, value in self._edits[max(self._edits)].items():
                yield from examine("edit", name, source, value)
            return
        for slot, value, statistics in zip(self._slots, self._arguments, self._given, strict=True):
            yield from examine("argument", f"%{slot.name}", source, value, statistics) if slot else ()
        yield from self._build.bad_weights

    def _records(self, steps: Sequence[Step], at_load: bool) -> list[DispatchRun]:
        records: list[DispatchRun] = []
        for position, step in enumerate(steps):
            if node := step.site.node:
                if step.site.is_first or not records or records[-1].node is not node:
                    records.append(DispatchRun(self, None if at_load else len(records), node, {}))
                records[-1].steps[position] = step
        return records

    @property
    def findings(self) -> list[Finding]:
        """All that is wrong. It is empty for a healthy run."""
        return [one for one in (self.first_nonfinite, self.first_zeros, *self.uninitialized_reads) if one]

    def again(self, /, *arguments: Any, **named: Any) -> Run:
        """Inspects a call with other arguments, without compiling or loading again."""
        return Run(self._build, self.signature.bind(self.signature.in_order(arguments, named)))

    def __getitem__(self, which: int | str) -> DispatchRun:
        """A dispatch by its number, or the first with a name, which may be cut short as `dispatch_3`."""
        if isinstance(which, int | np.integer) and -len(self.dispatches) <= which < len(self.dispatches):
            return self.dispatches[which]
        if isinstance(which, str):
            for record in self.dispatches:
                if f"_{which.removeprefix('@')}_" in f"_{record.name}_":
                    return record
        known = f"; the first is {self.dispatches[0].name}" if self.dispatches else ""
        raise Error(f"there is no dispatch {which!r} among this run's {len(self.dispatches)}{known}")

    def __iter__(self) -> Iterator[DispatchRun]:
        return iter(self.dispatches)

    def _require_same_arguments(self) -> None:
        """They are not copied, since they may be very large."""
        for slot, value, before in zip(self._slots, self._arguments, self._given, strict=True):
            if before and repr(statistics_of(np.asarray(value))) != repr(before):
                raise Error(f"the argument %{slot.name} has changed since this run; inspect it again")

    def _rerun(self, observer: Observer) -> None:
        self._require_same_arguments()
        self._build.play(
            self._with_copies(self._arguments, bool(self._edits) or observer.needs_live_values), observer, self._edits
        )

    def capture(self, record: DispatchRun) -> Capture:
        if (capture := self._captures.pop(record, None)) is None:
            capture = Capture({position: step.site for position, step in record.steps.items()})
            (self._build.load if record.number is None else self._rerun)(capture)
        self._captures[record] = capture
        while sum(one.nbytes for one in self._captures.values()) > self.memory_budget and self._captures:
            self._captures.popitem(last=False)
        return capture

    def break_at(self, which: int | str | DispatchRun) -> Break:
        """Runs again until a dispatch has finished, and gives the values that are live there."""
        record = which if isinstance(which, DispatchRun) else self[which]
        if record not in self.dispatches:
            raise Error(f"{record.name} is not one of this run's dispatches")
        self._rerun(pause := Pause(step := max(record.steps)))

        def resume(changed: Mapping[str, np.ndarray]) -> Run:
            earlier = {at: values for at, values in self._edits.items() if at <= step}
            edits = earlier | ({step: {**earlier.get(step, {}), **changed}} if changed else {})
            self._require_same_arguments()
            return Run(self._build, self._with_copies(self._arguments), edits)

        return Break(record, pause.values, resume)

    def precision(self) -> Precision:
        """Runs again beside an f64 copy, and gives each dispatch's own and accumulated error."""
        self._rerun(comparison := Comparison())
        precision = Precision(self, comparison)
        self.graph.measures.update(precision.measures())
        return precision

    @cached_property
    def health(self) -> Health:
        return Health(self)

    @cached_property
    def graph(self) -> Graph:
        """What `irnb.graph` gives, with this run's measures and tensors."""
        return self.health.annotated(self._build.lowered.graph)

    def summary(self) -> str:
        count = len(self.dispatches)
        ran = f"{count} dispatch{'es' * (count != 1)} in {duration(sum(one.seconds for one in self.dispatches))}"
        return f"{ran}, {plural(len(self.findings), 'finding') if self.findings else 'nothing found'}"

    def __str__(self) -> str:
        return report.text_of(self)

    def __repr__(self) -> str:
        return f"<irnb.Run: {self.summary()}>"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return import_module("irnb.widgets.run_view").run_bundle(self, include)

    def _ipython_display_(self) -> None:
        import_module("irnb.widgets.run_view").show(self)
