"""The nodes and edges of a dispatch graph."""

from __future__ import annotations

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from irnb.dataflow.cost import Cost, cost_of
from irnb.dialects import flow
from irnb.ir import Error, Location, Op, Source, Type
from irnb.syntax import print_op
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

Kind = Literal["input", "output", "dispatch", "host", "scalar", "parameter", "constant", "global"]

# Every dispatch has these, so they say nothing about what it computes.
PLUMBING = ("flow.", "iree_tensor_ext.", "stream.", "hal.interface.", "util.assume.", "tensor.empty", "tensor.dim")
_NAME = re.compile(r".*?(dispatch_[0-9]+)(?:_(.*))?", re.DOTALL)
_SHAPES = re.compile(r"_(?:[0-9D]+(?:x|_|$)|[a-z]{1,2}[0-9]+(?:x|$)).*")
_FAMILIES = {
    "contraction": ("matmul", "conv", "matvec", "vecmat", "dot", "mmt4d", "contract", "attention"),
    "reduction": ("reduc", "softmax", "pooling"),
    "elementwise": ("elementwise", "generic"),
    "copy": ("memcpy", "fill", "transpose", "broadcast", "pack", "copy"),
}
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

    @property
    def signature(self) -> Hashable:
        """What it shares with its counterpart in another layer."""
        return self.name, self.type


class HostCode(Node):
    """All of a function's scalar code: sizes and checks, which run on the host and are in no kernel."""

    def __init__(self, ops: list[Op], function: str | None) -> None:
        super().__init__("scalar", "scalar code on the host", function)
        self.ops = ops

    @property
    def text(self) -> str:
        printer = Printer({}, locations=False)
        return "\n".join(map(printer.op, self.ops))

    @property
    def locations(self) -> list[Location]:
        return _one_a_line(self.ops)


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
    def name_parts(self) -> tuple[str, str]:
        """`dispatch_3` and `matmul_4x8x8_f32`, or nothing and the whole name."""
        parts = _NAME.fullmatch(self.name)
        return (parts[1], parts[2]) if parts and parts[2] else ("", parts[1] if parts else self.name)

    @property
    def short_kind(self) -> str:
        """Such as `matmul`. Where the name does not tell, it is that of the last op."""
        if self.name_parts[0]:
            return _SHAPES.sub("", self.name_parts[1])
        return self.work[-1][0].partition(".")[2] if self.work else "dispatch"

    @property
    def family(self) -> str:
        kind = self.short_kind
        return next((name for name, words in _FAMILIES.items() if any(word in kind for word in words)), "other")

    @property
    def signature(self) -> Hashable:
        return self.name_parts[1] if self.name_parts[0] else str(self.work), *self.result_types

    @cached_property
    def cost(self) -> Cost:
        """Its bytes and FLOPs, in terms of the dynamic sizes if it has any."""
        return cost_of(self.kernel, [*self.operand_types, *self.result_types])

    @property
    def bytes(self) -> int | None:
        """Those of the tensors that it loads and stores, if their sizes are static."""
        return self.cost.bytes.value

    @property
    def flops(self) -> int | None:
        return self.cost.flops.value if self.cost.flops else None

    @property
    def ops(self) -> list[Op]:
        """The ops that do its work, without loads, stores and constants."""
        return _working_ops(self.kernel) if self.kernel else []

    @cached_property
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

    @cached_property
    def locations(self) -> list[Location]:
        """A place on each line of the user's text that it computes."""
        own = source_locations(self.kernel) if self.kernel and not self.is_repeat else []
        return own or _one_a_line([self.op] if self.op else [])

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


def _working_ops(kernel: Op) -> list[Op]:
    return [op for block in kernel.regions[0].blocks for op in block.ops if does_work(op)]


def source_locations(kernel: Op) -> list[Location]:
    return _one_a_line([inner for op in _working_ops(kernel) for inner in op.walk() if does_work(inner)])


def _one_a_line(ops: list[Op]) -> list[Location]:
    by_line = {op.location.line: op.location for op in ops if op.location}
    return [by_line[line] for line in sorted(by_line)]


def does_work(op: Op) -> bool:
    return not (op.definition.constant or op.definition.terminator or op.name.startswith(PLUMBING))


def tensor_types(text: str) -> list[Type]:
    """Those that a text spells, without their encodings."""
    types = []
    for shape in _TENSOR.findall(text):
        with suppress(Error):
            types.append(Parser(Source("type", f"tensor<{shape}>"), {}).type())
    return types
