"""Tells the host's code, which the tensor passes work on, from what is already inside a dispatch."""

from __future__ import annotations

from collections.abc import Collection

from irnb.dialects.func import FUNCTIONS, KERNEL
from irnb.dialects.linalg_ext import SCATTERS, WITH_BODIES
from irnb.dialects.structured import STRUCTURES
from irnb.dialects.tensor import RESHAPES
from irnb.ir import Block, MemRefType, Op, Value

# Ops whose result is their source's storage in another shape.
VIEWS = (*RESHAPES, "tensor.cast", "flow.tensor.reshape")
# Its results are its operands: a contraction's weights, and the same prepared for its kernel (see `weights`).
PREPARED = "builtin.unrealized_conversion_cast"
# Ops that make a dispatch by themselves.
SOLITARY = tuple(f"iree_linalg_ext.{name}" for name in ("scan", "sort", "topk", "topk_v2"))


_DEVICE_CODE = {"flow.dispatch.region", "flow.executable", *WITH_BODIES}


def _is_device_code(op: Op) -> bool:
    return op.name in _DEVICE_CODE or op.name in STRUCTURES or KERNEL in op.attributes


def on_host(op: Op) -> bool:
    block = op.block
    while block is not None and block.region is not None and (outer := block.region.op) is not None:
        if outer.name in _DEVICE_CODE or outer.name in STRUCTURES or KERNEL in outer.attributes:
            return False
        block = outer.block
    return True


def host_blocks(root: Op) -> list[Block]:
    if _is_device_code(root):
        return []
    own = [block for region in root.regions for block in region.blocks]
    return own + [inner for block in own for op in block.ops if op.regions for inner in host_blocks(op)]


def host_ops(root: Op) -> list[Op]:
    return [op for block in host_blocks(root) for op in block.ops]


def is_loose(op: Op | None) -> bool:
    """Whether it is a structured op on tensors that no dispatch has taken yet."""
    if op is None or op.name not in STRUCTURES:
        return False
    for value in op.operands:
        if type(value.type) is MemRefType:
            return False
    return on_host(op)


def enclosing_function(op: Op) -> Op:
    return next(outer for outer in op.ancestors() if outer.name in (*FUNCTIONS, "util.initializer"))


def updated_tensor(op: Op | None) -> Value | None:
    """The tensor that an op's result is an in-place update of."""
    if op is None or not op.results:
        return None
    return op.dest if op.name == "tensor.insert_slice" else op.outputs[0] if op.name in SCATTERS else None


def aliases_of(imported: Op) -> list[Op]:
    """The ops that write a result into an imported tensor's buffer."""
    return [user for user in imported.source.uses if user.name == "hal.tensor.alias"]


def behind_views(value: Value) -> Value:
    while view := value.defined_by(*VIEWS):
        value = view.source
    return value


def is_prepared(op: Op | None) -> bool:
    """Whether it is such a cast as `PREPARED` describes."""
    return op is not None and op.name == PREPARED and any(name.startswith("irnb.") for name in op.attributes)


def readers(value: Value, views: Collection[str] = VIEWS) -> list[Op]:
    """The ops that use a value, directly or through views."""
    return [op for user in value.uses for op in (readers(user.result, views) if user.name in views else [user])]
