"""The hal dialect's ABI. A buffer view is its array, and since everything runs in order, a fence is None."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.interp.arrays import is_same_memory, reinterpreted, shape_from, spell
from irnb.interp.interpreter import Frame, Interpreter
from irnb.interp.ownership import detach_tensors
from irnb.interp.rules import rule
from irnb.ir import Op


@rule("hal.devices.get", "hal.fence.create", "hal.fence.signal", "util.null")
def handle(interpreter: Interpreter, op: Op, *operands: Any) -> None:
    return None


@rule("hal.fence.await")
def await_(interpreter: Interpreter, op: Op, *operands: Any) -> Any:
    return np.int32(0)


@rule("hal.tensor.barrier")
def barrier(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    return list(operands[:-1])


@rule("hal.tensor.import")
def import_(interpreter: Interpreter, op: Op, view: np.ndarray, *rest: Any) -> Any:
    type = op.results[0].type
    shape = shape_from(type, rest)
    if view.shape != shape and "target_encoding" not in op.attributes:
        raise op.error(f"{op.source} has shape {spell(view.shape)}, but is imported as {spell(shape)}")
    return reinterpreted(op, view, shape, type)


@rule("hal.tensor.export")
def export(interpreter: Interpreter, op: Op, source: np.ndarray, *dims: Any) -> Any:
    encoding = op.attributes.get("source_encoding")
    return source if encoding is None else reinterpreted(op, source, shape_from(encoding, dims), encoding)


@rule("hal.tensor.alias")
def alias(interpreter: Interpreter, op: Op, source: np.ndarray, *rest: Any) -> Any:
    storage = rest[len(op.operands[0].type.dynamic_dims)]
    if is_same_memory(source, storage):
        return source
    if source.nbytes > storage.nbytes:
        raise op.error(f"{op.source} takes {source.nbytes} bytes, but {op.storage} has only {storage.nbytes}")
    frame: Frame | None = interpreter.frame
    while frame is not None:
        detach_tensors(frame, storage, op)
        frame = frame.caller
    target = storage.reshape(-1).view(np.uint8)[: source.nbytes].view(source.dtype).reshape(source.shape)
    target[...] = source
    return target
