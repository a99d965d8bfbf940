"""The vector dialect's one-dimensional ops."""

from __future__ import annotations

from typing import Any

from irnb.dialects.tensor import require_indices
from irnb.ir import Builder, FloatType, Op, OpaqueAttribute, define, require
from irnb.ir.types import element_of

# The kinds of `vector.reduction`, by the arith op that combines two elements.
REDUCTION_KINDS = {
    **{f"arith.{kind}{suffix}": kind for kind in ("add", "mul") for suffix in "fi"},
    **{f"arith.{kind}i": kind for kind in ("and", "or", "xor")},
    **{f"arith.{extreme}{suffix}": extreme + suffix for extreme in ("max", "min") for suffix in ("si", "ui", "numf")},
    "arith.maximumf": "maximumf",
    "arith.minimumf": "minimumf",
}


def combiner(op: Op) -> str:
    """The name of the arith op that a `vector.reduction` combines with."""
    names = [name for name, kind in REDUCTION_KINDS.items() if kind == op.kind]
    return next(name for name in names if name.endswith("f") == isinstance(op.type, FloatType))


def _access(name: str, spelling: str, **traits: Any) -> None:
    define(f"vector.{name}", spelling, verify=lambda op: require_indices(op, op.base), **traits)


_MASKED = "&attrs : &type(base), &type(mask), "
_INDEXED = "&attrs : &type(base), &type(offsets), &type(mask), "
_INTO = "&type(pass_through) into &type(results)"
_access("load", " %base[%indices*]&attrs : &type(base), &type(results)", results=1)
_access("store", " %value, %base[%indices*]&attrs : &type(base), &type(value)", results=0)
_access("maskedload", f" %base[%indices*], %mask, %pass_through{_MASKED}{_INTO}", results=1)
_access("maskedstore", f" %base[%indices*], %mask, %value{_MASKED}&type(value)", results=0)
_access("gather", f" %base[%indices*] [%offsets], %mask, %pass_through{_INDEXED}{_INTO}", results=1)
_access("scatter", f" %base[%indices*] [%offsets], %mask, %value{_INDEXED}&type(value)", results=0)


def _verify_broadcast(op: Op) -> None:
    require(op, element_of(op.source.type) is op.type.element, f"it cannot broadcast {op.source.type} to {op.type}")


def _upgrade_kind(op: Op, build: Builder) -> None:
    if isinstance(op.kind, OpaqueAttribute):
        op.attributes["kind"] = op.kind.text.partition("<")[2][:-1]


define(
    "vector.broadcast",
    " %source&attrs : &type(source) to &type(results)",
    results=1,
    pure=True,
    verify=_verify_broadcast,
    fold=lambda op: op.source.constant,
)
define("vector.step", "&attrs : &type(results)", results=1, pure=True, name_hint="lane")
define("vector.create_mask", " %count&attrs : &type(results)", results=1, pure=True, name_hint="mask")
define(
    "vector.reduction",
    " <$kind:keyword>, %source{{, %start?}}&flags&attrs : &type(source) into &type(results)",
    results=1,
    pure=True,
    infer=lambda op: [op.source.type.element],
    upgrade=_upgrade_kind,
    verify=lambda op: require(op, op.kind in REDUCTION_KINDS.values(), f"'{op.kind}' is not a kind of reduction"),
)
