"""Draws a picture as SVG. Graphviz only places it. Attributes give light colours, which a page's style may replace."""

from __future__ import annotations

import math
import re
from html import escape
from typing import Any

from irnb.dataflow.drawing import FONT, HUGE, INK, LINE, QUIET_INK, color_of, lay_out, node_names, write_dot
from irnb.dataflow.measures import Measure
from irnb.dataflow.picture import Card, Frame, Link, Picture

HEAT = "#f0561d"
_PAD, _HEAD, _ROW, _MARGIN = 8, 20, 13, 10
_MEASURE_ROOM = 76  # is always kept, so that nothing moves when the colours change
_DASHES = {"solid": "", "dashed": ' stroke-dasharray="5 3"', "dotted": ' stroke-dasharray="1.5 3"'}
_WIDTHS = {**dict.fromkeys("iljtfr.,: ·()!", 0.3), **dict.fromkeys("mwMW%@…", 0.88), **dict.fromkeys("xscvkyz", 0.5)}


def _width(text: str, size: float) -> float:
    """In Helvetica, roughly."""
    return size * sum(_WIDTHS.get(c) or (1 if c > "\u2e7f" else 0.7 if c.isupper() else 0.56) for c in text)


def _is_pill(card: Card) -> bool:
    return card.kind not in ("dispatch", "block", "scalar")


def _size(card: Card) -> tuple[int, int]:
    head = _width(card.title, 12.4) + _width(card.aside, 10) + 12 * bool(card.aside)
    rows = [_width(line, 10) for line in (*card.lines, *card.constants)]
    rows += [_width(card.cost, 10) + _MEASURE_ROOM] * (card.kind in ("dispatch", "block"))
    return math.ceil(max([head, *rows])) + 2 * _PAD, _HEAD + _ROW * len(rows) + 7 * bool(rows)


def _node(card: Card) -> dict[str, str]:
    width, height = _size(card)
    return {"label": "", "fixedsize": "true", "width": f"{width / 72:.3f}", "height": f"{height / 72:.3f}"}


def _edge(link: Link) -> dict[str, str]:
    size = f'WIDTH="{math.ceil(_width(link.label, 9.5)) + 8}" HEIGHT="10"'
    return {"label": f'<<TABLE FIXEDSIZE="TRUE" BORDER="0" {size}><TR><TD></TD></TR></TABLE>>'}


def to_svg(picture: Picture, measure: Measure | None = None) -> str:
    """Each frame, link and card is one line of the text."""
    edge_of = _edge if len(picture.cards) <= HUGE else lambda link: {}  # room for labels doubles the ranks
    layout: dict[str, Any] = {"bb": "0,0,0,0"}
    if picture.cards:  # digits are all as wide, so most repeats of a block have one layout
        layout = lay_out(write_dot(picture, _node, edge_of, lambda frame: re.sub("[0-9]", "0", frame.title)))
    objects = {each["name"]: each for each in layout.get("objects", ())}
    placed = {card: objects[name] for card, name in node_names(picture).items()}
    _, _, width, height = map(float, layout["bb"].split(","))
    pieces = []
    for place, frame in enumerate(picture.frames):
        for name, one in ((f"cluster_{place}", frame), (f"cluster_{place}_open", frame.inner)):
            if one and name in objects:
                pieces.append(_frame(one, objects[name]["bb"], one is frame.inner))
    routes = {(edge["tail"], edge["head"]): edge for edge in layout.get("edges", ())}
    for link in picture.links:
        pieces.append(_link(link, routes[placed[link.source]["_gvid"], placed[link.target]["_gvid"]]))
    values = {card: value for card in picture.cards if measure and (value := measure.of(card.nodes)) is not None}
    # The cards of an open repeat are compared with each other, or the folded ones would leave them all pale.
    compared = [value for card, value in values.items() if card.kind != "block" or not picture.open_part]
    most = max(filter(math.isfinite, compared), default=0) or 1
    for card in picture.cards:
        heat = None
        if measure and card in values:  # what is not finite is as bad as can be
            heat = (
                min(max(values[card] / most, 0), 1) if math.isfinite(values[card]) else 1,
                measure.describe(values[card]),
            )
        pieces.append(_card(card, _point(placed[card]["pos"]), measure is not None, heat))
    width, height = round(width) + 2 * _MARGIN, round(height) + 2 * _MARGIN
    box = f'width="{width}" height="{height}" viewBox="{-_MARGIN} {_MARGIN - height} {width} {height}"'
    font = f'font-family="{FONT}" font-size="10" fill="{QUIET_INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {box} {font}>', *pieces, "</svg>"])


def _point(text: str) -> tuple[float, float]:
    """Graphviz's y runs upward."""
    x, y = text.split(",")[-2:]
    return round(float(x), 1), -round(float(y), 1)


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{attributes}>{escape(text, quote=False)}</text>' if text else ""


def _frame(frame: Frame, box: str, is_open: bool) -> str:
    left, bottom, right, top = map(float, box.split(","))
    size = f'x="{left:g}" y="{-top:g}" width="{right - left:g}" height="{top - bottom:g}" rx="8"'
    paint = f'fill="{LINE}" fill-opacity="{0.08 * is_open:g}" stroke="{LINE}" stroke-dasharray="4 3"'
    title = _text(left + _PAD, 15 - top, frame.title, ' font-weight="bold"')
    return f'<g class="frame{" open" * is_open}"><rect {size} {paint}/>{title}</g>'


def _link(link: Link, route: dict[str, Any]) -> str:
    if "pos" not in route:  # Graphviz gives up on some routes in a large graph
        return ""
    (x, y), *points = map(_point, route["pos"].split())
    first, *rest = (f"{a:g},{b:g}" for a, b in points)
    dx, dy = x - points[-1][0], y - points[-1][1]
    corners = " ".join(f"{x - dx + side * dy:.1f},{y - dy - side * dx:.1f}" for side in (0.4, -0.4))
    label_x, label_y = _point(route["lp"]) if "lp" in route else (x - 2 * dx, y - 2 * dy)
    return (
        f'<g class="edge" data-from="{link.source.number}" data-to="{link.target.number}">'
        f'<path d="M{first}C{" ".join(rest)}" fill="none" stroke="{LINE}"{_DASHES[link.style]}/>'
        f'<polygon points="{x:g},{y:g} {corners}" fill="{LINE}"/>'
        + _text(label_x, label_y + 3, link.label, ' font-size="9.5" text-anchor="middle"')
        + "</g>"
    )


def _card(card: Card, centre: tuple[float, float], is_measured: bool, heat: tuple[float, str] | None) -> str:
    width, height = _size(card)
    is_host, right = card.kind in ("host", "scalar"), ' text-anchor="end"'
    color, radius = LINE if is_measured else color_of(card), 0 if is_host else 10 if _is_pill(card) else 5
    box = f'width="{width}" height="{height}" rx="{radius}"'
    paper = f'{box} fill="#fff" stroke="{color}"{_DASHES["dashed" if is_host else "solid"]}'
    pieces = [f"<title>{escape(card.tooltip, quote=False)}</title>"] * bool(card.tooltip)
    pieces += [f'<rect class="paper" x="{by}" y="{by}" {paper}/>' for by in (6, 3) if card.kind == "block"]
    pieces.append(f'<rect class="paper face" {paper}/>')
    if heat:
        share, text = heat
        pieces.append(f'<rect {box} fill="{HEAT}" fill-opacity="{0.34 * share**0.7:.2f}"/>')
        pieces.append(f'<rect x="3" y="{height - 3.5}" width="{(width - 6) * share:.1f}" height="2.5" fill="{HEAT}"/>')
        pieces.append(_text(width - _PAD, height - 8, text, f' class="ink" fill="{INK}" font-weight="bold"{right}'))
    elif _is_pill(card) or is_host:
        pieces.append(f'<rect {box} fill="{color}" fill-opacity=".1"/>')
    else:
        band = f"M0,{_HEAD}V5q0,-5 5,-5H{width - 5}q5,0 5,5V{_HEAD}z"
        pieces.append(f'<path d="{band}" fill="{color}" fill-opacity=".2"/>')
    weight = "" if _is_pill(card) else ' font-weight="bold"'
    pieces.append(_text(_PAD, 14, card.title, f' class="ink" fill="{INK}" font-size="11.5"{weight}'))
    pieces.append(_text(width - _PAD, 14, card.aside, right))
    rows = [(line, f' class="ink" fill="{INK}"') for line in card.lines]
    rows += [*((line, ' font-style="italic"') for line in card.constants), (card.cost, "")]
    pieces += [_text(_PAD, _HEAD - 1 + _ROW * number, *row) for number, row in enumerate(rows, 1)]
    place = f'transform="translate({centre[0] - width / 2:g} {centre[1] - height / 2:g})"'
    return f'<g class="node {card.kind}" data-node="{card.number}" {place}>{"".join(pieces)}</g>'
