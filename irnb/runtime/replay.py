"""Replays a recorded call, as one native call, for other arguments of the same shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from typing import Any

import numpy as np

from irnb.interp import Interpreter
from irnb.ir.memory import new_bytes
from irnb.passes.arena import ALIGNMENT, Lifetime, pack
from irnb.runtime.executor import Address, Commands
from irnb.runtime.recording import Buffer, Recording, address_of

_BYTE = np.dtype(np.uint8)
_NO_WORKSPACE = np.empty(0, _BYTE)
_FEWEST_ALIGNED_BYTES = 256 << 10  # of a result. Aligning takes a microsecond


class Replay:
    """The arrays of a call are its arguments, then its results, one workspace, and the constants.

    `workspaces` holds idle memory for temporary buffers. It is kept, since fresh pages cost more than small kernels.
    """

    def __init__(self, recording: Recording, host: Interpreter, workspaces: list[np.ndarray]) -> None:
        outputs = {r.storage: r for r in recording.results if isinstance(r, Buffer) and r.storage.argument is None}
        used = dict.fromkeys(x.storage for _, operands in recording.commands for x in operands if isinstance(x, Buffer))
        temporaries = [s for s in used if s.argument is None and s.constant is None and s not in outputs]
        constants = {storage: storage.constant for storage in used if storage.constant is not None}
        offsets, self._workspace_size = pack([Lifetime(s.first, s.last, s.size) for s in temporaries])

        first_output = len(recording.function.body.arguments)
        workspace = first_output + len(outputs)
        places = {storage: Address(first_output + i) for i, storage in enumerate(outputs)}
        places |= {storage: Address(workspace, offset) for storage, offset in zip(temporaries, offsets, strict=True)}
        places |= {storage: Address(workspace + 1 + i) for i, storage in enumerate(constants)}

        def locate(buffer: Buffer) -> Address:
            slot, start = places.get(buffer.storage) or (buffer.storage.argument or 0, 0)
            return Address(slot, start + buffer.offset)

        self._commands = Commands()
        for kernel, operands in recording.commands:
            addresses = [locate(operand) for operand in operands if isinstance(operand, Buffer)]
            if kernel is None:
                self._commands.copy(addresses[1], addresses[0], operands[0].outline.nbytes)
            else:
                values = [operand.outline if isinstance(operand, Buffer) else operand for operand in operands]
                kernel.record(self._commands, host, values, addresses)
        self._kernels = {i: kernel for i, (kernel, _) in enumerate(recording.commands) if kernel}
        self._allocators = [_allocator(buffer) for buffer in outputs.values()]
        self._constants = list(constants.values())
        self._workspaces = workspaces
        self.results = [(locate(r).slot, None) if isinstance(r, Buffer) else (None, r) for r in recording.results]

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        """`arguments` has an array at every position, though only those that were recorded as arrays are read."""
        return self.results_among(self.run(arguments))

    def results_among(self, arrays: tuple[np.ndarray, ...]) -> list[Any]:
        return [value if slot is None else arrays[slot] for slot, value in self.results]

    def run(self, arguments: Sequence[Any]) -> tuple[np.ndarray, ...]:
        """All the arrays of a call, after it. `results` has the slot of each result among them, or else its value."""
        workspace = self._take_workspace() if self._workspace_size else _NO_WORKSPACE
        arrays = (*arguments, *map(call, self._allocators), workspace, *self._constants)
        fault = self._commands.run(arrays)
        if self._workspace_size:
            self._workspaces.append(workspace)
        if fault:
            raise self._kernels[fault.command_index].error(fault)
        return arrays

    def _take_workspace(self) -> np.ndarray:
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = _NO_WORKSPACE
        if len(workspace) < self._workspace_size:
            workspace = new_bytes(self._workspace_size)
        return workspace


def _allocator(result: Buffer) -> Callable[[], np.ndarray]:
    """NumPy's own arrays start anywhere in a cache line, so that every whole vector of them straddles two."""
    shape, dtype, new_memory = result.shape, result.dtype, partial(np.empty, result.storage.size + ALIGNMENT, _BYTE)

    def aligned() -> np.ndarray:
        memory = new_memory()
        return np.ndarray(shape, dtype, memory, -address_of(memory) % ALIGNMENT)

    return aligned if result.storage.size >= _FEWEST_ALIGNED_BYTES else partial(np.empty, shape, dtype)
