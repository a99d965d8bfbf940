"""The dispatch graph viewer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from html import escape
from typing import Any

import traitlets

from irnb.dataflow import Dispatch, Graph, HostCode, Node
from irnb.dataflow.graph import Neighbour
from irnb.ir import Error, ShapedType, Type
from irnb.widgets import static
from irnb.widgets.arrays import summarize
from irnb.widgets.base import View, assets, script
from irnb.widgets.highlight import highlight, source_line
from irnb.widgets.rows import Row, Rows

_MOST_NEIGHBOURS = 40
_NO_KERNEL = "# No kernel of this name is left at the end of the pipeline."


class GraphView(View):
    """Draws a graph. Each trait can be set and observed. `selected` and `opened` are positions in `graph.nodes`."""

    _esm = script("viewport.js", "marking.js", "panel.js", "graph.js")
    _css = assets("code.css", "controls.css", "drawing.css", "graph.css", "arrays.css")

    selected = traitlets.Int(None, allow_none=True).tag(sync=True)
    tab = traitlets.Enum(["ir", "source", "numba", "assembly", "tensors"], "ir").tag(sync=True)
    fold = traitlets.Bool(True).tag(sync=True)
    opened = traitlets.Int(None, allow_none=True, help="A node whose part of a folded block is open").tag(sync=True)
    color_by = traitlets.Unicode(None, allow_none=True, help="One of `graph.measures`").tag(sync=True)
    query = traitlets.Unicode().tag(sync=True)

    def __init__(self, graph: Graph, **traits: Any) -> None:
        if not isinstance(graph, Graph):
            raise Error("a GraphView takes a graph, from irnb.graph")
        self.graph = graph
        self._numbers = {node: number for number, node in enumerate(graph.nodes)}
        lists = {"dispatches": graph.dispatches, "initializers": graph.initializers}
        self._expressions: dict[Node, str] = {
            node: f"graph.{name}[{place}]" for name, nodes in lists.items() for place, node in enumerate(nodes)
        }
        self._rows = lru_cache(maxsize=4)(self._make_rows)
        opened, color_by = static.opening_state(graph)
        super().__init__(**{"opened": opened and self._numbers[opened], "color_by": color_by} | traits)

    @property
    def dispatch(self) -> Dispatch | None:
        """The dispatch that is selected. Setting it opens its block and brings it into view."""
        node = self._node(self.selected)
        return node if isinstance(node, Dispatch) else None

    @dispatch.setter
    def dispatch(self, dispatch: Dispatch | None) -> None:
        self.selected = None if dispatch is None else self._numbers[dispatch]

    @traitlets.validate("selected", "opened")
    def _check_node(self, proposal: Any) -> int | None:
        if proposal.value is not None and not 0 <= proposal.value < len(self.graph.nodes):
            raise traitlets.TraitError(f"the graph has no node {proposal.value}")
        return proposal.value

    @traitlets.validate("color_by")
    def _check_measure(self, proposal: Any) -> str | None:
        if proposal.value is not None:
            self.graph.measure(proposal.value)
        return proposal.value

    def _node(self, number: int | None) -> Node | None:
        return None if number is None else self.graph.nodes[number]

    def answer_about(self) -> dict[str, Any]:
        graph, numbers = self.graph, self._numbers
        parts = (part for block in graph.blocks for part in block.parts)
        return {
            "summary": " · ".join(filter(None, [graph.summary(), str(graph.cost)])),
            "dispatches": [[numbers[one], graph.words(one)] for one in graph.dispatches + graph.initializers],
            "parts": [[numbers[node] for node in part] for part in parts],
            "runs": graph.kernels is not None,
        }

    def answer_drawing(self, fold: bool = False, opened: int | None = None, color_by: str | None = None) -> Any:
        folded = (card for card in self.graph.picture(fold, self._node(opened)).cards if card.kind == "block")
        return {
            "svg": self.graph.to_svg(fold, self._node(opened), color_by).split("\n"),
            "folded": [[card.number, [self._numbers[node] for node in card.nodes]] for card in folded],
            "measures": list(self.graph.measures),
            "note": self.graph.measure(color_by).note if color_by else "",
        }

    def answer_export(
        self, format: str, fold: bool = False, opened: int | None = None, color_by: str | None = None
    ) -> dict[str, str]:
        node = self._node(opened)
        text = self.graph.to_svg(fold, node, color_by) if format == "svg" else self.graph.to_dot(fold, node)
        return {"name": f"dispatches.{format}", "text": text}

    def answer_profile(self) -> None:
        self.graph.profile()
        with self.hold_sync():
            self.color_by = "time"
            self.refresh()

    def tabs(self, node: Node) -> list[str]:
        if not isinstance(node, Dispatch | HostCode):
            return []
        tabs = ["ir", *["source"] * bool(node.locations)]
        if isinstance(node, Dispatch):
            tabs += ["numba", "assembly"] * bool(self.graph.kernels) + ["tensors"] * bool(self.graph.tensors)
        return tabs

    def answer_node(self, number: int) -> dict[str, Any]:
        node = self.graph.nodes[number]
        facts = {"type": _types([node.type] if node.type else [])}
        if isinstance(node, Dispatch):
            facts = self._facts(node)
        elif isinstance(node, HostCode):
            facts = {"runs": "on the host, outside all kernels. Calls with the same shapes mostly skip it"}
        listed = "".join(f"<dt>{escape(name)}</dt><dd>{text}</dd>" for name, text in facts.items() if text)
        title = f'<b>{escape(node.name)}</b> <span class="ir-faint">{self._expression(node)}</span>'
        return {"heading": f'<div class="ir-title">{title}</div><dl>{listed}</dl>', "tabs": self.tabs(node)}

    def _expression(self, node: Node) -> str:
        return self._expressions.get(node, node.kind * (node.kind != "scalar"))

    def _facts(self, dispatch: Dispatch) -> dict[str, str]:
        tensors = [type for type in dispatch.operand_types if isinstance(type, ShapedType)]
        facts = {"takes": _types(tensors), "gives": _types(dispatch.result_types), "cost": escape(str(dispatch.cost))}
        for name, measure in self.graph.measures.items():
            if dispatch in measure.values and name not in ("FLOPs", "bytes"):
                facts[name] = escape(measure.describe(measure.values[dispatch]))
        neighbours = self.graph.neighbours(dispatch)
        for name, is_producer in (("fed by", True), ("feeds", False)):
            listed = [one for one in neighbours if one.is_producer == is_producer]
            facts[name] = "".join(map(self._neighbour, listed[:_MOST_NEIGHBOURS]))
        placed = tuple(reason for one in neighbours if one.is_producer for reason in one.reasons)
        facts["fusion"] = "".join(f"<div>{escape(one)}</div>" for one in dispatch.not_fused if not one.endswith(placed))
        return facts

    def _neighbour(self, neighbour: Neighbour) -> str:
        dispatch, reasons = neighbour.dispatch, "; ".join(neighbour.reasons)
        name = escape(f"{dispatch.name_parts[0]} {dispatch.short_kind}" if dispatch.name_parts[0] else dispatch.name)
        why = reasons and f' <span class="ir-faint">not fused:</span> {escape(reasons)}'
        return f'<div><button class="ir-link" data-node="{self._numbers[dispatch]}">{name}</button>{why}</div>'

    def _make_rows(self, number: int, tab: str) -> Rows:
        node, request = self.graph.nodes[number], {"number": number, "tab": tab}
        assert isinstance(node, Dispatch | HostCode)
        if tab == "source":
            rows = Rows.of_text([source_line(location) for location in node.locations], "mlir", request)
            rows.numbers = [location.line for location in node.locations]
            return rows
        if tab == "ir" or not isinstance(node, Dispatch):
            return Rows.of_text(node.text.split("\n"), "mlir", request)
        text = self.graph.numba_source(node) if tab == "numba" else self.graph.assembly(node)
        return Rows.of_text((text or _NO_KERNEL).rstrip().split("\n"), "python" if tab == "numba" else tab, request)

    def answer_tab(self, number: int, tab: str) -> dict[str, Any]:
        if tab == "tensors" and self.graph.tensors and isinstance(node := self.graph.nodes[number], Dispatch):
            return {"html": summarize(**self.graph.tensors(node)).body()}
        return {"rows": self._rows(number, tab).opening()}

    def answer_rows(self, number: int, tab: str, **stretch: Any) -> list[Row]:
        return self._rows(number, tab).stretch(**stretch)


def _types(types: Sequence[Type]) -> str:
    return ", ".join(f'<span class="ir-mono">{highlight(type.text, "mlir")}</span>' for type in types)
