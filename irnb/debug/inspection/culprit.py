"""Replays one dispatch in the interpreter, a box at a time, to name the op, the element and the operands."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from irnb.debug.inspection import rule
from irnb.debug.inspection.kernels import alone, call_on_copies
from irnb.debug.inspection.statistics import statistics_of
from irnb.dialects import linalg, structured
from irnb.dialects.elementwise import evaluate, is_elementwise
from irnb.interp import Interpreter, grid
from irnb.interp.loops import Access, loop_shape
from irnb.interp.plans import plan_for
from irnb.ir import Builder, Location, Op, Value
from irnb.ir.types import element_of

_SUMS_EXAMINED = 256  # among the elements of one result that are not finite


@dataclass
class Culprit:
    """`index` is a point of the loops around the op, whose trip counts are `shape`."""

    op: Op
    location: Location | None
    operands: tuple[Any, ...] = ()
    result: Any = None
    index: tuple[int, ...] | None = None
    shape: tuple[int, ...] | None = None
    is_sum: bool = False
    origin: tuple[str, tuple[Any, ...]] | None = None  # for a rounding: the op of that line which made its operand
    is_folded: bool = False


class _Found(Exception):
    """Nothing earlier than the culprit is left to check."""


def replay(
    function: Op, operands: Sequence[Any], ignored: Collection[int], nans: bool = False, suspect: int | None = None
) -> Culprit | None:
    """The first op of a dispatch's function to break the rule, at the first element where it does.

    `suspect` is the position of a sum that overflowed in the kernel. It may not here, where the order is another.
    """
    function = function.clone()
    rule.generalize(function)
    sums = [op for op in function.walk() if rule.is_sum(op)]
    replayer = _Replayer(function, ignored, nans)
    try:
        call_on_copies(replayer, function, operands)
    except _Found:
        return replayer.culprit
    if replayer.culprit is None and suspect is not None and not replayer.saw_nonfinite_sum:
        return Culprit(rule.combiners(sums[suspect])[0], sums[suspect].location, is_sum=True)
    return replayer.culprit


class _Replayer(Interpreter):
    def __init__(self, function: Op, ignored: Collection[int], nans: bool) -> None:
        self.culprit: Culprit | None = None
        self.saw_nonfinite_sum = False
        self._ignored, self._nans = ignored, nans
        self._checks = rule.add_checks(function, ignored, interpreted=True, nans=nans)
        self._limit = len(self._checks)  # only checks below it can still change the answer
        self._latest: dict[Value, Any] = {}  # the interpreter has freed them by the time that an assertion fails
        self._shape: tuple[int, ...] | None = None
        self._top = function.body
        for block in rule.watched_blocks(function):
            if block.op and structured.is_structured(block.op) and structured.loop_count(block.op):
                linalg.loop_index(Builder.before(block.terminator), 0)  # so that the interpreter says where a box is
        super().__init__(alone(function))

    def execute(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        if rule.CHECK in op.attributes:
            self._test(op.attributes[rule.CHECK], operands[0])
            return []
        if op.block is not self._top or is_elementwise(op):
            results = super().execute(op, operands)
            self._latest.update(zip((*op.operands, *op.results), (*operands, *results), strict=True))
            return results
        if op.name == "linalg.fill" and operands[0].dtype == operands[1].dtype:  # whatever writes it makes a copy
            return [np.broadcast_to(operands[0], operands[1].shape)]
        is_structured = structured.is_structured(op)
        self._shape = tuple(loop_shape(op, structured.indexing_maps(op), operands)) if is_structured else None
        results = super().execute(op, operands)
        if self.culprit is None and rule.is_sum(op) and op.line not in self._ignored:
            self._examine_sums(op, operands, results)
        if self.culprit:
            raise _Found
        self._shape, self._latest = None, {}  # a view of a box would keep its whole tensor
        return results

    def _test(self, number: int, holds: Any) -> None:
        if (
            number >= self._limit
            or not (failing := ~holds if self.frame.active is None else ~holds & self.frame.active).any()
        ):
            return
        op, self._limit = self._checks[number].op, number

        def at_fault(values: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(grid.first_where(failing, *values))

        def held(values: Sequence[Value]) -> tuple[Any, ...]:
            return at_fault([self._latest[value] for value in values])

        index = (
            None if self._shape is None else tuple(map(int, at_fault(self.frame.loop_indices if self._shape else ())))
        )
        source = op.operands[0].op if op.name == "arith.truncf" else None
        is_own = source and is_elementwise(source) and source.line == op.line and source.result in self._latest
        origin = (source.name, held(source.operands)) if source and is_own and source.block is op.block else None
        location = op.location or next(outer.location for outer in op.ancestors())
        self.culprit = Culprit(op, location, held(op.operands), held(op.results)[0], index, self._shape, False, origin)
        if not any(check.op.ancestor_in(self._top) is op.ancestor_in(self._top) for check in self._checks[:number]):
            raise _Found

    def _examine_sums(self, op: Op, operands: Sequence[Any], results: Sequence[Any]) -> None:
        """Looks for an element that is not finite though all of its terms are."""
        block, maps, shape = structured.body(op), structured.indexing_maps(op), self._shape or ()
        accesses = [Access(op, *parts, shape) for parts in zip(op.operands, maps, operands, strict=True)]
        for combiner in rule.combiners(op):
            position = block.terminator.operands.index(combiner.result)
            result, start = results[position], len(op.inputs) + position
            if not rule.is_inexact(element_of(combiner.type)) or statistics_of(result).is_finite:
                continue
            self.saw_nonfinite_sum = True
            term = combiner.operands[combiner.operands[0] is block.arguments[start]]
            factors = list(term.op.operands) if term.op and structured.as_contraction(op) else []
            plan = plan_for(block, [one for one in block.ops[:-1] if one not in rule.combiners(op)], [term, *factors])
            for element in self._sample(result):
                box = [slice(0, size) for size in shape]
                for loop, at in zip(maps[start].positions, element, strict=True):
                    if loop is not None:
                        box[loop] = slice(at, at + 1)
                self.frame.loop_indices = grid.counters(tuple(box))
                values = self.run_plan(plan, [access.read(tuple(box)) for access in accesses])
                terms, *given = (np.broadcast_to(value, grid.extents(tuple(box))).ravel() for value in values)
                if found := self._overflow(combiner, operands[start][element], terms, given):
                    step, is_product, shown = found
                    offsets = np.unravel_index(step, grid.extents(tuple(box)))
                    index = tuple(int(part.start + offset) for part, offset in zip(box, offsets, strict=True))
                    guilty = term.op if is_product and term.op else combiner
                    if np.isfinite(value := evaluate(guilty, *shown)):  # it took another order of the terms
                        value = result[element]
                    self.culprit = Culprit(guilty, op.location, shown, value, index, shape, not is_product)
                    return

    def _sample(self, result: np.ndarray) -> list[tuple[int, ...]]:
        found, flat, step = list[int](), result.ravel(), max(1 << 10, result.size // _SUMS_EXAMINED)
        for start in range(0, flat.size, step):
            places = np.flatnonzero(~self._is_fine(flat[start : start + step]))
            found += (start + places[: -(-_SUMS_EXAMINED * step // flat.size)]).tolist()
        return [tuple(map(int, np.unravel_index(place, result.shape))) for place in found]

    def _is_fine(self, values: Any) -> Any:
        return ~np.isnan(values) if self._nans else np.isfinite(values)

    def _overflow(self, combiner: Op, start: Any, terms: Any, factors: list[Any]) -> tuple[int, bool, tuple] | None:
        """The step at which a sum goes bad by its own doing, whether a product does it, and the operands there."""
        if not all(self._is_fine(values).all() for values in (start, *(factors or [terms]))):
            return None
        if not (fine := self._is_fine(terms)).all():
            step = int(np.argmin(fine))
            return step, True, tuple(values[step] for values in factors)
        wide = np.append(start, terms).astype(np.complex128 if terms.dtype.kind == "c" else np.float64)
        running = (np.multiply if combiner.name == "arith.mulf" else np.add).accumulate(wide)
        fine = self._is_fine(running.astype(terms.dtype))[1:]
        step = int(np.argmax(abs(running[1:])) if fine.all() else np.argmin(fine))
        return step, False, (running[step].astype(terms.dtype), terms[step])
