"""Child processes that run one job at a time, under a time limit, and are stopped in between.

A stopped process cannot spin beside the next contender, and one that crashes takes only its own cell with it.
"""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from cases import CACHE

LOG = CACHE / "workers.log"


class Failure(Exception):
    """A job raised, crashed or ran out of time."""


class Worker:
    def __init__(self, **environment):
        self._environment = environment
        self._process = None

    def __call__(self, job, *arguments, limit=600):
        """Runs a function in the child. `limit` is in seconds of CPU time, which a busy machine does not use up."""
        if self._process is None:
            self._start()
        os.killpg(self._process.pid, signal.SIGCONT)
        try:
            self._connection.send((job, arguments, limit))
            patience = 120 + 5 * limit  # for a job that hangs, or whose own children do the work
            if not self._connection.poll(patience):
                self.close()
                raise Failure(f"timeout: no answer in {patience} s")
            failure, result = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            self.close()
            timed_out = status == -signal.SIGPROF
            raise Failure(f"timeout: over {limit} s of CPU" if timed_out else f"crash: status {status}") from None
        os.killpg(self._process.pid, signal.SIGSTOP)
        if failure:
            raise Failure(failure)
        return result

    @property
    def is_running(self):
        return self._process is not None

    def _start(self):
        ours, theirs = socket.socketpair()
        with theirs, LOG.open("a") as log:
            command, environment = [sys.executable, __file__], os.environ | self._environment
            self._process = subprocess.Popen(
                command, stdin=theirs, stdout=log, stderr=log, env=environment, process_group=0
            )
        self._connection = Connection(ours.detach())

    def close(self):
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._connection.close()
            self._process = None


@contextmanager
def new_worker(**environment):
    worker = Worker(**environment)
    try:
        yield worker
    finally:
        worker.close()


def _serve(connection):
    import traceback

    from cases import WrongResult

    while True:
        job, arguments, limit = connection.recv()
        signal.setitimer(signal.ITIMER_PROF, limit)  # unhandled, its signal ends even a call into native code
        try:
            answer = None, job(*arguments)
        except Exception as error:
            traceback.print_exc()
            kind = "wrong" if isinstance(error, WrongResult) else f"error: {type(error).__name__}"
            answer = f"{kind}: {str(error).strip().partition(chr(10))[0][:200]}", None
        connection.send(answer)


if __name__ == "__main__":
    _serve(Connection(0))
