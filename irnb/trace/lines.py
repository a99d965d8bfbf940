"""What the lines of printed IR tell without being parsed. It serves any compiler's text, whole or cut short."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_OP = r'(?:%[^=\n]*+= )?"?([a-z_]\w*+\.[\w.$]++|(?:module|return|call|func)\b)'
_LINE_OP, _EVERY_OP = re.compile(rf" *+{_OP}"), re.compile(rf"\n *+{_OP}")
_HEAD = re.compile(r' *+(?:%([\w$.-]++)[^=]*+= )?"?([A-Za-z_][\w.$]*+)')
_SHORT_NAMES = {"module": "builtin.module", "return": "func.return", "call": "func.call", "func": "func.func"}
_FUNCTION = re.compile(
    r' *+(?:(?:\w++\.)?func (?:\w++ )?@(?:([\w$.-]++)|"((?:[^"\\]|\\.)*+)")'
    r'|"\w++\.func".*?\bsym_name = "((?:[^"\\]|\\.)*+)"|def (\w++))'
)
_STRING = r'"(?:[^"\\]|\\.)*+"'
_LOCATION_PIECE = re.compile(rf"{_STRING}| loc\(|[()]")
_LARGE_CONSTANT = re.compile(rf"(?:dense<(?=[^>]{{160}})[^>]*+>?|({_STRING}))")


def op_name(line: str) -> str | None:
    found = _LINE_OP.match(line)
    return _SHORT_NAMES.get(found[1], found[1]) if found else None


def op_heads(lines: Sequence[str]) -> dict[int, tuple[str, str]]:
    """The first result and the name of each op, by its line's index. An op's second line may be among them."""
    heads = ((index, _HEAD.match(line)) for index, line in enumerate(lines))
    return {index: head_of(head[1], head[2]) for index, head in heads if head}


def head_of(result: str | None, name: str) -> tuple[str, str]:
    """Without what the printer may leave out."""
    return (result or "").partition("#")[0], name.removeprefix("builtin.").removeprefix("func.")


def dialect_counts(text: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, count in Counter(_EVERY_OP.findall(f"\n{text}")).items():
        counts[_SHORT_NAMES.get(name, name).partition(".")[0]] += count
    return counts


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _is_label(line: str) -> bool:
    return line.startswith("^", _indent(line))


def _end_of_op(lines: Sequence[str], start: int) -> int:
    """Just past the last line of the op that begins at `start`."""
    indent = _indent(lines[start])
    inside = (" " * (indent + 1), " " * indent + "^", " " * indent + "}")
    stop = start + 1
    while stop < len(lines) and (lines[stop].startswith(inside) or not lines[stop]):
        stop += 1
    return stop


def function_starts(lines: Sequence[str]) -> dict[str, list[int]]:
    """Where each function begins. Several modules may have one of the same name."""
    starts: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        if ("func" in line or line.startswith("def")) and (found := _FUNCTION.match(line)):
            starts.setdefault(found[found.lastindex or 0], []).append(number)
    return starts


def function_spans(lines: Sequence[str], name: str) -> list[range]:
    return [range(start, _end_of_op(lines, start)) for start in function_starts(lines).get(name, ())]


def _locations(line: str) -> list[slice]:
    found, start, depth = [], 0, 0
    for piece in _LOCATION_PIECE.finditer(line) if " loc(" in line else ():
        if not depth and piece[0] == " loc(":
            start, depth = piece.start(), 1
        elif depth and not piece[0].startswith('"'):
            depth += -1 if piece[0] == ")" else 1
            found += [] if depth else [slice(start, piece.end())]
    return found


def location_in(line: str) -> str | None:
    """The `loc(...)` of the op on a line."""
    return next((line[span].strip() for span in reversed(_locations(line))), None)


def without_locations(line: str) -> str:
    edges = [0, *(edge for span in _locations(line) for edge in (span.start, span.stop)), len(line)]
    return "".join(line[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))


def without_constants(line: str) -> str:
    return _LARGE_CONSTANT.sub(lambda found: found[1] or "dense<…>", line) if "dense<" in line else line


class DefUse(NamedTuple):
    """Indices of lines. A fragment may lack the definition."""

    definition: int | None
    uses: list[int]


def def_use(lines: Sequence[str], number: int, name: str) -> DefUse:
    """Follows the value `name`, such as `%3`, from a line that mentions it. Indentation tells the scopes."""
    mention = re.compile(re.escape(name.partition("#")[0]) + r"(?![\w$.-])")
    definition, stop = _definition(lines, number, mention.pattern)
    candidates = range(0 if definition is None else definition + 1, stop)
    if "#" in name:
        mention = re.compile(re.escape(name) + r"(?![0-9])")
    return DefUse(definition, [n for n in candidates if mention.search(lines[n])])


def _definition(lines: Sequence[str], number: int, name: str) -> tuple[int | None, int]:
    """The line that defines a value, and the end of the value's scope."""
    result = re.compile(rf" *+(?=%)[^=]*?{name}[^=]*+= ")
    argument = re.compile(rf"{name}(?:: | = |(?:, %[\w$.-]++)*+\) (?:in|=) )")
    depth = _indent(lines[number])
    for at in range(number, -1, -1):
        line = lines[at]
        indent = _indent(line)
        if not line or indent > depth:
            continue
        if indent == depth and result.match(line):
            ends = (n for n in range(at, len(lines)) if _indent(lines[n]) < indent and not _is_label(lines[n]))
            return at, next(ends, len(lines))
        if (indent < depth or at == number) and argument.search(line):
            return at, _end_of_op(lines, at)
        if not _is_label(line):
            depth = indent
    return None, len(lines)
