"""The data of the stepper's chart: ops by dialect along a trace."""

from __future__ import annotations

from collections import Counter
from typing import Any

from irnb.ir.progress import track
from irnb.trace import Step, Trace
from irnb.widgets.step_text import label, opening_steps

_MOST_COLUMNS = 120
_SAMPLES = 40  # of a log that is too long to compare all of
_MOST_DIALECTS = 14


def chart(trace: Trace) -> dict[str, Any]:
    """A column for each step that changed the IR, or for evenly spaced ones. Also the functions that those have."""
    if len(opening_steps(trace)) == len(trace):
        steps = enumerate(track(trace, "Comparing steps"))
        indices = _spread([n for n, step in steps if step.changed and step.language == "mlir"], _MOST_COLUMNS)
    else:
        indices = _spread(list(range(len(trace))), _SAMPLES)
    indices = [index for index in indices if trace[index].status != "cut short"]
    states = Trace(Step(label(trace[index]), trace[index].after) for index in indices)
    counts = states.op_counts()
    peaks: Counter[str] = Counter()
    for each in counts:
        peaks |= Counter({dialect: 1000 * count // each.total() + 1 for dialect, count in each.items()})
    del peaks["builtin"]
    chosen = dict(peaks.most_common(_MOST_DIALECTS))
    dialects = [dialect for dialect in peaks if dialect in chosen]
    columns = []
    for index, step, each in zip(indices, states, counts, strict=True):
        listed = [each[dialect] for dialect in dialects]
        columns.append({"index": index, "name": step.name, "counts": [*listed, each.total() - sum(listed)]})
    return {"dialects": [*dialects, "other"], "columns": columns, "functions": states.functions()}


def _spread(items: list[int], most: int) -> list[int]:
    return items if len(items) <= most else [items[n * (len(items) - 1) // (most - 1)] for n in range(most)]
