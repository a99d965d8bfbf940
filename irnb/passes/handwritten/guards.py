"""Adds checks to kernels whose loops irnb did not write: on every access, view, step and division."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product

from irnb.dialects import cf, memref, scf, sizes, tensor
from irnb.dialects.arith import DIVISIONS
from irnb.dialects.directives import Size, mixed
from irnb.dialects.func import GUARDED, TASK_COST, callees
from irnb.ir import Block, Builder, MemRefType, Op, Value, VectorType, symbols
from irnb.ir.types import i1, index, like
from irnb.passes.cse import cse
from irnb.passes.handwritten.invariants import hoist_invariants, is_inside
from irnb.passes.handwritten.plain_loops import is_block_routine, to_plain_loops
from irnb.passes.loops.addressing import Index
from irnb.rewrite import erase_unused, register_pass

_LARGEST = (1 << 63) - 1
_LARGEST_FACTOR = 1 << 12  # times the size of a buffer, it cannot overflow
_ACCESSES = {"memref.load", "memref.store"}
_ACCESSES |= {f"vector.{name}" for name in ("load", "store", "maskedload", "maskedstore", "gather", "scatter")}
_MONOTONIC: dict[str, Callable[[int, int], int]] = {"arith.addi": int.__add__, "arith.subi": int.__sub__}
_MONOTONIC |= {"arith.muli": int.__mul__, "arith.minsi": min, "arith.maxsi": max}


def _linear(value: Value, loop: Op, depth: int = 12) -> Index:
    """The value as a sum of terms, looking through the arithmetic inside a loop."""
    op = value.defined_by("arith.addi", "arith.subi", "arith.muli")
    if op and depth and is_inside(value, loop):
        a, b = (_linear(operand, loop, depth - 1) for operand in op.operands)
        if op.name != "arith.muli":
            return a + b if op.name == "arith.addi" else a - b
        if not a.terms or not b.terms:
            return a * b.constant if a.terms else b * a.constant
    return Index.of(value)


class _Guard:
    """Checks the ops of one function."""

    def __init__(self) -> None:
        self.fired: Counter[str] = Counter()
        self._intervals: dict[Value, tuple[int, int] | None] = {}
        self._preambles: dict[Op, Op] = {}  # for a loop, the op that its hoisted checks stand ahead of
        self.op: Op
        self.build: Builder

    def interval(self, value: Size) -> tuple[int, int] | None:
        """The least and greatest that an index can be, where that is plain to see."""
        if isinstance(value := sizes.static(value), int):
            return value, value
        return self._intervals.get(value)

    def note(self, op: Op) -> None:
        """Works out the intervals of what an op defines. Its operands have had their turn."""
        if op.name == "scf.for":
            lower, upper, step = self.interval(op.lower), self.interval(op.upper), op.step.constant
            if lower and upper:
                last = upper[1] - 1
                last -= (last - lower[0]) % step if lower[0] == lower[1] and step and step > 0 else 0
                self._intervals[op.body.arguments[0]] = lower[0], max(last, lower[0])
        elif op.name == "scf.forall":
            for counter, count in zip(op.body.arguments, mixed(op, "upper"), strict=True):
                self._intervals[counter] = (0, max(count - 1, 0)) if isinstance(count, int) else None
        elif op.name in _MONOTONIC and op.type is index:
            a, b = map(self.interval, op.operands)
            corners = [_MONOTONIC[op.name](*corner) for corner in product(a, b)] if a and b else []
            if corners and max(map(abs, corners)) <= _LARGEST:
                self._intervals[op.result] = min(corners), max(corners)

    def require(self, a: Size, predicate: str, b: Size, message: str, build: Builder | None = None) -> None:
        """A comparison that is known to fail is kept unfolded, so that the error can show its operands."""
        build = build or self.build
        if sizes.compare(build, predicate, a, b).constant is not True:
            operands = [sizes.as_value(build, size) for size in (a, b)]
            cf.check(build, build.op("arith.cmpi", operands, predicate=predicate).result, f"{self.op.name}: {message}")

    def require_lanes(self, holds: Value, message: str, mask: Value | None = None) -> None:
        if isinstance(holds.type, VectorType):
            if mask:
                holds = self.build.value("arith.select", mask, holds, self.build.constant(True, holds.type))
            holds = self.build.value("vector.reduction", holds, None, kind="and")
        cf.check(self.build, holds, f"{self.op.name}: {message}")

    def _is_proved(self, position: Value, base: Value, dim: int) -> bool:
        size, known = base.type.shape[dim], self.interval(position)
        if size is not None:
            return known is not None and known[0] >= 0 and known[1] < size
        loop = position.owner.op if isinstance(position.owner, Block) else None
        if not loop or loop.name != "scf.for" or position.index or (self.interval(loop.lower) or (-1,))[0] < 0:
            return False
        query = loop.upper.defined_by("memref.dim")
        return query is not None and query.source is base and query.dimension.constant == dim

    def _preamble(self, loop: Op) -> Builder:
        """A place ahead of a loop that is reached only if the loop runs at least once."""
        if loop not in self._preambles:
            build, lower, upper = Builder.before(loop), self.interval(loop.lower), self.interval(loop.upper)
            self._preambles[loop] = loop
            if not (lower and upper and lower[1] < upper[0]):
                branch = scf.if_(build, sizes.compare(build, "slt", loop.lower, loop.upper))
                scf.yield_(build.inside(branch.body))
                self._preambles[loop] = branch.body.terminator
        build = Builder.before(self._preambles[loop])
        build.location = self.op.location
        return build

    def _hoist(self, position: Value, base: Value, dim: int, message: str) -> bool:
        """An index that moves evenly with the loop around it is in bounds if it is at both ends."""
        loop = self.op.parent
        if loop is None or loop.name != "scf.for" or is_inside(base, loop):
            return False
        counter, terms = loop.body.arguments[0], _linear(position, loop)
        factor = terms.terms.get(counter, 0)
        if any(value is not counter and is_inside(value, loop) for value in terms.terms):
            return False
        if abs(factor) > _LARGEST_FACTOR or max(map(abs, [terms.constant, *terms.terms.values()])) > _LARGEST:
            return False
        build = self._preamble(loop)
        parts = (sizes.multiply(build, loop.lower if v is counter else v, n) for v, n in terms.terms.items())
        first, size = sizes.add(build, sizes.total(build, parts), terms.constant), sizes.size_of(build, base, dim)
        self.require(first, "ult", size, message, build)
        if factor:
            span = sizes.as_value(build, sizes.subtract(build, sizes.subtract(build, loop.upper, loop.lower), 1))
            if loop.step.constant != 1:
                span = build.value("arith.subi", span, build.value("arith.remui", span, loop.step))
            # Going further than the size is out of bounds already, and might overflow.
            span = build.value("arith.minui", span, sizes.as_value(build, size))
            self.require(sizes.add(build, first, sizes.multiply(build, span, factor)), "ult", size, message, build)
        return True

    def _index(self, position: Value, dim: int) -> None:
        base = self.op.base
        if self._is_proved(position, base, dim):
            self.fired["proved"] += 1
        elif self._hoist(position, base, dim, _outside(base, dim)):
            self.fired["hoisted"] += 1
        else:
            self.require(position, "ult", sizes.size_of(self.build, base, dim), _outside(base, dim))
            self.fired["checked"] += 1

    def access(self) -> None:
        op, build = self.op, self.build
        vector, last = (op.type if op.results else op.value.type), len(op.indices) - 1
        if "mask" not in op.definition.groups:
            for dim, position in enumerate(op.indices):
                self._index(position, dim)
            if isinstance(vector, VectorType) and (width := vector.size or 1) > 1:
                end = build.op("arith.addi", [op.indices[last], build.constant(width - 1)])
                self.note(end)
                self._index(end.result, last)
            return
        lanes = like(vector, index)
        offsets = op.offsets if "offsets" in op.definition.groups else build.value("vector.step", type=lanes)
        offsets = offsets if offsets.type is lanes else build.value("arith.index_cast", offsets, type=lanes)
        for dim, position in enumerate(op.indices):
            bounds = (position, sizes.as_value(build, sizes.size_of(build, op.base, dim)))
            positions, size = (build.value("vector.broadcast", value, type=lanes) for value in bounds)
            positions = build.value("arith.addi", positions, offsets) if dim == last else positions
            inside = build.op("arith.cmpi", [positions, size], predicate="ult").result
            self.require_lanes(inside, _outside(op.base, dim), op.mask)
            self.fired["checked"] += 1

    def loop(self) -> None:
        op = self.op
        self.require(op.step, "sgt", 0, "its step must be positive")
        upper, step = self.interval(op.upper), self.interval(op.step)
        if step != (1, 1) and not (upper and step and upper[1] + step[1] <= _LARGEST):
            room = sizes.subtract(self.build, _LARGEST, sizes.subtract(self.build, op.step, 1))
            self.require(op.upper, "sle", room, "its counter would overflow")

    def division(self) -> None:
        op, build = self.op, self.build
        zero, divisor = build.constant(0, op.type), op.rhs
        if op.name == "math.ipowi":  # only a negative power divides, and by its base
            is_negative = build.value("arith.cmpi", op.rhs, zero, predicate="slt")
            divisor = build.value("arith.select", is_negative, op.lhs, build.constant(1, op.type))
        self.require_lanes(build.value("arith.cmpi", divisor, zero, predicate="ne"), "division by zero")

    def _reach(self, offset: Size, counts: Sequence[Size], strides: Sequence[Size], size: Size, message: str) -> None:
        """Requires every `offset + sum(i * stride)` to be below a size, unless a count is 0."""
        build, empty = self.build, self.build.constant(False, i1)
        for count in counts:
            self.require(count, "sge", 0, "a size is negative")
            empty = build.value("arith.ori", empty, sizes.compare(build, "eq", count, 0))
        if empty.constant is True:
            return
        if empty.constant is None:
            branch = scf.if_(build, build.value("arith.xori", empty, build.constant(True, i1)))
            scf.yield_(build.inside(branch.body))
            build = Builder.before(branch.body.terminator)
        self.require(offset, "ult", size, message, build)
        low = high = offset
        for count, stride in zip(counts, strides, strict=True):
            steps, length = (
                sizes.subtract(build, count, 1),
                sizes.maximum(build, stride, sizes.subtract(build, 0, stride)),
            )
            if not (isinstance(steps, int) and isinstance(length, int) and steps * length <= _LARGEST >> 8):
                most = sizes.floor_divide(build, _LARGEST >> 8, sizes.maximum(build, length, 1))
                self.require(length, "sge", 0, "its stride overflows", build)
                self.require(steps, "sle", most, "its size overflows", build)
            reach = sizes.multiply(build, steps, stride)
            low = sizes.add(build, low, sizes.minimum(build, reach, 0))
            high = sizes.add(build, high, sizes.maximum(build, reach, 0))
        for end in (low, high):
            if end is not offset:
                self.require(end, "ult", size, message, build)

    def _has_type(self, shape: Sequence[Size], type: MemRefType) -> None:
        """Later checks go by the sizes that the type fixes."""
        for size, fixed in zip(shape, type.shape, strict=True):
            if fixed is not None:
                self.require(size, "eq", fixed, f"its result is not a {type}")

    def view(self) -> None:
        op, build = self.op, self.build
        before = sizes.sizes_of(build, op.source)
        if op.name == "memref.subview":
            for dim, (offset, count, stride) in enumerate(zip(*tensor.slice_of(op), strict=True)):
                self._reach(offset, [count], [stride], before[dim], f"it reaches outside dim {dim} of {op.source}")
        elif op.name == "memref.reinterpret_cast":
            (offset,), shape, strides = tensor.slice_of(op)
            self._reach(offset, shape, strides, sizes.product(build, before), f"it reaches outside {op.source}")
            self._has_type(shape, op.type)
        elif op.name == "memref.expand_shape":
            shape = mixed(op, "output_shape")
            for size, group in zip(before, op.reassociation, strict=True):
                parts, message = [shape[dim] for dim in group], f"the new sizes do not fit those of {op.source}"
                self._reach(0, parts, sizes.row_major_strides(build, parts), size, message)
                self.require(sizes.product(build, parts), "eq", size, message)
            self._has_type(shape, op.type)
        elif op.name == "memref.collapse_shape":
            self._has_type(
                [sizes.product(build, (before[dim] for dim in group)) for group in op.reassociation], op.type
            )
        elif op.name != "memref.transpose":
            self._has_type(before, op.type)
        if not op.attributes.get("reassociation", True):
            self.require(
                sizes.product(build, before),
                "eq",
                sizes.product(build, sizes.sizes_of(build, op.result)),
                "it needs one element",
            )

    def block_routine(self) -> None:
        op, build = self.op, self.build
        views = [value.op for value in op.operands if value.op]
        shapes = [mixed(view, "sizes") for view in views]
        if op.name == "linalg.matmul":
            (_, k), _, (m, n) = shapes
            wanted = [[m, k], [k, n], [m, n]]
        else:
            wanted = [shapes[0], shapes[0][::-1]]
        for view, shape, needed in zip(views, shapes, wanted, strict=True):
            for size, other in zip(shape, needed, strict=True):
                self.require(size, "eq", other, "the operands' sizes disagree")
            (offset,), _, strides = tensor.slice_of(view)
            room = sizes.product(build, sizes.sizes_of(build, view.source))
            self._reach(offset, shape, strides, room, f"{view.result} reaches outside {view.source}")

    def run(self, function: Op) -> None:
        for op in function.walk():
            self.op, self.build = op, Builder.before(op)
            self.note(op)
            if op.name in _ACCESSES:
                self.access()
            elif op.name in memref.VIEWS and op.name != "memref.view":
                self.view()
            elif op.name in DIVISIONS:
                self.division()
            elif op.name == "scf.for":
                self.loop()
            elif is_block_routine(op):
                self.block_routine()
            elif op.name == "ub.unreachable":
                cf.check(self.build, self.build.constant(False, i1), f"{op.name}: it was reached")


def _outside(base: Value, dim: int) -> str:
    return f"the index is out of bounds in dim {dim} of {base.type}"


def _is_empty_branch(op: Op) -> bool:
    return op.name == "scf.if" and not op.regions[1].blocks and len(op.body.ops) == 1


@register_pass("generate-runtime-verification", whole_module=True)
def generate_runtime_verification(module: Op) -> Counter[str]:
    """Checks each access of hand-written or edited kernels, unless it is proved to be in bounds.

    An index that moves evenly with its loop is checked once, ahead of the loop.
    """
    guard, kernels = _Guard(), [op for op in module.body.ops if GUARDED in op.attributes and TASK_COST in op.attributes]
    called = callees([op for kernel in kernels for op in kernel.walk()], symbols(module))
    for function in dict.fromkeys([*kernels, *called]):
        to_plain_loops(function)
        hoist_invariants(function)
        guard.run(function)
        hoist_invariants(function)
        cse(function)
        erase_unused(function.walk())
        for branch in filter(_is_empty_branch, function.walk()):  # a preamble whose checks were all proved
            branch.erase()
    return guard.fired
