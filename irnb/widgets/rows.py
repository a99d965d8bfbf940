"""Texts and diffs as highlighted rows, a page at a time. Nothing is worked out for rows that are not asked for.

A row is `[old number, new number, code]`, or for a change `[old number, new number, old code, new code]`, one side of
which may be None. A stretch that is left out is a gap, with the request that gives its rows. A position counts the
lines of both sides that come before it.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from irnb.ir import plural
from irnb.trace.diff import CONTEXT, Change, Diff, differences
from irnb.widgets.highlight import changed_stretches, clip, code_html

FIRST_PAGE, PAGE = 40, 120  # rows in one answer
_FEWEST_FOLDED = 3
_MOST_PAIRED = 3000  # lines at a time
_AROUND_FOCUS = 12  # positions
# What tells that two lines are versions of one op. Results mostly keep their names from pass to pass.
_RESULT, _OP = re.compile(r"\s*+([^\s(]*)"), re.compile(r"\s*+(?:%[^=]*+= )?([\w.]*)")

Row = list[Any] | dict[str, Any]
Pair = tuple[int | None, int | None]
Dresser = Callable[
    [str, int, bool], str
]  # what is shown for a line, given its number and whether it is of the new side


class Rows:
    """`request` has the arguments by which the browser asks for more of them."""

    def __init__(
        self, diff: Diff, language: str = "mlir", request: dict[str, Any] | None = None, dress: Dresser | None = None
    ) -> None:
        self.diff, self.language, self._request = diff, language, request or {}
        self._dress = dress or (lambda line, number, is_new: line)
        self._end = len(diff.old) + len(diff.new)
        self._paired_piece = lru_cache(maxsize=4)(lambda part: self._paired(part.old, part.new, (_RESULT, _OP)))
        self.is_text = diff.old is diff.new
        self.numbers: Sequence[int] = range(1, len(diff.new) + 1)

    @classmethod
    def of_text(cls, lines: list[str], *arguments: Any, **named: Any) -> Rows:
        return cls(Diff(lines, lines, []), *arguments, **named)

    def opening(self, focus: int | None = None) -> list[Row]:
        """The first page, or the one at a position."""
        if focus is None:
            return self.page(0, self._end, not self.is_text, size=FIRST_PAGE)
        start = max(0, focus - _AROUND_FOCUS)
        return self._earlier(0, start) + self.page(
            start, self._end, not self.is_text, focus + _AROUND_FOCUS, FIRST_PAGE
        )

    def position(self, index: int, is_new: bool) -> int:
        """That of a line."""
        changes = self.diff.changes
        after = bisect_right(changes, index, key=lambda change: change[is_new].stop)
        if after < len(changes) and index in changes[after][is_new]:
            return next(at for at, pair in self._pairs(changes[after], _start(changes[after])) if pair[is_new] == index)
        last = changes[after - 1] if after else Change(range(0), range(0))
        return _stop(last) + 2 * (index - last[is_new].stop)

    def stretch(self, start: int, stop: int, fold: bool = False, upward: bool = False) -> list[Row]:
        """What stands for a gap."""
        if not upward:
            return self.page(start, stop, fold)
        cut = max(start, stop - PAGE)
        return self._earlier(start, cut) + self.page(cut, stop, False)

    def page(self, at: int, stop: int, fold: bool, fold_from: int = 0, size: int = PAGE) -> list[Row]:
        rows: list[Row] = []
        changes = self.diff.changes
        while at < stop and len(rows) < size:
            after = bisect_right(changes, at, key=_stop)
            if after < len(changes) and at >= _start(changes[after]):
                start, at = at, _stop(changes[after])
                for position, pair in self._pairs(changes[after], start):
                    if position >= stop or len(rows) >= size:
                        at = position
                        break
                    rows.append(self._changed(*pair))
                continue
            last = changes[after - 1] if after else Change(range(0), range(0))
            end = _start(changes[after]) if after < len(changes) else self._end
            passed = -(-(at - _stop(last)) // 2)
            at, fold_end = _stop(last) + 2 * passed, min(stop, end - 2 * CONTEXT * (after < len(changes)))
            if fold and at >= fold_from and (passed >= CONTEXT or not after) and fold_end - at >= 2 * _FEWEST_FOLDED:
                rows.append(self._gap("fold", plural((fold_end - at + 1) // 2, "unchanged line"), at, fold_end))
                at = fold_end
                continue
            most = 1 if fold else size - len(rows)
            for offset in range(passed, passed + min(most, (min(end, stop) - at + 1) // 2)):
                old, new = last.old.stop + offset, last.new.stop + offset
                code = code_html(self._line(new, True), self.language)
                rows.append([None if self.is_text else old + 1, self.numbers[new], code])
                at += 2
        return [*rows, self._gap("more", "more", at, stop, fold=fold)] if at < stop else rows

    def _earlier(self, start: int, stop: int) -> list[Row]:
        return [self._gap("earlier", "earlier lines", start, stop, upward=True)] if start < stop else []

    def _gap(self, kind: str, label: str, start: int, stop: int, **how: bool) -> Row:
        return {"gap": kind, "label": label, "request": self._request | {"start": start, "stop": stop} | how}

    def _pairs(self, change: Change, start: int) -> Iterator[tuple[int, Pair]]:
        """Those from a position on, each with its own. A huge change is paired piece by piece."""
        count = -(-(len(change.old) + len(change.new)) // _MOST_PAIRED)
        for piece in range(count):
            part = Change(*(side[len(side) * piece // count : len(side) * (piece + 1) // count] for side in change))
            at = _start(part)
            for pair in self._paired_piece(part) if _stop(part) > start else ():
                if at >= start:
                    yield at, pair
                at += 2 - pair.count(None)

    def _paired(self, old: range, new: range, keys: Sequence[re.Pattern[str]]) -> list[Pair]:
        """Puts together the lines that agree on the first key, then those between them that agree on the next."""
        if not keys or not old or not new or len(old) == len(new) == 1:
            return list(zip_longest(old, new))
        old_keys = [_key(keys[0], self.diff.old[number]) for number in old]
        new_keys = [_key(keys[0], self.diff.new[number]) for number in new]
        pairs: list[Pair] = []
        i = j = 0
        for unlike in differences(old_keys, new_keys):
            pairs += zip(old[i : unlike.old.start], new[j : unlike.new.start], strict=True)
            i, j = unlike.old.stop, unlike.new.stop
            pairs += self._paired(old[unlike.old.start : i], new[unlike.new.start : j], keys[1:])
        return [*pairs, *zip(old[i:], new[j:], strict=True)]

    def _line(self, index: int, is_new: bool) -> str:
        return clip(self._dress((self.diff.new if is_new else self.diff.old)[index], index + 1, is_new))

    def _changed(self, old: int | None, new: int | None) -> Row:
        before, after = (
            None if index is None else self._line(index, is_new) for index, is_new in ((old, False), (new, True))
        )
        marks = changed_stretches(before.lstrip(), after.lstrip()) if before and after else ([], [])
        codes = [
            None if line is None else code_html(line, self.language, tuple(marked))
            for line, marked in zip((before, after), marks, strict=True)
        ]
        return [*(None if index is None else index + 1 for index in (old, new)), *codes]


def _start(change: Change) -> int:
    return change.old.start + change.new.start


def _stop(change: Change) -> int:
    return change.old.stop + change.new.stop


def _key(pattern: re.Pattern[str], line: str) -> str:
    found = pattern.match(line)
    return found[1] if found else ""
