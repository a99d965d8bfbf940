"""The memref dialect."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from irnb.dialects import sizes, tensor
from irnb.dialects.affine import ATOMIC_KINDS, PREFETCH, require_combiner
from irnb.dialects.constraints import RESHAPING, are, hold, one_per_dynamic_dim, same_element, same_shape, verifier
from irnb.dialects.directives import (
    CAST,
    OFFSETS,
    SIZES,
    STRIDES,
    TERMINATOR,
    Size,
    attribute_in,
    check_mixed,
    enum,
    mixed,
    split,
    upgrade_mixed,
)
from irnb.dialects.sizes import SIZE_RULES, as_shape
from irnb.dialects.spellings import gives, shown, type_of_group, without
from irnb.ir import (
    UNIT,
    Builder,
    MemRefType,
    Op,
    ScalarType,
    TensorType,
    Type,
    Value,
    define,
    require,
    require_types,
    type_of,
)
from irnb.ir.ops import SEGMENTS
from irnb.ir.types import i8, index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

ALIGNMENT = "{{ alignment = $alignment:index}}"
_HINTS = "{{ alignment($alignment:index)}}{{ nontemporal($nontemporal)}}{{ invariant($invariant)}}&attrs : &type(base)"
_NO_HINTS = without(nontemporal=False, invariant=False)
_LAYOUT = re.compile(r"\s*(strided|affine_map|offset|#\w+\s*(,|$))")
# Ops whose result is part or all of the memory of their source.
_VIEWS = "cast collapse_shape expand_shape memory_space_cast reinterpret_cast subview transpose view"
VIEWS = tuple(f"memref.{name}" for name in _VIEWS.split())
ALLOCATIONS = ("memref.alloc", "memref.alloca")
ATOMICS = ("memref.atomic_rmw", "memref.generic_atomic_rmw")


def _verify_access(op: Op) -> None:
    require(op, isinstance(op.base.type, MemRefType), f"{op.base} must be a memref, not {op.base.type}")
    tensor.require_indices(op, op.base)
    require_types(op, op.results or [op.value], [op.base.type.element], f"{op.base} holds")


_RESULT = are(MemRefType, "results")
_MEMREFS = are(MemRefType, "source results")
for _name in ("alloc", "alloca"):
    define(
        f"memref.{_name}",
        "(%dynamic_sizes*){{[%symbols*]}}" + ALIGNMENT + "&attrs : &type(results)",
        results=1,
        verify=verifier(_RESULT, one_per_dynamic_dim("dynamic_sizes", "results")),
        name_hint=_name,
    )
    SIZE_RULES[f"memref.{_name}"] = sizes.listed_in("dynamic_sizes")
define("memref.dealloc", " %source&attrs : &type(source)", results=0)
define("memref.dim", "&attrs %source, %dimension : &type(source)", results=1, pure=True, **tensor.DIM)
define(
    "memref.copy",
    " %source, %target&attrs : &type(source) to &type(target)",
    results=0,
    verify=verifier(are(MemRefType, "source target"), same_element("source target"), same_shape("source target")),
)
define(
    "memref.load",
    f" %base[%indices*]{_HINTS}",
    upgrade=_NO_HINTS,
    results=1,
    infer=lambda op: [op.base.type.element],
    verify=_verify_access,
)


define("memref.store", f" %value, %base[%indices*]{_HINTS}", results=0, upgrade=_NO_HINTS, verify=_verify_access)
define(
    "memref.view",
    " %source[%byte_shift][%dynamic_sizes*]&attrs : &type(source) to &type(results)",
    results=1,
    pure=True,
    verify=verifier(
        _MEMREFS, hold(i8, "source", rank=1), are(index, "byte_shift"), one_per_dynamic_dim("dynamic_sizes", "results")
    ),
    name_hint="view",
)
SIZE_RULES["memref.view"] = sizes.listed_in("dynamic_sizes")


def _verify_reinterpret_cast(op: Op) -> None:
    check_mixed(op, 1, "offsets")
    check_mixed(op, op.type.rank, "sizes", "strides")
    fits = op.type.admits(as_shape(mixed(op, "sizes"))) and op.type.element is op.source.type.element
    require(op, fits, f"a view of {op.source.type} with sizes {mixed(op, 'sizes')} is not a {op.type}")


def _has_offset(op: Op) -> str | None:
    """The op counts from the start of the allocation, which a view in irnb does not know."""
    layout = getattr(op.source.type, "suffix", "")
    is_plain = not has_layout(op.source.type) or (layout.startswith("strided") and "offset" not in layout)
    return None if is_plain else f"{op.source} may start at an offset"


define(
    "memref.reinterpret_cast",
    f" %source to offset: {OFFSETS}, sizes: {SIZES}, strides: {STRIDES}&attrs : &type(source) to &type(results)",
    results=1,
    pure=True,
    upgrade=upgrade_mixed,
    verify=verifier(_MEMREFS, _verify_reinterpret_cast),
    display_only=_has_offset,
    name_hint="view",
)
SIZE_RULES["memref.reinterpret_cast"] = lambda op, build, result, dim: mixed(op, "sizes")[dim]


@directive("bare_map")
class _BareMap(Element):
    """An affine map without its `affine_map<>`."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        start, dims = parser.position, parser.balanced()
        parser.expect("->")
        state.attributes[self.name] = attribute_in(parser, f"affine_map<{dims} -> {parser.balanced()}>", start)

    def print(self, printer: Printer, op: Op) -> str:
        return op.attributes[self.name].text.removeprefix("affine_map<")[:-1]


@directive("contents")
class _Contents(Element):
    """`= uninitialized`, `= dense<...>` without the type that the global implies, or nothing."""

    spells = ("initial_value",)

    def parse(self, parser: Parser, state: State) -> None:
        if not parser.accept("="):
            return
        start, type, keyword = parser.position, state.attributes["type"], parser.word()
        if keyword == "uninitialized":
            state.attributes["initial_value"] = UNIT
        elif isinstance(type, MemRefType) and parser.peek("<"):
            text = f"{keyword}{parser.balanced()} : {TensorType(type.shape, type.element)}"
            state.attributes["initial_value"] = attribute_in(parser, text, start)
        else:
            raise parser.error("expected 'uninitialized' or the elements of a ranked memref", start)

    def print(self, printer: Printer, op: Op) -> str:
        if (value := op.attributes.get("initial_value")) is None:
            return ""
        return f" = {'uninitialized' if value is UNIT else printer.attribute(value).removesuffix(f' : {value.type}')}"


def _upgrade_assumption(op: Op, build: Builder) -> None:
    """Before 2025 it had no result."""
    op.results = op.results or [Value(op.source.type, op)]


def _group_transfer(op: Op, build: Builder) -> None:
    """The generic form leaves it to the memrefs' ranks where each list of indices ends."""
    if SEGMENTS not in op.attributes:
        sizes: list[int] = []
        for between in ([], [1], []):
            sizes += [1, op.operands[sum(sizes)].type.rank, *between]
        op.attributes[SEGMENTS] = (*sizes, len(op.operands) - sum(sizes))


def has_layout(type: Type) -> bool:
    """Whether a memref's type leaves it open that it is not contiguous."""
    return bool(_LAYOUT.match(getattr(type, "suffix", "")))


def _verify_cast(op: Op) -> None:
    source, result = op.source.type, op.type
    require(op, source.element is result.element and source.admits(result.shape), f"{source} cannot become {result}")


def _verify_transpose(op: Op) -> None:
    source, map = op.source.type, op.permutation
    require(op, map.is_permutation and map.dim_count == source.rank, f"its map must permute the dims of {source}")
    fits = op.type.shape == tuple(map.evaluate(source.shape)) and op.type.element is source.element
    require(op, fits, f"{source} cannot become {op.type}")


def _verify_atomic(op: Op) -> None:
    _verify_access(op)
    values = [op.body.arguments[0], *op.body.terminator.operands] if op.regions else [op.value, op.result]
    require_types(op, values, [op.base.type.element] * 2, f"{op.base} holds")
    if not op.regions:
        require_combiner(op, op.kind, op.type)


def _verify_global(op: Op) -> None:
    type, value = op.attributes["type"], op.attributes.get("initial_value", UNIT)
    require(
        op, isinstance(type, MemRefType) and type.size is not None, f"it needs a memref of static shape, not {type}"
    )
    fits = value is UNIT or type_of(value) is TensorType(type.shape, type.element)
    require(op, fits, f"its initial value does not fit {type}")


def _verify_get_global(op: Op, target: Op) -> None:
    fits = target.name == "memref.global" and target.attributes["type"] is op.type
    require(op, fits, f"@{target.sym_name} is not a memref.global of type {op.type}")


def _view(name: str, *formats: str, verify: Callable[[Op], None], **traits: Any) -> None:
    define(f"memref.{name}", *formats, results=1, pure=True, verify=verifier(_MEMREFS, verify), **traits)


_view("cast", CAST, verify=_verify_cast)
_view("memory_space_cast", CAST, verify=_verify_cast)
_view("collapse_shape", tensor.COLLAPSE, verify=lambda op: tensor.verify_reshape(op, op.type, op.source.type))
_view("expand_shape", tensor.EXPAND, tensor.COLLAPSE, upgrade=tensor.infer_output_shape, verify=tensor.verify_expand)
_view(
    "subview",
    f" %source{OFFSETS} {SIZES} {STRIDES}&attrs : &type(source) to &type(results)",
    upgrade=upgrade_mixed,
    verify=lambda op: tensor.verify_slice(op, op.source.type, op.type),
)
_view("transpose", " %source &bare_map($permutation)&attrs : &type(source) to &type(results)", verify=_verify_transpose)
SIZE_RULES["memref.subview"] = tensor.slice_size
SIZE_RULES["memref.transpose"] = lambda op, build, result, dim: (op.source, op.permutation.positions[dim])
for _name in ("collapse_shape", "expand_shape"):
    SIZE_RULES[f"memref.{_name}"] = SIZE_RULES[f"tensor.{_name}"]
define(
    "memref.reshape",
    " %source(%shape)&attrs : &signature",
    results=1,
    verify=verifier(are(MemRefType, "source shape results"), *RESHAPING),
)
define(
    "memref.realloc",
    " %source{{(%size?)}}" + ALIGNMENT + "&attrs : &type(source) to &type(results)",
    results=1,
    verify=verifier(
        _MEMREFS,
        hold(ScalarType, "source results", rank=1),
        same_element("source results"),
        one_per_dynamic_dim("size", "results"),
    ),
)
define(
    "memref.rank",
    " %source&attrs : &type(source)",
    results=1,
    pure=True,
    infer=gives(index),
    fold=lambda op: getattr(op.source.type, "rank", None),
)
define(
    "memref.assume_alignment",
    " %source, $alignment:index&attrs : &type(source)",
    infer=type_of_group("source"),
    upgrade=_upgrade_assumption,
)
define("memref.distinct_objects", " %sources*&attrs : &type(sources)", infer=type_of_group("sources"))
for _name in ("extract_aligned_pointer_as_index", "extract_strided_metadata"):
    shown(f"memref.{_name}", " %source : &type(source) -> &type(results)&attrs")
define(
    "memref.atomic_rmw",
    f" {enum('kind', ATOMIC_KINDS)} %value, %base[%indices*]&attrs : (&type(value), &type(base)) -> &type(results)",
    results=1,
    verify=_verify_atomic,
)
define(
    "memref.generic_atomic_rmw",
    " %base[%indices*] : &type(base) &region&attrs",
    results=1,
    regions=1,
    infer=lambda op: [op.base.type.element],
    verify=_verify_atomic,
)
define("memref.atomic_yield", " %value&attrs : &type(value)", results=0, terminator=True)
define(
    "memref.alloca_scope",
    "{{ -> &results(parenthesized)}} &region&attrs",
    regions=1,
    implicit_terminator="memref.alloca_scope.return",
    verify=lambda op: require_types(op, op.body.terminator.operands, [v.type for v in op.results], "it gives"),
)
define("memref.alloca_scope.return", TERMINATOR, results=0, terminator=True)
define("memref.prefetch", f" %base[%indices*]{PREFETCH}", results=0)
shown("memref.dma_wait", " %tag[%tag_indices*], %count&attrs : &type(tag)")
shown(
    "memref.dma_start",
    " %source[%source_indices*], %target[%target_indices*], %count, %tag[%tag_indices*]{{, %strides*}}&attrs"
    " : &type(source), &type(target), &type(tag)",
    upgrade=_group_transfer,
)
define("memref.get_global", " $name : &type(results)&attrs", results=1, pure=True, symbol=("name", _verify_get_global))
define(
    "memref.global",
    "{{ &string($sym_visibility)}}&flag(constant, $constant) $sym_name:symbol : $type&contents" + ALIGNMENT + "&attrs",
    results=0,
    verify=_verify_global,
    display_only=lambda op: "initial_value" not in op.attributes and "another module defines it",
)


def alloc(build: Builder, shape: Sequence[Size], element: Type, name: str = "memref.alloc") -> Value:
    return build.value(name, split(shape)[1], type=MemRefType(as_shape(shape), element))


def to_tensor(build: Builder, buffer: Value) -> Value:
    type = TensorType(buffer.type.shape, buffer.type.element)
    return build.value("bufferization.to_tensor", buffer, type=type, restrict=UNIT)


def reinterpret(
    build: Builder, source: Value, shape: Sequence[Size], strides: Sequence[Size] | None = None, offset: Size = 0
) -> Value:
    """A view of the memory under `source`. It is contiguous unless `strides` are given."""
    layout = ""
    if strides is not None:
        *steps, start = ("?" if size is None else str(size) for size in as_shape([*strides, offset]))
        layout = f"strided<[{', '.join(steps)}]{'' if start == '0' else f', offset: {start}'}>"
    type = MemRefType(as_shape(shape), source.type.element, layout)
    strides = sizes.row_major_strides(build, shape) if strides is None else strides
    return tensor.slice_op(build, "memref.reinterpret_cast", [source], [type], [offset], shape, strides).result
