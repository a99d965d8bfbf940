"""Questions about a whole trace: where a text is, which functions there are, and how many ops of each dialect."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from irnb.ir.definitions import OPAQUE, lookup
from irnb.ir.progress import track
from irnb.trace.lines import dialect_counts, function_starts

if TYPE_CHECKING:
    from irnb.trace.steps import Step

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Matches:
    """How often a text occurs after each step. `first`, `last` and `removed_by` are indices of steps, or None."""

    text: str
    counts: list[int]
    first: int | None
    last: int | None
    removed_by: int | None

    def __bool__(self) -> bool:
        return self.first is not None

    def __repr__(self) -> str:
        return f"<irnb.Matches of {self.text!r}: {f'steps {self.first} to {self.last}' if self else 'none'}>"


def _of_each_state(steps: Sequence[Step], title: str, measure: Callable[[Step], T]) -> list[T]:
    """A step that changed nothing has the value of the one before."""
    values: list[T] = []
    for step in track(steps, title):
        values.append(measure(step) if step.changed or not values else values[-1])
    return values


def pattern_of(text: str) -> re.Pattern[str]:
    """The name of a known op matches only whole, so that `tensor.empty` is not found in `flow.tensor.empty`."""
    literal = re.escape(text)
    is_op = not text.endswith(".") and "." in text and re.fullmatch(r"[\w.]+", text) and lookup(text) is not OPAQUE
    return re.compile(rf"{literal}(?<![\w.]{literal})(?![\w])" if is_op else literal or "(?!)")


def search(steps: Sequence[Step], text: str) -> Matches:
    pattern = pattern_of(text)
    counts = _of_each_state(steps, "Searching", lambda step: len(pattern.findall(step.after.spelled_out)))
    present = [index for index, count in enumerate(counts) if count]
    if not present:
        return Matches(text, counts, None, None, None)
    after = present[-1] + 1
    is_removed = after < len(steps) and steps[after].language == "mlir" and steps[after].status != "cut short"
    return Matches(text, counts, present[0], present[-1], after if is_removed else None)


def op_counts(steps: Sequence[Step]) -> list[Counter[str]]:
    def count(step: Step) -> Counter[str]:
        return dialect_counts(step.after.listing) if step.language == "mlir" else Counter()

    return _of_each_state(steps, "Counting ops", count)


def functions(steps: Sequence[Step]) -> list[str]:
    found = _of_each_state(steps, "Listing functions", lambda step: function_starts(step.after.listing.split("\n")))
    pairs = zip(steps, found, strict=True)
    return list(dict.fromkeys(name for step, names in pairs if step.language == "mlir" for name in names))
