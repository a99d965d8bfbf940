"""The hal dialect's ABI. A buffer view is its array, and since everything runs in order, a fence is None."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.interp.arrays import is_same_memory, reinterpreted, require_writable, shape_from, spell
from irnb.interp.interpreter import Frame, Interpreter
from irnb.interp.ownership import detach_tensors
from irnb.interp.rules import rule
from irnb.interp.tensor import dim
from irnb.ir import Op, Value


@rule("hal.devices.get", "hal.fence.create", "hal.fence.signal", "util.null")
def handle(interpreter: Interpreter, op: Op, *operands: Any) -> None:
    return None


def _require_buffer(op: Op, value: Value, view: np.ndarray | None) -> np.ndarray:
    if view is None:
        raise op.error(f"{value} is null")
    return view


@rule("hal.buffer_view.dim")
def view_dim(interpreter: Interpreter, op: Op, view: np.ndarray | None) -> Any:
    return dim(interpreter, op, _require_buffer(op, op.source, view), op.attributes["index"])


@rule("hal.fence.await")
def await_(interpreter: Interpreter, op: Op, *operands: Any) -> Any:
    return np.int32(0)


@rule("hal.tensor.barrier")
def barrier(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    return list(operands[:-1])


@rule("hal.tensor.import")
def import_(interpreter: Interpreter, op: Op, view: np.ndarray, *rest: Any) -> Any:
    type, view = op.type, _require_buffer(op, op.source, view)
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
    storage = _require_buffer(op, op.storage, rest[len(op.source_dims)])
    if is_same_memory(source, storage):
        return source
    if source.nbytes > storage.nbytes:
        raise op.error(f"{op.source} takes {source.nbytes} bytes, but {op.storage} has only {storage.nbytes}")
    require_writable(op, storage)
    frame: Frame | None = interpreter.frame
    while frame is not None:
        detach_tensors(frame, storage, op)
        frame = frame.caller
    target = storage.reshape(-1).view(np.uint8)[: source.nbytes].view(source.dtype).reshape(source.shape)
    target[...] = source
    return target
