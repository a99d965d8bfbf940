"""Long loops tell how far they are to whoever listens on their thread. A listener stops the work by raising."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Progress(NamedTuple):
    """`total` is 0 where it is not known."""

    title: str
    done: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.title}: {self.done:,} of {self.total:,}" if self.total else self.title


Listener = Callable[[Progress | None], None]  # None tells that a loop has ended


class _Thread(threading.local):
    listener: Listener | None = None


_thread = _Thread()


def listen(listener: Listener | None) -> None:
    _thread.listener = listener


def report(progress: Progress | None) -> None:
    if _thread.listener:
        _thread.listener(progress)


def track(items: Collection[T], title: str) -> Iterator[T]:
    """The items, with a report before each."""
    try:
        for done, item in enumerate(items):
            report(Progress(title, done, len(items)))
            yield item
    finally:
        report(None)
