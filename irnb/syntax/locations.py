"""Writes `loc(...)`. Aliases stay aliases, since a chain of call sites doubles at each link when spelled out."""

from __future__ import annotations

import re

from irnb.ir import Source
from irnb.syntax.scanner import STRING, SUFFIX

_ALIAS = re.compile(rf"{STRING}|(#{SUFFIX})(?!<)")


def _aliases_in(text: str) -> list[str]:
    return [name for name in _ALIAS.findall(text) if name and "." not in name]


class LocationWriter:
    """Numbers the aliases afresh, since the ops of one module can come from several texts."""

    def __init__(self) -> None:
        self.definitions: list[str] = []  # each comes after those that it uses
        self._names: dict[tuple[Source, str], str] = {}

    def spell(self, source: Source, text: str) -> str:
        """`loc(text)`. An alias that is never defined, or only in terms of itself, becomes `unknown`."""
        pending = [(name, False) for name in _aliases_in(text)[::-1]]
        while pending:
            name, is_ready = pending.pop()
            definition = source.location_aliases.get(name)
            if is_ready and definition:
                new_name = f"#loc{len(self.definitions)}"
                self.definitions.append(f"{new_name} = {self._renamed(source, definition)}\n")
                self._names[source, name] = new_name
            elif (source, name) not in self._names:
                self._names[source, name] = "unknown"
                if definition:
                    pending += [(name, True), *((inner, False) for inner in _aliases_in(definition)[::-1])]
        return self._renamed(source, text)

    def _renamed(self, source: Source, text: str) -> str:
        return f"loc({_ALIAS.sub(lambda use: self._names.get((source, use[0]), use[0]), text)})"


def spell_out(source: Source, text: str, most: int) -> str | None:
    """A location without aliases, unless that takes more than `most` of them."""
    pieces, pending = [], [text]
    while pending:
        piece = pending.pop()
        use = next((use for use in _ALIAS.finditer(piece) if use[1] and "." not in use[1]), None)
        if use is None:
            pieces.append(piece)
        elif (most := most - 1) < 0:
            return None
        else:
            pieces.append(piece[: use.start()])
            pending += [piece[use.end() :], source.location_aliases.get(use[1], "unknown")]
    return "".join(pieces)
