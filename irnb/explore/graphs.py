"""Lowers a module as far as its graph, and the rest of the way when the graph asks about kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irnb.abi import entry_point, entry_points
from irnb.dataflow import Graph
from irnb.dataflow.nodes import source_locations
from irnb.dataflow.streams import DISPATCHES as STREAM_DISPATCHES
from irnb.dialects import flow
from irnb.dialects.func import KERNEL, TASK_COST, functions
from irnb.ir import Error, Location, Module, Op, SymbolTable, symbols
from irnb.ir.collector import collector_paused
from irnb.ir.progress import track


def graph_of(module: Module, entry: str | None = None) -> Graph:
    with collector_paused():
        original = module.clone()
    names = {op.name for op in original.walk()}
    is_stream = not names.isdisjoint(STREAM_DISPATCHES)
    if any(KERNEL in op.attributes for op in original.op.body.ops) or ("hal.executable" in names and not is_stream):
        raise Error("this module is past the 'flow' phase and has no dispatches left to draw; graph an earlier one")
    is_stream = is_stream or "stream.tensor.export" in names
    outlined, sources = (original, {}) if is_stream or "flow.executable" in names else _outlined(original.clone())
    drawn = list(entry_points(outlined).values()) if entry is None else [entry_point(outlined, entry)]
    return Graph.of(outlined, drawn or functions(outlined), None if is_stream else ModuleKernels(original), sources)


def _outlined(module: Module) -> tuple[Module, dict[Op, list[Location]]]:
    """Also gives each dispatch's source lines, which one that shares its kernel no longer has afterwards."""
    from irnb.passes import schedule

    sources = {}
    for scheduled in track(schedule(to="flow"), "Running passes"):
        if scheduled.definition.name == "iree-flow-deduplicate-executables":
            table, calls = SymbolTable(), [op for op in module.walk() if op.name == "flow.dispatch"]
            sources = {call: source_locations(flow.dispatched_function(call, table)) for call in calls}
        scheduled.run(module)
    return module, sources


class ModuleKernels:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._functions: dict[str, Op] = {}
        self._assembly: dict[str, str] = {}

    def _sources(self, name: str) -> list[str]:
        """Another compiler's dispatch may have been split into several kernels, which are named after it."""
        from irnb.codegen import kernel_source
        from irnb.passes import lowered

        if not self._functions:
            self._functions = {
                n: op for n, op in symbols(lowered(self._module).op).items() if TASK_COST in op.attributes
            }
        parts = (each for each in self._functions if each.startswith(f"{name}_dispatch_"))
        names = [name] if name in self._functions else parts
        return [str(kernel_source(self._functions[each], each)) for each in names]

    def numba_source(self, name: str) -> str | None:
        return "\n\n".join(self._sources(name)) or None

    def assembly(self, name: str) -> str | None:
        from irnb.runtime.profile import assembly

        if name not in self._assembly:
            self._assembly[name] = "\n".join(map(assembly, self._sources(name)))
        return self._assembly[name] or None

    def times(self, arguments: Sequence[Any], **options: Any) -> tuple[str, list[tuple[str, float | None]]]:
        from irnb.runtime.profile import kernel_times

        return kernel_times(self._module, arguments, **options)
