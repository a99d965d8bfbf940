"""What every view of a trace says about a step."""

from __future__ import annotations

from collections import Counter
from html import escape

from irnb.ir import plural
from irnb.trace import Step, Trace
from irnb.widgets.highlight import clip

_SURVEYED = 16_000_000  # the work done on a log before anything is shown, in bytes read
_LONGEST_MESSAGE = 200  # lines
_MOST_RULES = 4


def opening_steps(trace: Trace) -> list[Step]:
    """The first steps, as many as can be compared at once: all, unless it is a long log."""
    steps, work = [], 0
    for step in trace:
        if (work := work + step.size) > _SURVEYED:
            break
        steps.append(step)
        if step.size:  # a dump that is the same as the last is only read
            work += 8 * step.size + 20_000 if step.changed else 2000
    return steps


def stands_out(step: Step) -> bool:
    """Whether it is listed even when unchanged steps are not."""
    return step.changed or step.status != "ok" or bool(step.message)


def trace_summary(trace: Trace, known: list[Step]) -> str:
    """`known` are the steps that may be asked about their changes."""
    if len(known) < len(trace):
        text = f"{len(trace):,} steps"
    else:
        passes = [step for step in trace if (step.has_diff or step.size) and step.status not in ("not run", "off")]
        noun = "dump" if any(step.when == "before" for step in passes) else "pass"
        total = f"{len(passes):,} {noun if len(passes) == 1 else {'dump': 'dumps', 'pass': 'passes'}[noun]}"
        text = f"{sum(step.changed and step.has_diff for step in passes):,} of {total} changed the IR"
        if not_run := sum(step.status == "not run" for step in trace):
            text += f"; {not_run:,} more {'was' if not_run == 1 else 'were'} not run"
    if failed := next((step for step in (*known, *trace[-1:]) if step.failed), None):
        return f"{text}; {failed.name} failed"
    return f"{text}; the last is cut short" if trace and trace[-1].status == "cut short" else text


def label(step: Step) -> str:
    return f"before {step.name}" if step.when == "before" else step.name


def counts(step: Step) -> str:
    if step.status != "ok":
        return step.status
    if not step.has_diff:
        return plural(step.added, "line")
    return f"+{step.added} -{step.removed}" if step.changed else "message" if step.message else "no change"


def counts_html(step: Step) -> str:
    text = counts(step)
    if step.status in ("failed", "cut short"):
        text = f'<b class="ir-minus">{text}</b>'
    elif step.has_diff and step.changed:
        text = f'<span class="ir-plus">+{step.added}</span> <span class="ir-minus">&minus;{step.removed}</span>'
    return f'<span class="ir-counts">{text}</span>'


def notes(step: Step) -> list[str]:
    """What a reader must know so as not to misread its diff."""
    said = []
    if step.when == "before" and step.has_diff and step.changed:
        said.append("This is the IR before the pass ran, so the changes are those of earlier passes.")
    if step.status == "cut short":
        said.append("This dump is cut short. It is compared only as far as it goes.")
    return said


def about_html(step: Step) -> str:
    """What the pass does, which of its rules fired, and what it said."""
    fired = [
        f'<span class="ir-rule">{escape(str(name))} <b>&times;{escape(str(count))}</b></span> '
        for name, count in Counter(step.rules).most_common()
        if count
    ]
    rules = "".join(fired[:_MOST_RULES])
    if others := fired[_MOST_RULES:]:
        rules += f"<details><summary>{len(others)} more</summary>{''.join(others)}</details>"
    options = step.options and f' <span class="ir-faint">{escape(clip(step.options))}</span>'
    pieces = [f'<div class="ir-about">{escape(step.summary)}{options}</div>']
    pieces += [f'<div class="ir-about">{note}</div>' for note in notes(step)]
    pieces.append(rules and f'<div class="ir-rules">{rules}</div>')
    if lines := step.message.splitlines():
        rest = [f"… step.message has {len(lines) - _LONGEST_MESSAGE:,} more lines"] * (len(lines) > _LONGEST_MESSAGE)
        text = escape("\n".join([*map(clip, lines[:_LONGEST_MESSAGE]), *rest]))
        pieces.append(f'<div class="ir-message{" ir-failure" * step.failed}">{text}</div>')
    return "".join(pieces)
