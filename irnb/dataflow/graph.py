"""The dispatch graph that users hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property

from irnb.dataflow import drawing
from irnb.dataflow.dot_files import read_dot
from irnb.dataflow.nodes import Dispatch, Edge, Node
from irnb.dataflow.streams import StreamDiscovery
from irnb.ir import Module, Op, Source, plural

Sources = Callable[[], Mapping[str, str]]


class Graph:
    """Which dispatch feeds which. `kernel_sources` gives numba source by name, on demand, if irnb can lower it."""

    def __init__(
        self, nodes: list[Node], edges: list[Edge], module: Module | None = None, kernel_sources: Sources | None = None
    ) -> None:
        self.nodes, self.edges, self.module = nodes, edges, module
        self.has_kernels = kernel_sources is not None
        self._kernel_sources: Sources = cache(kernel_sources) if kernel_sources else dict

    @classmethod
    def of(cls, module: Module, functions: Iterable[Op], kernel_sources: Sources | None = None) -> Graph:
        found = StreamDiscovery(module, functions)
        return cls(found.nodes, found.edges, module, kernel_sources)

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

    def numba_source(self, dispatch: Dispatch) -> str | None:
        """The first use lowers the module the rest of the way."""
        return self._kernel_sources().get(dispatch.name)

    def to_dot(self) -> str:
        return drawing.to_dot(self.nodes, self.edges)

    def to_svg(self) -> str:
        return self._svg

    @cached_property
    def _svg(self) -> str:
        return drawing.to_svg(self.to_dot())

    def summary(self) -> str:
        count, at_load = len(self.dispatches), len(self.initializers)
        text = f"{count} {'dispatch' if count == 1 else 'dispatches'}"
        if (kernels := len({dispatch.kernel or dispatch.name for dispatch in self.dispatches})) < count:
            text += f" of {plural(kernels, 'kernel')}"
        return f"{text}, and {at_load} at load time" if at_load else text

    def __repr__(self) -> str:
        return f"<irnb.Graph: {self.summary()}>"
