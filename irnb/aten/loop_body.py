"""Tensors that are described element by element, and the body of the `linalg.generic` that computes them.

They let the several steps of one torch op become one linalg op.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from irnb.aten.tensor import Tensor
from irnb.ir import AffineExpr, Block, Builder, Value

Point = tuple[AffineExpr, ...]  # a position in a tensor, in terms of the loops


class Cost(IntEnum):
    GENERATED = 0  # arithmetic on constants and indices
    READ = 1  # an element of a stored tensor, perhaps converted
    COMPUTED = 2  # stored before it is read more than once


class Deferred(NamedTuple):
    element: Callable[[Body, Point], Value]
    cost: Cost


def cost_of(x: Tensor) -> Cost:
    return x.data.cost if isinstance(x.data, Deferred) else Cost.READ


class Body:
    """A block that gains an argument for each element of a stored tensor that it reads."""

    def __init__(self, outer: Builder) -> None:
        self.block = Block()
        self.build = outer.inside(self.block)
        self.inputs: list[tuple[Value, Point]] = []
        self._elements: dict[tuple[Value | Deferred, Point], Value] = {}

    def read(self, x: Tensor, point: Point) -> Value:
        key = (x.data, point)
        if key not in self._elements:
            self._elements[key] = x.data.element(self, point) if isinstance(x.data, Deferred) else self.add_input(*key)
        return self._elements[key]

    def add_input(self, tensor: Value, point: Point) -> Value:
        name = f"in_{len(self.inputs)}" if self.inputs else "in"
        self.inputs.append((tensor, point))
        return self.block.add_argument(tensor.type.element, name)
