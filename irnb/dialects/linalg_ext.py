"""The iree_linalg_ext dialect, and torch-mlir's tm_tensor, which has the same ops."""

from __future__ import annotations

from typing import NamedTuple

from irnb.dialects import reshapes, sizes, tensor
from irnb.dialects.directives import TERMINATOR
from irnb.dialects.linalg import INS_OUTS, tensor_outputs
from irnb.ir import Builder, DenseArray, IntegerType, Op, TensorType, Value, define, require, require_types
from irnb.ir.ops import SEGMENTS

SCATTERS = ("iree_linalg_ext.scatter", "tm_tensor.scatter")


class Scatter(NamedTuple):
    """A scatter's operands and how they line up.

    `updates` has `batch_rank` leading dims, shared with `indices`; its other dims are a slice that lines up with the
    last dims of `dest`. Each batch element's index vector gives the slice's offset in the dims of `dimension_map`.
    """

    updates: Value
    indices: Value
    dest: Value
    dimension_map: tuple[int, ...]
    batch_rank: int

    @staticmethod
    def of(op: Op) -> Scatter:
        (updates, indices), (dest,) = op.inputs, op.outputs
        depth, shape = len(op.dimension_map), indices.type.shape
        # With one index for each update, the last dim of `indices` may be left out.
        implicit = depth == 1 and (shape[-1:] != (1,) or updates.type.rank - len(shape) == dest.type.rank - 1)
        return Scatter(updates, indices, dest, tuple(op.dimension_map), len(shape) - (not implicit))

    @property
    def slice_rank(self) -> int:
        return self.updates.type.rank - self.batch_rank

    @property
    def has_index_dim(self) -> bool:
        return self.indices.type.rank > self.batch_rank


def _upgrade_scatter(op: Op, build: Builder) -> None:
    op.attributes.setdefault(SEGMENTS, (len(op.operands) - 1, 1))
    op.attributes.setdefault("unique_indices", True)
    op.attributes["dimension_map"] = DenseArray(
        op.attributes.get("dimension_map") or range(op.inputs[1].type.shape[-1])
    )
    if op.name != "tm_tensor.scatter":
        drop_indexed_unit_dims(op, build)


def drop_indexed_unit_dims(op: Op, build: Builder) -> None:
    """Before 2025 a slice also had the dims that the indices address; today's IREE rejects those."""
    scatter = Scatter.of(op)
    extra = scatter.slice_rank - (scatter.dest.type.rank - len(scatter.dimension_map))
    dims, type = range(scatter.batch_rank, scatter.batch_rank + extra), scatter.updates.type
    leading = sorted(scatter.dimension_map) == list(range(len(scatter.dimension_map)))
    if dims and leading and isinstance(type, TensorType) and all(type.shape[dim] == 1 for dim in dims):
        updates = tensor.collapse(build, scatter.updates, reshapes.unit_groups(type.shape, dims))
        op.set_groups(inputs=[updates, scatter.indices])


def _verify_scatter(op: Op) -> None:
    require(op, len(op.inputs) == 2 and len(op.outputs) == 1, "it takes updates and indices, and one output")
    updates, indices, dest, dims, batch_rank = scatter = Scatter.of(op)
    require(op, isinstance(indices.type.element, IntegerType), f"{indices} must hold integers, not {indices.type}")
    require(op, not scatter.has_index_dim or indices.type.shape[-1] == len(dims), f"each index needs {len(dims)} parts")
    valid = len(set(dims)) == len(dims) and all(0 <= dim < dest.type.rank for dim in dims)
    require(op, valid, f"its dimension_map does not fit {dest.type}")
    batch = updates.type.with_shape(updates.type.shape[:batch_rank])
    require(
        op, batch.admits(indices.type.shape[:batch_rank]), f"{updates} and {indices} disagree on their leading sizes"
    )
    fits = dest.type.rank - len(dims) <= scatter.slice_rank <= dest.type.rank
    pairs = zip(updates.type.shape[batch_rank:][::-1], dest.type.shape[::-1], strict=False)
    fits = fits and all(part is None or whole is None or part <= whole for part, whole in pairs)
    require(op, fits and updates.type.element is dest.type.element, f"slices of {updates.type} do not fit {dest.type}")
    require_types(op, op.results, tensor_outputs(op), "its output calls for")
    require_types(op, op.body.arguments, [dest.type.element] * 2, "its operands call for")
    require_types(op.body.terminator, op.body.terminator.operands, [dest.type.element], "the output calls for")


_TAIL = f"{{{{ unique_indices($unique_indices)}}}}{INS_OUTS} &region{{{{ -> &results}}}}"
for _name, _head in zip(
    SCATTERS, ("&attrs{{ dimension_map = $dimension_map:ints}}", "&properties(dimension_map)&attrs"), strict=True
):
    define(
        _name,
        _head + _TAIL,
        regions=1,
        pure=True,
        infer=tensor_outputs,
        upgrade=_upgrade_scatter,
        verify=_verify_scatter,
    )
    define(_name.replace("scatter", "yield"), TERMINATOR, results=0, terminator=True)
    sizes.SIZE_RULES[_name] = sizes.same_as("outputs")
