"""Gives names to values and blocks that lack one or clash.

Names are stored on the values and never reissued, so they stay stable from pass to pass and diffs stay small.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import count

from irnb.ir import Op, Region, Value


def assign_names(op: Op) -> None:
    """Names everything inside `op`, which must not see outer values."""
    namer = _Namer(op)
    for region in op.regions:
        namer.name_region(region)


class _Namer:
    def __init__(self, scope: Op) -> None:
        self._scope = scope
        self._visible: set[str] = set()
        self._suffixes: dict[str, count[int]] = defaultdict(count)

    @cached_property
    def _taken(self) -> set[str]:
        """Every name in the scope. Most printing needs no new name, and so never asks."""
        taken: set[str] = set()
        pending, is_module = [self._scope], self._scope.name == "builtin.module"
        while pending:
            for block in (block for region in pending.pop().regions for block in region.blocks):
                taken.update([value.name for value in block.arguments if value.name])
                ops = block.ops
                taken.update([value.name.partition("#")[0] for op in ops for value in op.results if value.name])
                # MLIR's parser lets a function see its module's names, though it may not use them.
                pending += [op for op in ops if op.regions and (is_module or not op.definition.isolated)]
        return taken

    @cached_property
    def _numbers(self) -> count[int]:
        return count(max((int(name) + 1 for name in self._taken if name.isdecimal() and len(name) < 19), default=0))

    def _fresh(self, hint: str | None) -> str:
        if not hint or hint[0].isdigit():
            return str(next(self._numbers))
        stem, _, number = hint.rpartition("_")
        stem = stem if stem and number.isdecimal() else hint
        name = hint
        while name in self._taken:
            name = f"{stem}_{next(self._suffixes[stem])}"
        self._taken.add(name)
        return name

    def _name(self, values: Sequence[Value], op: Op | None, defined: list[str], start: int = 0) -> None:
        group = (values[0].name or "").partition("#")[0]
        is_group = op is not None and all(value.name == f"{group}#{i}" for i, value in enumerate(values))
        if is_group or (op and len(values) > 1 and any(not value.name or "#" in value.name for value in values)):
            if not is_group or group in self._visible:
                group = self._fresh(None)
            for i, value in enumerate(values):
                value.name = f"{group}#{i}"
            defined.append(group)
            self._visible.add(group)
            return
        for position, value in enumerate(values[start:], start):
            if not value.name or "#" in value.name:
                hint = op.definition.name_hint if op else f"arg{position}"
                value.name = self._fresh(hint(op) if op and callable(hint) else hint)  # type: ignore[arg-type]
            elif value.name in self._visible:
                value.name = self._fresh(value.name)
            defined.append(value.name)
            self._visible.add(value.name)

    def name_region(self, region: Region) -> None:
        defined: list[str] = []
        blocks, visible = region.blocks, self._visible
        if (len(blocks) != 1 or blocks[0].name is None) and len({b.name for b in blocks} - {None}) < len(blocks):
            for i, block in enumerate(blocks):
                block.name = f"bb{i}"
        for block in blocks:
            for position, argument in enumerate(block.arguments):
                if not (name := argument.name) or name in visible or "#" in name:
                    self._name(block.arguments, None, defined, position)
                    break
                defined.append(name)
                visible.add(name)
            op = block.first
            while op is not None:
                if op.regions:
                    if op.definition.isolated:
                        assign_names(op)
                    else:
                        for inner in op.regions:
                            self.name_region(inner)
                if results := op.results:
                    name = results[0].name
                    if name and len(results) == 1 and name not in visible and "#" not in name:
                        defined.append(name)
                        visible.add(name)
                    else:
                        self._name(results, op, defined)
                op = op.next
        visible.difference_update(defined)
