"""The steps of another compiler's log. Each reads its dump when it is asked about it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from irnb.ir import Error, Module, Source
from irnb.syntax import parse_module
from irnb.trace.diff import Change, Diff
from irnb.trace.dump_text import Printed, without_aliases
from irnb.trace.dumps import Dumps
from irnb.trace.history import History
from irnb.trace.phases import phases_of
from irnb.trace.renumbering import find_real_changes
from irnb.trace.snapshots import Snapshot
from irnb.trace.steps import Status, Step, Trace


class DumpSnapshot(Snapshot):
    """The whole module as it stood after one dump."""

    def __init__(self, history: History, number: int) -> None:
        self._history, self._number = history, number

    @property
    def listing(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        return self._history.whole(self._number).text

    @property
    def spelled_out(self) -> str:
        printed = self._history.whole(self._number)
        return without_aliases(printed.op, printed.above + printed.below)

    def find_changes(self, old: list[str], new: list[str]) -> list[Change]:
        return find_real_changes(old, new)

    @property
    def module(self) -> Module:
        """It is not verified, since a log is often wanted for the IR that was wrong."""
        name = f"{self._history.dumps.name}[{self._number}]"
        if self._history.printed(self._number).is_cut_short:
            raise Error(f"{name} is cut short, so it has no module; the step before it has the last whole state")
        return parse_module(Source(name, self.text))


class DumpStep(Step):
    """One dump. It is compared with the previous state of the op that it prints."""

    def __init__(self, history: History, number: int, phase: str | None) -> None:
        self._history, self._number, self.phase = history, number, phase
        head = self._head = history.dumps.heads[number]
        self.name, self.when, self.options = head.name, head.when, head.options
        self.after = DumpSnapshot(history, number)
        self.scope = str(head.scope or head.printed)
        self.summary = head.title if head.title != head.name else ""
        self.rules = {}

    @property
    def size(self) -> int:
        return self._history.dumps.size(self._number)

    @property
    def failed(self) -> bool:
        return self._head.failed

    @cached_property
    def status(self) -> Status:  # type: ignore[override]
        if self._head.failed:
            return "failed"
        return "cut short" if self._history.printed(self._number).is_cut_short else "ok"

    @cached_property
    def message(self) -> str:  # type: ignore[override]
        """A pass's diagnostics come before its dump, or with threads after all dumps."""
        history, number = self._history, self._number
        before = history.printed(number - 1).noise if number else history.dumps.preamble
        is_last = self._head.failed or number + 1 == len(history.dumps.heads)
        return "\n".join(filter(None, [before, history.printed(number).noise if is_last else ""]))

    @cached_property
    def has_diff(self) -> bool:
        return self._history.earlier(self._number) is not None

    @property
    def changed(self) -> bool:
        return bool(self._changes) or not self.has_diff

    @property
    def is_counted(self) -> bool:
        return "_changes" in vars(self)

    def compare(self) -> Diff:
        return self._compare(self._history.earlier(self._number), self._history.printed(self._number))

    @cached_property
    def _changes(self) -> list[Change]:
        old, new = self._history.earlier(self._number), self._history.printed(self._number)
        self.has_diff = old is not None
        return [] if old and old[:3] == new[:3] else self._compare(old, new).changes

    def _compare(self, before: Printed | None, after: Printed) -> Diff:
        old, new = _lines(before), _lines(after)
        self.has_diff = before is not None
        if not self.is_counted:
            self._changes = _up_to_the_cut(old, new) if after.is_cut_short and old else find_real_changes(old, new)
        return Diff(old, new, self._changes) if not after.is_cut_short or not old else _cut(old, new, self._changes)

    def __repr__(self) -> str:
        return f"<irnb.Step {'before ' * (self.when == 'before')}{self.name}, on {self.scope}>"


def _lines(printed: Printed | None) -> list[str]:
    return without_aliases(printed.op, printed.above + printed.below).split("\n") if printed and printed.op else []


def _up_to_the_cut(old: list[str], new: list[str]) -> list[Change]:
    """What is missing from a dump that is cut short was not removed, and its last line may be a part of one."""
    changes = find_real_changes(old, new[:-1])
    if changes and changes[-1].old.stop == len(old):
        gone, come = changes.pop()
        changes += [Change(gone[: len(come)], come)] if come else []
    return changes


def _cut(old: list[str], new: list[str], changes: list[Change]) -> Diff:
    growth = sum(len(change.new) - len(change.old) for change in changes)
    return Diff(old[: len(new[:-1]) - growth], new[:-1], changes)


class _Steps(Sequence[Step]):
    """Makes each step when it is first wanted, since a log may have a million."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._made: dict[int, Step] = {}
        self._phases = phases_of([head.name for head in history.dumps.heads])

    def __len__(self) -> int:
        return len(self._history.dumps.heads)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(number := range(len(self))[key], range):
            return [self[each] for each in number]
        if number not in self._made:
            self._made[number] = DumpStep(self._history, number, self._phases[number])
        return self._made[number]


def trace_of(dumps: Dumps) -> Trace:
    """One step for each dump."""
    return Trace(_Steps(History(dumps)))
