"""Matrix products and convolutions: packs blocks of both operands and hands them to the register-tiled matmul.

Any contraction is a matrix product once its loops are sorted into rows, columns and depth. Packing gathers a block
through the operand's own indexing map, so a convolution's windows exist only one block at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from irnb.dialects import memref, sizes, structured
from irnb.dialects.directives import Size
from irnb.ir import AffineMap, DenseArray, FloatType, Op, Value, byte_width
from irnb.ir.target import host
from irnb.ir.types import static_product
from irnb.passes.loops.addressing import Access, Box, Index, View, choose_tile
from irnb.passes.loops.bodies import Bodies, Point
from irnb.passes.loops.vectorization import each_point

_ELEMENTS = ("f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64")
# Below these sizes packing costs more than it saves, and the plain reduction reads each operand in place.
_FEWEST_ROWS, _FEWEST_COLUMNS, _LEAST_DEPTH = 6, 8, 4
_BLOCKS_PER_SUM = 64  # a longer float sum is added up in two levels
_WORTH_A_THREAD = 1 << 20  # in multiply-adds


@dataclass
class PackedContraction:
    """The loops of a contraction by role. Rows index `left`, columns `right`, and both are operand numbers."""

    op: Op
    left: int
    right: int
    rows: list[int]
    columns: list[int]
    depth: list[int]

    @staticmethod
    def of(op: Op) -> PackedContraction | None:
        """None unless the op is a contraction that packing pays for."""
        if not structured.as_contraction(op) or op.type.element.text not in _ELEMENTS:
            return None
        *maps, output = structured.indexing_maps(op)
        loops, shape = [loop for loop in output.positions if loop is not None], structured.loop_shape(op)
        own = [[loop for loop in loops if loop in mine.dims - other.dims] for mine, other in (maps, maps[::-1])]
        right = int(bool(loops) and loops[-1] in own[1])  # lanes run along the output's rows in memory
        packed = PackedContraction(op, 1 - right, right, own[1 - right], own[right], structured.reduction_loops(op))
        least = {_FEWEST_ROWS: packed.rows, _FEWEST_COLUMNS: packed.columns, _LEAST_DEPTH: packed.depth}
        counts = {limit: static_product([shape[loop] for loop in group]) for limit, group in least.items()}
        return packed if all(count is None or count >= limit for limit, count in counts.items()) else None

    def _tile(self, loops: Sequence[int], budget: int, multiple: int = 1) -> dict[int, int]:
        shape = structured.loop_shape(self.op)
        tile = choose_tile([shape[loop] for loop in loops], budget, [1] * (len(loops) - 1) + [multiple])
        return dict(zip(loops, tile, strict=True))

    def task_tile(self) -> dict[int, int]:
        """The largest blocks that give each thread as many tasks, or so many that it hardly matters."""
        target, shape = host(), structured.loop_shape(self.op)
        shrink = max(byte_width(self.op.type) // 4, 1)
        rows, columns = target.block_m // shrink, target.block_n // shrink
        work = static_product(shape)
        while True:
            tile = self._tile(self.rows, rows, 2) | self._tile(self.columns, columns, target.lanes(4))
            tasks = math.prod(
                -(-(size or 1) // tile.get(loop, 1)) for loop, size in enumerate(shape) if loop not in self.depth
            )
            is_even = tasks % target.threads == 0 or tasks >= 6 * target.threads
            if (
                is_even
                or (work is not None and work < _WORTH_A_THREAD * tasks)
                or max(rows, columns) <= (64 if work else 256)
            ):
                return tile
            rows, columns = (rows, columns * 3 // 4) if columns >= rows else (rows * 3 // 4, columns)

    def emit(self, bodies: Bodies, box: Box) -> View:
        """Computes one task's block of the result, and gives the scratch tile that holds it."""
        op, emitter, target = self.op, bodies.emitter, host()
        emitter.build.location = op.location
        parallel = [*self.rows, *self.columns]
        total = self._block(bodies, "c", box, self.rows, self.columns)
        with each_point(emitter, box, parallel, [total.access, bodies.accesses(op)[2]]) as point:
            total.store(point, bodies.read(op, 2, point))
        depth = static_product([box[loop].most for loop in self.depth])
        if not isinstance(op.type.element, FloatType) or (
            depth is not None and depth <= target.block_k * _BLOCKS_PER_SUM
        ):
            self._accumulate(bodies, box, total)
        else:
            part = self._block(bodies, "partial", box, self.rows, self.columns)
            with emitter.tiles(box, self._tile(self.depth, target.block_k * _BLOCKS_PER_SUM)) as stretch:
                with each_point(emitter, box, parallel, [part.access]) as point:
                    part.store(point, emitter.constant(0, op.type.element))
                self._accumulate(bodies, stretch, part)
                with each_point(emitter, box, parallel, [part.access]) as point:
                    total.store(point, emitter.compute("arith.addf", total.load(point), part.load(point)))
        view, loops = total.access.view, structured.output_maps(op)[0].positions
        return view._replace(strides=[0 if loop is None else view.strides[loop] for loop in loops])

    def _accumulate(self, bodies: Bodies, box: Box, result: _Block) -> None:
        with bodies.emitter.tiles(box, self._tile(self.depth, host().block_k)) as box:
            left = self._pack(bodies, "a", box, self.left, self.rows, self.depth)
            right = self._pack(bodies, "b", box, self.right, self.depth, self.columns)
            bodies.emitter.build.op("linalg.matmul", [[left.matrix(), right.matrix()], [result.matrix()]])

    def _pack(self, bodies: Bodies, name: str, box: Box, operand: int, rows: list[int], columns: list[int]) -> _Block:
        """Copies a block of an operand, converted. One that lies across is copied as it lies, then transposed."""
        emitter, source = bodies.emitter, bodies.accesses(self.op)[operand]
        along = [loop for loop in (*columns, *rows) if source.stride(loop) == 1 and (box[loop].most or 16) >= 8]
        is_across = bool(along) and along[0] in rows
        layout = (columns, rows) if is_across else (rows, columns)
        block = self._block(bodies, f"{name}_transposed" if is_across else name, box, *layout)
        with each_point(emitter, box, [*layout[0], *layout[1]], [source, block.access]) as point:
            value, factor = bodies.read(self.op, operand, point), structured.body(self.op).arguments[operand]
            while len((cast := next(iter(factor.uses))).operands) == 1:
                value, factor = emitter.compute(cast.name, value, element=cast.type), cast.result
            block.store(point, value)
        if not is_across:
            return block
        turned = self._block(bodies, name, box, rows, columns)
        emitter.build.op("linalg.transpose", [[block.matrix()], [turned.matrix()]], permutation=DenseArray([1, 0]))
        return turned

    def _block(self, bodies: Bodies, name: str, box: Box, rows: list[int], columns: list[int]) -> _Block:
        element, target = self.op.type.element, host()
        lanes, strides = target.lanes(byte_width(element)), [0] * len(box)
        height, width = (
            -(-math.prod(box[loop].most or 1 for loop in loops) // lanes) * lanes for loops in (rows, columns)
        )
        leading = target.padded(width, byte_width(element))
        for loops, stride in ((rows, leading), (columns, 1)):
            for loop in reversed(loops):
                strides[loop], stride = stride, stride * (box[loop].most or 1)
        offset = sum((span.start * -stride for span, stride in zip(box, strides, strict=True)), Index())
        view = View(
            bodies.emitter.scratch(name, height * leading, element), [span.extent for span in box], strides, offset
        )
        shape = [sizes.product(bodies.emitter.build, (box[loop].extent for loop in loops)) for loops in (rows, columns)]
        return _Block(bodies, Access(view, AffineMap.identity(len(box))), shape, leading)


@dataclass
class _Block:
    """A matrix in scratch memory, addressed by the contraction's own loops."""

    bodies: Bodies
    access: Access
    shape: list[Size]
    leading: int

    @property
    def buffer(self) -> Value:
        assert self.access.view.base is not None
        return self.access.view.base

    def load(self, point: Point) -> Value:
        return self.bodies.emitter.load(self.access.view, point, self.buffer.type.element)

    def store(self, point: Point, value: Value) -> None:
        self.bodies.emitter.store(self.access.view, point, value)

    def matrix(self) -> Value:
        return memref.reinterpret(self.bodies.emitter.build, self.buffer, self.shape, [self.leading, 1])
