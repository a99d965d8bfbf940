"""The pass stepper."""

from __future__ import annotations

import time
from contextlib import suppress
from functools import lru_cache
from html import escape
from itertools import groupby
from typing import Any

import traitlets

from irnb.ir import Error
from irnb.trace import Step, Trace
from irnb.widgets.base import View, assets
from irnb.widgets.rows import DiffRows, TextRows
from irnb.widgets.step_text import about_html, counts_html, duration, label, opening_steps, stands_out, trace_summary

WINDOW = 2000  # steps that the browser lists at a time
_SLICE = 0.05  # seconds of counting in one answer, during which the kernel can answer nothing else
_LARGEST_UNASKED = 1 << 23  # bytes; a larger dump is compared only when it is opened


class Stepper(View):
    """Steps through a trace. `index`, `mode` and `show_unchanged` can be set and observed."""

    _esm = assets("shared.js", "stepper.js")
    _css = assets("code.css", "controls.css", "stepper.css")

    index = traitlets.Int().tag(sync=True)
    mode = traitlets.Enum(["unified", "split", "text"], "unified").tag(sync=True)
    show_unchanged = traitlets.Bool(False).tag(sync=True)

    def __init__(self, trace: Trace, **traits: Any) -> None:
        self.trace = trace
        self._rows = lru_cache(maxsize=4)(self._make_rows)
        super().__init__(**{"index": _first_shown(trace)} | traits)

    @property
    def step(self) -> Step:
        """The step that is on show."""
        return self.trace[self.index]

    @traitlets.validate("index")
    def _check_index(self, proposal: Any) -> int:
        if not -len(self.trace) <= proposal.value < len(self.trace):
            raise traitlets.TraitError(f"the trace has {len(self.trace)} steps, so there is no step {proposal.value}")
        return proposal.value % len(self.trace)

    def _make_rows(self, index: int, mode: str) -> TextRows | DiffRows:
        step = self.trace[index]
        if mode == "text" or not step.has_diff or (step.failed and not step.changed):
            return TextRows(step.after.listing, step.language)
        return DiffRows(step.compare(), step.language, split=mode == "split")

    def answer_outline(self, index: int = 0) -> dict[str, Any]:
        """The window of steps around `index`. A log's steps are listed before their changes are known."""
        start = index - index % WINDOW
        stop = min(start + WINDOW, len(self.trace))
        groups = [_jump(start - 1, f"{start:,} earlier") if start else ""]
        for phase, members in groupby(enumerate(self.trace[start:stop], start), lambda member: member[1].phase):
            heading = f'<div class="ir-phase">{escape(phase)}</div>' if phase else ""
            groups.append(f'<div class="ir-group">{heading}{"".join(_entry(*member) for member in members)}</div>')
        groups.append(_jump(stop, f"{len(self.trace) - stop:,} later") if stop < len(self.trace) else "")
        return {"html": "".join(groups), "summary": self._summary(), "total": len(self.trace)}

    def answer_entries(self, indices: list[int]) -> dict[str, Any]:
        """Counts the changes of as many of the steps as a moment allows."""
        entries, deadline = [], time.monotonic() + _SLICE
        for index in indices:
            step = self.trace[index]
            with suppress(Error):  # opening the step will show it
                if step.size <= _LARGEST_UNASKED:
                    stands_out(step)
            entries.append(_entry(index, step))
            if time.monotonic() > deadline:
                break
        return {"entries": entries, "summary": self._summary()}

    def _summary(self) -> str:
        is_known = len(self.trace) <= 10 * WINDOW and all(step.is_counted for step in self.trace)
        return trace_summary(self.trace, list(self.trace) if is_known else [])

    def answer_step(self, index: int, mode: str) -> dict[str, Any]:
        step = self.trace[index]
        rows = self.answer_rows(index, mode)
        facts = " · ".join(filter(None, [f"step {index}", step.phase, step.scope, duration(step.seconds)]))
        title = f'<b>{escape(label(step))}</b> {counts_html(step)} <span class="ir-faint">{escape(facts)}</span>'
        return {
            "heading": f'<div class="ir-title">{title}</div>{about_html(step)}',
            "has_diff": step.has_diff,
            "rows": rows,
            "entry": _entry(index, step),
        }

    def answer_rows(self, index: int, mode: str, **stretch: Any) -> str:
        return self._rows(index, mode).page(**stretch)


def _first_shown(trace: Trace) -> int:
    """The pass that a tool failed at, else the first change."""
    if trace and trace[-1].failed:
        return len(trace) - 1
    return next((number for number, step in enumerate(opening_steps(trace)) if step.has_diff and step.changed), 0)


def _entry(index: int, step: Step) -> str:
    kind, counts = "ir-uncounted", ""
    if step.is_counted:
        kind = "ir-not-run" if step.status == "not run" else "" if stands_out(step) else "ir-unchanged"
        counts = counts_html(step)
    name = f'<span class="ir-step-name">{escape(label(step))}</span>'
    attributes = f'class="ir-step {kind}" role="option" data-index="{index}" title="{escape(step.scope)}"'
    return f"<div {attributes}>{name}{counts}</div>"


def _jump(index: int, text: str) -> str:
    return f'<button class="ir-gap" data-index="{index}">⋯ {text}</button>'
