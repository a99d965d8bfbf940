"""How a run and its precision show themselves: the findings first, then the graph with the culprit selected."""

from __future__ import annotations

import uuid
from collections.abc import Collection, Sequence
from html import escape
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from irnb.dataflow import Dispatch
from irnb.debug.inspection import Run, report
from irnb.debug.inspection.findings import Finding
from irnb.debug.inspection.precision import Precision
from irnb.ir import Error
from irnb.widgets import static
from irnb.widgets.graph_view import GraphView
from irnb.widgets.highlight import clip, code_html, source_line

_MOST_FINDINGS, _MOST_ROWS = 12, 300
_LABELS = {"zeros": "First all zeros", "uninitialized": "Uninitialised read"}


class RunView(GraphView):
    """A run's graph, coloured by health. `color_by="error"` and `"own error"` come with `run.precision()`."""

    def __init__(self, run: Run, **traits: Any) -> None:
        if not isinstance(run, Run):
            raise Error("a RunView takes a run, from irnb.inspect")
        self.run = run
        opening: dict[str, Any] = {"color_by": "health", "tab": "source"}
        if culprit := _culprit(run):
            opening |= dict.fromkeys(("selected", "opened"), run.graph.nodes.index(culprit))
        super().__init__(run.graph, **opening | traits)

    def answer_about(self) -> dict[str, Any]:
        return super().answer_about() | {"runs": False}  # it has been timed, and on the real inputs

    def _expression(self, node: Any) -> str:
        record = self.run.health.worst.get(node)
        return super()._expression(node) if record is None or record.number is None else f"run[{record.number}]"

    def _facts(self, dispatch: Dispatch) -> dict[str, str]:
        facts = super()._facts(dispatch)
        if (record := self.run.health.worst.get(dispatch)) is None:
            return {"ran": "never"} | facts
        found = (one for one in self.run.findings if one.dispatch is record)
        faults = "".join(f"<div><b>line {one.line}:</b> {escape(one.message)}</div>" for one in found)
        facts["gives"] = "".join(f"<div>{escape(str(one))}</div>" for one in record.outputs)
        return {"fault": faults} | {name: text for name, text in facts.items() if name not in ("health", "magnitude")}


def _culprit(run: Run) -> Dispatch | None:
    return next((one.dispatch.node for one in run.findings if one.dispatch), None)


def _finding(finding: Finding, label: str, kind: str = "ir-fault") -> str:
    code = ""
    if location := finding.location:
        code = (
            f'<span class="ir-faint">{location.line}</span>  {code_html(clip(source_line(location).strip()), "mlir")}'
        )
    return (
        f'<div class="ir-finding {kind}"><div><b>{label}</b> {escape(finding.message)}</div>'
        f'<div class="ir-mono ir-quoted">{code}</div><div class="ir-faint">{escape(finding.place)}</div></div>'
    )


def _table(title: str, rows: Sequence[Sequence[str]], marked: Collection[str], left: Collection[int]) -> str:
    """Its columns are set right, but for those in `left`. A row is marked by its first cell."""
    lines = []
    for number, row in enumerate(rows):
        tag = "td" if number else "th"
        cells = (f"<{tag}{' class=ir-left' * (i in left)}>{escape(cell)}</{tag}>" for i, cell in enumerate(row))
        lines.append(f"<tr{' class=ir-marked' * (row[0] in marked)}>{''.join(cells)}</tr>")
    table = f'<div class="ir-scroll"><table>{"".join(lines)}</table></div>'
    return f'<details class="ir-table"><summary>{escape(title)}</summary>{table}</details>'


def _report(run: Run) -> str:
    pieces = [_finding(one, _LABELS.get(one.kind, "First NaN or Inf")) for one in run.findings[:_MOST_FINDINGS]]
    others = [one for one in run.nonfinite_inputs if one is not run.first_nonfinite]
    pieces += [_finding(one, "Note", "") for one in others[:_MOST_FINDINGS]]
    if not run.findings:
        text = "No op made a NaN or an infinity, no output collapsed to zeros, and nothing uninitialised was read."
        pieces.insert(0, f'<div class="ir-finding ir-healthy">{text}</div>')
    if shown := report.shown_dispatches(run, _MOST_ROWS):
        part = f" {shown[0].number} to {shown[-1].number}" * (len(shown) < len(run.dispatches))
        marked = {str(one.dispatch.number) for one in run.findings if one.dispatch}
        pieces.append(_table(f"Outputs of dispatches{part}", report.table(shown), marked, (1, 3)))
    return static.frame("", "Run", run.summary(), "".join(pieces), "run.css")


def _drawing(run: Run, name: str = "") -> str:
    return static.graph_html(run.graph, name, run.graph.to_svg(True, _culprit(run), "health"))


def run_bundle(run: Run, include: Collection[str] | None = None) -> dict[str, str]:
    if include is not None and "text/html" not in include:
        return {"text/plain": str(run)}
    return {"text/plain": str(run), "text/html": _report(run) + (_drawing(run) if run.dispatches else "")}


def show(run: Run) -> None:
    """The report stays. The static drawing stands in for the widget, as a graph's does."""
    if not hasattr(get_ipython(), "kernel") or not run.dispatches:
        display(run_bundle(run), raw=True)
        return
    name = f"irnb-{uuid.uuid4().hex}"
    display({"text/plain": str(run), "text/html": _report(run)}, raw=True)
    display({"text/plain": "", "text/html": _drawing(run, name)}, raw=True)
    RunView(run, _stands_in=name).display_as_output()


def precision_bundle(precision: Precision) -> dict[str, str]:
    ranked = sorted(precision, key=lambda one: -one.own if one.own >= 0 else 1)[:_MOST_ROWS]
    rows = [[str(x.dispatch.number), x.dispatch.name, f"{x.own:.1e}", f"{x.accumulated:.1e}"] for x in ranked]
    table = _table("Dispatches by their own error", [["#", "dispatch", "own", "accumulated"], *rows], (), (1,))
    body = f'<div class="ir-plot">{precision.to_svg()}</div>{table}'
    html = static.frame("", "Precision", precision.summary(), body, "run.css")
    return {"text/plain": str(precision), "text/html": html}
