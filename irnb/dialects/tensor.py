"""The tensor dialect, and helpers that build its ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from irnb.dialects import sizes
from irnb.dialects.constraints import RESHAPING, are, same_element, same_shape, verifier
from irnb.dialects.directives import (
    CAST,
    OFFSETS,
    SIZES,
    STRIDES,
    YIELD,
    Size,
    check_mixed,
    mixed,
    read_sizes,
    split,
    upgrade_mixed,
)
from irnb.dialects.sizes import SIZE_RULES, SizeRule, as_shape, as_value, size_of
from irnb.dialects.spellings import become, gives
from irnb.ir import Block, Builder, Op, ScalarType, ShapedType, TensorType, Type, Value, define, require, require_types
from irnb.ir.types import Shape, index, static_product
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")
COLLAPSE = " %source $reassociation&attrs : &type(source) into &type(results)"
EXPAND = COLLAPSE.replace("&attrs", " output_shape &mixed(%output_shape*, $static_output_shape)&attrs")
Groups = Sequence[Sequence[int]]  # for each dim of the lower-rank side of a reshape, its dims on the other


def _value(name: str, *formats: str, sizes: SizeRule | None = None, **traits: Any) -> None:
    define(f"tensor.{name}", *formats, results=1, pure=True, **traits)
    if sizes:
        SIZE_RULES[f"tensor.{name}"] = sizes


def require_indices(op: Op, shaped: Value) -> None:
    require_types(op, op.indices, [index] * shaped.type.rank, f"an index into {shaped.type} needs")


def require_dynamic_sizes(op: Op) -> None:
    require_types(op, op.dynamic_sizes, [index] * len(op.type.dynamic_dims), f"the dynamic sizes of {op.type} need")


@directive("all_sizes")
class _AllSizes(Element):
    """The old `[%n, 4]`, which repeats the static sizes of the type."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        state.groups[self.name] = split(read_sizes(parser, "[]"))[1]


_value(
    "empty",
    "(%dynamic_sizes*)&attrs : &type(results)",
    " &all_sizes(%dynamic_sizes*)&attrs : &type(results)",
    formerly="linalg.init_tensor",
    upgrade=lambda op, build: op.attributes.pop("static_sizes", None),
    verify=require_dynamic_sizes,
    sizes=sizes.listed_in("dynamic_sizes"),
)


def fold_dim(op: Op) -> int | None:
    dim, type = op.dimension.constant, op.source.type
    return type.shape[dim] if isinstance(type, ShapedType) and dim is not None and 0 <= dim < type.rank else None


DIM: dict[str, Any] = {"infer": lambda op: [index], "fold": fold_dim, "name_hint": "dim"}
DIM["verify"] = verifier(are(index, "dimension results"))
_value("dim", "&attrs %source, %dimension : &type(source)", **DIM)


def _fold_extract(op: Op) -> Any:
    position, shape = tuple(value.constant for value in op.indices), op.source.type.shape
    if not all(i is not None and size is not None and 0 <= i < size for i, size in zip(position, shape, strict=True)):
        return None
    if (elements := op.source.defined_by("tensor.from_elements")) and len(shape) <= 1:
        return elements.operands[sum(position)]
    return op.source.dense.array[position] if op.source.dense else None


_value(
    "extract",
    " %source[%indices*]&attrs : &type(source)",
    infer=lambda op: [op.source.type.element],
    verify=lambda op: require_indices(op, op.source),
    fold=_fold_extract,
    name_hint="extracted",
)


def _verify_insert(op: Op) -> None:
    require_indices(op, op.dest)
    require_types(op, [op.scalar], [op.dest.type.element], f"{op.dest} holds")


_value(
    "insert",
    " %scalar into %dest[%indices*]&attrs : &type(dest)",
    infer=lambda op: [op.dest.type],
    verify=_verify_insert,
    sizes=sizes.same_as("dest"),
    name_hint="inserted",
)
_value(
    "from_elements",
    " %elements*&attrs : &type(results)",
    verify=lambda op: require_types(op, op.operands, [op.type.element] * op.type.size, f"{op.type} needs"),
    name_hint="from_elements",
)
_value(
    "splat",
    " %value{{[%dynamic_sizes*]}}&attrs : &type(results)",
    verify=verifier(require_dynamic_sizes, are(ScalarType, "value"), same_element("value results")),
    sizes=sizes.listed_in("dynamic_sizes"),
)


def _verify_cast(op: Op) -> None:
    source = op.source.type
    fits = isinstance(source, TensorType) and isinstance(op.type, TensorType) and source.element is op.type.element
    require(op, fits and source.admits(op.type.shape), f"it cannot cast {source} to {op.type}")


def _fold_identity(op: Op) -> Value | None:
    return op.source if op.source.type is op.type else None


_value(
    "cast",
    CAST,
    verify=_verify_cast,
    fold=_fold_identity,
    sizes=lambda op, build, result, dim: (op.source, dim) if isinstance(op.source.type, TensorType) else None,
    name_hint="cast",
)


def slice_of(op: Op) -> tuple[list[Size], list[Size], list[Size]]:
    """The offsets, sizes and strides of any op that has them."""
    return mixed(op, "offsets"), mixed(op, "sizes"), mixed(op, "strides")


def whole_slice(type: ShapedType, dynamic_sizes: Sequence[Value]) -> tuple[list[Size], list[Size], list[Size]]:
    """The offsets, sizes and strides that cover all of a value."""
    dynamic = iter(dynamic_sizes)
    return [0] * type.rank, [next(dynamic) if size is None else size for size in type.shape], [1] * type.rank


def kept_dims(sizes: Sequence[Size], shape: Shape) -> list[int] | None:
    """Which dims of a slice remain in a type that may drop those of size 1."""
    kept: list[int] = []
    for dim, size in enumerate(as_shape(sizes)):
        if len(kept) < len(shape) and shape[len(kept)] == size:
            kept.append(dim)
        elif size != 1:
            return None
    return kept if len(kept) == len(shape) else None


def verify_slice(op: Op, whole: ShapedType, part: ShapedType) -> None:
    check_mixed(op, whole.rank, "offsets", "sizes", "strides")
    fits = part.element is whole.element and kept_dims(mixed(op, "sizes"), part.shape) is not None
    require(op, fits, f"a slice of sizes {mixed(op, 'sizes')} from {whole} is not a {part}")
    require(op, all(size is None or size >= 0 for size in as_shape(mixed(op, "sizes"))), "it has a negative size")


def _overrun(op: Op, whole: ShapedType) -> str | None:
    """A slice that leaves its tensor was valid IR until 2025, so it is refused only when it is to be run."""
    for dim, (extent, offset, size, stride) in enumerate(zip(whole.shape, *map(as_shape, slice_of(op)), strict=True)):
        if size and extent is not None and offset is not None:
            last = offset + (size - 1) * (stride or 0)
            if not (0 <= offset < extent and 0 <= last < extent):
                return f"it runs from {offset} to {last} in dim {dim}, whose size is {extent}"
    return None


def slice_size(op: Op, build: Builder, result: int, dim: int) -> Size:
    extents = mixed(op, "sizes")
    return extents[(kept_dims(extents, op.type.shape) or [])[dim]]


def _is_whole(op: Op) -> bool:
    plain = set(op.static_offsets) <= {0} and set(op.static_strides) <= {1}
    return plain and op.source.type is op.type and op.type.size is not None


_INSERTION = f" %source into %dest{OFFSETS} {SIZES} {STRIDES}&attrs : &type(source) into &type(dest)"
define(
    "tensor.parallel_insert_slice",
    _INSERTION,
    formerly="scf.foreach_thread.parallel_insert_slice",
    results=0,
    upgrade=upgrade_mixed,
    verify=lambda op: verify_slice(op, op.dest.type, op.source.type),
)
_value(
    "extract_slice",
    f" %source{OFFSETS} {SIZES} {STRIDES}&attrs : &type(source) to &type(results)",
    verify=lambda op: verify_slice(op, op.source.type, op.type),
    upgrade=upgrade_mixed,
    display_only=lambda op: _overrun(op, op.source.type),
    fold=lambda op: op.source if _is_whole(op) else None,
    sizes=slice_size,
    name_hint="extracted_slice",
)
_value(
    "insert_slice",
    _INSERTION,
    upgrade=upgrade_mixed,
    display_only=lambda op: _overrun(op, op.dest.type),
    infer=lambda op: [op.dest.type],
    verify=lambda op: verify_slice(op, op.dest.type, op.source.type),
    fold=lambda op: op.source if _is_whole(op) else op.dest if op.source.type.size == 0 else None,
    sizes=sizes.same_as("dest"),
    name_hint="inserted_slice",
)


def verify_reshape(op: Op, small: ShapedType, large: ShapedType) -> None:
    groups, message = op.reassociation, f"{op.source.type} cannot become {op.type}"
    dims = [dim for group in groups for dim in group]
    covers = dims == list(range(large.rank)) if groups else set(large.shape) <= {1, None}
    require(op, covers and len(groups) == small.rank and all(groups), f"{message} with these groups of dims")
    merged = tuple(static_product([large.shape[dim] for dim in group]) for group in groups)
    require(op, small.admits(merged) and small.element is large.element, message)


def _dynamic_unit(op: Op, large: ShapedType) -> str | None:
    return f"it takes {large} to have one element" if not op.reassociation and large.size is None else None


def verify_expand(op: Op) -> None:
    verify_reshape(op, op.source.type, op.type)
    check_mixed(op, op.type.rank, "output_shape")
    require(op, op.type.admits(as_shape(mixed(op, "output_shape"))), f"its output_shape is not that of {op.type}")


def infer_output_shape(op: Op, build: Builder) -> None:
    """Before 2024 the sizes were implied, so each group could have only one dynamic dim."""
    if "static_output_shape" in op.attributes:
        return
    shape: list[Any] = list(op.type.shape)
    for source_dim, group in enumerate(op.reassociation):
        if dynamic := [dim for dim in group if shape[dim] is None]:
            require(op, len(dynamic) == 1, "it needs an output_shape, since it splits a dim into two dynamic ones")
            known = sizes.product(build, [shape[dim] for dim in group if dim not in dynamic])
            shape[dynamic[0]] = as_value(build, sizes.floor_divide(build, size_of(build, op.source, source_dim), known))
    op.attributes["static_output_shape"], values = split(shape)
    op.set_groups(output_shape=values)


def _before_expansion(value: Value, groups: Groups, type: Type) -> Value | None:
    """What collapsing these groups gives back, if that undoes the expansion that made the value."""
    expand = value.defined_by("tensor.expand_shape")
    return expand.source if expand and expand.source.type is type and expand.reassociation == groups else None


def _fold_collapse(op: Op) -> Any:
    return _before_expansion(op.operands[0], op.attributes["reassociation"], op.type) or _fold_reshape(op)


def _fold_reshape(op: Op) -> Any:
    source, type = op.operands[0], op.type
    if (dense := source.dense) and type.size == source.type.size:
        return dense.data if dense.is_splat else dense.data.reshape(type.shape)
    return source if source.type is type and (op.name in RESHAPES or type.size is not None) else None


_value(
    "collapse_shape",
    COLLAPSE,
    formerly="linalg.tensor_collapse_shape",
    verify=lambda op: verify_reshape(op, op.type, op.source.type),
    display_only=lambda op: _dynamic_unit(op, op.source.type),
    fold=_fold_collapse,
    sizes=lambda op, build, _, dim: sizes.product(build, [size_of(build, op.source, d) for d in op.reassociation[dim]]),
    name_hint="collapsed",
)
_value(
    "expand_shape",
    EXPAND,
    COLLAPSE,
    formerly="linalg.tensor_expand_shape",
    upgrade=infer_output_shape,
    verify=verify_expand,
    display_only=lambda op: _dynamic_unit(op, op.type),
    fold=_fold_reshape,
    sizes=lambda op, build, result, dim: mixed(op, "output_shape")[dim],
    name_hint="expanded",
)


def _listed_size(op: Op, build: Builder, result: int, dim: int) -> Size:
    size = build.value("tensor.extract", op.shape, [build.constant(dim)])
    return size if size.type is index else build.value("arith.index_cast", size, type=index)


_value(
    "reshape",
    " %source(%shape)&attrs : &signature",
    verify=verifier(are(TensorType, "source shape results"), *RESHAPING),
    fold=_fold_reshape,
    sizes=_listed_size,
    name_hint="reshape",
)


def _verify_concat(op: Op) -> None:
    require(op, op.inputs and 0 <= op.dim < op.type.rank, f"{op.type} has no dim {op.dim}")
    others = op.type.with_shape([None if dim == op.dim else size for dim, size in enumerate(op.type.shape)])
    for value in op.inputs:
        fits = value.type.element is op.type.element and others.admits(value.type.shape)
        require(op, fits, f"{value}, a {value.type}, is not a piece of {op.type}")
    lengths = [value.type.shape[op.dim] for value in op.inputs]
    fits = None in lengths or op.type.shape[op.dim] in (None, sum(lengths))
    require(op, fits, f"its pieces do not add up to {op.type}")


def _concat_size(op: Op, build: Builder, result: int, dim: int) -> Size | tuple[Value, int]:
    if dim != op.dim:
        return op.inputs[0], dim
    return sizes.total(build, [size_of(build, value, dim) for value in op.inputs])


_value(
    "concat",
    " dim($dim:int) %inputs*&attrs : &signature",
    verify=_verify_concat,
    fold=lambda op: op.inputs[0] if [value.type for value in op.inputs] == [op.type] else None,
    sizes=_concat_size,
    name_hint="concat",
)


def _upgrade_pad(op: Op, build: Builder) -> None:
    upgrade_mixed(op, build)
    if op.body.terminator.name == "linalg.yield":
        become(op.body.terminator, "tensor.yield")


def _verify_pad(op: Op) -> None:
    check_mixed(op, op.type.rank, "low", "high")
    parts = zip(op.source.type.shape, as_shape(mixed(op, "low")), as_shape(mixed(op, "high")), strict=True)
    padded = [None if None in part else sum(filter(None, part)) for part in parts]
    fits = op.type.admits(padded) and op.type.element is op.source.type.element
    require(op, fits, f"padding {op.source.type} this way does not give {op.type}")
    _verify_generator(op)


def _verify_generator(op: Op) -> None:
    require_types(op, op.body.arguments, [index] * op.type.rank, f"an index into {op.type} needs")
    require_types(op.body.terminator, op.body.terminator.operands, [op.type.element], f"{op.type} holds")


def _padded_size(op: Op, build: Builder, result: int, dim: int) -> Size:
    padding = sizes.add(build, mixed(op, "low")[dim], mixed(op, "high")[dim])
    return sizes.add(build, size_of(build, op.source, dim), padding)


_value(
    "pad",
    " %source&flag(nofold, $nofold) low&mixed(%low*, $static_low) high&mixed(%high*, $static_high) &region&attrs"
    " : &type(source) to &type(results)",
    formerly="linalg.pad_tensor",
    regions=1,
    upgrade=_upgrade_pad,
    verify=_verify_pad,
    fold=lambda op: _fold_identity(op) if not any(op.static_low + op.static_high) else None,
    sizes=_padded_size,
    name_hint="padded",
)
_value(
    "generate",
    "{{ %dynamic_sizes*}} &region&attrs : &type(results)",
    regions=1,
    verify=verifier(require_dynamic_sizes, _verify_generator),
    sizes=sizes.listed_in("dynamic_sizes"),
    name_hint="generated",
)
define("tensor.yield", YIELD, results=0, terminator=True)
_value(
    "bitcast",
    CAST,
    verify=verifier(are(TensorType, "source results"), same_shape("source results")),
    sizes=sizes.same_as("source"),
)
_value("rank", " %source&attrs : &type(source)", infer=gives(index))


def empty(build: Builder, shape: Sequence[Size], element: Type) -> Value:
    return build.value("tensor.empty", split(shape)[1], type=TensorType(as_shape(shape), element))


def empty_like(build: Builder, value: Value, element: Type | None = None) -> Value:
    type = value.type.with_element(element or value.type.element)
    return build.value("tensor.empty", sizes.dynamic_sizes_of(build, value), type=type)


def cast(build: Builder, value: Value, type: Type) -> Value:
    return value if value.type is type else build.value("tensor.cast", value, type=type)


def slice_op(
    build: Builder, name: str, leading: Sequence[Any], types: Sequence[Type] | None, *parts: Sequence[Size]
) -> Op:
    """Any op whose last operands are offsets, sizes and strides: the `parts`."""
    static, dynamic = zip(*map(split, parts), strict=True)
    attributes = dict(zip(("static_offsets", "static_sizes", "static_strides"), static, strict=True))
    return build.op(name, [*leading, *dynamic], types, **attributes)


def extract_slice(
    build: Builder,
    source: Value,
    offsets: Sequence[Size],
    extents: Sequence[Size],
    strides: Sequence[Size] | None = None,
    kept: Sequence[int] | None = None,
) -> Value:
    """`kept` lists the dims that remain, if some of size 1 are dropped."""
    type = source.type.with_shape(as_shape(extents if kept is None else [extents[dim] for dim in kept]))
    op = slice_op(build, "tensor.extract_slice", [source], [type], offsets, extents, strides or [1] * len(offsets))
    return build.folded(op)


def insert_slice(
    build: Builder,
    source: Value,
    dest: Value,
    offsets: Sequence[Size],
    extents: Sequence[Size],
    strides: Sequence[Size] | None = None,
) -> Value:
    op = slice_op(build, "tensor.insert_slice", [source, dest], None, offsets, extents, strides or [1] * len(offsets))
    return build.folded(op)


def collapse(build: Builder, source: Value, groups: Groups) -> Value:
    reassociation = tuple(map(tuple, groups))
    type = _collapsed(source.type, reassociation)
    if type is source.type:
        return source
    if (original := _before_expansion(source, reassociation, type)) is not None:
        return original
    if type.size is not None and (empty := source.defined_by("tensor.empty")):
        return _empty_beside(build, empty, type)
    return build.value("tensor.collapse_shape", source, type=type, reassociation=reassociation)


@lru_cache(maxsize=4096)
def _collapsed(type: ShapedType, groups: Groups) -> ShapedType:
    return type.with_shape([static_product([type.shape[dim] for dim in group]) for group in groups])


def _empty_beside(build: Builder, empty: Op, type: ShapedType) -> Value:
    """It stands just before the other, so that the many ops that share that one come to share this one too."""
    if empty.previous and empty.previous.name == "tensor.empty" and empty.previous.type is type:
        return empty.previous.result
    build.created.append(new := Builder.before(empty).op("tensor.empty", [()], [type]))
    return new.result


def expand(build: Builder, source: Value, groups: Groups, shape: Sequence[Size]) -> Value:
    """The result's type is `shape`, so a cast comes first if that says more or less than the source's type."""
    type, reassociation = source.type.with_shape(as_shape(shape)), tuple(map(tuple, groups))
    source = cast(build, source, _collapsed(type, reassociation))
    if type is source.type:
        return source
    if type.size is not None and (empty := source.defined_by("tensor.empty")):
        return _empty_beside(build, empty, type)
    static, dynamic = split(shape)
    return build.value(
        "tensor.expand_shape", source, dynamic, type=type, reassociation=reassociation, static_output_shape=static
    )


def concat(build: Builder, pieces: Sequence[Value], dim: int) -> Value:
    columns = list(zip(*(piece.type.shape for piece in pieces), strict=True))
    shape = [next((size for size in column if size is not None), None) for column in columns]
    shape[dim] = None if None in columns[dim] else sum(columns[dim])
    return build.value("tensor.concat", pieces, type=pieces[0].type.with_shape(shape), dim=dim)


def pad(build: Builder, source: Value, low: Sequence[Size], high: Sequence[Size], padding: Value) -> Value:
    parts = zip(source.type.shape, as_shape(low), as_shape(high), strict=True)
    type = source.type.with_shape([None if None in part else sum(filter(None, part)) for part in parts])
    body, (static_low, lows), (static_high, highs) = Block([index] * type.rank), split(low), split(high)
    build.inside(body).op("tensor.yield", [padding], [])
    return build.folded(
        build.op("tensor.pad", [source, lows, highs], [type], [body], static_low=static_low, static_high=static_high)
    )


def uniform_padding(op: Op) -> Value | None:
    """The value that a `tensor.pad` puts all around its source, unless its body computes one."""
    (value,) = op.body.terminator.operands
    return value if op.body.first is op.body.last and value.owner is not op.body else None
