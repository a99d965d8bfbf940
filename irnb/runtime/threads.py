"""The worker threads, and the memory that a thread needs to run kernels. `scheduler.py` is what they run.

Workers are daemons that enter native code once and never need the GIL again, so they cannot hold up an exit.
"""

import ctypes
import mmap
import os
import threading
from functools import cache
from pathlib import Path

import numpy as np

from irnb.codegen.cache import Kernel, load_functions
from irnb.ir import target
from irnb.runtime import scheduler

MAX_ARGUMENTS = 1 << 14


@cache
def native() -> dict[str, Kernel]:
    """The scheduler's functions."""
    return load_functions(Path(scheduler.__file__).read_text(encoding="utf-8"))


def _words(count: int) -> np.ndarray:
    """Zeros that start on a page. The system provides them a small page at a time, as they are touched."""
    return np.frombuffer(mmap.mmap(-1, 8 * count, flags=mmap.MAP_PRIVATE), np.int64)


def _pool_words(threads: int) -> np.ndarray:
    words = _words(scheduler.RECORDS + threads * scheduler.RECORD_WORDS)
    words[scheduler.THREADS] = 1
    return words


class Workspace:
    """What one call needs for itself: a pool of one, scratch, and room for a command's arguments."""

    def __init__(self) -> None:
        self.arguments = _words(MAX_ARGUMENTS)
        self._parts = [_pool_words(1), _words(target.SCRATCH_BYTES // 8), self.arguments]
        self._header = np.array([part.ctypes.data for part in self._parts], np.int64)
        self.address = self._header.ctypes.data


class Pool:
    """The workers of this process: one fewer than it has threads, because the caller works too."""

    def __init__(self) -> None:
        self._words = _pool_words(target.host().threads)
        self.address = self._words.ctypes.data
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._words[:] = 0
        self._words[scheduler.THREADS] = 1
        self._starting = threading.Lock()
        self.started = False

    def start(self) -> None:
        with self._starting:
            try:
                for thread in range(int(self._words[scheduler.THREADS]), target.host().threads):
                    self._add_worker(thread)
            except RuntimeError:  # The system allows no more threads, which costs only parallelism.
                pass
            self.started = True

    def _add_worker(self, thread: int) -> None:
        word = ctypes.c_int64
        alarm = ctypes.PYFUNCTYPE(word)(("PyThread_allocate_lock", ctypes.pythonapi))()
        ctypes.PYFUNCTYPE(ctypes.c_int, word, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))(alarm, 0)
        self._words[scheduler.RECORDS + thread * scheduler.RECORD_WORDS + scheduler.ALARM] = alarm
        self._words[scheduler.THREADS] = thread + 1

        code, scratch = native()["serve"], _words(target.SCRATCH_BYTES // 8)
        # A worker may still be spinning while the interpreter frees its objects, so these are never freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._words, code, scratch)))
        serve = ctypes.CFUNCTYPE(word, word, word, word)(code.address)
        arguments = (self.address, thread, scratch.ctypes.data)
        threading.Thread(target=serve, args=arguments, name=f"irnb-worker-{thread}", daemon=True).start()


_pools: dict[None, Pool] = {}


def pool() -> Pool:
    """The process's one pool. Its workers are not started yet."""
    return _pools.get(None) or _pools.setdefault(None, Pool())  # Unlike `cache`, this has one winner in a race.
