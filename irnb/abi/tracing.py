"""Follows a function's arguments and results through its body and its calls, to learn their types and effects."""

from __future__ import annotations

from collections.abc import Iterator

from irnb.dialects import structured, torch
from irnb.dialects.func import CALLS, RETURNS
from irnb.dialects.linalg_ext import SCATTERS
from irnb.ir import MemRefType, Op, ScalarType, SymbolTable, TensorType, Type, Value, VectorType

# Ops on tensors whose result may be the memory of their operand.
_TENSOR_VIEWS = (
    "bufferization.to_buffer", "flow.tensor.reshape", "hal.tensor.barrier", "hal.tensor.export", "tensor.cast",
    "tensor.collapse_shape", "tensor.expand_shape", "tensor.extract_slice", "tensor.reshape",
)  # fmt: skip
_WRITTEN_GROUPS = {
    "bufferization.materialize_in_destination": "dest",
    "hal.tensor.alias": "storage",
    "memref.copy": "target",
    "func.call_indirect": "arguments",  # its callee is not known
    **dict.fromkeys(("affine.store", "affine.vector_store", "memref.atomic_rmw", "memref.generic_atomic_rmw"), "base"),
    **dict.fromkeys(("memref.store", "vector.store", "vector.maskedstore", "vector.scatter"), "base"),
    **dict.fromkeys(("vector.compressstore", "vector.transfer_write"), "base"),
    **dict.fromkeys((*SCATTERS, *structured.STRUCTURES), "outputs"),
}


def _uses(value: Value, table: SymbolTable, through_views: bool) -> Iterator[tuple[Value, Op]]:
    """Each use of the value, under any name that a call or, if asked, a view gives it."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        for user in value.uses:
            yield value, user
            aliases = _views(value, user) if through_views else []
            if user.name in CALLS and (callee := table.resolve(user.callee, user)).regions[0].blocks:
                aliases += [new for old, new in zip(user.operands, callee.body.arguments, strict=True) if old is value]
            pending += [alias for alias in aliases if alias not in seen]
            seen.update(aliases)


def _views(value: Value, user: Op) -> list[Value]:
    """The values through which the user may hand on the value's memory."""
    if user.name in CALLS:
        return [
            result for result in user.results if isinstance(result.type, MemRefType) or torch.is_aliasing(result.type)
        ]
    if user.name.startswith("torch.") and not user.regions and not user.definition.terminator:
        return [alias for alias in torch.forwarded(user, value) if torch.is_aliasing(alias.type)]
    if isinstance(value.type, TensorType):
        is_view = user.name in _TENSOR_VIEWS and "read_only" not in user.attributes
        return (
            [user.results[user.operands.index(value)]]
            if is_view and value in user.operands[: len(user.results)]
            else []
        )
    if user.name in ("hal.tensor.import", "bufferization.to_tensor"):
        return [user.result]
    owner = user.parent if user.definition.terminator and user.name not in RETURNS else user
    assert owner is not None
    blocks = [*user.successors, *(block for region in owner.regions for block in region.blocks)]
    found = [*owner.results, *(argument for block in blocks for argument in block.arguments)]
    return [alias for alias in found if _is_reference(alias.type)]


def _is_reference(type: Type) -> bool:
    return isinstance(type, MemRefType) or type.text.startswith("!hal.buffer") or torch.is_aliasing(type)


def may_be_written(argument: Value, table: SymbolTable) -> bool:
    type = argument.type
    if isinstance(type, ScalarType | VectorType) or (torch.is_torch_type(type) and not torch.is_mutable(type)):
        return False
    for value, user in _uses(argument, table, through_views=True):
        if not _is_reference(value.type):
            continue
        if user.is_opaque or (user.name in _WRITTEN_GROUPS and value in user.group(_WRITTEN_GROUPS[user.name])):
            return True
        if torch.written_tensor(user) is value:
            return True
    return False


def imported_type(argument: Value, table: SymbolTable) -> tuple[Type, Type | None]:
    """The type that a buffer view is read as, or else written as, and its encoding."""
    found: tuple[Type, Type | None] = argument.type, None
    for value, user in _uses(argument, table, through_views=False):
        if user.name == "hal.tensor.import" and user.source is value:
            return user.type, user.attributes.get("target_encoding")
        if user.name == "hal.tensor.alias" and user.storage is value:
            found = user.type, None
    return found


def exported_type(function: Op, position: int, table: SymbolTable) -> tuple[Type, Type | None]:
    """The type of the tensor in a buffer view that the function returns, and its encoding."""
    unknown, seen = (function.function_type.results[position], None), set()
    while function not in seen:
        seen.add(function)
        ends = [block.terminator for block in function.regions[0].blocks if block.terminator.name in RETURNS]
        if not ends:
            break
        value = ends[0].operands[position]
        if export := value.defined_by("hal.tensor.export"):
            return export.source.type, export.attributes.get("source_encoding")
        if call := value.defined_by(*CALLS):
            function, position = table.resolve(call.callee, call), value.index
    return unknown
