"""The index dialect. An index has 64 bits here, so each op equals one of arith's."""

from irnb.dialects.directives import CAST
from irnb.dialects.spellings import gives, keyword_of
from irnb.ir import Attribute, Builder, IntegerType, Op, define, require, require_types
from irnb.ir.attributes import make_constant
from irnb.ir.types import i1, index

_BINARY = {
    **{name: f"{name}i" for name in ("add", "and", "mul", "or", "shl", "sub", "xor", "floordivs")},
    **{name + sign: f"{name}{sign}i" for name in ("ceildiv", "div", "max", "min", "rem", "shr") for sign in "su"},
}
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_ARITH = {**_BINARY, "cmp": "cmpi", "casts": "index_cast", "castu": "index_castui"}
_ARITH |= dict.fromkeys(("constant", "bool.constant", "sizeof"), "constant")
OPS = {f"index.{name}": f"arith.{other}" for name, other in _ARITH.items()}  # each with its equal in arith


def arith_attributes(op: Op) -> dict[str, Attribute]:
    """The attributes of the arith op that equals this one."""
    if OPS[op.name] == "arith.constant":
        return {"value": make_constant(int(op.attributes.get("value", index.width)), op.type)}
    return {"predicate": op.pred} if op.name == "index.cmp" else {}


def _upgrade_predicate(op: Op, build: Builder) -> None:
    op.attributes["pred"] = keyword_of(op.pred)


def _verify_binary(op: Op) -> None:
    require_types(op, op.operands, [index, index], "it takes")
    require(op, op.attributes.get("pred", "eq") in _PREDICATES, f"its predicate is not one of {', '.join(_PREDICATES)}")


def _verify_cast(op: Op) -> None:
    types = op.source.type, op.type
    fits = all(isinstance(type, IntegerType) for type in types) and types.count(index) == 1
    require(op, fits, "it converts between index and another integer type")


_VALUE: dict = {"results": 1, "pure": True}
for _name in _BINARY:
    define(f"index.{_name}", " %lhs, %rhs&attrs", infer=gives(index), verify=_verify_binary, **_VALUE)
define(
    "index.cmp",
    " $pred:keyword(%lhs, %rhs)&attrs",
    infer=gives(i1),
    upgrade=_upgrade_predicate,
    verify=_verify_binary,
    **_VALUE,
)
define("index.casts", CAST, verify=_verify_cast, **_VALUE)
define("index.castu", CAST, verify=_verify_cast, **_VALUE)
define("index.constant", "&attrs $value:index", infer=gives(index), **_VALUE)
define("index.bool.constant", "&attrs $value", infer=gives(i1), **_VALUE)
define("index.sizeof", "&attrs", infer=gives(index), **_VALUE)
