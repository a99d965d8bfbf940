"""The torch ops of TorchScript programs: classes, slots, containers, and shape and dtype calculations."""

from __future__ import annotations

from irnb.dialects.directives import TERMINATOR, YIELD, rows
from irnb.dialects.spellings import equal_groups, gives, shown
from irnb.dialects.torch import DEFAULT_FORMAT
from irnb.ir import OpaqueType, define
from irnb.ir.types import i64

_PRIVATE, _NAME = "&flag(private, $isPrivate) &string($name)", "%receiver[&string($name)]"

for _name, _spelling in (
    ("class_type", " $sym_name:symbol &region&attrs"),
    ("nn_module", " &region&attrs : &type(results)"),
):
    shown(f"torch.{_name}", _spelling, regions=1, implicit_terminator=f"torch.{_name}_terminator", name_hint=_name)
    define(f"torch.{_name}_terminator", "&attrs", results=0, terminator=True)
shown("torch.attr", f"{_PRIVATE} : $type&attrs")
shown("torch.method", f"{_PRIVATE}, $function&attrs")
shown("torch.slot", " &string($name), %value&attrs : &type(value)")

# Before August 2022 each slot had a region that gave its initial value.
shown(
    "torch.global_slot", "{{ &string($sym_visibility)}} $sym_name:symbol&attrs : $typeBound{{ &regions}}", regions=None
)
define("torch.global_slot.init", " %value&attrs : &type(value)", results=0, terminator=True)
shown("torch.global_slot.module_initializer", " &region&attrs", regions=1, isolated=True)
define(
    "torch.initialize.global_slots",
    f"&attrs [{rows('$slotSymNames(%values : &type(values))', separator='')}]",
    operands="%values*",
    results=0,
    terminator=True,
)
shown("torch.global_slot.get", " $slot&attrs : &type(results)")
shown("torch.global_slot.set", " $slot = %value&attrs : &type(value)")

for _name in ("shape", "dtype"):
    shown(f"torch.{_name}.calculate", f" &region {_name}s &region(1)&attrs{{{{ : &type(results)}}}}", regions=2)
    for _suffix in ("", f".{_name}s"):
        define(f"torch.{_name}.calculate.yield{_suffix}", TERMINATOR, results=0, terminator=True)
shown("torch.promote_dtypes", " %ranks, %dtypes&attrs : &signature")

shown("torch.prim.GetAttr", f" {_NAME}&attrs : &type(receiver) -> &type(results)")
shown("torch.prim.SetAttr", f" {_NAME} = %value&attrs : &type(receiver), &type(value)")
shown("torch.prim.CallMethod", f" {_NAME} (%arguments*)&attrs : &type(receiver), (&type(arguments)) -> &results")
shown("torch.prim.CreateObject", "&attrs &type(results)")
shown("torch.prim.Enter", " %object&attrs : &type(object)", infer=gives(OpaqueType("!torch.none")))
shown("torch.prim.Exit", " %object&attrs : &type(object) -> &type(results)")
shown("torch.prim.Load", " &string($name)&attrs : &type(results)")
shown("torch.prim.Store", " &string($name), %value&attrs : &type(value)")
shown(
    "torch.prim.DictConstruct",
    " keys({{%keys* : &type(keys)}}) values({{%values* : &type(values)}})&attrs -> &type(results)",
    upgrade=equal_groups,
)
for _name in ("prim.Print", "prim.tolist", "aten.format"):
    define(f"torch.{_name}", "(%arguments*)&attrs : &type(arguments){{ -> &type(results)}}")
define("torch.operator_terminator", YIELD, results=0, terminator=True)

for _family in ("quantized_decomposed", "torchao", "torchvision"):
    define(f"torch.{_family}.*", DEFAULT_FORMAT)
shown("torch.per_tensor_affine.create", DEFAULT_FORMAT)
shown(
    "torch.linear_params.create",
    " %arguments*&attrs : &type(arguments)",
    infer=gives(OpaqueType("!torch.LinearParams")),
)
shown("torch_c.generator_to_i64", " %source&attrs", infer=gives(i64))
shown("torch_c.i64_to_generator", " %source&attrs", infer=gives(OpaqueType("!torch.Generator")))
shown("torch_c.get_next_seed", "&attrs : &signature")
