"""How a module, trace, step or graph shows itself.

A front end that knows widgets picks the widget from a bundle even when no kernel or network is there to back it, and
then shows nothing. So the static view is an output of its own, which the widget after it hides once it is live.
"""

from __future__ import annotations

import uuid
from collections.abc import Collection

from IPython.core.getipython import get_ipython
from IPython.display import HTML, display

from irnb.dataflow import Graph
from irnb.ir import Module
from irnb.trace import Step, Trace
from irnb.widgets import plain, static
from irnb.widgets.base import View
from irnb.widgets.graph_view import GraphView
from irnb.widgets.module_view import Listing, ModuleView
from irnb.widgets.stepper import Stepper

Shown = Module | Trace | Step | Graph


def static_bundle(value: Shown, include: Collection[str] | None = None, exclude: object = None) -> dict[str, str]:
    """The text and HTML of a value, by MIME type."""
    return _bundle(_prepared(value), with_html=include is None or "text/html" in include)


def show(value: Shown) -> None:
    """Displays the static view, and in a notebook the widget too."""
    prepared, name = _prepared(value), f"irnb-{uuid.uuid4().hex}"
    widget = _widget(prepared, name) if hasattr(get_ipython(), "kernel") else None
    display(_bundle(prepared, name=name if widget else ""), raw=True)
    if widget:
        widget.display_as_output()


def live_view(value: Shown) -> View | HTML:
    """What marimo shows."""
    prepared = _prepared(value)
    return _widget(prepared, "") or HTML(_bundle(prepared)["text/html"])


def _prepared(value: Shown) -> Listing | Trace | Step | Graph:
    return Listing(value) if isinstance(value, Module) else value


def _bundle(value: Listing | Trace | Step | Graph, with_html: bool = True, name: str = "") -> dict[str, str]:
    match value:
        case Listing():
            text, html = plain.module_text(value), with_html and static.module_html(value, name)
        case Trace():
            text, html = plain.trace_text(value), with_html and static.trace_html(value, name)
        case Step():
            text, html = plain.step_text(value), with_html and static.step_html(value)
        case Graph():
            text, html = plain.graph_text(value), with_html and static.graph_html(value, name)
    return {"text/plain": text, "text/html": html} if html else {"text/plain": text}


def _widget(value: Listing | Trace | Step | Graph, name: str) -> View | None:
    """None where the static view has all that a widget would."""
    match value:
        case Listing() if len(static.module_rows(value)) < len(value.lines):
            return ModuleView(value, _stands_in=name)
        case Trace() if value:
            return Stepper(value, _stands_in=name)
        case Graph():
            return GraphView(value, _stands_in=name)
    return None
