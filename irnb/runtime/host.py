"""Runs the host's side of a program: sizes, checks and allocations in Python, kernels in native code.

Most host code depends only on the arguments' shapes. So a call is recorded as it runs, and later calls with the same
shapes replay it as one native call (see `replay`).
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from irnb.abi import Parameters
from irnb.dialects.func import TASK_COST
from irnb.interp import Interpreter
from irnb.ir import Error, Module, Op, ScalarType, SymbolTable, sharing, static_bytes, symbols
from irnb.ir.memory import most_bytes, new_bytes
from irnb.ir.types import dtype_of
from irnb.runtime import loading
from irnb.runtime.executor import Address, Commands, Fault
from irnb.runtime.kernels import CompiledKernel
from irnb.runtime.recording import Recording

# NumPy would align larger buffers to neither huge pages nor cache lines, and might never unmap them.
_FEWEST_MAPPED_BYTES = 1 << 20


class _Thread(threading.local):
    recording: Recording | None = None


class Host(Interpreter):
    """Interprets a module that has been through the whole pipeline, but calls its kernels compiled.

    Loading changes the module: see `loading.fold_initializers`.
    """

    def __init__(self, module: Module, parameters: Parameters) -> None:
        functions = {name: op for name, op in symbols(module.op).items() if TASK_COST in op.attributes}
        self.kernels = dict(zip(functions, CompiledKernel.of_all(list(functions.values())), strict=True))
        self._calls, self._is_loading = _Thread(), True
        super().__init__(module, parameters)
        loading.fold_initializers(module, self.globals)
        declared = symbols(module.op)
        self.globals = {name: value for name, value in self.globals.items() if name in declared}
        self.symbols, self._prepared, self._is_loading = SymbolTable(), {}, False  # they hold what was folded
        # Loading includes the scheduler and weights, so that the first call takes no more time or memory than the rest.
        Commands().run(())
        weights = list(self.globals.values())
        for op in loading.tensor_constants(module):
            with suppress(Error):  # the call that needs it will say so
                weights += super().execute(op, ())
        sharing.keep_only(weights)

    def record(self, function: Op, arguments: Sequence[Any]) -> tuple[list[Any], Recording]:
        """The results of a call, and what it took to get them."""
        recording = self._calls.recording = Recording(function, arguments)
        try:
            results = self.call(function, arguments)
        finally:
            self._calls.recording = None
        recording.finish(results)
        return results, recording

    def execute(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        kernel = self.kernels.get(op.callee.path[0]) if op.name == "func.call" else None
        recording, results = self._calls.recording, list[Any]()
        size = static_bytes(op.type) if op.name == "memref.alloc" else 0
        # At load time it stays untouched if an equal one is found.
        if size and (self._is_loading or _FEWEST_MAPPED_BYTES <= size <= most_bytes()):
            results = [new_bytes(size).view(dtype_of(op.type)).reshape(op.type.shape)]
        elif kernel is None:
            results = super().execute(op, operands)
        elif self._is_loading:
            self._prepare(op, kernel, operands)
        else:
            self._run(op, kernel, operands)
        if recording:
            recording.note(op, operands, results, kernel)
        return results

    def _run(self, call: Op, kernel: CompiledKernel, operands: Sequence[Any]) -> None:
        commands, arrays = Commands(), [value for value in operands if isinstance(value, np.ndarray)]
        kernel.require_usable(call, operands)
        recording, self._calls.recording = self._calls.recording, None  # counting the tasks runs the kernel's own ops
        kernel.record(commands, self, operands, map(Address, range(len(arrays))))
        self._calls.recording = recording
        if fault := self.launch(call, commands, arrays):
            raise kernel.error(fault)

    def _prepare(self, call: Op, kernel: CompiledKernel, operands: Sequence[Any]) -> None:
        """Runs a kernel at load time, unless some program has the result of an equal kernel on equal operands."""
        recipe = self.prepared(loading.recipe_of, kernel.function)
        if not recipe or not (key := loading.result_key(call, operands, *recipe)):
            self._run(call, kernel, operands)
            return
        output, result = recipe[0], operands[recipe[0]]
        if (data := sharing.find(key)) is None:
            self._run(call, kernel, operands)
            data = sharing.share(key, result.base)
        self.frame.values[call.operands[output]] = data.view(result.dtype).reshape(result.shape)

    def launch(self, call: Op, commands: Commands, arrays: list[np.ndarray]) -> Fault | None:
        """Runs one call's kernel. A subclass may time it, or look at its buffers."""
        return commands.run(arrays)

    def admits(self, function: Op, arguments: Sequence[Any]) -> bool:
        """Whether the arguments pass those of a function's assertions that need no kernel to have run."""
        known = dict(zip(function.body.arguments, arguments, strict=True))
        try:
            for op in function.body.ops:
                if op.name == "cf.assert" and not known.get(op.condition, True):
                    return False
                is_scalar = op.is_pure and not op.regions and isinstance(op.results[0].type, ScalarType)
                if is_scalar and all(operand in known for operand in op.operands):
                    known.update(
                        zip(op.results, self.evaluate(op.results, {v: known[v] for v in op.operands}), strict=True)
                    )
        except Error:
            return False
        return True
