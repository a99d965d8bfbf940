"""Linalg's structured ops, on tensors and on memrefs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from irnb.dialects import structured
from irnb.dialects.elementwise import evaluate
from irnb.interp import grid
from irnb.interp.arrays import allocate, require_writable
from irnb.interp.contraction import contract, is_matrix_product
from irnb.interp.interpreter import Interpreter
from irnb.interp.loops import Access, loop_shape, nested_box
from irnb.interp.plans import Plan, plan_for, plan_of
from irnb.interp.reductions import combiner_of, reduce_pairwise
from irnb.interp.rules import rule
from irnb.interp.skipping import any_but_along, differs, eventful_steps, is_harmless
from irnb.ir import AffineMap, Op, TensorType


class _Nest:
    """What can be known of a structured op before its operands are."""

    def __init__(self, op: Op) -> None:
        self.maps, self.body, self.input_count = structured.indexing_maps(op), structured.body(op), len(op.inputs)
        self.reads = [structured.reads(op, number) for number in range(len(op.operands))]
        self.is_matrix_product = is_matrix_product(op)
        self.uses_indices = any(inner.name == "linalg.index" for inner in op.walk())
        self.reduced = structured.reduction_loops(op)
        outputs = list(zip(self.maps, self.body.arguments, strict=True))[self.input_count :]
        # Loops whose iterations may meet in one element of an output cannot be run side by side.
        crowded = {loop for map, argument in outputs if argument.uses for loop in map.dims - _separating_loops(map)}
        self.stepped = sorted(crowded.union(self.reduced))
        is_linear = all(expr.linear() for map in self.maps for expr in map.results)  # others are checked step by step
        self.can_skip = bool(self.stepped) and is_linear and is_harmless(self.body) and grid.capacity_of(self.body) > 1
        self.combiners: list[Op | None] = []  # for each output, if the reduction can be done pairwise
        self.plan: Plan = plan_of(self.body)
        if self.reduced and not crowded and grid.capacity_of(self.body) > 1:
            self._split_combiners()

    def _split_combiners(self) -> None:
        """Plans the body to give each reduction's term, in place of its running value."""
        combiners: list[Op | None] = []
        terms = list(self.body.terminator.operands)
        for position, map in enumerate(self.maps[self.input_count :]):
            if map.is_permutation:
                combiners.append(None)
                continue
            found = combiner_of(self.body.arguments[self.input_count + position], terms[position])
            if found is None or not map.dims.isdisjoint(self.reduced):
                return
            combiners.append(found[0])
            terms[position] = found[1]
        self.combiners = combiners
        self.plan = plan_for(self.body, [op for op in self.body.ops[:-1] if op not in combiners], terms)


def _separating_loops(map: AffineMap) -> set[int]:
    """The loops that some result of the map tells apart."""
    scales = (linear[0] for expr in map.results if (linear := expr.linear()))
    return {loop for terms in scales if len(terms) == 1 for loop, scale in terms.items() if scale}


@rule("linalg.index", on_grids=True)
def index(interpreter: Interpreter, op: Op) -> Any:
    position = interpreter.frame.loop_indices[op.attributes["dim"]]
    return position.flat[0] if position.size == 1 else position


@rule(*structured.STRUCTURES)
def structured_op(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    nest = interpreter.prepared(_Nest, op)
    shape, arrays, results = loop_shape(op, nest.maps, operands), list(operands), []
    for number in range(nest.input_count, len(arrays)):
        if isinstance(type := op.operands[number].type, TensorType):
            initial = arrays[number]
            arrays[number] = initial.copy() if nest.reads[number] else allocate(op, initial.shape, type)
            results.append(arrays[number])
        else:
            require_writable(op, arrays[number])
    if 0 in shape:
        return results
    if nest.is_matrix_product:
        contract(op, arrays[:2], Access(op, op.operands[2], nest.maps[2], arrays[2], shape), shape)
        return results
    accesses = [Access(op, *parts, shape) for parts in zip(op.operands, nest.maps, arrays, strict=True)]
    outer = interpreter.frame.loop_indices
    (_reduce if nest.combiners else _step)(interpreter, nest, accesses, shape)
    interpreter.frame.loop_indices = outer
    return results


def _run(interpreter: Interpreter, nest: _Nest, accesses: Sequence[Access], box: grid.Box) -> list[Any]:
    if nest.uses_indices:
        interpreter.frame.loop_indices = grid.counters(box)
    values = grid.run_on_box(interpreter, nest.body, [access.read(box) for access in accesses], nest.plan)
    # A value may be a view of an output that is about to be written.
    return values if len(values) == 1 else [value.copy() for value in values]


def _step(interpreter: Interpreter, nest: _Nest, accesses: Sequence[Access], shape: Sequence[int]) -> None:
    """Goes through the stepped loops in order, and over the others all at once."""
    spread = [loop for loop in range(len(shape)) if loop not in nest.stepped]
    outputs, capacity = accesses[nest.input_count :], interpreter.prepared(grid.capacity_of, nest.body)
    outer = nest.stepped[:-1] if nest.can_skip else nest.stepped
    for part in grid.boxes([shape[loop] for loop in spread], capacity):
        for point in grid.boxes([shape[loop] for loop in outer], 1):
            start = nested_box(len(shape), (spread, part), (outer, point))
            for box in _eventful_boxes(interpreter, nest, accesses, shape, start) if nest.can_skip else [start]:
                for output, value in zip(outputs, _run(interpreter, nest, accesses, box), strict=True):
                    output.write(box, value)


def _eventful_boxes(
    interpreter: Interpreter, nest: _Nest, accesses: Sequence[Access], shape: Sequence[int], start: grid.Box
) -> Iterator[grid.Box]:
    """The steps along the last stepped loop that change an output."""
    loop, outputs = nest.stepped[-1], accesses[nest.input_count :]

    def moved(steps: slice) -> grid.Box:
        return (*start[:loop], steps, *start[loop + 1 :])

    def changes(steps: slice) -> Any:
        box = moved(steps)
        changed = np.zeros(grid.extents(box), bool)
        for output, value in zip(outputs, _run(interpreter, nest, accesses, box), strict=True):
            changed |= differs(output.read(box), value)
        return any_but_along(changed, loop)

    most = grid.BOX_ELEMENTS // math.prod(grid.extents(start))
    return (moved(slice(step, step + 1)) for step in eventful_steps(shape[loop], most, changes))


def _reduce(interpreter: Interpreter, nest: _Nest, accesses: Sequence[Access], shape: Sequence[int]) -> None:
    """Computes the terms of many iterations at once, and combines them pairwise."""
    spread = [loop for loop in range(len(shape)) if loop not in nest.reduced]
    lengths, capacity = [shape[loop] for loop in nest.reduced], interpreter.prepared(grid.capacity_of, nest.body)
    outputs = list(zip(accesses[nest.input_count :], nest.combiners, strict=True))
    for part in grid.boxes([shape[loop] for loop in spread], capacity // math.prod(lengths)):
        partials: list[list[np.ndarray]] = [[] for _ in outputs]
        for run in grid.boxes(lengths, capacity):
            box = nested_box(len(shape), (spread, part), (nest.reduced, run))
            values = _run(interpreter, nest, accesses, box)
            for (output, combiner), value, found in zip(outputs, values, partials, strict=True):
                if combiner is None:
                    output.write(box, value)
                else:
                    found.append(reduce_pairwise(combiner, np.broadcast_to(value, grid.extents(box)), nest.reduced))
        for (output, combiner), found in zip(outputs, partials, strict=True):
            if combiner is not None:
                total = reduce_pairwise(combiner, np.stack(found), [0])[0]
                output.write(box, evaluate(combiner, output.read(box), total))
