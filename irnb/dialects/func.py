"""The func dialect, and the families that `util` declares its own functions with."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from irnb.dialects import arith  # noqa: F401 (its constant shares an old name)
from irnb.dialects.directives import TERMINATOR
from irnb.dialects.spellings import also_read
from irnb.ir import (
    Builder,
    Dictionary,
    Error,
    FunctionType,
    Module,
    Number,
    Op,
    SymbolRef,
    Type,
    Value,
    define,
    require,
    require_types,
)
from irnb.ir.definitions import is_display_only, lookup
from irnb.ir.types import index, spell_results
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

FUNCTIONS = ("func.func", "util.func")
CALLS = ("func.call", "util.call")
RETURNS = ("func.return", "util.return")
_ENDS = (*RETURNS, "ub.unreachable")
KERNEL = "irnb.kernel"  # marks a function that is a dispatch, once its executable is gone
POLLS = "irnb.polls"  # on a kernel's loop that looks out for Ctrl-C: the fuel that an iteration takes beyond one
STAGE = "irnb.stage"  # on the region that starts a task, if it is compiled apart so that kernels can share it
STREAMED = "irnb.streamed"  # on a kernel's vector load: how many elements ahead to ask the cache for
TASK_COST = "irnb.task_cost"  # on a kernel that is lowered to loops: roughly how many scalar ops one task takes
GUARDED = "irnb.guarded"  # on compiled code whose loops irnb did not write: they are checked, and can be interrupted
_ALWAYS_TIED = ("util.func", "util.call")  # IREE lists their ties even when there are none


def is_generated(op: Op) -> bool:
    """Whether it is a kernel whose loops irnb wrote."""
    return TASK_COST in op.attributes and GUARDED not in op.attributes


def functions(module: Module) -> list[Op]:
    """The top-level functions that have bodies."""
    return [op for op in module.op.body.ops if op.name in FUNCTIONS and op.regions[0].blocks]


def too_deep(call: Op, callee: str) -> Error:
    return call.error(f"calls of @{callee} nest too deeply; does the recursion end?")


def tied_operands(op: Op, count: int) -> list[int | None]:
    """For each of the op's `count` results, the argument whose storage it takes over."""
    tied = [int(number) for number in op.attributes.get("tied_operands") or [-1] * count]
    return [None if number < 0 else number for number in tied]


def spelled_ties(op: Op, count: int) -> list[int | None]:
    """`tied_operands`, for printing. It forces the generic form where the custom one would add the attribute."""
    if count and op.name in _ALWAYS_TIED and "tied_operands" not in op.attributes:
        raise ValueError("only the generic form can leave tied_operands out")
    return tied_operands(op, count)


def set_ties(state: State, ties: list[int]) -> None:
    if any(number >= 0 for number in ties) or (ties and state.definition.name in _ALWAYS_TIED):
        state.attributes["tied_operands"] = tuple(Number(number, index) for number in ties)


@directive("function")
class Function(Element):
    """`(%a: type {attributes}) -> types`. A declaration may leave out names, unless it is in IREE's "tied" style.

    In that style a result may be an argument: `%a`, or `%a as type`.
    """

    style: str = ""

    def __post_init__(self) -> None:
        self.spells = ("function_type", "arg_attrs", "res_attrs", *(["tied_operands"] if self.style else []))

    def parse(self, parser: Parser, state: State) -> None:
        arguments, ties = state.arguments, []

        def attributed(type: Type) -> tuple[Type, Dictionary]:
            attributes = Dictionary(parser.dictionary() if parser.peek("{") else {})
            parser.location()
            return type, attributes

        def input() -> Type:
            if not parser.peek("%"):
                return parser.type()
            arguments.append(parser.argument())
            return arguments[-1][1]

        def result() -> Type:
            ties.append(-1)
            if not (self.style and parser.peek("%")):
                return parser.type()
            (name, start), names = parser.new_name(), [argument[0] for argument in arguments]
            if name not in names:
                raise parser.error(f"a result can be tied only to an argument, and %{name} is not one", start)
            ties[-1] = names.index(name)
            return parser.type() if parser.accept_word("as") else arguments[ties[-1]][1]

        inputs, results = parser.bracketed("()", lambda: attributed(input())), []
        if parser.accept("->"):
            if parser.peek("("):
                results = parser.bracketed("()", lambda: attributed(result()))
            else:
                results = [(type, Dictionary()) for type in (parser.separated(result) if self.style else [result()])]
        state.attributes["function_type"] = FunctionType([type for type, _ in inputs], [type for type, _ in results])
        for name, entries in (("arg_attrs", inputs), ("res_attrs", results)):
            if any(attributes for _, attributes in entries):
                state.attributes[name] = tuple(attributes for _, attributes in entries)
        set_ties(state, ties)

    def print(self, printer: Printer, op: Op) -> str:
        def entries(texts: list[str], name: str, values: Sequence[Value] = ()) -> str:
            pairs = zip(texts, op.attributes.get(name) or [None] * len(texts), strict=True)
            texts = [f"{text} {printer.attribute(extra)}" if extra else text for text, extra in pairs]
            locations = [printer.location(value.location) for value in values]
            return ", ".join(map("".join, zip_longest(texts, locations, fillvalue="")))

        type, blocks = op.function_type, op.regions[0].blocks
        names = (
            [repr(value) for value in blocks[0].arguments] if blocks else [f"%arg{i}" for i in range(len(type.inputs))]
        )
        inputs = [
            f"{name}: {input}" if blocks or self.style else input.text
            for name, input in zip(names, type.inputs, strict=True)
        ]
        results = [result.text for result in type.results]
        ties = spelled_ties(op, len(results)) if self.style else []
        for i, tie in enumerate(ties):
            if tie is not None:
                results[i] = names[tie] if type.inputs[tie] is type.results[i] else f"{names[tie]} as {results[i]}"
        text = f"({entries(inputs, 'arg_attrs', blocks[0].arguments if blocks else ())})"
        if "res_attrs" in op.attributes or len(results) > 1:
            return f"{text} -> ({entries(results, 'res_attrs')})"
        return f"{text} -> {results[0] if results[0][0] == '%' else spell_results(type.results)}" if results else text


@directive("function_body")
class _FunctionBody(Element):
    """The body, if there is one. Brings its own space."""

    def parse(self, parser: Parser, state: State) -> None:
        if parser.peek("{") and not parser.peek("{-#"):
            parser.region(state, state.arguments)

    def print(self, printer: Printer, op: Op) -> str:
        return f" {printer.region(op.regions[0], header=False)}" if op.regions[0].blocks else ""


FUNCTION = "&visibility $sym_name:symbol&function&attrs(attributes)&function_body"
TIED_FUNCTION = FUNCTION.replace("&function&", "&function(tied)&")


def _upgrade_function(op: Op, build: Builder) -> None:
    if "function_type" not in op.attributes:  # its name in the generic form until March 2022
        op.attributes["function_type"] = op.attributes.pop("type")


def _verify_function(op: Op) -> None:
    require(op, isinstance(op.sym_name, str) and isinstance(op.function_type, FunctionType), "it needs a name and type")
    for block in op.regions[0].blocks:
        last = block.last
        ends = last and (last.name in _ENDS or last.successors or last.is_opaque or is_display_only(last))
        require(op, ends, f"@{op.sym_name} must end with a return")
    if op.regions[0].blocks:
        require_types(op, op.body.arguments, op.function_type.inputs, "its type says")


def _verify_return(op: Op) -> None:
    if op.parent and op.parent.name in FUNCTIONS:
        require_types(op, op.operands, op.parent.function_type.results, f"@{op.parent.sym_name} returns")


def _require_signature(op: Op, arguments: Sequence[Value], type: FunctionType, callee: str) -> None:
    require_types(op, arguments, type.inputs, f"{callee} takes")
    require_types(op, op.results, type.results, f"{callee} returns")


def _verify_call(op: Op, callee: Op) -> None:
    if callee.name in FUNCTIONS:
        _require_signature(op, op.operands, callee.function_type, f"@{callee.sym_name}")


def _verify_reference(op: Op, function: Op) -> None:
    require(op, function.attributes.get("function_type") is op.type, f"@{function.sym_name} is not a {op.type}")


@directive("signature_of")
class _SignatureOf(Element):
    """The type of an operand that is a function, which gives the op's results."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        start, type = parser.position, parser.function_type()
        parser.check_type(state.groups[self.name][0], type, start)
        state.types = list(type.results)

    def print(self, printer: Printer, op: Op) -> str:
        return printer.types(op.group(self.name))


@directive("function_name")
class _FunctionName(Element):
    """`@name`, and no other kind of attribute."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.name] = SymbolRef((parser.symbol(),))

    def print(self, printer: Printer, op: Op) -> str:
        return printer.attribute(op.attributes[self.name])


def declare_functions(dialect: str, function: str, call: str, formerly: tuple[str, str, str]) -> None:
    """Declares a dialect's `func`, `call` and `return`, given the format of the first and the type of the second."""
    define(
        f"{dialect}.func",
        function,
        formerly=formerly[0],
        results=0,
        regions=1,
        isolated=True,
        default_dialect=dialect,
        upgrade=_upgrade_function,
        verify=_verify_function,
    )
    define(
        f"{dialect}.call",
        f" $callee(%arguments*)&attrs : {call}",
        formerly=formerly[1],
        symbol=("callee", _verify_call),
    )
    define(f"{dialect}.return", TERMINATOR, formerly=formerly[2], results=0, terminator=True, verify=_verify_return)


def callees(ops: Sequence[Op], table: dict[str, Op]) -> list[Op]:
    """The functions that the ops call, directly or not. `table` holds their module's symbols."""
    found: dict[Op, None] = {}
    pending = list(ops)
    while pending:
        op = pending.pop()
        if op.name in CALLS and (callee := table.get(op.callee.path[0])) and callee not in found:
            found[callee] = None
            pending += callee.walk()
    return list(found)


declare_functions("func", FUNCTION, "&signature", ("func builtin.func", "call std.call", "return std.return"))
define(
    "func.call_indirect",
    " %callee(%arguments*)&attrs : &signature_of(callee)",
    formerly="call_indirect",
    verify=lambda op: _require_signature(op, op.arguments, op.callee.type, repr(op.callee)),
)
define(
    "func.constant",
    "&attrs &function_name($value) : &type(results)",
    results=1,
    pure=True,
    symbol=("value", _verify_reference),
)
also_read("func.constant", lookup("arith.constant"))  # both were once `constant`
