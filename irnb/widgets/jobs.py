"""Runs long work a slice at a time, so that a view can show its progress, answer other requests, and stop it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from irnb.ir import Error
from irnb.ir.progress import Progress, listen

_SLICE = 0.04  # seconds


class _Stopped(BaseException):
    """No handler of a pass's failures may take it for one."""


class Job:
    """Pauses at reports of progress. Its thread runs only while `advance` waits, so no locks are needed."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._resume, self._pause = threading.Semaphore(0), threading.Semaphore(0)
        self._deadline, self._is_stopped = 0.0, False
        self._progress: Progress | None = None
        self._result: Any = None
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=(work,), name="irnb-job", daemon=True).start()

    def advance(self, stop: bool = False) -> Progress | None:
        """None once it has ended."""
        self._deadline, self._is_stopped = time.monotonic() + _SLICE, stop
        self._resume.release()
        try:
            self._pause.acquire()
        except KeyboardInterrupt:
            self._is_stopped = True
            self._resume.release()
            raise Error("this was interrupted") from None
        return self._progress

    def result(self) -> Any:
        if self._error:
            raise Error("this was stopped") if isinstance(self._error, _Stopped) else self._error
        return self._result

    def _run(self, work: Callable[[], Any]) -> None:
        self._resume.acquire()
        listen(self._report)
        try:
            self._result = work()
        except BaseException as error:
            self._error = error
        self._progress = None
        self._pause.release()

    def _report(self, progress: Progress | None) -> None:
        if progress and not self._is_stopped and time.monotonic() > self._deadline:
            self._progress = progress
            self._pause.release()
            self._resume.acquire()
        if progress and self._is_stopped:
            raise _Stopped
