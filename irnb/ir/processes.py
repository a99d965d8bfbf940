"""Other programs, which never outlive the block that started them, or this process."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

# Its input ends when this process does, even by SIGKILL, which leaves no chance to clean up.
_GUARD = ["/bin/sh", "-c", "read line; kill -s KILL 0"]


@contextmanager
def child_process(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """`options` are `Popen`'s. A tool from pip is a script that starts the real one, so a whole group is ended."""
    with ExitStack() as stack:
        if os.name == "posix":
            guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0)
            options["process_group"] = stack.enter_context(guard).pid
        process = stack.enter_context(subprocess.Popen(command, **options))
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(guard.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
            process.wait()
