"""The iree_linalg_ext dialect, and torch-mlir's tm_tensor, which has the same ops.

Attention, orderings, indexing and layouts have files of their own.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from irnb.dialects import reshapes, sizes, tensor
from irnb.dialects.directives import TERMINATOR, read_sizes, split
from irnb.dialects.linalg import INS_OUTS, tensor_outputs
from irnb.dialects.spellings import Upgrade, removed, shown
from irnb.ir import (
    DYNAMIC,
    Builder,
    DenseArray,
    FloatType,
    IntegerType,
    MemRefType,
    Op,
    TensorType,
    Value,
    define,
    require,
    require_types,
)
from irnb.ir.ops import MALFORMED, SEGMENTS
from irnb.ir.types import index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

_RESULTS = "{{ -> &type(results)}}"
SCATTERS = ("iree_linalg_ext.scatter", "tm_tensor.scatter")
SCANS = ("iree_linalg_ext.scan", "tm_tensor.scan")
# The ops whose region is a scalar body that a kernel runs.
_NAMES = "sort topk topk_v2 arg_compare gather attention online_attention map_load map_store"
WITH_BODIES = (*SCATTERS, *SCANS, "tm_tensor.sort", "tm_tensor.topk", *map("iree_linalg_ext.".__add__, _NAMES.split()))

Obstacle = Callable[[Op], str | None]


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
        return Scatter.between(op.inputs[0], op.inputs[1], op.outputs[0], tuple(op.dimension_map))

    @staticmethod
    def between(updates: Value, indices: Value, dest: Value, dims: tuple[int, ...]) -> Scatter:
        shape = indices.type.shape
        # With one index for each update, the last dim of `indices` may be left out.
        implicit = len(dims) == 1 and (shape[-1:] != (1,) or updates.type.rank - len(shape) == dest.type.rank - 1)
        return Scatter(updates, indices, dest, dims, len(shape) - (not implicit))

    @property
    def slice_rank(self) -> int:
        return self.updates.type.rank - self.batch_rank

    @property
    def has_index_dim(self) -> bool:
        return self.indices.type.rank > self.batch_rank


def _upgrade_scatter(op: Op, build: Builder) -> None:
    if len(op.attributes.get(SEGMENTS, ())) != 2:
        op.attributes[SEGMENTS] = (len(op.operands) - 1, 1)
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
        op.set_groups(inputs=[updates, *op.inputs[1:]])


def _verify_scatter(op: Op) -> None:
    require(
        op,
        len(op.inputs) in (2, 3) and len(op.outputs) == 1,
        "it takes updates, indices, a mask if any, and one output",
    )
    updates, indices, dest, dims, batch_rank = scatter = Scatter.of(op)
    require(op, isinstance(indices.type.element, IntegerType), f"{indices} must hold integers, not {indices.type}")
    require(op, not scatter.has_index_dim or indices.type.shape[-1] == len(dims), f"each index needs {len(dims)} parts")
    valid = len(set(dims)) == len(dims) and all(0 <= dim < dest.type.rank for dim in dims)
    require(op, valid, f"its dimension_map does not fit {dest.type}")
    require(op, 0 <= batch_rank <= updates.type.rank, f"{indices} has more dims than {updates} allows")
    batch = updates.type.with_shape(updates.type.shape[:batch_rank])
    require(
        op, batch.admits(indices.type.shape[:batch_rank]), f"{updates} and {indices} disagree on their leading sizes"
    )
    for mask in op.inputs[2:]:
        fits = batch.admits(mask.type.shape) and isinstance(mask.type.element, IntegerType)
        require(op, fits, f"{mask} must hold an integer for each update")
    fits = dest.type.rank - len(dims) <= scatter.slice_rank <= dest.type.rank
    pairs = zip(updates.type.shape[batch_rank:][::-1], dest.type.shape[::-1], strict=False)
    fits = fits and all(part is None or whole is None or part <= whole for part, whole in pairs)
    require(op, fits and updates.type.element is dest.type.element, f"slices of {updates.type} do not fit {dest.type}")
    require_types(op, op.results, tensor_outputs(op), "its output calls for")
    require_types(op, op.body.arguments, [dest.type.element] * 2, "its operands call for")
    require_types(op.body.terminator, op.body.terminator.operands, [dest.type.element], "the output calls for")


_TAIL = f"{{{{ unique_indices($unique_indices)}}}}{INS_OUTS} &region{{{{ -> &results}}}}"
for _name, _head in zip(
    SCATTERS, ("&attrs{{ dimension_map = $dimension_map:ints}}", "&inherent(dimension_map)&attrs"), strict=True
):
    define(
        _name,
        _head + _TAIL,
        regions=1,
        pure=True,
        infer=tensor_outputs,
        upgrade=_upgrade_scatter,
        verify=_verify_scatter,
        display_only=lambda op: len(op.inputs) > 2 and not op.results and "it has a mask and works on memrefs",
    )
    define(_name.replace("scatter", "yield"), TERMINATOR, results=0, terminator=True)
    sizes.SIZE_RULES[_name] = sizes.same_as("outputs")


def _grouped(outputs: int | None = None, then: Upgrade | None = None) -> Upgrade:
    """The generic form of some ops has other operand groups than ins and outs, or gives no sizes."""

    def upgrade(op: Op, build: Builder) -> None:
        if len(op.attributes.get(SEGMENTS, ())) != 2:
            count = len(op.results) or outputs or len(op.operands) // 2
            op.attributes[SEGMENTS] = (len(op.operands) - count, count)
        if then:
            then(op, build)

    return upgrade


def _shown(name: str, head: str, outputs: int | None = 1, tail: str = _RESULTS, then: Upgrade | None = None) -> None:
    """Declares an op that has ins and outs. `outputs` is how many of those it has on memrefs."""
    regions = None if "&regions" in tail else int("&region" in tail)
    shown(name, f"{head}{INS_OUTS}{tail}", regions=regions, upgrade=_grouped(outputs, then))


def declare(
    name: str, head: str, obstacle: Obstacle, outputs: int | None = 1, tail: str = _RESULTS, then: Upgrade | None = None
) -> None:
    """As `_shown`, for an op that runs unless it has an obstacle. Its results have the sizes of its outputs."""
    regions, upgrade = None if "&regions" in tail else int("&region" in tail), _grouped(outputs, then)
    define(name, f"{head}{INS_OUTS}{tail}", regions=regions, pure=True, upgrade=upgrade, display_only=obstacle)
    sizes.SIZE_RULES[name] = sizes.same_as("outputs")


def on_tensors(fits: Callable[[Op], bool]) -> Obstacle:
    """The obstacle of an op that runs on tensors, if its types and attributes fit each other."""

    def obstacle(op: Op) -> str | None:
        if not op.results or any(isinstance(value.type, MemRefType) for value in op.operands):
            return "it works on memrefs"
        with suppress(*MALFORMED):
            outputs = op.outputs if "outputs" in op.definition.groups else [op.dest]
            if [value.type for value in outputs] == [value.type for value in op.results] and fits(op):
                return None
        return "its types disagree"

    return obstacle


@on_tensors
def _scan_obstacle(op: Op) -> bool:
    """A scan gives its running values and the last of them. One that is not inclusive starts from its second output."""
    (source,), (running, last) = ([value.type for value in group] for group in (op.inputs, op.outputs))
    others = [size for dim, size in enumerate(source.shape) if dim != op.dimension]
    fits = len(others) < source.rank and running.admits(source.shape) and last.admits(others)
    scalars = [value.type for value in (*op.body.arguments, *op.body.terminator.operands)]
    return fits and len(scalars) == 3 and {running.element, last.element, *scalars} == {source.element}


DIMENSION, BODY = "&attrs dimension($dimension:int)", f" &region{_RESULTS}"
ANY_BODY, _COLON = "{{ &regions}}" + _RESULTS, "{{ : &type(results)}}"
for _name in SCANS:
    declare(_name, f"{DIMENSION} inclusive($inclusive)", _scan_obstacle, 2, BODY)


@on_tensors
def _fft_obstacle(op: Op) -> bool:
    """One stage of butterflies along the last dim. It takes the stage's number, and perhaps its twiddle factors."""
    (stage, *factors), (real, imaginary) = op.inputs, (value.type for value in op.outputs)
    is_complex = real is imaginary and real.rank > 0 and isinstance(real.element, FloatType) and len(factors) in (0, 2)
    return (
        is_complex and stage.type is index and all((x.type.rank, x.type.element) == (1, real.element) for x in factors)
    )


@on_tensors
def _custom_obstacle(op: Op) -> bool:
    """Its body works on any tile of its operands, and so on the whole of them."""
    pairs = zip((*op.operands, *op.results), (*op.body.arguments, *op.body.terminator.operands), strict=True)
    return all(a.type is b.type or (a.type.element is b.type.element and a.type.admits(b.type.shape)) for a, b in pairs)


declare("iree_linalg_ext.fft", "&attrs", _fft_obstacle, 2, _COLON)
_shown("iree_linalg_ext.reverse", "&attrs dimensions($dimensions)", 1, _COLON)
_LOOPS = " {indexing_maps = $indexing_maps, iterator_types = $iterator_types"
declare("iree_linalg_ext.custom_op", _LOOPS + "}&attrs(attributes)", _custom_obstacle, 1, BODY)
_shown(
    "iree_linalg_ext.exp_reduction",
    _LOOPS + ", exp_reduced_operands = $exp_reduced_operands:ints}&attrs",
    1,
    BODY,
)
for _name in ("quantize_affine", "dequantize_affine"):
    _shown(
        f"iree_linalg_ext.{_name}",
        "&inherent(indexing_maps|quant_min|quant_max|input_unsigned|storage_unsigned|zp_unsigned)&attrs",
    )
_shown("iree_linalg_ext.argmax", DIMENSION, 2, _COLON)
for _name in ("set_encoding", "unset_encoding"):
    shown(f"iree_linalg_ext.{_name}", "&attrs %source : &type(source) -> &type(results)")


@directive("nested_sizes")
class _NestedSizes(Element):
    """`[[2], [%n, 3]]`."""

    name: str
    static: str

    def parse(self, parser: Parser, state: State) -> None:
        lists = [split(sizes) for sizes in parser.bracketed("[]", lambda: read_sizes(parser, "[]"))]
        state.attributes[self.static] = tuple(static for static, _ in lists)
        state.groups[self.name] = [value for _, values in lists for value in values]

    def print(self, printer: Printer, op: Op) -> str:
        values = iter(op.group(self.name))
        return str(
            [[next(values) if size == DYNAMIC else size for size in sizes] for sizes in op.attributes[self.static]]
        )


def _lists(*names: str) -> str:
    return "".join(f"{{{{ {name} = ${name}:ints}}}}" for name in names)


def _sizes(*names: str) -> str:
    return "".join(f"{{{{ {name} = &mixed(%{name}*, $static_{name})}}}}" for name in names)


_WINDOW = "&attrs" + _lists("strides", "dilations") + " kernel_size = &mixed(%kernel_size*, $static_kernel_size)"
_POSITIONS = "".join(f" {name}_pos = ${name}_pos:ints" for name in ("batch", "m", "k")) + _lists(
    "input_k_perm", "output_perm"
)
_PADDINGS = ("input_pad_low", "input_pad_high", "output_pad_low", "output_pad_high")
_IN_OUT = " ins(%input : &type(input)) outs(%output : &type(output))" + _RESULTS
shown(
    "iree_linalg_ext.im2col",
    f"{_WINDOW} offsets = &mixed(%offsets*, $static_offsets)"
    f" output_sizes = &nested_sizes(%output_sizes*, $static_output_sizes){_POSITIONS}{_sizes(*_PADDINGS)}"
    "{{ pad_value(%pad_value? : &type(pad_value))}}" + _IN_OUT,
    operands=f"%input %output %kernel_size* %offsets* %output_sizes* %{'* %'.join(_PADDINGS)}* %pad_value?",
)
removed(
    "iree_linalg_ext.im2col",
    _WINDOW
    + "".join(
        f" {d}_offset = &mixed(%{d}_offset*, $static_{d}_offset){{{{ * &mixed(%{d}_strides*, $static_{d}_strides)}}}}"
        for d in "mk"
    )
    + _POSITIONS
    + _IN_OUT,
)
