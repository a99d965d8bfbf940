"""IREE's util dialect, and what its globals share with those of ml_program."""

from __future__ import annotations

import re

from irnb.dialects.arith import constant_type
from irnb.dialects.directives import rows
from irnb.dialects.func import TIED_FUNCTION, declare_functions
from irnb.dialects.iree_directives import MORE
from irnb.dialects.spellings import equal_groups, gives, shown, type_of_group, without
from irnb.ir import (
    Attribute,
    FunctionType,
    Op,
    OpaqueAttribute,
    OpaqueType,
    ShapedType,
    Source,
    SymbolTable,
    Type,
    Value,
    define,
    require,
    require_types,
    type_of,
)
from irnb.ir.types import UNKNOWN, i1, index
from irnb.syntax.attribute_parser import TYPE_UPGRADES, AttributeParser
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer
from irnb.syntax.scanner import STRING, unquote
from irnb.syntax.spelling import quote

GLOBALS = ("util.global", "ml_program.global")
LOADS = ("util.global.load", "ml_program.global_load", "ml_program.global_load_const")
STORES = ("util.global.store", "ml_program.global_store")
HINTS = ("util.assume.int", "util.numeric.optional_narrow")  # their results are their operands

_IMPLIED = {"#stream.timepoint": "!stream.timepoint", "#hal.device.": "!hal.device", "#util.composite": "!util.buffer"}
_PARAMETER = re.compile(rf"#(?:flow|stream)\.parameter\.named<\s*(?:({STRING})\s*::\s*)?({STRING})")

TYPE_UPGRADES["util"] = lambda text: text.replace("!util.byte_buffer", "!util.buffer")

declare_functions("util", TIED_FUNCTION, "(&type(arguments)) -> &tied_results", ("", "", "util.initializer.return"))
define(
    "util.initializer",
    "&attrs(attributes) &region",
    results=0,
    regions=1,
    isolated=True,
    upgrade=without(function_type=FunctionType([], [])),
)
define("util.null", "&attrs : &type(results)", results=1, pure=True)
define(
    "util.optimization_barrier",
    "&attrs %values* : &type(values)",
    "(%values*)&attrs : &type(values)",
    formerly="util.do_not_optimize",
    infer=lambda op: [value.type for value in op.operands],
)


def parameter_key(attribute: Attribute) -> str | None:
    """The key of `#flow.parameter.named<"scope"::"key">`, if that is what this is."""
    found = _PARAMETER.match(attribute.text) if isinstance(attribute, OpaqueAttribute) else None
    return unquote(found[2]) if found else None


def initial_value(op: Op) -> Attribute | None:
    return op.attributes.get("initial_value" if op.name == "util.global" else "value")


def _implied_type(value: Attribute) -> Type | None:
    """Some attributes of dialects have a type that is not written."""
    if not isinstance(value, OpaqueAttribute) or value.type:
        return type_of(value)
    return next((OpaqueType(type) for start, type in _IMPLIED.items() if value.text.startswith(start)), UNKNOWN)


@directive("initial_value")
class _InitialValue(Element):
    """`= value`, `: type` or `: type = value`."""

    spells = ("type", "initial_value")

    def parse(self, parser: Parser, state: State) -> None:
        if has_type := parser.accept(":"):
            state.attributes["type"] = parser.type()
        if not has_type or parser.peek("="):
            parser.expect("=")
            value = parser.attribute()
            if isinstance(value, str) and parser.accept(":"):
                value = OpaqueAttribute(quote(value), parser.type())
            state.attributes["initial_value"] = value
            state.attributes.setdefault("type", _implied_type(value))

    def print(self, printer: Printer, op: Op) -> str:
        type, value = op.attributes["type"], initial_value(op)
        text = "" if value is not None and _implied_type(value) is type else f" : {type}"
        return text if value is None else f"{text} = {printer.attribute(value)}"


def verify_access(op: Op, target: Op) -> None:
    require(op, target.name in GLOBALS, f"@{target.sym_name} is not a global")
    (value,), held = op.results or op.operands, target.attributes["type"]
    is_shaped = isinstance(value.type, ShapedType) and isinstance(held, ShapedType)
    if held.is_definite and not (is_shaped and value.type.element is held.element and held.admits(value.type.shape)):
        require_types(op, [value], [held], f"@{target.sym_name} holds")


def store_obstacle(op: Op) -> str | None:
    """IREE lets a function that only initializers call set an immutable global, which irnb takes for a constant."""
    if any(outer.name == "util.initializer" for outer in op.ancestors()):
        return None
    target = SymbolTable().resolve(op.attributes["global"], op)
    return None if "is_mutable" in target.attributes else f"@{target.sym_name} is not mutable"


def verify_global(op: Op) -> None:
    require(op, op.attributes["type"] is not None, f"@{op.sym_name} needs a type")


def declare_load(name: str, spelling: str) -> None:
    define(
        name,
        spelling,
        results=1,
        symbol=("global", verify_access),
        name_hint=lambda op: re.sub(r"[^\w$.]", "_", op.attributes["global"].path[-1], flags=re.ASCII),
    )


DECLARATION = "&visibility&flag(mutable, $is_mutable) $sym_name:symbol"
define("util.global", f"{DECLARATION}&inherent(inlining_policy)&attrs&initial_value", results=0, verify=verify_global)
declare_load("util.global.load", "&flag(immutable, $is_immutable) $global&attrs : &type(results)")
define(
    "util.global.store",
    " %value, $global&attrs : &type(value)",
    results=0,
    symbol=("global", verify_access),
    display_only=store_obstacle,
)
shown("util.global.address", "&flag(immutable, $is_immutable) $global&attrs : &type(results)")
shown("util.global.load.indirect", "&flag(immutable, $is_immutable) %address&attrs : &type(address) -> &type(results)")
shown("util.global.store.indirect", " %value, %address&attrs : &type(value) -> &type(address)")


@directive("assumptions")
class _Assumptions(Element):
    """`%a<umin = 1>, %b[<umax = 3>, <umax = 4>]`."""

    name: str
    spells = ("assumptions",)

    def parse(self, parser: Parser, state: State) -> None:
        found = []

        def assumption() -> Attribute:
            if not parser.peek("<"):
                raise parser.expected("'<'")
            return OpaqueAttribute(f"#util.int.assumption{parser.balanced()}")

        def entry() -> Value:
            value = parser.operand()
            found.append(tuple(parser.bracketed("[]", assumption) if parser.peek("[") else [assumption()]))
            return value

        state.groups[self.name] = parser.separated(entry)
        state.attributes["assumptions"] = tuple(found)

    def print(self, printer: Printer, op: Op) -> str:
        texts = []
        for value, assumptions in zip(op.operands, op.assumptions, strict=True):
            text = ", ".join(assumption.text.removeprefix("#util.int.assumption") for assumption in assumptions)
            texts.append(f"{value}{text}" if len(assumptions) == 1 else f"{value}[{text}]")
        return ", ".join(texts)


define("util.unfoldable_constant", "&attrs $value", results=1, infer=constant_type)
define("util.assume.int", " &assumptions(%values*) : &type(values)&attrs", pure=True, infer=type_of_group("values"))
shown("util.align", " %value, %alignment&attrs : &type(results)")
shown("util.sizeof", f" $sizedType{MORE}", infer=gives(index))
shown("util.cast", " %source&attrs : &type(source) to &type(results)")
for _name in ("eq", "ne"):
    shown(f"util.cmp.{_name}", " %lhs, %rhs&attrs : &type(lhs)", infer=gives(i1))
for _name in ("max", "min"):
    shown(f"util.range.{_name}", " %values*&attrs : &type(results)")
shown(
    "util.range.extents",
    f" {rows('[%offsets for %lengths]', inline=True)}&attrs : &twice",
    operands="%offsets* %lengths*",
    upgrade=equal_groups,
)
define(
    "util.numeric.optional_narrow",
    " %source : &type(source) as $semantic_type&inherent(min_value|max_value)&attrs",
    infer=type_of_group("source"),
)
shown(
    "util.switch",
    " &type(results) from [%values*] at %index else %default&attrs : &type(results)",
    operands="%index %default %values*",
)
shown("util.status.check_ok", " %status{{, &string($message)}}&attrs")
shown("util.unreachable", "{{ &string($message)}}&attrs")
shown("util.scf.unreachable", "{{ &string($message)}}&attrs")
shown("util.hoistable_conversion", " &string($tag) inverts($inverseTag) &captures(%inputs*) &body&attrs", regions=1)
shown("util.string.itoa", " %value&attrs : &type(value) -> &type(results)")
shown("util.string.format", " &string($format)(%arguments*)&attrs : &signature")


def _element(op: Op) -> list[Type]:
    return [AttributeParser(Source("type", op.list.type.text.partition("<")[2]), {}).type()]


shown("util.list.create", "{{ %capacity?}}&attrs : &type(results)")
shown(
    "util.list.construct",
    f" [{rows('%values : &type(values)', inline=True)}]&attrs : &type(results)",
    operands="%values*",
)
shown("util.list.size", " %list&attrs : &type(list)", infer=gives(index))
shown("util.list.resize", " %list, %size&attrs : &type(list)")
shown("util.list.get", " %list[%index]&attrs : &type(list){{ -> &type(results)}}", infer=_element)
shown(
    "util.list.set",
    " %list[%index], %value&attrs : &type(value) -> &type(list)",
    " %list[%index], %value&attrs : &type(list)",
)

_SOURCE, _TARGET, _RESULT = "&shaped(source, %source_size)", "&shaped(target, %target_size)", "&shaped(results, %size)"
_ALIGNED = "&inherent(alignment)&attrs"
_PAIR = " %source[%source_offset], %target[%target_offset], %length"
_PAIR_GROUPS = "%source %source_size %source_offset %target %target_size %target_offset %length"
shown(
    "util.buffer.constant",
    "{{ &string($name)}}&inherent(alignment|mime_type)&attrs : &type(results) = $value",
    formerly="util.byte_buffer.constant",
)
shown("util.buffer.alloc", f" uninitialized{_ALIGNED} : {_RESULT}")
shown("util.buffer.dealloc", f" %source : {_SOURCE}{MORE}")
_PART_GROUPS = "%source %source_size %offset %size"
shown("util.buffer.slice", f" %source[%offset]{_ALIGNED} : {_SOURCE} -> {_RESULT}", operands=_PART_GROUPS)
shown("util.buffer.subspan", f" %source[%offset] : {_SOURCE} -> {_RESULT}{MORE}", operands=_PART_GROUPS)
shown("util.buffer.size", f" %source : &type(source){MORE}", infer=gives(index))
shown("util.buffer.storage", f" %source : {_SOURCE} -> &results(parenthesized){MORE}")
shown("util.buffer.copy", f"{_PAIR} : {_SOURCE} -> {_TARGET}{MORE}", operands=_PAIR_GROUPS)
shown("util.buffer.compare", f"{_PAIR} : {_SOURCE}, {_TARGET}{MORE}", operands=_PAIR_GROUPS, infer=gives(i1))
for _name in ("hash", "load"):
    shown(
        f"util.buffer.{_name}",
        " %source[%offset{{ for %length?}}] : " + f"{_SOURCE} -> &type(results){MORE}",
        operands="%source %source_size %offset %length?",
    )
for _name in ("fill", "store"):
    shown(
        f"util.buffer.{_name}",
        " %value, %target[%offset{{ for %length?}}] : &type(value) -> " + _TARGET + MORE,
        operands="%value %target %target_size %offset %length?",
    )
