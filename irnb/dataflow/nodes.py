"""The nodes and edges of a dispatch graph."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from irnb.dialects import flow
from irnb.ir import Error, Location, Op, Source, Type
from irnb.syntax import print_op
from irnb.syntax.parser import Parser

Kind = Literal["input", "output", "dispatch", "host", "parameter", "constant", "global"]

# Every dispatch has these, so they say nothing about what it computes.
PLUMBING = ("flow.", "iree_tensor_ext.", "stream.", "hal.interface.", "util.assume.", "tensor.empty", "tensor.dim")
_TENSOR = re.compile(r"(?<![\w.])tensor<((?:(?:[0-9]{1,18}|\?)x){0,64}(?:\w++|complex<\w++>))[,>]")


@dataclass(eq=False)
class Node:
    """`function` is its entry point, or None in an initializer. A `host` node is a tensor op outside dispatches."""

    kind: Kind
    name: str
    function: str | None
    type: Type | None = None

    @property
    def is_quiet(self) -> bool:
        """Whether it is data that is there before the call."""
        return self.kind in ("parameter", "constant", "global")


@dataclass(frozen=True)
class Edge:
    """`type` is what the target receives: reshapes on the way have no node."""

    source: Node
    target: Node
    type: Type
    is_inferred: bool = False  # from sizes alone, where a part of a .dot file does not tell


class Dispatch(Node):
    """One call of a kernel. `op` is the call, and `kernel` the function that it runs. A .dot file has neither."""

    is_repeat = False  # its kernel was written for another dispatch, and has that one's lines

    def __init__(self, op: Op, kernel: Op, function: str | None, taken: list[Type], given: list[Type]) -> None:
        super().__init__("dispatch", kernel.sym_name, function)
        self.op: Op | None = op
        self.kernel: Op | None = kernel
        self.operand_types, self.result_types = taken, given

    @property
    def ops(self) -> list[Op]:
        """The ops that do its work, without loads, stores and constants."""
        blocks = self.kernel.regions[0].blocks if self.kernel else []
        return [op for block in blocks for op in block.ops if does_work(op)]

    @property
    def work(self) -> list[tuple[str, list[str]]]:
        """The name of each op that is not mere scalar code, with those of the ops inside it."""
        ops = [op for op in self.ops if not all(value.type.text in ("index", "i32", "i64") for value in op.results)]
        work = [(op, [inner.name for inner in op.walk()[1:] if does_work(inner)]) for op in ops or self.ops]
        return [
            (op.name, inner or ["linalg.fill"] * (op.name == "linalg.generic" and not op.inputs)) for op, inner in work
        ]

    @property
    def line(self) -> int | None:
        return self.op.line if self.op else None

    @property
    def locations(self) -> list[Location]:
        """A place on each line of the user's text that it computes."""
        ops = [] if self.is_repeat else [inner for op in self.ops for inner in op.walk() if does_work(inner)]
        by_line = {op.location.line: op.location for op in ops or filter(None, [self.op]) if op.location}
        return [by_line[line] for line in sorted(by_line)]

    @property
    def lines(self) -> list[int]:
        return [location.line for location in self.locations]

    @property
    def text(self) -> str:
        """Its function as MLIR, with large constants named but not spelled."""
        return print_op(self.kernel, constants={}) if self.kernel else ""

    @property
    def not_fused(self) -> tuple[str, ...]:
        """Why each of its producers was left outside it. Only irnb's own passes record this."""
        return tuple(map(str, self.op.attributes.get(flow.REFUSED, ()))) if self.op else ()

    def __repr__(self) -> str:
        return f"<irnb.Dispatch {self.name}>"


def does_work(op: Op) -> bool:
    return not (op.definition.constant or op.definition.terminator or op.name.startswith(PLUMBING))


def tensor_types(text: str) -> list[Type]:
    """Those that a text spells, without their encodings."""
    types = []
    for shape in _TENSOR.findall(text):
        with suppress(Error):
            types.append(Parser(Source("type", f"tensor<{shape}>"), {}).type())
    return types
