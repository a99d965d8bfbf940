"""A cursor over MLIR text. It always rests on a token: space and comments are skipped after each one."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from irnb.ir import Error, Location, Source

T = TypeVar("T")

SPACE = r"\s*+(?://[^\n]*+\s*+)*+"
STRING = r'"(?:[^"\\\n]++|\\.)*+"'
IDENTIFIER = r"[A-Za-z_][\w$.]*+"
SUFFIX = r"[\w$.-]++"  # what follows %, ^, # and !


def token(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?:{pattern}){SPACE}")


_skip = token("").match
_WORD = token(f"({IDENTIFIER})")
_STRING = token(f"({STRING})")
_INTEGER = token(r"(-?(?:0x[0-9A-Fa-f]{1,999}|[0-9]{1,999}))")
_SYMBOL = token(f"@({SUFFIX}|{STRING})")
_BRACKET = re.compile(rf"{STRING}|->|[<>]=|[()\[\]{{}}<>]")
_NEXT = re.compile(r"[%@#!^]?[\w$.]{1,40}|\S")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPES = {b"n": b"\n", b"t": b"\t"}


class Scanner:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text
        self.position = 0
        self.move_to(0)

    def move_to(self, position: int) -> None:
        self.position = _skip(self.text, position).end()  # type: ignore[union-attr]

    def error(self, message: str, position: int | None = None) -> Error:
        return Error(message, Location(self.source, self.position if position is None else position))

    def expected(self, what: str) -> Error:
        if found := _NEXT.match(self.text, self.position):
            return self.error(f"expected {what}, found '{found[0]}'")
        return self.error(f"expected {what}, but the text ends here: is it cut short?", len(self.text.rstrip()))

    def peek(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.position)

    def accept(self, literal: str) -> bool:
        """Consumes punctuation if it is next."""
        if self.text.startswith(literal, self.position):
            self.position = _skip(self.text, self.position + len(literal)).end()  # type: ignore[union-attr]
            return True
        return False

    def expect(self, literal: str) -> None:
        if not (self.accept_word(literal) if literal[0].isalpha() else self.accept(literal)):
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
        found = _WORD.match(self.text, self.position)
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

    def balanced_end(self, start: int) -> int:
        """The position just past the bracket that closes the one at `start`."""
        depth = 0
        for found in _BRACKET.finditer(self.text, start):
            if len(bracket := found[0]) == 1:
                depth += 1 if bracket in "([{<" else -1
                if depth == 0:
                    return found.end()
        raise self.error(f"this '{self.text[start]}' is never closed: is the text cut short?", start)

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
