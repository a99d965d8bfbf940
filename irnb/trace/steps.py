"""A trace and its steps."""

from __future__ import annotations

import difflib
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, overload

from irnb.ir import Error, Module, plural
from irnb.trace import search
from irnb.trace.diff import Change, Diff
from irnb.trace.lines import DefUse, def_use
from irnb.trace.provenance import Provenance, provenance
from irnb.trace.search import Matches
from irnb.trace.snapshots import Excerpt, Snapshot

Status = Literal["ok", "failed", "cut short", "not run", "off"]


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
    def lines(self) -> list[str]:
        """As the stepper's full text has them."""
        return list(self.after.lines)

    def def_use(self, value: str, line: int) -> DefUse:
        """The lines that define and use a value, such as `%3`, that is mentioned on `line`. They count from 1."""
        if not 0 < line <= len(self.after.lines) or value.partition("#")[0] not in self.after.lines[line - 1]:
            raise Error(f"line {line} of this step does not mention {value}")
        definition, uses = def_use(self.after.lines, line - 1, value)
        return DefUse(None if definition is None else definition + 1, [use + 1 for use in uses])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the complete text to a file."""
        write_text(path, self.text)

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
        return self.after.find_changes(_lines(self.before), _lines(self.after)) if self.changed else []

    def __repr__(self) -> str:
        state = f", {self.status}" if self.status != "ok" else "" if self.changed else ", unchanged"
        return f"<irnb.Step {self.name}{state}>"


def _lines(snapshot: Snapshot | None) -> list[str]:
    return snapshot.lines if snapshot else []


def write_text(path: str | os.PathLike[str], text: str) -> None:
    try:
        Path(path).expanduser().write_text(text, encoding="utf-8", errors="replace")
    except (OSError, RuntimeError, ValueError) as error:
        raise Error(f"cannot write '{path}': {getattr(error, 'strerror', None) or error}") from None


class _FunctionStep(Step):
    """What a step did to one function. Whatever is not about its text is the whole step's."""

    def __init__(self, step: Step, previous: Step | None, function: str) -> None:
        self._step = step
        self.after = Excerpt(step.after, function)
        earlier = step.before or (previous.after if previous and step.size else None)
        self.before = earlier and Excerpt(earlier, function)
        for name in ("name", "phase", "summary", "seconds", "rules", "scope", "options", "when"):
            setattr(self, name, getattr(step, name))

    status: Any = property(lambda self: self._step.status)
    message: Any = property(lambda self: self._step.message)
    size: Any = property(lambda self: self._step.size)

    @property
    def is_counted(self) -> bool:
        return "_changes" in vars(self)

    @property
    def changed(self) -> bool:
        return bool(self._changes)

    @cached_property
    def _changes(self) -> list[Change]:
        is_comparable = self._step.changed and self.status != "cut short"
        return self.after.find_changes(_lines(self.before), self.after.lines) if is_comparable else []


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
        return self._steps[self.position(key) if isinstance(key, str) else key]

    def position(self, key: int | str) -> int:
        """The index, from 0 up, that a pass's name or an index stands for."""
        if not isinstance(key, str):
            if not -len(self) <= key < len(self):
                raise Error(f"this trace has {plural(len(self), 'step')}, so there is no step {key}")
            return key % len(self)
        for number, step in enumerate(self._steps):
            if step.name == key:
                return number
        names = list(dict.fromkeys(step.name for step in self._steps))
        close = difflib.get_close_matches(key, names, 1)
        advice = f"did you mean '{close[0]}'?" if close else f"it has: {', '.join(names)}"
        raise Error(f"this trace has no step '{key}'; {advice}")

    def compare(self, old: int | str, new: int | str) -> Step:
        """One step that leads from the state after `old` to that after `new`."""
        first, last = self[self.position(old)], self[self.position(new)]
        before = last.after if first.after.lines == last.after.lines else first.after
        return Step(f"{first.name} → {last.name}", last.after, before)

    def search(self, text: str) -> Matches:
        """In which steps a text, such as an op's name, first and last appears."""
        return search.search(self, text)

    def op_counts(self) -> list[Counter[str]]:
        """How many ops of each dialect there are after each step."""
        return search.op_counts(self)

    def functions(self) -> list[str]:
        """The names of the functions that any step has."""
        return search.functions(self)

    def only(self, function: str) -> Trace:
        """The same steps, with their texts, diffs and counts limited to one function."""
        steps, name = list(self), function.removeprefix("@")
        return Trace(_FunctionStep(step, previous, name) for step, previous in zip(steps, [None, *steps], strict=False))

    def provenance(self, step: int | str, line: int) -> Provenance:
        """Where the op on a line of `step.lines`, counted from 1, came from, and what it becomes."""
        return provenance(self, self.position(step), line)

    def __contains__(self, item: object) -> bool:
        return any(item is step or item == step.name for step in self._steps)

    def __repr__(self) -> str:
        return f"<irnb.Trace of {plural(len(self), 'step')}>"
