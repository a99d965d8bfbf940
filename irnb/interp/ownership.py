"""Keeps tensors as values, though their arrays are shared and written.

Updates that nothing can notice are done in place, so that a chain or a loop of small ones takes linear time.
"""

from __future__ import annotations

import numpy as np

from irnb.dialects.linalg_ext import SCATTERS
from irnb.interp.interpreter import Frame, Interpreter
from irnb.ir import Op, TensorType, Value

_UPDATES = ("tensor.insert", "tensor.insert_slice", *SCATTERS)  # each gives an array that nothing else refers to
_PEEKS = ("tensor.dim", "tensor.extract")  # they keep no view of their operand


def writable(interpreter: Interpreter, op: Op, dest: np.ndarray) -> np.ndarray:
    """An updating op's destination if nothing else will see it, or else a copy."""
    return dest if interpreter.prepared(_owns_destination, op) else dest.copy()


def detach_tensors(frame: Frame, storage: np.ndarray, writer: Op) -> None:
    """Copies the tensors that are still needed out of storage that is about to be overwritten."""
    for value, array in frame.values.items():
        is_tensor = isinstance(array, np.ndarray) and value.type.text.startswith(("tensor<", "!torch.vtensor"))
        if is_tensor and np.may_share_memory(array, storage) and any(user is not writer for user in value.uses):
            frame.values[value] = array.copy()


def updated_in_loop(loop: Op) -> list[int]:
    """The tensors that an `scf.for` hands from one update to the next. It copies these once, before it starts."""
    end = loop.body.terminator
    return [
        position
        for position, value in enumerate(end.operands)
        if isinstance(value.type, TensorType) and value.defined_by(*_UPDATES) and _is_consumed_by(value, end)
    ]


def _owns_destination(op: Op) -> bool:
    dest = op.outputs[0] if op.name in SCATTERS else op.dest
    if not _is_consumed_by(dest, op):
        return False
    if dest.op is not None:
        return dest.op.name in _UPDATES
    return op.parent is not None and op.parent.name == "scf.for" and dest.index - 1 in updated_in_loop(op.parent)


def _is_consumed_by(value: Value, op: Op) -> bool:
    """Whether the op is in the value's block, and its other users only peek at it beforehand."""
    if (value.op.block if value.op else value.owner) is not op.block or value.uses[op] > 1:
        return False
    others = set(value.uses) - {op}
    if not all(user.name in _PEEKS for user in others):
        return False
    earlier = op.previous
    while others and earlier is not None and earlier is not value.op:
        others.discard(earlier)
        earlier = earlier.previous
    return not others
