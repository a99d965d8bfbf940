"""The trace of irnb's own passes, whose pipeline can be edited and run again."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import is_
from typing import Any

from irnb.explore.decorators import pass_name
from irnb.ir import Error, Module, verify
from irnb.ir.progress import track
from irnb.rewrite import PASSES, ScheduledPass, parse_pipeline
from irnb.trace import KernelSnapshot, ModuleSnapshot, Snapshot, Step, Trace


class Lowering(Trace):
    """Step 0 is the input, and step n is what `passes[n - 1]` left. The numba source may follow.

    An edit gives a new trace, which shares the steps before the edit. There a pass that fails is a step that says why.
    """

    def __init__(self, steps: list[Step], passes: Sequence[ScheduledPass], has_source: bool) -> None:
        super().__init__(steps)
        self.passes, self._has_source = tuple(passes), has_source

    @classmethod
    def of(cls, module: Module, pipeline: str | None = None, to: str | None = None) -> Lowering:
        from irnb.passes import schedule

        module, passes = module.clone(), schedule(pipeline, to)
        steps, runner = [Step.input(ModuleSnapshot.of(module))], _Runner()
        for scheduled in track(passes, "Running passes"):
            steps.append(runner.run(scheduled, module, steps[-1].after))
        has_source = pipeline is None and to in (None, "codegen")
        return cls([*steps, _source(module, steps[-1].after)] if has_source else steps, passes, has_source)

    @property
    def pipeline(self) -> str:
        """The passes that are on, in the syntax that `irnb.lower` and `--pipeline` take."""
        return ",".join(_spell(one) for one in self.passes if not one.is_off)

    def switched(self, step: int | str, on: bool) -> Lowering:
        """With a pass switched on or off."""
        passes, place = list(self.passes), self._place(step)
        passes[place] = replace(passes[place], is_off=not on)
        return self.rerun(passes)

    def inserted(self, passes: str | Callable[..., Any], after: int | str) -> Lowering:
        """With a textual pipeline, or a function that was decorated as a pass or rule, after a step."""
        place = min(self.position(after), len(self.passes))
        phase = self.passes[max(place - 1, 0)].phase if self.passes else None
        added = parse_pipeline(passes if isinstance(passes, str) else pass_name(passes))
        return self.rerun([*self.passes[:place], *(replace(one, phase=phase) for one in added), *self.passes[place:]])

    def moved(self, step: int | str, to: int | str) -> Lowering:
        """With a pass moved to where another is now."""
        passes, target = list(self.passes), self._place(to)
        moved = replace(passes.pop(self._place(step)), phase=self.passes[target].phase)
        return self.rerun([*passes[:target], moved, *passes[target:]])

    def _place(self, step: int | str) -> int:
        if not 1 <= (index := self.position(step)) <= len(self.passes):
            raise Error(f"step {index}, '{self[index].name}', is not a pass")
        return index - 1

    def rerun(self, passes: Sequence[ScheduledPass] | None = None, start: int | str | None = None) -> Lowering:
        """Runs from the step `start`, or from the first pass that is new, has failed or has been defined anew."""
        given = self.passes if passes is None else passes
        passes = [replace(one, definition=PASSES.get(one.definition.name, one.definition)) for one in given]
        most = min(len(passes), len(self.passes), len(self) if start is None else max(self.position(start) - 1, 0))
        kept = next((n for n in range(most) if passes[n] != self.passes[n] or self[n + 1].failed), most)
        steps, runner = list(self[: kept + 1]), _Runner()
        module: Module | None = steps[-1].module
        for scheduled in track(passes[kept:], "Running passes"):
            before, definition = steps[-1].after, scheduled.definition
            step = Step(definition.name, before, before, scheduled.phase, definition.summary)
            if scheduled.is_off or module is None:
                step.status = "off" if scheduled.is_off else "not run"
            else:
                try:
                    step = runner.run(replace(scheduled, verifies=False), module, before)
                    if step.changed:  # no pass was written for what an edited pipeline may hand it
                        verify(module.op)
                except Exception as error:
                    step.status, step.message, module = "failed", _explain(error), None
            steps.append(step)
        if self._has_source and module is not None:
            last = steps[-1].after
            try:
                steps.append(_source(module, last))
            except Exception as error:
                steps.append(Step("numba-source", last, last, "codegen", status="failed", message=_explain(error)))
        return Lowering(steps, passes, self._has_source)


class _Runner:
    """Runs passes on one module. Half of them change nothing, and to see that is far quicker than to print it."""

    def __init__(self) -> None:
        self._parts: list[object] = []  # as the last pass left them

    def run(self, scheduled: ScheduledPass, module: Module, before: Snapshot) -> Step:
        assert isinstance(before, ModuleSnapshot)
        start = time.perf_counter()
        rules = scheduled.run(module)
        seconds, definition = time.perf_counter() - start, scheduled.definition
        old, self._parts = self._parts, _parts(module)
        is_same = len(old) == len(self._parts) and all(map(is_, old, self._parts))
        # irnb's passes replace an attribute. Anyone else's might write into one, which only the text would show.
        is_certain = str(definition.function.__module__).startswith("irnb.passes.")
        after = before if is_same and is_certain else before.successor(module)
        return Step(definition.name, after, before, scheduled.phase, definition.summary, seconds, rules)


def _parts(module: Module) -> list[object]:
    """Every object that its text is made from, in order."""
    parts: list[object] = []
    for op in module.walk():
        attributes, values = op.attributes, op.results
        parts += op, op.block, op.name, op.definition, op.operands, op.successors, *attributes, *attributes.values()
        for region in op.regions:
            parts.append(region)
            for block in region.blocks:
                parts += block, block.name, *block.arguments
                values = [*values, *block.arguments]
        for value in values:
            parts += value, value.name, value.type
    return parts


def _source(module: Module, loops: Snapshot) -> Step:
    from irnb.codegen import kernel_sources

    start = time.perf_counter()
    source = KernelSnapshot(kernel_sources(module), loops)
    summary = "The Python that numba compiles for each dispatch."
    return Step("numba-source", source, None, "codegen", summary, time.perf_counter() - start)


def _explain(error: Exception) -> str:
    return str(error) if isinstance(error, Error) else "".join(traceback.format_exception(error, limit=-3)).rstrip()


def _spell(scheduled: ScheduledPass) -> str:
    values = {key: str(value).lower() if isinstance(value, bool) else value for key, value in scheduled.options.items()}
    options = " ".join(f"{key.replace('_', '-')}={{{value}}}" for key, value in values.items())
    text = scheduled.definition.name + (options and f"{{{options}}}")
    return "".join(f"{anchor}(" for anchor in scheduled.anchors) + text + ")" * len(scheduled.anchors)
