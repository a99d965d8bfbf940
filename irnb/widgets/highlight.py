"""Turns one line of MLIR, Python or assembly into HTML. Lines stand alone, so any stretch can be shown by itself."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from html import escape
from itertools import accumulate, count

from irnb.ir import Location
from irnb.trace.diff import differences
from irnb.trace.lines import without_constants

LONGEST_LINE = 2000
_DEEPEST_INDENT = 40

_STRING = r'"(?:[^"\\]|\\.)*+"'
_NUMBER = r"(?<![\w.])-?(?:0x[0-9A-Fa-f]+|[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?)"
# Each group's name is its CSS class. What the last alternative matches stays plain.
_TOKENS = {
    "mlir": re.compile(
        rf"(?P<comment>//.*)|(?P<string>{_STRING})|(?P<value>[%^][\w$.#-]+)|(?P<symbol>@(?:[\w$.-]+|{_STRING}))"
        r"|(?P<constant>dense_resource<[\w.$-]++>|dense<…>)"
        r"|(?P<type>(?:![\w.]+|tensor|memref|vector|complex)<(?:[^<>\"]|<(?:[^<>\"]|<[^<>\"]*+>)*+>)*+>|![\w.]+"
        r"|(?:[su]?i[0-9]+|b?f[0-9]+(?:E\w+)?|index)\b)|(?P<faint>affine_map<[^<>]*+>[^<>]*+>)|(?P<name>#[\w$.]+)"
        rf"|(?P<op>[a-z_]\w*+\.[\w$.]++(?! =|[,>}}])|(?:module|return|call)\b)"
        rf"|(?P<number>{_NUMBER}|(?:true|false)\b)|[\w.]+"
    ),
    "python": re.compile(
        rf"(?P<comment>#.*)|(?P<string>\"\"\".*?(?:\"\"\"|$)|{_STRING}|'(?:[^'\\]|\\.)*+')"
        rf"|(?P<op>(?:{'|'.join(keyword.kwlist)})\b)|(?P<symbol>@[\w.]+|(?<=def )\w+)|(?P<type>[A-Za-z_]\w*(?=\())"
        rf"|(?P<number>{_NUMBER})|\w+"
    ),
    "assembly": re.compile(
        r"(?P<comment>(?:#|//) .*)|(?P<symbol>^[\w.$\"]+:|\.L\w+)|(?P<faint>^\.\w+)|(?P<op>^[a-z][\w.]*)"
        rf"|(?P<value>%\w+|\b[xwvqsd][0-9]+\b)|(?P<number>[$#]?{_NUMBER})|\w+"
    ),
}
_UNBROKEN = re.compile(r"-&gt;|\?x")  # a browser would wrap the line in the middle of these
_VALUE = re.compile(r"(%[\w$.#-]+)")
_WORDS = re.compile(r"[%@^#!]?[\w$.]+|\s+|.")


def clip(line: str) -> str:
    return (
        line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]} … {len(line) - LONGEST_LINE:,} more characters"
    )


def source_line(location: Location) -> str:
    text = location.source.text
    end = text.find("\n", location.offset)
    return without_constants(text[location.line_start : None if end < 0 else end].strip())


@lru_cache(maxsize=4096)
def code_html(line: str, language: str, marked: tuple[range, ...] = ()) -> str:
    """The style tells the indent, so that the rest of a long line wraps to just inside it."""
    text = line.lstrip()
    indent = line[: len(line) - len(text)]
    code = highlight(text, language, marked)
    return f'<span class="ir-code" style="--indent:{min(len(indent), _DEEPEST_INDENT)}">{indent}{code}</span>'


def highlight(line: str, language: str, marked: Sequence[range] = ()) -> str:
    """`marked` are the stretches of the line that changed."""
    if language == "mlir" and not marked:
        pieces = _VALUE.split(line)
        pieces[::2] = _around_values("%_".join(pieces[::2]))
        return "".join(pieces)
    return _marked_html(line, language, marked)


@lru_cache(maxsize=4096)
def _around_values(line: str) -> list[str]:
    """Most lines of a module are like another but for the names of their values, which need no escaping."""
    return _marked_html(line, "mlir", ()).split("%_")


def _marked_html(line: str, language: str, marked: Sequence[range]) -> str:
    edges = [edge for stretch in marked for edge in (stretch.start, stretch.stop)][::-1]
    pieces = []
    for start, stop, kind in _tokens(line, language):
        while start < stop:
            while edges and edges[-1] <= start:
                edges.pop()
            cut = min(stop, edges[-1]) if edges else stop
            text = _token_html(line[start:cut], kind)
            pieces.append(f"<mark>{text}</mark>" if len(edges) % 2 else text)
            start = cut
    return "".join(pieces).replace("</mark><mark>", "")


@lru_cache(maxsize=4096)
def _token_html(token: str, kind: str | None) -> str:
    text = _UNBROKEN.sub(r'<span class="ir-whole">\g<0></span>', escape(token, quote=False))
    return f'<span class="ir-{kind}">{text}</span>' if kind else text


def _tokens(line: str, language: str) -> Iterator[tuple[int, int, str | None]]:
    position = 0
    for found in _TOKENS[language].finditer(line):
        if found.lastgroup:
            yield position, found.start(), None
            yield found.start(), found.end(), found.lastgroup
            position = found.end()
    yield position, len(line), None


# With their words numbered, the lines of one layer of a model are those of every other.
_differences = lru_cache(maxsize=1024)(differences)


def changed_stretches(old: str, new: str) -> tuple[list[range], list[range]]:
    """Where two lines differ, by whole words. Nothing, if they are so unlike that marks would only be noise."""
    old_words, new_words = _WORDS.findall(old), _WORDS.findall(new)
    numbers = dict(zip(dict.fromkeys(old_words + new_words), count()))
    changes = _differences(tuple(map(numbers.get, old_words)), tuple(map(numbers.get, new_words)))
    before = _stretches(old_words, [change.old for change in changes])
    after = _stretches(new_words, [change.new for change in changes])
    kept = len(old) - sum(map(len, before))
    return (before, after) if 2 * kept >= min(len(old), len(new)) and 4 * kept >= max(len(old), len(new)) else ([], [])


def _stretches(words: list[str], runs: list[range]) -> list[range]:
    offsets = [0, *accumulate(map(len, words))]
    stretches: list[range] = []
    for run in filter(None, runs):
        start, stop = offsets[run.start], offsets[run.stop]
        if stretches and start - stretches[-1].stop <= 2:  # a lone comma or space between two marks joins them
            start = stretches.pop().start
        stretches.append(range(start, stop))
    return stretches
