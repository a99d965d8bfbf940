"""Ops that read or write elements at computed positions, beside IREE's scatter."""

from __future__ import annotations

from typing import NamedTuple

from irnb.dialects import sizes
from irnb.dialects.linalg_ext import ANY_BODY, Scatter, declare, on_tensors
from irnb.ir import IntegerType, Op, TensorType, Value, define
from irnb.ir.types import i1, index

GATHERS = ("iree_linalg_ext.gather", "tensor.gather")
MAP_LOAD, MAP_STORE = "iree_linalg_ext.map_load", "iree_linalg_ext.map_store"


class Lookup(NamedTuple):
    """How each element of `part`, which has one slice for each index vector, finds its place in `whole`.

    The first `batch_rank` dims of `part` choose the index vector, whose entries are offsets along `offset_dims` of
    `whole`. Its other dims run along `slice_dims`. A `mask` switches index vectors off.
    """

    part: Value
    whole: Value
    indices: Value
    mask: Value | None
    offset_dims: tuple[int, ...]
    slice_dims: tuple[int, ...]
    batch_rank: int

    @staticmethod
    def of(op: Op) -> Lookup:
        if op.name.startswith("tensor."):
            part, whole = (op.result, op.source) if op.name in GATHERS else (op.source, op.dest)
            dims, batch_rank = (
                tuple(op.gather_dims if op.name in GATHERS else op.scatter_dims),
                op.indices.type.rank - 1,
            )
            keeps_units = part.type.rank - batch_rank == whole.type.rank
            sliced = tuple(dim for dim in range(whole.type.rank) if keeps_units or dim not in dims)
            return Lookup(part, whole, op.indices, None, dims, sliced, batch_rank)
        (first, indices, *mask), (output,) = op.inputs, op.outputs
        part, whole = (output, first) if op.name in GATHERS else (first, output)
        layout = Scatter.between(part, indices, whole, tuple(op.dimension_map))
        sliced = tuple(range(whole.type.rank - layout.slice_rank, whole.type.rank))
        return Lookup(part, whole, indices, next(iter(mask), None), layout.dimension_map, sliced, layout.batch_rank)

    @property
    def fits(self) -> bool:
        indices, rank, dims = self.indices.type, self.batch_rank, self.offset_dims
        batch = self.part.type.with_shape(self.part.type.shape[:rank])
        return (
            self.part.type.element is self.whole.type.element
            and self.part.type.rank == rank + len(self.slice_dims)
            and {*dims, *self.slice_dims} == set(range(self.whole.type.rank))
            and len(set(dims)) == len(dims)
            and (indices.shape[rank:] or (1,)) == (len(dims),)
            and batch.admits(indices.shape[:rank])
            and (
                self.mask is None
                or (batch.admits(self.mask.type.shape) and isinstance(self.mask.type.element, IntegerType))
            )
            and isinstance(indices.element, IntegerType)
        )


@on_tensors
def _gather_obstacle(op: Op) -> bool:
    """Until mid-2025 it had a body, which took the gathered element and the output's."""
    blocks = [block for region in op.regions for block in region.blocks]
    return Lookup.of(op).fits and all(block.terminator.operands == (block.arguments[0],) for block in blocks)


def _lookup_obstacle(op: Op) -> str | None:
    is_ranked = all(isinstance(value.type, TensorType) for value in (*op.operands, op.result))
    fits = is_ranked and op.indices.type.rank and Lookup.of(op).fits
    return None if fits and (op.name in GATHERS or op.type is op.dest.type) else "its types disagree"


def _gathered_size(op: Op, build: object, result: int, dim: int) -> int | tuple[Value, int]:
    lookup = Lookup.of(op)
    if dim < lookup.batch_rank:
        return op.indices, dim
    return 1 if (along := lookup.slice_dims[dim - lookup.batch_rank]) in lookup.offset_dims else (op.source, along)


@on_tensors
def _map_obstacle(op: Op) -> bool:
    """The body takes a position in one tensor to one in the other, and gives a padding value or a mask."""
    source, dest = op.source.type, op.dest.type
    own, other, last = (dest, source, dest.element) if op.name == MAP_LOAD else (source, dest, i1)
    taken, given = ([value.type for value in values] for values in (op.body.arguments, op.body.terminator.operands))
    is_ranked = isinstance(source, TensorType) and source.element is dest.element
    return is_ranked and taken == [index] * own.rank and given == [index] * other.rank + [last]


declare(GATHERS[0], "&attrs dimension_map = $dimension_map:ints", _gather_obstacle, 1, ANY_BODY)
_UNIQUE = "&flag(unique, $unique)&attrs : &signature"
for _name, _head in (("gather", " %source[%indices]"), ("scatter", " %source into %dest[%indices]")):
    _dims = f" {_name}_dims(${_name}_dims:ints)"
    define(f"tensor.{_name}", _head + _dims + _UNIQUE, results=1, pure=True, display_only=_lookup_obstacle)
for _name, _former in ((MAP_LOAD, "map_gather"), (MAP_STORE, "map_scatter")):
    define(
        _name,
        "&attrs %source into %dest &region : &type(source) into &type(dest){{ -> &type(results)}}",
        formerly=f"iree_linalg_ext.{_former}",
        regions=1,
        pure=True,
        display_only=_map_obstacle,
    )
sizes.SIZE_RULES |= dict.fromkeys([MAP_LOAD, MAP_STORE, "tensor.scatter"], sizes.same_as("dest"))
sizes.SIZE_RULES["tensor.gather"] = _gathered_size
