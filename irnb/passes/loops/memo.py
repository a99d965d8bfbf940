"""Remembers what kernels were lowered to, so that an edit to a program lowers only the kernels that it changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from irnb.dialects.func import TASK_COST
from irnb.ir import Op, Value
from irnb.ir.structure import remembered, structure_of
from irnb.ir.target import host


class _Given(str):
    """A name that the kernel came with, as opposed to an equal one that lowering chose."""


def lower_once(function: Op, lower: Callable[[Op], None]) -> None:
    """Has the effect of `lower(function)`, which must go by the kernel's structure and the host alone."""
    ops = function.walk()
    if any(op.definition.constant and op.result.dense and not op.result.dense.is_splat for op in ops):
        lower(function)
        return
    labels = [*(op.location for op in ops), *(value.name for op in ops for value in _defined(op))]
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels), 1)}  # 0 would pass for no location
    structure = structure_of(function, ignored=("sym_name",))
    # Its names and locations are numbers.
    if known := remembered(repr(host()), structure, *map(numbers.get, labels)):
        _refill(function, known[0], dict(enumerate(numbers, 1)))
        return
    for value in (value for op in ops for value in _defined(op) if value.name):
        value.name = _Given(value.name)
    lower(function)
    _relabel(copy := function.clone(), numbers)
    known.append(copy)


def _defined(op: Op) -> Iterator[Value]:
    yield from op.results
    for region in op.regions:
        for block in region.blocks:
            yield from block.arguments


def _relabel(root: Op, labels: Mapping[Any, Any]) -> None:
    for op in root.walk():
        op.location = labels.get(op.location)
        for value in _defined(op) if op.regions else op.results:
            value.name = labels[value.name] if isinstance(value.name, _Given | int) else value.name
            value.location = None


def _refill(function: Op, known: Op, labels: Mapping[int, Any]) -> None:
    body = function.body
    for op in reversed(body.ops):
        op.erase()
    mapping = dict(zip(known.body.arguments, body.arguments, strict=True))
    for op in known.body.ops:
        _relabel(body.insert(op.clone(mapping)), labels)
    function.attributes[TASK_COST] = known.attributes[TASK_COST]
