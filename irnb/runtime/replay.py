"""Records which kernels a call ran on which buffers, and replays that for other arguments of the same shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from irnb.dialects.func import CALLS
from irnb.dialects.util import LOADS
from irnb.interp import Interpreter
from irnb.ir import Op, SymbolTable, Value
from irnb.passes.arena import ALIGNMENT, Lifetime, pack
from irnb.runtime.executor import Address, Commands
from irnb.runtime.kernels import CompiledKernel

# Their result is in the memory of their first operand.
_VIEWS = {"memref.view", "memref.reinterpret_cast", "bufferization.to_buffer", "bufferization.to_tensor"}
_VIEWS |= {"hal.tensor.import", "hal.tensor.export", "hal.tensor.alias"}
_SIZE_QUERIES = {"tensor.dim", "memref.dim", "hal.buffer_view.dim"}


def _address(array: np.ndarray) -> int:
    return array.ctypes.data


@dataclass(eq=False)
class _Storage:
    """An argument, an allocation, or a constant. Only a constant is kept alive."""

    address: int
    size: int
    argument: int | None = None
    constant: np.ndarray | None = None
    first: int = -1  # the commands between which it is in use
    last: int = -1


class _Buffer(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def outline(self) -> np.ndarray:
        """An array with its shape and no memory."""
        return np.broadcast_to(np.empty((), self.dtype), self.shape)


class Recording:
    """It can be replayed unless the host read or wrote elements that may differ in the next call."""

    def __init__(self, function: Op, arguments: Sequence[Any]) -> None:
        self.function = function
        self.is_replayable = len(function.regions[0].blocks) == 1
        self.buffers: dict[Value, _Buffer] = {}
        self.commands: list[tuple[CompiledKernel | None, list[Any]]] = []  # None is a copy
        self._symbols = SymbolTable()
        for position, (value, array) in enumerate(zip(function.body.arguments, arguments, strict=True)):
            if isinstance(array, np.ndarray):
                self._add(value, array, _Storage(_address(array), array.nbytes, argument=position))

    def _add(self, value: Value, array: np.ndarray, storage: _Storage) -> None:
        offset = _address(array) - storage.address if array.size else 0
        self.is_replayable &= array.flags.c_contiguous and 0 <= offset <= storage.size - array.nbytes
        self.buffers[value] = _Buffer(storage, offset, array.shape, array.dtype)

    def note(self, op: Op, operands: Sequence[Any], results: Sequence[Any], kernel: CompiledKernel | None) -> None:
        """Takes in an op that has just run."""
        if not self.is_replayable or op.name in _SIZE_QUERIES:
            return
        if op.block is not self.function.body or (op.name in LOADS and self._is_mutable(op)):
            self.is_replayable = False
        elif kernel or op.name == "memref.copy":
            pairs = list(zip(op.operands, operands, strict=True))
            self._command(
                kernel, [self._buffer(*pair) if isinstance(pair[1], np.ndarray) else pair[1] for pair in pairs]
            )
        elif op.name == "memref.alloc":
            self._add(op.result, results[0], _Storage(_address(results[0]), results[0].nbytes))
        elif op.name == "hal.tensor.alias" and op.storage in self.buffers:
            self._add(op.result, results[0], self.buffers[op.storage].storage)
            if (source := self._buffer(op.source, operands[0]))[:2] != self.buffers[op.result][:2]:
                self.is_replayable &= source.storage is not self.buffers[op.result].storage
                self._command(None, [source, self.buffers[op.result]])
        elif op.name in _VIEWS and op.operands[0] in self.buffers:
            self._add(op.result, results[0], self.buffers[op.operands[0]].storage)
        else:
            varies = any(self.buffers[value].storage.constant is None for value in op.operands if value in self.buffers)
            self.is_replayable &= not varies and bool(op.results or op.name == "cf.assert") and op.name not in CALLS

    def _is_mutable(self, load: Op) -> bool:
        return "is_mutable" in self._symbols.resolve(load.attributes["global"], load).attributes

    def _buffer(self, value: Value, array: np.ndarray) -> _Buffer:
        """What the host made from no argument's elements is the same in each call with these shapes."""
        if value not in self.buffers:
            self._add(value, array, _Storage(_address(array), array.nbytes, constant=array))
        return self.buffers[value]

    def _command(self, kernel: CompiledKernel | None, operands: list[Any]) -> None:
        for storage in (operand.storage for operand in operands if isinstance(operand, _Buffer)):
            storage.first, storage.last = len(self.commands) if storage.first < 0 else storage.first, len(self.commands)
        self.commands.append((kernel, operands))


class Workspaces:
    """Memory for temporary buffers. It is kept between calls, since fresh pages cost more than small kernels do."""

    def __init__(self) -> None:
        self.idle: list[np.ndarray] = []

    def take(self, size: int) -> np.ndarray:
        try:
            if len(workspace := self.idle.pop()) >= size:
                return workspace
        except IndexError:
            pass
        memory = np.empty(size + ALIGNMENT, np.uint8)
        return memory[-_address(memory) % ALIGNMENT :]


class Replay:
    """The arrays of a call are its arguments, then its results, one workspace, and the constants."""

    def __init__(
        self,
        recording: Recording,
        host: Interpreter,
        argument_count: int,
        results: list[_Buffer | Any],
        workspaces: Workspaces,
    ) -> None:
        buffers = [
            operand for _, operands in recording.commands for operand in operands if isinstance(operand, _Buffer)
        ]
        outputs = {r.storage: r for r in results if isinstance(r, _Buffer) and r.storage.argument is None}
        storages = dict.fromkeys(buffer.storage for buffer in buffers)
        temporaries = [s for s in storages if s.argument is None and s.constant is None and s not in outputs]
        constants = [storage for storage in storages if storage.constant is not None]
        offsets, self._workspace_size = pack([Lifetime(s.first, s.last, s.size) for s in temporaries])

        workspace = argument_count + len(outputs)
        places = {s: Address(s.argument) for s in storages if s.argument is not None}
        places |= {storage: Address(argument_count + i) for i, storage in enumerate(outputs)}
        places |= {storage: Address(workspace, offset) for storage, offset in zip(temporaries, offsets, strict=True)}
        places |= {storage: Address(workspace + 1 + i) for i, storage in enumerate(constants)}

        def locate(buffer: _Buffer) -> Address:
            slot, start = places[buffer.storage]
            return Address(slot, start + buffer.offset)

        self._commands = Commands()
        for kernel, operands in recording.commands:
            if kernel is None:
                self._commands.copy(locate(operands[1]), locate(operands[0]), operands[0].outline.nbytes)
            else:
                values = [operand.outline if isinstance(operand, _Buffer) else operand for operand in operands]
                kernel.record(self._commands, host, values, lambda position, own=operands: locate(own[position]))  # type: ignore[misc]
        self._kernels = [kernel for kernel, _ in recording.commands]
        self._outputs = [(buffer.shape, buffer.dtype) for buffer in outputs.values()]
        self._constants = [storage.constant for storage in constants if storage.constant is not None]
        self._workspaces = workspaces
        self._results = [
            (r.storage.argument if r.storage.argument is not None else places[r.storage].slot, None)
            if isinstance(r, _Buffer)
            else (None, r)
            for r in results
        ]

    @staticmethod
    def of(
        recording: Recording,
        host: Interpreter,
        arguments: Sequence[Any],
        results: Sequence[Any],
        workspaces: Workspaces,
    ) -> Replay | None:
        """None unless each array result is the whole of one allocation or argument."""
        if not recording.is_replayable:
            return None
        returned = recording.function.body.terminator.operands
        described = [
            recording.buffers.get(value) if isinstance(r, np.ndarray) else r
            for value, r in zip(returned, results, strict=True)
        ]
        for buffer, result in zip(described, results, strict=True):
            if isinstance(result, np.ndarray):
                if buffer is None or buffer.storage.constant is not None or buffer.storage.size != result.nbytes:
                    return None
                position = buffer.storage.argument
                if position is not None and (arguments[position].shape, arguments[position].dtype) != buffer[2:]:
                    return None
        return Replay(recording, host, len(arguments), described, workspaces)

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        workspace = self._workspaces.take(self._workspace_size)
        arrays = [*arguments, *[np.empty(*output) for output in self._outputs], workspace, *self._constants]
        fault = self._commands.run(arrays)
        self._workspaces.idle.append(workspace)
        if fault:
            kernel = self._kernels[fault.command_index]
            assert kernel is not None
            raise kernel.error(fault)
        return [value if slot is None else arrays[slot] for slot, value in self._results]
