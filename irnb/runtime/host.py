"""Runs the host's side of a program: sizes, checks and allocations in Python, kernels in native code.

Most host code depends only on the arguments' shapes. So a call is recorded as it runs, and later calls with the same
shapes replay it as one native call (see `replay`).
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from irnb.abi import Parameters
from irnb.dialects.func import TASK_COST
from irnb.interp import Interpreter
from irnb.ir import Module, Op, symbols
from irnb.runtime.executor import Address, Commands
from irnb.runtime.kernels import CompiledKernel
from irnb.runtime.replay import Recording


class _Thread(threading.local):
    recording: Recording | None = None


class Host(Interpreter):
    """Interprets a module that has been through the whole pipeline, but calls its kernels compiled."""

    def __init__(self, module: Module, parameters: Parameters) -> None:
        self.kernels = {
            name: CompiledKernel(op) for name, op in symbols(module.op).items() if TASK_COST in op.attributes
        }
        self._calls = _Thread()
        super().__init__(module, parameters)

    def record(self, function: Op, arguments: Sequence[Any]) -> tuple[list[Any], Recording]:
        """The results of a call, and what it took to get them."""
        recording = self._calls.recording = Recording(function, arguments)
        try:
            return self.call(function, arguments), recording
        finally:
            self._calls.recording = None

    def execute(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        kernel = self.kernels.get(op.callee.path[0]) if op.name == "func.call" else None
        recording, results = self._calls.recording, list[Any]()
        if kernel is None:
            results = super().execute(op, operands)
        else:
            commands = Commands()
            self._calls.recording = None  # counting the tasks runs ops of the kernel's own
            kernel.record(commands, self, operands, Address)
            self._calls.recording = recording
            if fault := commands.run([value if isinstance(value, np.ndarray) else _UNUSED for value in operands]):
                raise kernel.error(fault)
        if recording:
            recording.note(op, operands, results, kernel)
        return results


_UNUSED = np.empty(0)
