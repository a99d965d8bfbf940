"""Records which kernels a call ran, and on which buffers."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from irnb.dialects import memref
from irnb.dialects.func import CALLS
from irnb.dialects.util import LOADS
from irnb.ir import Op, SymbolTable, Value
from irnb.runtime.kernels import CompiledKernel
from irnb.runtime.scheduler import ARRAY_DATA

# Their result is in the memory of their first operand.
_VIEWS = {*memref.VIEWS, "memref.reshape", "bufferization.to_buffer", "bufferization.to_tensor"}
_VIEWS |= {"hal.tensor.import", "hal.tensor.export", "hal.tensor.alias"}
_CALLS = (*CALLS, "func.call_indirect")
_SIZE_QUERIES = {"tensor.dim", "memref.dim", "hal.buffer_view.dim"}


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data`, in a fraction of its time."""
    return ctypes.c_size_t.from_address(id(array) + ARRAY_DATA).value


@dataclass(eq=False)
class Storage:
    """An argument, an allocation, or a constant. Only a constant is kept alive."""

    address: int
    size: int
    argument: int | None = None
    constant: np.ndarray | None = None
    first: int = -1  # the commands between which it is in use
    last: int = -1


class Buffer(NamedTuple):
    storage: Storage
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def outline(self) -> np.ndarray:
        """An array with its shape and no memory."""
        return np.broadcast_to(np.empty((), self.dtype), self.shape)


def _gives_changing_memory(op: Op, results: Sequence[Any]) -> bool:
    """Whether a result is a buffer that may be written, such as a global, and so is no constant."""
    if op.name in memref.VIEWS or "read_only" in op.attributes:
        return False
    pairs = zip(op.results, results, strict=True)
    return any(value.type.text.startswith("memref") and array.flags.writeable for value, array in pairs)


class Recording:
    """It can be replayed unless the host read or wrote elements that may differ in the next call."""

    def __init__(self, function: Op, arguments: Sequence[Any]) -> None:
        self.function = function
        self.is_replayable = len(function.regions[0].blocks) == 1
        self.buffers: dict[Value, Buffer] = {}
        self.commands: list[tuple[CompiledKernel | None, list[Any]]] = []  # None is a copy
        self.results: list[Buffer | Any] = []
        self._symbols = SymbolTable()
        for position, (value, array) in enumerate(zip(function.body.arguments, arguments, strict=True)):
            if isinstance(array, np.ndarray):
                self._add(value, array, Storage(address_of(array), array.nbytes, argument=position))

    def _add(self, value: Value, array: np.ndarray, storage: Storage) -> None:
        offset = address_of(array) - storage.address if array.size else 0
        self.is_replayable &= array.flags.c_contiguous and 0 <= offset <= storage.size - array.nbytes
        self.buffers[value] = Buffer(storage, offset, array.shape, array.dtype)

    def note(self, op: Op, operands: Sequence[Any], results: Sequence[Any], kernel: CompiledKernel | None) -> None:
        """Takes in an op that has just run."""
        if not self.is_replayable or op.name in _SIZE_QUERIES:
            return
        if op.block is not self.function.body or (op.name in LOADS and self._is_mutable(op)):
            self.is_replayable = False
        elif kernel or op.name == "memref.copy":
            pairs = zip(op.operands, operands, strict=True)
            recorded = [self._buffer(v, x) if isinstance(x, np.ndarray) else x for v, x in pairs]
            self.is_replayable &= not (kernel and kernel.strided)
            if kernel.is_guarded if kernel else op.target.defined_by("memref.subview"):
                for storage in (each.storage for each in recorded if isinstance(each, Buffer)):
                    self._clear(storage)
            self._command(kernel, recorded)
        elif op.name in memref.ALLOCATIONS:
            self._add(op.result, results[0], Storage(address_of(results[0]), results[0].nbytes))
        elif op.name == "hal.tensor.alias" and op.storage in self.buffers:
            self._add(op.result, results[0], self.buffers[op.storage].storage)
            if (source := self._buffer(op.source, operands[0]))[:2] != self.buffers[op.result][:2]:
                self.is_replayable &= source.storage is not self.buffers[op.result].storage
                self._command(None, [source, self.buffers[op.result]])
        elif op.name in _VIEWS and op.operands[0] in self.buffers:
            self._add(op.result, results[0], self.buffers[op.operands[0]].storage)
        else:
            varies = any(
                self.buffers[value].storage.constant is None for value in op.used_values() if value in self.buffers
            )
            self.is_replayable &= not varies and bool(op.results or op.name == "cf.assert") and op.name not in _CALLS
            self.is_replayable &= not _gives_changing_memory(op, results)

    def _clear(self, storage: Storage) -> None:
        """Hand-written code may read an allocation before it writes it, and then sees zeros in every call."""
        if storage.first < 0 and storage.argument is None and storage.constant is None:
            zeros = np.zeros(storage.size, np.uint8)
            source = Storage(address_of(zeros), storage.size, constant=zeros)
            self._command(None, [Buffer(each, 0, zeros.shape, zeros.dtype) for each in (source, storage)])

    def _is_mutable(self, load: Op) -> bool:
        return "is_mutable" in self._symbols.resolve(load.attributes["global"], load).attributes

    def _buffer(self, value: Value, array: np.ndarray) -> Buffer:
        """What the host made from no argument's elements is the same in each call with these shapes."""
        if value not in self.buffers:
            self._add(value, array, Storage(address_of(array), array.nbytes, constant=array))
        return self.buffers[value]

    def _command(self, kernel: CompiledKernel | None, operands: list[Any]) -> None:
        for storage in (operand.storage for operand in operands if isinstance(operand, Buffer)):
            storage.first, storage.last = len(self.commands) if storage.first < 0 else storage.first, len(self.commands)
        self.commands.append((kernel, operands))

    def finish(self, results: Sequence[Any]) -> None:
        """A replay can hand back only scalars, whole allocations, and arguments as they came."""
        if not self.is_replayable:
            return
        given = [self.buffers.get(value) for value in self.function.body.arguments]
        for value, result in zip(self.function.body.terminator.operands, results, strict=True):
            buffer = self.buffers.get(value)
            if buffer and buffer.storage.argument is not None:
                self.is_replayable &= buffer == given[buffer.storage.argument]
            elif isinstance(result, np.ndarray):
                self.is_replayable &= (
                    buffer is not None and buffer.storage.constant is None and buffer.storage.size == result.nbytes
                )
            self.results.append(buffer or result)
