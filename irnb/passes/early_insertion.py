"""Fills a result piece by piece, as the pieces come, where the IR gathers them all at the end: each layer's keys, say.

A result has its memory throughout a call anyway, and a piece's memory can then be used again.
"""

from __future__ import annotations

from collections import Counter

from irnb.dialects.func import FUNCTIONS
from irnb.ir import Block, Builder, Op, Value
from irnb.passes.host import VIEWS, readers
from irnb.rewrite import register_pass


@register_pass("irnb-insert-into-results-early")
def insert_into_results_early(root: Op) -> Counter[str]:
    """Moves each insertion into a result up to the last other use of its piece."""
    fired = Counter[str]()
    functions = [root] if root.name in FUNCTIONS else [op for op in root.body.ops if op.name in FUNCTIONS]
    for block in (op.body for op in functions if len(op.regions[0].blocks) == 1):
        if chains := list(filter(None, map(_insertions, dict.fromkeys(block.terminator.operands)))):
            position = {op: i for i, op in enumerate(block.ops)}
            fired["moved"] += sum(_move_up(block, chain, position) for chain in chains)
    return +fired


def _views_of(value: Value) -> list[Op]:
    """The static reshapes that lead to a value, first to last."""
    views: list[Op] = []
    while (op := value.defined_by(*VIEWS)) and len(op.operands) == 1:
        views.insert(0, op)
        value = op.source
    return views


def _insertions(value: Value) -> list[Op]:
    """Those that make a value out of an empty tensor, first to last, if they are static and nothing else sees them."""
    chain, value = list[Op](), views[0].source if (views := _views_of(value)) else value
    while (op := value.defined_by("tensor.insert_slice")) and len(op.operands) == 2 and len(value.uses) == 1:
        chain.append(op)
        value = op.dest
    return chain[::-1] if value.defined_by("tensor.empty") and value.type.size else []


def _move_up(block: Block, chain: list[Op], position: dict[Op, int]) -> int:
    """An op that moves takes the position of the one that it follows. Gives how many insertions moved."""
    count, previous = 0, None
    for insertion in chain:
        views = _views_of(insertion.source)
        piece = views[0].source if views else insertion.source
        others = [op.ancestor_in(block) for op in readers(piece) if op is not insertion]
        anchor = max(filter(None, [previous, piece.op, *others]), key=position.__getitem__, default=None)
        previous = insertion
        if (
            anchor is None
            or piece.defined_by("tensor.insert_slice")
            or position[anchor] + len(views) + 1 >= position[insertion]
        ):
            continue
        insertion.detach()  # first, as it follows the anchor already if all between them have moved
        build = Builder.after(anchor)
        if insertion is chain[0]:
            insertion.set_groups(dest=[build.op("tensor.empty", [[]], [insertion.type]).result])
        for view in views:
            piece = build.insert(view.clone({view.source: piece})).result
        insertion.set_groups(source=[piece])
        build.insert(insertion)
        position.update(dict.fromkeys([*build.created, insertion], position[anchor]))
        count += 1
    return count
