"""Finds a module's nodes and edges by following values through its host code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from irnb.dataflow.nodes import Dispatch, Edge, HostCode, Kind, Node
from irnb.dialects import flow, func, hal, util
from irnb.ir import Module, Op, ShapedType, SymbolTable, Type, Value

MAX_CALLS = 100_000  # calls are followed, and a short text can make very many
MAX_CALL_DEPTH = 64

# Each result is the matching operand's data under another shape or handle.
VIEWS = {
    "flow.dispatch.tie_shape", "flow.tensor.bitcast", "flow.tensor.clone", "flow.tensor.reshape", "hal.tensor.alias",
    "hal.tensor.barrier", "hal.tensor.export", "hal.tensor.import", "tensor.bitcast", "tensor.cast",
    "tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape", "util.optimization_barrier",
}  # fmt: skip
WITHOUT_DATA = {"flow.tensor.empty", "hal.buffer_view.dim", "tensor.dim", "tensor.empty"}

Origins = dict[Node, Type]  # the nodes that a value's data comes from, and the type that the data has by now
N = TypeVar("N", bound=Node)


class Discovery:
    """Collects `nodes`, in the order of execution, and `edges`."""

    def __init__(self, module: Module, functions: Iterable[Op]) -> None:
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []
        self._table = SymbolTable()
        self._origins: dict[Value, Origins] = defaultdict(dict)
        self._function: str | None = None
        self._stack: list[Op] = []
        self._calls = 0
        self._scalar_code: dict[Op, None] = {}
        for op in module.op.body.ops:
            if op.name == "util.initializer":
                self._regions(op, [])
        for function in functions:
            self._entry_point(function)
        self._mark_repeats()

    def _entry_point(self, function: Op) -> None:
        self._function = function.sym_name
        arguments = [
            {} if value.type.text == hal.FENCE else self._start("input", f"{value}", value.type)
            for value in function.body.arguments
        ]
        self._scalar_code = {}
        results = self._regions(function, arguments)
        for number, type in enumerate(function.function_type.results):
            origins = results[number] if number < len(results) else {}
            seen = next(iter(origins.values()), type) if type.text == hal.BUFFER_VIEW else type
            self._add(Node("output", f"result {number}", self._function, seen), [origins])
        if self._scalar_code:
            self.nodes.append(HostCode(list(self._scalar_code), self._function))

    def _regions(self, owner: Op, arguments: Sequence[Origins]) -> list[Origins]:
        """Visits the ops inside, and gives what they return."""
        self._stack.append(owner)
        results: dict[int, Origins] = defaultdict(dict)
        for region in owner.regions:
            if region.blocks:
                # Loops list their carried values last, both as operands and as arguments.
                self._origins.update(zip(reversed(region.blocks[0].arguments), reversed(arguments), strict=False))
            for op in (op for block in region.blocks for op in block.ops):
                operands = [self._origins[value] for value in op.operands]
                if op.successors:
                    for argument in (argument for block in op.successors for argument in block.arguments):
                        alike = [self._origins[value] for value in op.operands if value.type is argument.type]
                        self._origins[argument] = union([self._origins[argument], *alike])
                elif op.definition.terminator or op.name == "stream.yield":
                    for number, origins in enumerate(operands[op.name == "scf.condition" :]):
                        results[number] |= origins
                else:
                    self._origins.update(zip(op.results, self._visit(op, operands), strict=False))
        self._stack.pop()
        return list(results.values())

    def _visit(self, op: Op, operands: list[Origins]) -> list[Origins]:
        """The origins of the op's results."""
        if op.name == "flow.dispatch":
            kernel = flow.dispatched_function(op, self._table)
            types = ([value.type for value in values] for values in (op.arguments, op.results))
            dispatch = self._add(Dispatch(op, kernel, self._function, *types), operands)
            return [{dispatch: value.type} for value in op.results]
        if op.name == "hal.tensor.alias":
            for target in (node for node in self._origins[op.storage] if node.kind == "input"):
                self._add(Node("output", f"{target.name}, in place", self._function, op.type), operands[:1])
        if op.name in VIEWS:
            return [self._view(origins, value.type) for origins, value in zip(operands, op.results, strict=False)]
        if op.name in WITHOUT_DATA:
            if op.name.endswith(".dim"):
                self._scalar_code[op] = None
            return []
        if op.name in util.LOADS:
            return [self._load(op)]
        if op.name in util.STORES:
            self._add(Node("output", f"@{op.attributes['global'].path[-1]}", self._function, op.value.type), operands)
            return []
        if op.name in func.CALLS and (callee := self._callee(op)):
            return self._regions(callee, operands)
        if op.regions and any(inner.name.endswith(".dispatch") or inner.name in func.CALLS for inner in op.walk()):
            return self._regions(op, operands)
        used = [self._origins[value] for value in op.used_values()]
        if not any(isinstance(value.type, ShapedType) for value in op.results):
            if not op.definition.constant and not op.name.startswith(("hal.", "util.")):
                self._scalar_code[op] = None
            return [dict.fromkeys(union(used), value.type) for value in op.results]  # edges pass through it
        if op.definition.constant or (op.name == "flow.tensor.splat" and not any(used)):
            return [self._start("constant", f"{op.result}", op.type)]
        node = self._add(Node("host", op.name, self._function, op.results[0].type), used)
        return [{node: value.type} for value in op.results]

    def _view(self, origins: Origins, type: Type) -> Origins:
        if not isinstance(type, ShapedType):  # a handle: the tensor's type says more
            return origins
        for node in origins:
            if node.type and node.type.text == hal.BUFFER_VIEW:
                node.type = type
        return dict.fromkeys(origins, type)

    def _load(self, op: Op) -> Origins:
        if not isinstance(op.type, ShapedType):
            return {}
        declaration = self._table.resolve(op.attributes["global"], op)
        value = util.initial_value(declaration)
        if (key := util.parameter_key(value)) is not None:
            return self._start("parameter", key, op.type)
        is_constant = value is not None and "is_mutable" not in declaration.attributes
        return self._start("constant" if is_constant else "global", f"@{declaration.sym_name}", op.type)

    def _callee(self, op: Op) -> Op | None:
        """The function that a call leads into, unless it has no body or is running already."""
        callee = self._table.resolve(op.callee, op)
        self._calls += 1
        if self._calls > MAX_CALLS or len(self._stack) > MAX_CALL_DEPTH:
            raise op.error(f"a graph follows at most {MAX_CALLS:,} calls, nested {MAX_CALL_DEPTH} deep")
        return callee if callee not in self._stack and any(region.blocks for region in callee.regions) else None

    def _start(self, kind: Kind, name: str, type: Type) -> Origins:
        return {self._add(Node(kind, name, self._function, type), []): type}

    def _add(self, node: N, operands: Iterable[Origins]) -> N:
        self.nodes.append(node)
        self.edges += dict.fromkeys(
            Edge(source, node, type) for origins in operands for source, type in origins.items()
        )
        return node

    def _mark_repeats(self) -> None:
        callers: dict[Op | None, list[Dispatch]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, Dispatch):
                callers[node.kernel].append(node)
        for dispatches in callers.values():
            if len(dispatches) > 1:
                lines = set(dispatches[0].lines)
                original = next((dispatch for dispatch in dispatches if dispatch.line in lines), dispatches[0])
                for dispatch in dispatches:
                    dispatch.is_repeat = dispatch.line != original.line


def union(many: Iterable[Origins]) -> Origins:
    return {node: type for origins in many for node, type in origins.items()}
