"""The pass stepper."""

from __future__ import annotations

from functools import lru_cache
from html import escape
from itertools import groupby
from typing import Any

import traitlets

from irnb.trace import Step, Trace
from irnb.widgets.base import View, assets
from irnb.widgets.rows import DiffRows, TextRows
from irnb.widgets.step_text import about_html, counts_html, duration, trace_summary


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
        first_change = next((number for number, step in enumerate(trace) if step.before and step.changed), 0)
        super().__init__(**{"index": first_change} | traits)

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
        if mode == "text" or step.before is None:
            return TextRows(step.after.listing, step.language)
        return DiffRows(step.compare(), step.language, split=mode == "split")

    def answer_outline(self) -> dict[str, str]:
        groups = []
        for phase, members in groupby(enumerate(self.trace), lambda member: member[1].phase):
            heading = f'<div class="ir-phase">{escape(phase)}</div>' if phase else ""
            groups.append(f'<div class="ir-group">{heading}{"".join(_entry(*member) for member in members)}</div>')
        return {"html": "".join(groups), "summary": trace_summary(self.trace)}

    def answer_step(self, index: int, mode: str) -> dict[str, Any]:
        step = self.trace[index]
        facts = " · ".join(filter(None, [f"step {index}", step.phase, duration(step.seconds)]))
        title = f'<b>{escape(step.name)}</b> {counts_html(step)} <span class="ir-faint">{escape(facts)}</span>'
        return {
            "heading": f'<div class="ir-title">{title}</div>{about_html(step)}',
            "has_diff": step.before is not None,
            "rows": self.answer_rows(index, mode),
        }

    def answer_rows(self, index: int, mode: str, **stretch: Any) -> str:
        return self._rows(index, mode).page(**stretch)


def _entry(index: int, step: Step) -> str:
    kind = "ir-step" if step.changed else "ir-step ir-unchanged"
    name = f'<span class="ir-step-name">{escape(step.name)}</span>'
    return f'<div class="{kind}" role="option" data-index="{index}">{name}{counts_html(step)}</div>'
