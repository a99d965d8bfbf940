"""The affine dialect's scalar ops."""

from __future__ import annotations

from irnb.ir import Op, define, require
from irnb.ir.types import index
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer


@directive("map_operands")
class _MapOperands(Element):
    """`(%dims)[%symbols]`."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        dims = parser.bracketed("()", parser.operand)
        state.groups[self.name] = dims + (parser.bracketed("[]", parser.operand) if parser.peek("[") else [])

    def print(self, printer: Printer, op: Op) -> str:
        dims, symbols = op.operands[: op.map.dim_count], op.operands[op.map.dim_count :]
        return f"({printer.values(dims)})" + (f"[{printer.values(symbols)}]" if symbols else "")


def _verify(op: Op) -> None:
    fits = [value.type for value in op.operands] == [index] * (op.map.dim_count + op.map.symbol_count)
    require(op, fits, "it needs one index for each dimension and symbol of its map")
    require(op, len(op.map.results) == 1 or (op.map.results and op.name != "affine.apply"), "its map needs one result")


for _name in ("affine.apply", "affine.min", "affine.max"):
    define(
        _name, " $map&map_operands(%arguments*)&attrs", results=1, pure=True, infer=lambda op: [index], verify=_verify
    )
