"""Input conversion for IREE's ABI and torch-mlir's tm_tensor dialect."""

from __future__ import annotations

from collections import Counter

from irnb.dialects import linalg_ext
from irnb.ir import Builder, Op, Value, symbols
from irnb.rewrite import Patterns, register_pass

_fences = Patterns()


@_fences.on("hal.tensor.import", "hal.tensor.alias")
def drop_wait(op: Op, build: Builder) -> bool | None:
    if op.wait_fence is None:
        return None
    op.set_groups(wait_fence=[])
    return True


@_fences.on("hal.tensor.barrier")
def drop_barrier(op: Op, build: Builder) -> list[Value]:
    return list(op.sources)


@_fences.on("hal.fence.await", "hal.fence.signal")
def drop_fence_op(op: Op, build: Builder) -> list[Value]:
    return [build.constant(0, result.type) for result in op.results]  # the status of a wait that succeeded


@register_pass("irnb-drop-fences", whole_module=True)
def drop_fences(module: Op) -> Counter[str]:
    """Removes IREE's fences, since a call returns only when its work is done, and hides the $async twins."""
    table = symbols(module)
    for name, op in table.items():
        if name.endswith("$async") and name.removesuffix("$async") in table:
            op.attributes["sym_visibility"] = "private"
    return _fences.apply(module, tidy=False)


_tm_tensor = Patterns()


@_tm_tensor.on("tm_tensor.scan", "tm_tensor.scatter", "tm_tensor.sort", "tm_tensor.topk")
def convert_op(op: Op, build: Builder) -> Op:
    body = op.regions[0].clone({}).blocks[0]
    old_yield = body.terminator
    build.inside(body).op("iree_linalg_ext.yield", [old_yield.operands], [])
    old_yield.erase()
    name, types = op.name.replace("tm_tensor", "iree_linalg_ext"), [value.type for value in op.results]
    new = build.op(name, [op.inputs or op.outputs, op.outputs], types, [body], **op.attributes)
    if name in linalg_ext.SCATTERS:
        linalg_ext.drop_indexed_unit_dims(new, Builder.before(new))
    return new


@register_pass("torch-iree-tm-tensor-to-linalg-ext")
def tm_tensor_to_linalg_ext(root: Op) -> Counter[str]:
    """Turns torch-mlir's tm_tensor ops into IREE's equivalents."""
    return _tm_tensor.apply(root, tidy=False)
