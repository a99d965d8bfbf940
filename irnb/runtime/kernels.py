"""A compiled kernel, as the host sees it: how to pass its arguments, how many tasks it has, and what a fault means."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from irnb.codegen import kernel_source
from irnb.codegen.cache import load_kernel
from irnb.dialects import cf
from irnb.dialects.func import TASK_COST
from irnb.interp import Interpreter
from irnb.ir import DYNAMIC, Error, FloatType, MemRefType, Op
from irnb.ir.types import dtype_of, element_of
from irnb.runtime.executor import Address, Commands, Fault

_WORTH_THREADS = 300_000  # in scalar ops: a few microseconds, which is what waking a thread takes


class CompiledKernel:
    def __init__(self, function: Op) -> None:
        self.function = function
        self._source = kernel_source(function)
        self._tasks = next(op for op in function.body.ops if op.name == "scf.forall")
        self._code = load_kernel(self._source.text)

    def record(
        self, commands: Commands, host: Interpreter, values: Sequence[Any], addresses: Iterable[Address]
    ) -> None:
        """Adds a call to the commands. `addresses` are those of the buffers among `values`."""
        arguments, words = self.function.body.arguments, list[int | Address]()
        places = iter(addresses)
        for argument, value in zip(arguments, values, strict=True):
            if isinstance(argument.type, MemRefType):
                words += [next(places), *(value.shape[dim] for dim in argument.type.dynamic_dims)]
            else:
                words.append(int.from_bytes(np.asarray(value, dtype_of(argument.type)).tobytes(), "little"))
        dynamic = iter(
            host.evaluate(self._tasks.upper, dict(zip(arguments, values, strict=True))) if self._tasks.upper else ()
        )
        tasks = 1
        for count in self._tasks.static_upper:
            tasks *= max(int(next(dynamic)), 0) if count == DYNAMIC else count
        commands.dispatch(self._code, tasks, tasks * self.function.attributes[TASK_COST] >= _WORTH_THREADS, words)

    def error(self, fault: Fault) -> Error:
        assertion = self._source.checks[fault.check_number - 1]
        comparison = cf.comparison_behind(assertion)
        if comparison is None:
            return cf.failure(assertion)
        words, element = np.array([fault.a, fault.b]), element_of(comparison.lhs.type)
        return cf.failure(
            assertion, *(words.view(np.float64).astype(dtype_of(element)) if isinstance(element, FloatType) else words)
        )
