"""Runs one dispatch's function away from its module: compiled, with or without assertions, or interpreted."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from irnb.debug.inspection import rule
from irnb.debug.inspection.screen import add_screen
from irnb.dialects import flow, structured
from irnb.interp import Interpreter
from irnb.interp.arrays import read_only
from irnb.ir import Block, Module, Op, Region
from irnb.passes import schedule
from irnb.runtime.executor import Address, Commands, Fault
from irnb.runtime.kernels import CompiledKernel

_REMEMBERED_SHAPES = 64


def alone(function: Op) -> Module:
    """A module of just this detached function."""
    block = Block()
    block.insert(function)
    return Module(Op("builtin.module", regions=[Region(block)]))


def call_on_copies(interpreter: Interpreter, function: Op, operands: Sequence[Any]) -> list[Any]:
    """Interprets a dispatch's function, and gives its operands afterwards. Those that it writes are new arrays."""
    copies = []
    for argument, value in zip(function.body.arguments, operands, strict=False):
        access = (flow.binding_of(argument.type) or ("", None))[0]
        if access == "readonly":
            value = read_only(value)
        elif access:
            value = value.copy() if access == "readwrite" else np.zeros(value.shape, value.dtype)
        copies.append(value)
    interpreter.call(function, copies)
    return copies


class _Asserting(CompiledKernel):
    def assertion(self, fault: Fault) -> Op:
        return self._source.checks[fault.check_number - 1]


class Variant:
    """A kernel, compiled after `instrument` has changed a copy of it."""

    def __init__(self, function: Op, instrument: Callable[[Op], object] | None = None) -> None:
        module = alone(function := function.clone())
        if instrument:
            instrument(function)
        self.is_plain = not any(rule.CHECK in op.attributes for op in function.walk())
        for scheduled in schedule():
            if scheduled.phase == "codegen":
                scheduled.run(module)
        self._kernel = _Asserting(function)
        self._commands: dict[tuple, Commands] = {}

    def run(self, host: Interpreter, call: Op, operands: Sequence[Any]) -> tuple[float, int | None]:
        """Its time, and the number of the check that stopped it, if one did. Any other fault is raised."""
        arrays = [value for value in operands if type(value) is np.ndarray]
        key = tuple([(x.shape, x.strides) if type(x) is np.ndarray else x.tobytes() for x in operands])
        if (commands := self._commands.get(key)) is None:
            self._kernel.require_usable(call, operands)
            self._kernel.record(commands := Commands(), host, operands, map(Address, range(len(arrays))))
            if len(self._commands) >= _REMEMBERED_SHAPES:
                self._commands.clear()
            self._commands[key] = commands
        start = time.perf_counter()
        fault = commands.run(arrays)
        seconds = time.perf_counter() - start
        if fault is None:
            return seconds, None
        if (number := self._kernel.assertion(fault).attributes.get(rule.CHECK)) is None:
            raise self._kernel.error(fault)
        return seconds, number


class Kernel:
    """A function on buffers, whose variants are compiled as they are needed."""

    def __init__(self, function: Op) -> None:
        self.function = function
        self.checks: list[rule.Check] = []
        self.meets_infinities = False  # then the screen only stops it, and the rule is run straight away
        ops = function.walk()
        inner = [one for op in ops if structured.is_structured(op) for one in structured.body(op).ops]
        self.computes = any(map(rule.can_overflow, [*ops, *inner]))

    @property
    def sums(self) -> list[rule.Check]:
        return [check for check in self.checks if check.is_sum]

    @cached_property
    def plain(self) -> Variant:
        screened = self.__dict__.get("screened")
        return screened if screened and screened.is_plain else Variant(self.function)

    @cached_property
    def screened(self) -> Variant:
        return Variant(self.function, add_screen)

    @cached_property
    def checked(self) -> Variant:
        """A kernel may serve several lines, so it has the checks of ignored ones too."""
        return Variant(self.function, lambda function: self.checks.extend(rule.add_checks(function, ())))
