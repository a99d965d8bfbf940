"""The dispatch graph viewer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from html import escape
from typing import Any

import traitlets

from irnb.dataflow import Dispatch, Graph
from irnb.ir import Location, Type
from irnb.widgets.base import View, assets
from irnb.widgets.highlight import highlight
from irnb.widgets.rows import TextRows


class GraphView(View):
    """Draws a graph. `selected`, a position in `graph.nodes` or None, and `tab` can be set and observed."""

    _esm = assets("shared.js", "viewport.js", "graph.js")
    _css = assets("code.css", "controls.css", "drawing.css", "graph.css")

    selected = traitlets.Int(None, allow_none=True).tag(sync=True)
    tab = traitlets.Enum(["ir", "numba", "source"], "ir").tag(sync=True)

    def __init__(self, graph: Graph, **traits: Any) -> None:
        self.graph = graph
        self._rows = lru_cache(maxsize=4)(self._make_rows)
        super().__init__(**traits)

    @property
    def dispatch(self) -> Dispatch | None:
        """The dispatch that is selected."""
        return None if self.selected is None else self._dispatch(self.selected)

    @traitlets.validate("selected")
    def _check_selected(self, proposal: Any) -> int | None:
        if proposal.value is not None:
            self._dispatch(proposal.value)
        return proposal.value

    def _dispatch(self, number: int) -> Dispatch:
        if 0 <= number < len(self.graph.nodes) and isinstance(node := self.graph.nodes[number], Dispatch):
            return node
        raise traitlets.TraitError(f"node {number} of the graph is not a dispatch")

    def _make_rows(self, number: int, tab: str) -> TextRows:
        dispatch = self._dispatch(number)
        if tab == "numba":
            source = self.graph.numba_source(dispatch)
            return TextRows(source or "# No kernel of this name is left at the end of the pipeline.", "python")
        if tab == "source":
            return TextRows("\n".join(map(_source_line, dispatch.locations)), numbers=dispatch.lines)
        return TextRows(dispatch.text)

    def answer_drawing(self) -> dict[str, Any]:
        numbers = {node: number for number, node in enumerate(self.graph.nodes)}
        order = [numbers[dispatch] for dispatch in self.graph.dispatches + self.graph.initializers]
        tabs = ["ir", *["numba"] * self.graph.has_kernels, *["source"] * (self.graph.module is not None)]
        return {"svg": self.graph.to_svg(), "summary": self.graph.summary(), "dispatches": order, "tabs": tabs}

    def answer_heading(self, number: int) -> str:
        dispatch = self._dispatch(number)
        reasons = "".join(f"<div>{escape(reason)}</div>" for reason in dispatch.not_fused)
        facts = {"takes": _types(dispatch.operand_types), "gives": _types(dispatch.result_types), "fusion": reasons}
        listed = "".join(f"<dt>{name}</dt><dd>{text}</dd>" for name, text in facts.items() if text)
        return f'<div class="ir-title"><b>{escape(dispatch.name)}</b></div><dl>{listed}</dl>'

    def answer_rows(self, number: int, tab: str, **stretch: Any) -> str:
        return self._rows(number, tab).page(**stretch)


def _types(types: Sequence[Type]) -> str:
    return ", ".join(f'<span class="ir-mono">{highlight(type.text, "mlir")}</span>' for type in types)


def _source_line(location: Location) -> str:
    text = location.source.text
    end = text.find("\n", location.offset)
    return text[location.offset - location.column + 1 : None if end < 0 else end].strip()
