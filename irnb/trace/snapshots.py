"""The state of a program at one step, kept small and unpacked on request."""

from __future__ import annotations

import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

from irnb.ir import Attribute, Dense, Error, Location, Module, Source
from irnb.syntax import parse_module, print_module
from irnb.syntax.locations import spell_out
from irnb.syntax.spelling import quote
from irnb.trace.diff import Change, Diff, differences, find_changes
from irnb.trace.lines import function_spans, head_of, op_heads, without_constants, without_locations

_KEPT_UNPACKED = 4
_MOST_SPELLED = 400  # elements of a constant; a line is cut before so many are shown
_NAMED_CONSTANT = re.compile(r"dense_resource<([\w.$-]+)>")
_unpacked: WeakKeyDictionary[Snapshot, list[str]] = WeakKeyDictionary()


class Snapshot(ABC):
    """One state of a program. Each way of storing one is a subclass, and steps and views see only this."""

    language = "mlir"

    @property
    @abstractmethod
    def listing(self) -> str:
        """The text that is shown and compared. It may name large constants without spelling them."""

    @property
    @abstractmethod
    def text(self) -> str:
        """The complete text."""

    @property
    @abstractmethod
    def module(self) -> Module:
        """A new module, which the caller may change."""

    @property
    def spelled_out(self) -> str:
        """The listing, with no aliases."""
        return self.listing

    @property
    def lines(self) -> list[str]:
        """Those of `spelled_out`. The last few snapshots keep theirs, since a reader goes from one to the next."""
        lines = _unpacked.pop(self, None)
        _unpacked[self] = lines = self._split() if lines is None else lines
        for oldest in filter(None, [key() for key in _unpacked.keyrefs()[:-_KEPT_UNPACKED]]):
            _unpacked.pop(oldest, None)
        return lines

    def _split(self) -> list[str]:
        return self.spelled_out.removesuffix("\n").split("\n")

    def find_changes(self, old: list[str], new: list[str]) -> list[Change]:
        return find_changes(old, new)

    def since(self, earlier: Snapshot) -> Diff:
        old, new = earlier.lines, self.lines
        return Diff(old, new, self.find_changes(old, new))

    def shown(self, line: str, number: int, locations: bool, constants: bool) -> str:
        """A line of the listing, whose number counts from 1, with or without its details."""
        line = line if locations else without_locations(line)
        return line if constants else without_constants(line)

    def in_whole(self, lines: list[str]) -> tuple[Snapshot, Sequence[int]]:
        """The snapshot of the whole module, and the number there of each of `lines`: all of this, or one op in it."""
        if len(lines) >= len(self.lines):
            return self, range(1, len(lines) + 1)
        part, whole = ([line.strip().removeprefix("builtin.") for line in each] for each in (lines, self.lines))
        for start, line in enumerate(whole):
            if line == part[0] and whole[start : start + len(part)] == part:
                return self, range(start + 1, start + len(part) + 1)
        raise Error("irnb cannot tell where in the module these lines are; use the full text")


class ModuleSnapshot(Snapshot):
    """A module as compressed text. Its large constants lie in a table that it shares with its successors."""

    def __init__(self, module: Module, listing: str, constants: dict[str, Attribute]) -> None:
        self._compressed = zlib.compress(listing.encode(errors="surrogatepass"), 1)
        self._constants = constants
        self._metadata = dict(module.metadata)
        ops = module.walk()
        self._locations, self._names = [op.location for op in ops], [op.name for op in ops]
        self._results = [op.results[0].name if op.results else None for op in ops]

    @classmethod
    def of(cls, module: Module) -> ModuleSnapshot:
        constants: dict[str, Attribute] = {}
        return cls(module, print_module(module, constants=constants), constants)

    def successor(self, module: Module) -> ModuleSnapshot:
        """The snapshot of what a pass left: this one again, if the pass changed nothing."""
        listing = print_module(module, constants=self._constants)
        return self if listing == self.listing else ModuleSnapshot(module, listing, self._constants)

    @property
    def listing(self) -> str:
        return zlib.decompress(self._compressed).decode(errors="surrogatepass")

    @property
    def text(self) -> str:
        return str(self.module) if self._constants or self._metadata else self.listing

    @property
    def module(self) -> Module:
        module = Module(parse_module(Source("step", self.listing), self._constants).op, dict(self._metadata))
        for op, location in zip(module.walk(), self._locations, strict=True):
            op.location = location
        return module

    @cached_property
    def sources(self) -> dict[int, Location]:
        """Where in the user's text the op on each line of the listing came from.

        Parsing would take seconds. Most ops are printed in order, so a diff pairs them with lines. It leaves over those
        that are implicit, and those of a region that is printed out of turn.
        """
        heads, ops = op_heads(self.lines), list(map(head_of, self._results, self._names))
        changes = differences(lines := list(heads.values()), ops)
        spare_lines, spare_ops = ({place for change in changes for place in change[side]} for side in (0, 1))
        paired, spare = (place for place in range(len(ops)) if place not in spare_ops), defaultdict(list)
        for place in sorted(spare_ops, reverse=True):
            spare[ops[place]].append(self._locations[place])
        found = {}
        for place, index in enumerate(heads):
            alike = spare[lines[place]] if place in spare_lines else [self._locations[next(paired)]]
            if alike and (location := alike.pop()):
                found[index + 1] = location
        return found

    def ops_from(self, source: Location) -> Counter[str]:
        """The names of the ops that came from a line of the user's text."""
        start = source.line_start
        stop = end if (end := source.source.text.find("\n", start)) >= 0 else len(source.source.text)
        pairs = zip(self._names, self._locations, strict=True)
        return Counter(name for name, at in pairs if at and start <= at.offset < stop and at.source is source.source)

    def constant(self, name: str) -> Attribute | None:
        """What `dense_resource<name>` stands for in the listing."""
        return self._constants.get(name)

    def shown(self, line: str, number: int, locations: bool, constants: bool) -> str:
        line = _NAMED_CONSTANT.sub(self._spell, line) if constants else without_constants(line)
        if locations and (at := self.sources.get(number)):
            debug = at.debug and spell_out(at.source, at.debug, 20)
            line += f" loc({debug or f'{quote(at.source.name)}:{at.line}:{at.column}'})"
        return line

    def _spell(self, named: re.Match[str]) -> str:
        if not isinstance(constant := self.constant(named[1]), Dense):
            return named[0]
        first = ", ".join(map(str, constant.array.flat[:_MOST_SPELLED]))
        return f"dense<[{first}{', …' * (constant.stored > _MOST_SPELLED)}]>"


class Excerpt(Snapshot):
    """One function of another snapshot. `module` is still all of that."""

    def __init__(self, whole: Snapshot, function: str) -> None:
        self.whole, self.function, self.language = whole, function, whole.language

    @cached_property
    def _spans(self) -> list[range]:
        return function_spans(self.whole.lines, self.function)

    def _split(self) -> list[str]:
        lines = self.whole.lines
        return [line for span in self._spans for line in lines[span.start : span.stop]]

    @property
    def listing(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)

    @property
    def text(self) -> str:
        return self.listing

    @property
    def module(self) -> Module:
        return self.whole.module

    def find_changes(self, old: list[str], new: list[str]) -> list[Change]:
        return self.whole.find_changes(old, new)

    def in_whole(self, lines: list[str]) -> tuple[Snapshot, Sequence[int]]:
        return self.whole, [index + 1 for span in self._spans for index in span]

    def shown(self, line: str, number: int, locations: bool, constants: bool) -> str:
        for span in self._spans:
            if number <= len(span):
                return self.whole.shown(line, span.start + number, locations, constants)
            number -= len(span)
        return line


class KernelSnapshot(Snapshot):
    """The numba source of each dispatch, with the loop-stage module that it was generated from."""

    language = "python"

    def __init__(self, sources: Mapping[str, str], loops: Snapshot) -> None:
        self._sources = sources
        self._loops = loops

    @property
    def listing(self) -> str:
        texts = [source.strip("\n") for source in self._sources.values()]
        return "\n\n\n".join(texts or ["# This program needs no kernels."]) + "\n"

    @property
    def text(self) -> str:
        return self.listing

    @property
    def module(self) -> Module:
        return self._loops.module
