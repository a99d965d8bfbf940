"""Common subexpression elimination."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from irnb.ir import Block, Op
from irnb.ir.structure import structure_of
from irnb.rewrite import register_pass


@register_pass("cse", only_erases=True)
def cse(root: Op) -> Counter[str]:
    """Keeps one of each pure op or assertion that is repeated with the same operands."""
    fired: Counter[str] = Counter()
    _Eliminator(fired).visit(root)
    return fired


class _Eliminator:
    """Works on the regions of one op, which see no op outside it.

    Most ops differ from all others in their name or operands, so structures are compared only where those agree.
    """

    def __init__(self, fired: Counter[str]) -> None:
        self._fired = fired
        self._open: set[Block | None] = set()  # the blocks around the current op, whose ops so far it can use
        self._by_operands: dict[Hashable, Op | None] = {}  # None once there is a second
        self._by_structure: dict[Hashable, Op] = {}

    def visit(self, owner: Op) -> None:
        for region in owner.regions:
            for block in region.blocks:
                self._open.add(block)
                for op in block.ops:
                    if op.regions:
                        (_Eliminator(self._fired) if op.definition.isolated or op.is_opaque else self).visit(op)
                    if (op.definition.pure or op.name == "cf.assert") and (first := self._first_like(op)) is not op:
                        op.replace(first.results)
                        self._fired[op.name] += 1
                self._open.remove(block)

    def _first_like(self, op: Op) -> Op:
        key = (op.name, frozenset(op.operands) if op.definition.commutative else op.operands)
        if (rival := self._by_operands.setdefault(key, op)) is op:
            return op
        if rival is not None:
            self._by_operands[key] = None
            self._enter(rival)
        return self._enter(op)

    def _enter(self, op: Op) -> Op:
        if op.name != "cf.assert" and not op.is_pure:
            return op
        key = op.operands if op.name == "cf.assert" else structure_of(op)
        if (first := self._by_structure.setdefault(key, op)).block in self._open:
            return first
        self._by_structure[key] = op
        return op
