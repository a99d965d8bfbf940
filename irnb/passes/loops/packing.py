"""Copies a box of an operand into a dense matrix in scratch memory, transposing it in registers if it lies across."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from irnb.dialects import memref, sizes
from irnb.dialects.directives import Size
from irnb.ir import AffineExpr, AffineMap, DenseArray, MemRefType, Type, Value, byte_width
from irnb.ir.target import NEAR_CACHE_BYTES, host
from irnb.ir.types import static_product
from irnb.passes.loops.addressing import Access, Box, Index, View, dense_view
from irnb.passes.loops.emitter import Emitter
from irnb.passes.loops.vectorization import each_point

_POINTS_AHEAD = 1024
_SHORTEST_RUN = 8  # a shorter contiguous run is not worth a transpose


@dataclass
class Matrix:
    """It is addressed by the loops of the box. Only the outermost row and column loop may fall short of its tile."""

    _emitter: Emitter
    element: Type
    box: Box
    loops: tuple[Sequence[int], Sequence[int]]  # of its rows, and of its columns
    access: Access
    leading: Size

    @staticmethod
    def in_scratch(
        emitter: Emitter,
        name: str,
        element: Type,
        box: Box,
        rows: Sequence[int],
        columns: Sequence[int],
    ) -> Matrix:
        """Each row has room for whole vectors."""
        target, strides = host(), [0] * len(box)
        lanes = target.lanes(byte_width(element))
        height, width = (
            -(-math.prod(box[loop].most or 1 for loop in loops) // lanes) * lanes for loops in (rows, columns)
        )
        leading = target.padded(width, byte_width(element))
        for loops, stride in ((rows, leading), (columns, 1)):
            for loop in reversed(loops):
                strides[loop], stride = stride, stride * (box[loop].most or 1)
        view = dense_view(emitter.scratch(name, height * leading, element), box, strides)
        return Matrix(emitter, element, box, (rows, columns), Access(view, AffineMap.identity(len(box))), leading)

    @staticmethod
    def in_place(
        emitter: Emitter, element: Type, access: Access, box: Box, rows: Sequence[int], columns: Sequence[int]
    ) -> Matrix:
        """Over a box that `is_matrix`, of an access whose dims are each one loop."""
        strides = dict(zip(access.map.positions, access.view.strides, strict=True))
        view = access.view._replace(strides=[strides.get(loop, 0) for loop in range(len(box))])
        leading = _even_stride(access, box, rows) or 0
        return Matrix(emitter, element, box, (rows, columns), Access(view, AffineMap.identity(len(box))), leading)

    def load(self, point: Sequence[Index]) -> Value:
        return self._emitter.load(self.access.view, point, self.element)

    def store(self, point: Sequence[Index], value: Value) -> None:
        self._emitter.store(self.access.view, point, value)

    def within(self, box: Box) -> Matrix:
        """The part of it that a smaller box covers."""
        return replace(self, box=box)

    def as_memref(self) -> Value:
        return as_matrix(self._emitter, self.access, self.box, *self.loops, self.leading)


def is_matrix(access: Access, box: Box, rows: Sequence[int], columns: Sequence[int]) -> bool:
    """Whether a box of a tensor lies in memory with its columns side by side, and its rows evenly apart."""
    view, is_linear = access.view, all(expr.linear() for expr in access.map.results)
    if not view.base or not isinstance(view.base.type, MemRefType) or view.borders or not is_linear:
        return False
    leading = _even_stride(access, box, rows)
    return (isinstance(leading, Value) or (leading or 0) > 0) and _even_stride(access, box, columns) == 1


def as_matrix(
    emitter: Emitter, access: Access, box: Box, rows: Sequence[int], columns: Sequence[int], leading: Size | None = None
) -> Value:
    """A memref over a box that `is_matrix`."""
    leading = leading or _even_stride(access, box, rows) or 0
    shape = [sizes.product(emitter.build, (box[loop].extent for loop in loops)) for loops in (rows, columns)]
    corner = [
        sum((box[loop].start * n for loop, n in terms.items()), Index.of(start))
        for terms, start in map(_linear, access.map.results)
    ]
    return window(emitter, access.view, shape, leading, emitter.address(access.view, corner))


def _linear(expr: AffineExpr) -> tuple[dict[int, int], int]:
    linear = expr.linear()
    assert linear is not None
    return linear


def window(emitter: Emitter, view: View, shape: Sequence[Size], leading: Size, start: Index) -> Value:
    assert view.base is not None
    return memref.reinterpret(emitter.build, view.base, shape, [leading, 1], emitter.size(start))


def _even_stride(access: Access, box: Box, loops: Sequence[int]) -> Size | None:
    """How far apart an access finds the points of some loops, if that is the same all the way through them."""
    moving = [loop for loop in loops if box[loop].extent != 1] or loops[-1:]
    for outer, inner in pairwise(moving):
        step, extent = access.stride(inner), box[inner].extent
        if step is None or not isinstance(extent, int) or access.stride(outer) != step * extent:
            return None
    dims = [dim for dim, expr in enumerate(access.map.results) if moving[-1] in expr.dims()]
    is_one_dim = len(dims) == 1 and access.map.positions[dims[0]] == moving[-1]
    return access.view.strides[dims[0]] if is_one_dim else access.stride(moving[-1])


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
    read: Callable[[list[Index], Access], Value],
    converts: bool = False,
) -> Matrix:
    """`read` gives the element of an access at a point: as it lies in memory, unless it `converts`."""
    is_across = contiguous_loop(source, box, [*columns, *rows]) in rows
    if is_across and not converts and is_matrix(source, box, columns, rows):
        block = Matrix.in_scratch(emitter, name, element, box, rows, columns)
        transpose(emitter, as_matrix(emitter, source, box, columns, rows), block.as_memref())
        return block
    layout = (columns, rows) if is_across else (rows, columns)
    block = Matrix.in_scratch(emitter, f"{name}_across" if is_across else name, element, box, *layout)
    loops = [loop for loop in (*layout[0], *layout[1]) if box[loop].extent != 1]
    size = static_product(sizes.as_shape(source.view.sizes))
    if len(loops) > 1 and (size is None or size * byte_width(element) >= NEAR_CACHE_BYTES):
        # Runs are too short for the CPU's own prefetcher, so loads fetch some steps of the outermost loop ahead.
        steps = -(-_POINTS_AHEAD // math.prod(box[loop].most or 1 for loop in loops[1:]))
        source = source._replace(view=source.view._replace(ahead=(source.stride(loops[0]) or 0) * steps))
    with each_point(emitter, box, [*layout[0], *layout[1]], [source, block.access]) as point:
        block.store(point, read(point, source))
    return transposed(emitter, name, block) if is_across else block


def transposed(emitter: Emitter, name: str, matrix: Matrix) -> Matrix:
    turned = Matrix.in_scratch(emitter, name, matrix.element, matrix.box, *matrix.loops[::-1])
    transpose(emitter, matrix.as_memref(), turned.as_memref())
    return turned


def matmul(emitter: Emitter, left: Value, right: Value, result: Value, is_new: bool) -> None:
    """The two ops that make a new result become one call, which never reads it."""
    if is_new:
        emitter.build.op("linalg.fill", [[emitter.constant(0, result.type.element)], [result]])
    emitter.build.op("linalg.matmul", [[left, right], [result]])


def transpose(emitter: Emitter, source: Value, target: Value) -> None:
    emitter.build.op("linalg.transpose", [[source], [target]], permutation=DenseArray([1, 0]))
