"""Reading images at the points of a grid, whose coordinates run from -1 to 1."""

from __future__ import annotations

import itertools
import operator
from functools import reduce

from irnb.aten import scalars
from irnb.aten.dtypes import si64
from irnb.aten.registry import Real, aten
from irnb.aten.rules.resampling import cubic_weights
from irnb.aten.rules.slicing import select
from irnb.aten.scalars import Shape, Size, require
from irnb.aten.tensor import Tensor, iota, where
from irnb.ir import Error

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _padded(position: Tensor, length: Size, padding: int, align_corners: bool) -> Tensor:
    if padding == _REFLECTION:
        low, span = (0, scalars.maximum(length - 1, 1)) if align_corners else (-0.5, length)
        rest = abs(position - low).binary("fmod", span * 2)
        position = rest.minimum(span * 2 - rest) + low
    return position if padding == _ZEROS else position.binary("fmax", 0).minimum(length - 1)


def _taps(
    point: Tensor, length: Size, mode: int, padding: int, align_corners: bool
) -> list[tuple[Tensor, Tensor | int]]:
    """The positions that a coordinate draws on, and their weights."""
    position = (point + 1) * ((length - 1) / 2) if align_corners else (point + 1) * (length / 2) - 0.5
    if mode == _CUBIC:
        floor = position.math("floor")
        weights = enumerate(cubic_weights(position - floor), -1)
        return [(_padded(floor + step, length, padding, align_corners), weight) for step, weight in weights]
    position = _padded(position, length, padding, align_corners)
    if mode == _NEAREST:
        return [(position.math("roundeven"), 1)]
    floor = position.math("floor")
    return [(floor, 1 - (position - floor)), (floor + 1, position - floor)]


@aten("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Real, grid: Real, mode: int, padding: int, align_corners: bool) -> Tensor:
    lengths = x.shape[2:]
    if grid.rank != x.rank or mode not in range(3) or padding not in range(3):
        raise Error(f"it cannot sample {x} at {grid} in mode {mode} with padding {padding}")
    require(grid.shape[-1], "eq", len(lengths), "a point needs a coordinate for each dim")
    shape = [scalars.agreed(x.shape[0], grid.shape[0], "the batch sizes must be equal"), x.shape[1], *grid.shape[1:-1]]
    leading, taps = [iota(x.backend, shape[dim]).reindex(shape, [dim]) for dim in (0, 1)], []
    for dim, length in enumerate(lengths):  # a point has the last dim's coordinate first
        require(length, "gt", 0, "the image cannot be empty")
        point = select(grid, grid.rank - 1, -1 - dim).reindex(shape, [0, *range(2, x.rank)])
        taps.append(
            [
                (place, (place >= 0) & (place < length), weight)
                for place, weight in _taps(point, length, mode, padding, align_corners)
            ]
        )
    terms = []
    for corner in itertools.product(*taps):
        places, inside, weights = zip(*corner, strict=True)
        value = x.gather(
            [*leading, *(where(within, place, 0).to(si64) for place, within in zip(places, inside, strict=True))]
        )
        terms.append(where(reduce(operator.and_, inside), value, 0) * reduce(operator.mul, weights))
    return reduce(operator.add, terms)


@aten("affine_grid_generator")
def affine_grid(theta: Real, size: Shape, align_corners: bool) -> Tensor:
    rank = len(size) - 2
    if theta.rank != 3 or rank not in (2, 3):
        raise Error(f"it cannot make a grid for {list(size)} from {theta}")
    shape = [size[0], *size[2:], rank]
    theta = theta.expand([size[0], rank, rank + 1])
    *columns, grid = (select(theta, 2, column).reindex(shape, [0, rank + 1]) for column in range(rank + 1))
    for dim, column in zip(range(rank, 0, -1), columns, strict=True):
        steps = (grid.positions(dim) * 2 - (shape[dim] - 1)).to(theta.dtype)
        grid = grid + column * (steps / (scalars.maximum(shape[dim] - 1, 1) if align_corners else shape[dim]))
    return grid
