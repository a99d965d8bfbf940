"""Compares IR whose values are numbered afresh each time that it is printed.

Lines are aligned with their values' names masked. An aligned line has changed all the same if one of its operands is
not the counterpart of the one that it had.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain

from irnb.trace.diff import Change, differences

_VALUE = re.compile(r"%([\w$.-]*+)")
# MLIR prints `%x: type` where it declares a value, and `%x : type` where it uses one.
_AFTER_DEFINITION = (" = ", ":", ") in ", ") = (")
_BEFORE_DEFINITIONS = ("  ", "\n", "forall (", "parallel (", "blocks(", "threads(")
_ELIDED_DIALECT = re.compile(r"\(#[\w.]++<")  # an op may print `layout(<...>)` for `layout(#hal.pipeline.layout<...>)`
_MOST_REALIGNED = 4000  # lines


class _Side:
    """Lines without their values' names. Each mention of a value is the number of the mention that defines it."""

    def __init__(self, lines: Sequence[str]) -> None:
        text = "\n".join(["", *lines]).replace("builtin.module", "module")
        pieces = _VALUE.split(_ELIDED_DIALECT.sub("(<", text))
        between = pieces[::2]
        self.lines = list(map(str.strip, "%".join(between).split("\n")[1:]))[: len(lines)]
        self.starts = [0, *accumulate([line.count("%") for line in self.lines])]
        self.mentions: list[int | str] = []  # a value from elsewhere has just its name
        defined: dict[str, int | str] = {}
        add, listed = self.mentions.append, -2
        for number, (name, following) in enumerate(zip(pieces[1::2], between[1:], strict=True)):
            if following == ", ":
                if listed == number - 1 or between[number].endswith(_BEFORE_DEFINITIONS):
                    defined[name] = listed = number
            elif following.startswith(_AFTER_DEFINITION) and following != " = (":
                defined[name] = number
            add(defined.get(name, name))

    def place(self, mention: int) -> tuple[int, int]:
        """Its line, and how many mentions come before it there."""
        line = bisect_right(self.starts, mention) - 1
        return line, mention - self.starts[line]

    @cached_property
    def meanings(self) -> list[int]:
        """For each line, a hash of it and of all that it is computed from."""
        values: dict[int | str, int] = {}
        meanings = []
        for line, start, stop in zip(self.lines, self.starts, self.starts[1:], strict=False):
            mentions = self.mentions[start:stop]
            meanings.append(
                meaning := hash((line, *[one if type(one) is str else values.get(one) for one in mentions]))
            )
            for number, mention in enumerate(mentions, start):
                if mention == number:
                    values[number] = meaning + number - start
        return meanings


def find_real_changes(old: Sequence[str], new: Sequence[str]) -> list[Change]:
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    before, after = _Side(old[same:]), _Side(new[same:])
    changes = differences(before.lines, after.lines)
    if rewired := _rewired(before, after, changes):
        changes = _merged(changes + rewired)
        if len(after.lines) <= _MOST_REALIGNED:  # among like ops, the masked text may have paired the wrong ones
            aligned = list(_aligned_by_meaning(before, after))
            changes = min(changes, _merged(aligned + _rewired(before, after, aligned)), key=_size)
    return [_shifted(change, same, same) for change in changes]


def _aligned_by_meaning(old: _Side, new: _Side) -> Iterator[Change]:
    for gone, come in differences(old.meanings, new.meanings):
        for change in differences(old.lines[gone.start : gone.stop], new.lines[come.start : come.stop]):
            yield _shifted(change, gone.start, come.start)


def _rewired(old: _Side, new: _Side, changes: list[Change]) -> list[Change]:
    """The lines outside `changes` that use another value than they did."""
    old_edges = [0, *chain.from_iterable((change.old.start, change.old.stop) for change in changes), len(old.lines)]
    new_edges = [0, *chain.from_iterable((change.new.start, change.new.stop) for change in changes), len(new.lines)]
    counterparts: dict[int | str, int | str] = {}
    runs = []
    for run in range(0, len(old_edges), 2):
        start, stop, new_start = old.starts[old_edges[run]], old.starts[old_edges[run + 1]], new.starts[new_edges[run]]
        counterparts.update(zip(range(start, stop), range(new_start, new_start + stop - start), strict=True))
        runs.append((start, stop, new_start))
    taken: set[int | str] = set()

    def replaces(was: int | str, now: int | str) -> bool:
        """Whether the op that defined a value was only edited or moved, which is no change to its users."""
        if isinstance(was, str) or isinstance(now, str) or now in taken:
            return False
        (old_line, old_slot), (new_line, new_slot) = old.place(was), new.place(now)
        old_edge, new_edge = bisect_right(old_edges, old_line), bisect_right(new_edges, new_line)
        if new_edge % 2 or old_slot != new_slot:
            return False
        gone, come = changes[old_edge // 2 - 1]
        is_edited = old_edge == new_edge and (len(gone) != len(come) or old_line - gone.start == new_line - come.start)
        if is_edited or old.lines[old_line] == new.lines[new_line]:
            counterparts[was] = now
            taken.add(now)
        return now in taken

    lines = {}
    for start, stop, new_start in runs:
        used, using = old.mentions[start:stop], new.mentions[new_start : new_start + stop - start]
        for offset in [n for n, was in enumerate(used) if counterparts.get(was) != using[n]]:
            was, now = used[offset], using[offset]
            if not (counterparts[was] == now if was in counterparts else was == now == str(was) or replaces(was, now)):
                lines[old.place(start + offset)[0]] = new.place(new_start + offset)[0]
    return [Change(range(i, i + 1), range(j, j + 1)) for i, j in lines.items()]


def _merged(changes: list[Change]) -> list[Change]:
    merged: list[Change] = []
    for change in sorted(changes, key=lambda change: (change.old.start, change.new.start)):
        if merged and merged[-1].old.stop == change.old.start:
            first = merged.pop()
            change = Change(range(first.old.start, change.old.stop), range(first.new.start, change.new.stop))
        merged.append(change)
    return merged


def _shifted(change: Change, old: int, new: int) -> Change:
    gone, come = change
    return Change(range(gone.start + old, gone.stop + old), range(come.start + new, come.stop + new))


def _size(changes: list[Change]) -> int:
    return sum(len(change.old) + len(change.new) for change in changes)
