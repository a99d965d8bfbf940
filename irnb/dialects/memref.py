"""The memref dialect, and the bufferization ops between tensors and memrefs."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects import sizes, tensor
from irnb.dialects.directives import OFFSETS, SIZES, STRIDES, Size, check_mixed, mixed, split
from irnb.dialects.sizes import SIZE_RULES, as_shape
from irnb.ir import Builder, MemRefType, Op, Type, Value, define, require_types

for _name in ("alloc", "alloca"):
    define(
        f"memref.{_name}",
        "(%dynamic_sizes*){{[%symbols*]}}&attrs : &type(results)",
        results=1,
        verify=tensor.require_dynamic_sizes,
        name_hint=_name,
    )
    SIZE_RULES[f"memref.{_name}"] = sizes.listed_in("dynamic_sizes")
define("memref.dealloc", " %source&attrs : &type(source)", results=0)
define("memref.dim", "&attrs %source, %dimension : &type(source)", results=1, pure=True, **tensor.DIM)
define("memref.copy", " %source, %target&attrs : &type(source) to &type(target)", results=0)
define(
    "memref.load",
    " %base[%indices*]&attrs : &type(base)",
    results=1,
    infer=lambda op: [op.base.type.element],
    verify=lambda op: tensor.require_indices(op, op.base),
)


def _verify_store(op: Op) -> None:
    tensor.require_indices(op, op.base)
    require_types(op, [op.value], [op.base.type.element], f"{op.base} holds")


define("memref.store", " %value, %base[%indices*]&attrs : &type(base)", results=0, verify=_verify_store)
define(
    "memref.view",
    " %source[%byte_shift][%dynamic_sizes*]&attrs : &type(source) to &type(results)",
    results=1,
    pure=True,
    verify=tensor.require_dynamic_sizes,
    name_hint="view",
)
SIZE_RULES["memref.view"] = sizes.listed_in("dynamic_sizes")


def _verify_reinterpret_cast(op: Op) -> None:
    check_mixed(op, 1, "offsets")
    check_mixed(op, op.type.rank, "sizes", "strides")


define(
    "memref.reinterpret_cast",
    f" %source to offset: {OFFSETS}, sizes: {SIZES}, strides: {STRIDES}&attrs : &type(source) to &type(results)",
    results=1,
    pure=True,
    verify=_verify_reinterpret_cast,
    name_hint="view",
)
SIZE_RULES["memref.reinterpret_cast"] = lambda op, build, result, dim: mixed(op, "sizes")[dim]

define(
    "bufferization.to_buffer",
    " %source&flag(read_only, $read_only)&attrs : &type(source) to &type(results)",
    " %source&flag(read_only, $read_only)&attrs : &type(results)",
    formerly="bufferization.to_memref",
    results=1,
    pure=True,
)
define(
    "bufferization.to_tensor",
    " %source&flag(restrict, $restrict)&flag(writable, $writable)&attrs : &type(source) to &type(results)",
    results=1,
)
define(
    "bufferization.materialize_in_destination",
    " %source in&flag(restrict, $restrict)&flag(writable, $writable) %dest&attrs : &signature",
)
SIZE_RULES["bufferization.to_buffer"] = SIZE_RULES["bufferization.to_tensor"] = sizes.same_as("source")


def alloc(build: Builder, shape: Sequence[Size], element: Type, name: str = "memref.alloc") -> Value:
    return build.value(name, split(shape)[1], type=MemRefType(as_shape(shape), element))


def reinterpret(
    build: Builder, source: Value, shape: Sequence[Size], strides: Sequence[Size] | None = None, offset: Size = 0
) -> Value:
    """A view of the memory under `source`. It is contiguous unless `strides` are given."""
    layout = ""
    if strides is not None:
        *steps, start = ("?" if size is None else str(size) for size in as_shape([*strides, offset]))
        layout = f"strided<[{', '.join(steps)}]{'' if start == '0' else f', offset: {start}'}>"
    type = MemRefType(as_shape(shape), source.type.element, layout)
    strides = sizes.row_major_strides(build, shape) if strides is None else strides
    return tensor.slice_op(build, "memref.reinterpret_cast", [source], [type], [offset], shape, strides).result
