"""The bufferization dialect: the ops between tensors and memrefs."""

from __future__ import annotations

from collections.abc import Callable

from irnb.dialects import sizes
from irnb.dialects.constraints import are, obstacle, same_element, same_shape, verifier
from irnb.dialects.directives import CAST
from irnb.dialects.sizes import SIZE_RULES
from irnb.dialects.tensor import require_dynamic_sizes
from irnb.ir import MemRefType, Op, TensorType, Type, define, require_types
from irnb.ir.types import IndefiniteType, i1


def _as_tensor(op: Op) -> list[Type]:
    """Before 2025 only the memref's type was written."""
    type = op.source.type
    if isinstance(type, MemRefType):
        return [TensorType(type.shape, type.element)]
    return [IndefiniteType("tensor<*x", type.element)]


def _verify_dealloc(op: Op) -> None:
    verifier(are(MemRefType, "memrefs retained"))(op)
    require_types(op, op.conditions, [i1] * len(op.memrefs), "its memrefs call for")


def _verify_materialize(op: Op) -> None:
    verifier(are(TensorType, "source"), same_element("source dest"), same_shape("source dest"))(op)
    require_types(op, op.results, [op.dest.type] * isinstance(op.dest.type, TensorType), "its destination calls for")


def _converts(source: type[Type], result: type[Type]) -> Callable[[Op], None]:
    return verifier(are(source, "source"), are(result, "results"), *_ALIKE)


_ALIKE = same_element("source results"), same_shape("source results")
_ACCESS = "&flag(restrict, $restrict)&flag(writable, $writable)"
define(
    "bufferization.to_buffer",
    " %source&flag(read_only, $read_only)&attrs : &type(source) to &type(results)",
    " %source&flag(read_only, $read_only)&attrs : &type(results)",
    formerly="bufferization.to_memref memref.buffer_cast",
    results=1,
    pure=True,
    verify=_converts(TensorType, MemRefType),
)
define(
    "bufferization.to_tensor",
    f" %source{_ACCESS}&attrs : &type(source) to &type(results)",
    f" %source{_ACCESS}&attrs : &type(source)",
    formerly="memref.tensor_load",
    results=1,
    infer=_as_tensor,
    verify=_converts(MemRefType, TensorType),
)
define(
    "bufferization.materialize_in_destination",
    f" %source in{_ACCESS} %dest&attrs : &signature",
    verify=_verify_materialize,
)
SIZE_RULES["bufferization.to_buffer"] = SIZE_RULES["bufferization.to_tensor"] = sizes.same_as("source")

define(
    "bufferization.alloc_tensor",
    "(%dynamic_sizes*){{ copy(%copy?)}}{{ size_hint=%size_hint?}}{{ <{memory_space = $memory_space}>}}&attrs"
    " : &type(results)",
    results=1,
    verify=lambda op: require_types(op, [op.copy], [op.type], "it copies") if op.copy else require_dynamic_sizes(op),
)
define("bufferization.clone", CAST, results=1, display_only=obstacle(are(MemRefType, "source results"), *_ALIKE))
define("bufferization.dealloc_tensor", " %source&attrs : &type(source)", results=0)
define(
    "bufferization.dealloc",
    "{{ (%memrefs* : &type(memrefs)) if (%conditions*)}}{{ retain (%retained* : &type(retained))}}&attrs",
    infer=lambda op: [i1] * len(op.retained),
    verify=_verify_dealloc,
)
