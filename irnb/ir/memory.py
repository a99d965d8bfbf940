"""How much memory this process may use, and memory for weights."""

import mmap
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from irnb.ir.target import CACHE_LINE

_FEWEST_MAPPED_BYTES, _HUGE_PAGE = 128 << 10, 2 << 20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def most_bytes() -> int:
    """The machine's memory, or its container's share. The system may promise more, then kill whoever uses it."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(Path(path).read_bytes()))
    return min(limits)


def require_memory(size: int) -> None:
    if size > most_bytes():
        raise MemoryError(f"{size:,} bytes are more than the {most_bytes():,} that there are")


def new_bytes(size: int) -> np.ndarray:
    """Zeros that start on a cache line, and are the `base` of all their views.

    Large ones have pages of their own, huge where they fill them, which go back to the system when they are freed.
    """
    require_memory(size)
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else CACHE_LINE
    try:
        room = size + alignment
        memory = bytearray(room) if size < _FEWEST_MAPPED_BYTES else mmap.mmap(-1, room, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"{size:,} bytes: {error.strerror}") from None
    start = -np.frombuffer(memory, np.uint8).ctypes.data % alignment
    if isinstance(memory, mmap.mmap) and size >= _HUGE_PAGE:
        with suppress(AttributeError, OSError):  # not every system has them
            memory.madvise(mmap.MADV_HUGEPAGE, start, size - size % _HUGE_PAGE)
    return np.frombuffer(memory, np.uint8, size, start)
