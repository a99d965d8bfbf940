"""Reads MLIR's textual pass pipelines."""

from __future__ import annotations

import difflib
import re
from typing import Any

from irnb.ir import Source
from irnb.ir.definitions import lookup
from irnb.rewrite.passes import PASSES, PIPELINES, Pass, ScheduledPass
from irnb.syntax.scanner import STRING, Scanner, token

_NAME = token(r"([\w.-]+)")
_VALUE = token(rf"({STRING}|'[^']*'|[^\s{{}}]*)")


def parse_pipeline(text: str, anchors: tuple[str, ...] = ()) -> list[ScheduledPass]:
    """pipeline ::= (op-name `(` pipeline `)` | pass-name (`{` (key (`=` value)?)* `}`)?),*"""
    scanner = Scanner(Source("pipeline", text))
    scheduled = _sequence(scanner, anchors)
    if scanner.position < len(text):
        raise scanner.expected("',' and another pass")
    return scheduled


def _sequence(scanner: Scanner, anchors: tuple[str, ...]) -> list[ScheduledPass]:
    if scanner.peek(")") or scanner.position == len(scanner.text):
        return []
    return [scheduled for item in scanner.separated(lambda: _item(scanner, anchors)) for scheduled in item]


def _item(scanner: Scanner, anchors: tuple[str, ...]) -> list[ScheduledPass]:
    start, name = scanner.position, scanner.require(_NAME, "a pass")
    if scanner.accept("("):
        definition = lookup(name)
        if not definition.isolated and name != "any":
            raise scanner.error(f"passes cannot be nested under '{name}'; try builtin.module or func.func", start)
        is_root = not anchors and (name == "any" or definition.name == "builtin.module")
        inner = _sequence(scanner, anchors if is_root else (*anchors, definition.name or name))
        scanner.expect(")")
        return inner
    if name in PIPELINES:
        return parse_pipeline(PIPELINES[name], anchors)
    if name not in PASSES:
        close = difflib.get_close_matches(name, [*PASSES, *PIPELINES], 1)
        advice = f"did you mean '{close[0]}'?" if close else f"irnb has: {', '.join(sorted(PASSES))}"
        raise scanner.error(f"there is no pass '{name}'; {advice}", start)
    if PASSES[name].whole_module and anchors[-1:] not in ((), ("builtin.module",)):
        raise scanner.error(f"'{name}' works on a whole module, so it cannot be nested under {anchors[-1]}", start)
    return [ScheduledPass(PASSES[name], _options(scanner, PASSES[name]), anchors)]


def _options(scanner: Scanner, definition: Pass) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if not scanner.accept("{"):
        return options
    while not scanner.accept("}"):
        start, key = scanner.position, scanner.require(_NAME, "an option or '}'").replace("-", "_")
        if key not in definition.defaults:
            known = ", ".join(name.replace("_", "-") for name in definition.defaults) or "none"
            raise scanner.error(f"'{definition.name}' has no such option; it has: {known}", start)
        text = "true"
        if scanner.peek("="):
            scanner.position += 1  # a space here means that the value is empty
            text = scanner.balanced()[1:-1] if scanner.peek("{") else scanner.require(_VALUE, "a value").strip("'\"")
        kind = type(definition.defaults[key])
        if not re.fullmatch({bool: "true|false|1|0", int: "-?[0-9]{1,18}"}.get(kind, ".*"), text, re.DOTALL):
            raise scanner.error(f"this option takes {'an integer' if kind is int else 'true or false'}", start)
        options[key] = text in ("true", "1") if kind is bool else kind(text)
    return options
