"""Reads the graph that `--iree-flow-dump-dispatch-graph` writes, or any run of its lines."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from irnb.dataflow.discovery import VIEWS, WITHOUT_DATA, Origins, union
from irnb.dataflow.nodes import PLUMBING, Dispatch, Edge, Kind, Node, tensor_types
from irnb.ir import Error, Source, Type
from irnb.ir.types import UNKNOWN

_STATEMENT = re.compile(
    r'\b(?:(?P<cluster>subgraph)\b|(?P<id>\w++) *+\[[^\]"\n]*?label *+= *+"(?P<label>(?:[^"\\]++|\\.)*+)"'
    r"|(?P<source>\w++) *+-> *+(?P<target>\w++))"
)
_ESCAPE = re.compile(r"\\(.)")
_LOCATION = re.compile(r" loc\(.*")
_OP = re.compile(r"( *+)(?:([^=\n]*?) ?= )?([a-z_]\w*+\.[\w.]++)")
_CALL = re.compile(r"::@([^\s(]++)\(([^)\n]*+)")
_VALUE = re.compile(r"%[\w$.#-]++")


class DrawnDispatch(Dispatch):
    """A dispatch known only by its label."""

    def __init__(self, name: str, function: str | None, body: list[str], taken: list[Type], given: list[Type]) -> None:
        Node.__init__(self, "dispatch", name, function)
        self.op = self.kernel = None
        self.operand_types, self.result_types = taken, given
        self._body = body

    @property
    def text(self) -> str:
        return "\n".join(self._body) or "// The graph does not show this dispatch's ops."

    @cached_property
    def work(self) -> list[tuple[str, list[str]]]:
        work: list[tuple[str, list[str]]] = []
        for op in filter(None, map(_OP.match, self._body)):
            if op[3].startswith(PLUMBING) or op[3].endswith(("yield", ".constant")):
                continue
            if op[1] and work:
                work[-1][1].append(op[3])
            else:
                work.append((op[3], []))
        return work


@dataclass
class _Statement:
    """A node of the file. `sources` are those with an edge to it."""

    id: str
    lines: list[str]
    op: str
    results: list[str]
    sources: list[str] = field(default_factory=list)


def read_dot(source: Source) -> tuple[list[Node], list[Edge]]:
    functions: list[list[_Statement]] = [[]]
    sources: dict[str, list[str]] = defaultdict(list)
    for found in _STATEMENT.finditer(source.text):
        if found["cluster"]:
            functions.append([])
        elif found["source"]:
            sources[found["target"]].append(found["source"])
        else:
            label = _ESCAPE.sub(lambda escape: "\n" if escape[1] in "nl" else escape[1], found["label"])
            lines = [_LOCATION.sub("", line) for line in label.split("\n") if line.strip() and "<<NULL" not in line]
            if lines:
                op = _OP.match(lines[0])
                name, results = (op[3], _VALUE.findall(op[2] or "")) if op else ("", [f"%{lines[0]}"])
                functions[-1].append(_Statement(found["id"], lines, name, results, sources[found["id"]]))
    nodes, edges = list[Node](), list[Edge]()
    for statements in functions:
        if any(statement.op == "flow.dispatch" for statement in statements):
            _Function(statements, nodes, edges)
    if not nodes:
        raise Error(f"'{source.name}' has no flow.dispatch node; irnb reads --iree-flow-dump-dispatch-graph's files")
    return nodes, edges


class _Function:
    """Adds the nodes and edges of one function's statements."""

    def __init__(self, statements: list[_Statement], nodes: list[Node], edges: list[Edge]) -> None:
        self._nodes, self._edges = nodes, edges
        self._name = _function_name(statements)
        self._has_edges = any(statement.sources for statement in statements)
        self._results = {statement.id: statement.results for statement in statements}
        self._arguments = {statement.results[0] for statement in statements if not statement.op}
        self._origins: dict[str, Origins] = {}  # by a value's name
        self._taken: Counter[str] = Counter()
        self._latest: dict[object, Origins] = {}  # the last dispatch to give a tensor of each size
        self._guesses: set[str] = set()
        for statement in statements:
            if statement.op:
                self._origins.update(zip(statement.results, self._visit(statement), strict=False))

    def _operand(self, source: str) -> str:
        """An edge does not tell which result it carries, but users mostly come in the results' order."""
        results = self._results.get(source) or [source]
        self._taken[source] += 1
        return results[(self._taken[source] - 1) % len(results)]

    def _visit(self, statement: _Statement) -> list[Origins]:
        """The origins of its results."""
        op, name = statement.op, next(iter(statement.results), statement.op)
        types = tensor_types(" ".join(statement.lines[1:][-max(1, len(statement.results)) :]))
        if op == "flow.dispatch":
            return self._dispatch(statement, types)
        operands = [self._operand(source) for source in statement.sources]
        if op in VIEWS and operands:
            pairs = zip(operands, types or [UNKNOWN], strict=False)
            return [self._lookup(operand, type) for operand, type in pairs]
        if op in VIEWS:
            return [self._guess(name, types[0] if types else None, is_result=op == "hal.tensor.export")]
        if op.endswith(".return"):
            for number, operand in enumerate(operands):
                self._output(f"result {number}", operand, self._lookup(operand, UNKNOWN))
            return []
        used = [self._origins.get(operand, {}) for operand in operands]
        if op == "util.global.store" and any(used):
            self._output("a global", operands[0], used[0])
        if op in WITHOUT_DATA or not types:
            return [{} if op in WITHOUT_DATA else dict.fromkeys(union(used), UNKNOWN)]
        if not any(used):
            return [self._start("global" if "global" in op and "constant" not in name else "constant", name, types[0])]
        node = self._add(Node("host", op, self._name, types[0]), operands, used)
        return [{node: type} for type in types]

    def _guess(self, name: str, type: Type | None, is_result: bool) -> Origins:
        """A reshape's label does not name its operand, so without edges that is the last tensor of its size."""
        if self._has_edges or not (origins := self._latest.get(type and _size(type))):
            return self._start("input", name, type or UNKNOWN)
        self._guesses.add(name)
        if is_result:
            self._output(name, name, origins)
        return dict.fromkeys(origins, type) if type else origins

    def _dispatch(self, statement: _Statement, given: list[Type]) -> list[Origins]:
        call = _CALL.search("".join(statement.lines[1:2]))
        body = statement.lines[2 : -max(1, len(given))]
        loads = {found[1]: line for line in body if (found := re.search(r"\.load %arg([0-9]+)", line))}
        sizes = _VALUE.findall(statement.lines[0].partition("[")[2])
        names, operands = _VALUE.findall(call[2]) if call else [], list[Origins]()
        for place, name in enumerate(names):
            type = next(iter(tensor_types(loads.get(str(place), ""))), UNKNOWN)
            operands.append({} if name in sizes and name not in self._origins else self._lookup(name, type))
        taken = [type for origins in operands for type in list(origins.values())[:1] if type is not UNKNOWN]
        node = DrawnDispatch(call[1] if call else statement.lines[0], self._name, body, taken, given)
        self._add(node, names, operands)
        self._latest |= {size: {node: type} for type in given for size in (_size(type), None)}
        return [{node: type} for type in given or [UNKNOWN]]

    def _lookup(self, name: str, type: Type) -> Origins:
        """IREE leaves out constants and scalar code. Any other value without a node comes from above a fragment."""
        if name not in self._origins:
            if name.startswith("%cst"):
                self._origins[name] = self._start("constant", name, type)
            elif name in self._arguments or not (self._has_edges or re.match(r"%c-?[0-9]", name)):
                self._origins[name] = self._start("input", name, type)
        origins = self._origins.get(name, {})
        return origins if type is UNKNOWN else dict.fromkeys(origins, type)

    def _start(self, kind: Kind, name: str, type: Type) -> Origins:
        return {self._add(Node(kind, name, self._name, type), [], []): type}

    def _output(self, name: str, operand: str, origins: Origins) -> None:
        self._add(Node("output", name, self._name, next(iter(origins.values()), None)), [operand], [origins])

    def _add(self, node: Node, names: list[str], operands: list[Origins]) -> Node:
        self._nodes.append(node)
        self._edges += dict.fromkeys(
            Edge(source, node, type, name in self._guesses)
            for name, origins in zip(names, operands, strict=True)
            for source, type in origins.items()
        )
        return node


def _function_name(statements: list[_Statement]) -> str | None:
    """The file does not name functions, but each dispatch is named after one."""
    ops = {statement.op for statement in statements}
    if "" not in ops and "util.global.store" in ops and not any(op.startswith("hal.tensor") for op in ops):
        return None
    labels = "\n".join(line for one in statements if one.op == "flow.dispatch" for line in one.lines[1:2])
    names = Counter(re.findall(r"^@([^\s:]+?)(?:\$async)?_dispatch_", labels, re.MULTILINE))
    return names.most_common(1)[0][0] if names else "main"


def _size(tensor: Type) -> tuple[int, int, str]:
    """What a reshape keeps."""
    *sizes, element = re.split(r"(?<=[0-9?])x", tensor.text[len("tensor<") : -1])
    return math.prod(int(size) for size in sizes if size.isdecimal()), "?" in sizes, element
