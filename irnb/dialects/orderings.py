"""The ops of iree_linalg_ext and tm_tensor that order elements by a comparator: sort, top-k and arg_compare."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from irnb.dialects import sizes, tensor
from irnb.dialects.linalg import INS_OUTS
from irnb.dialects.linalg_ext import BODY, DIMENSION, declare, on_tensors
from irnb.dialects.spellings import without
from irnb.ir import Block, Builder, IntegerType, Op, Type, Value, define
from irnb.ir.ops import SEGMENTS
from irnb.ir.types import i1, index

SORTS = ("iree_linalg_ext.sort", "tm_tensor.sort")
TOPKS = ("iree_linalg_ext.topk", "tm_tensor.topk", "iree_linalg_ext.topk_v2")
ARG_COMPARE = "iree_linalg_ext.arg_compare"
ComesFirst = Callable[[Builder, list[Value], list[Value]], Value]  # of the elements at two positions


def unsorted(op: Op) -> Sequence[Value]:
    """The tensors that a sort reorders."""
    return op.inputs or op.outputs


def _compares(op: Op, elements: Sequence[Type]) -> bool:
    """Whether its body takes two values of each type and gives a boolean."""
    taken, given = ([value.type for value in values] for values in (op.body.arguments, op.body.terminator.operands))
    return taken == [element for element in elements for _ in range(2)] and given == [i1]


def _have_one_shape(values: Sequence[Value]) -> bool:
    return all(a.type.admits(b.type.shape) for a in values for b in values)


@on_tensors
def _sort_obstacle(op: Op) -> bool:
    elements = [value.type.element for value in unsorted(op)]
    is_paired = elements == [value.type.element for value in op.outputs] and _compares(op, elements)
    return is_paired and _have_one_shape(op.operands) and 0 <= op.dimension < op.outputs[0].type.rank


def _selects(op: Op, shape: Sequence[int | None]) -> bool:
    """Whether it takes values, and perhaps their indices, to outputs of that shape."""
    values, best = op.inputs[0].type, op.outputs[0].type
    indices = {value.type.element for value in (*op.inputs[1:], *op.outputs[1:])}
    return (
        len(op.inputs) <= len(op.outputs) <= 2
        and 0 <= op.dimension < values.rank
        and best.admits(shape)
        and best.element is values.element
        and _compares(op, [values.element])
        and len(indices) <= 1
        and all(isinstance(element, IntegerType) for element in indices)
        and _have_one_shape(op.inputs)
        and _have_one_shape(op.outputs)
    )


@on_tensors
def _topk_obstacle(op: Op) -> bool:
    shape = [None if dim == op.dimension else size for dim, size in enumerate(op.inputs[0].type.shape)]
    return _selects(op, shape) and (len(op.outputs) == 2 or op.name.endswith("_v2"))


@on_tensors
def _arg_compare_obstacle(op: Op) -> bool:
    shape = [size for dim, size in enumerate(op.inputs[0].type.shape) if dim != op.dimension]
    return _selects(op, shape) and len(op.outputs) == 2 and (op.index_base is None or op.index_base.type is index)


def _upgrade_sort(op: Op, build: Builder) -> None:
    """Until 2026 the data to sort stood in outs."""
    op.set_groups(inputs=unsorted(op))
    without(is_stable=False)(op, build)


def _group_arg_compare(op: Op, build: Builder) -> None:
    if len(counts := op.attributes[SEGMENTS]) > 3:
        op.attributes[SEGMENTS] = (sum(counts[:-3]), 2, counts[-1])


_STABILITY = "&attrs{{ dimension($dimension:int)}}{{ is_stable($is_stable)}}"
declare("iree_linalg_ext.sort", _STABILITY, _sort_obstacle, None, BODY, _upgrade_sort)
declare("tm_tensor.sort", DIMENSION, _sort_obstacle, None, BODY)
for _name in TOPKS[:2]:
    declare(_name, DIMENSION, _topk_obstacle, 2, BODY)
declare(TOPKS[2], f"{DIMENSION}&flag(is_sorted, $is_sorted)", _topk_obstacle, 1, BODY)
define(
    ARG_COMPARE,
    DIMENSION + INS_OUTS + "{{ index_base(%index_base? : &type(index_base))}}" + BODY,
    regions=1,
    pure=True,
    upgrade=_group_arg_compare,
    display_only=_arg_compare_obstacle,
)
sizes.SIZE_RULES[ARG_COMPARE] = sizes.same_as("outputs")


def _comparator(build: Builder, operands: Sequence[Value], comes_first: ComesFirst) -> Block:
    block = Block(value.type.element for value in operands for _ in range(2))
    inner = build.inside(block)
    inner.op("iree_linalg_ext.yield", [comes_first(inner, block.arguments[::2], block.arguments[1::2])], [])
    return block


def topk(build: Builder, source: Value, outputs: Sequence[Value], dim: int, comes_first: ComesFirst) -> list[Value]:
    """The first elements and their positions, among those of the source and those that the outputs start with."""
    body, types = _comparator(build, [source], comes_first), [value.type for value in outputs]
    return build.op(TOPKS[0], [[source], outputs], types, [body], dimension=dim).results


def sort(build: Builder, operands: Sequence[Value], dim: int, comes_first: ComesFirst) -> list[Value]:
    """Sorts tensors of one shape together, stably."""
    block = _comparator(build, operands, comes_first)
    outputs = [tensor.empty_like(build, value) for value in operands]
    types = [value.type for value in outputs]
    return build.op(SORTS[0], [operands, outputs], types, [block], dimension=dim, is_stable=True).results
