"""A compiled kernel, as the host sees it: how to pass its arguments, how many tasks it has, and what a fault means."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from irnb.codegen import KernelSource, kernel_source
from irnb.codegen.cache import Kernel, load_all, load_functions
from irnb.codegen.views import is_written
from irnb.dialects import cf
from irnb.dialects.func import CALLS, GUARDED, TASK_COST, too_deep
from irnb.dialects.memref import has_layout
from irnb.interp import Interpreter
from irnb.interp.arrays import conforming
from irnb.ir import DYNAMIC, Error, FloatType, MemRefType, Op, SymbolTable, byte_width
from irnb.ir.collector import collector_paused
from irnb.ir.types import dtype_of, element_of
from irnb.runtime.executor import Address, Commands, Fault

_OPS_IN_A_NANOSECOND = 32
_NEVER_WORTH_THREADS = 16_000  # in scalar ops
_MOST_TASKS = 1 << 48  # tickets only go up, so a process must be able to draw this many again and again


class CompiledKernel:
    @staticmethod
    def of_all(functions: Sequence[Op]) -> list[CompiledKernel]:
        """Faster than compiling them one by one."""
        with collector_paused():
            sources = [kernel_source(function) for function in functions]
            texts = [text for source in sources for text in source.modules]
            loaded = dict(zip(texts, load_all(texts), strict=True))
        return [CompiledKernel(*pair, loaded) for pair in zip(functions, sources, strict=True)]

    def __init__(
        self, function: Op, source: KernelSource | None = None, loaded: Mapping[str, dict[str, Kernel]] | None = None
    ) -> None:
        self.function = function
        self._source = source or kernel_source(function)
        self._tasks = next((op for op in function.body.ops if op.name == "scf.forall"), None)
        self.is_guarded = GUARDED in function.attributes
        buffers = [value for value in function.body.arguments if isinstance(value.type, MemRefType)]
        self.strided = {value for value in buffers if has_layout(value.type)}
        table = SymbolTable()
        self._written = {value for value in buffers if self.is_guarded and is_written(value, table)}
        *self._stages, self._code = (
            (loaded[text] if loaded else load_functions(text))["dispatch"] for text in self._source.modules
        )

    def require_usable(self, call: Op, values: Sequence[Any]) -> None:
        """The kernel goes by its arguments' types, and does not know which memory is read-only."""
        for argument, given, array in zip(self.function.body.arguments, call.operands, values, strict=True):
            if not isinstance(array, np.ndarray) or not isinstance(argument.type, MemRefType):
                continue
            is_laid_out = array.flags.c_contiguous or argument in self.strided
            if not is_laid_out or array.itemsize != byte_width(argument.type):
                raise call.error(f"{given} is not laid out as a {argument.type}")
            conforming(call, array, argument.type)
            if argument in self._written and not array.flags.writeable:
                raise Error(f"this code writes to {given}, which is read-only", call.location)

    def record(
        self, commands: Commands, host: Interpreter, values: Sequence[Any], addresses: Iterable[Address]
    ) -> None:
        """Adds a call to the commands. `addresses` are those of the buffers among `values`."""
        arguments, words = self.function.body.arguments, list[int | Address]()
        places = iter(addresses)
        for argument, value in zip(arguments, values, strict=True):
            if isinstance(argument.type, MemRefType):
                words += [next(places), *(value.shape[dim] for dim in argument.type.dynamic_dims)]
                words += [stride // value.itemsize for stride in value.strides if argument in self.strided]
            else:
                data = np.asarray(value, dtype_of(argument.type)).tobytes()
                words += [int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data), 8)]
        tasks = self._count(self._tasks, host, values) if self._tasks else 1
        cost = tasks * self.function.attributes[TASK_COST]
        commands.dispatch(
            self._code, tasks, cost > _NEVER_WORTH_THREADS, [*words, *self._stages], cost // _OPS_IN_A_NANOSECOND
        )

    def _count(self, loop: Op, host: Interpreter, values: Sequence[Any]) -> int:
        known = dict(zip(self.function.body.arguments, values, strict=True)) if loop.operands else {}
        dynamic = iter(host.evaluate(loop.upper, known) if loop.operands else ())
        tasks = math.prod(max(int(next(dynamic)) if count == DYNAMIC else count, 0) for count in loop.static_upper)
        if tasks > _MOST_TASKS:
            raise Error(f"this loop has too many iterations to count: over {tasks:,}", loop.location)
        return tasks

    def error(self, fault: Fault) -> Error:
        assertion = self._source.checks[fault.check_number - 1]
        if assertion.name in CALLS:
            return too_deep(assertion, re.sub(r"_compiled_\d+$", "", assertion.callee.path[0]))
        comparison = cf.comparison_behind(assertion)
        if comparison is None:
            return cf.failure(assertion)
        words, element = np.array([fault.a, fault.b]), element_of(comparison.lhs.type)
        return cf.failure(
            assertion, *(words.view(np.float64).astype(dtype_of(element)) if isinstance(element, FloatType) else words)
        )
