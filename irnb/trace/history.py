"""Works out how the whole module stood at each dump of a log, most of whose dumps print only a part of it.

A log falls into epochs, each a dump of the whole module and the dumps of its parts that follow. An epoch keeps every
version of each part as a span of some dump, so that any moment can be put together without reading the rest.
"""

from __future__ import annotations

import re
import threading
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from irnb.trace.dump_text import MODULE, Opening, Printed, children, opening_at, reindented, take_apart, without_aliases
from irnb.trace.dumps import Dumps

_NO_DUMP = -1  # stands for the module of a log that starts with parts of it
_DEEPEST = 8  # ops nested deeper than this are not told apart
_LOOK_BACK = 500  # dumps searched for a function's last one, before its whole epoch is worked out
_VALUE = re.compile(r"[%#][\w$.-]++|affine_map<[^>]*+>[^>]*+>")
_KERNEL_CODE = re.compile(r"hal\.interface\.|llvm\.func|!stream\.binding")


class _Version(NamedTuple):
    """An op's text from the dump `number` on. Without `stop`, it is all of that dump."""

    number: int
    start: int = 0
    stop: int | None = None
    indent: int = 0
    inside: tuple[_Part, ...] = ()


@dataclass(eq=False)
class _Part:
    opening: Opening
    versions: list[_Version] = field(default_factory=list)
    changes: list[int] = field(default_factory=list)  # the dumps of it, and of the parts in it
    is_live: bool = True
    depth: int = 0
    outer: _Part | None = None
    lines: frozenset[str] | None = None  # of its latest version, once it has had to be told from others
    last_text: tuple[object, str] | None = None  # as it was last put together, after what tells that state

    def at(self, number: int) -> _Version:
        return self.versions[bisect_right(self.versions, number, key=lambda version: version.number) - 1]

    def last_change(self, number: int) -> int:
        return self.changes[bisect_right(self.changes, number) - 1]

    def note_change(self, number: int) -> None:
        if self.changes[-1:] != [number]:
            self.changes.append(number)
            if self.outer:
                self.outer.note_change(number)


class _Epoch:
    def __init__(self, root: int, dumps: Dumps, printed: Callable[[int], Printed]) -> None:
        self._dumps, self._printed = dumps, printed
        self._parts: dict[Opening, list[_Part]] = defaultdict(list)
        self._strays: list[_Part] = []  # dumped, but not found in the module
        self._subjects: dict[int, _Part] = {}
        self._lock = threading.Lock()  # a view's job may ask while a cell does
        self.root = self._reached = root
        self._module = _Part(Opening(MODULE))
        self._revise(self._module, _Version(root))

    def whole(self, number: int) -> str:
        """The module after the dump `number`, without aliases or resources."""
        with self._lock:
            self._advance(number)
            body, newline, closing = self._text(self._module, number).rpartition("\n")
            strays = [self._text(part, number) for part in self._strays if part.versions[0].number <= number]
        return "".join([body, *(f"\n  {reindented(text, 0, 2)}" for text in strays), newline, closing])

    def earlier(self, number: int) -> str | None:
        """What the op that the dump `number` prints was like just before."""
        with self._lock:
            self._advance(number)
            part = self._subjects.get(number)
            return self._text(part, number - 1) if part and part.versions[0].number < number else None

    def _advance(self, last: int) -> None:
        for number in range(self._reached + 1, last + 1):
            if (opening := self._dumps.heads[number].printed).op:
                if not (part := self._find(opening, number)):
                    self._strays.append(part := _Part(opening, depth=1))
                    self._parts[opening].append(part)
                self._subjects[number] = part
                self._revise(part, _Version(number))
            self._reached = number

    def _find(self, opening: Opening, number: int) -> _Part | None:
        """Initializers, inner modules and variants do not have names of their own, so they are known by content."""
        alike = self._parts[opening] = [part for part in self._parts[opening] if part.is_live]
        if len(alike) == 1 and opening.symbol and not opening.is_container:
            return alike[0]
        if opening.is_container and alike:
            held = self._held(number)
            related = [part for part in alike if not held.isdisjoint(inner.opening for inner in _inside(part))]
            just_seen = [part for part in self._strays[-1:] if part is self._subjects.get(number - 1) and part in alike]
            alike = related or (alike if opening.symbol else just_seen)
        if len(alike) < 2:
            return alike[0] if alike else None
        lines = self._distinctive_lines(_Version(number))
        if (last := self._subjects.get(number - 1)) in alike and last and self._lines(last) == lines:
            return last
        others = {part: self._lines(part) for part in alike}
        same = next((part for part, theirs in others.items() if theirs == lines), None)
        return same or max(alike, key=lambda part: len(lines & others[part]) / len(lines | others[part]))

    def _lines(self, part: _Part) -> frozenset[str]:
        part.lines = part.lines or self._distinctive_lines(part.versions[-1])
        return part.lines

    def _held(self, number: int) -> set[Opening]:
        """The named ops directly in a dump."""
        text = self._printed(number).op
        return {inner for start, _ in children(text, 0, len(text), 0) if (inner := opening_at(text, start)).symbol}

    def _distinctive_lines(self, version: _Version) -> frozenset[str]:
        text = self._printed(version.number).op[version.start : version.stop]
        return frozenset(map(str.strip, _VALUE.sub("", text).split("\n")))

    def _revise(self, part: _Part, version: _Version) -> None:
        if part.opening.is_container and part.depth < _DEEPEST:
            for inner in _inside(part, deeply=True):
                inner.is_live = False
            text, inside = self._printed(version.number).op, []
            for start, stop in children(text, version.start, version.stop or len(text), version.indent):
                inside.append(inner := _Part(opening_at(text, start), depth=part.depth + 1, outer=part))
                self._parts[inner.opening].append(inner)
                self._revise(inner, _Version(version.number, start, stop, version.indent + 2))
            version = version._replace(inside=tuple(inside))
        part.versions.append(version)
        part.note_change(version.number)
        part.lines = None

    def _text(self, part: _Part, number: int) -> str:
        """A dump changes one part, and the others would each have their own dump read again."""
        state = (change := part.last_change(number)), change == number  # a dump that is cut short shows only once
        if part.last_text is None or part.last_text[0] != state:
            part.last_text = state, self._assembled(part, number)
        return part.last_text[1]

    def _assembled(self, part: _Part, number: int) -> str:
        """Without an indent. What was not printed with the module has no aliases, which would mean something else."""
        version = part.at(number)
        printed = self._printed(version.number)
        if printed.is_cut_short and version.number < number and version is not part.versions[0]:
            return self._text(part, version.number - 1)
        pieces, position = [], version.start
        for inner in version.inside:
            if inner.last_change(number) > version.number:
                first = inner.versions[0]
                text = reindented(self._text(inner, number), 0, first.indent)
                dialect = "builtin." * (printed.op.startswith(MODULE, first.start) and text.startswith("module"))
                pieces += [printed.op[position : first.start], dialect, text]
                position = first.stop or 0
        text = reindented("".join([*pieces, printed.op[position : version.stop]]), version.indent, 0)
        return text if version.number == self.root else without_aliases(text, printed.above + printed.below)


def _inside(part: _Part, deeply: bool = False) -> Iterator[_Part]:
    """The parts in its latest version."""
    for inner in part.versions[-1].inside if part.versions else ():
        yield inner
        if deeply:
            yield from _inside(inner, deeply)


class History:
    def __init__(self, dumps: Dumps) -> None:
        self.dumps = dumps
        self.printed = lru_cache(maxsize=6)(self._read)
        self._epoch = lru_cache(maxsize=3)(lambda root: _Epoch(root, dumps, self.printed))
        self._modules = [n for n, head in enumerate(dumps.heads) if head.is_whole or head.printed.op == MODULE]
        self._roots: dict[int, int] = {}  # of the modules that have been looked at

    def _read(self, number: int) -> Printed:
        return Printed("", "module {\n}") if number == _NO_DUMP else take_apart(self.dumps.read(number))

    def is_whole(self, number: int) -> bool:
        """An inner module prints just as the outermost does, but for the aliases and the blank line after."""
        head = self.dumps.heads[number]
        if not head.printed.op or head.is_whole is not None or head.printed.op != MODULE:
            return bool(head.printed.op and head.is_whole)
        printed = self.printed(number)
        if printed.is_set_apart:
            return True
        if self._sets_apart and number + 1 < len(self.dumps.heads) and not printed.is_cut_short:
            return False
        return not self._has_executables or ".executable " in printed.op or not _KERNEL_CODE.search(printed.op)

    @cached_property
    def _sets_apart(self) -> bool:
        """False for logs of old compilers, of `--mlir-print-local-scope`, and with their blank lines squeezed."""
        return self.dumps.read(self._modules[0]).endswith("\n\n\n")

    @cached_property
    def _has_executables(self) -> bool:
        return any(".executable" in head.printed.op for head in self.dumps.heads)

    def _root(self, number: int) -> int:
        """The last dump of the whole module, up to and with `number`."""
        passed, root = [], _NO_DUMP
        for place in reversed(range(bisect_left(self._modules, number + 1))):
            candidate = self._modules[place]
            if candidate in self._roots:
                root = self._roots[candidate]
                break
            passed.append(candidate)
            if self.is_whole(candidate):
                root = candidate
                break
        self._roots.update(dict.fromkeys(passed, root))
        return root

    def whole(self, number: int) -> Printed:
        """The whole module as it stood after a dump."""
        root = self._root(number)
        printed = self.printed(root)
        return printed if root == number else printed._replace(op=self._epoch(root).whole(number))

    def earlier(self, number: int) -> Printed | None:
        """The previous state of the op that a dump prints, with the aliases that it may use."""
        if (root := self._root(number)) == number:
            if number == 0:
                return None
            root = self._root(number - 1)
            op = None if root == number - 1 else self._epoch(root).whole(number - 1)
        elif (last := self._last_dump_of_function(number)) is not None:
            return self.printed(last)
        elif (op := self._epoch(root).earlier(number)) is None:
            return None
        return self.printed(root) if op is None else self.printed(root)._replace(op=op)

    def _last_dump_of_function(self, number: int) -> int | None:
        """Found only if nothing that could hold the function was dumped since."""
        heads = self.dumps.heads
        if heads[number].printed.symbol and not heads[number].printed.is_container:
            for earlier in reversed(range(max(0, number - _LOOK_BACK), number)):
                if heads[earlier].printed == heads[number].printed:
                    return None if self.printed(earlier).is_cut_short else earlier
                if heads[earlier].printed.is_container:
                    break
        return None
