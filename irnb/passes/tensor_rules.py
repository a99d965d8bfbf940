"""Canonicalization rules for the tensor dialect: resolve sizes, make them static, and merge reshapes."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects import reshapes, sizes, tensor
from irnb.dialects.directives import Size, mixed
from irnb.dialects.sizes import SIZE_RULES, as_value, size_of, sizes_of, static
from irnb.dialects.tensor import RESHAPES
from irnb.ir import Builder, Op, TensorType, Value
from irnb.rewrite import Patterns

patterns = Patterns()


def more_static(value: Value) -> Value:
    """What the value was before a cast that only forgot sizes."""
    cast = value.defined_by("tensor.cast")
    if not cast or not isinstance(cast.type, TensorType) or not isinstance(cast.source.type, TensorType):
        return value
    return cast.source if set(cast.source.type.dynamic_dims) <= set(cast.type.dynamic_dims) else value


def _statics(values: Sequence[Size]) -> list[Size]:
    """Negative constants stay values: no type may hold one, and a check reports it."""
    return [size if isinstance(size := static(value), int) and size >= 0 else value for value in values]


@patterns.on("tensor.dim", "memref.dim")
def resolve_size(op: Op, build: Builder) -> Value | None:
    """A size comes from whatever defined it, so that equal sizes become one value."""
    dim, producer = op.dimension.constant, op.source.op
    if (
        dim is None
        or not producer
        or producer.name not in SIZE_RULES
        or not 0 <= dim < getattr(op.source.type, "rank", 0)
    ):
        return None
    size = as_value(build, size_of(build, op.source, dim))
    return None if size.op and size.op.operands[:1] == (op.source,) else size


@patterns.on("tensor.cast")
def merge_casts(op: Op, build: Builder) -> Value | None:
    """A cast of a cast needs only the outer type."""
    inner = op.source.defined_by("tensor.cast")
    if inner and isinstance(op.type, TensorType) and op.type.admits(getattr(inner.source.type, "shape", ())):
        return tensor.cast(build, inner.source, op.type)
    return None


@patterns.on("tensor.empty")
def make_empty_static(op: Op, build: Builder) -> Value | None:
    if not op.operands or _statics(op.operands) == list(op.operands):
        return None
    return tensor.cast(build, tensor.empty(build, _statics(sizes_of(build, op.result)), op.type.element), op.type)


@patterns.on("tensor.extract_slice", *RESHAPES)
def view_of_empty(op: Op, build: Builder) -> Value | None:
    return tensor.empty_like(build, op.result) if op.source.defined_by("tensor.empty") else None


@patterns.on("tensor.cast")
def refine_empty(op: Op, build: Builder) -> Value | None:
    if op.source.defined_by("tensor.empty") and more_static(op.result) is op.result:
        return tensor.empty_like(build, op.result)
    return None


@patterns.on("tensor.extract_slice", "tensor.insert_slice")
def make_slice_static(op: Op, build: Builder) -> Value | None:
    is_insert = op.name == "tensor.insert_slice"
    whole = op.dest if is_insert else op.source
    if len(op.operands) == 1 + is_insert and more_static(whole) is whole:
        return None
    old = tensor.slice_of(op)
    offsets, extents, strides = new = tuple(map(_statics, old))
    if new == old and more_static(whole) is whole:
        return None
    kept = tensor.kept_dims(old[1], (op.source if is_insert else op.result).type.shape) or []
    if not is_insert:
        return tensor.cast(
            build, tensor.extract_slice(build, more_static(whole), offsets, extents, strides, kept), op.type
        )
    source = tensor.cast(build, op.source, op.source.type.with_shape(sizes.as_shape(extents[dim] for dim in kept)))
    return tensor.cast(
        build, tensor.insert_slice(build, source, more_static(whole), offsets, extents, strides), op.type
    )


@patterns.on("tensor.extract_slice")
def slice_of_splat(op: Op, build: Builder) -> Value | None:
    dense = op.source.dense
    return build.constant(dense.data, op.type) if dense and dense.is_splat and op.type.size is not None else None


@patterns.on("tensor.collapse_shape")
def make_collapse_static(op: Op, build: Builder) -> Value | None:
    if (source := more_static(op.source)) is op.source:
        return None
    return tensor.cast(build, tensor.collapse(build, source, op.reassociation), op.type)


@patterns.on("tensor.expand_shape")
def make_expansion_static(op: Op, build: Builder) -> Value | None:
    if len(op.operands) == 1 or (shape := _statics(mixed(op, "output_shape"))) == mixed(op, "output_shape"):
        return None
    return tensor.cast(build, tensor.expand(build, op.source, op.reassociation, shape), op.type)


@patterns.on(*RESHAPES)
def merge_reshapes(op: Op, build: Builder) -> Value | None:
    """Any run of reshapes is at most a collapse and then an expansion."""
    if not (inner := op.source.defined_by(*RESHAPES)):
        return None
    expands, shape = op.name == "tensor.expand_shape", sizes_of(build, op.result)
    if inner.name == op.name:
        coarse, fine = (inner, op) if expands else (op, inner)
        groups = [[dim for middle in group for dim in fine.reassociation[middle]] for group in coarse.reassociation]
        merged = (
            tensor.expand(build, inner.source, groups, shape)
            if expands
            else tensor.collapse(build, inner.source, groups)
        )
    elif inner.reassociation == op.reassociation and not expands:
        merged = inner.source
    else:
        before = sizes_of(build, inner.source)
        is_finer = len(reshapes.common_groups(before, shape)) > len(op.reassociation)
        if expands and not is_finer:
            return None
        merged = reshapes.reshape(build, inner.source, shape)
    return tensor.cast(build, merged, op.type)


@patterns.on("tensor.pad")
def merge_pads(op: Op, build: Builder) -> Value | None:
    """A kernel that reads through a pad tests each border, so equal paddings are better as one."""
    inner, padding = op.source.defined_by("tensor.pad"), tensor.uniform_padding(op)
    if not inner or not padding or padding is not tensor.uniform_padding(inner):
        return None
    if "nofold" in op.attributes or "nofold" in inner.attributes:
        return None
    low, high = (
        [sizes.add(build, *pair) for pair in zip(mixed(inner, side), mixed(op, side), strict=True)]
        for side in ("low", "high")
    )
    return tensor.cast(build, tensor.pad(build, inner.source, low, high, padding), op.type)


@patterns.on("tensor.insert_slice")
def insert_without_unit_dims(op: Op, build: Builder) -> Value | None:
    """An insertion can add unit dims itself, which leaves it next to the op that computes its source."""
    expand = op.source.defined_by("tensor.expand_shape")
    if expand and tensor.kept_dims(mixed(op, "sizes"), expand.source.type.shape) is not None:
        return tensor.insert_slice(build, expand.source, op.dest, *tensor.slice_of(op))
    return None
