"""Keys by which ops that compute the same are found, and what is remembered under them."""

from __future__ import annotations

from collections.abc import Container, Hashable
from functools import lru_cache
from typing import Any

from irnb.ir.ops import Block, Op, Region, Value


def structure_of(
    op: Op,
    numbers: dict[Value, Hashable] | None = None,
    ignored: tuple[str, ...] = (),
    skipped: Container[Op] = (),
) -> Hashable:
    """A key that two ops share if they are the same but for names, locations, `ignored` attributes and `skipped` ops.

    Values from outside stand for themselves, unless `numbers` has something in their place.
    """
    parts: list[Hashable] = []
    _describe(op, {} if numbers is None else numbers, ignored, skipped, parts)
    return tuple(parts)


def _describe(
    op: Op, numbers: dict[Value, Hashable], ignored: tuple[str, ...], skipped: Container[Op], parts: list[Hashable]
) -> None:
    """Adds to one flat list, in which `Block` marks the start of one, and `Region` and `Op` the end of one."""
    operands, attributes = tuple(map(numbers.get, op.operands, op.operands)), op.attributes
    parts += op.name, frozenset(operands) if op.definition.commutative else operands, op.successors
    if ignored and not attributes.keys().isdisjoint(ignored):
        attributes = {name: value for name, value in attributes.items() if name not in ignored}
    if attributes:
        parts.append(frozenset(attributes.items()))
    for result in op.results:
        numbers[result] = len(numbers)
        parts.append(result.type)
    for region in op.regions:
        for block in region.blocks:
            parts.append(Block)
            for argument in block.arguments:
                numbers[argument] = len(numbers)
                parts.append(argument.type)
            inner = block.first
            while inner is not None:
                if inner not in skipped:
                    _describe(inner, numbers, ignored, skipped, parts)
                inner = inner.next
        parts.append(Region)
    if op.regions:
        parts.append(Op)


@lru_cache(1024)
def remembered(*key: Hashable) -> list[Any]:
    """A place for what was made of a kernel, so that an edit to a program redoes only the kernels that it changed.

    It is empty at first. What goes in it must keep no user's text alive.
    """
    return []
