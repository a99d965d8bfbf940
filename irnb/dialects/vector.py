"""The vector dialect. The ops that irnb lowers to can be run where their vectors have one dim."""

from __future__ import annotations

from typing import Any

from irnb.dialects.constraints import are, hold, obstacle, one_per_dim, same_element, same_shape, verifier
from irnb.dialects.directives import CAST, TERMINATOR
from irnb.dialects.elementwise import is_plain
from irnb.dialects.memref import ALIGNMENT
from irnb.dialects.spellings import Upgrade, become, gives, keyword_of, replaced, shown, type_of_group, without
from irnb.dialects.tensor import require_indices
from irnb.ir import (
    DYNAMIC,
    Builder,
    DenseArray,
    FloatType,
    IntegerType,
    MemRefType,
    Op,
    ScalarType,
    TensorType,
    Type,
    VectorType,
    define,
    require,
    require_types,
)
from irnb.ir.types import ComplexType, element_of, i1, index, shape_of

# The kinds of `vector.reduction`, by the arith op that combines two elements.
REDUCTION_KINDS = {
    **{f"arith.{kind}{suffix}": kind for kind in ("add", "mul") for suffix in "fi"},
    **{f"arith.{kind}i": kind for kind in ("and", "or", "xor")},
    **{f"arith.{extreme}{suffix}": extreme + suffix for extreme in ("max", "min") for suffix in ("si", "ui", "numf")},
    "arith.maximumf": "maximumf",
    "arith.minimumf": "minimumf",
    "complex.add": "add",
}


def combiner(op: Op) -> str:
    """The name of the arith op that a `vector.reduction` combines with."""
    names = [name for name, kind in REDUCTION_KINDS.items() if kind == op.kind]
    if isinstance(op.type, ComplexType):
        return names[-1]
    return next(name for name in names if name.endswith("f") == isinstance(op.type, FloatType))


def is_in_bounds(transfer: Op) -> bool:
    return all(transfer.attributes.get("in_bounds") or [False])


def _obstacle(op: Op) -> str | None:
    for value in (*op.results, *op.operands):
        if "base" in op.definition.groups and value is op.base:
            fits = isinstance(value.type, MemRefType) and value.type.rank and isinstance(value.type.element, ScalarType)
        else:
            fits = is_plain(value.type)
        if not fits:
            return f"it computes on {value.type}"
    return None


def _runnable(name: str, *formats: str, **traits: Any) -> None:
    traits.setdefault("display_only", _obstacle)
    define(f"vector.{name}", *formats, **traits)


def _verify_access(op: Op) -> None:
    require_indices(op, op.base)
    if not _obstacle(op):
        type = op.value.type if "value" in op.definition.groups else op.type
        fits = isinstance(type, VectorType) and type.element is op.base.type.element
        require(op, fits, f"{op.base.type} does not hold the elements of a {type}")
        for name, element in {"mask": i1, "offsets": IntegerType, "pass_through": type.element}.items():
            if name in op.definition.groups:
                verifier(are(VectorType, name), hold(element, name))(op)
                require(op, op.group(name)[0].type.shape == type.shape, "its vectors must have the same size")


def _access(name: str, spelling: str, **traits: Any) -> None:
    _runnable(name, spelling, upgrade=without(nontemporal=False), verify=_verify_access, **traits)


_PLAIN = ALIGNMENT + "{{ nontemporal = $nontemporal}}&attrs : &type(base), "
_MASKED = f"{ALIGNMENT}&attrs : &type(base), &type(mask), "
_INDEXED = f"{ALIGNMENT}&attrs : &type(base), &type(offsets), &type(mask), "
_INTO = "&type(pass_through) into &type(results)"
_MASKED_LOAD = f" %base[%indices*], %mask, %pass_through{_MASKED}{_INTO}"
_MASKED_STORE = f" %base[%indices*], %mask, %value{_MASKED}&type(value)"
_access("load", f" %base[%indices*]{_PLAIN}&type(results)", results=1)
_access("store", f" %value, %base[%indices*]{_PLAIN}&type(value)", results=0)
_access("maskedload", _MASKED_LOAD, results=1)
_access("maskedstore", _MASKED_STORE, results=0)
_access("gather", f" %base[%indices*] [%offsets], %mask, %pass_through{_INDEXED}{_INTO}", results=1)
_access("scatter", f" %base[%indices*] [%offsets], %mask, %value{_INDEXED}&type(value){{{{ -> &type(results)}}}}")
shown("vector.expandload", _MASKED_LOAD)
shown("vector.compressstore", _MASKED_STORE)


def _verify_broadcast(op: Op) -> None:
    source, type = op.source.type, op.type
    fits = not isinstance(source, TensorType | MemRefType) and element_of(source) is type.element
    pairs = zip(shape_of(source)[::-1], type.shape[::-1], strict=False)
    fits = fits and len(shape_of(source)) <= type.rank and all(own in (1, size) for own, size in pairs)
    require(op, fits, f"it cannot broadcast {source} to {type}")


def _upgrade_kind(op: Op, build: Builder) -> None:
    kind = keyword_of(op.kind)
    op.attributes["kind"] = {"maxf": "maximumf", "minf": "minimumf"}.get(kind, kind)


def _verify_reduction(op: Op) -> None:
    # Plain "max" and "min" are from before kinds told signed from unsigned.
    kinds = (*REDUCTION_KINDS.values(), "maximumnumf", "minimumnumf", "max", "min")
    require(op, op.kind in kinds, f"'{op.kind}' is not a kind of reduction")
    verifier(are(VectorType, "source"), are(ScalarType, "start results"), same_element("source start results"))(op)
    is_float = op.kind.endswith("f")
    fits = op.kind in ("add", "mul", "max", "min") or isinstance(op.type, FloatType if is_float else IntegerType)
    require(op, fits and (op.kind == "add" or not isinstance(op.type, ComplexType)), f"it cannot {op.kind} {op.type}")


_runnable(
    "broadcast",
    CAST,
    " %source&attrs : &type(results)",
    formerly="vector.splat splat",
    results=1,
    pure=True,
    verify=_verify_broadcast,
    fold=lambda op: op.source.constant if isinstance(op.type, VectorType) else None,
)
_runnable(
    "step",
    "&attrs : &type(results)",
    results=1,
    pure=True,
    verify=verifier(are(VectorType, "results"), hold(IntegerType, "results")),
    name_hint="lane",
)
_runnable(
    "create_mask",
    " %count{{, %inner_counts*}}&attrs : &type(results)",
    results=1,
    pure=True,
    verify=verifier(are(VectorType, "results"), hold(i1, "results"), are(index, "count inner_counts")),
    name_hint="mask",
)
_MULTI_REDUCTION = ", %source{{, %start?}}&flags&attrs $reduction_dims:ints : &type(source) to &type(results)"
_REDUCTION = ", %source{{, %start?}}&flags&attrs : &type(source) into &type(results)"
_runnable(
    "reduction",
    f" <$kind:keyword>{_REDUCTION}",
    f" $kind{_REDUCTION}",
    results=1,
    pure=True,
    infer=lambda op: [op.source.type.element],
    upgrade=_upgrade_kind,
    verify=_verify_reduction,
    display_only=lambda op: op.kind not in REDUCTION_KINDS.values() or _obstacle(op),
)
shown(
    "vector.multi_reduction",
    f" <$kind:keyword>{_MULTI_REDUCTION}",
    f" $kind{_MULTI_REDUCTION}",
    upgrade=_upgrade_kind,
)
shown(
    "vector.scan",
    " <$kind:keyword>, %source, %start reduction_dim = $reduction_dim:int, inclusive = $inclusive&attrs"
    " : &type(source), &type(start)",
    " <$kind:keyword>, %source, %start&attrs : &type(source), &type(start)",
    infer=lambda op: [op.source.type, op.start.type],
    upgrade=_upgrade_kind,
)


def _upgrade_contract(op: Op, build: Builder) -> None:
    op.attributes["iterator_types"] = tuple(map(keyword_of, op.iterator_types))


def _outer_product(op: Op) -> list[Type]:
    if op.acc or not isinstance(op.rhs.type, VectorType):
        return [(op.acc or op.lhs).type]
    return [op.lhs.type.with_shape(op.lhs.type.shape + op.rhs.type.shape)]


_CONTRACT = " %lhs, %rhs, %acc&attrs : &type(lhs), &type(rhs) into &type(results)"
shown("vector.contract", f"&trait{_CONTRACT.replace('&attrs', '')}", f"&trait{_CONTRACT}", upgrade=_upgrade_contract)
shown("vector.outerproduct", " %lhs, %rhs{{, %acc?}}&attrs : &type(lhs), &type(rhs)", infer=_outer_product)
_runnable(
    "fma",
    " %lhs, %rhs, %acc&attrs : &type(results)",
    results=1,
    pure=True,
    verify=lambda op: require_types(op, op.operands, [op.type] * 3, "its result calls for"),
)


def _extracted(op: Op) -> list[Type]:
    shape = op.source.type.shape[len(op.static_position) :]
    return [op.source.type.with_shape(shape) if shape else op.source.type.element]


def _by_position(name: str) -> Upgrade:
    """Today's op takes only an index."""

    def upgrade(op: Op, build: Builder) -> None:
        if op.position is None or op.position.type is index:
            become(op, name, static_position=DenseArray([DYNAMIC] if op.position else []))

    return upgrade


_POSITION, _ELEMENT = "&mixed(%position*, $static_position)&attrs", "[{{%position? : &type(position)}}]&attrs"
shown(
    "vector.extract",
    f" %source{_POSITION} : &type(results) from &type(source)",
    f" %source{_POSITION} : &type(source)",
    infer=_extracted,
)
shown("vector.insert", f" %value, %dest {_POSITION} : &type(value) into &type(dest)", infer=type_of_group("dest"))
replaced(
    "vector.extractelement",
    f" %source{_ELEMENT} : &type(source)",
    by=_by_position("vector.extract"),
    infer=lambda op: [op.source.type.element],
)
replaced(
    "vector.insertelement",
    f" %value, %dest{_ELEMENT} : &type(dest)",
    by=_by_position("vector.insert"),
    infer=type_of_group("dest"),
)
shown(
    "vector.extract_strided_slice",
    " %source offsets = $offsets, sizes = $sizes, strides = $strides&attrs : &type(source) to &type(results)",
    CAST,
)
shown(
    "vector.insert_strided_slice",
    " %value, %dest offsets = $offsets, strides = $strides&attrs : &type(value) into &type(dest)",
    " %value, %dest&attrs : &type(value) into &type(dest)",
    infer=type_of_group("dest"),
)
shown("vector.scalable.extract", " %source[$pos:int]&attrs : &type(results) from &type(source)")
shown(
    "vector.scalable.insert",
    " %value, %dest[$pos:int]&attrs : &type(value) into &type(dest)",
    infer=type_of_group("dest"),
)


def _upgrade_print(op: Op, build: Builder) -> None:
    if (punctuation := keyword_of(op.attributes.pop("punctuation", "newline"))) != "newline":
        op.attributes["punctuation"] = punctuation


_MOST_ELEMENTS = 10_000  # more results than can be named, so that a huge type fails at once
for _name in ("bitcast", "shape_cast", "type_cast"):
    shown(f"vector.{_name}", CAST)
shown("vector.transpose", " %source, $permutation:ints&attrs : &type(source) to &type(results)")
shown(
    "vector.shuffle",
    " %lhs, %rhs $mask:ints&attrs : &type(lhs), &type(rhs)",
    infer=lambda op: [op.lhs.type.with_shape([len(op.mask), *op.lhs.type.shape[1:]])],
)
shown("vector.interleave", " %lhs, %rhs&attrs : &type(lhs) -> &type(results)")
shown("vector.deinterleave", " %source&attrs : &type(source) -> &twice", results=2)
shown("vector.from_elements", " %elements*&attrs : &type(results)")
shown(
    "vector.to_elements",
    " %source&attrs : &type(source)",
    infer=lambda op: [op.source.type.element] * min(op.source.type.size, _MOST_ELEMENTS),
)
shown("vector.constant_mask", " $mask_dim_sizes:ints&attrs : &type(results)")
shown("vector.vscale", "&attrs", infer=gives(index))
shown(
    "vector.print",
    "{{ %source? : &type(source)}}{{ str $stringLiteral}}{{ punctuation <$punctuation:keyword>}}&attrs",
    upgrade=_upgrade_print,
)


def _leaves_last_dim(op: Op) -> str | None:
    map = op.attributes.get("permutation_map")
    return None if map is None or map.positions == (op.base.type.rank - 1,) else "it does not run along the last dim"


def _transfer_obstacle(op: Op) -> str | None:
    vector, padding = ("results", "padding") if "padding" in op.definition.groups else ("value", "")
    return _obstacle(op) or obstacle(
        are(VectorType, f"{vector} mask"),
        are(ScalarType, padding),
        same_element(f"base {vector} {padding}"),
        one_per_dim("indices", "base"),
        hold(i1, "mask"),
        same_shape(f"{vector} mask"),
        _leaves_last_dim,
    )(op)


# Declared as `shown` for the generic forms of other versions, which then stay opaque.
shown(
    "vector.transfer_read", " %base[%indices*], %padding{{, %mask?}}&attrs : &type(base), &type(results)"
).display_only = _transfer_obstacle
shown(
    "vector.transfer_write",
    " %value, %base[%indices*]{{, %mask?}}&attrs : &type(value), &type(base)",
    infer=lambda op: [] if isinstance(op.base.type, MemRefType) else [op.base.type],
).display_only = _transfer_obstacle


def _yield_masked(op: Op, build: Builder) -> None:
    """The short form leaves out that the masked op's results are yielded."""
    last = op.body.terminator
    if last.previous and not last.operands:
        last.set_operands(last.previous.results)


define("vector.yield", TERMINATOR, results=0, terminator=True)
shown(
    "vector.mask",
    " %mask{{, %pass_through?}} &region&attrs : &type(mask){{ -> &results}}",
    regions=1,
    implicit_terminator="vector.yield",
    upgrade=_yield_masked,
)
