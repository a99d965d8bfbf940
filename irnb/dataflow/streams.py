"""Follows data through IREE's stream dialect, where dispatches meet in ranges of shared buffers.

Ops are read from their printed form, which is the same whether or not irnb has a definition of them.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from irnb.dataflow.discovery import Discovery, Origins, union
from irnb.dataflow.nodes import Dispatch, Node, tensor_types
from irnb.dialects import util
from irnb.ir import Module, Op, ShapedType, Type, Value
from irnb.ir.types import UNKNOWN
from irnb.syntax import print_op

DISPATCHES = ("stream.cmd.dispatch", "stream.async.dispatch", "stream.tensor.dispatch")

_VALUE = r"%[\w$.#-]++"
_SYMBOL = r'[\w$.-]++|"[^"]*+"'
_CALL = re.compile(rf"@({_SYMBOL})(?:::@({_SYMBOL}))++\}}?(?:\[[^\]]*+\])?(?:\(([^)]*+)\))?")
_RANGE = re.compile(rf"(?:\b(ro|wo|rw) )?({_VALUE})\[({_VALUE})(?: for ({_VALUE}))?\]")
_CAPTURE = re.compile(rf"({_VALUE}) as ({_VALUE})")
_NO_RESOURCE = re.compile(r"\.(?:size|sizeof|timepoint\.(?:import|join|immediate)|cmd\.execute)$")
_FOLDS: dict[str, Callable[..., int]] = {
    "arith.extui": int, "arith.index_cast": int, "arith.index_castui": int, "arith.ori": operator.or_,
    "arith.shli": lambda x, by: x << by % 64, "arith.shrui": lambda x, by: x >> by % 64,
    "arith.trunci": lambda x: x % 2**32,
}  # fmt: skip
_DEEPEST_FOLD = 12

Address = int | frozenset[Value]  # in bytes; one that only a call knows is told by the values that it comes from


class _Stretch(NamedTuple):
    """Bytes of a resource. `size` is 1 where it is not known."""

    resource: Value
    start: Address
    size: int
    type: Type


class StreamDiscovery(Discovery):
    def __init__(self, module: Module, functions: Iterable[Op]) -> None:
        executables = (top for top in module.op.body.ops if top.name.endswith(".executable"))
        self._kernels = {
            (top.sym_name, op.sym_name): op
            for top in executables
            for op in top.walk()
            if op.name == "func.func" and op.regions[0].blocks
        }
        self._views: dict[Value, tuple[Value, Address]] = {}  # a resource that is a part of another
        self._writes: dict[Value, list[tuple[_Stretch, Origins]]] = {}
        super().__init__(module, functions)

    def _visit(self, op: Op, operands: list[Origins]) -> list[Origins]:
        if op.name in util.LOADS and _is_resource(op.result):
            kind = "constant" if "<constant>" in op.type.text else "global"
            return [self._start(kind, f"@{op.attributes['global'].path[-1]}", op.type)]  # type: ignore[arg-type]
        if op.name in util.STORES and not any(operands) and (_is_resource(op.value) or not self._function):
            return []
        if not op.name.startswith("stream."):
            return super()._visit(op, operands)
        with op.reading():
            return self._visit_stream_op(op, operands)

    def _visit_stream_op(self, op: Op, operands: list[Origins]) -> list[Origins]:
        text = print_op(op, constants={})
        values = {repr(value): value for value in op.used_values()}
        if op.name in DISPATCHES:
            return self._dispatch(op, text, values, operands)
        if op.regions:
            return self._execute(op, text.partition("\n")[0], values)
        ranges = [self._stretch(values, *found[1:]) for found in _RANGE.findall(text) if found[1] in values]
        tensor = next(iter(tensor_types(text)), None)
        resources = [value for value in op.operands if _is_resource(value)]
        match op.name.removeprefix("stream."):
            case "cmd.fill" if ranges:
                self._write(ranges[0], self._start("constant", "fill", ranges[0].type))
            case "cmd.copy" if len(ranges) == 2:
                size = _evaluate(values.get(re.findall(_VALUE, text.partition(" : ")[0])[-1]), {})
                source, target = (one._replace(size=size if isinstance(size, int) else 1) for one in ranges)
                self._write(target, self._read(source))
            case "resource.subview" if ranges:
                self._views[op.result] = ranges[0][:2]
                return [self._read(ranges[0])]
            case "timepoint.await" | "timepoint.barrier":
                self._views.update(zip(op.results, map(self._base, resources), strict=False))
                return [self._origins[value] for value in resources]
            case "tensor.import" if tensor:
                return [self._view(operands[0], tensor)]
            case "tensor.export" if tensor and resources:
                return [self._view(self._read(_Stretch(*self._base(resources[0]), _bytes(tensor), tensor)), tensor)]
            case "async.constant" | "async.splat" | "tensor.constant" | "tensor.splat":
                return [self._start("constant", repr(op.result), tensor or op.type)]
            case name if not name.startswith(("timepoint.", "resource.alloc", "resource.dealloca", "resource.size")):
                return [union(self._origins[value] for value in resources)] * len(op.results)
        return []

    def _execute(self, op: Op, first_line: str, values: dict[str, Value]) -> list[Origins]:
        captured = [values[outer] for outer, _ in _CAPTURE.findall(first_line) if outer in values]
        if op.regions[0].blocks:
            self._views.update(zip(op.body.arguments, map(self._base, captured), strict=False))
        return self._regions(op, [self._origins[value] for value in captured])

    def _dispatch(self, op: Op, text: str, values: dict[str, Value], operands: list[Origins]) -> list[Origins]:
        call = _CALL.search(text)
        if not call or not (kernel := self._kernels.get((call[1].strip('"'), call[2].strip('"')))):
            raise op.error("the function that it runs has no body in this module")
        bindings = [value for value in kernel.body.arguments if "binding" in value.type.text]
        spans = [[user for user in binding.uses if user.name == "stream.binding.subspan"] for binding in bindings]
        if op.name != "stream.cmd.dispatch":  # its resources are still values
            types = [type for users in spans for user in users[:1] for type in tensor_types(user.type.text)]
            resources = [self._origins[value] for value in op.operands if _is_resource(value)]
            taken, given = types[: len(resources)], types[max(0, len(types) - len(op.results)) :]
            used = (
                [self._view(*pair) for pair in zip(resources, taken, strict=True)]
                if len(taken) == len(resources)
                else operands
            )
            node = self._add(Dispatch(op, kernel, self._function, taken, given), used)
            return [{node: type} for type in given or (value.type for value in op.results)]

        # Bindings are fused, so each is a whole buffer, and the kernel finds its tensors at offsets of its own.
        scalars = [value for value in kernel.body.arguments if value not in bindings]
        passed = dict(zip(scalars, (values.get(name) for name in re.findall(_VALUE, call[3] or "")), strict=False))
        reads, writes = [], []
        accesses = (found for found in _RANGE.findall(text) if found[0] and found[1] in values)
        for place, (access, *names) in enumerate(accesses):
            whole = self._stretch(values, *names)
            uses = (
                [(span.type.text, _inside(whole, span, passed)) for span in spans[place]] if place < len(spans) else []
            )
            for mode, stretch in uses or [("", whole)]:
                reads += [stretch] if access != "wo" and "writeonly" not in mode else []
                writes += [stretch] if access != "ro" and "readonly" not in mode else []
        node = Dispatch(op, kernel, self._function, [one.type for one in reads], [one.type for one in writes])
        self._add(node, [self._named_apart(self._read(stretch), stretch) for stretch in reads])
        for stretch in writes:
            self._write(stretch, {node: stretch.type})
        return []

    def _named_apart(self, origins: Origins, stretch: _Stretch) -> Origins:
        """Weights are packed into one resource, and a node for each says more than one for all."""
        named: Origins = {}
        for node in origins:
            if node.is_quiet and not isinstance(node.type, ShapedType):
                offset = f" + {stretch.start}" if node.name[0] == "@" and isinstance(stretch.start, int) else ""
                node = self._add(Node(node.kind, node.name + offset, self._function, stretch.type), [])
            named[node] = stretch.type
        return named

    def _base(self, resource: Value) -> tuple[Value, Address]:
        return self._views.get(resource, (resource, 0))

    def _stretch(self, values: dict[str, Value], resource: str, offset: str, length: str) -> _Stretch:
        base, start = self._base(values[resource])
        size = _evaluate(values.get(length), {})
        start = _plus(start, _evaluate(values.get(offset), {}))
        return _Stretch(base, start, size if isinstance(size, int) else 1, values[resource].type)

    def _write(self, stretch: _Stretch, origins: Origins) -> None:
        self._writes.setdefault(stretch.resource, []).append((stretch, origins))

    def _read(self, wanted: _Stretch) -> Origins:
        """The last writers of its bytes. Where there are none, the data is what the resource came with."""
        found: Origins = {}
        missing = [(wanted.start, wanted.start + wanted.size)] if isinstance(wanted.start, int) else []
        for written, origins in reversed(self._writes.get(wanted.resource, [])):
            if not isinstance(wanted.start, int) or not isinstance(written.start, int):
                if written.start == wanted.start:
                    return origins
                continue
            low, high = written.start, written.start + written.size
            if any(start < high and low < stop for start, stop in missing):
                found |= origins
                pieces = (piece for a, b in missing for piece in ((a, min(b, low)), (max(a, high), b)))
                if not (missing := [(start, stop) for start, stop in pieces if start < stop]):
                    break
        return found or self._origins[wanted.resource]


def _is_resource(value: Value) -> bool:
    """The type of an opaque op's result may be unknown, or taken for the tensor that the resource holds."""
    if value.op and value.op.is_opaque and (value.type is UNKNOWN or isinstance(value.type, ShapedType)):
        return value.op.name.startswith("stream.") and not _NO_RESOURCE.search(value.op.name)
    return value.type.text.startswith("!stream.resource")


def _inside(binding: _Stretch, subspan: Op, passed: dict[Value, Value | None]) -> _Stretch:
    tensor = next(iter(tensor_types(subspan.type.text)), binding.type)
    return _Stretch(
        binding.resource, _plus(binding.start, _evaluate(subspan.operands[1], passed)), _bytes(tensor), tensor
    )


def _bytes(tensor: Type) -> int:
    shape = re.fullmatch(r"tensor<((?:[0-9]+x)*)[a-z]+([0-9]{1,3})\w*>", tensor.text)
    return max(1, math.prod(map(int, shape[1].split("x")[:-1])) * int(shape[2]) // 8) if shape else 1


def _plus(a: Address, b: Address) -> Address:
    return a + b if isinstance(a, int) and isinstance(b, int) else _symbols([a, b])


def _symbols(addresses: Iterable[Address]) -> frozenset[Value]:
    return frozenset(value for address in addresses if not isinstance(address, int) for value in address)


def _evaluate(value: Value | None, passed: dict[Value, Value | None], depth: int = 0) -> Address:
    """An offset reaches a kernel as two 32-bit halves, which the kernel joins again."""
    if value is None:
        return frozenset()
    if isinstance(value.constant, int):
        return value.constant % 2**32 if value.type.text == "i32" else value.constant
    if depth < _DEEPEST_FOLD:
        if value in passed:
            return _evaluate(passed[value], {})
        if op := value.defined_by("util.assume.int"):
            return _evaluate(op.operands[value.index], passed, depth + 1)
        if op := value.defined_by(*_FOLDS):
            parts = [_evaluate(operand, passed, depth + 1) for operand in op.operands]
            return _FOLDS[op.name](*parts) if all(isinstance(part, int) for part in parts) else _symbols(parts)
    return frozenset([value])
