"""A cursor over MLIR text. It always rests on a token: space and comments are skipped after each one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from irnb.ir import Error, Location, Source

T = TypeVar("T")

SPACE = r"\s*+(?://[^\n]*+\s*+)*+"
STRING = r'"(?:[^"\\\n]++|\\.)*+"'
IDENTIFIER = r"[A-Za-z_][\w$.]*+"
SUFFIX = r"(?:[0-9]++(?![A-Za-z_$.])|[A-Za-z0-9_$.-]++)"  # what follows %, ^, # and !
CUT_SHORT = "is it cut short?"
MAX_NESTING = 64


def token(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern}){SPACE}")


_skip = token("").match
_WORD = token(f"({IDENTIFIER})")
_STRING = token(f"({STRING})")
_INTEGER = token(r"(-?(?:0x[0-9A-Fa-f]{1,999}|[0-9]{1,999}))")
_SYMBOL = token(f"@({SUFFIX}|{STRING})")
_BRACKET = re.compile(r'//[^\n]*+|->|<=|(?<=\s)>=|>=(?=\s*-?[0-9])|["()\[\]{}<>]')
_STRING_REST = re.compile(STRING[1:])
_NEXT = re.compile(r"[%@#!^]?[\w$.]{1,40}|\S")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_CLOSERS = dict(zip("([{<", ")]}>", strict=True))
_ESCAPES = {b"n": b"\n", b"t": b"\t"}


class Misuse(Error):
    """The text is well spelled, but misuses a name that it defines, or should. No other spelling would excuse it."""


class Scanner:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.position = 0
        self.depth = 0  # of the types and attributes being read
        self.move_to(0)

    def move_to(self, position: int) -> None:
        self.position = _skip(self.text, position).end()  # type: ignore[union-attr]

    def error(self, message: str, position: int | None = None) -> Error:
        return Error(message, Location(self.source, self.position if position is None else position))

    def expected(self, what: str) -> Error:
        if found := _NEXT.match(self.text, self.position):
            return self.error(f"expected {what}, found '{found[0]}'")
        return self.error(f"expected {what}, but the text ends here: {CUT_SHORT}", self.end_of_content())

    def end_of_content(self) -> int:
        end = len(self.text)
        while end and self.text[end - 1].isspace():
            end -= 1
        return end

    def nested(self, read: Callable[[], T]) -> T:
        if self.depth >= MAX_NESTING:
            raise self.error(f"types or attributes are nested more than {MAX_NESTING} deep")
        self.depth += 1
        try:
            return read()
        finally:
            self.depth -= 1

    def peek(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.position)

    def accept(self, literal: str) -> bool:
        """Consumes punctuation if it is next."""
        if self.text.startswith(literal, self.position):
            self.position = _skip(self.text, self.position + len(literal)).end()  # type: ignore[union-attr]
            return True
        return False

    def expect(self, literal: str) -> None:
        text, position = self.text, self.position
        if text.startswith(literal, position) and not literal[0].isalpha():
            self.position = _skip(text, position + len(literal)).end()  # type: ignore[union-attr]
        elif not self.accept_word(literal):
            raise self.expected(f"'{literal}'")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Consumes a `token` if it is next."""
        found = pattern.match(self.text, self.position)
        if found:
            self.position = found.end()
        return found

    def require(self, pattern: re.Pattern[str], what: str) -> str:
        found = pattern.match(self.text, self.position)
        if not found:
            raise self.expected(what)
        self.position = found.end()
        return found[1]

    def peek_word(self) -> str | None:
        found = _WORD.match(self.text, self.position)
        return found[1] if found else None

    def accept_word(self, *words: str) -> str | None:
        """Consumes one of the words if it is next, whole."""
        found = self.text.startswith(words, self.position) and _WORD.match(self.text, self.position)
        if found and found[1] in words:
            self.position = found.end()
            return found[1]
        return None

    def word(self, what: str = "a name") -> str:
        return self.require(_WORD, what)

    def integer(self) -> int:
        digits = self.require(_INTEGER, "an integer")
        return int(digits, 16 if "x" in digits else 10)

    def string(self) -> str:
        return unquote(self.require(_STRING, "a string"))

    def key(self) -> str:
        """key ::= identifier | string"""
        return self.string() if self.peek('"') else self.word()

    def symbol(self) -> str:
        name = self.require(_SYMBOL, "a symbol such as @main")
        return unquote(name) if name[0] == '"' else name

    def separated(self, item: Callable[[], T]) -> list[T]:
        """item (`,` item)*"""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def bracketed(self, brackets: str, item: Callable[[], T]) -> list[T]:
        """open (item (`,` item)*)? close"""
        self.expect(brackets[0])
        if self.accept(brackets[1]):
            return []
        items = self.separated(item)
        if not self.accept(brackets[1]):
            raise self.expected(f"',' or '{brackets[1]}'")
        return items

    def string_end(self, start: int) -> int:
        """The position just past the string that opens at `start`. Weights make strings too long for a regex."""
        text = self.text
        end = text.find('"', start + 1)
        if end > 0 and text[end - 1] != "\\" and text.find("\n", start, end) < 0:
            return end + 1
        if end > 0 and (found := _STRING_REST.match(text, start + 1)):
            return found.end()
        is_last = text.find("\n", start, self.end_of_content()) < 0
        raise self.error(f"this string is never closed{f': {CUT_SHORT}' if is_last else ''}", start)

    def brackets(self, position: int) -> Iterator[re.Match[str]]:
        """The brackets from `position` on, outside strings and comments."""
        while found := _BRACKET.search(self.text, position):
            position = found.end()
            if found[0] == '"':
                position = self.string_end(found.start())
            elif len(found[0]) == 1:
                yield found

    def balanced_end(self, start: int) -> int:
        """The position just past the bracket that closes the one at `start`."""
        closers = []
        for found in self.brackets(start):
            if found[0] in _CLOSERS:
                closers.append(_CLOSERS[found[0]])
            elif not closers or found[0] != closers[-1]:
                raise self.error(f"expected '{closers[-1] if closers else '('}', found '{found[0]}'", found.start())
            elif closers.pop() and not closers:
                return found.end()
        raise self.never_closed(start)

    def never_closed(self, start: int) -> Error:
        return self.error(f"the text ends before this '{self.text[start : start + 1]}' is closed: {CUT_SHORT}", start)

    def balanced(self) -> str:
        """Consumes the bracketed text that is next, whatever it holds."""
        start, end = self.position, self.balanced_end(self.position)
        self.move_to(end)
        return self.text[start:end]


def unquote(quoted: str) -> str:
    if "\\" not in quoted:
        return quoted[1:-1]
    data = _ESCAPE.sub(
        lambda escape: bytes.fromhex(escape[1].decode()) if len(escape[1]) == 2 else _ESCAPES.get(escape[1], escape[1]),
        quoted[1:-1].encode(errors="surrogateescape"),
    )
    return data.decode(errors="surrogateescape")
