"""What all of linalg's structured ops have: loops, a map for each operand, and a scalar body."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from irnb.dialects import cf
from irnb.dialects.directives import Size
from irnb.dialects.sizes import compare, size_of
from irnb.ir import (
    AffineMap,
    Block,
    Builder,
    MemRefType,
    Op,
    ScalarType,
    TensorType,
    Type,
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
_type = attrgetter("type")


def is_structured(op: Op | None) -> bool:
    return op is not None and op.name in STRUCTURES


def indexing_maps(op: Op) -> Sequence[AffineMap]:
    """One map for each of `op.inputs`, then for each of `op.outputs`."""
    if op.name == "linalg.generic" and "indexing_maps" in op.attributes:  # most are, and this is asked all the time
        return op.attributes["indexing_maps"]
    return STRUCTURES[op.name].maps(op)


def output_maps(op: Op) -> Sequence[AffineMap]:
    return indexing_maps(op)[len(op.inputs) :]


def body(op: Op) -> Block:
    """The scalar body, with one argument for each operand. A named op's is shared, so it must not be changed."""
    return op.regions[0].blocks[0] if op.name == "linalg.generic" else STRUCTURES[op.name].body(op)


def loop_count(op: Op) -> int:
    return indexing_maps(op)[0].dim_count


def reduction_loops(op: Op) -> list[int]:
    """The loops that some output does not depend on."""
    maps = indexing_maps(op)
    return list(omitted_loops(maps[0].dim_count, *maps[len(op.inputs) :]))


@lru_cache(maxsize=1024)
def omitted_loops(count: int, *maps: AffineMap) -> tuple[int, ...]:
    """Those of the loops that some map does not depend on."""
    return tuple(loop for loop in range(count) if any(loop not in map.dims for map in maps))


def is_elementwise(op: Op | None) -> bool:
    """Whether each point of its loops writes its own element of each output."""
    if op is None or op.name not in STRUCTURES:
        return False
    for map in indexing_maps(op)[len(op.inputs) :]:  # noqa: SIM110  (a generator would double the time)
        if not map.is_permutation:
            return False
    return True


def has_plain_outputs(op: Op) -> bool:
    """Whether all outputs are indexed by the same distinct loops, apart from dims of size 1."""
    maps = output_maps(op)
    if len(maps) == 1 and maps[0].is_projection:
        return True
    for value, map in zip(op.outputs, maps, strict=True):
        loops = [
            loop for loop, size in zip(map.positions, value.type.shape, strict=True) if loop is not None or size != 1
        ]
        if None in loops or len(set(loops)) < len(loops) or map.dims != maps[0].dims:
            return False
    return True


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


def check_loop_sizes(build: Builder, op: Op) -> None:
    """Asserts that the operands agree on each loop's trip count."""
    for loop, sources in enumerate(loop_sources(op)):
        first, *others = sources[::-1]
        for other in others:
            same = compare(build, "eq", size_of(build, *first), size_of(build, *other))
            name = loop_name(op, loop)
            cf.check(build, same, f"{op.name}: {first[0]} and {other[0]} disagree on the size of {name}")


def loop_shape(op: Op) -> list[int | None]:
    """The trip counts that are static."""
    return list(static_loops(tuple(indexing_maps(op)), *map(_type, op.operands)))


@lru_cache(maxsize=4096)
def static_loops(maps: tuple[AffineMap, ...], *types: Type) -> tuple[int | None, ...]:
    """`loop_shape` for operands of these types."""
    shape: list[int | None] = [None] * maps[0].dim_count
    for type, map in zip(types, maps, strict=True):
        for loop, size in zip(map.positions, shape_of(type), strict=True):
            if loop is not None and size is not None:
                shape[loop] = size
    return tuple(shape)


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
    if len(op.operands) != 3 or op.name not in STRUCTURES:
        return None
    written = indexing_maps(op)[-1]
    if len(written.dims) == written.dim_count or len(op.inputs) != 2:
        return None
    return _contraction_in(body(op)) if op.regions else _named_contraction(body(op))


def _contraction_in(block: Block) -> Contraction | None:
    add = block.terminator.operands[0].defined_by("arith.addf", "arith.addi", "complex.add")
    terms = [value for value in add.operands if value is not block.arguments[2]] if add else []
    multiply = terms[0].defined_by("arith.mulf", "arith.muli", "complex.mul") if len(terms) == 1 else None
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


_named_contraction = lru_cache(maxsize=256)(_contraction_in)  # the body of a named op never changes


def _odd_operand(op: Op) -> Value | None:
    """An operand that is neither a scalar nor a ranked tensor or memref of scalars, such as a vector."""
    for value in op.operands:
        type = value.type
        if not isinstance(type.element if isinstance(type, (TensorType, MemRefType)) else type, ScalarType):
            return value
    return None


def obstacle(op: Op) -> str | None:
    """Why a well-formed op cannot be run, if it cannot."""
    if not op.outputs:
        return "it has no outputs"
    if value := _odd_operand(op):
        return f"it computes on {value.type}"
    return _size_conflict(op, indexing_maps(op))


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
    """Most of a module's ops come through here, so messages are built only on failure."""
    outputs = op.outputs
    if not outputs and op.regions:
        return
    maps = indexing_maps(op)
    if len(maps) != len(op.operands):
        raise op.error(f"it takes {plural(len(maps), 'operand')}, not {len(op.operands)}")
    if _odd_operand(op):
        return
    unsized: set[int | None] = set(range(maps[0].dim_count))
    for value, map in zip(op.operands, maps, strict=True):
        if map.dim_count != maps[0].dim_count or map.symbol_count:
            raise op.error("its maps need the same dimensions")
        if len(map.results) != len(shape_of(value.type)):
            raise op.error(f"{value} is a {value.type}, but must have rank {len(map.results)}")
        unsized.difference_update(map.positions)
    if unsized:
        raise op.error(f"no operand gives the size of {loop_name(op, min(loop or 0 for loop in unsized))}")
    if (conflict := _size_conflict(op, maps)) and not _is_unchecked(op):
        raise op.error(conflict)
    tensors = [value.type for value in outputs if isinstance(value.type, TensorType)]
    require_types(op, op.results, tensors, "its outputs call for")
    if op.regions:
        block, elements = body(op), [element_of(value.type) for value in op.operands]
        require_types(op, block.arguments, elements, "its operands call for")
        require(op, block.last and block.last.name == "linalg.yield", "its body must end with linalg.yield")
        require_types(block.terminator, block.terminator.operands, elements[-len(outputs) :], "the outputs call for")


def _size_conflict(op: Op, maps: Sequence[AffineMap]) -> str | None:
    known: dict[int, tuple[int, Value]] = {}
    sums = []
    for value, map in zip(op.operands, maps, strict=True):
        for dim, (loop, size) in enumerate(zip(map.positions, shape_of(value.type), strict=True)):
            if size is None:
                continue
            if loop is None:
                sums.append((value, dim, map.results[dim].linear(), size))
            elif (first := known.setdefault(loop, (size, value)))[0] != size:
                return f"the operands disagree on {loop_name(op, loop)}: {first[0]} in {first[1]}, {size} in {value}"
    for value, dim, linear, size in sums if sums and all(count for count, _ in known.values()) else ():
        if linear and linear[0].keys() <= known.keys():
            steps = [scale * (known[loop][0] - 1) for loop, scale in linear[0].items()]
            for reach in (sum(step for step in steps if step < 0), sum(step for step in steps if step > 0)):
                if not 0 <= linear[1] + reach < size:
                    return f"it reaches index {linear[1] + reach} in dim {dim} of {value}, whose size is {size}"
    return None
