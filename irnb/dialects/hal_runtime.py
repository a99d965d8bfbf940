"""The ops of IREE's hal dialect that drive devices and hold executables. irnb only shows them."""

from __future__ import annotations

from irnb.dialects.directives import enum, rows
from irnb.dialects.hal import FLAGS, flags, on
from irnb.dialects.iree_directives import MORE, result_list
from irnb.dialects.spellings import become, equal_groups, removed, shown
from irnb.ir import Builder, Op, Region, define
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer


def _bits(names: str) -> dict[int, str]:
    return {1 << bit: name for bit, name in enumerate(names.split()) if name != "-"}


_MEMORY_TYPES = _bits("Optimal HostVisible HostCoherent HostCached DeviceVisible") | {
    70: "HostLocal",
    48: "DeviceLocal",
}
_USAGES = _bits(
    "TransferSource TransferTarget - - - - - - DispatchIndirectParameters DispatchUniformRead DispatchStorageRead "
    "DispatchStorageWrite DispatchImageRead DispatchImageWrite - - SharingExport SharingReplicate SharingConcurrent "
    "SharingImmutable - - - - MappingScoped MappingPersistent MappingOptional MappingAccessRandom "
    "MappingAccessSequentialWrite"
)
_STAGES = _bits("CommandIssue CommandProcess Dispatch Transfer CommandRetire Host")
_CONSTANT_KINDS = f" type({enum('memory_types', _MEMORY_TYPES)}) usage({enum('buffer_usage', _USAGES)})"
_KINDS = " type(%memory_types) usage(%buffer_usage)"
_AFFINITY = " affinity(%queue_affinity)"
_RESULTS = f" : &type(results){MORE}"
_SIZED = " : &type(results){%result_size}" + MORE
_LAYOUT = " layout(&stripped($layout, hal.pipeline.layout))"


def _typed(name: str, group: str = "") -> str:
    return f" {name}(%{group or name} : &type({group or name}))"


_DEVICE, _SOURCE, _TARGET = map(_typed, ("device", "source", "target"))

shown("hal.ex.shared_device", "&attrs : &type(results)")
shown(
    "hal.ex.file.from_memory",
    f"{_DEVICE}{_AFFINITY} access({enum('access', _bits('Read Write Discard MayAlias Unaligned Any'))})"
    f"{_typed('buffer')}[%offset for %length] flags(%flags){_RESULTS}",
)
shown("hal.element_type", "<$type>&attrs : &type(results)")
shown("hal.encoding_type", "<dense_row_major>&attrs : &type(results)")
shown("hal.memory_type", f"<{enum('type', _MEMORY_TYPES)}>&attrs : &type(results)")
shown("hal.buffer_usage", f"<{enum('usage', _USAGES)}>&attrs : &type(results)")

_ALLOCATOR, _RANGE = on("allocator"), f"{_SOURCE}[%offset, %length]"
shown("hal.allocator.allocate", f"{_ALLOCATOR}{_AFFINITY}{_KINDS}{_SIZED}")
removed("hal.allocator.allocate", _ALLOCATOR + "{{ affinity(%queue_affinity?)}}" + _CONSTANT_KINDS + _SIZED)
shown(
    "hal.allocator.import",
    f"{_ALLOCATOR}{_RANGE}{_AFFINITY}{_KINDS}{_RESULTS}",
    operands="%allocator %queue_affinity %memory_types %buffer_usage %source %offset %length",
)
removed("hal.allocator.import", f"{_ALLOCATOR}{_RANGE}{_AFFINITY}{_CONSTANT_KINDS}{_RESULTS}")
for _name in ("allocate.initialized", "map", "try_map"):
    shown(
        f"hal.allocator.{_name}",
        _ALLOCATOR + _RANGE + _CONSTANT_KINDS.replace(" usage(", "{{ usage(") + "}}" + _RESULTS,
    )
shown(
    "hal.allocator.resolve_memory_properties",
    "{{ for($affinity)}} lifetime("
    + enum("lifetime", "* external staging transient variable constant")
    + ")" + _RESULTS,
)  # fmt: skip
shown(
    "hal.allocator.select",
    f" from([{rows('(%devices, %affinities : &type(devices), &type(affinities))')}]){_KINDS}{_RESULTS}",
    operands="%devices* %affinities* %memory_types %buffer_usage",
    upgrade=equal_groups,
)
shown("hal.allocator.select.attr", f" from($optimal_set){_CONSTANT_KINDS}{_RESULTS}")

_BUFFER, _VIEW = on("buffer"), on("view")
_SHAPE = " shape([%shape*]) type(%element_type) encoding(%encoding_type)"
shown(
    "hal.buffer.assert",
    f"{_BUFFER} message($message){_typed('allocator')} minimum_length(%length){_CONSTANT_KINDS}{MORE}",
)
shown("hal.buffer.allocation.preserve", _BUFFER + MORE)
for _name in ("allocation.discard", "allocation.is_terminal", "length"):
    shown(f"hal.buffer.{_name}", _BUFFER + _RESULTS)
shown("hal.buffer.subspan", f"{_BUFFER}[%offset, %length]{_RESULTS}")
shown("hal.buffer.load", f"{_BUFFER}[%offset]{_RESULTS}")
shown("hal.buffer.store", f"{_BUFFER}[%offset]{_typed('value')}{MORE}", operands="%value %buffer %offset")
shown(
    "hal.buffer_view.create",
    f"{_typed('buffer')}[%offset, %length]{_SHAPE}{_RESULTS}",
    operands="%buffer %offset %length %element_type %encoding_type %shape*",
)
removed("hal.buffer_view.create", f"{_typed('buffer')}{_SHAPE}{_RESULTS}")
shown(
    "hal.buffer_view.assert",
    f"{_VIEW} message($message){_SHAPE}{MORE}",
    operands="%view %element_type %encoding_type %shape*",
)
for _name in ("buffer", "element_type", "encoding_type", "rank"):
    shown(f"hal.buffer_view.{_name}", _VIEW + _RESULTS)
shown("hal.buffer_view.trace", f" &string($key) = %views* : &type(views){MORE}", f" %views* : &type(views){MORE}")

shown(
    "hal.channel.create",
    f"{_DEVICE}{_AFFINITY}{FLAGS} id(%id) group(%group) rank(%rank) count(%count){_RESULTS}",
)
removed("hal.channel.create", f"{_DEVICE}{_AFFINITY} rank(%rank) count(%count){_RESULTS}")
shown("hal.channel.split", f"{on('channel')} color(%color) key(%key){FLAGS}{_RESULTS}")
shown("hal.channel.rank_and_count", on("channel") + _RESULTS)

_COMMANDS = on("commands")
_MODES = f" mode({enum('modes', {1: 'OneShot', 16: 'AllowInlineExecution'})})"
_MODES += f" categories({enum('command_categories', _bits('Transfer Dispatch'))})"
_CAPACITY = "{{ bindings(%capacity?)}}"
_BINDING = "(%buffers : &type(buffers))[%offsets, %lengths]"
_BINDINGS = f" bindings([{rows(_BINDING)}])"
_BOUND = "%buffers* %offsets* %lengths*"
_TRANSFER = f"{_SOURCE}[%source_offset]{_TARGET}[%target_offset] length(%length){FLAGS}{MORE}"
_GRID, _INDIRECT_GRID = " workgroups([%x, %y, %z])", f"{_typed('workgroups')}[%workgroups_offset]"
_CONSTANTS = "{{ constants([%constants*])}}"
shown("hal.command_buffer.create", f"{_DEVICE}{_MODES}{_AFFINITY}{_CAPACITY}{_RESULTS}")
removed("hal.command_buffer.create", f"{_DEVICE}{_MODES}{_CAPACITY}{_RESULTS}")
for _name in ("begin", "end", "end_debug_group", "finalize"):
    shown(f"hal.command_buffer.{_name}", _COMMANDS + MORE)
shown("hal.command_buffer.device", _COMMANDS + _RESULTS)
shown("hal.command_buffer.begin_debug_group", f"{_COMMANDS} label($label){MORE}")
shown(
    "hal.command_buffer.execution_barrier",
    f"{_COMMANDS} source({enum('source_stage_mask', _STAGES)})"
    f" target({enum('target_stage_mask', _STAGES)}){FLAGS}{MORE}",
)
shown("hal.command_buffer.fill_buffer", f"{_COMMANDS}{_TARGET}[%offset, %length]{_typed('pattern')}{FLAGS}{MORE}")
shown("hal.command_buffer.copy_buffer", _COMMANDS + _TRANSFER)
shown(
    "hal.command_buffer.update_buffer", _COMMANDS + _TRANSFER.replace("&type(source)", "&shaped(source, %source_size)")
)
for _name in ("flush_buffer", "invalidate_buffer"):
    shown(f"hal.command_buffer.{_name}", f"{_COMMANDS}{_TARGET}[%offset, %length]{MORE}")
for _name, _grid, _groups in (("", _GRID, "%x %y %z"), (".indirect", _INDIRECT_GRID, "%workgroups %workgroups_offset")):
    _name = f"hal.command_buffer.dispatch{_name}"
    shown(
        _name,
        f"{_COMMANDS}{_TARGET}[%entry_point]{_grid}{_CONSTANTS}{_BINDINGS}{FLAGS}{MORE}",
        operands=f"%commands %target %entry_point {_groups} %constants* {_BOUND}",
    )
    removed(_name, f"{_COMMANDS}{_TARGET}[%entry_point]{_grid}{{{{ flags($flags:keyword)}}}}{MORE}")
    removed(_name, f"{_COMMANDS}{_TARGET}[$entry_point:index]{_grid}{MORE}")
    shown(f"{_name}.symbol", f"{_COMMANDS} target($entry_point){_grid}{MORE}")
shown(
    "hal.command_buffer.push_constants",
    f"{_COMMANDS}{_typed('layout')} offset($offset:index) values([%values*]) : &type(values){MORE}",
)
shown(
    "hal.command_buffer.push_descriptor_set",
    f"{_COMMANDS}{_typed('layout')}[%set] bindings([{rows('%ordinals = ' + _BINDING)}]){MORE}",
    operands=f"%commands %layout %set %ordinals* {_BOUND}",
)
shown(
    "hal.command_buffer.bind_descriptor_set",
    _COMMANDS + _typed("layout") + "[%number]" + _typed("set") + "{{ offsets([%offsets*])}}" + MORE,
)


@directive("conditions")
class _Conditions(Element):
    """`#condition { ... }, #other { ... }`."""

    spells = ("conditions",)

    def parse(self, parser: Parser, state: State) -> None:
        cases = parser.separated(lambda: (parser.attribute(), parser.region(state)))
        state.attributes["conditions"] = tuple(condition for condition, _ in cases)

    def print(self, printer: Printer, op: Op) -> str:
        cases = zip(op.conditions, op.regions, strict=True)
        return ", ".join(f"{printer.attribute(condition)} {printer.region(region)}" for condition, region in cases)


_ON_DEVICE = on("device")
_QUEUE = f"{_ON_DEVICE}{_AFFINITY} wait(%wait_fence) signal(%signal_fence)"
shown("hal.devices.count", "&attrs : &type(results)")
shown("hal.device.resolve", "{{ on(&stripped($affinity, hal.device.affinity))}}&attrs : &type(results)")
shown("hal.device.allocator", _ON_DEVICE + _RESULTS)
shown(
    "hal.device.query",
    _ON_DEVICE + " key(&string($category) :: &string($key)) : &type(results){{ = $default_value}}" + MORE,
)
shown("hal.device.switch", _ON_DEVICE + "{{ -> &type(results)}} &conditions" + MORE, regions=None)
shown("hal.device.memoize", f"{_ON_DEVICE}{_AFFINITY} -> &type(results){MORE} &region", regions=1)
shown(
    "hal.device.queue.alloca",
    f"{_QUEUE} pool(%pool){_KINDS}{flags('IndeterminateLifetime')}{_SIZED}",
)
removed("hal.device.queue.alloca", f"{_QUEUE} pool(%pool){_CONSTANT_KINDS}{{{{ flags($flags:keyword)}}}}{_SIZED}")
shown(
    "hal.device.queue.dealloca",
    f"{_QUEUE}{_typed('buffer')}{flags('PreferOrigin')}{MORE}",
)
shown("hal.device.queue.fill", f"{_QUEUE}{_TARGET}[%offset] length(%length){_typed('pattern')}{FLAGS}{MORE}")
for _name in ("copy", "read", "update", "write"):
    shown(f"hal.device.queue.{_name}", _QUEUE + _TRANSFER)
shown("hal.device.queue.barrier", f"{_QUEUE}{FLAGS}{MORE}")
shown("hal.device.queue.flush", f"{_ON_DEVICE}{_AFFINITY}{MORE}")


def _upgrade_execute(op: Op, build: Builder) -> None:
    """Before 2025 it took any number of command buffers, and with none it was a barrier."""
    if len(op.commands) <= 1:
        become(op, "hal.device.queue.execute" if op.commands else "hal.device.queue.barrier")


shown("hal.device.queue.execute", f"{_QUEUE} commands(%commands){FLAGS}{MORE}")
removed("hal.device.queue.execute", _QUEUE + "{{ commands([%commands*])}}" + MORE, upgrade=_upgrade_execute)
shown(
    "hal.device.queue.execute.indirect",
    f"{_QUEUE} commands(%commands){_BINDINGS}{FLAGS}{MORE}",
    operands=f"%device %queue_affinity %wait_fence %signal_fence %commands {_BOUND}",
    upgrade=equal_groups,
)

shown("hal.fence.join", f" at([%fences*]){FLAGS} -> &type(results){MORE}")
shown("hal.fence.query", on("fence") + _RESULTS)
shown("hal.fence.fail", f"{on('fence')} status(%status){MORE}")


@directive("export_regions")
class _ExportRegions(Element):
    """`condition(...) -> i1 { ... } fallback(@other)`, then `count(...) -> (...) { ... }`. Brings its own space.

    The count is the op's first region and the condition its second.
    """

    spells = ("condition_fallback",)

    def parse(self, parser: Parser, state: State) -> None:
        def region(keyword: str) -> Region:
            if not parser.accept_word(keyword):
                return Region()
            arguments = parser.bracketed("()", parser.argument)
            parser.expect("->")
            parser.result_types()
            return parser.region(state, arguments)

        condition = region("condition")
        if parser.accept_word("fallback"):
            parser.expect("(")
            state.attributes["condition_fallback"] = parser.attribute()
            parser.expect(")")
        state.regions = [region("count"), condition]

    def print(self, printer: Printer, op: Op) -> str:
        def region(keyword: str, region: Region, results: str) -> str:
            if not region.blocks:
                return ""
            return (
                f" {keyword}({printer.arguments(region.blocks[0])}) -> {results} {printer.region(region, header=False)}"
            )

        fallback = op.attributes.get("condition_fallback")
        text = region("condition", op.regions[1], "i1") + (
            f" fallback({printer.attribute(fallback)})" if fallback else ""
        )
        return text + region("count", op.regions[0], "(index, index, index)")


@directive("bare_count")
class _BareCount(Element):
    """Before 2025, the count was a region at the end of the op. It is never printed."""

    def parse(self, parser: Parser, state: State) -> None:
        if parser.peek("{"):
            state.regions[0] = parser.region(state)
            state.regions.pop()

    def print(self, printer: Printer, op: Op) -> str:
        return ""


@directive("keys")
class _Keys(Element):
    """`"a"`, or `("a", "b")`."""

    spells = ("keys",)

    def is_present(self, op: Op) -> bool:
        return bool(op.attributes.get("keys"))

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes["keys"] = tuple(
            parser.bracketed("()", parser.string) if parser.peek("(") else [parser.string()]
        )

    def print(self, printer: Printer, op: Op) -> str:
        return result_list([printer.attribute(key) for key in op.keys])


def _container(name: str, *heads: str, end: str) -> None:
    formats = (f"&visibility&flag(lazy, $lazy) $sym_name:symbol{head}{MORE} &region" for head in heads)
    shown(f"hal.{name}", *formats, regions=1, isolated=True, implicit_terminator=f"hal.{end}")
    define(f"hal.{end}", "&attrs", results=0, terminator=True)


_TARGETED = "&stripped($target, hal.executable.target)"
_container("executable", "", end="executable_end")
_container(
    "executable.source", "{{ <objects = &stripped($objects, hal.executable.objects)>}}", end="executable.source_end"
)
_container(
    "executable.variant",
    f" target({_TARGETED})" + "{{ objects($objects)}}{{ sources($sources)}}",
    f", target = {_TARGETED}" + "{{, objects = $objects}}",
    end="executable.variant_end",
)
shown(
    "hal.executable.export",
    "&visibility $sym_name:symbol{{ ordinal($ordinal:index)}}{{" + _LAYOUT + "}}&export_regions"
    f"&inherent(workgroup_size|subgroup_size|workgroup_local_memory|source_locs){MORE}&bare_count",
    formerly="hal.executable.entry_point",
    regions=2,
    isolated=True,
)
shown("hal.executable.binary", f"&visibility $sym_name:symbol&inherent(format|data|mime_type){MORE}")
shown("hal.executable.condition", f"&function&function_body{MORE}", regions=1, isolated=True)
shown("hal.executable.constant.block", "&function{{ as &keys}}" + MORE + "&function_body", regions=1, isolated=True)
define("hal.return", "{{ %values* : &type(values)}}&attrs", results=0, terminator=True)
shown("hal.executable.constant.load", " &string($key)&attrs : &type(results)")
shown("hal.executable.create", f"{_DEVICE}{_AFFINITY} target($executable_target){_CONSTANTS}{_RESULTS}")
removed(
    "hal.executable.create", _DEVICE + " target($executable_target){{ layouts([%layouts*])}}" + _CONSTANTS + _RESULTS
)
shown("hal.executable.lookup", f"{_DEVICE} executable($executable){_RESULTS}")
shown("hal.executable.lookup.function", f"{_TARGET} function($entry_point){_RESULTS}")
shown("hal.executable.export.ordinal", f" target($entry_point){_RESULTS}")
shown("hal.executable.calculate_workgroups", _DEVICE + " target($entry_point){{ workload([%workload*])}}" + _RESULTS)
shown("hal.descriptor_set_layout.create", f"{_DEVICE} flags($flags:keyword) bindings($bindings){_RESULTS}")
shown("hal.pipeline_layout.create", f"{_DEVICE} push_constants($push_constants:index) layouts([%layouts*]){_RESULTS}")
shown("hal.pipeline_layout.lookup", f"{_DEVICE}{_LAYOUT}{_RESULTS}")

_VALUES = "{{ alignment($alignment:index)}}{{ values($values)}}&attrs : &type(results)"
_ALIGNMENT, _OFFSET = "{{ alignment($alignment:index)}}", "{{ offset(%offset?)}}"
_ACCESS = "{{ flags(" + enum("descriptor_flags", _bits("ReadOnly Indirect")) + ")}}&attrs : &type(results)&dims(%dims*)"
for _name in ("count", "id", "size"):
    shown(
        f"hal.interface.workgroup.{_name}",
        "[$dimension:index]{{ upper_bound $upper_bound:index}}&attrs : &type(results)",
    )
shown("hal.interface.constant.load", f"{_LAYOUT} ordinal($ordinal:index){_VALUES}")
removed("hal.interface.constant.load", f"[$index:index]{_VALUES}")
shown("hal.interface.binding.subspan", f"{_LAYOUT} binding($binding:index){_ALIGNMENT}{_OFFSET}{_ACCESS}")
for _parts in (_ALIGNMENT + _OFFSET, _OFFSET + _ALIGNMENT):
    removed(
        "hal.interface.binding.subspan",
        "{{"
        + _LAYOUT
        + "}} set($set:index) binding($binding:index){{ type($descriptor_type:keyword)}}"
        + _parts
        + _ACCESS,
    )
