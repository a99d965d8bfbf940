"""What a drawing of a graph says: its cards, the links between them and the frames around them."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from irnb.dataflow.blocks import Block, dispatches_in
from irnb.dataflow.cost import Cost
from irnb.dataflow.nodes import Dispatch, Edge, HostCode, Node
from irnb.ir import ShapedType, Type, plural
from irnb.ir.types import UNKNOWN

_WIDTH = 46  # characters in a line of a card
_MOST_LINES = 3  # of constants in one card
_MOST_READERS = 12  # an input with more is listed like a weight, since long edges are what dot is slow at
_MOST_ENDS = 3  # inputs and outputs that are drawn for a folded block
_SUPPORTING = (".fill", ".cast", "_cast", "_shape", ".extract_slice")  # the ends of the names of ops that say little


@dataclass(eq=False)
class Card:
    """`number` is that of its node in the graph. A folded block has that of the node at which a click opens it."""

    number: int
    kind: str
    title: str
    nodes: list[Node]
    aside: str = ""
    lines: list[str] = field(default_factory=list)
    constants: list[str] = field(default_factory=list)
    cost: str = ""
    family: str = ""
    tooltip: str = ""


class Link(NamedTuple):
    source: Card
    target: Card
    label: str
    style: str  # solid, dashed for a scalar, or dotted if it is inferred


@dataclass(eq=False)
class Frame:
    """A function, or the open part of a block."""

    title: str
    cards: list[Card] = field(default_factory=list)
    inner: Frame | None = None


class Picture:
    """The `blocks` are folded, but for the part that holds the node `opened`."""

    def __init__(self, nodes: Sequence[Node], edges: Sequence[Edge], blocks: list[Block], opened: Node | None) -> None:
        self._numbers = {node: number for number, node in enumerate(nodes)}
        self.card_of: dict[Node, Card] = {}
        self._open: Frame | None = None
        self.open_part: list[Node] = []
        for block in blocks:
            self._fold(block, opened)
        # Weights would double the cards, so each is listed in the one that reads it.
        constants: dict[Node, list[Node]] = defaultdict(list)
        readers, drawn = Counter(edge.source for edge in edges if edge.source.kind == "input"), []
        for edge in edges:
            is_listed = edge.source.is_quiet or readers[edge.source] > _MOST_READERS
            if is_listed and (edge.target.kind == "dispatch" or edge.target in self.card_of):
                constants[edge.target].append(edge.source)
            else:
                drawn.append(edge)
        self._absorb_ends(drawn)
        sources = {edge.source for edge in drawn}
        for node in nodes:
            if node not in self.card_of and (node in sources or not (node.is_quiet or readers[node] > _MOST_READERS)):
                self.card_of[node] = _card(self._numbers[node], node, constants[node])
        self.cards = sorted(set(self.card_of.values()), key=lambda card: card.number)
        self.links = self._links(drawn)
        self.frames = self._frames()

    def _fold(self, block: Block, opened: Node | None) -> None:
        parts = block.parts
        place = next((place for place, part in enumerate(parts) if opened in part), None)
        if place is None:
            return self._add_folded(block, 0, len(parts), 0)
        noun = "repeat" if block.kind == "repeats" else "section"
        self._open, self.open_part = Frame(f"{noun} {place + 1} of {len(parts)}" if parts[1:] else " "), parts[place]
        self._add_folded(block, 0, place, place - 1)
        return self._add_folded(block, place + 1, len(parts), place + 1)

    def _add_folded(self, block: Block, start: int, stop: int, nearest: int) -> None:
        if not (nodes := [node for part in block.parts[start:stop] for node in part]):
            return
        dispatches, each = dispatches_in(nodes), dispatches_in(block.parts[start])
        if block.kind == "repeats":
            title = f"{stop - start} \N{MULTIPLICATION SIGN} {count_dispatches(len(each))}"
            aside = f"repeats {start + 1} to {stop}" if stop - start > 1 else f"repeat {stop}"
        else:
            title, each = count_dispatches(len(dispatches)), dispatches
            aside = f"sections {start + 1} to {stop}" if stop - start > 1 else f"section {stop}"
            aside = {"rest": "outside the repeats", "load": ""}.get(block.kind, aside)
        kinds = Counter(dispatch.short_kind for dispatch in each).most_common()
        lines = _wrap(", ".join(f"{count}\N{MULTIPLICATION SIGN}{kind}" for kind, count in kinds), _MOST_LINES)
        cost = str(Cost.total([dispatch.cost for dispatch in dispatches]))
        number = self._numbers[block.parts[nearest][0]]
        card = Card(number, "block", title, nodes, aside, lines, cost=cost, tooltip="Click to open")
        self.card_of.update(dict.fromkeys(nodes, card))

    def _absorb_ends(self, edges: list[Edge]) -> None:
        """Weights that are arguments, and caches that are results, come in their hundreds."""
        partners: dict[Node, set[Card | None]] = defaultdict(set)
        for edge in edges:
            for end, other in ((edge.source, edge.target), (edge.target, edge.source)):
                if end.kind in ("input", "output"):
                    partners[end].add(self.card_of.get(other))
        ends: dict[tuple[Card, str], list[Node]] = defaultdict(list)
        for end, (card, *others) in partners.items():
            if card and not others:
                ends[card, end.kind].append(end)
        for (card, kind), nodes in ends.items():
            if len(nodes) > _MOST_ENDS or nodes[0].function is None:
                nodes.sort(key=self._numbers.__getitem__)
                hidden = nodes if nodes[0].function is None else nodes[1:]
                card.constants.append(plural(len(hidden), f"more {kind}" if nodes[0].function else "global"))
                self.card_of.update(dict.fromkeys(hidden, card))

    def _links(self, edges: list[Edge]) -> list[Link]:
        between: dict[tuple[Card, Card], list[Edge]] = defaultdict(list)
        for edge in edges:
            if (source := self.card_of[edge.source]) is not (target := self.card_of[edge.target]):
                between[source, target].append(edge)
        links = []
        for (source, target), (edge, *others) in between.items():
            more = len({(other.source, other.type) for other in others} - {(edge.source, edge.type)})
            label = _clip(short_type(edge.type)) + " (inferred)" * edge.is_inferred + f" +{more}" * bool(more)
            style = "dotted" if edge.is_inferred else "solid" if isinstance(edge.type, ShapedType) else "dashed"
            links.append(Link(source, target, label, style))
        return links

    def _frames(self) -> list[Frame]:
        frames: dict[str | None, Frame] = {}
        for card in sorted(self.cards, key=lambda card: card.nodes[0].function is None):
            function = card.nodes[0].function
            title = "at load time" if function is None else _clip(f"@{function}")
            frame = frames.setdefault(function, Frame(title))
            if self._open and card.nodes[0] in self.open_part:
                frame.inner = self._open
                self._open.cards.append(card)
            else:
                frame.cards.append(card)
        if len(frames) == 1 and None not in frames:
            next(iter(frames.values())).title = ""
        return list(frames.values())


def _card(number: int, node: Node, constants: list[Node]) -> Card:
    if isinstance(node, HostCode):
        names = Counter(op.name.partition(".")[2] for op in node.ops)
        lines = _wrap(", ".join(name for name, _ in names.most_common()), 2)
        return Card(number, node.kind, node.name, [node], plural(len(node.ops), "op"), lines)
    if not isinstance(node, Dispatch):
        return Card(number, node.kind, _clip(node.name), [node], _clip(short_type(node.type)), tooltip=_safe(node.name))
    aside, title = node.name_parts
    main = [op for op in node.work if not op[0].endswith(_SUPPORTING)] or node.work
    ops = _wrap(", ".join(dict.fromkeys(name for name, _ in main if name != "linalg.generic")), 2)
    if bodies := [inside for name, inside in main if name == "linalg.generic"]:  # a generic is known by its body
        inner = ", ".join(dict.fromkeys(name.partition(".")[2] for body in bodies for name in body)) or "copy"
        ops += _wrap(f"{len(bodies)} generics: {inner}" if len(bodies) > 1 else f"generic: {inner}", 2)
    weights = _first([f"{_tail(one.name)} : {_clip(short_type(one.type))}" for one in constants], "more constants")
    return Card(
        number, "dispatch", _clip(title), [node], aside, ops, weights, str(node.cost), node.family, _safe(node.name)
    )


def count_dispatches(count: int) -> str:
    return f"{count:,} {'dispatch' if count == 1 else 'dispatches'}"


def short_type(type: Type | None) -> str:
    """`4x8xf32` for `tensor<4x8xf32>`."""
    if type is None or type is UNKNOWN:
        return ""
    return type.text.partition("<")[2][:-1] if isinstance(type, ShapedType) else str(type)


def _wrap(text: str, most: int) -> list[str]:
    return textwrap.wrap(_safe(text), _WIDTH, max_lines=most, placeholder=" …")


def _first(lines: Iterable[str], rest: str) -> list[str]:
    lines, kept = list(lines), _MOST_LINES - 1
    return lines if len(lines) <= _MOST_LINES else [*lines[:kept], f"and {len(lines) - kept} {rest}"]


def _clip(text: str) -> str:
    return _safe(text if len(text) <= _WIDTH else f"{text[: _WIDTH // 2]}…{text[1 - _WIDTH // 2 :]}")


def _tail(name: str) -> str:
    """The end of a weight's name tells the most."""
    return _safe(name if len(name) <= 34 else f"…{name[-33:]}")


def _safe(text: str) -> str:
    """XML cannot hold a control character."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in text)
