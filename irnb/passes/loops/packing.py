"""Copies a box of an operand into a dense matrix in scratch memory, transposing it in registers if it lies across."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from irnb.dialects import memref, sizes
from irnb.ir import AffineMap, DenseArray, Type, Value, byte_width
from irnb.ir.target import host
from irnb.passes.loops.addressing import Access, Box, Index, dense_view
from irnb.passes.loops.emitter import Emitter
from irnb.passes.loops.vectorization import each_point

_SHORTEST_RUN = 8  # a shorter contiguous run is not worth a transpose


class Matrix:
    """It is addressed by the loops of the box. Only the outermost row and column loop may fall short of its tile."""

    def __init__(
        self, emitter: Emitter, name: str, element: Type, box: Box, rows: Sequence[int], columns: Sequence[int]
    ) -> None:
        target, strides = host(), [0] * len(box)
        lanes = target.lanes(byte_width(element))
        height, width = (
            -(-math.prod(box[loop].most or 1 for loop in loops) // lanes) * lanes for loops in (rows, columns)
        )
        self._leading = target.padded(width, byte_width(element))
        for loops, stride in ((rows, self._leading), (columns, 1)):
            for loop in reversed(loops):
                strides[loop], stride = stride, stride * (box[loop].most or 1)
        self._emitter = emitter
        self._buffer = emitter.scratch(name, height * self._leading, element)
        self._shape = [sizes.product(emitter.build, (box[loop].extent for loop in loops)) for loops in (rows, columns)]
        self.access = Access(dense_view(self._buffer, box, strides), AffineMap.identity(len(box)))

    def load(self, point: Sequence[Index]) -> Value:
        return self._emitter.load(self.access.view, point, self._buffer.type.element)

    def store(self, point: Sequence[Index], value: Value) -> None:
        self._emitter.store(self.access.view, point, value)

    def as_memref(self) -> Value:
        return memref.reinterpret(self._emitter.build, self._buffer, self._shape, [self._leading, 1])


def contiguous_loop(access: Access, box: Box, loops: Sequence[int]) -> int | None:
    """The first of the loops along which an access has long runs of neighbouring elements."""
    return next(
        (loop for loop in loops if access.stride(loop) == 1 and (box[loop].most or _SHORTEST_RUN) >= _SHORTEST_RUN),
        None,
    )


def pack(
    emitter: Emitter,
    name: str,
    element: Type,
    box: Box,
    rows: Sequence[int],
    columns: Sequence[int],
    source: Access,
    read: Callable[[list[Index]], Value],
) -> Matrix:
    """`read` gives the element at a point, which it takes from `source`."""
    is_across = contiguous_loop(source, box, [*columns, *rows]) in rows
    layout = (columns, rows) if is_across else (rows, columns)
    copy = Matrix(emitter, f"{name}_across" if is_across else name, element, box, *layout)
    with each_point(emitter, box, [*layout[0], *layout[1]], [source, copy.access]) as point:
        copy.store(point, read(point))
    if not is_across:
        return copy
    turned = Matrix(emitter, name, element, box, rows, columns)
    emitter.build.op("linalg.transpose", [[copy.as_memref()], [turned.as_memref()]], permutation=DenseArray([1, 0]))
    return turned
