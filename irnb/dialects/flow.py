"""IREE's flow dialect, with the iree_tensor_ext ops that stand inside its executables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from irnb.dialects import func, sizes, tensor
from irnb.dialects.constraints import (
    Constraint,
    are,
    obstacle,
    one_per_dim,
    one_per_dynamic_dim,
    same_element,
    same_rank,
    same_shape,
)
from irnb.dialects.directives import OFFSETS, SIZES, STRIDES, TERMINATOR, enum, split, upgrade_mixed
from irnb.dialects.iree_directives import EXPORT, MORE, PARAMETER, read_dims, types_of, with_dims
from irnb.dialects.spellings import become, gives, shown, type_of_group
from irnb.ir import (
    Builder,
    Op,
    OpaqueType,
    ScalarType,
    Source,
    SymbolTable,
    TensorType,
    Type,
    Value,
    define,
    require_types,
    symbols,
    type_of,
)
from irnb.ir.types import index
from irnb.syntax.attribute_parser import TYPE_UPGRADES, AttributeParser
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

LOAD, STORE = "iree_tensor_ext.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.store"
REFUSED = "irnb.not_fused"  # on a dispatch: why each of its producers was left outside it
CONSTANTS = ("flow.tensor.constant", "flow.tensor.dynamic_constant", "util.unfoldable_constant")
BITCASTS = ("flow.tensor.bitcast", "iree_tensor_ext.bitcast", "tensor.bitcast")
# On one CPU, these give their first operand as it is.
IDENTITIES: tuple[str, ...] = ("flow.tensor.tie_shape", "flow.tensor.barrier", "flow.tensor.transfer")
IDENTITIES += ("iree_tensor_ext.compute_barrier.start", "iree_tensor_ext.compute_barrier.end")

_BINDING = "!iree_tensor_ext.dispatch.tensor<"


def binding_type(access: str, type: Type) -> Type:
    """How a dispatch sees a tensor. `access` is readonly, writeonly or readwrite."""
    return OpaqueType(f"{_BINDING}{access}:{type}>")


@lru_cache(maxsize=1024)
def binding_of(type: Type) -> tuple[str, TensorType] | None:
    """The inverse of `binding_type`."""
    if not type.text.startswith(_BINDING):
        return None
    access, _, bound = type.text[len(_BINDING) : -1].partition(":")
    parsed = AttributeParser(Source("type", bound), {}).type()
    return (access.strip(), parsed) if isinstance(parsed, TensorType) else None


def _upgrade_type(text: str) -> str:
    if not text.startswith(("!flow.dispatch.tensor<", _BINDING)):
        return text
    access, _, bound = map(str.strip, text.partition("<")[2][:-1].partition(":"))
    is_new = text.startswith(_BINDING)  # where a bare element type is a scalar
    return f"{_BINDING}{access}:{bound if bound.startswith('tensor<') or is_new else f'tensor<{bound}>'}>"


TYPE_UPGRADES["flow"] = TYPE_UPGRADES["iree_tensor_ext"] = _upgrade_type


def tied_operands(op: Op) -> list[int | None]:
    """For each result of a dispatch, the argument whose storage it takes over."""
    return func.tied_operands(op, len(op.results))


def dispatched_function(op: Op, table: SymbolTable) -> Op:
    """The function that a `flow.dispatch` runs."""
    export = table.resolve(op.entry_points[0], op)
    assert export.parent is not None
    inner = next((inner for inner in export.parent.body.ops if inner.name == "builtin.module"), None)
    function = symbols(inner).get(export.function_ref.path[0]) if inner else None
    if function is None:
        raise op.error(f"@{export.sym_name} has no body in this module")
    return function


def _access(op: Op) -> tuple[Any, Sequence[Value], Value]:
    """Of a load or a store: the type in its binding, which may have become a memref; its sizes; and what it moves."""
    binding, dims, value = (
        (op.target, op.target_dims, op.value) if op.name == STORE else (op.source, op.source_dims, op.result)
    )
    return (binding_of(binding.type) or (None, binding.type))[1], dims, value


def accesses_whole(op: Op) -> bool:
    """Whether a load or a store covers all of its binding."""
    type, dims, value = _access(op)
    return value.type.shape == type.shape and tensor.slice_of(op) == tensor.whole_slice(type, dims)


def _on_tensors(groups: str, *constraints: Constraint) -> Constraint:
    """The obstacle of an op whose tensors each come with their dynamic sizes."""
    sized = [one_per_dynamic_dim(f"{name.removesuffix('s')}_dims", name) for name in groups.split()]
    return obstacle(are(TensorType, groups), *sized, *constraints)


def _fits_binding(op: Op) -> str | None:
    whole, dims, part = _access(op)
    if [value.type for value in dims] != [index] * len(whole.dynamic_dims):
        return f"it needs an index for each dynamic size of {whole}"
    fits = isinstance(part.type, TensorType) and part.type.element is whole.element
    fits = fits and {len(entries) for entries in tensor.slice_of(op)} == {whole.rank}
    return None if fits else f"{part.type} is not a slice of {whole}"


def _has_ties(op: Op) -> str | None:
    ties = [tied for tied in tied_operands(op) if tied is not None]
    fits = len(tied_operands(op)) == len(op.results) and all(tied < len(op.arguments) for tied in ties)
    fits = fits and all(isinstance(op.arguments[tied].type, TensorType) for tied in ties)
    return None if fits else "each result can be tied only to a tensor among its arguments"


def _holds_its_value(op: Op) -> str | None:
    type = type_of(op.value)
    fits = isinstance(type, TensorType) and type.element is op.type.element and type.admits(op.type.shape)
    return None if fits else f"its value is not a {op.type}"


def _verify_region(op: Op) -> None:
    returned = op.body.terminator
    require_types(returned, returned.operands, [value.type for value in op.results], "the region gives")


def _upgrade_dispatch(op: Op, build: Builder) -> None:
    """Before 2024 the generic form had one entry point."""
    if "entry_point" in op.attributes:
        op.attributes["entry_points"] = (op.attributes.pop("entry_point"),)


_SIZED_RESULTS = one_per_dynamic_dim("result_dims", "results")
_DISPATCH = _on_tensors("results", _has_ties)
_ACCESS = obstacle(are(index, "offsets sizes strides"), _fits_binding)
_ALIKE = same_element("source results")
_SAME = type_of_group("source")
_CALL = " : (&shaped(arguments, %argument_dims*)) -> &tied_results(%result_dims*)"
define("flow.return", TERMINATOR, results=0, terminator=True)
define(
    "flow.dispatch.region",
    "{{[%workload*]}} -> (&shaped(results, %result_dims*))" + MORE + " &region&workgroups(count)",
    "{{[%workload*]}}" + MORE + " &region&workgroups(count)",
    operands="%result_dims* %workload*",
    regions=2,
    pure=True,
    verify=_verify_region,
    display_only=obstacle(_SIZED_RESULTS),
)
define(
    "flow.executable",
    "&visibility $sym_name:symbol&attrs(attributes) &region",
    results=0,
    regions=1,
    isolated=True,
    default_dialect="flow",
    implicit_terminator="flow.executable_end",
)
define("flow.executable_end", "&attrs", results=0, terminator=True)
define(
    "flow.executable.export",
    EXPORT,
    formerly="flow.dispatch.entry",
    results=0,
    regions=1,
    isolated=True,
)
define(
    "flow.dispatch",
    " &entry_points{{[%workload*]}}(%arguments*)&attrs" + _CALL,
    upgrade=_upgrade_dispatch,
    display_only=_DISPATCH,
)
define(
    "flow.dispatch.tie_shape",
    " %source&attrs : &shaped(source, %dynamic_dims*)",
    results=1,
    pure=True,
    infer=_SAME,
    display_only=obstacle(are(index, "dynamic_dims")),
)

_SLICE = f"offsets = {OFFSETS}, sizes = {SIZES}, strides = {STRIDES}&attrs"


def _whole_by_default(op: Op, build: Builder) -> None:
    """Empty lists once meant the whole tensor."""
    upgrade_mixed(op, build)
    binding = binding_of((op.target if op.name == STORE else op.source).type)
    if binding and binding[1].rank and not op.static_offsets:
        dims = op.group("target_dims" if op.name == STORE else "source_dims")
        offsets, extents, strides = tensor.whole_slice(binding[1], dims)
        static, dynamic = split(extents)
        op.attributes.update(static_offsets=split(offsets)[0], static_sizes=static, static_strides=split(strides)[0])
        op.set_groups(sizes=dynamic)


define(
    LOAD,
    f" %source, {_SLICE} : &shaped(source, %source_dims*) -> &type(results)",
    formerly="flow.dispatch.tensor.load",
    operands="%source %source_dims* %offsets* %sizes* %strides*",
    results=1,
    pure=True,
    upgrade=_whole_by_default,
    display_only=_ACCESS,
)
define(
    STORE,
    f" %value, %target, {_SLICE} : &type(value) -> &shaped(target, %target_dims*)",
    formerly="flow.dispatch.tensor.store",
    operands="%value %target %target_dims* %offsets* %sizes* %strides*",
    results=0,
    upgrade=_whole_by_default,
    display_only=_ACCESS,
)
define(
    "iree_tensor_ext.dispatch.workload.ordinal",
    "&attrs %source, $ordinal:index : &type(source)",
    formerly="flow.dispatch.workload.ordinal",
    results=1,
    pure=True,
    infer=gives(index),
    display_only=obstacle(are(index, "source results")),
)
define(
    "iree_tensor_ext.dispatch.workgroup_count_from_slice",
    "&attrs()(%arguments*)",
    "&attrs %arguments*",
    formerly="flow.dispatch.workgroup_count_from_slice",
    display_only=True,
    pure=True,
    infer=lambda op: [index] * 3,
)

_NEW = f" : &shaped(results, %result_dims*){MORE}"
define("flow.tensor.empty", _NEW, results=1, pure=True, display_only=_on_tensors("results"))
define(
    "flow.tensor.splat",
    f" %value{_NEW}",
    results=1,
    pure=True,
    display_only=_on_tensors("results", are(ScalarType, "value"), same_element("value results")),
)
define(
    "flow.tensor.clone",
    f" %source : &shaped(source, %source_dims*){MORE}",
    results=1,  # not pure: two clones of one tensor must stay two
    infer=_SAME,
    display_only=_on_tensors("source"),
)
define(
    "flow.tensor.reshape",
    f" %source : &shaped(source, %source_dims*) -> &shaped(results, %result_dims*){MORE}",
    results=1,
    pure=True,
    display_only=_on_tensors("source results", _ALIKE),
)
for _name in ("dispatch", "dispatch.region", "tensor.empty", "tensor.splat", "tensor.reshape"):
    sizes.SIZE_RULES[f"flow.{_name}"] = sizes.listed_in("result_dims")
sizes.SIZE_RULES["flow.tensor.clone"] = sizes.same_as("source")
sizes.SIZE_RULES[LOAD] = tensor.slice_size

define(
    "flow.dispatch.workgroups",
    "{{[%workload*]}}(%arguments*)" + f"{_CALL}{MORE} = &arguments &body&workgroups(count)",
    regions=2,
    isolated=True,
    display_only=_DISPATCH,
)
for _name in ("count", "id", "rank", "size"):
    shown(f"flow.dispatch.workgroup.{_name}", "{{[$dimension:index]}}&attrs : &type(results)")
shown("flow.func", func.TIED_FUNCTION, regions=1, isolated=True)
shown("flow.call", f" $callee(%arguments*)&attrs{_CALL}")
shown(
    "iree_tensor_ext.dispatch.workgroup_count_from_dag_root",
    "&attrs()(%arguments*)",
    "&attrs %arguments*",
    formerly="flow.dispatch.workgroup_count_from_dag_root flow.dispatch.default_workgroup_count",
    infer=gives(index, index, index),
)
shown("flow.dispatch.workgroup_count_from_set_encoding_op", "&attrs %arguments*", infer=gives(index, index, index))
shown(
    "iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier",
    "&attrs workgroups(%x, %y, %z) workload(%workload*)",
    "(%x, %y, %z){{, %workload*}}&attrs",
    infer=gives(index, index, index),
)


def _upgrade_constant(op: Op, build: Builder) -> None:
    """Before 2024 it could also hide its shape."""
    if op.type is not type_of(op.value):
        become(op, "flow.tensor.dynamic_constant")


@directive("traced_values")
class _TracedValues(Element):
    """`[%a : tensor<?xf32>{%n}, ...]`."""

    name: str
    dims: str

    def parse(self, parser: Parser, state: State) -> None:
        def entry() -> Value:
            value = parser.operand()
            parser.expect(":")
            parser.types_of([value])
            read_dims(parser, value.type, state.groups.setdefault(self.dims, []))
            return value

        state.groups[self.name] = parser.bracketed("[]", entry)

    def print(self, printer: Printer, op: Op) -> str:
        pairs = zip(op.values, with_dims(printer, types_of(op.values), op.dims), strict=True)
        return f"[{', '.join(f'{value} : {value.type}{dims}' for value, dims in pairs)}]"


def _upgrade_trace(op: Op, build: Builder) -> None:
    """Before late 2023 it took no sizes."""
    if not op.dims:
        op.set_groups(dims=sizes.dynamic_sizes_of(build, *op.values))


@directive("hidden_type")
class _HiddenType(Element):
    """The old `-> type` after a constant. It is never printed."""

    def parse(self, parser: Parser, state: State) -> None:
        if parser.accept("->"):
            state.types = [parser.type()]

    def print(self, printer: Printer, op: Op) -> str:
        return ""


_SOURCE, _RESULT = "&type(source)&dims(%source_dims*)", "&type(results)&dims(%result_dims*)"
_UPDATED = "&tied(target)&dims(%target_dims*)"
define(
    "flow.tensor.constant",
    "&attrs $value&hidden_type",
    results=1,
    infer=lambda op: [op.value.type],
    upgrade=_upgrade_constant,
    display_only=obstacle(_holds_its_value),
)
define(
    "flow.tensor.dynamic_constant",
    "&attrs $value -> &type(results)",
    results=1,
    display_only=obstacle(_holds_its_value),
)
define(
    "flow.tensor.alloca",
    f" : {_RESULT}{MORE}",
    results=1,
    display_only=_on_tensors("results"),
    formerly="flow.tensor.alloc",
)
define("flow.tensor.tie_shape", f" %source&attrs : {_SOURCE}", infer=_SAME)
_CONVERSION = f" %source : {_SOURCE} -> {_RESULT}{MORE}"
shown("flow.tensor.encode", _CONVERSION)
for _name in BITCASTS[:2]:
    define(_name, _CONVERSION, results=1, pure=True, display_only=_on_tensors("source results"))
for _name in (*BITCASTS[:2], "flow.tensor.alloca", "flow.dispatch.workgroups"):
    sizes.SIZE_RULES[_name] = sizes.listed_in("result_dims")
for _name in ("start", "end"):
    define(
        f"iree_tensor_ext.compute_barrier.{_name}",
        f" %source : {_SOURCE} -> &type(results){MORE}",
        results=1,
        display_only=obstacle(_ALIKE, same_shape("source results")),
    )
shown(
    "iree_tensor_ext.cast_to_ragged_shape",
    " %source ragged_dim($raggedDim:index) column_lengths(%lengths){{ num_ragged_rows(%row_count?)}}"
    f"&attrs : ({_SOURCE}, &type(lengths)) -> &type(results)",
)
shown("iree_tensor_ext.linearize_ragged_dims", f" %source&attrs : &type(source) -> {_RESULT}")
define("flow.tensor.barrier", f" %source : {_SOURCE} on $target{MORE}", infer=_SAME)
define("flow.tensor.transfer", f" %source : {_SOURCE} to $target{MORE}", infer=_SAME)
define(
    "flow.tensor.load",
    " %source{{[%indices*]}} : " + _SOURCE + MORE,
    operands="%source %source_dims* %indices*",
    infer=lambda op: [op.source.type.element],
    display_only=_on_tensors("source", one_per_dim("indices", "source")),
)
define(
    "flow.tensor.store",
    " %value, %target{{[%indices*]}} : &type(target)&dims(%target_dims*)" + MORE,
    operands="%value %target %target_dims* %indices*",
    infer=type_of_group("target"),
    display_only=_on_tensors(
        "target", one_per_dim("indices", "target"), are(ScalarType, "value"), same_element("value target")
    ),
)
define(
    "flow.tensor.slice",
    f" %source[%starts* for %lengths*] : {_SOURCE} -> {_RESULT}{MORE}",
    operands="%source %source_dims* %starts* %lengths* %result_dims*",
    results=1,
    display_only=_on_tensors(
        "source results",
        _ALIKE,
        same_rank("source results"),
        one_per_dim("starts", "source"),
        one_per_dim("lengths", "source"),
    ),
)
define(
    "flow.tensor.update",
    f" %source, %target[%starts*] : {_SOURCE} -> {_UPDATED}{MORE}",
    operands="%target %target_dims* %starts* %source %source_dims*",
    results=1,
    display_only=_on_tensors(
        "source target",
        same_element("source target results"),
        same_rank("source target"),
        same_shape("target results"),
        one_per_dim("starts", "target"),
    ),
)
define(
    "flow.tensor.trace",
    f" &string($key) = &traced_values(%values*, %dims*){MORE}",
    "&attrs{{ %values* : &type(values)}}",
    upgrade=_upgrade_trace,
)
shown("flow.parameter.load", f" {PARAMETER} : {_RESULT}{MORE}")
shown(
    "flow.parameter.write",
    f" %source -> {PARAMETER} : {_SOURCE}{MORE}",
    operands="%source %source_dims* %scope? %key %parameter_offset",
    infer=_SAME,
)

shown("flow.channel.default", "{{ &string($group)}} : &type(results)" + MORE)
shown("flow.channel.split", f" %channel, %color, %key : &type(channel) -> &type(results){MORE}")
for _name in ("count", "rank"):
    shown(f"flow.channel.{_name}", f" %channel : &type(results){MORE}")
_ELEMENT = enum(
    "element_type", "si8 ui8 si16 ui16 si32 ui32 si64 ui64 f16 f32 f64 bf16 f8E5M2 f8E4M3FN f8E5M2FNUZ f8E4M3FNUZ"
)
_REDUCTION = enum("reduction_op", "none sum product minimum maximum average")
for _name in ("all_gather", "all_reduce", "all_to_all", "reduce_scatter", "send_recv"):
    _groups = ["target", "source", "channel", *(["send", "recv"] if _name == "send_recv" else [])]
    _values, _types = (", ".join(map(form.format, _groups)) for form in ("%{}", "&type({})"))
    shown(
        f"flow.collective.{_name}",
        f"{f' {_REDUCTION},' * ('reduce' in _name)} {_ELEMENT}, {_values} : ({_types})"
        f" -> &tied(target, optional)&dims(%target_dims*){MORE}",
        operands=_values.replace(",", " %target_dims*", 1),
    )
