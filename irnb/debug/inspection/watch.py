"""Watches one run: times each kernel, takes its outputs' statistics, and finds the first fault of each kind."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from irnb.abi.dtypes import is_inexact
from irnb.debug.inspection import rule
from irnb.debug.inspection.culprit import Culprit, replay
from irnb.debug.inspection.host import Launch, Observer
from irnb.debug.inspection.sites import Port, Site
from irnb.debug.inspection.statistics import Statistics, statistics_of
from irnb.debug.inspection.uninitialized import Unwritten
from irnb.dialects import flow
from irnb.interp import grid
from irnb.ir import Op


class Step(NamedTuple):
    site: Site
    seconds: float
    outputs: list[Statistics]


class Watch(Observer):
    """Each fault is kept with its step, which is None on the host. Steps before `start` are not judged."""

    def __init__(
        self, empties: Collection[Op], ignored: Collection[int], is_checked: Callable[[Op], bool], start: int
    ) -> None:
        self.steps: list[Step] = []
        self.culprit: tuple[int | None, Culprit] | None = None
        self.collapse: tuple[int, int] | None = None
        self.uninitialized: dict[Op, int | None] = {}
        self.unwritten = Unwritten(empties)
        self.seeks_culprit = True
        self._ignored, self._is_checked, self._start = ignored, is_checked, start

    def launch(self, launch: Launch) -> None:
        is_judged = launch.step >= self._start
        if is_judged and self.seeks_culprit and launch.kernel.computes:
            seconds, outputs = self._run_checked(launch)
        else:
            seconds, outputs = launch.run()[0], _outputs(launch)
        self.steps.append(Step(launch.site, seconds, outputs))
        if reader := self.unwritten.launched(launch):
            self.uninitialized.setdefault(reader, launch.step)
        if is_judged and self.collapse is None and (port := _collapsed(launch, outputs)):
            self.collapse = launch.step, port.position

    def _run_checked(self, launch: Launch) -> tuple[float, list[Statistics]]:
        """Goes from the screen to the compiled rule to the interpreter, for as long as something looks wrong."""
        kernel, operands = launch.kernel, launch.operands
        saved = {position: operands[position].copy() for position in launch.site.accumulates}

        def restore() -> None:
            for position, values in saved.items():
                operands[position][...] = values

        if not kernel.meets_infinities:
            seconds, check = launch.run(kernel.screened)
            outputs = _outputs(launch) if check is None else []
            if check is None and all(one.is_finite for one in outputs):
                return seconds, outputs
            restore()
        seconds, check = launch.run(kernel.checked)
        suspect = None if check is None else kernel.checks[check]
        if check is None:
            kernel.meets_infinities = True
            outputs, partial = _outputs(launch), [one for one in kernel.sums if one.is_partial]
            if all(one.is_finite for one in outputs) or not partial:
                return seconds, outputs
            suspect = partial[0] if _is_all_that_it_stores(launch.site) else None
        restore()
        number = kernel.sums.index(suspect) if suspect and suspect.is_sum else None
        if culprit := replay(launch.site.function, operands, self._ignored, suspect=number):
            self.culprit, self.seeks_culprit = (launch.step, culprit), False
        return launch.run()[0], _outputs(launch)

    def executed(self, op: Op, operands: Sequence[Any], results: Sequence[Any]) -> None:
        if self.unwritten.executed(op, operands, results):
            self.uninitialized.setdefault(op, None)
        if self._is_checked(op) and self.seeks_culprit and len(self.steps) >= self._start:
            failing = ~np.isfinite(results[0])
            for operand in operands if failing.any() else ():
                failing = failing & np.isfinite(operand)
            if failing.any():
                *shown, result = grid.first_where(failing, *operands, results[0])
                self.culprit, self.seeks_culprit = (None, Culprit(op, op.location, tuple(shown), result)), False


def _is_all_that_it_stores(site: Site) -> bool:
    stores = [op for op in site.function.body.ops if op.name == flow.STORE]
    return all(store.value.op and rule.is_sum(store.value.op) for store in stores)


def _outputs(launch: Launch) -> list[Statistics]:
    """Of an update in place, only the part that was written."""
    site, found = launch.site, []
    for port in site.outputs:
        array = launch.operands[port.position]
        if store := site.partial_stores.get(port.position):
            array = site.part(launch.host, store, array, launch.operands)
        found.append(statistics_of(array))
    return found


def _collapsed(launch: Launch, outputs: list[Statistics]) -> Port | None:
    """A float output that is all zeros, though the data that it was computed from is not."""
    zeros = [
        i for i, one in enumerate(outputs) if one.zeros == 1 and is_inexact(one.dtype) and max(one.shape, default=1) > 1
    ]
    if not zeros:
        return None
    ports = [port for port in launch.site.inputs if not port.is_weight and launch.site.readers(port.position)]
    data = [statistics_of(array) for port in ports if is_inexact((array := launch.operands[port.position]).dtype)]
    varies = any(one.min != one.max or not one.is_finite for one in data if 0 not in one.shape)
    was_zero = any(one.zeros == 1 and len(one.shape) > 1 for one in data)  # a vector of zeros may be only a bias
    return launch.site.outputs[zeros[0]] if varies and not was_zero else None
