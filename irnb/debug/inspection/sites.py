"""Lowers a module to buffers, and ties each call of a kernel to its dispatch in the graph and in the user's text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from irnb.dataflow import Dispatch, Graph
from irnb.dataflow.nodes import source_locations
from irnb.dialects import flow
from irnb.dialects.func import KERNEL
from irnb.dialects.linalg_ext import SCATTERS
from irnb.dialects.util import LOADS
from irnb.explore import graphs
from irnb.interp import Interpreter
from irnb.interp.arrays import shape_from, window
from irnb.ir import Error, Location, Module, Op, Source, SymbolTable, TensorType, Value, symbols
from irnb.ir.progress import track
from irnb.passes import schedule
from irnb.passes.deduplication import pass_offsets_as_operands
from irnb.passes.host import VIEWS, behind_views, host_ops

_NOWHERE = Location(Source("module", ""), 0)


class Port(NamedTuple):
    """A tensor that a dispatch takes or gives. `position` is among the operands of its kernel."""

    value: Value
    position: int

    @property
    def name(self) -> str:
        return str(self.value)

    @property
    def is_weight(self) -> bool:
        source = behind_views(self.value).op
        return source is not None and (source.definition.constant or source.name in LOADS)


class Site:
    """A `flow.dispatch` with its own function, which has its own lines even if its kernel is shared.

    A dispatch of IREE's may have become several sites, which share its `node`.
    """

    def __init__(self, call: Op, function: Op) -> None:
        self.call, self.function = call, function
        self.node: Dispatch | None = None
        self.is_first = True  # of its node
        self.inputs = [Port(v, i) for i, v in enumerate(call.arguments) if isinstance(v.type, TensorType)]
        ties, untied = flow.tied_operands(call), iter(range(len(call.arguments), len(function.body.arguments)))
        self.outputs = [
            Port(v, next(untied) if tie is None else tie) for v, tie in zip(call.results, ties, strict=True)
        ]
        self.tied = [tie for tie in ties if tie is not None]

    def accesses(self, position: int, name: str) -> list[Op]:
        """The loads, or the stores, of one operand."""
        binding = self.function.body.arguments[position]
        aliases = [binding, *(user.result for user in binding.uses if user.name == "flow.dispatch.tie_shape")]
        return [user for alias in aliases for user in alias.uses if user.name == name]

    def readers(self, position: int) -> list[Op]:
        """The ops that use what is loaded from one operand, but for a scatter that only overwrites it."""
        return [
            user
            for load in self.accesses(position, flow.LOAD)
            for user in load.result.uses
            if not (user.name in SCATTERS and user.outputs[0] is load.result and not user.body.arguments[1].uses)
        ]

    def producer(self, position: int) -> Op:
        """The last op to compute on one of its outputs."""
        values = [store.value for store in self.accesses(position, flow.STORE)]
        op = (values[0].op if values else None) or self.call
        yielded = op.body.terminator.operands[values[0].index].op if op.name == "linalg.generic" else None
        return yielded if yielded and yielded.block is op.body else op

    @cached_property
    def accumulates(self) -> list[int]:
        """The operands that it would spoil by running twice."""
        return [position for position in self.tied if self.readers(position)]

    @cached_property
    def partial_stores(self) -> dict[int, Op]:
        stores = {position: self.accesses(position, flow.STORE) for position in self.tied}
        return {at: found[0] for at, found in stores.items() if len(found) == 1 and not flow.accesses_whole(found[0])}

    def part(self, host: Interpreter, access: Op, array: np.ndarray, operands: Sequence[Any]) -> np.ndarray:
        """What a load, a store or a slice covers, of an array with the shape of what it accesses."""
        known = dict(zip(self.function.body.arguments, operands, strict=False))
        wanted = [value for group in ("offsets", "sizes", "strides") for value in access.group(group)]
        if access.name in (flow.LOAD, flow.STORE):  # a binding may give the operand another shape
            binding, dims = (
                (access.source, "source_dims") if access.name == flow.LOAD else (access.target, "target_dims")
            )
            type = (flow.binding_of(binding.type) or (None, binding.type))[1]
            array = array.reshape(shape_from(type, host.evaluate(access.group(dims), known)))
        return window(access, array, host.evaluate(wanted, known))


class Lowered(NamedTuple):
    """`module` is on buffers, with its kernels still in linalg. Each buffer is an allocation of its own."""

    module: Module
    graph: Graph
    sites: dict[Op, Site]  # by the call of the kernel
    empties: set[Op]  # the allocations that stand for a `tensor.empty`


def lower(source: Module, entry: str) -> Lowered:
    """Passes hand an op's location on to what replaces it, so a location of its own lets one be followed."""
    if any(KERNEL in op.attributes for op in source.op.body.ops):
        raise Error("this module is past the 'flow' phase and has no dispatches left to inspect; give an earlier one")
    module, sites, marks = source.clone(), dict[int, Site](), dict[int, Op]()
    is_foreign = any(op.name == "flow.executable" for op in source.op.body.ops)
    graph = graphs.graph_of(source, entry) if is_foreign else None
    for scheduled in track(schedule(to="stream"), "Running passes"):
        if scheduled.definition.name == "iree-flow-deduplicate-executables":
            sites = _sites(module)
        elif scheduled.definition.name == "irnb-bufferize":
            marks = {_mark(op): op for op in host_ops(module.op) if op.name == "tensor.empty"}
        elif scheduled.definition.name in ("irnb-pass-offsets-as-operands", "irnb-pack-arena"):
            continue
        if scheduled.phase == "stream" and graph is None:
            graph = _own_graph(source, module.clone(), entry, sites)
        scheduled.run(module)
    assert graph is not None
    if is_foreign:
        _match(graph, entry, list(sites.values()))
    ops = host_ops(module.op)
    calls = {op: sites[id(op.location)] for op in ops if op.name == "func.call" and id(op.location) in sites}
    return Lowered(module, graph, calls, {op for op in ops if op.name == "memref.alloc" and id(op.location) in marks})


def _mark(op: Op) -> int:
    op.location = Location(*(op.location or _NOWHERE))
    return id(op.location)


def _sites(module: Module) -> dict[int, Site]:
    marks, table = {_mark(op) for op in host_ops(module.op) if op.name == "flow.dispatch"}, SymbolTable()
    calls = (op for op in host_ops(module.clone().op) if op.name == "flow.dispatch" and id(op.location) in marks)
    return {id(call.location): Site(call, flow.dispatched_function(call, table)) for call in calls}


def _own_graph(source: Module, outlined: Module, entry: str, sites: dict[int, Site]) -> Graph:
    """What `irnb.graph` gives, without lowering again."""
    pass_offsets_as_operands(outlined.op)  # the run does without, so that each kernel has the operands of its site
    calls = {op: sites[id(op.location)] for op in host_ops(outlined.op) if op.name == "flow.dispatch"}
    lines = {op: source_locations(site.function) for op, site in calls.items()}
    graph = Graph.of(outlined, [symbols(outlined.op)[entry]], graphs.ModuleKernels(source), lines)
    for node in reversed(graph.nodes):
        if isinstance(node, Dispatch) and node.op:
            calls[node.op].node = node
    return graph


def _match(graph: Graph, entry: str, sites: list[Site]) -> None:
    """The kernels that another compiler's dispatch was split into are named after it."""
    named, seen, previous = defaultdict[str, list[Dispatch]](list), Counter[str](), None
    for node in graph.initializers + graph.dispatches:
        named[node.name].append(node)
    owners = {site: next(op for op in site.call.ancestors() if op.parent and not op.parent.parent) for site in sites}
    at_load = [site for site in sites if owners[site].name == "util.initializer"]
    for site in at_load + [site for site in sites if site not in at_load]:
        name = site.function.sym_name
        nodes = named.get(name) or named.get(name.rpartition("_dispatch_")[0], [])
        nodes = [node for node in nodes if (node.function is None) == (site in at_load)]
        placed = [node for node in nodes if node.op and node.op.location == site.call.location]
        if placed or (seen[name] < len(nodes) and owners[site].attributes.get("sym_name", entry).startswith(entry)):
            site.node = (placed or nodes[seen[name] :])[0]
            site.is_first, previous = site.node is not previous, site.node
            seen[name] += 1


def outer_ports(sites: Sequence[Site]) -> tuple[set[Port], set[Port]]:
    """The inputs and the outputs of a run of sites that are one dispatch in the graph."""
    calls = {site.call for site in sites}

    def leaves(value: Value) -> bool:
        others = (user for user in value.uses if user not in calls and user.name != "tensor.dim")
        return any(user.name not in VIEWS or leaves(user.result) for user in others)

    inputs = {port for site in sites for port in site.inputs if behind_views(port.value).op not in calls}
    return inputs, {port for site in sites for port in site.outputs if len(sites) == 1 or leaves(port.value)}
