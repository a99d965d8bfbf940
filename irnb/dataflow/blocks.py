"""Finds the stretches of a graph that can be drawn as one node."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal

from irnb.dataflow.nodes import Dispatch, Edge, Node

_FEWEST_FOLDED = 8
_MOST_DRAWN = 200  # dot takes about a second for so many nodes, and is superlinear
_SECTION, _LOAD_SECTION = 60, 6  # initializers mostly stand side by side
_MOST_RANKS = 10  # that fit a screen
_PERIODS_TRIED = 24
_RARITIES = (0, 1, 2, 4)  # nodes of a kind that occurs no more often may stand between repeats


@dataclass(eq=False)
class Block:
    """Consecutive parts, of which a drawing opens at most one.

    They are `repeats`, with the same kinds and shapes in the same order; the `sections` of a function that is too long
    to draw and does not repeat; the `rest` before or after repeats; or what runs at `load` time.
    """

    kind: Literal["repeats", "sections", "rest", "load"]
    parts: list[list[Node]]

    def __repr__(self) -> str:
        return f"<irnb.Block of {len(self.parts)} x {len(self.parts[0])} nodes ({self.kind})>"


def find_blocks(nodes: Sequence[Node], edges: Sequence[Edge]) -> list[Block]:
    sources: dict[Node, list[Node]] = defaultdict(list)
    for edge in edges:
        sources[edge.target].append(edge.source)
    blocks = []
    for function, group in groupby((n for n in nodes if n.kind in ("dispatch", "host")), lambda node: node.function):
        members = list(group)
        if len(members) < (_FEWEST_FOLDED if function else 4):
            continue
        kinds: dict[Hashable, int] = {}
        numbers = [kinds.setdefault(node.signature, len(kinds)) for node in members]
        found = max((_repeats(members, numbers, rarity, sources) for rarity in _RARITIES), key=_saving)
        if function is None or len(members) - _saving(found) > _MOST_DRAWN:
            size = _SECTION if function else _LOAD_SECTION
            parts = [members[start : start + size] for start in range(0, len(members), size)]
            found = [Block("sections" if function else "load", parts)]
        elif _saving(found) > 0.8 * len(members) and _ranks(members, found, sources) > _MOST_RANKS:
            found += _rest(members, found)
        blocks += found
    order = {node: place for place, node in enumerate(nodes)}
    return sorted(blocks, key=lambda block: order[block.parts[0][0]])


def _ranks(nodes: list[Node], blocks: list[Block], sources: dict[Node, list[Node]]) -> int:
    """The length of the longest path, with each block as one node."""
    block_of = {node: block for block in blocks for part in block.parts for node in part}
    depths: Counter[Node | Block] = Counter()
    for node in nodes:
        own = block_of.get(node, node)
        feeders = {block_of.get(source, source) for source in sources[node]} - {own}
        depths[own] = max([depths[own], *(depths[feeder] + 1 for feeder in feeders)])
    return max(depths.values())


def _rest(nodes: list[Node], blocks: list[Block]) -> list[Block]:
    """Fusion with their surroundings often keeps the first and the last layer from being like the others."""
    folded, lasts = (
        {node for block in blocks for part in block.parts for node in part},
        {b.parts[-1][-1] for b in blocks},
    )
    stretches: list[list[Node]] = [[]]
    for node in nodes:
        if node in lasts:
            stretches.append([])
        elif node not in folded:
            stretches[-1].append(node)
    return [Block("rest", [stretch]) for stretch in stretches if len(stretch) >= _FEWEST_FOLDED]


def _saving(blocks: list[Block]) -> int:
    return sum(len(block.parts) * len(block.parts[0]) - 1 for block in blocks)


def _repeats(nodes: list[Node], numbers: list[int], rarity: int, sources: dict[Node, list[Node]]) -> list[Block]:
    """The first layer of a model often has more in it, such as the mask that all layers use. That stays outside."""
    counts = Counter(numbers)
    places = [place for place, number in enumerate(numbers) if counts[number] > rarity]
    position = {node: place for place, node in enumerate(nodes)}
    # A rare node that is fed from inside a block would lead out of it and back in.
    fed = [
        (place, [position[source] for source in sources[node] if counts[numbers[position.get(source, place)]] > rarity])
        for place, node in enumerate(nodes)
        if counts[numbers[place]] <= rarity
    ]
    runs = []
    for start, stop, period in _runs([numbers[place] for place in places]):
        cuts = [start]
        for place, feeders in fed:
            if place < places[stop - 1] and any(feeder >= places[cuts[-1]] for feeder in feeders):
                cuts.append(bisect_left(places, place))
        runs += [(low, (high - low) // period, period) for low, high in pairwise([*cuts, stop])]
    blocks, taken = [], bytearray(len(places))
    for start, count, period in sorted(runs, key=lambda run: (-run[1] * run[2], run[2], run[0])):
        stop = start + count * period
        if count > 1 and stop - start >= _FEWEST_FOLDED and taken.find(1, start, stop) < 0:
            taken[start:stop] = b"\1" * (stop - start)
            parts = [[nodes[place] for place in places[at : at + period]] for at in range(start, stop, period)]
            blocks.append(Block("repeats", parts))
    return blocks


def _runs(items: list[int]) -> Iterator[tuple[int, int, int]]:
    """The start, stop and period of each longest stretch that repeats itself."""
    places: dict[int, list[int]] = defaultdict(list)
    for place, item in enumerate(items):
        places[item].append(place)
    for start, item in enumerate(items):
        following = bisect_right(places[item], start)
        for again in places[item][following : following + _PERIODS_TRIED]:
            period, stop = again - start, again
            if period <= _MOST_DRAWN and not (start and items[start - 1] == items[again - 1]):
                while stop < len(items) and items[stop] == items[stop - period]:
                    stop += 1
                if stop - start >= max(2 * period, _FEWEST_FOLDED):
                    yield start, stop, period


def dispatches_in(nodes: Sequence[Node]) -> list[Dispatch]:
    return [node for node in nodes if isinstance(node, Dispatch)]
