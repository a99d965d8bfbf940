"""IREE's util dialect, and ml_program, whose globals mean the same."""

from __future__ import annotations

import re

from irnb.dialects.func import declare_functions
from irnb.ir import Attribute, Op, OpaqueAttribute, define, require, require_types, type_of
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer
from irnb.syntax.scanner import STRING, unquote

GLOBALS = ("util.global", "ml_program.global")
LOADS = ("util.global.load", "ml_program.global_load", "ml_program.global_load_const")
STORES = ("util.global.store", "ml_program.global_store")

_PARAMETER = re.compile(rf"#(?:flow|stream)\.parameter\.named<\s*(?:({STRING})\s*::\s*)?({STRING})")

declare_functions("util", formerly=("", "", "util.initializer.return"))
define(
    "util.initializer",
    "&attrs(attributes) &region",
    results=0,
    regions=1,
    isolated=True,
    default_dialect="util",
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


@directive("initial_value")
class _InitialValue(Element):
    """`= value`, `: type` or `: type = value`."""

    spells = ("type", "initial_value")

    def parse(self, parser: Parser, state: State) -> None:
        if has_type := parser.accept(":"):
            state.attributes["type"] = parser.type()
        if not has_type or parser.peek("="):
            parser.expect("=")
            state.attributes["initial_value"] = value = parser.attribute()
            state.attributes.setdefault("type", type_of(value))

    def print(self, printer: Printer, op: Op) -> str:
        type, value = op.attributes["type"], initial_value(op)
        text = "" if value is not None and type_of(value) is type else f" : {type}"
        return text if value is None else f"{text} = {printer.attribute(value)}"


def _verify_access(op: Op, target: Op) -> None:
    require(op, target.name in GLOBALS, f"@{target.sym_name} is not a global")
    require_types(op, op.results or op.operands, [target.attributes["type"]], f"@{target.sym_name} holds")
    if op.name in STORES and "is_mutable" not in target.attributes:
        in_initializer = any(outer.name == "util.initializer" for outer in op.ancestors())
        require(op, in_initializer, f"@{target.sym_name} is not mutable")


def _verify_global(op: Op) -> None:
    require(op, op.attributes["type"] is not None, f"@{op.sym_name} needs a type")


_DECLARATION = "&visibility&flag(mutable, $is_mutable) $sym_name:symbol"
define(
    "util.global", f"{_DECLARATION}&properties(inlining_policy)&attrs&initial_value", results=0, verify=_verify_global
)
define("ml_program.global", f"{_DECLARATION}{{{{($value)}}}} : $type&attrs", results=0, verify=_verify_global)
for _name in LOADS:
    define(
        _name,
        "&flag(immutable, $is_immutable) $global&attrs : &type(results)",
        results=1,
        symbol=("global", _verify_access),
        name_hint=lambda op: re.sub(r"[^\w$.]", "_", op.attributes["global"].path[-1], flags=re.ASCII),
    )
define("util.global.store", " %value, $global&attrs : &type(value)", results=0, symbol=("global", _verify_access))
define(
    "ml_program.global_store", " $global = %value&attrs : &type(value)", results=0, symbol=("global", _verify_access)
)
