"""Writes a view as one file of HTML: the widget's own script, with the answers that it would ask a kernel for."""

from __future__ import annotations

import base64
import gzip
import json
import os
from collections.abc import Iterator
from html import escape
from typing import Any

from irnb.dataflow import Graph
from irnb.ir import Error, Module
from irnb.ir.collector import collector_paused
from irnb.ir.progress import track
from irnb.trace import Trace
from irnb.trace.steps import write_text
from irnb.widgets.base import View, assets
from irnb.widgets.graph_view import GraphView
from irnb.widgets.module_view import ModuleView
from irnb.widgets.stepper import WINDOW, Stepper

_LARGEST_LOG = 200_000_000  # bytes
_MOST_UNFOLDED = 600  # nodes of a graph that is also saved whole
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{css}</style>
<body>
<script type="text/plain" id="answers">{answers}</script>
<script type="module">{script}</script>
</body>
</html>
"""
_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"


def save_html(shown: Module | Trace | Graph, path: str | os.PathLike[str]) -> None:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"save_html takes a file's path, not a value of type {type(path).__name__}")
    match shown:
        case Trace():
            if len(shown) > 10 * WINDOW or sum(step.size for step in shown) > _LARGEST_LOG:
                raise Error(
                    "this log is too long for one page; save a part of it, as in trace[1000:1500].save_html(path)"
                )
            answers = _Answers(Stepper(shown, _is_offline=True))
            _ask_stepper(answers, shown)
        case Graph():
            answers = _Answers(GraphView(shown, _is_offline=True))
            _ask_graph(answers, shown)
        case Module():
            answers = _Answers(ModuleView(shown, _is_offline=True))
            answers.ask("module")
        case _:
            raise Error(
                f"irnb.save_html takes a module, a trace or a graph, not a value of type {type(shown).__name__}"
            )
    view = answers.view
    css, script = f"{view._css}{assets('saved.css')}", f"{view._esm}{assets('saved_search.js', 'saved.js')}"
    title = escape(repr(shown).strip("<>"))
    write_text(path, _PAGE.format(policy=_POLICY, title=title, css=css, answers=answers.packed(), script=script))


class _Answers:
    """Steps share most of their lines, and drawings most of their cards, so each long string is kept once."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._strings: dict[str, str] = {}
        self._entries: list[list[Any]] = []

    def ask(self, what: str, **arguments: Any) -> Any:
        """Also asks for the rows of each gap in the answer."""
        answer = self._keep(what, arguments)
        pending = list(_gaps(answer.get("rows", ()))) if isinstance(answer, dict) else []
        while pending:
            pending += _gaps(self._keep("rows", pending.pop()))
        return answer

    def _keep(self, what: str, arguments: dict[str, Any]) -> Any:
        try:
            answer = getattr(self.view, f"answer_{what}")(**arguments)
        except Error as error:
            self._entries.append([what, arguments, {"error": self._shared(str(error))}])
            return []
        self.add(what, arguments, answer)
        return answer

    def add(self, what: str, arguments: dict[str, Any], answer: Any) -> None:
        self._entries.append([what, arguments, {"answer": self._shared(answer)}])

    def _shared(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._strings.get(value) or self._strings.setdefault(value, str(len(self._strings)))
        if isinstance(value, dict):
            return {key: self._shared(item) for key, item in value.items()}
        if isinstance(value, list):  # mostly a row, whose numbers are not worth a call each
            return [item if item is None or type(item) is int else self._shared(item) for item in value]
        return value

    def packed(self) -> str:
        own = self.view.trait_names(sync=True)
        state = {name: value for name, value in self.view.get_state(own).items() if name not in ("_esm", "_css")}
        content = json.dumps([state, list(self._strings), self._entries], separators=(",", ":"))
        return base64.b64encode(gzip.compress(content.encode(), 6, mtime=0)).decode()


def _gaps(rows: list[Any]) -> Iterator[dict[str, Any]]:
    return (row["request"] for row in rows if isinstance(row, dict))


@collector_paused()
def _ask_stepper(answers: _Answers, trace: Trace) -> None:
    view, text = answers.view, dict[str, Any]()
    assert isinstance(view, Stepper)
    for index, step in enumerate(track(trace, "Saving steps")):
        if step.changed or not text:
            text = answers.ask("step", index=index, text=True)
            if step.has_diff and step.changed:
                answers.ask("step", index=index)
                continue
        shown = view.answer_step(index=index, text=True) | ({"rows": text["rows"]} if text else {})
        for as_text in (False, True):
            answers.add("step", {"index": index, "text": as_text}, shown)
    for start in range(0, len(trace), WINDOW):
        answers.ask("outline", index=start)
    answers.ask("chart")


def _ask_graph(answers: _Answers, graph: Graph) -> None:
    view = answers.view
    assert isinstance(view, GraphView)
    parts = answers.ask("about")["parts"]
    states = [{"fold": True, "opened": opened} for opened in (None, *(part[0] for part in parts))]
    states += [{"fold": False}] * (len(graph.dispatches) <= _MOST_UNFOLDED)
    for state in track(states, "Saving drawings"):
        for color_by in (None, *graph.measures):
            answers.ask("drawing", **state, color_by=color_by)
    for number in track(range(len(graph.nodes)), "Saving dispatches"):
        for tab in answers.ask("node", number=number)["tabs"]:
            answers.ask("tab", number=number, tab=tab)
