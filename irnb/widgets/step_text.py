"""What every view of a trace says about a step."""

from __future__ import annotations

from collections import Counter
from html import escape

from irnb.ir import plural
from irnb.trace import Step, Trace


def trace_summary(trace: Trace) -> str:
    passes = [step for step in trace if step.before is not None]
    changed = sum(step.changed for step in passes)
    return f"{changed} of {len(passes)} {'pass' if len(passes) == 1 else 'passes'} changed the IR"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.{int(seconds < 0.01)}f} ms"


def counts(step: Step) -> str:
    if step.before is None:
        return plural(step.added, "line")
    return f"+{step.added} -{step.removed}" if step.changed else "no change"


def counts_html(step: Step) -> str:
    text = counts(step)
    if step.before is not None and step.changed:
        text = f'<span class="ir-plus">+{step.added}</span> <span class="ir-minus">&minus;{step.removed}</span>'
    return f'<span class="ir-counts">{text}</span>'


def about_html(step: Step) -> str:
    """What the pass does, and which of its rules fired."""
    rules = "".join(
        f'<span class="ir-rule">{escape(name)} <b>&times;{count}</b></span> '
        for name, count in Counter(step.rules).most_common()
        if count
    )
    return f'<div class="ir-about">{escape(step.summary)}</div>' + (rules and f'<div class="ir-rules">{rules}</div>')
