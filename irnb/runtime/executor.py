"""Command buffers: a program's dispatches and copies, recorded once and then run in a single native call."""

import ctypes
from array import array
from collections.abc import Callable, Sequence
from functools import cache as cached
from typing import NamedTuple

import numpy as np

from irnb.codegen import cache
from irnb.codegen.cache import Kernel
from irnb.runtime import scheduler, threads

_COPY_TASK_BYTES = 64 << 10
_LONG = 1 << 30  # in nanoseconds
_METH_FASTCALL = 0x80

_idle_workspaces: list[threads.Workspace] = []


class Address(NamedTuple):
    """A place in one of the arrays that `Commands.run` is given."""

    slot: int
    byte_offset: int = 0


class Fault(NamedTuple):
    """A failed check, with the two words that the kernel recorded. Commands count from 0, copies included."""

    command_index: int
    check_number: int
    a: int
    b: int


def warm_up() -> None:
    """Does what the first compilation and the first run would wait for. Meant for a background thread."""
    threads.native()
    cache.warm_up()


def enter_python() -> None:
    """Only Python code receives an exception that another thread raises in this one, so a long run calls this."""


@cached
def _native_run() -> Callable[[int, tuple, int], int]:
    """`scheduler.run`, made from a `PyMethodDef`. Neither that nor the code is ever freed."""
    code, name = threads.native()["run_from_python"], ctypes.create_string_buffer(b"run")
    definition = (ctypes.c_int64 * 4)(ctypes.addressof(name), code.address, _METH_FASTCALL, 0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((code, name, definition)))
    new = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
    return new(definition, None, None)


class Commands:
    """A list of commands that run in order. Once recorded, any number of threads may run it at once."""

    def __init__(self) -> None:
        self._pool = threads.pool()
        self._run = _native_run()
        self._words = array(
            "q", [self._pool.address, id(np.ndarray), threads.native()["poll"].address, id(enter_python)]
        )
        self._program = 0  # the address of a finished copy of the words, in which each run notes its times
        self._copies: list[array[int]] = []  # threads that race to make one may each use their own
        self._kernels: list[Kernel] = []  # keeps their code loaded
        self._slots = 0
        self._parallel = False

    def dispatch(
        self,
        kernel: Kernel,
        tasks: int,
        parallel: bool,
        arguments: Sequence[int | Address | Kernel],
        nanoseconds: int = _LONG,
    ) -> None:
        """Runs `kernel` over `range(tasks)`, in chunks: in order on one thread, unless `parallel`.

        The first run has threads to suit the guess of `nanoseconds`, and each later one to suit the last one's time.
        """
        if len(arguments) > threads.MAX_ARGUMENTS:
            raise ValueError(f"a kernel takes at most {threads.MAX_ARGUMENTS} arguments, not {len(arguments)}")
        parallel = bool(parallel and tasks > 1)
        words = array("q", [kernel.address, max(tasks, 0), parallel * min(nanoseconds + 1, _LONG), len(arguments)])
        for argument in arguments:
            if isinstance(argument, Address):
                if argument.slot < 0:
                    raise ValueError(f"{argument} has a negative slot")
                words.extend(argument)
                self._slots = max(self._slots, argument.slot + 1)
            elif isinstance(argument, Kernel):
                words.extend((-1, argument.address))
                self._kernels.append(argument)
            else:
                number = int(argument)  # The storage bits of a scalar may come unsigned.
                words.extend((-1, number - (1 << 64) if number >= 1 << 63 else number))
        self._words += words
        self._kernels.append(kernel)
        self._parallel |= parallel
        self._program = 0

    def copy(self, target: Address, source: Address, nbytes: int) -> None:
        """Copies bytes. The two ranges may overlap only if they are in the same slot."""
        overlaps = target.slot == source.slot and abs(target.byte_offset - source.byte_offset) < nbytes
        size = max(nbytes, 1) if overlaps else _COPY_TASK_BYTES
        self.dispatch(threads.native()["copy"], -(-nbytes // size), True, [target, source, nbytes, size], nbytes // 64)

    def run(self, arrays: Sequence[np.ndarray]) -> Fault | None:
        """Runs the commands on contiguous `arrays`, up to the first that faults; gives its lowest task's fault."""
        if len(arrays) < self._slots:
            raise ValueError(f"the commands use {self._slots} arrays, but got {len(arrays)}")
        if not self._program:
            self._copies.append(words := self._words + array("q", [0]))
            self._program = words.buffer_info()[0]
        if self._parallel and not self._pool.started:
            self._pool.start()
        try:
            workspace = _idle_workspaces.pop()
        except IndexError:
            workspace = threads.Workspace()
        try:
            status = self._run(self._program, tuple(arrays), workspace.address)
            if status == scheduler.FINISHED:
                return None
            if status == scheduler.NOT_AN_ARRAY:
                raise TypeError("every slot must hold a NumPy array")
            return Fault(*workspace.arguments[:4].tolist())
        finally:
            _idle_workspaces.append(workspace)
