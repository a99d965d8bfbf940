"""Takes apart what another compiler printed, by layout alone: a dump need not parse."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

MODULE = "builtin.module"

_ALIASES = r"(?:[#!][^\n]*+\n(?:[ \]][^\n]*+\n)*+|[ \t]*+(?://[^\n]*+)?\n)*+"
_LEADING = re.compile(_ALIASES)
_TRAILING = re.compile(r"(?:\n*+#[\w$.]++ = [^\n]*+\n?)*+(?:\n*+\{-#\n(?:[ \n][^\n]*+\n)*+#-\}\n?)?")
_OP = re.compile(r'"?((?:module|func|[A-Za-z_]\w*+\.[\w$.]++))(?:"\(|(?=[ (\n]))')
_SYMBOL = re.compile(r'(?: \w++)*+ @([\w$.-]++|"[^"\n]*+")|[^\n]*?\bsym_name = ("[^"\n]*+")')
_CLOSING = re.compile(r"\n\}[^\n]*+(?<!\{)")
_FOREIGN_LINE = re.compile(r"\n[^ \n^\]}][^\n]*+")
_DEFINITION = re.compile(r"^([#!][\w$.-]++) = ([^\n]*+(?:\n[ \]][^\n]*+)*+)", re.MULTILINE)
_REFERENCE = re.compile(r"([#!][A-Za-z_][\w$]*+)(?![.<])")
_ATTRIBUTE_REFERENCE = re.compile(_REFERENCE.pattern.replace("[#!]", "#"))  # one character is found far sooner
_MOST_GROWTH = 16  # aliases that refer to each other can stand for a text of any length


class Opening(NamedTuple):
    """What the first line of an op tells. `op` is empty where there is no op."""

    op: str
    symbol: str | None = None

    @property
    def is_container(self) -> bool:
        """Whether passes may be run on ops inside it."""
        return not self.op.endswith(("func", "initializer"))

    def __str__(self) -> str:
        return self.op if self.symbol is None else f"{self.op} @{self.symbol}"


def opening_at(text: str, position: int) -> Opening:
    if not (op := _OP.match(text, position)):
        return Opening("")
    name = {"module": MODULE, "func": "func.func", "builtin.func": "func.func"}.get(op[1], op[1])
    symbol = _SYMBOL.match(text, op.end(), op.end() + 100_000)
    return Opening(name, symbol and (symbol[1] or symbol[2]).strip('"'))


def op_start(text: str, position: int = 0) -> int:
    """Where the aliases and blank lines at `position` end."""
    return _LEADING.match(text, position).end()  # type: ignore[union-attr]


class Printed(NamedTuple):
    """One op with the aliases above it, the aliases and resources below it, and whatever else was logged there."""

    above: str
    op: str
    below: str = ""
    noise: str = ""
    is_cut_short: bool = False
    is_set_apart: bool = False  # by a second blank line, which MLIR prints after an op that has no parent

    @property
    def text(self) -> str:
        return f"{self.above}{self.op}\n{self.below}"


def take_apart(text: str) -> Printed:
    start = op_start(text)
    above = text[:start].lstrip("\n")
    if not opening_at(text, start).op:
        return Printed(above, "", noise=text[start:].strip("\n"), is_cut_short=True)
    end = line_end if (line_end := text.find("\n", start)) >= 0 else len(text)
    is_indented = text.startswith(("\n ", "\n^"), end)
    if is_indented or text.endswith("{", 0, end) or line_end < 0:
        if not (closing := _CLOSING.search(text, end)):
            stop = foreign.start() if is_indented and (foreign := _FOREIGN_LINE.search(text, end)) else len(text)
            return Printed(above, text[start:stop].rstrip(), noise=text[stop:].strip("\n"), is_cut_short=True)
        end = closing.end()
    op, intruders = text[start:end], ""
    if is_indented and (intruders := "".join(_FOREIGN_LINE.findall(op))):
        op = _FOREIGN_LINE.sub("", op)
    stop = _TRAILING.match(text, end).end()  # type: ignore[union-attr]
    below, rest = text[end:stop].removeprefix("\n"), text[stop:]
    if rest.lstrip("\n").startswith("{-#"):
        return Printed(above, op, below, intruders.strip("\n"), is_cut_short=True)
    is_set_apart = bool(above or below) or rest.startswith("\n\n\n")
    return Printed(above, op, below, (intruders + rest).strip("\n"), is_set_apart=is_set_apart)


def children(text: str, start: int, stop: int, indent: int) -> Iterator[tuple[int, int]]:
    """The spans of the ops that lie directly in the one from `start` to `stop`, which stands at `indent`."""
    last_line = text.rfind("\n", start, stop)
    first_lines = list(re.compile(rf'\n {{{indent + 2}}}(?=[\w"%])').finditer(text, start, last_line))
    stops = [*(line.start() for line in first_lines[1:]), last_line]
    return zip((line.end() for line in first_lines), stops, strict=False)


def reindented(op: str, old: int, new: int) -> str:
    """For an op whose first line comes without its indent."""
    return op if old == new else op.replace("\n" + " " * old, "\n" + " " * new)


def without_aliases(op: str, definitions: str) -> str:
    """The op with each alias spelled out. One that is too long for that is named by a digest of its meaning."""
    defined = _DEFINITION.findall(definitions.partition("{-#")[0])
    if not defined:
        return op
    pieces = (_REFERENCE if any(name[0] == "!" for name, _ in defined) else _ATTRIBUTE_REFERENCE).split(op)
    uses = Counter(pieces[1::2])
    room = _MOST_GROWTH * (len(op) + len(definitions)) + 2**20
    meanings: dict[str, str] = {}
    digests: dict[str, str] = {}
    for name, value in defined:
        inner = _REFERENCE.split(value[4:-1] if value.startswith("loc(") else value)
        digest = zlib.crc32("".join([digests.get(piece, piece) for piece in inner]).encode(errors="replace"))
        meanings[name] = digests[name] = f"{name[0]}too_long_{digest:08x}"
        inner[1::2] = [meanings.get(reference, reference) for reference in inner[1::2]]
        if (size := sum(map(len, inner)) * (uses[name] + 1)) <= room:
            meanings[name], room = "".join(inner), room - size
    pieces[1::2] = [meanings.get(reference, reference) for reference in pieces[1::2]]
    return "".join(pieces)
