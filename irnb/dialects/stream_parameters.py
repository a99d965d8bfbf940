"""The ops of IREE's stream dialect that move parameters, in the async and command phases."""

from __future__ import annotations

from irnb.dialects.directives import rows
from irnb.dialects.iree_directives import ON, PARAMETER
from irnb.dialects.stream import AWAIT, AWAIT_BARE, SIZED_RESULT, TIMEPOINT, declare
from irnb.ir import Op
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

_SPAN = "[%offset to %end for %length]"
declare("async.parameter.load", f"{ON}{AWAIT_BARE} {PARAMETER} : {SIZED_RESULT}{TIMEPOINT}")
declare(
    "async.parameter.read",
    f"{ON}{AWAIT_BARE} {PARAMETER} -> %target{_SPAN} : &result(0){{%target_size}}{TIMEPOINT}",
    "target target_size offset end length scope? key parameter_offset await_timepoint?",
)
declare(
    "async.parameter.write",
    f"{ON}{AWAIT_BARE} %source{_SPAN} -> {PARAMETER} : &result(0){{%source_size}}{TIMEPOINT}",
    "source source_size offset end length scope? key parameter_offset await_timepoint?",
)


@directive("parameter_name")
class _ParameterName(Element):
    """`"scope"::"key"`, or `"key"`."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        first = parser.string()
        state.attributes[self.name] = (first, parser.string()) if parser.accept("::") else (first,)

    def print(self, printer: Printer, op: Op) -> str:
        return "::".join(map(printer.attribute, op.attributes[self.name]))


def _declare_commands(prefix: str, parameter: str, one: str, many: str) -> None:
    """`one` and `many` are the operand groups that name one parameter, and a list of them."""
    target, source = (f"%{name}[%offset for %length] : &shaped({name}, %{name}_size)" for name in ("target", "source"))
    read, write = f"{parameter} -> {target}", f"{source} -> {parameter}"
    for name, spelling, groups in (
        ("load", rows(f"{parameter} : {SIZED_RESULT}", "scope"), f"{many} result_size*"),
        ("read", read, f"{one} target target_size offset length"),
        ("write", write, f"source source_size offset length {one}"),
        ("gather", rows(read, "scope target target_size"), f"{many} target target_size offset* length*"),
        ("scatter", rows(write, "scope source source_size"), f"source source_size offset* length* {many}"),
    ):
        body = spelling if name in ("read", "write") else f"{{{spelling}}}"
        declare(f"{prefix}.{name}", f"{ON}{AWAIT} {body}{TIMEPOINT}", f"{groups} await_timepoint?")


_declare_commands("cmd.parameter", PARAMETER, "scope? key parameter_offset", "scope? key* parameter_offset*")
# Before 2026 a parameter's name was an attribute.
_declare_commands("parameter", "&parameter_name($name)[%parameter_offset]", "parameter_offset", "parameter_offset*")
