"""A run as text, and the table that its HTML shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from irnb.dataflow.measures import duration
from irnb.debug.inspection.statistics import share

if TYPE_CHECKING:
    from irnb.debug.inspection.run import DispatchRun, Run

_ROWS = 20


def shown_dispatches(run: Run, count: int = _ROWS) -> list[DispatchRun]:
    """All, or those around the first finding."""
    first = next((one.dispatch.number or 0 for one in run.findings if one.dispatch), 0)
    start = max(0, min(first - count // 4, len(run.dispatches) - count))
    return run.dispatches[start : start + count]


def table(records: Sequence[DispatchRun]) -> list[list[str]]:
    """A heading, and a row for each output."""
    rows = [["#", "dispatch", "time", "output", "min", "max", "mean", "NaN", "Inf", "zeros"]]
    for record in records:
        lead = [
            str(record.number),
            " ".join(filter(None, [record.node.name_parts[0], record.node.short_kind])),
            duration(record.seconds),
        ]
        for one in record.outputs:
            numbers = [f"{x:.4g}" if x == x else "" for x in (one.min, one.max, one.mean)]
            rows.append([*lead, one.type, *numbers, f"{one.nans:,}", f"{one.infs:,}", share(one.zeros)])
            lead = [""] * 3
    return rows


def text_of(run: Run) -> str:
    shown = shown_dispatches(run)
    rows = table(shown)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(n) if i in (1, 3) else cell.rjust(n) for i, (cell, n) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    lines += [f"... and {len(run.dispatches) - len(shown)} more in .dispatches"] * (len(shown) < len(run.dispatches))
    notes = [*run.findings, *(one for one in run.nonfinite_inputs if one is not run.first_nonfinite)]
    return "\n\n".join(
        [f"{run.signature}: {run.summary()}", *map(repr, notes[:_ROWS]), *["\n".join(lines)] * bool(shown)]
    )
