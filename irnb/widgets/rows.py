"""Texts and diffs as rows of HTML, a page at a time.

A stretch that is left out becomes a button that carries its range, which the browser sends back to get those rows.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from irnb.ir import plural
from irnb.trace.diff import CONTEXT, Change, Diff, differences
from irnb.widgets.highlight import changed_stretches, clip, highlight

PAGE = 120  # rows in one answer
_FEWEST_FOLDED = 3
_DEEPEST_INDENT = 40
# What tells that two lines are versions of one op. Results mostly keep their names from pass to pass.
_RESULT, _OP = re.compile(r"\s*+([^\s(]*)"), re.compile(r"\s*+(?:%[^=]*+= )?([\w.]*)")


class TextRows:
    """A text with line numbers, which count from 1 unless they are given."""

    def __init__(self, text: str, language: str = "mlir", numbers: Sequence[int] | None = None) -> None:
        self.lines = text.removesuffix("\n").split("\n")
        self._language = language
        self._numbers = numbers or range(1, len(self.lines) + 1)

    def html(self, start: int, stop: int) -> str:
        return "".join(
            f'<div class="ir-row">{_number(number)}{_code(line, self._language)}</div>'
            for number, line in zip(self._numbers[start:stop], self.lines[start:stop], strict=True)
        )

    def page(self, start: int = 0, stop: int | None = None, fold: bool = False) -> str:
        stop = len(self.lines) if stop is None else stop
        end = min(stop, start + PAGE)
        return self.html(start, end) + _rest(end, stop, fold)


class _Row(NamedTuple):
    """Indices of lines. In a change, `partner` is the line on the other side that a one-sided row is compared with."""

    old: int | None
    new: int | None
    changed: bool = False
    partner: int | None = None


class DiffRows:
    """A diff, unified or side by side, with unchanged stretches folded."""

    def __init__(self, diff: Diff, language: str = "mlir", split: bool = False) -> None:
        self._diff, self._language, self._split = diff, language, split
        self._rows: list[_Row] = []
        self._folds: dict[int, int] = {}  # from the first row of each to just past its last
        old = new = 0
        for change in diff.changes:
            self._add_unchanged(old, range(new, change.new.start))
            self._add_change(change)
            old, new = change.old.stop, change.new.stop
        self._add_unchanged(old, range(new, len(diff.new)))

    def _add_unchanged(self, old: int, new: range) -> None:
        start = len(self._rows) + (CONTEXT if self._rows else 0)
        self._rows += map(_Row, range(old, old + len(new)), new)
        is_last = new.stop == len(self._diff.new) and old + len(new) == len(self._diff.old)
        stop = len(self._rows) - (0 if is_last else CONTEXT)
        if stop - start >= _FEWEST_FOLDED:
            self._folds[start] = stop

    def _add_change(self, change: Change) -> None:
        pairs = self._paired(change.old, change.new, (_RESULT, _OP))
        if self._split:
            self._rows += [_Row(old, new, True) for old, new in pairs]
        else:
            self._rows += [_Row(old, None, True, new) for old, new in pairs if old is not None]
            self._rows += [_Row(None, new, True, old) for old, new in pairs if new is not None]

    def _paired(self, old: range, new: range, keys: Sequence[re.Pattern[str]]) -> list[tuple[int | None, int | None]]:
        """Puts together the lines that agree on the first key, then those between them that agree on the next."""
        if not keys or not old or not new or len(old) == len(new) == 1:
            return list(zip_longest(old, new))
        old_keys = [_key(keys[0], self._diff.old[number]) for number in old]
        new_keys = [_key(keys[0], self._diff.new[number]) for number in new]
        pairs: list[tuple[int | None, int | None]] = []
        i = j = 0
        for unlike in differences(old_keys, new_keys):
            pairs += zip(old[i : unlike.old.start], new[j : unlike.new.start], strict=True)
            i, j = unlike.old.stop, unlike.new.stop
            pairs += self._paired(old[unlike.old.start : i], new[unlike.new.start : j], keys[1:])
        return [*pairs, *zip(old[i:], new[j:], strict=True)]

    def page(self, start: int = 0, stop: int | None = None, fold: bool = True) -> str:
        stop = len(self._rows) if stop is None else stop
        pieces: list[str] = []
        while start < stop and len(pieces) < PAGE:
            if fold and (end := self._folds.get(start)):
                pieces.append(_gap("ir-fold", start, end, False, plural(end - start, "unchanged line")))
                start = end
            else:
                pieces.append(self._html(self._rows[start]))
                start += 1
        return "".join(pieces) + _rest(start, stop, fold)

    def _html(self, row: _Row) -> str:
        old, new = (row.partner if index is None else index for index in (row.old, row.new))
        marks: tuple[list[range], list[range]] = ([], [])
        if row.changed and old is not None and new is not None:
            marks = changed_stretches(clip(self._diff.old[old].lstrip()), clip(self._diff.new[new].lstrip()))
        if self._split:
            halves = self._side(row, False, marks[0], [row.old]), self._side(row, True, marks[1], [row.new])
            return f'<div class="ir-pair">{"".join(halves)}</div>'
        return self._side(row, row.new is not None, marks[row.new is not None], [row.old, row.new])

    def _side(self, row: _Row, is_new: bool, marked: list[range], indices: list[int | None]) -> str:
        index, lines = (row.new, self._diff.new) if is_new else (row.old, self._diff.old)
        if index is None:
            return '<div class="ir-row ir-absent"></div>'
        kind, sign = ("", " ") if not row.changed else (" ir-added", "+") if is_new else (" ir-removed", "&minus;")
        numbers = "".join(_number("" if index is None else index + 1) for index in indices)
        code = _code(lines[index], self._language, marked)
        return f'<div class="ir-row{kind}">{numbers}<span class="ir-sign">{sign}</span>{code}</div>'


def _key(pattern: re.Pattern[str], line: str) -> str:
    found = pattern.match(line)
    return found[1] if found else ""


def _number(number: int | str) -> str:
    return f'<span class="ir-line">{number} </span>'


def _code(line: str, language: str, marked: Sequence[range] = ()) -> str:
    """The style tells the indent, so that the rest of a long line wraps to just inside it."""
    text = line.lstrip()
    indent = line[: len(line) - len(text)]
    code = highlight(clip(text), language, marked)
    return f'<span class="ir-code" style="--indent:{min(len(indent), _DEEPEST_INDENT)}">{indent}{code}</span>'


def _rest(start: int, stop: int, fold: bool) -> str:
    return _gap("ir-more", start, stop, fold, f"{stop - start:,} more") if start < stop else ""


def _gap(kind: str, start: int, stop: int, fold: bool, label: str) -> str:
    data = f'data-start="{start}" data-stop="{stop}" data-fold="{int(fold)}"'
    return f'<button class="ir-gap {kind}" {data}>⋯ {label}</button>'
