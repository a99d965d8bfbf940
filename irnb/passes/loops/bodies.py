"""Evaluates a structured op's scalar body at a point, or at a vector of points, with its bounds checks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from irnb.dialects import structured
from irnb.dialects.arith import DIVISIONS
from irnb.dialects.directives import Size
from irnb.dialects.elementwise import is_elementwise
from irnb.ir import AffineExpr, Block, Op, ScalarType, Value, VectorType, static_bytes
from irnb.ir.target import NEAR_CACHE_BYTES
from irnb.ir.types import element_of, i1, index
from irnb.passes.loops.addressing import Access, Index, View
from irnb.passes.loops.emitter import Emitter
from irnb.passes.loops.pairs import split_pair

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

    def read(self, op: Op, operand: int, point: Point, access: Access | None = None) -> Value:
        access = access or self.accesses(op)[operand]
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
        return _Evaluation(self.emitter, self.views, owner, point, fused, dict(arguments)).block(block)


@dataclass
class _Evaluation:
    """One copy of a body. Both branches of an `scf.if` are computed in every lane, and a selection follows."""

    emitter: Emitter
    views: dict[Value, View]
    owner: Op
    point: Point
    fused: bool
    values: dict[Value, Value | Index]

    def get(self, value: Value) -> Value:
        return self.emitter.materialize(self.values.get(value, value))

    def get_index(self, value: Value) -> Index:
        return Index.of(self.values.get(value, value))

    def block(self, block: Block) -> list[Value]:
        location = self.emitter.build.location
        for op in block.ops[:-1]:
            self.emitter.build.location = op.location or self.owner.location
            self.values.update(zip(op.results, self._results(op), strict=True))
        self.emitter.build.location = location
        return list(map(self.get, block.terminator.operands))

    def _results(self, op: Op) -> Sequence[Value | Index]:
        match op.name:
            case "cf.assert":
                self.emitter.require(self.get(op.condition), **op.attributes)
                return []
            case "linalg.index" | "iree_linalg_ext.index":
                return [self.point[op.dim]]
            case "tensor.extract":
                return [self._extract(op)]
            case "tensor.dim":
                return [self._size(op)]
            case "arith.constant" | "complex.constant":
                return [self.emitter.constant(op.result.constant, op.type)]
            case "scf.if":
                return self._branches(op)
            case "scf.for":
                return self._loop(op)
        if not is_elementwise(op) or not all(isinstance(result.type, ScalarType) for result in op.results):
            raise op.error(f"it cannot be compiled inside {self.owner.name}")
        if len(op.results) > 1:
            return split_pair(self.emitter, op.name, *map(self.get, op.operands))
        if op.type is index and (linear := _linear(op, self.get_index)) is not None:
            return [linear]
        if self.fused and op.block and op.block.op in (None, self.owner) and (terms := _multiply_add(op)):
            return [self.emitter.compute("math.fma", *map(self.get, terms))]
        operands = list(map(self.get, op.operands))
        if op.name in DIVISIONS:
            operands[1] = self._divisor(op, *operands)
        return [self.emitter.compute(op.name, *operands, element=op.type, **op.attributes)]

    def _divisor(self, op: Op, lhs: Value, rhs: Value) -> Value:
        """Checks the right operand of an op that may divide by zero, and makes it harmless in inactive lanes."""
        emitter, zero = self.emitter, self.emitter.constant(0, op.type)
        divisor = rhs
        if op.name == "math.ipowi":  # a negative power divides by the base
            is_negative = emitter.compute("arith.cmpi", rhs, zero, predicate="slt")
            divisor = emitter.compute("arith.select", is_negative, lhs, emitter.constant(1, op.type))
        emitter.check(divisor, "ne", zero, f"{op.name}: division by zero")
        is_safe = divisor.constant or (emitter.guard is None and not isinstance(divisor.type, VectorType))
        return rhs if is_safe else emitter.if_active(rhs, 1)

    def _extract(self, op: Op) -> Value:
        view, shape, position = self.views[op.source], op.source.type.shape, list(map(self.get_index, op.indices))
        for dim, value in enumerate(op.indices):
            known = (
                _interval(value, structured.loop_shape(self.owner)) if structured.is_structured(self.owner) else None
            )
            if known is None or known[0] < 0 or known[1] >= (shape[dim] or 0):
                message = f"{op.name}: the index is out of bounds in dim {dim} of {op.source.type}"
                self.emitter.check(position[dim], "ult", view.sizes[dim], message)
        self._fetch_row(op, view, position)
        return self.emitter.load(view, position, op.type)

    def _fetch_row(self, op: Op, view: View, position: list[Index]) -> None:
        """Lanes that pick from a row, of about as many elements as they visit, leave the CPU no pattern to follow."""
        *outer, last = position or [Index()]
        along = next((loop for loop, place in enumerate(self.point) if place.split()[1].terms), None)
        if along is None or any(place.split()[1].terms for place in outer):
            return
        if last.split()[1] in (Index(), self.point[along].split()[1]):
            return
        visits = structured.loop_shape(self.owner)[along] if structured.is_structured(self.owner) else None
        is_large = static_bytes(op.source.type) >= NEAR_CACHE_BYTES
        if is_large and outer and visits and op.source.type.shape[-1] <= 2 * visits:
            self.emitter.prefetch(view, [*outer[:-1], outer[-1] + 1, self.point[along].split()[0]])

    def _size(self, op: Op) -> Value:
        emitter, sizes, dim = self.emitter, self.views[op.source].sizes, self.get(op.dimension)
        emitter.check(dim, "ult", len(sizes), f"{op.name}: {op.source.type} has no such dim")
        result = emitter.constant(0)
        for position, size in enumerate(sizes):
            is_it = emitter.compute("arith.cmpi", dim, emitter.constant(position), predicate="eq")
            result = emitter.compute("arith.select", is_it, emitter.materialize(size), result)
        return result

    def _branches(self, op: Op) -> list[Value]:
        emitter, condition, outcomes = self.emitter, self.get(op.condition), []
        opposite = emitter.compute("arith.xori", condition, emitter.constant(True, i1))
        for region, taken in zip(op.regions, (condition, opposite), strict=True):
            with emitter.only_where(taken):
                outcomes.append(self.block(region.blocks[0]) if region.blocks else [])
        return [emitter.compute("arith.select", condition, *pair) for pair in zip(*outcomes, strict=True)]

    def _loop(self, op: Op) -> list[Value]:
        """Goes round as often as any active lane needs. A lane that has finished keeps its values."""
        emitter, (counter, *carried) = self.emitter, op.body.arguments
        convert = partial(emitter.compute, "arith.index_cast")
        lower, upper, step = (
            self.get(bound) if bound.type is index else convert(self.get(bound), element=index)
            for bound in (op.lower, op.upper, op.step)
        )
        emitter.check(step, "sgt", 0, f"{op.name}: its step must be positive")
        step = step if step.constant else emitter.compute("arith.maxsi", step, emitter.constant(1))
        span = emitter.compute("arith.subi", emitter.compute("arith.maxsi", upper, lower), lower)
        trips = emitter.compute("arith.ceildivui", span, step)
        if emitter.guard or isinstance(trips.type, VectorType):
            trips = emitter.if_active(trips, 0)

        def iteration(number: Size, values: list[Value]) -> list[Value]:
            number = emitter.materialize(number)
            position = Index.of(lower) + Index.of(emitter.compute("arith.muli", number, step))
            is_index = counter.type is index
            self.values[counter] = (
                position if is_index else convert(emitter.materialize(position), element=counter.type)
            )
            self.values.update(zip(carried, values, strict=True))
            if not isinstance(trips.type, VectorType):
                return list(map(emitter.spread, self.block(op.body)))
            is_running = emitter.compute("arith.cmpi", number, trips, predicate="ult")
            with emitter.only_where(is_running):
                updates = self.block(op.body)
            return [emitter.compute("arith.select", is_running, *pair) for pair in zip(updates, values, strict=True)]

        initial = [emitter.spread(self.get(value)) for value in op.inits]
        return emitter.fold(0, emitter.across_lanes("maxui", trips), 1, initial, iteration)


def _linear(op: Op, get: Callable[[Value], Index]) -> Index | None:
    if op.name not in ("arith.addi", "arith.subi", "arith.muli"):
        return None
    a, b = get(op.lhs), get(op.rhs)
    if op.name != "arith.muli":
        return a + b if op.name == "arith.addi" else a - b
    return None if a.terms and b.terms else a * b.constant if a.terms else b * a.constant


def _multiply_add(op: Op) -> tuple[Value, Value, Value] | None:
    """The terms of a sum of a product and an accumulator. Narrower floats must round the product, and may overflow."""
    if op.name == "arith.addf" and op.type.width >= 32 and op.block and op.result in op.block.terminator.operands:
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
