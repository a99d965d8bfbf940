"""The pass stepper."""

from __future__ import annotations

import time
from bisect import bisect_left
from contextlib import suppress
from functools import lru_cache
from html import escape
from itertools import groupby
from typing import Any

import traitlets

from irnb.dataflow.measures import duration
from irnb.explore import Lowering
from irnb.explore.decorators import OWN_PASSES
from irnb.ir import Error
from irnb.rewrite import PASSES
from irnb.trace import Snapshot, Step, Trace
from irnb.trace.diff import Diff
from irnb.trace.search import pattern_of
from irnb.widgets import drawers
from irnb.widgets.base import View, assets, bind, script
from irnb.widgets.chart import chart
from irnb.widgets.rows import Row, Rows
from irnb.widgets.step_text import about_html, counts_html, label, opening_steps, stands_out, trace_summary

WINDOW = 2000  # steps that the browser lists at a time
_SLICE = 0.05  # seconds of counting in one answer, during which the kernel can answer nothing else
_LARGEST_UNASKED = 1 << 23  # bytes; a larger dump is compared only when it is opened
_MOST_MARKED = 5000  # lines on each side


class Stepper(View):
    """Steps through a trace. Each trait can be set and observed, and an edit of the pipeline replaces `trace`."""

    _esm = script("outline.js", "editor.js", "chart.js", "drawer.js", "stepper.js")
    _css = assets("code.css", "controls.css", "stepper.css", "drawing.css", "arrays.css")

    trace = traitlets.Instance(Trace)
    index = traitlets.Int().tag(sync=True)
    base = traitlets.Int(None, allow_none=True, help="The step to compare with, if not the last").tag(sync=True)
    mode = traitlets.Enum(["unified", "split", "text"], "unified").tag(sync=True)
    function = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    query = traitlets.Unicode().tag(sync=True)
    editing = traitlets.Bool(False).tag(sync=True)
    show_unchanged = traitlets.Bool(False).tag(sync=True)
    show_locations = traitlets.Bool(False).tag(sync=True)
    show_constants = traitlets.Bool(False).tag(sync=True)

    def __init__(self, trace: Trace, **traits: Any) -> None:
        if not isinstance(trace, Trace) or not trace:
            raise Error("a Stepper takes a trace that has steps, from irnb.lower or irnb.load_log")
        self._start_caches()
        super().__init__(**{"trace": trace, "index": _first_shown(trace)} | traits)
        self.observe(self._forget, "trace")

    @property
    def step(self) -> Step:
        """The step that is on show."""
        return self.trace[self.index]

    @traitlets.validate("index", "base")
    def _check_index(self, proposal: Any) -> int | None:
        if proposal.value is not None and not -len(self.trace) <= proposal.value < len(self.trace):
            raise traitlets.TraitError(f"the trace has {len(self.trace)} steps, so there is no step {proposal.value}")
        return proposal.value and proposal.value % len(self.trace)

    def _start_caches(self) -> None:
        """New ones, since a request that is still at work would put the last trace's steps into cleared ones."""
        self._narrowed = lru_cache(maxsize=4)(lambda function: self.trace.only(function) if function else self.trace)
        self._step = lru_cache(maxsize=4)(self._make_step)
        self._rows = lru_cache(maxsize=4)(self._make_rows)

    def _forget(self, change: object) -> None:
        self._start_caches()
        with self.hold_sync():
            self.index, self.base = min(self.index, len(self.trace) - 1), None
            self.refresh()

    def _make_step(self, index: int, base: int | None, function: str | None) -> Step:
        trace = self._narrowed(function)
        return trace[index] if base is None or base == index else trace.compare(base, index)

    def _sides(self, index: int, base: int | None, function: str | None) -> tuple[tuple[int, Snapshot], ...]:
        """The step and the state of each side of a diff."""
        old = max(index - 1, 0) if base is None or base == index else base
        return tuple((number, self._narrowed(function)[number].after) for number in (old, index))

    def _make_rows(
        self,
        index: int,
        base: int | None = None,
        function: str | None = None,
        text: bool = False,
        locations: bool = False,
        constants: bool = False,
    ) -> Rows:
        request = dict(index=index, base=base, function=function, text=text, locations=locations, constants=constants)  # noqa: C408
        step, sides = self._step(index, base, function), self._sides(index, base, function)
        lines = step.after.lines if text or not (step.has_diff and step.changed) else None
        return Rows(
            step.compare() if lines is None else Diff(lines, lines, []),
            step.language,
            request,
            lambda line, number, is_new: sides[is_new][1].shown(line, number, locations, constants),
        )

    def answer_outline(self, index: int = 0, function: str | None = None) -> dict[str, Any]:
        """The window of steps around `index`. A log's steps are listed before their changes are known."""
        trace, start = self._narrowed(function), index - index % WINDOW
        stop = min(start + WINDOW, len(trace))
        groups = [_jump(start - 1, f"{start:,} earlier") if start else ""]
        for phase, members in groupby(enumerate(trace[start:stop], start), lambda member: member[1].phase):
            heading = f'<div class="ir-phase">{escape(phase)}</div>' if phase else ""
            groups.append(f'<div class="ir-group">{heading}{"".join(_entry(*member) for member in members)}</div>')
        groups.append(_jump(stop, f"{len(trace) - stop:,} later") if stop < len(trace) else "")
        return {"html": "".join(groups), "summary": _summary(trace), "total": len(trace)}

    def answer_entries(self, indices: list[int], function: str | None = None) -> dict[str, Any]:
        """Counts the changes of as many of the steps as a moment allows."""
        trace, entries, deadline = self._narrowed(function), [], time.monotonic() + _SLICE
        for index in (index for index in indices if index < len(trace)):
            with suppress(Error):  # opening the step will show it
                if trace[index].size <= _LARGEST_UNASKED:
                    stands_out(trace[index])
            entries.append(_entry(index, trace[index]))
            if time.monotonic() > deadline:
                break
        return {"entries": entries, "summary": _summary(trace)}

    def answer_chart(self) -> dict[str, Any]:
        return chart(self.trace)

    def answer_step(self, focus: dict[str, Any] | None = None, **which: Any) -> dict[str, Any]:
        """`focus` tells which lines to mark and to open at: by a `text`, by their `origin`, or one `line` of a side."""
        index, base, function = which["index"], which.get("base"), which.get("function")
        step, rows = self._step(index, base, function), self._rows(**which)
        marks = self._marks(rows, self._sides(index, base, function), **focus or {})
        heading = _heading(step, f"step {index}" if base in (None, index) else f"steps {base} → {index}")
        if function and not step.after.lines:
            heading += f'<div class="ir-about">This step has no @{escape(function)}.</div>'
        return {
            "heading": heading,
            "rows": rows.opening(_first_position(rows, marks)),
            "marks": [[index + 1 for index in side] for side in marks],
            "is_mlir": step.language == "mlir",
            "has_diff": step.has_diff and step.changed,
            "entry": _entry(index, self._narrowed(function)[index]),
        }

    def _marks(
        self,
        rows: Rows,
        sides: tuple[tuple[int, Snapshot], ...],
        text: str = "",
        origin: list[int] | None = None,
        line: int = 0,
        is_new: bool = True,
    ) -> list[list[int]]:
        """The indices of the lines of each side."""
        marks: list[list[int]] = [[], []]
        if line:
            marks[is_new] = [line - 1]
        elif origin:
            marks[True] = drawers.lines_from(self.trace, origin, sides[True][1], rows.diff.new)
        elif text:
            has, both = pattern_of(text).search, (rows.diff.old, rows.diff.new)
            marks = [[n for n, each in enumerate(side) if text in each and has(each)] for side in both]
        return [side[:_MOST_MARKED] for side in marks]

    def answer_rows(self, start: int, stop: int, fold: bool = False, upward: bool = False, **which: Any) -> list[Row]:
        return self._rows(**which).stretch(start, stop, fold, upward)

    def answer_search(self, text: str, function: str | None = None) -> dict[str, Any]:
        matches = self._narrowed(function).search(text)
        return {"html": drawers.search_html(self.trace, matches), "first": matches.first, "hits": drawers.hits(matches)}

    def answer_op(self, line: int, is_new: bool, **which: Any) -> dict[str, Any]:
        diff = self._rows(**which).diff
        index, snapshot = self._sides(which["index"], which.get("base"), which.get("function"))[is_new]
        _, numbers = snapshot.in_whole(diff.new if is_new else diff.old)
        marks = [[line] * (side == is_new) for side in (False, True)]
        return {"html": drawers.provenance_html(self.trace, index, numbers[line - 1]), "marks": marks}

    def answer_value(self, name: str, line: int, is_new: bool, **which: Any) -> dict[str, Any]:
        diff = self._rows(**which).diff
        html, lines = drawers.def_use_html(diff.new if is_new else diff.old, line, name, is_new)
        return {"html": html, "marks": [lines * (side == is_new) for side in (False, True)]}

    def answer_constant(self, name: str, index: int) -> dict[str, Any]:
        return {"html": drawers.constant_html(self.trace[index], name)}

    def answer_take(self, index: int, how: str) -> dict[str, Any]:
        step = self.trace[index]
        if how == "save":
            return {"name": f"{index}-{step.name}.{'mlir' if step.language == 'mlir' else 'py'}", "text": step.text}
        if how in ("graph", "run"):
            return {"html": drawers.graph_html(step) if how == "graph" else drawers.run_html(step)}
        name = bind("edited", self.trace) if how == "trace" else bind(f"step_{index}", step.module)
        return {"html": f"<div>The {'trace' if how == 'trace' else 'module'} is in the variable <b>{name}</b>.</div>"}

    def answer_pipeline(self) -> dict[str, Any] | None:
        """None if it cannot be edited."""
        if not isinstance(self.trace, Lowering):
            return None
        names = sorted(PASSES, key=lambda name: (name not in OWN_PASSES, name))
        offered = [[name, PASSES[name].summary] for name in names]
        return {"count": len(self.trace.passes), "text": self.trace.pipeline, "offered": offered}

    def answer_edit(self, action: str, index: int, argument: Any = None) -> None:
        trace = self.trace
        assert isinstance(trace, Lowering)
        match action:
            case "switch":
                edited = trace.switched(index, argument)
            case "move":
                edited, index = trace.moved(index, argument), argument
            case "add":
                edited, index = trace.inserted(argument, index), min(index, len(trace.passes)) + 1
            case _:
                edited = trace.rerun(start=index)
        with self.hold_sync():
            self.trace, self.index = edited, min(index, len(edited) - 1)


def _first_shown(trace: Trace) -> int:
    """The pass that a tool failed at, else the first change."""
    if trace[-1].failed:
        return len(trace) - 1
    return next((number for number, step in enumerate(opening_steps(trace)) if step.has_diff and step.changed), 0)


def _first_position(rows: Rows, marks: list[list[int]]) -> int | None:
    """That of the first marked line that changed, else of the first."""
    for change in rows.diff.changes if any(marks) else ():
        for is_new in (True, False):
            side, lines = marks[is_new], change[is_new]
            if (at := bisect_left(side, lines.start)) < len(side) and side[at] in lines:
                return rows.position(side[at], is_new)
    return next((rows.position(marks[is_new][0], is_new) for is_new in (True, False) if marks[is_new]), None)


def _summary(trace: Trace) -> str:
    is_known = len(trace) <= 10 * WINDOW and all(step.is_counted for step in trace)
    return trace_summary(trace, list(trace) if is_known else [])


def _heading(step: Step, place: str) -> str:
    facts = " · ".join(filter(None, [place, step.phase, step.scope, duration(step.seconds)]))
    title = f'<b>{escape(label(step))}</b> {counts_html(step)} <span class="ir-faint">{escape(facts)}</span>'
    return f'<div class="ir-title">{title}</div>{about_html(step)}'


def _entry(index: int, step: Step) -> str:
    kind, counts = "ir-uncounted", ""
    if step.is_counted:
        kind = {"not run": "ir-not-run", "off": "ir-off"}.get(step.status, "" if stands_out(step) else "ir-unchanged")
        counts = counts_html(step)
    time = "" if step.seconds is None else f'<span class="ir-counts ir-time">{duration(step.seconds)}</span>'
    name = f'<span class="ir-step-name">{escape(label(step))}</span>'
    tip = escape("\n".join(filter(None, [label(step), step.scope or step.summary])))
    return f'<div class="ir-step {kind}" role="option" data-index="{index}" title="{tip}">{name}{counts}{time}</div>'


def _jump(index: int, text: str) -> str:
    return f'<button class="ir-gap" data-index="{index}">⋯ {text}</button>'
