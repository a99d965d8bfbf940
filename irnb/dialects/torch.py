"""The torch and torch_c dialects. What the aten ops mean is in `irnb.aten`."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from irnb.dialects.directives import TERMINATOR
from irnb.dialects.spellings import gives
from irnb.ir import (
    IntegerType,
    Number,
    Op,
    OpaqueType,
    ScalarType,
    Source,
    TensorType,
    Type,
    Value,
    define,
    plural,
    require,
)
from irnb.ir.types import f64, i1, i64, integer
from irnb.syntax.attribute_parser import TYPE_UPGRADES, AttributeParser
from irnb.syntax.dense import spell_number
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

_TENSOR = re.compile(r"!torch\.v?tensor<\s*\[([\d?,\s]*)\]\s*,\s*(?!unk)([\w<>]+)\s*>")
SCALARS: dict[Type, ScalarType] = {
    OpaqueType(f"!torch.{name}"): builtin for name, builtin in (("bool", i1), ("int", i64), ("float", f64))
}
_BUILTINS = ("builtin_tensor", *SCALARS.values())
FROM_BUILTIN, TO_BUILTIN = ({f"torch_c.{way}_{name}" for name in _BUILTINS} for way in ("from", "to"))

# The ops that steer the run, or change or name what other ops made, so that no rule from operands to results fits them.
LIST_UPDATES = {f"torch.aten.{name}.t" for name in ("append", "_set_item", "insert", "extend", "pop")}
STATEMENTS = LIST_UPDATES | {
    f"torch.{name}"
    for name in (
        "prim.If", "prim.If.yield", "prim.Loop", "prim.Loop.condition", "prim.RaiseException", "prim.Uninitialized",
        "overwrite.tensor.contents", "symbolic_int", "bind_symbolic_shape",
        "aten.sym_constrain_range", "aten.sym_constrain_range_for_size", "aten.format", "aten.__range_length",
        "aten.__derive_index",
    )
}  # fmt: skip
# Views that keep the order of the elements.
RESHAPES = {
    "_reshape_alias", "_unsafe_view", "alias", "atleast_1d", "atleast_2d", "atleast_3d", "detach", "lift_fresh",
    "split_dim", "squeeze", "unflatten", "unsqueeze", "view", "view_as", "view_of",
}  # fmt: skip
# Views of a contiguous tensor, and perhaps copies of any other.
IF_CONTIGUOUS = {"contiguous", "flatten", "ravel", "reshape", "reshape_as"}
REARRANGEMENTS = {
    "adjoint", "as_strided", "broadcast_in_dim", "broadcast_to", "chunk", "diagonal", "expand", "expand_as",
    "linalg_diagonal", "mH", "mT", "moveaxis", "movedim", "narrow", "numpy_T", "permute", "select", "slice", "split",
    "split_with_sizes", "swapaxes", "swapdims", "t", "tensor_split", "transpose", "unbind", "unfold", "unsafe_chunk",
    "unsafe_split", "unsafe_split_with_sizes",
}  # fmt: skip
# Ops that give their operand back if they have nothing to do.
CONVERSIONS = {
    "_conj", "alpha_dropout", "conj", "conj_physical", "cpu", "dropout", "feature_alpha_dropout", "feature_dropout",
    "positive", "real", "resolve_conj", "resolve_neg", "to", "type_as",
}  # fmt: skip
VIEWS = RESHAPES | IF_CONTIGUOUS | REARRANGEMENTS | CONVERSIONS
# All that may share their first operand's memory. irnb cannot follow a write through those that are not `VIEWS`.
SHARING = VIEWS | {"broadcast_tensors", "imag", "meshgrid", "sum_to_size", "view_as_complex", "view_as_real"}
CHANNELS_LAST = (2, 3)  # of the memory formats
# These hand references and lists on as they are, so that a later write reaches the original.
FORWARDING = {
    f"torch.{name}"
    for name in (
        "derefine", "tensor_static_info_cast", "prim.unchecked_cast", "prim.ListConstruct", "prim.TupleConstruct",
        "prim.ListUnpack", "prim.TupleUnpack", "prim.TupleIndex", "aten.__getitem__.t", "aten.slice.t", "aten.add.t",
    )
}  # fmt: skip
_IN_PLACE = re.compile(r"torch\.(?:valsem\.)?aten\.(?:\w*[a-z\d]_|__i(?:and|or|xor|lshift|rshift)__)(?:\.\w+)?")

_TENSOR_HEAD = re.compile(r"tensor<\s*(?:\[[^\]]*\]|\*), ")


def _upgrade_type(text: str) -> str:
    """One spelling for each type. Inside a torch type the others go without their prefix, except as a dtype."""
    if "!" in text[1:]:
        text = text[0] + re.sub(r"!torch\.(?!qu?int)", "", text[1:])
    if '"' not in text and (" " in text or not _TENSOR.fullmatch(text)):
        text = _TENSOR_HEAD.sub(lambda head: "".join(head[0].split()), ", ".join(map(str.strip, text.split(","))))
    return text.replace("tensor<*,unk>", "tensor")


TYPE_UPGRADES["torch"] = _upgrade_type


@lru_cache(maxsize=4096)
def tensor_type(type: Type) -> TensorType | None:
    """The shape and element type (`si64`, `ui8`, `i1`, `f32`) of a torch tensor type, if it spells both."""
    if not (found := _TENSOR.fullmatch(type.text)):
        return None
    shape = [None if size == "?" else int(size) for size in found[1].replace(",", " ").split()]
    return TensorType(shape, AttributeParser(Source("type", found[2]), {}).type())


def signless(type: ScalarType) -> ScalarType:
    return integer(type.width) if isinstance(type, IntegerType) and type.text[0] in "su" else type


def is_torch_type(type: Type) -> bool:
    return type.text.startswith("!torch.")


def is_mutable(type: Type) -> bool:
    return type.text.startswith("!torch.tensor")


def is_aliasing(type: Type) -> bool:
    """Whether it is a mutable tensor, or a list, tuple or optional that may hold one."""
    return is_torch_type(type) and "tensor" in type.text.replace("vtensor", "")


def name_of(op: Op) -> str:
    name = str(op.attributes.get("name")) if op.name == "torch.operator" else op.name
    return name if name.startswith("torch") else f"torch.{name}"


def stem_of(op: Op) -> str:
    """`slice` for `torch.aten.slice.Tensor`."""
    return [*name_of(op).split("."), "", ""][2]


def forwarded(op: Op, value: Value) -> list[Value]:
    """The values through which an op without regions may hand on the memory of one of its operands."""
    if name_of(op) in LIST_UPDATES:
        return [op.operands[0], *op.results]
    is_view = op.operands[0] is value and (stem_of(op) in SHARING or written_tensor(op))
    return op.results if is_view or name_of(op) in FORWARDING else []


def written_tensor(op: Op) -> Value | None:
    """The mutable tensor that the op overwrites. On a value tensor, an in-place name is only a name."""
    if op.name == "torch.overwrite.tensor.contents":
        return op.target
    is_in_place = op.operands and is_mutable(op.operands[0].type) and _IN_PLACE.fullmatch(name_of(op))
    return op.operands[0] if is_in_place else None


def builtin_type(type: Type) -> Type | None:
    """What a torch type becomes outside the dialect, if it has such a form. Other types stay as they are."""
    if (tensor := tensor_type(type)) and isinstance(tensor.element, ScalarType):
        return tensor.with_element(signless(tensor.element))
    return SCALARS.get(type) if is_torch_type(type) else type


@directive("float")
class _Float(Element):
    name: str

    def parse(self, parser: Parser, state: State) -> None:
        state.attributes[self.name] = Number(parser.number(f64), f64)

    def print(self, printer: Printer, op: Op) -> str:
        return spell_number(op.attributes[self.name], f64)


@directive("generic")
class _Generic(Element):
    """As a first format, makes an op print in the generic form, which is the only one that IREE reads for it."""

    def parse(self, parser: Parser, state: State) -> None:
        raise parser.expected("a value")

    def print(self, printer: Printer, op: Op) -> str:
        raise LookupError(op.name)


def _constant(name: str, value: str, type: str = "") -> None:
    result = OpaqueType(f"!torch.{type or name}")
    define(f"torch.constant.{name}", f"{value}&attrs", results=1, pure=True, constant=True, infer=lambda op: [result])


_constant("int", " $value:int")
_constant("float", " &float($value)")
_constant("bool", " $value")
_constant("str", " $value")
define(
    "torch.constant.number",
    "&generic",
    " $value&attrs",
    results=1,
    pure=True,
    constant=True,
    infer=gives(OpaqueType("!torch.number")),
)
_constant("device", " $value", "Device")
_constant("none", "")
define("torch.vtensor.literal", "($value)&attrs : &type(results)", results=1, pure=True, constant=True)
define("torch.tensor.literal", "($value)&attrs : &type(results)", results=1)


def _require_ending(op: Op, name: str, count: int, arguments: int) -> None:
    for region in op.regions:
        end = region.blocks[0].last if len(region.blocks) == 1 else None
        if end is None or end.name != name:
            raise op.error(f"each of its regions must be one block that ends with {name}")
        require(end, len(end.operands) == count, f"it must have {plural(count, 'operand')} to match {op.name}")
        require(
            op, len(region.blocks[0].arguments) == arguments, f"its block must have {plural(arguments, 'argument')}"
        )


def _verify_if(op: Op) -> None:
    _require_ending(op, "torch.prim.If.yield", len(op.results), 0)


def _verify_loop(op: Op) -> None:
    require(op, len(op.inits) == len(op.results), "it must have one result for each initial value")
    _require_ending(op, "torch.prim.Loop.condition", 1 + len(op.results), 1 + len(op.results))


DEFAULT_FORMAT = " %arguments*&attrs : &type(arguments){{ -> &type(results)}}"
for _family in ("aten", "prim", "prims", "pseudo", "quantized", "valsem"):
    define(f"torch.{_family}.*", DEFAULT_FORMAT)
define("torch.prim.ListConstruct", " %arguments*&attrs : &signature", results=1, pure=True)
define("torch.prim.Uninitialized", "&attrs : &type(results)", results=1, pure=True)
define(
    "torch.prim.If",
    " %condition -> &results(parenthesized) &region else &region(1)&attrs",
    regions=2,
    verify=_verify_if,
)
define("torch.prim.If.yield", TERMINATOR, results=0, terminator=True)
define(
    "torch.prim.Loop",
    " %trip_count, %condition, init(%inits*) &region&attrs : &signature",
    regions=1,
    verify=_verify_loop,
)
define(
    "torch.prim.Loop.condition",
    " %condition, iter({{%values* : &type(values)}})&attrs",
    results=0,
    terminator=True,
)
define(
    "torch.operator",
    " $name(%arguments*)&attrs : &signature{{ &regions}}",
    regions=None,
    display_only=lambda op: bool(op.regions),
)
define("torch.runtime.assert", " %condition, $message&attrs", results=0)
define(
    "torch.symbolic_int",
    " &string($symbol_name) {min_val = $min_val:int, max_val = $max_val:int}&attrs : &type(results)",
    " &string($symbol_name)&attrs : &type(results)",
    results=1,
    pure=True,
)
define("torch.bind_symbolic_shape", " %source, [%symbols*], $shape_expressions&attrs : &type(source)", results=0)
define(
    "torch.overwrite.tensor.contents",
    " %value overwrites %target&attrs : &type(value), &type(target)",
    formerly="torch.overwrite.tensor",
    results=0,
)
for _name in ("torch.derefine", "torch.tensor_static_info_cast"):
    define(_name, " %source&attrs : &type(source) to &type(results)", results=1, pure=True)
for _name in ("torch.copy.to_tensor", "torch.copy.to_vtensor"):
    define(_name, " %source&attrs : &type(results)", results=1)


def _conversion(name: str, spelling: str, **traits: Any) -> None:
    define(f"torch_c.{name}", spelling, results=1, pure=True, **traits)


for _name in ("to_builtin_tensor", "from_builtin_tensor"):
    _conversion(_name, " %source&attrs : &type(source) -> &type(results)")
for _type, _builtin in SCALARS.items():
    _conversion(f"to_{_builtin}", " %source&attrs", infer=lambda op, type=_builtin: [type])
    _conversion(f"from_{_builtin}", " %source&attrs", infer=lambda op, type=_type: [type])
