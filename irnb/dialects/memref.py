"""The memref dialect."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects import sizes, tensor
from irnb.dialects.affine import ATOMIC_KINDS, PREFETCH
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
from irnb.ir import UNIT, Builder, MemRefType, Op, TensorType, Type, Value, define, require_types
from irnb.ir.ops import SEGMENTS
from irnb.ir.types import index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

ALIGNMENT = "{{ alignment = $alignment:index}}"
_HINTS = "{{ alignment($alignment:index)}}{{ nontemporal($nontemporal)}}{{ invariant($invariant)}}&attrs : &type(base)"
_NO_HINTS = without(nontemporal=False, invariant=False)

for _name in ("alloc", "alloca"):
    define(
        f"memref.{_name}",
        "(%dynamic_sizes*){{[%symbols*]}}" + ALIGNMENT + "&attrs : &type(results)",
        results=1,
        verify=tensor.require_dynamic_sizes,
        name_hint=_name,
    )
    SIZE_RULES[f"memref.{_name}"] = sizes.listed_in("dynamic_sizes")
define("memref.dealloc", " %source&attrs : &type(source)", results=0)
define("memref.dim", "&attrs %source, %dimension : &type(source)", results=1, pure=True, **tensor.DIM)
define("memref.copy", " %source, %target&attrs : &type(source) to &type(target)", results=0)
define(
    "memref.load",
    f" %base[%indices*]{_HINTS}",
    upgrade=_NO_HINTS,
    results=1,
    infer=lambda op: [op.base.type.element],
    verify=lambda op: tensor.require_indices(op, op.base),
)


def _verify_store(op: Op) -> None:
    tensor.require_indices(op, op.base)
    require_types(op, [op.value], [op.base.type.element], f"{op.base} holds")


define("memref.store", f" %value, %base[%indices*]{_HINTS}", results=0, upgrade=_NO_HINTS, verify=_verify_store)
define(
    "memref.view",
    " %source[%byte_shift][%dynamic_sizes*]&attrs : &type(source) to &type(results)",
    results=1,
    pure=True,
    verify=tensor.require_dynamic_sizes,
    name_hint="view",
)
SIZE_RULES["memref.view"] = sizes.listed_in("dynamic_sizes")


def _verify_reinterpret_cast(op: Op) -> None:
    check_mixed(op, 1, "offsets")
    check_mixed(op, op.type.rank, "sizes", "strides")


define(
    "memref.reinterpret_cast",
    f" %source to offset: {OFFSETS}, sizes: {SIZES}, strides: {STRIDES}&attrs : &type(source) to &type(results)",
    results=1,
    pure=True,
    upgrade=upgrade_mixed,
    verify=_verify_reinterpret_cast,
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


for _name in ("cast", "memory_space_cast"):
    shown(f"memref.{_name}", CAST)
shown("memref.collapse_shape", tensor.COLLAPSE)
shown("memref.expand_shape", tensor.EXPAND, tensor.COLLAPSE, upgrade=tensor.infer_output_shape)
shown(
    "memref.subview",
    f" %source{OFFSETS} {SIZES} {STRIDES}&attrs : &type(source) to &type(results)",
    upgrade=upgrade_mixed,
)
shown("memref.reshape", " %source(%shape)&attrs : &signature")
shown("memref.transpose", " %source &bare_map($permutation)&attrs : &type(source) to &type(results)")
shown("memref.realloc", " %source{{(%size?)}}" + ALIGNMENT + "&attrs : &type(source) to &type(results)")
shown("memref.rank", " %source&attrs : &type(source)", infer=gives(index))
shown(
    "memref.assume_alignment",
    " %source, $alignment:index&attrs : &type(source)",
    infer=type_of_group("source"),
    upgrade=_upgrade_assumption,
)
shown("memref.distinct_objects", " %sources*&attrs : &type(sources)", infer=type_of_group("sources"))
for _name in ("extract_aligned_pointer_as_index", "extract_strided_metadata"):
    shown(f"memref.{_name}", " %source : &type(source) -> &type(results)&attrs")
shown(
    "memref.atomic_rmw",
    f" {enum('kind', ATOMIC_KINDS)} %value, %base[%indices*]&attrs : (&type(value), &type(base)) -> &type(results)",
)
shown(
    "memref.generic_atomic_rmw",
    " %base[%indices*] : &type(base) &region&attrs",
    regions=1,
    infer=lambda op: [op.base.type.element],
)
define("memref.atomic_yield", " %value&attrs : &type(value)", results=0, terminator=True)
shown(
    "memref.alloca_scope",
    "{{ -> &results(parenthesized)}} &region&attrs",
    regions=1,
    implicit_terminator="memref.alloca_scope.return",
)
define("memref.alloca_scope.return", TERMINATOR, results=0, terminator=True)
shown("memref.prefetch", f" %base[%indices*]{PREFETCH}")
shown("memref.dma_wait", " %tag[%tag_indices*], %count&attrs : &type(tag)")
shown(
    "memref.dma_start",
    " %source[%source_indices*], %target[%target_indices*], %count, %tag[%tag_indices*]{{, %strides*}}&attrs"
    " : &type(source), &type(target), &type(tag)",
    upgrade=_group_transfer,
)
shown("memref.get_global", " $name : &type(results)&attrs")
shown(
    "memref.global",
    "{{ &string($sym_visibility)}}&flag(constant, $constant) $sym_name:symbol : $type&contents" + ALIGNMENT + "&attrs",
)


def alloc(build: Builder, shape: Sequence[Size], element: Type, name: str = "memref.alloc") -> Value:
    return build.value(name, split(shape)[1], type=MemRefType(as_shape(shape), element))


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
