"""IREE's flow dialect, with the iree_tensor_ext ops that stand inside its executables."""

from __future__ import annotations

from functools import lru_cache

from irnb.dialects import sizes, tensor
from irnb.dialects.directives import OFFSETS, SIZES, STRIDES, TERMINATOR, read_dims, split, with_dims
from irnb.ir import (
    Builder,
    DenseArray,
    Number,
    Op,
    OpaqueType,
    Source,
    SymbolRef,
    SymbolTable,
    TensorType,
    Type,
    define,
    require,
    require_types,
    symbols,
)
from irnb.ir.types import index
from irnb.syntax.attribute_parser import TYPE_UPGRADES, AttributeParser
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

LOAD, STORE = "iree_tensor_ext.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.store"
REFUSED = "irnb.not_fused"  # on a dispatch: why each of its producers was left outside it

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
    if not text.startswith("!flow.dispatch.tensor<"):
        return text
    access, _, bound = text.partition("<")[2][:-1].partition(":")
    return f"{_BINDING}{access}:{bound if bound.startswith('tensor<') else f'tensor<{bound}>'}>"


TYPE_UPGRADES["flow"] = _upgrade_type


def tied_operands(op: Op) -> list[int | None]:
    """For each result of a dispatch, the argument whose storage it takes over."""
    tied = [int(number) for number in op.attributes.get("tied_operands", [-1] * len(op.results))]
    return [None if number < 0 else number for number in tied]


def dispatched_function(op: Op, table: SymbolTable) -> Op:
    """The function that a `flow.dispatch` runs."""
    export = table.resolve(op.entry_points[0], op)
    assert export.parent is not None
    inner = next((inner for inner in export.parent.body.ops if inner.name == "builtin.module"), None)
    function = symbols(inner).get(export.function_ref.path[0]) if inner else None
    if function is None:
        raise op.error(f"@{export.sym_name} has no body in this module")
    return function


@directive("entry_points")
class _EntryPoints(Element):
    spells = ("entry_points",)

    def parse(self, parser: Parser, state: State) -> None:
        names = parser.bracketed("{}", parser.attribute) if parser.peek("{") else [parser.attribute()]
        state.attributes["entry_points"] = tuple(names)

    def print(self, printer: Printer, op: Op) -> str:
        text = ", ".join(map(printer.attribute, op.entry_points))
        return text if len(op.entry_points) == 1 else f"{{{text}}}"


@directive("tied_results")
class _TiedResults(Element):
    """Each result is a type with its sizes, or the argument that it is tied to: `%x{%n}`, `%x as type{%n}`."""

    dims: str
    spells = ("tied_operands",)

    def parse(self, parser: Parser, state: State) -> None:
        arguments, dims, tied = state.groups["arguments"], state.groups.setdefault(self.dims, []), []

        def result() -> Type:
            start, value = parser.position, parser.operand() if parser.peek("%") else None
            if value and value not in arguments:
                raise parser.error(f"a result can be tied only to an argument, and {value} is not one", start)
            tied.append(Number(arguments.index(value) if value else -1, index))
            type = parser.type() if value is None or parser.accept_word("as") else value.type
            read_dims(parser, type, dims)
            return type

        state.types = parser.bracketed("()", result) if parser.peek("(") else [result()]
        if any(int(number) >= 0 for number in tied):
            state.attributes["tied_operands"] = tuple(tied)

    def print(self, printer: Printer, op: Op) -> str:
        texts = []
        for value, tied, dims in zip(
            op.results, tied_operands(op), with_dims(printer, op.results, op.result_dims), strict=True
        ):
            argument = None if tied is None else op.arguments[tied]
            text = f"{argument} as {value.type}" if argument else value.type.text
            texts.append((repr(argument) if argument and argument.type is value.type else text) + dims)
        return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


@directive("workgroups")
class _Workgroups(Element):
    """`keyword(%workload: index) -> (index, index, index) { ... }`, or nothing. Brings its own space."""

    keyword: str

    def parse(self, parser: Parser, state: State) -> None:
        if parser.accept_word(self.keyword):
            arguments = parser.bracketed("()", parser.argument)
            parser.expect("->")
            parser.result_types()
            parser.region(state, arguments)

    def print(self, printer: Printer, op: Op) -> str:
        region = op.regions[-1]
        if not region.blocks:
            return ""
        arguments = printer.arguments(region.blocks[0])
        return f" {self.keyword}({arguments}) -> (index, index, index) {printer.region(region, header=False)}"


@directive("export_name")
class _ExportName(Element):
    """`@function`, then `as("name")` if it is exported under another."""

    spells = ("function_ref", "sym_name")

    def parse(self, parser: Parser, state: State) -> None:
        name = parser.symbol()
        state.attributes["function_ref"] = SymbolRef((name,))
        state.attributes["sym_name"] = parser.bracketed("()", parser.string)[0] if parser.accept_word("as") else name

    def print(self, printer: Printer, op: Op) -> str:
        alias = "" if op.function_ref.path == (op.sym_name,) else f" as({printer.attribute(op.sym_name)})"
        return printer.attribute(op.function_ref) + alias


def _verify_region(op: Op) -> None:
    returned = op.body.terminator
    require_types(returned, returned.operands, [value.type for value in op.results], "the region gives")


define("flow.return", TERMINATOR, results=0, terminator=True)
define(
    "flow.dispatch.region",
    "{{[%workload*]}}&attrs -> (&shaped(results, %result_dims*)) &region&workgroups(count)",
    operands="%result_dims* %workload*",
    regions=2,
    pure=True,
    verify=_verify_region,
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
    "&visibility &export_name&workgroups(workgroups)&attrs(attributes)",
    formerly="flow.dispatch.entry",
    results=0,
    regions=1,
    isolated=True,
)
define(
    "flow.dispatch",
    " &entry_points{{[%workload*]}}(%arguments*)&attrs : (&shaped(arguments, %argument_dims*)) -> "
    "&tied_results(%result_dims*)",
    verify=lambda op: require(op, len(tied_operands(op)) == len(op.results), "it needs one tie for each result"),
)
define(
    "flow.dispatch.tie_shape",
    " %source&attrs : &shaped(source, %dynamic_dims*)",
    results=1,
    pure=True,
    infer=lambda op: [op.source.type],
)

_SLICE = f"offsets = {OFFSETS}, sizes = {SIZES}, strides = {STRIDES}&attrs"


def _whole_by_default(op: Op, build: Builder) -> None:
    """Empty lists once meant the whole tensor."""
    binding = binding_of((op.target if op.name == STORE else op.source).type)
    if binding and binding[1].rank and not op.static_offsets:
        dims, rank = iter(op.group("target_dims" if op.name == STORE else "source_dims")), binding[1].rank
        static, dynamic = split([next(dims) if size is None else size for size in binding[1].shape])
        op.attributes.update(
            static_offsets=DenseArray([0] * rank), static_sizes=static, static_strides=DenseArray([1] * rank)
        )
        op.set_groups(sizes=dynamic)


define(
    LOAD,
    f" %source, {_SLICE} : &shaped(source, %source_dims*) -> &type(results)",
    formerly="flow.dispatch.tensor.load",
    operands="%source %source_dims* %offsets* %sizes* %strides*",
    results=1,
    pure=True,
    upgrade=_whole_by_default,
)
define(
    STORE,
    f" %value, %target, {_SLICE} : &type(value) -> &shaped(target, %target_dims*)",
    formerly="flow.dispatch.tensor.store",
    operands="%value %target %target_dims* %offsets* %sizes* %strides*",
    results=0,
    upgrade=_whole_by_default,
)
define(
    "iree_tensor_ext.dispatch.workload.ordinal",
    "&attrs %source, $ordinal:index : &type(source)",
    formerly="flow.dispatch.workload.ordinal",
    results=1,
    pure=True,
    infer=lambda op: [index],
)
define(
    "iree_tensor_ext.dispatch.workgroup_count_from_slice",
    "(%arguments*)&attrs",
    "&attrs %arguments*",
    formerly="flow.dispatch.workgroup_count_from_slice",
    pure=True,
    infer=lambda op: [index] * 3,
)

define("flow.tensor.empty", " : &shaped(results, %result_dims*)&attrs", results=1, pure=True)
define("flow.tensor.splat", " %value : &shaped(results, %result_dims*)&attrs", results=1, pure=True)
define(
    "flow.tensor.clone",
    " %source : &shaped(source, %source_dims*)&attrs",
    results=1,  # not pure: two clones of one tensor must stay two
    infer=lambda op: [op.source.type],
)
define(
    "flow.tensor.reshape",
    " %source : &shaped(source, %source_dims*) -> &shaped(results, %result_dims*)&attrs",
    results=1,
    pure=True,
)
for _name in ("dispatch", "dispatch.region", "tensor.empty", "tensor.splat", "tensor.reshape"):
    sizes.SIZE_RULES[f"flow.{_name}"] = sizes.listed_in("result_dims")
sizes.SIZE_RULES["flow.tensor.clone"] = sizes.same_as("source")
sizes.SIZE_RULES[LOAD] = tensor.slice_size
