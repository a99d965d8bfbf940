"""The run that users hold."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from irnb.dataflow import Dispatch, Graph
from irnb.dataflow.measures import duration
from irnb.dataflow.picture import count_dispatches
from irnb.debug.inspection import findings, report
from irnb.debug.inspection.breaks import Break, Capture, Pause
from irnb.debug.inspection.build import Build, build_of
from irnb.debug.inspection.call import Call
from irnb.debug.inspection.diagnosis import Diagnosis
from irnb.debug.inspection.findings import Finding
from irnb.debug.inspection.health import Health
from irnb.debug.inspection.host import Edits
from irnb.debug.inspection.precision import Comparison, Precision
from irnb.debug.inspection.sites import outer_ports
from irnb.debug.inspection.statistics import Statistics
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

    def __init__(self, call: Call, number: int | None, node: Dispatch, steps: dict[int, Step]) -> None:
        self._call, self.number, self.node, self.steps = call, number, node, steps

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
        return self.capture().inputs

    @property
    def results(self) -> dict[str, np.ndarray]:
        return self.capture().outputs

    def capture(self) -> Capture:
        return self._call.capture(self.steps, self.number is None)

    def export(self, folder: str | os.PathLike[str]) -> Reproducer:
        """Writes it as a program of its own, with these inputs, the expected outputs and IREE's command lines."""
        from irnb.debug.reproducers import export_dispatch

        capture, site = self.capture(), next(iter(self.steps.values())).site
        call = site.call
        if len(self.steps) > 1:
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

    def __init__(self, build: Build, bound: Sequence[Any], edits: Edits | None = None) -> None:
        edits = edits or {}
        self._build, self._call, self.signature = build, Call(build, bound, edits), build.signature
        inputs = list(self._call.bad_inputs())
        alarming = [one for one in inputs if not one.statistics.could_be_mask]
        start = max(edits, default=-1) + 1
        watch = build.watch(start)
        watch.seeks_culprit = not alarming and (bool(edits) or build.loading.culprit is None)
        results = build.play(self._call.spare_arguments(True) if edits else bound, watch, edits) or []
        self.results = build.signature.wrap(results)
        self.initializers, self.dispatches = self._records(build.loading.steps, True), self._records(watch.steps, False)
        self.nonfinite_inputs = [findings.of_input(one, build.users_op(one.op)) for one in inputs]
        diagnosis = Diagnosis(self, build, watch, start)
        self.uninitialized_reads = diagnosis.uninitialized_reads(results)
        self.first_zeros = diagnosis.first_zeros()
        self.first_nonfinite = (
            self.nonfinite_inputs[inputs.index(alarming[0])]
            if alarming
            else diagnosis.first_fault()
            or diagnosis.made_of_infinities([*results, *(bound[at] for at in self._call.written)])
        )

    def _records(self, steps: Sequence[Step], at_load: bool) -> list[DispatchRun]:
        records: list[DispatchRun] = []
        for position, step in enumerate(steps):
            if node := step.site.node:
                if step.site.is_first or not records or records[-1].node is not node:
                    records.append(DispatchRun(self._call, None if at_load else len(records), node, {}))
                records[-1].steps[position] = step
        return records

    @property
    def findings(self) -> list[Finding]:
        """All that is wrong. It is empty for a healthy run."""
        return [one for one in (self.first_nonfinite, self.first_zeros, *self.uninitialized_reads) if one]

    @property
    def memory_budget(self) -> int:
        return self._call.memory_budget

    @memory_budget.setter
    def memory_budget(self, size: int) -> None:
        self._call.memory_budget = size

    def again(self, /, *arguments: Any, **named: Any) -> Run:
        """Inspects a call with other arguments, without compiling or loading again."""
        return Run(self._build, self.signature.bind(self.signature.in_order(arguments, named)))

    def __getitem__(self, which: int | str) -> DispatchRun:
        """A dispatch by its number, or the first with a name, which may be cut short as `dispatch_3`.

        One that shares a kernel is also found by the name that it had before equal kernels were merged.
        """
        if isinstance(which, int | np.integer) and -len(self.dispatches) <= which < len(self.dispatches):
            return self.dispatches[which]
        if isinstance(which, str):
            shown = ((record.name, record) for record in self.dispatches)
            own = ((step.site.function.sym_name, one) for one in self.dispatches for step in one.steps.values())
            for name, record in chain(shown, own):
                if f"_{which.removeprefix('@')}_" in f"_{name}_":
                    return record
        known = f"; the first is {self.dispatches[0].name}" if self.dispatches else ""
        raise Error(f"there is no dispatch {which!r} among this run's {len(self.dispatches)}{known}")

    def __iter__(self) -> Iterator[DispatchRun]:
        return iter(self.dispatches)

    def break_at(self, which: int | str | DispatchRun) -> Break:
        """Runs again until a dispatch has finished, and gives the values that are live there."""
        record = which if isinstance(which, DispatchRun) else self[which]
        if record not in self.dispatches:
            raise Error(f"{record.name} is not one of this run's dispatches")
        self._call.repeat(pause := Pause(step := max(record.steps)))

        def resume(changed: Mapping[str, np.ndarray]) -> Run:
            earlier = {at: values for at, values in self._call.edits.items() if at <= step}
            edits = earlier | ({step: {**earlier.get(step, {}), **changed}} if changed else {})
            return Run(self._build, self._call.spare_arguments(False), edits)

        return Break(record, pause.values, resume)

    def precision(self) -> Precision:
        """Runs again beside an f64 copy, and gives each dispatch's own and accumulated error."""
        self._call.repeat(comparison := Comparison())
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

    def view(self, **traits: Any) -> Any:
        """Its graph as a widget, with the traits of a `GraphView`."""
        return import_module("irnb.widgets.run_view").RunView(self, **traits)

    def summary(self) -> str:
        ran = f"{count_dispatches(len(self.dispatches))} in {duration(sum(one.seconds for one in self.dispatches))}"
        return f"{ran}, {plural(len(self.findings), 'finding') if self.findings else 'nothing found'}"

    def __str__(self) -> str:
        return report.text_of(self)

    def __repr__(self) -> str:
        return f"<irnb.Run: {self.summary()}>"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return import_module("irnb.widgets.run_view").run_bundle(self, include)

    def _ipython_display_(self) -> None:
        import_module("irnb.widgets.run_view").show(self)
