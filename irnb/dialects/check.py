"""IREE's check dialect, with which its execution tests check themselves."""

from __future__ import annotations

from irnb.dialects.spellings import without
from irnb.ir import Op, define, make_constant, require
from irnb.ir.types import f32
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

DEFAULT_TOLERANCES = {"atol": make_constant(1e-4, f32), "rtol": make_constant(0.0, f32)}


@directive("tolerance")
class _Tolerance(Element):
    """`atol 0.1`, an f32 whose type is not written."""

    name: str

    def is_present(self, op: Op) -> bool:
        return self.name in op.attributes or (self.name == "atol" and "rtol" in op.attributes)

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.name] = make_constant(float(parser.attribute()), f32)

    def print(self, printer: Printer, op: Op) -> str:
        return printer.attribute((DEFAULT_TOLERANCES | op.attributes)[self.name]).removesuffix(" : f32")


def _verify_comparison(op: Op) -> None:
    expected = op.value if op.name.endswith("_const") else op.expected
    require(op, op.actual.type is expected.type, f"it compares a {op.actual.type} with a {expected.type}")


_DEVICE, _TYPE = "{{<%device?>}}", "&attrs : &type(actual)"
for _name in ("true", "false"):
    define(f"check.expect_{_name}", f"(%actual){_TYPE}", results=0)
define("check.expect_all_true", f"{_DEVICE}(%actual){_TYPE}", results=0)
for _name, _tolerances in (("eq", ""), ("almost_eq", "{{, atol &tolerance($atol)}}{{, rtol &tolerance($rtol)}}")):
    for _suffix, _expected in (("", "%expected"), ("_const", "$value")):
        define(
            f"check.expect_{_name}{_suffix}",
            f"{_DEVICE}(%actual, {_expected}{_tolerances}){_TYPE}",
            results=0,
            upgrade=without(**DEFAULT_TOLERANCES),
            verify=_verify_comparison,
        )
