"""Text as people bring it: saved by any editor or shell, copied from a web page, or cut out of a terminal."""

from __future__ import annotations

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from irnb.ir import Error, Source
from irnb.ir.hexadecimal import Hex
from irnb.syntax.abridging import CHANGED, Read, abridge
from irnb.syntax.scanner import CUT_SHORT, SPACE, STRING

BYTECODE_MAGIC = b"ML\xefR"
GZIP_MAGIC = b"\x1f\x8b"

_FEWEST_STREAMED_BYTES = 1 << 20
_MOST_READ_BYTES = 1 << 30  # at once: systems stop short of 2 GiB
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_ODD_SPACES = {**dict.fromkeys("\u00a0\u2007\u202f", " "), **dict.fromkeys("\u200b\u2060\ufeff", "")}
_ODD_SPACE = re.compile(f"{STRING}|[{''.join(_ODD_SPACES)}]")
_FENCE = re.compile(r"^[ \t]*+```++[ \t]*+([\w+-]*+)[ \t]*+$", re.MULTILINE)
_MLIR_LINE = re.compile(
    r"""^[ \t]*+(?:%[^\s=]++[^=\n]*+=|[#!]\w++ =|\}|\{-#|// (?:-----|\*\*\* IR)|(?:module|func)\b[^\n{]*+\{"""
    r"""|"?[a-z_]++\.[\w.]++(?:"\(|(?: private| public)? [@%{]))""",
    re.MULTILINE,
)
_SPLIT = "// -----"
_BLANK = re.compile(SPACE)


def decode(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    if data.startswith(BYTECODE_MAGIC):
        raise Error("it is MLIR bytecode, not text; iree-opt or mlir-opt prints it as text")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        advice = CUT_SHORT if error.end == len(error.object) else "save it as UTF-8"
        cause = f"{error.reason} at byte {error.start}"
        raise Error(f"it is not {error.encoding.upper()} text ({cause}): {advice}") from None


def clean(text: str) -> str:
    """The text without what copying it added. Every line keeps its number, and clean text is not copied."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if not text.isascii() and any(space in text for space in _ODD_SPACES):
        text = _ODD_SPACE.sub(lambda found: _ODD_SPACES.get(found[0], found[0]), text)
    return _without_markdown(text) if "`" in text and "```" in text else text


def _without_markdown(text: str) -> str:
    """Blanks the fences, and any stretch between them that is not MLIR: prose, or a shell command."""
    pieces = _FENCE.split(text)
    stretches, languages = pieces[::2], ["", *pieces[1::2]]
    kept = [name == "mlir" or bool(_MLIR_LINE.search(part)) for part, name in zip(stretches, languages, strict=True)]
    if not any(kept):
        return "".join(stretches)
    return "".join(part if keep else "\n" * part.count("\n") for part, keep in zip(stretches, kept, strict=True))


def read_source(path: str | os.PathLike[str]) -> Source:
    """A file's clean text. The file may be gzipped."""
    with _opened(path) as file:
        return Source(str(path), clean(decode(_contents(file))))


def read_abridged(path: str | os.PathLike[str]) -> tuple[Source, Mapping[str, Hex]]:
    """The same without the digits of its weights, and those weights, as `parse_module` takes them."""
    with _opened(path) as file, _random_access(file) as (read, size):
        data, weights = abridge(read, size)
        try:
            text = decode(data)
        except Error:
            decode(read(0, size))  # names the byte as the file counts it
            raise
        return Source(str(path), clean(text)), weights


def _contents(file: BufferedReader) -> bytes:
    data = file.read()
    return gzip.decompress(data) if data.startswith(GZIP_MAGIC) else data


@contextmanager
def _random_access(file: BufferedReader) -> Iterator[tuple[Read, int]]:
    """A way to read a file's contents, and their size. It is not mapped, since truncating it would kill the process."""
    before = os.fstat(file.fileno())
    if before.st_size < _FEWEST_STREAMED_BYTES or file.peek().startswith(GZIP_MAGIC):  # a pipe has no size
        data = _contents(file)
        yield lambda start, count: data[start : start + count], len(data)
        return

    def read(start: int, count: int) -> bytes:
        steps = range(start, start + count, _MOST_READ_BYTES)
        return b"".join([os.pread(file.fileno(), min(steps.stop - at, steps.step), at) for at in steps])

    yield read, before.st_size
    if os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:
        raise Error(CHANGED)


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[BufferedReader]:
    try:
        with Path(path).expanduser().open("rb") as file:
            yield file
        return
    except Error as error:
        cause = error.message
    except MemoryError:
        cause = "there is not enough memory"
    except EOFError:
        cause = f"its compressed data ends early: {CUT_SHORT}"
    except (OSError, RuntimeError, ValueError, zlib.error) as error:
        cause = str(getattr(error, "strerror", None) or error)
    raise Error(f"cannot read '{path}': {cause}")


def split_markers(text: str) -> Iterator[int]:
    """Where each `// -----` line starts. A longer rule of dashes is only a comment."""
    at = text.find("/")  # a single character is found many times faster, and weights hold none
    while at >= 0:
        if text.startswith(_SPLIT, at) and not text.startswith("-", at + len(_SPLIT)):
            line = text.rfind("\n", 0, at) + 1
            if not text[line:at].strip():
                yield line
        end = text.find("\n", at)
        at = text.find("/", end) if end >= 0 else -1


def split_sources(source: Source) -> list[Source]:
    """The parts between `// -----` lines, with their true line numbers. Parts of comments alone are left out."""
    text, parts, line = source.text, [], source.first_line
    markers = list(split_markers(text))
    starts = [0, *(text.find("\n", marker) + 1 or len(text) for marker in markers)]
    for start, end in zip(starts, [*markers, len(text)], strict=True):
        if not _BLANK.fullmatch(text, start, end):
            parts.append(Source(source.name, text[start:end], line))
        line += text.count("\n", start, end) + 1
    return parts
