"""Matrix products and convolutions: packs blocks of both operands and hands them to the register-tiled matmul.

Any contraction is a matrix product once its loops are sorted into rows, columns and depth. Packing gathers a block
through the operand's own indexing map, so a convolution's windows exist only one block at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from irnb.dialects import arith, sizes, structured
from irnb.ir import FloatType, Op, TensorType, Type, Value, byte_width
from irnb.ir.target import NEAR_CACHE_BYTES, STREAMS, host
from irnb.ir.types import element_of, static_product
from irnb.passes.host import PREPARED
from irnb.passes.loops.addressing import Access, Box, Span, View, choose_tile
from irnb.passes.loops.bodies import Bodies, Point
from irnb.passes.loops.emitter import Emitter
from irnb.passes.loops.packing import Matrix, as_matrix, is_matrix, matmul, pack, transposed, window
from irnb.passes.loops.vectorization import each_point

PANELS = "irnb.panels"

_ELEMENTS = ("f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64")
# Below these sizes packing costs more than it saves, and the plain reduction reads each operand in place. Dot products
# of four bytes save so much that half the rows will do.
_FEWEST_ROWS, _FEWEST_COLUMNS, _LEAST_DEPTH = 6, 8, 4
_LEAST_DEPTH_TO_TURN, _MOST_TURNED_ROWS = 128, 128
_FAR_AWAY = 1 << 21  # elements, which are beyond the near caches
_MOST_STREAMING_ROWS, _STREAM_LENGTH = 24, 2048
_BLOCKS_PER_SUM = 64  # a longer float sum is added up in two levels
_MOST_BLOCKS_IN_PLACE = 4
_SMALLEST_BLOCK = 64  # in rows and in columns: a smaller one is not worth a task of its own
_WORTH_A_THREAD = 1 << 20  # in multiply-adds


@dataclass(eq=False)
class PackedContraction:
    """The loops of a contraction by role. Rows index `left`, columns `right`, and both are operand numbers."""

    op: Op
    left: int
    right: int
    rows: list[int]
    columns: list[int]
    depth: list[int]
    is_prepared: bool = False  # whether the right operand is packed beforehand
    panels: Value | None = None  # and into what

    @staticmethod
    def of(op: Op) -> PackedContraction | None:
        """None unless the op is a contraction that packing pays for."""
        if not structured.as_contraction(op) or op.type.element.text not in _ELEMENTS:
            return None
        for operand, value in enumerate(op.inputs):
            packed = (form := prepared_form(value, PANELS)) and PackedContraction.with_panels(op, operand)
            # Any other shape was packed for another machine.
            if form and packed and form.type == TensorType(packed.panel_shape or (), packed.factor):
                return replace(packed, panels=form)
        *maps, output = structured.indexing_maps(op)
        # Lanes run along the output's rows in memory.
        right = int(bool(output.results) and output.positions[-1] in maps[1].dims - maps[0].dims)
        packed = PackedContraction._with_right(op, right)
        return (packed and packed._is_better_turned and PackedContraction._with_right(op, 1 - right)) or packed

    @property
    def _is_better_turned(self) -> bool:
        """Whether the right operand is far larger, and would be transposed. On the left it is read as it lies."""
        rows, columns, depth = (self._count(loops) or 0 for loops in (self.rows, self.columns, self.depth))
        if structured.indexing_maps(self.op)[self.right].positions[-1:] != tuple(self.depth[-1:]):
            return False
        fills_lanes = rows % host().lanes(byte_width(self.op.type)) == 0
        is_far_away = columns * depth >= _FAR_AWAY and not self.casts(self.right)
        return (
            0 < rows <= min(_MOST_TURNED_ROWS, columns // 4)
            and depth >= 2 * _LEAST_DEPTH_TO_TURN
            and (fills_lanes or is_far_away)
        )

    @staticmethod
    def _with_right(op: Op, right: int) -> PackedContraction | None:
        *maps, output = structured.indexing_maps(op)
        loops = [loop for loop in output.positions if loop is not None]
        own = [[loop for loop in loops if loop in mine.dims - other.dims] for mine, other in (maps, maps[::-1])]
        packed = PackedContraction(op, 1 - right, right, own[1 - right], own[right], structured.reduction_loops(op))
        takes_quads = byte_width(packed.factor) * 4 == byte_width(op.type) and packed._lies_along
        least = _FEWEST_ROWS // (1 + takes_quads), _FEWEST_COLUMNS, _LEAST_DEPTH
        counts = map(packed._count, (packed.rows, packed.columns, packed.depth))
        is_large = all(count is None or count >= limit for count, limit in zip(counts, least, strict=True))
        return packed if is_large else None

    @staticmethod
    def with_panels(op: Op, operand: int) -> PackedContraction | None:
        """With lanes along a constant operand, if it pays to pack that beforehand."""
        packed = op.type.element.text in _ELEMENTS and PackedContraction._with_right(op, operand)
        if not packed:
            return None
        # Weights can be packed in any order, so the depth runs as the other operand lies in memory.
        read = structured.indexing_maps(op)[packed.left].results
        place = {loop: dim for dim, expr in enumerate(read) for loop in expr.dims()}
        packed = replace(packed, is_prepared=True, depth=sorted(packed.depth, key=lambda loop: place.get(loop, -1)))
        if not packed.panel_shape:
            return None
        if packed.columns[-1] == structured.output_maps(op)[0].positions[-1]:
            return packed
        # The result must then be transposed, which pays only if lanes along the other operand would often be idle.
        count, lanes = packed._count(packed.rows), host().lanes(byte_width(op.type))
        is_wasteful = count is not None and -count % lanes > count // 8
        return packed if is_wasteful and (packed._count(packed.depth) or 0) >= _LEAST_DEPTH_TO_TURN else None

    def _count(self, loops: Sequence[int]) -> int | None:
        shape = structured.loop_shape(self.op)
        return static_product([shape[loop] for loop in loops])

    @property
    def batch(self) -> list[int]:
        """The other loops that the right operand depends on."""
        return sorted(structured.indexing_maps(self.op)[self.right].dims - {*self.columns, *self.depth})

    @property
    def depth_tile(self) -> dict[int, int]:
        group = byte_width(self.op.type) // byte_width(self.factor)
        return self._tile(self.depth, (STREAMS if self._streams else host().block_k) * group, group)

    @property
    def _lies_along(self) -> bool:
        """Whether the right operand's columns are neighbours in memory."""
        return structured.indexing_maps(self.op)[self.right].positions[-1:] == tuple(self.columns[-1:])

    @property
    def _streams(self) -> bool:
        """Whether it is bound by reading the right operand's rows once. A few long ones at a time are fastest."""
        rows, columns = self._count(self.rows), self._count(self.columns)
        is_large = columns is None or columns * (self._count(self.depth) or 1 << 12) > 1 << 18
        return (
            self._lies_along and is_large and not self.is_prepared and rows is not None and rows <= _MOST_STREAMING_ROWS
        )

    @property
    def _columns_per_step(self) -> int:
        """The fewest columns that are whole panels, and whole steps of the outermost column loop too."""
        return math.lcm(self._count(self.columns[1:]) or 0, host().panel(byte_width(self.op.type)))

    @property
    def panel_shape(self) -> tuple[int, ...] | None:
        """The right operand in the order that it is read: batch, block of the depth, panel, depth, lane."""
        shape, width, tile = structured.loop_shape(self.op), host().panel(byte_width(self.op.type)), self.depth_tile
        columns, depth = self._count(self.columns), self._count(self.depth)
        read = structured.indexing_maps(self.op)[self.right]
        if not (columns and depth and self._count(self.batch) and read.is_projection and read.dims >= set(self.depth)):
            return None
        if depth > host().block_k * _BLOCKS_PER_SUM or self._columns_per_step > host().block_n:
            return None
        blocks = [-(-(shape[loop] or 0) // size) for loop, size in tile.items()]
        return (*(shape[loop] or 0 for loop in self.batch), *blocks, -(-columns // width), *tile.values(), width)

    @property
    def factor(self) -> Type:
        """The element that blocks are packed in: the result's, unless the CPU has dot products of the operands'."""
        left, right = (element_of(value.type) for value in self.op.inputs)
        names = [cast.name for operand in range(2) for cast in self._conversions(operand)]
        is_widened = left is right and names in (["arith.extf"] * 2, ["arith.extsi"] * 2)
        is_dot = is_widened and host().dot_products.get(left.text) == self.op.type.element.text
        return left if is_dot else self.op.type.element

    def casts(self, operand: int) -> list[Op]:
        """The conversions that a factor goes through as it is packed."""
        return self._conversions(operand) if self.factor is self.op.type.element else []

    def _conversions(self, operand: int) -> list[Op]:
        casts, factor = [], structured.body(self.op).arguments[operand]
        while len((cast := next(iter(factor.uses))).operands) == 1:
            casts.append(cast)
            factor = cast.result
        return casts

    def widened(self, emitter: Emitter, operand: int, value: Value) -> Value:
        for cast in self.casts(operand):
            value = emitter.compute(cast.name, value, element=cast.type, **cast.attributes)
        return value

    def _tile(self, loops: Sequence[int], budget: int, multiple: int = 1) -> dict[int, int]:
        shape = structured.loop_shape(self.op)
        tile = choose_tile([shape[loop] for loop in loops], budget, [1] * (len(loops) - 1) + [multiple])
        return dict(zip(loops, tile, strict=True))

    def row_tile(self, budget: int, multiple: int = 2) -> dict[int, int]:
        return self._tile(self.rows, budget, multiple)

    def _column_tile(self, budget: int) -> dict[int, int]:
        if not self.panels:
            return self._tile(self.columns, budget, host().panel(4) if self._streams else host().lanes(4))
        inner = self._count(self.columns[1:]) or 1
        outer = self._tile(self.columns[:1], budget // inner, self._columns_per_step // inner)
        return outer | self._tile(self.columns[1:], inner) if self.columns[1:] else outer

    @property
    def is_one_block(self) -> bool:
        """Whether the whole result is too small to cut into tasks, however many threads there are."""
        rows, columns = (self._count(loops) or 0 for loops in (self.rows, self.columns))
        return rows * columns == self.op.type.size and max(rows, columns) <= _SMALLEST_BLOCK

    def task_tile(self) -> dict[int, int]:
        """The largest blocks that give each thread as many tasks, or so many that it hardly matters."""
        target, shape = host(), structured.loop_shape(self.op)
        shrink = max(byte_width(self.op.type) // 4, 1)
        rows, columns = target.block_m // shrink, (_STREAM_LENGTH if self._streams else target.block_n) // shrink
        if self.panels and structured.indexing_maps(self.op)[self.left].is_projection:
            columns //= 2  # no packing needs to pay off, and a smaller block of the result stays in cache
        work = static_product(shape)
        least = _SMALLEST_BLOCK if work else 256
        while True:
            tile = self.row_tile(rows) | self._column_tile(columns)
            tasks = math.prod(
                -(-(size or 1) // tile.get(loop, 1)) for loop, size in enumerate(shape) if loop not in self.depth
            )
            if (
                is_balanced(tasks)
                or (work is not None and work < _WORTH_A_THREAD * tasks)
                or max(rows, columns) <= least
            ):
                return tile
            if rows > least and (rows > columns or self._cuts_rows(tile)):
                rows = rows * 3 // 4
            else:
                columns = columns * 3 // 4

    def _cuts_rows(self, tile: dict[int, int]) -> bool:
        """Threads that split the columns write to the same cache lines, but with rows split, each packs all columns."""
        height, width = (math.prod(tile[loop] for loop in loops) for loops in (self.rows, self.columns))
        return not self.is_prepared and not self.panels and (height >= 192 or 2 * width <= 3 * height)

    def emit(self, bodies: Bodies, box: Box) -> View:
        """Computes one task's block of the result, and gives the scratch tile that holds it."""
        bodies.emitter.build.location = self.op.location
        is_long = math.prod(box[loop].most or 1 for loop in self.columns) > _STREAM_LENGTH  # only in a chain
        total = Matrix.in_scratch(bodies.emitter, "c", self.op.type.element, box, self.rows, self.columns)
        with bodies.emitter.tiles(box, self._column_tile(host().block_n) if is_long else {}) as block:
            self.compute(bodies, block, total.within(block))
        if self.columns[-1] != (loops := structured.output_maps(self.op)[0].positions)[-1] and loops[-1] in self.rows:
            total = transposed(bodies.emitter, "c_turned", total)
        return self.result_view(total)

    def emit_into(self, bodies: Bodies, box: Box, target: View) -> bool:
        """Computes one task's block straight into its place, if `matmul` can write there, and says whether it did."""
        emitter, access = bodies.emitter, Access(target, structured.output_maps(self.op)[0])
        # Rows of the target may evict each other, which matters if many blocks of the depth add to them.
        blocks = (self._count(self.depth) or math.inf) / math.prod(self.depth_tile.values())
        is_usable = access.map.is_projection and is_matrix(access, box, self.rows, self.columns)
        if blocks > _MOST_BLOCKS_IN_PLACE or not is_usable:
            return False
        emitter.build.location = self.op.location
        self.compute(bodies, box, Matrix.in_place(emitter, self.op.type.element, access, box, self.rows, self.columns))
        return True

    def result_view(self, total: Matrix) -> View:
        view, loops = total.access.view, structured.output_maps(self.op)[0].positions
        return view._replace(strides=[0 if loop is None else view.strides[loop] for loop in loops])

    def starts_at_zero(self, bodies: Bodies) -> bool:
        start = bodies.accesses(self.op)[2].view
        return start.base is not None and not start.borders and arith.is_zero(start.base)

    def compute(self, bodies: Bodies, box: Box, total: Matrix) -> None:
        op, emitter, target = self.op, bodies.emitter, host()
        parallel = [*self.rows, *self.columns]
        is_one_block = all(
            box[loop].fits(size) and isinstance(box[loop].extent, int) for loop, size in self.depth_tile.items()
        )
        if is_one_block and self.starts_at_zero(bodies):
            self._accumulate(bodies, box, total, is_new=True)
            return
        with each_point(emitter, box, parallel, [total.access, bodies.accesses(op)[2]]) as point:
            total.store(point, bodies.read(op, 2, point))
        depth = static_product([box[loop].most for loop in self.depth])
        if not isinstance(op.type.element, FloatType) or (
            depth is not None and depth <= target.block_k * _BLOCKS_PER_SUM
        ):
            self._accumulate(bodies, box, total)
            return
        part = Matrix.in_scratch(emitter, "partial", op.type.element, box, self.rows, self.columns)
        with emitter.tiles(box, self._tile(self.depth, target.block_k * _BLOCKS_PER_SUM)) as stretch:
            with each_point(emitter, box, parallel, [part.access]) as point:
                part.store(point, emitter.constant(0, op.type.element))
            self._accumulate(bodies, stretch, part)
            with each_point(emitter, box, parallel, [part.access]) as point:
                total.store(point, emitter.compute("arith.addf", total.load(point), part.load(point)))

    def _accumulate(self, bodies: Bodies, box: Box, result: Matrix, is_new: bool = False) -> None:
        """`is_new` says that the depth is one block, and the result starts from zero."""
        with bodies.emitter.tiles(box, self.depth_tile) as box:
            left = self._in_place(bodies, box, self.left, self.rows, self.depth)
            left = left or self._pack(bodies, "a", box, self.left, self.rows, self.depth)
            if self.panels:
                self._multiply_panels(bodies.emitter, bodies.views[self.panels], box, left, result, is_new)
            else:
                right = self._in_place(bodies, box, self.right, self.depth, self.columns)
                with bodies.emitter.tiles(box, {} if right else self._packed_at_once(box)) as part:
                    right = right or self._pack(bodies, "b", part, self.right, self.depth, self.columns)
                    matmul(bodies.emitter, left, right, result.within(part).as_memref(), is_new)

    def _packed_at_once(self, box: Box) -> dict[int, int]:
        """As many of the right operand's columns as `matmul` takes at a time, so that they are still in the cache.

        One panel needs no second copy there. That suits columns that lie across, and a left block that stays near.
        """
        target, width = host(), byte_width(self.op.type)
        if len(self.columns) > 1 or self._streams or self.factor is not self.op.type.element:
            return {}
        is_near = math.prod(box[loop].most or 1 for loop in (*self.rows, *self.depth)) * width <= NEAR_CACHE_BYTES // 2
        return {self.columns[0]: target.panel(width) if is_near and not self._lies_along else target.panel_group(width)}

    def _multiply_panels(
        self, emitter: Emitter, panels: View, box: Box, left: Value, result: Matrix, is_new: bool
    ) -> None:
        *_, width = shape = self.panel_shape or ()
        strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
        steps = [*[1] * len(self.batch), *self.depth_tile.values()]
        start, rows = panels.offset, math.prod(steps)
        for loop, stride, step in zip([*self.batch, *self.depth], strides, steps, strict=False):
            start += box[loop].start * (stride // step)
        start += box[self.columns[0]].start * ((self._count(self.columns[1:]) or 1) * rows)
        height, columns, depth = (
            sizes.product(emitter.build, (box[loop].extent for loop in loops))
            for loops in (self.rows, self.columns, self.depth)
        )
        corner = emitter.address(result.access.view, [span.start for span in box])
        with emitter.tiles([Span.whole(columns)], {0: width}) as (panel,):
            right = window(emitter, panels, [depth, panel.extent], width, start + panel.start * rows)
            target = window(emitter, result.access.view, [height, panel.extent], result.leading, corner + panel.start)
            matmul(emitter, left, right, target, is_new)

    def _in_place(self, bodies: Bodies, box: Box, operand: int, rows: list[int], columns: list[int]) -> Value | None:
        access = bodies.accesses(self.op)[operand]
        is_usable = not self.casts(operand) and is_matrix(access, box, rows, columns)
        return as_matrix(bodies.emitter, access, box, rows, columns) if is_usable else None

    def _pack(self, bodies: Bodies, name: str, box: Box, operand: int, rows: list[int], columns: list[int]) -> Value:
        def converted(point: Point, access: Access) -> Value:
            return self.widened(bodies.emitter, operand, bodies.read(self.op, operand, point, access))

        source, converts = bodies.accesses(self.op)[operand], bool(self.casts(operand))
        return pack(bodies.emitter, name, self.factor, box, rows, columns, source, converted, converts).as_memref()


def is_balanced(tasks: int) -> bool:
    """Whether each thread gets as many equal tasks, or so many that it hardly matters."""
    return tasks % host().threads == 0 or tasks >= 6 * host().threads


def prepared_form(value: Value, kind: str) -> Value | None:
    """The other form of some weights (see `passes.weights`)."""
    cast = value.defined_by(PREPARED)
    return cast.results[1] if cast and kind in cast.attributes and len(cast.results) == 2 else None
