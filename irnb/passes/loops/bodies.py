"""Evaluates a structured op's scalar body at a point, or at a vector of points, with its bounds checks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from irnb.dialects import structured
from irnb.dialects.arith import DIVISIONS
from irnb.dialects.elementwise import is_elementwise
from irnb.ir import AffineExpr, Block, Op, Value
from irnb.ir.types import element_of, index
from irnb.passes.loops.addressing import Access, Index, View
from irnb.passes.loops.emitter import Emitter

Point = Sequence[Index]
_INTERVAL_OPS = {"arith.addi": int.__add__, "arith.subi": int.__sub__, "arith.muli": int.__mul__}
_INTERVAL_OPS |= {"arith.minsi": min, "arith.maxsi": max}


@dataclass
class Bodies:
    emitter: Emitter
    views: dict[Value, View]
    staged: dict[tuple[Op, int], Access] = field(default_factory=dict)  # operands that are read from a copy

    def accesses(self, op: Op) -> list[Access]:
        """How an op reads each operand."""
        pairs = zip(op.operands, structured.indexing_maps(op), strict=True)
        direct = [Access(self.views.get(value) or View(value, (), ()), map) for value, map in pairs]
        return [self.staged.get((op, operand), access) for operand, access in enumerate(direct)]

    def position(self, op: Op, access: Access, point: Point) -> list[Index]:
        """The host has checked the linear indices. Any other is checked here."""
        position = [self._apply(expr, point) for expr in access.map.results]
        for dim, expr in enumerate(access.map.results):
            if expr.linear() is None:
                self.emitter.check(position[dim], "ult", access.view.sizes[dim], f"{op.name}: {expr} is out of bounds")
        return position

    def _apply(self, expr: AffineExpr, point: Point) -> Index:
        if linear := expr.linear():
            return sum((point[loop] * factor for loop, factor in linear[0].items()), Index.of(linear[1]))
        emitter, (a, b) = self.emitter, (self._apply(operand, point) for operand in expr.operands)
        if expr.kind == "+":
            return a + b
        name = {"*": "arith.muli", "ceildiv": "arith.ceildivsi"}.get(expr.kind, "arith.floordivsi")
        result = Index.of(emitter.compute(name, emitter.materialize(a), emitter.materialize(b)))
        return a - emitter.scale(result, emitter.size(b)) if expr.kind == "mod" else result

    def read(self, op: Op, operand: int, point: Point) -> Value:
        access = self.accesses(op)[operand]
        return self.emitter.load(access.view, self.position(op, access, point), element_of(op.operands[operand].type))

    def write(self, op: Op, point: Point, values: Sequence[Value]) -> None:
        for result, map, value in zip(op.results, structured.output_maps(op), values, strict=True):
            view = self.views[result]
            if view.base is not None:
                self.emitter.store(view, self.position(op, Access(view, map), point), value)

    def evaluate(self, op: Op, point: Point, accumulators: Sequence[Value] = (), fused: bool = False) -> list[Value]:
        """What the body yields. `accumulators` stand in for the outputs; `fused` allows multiply-adds into them."""
        block = structured.body(op)
        loaded = block.arguments[: len(block.arguments) - len(accumulators)]
        values = {argument: self.read(op, i, point) for i, argument in enumerate(loaded) if argument.uses}
        values.update(zip(block.arguments[len(loaded) :], accumulators, strict=True))
        return self.run(op, block, values, point, fused)

    def run(
        self, owner: Op, block: Block, arguments: Mapping[Value, Value], point: Point = (), fused: bool = False
    ) -> list[Value]:
        emitter, location = self.emitter, self.emitter.build.location
        values: dict[Value, Value | Index] = dict(arguments)

        def get(value: Value) -> Value:
            return emitter.materialize(values.get(value, value))

        def get_index(value: Value) -> Index:
            return Index.of(values.get(value, value))

        for op in block.ops[:-1]:
            emitter.build.location = op.location or owner.location
            if op.name == "cf.assert":
                emitter.require(get(op.condition), **op.attributes)
            elif op.name == "linalg.index":
                values[op.result] = point[op.dim]
            elif op.name == "tensor.extract":
                values[op.result] = self._extract(owner, op, list(map(get_index, op.indices)))
            elif op.name == "arith.constant":
                values[op.result] = emitter.constant(op.result.constant, op.type)
            elif not is_elementwise(op):
                raise op.error(f"it cannot be compiled inside {owner.name}")
            elif op.type is index and (linear := _linear(op, get_index)) is not None:
                values[op.result] = linear
            elif fused and (terms := _multiply_add(op)):
                values[op.result] = emitter.compute("math.fma", *map(get, terms))
            else:
                operands = list(map(get, op.operands))
                if op.name in DIVISIONS:
                    emitter.check(operands[1], "ne", emitter.constant(0, op.type), f"{op.name}: division by zero")
                values[op.result] = emitter.compute(op.name, *operands, element=op.type, **op.attributes)
        emitter.build.location = location
        return list(map(get, block.terminator.operands))

    def _extract(self, owner: Op, op: Op, position: list[Index]) -> Value:
        view, shape = self.views[op.source], op.source.type.shape
        for dim, value in enumerate(op.indices):
            known = _interval(value, structured.loop_shape(owner)) if structured.is_structured(owner) else None
            if known is None or known[0] < 0 or known[1] >= (shape[dim] or 0):
                message = f"{op.name}: the index is out of bounds in dim {dim} of {op.source.type}"
                self.emitter.check(position[dim], "ult", view.sizes[dim], message)
        return self.emitter.load(view, position, op.type)


def _linear(op: Op, get: Callable[[Value], Index]) -> Index | None:
    if op.name not in ("arith.addi", "arith.subi", "arith.muli"):
        return None
    a, b = get(op.lhs), get(op.rhs)
    if op.name != "arith.muli":
        return a + b if op.name == "arith.addi" else a - b
    return None if a.terms and b.terms else a * b.constant if a.terms else b * a.constant


def _multiply_add(op: Op) -> tuple[Value, Value, Value] | None:
    """The terms of a sum of a product and an accumulator. Narrower floats must round the product, and may overflow."""
    if op.name == "arith.addf" and op.type.width >= 32 and op.result in op.block.terminator.operands:  # type: ignore[union-attr]
        for accumulator, term in (op.operands, op.operands[::-1]):
            if accumulator.op is None and (multiply := term.defined_by("arith.mulf")) and multiply.block is op.block:
                return multiply.lhs, multiply.rhs, accumulator
    return None


def _interval(value: Value, loops: Sequence[int | None], depth: int = 8) -> tuple[int, int] | None:
    """The least and greatest value that an index can take, where that is plain to see."""
    op = value.op
    if value.constant is not None:
        return value.constant, value.constant
    if op and op.name == "linalg.index" and (size := loops[op.dim]) is not None:
        return 0, size - 1
    if op is None or op.name not in _INTERVAL_OPS or not depth:
        return None
    a, b = (_interval(operand, loops, depth - 1) for operand in op.operands)
    corners = [_INTERVAL_OPS[op.name](*corner) for corner in product(a, b)] if a and b else []
    return (min(corners), max(corners)) if corners and max(map(abs, corners)) < 1 << 62 else None
