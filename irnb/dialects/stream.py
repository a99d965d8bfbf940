"""IREE's stream dialect: resources, the tensor, async and command phases, and timepoints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from irnb.dialects.directives import TERMINATOR, enum, lines, rows
from irnb.dialects.func import TIED_FUNCTION, set_ties
from irnb.dialects.iree_directives import (
    EXPORT,
    MORE,
    ON,
    PARAMETER,
    dynamic_dim_count,
    read_dims,
    read_tied_type,
    result_list,
    tied_types,
    types_of,
    with_dims,
)
from irnb.dialects.spellings import gives, removed, shown, type_of_group
from irnb.ir import Builder, Op, OpaqueType, Type, Value, define, plural
from irnb.ir.types import i1, index
from irnb.syntax.formats import Element, State, compile_format, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

AWAIT = "{{ await(%await_timepoint?) =>}}"
AWAIT_BARE = "{{ await(%await_timepoint?)}}"
TIMEPOINT = " => &result(last)"
_RESULT = "&shaped(results, %result_size)"
SIZED_RESULT = "&result(0){%result_size}"
_SOURCE, _TARGET, _UPDATE = (f"&shaped({name}, %{name}_size)" for name in ("source", "target", "update"))
_UNINITIALIZED = "&flag(uninitialized, $uninitialized)"
_UPDATED = "&tied(target){%target_size}"
_UNUSED: Type = OpaqueType("none")


def declare(name: str, spelling: str, operands: str | None = None, **traits: Any) -> None:
    """`operands` gives the groups' order as bare names, where it is not that of the format."""
    shown(
        f"stream.{name}", spelling + MORE, operands=operands and " ".join(f"%{n}" for n in operands.split()), **traits
    )


def _encoded(name: str) -> str:
    return f"${name}_encoding&dims(%{name}_dims*) in "


@directive("lifetime")
class _Lifetime(Element):
    """`[first, last]`: one slice's part of the op's lifetime_intervals."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.name] = tuple(parser.bracketed("[]", parser.integer))

    def print(self, printer: Printer, op: Op) -> str:
        return str([int(number) for number in op.attributes[self.name]])


def _upgrade_pack(op: Op, build: Builder) -> None:
    """The generic form has one flat list."""
    if (numbers := op.lifetime_intervals) and not isinstance(numbers[0], tuple):
        op.attributes["lifetime_intervals"] = tuple(zip(numbers[::2], numbers[1::2], strict=True))


@directive("offsets_type")
class _OffsetsType(Element):
    """The type of the total length, which each slice's offset shares."""

    def parse(self, parser: Parser, state: State) -> None:
        state.types = [parser.type()] * (1 + len(state.groups["sizes"]))

    def print(self, printer: Printer, op: Op) -> str:
        return op.results[0].type.text


shown("stream.context.resolve", f"{ON}&attrs : &type(results)")
shown("stream.resource.alloc", f"{_UNINITIALIZED}{ON}&attrs : {SIZED_RESULT}")
for _head in (f"{ON}{_UNINITIALIZED}", f"{_UNINITIALIZED}{ON}"):
    removed("stream.resource.alloc", f"{_head}&attrs : &shaped(results, %result_sizes*)")
shown(
    "stream.resource.alloca",
    f" uninitialized&flag(indeterminate, $indeterminate_lifetime){ON} &await_or_colon(%await_timepoint?)&attrs"
    f" {SIZED_RESULT}{TIMEPOINT}",
    operands="%result_size %await_timepoint?",
)
shown(
    "stream.resource.dealloca",
    f"&flag(origin, $prefer_origin){ON}{AWAIT} %source : {_SOURCE}{TIMEPOINT}&attrs",
    operands="%source %source_size %await_timepoint?",
)
shown("stream.resource.retain", f" %source&attrs : {_SOURCE}")
for _name in ("release", "is_terminal"):
    shown(f"stream.resource.{_name}", f" %source&attrs : {_SOURCE}", infer=gives(i1))
shown("stream.resource.size", f"{ON} %source&attrs : &type(source)", infer=gives(index))
declare("resource.map", f"{ON} %source[%offset] : &type(source) -> {_RESULT}")
declare("resource.try_map", ON + " %source[%offset] : &type(source) -> &result(0), &result(1){%result_size}")
declare("resource.load", f" %source[%offset] : {_SOURCE} -> &type(results)", "source source_size offset")
declare("resource.store", f" %value, %target[%offset] : &type(value) -> {_TARGET}", "target target_size offset value")
declare("resource.subview", f" %source[%offset] : {_SOURCE} -> {_RESULT}", "source source_size offset result_size")
declare(
    "resource.pack",
    ON + "{{ offset(%offset?)}} slices({" + rows("&lifetime($lifetime_intervals) = %sizes") + "}) : &offsets_type",
    "offset? sizes*",
    upgrade=_upgrade_pack,
)
shown(
    "stream.resource.constants",
    f"{ON}&attrs :{rows(SIZED_RESULT + ' = $values')}{TIMEPOINT}",
    operands="%result_size*",
)
declare(
    "resource.transients",
    f"{ON}{AWAIT} %source : &result(0){{%source_size}} from %storage : &shaped(storage, %storage_size){TIMEPOINT}",
    "source source_size storage storage_size await_timepoint?",
)
declare(
    "file.constant",
    f"{ON} %source[%offset for %length] : {_SOURCE} -> &type(results)",
    "source source_size offset length",
)
_COPY = " %source[%source_offset], %target[%target_offset], %length : "
declare(
    "file.read",
    f"{ON}{AWAIT}{_COPY}&type(source) -> {_TARGET}{TIMEPOINT}",
    "source source_offset target target_size target_offset length await_timepoint?",
)
declare(
    "file.write",
    f"{ON}{AWAIT}{_COPY}{_SOURCE} -> &type(target){TIMEPOINT}",
    "source source_size source_offset target target_offset length await_timepoint?",
)


@directive("await_or_colon")
class _AwaitOrColon(Element):
    name: str

    def parse(self, parser: Parser, state: State) -> None:
        if parser.accept_word("await"):
            state.groups[self.name] = parser.bracketed("()", parser.operand)
            parser.expect("=>")
        else:
            parser.accept(":")

    def print(self, printer: Printer, op: Op) -> str:
        return f"await({printer.values(values)}) =>" if (values := op.group(self.name)) else ":"


@directive("encoded_signature")
class _EncodedSignature(Element):
    """`(tensor<?xf32>{%n} in resource{%size}, index) -> (...)`. What is no tensor has an unused encoding."""

    spells = ("operand_encodings", "result_encodings", "tied_operands")

    def parse(self, parser: Parser, state: State) -> None:
        arguments, ties, groups = state.groups["arguments"], list[int](), state.groups
        encodings: dict[str, list[Type]] = {"operand": [], "result": []}

        def entry(side: str, read: Callable[[], Type]) -> Type:
            start, encoding, dims = parser.position, _UNUSED, groups.setdefault(f"{side}_dims", [])
            if not parser.peek(("%", "!stream.resource")):
                read_dims(parser, encoding := parser.type(), found := list[Value]())
                if parser.accept_word("in"):
                    dims += found
                else:
                    parser.position, encoding = start, _UNUSED
            encodings[side].append(encoding)
            read_dims(parser, type := read(), groups.setdefault(f"{side}_sizes", []))
            return type

        def result() -> Type:
            return entry("result", lambda: read_tied_type(parser, arguments, ties))

        start, types = parser.position, parser.bracketed("()", lambda: entry("operand", parser.type))
        if len(types) != len(arguments):
            raise parser.error(f"{plural(len(arguments), 'operand')}, but {plural(len(types), 'type')}", start)
        for value, type in zip(arguments, types, strict=True):
            parser.check_type(value, type, start)
        parser.expect("->")
        state.types = parser.bracketed("()", result) if parser.peek("(") else [result()]
        state.attributes.update({f"{side}_encodings": tuple(found) for side, found in encodings.items()})
        set_ties(state, ties)

    def print(self, printer: Printer, op: Op) -> str:
        def entries(side: str, values: Sequence[Value], texts: list[str]) -> list[str]:
            encodings = op.attributes[f"{side}_encodings"]
            dims = with_dims(printer, encodings, op.group(f"{side}_dims"))
            sizes = with_dims(printer, types_of(values), op.group(f"{side}_sizes"))
            return [
                (f"{encoding}{dim} in " if encoding.text not in ("none", "!util.unused") else "") + text + size
                for encoding, dim, text, size in zip(encodings, dims, texts, sizes, strict=True)
            ]

        operands = entries("operand", op.arguments, [value.type.text for value in op.arguments])
        return f"({', '.join(operands)}) -> {result_list(entries('result', op.results, tied_types(op, op.results)))}"


_FROM, _TO, _INTO = _encoded("source") + _SOURCE, _encoded("result") + _RESULT, _encoded("target") + _UPDATED
_SOURCES, _TARGETS = (f"{name} {name}_dims* {name}_size" for name in ("source", "target"))
_ENTRY = " &entry_points{{[%workload*]}}"
declare("tensor.import", f"{ON}&flag(consume, $consume) %source : &type(source) -> {_TO}")
declare("tensor.export", f"{ON} %source : {_FROM} -> &type(results)")
shown("stream.tensor.sizeof", f"{ON} $encoding&dims(%dims*)&attrs : &type(results)")
declare("tensor.empty", f"{ON} : {_TO}")
declare("tensor.constant", f"{ON} : {_encoded('result')}&type(results) = $value")
declare("tensor.splat", f"{ON} %value : &type(value) -> {_TO}")
for _name in ("clone", "encode"):
    declare(f"tensor.{_name}", f"{ON} %source : {_FROM} -> {_TO}")
declare(
    "tensor.slice",
    f"{ON} %source[%starts* for %lengths*] : {_FROM} -> {_TO}",
    f"{_SOURCES} starts* lengths* result_dims* result_size",
)
declare(
    "tensor.fill",
    f"{ON} %value, %target[%starts* for %lengths*] : &type(value) -> {_INTO}",
    f"{_TARGETS} starts* lengths* value",
)
declare(
    "tensor.update",
    f"{ON} %update, %target[%starts*] : {_encoded('update')}{_UPDATE} -> {_INTO}",
    f"{_TARGETS} starts* update update_dims* update_size",
)
declare("tensor.load", " %source{{[%indices*]}} : " + f"{_FROM} -> &type(results)", f"{_SOURCES} indices*")
declare("tensor.store", " %value, %target{{[%indices*]}} : &type(value) -> " + _INTO, f"{_TARGETS} indices* value")
declare("tensor.parameter.load", f"{ON} {PARAMETER} : {_TO}")
declare(
    "tensor.parameter.write",
    f"{ON} %source -> {PARAMETER} : {_FROM}",
    f"{_SOURCES} scope? key parameter_offset",
    infer=type_of_group("source"),
)
shown(
    "stream.tensor.dispatch",
    f"{ON}{_ENTRY}(%arguments*)&attrs : &encoded_signature",
    operands="%workload* %arguments* %operand_sizes* %operand_dims* %result_sizes* %result_dims*",
)


@directive("traced")
class _Traced(Element):
    """`%resource : tensor<?xf32>{%n} in resource{%size}`, for each resource."""

    spells = ("resource_encodings",)

    def parse(self, parser: Parser, state: State) -> None:
        resources, sizes, dims = (state.groups.setdefault(name, []) for name in state.definition.groups)

        def entry() -> Type:
            resources.append(parser.operand())
            parser.expect(":")
            read_dims(parser, encoding := parser.type(), dims)
            parser.expect("in")
            parser.types_of(resources[-1:])
            read_dims(parser, resources[-1].type, sizes)
            return encoding

        state.attributes["resource_encodings"] = tuple(parser.bracketed("[]", entry))

    def print(self, printer: Printer, op: Op) -> str:
        dims = with_dims(printer, op.resource_encodings, op.dims)
        entries = zip(op.resources, op.resource_encodings, dims, op.sizes, strict=True)
        return f"[{lines(printer, [f'{r} : {type}{dim} in {r.type}{{{size}}}' for r, type, dim, size in entries])}]"


declare("tensor.trace", " &string($key) = &traced", "resources* sizes* dims*")


@directive("ranges_of")
class _RangesOf(Element):
    """`%resource[%offset to %end for %length], %scalar`. Before 2023 a resource had no range."""

    def parse(self, parser: Parser, state: State) -> None:
        def argument() -> Value:
            value = parser.operand()
            if parser.accept("["):
                for name, closer in (("offsets", "to"), ("ends", "for"), ("lengths", "]")):
                    state.groups.setdefault(name, []).append(parser.operand())
                    parser.expect(closer)
            return value

        state.groups["arguments"] = parser.bracketed("()", argument)

    def print(self, printer: Printer, op: Op) -> str:
        ranges = (f"[{a} to {b} for {n}]" for a, b, n in zip(op.offsets, op.ends, op.lengths, strict=True))
        texts = (f"{value}{next(ranges, '') if dynamic_dim_count(value.type) else ''}" for value in op.arguments)
        return f"({', '.join(texts)})"


@directive("with")
class _With(Element):
    """`with(%outer as %inner: resource{%size})`. The inner names are those of `&body`."""

    name: str
    sizes: str

    def parse(self, parser: Parser, state: State) -> None:
        def capture() -> Value:
            start, value = parser.position, parser.operand()
            parser.expect("as")
            state.arguments.append(parser.argument())
            parser.check_type(value, state.arguments[-1][1], start)
            read_dims(parser, value.type, state.groups.setdefault(self.sizes, []))
            return value

        parser.expect("with")
        state.groups[self.name] = parser.bracketed("()", capture)

    def print(self, printer: Printer, op: Op) -> str:
        values = op.group(self.name)
        triples = zip(
            values, op.body.arguments, with_dims(printer, types_of(values), op.group(self.sizes)), strict=True
        )
        return f"with({', '.join(f'{outer} as {inner}: {inner.type}{size}' for outer, inner, size in triples)})"


def _upgrade_transfer(op: Op, build: Builder) -> None:
    if "result_affinity" in op.attributes:
        op.attributes["target_affinity"] = op.attributes.pop("result_affinity")


_SPAN = "[%target_offset to %target_end for %length]"
_TARGET_SPAN = "target target_size target_offset target_end"
_CALL = "&ranges_of&attrs : (&shaped(arguments, %argument_sizes*)) -> &tied_results(%result_sizes*)"
_CALLED = "%arguments* %argument_sizes* %offsets* %ends* %lengths* %result_sizes*"
_WITH = " &with(%arguments*, %argument_sizes*)"
_REGION: dict[str, Any] = {"regions": 1, "implicit_terminator": "stream.yield"}
shown("stream.async.alloca", f"{ON}&attrs : {_RESULT}")
declare("async.constant", f"{ON}{AWAIT_BARE} : {_RESULT} = $value")
declare("async.splat", f"{ON}{AWAIT_BARE} %value : &type(value) -> {_RESULT}")
shown("stream.async.cast", f"{ON} %source : {_SOURCE} -> {_RESULT}&attrs")
declare("async.clone", f"{ON} %source : {_SOURCE} -> {_RESULT}")
declare("async.barrier", f"{ON} %source : {_SOURCE}", infer=type_of_group("source"))
declare(
    "async.slice",
    f"{ON} %source[%offset to %end] : {_SOURCE} -> {_RESULT}",
    "source source_size offset end result_size",
)
declare("async.fill", f"{ON} %value, %target{_SPAN} : &type(value) -> {_UPDATED}", f"{_TARGET_SPAN} length value")
declare(
    "async.update",
    f"{ON} %update, %target[%target_offset to %target_end] : {_UPDATE} -> {_UPDATED}",
    f"{_TARGET_SPAN} update update_size",
)
declare(
    "async.copy",
    f"{ON} %source[%source_offset to %source_end], %target[%target_offset to %target_end], %length"
    f" : {_SOURCE} -> {_UPDATED}",
    f"{_TARGET_SPAN} source source_size source_offset source_end length",
)
declare(
    "async.transfer",
    "{{ on($execution_affinity)}} %source : " + _SOURCE + "{{ from($source_affinity)}} ->{{ to($target_affinity)}} "
    + _RESULT + "{{ storage = " + enum("storage", "copy reuse") + "}}",
    upgrade=_upgrade_transfer,
)  # fmt: skip
declare("async.load", f" %source[%offset] : {_SOURCE} -> &type(results)", "source source_size offset")
declare("async.store", f" %value, %target[%offset] : &type(value) -> {_UPDATED}", "target target_size offset value")
shown("stream.async.dispatch", f"{ON}{_ENTRY}{_CALL}", operands=f"%workload* {_CALLED}")
shown("stream.async.call", f"{ON} $callee{_CALL}", operands=_CALLED)
shown("stream.async.func", TIED_FUNCTION, regions=1, isolated=True)
declare(
    "async.execute",
    ON + AWAIT + _WITH + "{{ -> &tied_results(%result_sizes*, timed)}} &body" + TIMEPOINT,
    "arguments* argument_sizes* result_sizes* await_timepoint?",
    **_REGION,
)
declare("async.concurrent", ON + _WITH + "{{ -> &tied_results(%result_sizes*)}} &body", **_REGION)


@directive("sized_values")
class _SizedValues(Element):
    """`%a, %b : resource{%n}, resource{%m}`. The sizes are the second half of the operands."""

    name: str

    def is_next(self, parser: Parser) -> bool:
        return parser.at_operand()

    def is_present(self, op: Op) -> bool:
        return bool(op.operands)

    def parse(self, parser: Parser, state: State) -> None:
        compile_format("%values* : &shaped(values, %sizes*)").parse(parser, state)
        state.groups[self.name] = state.groups["values"] + state.groups["sizes"]

    def print(self, printer: Printer, op: Op) -> str:
        values, sizes = op.operands[: len(op.operands) // 2], op.operands[len(op.operands) // 2 :]
        types = (f"{value.type}{{{size}}}" for value, size in zip(values, sizes, strict=True))
        return f"{printer.values(values)} : {', '.join(types)}"


define("stream.yield", "&attrs{{ &sized_values(%values_and_sizes*)}}", results=0, terminator=True)

_PART = f"%target[%offset for %length] : {_TARGET}"
_ACCESSED = (
    enum("resource_accesses", "none ro wo rw") + " %resources[%offsets for %lengths] : &shaped(resources, %sizes)"
)
declare(
    "cmd.execute",
    f"&flag(once, $once){ON}{AWAIT}{_WITH} &body{TIMEPOINT}",
    "arguments* argument_sizes* await_timepoint?",
    **_REGION,
)
for _name in ("concurrent", "serial"):
    declare(f"cmd.{_name}", " &region", **_REGION)
declare("cmd.flush", "{{ to($source_affinity)}} " + _PART, "target target_size offset length")
declare("cmd.invalidate", "{{ from($source_affinity)}} " + _PART, "target target_size offset length")
declare("cmd.discard", f" {_PART}", "target target_size offset length")
declare(
    "cmd.fill",
    f" %value, %target[%offset for %length] : &type(value) -> {_TARGET}",
    "target target_size offset length value",
)
declare(
    "cmd.copy",
    f"{_COPY}{_SOURCE} -> {_TARGET}",
    "source source_size source_offset target target_size target_offset length",
)
declare(
    "cmd.dispatch",
    _ENTRY + "{{(%arguments* : &type(arguments))}} {" + rows(_ACCESSED) + "}",
    "workload* arguments* resources* sizes* offsets* lengths*",
)

shown("stream.timepoint.immediate", f"&attrs{TIMEPOINT}")
declare("timepoint.import", f"{ON} %sources* : (&type(sources)){TIMEPOINT}")
declare("timepoint.export", f"{ON} %await_timepoint => &results(parenthesized)")
declare("timepoint.chain_external", f"{ON} %await_timepoint => (%targets* : &type(targets))")
declare("timepoint.join", f" max(%await_timepoints*){TIMEPOINT}")
declare("timepoint.barrier", f"{ON} %source : &result(0){{%source_size}}{TIMEPOINT}")
declare(
    "timepoint.await",
    f"{ON}&flag(sync, $sync) %await_timepoint => %resources* : &shaped(resources, %sizes*)",
    "resources* sizes* await_timepoint",
    infer=type_of_group("resources"),
)

declare(
    "channel.create",
    ON + "{{ id(%id?)}}{{ group($group)}}{{ rank(%rank?)}}{{ count(%count?)}} : &type(results)",
)
declare("channel.split", " %channel, %color, %key : &type(channel) -> &type(results)")
for _name in ("count", "rank"):
    declare(f"channel.{_name}", " %channel : &type(results)")

shown(
    "stream.executable",
    f"&visibility $sym_name:symbol{MORE} &region",
    regions=1,
    isolated=True,
    implicit_terminator="stream.executable.end",
)
define("stream.executable.end", "&attrs", results=0, terminator=True)
shown("stream.executable.export", EXPORT, regions=1, isolated=True)
define("stream.return", TERMINATOR, results=0, terminator=True)
shown("stream.binding.subspan", " %binding[%offset]&attrs : &type(binding) -> &type(results)&dims(%dims*)")
for _name in ("count", "id", "size"):
    shown(f"stream.dispatch.workgroup.{_name}", "[$dimension:index]&attrs : &type(results)")
