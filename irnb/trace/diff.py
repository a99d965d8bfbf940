"""Compares texts line by line. difflib takes minutes on a large module, so this is a patience diff."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

CONTEXT = 3  # unchanged lines shown on each side of a change
_MOST_EDITS = 100  # that the search for a shortest edit goes to; its time grows with the square
_MOST_REMEMBERED = 500  # items

K = TypeVar("K", int, tuple[int, int])


class Change(NamedTuple):
    """The items at `old` were replaced by those at `new`. One of the two may be empty."""

    old: range
    new: range


@dataclass(frozen=True)
class Diff:
    old: list[str]
    new: list[str]
    changes: list[Change]

    def unified(self) -> str:
        lines = []
        for hunk in self._hunks():
            lead = min(CONTEXT, hunk[0].new.start)
            trail = min(CONTEXT, len(self.new) - hunk[-1].new.stop)
            old = range(hunk[0].old.start - lead, hunk[-1].old.stop + trail)
            new = range(hunk[0].new.start - lead, hunk[-1].new.stop + trail)
            lines.append(f"@@ -{old.start + bool(old)},{len(old)} +{new.start + bool(new)},{len(new)} @@")
            position = new.start
            for change in hunk:
                lines += [f" {line}" for line in self.new[position : change.new.start]]
                lines += [f"-{self.old[number]}" for number in change.old]
                lines += [f"+{self.new[number]}" for number in change.new]
                position = change.new.stop
            lines += [f" {line}" for line in self.new[position : new.stop]]
        return "".join(f"{line}\n" for line in lines)

    def _hunks(self) -> Iterator[list[Change]]:
        hunk: list[Change] = []
        for change in self.changes:
            if hunk and change.new.start - hunk[-1].new.stop > 2 * CONTEXT:
                yield hunk
                hunk = []
            hunk.append(change)
        if hunk:
            yield hunk


def find_changes(old: Sequence[str], new: Sequence[str]) -> list[Change]:
    """Ignores indentation, so that wrapping ops in a region shows as just the region's own lines."""
    return differences([line.lstrip() for line in old], [line.lstrip() for line in new])


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Change]:
    """The stretches that differ, in order. All that lies between them is equal."""
    changes = []
    pending = [(0, len(old), 0, len(new))]
    while pending:
        old_start, old_stop, new_start, new_stop = pending.pop()
        while old_start < old_stop and new_start < new_stop and old[old_start] == new[new_start]:
            old_start, new_start = old_start + 1, new_start + 1
        while old_start < old_stop and new_start < new_stop and old[old_stop - 1] == new[new_stop - 1]:
            old_stop, new_stop = old_stop - 1, new_stop - 1
        if anchors := _anchors(old[old_start:old_stop], new[new_start:new_stop]):
            for i, j in reversed(anchors):
                i, j = old_start + i, new_start + j
                if i + 1 < old_stop or j + 1 < new_stop:
                    pending.append((i + 1, old_stop, j + 1, new_stop))
                old_stop, new_stop = i, j
            pending.append((old_start, old_stop, new_start, new_stop))
        elif old_start < old_stop or new_start < new_stop:
            changes.append(Change(range(old_start, old_stop), range(new_start, new_stop)))
    return changes


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Positions that surely correspond: of the items that each side has once, else those of a shortest edit if that is
    short, else of the items that both have, in order."""
    if not old or not new or set(old).isdisjoint(new):
        return []
    old_counts, new_counts = Counter(old), Counter(new)
    unique = {item: j for j, item in enumerate(new) if new_counts[item] == 1 and old_counts.get(item) == 1}
    if unique:
        return longest_rising([(i, unique[item]) for i, item in enumerate(old) if item in unique])
    is_short = len(old) + len(new) <= _MOST_REMEMBERED
    if path := _remembered_edit(tuple(old), tuple(new)) if is_short else _shortest_edit(old, new):
        return path
    as_often = {item for item, count in old_counts.items() if new_counts[item] == count} or old_counts.keys()
    places: dict[Hashable, list[int]] = defaultdict(list)
    for j in reversed(range(len(new))):
        if new[j] in as_often:
            places[new[j]].append(j)
    return longest_rising([(i, places[item].pop()) for i, item in enumerate(old) if places.get(item)])


def _shortest_edit(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]] | None:
    """Myers's search. It gives the first pair of each run of equal items."""
    if abs(len(old) - len(new)) > _MOST_EDITS:
        return None
    furthest: dict[int, tuple[int, Any]] = {1: (0, None)}  # by diagonal: the position in `old`, and the runs before
    for edits in range(_MOST_EDITS + 1):
        for diagonal in range(-edits, edits + 1, 2):
            below, above = furthest.get(diagonal - 1, (-2, None)), furthest.get(diagonal + 1, (-1, None))
            start, runs = above if above[0] > below[0] else (below[0] + 1, below[1])
            i, stop = start, min(len(old), len(new) + diagonal)
            while i < stop and old[i] == new[i - diagonal]:
                i += 1
            furthest[diagonal] = (i, runs := ((start, start - diagonal), runs) if i > start else runs)
            if i >= len(old) and i - diagonal >= len(new):
                path = []
                while runs:
                    pair, runs = runs
                    path.append(pair)
                return path[::-1]
    return None


# A pass makes the same edit in every layer of a model.
_remembered_edit = lru_cache(maxsize=512)(_shortest_edit)


def longest_rising(pairs: list[tuple[int, K]]) -> list[tuple[int, K]]:
    """The longest subsequence whose second entries rise."""
    tails: list[K] = []
    lengths = []
    for _, j in pairs:
        length = bisect_left(tails, j)
        tails[length : length + 1] = [j]
        lengths.append(length)
    chosen, wanted = [], len(tails) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            chosen.append(pair)
            wanted -= 1
    return chosen[::-1]
