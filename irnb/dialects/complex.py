"""The complex dialect."""

from irnb.dialects import elementwise  # noqa: F401 (for &flags)
from irnb.dialects.directives import CAST
from irnb.dialects.spellings import gives, shown, type_of_group
from irnb.ir import Op, Source, Type
from irnb.ir.types import i1
from irnb.syntax.attribute_parser import AttributeParser


def _part(op: Op) -> list[Type]:
    return [AttributeParser(Source("type", op.operand.type.text.removeprefix("complex<")), {}).type()]


_UNARY, _BINARY = " %operand&flags&attrs : &type(operand)", " %lhs, %rhs&flags&attrs : &type(lhs)"
for _name in ("abs", "angle", "im", "re"):
    shown(f"complex.{_name}", _UNARY, infer=_part)
for _name in ("conj", "cos", "exp", "expm1", "log", "log1p", "neg", "rsqrt", "sign", "sin", "sqrt", "tan", "tanh"):
    shown(f"complex.{_name}", _UNARY, infer=type_of_group("operand"))
for _name in ("add", "atan2", "div", "mul", "pow", "sub"):
    shown(f"complex.{_name}", _BINARY, infer=type_of_group("lhs"))
for _name in ("eq", "neq"):
    shown(f"complex.{_name}", _BINARY, infer=gives(i1))
shown("complex.powi", f"{_BINARY}, &type(rhs)", infer=type_of_group("lhs"))
shown("complex.create", " %real, %imaginary&attrs : &type(results)")
shown("complex.constant", " $value&attrs : &type(results)")
shown("complex.bitcast", CAST)
