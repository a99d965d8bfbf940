"""How the answers of `find_bad_pass` and `find_bad_dispatch`, and a reproducer, show themselves."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from irnb.debug.bad_dispatch import BadDispatch
from irnb.debug.bad_pass import BadPass, StepCheck
from irnb.debug.reproducers import Reproducer
from irnb.trace.lines import without_locations
from irnb.widgets.highlight import clip, code_html, source_line
from irnb.widgets.static import changes_html, frame

if TYPE_CHECKING:
    from irnb.widgets.graph_view import GraphView

Result = BadPass | BadDispatch | Reproducer
_MOST_ROWS, _MOST_LINES, _DIFF_BUDGET = 30, 12, 20_000


class _Row(NamedTuple):
    kind: str  # good, bad or faint
    place: str
    name: str
    status: str
    note: str


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _error(error: float) -> str:
    return f"relative error {error:.1e}" if error else ""


def _step_rows(result: BadPass) -> Iterator[_Row]:
    """Steps that changed no result share a row, and so do those that cannot run for one reason."""

    def key(check: StepCheck) -> object:
        return (check.status, check.reason) if check.status in ("same", "cannot run") else check.index

    for _, group in groupby(result.checks, key):
        first, *others = checks = list(group)
        name = f"{first.step.name} … {others[-1].step.name}" if others else first.step.name
        kind = {"differs": "bad", "cannot run": "faint"}.get(first.status, "good")
        note = first.reason if kind == "faint" else "" if first.status == "same" else _error(first.error)
        yield _Row(kind, _span(first.index, checks[-1].index), name, first.status, note)


def _dispatch_rows(result: BadDispatch) -> Iterator[_Row]:
    for _, group in groupby(enumerate(result.checks), lambda pair: pair[1].status == "agrees" or pair):
        numbers, checks = zip(*group, strict=True)
        first = checks[0]
        name = first.name if len(checks) == 1 else f"{len(checks)} dispatches"
        kind = {"agrees": "good", "cannot run": "faint"}.get(first.status, "bad")
        note = first.reason if kind == "faint" else _error(max(check.error for check in checks))
        note = f"{note} at most" if note and len(checks) > 1 else "" if first.status == "stopped" else note
        yield _Row(kind, _span(numbers[0], numbers[-1]), name, first.status, note)


def _rows(result: Result) -> list[_Row]:
    """A pass's search ends with its culprit, and the dispatches that matter most come first."""
    if isinstance(result, Reproducer):
        return []
    rows = list(_step_rows(result) if isinstance(result, BadPass) else _dispatch_rows(result))
    if len(rows) <= _MOST_ROWS:
        return rows
    gap = _Row("faint", "…", f"{len(rows) - _MOST_ROWS} more rows are in .checks", "", "")
    return [gap, *rows[-_MOST_ROWS:]] if isinstance(result, BadPass) else [*rows[:_MOST_ROWS], gap]


def _source(result: Result) -> list[tuple[int, str]]:
    """The culprit's lines in the user's text."""
    locations = result.culprit.locations if isinstance(result, BadDispatch) and result.culprit else []
    return [(at.line, clip(without_locations(source_line(at)))) for at in locations[-_MOST_LINES:]]


def text_of(result: Result) -> str:
    rows = _rows(result)
    widths = [max((len(row[column]) for row in rows), default=0) for column in (1, 2, 3)]
    table = [f"  {r.place:>{widths[0]}}  {r.name:{widths[1]}}  {r.status:{widths[2]}}  {r.note}".rstrip() for r in rows]
    source = [f"  {line:4} | {text}" for line, text in _source(result)]
    return "\n\n".join(filter(None, map("\n".join, ([result.headline, *result.details], source, table))))


def html_of(result: Result) -> str:
    kind = "" if isinstance(result, Reproducer) else "ir-bad" if result else "ir-good"
    parts = [f'<p class="ir-verdict {kind}">{escape(result.headline)}</p>']
    parts += [f"<pre>{escape(detail)}</pre>" for detail in result.details]
    if source := _source(result):
        lines = (
            f'<tr><td class="ir-faint">{line}</td><td>{code_html(text, "mlir")}</td></tr>' for line, text in source
        )
        parts.append(f'<table class="ir-checks ir-source">{"".join(lines)}</table>')
    if rows := _rows(result):
        cells = (
            f'<tr><td class="ir-faint">{row.place}</td><td>{escape(row.name)}</td>'
            f'<td class="ir-{row.kind}">{row.status}</td><td class="ir-faint">{escape(clip(row.note))}</td></tr>'
            for row in rows
        )
        parts.append(f'<table class="ir-checks">{"".join(cells)}</table>')
    if isinstance(result, BadPass) and result.culprit is not None and result.culprit.has_diff:
        changes = changes_html(result.culprit, _DIFF_BUDGET)
        parts.append(f"<details><summary>What the pass changed</summary>{changes}</details>")
    title = {BadPass: "Passes", BadDispatch: "IREE's dispatches", Reproducer: "Reproducer"}[type(result)]
    hint = "" if isinstance(result, Reproducer) else ".view() draws the dispatches by their error"
    return frame("", title, hint, "".join(parts), "verdicts.css")


def graph_view(result: BadPass | BadDispatch) -> GraphView:
    from irnb.widgets.graph_view import GraphView

    view = GraphView(result.graph, color_by="error")
    view.dispatch = result.dispatch
    return view
