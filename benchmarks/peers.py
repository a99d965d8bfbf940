"""Enters each contender for a case, and keeps what is slow to find out: IREE's binaries and the peers' failures."""

import filecmp
import json
from collections.abc import Callable
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import contenders
from workers import Failure

_SMALL_BYTES, _SMALL_FLOPS = 1 << 22, 1 << 26  # beyond either, one thread cannot win


class Entry(NamedTuple):
    contender: str
    setting: str
    make: Callable  # from a case to its Prepared

    @property
    def key(self):
        return f"{self.contender} {self.setting}".strip()


class Notes:
    """What earlier runs learnt about the peers on this very IR. Nothing is kept about irnb, and no time is reused."""

    def __init__(self, case, retry=False):
        self.folder = case.folder / f"{case.digest}-iree{version('iree-base-compiler')}-torch{version('torch')}"
        self.folder.mkdir(exist_ok=True)
        self._file = self.folder / "notes.json"
        self._notes = json.loads(self._file.read_text()) if self._file.exists() and not retry else {}

    def get(self, key, kind):
        return self._notes.get(key, {}).get(kind)

    def set(self, key, kind, value):
        if key != "irnb":
            self._notes.setdefault(key, {})[kind] = value
            self._file.write_text(json.dumps(self._notes, indent=1))

    @contextmanager
    def attempt(self, key):
        """Fails at once if this has failed before."""
        if earlier := self.get(key, "failure"):
            raise Failure(earlier)
        try:
            yield
        except Failure as failure:
            self.set(key, "failure", str(failure))
            raise


def entries(contender, case, notes, limit):
    """The contender's settings for this case, and by key the reason for each that does not compile."""
    if contender == "irnb":
        return [Entry(contender, "", contenders.irnb)], {}
    if contender != "iree":
        return [Entry(contender, "", partial(contenders.pytorch, is_compiled=contender != "eager"))], {}
    found, failures, binaries = [], {}, []
    for flags in contenders.IREE_FLAGS:
        if "im2col" in flags and not case.has_convolution:
            continue
        binary = notes.folder / f"{flags}.vmfb"
        try:
            if not binary.exists():
                with notes.attempt(f"iree {flags}"):
                    contenders.iree_compile(case, flags, binary, limit)
        except Failure as failure:
            failures[f"iree {flags}"] = str(failure)
            continue
        if any(filecmp.cmp(binary, other, shallow=False) for other in binaries):
            continue
        binaries.append(binary)
        make = partial(contenders.iree, binary=binary)
        found.append(Entry(contender, flags, make))
        if case.bytes < _SMALL_BYTES and case.flops < _SMALL_FLOPS:
            found.append(Entry(contender, f"{flags}, one thread", partial(make, driver="local-sync")))
    return found, failures
