"""Takes the weights out of a file as it is read, so that their digits are never in memory all at once.

Each long `"0x..."` is decoded, unless the same digits have been before, and a short stand-in takes its place in the
text. That keeps both its ends, for excerpts, and says how much shorter it is, for columns: see `ABRIDGED`.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from irnb.ir import Error, sharing
from irnb.ir.diagnostics import ABRIDGED_ENDS
from irnb.ir.hexadecimal import ALIGNMENT_BYTES, PIECE, DecodedHex, decode_into
from irnb.ir.memory import new_bytes

Read = Callable[[int, int], bytes]  # as many bytes as asked for, from an offset, unless they end sooner

CHANGED = "it changed while it was being read"
_FEWEST_DIGITS = 2 * sharing.FEWEST_BYTES
_OPENING = re.compile(rb'"0x(?:(?<=dense<"0x)|(?<=: "0x)())(?=[0-9A-Fa-f]{%d})' % _FEWEST_DIGITS)
_OVERLAP = _FEWEST_DIGITS + len('dense<"0x')
_PIECES_PER_TASK = 32
_FEWEST_HALVED_BYTES = 16 * PIECE
_THREADS = 2  # decoding holds the GIL, but reading and waiting for new pages do not
_MOST_REMEMBERED_PIECES = 1 << 15

_unquoted: set[bytes] = set()  # the digests of pieces that hold no quote


class _Literal(NamedTuple):
    start: int  # just past the `0x`
    data_start: int  # past a resource's alignment too
    end: int
    digests: tuple[bytes, ...]  # of the pieces from `data_start` on


def abridge(read: Read, size: int) -> tuple[bytes, dict[str, DecodedHex]]:
    """The text with stand-ins, and what each stands for. A string that is not all digits stays as it is."""
    literals, arrays, tasks = list[_Literal](), dict[tuple, np.ndarray](), dict[tuple, list[Future[bool]]]()
    pool, is_over = ThreadPoolExecutor(_THREADS, "irnb-reader"), threading.Event()
    try:
        for literal in _literals(lambda start, count: b"" if is_over.is_set() else read(start, count), size, pool):
            literals.append(literal)
            key = literal.digests
            if (known := arrays.get(key, sharing.find(key))) is not None:
                arrays[key] = known
                continue
            data = arrays[key] = new_bytes((literal.end - literal.data_start) // 2)
            tasks[key] = [pool.submit(_decode, read, literal, data, at) for at in range(0, len(key), _PIECES_PER_TASK)]
        for key, futures in tasks.items():
            data = arrays.pop(key)
            if all(future.result() for future in futures):
                arrays[key] = sharing.share(key, data)
    finally:
        is_over.set()
        pool.shutdown(cancel_futures=True)

    parts, position, weights = [], 0, dict[str, DecodedHex]()
    for start, data_start, end, key in literals:
        if key in arrays:
            ends = (read(at, ABRIDGED_ENDS).decode(errors="replace") for at in (start, end - ABRIDGED_ENDS))
            stand_in = "0x{}...{number}_{length}...{}".format(*ends, number=len(weights), length=end - start + 2)
            weights[stand_in] = DecodedHex.of(arrays[key], stand_in[2 : 2 + data_start - start])
            parts += [read(position, start - 2 - position), stand_in.encode()]
            position = end
    return b"".join([*parts, read(position, size - position)]), weights


def _literals(read: Read, size: int, pool: ThreadPoolExecutor) -> Iterator[_Literal]:
    """The long strings of `dense<...>` and, once a `{-#` section has begun, of resources. A thread scans each half."""
    middle = size // 2 if size >= _FEWEST_HALVED_BYTES else size
    later = pool.submit(lambda: list(_scan(read, range(middle, size)))) if middle < size else None

    def both_halves() -> Iterator[_Literal | None]:
        yield from _scan(read, range(middle))
        yield from later.result() if later else ()

    has_section = False
    for literal in both_halves():
        if literal is None:
            has_section = True
        elif has_section or literal.data_start == literal.start:
            yield literal


def _scan(read: Read, span: range) -> Iterator[_Literal | None]:
    """The long strings that start in a span, and None wherever a section may begin."""
    position = max(span.start - _OVERLAP, 0)
    while position < span.stop and len(window := read(position, PIECE)) > _FEWEST_DIGITS:
        # A single byte is found many times faster, and the window may be all digits.
        found = _OPENING.search(window) if b'"' in window else None
        if b"{" in window and window.find(b"{-#", 0, found.start() if found else PIECE) >= 0:
            yield None
        if not found:
            position += PIECE - _OVERLAP
            continue
        start = position = position + found.end()
        if start not in span:
            continue
        data_start = position = start + 2 * ALIGNMENT_BYTES * (found[1] is not None)
        digests, length = list[bytes](), PIECE
        while length == PIECE:
            if not (piece := read(position, PIECE)):
                return
            length, digest = _before_quote(piece, is_first=not digests)
            digests += [digest] if length else []
            position += length
        if length < len(piece):
            yield _Literal(start, data_start, position, tuple(digests))


def _before_quote(piece: bytes, is_first: bool) -> tuple[int, bytes]:
    """The length and digest of that part. A search stalls the other thread, so known pieces are spared it."""
    whole = None if is_first else sharing.digest(piece)  # most strings end in their first piece
    if whole not in _unquoted and (quote := piece.find(b'"')) >= 0:
        return quote, sharing.digest(memoryview(piece)[:quote])
    if len(_unquoted) >= _MOST_REMEMBERED_PIECES:
        _unquoted.clear()
    _unquoted.add(whole := whole or sharing.digest(piece))
    return len(piece), whole


def _decode(read: Read, literal: _Literal, data: np.ndarray, first: int) -> bool:
    """Decodes some pieces, from the `first` on. Gives whether they were all digits."""

    def pieces() -> Iterator[bytes]:
        for number, digest in enumerate(literal.digests[first : first + _PIECES_PER_TASK], first):
            at = literal.data_start + number * PIECE
            if sharing.digest(piece := read(at, min(PIECE, literal.end - at))) != digest:
                raise Error(CHANGED)
            yield piece

    try:
        decode_into(data[first * PIECE // 2 :], pieces())
    except ValueError:
        return False
    return True
