"""The ml_program dialect."""

from irnb.dialects.directives import TERMINATOR
from irnb.dialects.func import FUNCTION
from irnb.dialects.spellings import gives, shown
from irnb.dialects.util import DECLARATION, declare_load, store_obstacle, verify_access, verify_global
from irnb.ir import Op, OpaqueType, define
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

_TOKEN = OpaqueType("!ml_program.token")

define("ml_program.global", DECLARATION + "{{($value)}} : $type&attrs", results=0, verify=verify_global)
for _name in ("global_load", "global_load_const"):
    declare_load(f"ml_program.{_name}", " $global : &type(results)&attrs")
define(
    "ml_program.global_store",
    " $global = %value : &type(value)&attrs",
    results=0,
    symbol=("global", verify_access),
    display_only=store_obstacle,
)


@directive("ordering")
class _Ordering(Element):
    """`ordering(%a, %b -> !ml_program.token)`, with `()` for no tokens."""

    name: str

    def parse(self, parser: Parser, state: State) -> None:
        parser.expect("ordering")
        parser.expect("(")
        state.groups[self.name] = parser.bracketed("()", parser.operand) if parser.peek("(") else parser.operands()
        parser.expect("->")
        parser.type()
        parser.expect(")")

    def print(self, printer: Printer, op: Op) -> str:
        return f"ordering({printer.values(op.group(self.name)) or '()'} -> {_TOKEN})"


@directive("with_token")
class _WithToken(Element):
    """The type of the first result. The second is a token."""

    def parse(self, parser: Parser, state: State) -> None:
        state.types = [parser.type(), _TOKEN]

    def print(self, printer: Printer, op: Op) -> str:
        return op.results[0].type.text


for _name, _end in (("func", "return"), ("subgraph", "output")):
    shown(f"ml_program.{_name}", FUNCTION, regions=1, isolated=True)
    define(f"ml_program.{_end}", TERMINATOR, results=0, terminator=True)
shown("ml_program.token", "&attrs", infer=gives(_TOKEN))
shown("ml_program.global_load_graph", " $global &ordering(%tokens*) : &with_token&attrs")
shown(
    "ml_program.global_store_graph", " $global = %value &ordering(%tokens*) : &type(value)&attrs", infer=gives(_TOKEN)
)
