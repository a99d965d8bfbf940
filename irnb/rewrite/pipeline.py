"""Reads MLIR's textual pass pipelines."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from irnb.ir import Error, Location, Source
from irnb.ir.definitions import lookup
from irnb.rewrite.passes import PASSES, PIPELINES, Pass, ScheduledPass
from irnb.syntax.scanner import STRING, Scanner, token

MAX_NESTING = 50

_NAME = token(r"([\w.:-]+)")
_VALUE_PIECE = re.compile(rf"""{STRING}|'[^']*+'|[^\s(){{}}\[\]"']++|.""", re.DOTALL)
_OLD_ANCHORS = {"module": "builtin.module", "func": "func.func", "builtin.func": "func.func"}


class Option(NamedTuple):
    key: str
    value: str
    location: Location


class Entry(NamedTuple):
    """A pass as a pipeline names it. `anchors` are the ops that it is nested under, inside the module."""

    name: str
    options: tuple[Option, ...]
    anchors: tuple[str, ...]
    location: Location
    anchor_locations: tuple[Location, ...] = ()


def read_pipeline(text: str, anchors: tuple[str, ...] = ()) -> list[Entry]:
    """pipeline ::= (op-name `(` pipeline `)` | pass-name (`{` (key (`=` value)?)* `}`)?),*"""
    scanner = Scanner(Source("pipeline", text))
    entries = list(_sequence(scanner, anchors, (), 0))
    if scanner.position < len(text):
        raise scanner.expected("',' and another pass")
    return entries


def _sequence(scanner: Scanner, anchors: tuple[str, ...], places: tuple[Location, ...], depth: int) -> Iterator[Entry]:
    if depth > MAX_NESTING:
        raise scanner.error(f"a pipeline may be nested at most {MAX_NESTING} deep")
    more = not scanner.peek(")") and scanner.position < len(scanner.text)
    while more:
        location, name = Location(scanner.source, scanner.position), scanner.require(_NAME, "a pass")
        if scanner.accept("("):
            name = _OLD_ANCHORS.get(name, name)
            if not anchors and name in ("any", "builtin.module") and (depth == 0 or name != "any"):
                yield from _sequence(scanner, anchors, places, depth + 1)  # the module itself, however often named
            else:
                yield from _sequence(scanner, (*anchors, name), (*places, location), depth + 1)
            scanner.expect(")")
        else:
            yield Entry(name, tuple(_options(scanner)), anchors, location, places)
        more = scanner.accept(",")


def _options(scanner: Scanner) -> Iterator[Option]:
    if not scanner.accept("{"):
        return
    while not scanner.accept("}"):
        location, key = Location(scanner.source, scanner.position), scanner.require(_NAME, "an option or '}'")
        yield Option(key, _value(scanner) if scanner.peek("=") else "true", location)


def _value(scanner: Scanner) -> str:
    """From the `=` to a space or `}` outside brackets and quotes. It may be empty, or a pipeline."""
    start = stop = scanner.position + 1
    depth = 0
    for piece in _VALUE_PIECE.finditer(scanner.text, start):
        if depth <= 0 and (piece[0] == "}" or piece[0].isspace()):
            break
        depth += (piece[0] in ("(", "{", "[")) - (piece[0] in (")", "}", "]"))
        stop = piece.end()
    scanner.move_to(stop)
    value = scanner.text[start:stop]
    return value[1:-1] if value[:1] + value[-1:] in ("{}", "''", '""') else value


def parse_pipeline(text: str, anchors: tuple[str, ...] = ()) -> list[ScheduledPass]:
    """irnb's passes for a pipeline. It is an error to name one that irnb does not have."""
    return [scheduled for entry in read_pipeline(text, anchors) for scheduled in resolve(entry)]


def resolve(entry: Entry) -> list[ScheduledPass]:
    name, anchors = entry.name, entry.anchors
    for anchor, location in zip(reversed(anchors), reversed(entry.anchor_locations), strict=False):
        if not lookup(anchor).isolated and anchor != "any":
            raise Error(f"passes cannot be nested under '{anchor}'; try builtin.module or func.func", location)
    if name in PIPELINES:
        return parse_pipeline(PIPELINES[name], anchors)
    if name not in PASSES:
        close = difflib.get_close_matches(name, [*PASSES, *PIPELINES], 1)
        advice = f"did you mean '{close[0]}'?" if close else f"irnb has: {', '.join(sorted(PASSES))}"
        raise Error(f"there is no pass '{name}'; {advice}", entry.location)
    if PASSES[name].whole_module and anchors[-1:] not in ((), ("builtin.module",)):
        raise Error(f"'{name}' works on a whole module, so it cannot be nested under {anchors[-1]}", entry.location)
    return [ScheduledPass(PASSES[name], dict(_setting(option, PASSES[name]) for option in entry.options), anchors)]


def _setting(option: Option, definition: Pass) -> tuple[str, Any]:
    key, text = option.key.replace("-", "_"), option.value
    if key not in definition.defaults:
        known = ", ".join(name.replace("_", "-") for name in definition.defaults) or "none"
        raise Error(f"'{definition.name}' has no such option; it has: {known}", option.location)
    kind = type(definition.defaults[key])
    if not re.fullmatch({bool: "true|false|1|0", int: "-?[0-9]{1,18}"}.get(kind, ".*"), text, re.DOTALL):
        raise Error(f"this option takes {'an integer' if kind is int else 'true or false'}", option.location)
    return key, text in ("true", "1") if kind is bool else kind(text)
