"""Evaluates a loop's body once for many iterations.

The iterations form a grid, which is cut into boxes that fit the cache. Within a box, each scalar is an array that
broadcasts to the box, and each vector has one more axis, the last, for its lanes. The axes of a nested loop go in
front, so that outer values broadcast as they are. Where control flow diverges, `Frame.active` masks the points.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from irnb.dialects.elementwise import is_elementwise
from irnb.interp.arrays import out_of_bounds
from irnb.interp.interpreter import Frame, Interpreter
from irnb.interp.plans import Plan, plan_of
from irnb.interp.rules import GRID_OPS
from irnb.ir import Block, Op, ScalarType, Type, Value, VectorType
from irnb.ir.types import dtype_of

BOX_ELEMENTS = 1 << 16
_MOST_PRIVATE_ELEMENTS = 1 << 22  # of all the points in a box
Box = tuple[slice, ...]


class Private(NamedTuple):
    """A buffer that a loop's body allocates. Each point has its own, at its number along the first axis."""

    buffers: np.ndarray
    owners: np.ndarray


def takes_private(access: Callable[..., Any]) -> Callable[..., Any]:
    """For a rule whose buffer is followed by its indices: a private one gets its owner as one more index."""

    def spread(*operands: Any) -> Any:
        if Private in (kinds := list(map(type, operands))):
            at = kinds.index(Private)
            operands = (*operands[:at], *operands[at], *operands[at + 1 :])
        return access(*operands)

    return spread


def boxes(shape: Sequence[int], capacity: int) -> Iterator[Box]:
    """Cuts a grid, in row-major order, into boxes of at most `capacity` points, but at least one."""
    if 0 in shape:
        return
    steps: list[int] = []
    for size in reversed(shape):
        steps.insert(0, max(1, min(size, capacity)))
        capacity //= size
    counts = [-(-size // step) for size, step in zip(shape, steps, strict=True)]
    for number in range(math.prod(counts)):
        box: list[slice] = []
        for size, step, count in zip(shape[::-1], steps[::-1], counts[::-1], strict=True):
            number, position = divmod(number, count)
            box.append(slice(position * step, min(size, (position + 1) * step)))
        yield tuple(box[::-1])


def extents(box: Box) -> tuple[int, ...]:
    return tuple([part.stop - part.start for part in box])


def counters(box: Box, outer_rank: int = 0) -> list[np.ndarray]:
    """Each axis's positions, shaped to broadcast over the box and the axes of the loops around it."""
    rank = len(box) + outer_rank
    return [np.arange(part.start, part.stop).reshape(-1, *[1] * (rank - 1 - axis)) for axis, part in enumerate(box)]


def capacity_of(block: Block) -> int:
    """How many points of a body can be evaluated at once: 1 if it has ops that take only true scalars."""
    varying: set[Value] = set(block.arguments)
    private, lanes, is_loop = 1, 1, block.op is not None and block.op.name in ("scf.forall", "scf.parallel")
    for op in (inner for outer in block.ops for inner in outer.walk()):
        varies = not varying.isdisjoint(op.operands)
        if op.successors or (op.name == "scf.parallel" and (varies or not is_loop)):
            return 1
        if op.name == "memref.alloca" and is_loop and not op.operands:
            private, varies = private + math.prod(op.type.shape), True
        elif op.name in GRID_OPS or is_elementwise(op):
            if not all(isinstance(result.type, ScalarType | VectorType) for result in op.results):
                return 1
        elif not op.definition.terminator and (varies or op.regions or not op.is_pure):
            return 1
        if varies or op.regions or op.name == "linalg.index":
            varying.update(op.results)
            varying.update(value for region in op.regions for inner in region.blocks for value in inner.arguments)
        lanes = max([lanes, *(value.type.size or 1 for value in op.operands if isinstance(value.type, VectorType))])
    points = max(2, BOX_ELEMENTS * min(lanes, 4) // lanes)  # the scalars beside vectors are small, so take more
    return max(1, min(points, _MOST_PRIVATE_ELEMENTS // private))


def run_on_box(interpreter: Interpreter, block: Block, arguments: Sequence[Any], plan: Plan | None = None) -> list[Any]:
    """Runs a body, or the plan for a part of it, on the arguments of a box within its capacity."""
    if interpreter.prepared(capacity_of, block) == 1:
        arguments = [np.reshape(argument, ())[()] for argument in arguments]
    return interpreter.run_plan(plan or interpreter.prepared(plan_of, block), arguments)


def run_on_arrays(
    interpreter: Interpreter, body: Block, arguments: Sequence[Any], has_indices: bool = False
) -> list[np.ndarray]:
    """What a scalar body yields for each element of some arrays that broadcast. It may ask for their indices."""
    arrays = np.broadcast_arrays(*arguments)
    shape = arrays[0].shape if arrays else ()
    results = [np.empty(shape, dtype_of(value.type)) for value in body.terminator.operands]
    for box in boxes(shape, interpreter.prepared(capacity_of, body)):
        if has_indices:
            interpreter.frame.loop_indices = counters(box)
        values = run_on_box(interpreter, body, [array[box] for array in arrays])
        for result, value in zip(results, values, strict=True):
            result[box] = value
    return results


def run_loops(interpreter: Interpreter, block: Block, loops: Sequence[range]) -> None:
    """Runs a body whose iterations are independent, for each value of its counters."""
    frame, capacity = interpreter.frame, interpreter.prepared(capacity_of, block)
    plan, outer = interpreter.prepared(plan_of, block), frame.grid
    shape = [max(-((loop.start - loop.stop) // loop.step), 0) for loop in loops]  # `len` stops at 63 bits
    if capacity == 1:
        for box in boxes(shape, 1):
            interpreter.run_plan(plan, [np.int64(loop[part.start]) for loop, part in zip(loops, box, strict=True)])
        return
    if interpreter.prepared(_has_inner_grid, block):
        capacity = math.isqrt(capacity)
    for box in boxes(shape, capacity // math.prod(outer)):
        frame.grid = extents(box) + outer
        positions = zip(loops, counters(box, len(outer)), strict=True)
        interpreter.run_plan(plan, [loop.start + position * loop.step for loop, position in positions])
    frame.grid = outer


def _has_inner_grid(block: Block) -> bool:
    return any(inner.name == "scf.parallel" for op in block.ops for inner in op.walk())


@contextmanager
def only_where(frame: Frame, condition: Any) -> Iterator[bool]:
    """Narrows the active points to those where the condition holds, and says whether any is left."""
    outer = frame.active
    frame.active = condition if outer is None else outer & condition
    try:
        yield bool(frame.active.any())
    finally:
        frame.active = outer


def per_lane(scalar: Any, type: Type) -> Any:
    """A scalar, shaped to broadcast against values of the type."""
    return np.asarray(scalar)[(..., *[None] * type.rank)] if isinstance(type, VectorType) else scalar


def first_where(condition: Any, *values: Any) -> list[Any]:
    """The values at the first point where the condition holds."""
    condition, *arrays = np.broadcast_arrays(condition, *values)
    point = np.unravel_index(np.argmax(condition), condition.shape)
    return [array[point] for array in arrays]


def in_bounds(op: Op, subject: Value, shape: Sequence[int], indices: Sequence[Any], active: Any) -> tuple[Any, ...]:
    """Checks the indices of the active points. Those of the others become 0 if they are out of bounds."""
    checked = list(indices)
    for dim, (index, size) in enumerate(zip(indices, shape, strict=True)):
        if (index.view(np.uint64).max() < size) if type(index) is np.ndarray else (0 <= index < size):
            continue
        outside = (index < 0) | (index >= size)
        failing = outside if active is None else outside & active
        if np.any(failing):
            is_private = subject.defined_by("memref.alloca") is not None and len(shape) > subject.type.rank
            raise out_of_bounds(op, first_where(failing, index)[0], dim - is_private, size, subject)
        checked[dim] = np.where(outside, 0, index)
    return tuple(checked)


def load(op: Op, subject: Value, array: np.ndarray, indices: Sequence[Any], active: Any) -> Any:
    position = in_bounds(op, subject, array.shape, indices, active)
    return array[position] if array.size else np.zeros((), array.dtype)[()]  # no lane of an empty array is active


def store(op: Op, subject: Value, array: np.ndarray, indices: Sequence[Any], value: Any, active: Any) -> None:
    write(array, in_bounds(op, subject, array.shape, indices, active), value, active)


def write(array: np.ndarray, position: Sequence[Any], value: Any, active: Any) -> None:
    """Stores the values of the active points."""
    if not position:
        array, position = array[None], [0]
    if active is None and not np.ndim(value):
        array[tuple(position)] = value
    elif active is None:
        value, *position = np.broadcast_arrays(value, *position)
        array[tuple(position)] = value
    else:
        active, value, *position = np.broadcast_arrays(active, value, *position)
        array[tuple(index[active] for index in position)] = value[active]
