"""A structured op's operands, seen as arrays with one axis for each of its loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irnb.dialects import structured
from irnb.interp import grid
from irnb.interp.arrays import out_of_bounds, strided
from irnb.ir import AffineMap, Op, Value


def loop_shape(op: Op, maps: Sequence[AffineMap], operands: Sequence[Any]) -> list[int]:
    """The trip counts, on which the operands must agree."""
    known: dict[int, tuple[int, Value]] = {}
    for value, map, array in zip(op.operands, maps, operands, strict=True):
        for loop, size in zip(map.positions, array.shape, strict=True):
            if loop is not None and (first := known.setdefault(loop, (size, value)))[0] != size:
                sizes = f"{first[0]} in {first[1]}, {size} in {value}"
                raise op.error(f"the operands disagree on {structured.loop_name(op, loop)}: {sizes}")
    return [known[loop][0] for loop in range(len(known))]


class Access:
    """An operand under its map. `view` has size 1 on the loops that it ignores, or is None if it divides."""

    def __init__(self, op: Op, value: Value, map: AffineMap, array: Any, shape: Sequence[int]) -> None:
        self.op, self.value, self.map, self.array = op, value, map, np.asarray(array)
        self.view = self._view(shape)

    def _view(self, shape: Sequence[int]) -> np.ndarray | None:
        array, map = self.array, self.map
        if map.is_projection:
            ordered = array.transpose(sorted(range(array.ndim), key=lambda dim: map.results[dim].value))
            return ordered[(*(slice(None) if loop in map.dims else None for loop in range(len(shape))), ...)]
        strides, origin = [0] * len(shape), []
        for dim, (expr, size) in enumerate(zip(map.results, array.shape, strict=True)):
            if (linear := expr.linear()) is None:
                return None
            scales, start = linear
            for extreme in (min, max):
                reach = start + sum(extreme(scale * (shape[loop] - 1), 0) for loop, scale in scales.items())
                if not 0 <= reach < size:
                    raise out_of_bounds(self.op, reach, dim, size, self.value)
            for loop, scale in scales.items():
                strides[loop] += scale * array.strides[dim]
            origin.append(start)
        sizes = [size if loop in map.dims else 1 for loop, size in enumerate(shape)]
        return strided(array, sizes, strides, origin)

    def _position(self, box: grid.Box) -> tuple[Any, ...]:
        if self.view is None:
            return grid.in_bounds(self.op, self.value, self.array.shape, self.map.evaluate(grid.counters(box)), None)
        return (*[part if size > 1 else slice(1) for part, size in zip(box, self.view.shape, strict=True)], ...)

    def read(self, box: grid.Box) -> np.ndarray:
        return (self.array if self.view is None else self.view)[self._position(box)]

    def write(self, box: grid.Box, value: Any) -> None:
        if self.view is None:
            grid.write(self.array, self._position(box), value, None)
        else:
            self.view[self._position(box)] = value


def nested_box(rank: int, *parts: tuple[Sequence[int], grid.Box]) -> grid.Box:
    """The box over all loops, from boxes over groups of them."""
    box = [slice(0, 1)] * rank
    for loops, inner in parts:
        for loop, part in zip(loops, inner, strict=True):
            box[loop] = part
    return tuple(box)
