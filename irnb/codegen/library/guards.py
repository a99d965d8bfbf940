"""What some kernels need beyond arithmetic: to notice Ctrl-C, to call others, and to be vectorised by LLVM."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from irnb.codegen.library.control import branch
from irnb.codegen.library.functions import Function
from irnb.codegen.library.machine import SCALAR_LOOPS, mark
from irnb.codegen.library.memory import pointer
from irnb.codegen.library.system import address_of, call_address, stack_words
from irnb.codegen.library.values import Pointer, Value, constant, i1, i8, index, where

# The words that follow a fault's two values: the thread's fuel, and its watch, whose first word is a function that
# takes the watch and says whether to stop.
FUEL, WATCH = 2, 3
STOPPED = -1  # what a kernel returns then
_FULL = 1 << 14  # iterations between two looks at the watch


def function(python: Callable[..., Any]) -> Function:
    """Marks `def name(args, depth, scratch, fault)`. It leaves its results in `args`, and returns as a kernel does."""
    return Function(python, [index, None, i8, index])


def run_stage(stage: Value, args: Pointer, task: Value, scratch: Pointer, fault: Pointer) -> Value:
    """Runs one task of the kernel at an address."""
    return call_address(stage, address_of(args), task, task + 1, address_of(scratch), address_of(fault))


def frame(words: Value) -> Pointer:
    """Room for a call's arguments and results."""
    return stack_words(words)


def put(args: Pointer, position: Value, value: Value) -> None:
    """The inverse of `scalar`."""
    (args + position).view(value.element).write(value)


def address(base: Pointer, offset: Value) -> Value:
    return address_of(base + offset)


def own_fuel(builder: ir.IRBuilder) -> Pointer:
    """A count that stays in a register. A source that asks for it has loops that LLVM should vectorise."""
    mark(builder.module, SCALAR_LOOPS)
    fuel = stack_words(constant(builder, 1, index))
    fuel.write(constant(builder, _FULL, index))
    return fuel


def shared_fuel(fault: Pointer) -> Pointer:
    """A count that lasts from one call to the next."""
    return fault + FUEL


def spend(fuel: Pointer, iterations: Value) -> None:
    fuel.write(fuel.read() - where(iterations < 0, 0, iterations))


def interrupted(fuel: Pointer, fault: Pointer) -> Value:
    """Counts one iteration, and now and then asks whether the user has pressed Ctrl-C."""
    left = fuel.read() - 1
    fuel.write(left)

    def ask() -> Value:
        fuel.write(left.like(_FULL))
        watch = (fault + WATCH).read()
        return call_address(pointer(watch, index).read(), watch) != 0

    return branch(left > 0, lambda: constant(fuel.builder, 0, i1), ask)
