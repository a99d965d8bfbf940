"""Builds the loops, loads and stores of one kernel, for one point or for a vector of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from typing import Any

from irnb.dialects import cf, memref, sizes
from irnb.dialects.directives import Size, split
from irnb.dialects.func import STAGE, STREAMED
from irnb.ir import UNIT, Attribute, Block, Builder, MemRefType, Number, Type, Value, VectorType, byte_width
from irnb.ir.types import element_of, i1, index
from irnb.passes.loops.addressing import Box, Index, Span, View

_COUNTER_NAMES = "ijklmnpqrs"
_SHORTEST_TO_PEEL = 3  # in steps


def _depth(value: Value) -> tuple[int, int]:
    """How many loops stand around a value's definition, and then its place among a loop's counters."""
    if value.op:
        return len(list(value.op.ancestors())), 1 << 8
    return len(list(value.owner.op.ancestors())) + 1 if value.owner and value.owner.op else 0, value.index


def _divisor(size: Size) -> int:
    """A number that is known to divide a size."""
    if isinstance(size := sizes.static(size), int):
        return size
    if op := size.defined_by("arith.muli"):
        return _divisor(op.lhs) * _divisor(op.rhs)
    if op := size.defined_by("arith.addi", "arith.subi", "arith.minsi"):
        return math.gcd(_divisor(op.lhs), _divisor(op.rhs))
    loop = size.owner.op if isinstance(size.owner, Block) else None
    is_counter = loop and loop.name == "scf.for" and size.index == 0
    return math.gcd(_divisor(loop.lower), _divisor(loop.step)) if loop and is_counter else 1


def _conjuncts(condition: Value) -> Iterator[Value]:
    if op := condition.defined_by("arith.andi", "vector.broadcast"):
        for operand in op.operands:
            yield from _conjuncts(operand)
    else:
        yield condition


class Emitter:
    """While `lanes` is above 1, a value is either a vector of that many or a scalar that all lanes share."""

    def __init__(self, build: Builder) -> None:
        self.build = build
        self.lanes = 1
        self.mask: Value | None = None  # None when every lane is active
        self.guard: Value | None = None  # which lanes take the branch of a body that is being emitted
        self.scratch_bytes = 0
        self.tails: list[tuple[Value, Value, Size]] = []  # the arguments of each `peel` that may pay
        self.leaves_stage_empty = False  # for `stages` to fill
        self._known: dict[Hashable, Value] = {}  # what enclosing blocks have computed
        self._depth = 0

    def value(self, name: str, *groups: Any, type: Type | None = None, **attributes: Attribute) -> Value:
        """A new op's result, or that of the same op in an enclosing block. Unrolled copies share their loads so."""
        key = (
            name,
            *(tuple(group) if isinstance(group, list) else group for group in groups),
            type,
            *attributes.items(),
        )
        if key not in self._known:
            self._known[key] = self.build.value(name, *groups, type=type, **attributes)
        return self._known[key]

    def constant(self, value: Any, type: Type = index) -> Value:
        if (key := (repr(value), type)) not in self._known:
            self._known[key] = self.build.constant(value, type)
        return self._known[key]

    def vector(self, element: Type) -> Type:
        return VectorType([self.lanes], element) if self.lanes > 1 else element

    def spread(self, value: Value) -> Value:
        """A value for each lane."""
        type = self.vector(element_of(value.type))
        return value if value.type is type else self.value("vector.broadcast", value, type=type)

    def compute(self, name: str, *operands: Value, element: Type | None = None, **attributes: Attribute) -> Value:
        """An elementwise op, on vectors only if some operand is one."""
        if any(isinstance(operand.type, VectorType) for operand in operands):
            operands, element = tuple(map(self.spread, operands)), element and self.vector(element)
        return self.value(name, *operands, type=element, **attributes)

    def materialize(self, position: Index | Size) -> Value:
        if not isinstance(position, Index):
            return position if isinstance(position, Value) else self.constant(position)
        shared, varying = position.split()
        terms = sorted(shared.terms.items(), key=lambda term: _depth(term[0]))  # outer terms first, for hoisting
        terms += [(self.constant(abs(shared.constant)), 1 if shared.constant > 0 else -1)] * bool(shared.constant)
        terms.sort(key=lambda term: term[1] < 0)
        total = self.constant(0)
        for value, factor in [*terms, *varying.terms.items()]:
            term = value if abs(factor) == 1 else self.compute("arith.muli", value, self.constant(abs(factor)))
            is_first = total.constant == 0 and factor > 0
            total = term if is_first else self.compute("arith.addi" if factor > 0 else "arith.subi", total, term)
        return total

    def size(self, position: Index) -> Size:
        return self.materialize(position) if position.terms else position.constant

    def scale(self, position: Index, factor: Size) -> Index:
        if isinstance(factor := sizes.static(factor), int):
            return position * factor
        shared, varying = (
            Index.of(self.compute("arith.muli", self.materialize(part), factor)) for part in position.split()
        )
        return shared + varying

    def address(self, view: View, position: Sequence[Index]) -> Index:
        return sum((self.scale(*pair) for pair in zip(position, view.strides, strict=True)), view.offset)

    def _is_consecutive(self, varying: Index) -> bool:
        return varying.terms == {self.value("vector.step", type=self.vector(index)): 1}

    @contextmanager
    def only_where(self, condition: Value) -> Iterator[None]:
        """All lanes compute what is emitted meanwhile, but only those where the condition holds load or fault."""
        outer = self.guard
        self.guard = condition if outer is None else self.compute("arith.andi", outer, condition)
        yield
        self.guard = outer

    def active(self) -> Value | None:
        """Which lanes count, unless all do. It is a scalar if they all share it."""
        if self.mask and self.guard:
            return self.compute("arith.andi", self.mask, self.guard)
        return self.mask or self.guard

    def if_active(self, value: Value, otherwise: Any) -> Value:
        """The value in the active lanes, and a constant in the others."""
        if (active := self.active()) is None:
            return value
        return self.compute("arith.select", active, value, self.constant(otherwise, element_of(value.type)))

    def across_lanes(self, kind: str, value: Value) -> Value:
        return self.value("vector.reduction", value, None, kind=kind) if isinstance(value.type, VectorType) else value

    def _full_mask(self) -> Value:
        return self.spread(self.active() or self.constant(True, self.vector(i1)))

    def _load_mask(self) -> Value:
        """The full mask, with what all lanes share kept apart, since that needs no masking."""
        factors = list(_conjuncts(self._full_mask()))
        groups = ([each for each in factors if isinstance(each.type, VectorType) == kind] for kind in (True, False))
        both = partial(reduce, partial(self.compute, "arith.andi"))
        return self.spread(both([both(group) for group in groups if group]))

    def load(self, view: View, position: Sequence[Index], element: Type) -> Value:
        if view.base is None or not isinstance(view.base.type, MemRefType):
            return view.base or self.constant(0, element)
        shared, varying = self.address(view, position).split()
        place, type = (view.base, [self.materialize(shared)]), self.vector(element)
        if not varying.terms:
            return self.value("memref.load", *place) if self.guard is None else self._load_if_needed(place, element)
        if not self._is_consecutive(varying):
            offsets = self.materialize(varying)
            return self.value("vector.gather", *place, offsets, self._full_mask(), self.constant(0, type), type=type)
        hint = {STREAMED: view.ahead} if view.ahead else {}
        if self.active():
            return self.value("vector.maskedload", *place, self._load_mask(), self.constant(0, type), type=type, **hint)
        return self.value("vector.load", *place, type=type, **hint)

    def _load_if_needed(self, place: tuple[Value, list[Value]], element: Type) -> Value:
        """An element that all lanes share, which need not exist unless one of them is active."""
        is_needed, type = self.across_lanes("or", self.active() or self.constant(True, i1)), VectorType([1], element)
        mask = self.value("vector.broadcast", is_needed, type=type.with_element(i1))
        return self.across_lanes(
            "add", self.value("vector.maskedload", *place, mask, self.constant(0, type), type=type)
        )

    def prefetch(self, view: View, position: Sequence[Index]) -> None:
        """The element need not exist."""
        if view.base is not None and isinstance(view.base.type, MemRefType):
            place = view.base, [self.materialize(self.address(view, position))]
            self.build.op("memref.prefetch", place, [], isWrite=False, localityHint=Number(3, index), isDataCache=True)

    def store(self, view: View, position: Sequence[Index], value: Value) -> None:
        shared, varying = self.address(view, position).split()
        place = view.base, [self.materialize(shared)]
        if not varying.terms:
            self.build.op("memref.store", [value, *place], [])
        elif not self._is_consecutive(varying):
            self.build.op(
                "vector.scatter", [*place, self.materialize(varying), self._full_mask(), self.spread(value)], []
            )
        elif self.mask:
            self.build.op("vector.maskedstore", [*place, self.mask, self.spread(value)], [])
        else:
            self.build.op("vector.store", [self.spread(value), *place], [])

    def require(self, condition: Value, **attributes: Attribute) -> None:
        """Asserts a condition in every active lane."""
        if self.guard or isinstance(condition.type, VectorType):
            condition = self.across_lanes("and", self.if_active(condition, True))
        if condition.constant is not True and (key := ("cf.assert", condition)) not in self._known:
            self._known[key] = condition
            self.build.op("cf.assert", [condition], [], **attributes)

    def check(self, a: Index | Size, predicate: str, b: Index | Size, message: str) -> None:
        holds = self.compute("arith.cmpi", self.materialize(a), self.materialize(b), predicate=predicate)
        self.require(holds, msg=message, **{cf.CHECK: True})

    def scratch(self, name: str, count: int, element: Type) -> Value:
        """A flat buffer that is private to the task."""
        self.scratch_bytes += count * byte_width(element)
        buffer = memref.alloc(self.build, [count], element, "memref.alloca")
        buffer.name = name
        return buffer

    @contextmanager
    def _inside(self, block: Block, counters: int, name: str = "") -> Iterator[None]:
        outer = self.build, self.lanes, self.mask, self._depth
        known = len(self._known)
        for counter in block.arguments[:counters]:
            counter.name = name or _COUNTER_NAMES[self._depth % len(_COUNTER_NAMES)]
            self._depth += not name
        self.build = self.build.inside(block)
        yield
        self.build, self.lanes, self.mask, self._depth = outer
        while len(self._known) > known:
            self._known.popitem()

    def enter_lanes(self, lanes: int, offset: Value | int, span: Span) -> Index:
        """Makes the rest of this block work on `lanes` points of a span, from `offset` on. Gives their offsets."""
        self.lanes, self.mask, extent = lanes, None, span.extent
        if lanes == 1:
            return Index.of(offset)
        if _divisor(extent) % lanes:
            self.mask = self.value(
                "vector.create_mask", self.materialize(Index.of(extent) - offset), type=self.vector(i1)
            )
            self.mask.name = "mask"
            if isinstance(offset, Value) and (span.most is None or span.most > _SHORTEST_TO_PEEL * lanes):
                self.tails.append((self.mask, offset, extent))
        return Index.of(offset) + self.value("vector.step", type=self.vector(index))

    @contextmanager
    def parallel(self, extents: Sequence[Size], steps: Sequence[int]) -> Iterator[list[Value | int]]:
        """Loops whose iterations are independent. One that runs just once is left out, and its counter is 0."""
        kept = [i for i, extent in enumerate(extents) if isinstance(extent, Value) or not 0 < extent <= steps[i]]
        block, outer = Block([index] * len(kept)), (self.lanes, self.mask)
        if not kept:
            yield [0] * len(extents)
            self.lanes, self.mask = outer
            return
        bounds = [[self.materialize(column[i]) for i in kept] for column in ([0] * len(extents), extents, steps)]
        self.build.op("scf.parallel", bounds, [], [block])
        with self._inside(block, len(kept)):
            yield [block.arguments[kept.index(i)] if i in kept else 0 for i in range(len(extents))]
            self.build.op("scf.reduce", [], [])

    def fold(
        self,
        start: Size,
        end: Size,
        step: int,
        initial: Sequence[Value],
        body: Callable[[Size, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """A sequential loop. `body` takes the counter and the carried values, and gives their next ones."""
        if isinstance(start, int) and isinstance(end, int) and 0 < end - start <= step:
            outer = self.lanes, self.mask
            results = list(body(start, list(initial)))
            self.lanes, self.mask = outer
            return results
        block = Block([index, *(value.type for value in initial)])
        loop = self.build.op("scf.for", [*map(self.materialize, (start, end, step)), initial], None, [block])
        for carried in block.arguments[1:]:
            carried.name = "acc"
        with self._inside(block, 1):
            self.build.op("scf.yield", [body(block.arguments[0], block.arguments[1:])], [])
        return loop.results

    def _tile_at(self, span: Span, offset: Index, size: int) -> Span:
        if size == 1 or (isinstance(span.extent, int) and span.extent % size == 0):
            return Span(span.start + offset, size, size)
        rest = self.materialize(Index.of(span.extent) - offset)
        return Span(span.start + offset, self.value("arith.minsi", rest, self.constant(size)), size)

    @contextmanager
    def tasks(self, box: Box, tile: Sequence[int]) -> Iterator[Box]:
        """The kernel's one loop over tiles that threads may take in any order."""
        split_loops = [i for i, span in enumerate(box) if not span.fits(tile[i])]
        counts = [sizes.ceil_divide(self.build, box[i].extent, tile[i]) for i in split_loops] or [1]
        block, (static, dynamic) = Block([index] * len(counts)), split(counts)
        self.build.op("scf.forall", [dynamic], [], [block], static_upper=static)
        with self._inside(block, len(counts), "task"):
            tiled = list(box)
            for i, task in zip(split_loops, block.arguments, strict=False):
                tiled[i] = self._tile_at(box[i], Index.of(task) * tile[i], tile[i])
            yield tiled
            self.build.op("scf.forall.in_parallel", [], [])

    @contextmanager
    def tiles(self, box: Box, tile: dict[int, int]) -> Iterator[Box]:
        """Sequential loops over the tiles of some of a box's loops."""
        tiled = list(box)
        with ExitStack() as loops:
            for i, size in tile.items():
                if not box[i].fits(size):
                    tiled[i] = self._tile_at(
                        box[i], Index.of(loops.enter_context(self._loop(box[i].extent, size))), size
                    )
            yield tiled

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        """A branch on a scalar."""
        if condition.constant is True:
            yield
            return
        with self._region("scf.if", [condition]):
            yield

    def stage(self, emit: Callable[[], None]) -> None:
        """The first part of a task. It leaves its result in the task's first scratch, and cannot fault."""
        with self._region("scf.execute_region", [], **{STAGE: UNIT}):
            if not self.leaves_stage_empty:
                emit()

    @contextmanager
    def _region(self, name: str, groups: Sequence[Value], **attributes: Attribute) -> Iterator[None]:
        self.build.op(name, groups, [], [block := Block()], **attributes)
        with self._inside(block, 0):
            yield
            self.build.op("scf.yield", [], [])

    @contextmanager
    def _loop(self, end: Size, step: int) -> Iterator[Value]:
        block = Block([index])
        self.build.op("scf.for", [*map(self.materialize, (0, end, step))], [], [block])
        with self._inside(block, 1):
            yield block.arguments[0]
            self.build.op("scf.yield", [], [])
