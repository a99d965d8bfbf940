"""Runs long work a slice at a time, so that a view can show its progress, answer other requests, and stop it."""

from __future__ import annotations

import ctypes
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from irnb.ir import Error
from irnb.ir.progress import Progress, listen

_SLICE, _PATIENCE = 0.04, 0.5  # seconds
_WORKING = Progress("Working")


class _Stopped(BaseException):
    """No handler of a pass's failures may take it for one."""


class Job:
    """Pauses at reports of progress, so that a view's quick requests have the CPU to themselves.

    Neither side waits long for the other. A paused job may hold a lock that a cell or another job needs, and the page
    that should ask it to go on may have been closed. So a job that is left alone runs to its end.
    """

    def __init__(self, work: Callable[[], Any]) -> None:
        self._resumed, self._paused = threading.Event(), threading.Event()
        self._deadline, self._is_stopped, self._has_ended = 0.0, False, False
        self._progress = _WORKING
        self._result: Any = None
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), name="irnb-job", daemon=True)

    def advance(self) -> Progress | None:
        """None once it has ended."""
        self._paused.clear()
        self._deadline = time.monotonic() + _SLICE
        try:
            self._resumed.set() if self._thread.ident else self._thread.start()
            if not self._has_ended:
                self._paused.wait(_PATIENCE)
        except KeyboardInterrupt:
            self.stop()
            raise Error("this was interrupted") from None
        return None if self._has_ended else self._progress

    def stop(self) -> None:
        """At its next report. If none comes, it is interrupted wherever it is, as Ctrl-C would."""
        self._is_stopped = True
        self._resumed.set()
        if self._thread.is_alive():
            self._thread.join(_PATIENCE)
            if not self._has_ended:
                thread = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Stopped))

    def result(self) -> Any:
        if self._error:
            raise Error("this was stopped") if isinstance(self._error, _Stopped) else self._error
        return self._result

    def _run(self, work: Callable[[], Any]) -> None:
        listen(self._report)
        try:
            self._result = work()
        except BaseException as error:
            self._error = error
        self._has_ended = True
        self._paused.set()

    def _report(self, progress: Progress | None) -> None:
        self._progress = progress or _WORKING
        if progress is None:
            return
        if not self._is_stopped and time.monotonic() > self._deadline:
            self._deadline = math.inf  # until it is advanced again
            self._resumed.clear()
            self._paused.set()
            self._resumed.wait(_PATIENCE)
        if self._is_stopped:
            raise _Stopped
