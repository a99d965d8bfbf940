"""A trace and its steps."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, overload

from irnb.ir import Error, Module, plural
from irnb.trace.diff import Change, Diff, find_changes
from irnb.trace.snapshots import Snapshot

Status = Literal["ok", "failed", "cut short", "not run"]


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
    status: Status = "ok"
    message: str = ""  # the pass's diagnostics, or why it was not run
    scope: str = ""  # the op that the pass ran on, where a log or a reproducer tells
    options: str = ""
    when: str = "after"  # a log may also show the IR `before` a pass

    @classmethod
    def input(cls, snapshot: Snapshot) -> Step:
        return cls("input", snapshot, summary="The module as it was given, in today's spelling.")

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def has_diff(self) -> bool:
        """Whether there is an earlier state to compare with."""
        return self.before is not None

    @property
    def size(self) -> int:
        """The bytes of a log that are read to compare it."""
        return 0

    @property
    def is_counted(self) -> bool:
        """Whether it can tell its changes without reading a log."""
        return True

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
        state = f", {self.status}" if self.status != "ok" else "" if self.changed else ", unchanged"
        return f"<irnb.Step {self.name}{state}>"


def _lines(snapshot: Snapshot | None) -> list[str]:
    return snapshot.listing.removesuffix("\n").split("\n") if snapshot else []


class Trace(Sequence[Step]):
    """The steps of a pipeline or a log. A pass's name gives the first step that ran it."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps = steps if isinstance(steps, Sequence) else list(steps)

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
