"""The decorators that mark Python functions for compilation."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from llvmlite import ir

from irnb.codegen.library import machine
from irnb.codegen.library.values import POINTER, Element, Value, i8, index, llvm_type
from irnb.codegen.store import ObjectCode


class Function:
    """A Python function that compiles to a C function whose result is an index."""

    def __init__(self, python: Callable[..., Any], parameters: Sequence[Element | None]):
        self.python = python
        self.parameters = parameters  # what each one points to; None for an index
        self.__name__ = python.__name__
        self.symbol = machine.PREFIX + python.__name__

    def declare(self, module: ir.Module) -> ir.Function:
        if self.symbol not in module.globals:
            arguments = [llvm_type(index) if each is None else POINTER for each in self.parameters]
            ir.Function(module, ir.FunctionType(llvm_type(index), arguments), self.symbol).attributes.add("nounwind")
        return module.globals[self.symbol]

    def __call__(self, *operands: Any) -> Value:
        """A call from another function of the same source."""
        builder = operands[0].builder
        return Value(builder, builder.call(self.declare(builder.module), [each.raw for each in operands]), index)

    @cached_property
    def _code(self) -> machine.Code:
        from irnb.codegen import cache

        return cache.link(compile_functions([self]))

    @property
    def address(self) -> int:
        """Compiles on first use. `load_kernel` does the same through the disk cache."""
        return self._code.address(self.__name__)


def kernel(python: Callable[..., Any]) -> Function:
    """Marks `def name(args, first, last, scratch, fault)`, which runs the tasks from `first` up to `last`.

    It returns 0, or the number of the check that failed.
    """
    return Function(python, [index, None, None, i8, index])


def routine(python: Callable[..., Any]) -> Function:
    """Marks a function whose parameters are all indices."""
    return Function(python, [None] * python.__code__.co_argcount)


def compile_functions(functions: Sequence[Function]) -> ObjectCode:
    from irnb.codegen.library import compiler  # Only this needs numba, which is slow to import.

    return machine.assemble(machine.listing(compiler.lower(functions)))
