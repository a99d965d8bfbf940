"""Packing as padding, a reshape and a transpose; Winograd transforms as one generic each."""

from __future__ import annotations

from collections.abc import Sequence

from irnb.dialects import arith, linalg, sizes, tensor
from irnb.dialects.directives import Size
from irnb.dialects.layouts import WINOGRADS, Packing, channels_last, winograd_matrix
from irnb.dialects.sizes import sizes_of
from irnb.ir import AffineExpr, AffineMap, Builder, Op, TensorType, Value
from irnb.ir.types import f32, f64
from irnb.rewrite import Patterns

patterns = Patterns()


def _padded(build: Builder, source: Value, shape: Sequence[Size], padding: Value) -> Value:
    high = [sizes.subtract(build, new, old) for new, old in zip(shape, sizes_of(build, source), strict=True)]
    return tensor.pad(build, source, [0] * len(high), high, padding)


@patterns.on("linalg.pack")
def decompose_pack(op: Op, build: Builder) -> Value:
    packing, source = Packing.of(op), op.source
    split = [sizes.size_of(build, op.dest, dim) for dim in packing.inverse_order]
    if op.padding_value:
        covered = [sizes.product(build, (split[dim] for dim in group)) for group in packing.groups]
        source = _padded(build, source, covered, op.padding_value)
    return linalg.transposed(build, tensor.expand(build, source, packing.groups, split), packing.order, op.dest)


@patterns.on("linalg.unpack")
def decompose_unpack(op: Op, build: Builder) -> Value:
    packing, shape = Packing.of(op), sizes_of(build, op.dest)
    covered = tensor.collapse(build, linalg.transposed(build, op.source, packing.inverse_order), packing.groups)
    return tensor.cast(build, tensor.extract_slice(build, covered, [0] * len(shape), shape), op.type)


def _transform_tiles(op: Op, build: Builder, source: Value, shape: Sequence[Size], read: str, written: str) -> Value:
    """Sums M[a, i] * M[b, j] * source[read] into result[written]. H and W stand for 6 * h + i and 6 * w + j."""
    element, matrix = f64 if op.type.element is f64 else f32, winograd_matrix(op)
    names = list(dict.fromkeys(written + "ij"))
    loops = {name: AffineExpr.dim(loop) for loop, name in enumerate(names)}
    loops |= {name.upper(): loops[name] * 6 + loops[inner] for name, inner in ("hi", "wj") if name in loops}
    maps = [AffineMap.of(len(names), map(loops.__getitem__, term)) for term in ("ai", "bj", read, written)]

    def compute(inner: Builder, arguments: list[Value]) -> list[Value]:
        left, right, value, total = arguments
        term = inner.value("arith.mulf", inner.value("arith.mulf", left, right), arith.convert(inner, value, element))
        return [inner.value("arith.addf", total, term)]

    factors = [build.constant(matrix, TensorType(matrix.shape, element))] * 2
    zeros = linalg.fill(build, build.constant(0, element), shape)
    return linalg.generic(build, [*factors, source], [zeros], maps, compute).result


@patterns.on(*WINOGRADS)
def decompose_winograd_transform(op: Op, build: Builder) -> Value:
    (source, output), order = op.operands, channels_last(op)
    if op.name == WINOGRADS[2]:
        _, _, count, rows, columns, channels = sizes_of(build, source)
        tiles = _transform_tiles(op, build, source, [count, rows, 6, columns, 6, channels], "ijnhwc", "nhawbc")
        image = tensor.collapse(build, tiles, [[0], [1, 2], [3, 4], [5]])
        return linalg.transposed(build, image, [order.index(dim) for dim in range(4)], output)
    source, shape = linalg.transposed(build, source, order), sizes_of(build, output)
    if op.name == WINOGRADS[1]:
        result = _transform_tiles(op, build, source, shape, "ijcf", "abcf")
    else:
        padded = sizes_of(build, source)
        for dim, steps in zip((1, 2), shape[3:5], strict=True):
            padded[dim] = sizes.maximum(build, padded[dim], sizes.add(build, sizes.multiply(build, steps, 6), 2))
        source = _padded(build, source, padded, build.constant(0, source.type.element))
        result = _transform_tiles(op, build, source, shape, "nHWc", "abnhwc")
    return linalg.transposed(build, result, range(len(shape)), output)
