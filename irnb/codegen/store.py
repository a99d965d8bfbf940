"""Object code on disk, named by everything that it depends on.

An entry is `<key>.bin`: a checksum, a line of symbols and the object code. A kernel's source lies beside it as
`<key>.py`. The directory can be deleted at any time.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import sys
import tempfile
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from irnb.ir import target

MOST_BYTES = 128 << 20
WRITES_BETWEEN_TRIMS = 256
_OWN_FILE = re.compile(r"[0-9a-f]{32}\.(bin|py|\w+\.part)")  # the directory may hold the user's files too
_writes = count()


class ObjectCode(NamedTuple):
    defines: list[str]
    needs: list[str]  # symbols of irnb's own that other objects define
    content: bytes


class Entry:
    """The place for what `text` compiles to."""

    def __init__(self, text: str) -> None:
        self._key = hashlib.sha256(fingerprint() + text.encode()).hexdigest()[:32]
        self._path = directory(os.environ.get("IRNB_CACHE_DIR")) / f"{self._key}.bin"

    def read(self) -> ObjectCode | None:
        """Its code, unless that is missing or damaged, or someone else could have written it."""
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            checksum, _, payload = file.read().partition(b"\n")
            if _is_private(os.fstat(file.fileno())) and checksum == self._checksum(payload):
                os.utime(self._path)  # the least recently used go first
                symbols, _, content = payload.partition(b"\n")
                defines, needs = json.loads(symbols)
                return ObjectCode(defines, needs, content)
        return None

    def write(self, code: ObjectCode) -> None:
        payload = json.dumps([code.defines, code.needs]).encode() + b"\n" + code.content
        _write(self._path, self._checksum(payload) + b"\n" + payload)
        if next(_writes) % WRITES_BETWEEN_TRIMS == 0:
            _trim(self._path.parent)

    def write_source(self, source: str) -> Path:
        """For tracebacks, and for people. It is never read back as code."""
        path = self._path.with_suffix(".py")
        _write(path, source.encode())
        return path

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._key.encode() + payload).hexdigest().encode()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _write(path: Path, content: bytes) -> None:
    """Readers see all of the file or none of it. A full disk costs only the next process's time."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f"{path.stem}.", suffix=".part")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
            Path(temporary).replace(path)
        finally:
            Path(temporary).unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Deletes the files that have gone unused the longest, until the rest fit."""
    files, total = [], 0
    with contextlib.suppress(OSError), os.scandir(folder) as found:
        for file in found:
            with contextlib.suppress(OSError):  # another process may be trimming too
                if _OWN_FILE.fullmatch(file.name):
                    files.append((file.stat().st_mtime, file.stat().st_size, file.path))
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES:
            with contextlib.suppress(OSError):
                Path(path).unlink()


@cache
def fingerprint() -> bytes:
    """All that decides a source's object code, besides the source."""
    from importlib.metadata import distributions

    host, here = target.host(), Path(__file__)
    versions = [each.version for name in ("irnb", "numba", "llvmlite") for each in distributions(name=name)]
    digest = hashlib.sha256(repr((sys.version, versions, host.triple, host.cpu, host.features)).encode())
    for path in [here, Path(target.__file__), *sorted(here.with_name("library").glob("*.py"))]:
        digest.update(path.read_bytes())
    return digest.digest()


@cache
def directory(requested: str | None) -> Path:
    """The one that was asked for, if this user alone can write to it. Otherwise one that lasts for this process."""
    import platformdirs

    path = Path(requested).expanduser().absolute() if requested else platformdirs.user_cache_path("irnb") / "kernels"
    with contextlib.suppress(OSError):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(path.stat()) and os.access(path, os.W_OK | os.X_OK):
            return path
    return Path(_temporary_directory().name)


@cache
def _temporary_directory() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="irnb-", ignore_cleanup_errors=True)
