"""Draws nodes and edges as DOT and SVG. The SVG's classes let a page restyle it, and node n has the class `node-n`."""

from __future__ import annotations

import html
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence

from irnb.dataflow.nodes import Dispatch, Edge, Node
from irnb.ir import Error, ShapedType, Type
from irnb.ir.types import UNKNOWN

INK, QUIET_INK = "#1f2328", "#656d76"
_FONT = "Helvetica,Arial,sans-serif"
_STYLES = {
    "dispatch": {"fillcolor": "#eef4fd", "color": "#5b8bd0"},
    "host": {"fillcolor": "#f6f8fa", "color": "#8c959f", "style": "filled,dashed"},
    "input": {"fillcolor": "#e9f7ec", "color": "#4a9d5f", "shape": "ellipse", "margin": "0.03,0"},
    "output": {"fillcolor": "#fdf3e3", "color": "#c08a2e", "shape": "ellipse", "margin": "0.03,0"},
}
_QUIET_STYLE = {"fillcolor": "#f6f8fa", "color": "#d0d7de"}
_WIDTH = 44  # characters in a line of a label
_WRAPPER = textwrap.TextWrapper(_WIDTH, subsequent_indent="    ", max_lines=2, placeholder=" …")
_MOST_LINES = 6  # of ops, and of constants, in one node
# dot is superlinear, so a large graph gets fewer rounds of refinement and straight edges.
_LARGE = 200
_HURRIED = {"nslimit": "2", "mclimit": "0.3", "splines": "line"}
_SUPPORTING = ("linalg.fill", "tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.extract_slice")
_NAME = re.compile(r".*?(dispatch_[0-9]+)(?:_(.*))?", re.DOTALL)
_LAY_OUT = """
import sys, pygraphviz
sys.stdout.buffer.write(pygraphviz.AGraph(string=sys.stdin.buffer.read().decode()).draw(format="svg", prog="dot"))
"""


def to_dot(nodes: Sequence[Node], edges: Sequence[Edge]) -> str:
    import graphviz

    # Weights would double the nodes, so each is listed inside the dispatch that reads it.
    listed: dict[Node, list[Node]] = defaultdict(list)
    drawn = []
    for edge in edges:
        if edge.source.is_quiet and edge.target.kind == "dispatch":
            listed[edge.target].append(edge.source)
        else:
            drawn.append(edge)
    sources = {edge.source for edge in drawn}
    numbers = {node: number for number, node in enumerate(nodes) if not node.is_quiet or node in sources}
    scopes: dict[str | None, list[Node]] = defaultdict(list)
    for node in sorted(numbers, key=lambda node: node.function is None):
        scopes[node.function].append(node)

    text = {"fontname": _FONT, "fontsize": "10", "fontcolor": QUIET_INK}
    layout = {"bgcolor": "transparent", "ranksep": "0.22", "nodesep": "0.3", "pad": "0.1"}
    dot = graphviz.Digraph(
        "dispatches",
        graph_attr=text | layout | (_HURRIED if len(numbers) > _LARGE else {}),
        node_attr=text | {"shape": "box", "style": "filled,rounded", "margin": "0.12,0.05", "height": "0.3"},
        edge_attr=text | {"color": "#8c959f", "arrowsize": "0.6"},
    )
    for place, (function, members) in enumerate(scopes.items()):
        scope = graphviz.Digraph(f"cluster_{place}" if len(scopes) > 1 else None)
        if len(scopes) > 1:
            title = "at load time" if function is None else f"@{function}"
            scope.attr(label=f"<{_escape(title)}>", labeljust="l", style="rounded,dashed", color="#d0d7de")
        for node in members:
            style = _STYLES.get(node.kind, _QUIET_STYLE) | {"class": f"{node.kind} node-{numbers[node]}"}
            scope.node(f"n{numbers[node]}", _label(node, listed[node]), **style)
        dot.subgraph(scope)
    for edge in drawn:
        source, target = numbers[edge.source], numbers[edge.target]
        style = {"class": f"from-{source} to-{target}"}
        if edge.is_inferred or not isinstance(edge.type, ShapedType):
            style["style"] = "dotted" if edge.is_inferred else "dashed"
            style |= {"penwidth": "2"} if edge.is_inferred else {}
        label = short_type(edge.type) + " (inferred)" * edge.is_inferred
        dot.edge(f"n{source}", f"n{target}", f"< {_escape(label)} >", **style)
    return dot.source


def to_svg(dot: str) -> str:
    """In a process of its own: that can be interrupted, and the font library's warnings stay out of the notebook."""
    done = subprocess.run([sys.executable, "-P", "-c", _LAY_OUT], input=dot.encode(), capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Error(f"Graphviz could not draw the graph (exit status {done.returncode}): {cause}")
    svg = done.stdout.decode()
    # Titles would show DOT's own names as tooltips, and ids would clash between graphs on one page.
    return re.sub(r'<!--.*?-->\s*|<title>[^<]*</title>\s*|(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :])


def short_type(type: Type | None) -> str:
    """`4x8xf32` for `tensor<4x8xf32>`."""
    if type is None or type is UNKNOWN:
        return ""
    return type.text.partition("<")[2][:-1] if isinstance(type, ShapedType) else str(type)


def describe(name: str, inside: Sequence[str]) -> str:
    """An op's name. A generic is known by its body."""
    inner = dict.fromkeys(inner.partition(".")[2] for inner in inside)
    return f"generic: {', '.join(inner) or 'copy'}" if name == "linalg.generic" else name


def _label(node: Node, constants: Sequence[Node]) -> str:
    if not isinstance(node, Dispatch):
        name = _font(_clip(node.name), QUIET_INK if node.is_quiet else INK, 11)
        return _table([name, _escape(_clip(short_type(node.type)))], "CENTER")
    parts = _NAME.fullmatch(node.name)
    title, kind = (parts[1], parts[2]) if parts else (node.name, None)
    rows = [f"<B>{_font(_clip(title), INK, 12)}</B>", *([_font(_clip(kind), INK, 11)] if kind else [])]
    main = [op for op in node.work if op[0] not in _SUPPORTING] or node.work
    ops = [line for op in main for line in _WRAPPER.wrap(describe(*op))]
    rows += map(_escape, _first(ops))
    weights = [f"{_clip(constant.name)} : {short_type(constant.type)}" for constant in constants]
    rows += [f"<I>{_escape(line)}</I>" for line in _first(weights)]
    return _table(rows, "LEFT")


def _table(rows: Iterable[str], align: str) -> str:
    cells = "".join(f'<TR><TD ALIGN="{align}">{row}</TD></TR>' for row in rows)
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{cells}</TABLE>>'


def _first(lines: Iterable[str]) -> list[str]:
    lines = list(lines)
    return (
        lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], f"and {len(lines) - _MOST_LINES + 1} more"]
    )


def _clip(text: str) -> str:
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH // 2]}…{text[1 - _WIDTH // 2 :]}"


def _font(text: str, color: str, size: int) -> str:
    return f'<FONT COLOR="{color}" POINT-SIZE="{size}">{_escape(text)}</FONT>'


def _escape(text: str) -> str:
    """For an HTML-like label, in which Graphviz still reads `\\N` as the node's name."""
    printable = "".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in text)
    return html.escape(printable or " ").replace("\\", "\\\\")
