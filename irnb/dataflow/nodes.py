"""The nodes and edges of a dispatch graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from irnb.dialects import flow
from irnb.ir import Location, Op, Type
from irnb.syntax import print_op

Kind = Literal["input", "output", "dispatch", "host", "parameter", "constant", "global"]

# Every dispatch has these, so they say nothing about what it computes.
_PLUMBING = ("flow.", "iree_tensor_ext.", "tensor.empty", "tensor.dim")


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


class Dispatch(Node):
    """One call of a kernel. `op` is the `flow.dispatch`, and `kernel` the function that it runs."""

    def __init__(self, op: Op, kernel: Op, function: str | None) -> None:
        super().__init__("dispatch", kernel.sym_name, function)
        self.op = op
        self.kernel = kernel
        self.is_repeat = False  # its kernel was written for another dispatch, and has that one's lines

    @property
    def ops(self) -> list[Op]:
        """The ops that do its work, without loads, stores and constants."""
        return [op for block in self.kernel.regions[0].blocks for op in block.ops if does_work(op)]

    @property
    def operand_types(self) -> list[Type]:
        return [value.type for value in self.op.arguments]

    @property
    def result_types(self) -> list[Type]:
        return [value.type for value in self.op.results]

    @property
    def locations(self) -> list[Location]:
        """A place on each line of the user's text that it computes."""
        ops = [] if self.is_repeat else [inner for op in self.ops for inner in op.walk() if does_work(inner)]
        by_line = {op.location.line: op.location for op in ops or [self.op] if op.location}
        return [by_line[line] for line in sorted(by_line)]

    @property
    def lines(self) -> list[int]:
        return [location.line for location in self.locations]

    @property
    def text(self) -> str:
        """Its function as MLIR, with large constants named but not spelled."""
        return print_op(self.kernel, constants={})

    @property
    def not_fused(self) -> tuple[str, ...]:
        """Why each of its producers was left outside it. Only irnb's own passes record this."""
        return tuple(map(str, self.op.attributes.get(flow.REFUSED, ())))

    def __repr__(self) -> str:
        return f"<irnb.Dispatch {self.name}>"


def does_work(op: Op) -> bool:
    return not (op.definition.constant or op.definition.terminator or op.name.startswith(_PLUMBING))
