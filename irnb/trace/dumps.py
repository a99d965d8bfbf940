"""Finds the dumps in a log or a directory, and reads each on request."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import re
import tempfile
import threading
import weakref
import zlib
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from irnb.ir import Error
from irnb.syntax.text import GZIP_MAGIC, clean, read_source
from irnb.trace.dump_text import MODULE, Opening, op_start, opening_at

_CHUNK = 1 << 22
_LONGEST_HEAD = 1 << 16  # bytes in which a header and the first line of its op are looked for
_MOST_NOISE = 1 << 16  # bytes kept of what was logged before the first dump
_MARK = b"IR Dump "
_LEAD = re.compile(rb"(?:// )?(?:-----//|\*\*\*) (?:\x1b\[[0-9;]*m)*\Z")
_HEADER = re.compile(r"(?:// )?(?:-----//|\*\*\*) IR Dump (Before|After) ([^\n]*+)\n?")
_SCOPE = re.compile(r" \('([\w.$]++)' operation(?:: @(.*))?\)$")
_FLAG = re.compile(r"(?:: ([\w.-]++)(?:\{(.*)\})?| \(([\w.-]++)\))$")
_TREE_FILE = re.compile(r"((?:[0-9]{1,9}_)+)(.*)\.mlir")
_PHASE_FILE = re.compile(r"(.*)\.([0-9]{1,9})\.([\w-]+)\.mlir")


class Head(NamedTuple):
    """A dump's header, and the op that it prints. `is_whole` if that is known to be the outermost op."""

    name: str
    title: str = ""  # the pass's name in C++
    options: str = ""
    when: str = "after"
    failed: bool = False
    scope: Opening | None = None  # what the pass ran on, in a log with module scope
    printed: Opening = Opening(MODULE)
    is_whole: bool | None = None


@lru_cache(maxsize=4096)
def _read_header(when: str, rest: str) -> Head:
    """header ::= name `Failed`? (`(` flag `)` | `:` flag options?)? scope?"""
    rest = rest.partition(" //-----")[0].replace(" ***", "", 1).rstrip()[:10_000]
    scope = None
    if found := _SCOPE.search(rest):
        rest, scope = rest[: found.start()], Opening(found[1], found[2])
    title, failed = re.subn(r" Failed(?=$|:| \()", "", rest, count=1)
    name, options = title, ""
    if found := _FLAG.search(title):
        title, name, options = title[: found.start()], found[1] or found[3], " ".join((found[2] or "").split())
    return Head(name, title, options, when.lower(), bool(failed), scope, is_whole=True if scope else None)


def _read_head(text: str) -> Head | None:
    """From the start of a dump, which may end anywhere."""
    if not (header := _HEADER.match(text)):
        return None
    start = op_start(text, header.end())
    head, printed = _read_header(*header.groups()), opening_at(text, start)
    if not printed.op and text.startswith(("#", "!"), header.end()):  # the aliases go on and on
        printed = Opening(MODULE)
    return head._replace(printed=printed)


def _decoded(data: bytes) -> str:
    return clean(data.decode(errors="replace"))


class Dumps(ABC):
    """`preamble` is what was logged before the first."""

    name: str
    heads: list[Head]
    preamble = ""

    @abstractmethod
    def read(self, number: int) -> str:
        """All from the end of a dump's header to the next header."""

    @abstractmethod
    def size(self, number: int) -> int:
        """In bytes."""


class LogFile(Dumps):
    """A log, of which only offsets are kept in memory. It takes over the file, which holds UTF-8."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        weakref.finalize(self, file.close)
        self.name, self.heads = name, []
        self._file, self._lock = file, threading.Lock()
        self._offsets = array("q")
        self._index()
        start = max(0, self._offsets[0] - _MOST_NOISE)
        self.preamble = _decoded(self._bytes(start, self._offsets[0])).strip("\n\ufeff")

    @classmethod
    def open(cls, path: Path) -> LogFile:
        """A log that cannot be read at random, being gzipped, UTF-16 or a pipe, is copied to a temporary file."""
        file = io.BufferedReader(io.FileIO(path), _LONGEST_HEAD)
        if file.seekable() and not file.peek(2).startswith(GZIP_MAGIC) and not _needs_recoding(file.peek(4)):
            return cls(str(path), file)
        with file:
            copy = tempfile.TemporaryFile()  # noqa: SIM115  (the log closes it)
            _unpack(file, copy)
        return cls(str(path), copy)

    def _bytes(self, start: int, stop: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)

    def _index(self) -> None:
        if self._bytes(257, 263) in (b"ustar\0", b"ustar "):
            raise Error(f"'{self.name}' is a tar archive; unpack it, and open the directory")
        size, known = self._file.seek(0, io.SEEK_END), dict[bytes, Head | None]()
        for base in range(0, size, _CHUNK):
            behind = min(base, 64)
            data = self._bytes(base - behind, min(size, base + _CHUNK + _LONGEST_HEAD))
            for start, stop in _headers(data, behind, behind + _CHUNK):
                # Most dumps begin with the same two lines as an earlier one.
                second = data.find(b"\n", start, stop) + 1
                lines = data[start : data.find(b"\n", second, stop) + 1]
                if (head := known.get(lines)) is None:
                    head = _read_head(_decoded(data[start:stop]))
                    if lines and len(known) < 20_000 and len(lines) < 2000 and data[second] not in b"\r\n":
                        known[lines] = head
                if head:
                    self.heads.append(head)
                    self._offsets.append(base - behind + start)
        self._offsets.append(size)

    def read(self, number: int) -> str:
        data = self._bytes(self._offsets[number], self._offsets[number + 1])
        header = _HEADER.match(text := _decoded(data))
        if (
            len(data) < self.size(number)
            or not header
            or _read_header(*header.groups()).name != self.heads[number].name
        ):
            raise Error(f"'{self.name}' has been overwritten since it was opened; open it again")
        return text[header.end() :]

    def size(self, number: int) -> int:
        return self._offsets[number + 1] - self._offsets[number]


def _headers(data: bytes, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Where each header whose mark lies in the stretch begins, and how far its op's first line may lie."""
    mark = data.find(_MARK, start)
    while 0 <= mark < stop:
        following = data.find(_MARK, mark + 1)
        end = min(mark + _LONGEST_HEAD, len(data) if following < 0 else following)
        if data.endswith(b"\n// -----// ", 0, mark):
            yield mark - len(b"// -----// "), end
        elif lead := _LEAD.search(data, max(0, mark - 64), mark):
            yield lead.start(), end
        mark = following


def _needs_recoding(start: bytes) -> bool:
    """Whether headers cannot be found in it as it is."""
    return not json.detect_encoding(start).startswith("utf-8") or "IR\xa0Dump".encode() in start


def _decompressed(file: io.BufferedReader[Any]) -> gzip.GzipFile | io.BufferedReader[Any]:
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file


def _unpack(file: io.BufferedReader[Any], copy: IO[bytes]) -> None:
    stream = _decompressed(file)
    with suppress(EOFError):  # cut short, as the last dump will show
        start = stream.peek(4)
        chunks = iter(lambda: stream.read1(_CHUNK), b"")
        if _needs_recoding(start):
            texts = codecs.iterdecode(chunks, json.detect_encoding(start), "replace")
            chunks = (text.replace("\xa0", " ").encode() for text in texts)
        copy.writelines(chunks)


class Directory(Dumps):
    """The files of `--mlir-print-ir-tree-dir`, or else those of `--dump-compilation-phases-to`."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        found = sorted(_tree_files(path)) or sorted(_phase_files(path))
        self._paths = [file for _, file, _ in found]
        self.heads = [head for _, _, head in found]

    def read(self, number: int) -> str:
        text = read_source(self._paths[number]).text
        return text[header.end() :] if (header := _HEADER.match(text)) else text

    def size(self, number: int) -> int:
        with suppress(OSError):  # reading it will tell
            return self._paths[number].stat().st_size
        return 0


_Found = tuple[list[tuple[int, str]], Path, Head]  # the first is what to sort by


def _tree_files(root: Path) -> Iterator[_Found]:
    """A file's name has a counter for each op around it, which tells the last pass that had run on that op."""
    for path in root.rglob("*_*.mlir"):
        if name := _TREE_FILE.fullmatch(path.name):
            with path.open("rb") as file:
                head = _read_head(_decoded(file.read(_LONGEST_HEAD)))
            if head:
                counters = [int(counter) for counter in name[1].split("_")[:-1]]
                folders = [*path.parent.parts[-len(counters) :][1:], ""]
                order = list(zip(counters, folders, strict=False))
                yield order, path, head._replace(is_whole=head.is_whole or len(counters) == 1)


def _phase_files(root: Path) -> Iterator[_Found]:
    for path in root.iterdir():
        if name := _PHASE_FILE.fullmatch(path.name):
            yield [(0, name[1]), (int(name[2]), "")], path, Head(name[3], path.name, is_whole=True)


def open_dumps(path: Path) -> Dumps:
    try:
        return Directory(path) if (path := path.expanduser()).is_dir() else LogFile.open(path)
    except (OSError, RuntimeError, ValueError, zlib.error) as error:
        raise Error(f"cannot read '{path}': {getattr(error, 'strerror', None) or error}") from None


def looks_like_log(path: Path) -> bool:
    """Whether it is a directory, is named as logs are, or starts with dumps. A .mlir file with one is a module."""
    start = bytearray()
    with suppress(OSError, RuntimeError, ValueError, EOFError, zlib.error):
        if (path := path.expanduser()).is_dir() or path.name.endswith((".log", ".log.gz")):
            return True
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                stream = _decompressed(file)
                while len(start) < _CHUNK and (data := stream.read1(_CHUNK)):
                    start += data
    text = bytes(start).replace(b"\0", b"").replace("\xa0".encode(), b" ")  # enough to search UTF-16
    return len(list(islice(_headers(text, 0, len(text)), 2))) > (".mlir" in path.suffixes)
