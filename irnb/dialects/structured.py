"""What all of linalg's structured ops have: loops, a map for each operand, and a scalar body."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from irnb.dialects.directives import Size
from irnb.dialects.sizes import size_of
from irnb.ir import (
    AffineMap,
    Block,
    Builder,
    MemRefType,
    Op,
    ScalarType,
    TensorType,
    Value,
    plural,
    require,
    require_types,
)
from irnb.ir.types import element_of, shape_of


class Structure(NamedTuple):
    maps: Callable[[Op], Sequence[AffineMap]]
    body: Callable[[Op], Block]
    loop_names: Sequence[str] = ()


STRUCTURES: dict[str, Structure] = {}


def is_structured(op: Op | None) -> bool:
    return op is not None and op.name in STRUCTURES


def indexing_maps(op: Op) -> Sequence[AffineMap]:
    """One map for each of `op.inputs`, then for each of `op.outputs`."""
    return STRUCTURES[op.name].maps(op)


def output_maps(op: Op) -> Sequence[AffineMap]:
    return indexing_maps(op)[len(op.inputs) :]


def body(op: Op) -> Block:
    """The scalar body, with one argument for each operand. A named op's is shared, so it must not be changed."""
    return STRUCTURES[op.name].body(op)


def loop_count(op: Op) -> int:
    return indexing_maps(op)[0].dim_count


def reduction_loops(op: Op) -> list[int]:
    """The loops that some output does not depend on."""
    maps = output_maps(op)
    return [loop for loop in range(loop_count(op)) if any(loop not in map.dims for map in maps)]


def is_elementwise(op: Op | None) -> bool:
    """Whether each point of its loops writes its own element of each output."""
    return op is not None and is_structured(op) and all(map.is_permutation for map in output_maps(op))


def reads(op: Op, operand: int) -> bool:
    """Whether the result depends on an operand's elements, not only on its shape."""
    if body(op).arguments[operand].uses:
        return True
    return operand >= len(op.inputs) and not indexing_maps(op)[operand].is_permutation  # parts may stay unwritten


def loop_sources(op: Op) -> list[list[tuple[Value, int]]]:
    """For each loop, the operands and dims whose size is its trip count. Outputs come first."""
    sources: list[list[tuple[Value, int]]] = [[] for _ in range(loop_count(op))]
    for value, map in reversed(list(zip(op.operands, indexing_maps(op), strict=True))):
        for dim, loop in enumerate(map.positions):
            if loop is not None:
                sources[loop].append((value, dim))
    return sources


def loop_shape(op: Op) -> list[int | None]:
    """The trip counts that are static."""
    sizes = ([value.type.shape[dim] for value, dim in sources] for sources in loop_sources(op))
    return [next((size for size in column if size is not None), None) for column in sizes]


def loop_sizes(build: Builder, op: Op) -> list[Size]:
    pairs = zip(loop_shape(op), loop_sources(op), strict=True)
    return [size_of(build, *sources[0]) if size is None else size for size, sources in pairs]


def loop_name(op: Op, loop: int) -> str:
    names = STRUCTURES[op.name].loop_names
    return names[loop] if loop < len(names) else f"d{loop}"


class Contraction(NamedTuple):
    """`output += lhs * rhs`, where the factors may first be converted. Each entry is an operand's number."""

    lhs: int
    rhs: int


def as_contraction(op: Op) -> Contraction | None:
    if not is_structured(op) or len(op.inputs) != 2 or len(op.outputs) != 1 or not reduction_loops(op):
        return None
    block = body(op)
    add = block.terminator.operands[0].defined_by("arith.addf", "arith.addi")
    terms = [value for value in add.operands if value is not block.arguments[2]] if add else []
    multiply = terms[0].defined_by("arith.mulf", "arith.muli") if len(terms) == 1 else None
    if multiply is None:
        return None
    factors, op_count = [], 3
    for value in multiply.operands:
        while (
            value.op
            and value.op.block is block
            and "source" in value.op.definition.groups
            and len(value.op.operands) == 1
        ):
            value, op_count = value.op.source, op_count + 1
        factors.append(value)
    if set(factors) != set(block.arguments[:2]) or op_count != len(block.ops):
        return None
    return Contraction(factors[0].index, factors[1].index)


def _odd_operand(op: Op) -> Value | None:
    """An operand that is neither a scalar nor a ranked tensor or memref of scalars, such as a vector."""
    kinds = (
        (value, value.type.element if isinstance(value.type, TensorType | MemRefType) else value.type)
        for value in op.operands
    )
    return next((value for value, element in kinds if not isinstance(element, ScalarType)), None)


def obstacle(op: Op) -> str | None:
    """Why a well-formed op cannot be run, if it cannot."""
    if not op.outputs:
        return "it has no outputs"
    if value := _odd_operand(op):
        return f"it computes on {value.type}"
    return _size_conflict(op) if _is_unchecked(op) else None


def _is_unchecked(op: Op) -> bool:
    """Whether MLIR lets sizes that conflict pass.

    It looks only at the first and last iteration, and only if the first operand to give each trip count is static.
    """
    sums = (expr.linear() for map in indexing_maps(op) if None in map.positions for expr in map.results)
    if any(linear and min(linear[0].values(), default=0) < 0 < max(linear[0].values()) for linear in sums):
        return True
    if not any(None in shape_of(value.type) for value in op.operands):
        return False
    return any(sources[-1][0].type.shape[sources[-1][1]] is None for sources in loop_sources(op))


def verify(op: Op) -> None:
    if not op.outputs and op.regions:
        return
    maps = indexing_maps(op)
    require(op, len(maps) == len(op.operands), f"it takes {plural(len(maps), 'operand')}, not {len(op.operands)}")
    if _odd_operand(op):
        return
    for value, map in zip(op.operands, maps, strict=True):
        require(op, map.dim_count == maps[0].dim_count and not map.symbol_count, "its maps need the same dimensions")
        rank = len(shape_of(value.type))
        require(op, len(map.results) == rank, f"{value} is a {value.type}, but must have rank {len(map.results)}")
    for loop, sources in enumerate(loop_sources(op)):
        require(op, sources, f"no operand gives the size of {loop_name(op, loop)}")
    if not _is_unchecked(op) and (conflict := _size_conflict(op)):
        raise op.error(conflict)
    tensors = [value.type for value in op.outputs if isinstance(value.type, TensorType)]
    require_types(op, op.results, tensors, "its outputs call for")
    if op.regions:
        block = body(op)
        require_types(op, block.arguments, [element_of(value.type) for value in op.operands], "its operands call for")
        require(op, block.last and block.last.name == "linalg.yield", "its body must end with linalg.yield")
        elements = [element_of(value.type) for value in op.outputs]
        require_types(block.terminator, block.terminator.operands, elements, "the outputs call for")


def _size_conflict(op: Op) -> str | None:
    for loop, sources in enumerate(loop_sources(op)):
        known = [(size, value) for value, dim in sources[::-1] if (size := value.type.shape[dim]) is not None]
        for size, value in known[1:]:
            if size != known[0][0]:
                return (
                    f"the operands disagree on {loop_name(op, loop)}: {known[0][0]} in {known[0][1]}, {size} in {value}"
                )
    shape = loop_shape(op)
    if 0 in shape:
        return None
    for value, map in zip(op.operands, indexing_maps(op), strict=True):
        for dim, (expr, size) in enumerate(zip(map.results, shape_of(value.type), strict=True)):
            linear = expr.linear() if expr.position is None and size is not None else None
            if linear and size is not None and all(shape[loop] for loop in linear[0]):
                steps = [scale * ((shape[loop] or 1) - 1) for loop, scale in linear[0].items()]
                for reach in (sum(step for step in steps if step < 0), sum(step for step in steps if step > 0)):
                    if not 0 <= linear[1] + reach < size:
                        return f"it reaches index {linear[1] + reach} in dim {dim} of {value}, whose size is {size}"
    return None
