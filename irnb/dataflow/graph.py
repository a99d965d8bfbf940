"""The dispatch graph that users hold."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from irnb.dataflow import drawing, svg
from irnb.dataflow.blocks import Block, find_blocks
from irnb.dataflow.cost import Cost
from irnb.dataflow.dot_files import read_dot
from irnb.dataflow.measures import Measure, static_measure, time_measure
from irnb.dataflow.nodes import Dispatch, Edge, Node
from irnb.dataflow.picture import Picture, count_dispatches
from irnb.dataflow.streams import StreamDiscovery
from irnb.ir import Error, Location, Module, Op, Source, plural
from irnb.ir.collector import collector_paused

_REFUSAL = re.compile(r"\S+ \(line ([0-9]+)\) is not fused: (.*)")


class Kernels(Protocol):
    """What irnb compiles a graph's dispatches to, by their names."""

    def numba_source(self, name: str) -> str | None: ...
    def assembly(self, name: str) -> str | None: ...
    def times(self, arguments: Sequence[Any], **options: Any) -> tuple[str, list[tuple[str, float | None]]]: ...


class Neighbour(NamedTuple):
    """A dispatch that feeds another or reads from it, and why irnb's passes kept the two apart."""

    dispatch: Dispatch
    is_producer: bool
    reasons: tuple[str, ...]


class Graph:
    """Which dispatch feeds which. It has `kernels` if irnb can lower its module.

    A tool may add to `measures`, and set `tensors` to a function that gives a dispatch's arrays by name.
    """

    def __init__(
        self, nodes: list[Node], edges: list[Edge], module: Module | None = None, kernels: Kernels | None = None
    ) -> None:
        self.nodes, self.edges, self.module, self.kernels = nodes, edges, module, kernels
        self.tensors: Callable[[Dispatch], Mapping[str, Any]] | None = None
        self._last_picture: tuple[tuple[bool, Node | None], Picture] | None = None
        self._sources: dict[Node, list[Node]] = defaultdict(list)
        self._targets: dict[Node, list[Node]] = defaultdict(list)
        for edge in edges:
            self._sources[edge.target].append(edge.source)
            self._targets[edge.source].append(edge.target)

    @classmethod
    def of(
        cls,
        module: Module,
        functions: Iterable[Op],
        kernels: Any = None,
        sources: Mapping[Op, list[Location]] | None = None,
    ) -> Graph:
        """`sources` has the places in the user's text of those calls whose kernel may have been written for another."""
        with collector_paused():
            found = StreamDiscovery(module, functions)
        for node in found.nodes:
            if sources and isinstance(node, Dispatch) and node.op and sources.get(node.op):
                node.locations = sources[node.op]
        return cls(found.nodes, found.edges, module, kernels)

    @classmethod
    def from_dot(cls, source: Source) -> Graph:
        return cls(*read_dot(source))

    @property
    def dispatches(self) -> list[Dispatch]:
        """Those that run on each call, in the order in which they do."""
        return [node for node in self.nodes if isinstance(node, Dispatch) and node.function is not None]

    @property
    def initializers(self) -> list[Dispatch]:
        """The dispatches that run once, when the program is loaded."""
        return [node for node in self.nodes if isinstance(node, Dispatch) and node.function is None]

    @property
    def inputs(self) -> list[Node]:
        return [node for node in self.nodes if node.kind == "input"]

    @property
    def outputs(self) -> list[Node]:
        """The results, and the arguments and globals that a call writes."""
        return [node for node in self.nodes if node.kind == "output" and node.function is not None]

    @cached_property
    def blocks(self) -> list[Block]:
        """What a folded drawing shows as one node each."""
        return find_blocks(self.nodes, self.edges)

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """What it can be coloured by. `profile` adds `time`."""
        flops = static_measure(self.dispatches, lambda dispatch: dispatch.cost.flops)
        moved = static_measure(self.dispatches, lambda dispatch: dispatch.cost.bytes)
        return {name: one for name, one in (("FLOPs", flops), ("bytes", moved)) if any(one.values.values())}

    def find(self, text: str) -> list[Dispatch]:
        """The dispatches with a text in their name, ops, types or constants, in any case."""
        return [node for node in self.nodes if isinstance(node, Dispatch) and text.lower() in self.words(node)]

    def words(self, dispatch: Dispatch) -> str:
        """What `find` looks in."""
        ops = (name for outer, inner in dispatch.work for name in (outer, *inner))
        types = (type.text for type in (*dispatch.operand_types, *dispatch.result_types))
        sources = (source.name for source in self._sources[dispatch] if source.kind != "dispatch")
        return "\n".join(dict.fromkeys([dispatch.name, *ops, *types, *sources])).lower()

    def upstream(self, node: Node) -> list[Node]:
        """All that its operands are computed from, in the order of execution."""
        return self._reach(node, self._sources)

    def downstream(self, node: Node) -> list[Node]:
        """All that is computed from its results, in the order of execution."""
        return self._reach(node, self._targets)

    def _reach(self, start: Node, steps: Mapping[Node, list[Node]]) -> list[Node]:
        reached, pending = set[Node](), [start]
        while pending:
            fresh = set(steps[pending.pop()]) - reached
            reached |= fresh
            pending += fresh
        return [node for node in self.nodes if node in reached]

    def neighbours(self, dispatch: Dispatch) -> list[Neighbour]:
        """The dispatches that feed it, then those that it feeds."""
        sources, targets = (dict.fromkeys(nodes[dispatch]) for nodes in (self._sources, self._targets))
        return [
            *(Neighbour(one, True, _reasons(one, dispatch)) for one in sources if isinstance(one, Dispatch)),
            *(Neighbour(one, False, _reasons(dispatch, one)) for one in targets if isinstance(one, Dispatch)),
        ]

    def numba_source(self, dispatch: Dispatch) -> str | None:
        """The first use lowers the module the rest of the way."""
        return self.kernels.numba_source(dispatch.name) if self.kernels else None

    def assembly(self, dispatch: Dispatch) -> str | None:
        """What its numba source compiles to on this CPU."""
        return self.kernels.assembly(dispatch.name) if self.kernels else None

    def profile(self, *arguments: Any, entry: str | None = None, **options: Any) -> dict[Dispatch, float]:
        """Compiles and runs it, and gives each dispatch's best time in seconds, which becomes the measure `time`.

        Without arguments it runs on random ones, from a `seed`. Other options are those of `irnb.compile`.
        """
        if not self.kernels:
            raise Error("only a graph of a module up to the 'flow' phase can be run")
        drawn = {dispatch.function for dispatch in self.dispatches}
        entry, calls = self.kernels.times(
            arguments, entry=entry or (drawn.pop() if len(drawn) == 1 else None), **options
        )
        named: dict[str, list[Dispatch]] = defaultdict(list)
        for dispatch in self.dispatches:
            if dispatch.function == entry:
                named[dispatch.name].append(dispatch)
        seen, seconds = Counter[str](), dict[Dispatch, float]()
        for kernel, time in calls:
            callers = named.get(kernel) or named.get(kernel.rpartition("_dispatch_")[0], [])
            if time is not None and seen[kernel] < len(callers):
                seconds[callers[seen[kernel]]] = seconds.get(callers[seen[kernel]], 0) + time
            seen[kernel] += 1
        self.measures["time"] = time_measure(seconds, "the given inputs" if arguments else "random inputs")
        return seconds

    def picture(self, fold: bool = True, opened: Node | None = None) -> Picture:
        """The last is kept, since a view asks for it again in each colour."""
        last = self._last_picture
        if last is None or last[0] != (fold, opened):
            last = (fold, opened), Picture(self.nodes, self.edges, self.blocks if fold else [], opened)
        self._last_picture = last
        return last[1]

    def to_dot(self, fold: bool = False, opened: Node | None = None) -> str:
        """With `fold`, each of `blocks` is one node, but for the part that holds the node `opened`."""
        return drawing.to_dot(self.picture(fold, opened))

    def to_svg(self, fold: bool = True, opened: Node | None = None, color_by: str | None = None) -> str:
        """`color_by` names one of `measures`. The rest is as for `to_dot`."""
        return svg.to_svg(self.picture(fold, opened), self.measure(color_by) if color_by else None)

    def measure(self, name: str) -> Measure:
        if name not in self.measures:
            advice = "graph.profile() measures it" if name == "time" else f"it has: {', '.join(self.measures)}"
            raise Error(f"this graph has no measure '{name}'; {advice}")
        return self.measures[name]

    @property
    def cost(self) -> Cost:
        """That of all its dispatches, without the initializers."""
        return Cost.total([dispatch.cost for dispatch in self.dispatches])

    def summary(self) -> str:
        count, at_load = len(self.dispatches), len(self.initializers)
        text = count_dispatches(count)
        if (kernels := len({dispatch.kernel or dispatch.name for dispatch in self.dispatches})) < count:
            text += f" of {plural(kernels, 'kernel')}"
        return f"{text}, and {at_load} at load time" if at_load else text

    def __repr__(self) -> str:
        return f"<irnb.Graph: {self.summary()}>"


def _reasons(producer: Dispatch, consumer: Dispatch) -> tuple[str, ...]:
    """A refusal names the op that was left out by its line."""
    lines = {producer.line, *producer.lines}
    refusals = filter(None, map(_REFUSAL.fullmatch, consumer.not_fused))
    return tuple(dict.fromkeys(refusal[2] for refusal in refusals if int(refusal[1]) in lines))
