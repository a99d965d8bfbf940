"""The func dialect, and the families that `util` declares its own functions with."""

from __future__ import annotations

from irnb.dialects.directives import TERMINATOR
from irnb.ir import Dictionary, FunctionType, Module, Op, Type, define, require, require_types
from irnb.ir.types import spell_results
from irnb.syntax.formats import AttributeDictionary, Element, State, directive
from irnb.syntax.parser import Argument, Parser
from irnb.syntax.printer import Printer

FUNCTIONS = ("func.func", "util.func")
CALLS = ("func.call", "util.call")
RETURNS = ("func.return", "util.return")
KERNEL = "irnb.kernel"  # marks a function that is a dispatch, once its executable is gone
TASK_COST = "irnb.task_cost"  # on a kernel that is lowered to loops: roughly how many scalar ops one task takes


def functions(module: Module) -> list[Op]:
    """The top-level functions that have bodies."""
    return [op for op in module.op.body.ops if op.name in FUNCTIONS and op.regions[0].blocks]


@directive("function")
class Function(Element):
    """`(%a: type {attributes}) -> types attributes {...} body`. A declaration may leave out names."""

    spells = ("function_type", "arg_attrs", "res_attrs")

    def parse(self, parser: Parser, state: State) -> None:
        arguments: list[Argument] = []

        def entry() -> tuple[Type, Dictionary]:
            if parser.peek("%"):
                arguments.append(parser.argument())
                type = arguments[-1][1]
            else:
                type = parser.type()
            attributes = Dictionary(parser.dictionary() if parser.peek("{") else {})
            parser.location()
            return type, attributes

        inputs, results = parser.bracketed("()", entry), []
        if parser.accept("->"):
            results = parser.bracketed("()", entry) if parser.peek("(") else [(parser.type(), Dictionary())]
        state.attributes["function_type"] = FunctionType([type for type, _ in inputs], [type for type, _ in results])
        for name, entries in (("arg_attrs", inputs), ("res_attrs", results)):
            if any(attributes for _, attributes in entries):
                state.attributes[name] = tuple(attributes for _, attributes in entries)
        if parser.accept_word("attributes"):
            state.attributes.update(parser.dictionary())
        if parser.peek("{") and not parser.peek("{-#"):
            parser.region(state, arguments)

    def print(self, printer: Printer, op: Op) -> str:
        def entries(texts: list[str], name: str) -> str:
            pairs = zip(texts, op.attributes.get(name, [None] * len(texts)), strict=True)
            return ", ".join(f"{text} {printer.attribute(extra)}" if extra else text for text, extra in pairs)

        type, blocks = op.function_type, op.regions[0].blocks
        inputs = [f"{value}: {value.type}" for value in blocks[0].arguments] if blocks else list(map(str, type.inputs))
        text = f"({entries(inputs, 'arg_attrs')})"
        if "res_attrs" in op.attributes:
            text += f" -> ({entries(list(map(str, type.results)), 'res_attrs')})"
        elif type.results:
            text += f" -> {spell_results(type.results)}"
        text += AttributeDictionary("attributes").print(printer, op)
        return f"{text} {printer.region(op.regions[0], header=False)}" if blocks else text


def _verify_function(op: Op) -> None:
    require(op, isinstance(op.sym_name, str) and isinstance(op.function_type, FunctionType), "it needs a name and type")
    for block in op.regions[0].blocks:
        ends = block.last and (block.last.definition.terminator or block.last.is_opaque)
        require(op, ends, f"@{op.sym_name} must end with a return")
    if op.regions[0].blocks:
        require_types(op, op.body.arguments, op.function_type.inputs, "its type says")


def _verify_return(op: Op) -> None:
    if op.parent and op.parent.name in FUNCTIONS:
        require_types(op, op.operands, op.parent.function_type.results, f"@{op.parent.sym_name} returns")


def _verify_call(op: Op, callee: Op) -> None:
    if not callee.is_opaque:
        require_types(op, op.operands, callee.function_type.inputs, f"@{callee.sym_name} takes")
        require_types(op, op.results, callee.function_type.results, f"@{callee.sym_name} returns")


def declare_functions(dialect: str, formerly: tuple[str, str, str] = ("", "", "")) -> None:
    """Declares a dialect's `func`, `call` and `return`."""
    define(
        f"{dialect}.func",
        "&visibility $sym_name:symbol&function",
        formerly=formerly[0],
        results=0,
        regions=1,
        isolated=True,
        default_dialect=dialect,
        verify=_verify_function,
    )
    define(
        f"{dialect}.call",
        " $callee(%arguments*)&attrs : &signature",
        formerly=formerly[1],
        symbol=("callee", _verify_call),
    )
    define(f"{dialect}.return", TERMINATOR, formerly=formerly[2], results=0, terminator=True, verify=_verify_return)


declare_functions("func", formerly=("func builtin.func", "call std.call", "return std.return"))
