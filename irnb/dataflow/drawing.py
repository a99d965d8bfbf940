"""Writes a picture as DOT, and has Graphviz work out where its parts go."""

from __future__ import annotations

import html
import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from irnb.dataflow.picture import Card, Frame, Link, Picture
from irnb.ir import Error
from irnb.ir.processes import child_process
from irnb.ir.progress import Progress, report

INK, QUIET_INK, LINE = "#1f2328", "#656d76", "#8c959f"
FONT = "Helvetica,Arial,Liberation Sans,sans-serif"
COLORS = {
    "contraction": "#2f6fde", "reduction": "#8250df", "elementwise": "#12917e", "other": "#b07a12", "copy": "#7d8590",
    "block": "#2f6fde", "input": "#2da44e", "output": "#d1700f",
}  # fmt: skip
# dot is superlinear, so a large graph gets fewer rounds of refinement and straight edges.
_LARGE, HUGE = 120, 240
# Curves take time that grows with the square of the ranks that edges pass: about a second for so many.
_MOST_PASSED = 500
_HURRIED = {"nslimit": "2", "mclimit": "0.3"}
_LAY_OUT = """
import sys, pygraphviz
sys.stdout.buffer.write(pygraphviz.AGraph(string=sys.stdin.buffer.read().decode()).draw(format="json0", prog="dot"))
"""

Attributes = dict[str, str]


def color_of(card: Card) -> str:
    return COLORS.get(card.family or card.kind, LINE)


def write_dot(
    picture: Picture,
    node: Callable[[Card], Attributes],
    edge: Callable[[Link], Attributes],
    title: Callable[[Frame], str] = lambda frame: frame.title,
) -> str:
    """Nodes are named by their places among the cards, so that like pictures have the same layout."""
    import graphviz

    text = {"fontname": FONT, "fontsize": "10", "fontcolor": QUIET_INK}
    layout = {"ranksep": "0.16", "nodesep": "0.25"} | (_HURRIED if len(picture.cards) > _LARGE else {})
    layout |= {"splines": "line", "ranksep": "0.45"} if len(picture.cards) > HUGE else {}
    layout |= {"splines": "line"} if _ranks_passed(picture) > _MOST_PASSED else {}
    names = node_names(picture)
    dot = graphviz.Digraph(
        "dispatches", graph_attr=text | layout, node_attr=text | {"shape": "box"}, edge_attr=text | {"arrowsize": "0.6"}
    )

    def subgraph(frame: Frame, name: str) -> Any:
        scope = graphviz.Digraph(name if frame.title else None)
        if frame.title:
            scope.attr(label=f"<{_escape(title(frame))}>", labeljust="l", style="rounded,dashed", color=LINE)
        for card in frame.cards:
            scope.node(names[card], **node(card))
        if frame.inner:
            scope.subgraph(subgraph(frame.inner, f"{name}_open"))
        return scope

    for place, frame in enumerate(picture.frames):
        dot.subgraph(subgraph(frame, f"cluster_{place}"))
    for link in picture.links:
        dot.edge(names[link.source], names[link.target], **edge(link))
    return dot.source


def node_names(picture: Picture) -> dict[Card, str]:
    return {card: f"n{place}" for place, card in enumerate(picture.cards)}


def _ranks_passed(picture: Picture) -> int:
    """By all links together, if each card is as high as it can be, but one with no sources just above its readers."""
    ranks: dict[Card, int] = {}
    for link in sorted(picture.links, key=lambda link: link.target.number):
        ranks[link.target] = max(ranks.get(link.target, 0), ranks.get(link.source, 0) + 1)
    for link in sorted(picture.links, key=lambda link: ranks[link.target]):
        ranks.setdefault(link.source, ranks[link.target] - 1)
    return sum(abs(ranks[link.target] - ranks[link.source]) - 1 for link in picture.links)


def to_dot(picture: Picture) -> str:
    def node(card: Card) -> Attributes:
        rows = [f'<B><FONT COLOR="{INK}" POINT-SIZE="11">{_escape(card.title)}</FONT></B>']
        rows += map(_escape, filter(None, [card.aside, *card.lines, card.cost]))
        rows += [f"<I>{_escape(line)}</I>" for line in card.constants]
        cells = "".join(f'<TR><TD ALIGN="LEFT">{row}</TD></TR>' for row in rows)
        label = f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{cells}</TABLE>>'
        style = "filled,dashed" if card.kind in ("host", "scalar") else "filled,rounded"
        return {"label": label, "style": style, "color": color_of(card), "fillcolor": f"{color_of(card)}18"}

    return write_dot(picture, node, lambda link: {"label": f"< {_escape(link.label)} >", "style": link.style})


@lru_cache(maxsize=16)
def lay_out(dot: str) -> dict[str, Any]:
    """Graphviz's JSON. It runs in a process of its own, which can be stopped and keeps its warnings to itself."""
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with child_process([sys.executable, "-P", "-c", _LAY_OUT], **pipes) as process:
        try:
            with suppress(BrokenPipeError):  # its exit status will say why
                process.stdin.write(dot.encode())  # type: ignore[union-attr]
            while True:
                report(Progress("Laying out the graph"))
                with suppress(subprocess.TimeoutExpired):
                    output, complaints = process.communicate(timeout=0.1)
                    break
        finally:
            report(None)
    if process.returncode:
        cause = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise Error(f"Graphviz could not draw the graph (exit status {process.returncode}): {cause}")
    return json.loads(output)


def _escape(text: str) -> str:
    """For an HTML-like label, in which Graphviz still reads `\\N` as the node's name."""
    return html.escape(text or " ").replace("\\", "\\\\")
