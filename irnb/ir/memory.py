"""How much memory this process may use."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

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
