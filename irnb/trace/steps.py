"""A trace and its steps."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import overload

from irnb.ir import Error, Module, plural
from irnb.trace.diff import Change, Diff, find_changes
from irnb.trace.snapshots import Snapshot


@dataclass(eq=False, repr=False)
class Step:
    """What one pass left. `before` is what to compare that with: None for the input and for generated source."""

    name: str
    after: Snapshot
    before: Snapshot | None = None
    phase: str | None = None
    summary: str = ""
    seconds: float | None = None
    rules: Mapping[str, int] = field(default_factory=dict)  # how often each fired

    @property
    def changed(self) -> bool:
        return self.after is not self.before

    @property
    def language(self) -> str:
        """`mlir`, or `python` for the numba source."""
        return self.after.language

    @property
    def text(self) -> str:
        return self.after.text

    @property
    def module(self) -> Module:
        """A new module on each use. Its ops have their places in the text that the user gave."""
        return self.after.module

    @property
    def diff(self) -> str:
        """A unified diff. It ignores indentation, and names large constants without spelling them."""
        return self.compare().unified() if self.changed else ""

    @property
    def added(self) -> int:
        return sum(len(change.new) for change in self._changes)

    @property
    def removed(self) -> int:
        return sum(len(change.old) for change in self._changes)

    def compare(self) -> Diff:
        """The lines before and after, and where they differ."""
        return Diff(_lines(self.before), _lines(self.after), self._changes)

    @cached_property
    def _changes(self) -> list[Change]:
        return find_changes(_lines(self.before), _lines(self.after)) if self.changed else []

    def __repr__(self) -> str:
        return f"<irnb.Step {self.name}{'' if self.changed else ', unchanged'}>"


def _lines(snapshot: Snapshot | None) -> list[str]:
    return snapshot.listing.removesuffix("\n").split("\n") if snapshot else []


class Trace(Sequence[Step]):
    """The steps of a pipeline, with the input first. A pass's name gives the first step that ran it."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = list(steps)

    def __len__(self) -> int:
        return len(self._steps)

    @overload
    def __getitem__(self, key: int | str) -> Step: ...
    @overload
    def __getitem__(self, key: slice) -> Trace: ...
    def __getitem__(self, key: int | str | slice) -> Step | Trace:
        if isinstance(key, slice):
            return Trace(self._steps[key])
        if not isinstance(key, str):
            return self._steps[key]
        for step in self._steps:
            if step.name == key:
                return step
        names = list(dict.fromkeys(step.name for step in self._steps))
        close = difflib.get_close_matches(key, names, 1)
        advice = f"did you mean '{close[0]}'?" if close else f"it has: {', '.join(names)}"
        raise Error(f"this trace has no step '{key}'; {advice}")

    def __contains__(self, item: object) -> bool:
        return any(item is step or item == step.name for step in self._steps)

    def __repr__(self) -> str:
        return f"<irnb.Trace of {plural(len(self), 'step')}>"
