"""Gives names to values and blocks that lack one or clash.

Names are stored on the values and never reissued, so they stay stable from pass to pass and diffs stay small.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from irnb.ir.ops import Op, Region, Value

_GROUP = "#"  # the hint for results that are named together, as `%5#0` and `%5#1`


def assign_names(op: Op) -> None:
    """Names everything inside `op`, which must not see outer values."""
    survey = _Survey()
    for region in op.regions:
        survey.visit(region)
    if not survey.nameless:
        return
    if op.name == "builtin.module":  # MLIR's parser lets a function see its module's names, though it may not use them
        survey.taken.update(name.partition("#")[0] for name in _names_inside(op))
    issuer = _Issuer(survey.taken)
    for values, hint in survey.nameless:
        name = issuer.fresh(hint)
        for i, value in enumerate(values):
            value.name = f"{name}#{i}" if hint is _GROUP else name


def _names_inside(root: Op) -> list[str]:
    ops = root.walk()
    values = [value for op in ops for region in op.regions for block in region.blocks for value in block.arguments]
    return [value.name for value in (*values, *(result for op in ops for result in op.results)) if value.name]


class _Survey:
    """One walk over a scope. It follows every pass, so a value whose name is fine takes the shortest path."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.nameless: list[tuple[Sequence[Value], str | None]] = []  # each with a hint
        self._visible: set[str] = set()

    def visit(self, region: Region) -> None:
        defined: list[str] = []
        blocks, visible = region.blocks, self._visible
        if (len(blocks) != 1 or blocks[0].name is None) and len({b.name for b in blocks} - {None}) < len(blocks):
            for i, block in enumerate(blocks):
                block.name = f"bb{i}"
        for block in blocks:
            for position, argument in enumerate(block.arguments):
                if (name := argument.name) and name not in visible and "#" not in name:
                    defined.append(name)
                    visible.add(name)
                else:
                    self.nameless.append(([argument], name if name in visible else f"arg{position}"))
            op = block.first
            while op is not None:
                if op.regions:
                    if op.definition.isolated:
                        assign_names(op)
                    else:
                        for inner in op.regions:
                            self.visit(inner)
                if results := op.results:
                    if len(results) == 1 and (name := results[0].name) and name not in visible and "#" not in name:
                        defined.append(name)
                        visible.add(name)
                    else:
                        self._visit_results(op, defined)
                op = op.next
        visible.difference_update(defined)
        self.taken.update(defined)

    def _visit_results(self, op: Op, defined: list[str]) -> None:
        results, visible = op.results, self._visible
        if len(results) == 1 and results[0].name is None:
            self.nameless.append((results, _hint(op)))
            return
        names = [value.name or "" for value in results]
        stems = [name.partition("#")[0] for name in names]
        self.taken.update(stems)
        is_group = names == [f"{stems[0]}#{i}" for i in range(len(names))]
        if is_group and stems[0] not in visible:
            defined.append(stems[0])
            visible.add(stems[0])
        elif is_group or (len(names) > 1 and (names != stems or "" in names)):
            self.nameless.append((results, _GROUP))
        else:
            for value, name in zip(results, names, strict=True):
                if name and name not in visible and "#" not in name:
                    defined.append(name)
                    visible.add(name)
                else:
                    self.nameless.append(([value], name if name in visible else _hint(op)))


def _hint(op: Op) -> str | None:
    hint = op.definition.name_hint
    return hint(op) if callable(hint) else hint


class _Issuer:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._number = max([int(name) for name in taken if name.isdecimal() and len(name) < 19], default=-1)
        self._suffixes: dict[str, int] = {}  # the next to try

    def fresh(self, hint: str | None) -> str:
        if not hint or hint is _GROUP or hint[0].isdigit():
            self._number += 1
            return str(self._number)
        name = hint
        if name in self._taken:
            stem, _, number = hint.rpartition("_")
            stem = stem if stem and number.isdecimal() else hint
            suffix = self._suffixes.get(stem, 0)
            while (name := f"{stem}_{suffix}") in self._taken:
                suffix += 1
            self._suffixes[stem] = suffix + 1
        self._taken.add(name)
        return name
