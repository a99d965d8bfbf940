"""Reads the graph that `--iree-flow-dump-dispatch-graph` writes, or any run of its lines."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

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
_VALUE = re.compile(r"%[\w$.-]++")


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

    @property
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
    reader = _Reader()
    for statements in functions:
        if any(statement.op == "flow.dispatch" for statement in statements):
            reader.read(statements)
    if not reader.nodes:
        raise Error(f"'{source.name}' has no flow.dispatch node; irnb reads --iree-flow-dump-dispatch-graph's files")
    return reader.nodes, reader.edges


class _Reader:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []

    def read(self, statements: list[_Statement]) -> None:
        self._function = _function_name(statements)
        self._origins: dict[str, Origins] = {}  # by a node's id, and by its values' names
        self._arguments = {key: one.results[0] for one in statements if not one.op for key in (one.id, *one.results)}
        self._latest: dict[object, Origins] = {}  # the last result of each size
        self._guesses: set[str] = set()
        for statement in statements:
            if statement.op:
                origins = self._visit(statement)
                self._origins.update(dict.fromkeys([statement.id, *statement.results], origins))

    def _visit(self, statement: _Statement) -> Origins:
        op, name = statement.op, next(iter(statement.results), statement.op)
        types = tensor_types(statement.lines[-1]) if len(statement.lines) > 1 else []
        if op == "flow.dispatch":
            return self._dispatch(statement, types)
        if op in VIEWS:
            if statement.sources:
                origins = self._lookup(statement.sources[0], types[0] if types else UNKNOWN)
            elif origins := self._latest.get(_size(types[0]) if types else None, {}):
                self._guesses |= {statement.id, *statement.results}  # its label does not name its operand
            else:
                origins = self._start("input", name, types[0] if types else UNKNOWN)
            if op == "hal.tensor.export" and not statement.sources:
                self._add(Node("output", name, self._function, next(iter(origins.values()))), [name], [origins])
            return dict.fromkeys(origins, types[0]) if types else origins
        if op.endswith(".return"):
            for number, key in enumerate(statement.sources):
                origins = self._lookup(key, UNKNOWN)
                self._add(
                    Node("output", f"result {number}", self._function, next(iter(origins.values()), None)),
                    [key],
                    [origins],
                )
            return {}
        used = [self._origins.get(key, {}) for key in statement.sources]
        if op == "util.global.store" and any(used):
            self._add(
                Node("output", "a global", self._function, next(iter(union(used).values()))), statement.sources, used
            )
        if op in WITHOUT_DATA or not types:
            return {} if op in WITHOUT_DATA else dict.fromkeys(union(used), UNKNOWN)
        if not any(used):
            return self._start("global" if "global" in op and "constant" not in name else "constant", name, types[0])
        return {self._add(Node("host", op, self._function, types[0]), statement.sources, used): types[0]}

    def _dispatch(self, statement: _Statement, given: list[Type]) -> Origins:
        call = _CALL.search("".join(statement.lines[1:2]))
        body = statement.lines[2:-1]
        loaded = {found[1]: line for line in body if (found := re.search(r"\.load %arg([0-9]{1,9})\b", line))}
        names = _VALUE.findall(call[2]) if call else statement.sources
        types = [next(iter(tensor_types(loaded.get(str(place), ""))), UNKNOWN) for place in range(len(names))]
        operands = [self._lookup(name, type) for name, type in zip(names, types, strict=True)]
        taken = [type for origins in operands for type in list(origins.values())[:1]]
        node = DrawnDispatch(call[1] if call else statement.lines[0], self._function, body, taken, given)
        self._add(node, names, operands)
        self._latest |= {size: {node: type} for type in given for size in (_size(type), None)}
        return {node: given[0] if given else UNKNOWN}

    def _lookup(self, key: str, type: Type) -> Origins:
        """A value that no node defines is a constant, which IREE leaves out, or comes from above a fragment."""
        name = self._arguments.get(key, key)
        if name not in self._origins:
            is_constant = name.startswith("%cst") or re.match(r"%c-?[0-9]", name)
            self._origins[name] = (
                {}
                if is_constant and type is UNKNOWN and name[2] != "s"
                else self._start("constant" if is_constant else "input", name, type)
            )
        return self._origins[name] if type is UNKNOWN else dict.fromkeys(self._origins[name], type)

    def _start(self, kind: Kind, name: str, type: Type) -> Origins:
        return {self._add(Node(kind, name, self._function, type), [], []): type}

    def _add(self, node: Node, keys: list[str], operands: list[Origins]) -> Node:
        self.nodes.append(node)
        self.edges += dict.fromkeys(
            Edge(source, node, type, key in self._guesses)
            for key, origins in zip(keys, operands, strict=True)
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
