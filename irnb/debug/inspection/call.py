"""A call that can be made again, to recompute its tensors in place of keeping them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from irnb.debug.inspection.breaks import Capture
from irnb.debug.inspection.build import Build, Input, examine
from irnb.debug.inspection.host import Edits, Observer
from irnb.debug.inspection.statistics import Statistics, statistics_of
from irnb.debug.inspection.watch import Step
from irnb.ir import Error

_SAMPLE = 1024  # elements


class Call:
    """Arguments may be very large, so only those that the call writes are copied. The rest have fingerprints."""

    def __init__(self, build: Build, bound: Sequence[Any], edits: Edits) -> None:
        self.build, self.edits, self.memory_budget = build, edits, 512 << 20
        slots = iter(build.signature.arguments)
        self._slots = {position: next(slots) for position, value in enumerate(bound) if value is not None}
        self.written = [position for position, slot in self._slots.items() if slot.is_mutated]
        self._arguments = _with_copies(bound, self.written)
        self._given = {position: statistics_of(np.asarray(bound[position])) for position in self._slots}
        self._fingerprints = {at: _fingerprint(bound[at], statistics) for at, statistics in self._given.items()}
        self._captures: OrderedDict[tuple[bool, int], Capture] = OrderedDict()

    def bad_inputs(self) -> Iterator[Input]:
        """After a break, the inputs are the values that were changed there."""
        source = self.build.source
        if self.edits:
            for name, value in self.edits[max(self.edits)].items():
                yield from examine("edit", name, source, value)
            return
        for position, slot in self._slots.items():
            yield from examine("argument", f"%{slot.name}", source, self._arguments[position], self._given[position])
        yield from self.build.bad_weights

    def spare_arguments(self, are_edited: bool) -> list[Any]:
        """For another call, which leaves the user's arrays as they are."""
        for position, slot in self._slots.items():
            value = self._arguments[position]
            if _fingerprint(value, statistics_of(np.asarray(value))) != self._fingerprints[position]:
                raise Error(f"the argument %{slot.name} has changed since this run; inspect it again")
        return _with_copies(self._arguments, list(self._slots) if are_edited else self.written)

    def repeat(self, observer: Observer) -> None:
        self.build.play(self.spare_arguments(bool(self.edits) or observer.needs_live_values), observer, self.edits)

    def capture(self, steps: Mapping[int, Step], at_load: bool) -> Capture:
        if (capture := self._captures.pop(key := (at_load, min(steps)), None)) is None:
            capture = Capture({position: step.site for position, step in steps.items()})
            (self.build.load if at_load else self.repeat)(capture)
        self._captures[key] = capture
        while self._captures and sum(one.nbytes for one in self._captures.values()) > self.memory_budget:
            self._captures.popitem(last=False)
        return capture


def _fingerprint(value: Any, statistics: Statistics) -> tuple[str, bytes]:
    """Statistics do not show that elements have changed places, and a sample does."""
    return repr(statistics), np.asarray(value).flat[:: np.size(value) // _SAMPLE | 1].tobytes()


def _with_copies(arguments: Sequence[Any], positions: Sequence[int]) -> list[Any]:
    return [x.copy() if position in positions else x for position, x in enumerate(arguments)]
