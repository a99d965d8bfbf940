"""Matrix products and convolutions: packs blocks of both operands and hands them to the register-tiled matmul.

Any contraction is a matrix product once its loops are sorted into rows, columns and depth. Packing gathers a block
through the operand's own indexing map, so a convolution's windows exist only one block at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from irnb.dialects import structured
from irnb.ir import FloatType, Op, Value, byte_width
from irnb.ir.target import host
from irnb.ir.types import static_product
from irnb.passes.loops.addressing import Box, View, choose_tile
from irnb.passes.loops.bodies import Bodies, Point
from irnb.passes.loops.packing import Matrix, pack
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
        total = Matrix(emitter, "c", op.type.element, box, self.rows, self.columns)
        with each_point(emitter, box, parallel, [total.access, bodies.accesses(op)[2]]) as point:
            total.store(point, bodies.read(op, 2, point))
        depth = static_product([box[loop].most for loop in self.depth])
        if not isinstance(op.type.element, FloatType) or (
            depth is not None and depth <= target.block_k * _BLOCKS_PER_SUM
        ):
            self._accumulate(bodies, box, total)
        else:
            part = Matrix(emitter, "partial", op.type.element, box, self.rows, self.columns)
            with emitter.tiles(box, self._tile(self.depth, target.block_k * _BLOCKS_PER_SUM)) as stretch:
                with each_point(emitter, box, parallel, [part.access]) as point:
                    part.store(point, emitter.constant(0, op.type.element))
                self._accumulate(bodies, stretch, part)
                with each_point(emitter, box, parallel, [part.access]) as point:
                    total.store(point, emitter.compute("arith.addf", total.load(point), part.load(point)))
        view, loops = total.access.view, structured.output_maps(op)[0].positions
        return view._replace(strides=[0 if loop is None else view.strides[loop] for loop in loops])

    def _accumulate(self, bodies: Bodies, box: Box, result: Matrix) -> None:
        with bodies.emitter.tiles(box, self._tile(self.depth, host().block_k)) as box:
            left = self._pack(bodies, "a", box, self.left, self.rows, self.depth)
            right = self._pack(bodies, "b", box, self.right, self.depth, self.columns)
            bodies.emitter.build.op("linalg.matmul", [[left.as_memref(), right.as_memref()], [result.as_memref()]])

    def _pack(self, bodies: Bodies, name: str, box: Box, operand: int, rows: list[int], columns: list[int]) -> Matrix:
        def converted(point: Point) -> Value:
            value, factor = bodies.read(self.op, operand, point), structured.body(self.op).arguments[operand]
            while len((cast := next(iter(factor.uses))).operands) == 1:
                value, factor = (
                    bodies.emitter.compute(cast.name, value, element=cast.type, **cast.attributes),
                    cast.result,
                )
            return value

        source = bodies.accesses(self.op)[operand]
        return pack(bodies.emitter, name, self.op.type.element, box, rows, columns, source, converted)
