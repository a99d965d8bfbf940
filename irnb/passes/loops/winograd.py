"""3x3 convolutions by Winograd's method: 36 products give a 4x4 tile, where the direct method takes 144.

A task transforms its part of the image once. For each panel of filters, it then multiplies 36 pairs of matrices and
transforms the products back. Lanes run along the channels throughout.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product

import numpy as np

from irnb.dialects import sizes, structured
from irnb.dialects.directives import Size
from irnb.dialects.layouts import winograd_matrices
from irnb.ir import AffineMap, Op, Value, VectorType
from irnb.ir.target import host
from irnb.ir.types import f32
from irnb.passes.loops.addressing import Access, Border, Box, Index, Span, View, choose_tile
from irnb.passes.loops.bodies import Bodies
from irnb.passes.loops.contraction import PackedContraction, is_balanced, prepared_form
from irnb.passes.loops.emitter import Emitter
from irnb.passes.loops.packing import Matrix, matmul, pack, transpose, window
from irnb.passes.loops.vectorization import each_point

WINOGRAD = "irnb.winograd"
# These points lose about a quarter of the precision that the usual 0, ±1 and ±2 do.
IMAGE_TRANSFORM, FILTER_TRANSFORM, RESULT_TRANSFORM = winograd_matrices([0, 0.625, -0.625, 1.5, -1.5], 3)
_OUT, _IN = RESULT_TRANSFORM.shape
_TILES_PER_TASK, _FEWEST_TILES_PER_TASK = 64, 18
_CHANNELS_AT_ONCE, _LANES_AT_ONCE = 32, 128
_MOST_DYNAMIC_PANELS = 4  # of a task, since an image of dynamic size may be a single one
MOST_CHANNELS = 1280  # the transformed image of a task fits in scratch


@dataclass
class Convolution:
    """One with stride 1 that starts from zero. `image` and `filter` are operand numbers; the rest are loops."""

    direct: PackedContraction
    image: int
    filter: int
    places: list[int]
    taps: list[int]
    channel: int
    feature: int

    @property
    def op(self) -> Op:
        return self.direct.op

    @staticmethod
    def of(op: Op) -> Convolution | None:
        direct = PackedContraction.of(op)
        start = op.outputs[0].defined_by("linalg.fill")
        if not direct or direct.factor is not f32 or not start or start.inputs[0].constant != 0:
            return None
        maps, shape, depth = structured.indexing_maps(op), structured.loop_shape(op), set(direct.depth)
        image = int(maps[0].is_projection)
        read, filters, written = maps[image], maps[1 - image], maps[2].positions
        windows = [sorted(expr.dims(), key=depth.__contains__) for expr in read.results if expr.position is None]
        if [[loop in depth for loop in window] for window in windows] != [[False, True]] * 2:
            return None
        places, taps = ([window[side] for window in windows] for side in range(2))
        channels, features = depth - set(taps), filters.dims - depth
        is_plain = (
            [expr.linear() for expr in read.results if expr.position is None] == [({a: 1, b: 1}, 0) for a, b in windows]
            and [shape[tap] for tap in taps] == [3, 3]
            and (len(channels), len(features), len(filters.results)) == (1, 1, 4)
            and filters.is_projection
            and all(shape[loop] for loop in filters.dims)
            and len(read.dims) == len(read.results) + 2  # no loop comes twice
            and read.dims.isdisjoint(features)
            and written[-3:] in ((*features, *places), (*places, *features))
        )
        return Convolution(direct, image, 1 - image, places, taps, min(channels), min(features)) if is_plain else None

    @staticmethod
    def prepared(op: Op) -> Convolution | None:
        """The same, if its filters come transformed too, in this machine's layout."""
        found = Convolution.of(op)
        form = found and prepared_form(op.inputs[found.filter], WINOGRAD)
        return found if found and form and form.type.shape == found.filter_shape and form.type.element is f32 else None

    @property
    def filter_shape(self) -> tuple[int, ...]:
        """That of the transformed filters: for each panel of them, a matrix for each point of a tile."""
        shape, lanes = structured.loop_shape(self.op), host().lanes(4)
        features = shape[self.feature] or 1
        panels = -(-features // host().panel(4))
        return panels, _IN, _IN, shape[self.channel] or 0, -(-features // (panels * lanes)) * lanes

    @property
    def batch(self) -> int | None:
        """The loop over images, if there is one. A task takes several that are small."""
        maps = structured.indexing_maps(self.op)
        return next((loop for loop in maps[2].positions[:-3][-1:] if loop in maps[self.image].dims), None)

    def task_tile(self) -> dict[int, int]:
        """Fewer tiles, and then fewer filters, until each thread has as many tasks, or many."""
        shape, (panels, *_, width) = structured.loop_shape(self.op), self.filter_shape
        outer = (loop for loop in structured.output_maps(self.op)[0].positions[:-3] if loop != self.batch)
        others, images = (
            math.prod(shape[loop or 0] or 1 for loop in outer),
            1 if self.batch is None else shape[self.batch],
        )
        counts = [-(-(shape[loop] or 0) // _OUT) for loop in self.places]
        tile, parts = [1, _TILES_PER_TASK // 16, 16], -(-panels // _MOST_DYNAMIC_PANELS)
        choices = product(range(1, panels + 1), range(_TILES_PER_TASK, _FEWEST_TILES_PER_TASK - 1, -1))
        for parts, budget in choices if all(counts) else ():
            tile = choose_tile([images, *counts], budget)
            tasks = math.prod(-(-count // n) for count, n in zip([images or 1, *counts], tile, strict=True))
            if is_balanced(others * parts * tasks):
                break
        found = {loop: n * _OUT for loop, n in zip(self.places, tile[1:], strict=True)}
        found[self.feature] = -(-panels // parts) * width
        return found if self.batch is None else found | {self.batch: tile[0]}

    def emit(self, bodies: Bodies, box: Box) -> View:
        """Computes one task's block of the result, and gives the scratch tile that holds it."""
        emitter, direct = bodies.emitter, self.direct
        emitter.build.location = self.op.location
        tile, whole, counts = self.task_tile(), list(box), list[Span]()
        for loop in self.places:  # whole tiles, which may hang over the image's edge
            whole[loop] = Span(box[loop].start, tile[loop], tile[loop])
            most, is_static = tile[loop] // _OUT, structured.loop_shape(self.op)[loop] is not None
            counts.append(
                Span(Index(), most if is_static else sizes.ceil_divide(emitter.build, box[loop].extent, _OUT), most)
            )
        room = list(whole)
        room[self.feature] = Span(box[self.feature].start, tile[self.feature], tile[self.feature])
        total = Matrix.in_scratch(emitter, "c", f32, room, direct.rows, direct.columns)
        # A block's rows must stay whole, but there may be fewer of them.
        whole[self.places[0]] = _pixels(emitter, counts[0])._replace(start=box[self.places[0]].start)
        emitter.stage(lambda: self._compute(bodies, whole, counts, total))  # it is long, and the same whatever follows
        return direct.result_view(total)

    def _compute(self, bodies: Bodies, box: Box, counts: Box, total: Matrix) -> None:
        """`counts` are those of the rows and columns of tiles."""
        emitter, image, (*_, channels, width) = bodies.emitter, self._with_overhang(bodies), self.filter_shape
        images = Span.whole(1) if self.batch is None else box[self.batch]._replace(start=Index())
        points = _Planes(emitter, "points", [images, *counts], channels)
        with (
            emitter.tiles([images], {0: 1}) as (one,),
            emitter.tiles(self._of_image(box, one.start), {self.channel: _CHANNELS_AT_ONCE}) as part,
        ):
            self._transform_image(bodies, image, part, points, one.start)

        def multiply_panel(counter: Size, carried: list[Value]) -> list[Value]:
            first = box[self.feature].start + counter
            products = self._multiply(bodies, points, first)

            def finish_image(number: Size, carried: list[Value]) -> list[Value]:
                probe = self._transform_back(emitter, products, Index.of(number), first, total)
                return [emitter.compute("arith.addf", carried[0], probe)]

            return emitter.fold(0, images.extent, 1, carried, finish_image)

        (zero,) = emitter.fold(0, box[self.feature].extent, width, [emitter.constant(0, f32)], multiply_panel)
        # The transforms spread a NaN or an infinity over a whole tile, so such a block is computed again.
        with emitter.only_if(emitter.compute("arith.cmpf", zero, zero, predicate="uno")):
            bodies.staged[self.op, self.image] = image
            self.direct.compute(bodies, box, total.within(box))

    def _of_image(self, box: Box, number: Index) -> Box:
        return [Span(span.start + number, 1, 1) if loop == self.batch else span for loop, span in enumerate(box)]

    def _with_overhang(self, bodies: Bodies) -> Access:
        """Zeros past what the convolution reads. A tile mixes all of its pixels, so a huge one would drown the rest."""
        emitter, (view, map) = bodies.emitter, bodies.accesses(self.op)[self.image]
        zero = emitter.constant(0, self.op.inputs[self.image].type.element)
        written = structured.output_maps(self.op)[0].positions
        counts = dict(zip(written, bodies.views[self.op.outputs[0]].sizes, strict=True))
        dims = (dim for dim, loop in enumerate(map.positions) if loop is None)
        borders = [
            Border.along(view, dim, emitter.size(Index.of(counts[place]) + (_IN - _OUT)), zero)
            for dim, place in zip(dims, self.places, strict=True)
        ]
        if all(border.padding.constant == 0 for border in view.borders):
            borders = [new for new in borders if not any(old.ends_within(new) for old in view.borders)]
        return Access(view._replace(borders=(*view.borders, *borders)), map)

    def _transform_image(self, bodies: Bodies, image: Access, box: Box, points: _Planes, number: Index) -> None:
        emitter, box, channels = bodies.emitter, list(box), box[self.channel]
        counts = points.rows, Span.whole(points.columns.most or 0)
        for place, tap, count in zip(self.places, self.taps, counts, strict=True):
            box[place], box[tap] = _pixels(emitter, count, _IN - _OUT)._replace(start=box[place].start), Span.whole(1)

        def read(point: list[Index], access: Access) -> Value:
            return self.direct.widened(emitter, self.image, bodies.read(self.op, self.image, point, access))

        converts = bool(self.direct.casts(self.image))
        pixels = pack(emitter, "pixels", f32, box, self.places, [self.channel], image, read, converts).access.view
        down, across = (pixels.strides[loop] for loop in self.places)
        span = Span(Index(), channels.extent, channels.most)
        assert isinstance(down, int) and isinstance(across, int)
        tile = {0: 1, 1: _run(points.columns, _CHANNELS_AT_ONCE)}
        with emitter.tiles([points.rows, points.columns], tile) as (row, run):
            length = _pixels(emitter, run, _IN - _OUT)
            line = (length.most or 0) * _CHANNELS_AT_ONCE
            half = emitter.scratch("half", _IN * line, f32)
            source = View(pixels.base, (), [across, 1, down], (row.start * down + run.start * across) * _OUT)
            _transform(emitter, IMAGE_TRANSFORM, [length, span], source, View(half, (), [_CHANNELS_AT_ONCE, 1, line]))
            step = _OUT * _CHANNELS_AT_ONCE
            source = View(half, (), [line, step, 1, _CHANNELS_AT_ONCE], run.start * -step)
            start = points.start_of(number, row) + channels.start
            target = View(points.buffer, (), [_IN * points.size, points.leading, 1, points.size], start)
            _transform(emitter, IMAGE_TRANSFORM, [Span.whole(_IN), run, span], source, target)

    def _multiply(self, bodies: Bodies, points: _Planes, feature: Index) -> _Planes:
        """The products for the panel that starts at a feature."""
        emitter, (*_, channels, width) = bodies.emitter, self.filter_shape
        form = prepared_form(self.op.inputs[self.filter], WINOGRAD)
        assert form is not None
        filters = bodies.views[form]
        products = _Planes(emitter, "products", points.counts, width)
        count = sizes.product(emitter.build, [span.extent for span in points.counts])
        with emitter.tiles([Span.whole(_IN * _IN)], {0: 1}) as (plane,):
            target = View(products.buffer, (), [products.leading, 1], plane.start * products.size)
            is_one_block = channels <= host().block_k
            if not is_one_block:
                whole = Access(target, AffineMap.identity(2))
                with each_point(emitter, [Span.whole(count), Span.whole(width)], [0, 1], [whole]) as point:
                    emitter.store(target, point, emitter.constant(0, f32))
            with emitter.tiles([Span.whole(channels)], {0: choose_tile([channels], host().block_k)[0]}) as (depth,):
                start = filters.offset + (feature * (_IN * _IN) + plane.start * width) * channels + depth.start * width
                left = window(
                    emitter,
                    View(points.buffer, (), ()),
                    [count, depth.extent],
                    points.leading,
                    plane.start * points.size + depth.start,
                )
                right = window(emitter, filters, [depth.extent, width], width, start)
                result = window(emitter, target, [count, width], products.leading, target.offset)
                matmul(emitter, left, right, result, is_one_block)
        return products

    def _transform_back(
        self, emitter: Emitter, products: _Planes, number: Index, feature: Index, total: Matrix
    ) -> Value:
        """Writes a panel of one image of the result. Gives 0 if all of it is finite, and NaN otherwise."""
        width, columns, box = self.filter_shape[-1], products.columns, self._of_image(total.box, number)
        box[self.feature] = Span(feature, width, width)
        is_turned = self.feature in self.direct.rows
        pixels = Matrix.in_scratch(emitter, "result", f32, box, self.places, [self.feature]) if is_turned else total
        view = pixels.access.view
        corner, (down, across) = (
            emitter.address(view, [span.start for span in box]),
            (view.strides[loop] for loop in self.places),
        )
        assert isinstance(down, int) and isinstance(across, int)
        with emitter.tiles([products.rows, columns], {0: 1, 1: _run(columns, width)}) as (row, run):
            line, loops = _IN * (run.most or 0) * width, [run, Span.whole(width)]
            half, first = emitter.scratch("half", _OUT * line, f32), run.start * (-_IN * width)
            source = View(
                products.buffer,
                (),
                [products.size, products.leading, 1, _IN * products.size],
                products.start_of(number, row),
            )
            _transform(
                emitter,
                RESULT_TRANSFORM,
                [Span.whole(_IN), *loops],
                source,
                View(half, (), [width, _IN * width, 1, line], first),
            )
            target = View(view.base, (), [down, _OUT * across, 1, across], corner + row.start * (_OUT * down))
            _transform(
                emitter,
                RESULT_TRANSFORM,
                [Span.whole(_OUT), *loops],
                View(half, (), [line, _IN * width, 1, width], first),
                target,
            )
        if is_turned:
            transpose(emitter, pixels.as_memref(), total.within(box).as_memref())

        lanes, source = host().lanes(4), View(view.base, (), [down, across, 1], corner)

        def probe(row: Size, column: Size, carried: list[Value]) -> list[Value]:
            lane = emitter.enter_lanes(lanes, 0, Span.whole(lanes))
            values = [
                emitter.load(source, [Index.of(row), Index.of(column), lane + at], f32) for at in range(0, width, lanes)
            ]
            value = reduce(partial(emitter.compute, "arith.addf"), values)  # an overflow here costs only time
            return [emitter.compute("math.fma", value, emitter.constant(0, f32), carried[0])]

        def probe_row(row: Size, carried: list[Value]) -> list[Value]:
            return emitter.fold(0, _pixels(emitter, columns).extent, 1, carried, partial(probe, row))

        zeros = emitter.constant(0, VectorType([lanes], f32))
        return emitter.across_lanes("add", *emitter.fold(0, box[self.places[0]].extent, 1, [zeros], probe_row))


def _run(columns: Span, width: int) -> int:
    """How many tiles of a row go through both halves of a transform at once, and stay in the first-level cache."""
    return choose_tile([columns.most], _LANES_AT_ONCE // width)[0]


def _pixels(emitter: Emitter, tiles: Span, more: int = 0) -> Span:
    """Those that some tiles in a row cover."""
    return Span(Index(), emitter.size(Index.of(tiles.extent) * _OUT + more), (tiles.most or 0) * _OUT + more)


class _Planes:
    """A matrix for each point of a tile, with a row for each tile of the task."""

    def __init__(self, emitter: Emitter, name: str, counts: Box, width: int) -> None:
        """`counts` are those of the images, and of the rows and columns of tiles in each."""
        self._emitter, self.counts, (_, self.rows, self.columns) = emitter, counts, counts
        self.leading = host().padded(width, 4)
        self.size = host().padded(math.prod(span.most or 0 for span in counts) * self.leading, 4)
        self.buffer = emitter.scratch(name, _IN * _IN * self.size, f32)

    def start_of(self, image: Index, row: Span) -> Index:
        """Where a row of tiles starts in each matrix."""
        scale = self._emitter.scale
        return scale(scale(image, self.rows.extent) + row.start, self.columns.extent) * self.leading


def _transform(emitter: Emitter, matrix: np.ndarray, box: Box, source: View, target: View) -> None:
    """At each point of a box, multiplies a matrix by the elements along the views' last dim."""
    loops = range(len(box))
    accesses = [
        Access(view._replace(strides=view.strides[:-1]), AffineMap.identity(len(box))) for view in (source, target)
    ]
    with each_point(emitter, box, loops, accesses) as point:
        terms = [emitter.load(source, [*point, Index.of(i)], f32) for i in range(matrix.shape[1])]
        for i, factors in enumerate(matrix.tolist()):
            emitter.store(target, [*point, Index.of(i)], _combination(emitter, factors, terms))


def _combination(emitter: Emitter, factors: Sequence[float], terms: Sequence[Value]) -> Value:
    (factor, total), *rest = sorted(
        ((a, x) for a, x in zip(factors, terms, strict=True) if a), key=lambda pair: pair[0] != 1
    )
    total = total if factor == 1 else emitter.compute("arith.mulf", total, emitter.constant(factor, f32))
    for factor, term in rest:
        total = emitter.compute("math.fma", term, emitter.constant(factor, f32), total)
    return total
