"""Upsampling. Source positions are worked out in the type that PyTorch uses, so that they round alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from irnb.aten import dtypes, scalars
from irnb.aten.dtypes import DType, si64
from irnb.aten.registry import aten
from irnb.aten.rules.reductions import widened_floats
from irnb.aten.rules.slicing import remapped
from irnb.aten.rules.views import ravel, repeated, unflatten
from irnb.aten.scalars import Scalar, Shape, Size, require
from irnb.aten.tensor import Tensor, constant, iota, where
from irnb.ir import Error
from irnb.ir.types import f32, index

Targets = dict[int, tuple[Size, Scalar | None]]  # for each resized dim, its new size and the factor that was asked for


def _scaled(length: Size, factor: Any) -> Size:
    is_whole = isinstance(factor, float) and factor.is_integer()
    return scalars.to(length * (int(factor) if is_whole else factor), index)


def _targets(x: Tensor, sizes: Shape | None, factors: Sequence[Scalar | None] | None) -> Targets:
    lengths = x.shape[2:]
    if len(sizes or factors or ()) != len(lengths):
        raise Error(f"it needs a size or a factor for each of {len(lengths)} dims")
    scales: Sequence[Any] = factors or [None] * len(lengths)
    sizes = sizes or [_scaled(length, factor) for length, factor in zip(lengths, scales, strict=True)]
    scales = [None if isinstance(factor, int | float) and factor <= 0 else factor for factor in scales]  # not given
    for size in (*lengths, *sizes):
        require(size, "gt", 0, "the sizes before and after must be positive")
    return dict(enumerate(zip(sizes, scales, strict=True), 2))


def _ratio(x: Tensor, length: Size, size: Size, factor: Scalar | None, dtype: DType) -> Tensor:
    return constant(x.backend, length, dtype) / size if factor is None else constant(x.backend, 1 / factor, dtype)


def _repeats(length: Size, size: Size, factor: Scalar | None) -> int | None:
    """How often each element is repeated, if that is a power of two, whose reciprocal is exact."""
    counts = (count for count in (1, 2, 4, 8, 16) if factor in (None, count))
    return next((count for count in counts if scalars.cancelled([size], [length]) == (count, 1)), None)


def _nearest(x: Tensor, targets: Targets, offset: float) -> Tensor:
    repeats = [count for dim, target in targets.items() if (count := _repeats(x.shape[dim], *target))]
    if len(repeats) == len(targets):
        return repeated(x, dict(zip(targets, repeats, strict=True)))
    sources = {}
    for dim, (size, factor) in targets.items():
        position = (iota(x.backend, size).to(f32) + offset) * _ratio(x, x.shape[dim], size, factor, f32)
        sources[dim] = position.to(si64).minimum(x.shape[dim] - 1)
    return remapped(x, sources)


def cubic_weights(t: Tensor) -> list[Tensor]:
    """Keys' kernel with a = -0.75, at the two neighbours on each side."""
    near = [(1.25 * d - 2.25) * d * d + 1 for d in (t, 1 - t)]
    far = [((-0.75 * d + 3.75) * d - 6) * d + 3 for d in (t + 1, 2 - t)]
    return [far[0], *near, far[1]]


def _interpolated(x: Tensor, targets: Targets, align_corners: bool, cubic: bool) -> Tensor:
    if not x.is_float:
        raise Error(f"it needs floats, not {x.dtype}")
    y, dtype = x, dtypes.widened(x.dtype)
    for dim, (size, factor) in reversed(targets.items()):
        length, place = x.shape[dim], iota(x.backend, size).to(dtype)
        if factor is not None and not cubic:  # a dim that keeps its size is copied, whatever the factor
            factor = scalars.choose(scalars.compare(size, "eq", length), 1.0, factor)
        if align_corners:
            position = place * _ratio(x, length - 1, scalars.maximum(size - 1, 1), None, dtype)
        else:
            position = (place + 0.5) * _ratio(x, length, size, factor, dtype) - 0.5
        position = position if cubic else position.maximum(0)
        floor = position.math("floor")
        weights = cubic_weights(position - floor) if cubic else [1 - (position - floor), position - floor]
        terms = [
            remapped(y, {dim: (floor.to(si64) + step).maximum(0).minimum(length - 1)}).widened()
            * weight.along(dim, y.shape_with(dim, size))
            for step, weight in enumerate(weights, -cubic)
        ]
        y = sum(terms[1:], terms[0])
    return y.to(x.dtype)


def _filtered(x: Tensor, targets: Targets, align_corners: bool, cubic: bool) -> Tensor:
    """With antialiasing: the kernel widens as the image shrinks, and its weights are scaled to add up to 1."""
    y = widened_floats(x)
    for dim, (size, factor) in reversed(targets.items()):
        length = x.shape[dim]
        if align_corners:
            ratio = scalars.choose(scalars.compare(size, "gt", 1), (length - 1) / scalars.maximum(size - 1, 1), 0.0)
        else:
            ratio = scalars.choose(
                scalars.compare(size, "eq", length), 1.0, length / size if factor is None else 1 / factor
            )
        stretch = scalars.maximum(ratio, 1.0)
        reach = stretch * (2 if cubic else 1)
        centre = ((iota(x.backend, size).to(y.dtype) + 0.5) * ratio).unsqueeze(1)
        place = (centre - reach + 0.5).to(si64).maximum(0) + iota(x.backend, scalars.to(reach * 2, index) + 2)
        d = abs((place - centre + 0.5) / stretch)
        curve = where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((d - 5) * d + 8) * d * -0.5 + 2) if cubic else 1 - d
        counts = (d < (2 if cubic else 1)) & (place < length)
        weights = where(counts, curve, 0)
        taken = unflatten(remapped(y, {dim: ravel(place.minimum(length - 1))}), dim, place.shape)
        counts, weights = (
            part.reindex(taken.shape, [dim, dim + 1]) for part in (counts, weights / weights.sum([1], True))
        )
        y = where(counts, taken * weights, 0).sum([dim + 1])
    return y.to(x.dtype)


def _nearest_family(name: str, offset: float) -> None:
    @aten(*(f"{name}{rank}d.vec" for rank in (1, 2, 3)))
    def listed(x: Tensor, sizes: Shape | None, factors: list[Scalar] | None) -> Tensor:
        return _nearest(x, _targets(x, sizes, factors), offset)

    @aten(*(f"{name}{rank}d" for rank in (1, 2, 3)))
    def spelled(x: Tensor, sizes: Shape, *factors: Any) -> Tensor:
        return _nearest(x, _targets(x, sizes, factors), offset)


def _smooth_family(resize: Callable[[Tensor, Targets, bool, bool], Tensor], *names: str, cubic: bool) -> None:
    @aten(*(f"{name}.vec" for name in names))
    def listed(x: Tensor, sizes: Shape | None, align_corners: bool, factors: list[Scalar] | None) -> Tensor:
        return resize(x, _targets(x, sizes, factors), align_corners, cubic)

    @aten(*names)
    def spelled(x: Tensor, sizes: Shape, align_corners: bool, *factors: Any) -> Tensor:
        return resize(x, _targets(x, sizes, factors), align_corners, cubic)


_nearest_family("upsample_nearest", 0)
_nearest_family("_upsample_nearest_exact", 0.5)
_smooth_family(_interpolated, "upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", cubic=False)
_smooth_family(_interpolated, "upsample_bicubic2d", cubic=True)
_smooth_family(_filtered, "_upsample_bilinear2d_aa", cubic=False)
_smooth_family(_filtered, "_upsample_bicubic2d_aa", cubic=True)
