"""Source positions, and the errors that point at them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

_EXCERPT_WIDTH = 120
ABRIDGED_ENDS = _EXCERPT_WIDTH
# What stands for a long string of weights in a file's text: its two ends, around its number and its true length.
ABRIDGED = re.compile(rf"0x\w{{{ABRIDGED_ENDS}}}\.\.\.[0-9]{{1,18}}_([0-9]{{1,18}})\.\.\.\w{{{ABRIDGED_ENDS}}}")


@dataclass(eq=False, repr=False)
class Source:
    """A text that was parsed, under the name that messages give it."""

    name: str
    text: str
    first_line: int = 1
    location_aliases: dict[str, str] = field(default_factory=dict)  # "#loc1": what stands inside its loc(...)
    whole: Source | None = None  # for one part of a split file, which has the same text but aliases of its own

    @cached_property
    def line_starts(self) -> list[int]:
        if self.whole:
            return self.whole.line_starts
        starts = [0]
        while start := self.text.find("\n", starts[-1]) + 1:  # crosses weights many times faster than a pattern
            starts.append(start)
        return starts


class Location(NamedTuple):
    """A place in a source. `debug` is the `loc(...)` written there, if any."""

    source: Source
    offset: int
    debug: str | None = None

    @property
    def line(self) -> int:
        return bisect_right(self.source.line_starts, self.offset) - 1 + self.source.first_line

    @property
    def line_start(self) -> int:
        return self.source.text.rfind("\n", 0, self.offset) + 1

    @property
    def column(self) -> int:
        start = self.line_start
        abridged = ABRIDGED.finditer(self.source.text, start, self.offset)
        return self.offset - start + 1 + sum(int(found[1]) - len(found[0]) for found in abridged)

    def excerpt(self) -> str:
        """The line, cut to a readable width, with a caret under the column."""
        before = min(self.offset - self.line_start, _EXCERPT_WIDTH // 2)
        start = self.offset - before
        line = self.source.text[start : start + _EXCERPT_WIDTH + 1].partition("\n")[0].rstrip().replace("\t", " ")
        if len(line) > _EXCERPT_WIDTH:
            line = line[:_EXCERPT_WIDTH] + "..."
        lead = "..." if start > self.line_start else ""
        return f"{lead}{line}\n{' ' * (len(lead) + before)}^"

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class Error(Exception):
    """Base of every error that a user's input can cause."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location

    @property
    def line(self) -> int | None:
        return self.location.line if self.location else None

    @property
    def column(self) -> int | None:
        return self.location.column if self.location else None

    def __str__(self) -> str:
        if self.location is None:
            return f"error: {self.message}"
        return f"{self.location}: error: {self.message}\n{self.location.excerpt()}"

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback: the fault is in the input, not in irnb's frames."""
        return [str(self)]


class ErrorList(Error):
    """Several errors reported at once, so that the user need not find them one run at a time."""

    def __init__(self, message: str, errors: Sequence[Error] = ()) -> None:
        super().__init__(message, errors[0].location if errors else None)
        self.errors = list(errors)

    def __str__(self) -> str:
        return "\n".join([*map(str, self.errors), self.message])


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
