"""The ops of IREE's hal dialect that make up a function's ABI: buffer views, fences and aliased results."""

from __future__ import annotations

from irnb.dialects import sizes
from irnb.dialects.constraints import are, obstacle, one_per_dynamic_dim
from irnb.dialects.directives import enum
from irnb.dialects.iree_directives import MORE
from irnb.dialects.spellings import become, removed, shown, type_of_group
from irnb.ir import Builder, Op, TensorType, define
from irnb.ir.ops import SEGMENTS
from irnb.ir.types import i32, index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

BUFFER_VIEW, FENCE = "!hal.buffer_view", "!hal.fence"

_ON = "{{ on($affinity)}}"
_NAME = "{{ &string($name)}}"
_WAIT = "{{ wait(%wait_fence?) =>}}"
_SIZED_SOURCE = obstacle(are(TensorType, "source"), one_per_dynamic_dim("source_dims", "source"))


def on(name: str) -> str:
    """The format of the object that an op acts on."""
    return f"<%{name} : &type({name})>"


def flags(name: str) -> str:
    """The format of an op's flags, given the one that there is. Older IR leaves them out."""
    return f"{{{{ flags({enum('flags', {1: name}, style='always')})}}}}"


FLAGS = flags("Reserved")


@directive("encoding")
class _Encoding(Element):
    """`tensor<4xui8> as `, where callers see another type than the function does."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        start, type = parser.position, parser.type()
        if parser.accept_word("as"):
            state.attributes[self.name] = type
        else:
            parser.position = start

    def print(self, printer: Printer, op: Op) -> str:
        return f"{op.attributes[self.name]} as " if self.name in op.attributes else ""


def _upgrade_import(op: Op, build: Builder) -> None:
    """Its last two operand groups are newer than the op."""
    counts = op.attributes.get(SEGMENTS, (1, len(op.operands) - 1))
    op.attributes[SEGMENTS] = (*counts, 0, 0)[:4]
    _drop_default(op, build)


def _drop_default(op: Op, build: Builder) -> None:
    """The generic form spells out an encoding that equals the tensor's type."""
    for name, value in (("target_encoding", op.result), ("source_encoding", op.source)):
        if op.attributes.get(name) is value.type:
            del op.attributes[name]


define(
    "hal.tensor.import",
    f"{_ON}{_WAIT}&flag(consume, $consume) %source{{{{ offset(%byte_offset?)}}}}{_NAME} : &type(source) -> "
    "&encoding($target_encoding)&shaped(results, %target_dims*)&attrs",
    operands="%source %target_dims* %wait_fence? %byte_offset?",
    results=1,  # not pure: it reads a buffer, which may be written between two imports
    upgrade=_upgrade_import,
    display_only=obstacle(
        lambda op: op.byte_offset and "it starts at an offset",
        are(TensorType, "results"),
        one_per_dynamic_dim("target_dims", "results"),
    ),
)
define(
    "hal.tensor.export",
    f"{_ON} %source{_NAME} : &encoding($source_encoding)&shaped(source, %source_dims*) -> &type(results)&attrs",
    results=1,
    pure=True,
    upgrade=_drop_default,
    display_only=_SIZED_SOURCE,
)


def _alias_storage(op: Op, build: Builder) -> None:
    """Until May 2024 an export could name its storage."""
    source, dims = op.source, op.source_dims
    aliased = build.value("hal.tensor.alias", source, dims, op.storage or op.bare_storage)
    del op.attributes[SEGMENTS]
    become(op, "hal.tensor.export")
    op.set_operands([aliased, *dims])


removed(
    "hal.tensor.export",
    f" %source{_NAME} into{{{{(%storage? : &type(storage))}}}}{{{{ %bare_storage?}}}}"
    " : &encoding($source_encoding)&shaped(source, %source_dims*) -> &type(results)&attrs",
    upgrade=_alias_storage,
)
shown(
    "hal.tensor.transients",
    f"{_ON} %source : &shaped(source, %source_dims*) from %storage : &type(storage)&attrs",
    infer=type_of_group("source"),
)
define(
    "hal.tensor.alias",
    f"{_ON}{_WAIT} %source : &shaped(source, %source_dims*) to %storage : &type(storage)&attrs",
    operands="%source %source_dims* %storage %wait_fence?",
    results=1,
    infer=type_of_group("source"),
    display_only=_SIZED_SOURCE,
)
define(
    "hal.tensor.barrier",
    f" join(%sources* : &type(sources)) => %signal_fence : &type(signal_fence){MORE}",
    infer=type_of_group("sources"),
)
sizes.SIZE_RULES["hal.tensor.import"] = sizes.listed_in("target_dims")
sizes.SIZE_RULES["hal.tensor.alias"] = sizes.same_as("source")
sizes.SIZE_RULES["hal.tensor.barrier"] = sizes.same_as("sources")

define(
    "hal.buffer_view.dim",
    f"{on('source')}[$index:index] : &type(results){MORE}",
    results=1,
    pure=True,
    display_only=obstacle(are(index, "results")),
)
define("hal.devices.get", " %ordinal&attrs : &type(results)", results=1, pure=True, name_hint="device")


define(
    "hal.fence.create",
    f" device(%device : &type(device)){FLAGS} : &type(results){MORE}",
    results=1,
    pure=True,
)
define(
    "hal.fence.await",
    f" until([%fences*]) timeout_millis(%timeout){FLAGS} : &type(results){MORE}",
    operands="%timeout %fences*",
    results=1,
    infer=lambda op: [i32],
    display_only=obstacle(are(i32, "results")),
)
define("hal.fence.signal", f"{on('fence')}{MORE}", results=0)
