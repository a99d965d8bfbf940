"""The ops of `torch.fft`, short-time transforms and their windows."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from irnb.aten import scalars
from irnb.aten.backend import Backend
from irnb.aten.complex import Complex, Field, as_complex, each_part
from irnb.aten.dtypes import DType
from irnb.aten.registry import Axes, Dim, Order, aten
from irnb.aten.rules.complex_ops import as_pairs, times
from irnb.aten.rules.creation import default_dtype
from irnb.aten.rules.dft import transform
from irnb.aten.rules.pointwise import as_float
from irnb.aten.rules.slicing import pad, pad_constant, remapped, roll
from irnb.aten.rules.views import move_dim, transpose_matrices, unfold
from irnb.aten.rules.windows import Window, overlapped
from irnb.aten.scalars import Scalar, Shape, Size, require
from irnb.aten.tensor import Tensor, constant, iota, where
from irnb.ir import Error, TensorType
from irnb.ir.types import f32, f64

_NORMS = {None: 0, "backward": 0, "ortho": 1, "forward": 2}  # a forward transform is divided by sqrt(n) that often


def _transformed(x: Field, dims: list[int], norm: int, forward: bool) -> Complex:
    x = each_part(x, as_float)
    for dim in reversed(dims):
        require(x.shape[dim], "gt", 0, f"dim {dim} cannot be empty")
        x = transform(each_part(x, partial(move_dim, source=dim, target=0)), -1 if forward else 1)
        x = x.map(partial(move_dim, source=0, target=dim))
    x = as_complex(x)
    count = constant(x.real.backend, x.real.count(dims), x.real.dtype)
    return x.map(lambda part: part / (count.sqrt() if norm == 1 else count)) if norm else x


@aten("_fft_c2c")
def complex_transform(x: Field, dims: Order, norm: int, forward: bool) -> Complex:
    return _transformed(x, dims, norm, forward)


@aten("_fft_r2c")
def real_transform(x: Tensor, dims: Order, norm: int, one_sided: bool) -> Complex:
    whole = _transformed(x, dims, norm, True)
    return whole.map(lambda part: part.slice(dims[-1], 0, x.shape[dims[-1]] // 2 + 1)) if one_sided else whole


@aten("_fft_c2r")
def inverse_real_transform(x: Complex, dims: Order, norm: int, length: Size) -> Tensor:
    """The half of the spectrum that is left out mirrors the other."""
    *others, dim = dims
    require(length, "gt", 0, "the result cannot be empty")
    x, place = _transformed(x, others, norm, False), iota(x.real.backend, length)
    whole = x.map(lambda part: remapped(part, {dim: place.minimum(length - place)}))
    whole.imag = where(whole.imag.positions(dim) * 2 > length, -whole.imag, whole.imag)
    return _transformed(whole, [dim], norm, False).real


def _resized(x: Field, sizes: dict[int, Size]) -> Any:
    amounts = [
        amount for dim in range(x.rank)[::-1] for amount in (0, sizes[dim] - x.shape[dim] if dim in sizes else 0)
    ]
    return each_part(x, lambda part: pad_constant(as_float(part), amounts))


def _family(name: str, forward: bool, from_real: bool = False, to_real: bool = False) -> None:
    @aten(f"fft_{name}n", f"fft_{name}2")
    def several(x: Field, lengths: Shape | None, dims: Order | None, norm: str | None) -> Field:
        if not x.rank or norm not in _NORMS or (from_real and isinstance(x, Complex)):
            raise Error(f"it cannot transform {x} with the norm '{norm}'")
        dims = list(range(x.rank - len(x.shape if lengths is None else lengths), x.rank)) if dims is None else dims
        sizes = {dim: size for dim, size in zip(dims, lengths or (), strict=False) if size != -1}
        scaling = _NORMS[norm] if forward else 2 - _NORMS[norm]
        if to_real:
            length = sizes.get(dims[-1], (x.shape[dims[-1]] - 1) * 2)
            half = as_complex(_resized(x, sizes | {dims[-1]: length // 2 + 1}))
            return inverse_real_transform(half.conjugate() if forward else half, dims, scaling, length)
        if from_real:
            half = real_transform(_resized(x, sizes), dims, scaling, True)
            return half if forward else half.conjugate()
        return _transformed(_resized(x, sizes), dims, scaling, forward)

    @aten(f"fft_{name}")
    def one(x: Field, length: Size | None, dim: Dim, norm: str | None) -> Field:
        return several(x, None if length is None else [length], [dim], norm)


_family("fft", True)
_family("ifft", False)
_family("rfft", True, from_real=True)
_family("ihfft", False, from_real=True)
_family("irfft", False, to_real=True)
_family("hfft", True, to_real=True)


@aten("fft_fftshift")
def centre(x: Field, dims: Axes) -> Field:
    return each_part(x, lambda part: roll(part, [x.shape[dim] // 2 for dim in dims], dims) if dims else part)


@aten("fft_ifftshift")
def uncentre(x: Field, dims: Axes) -> Field:
    return each_part(x, lambda part: roll(part, [-(x.shape[dim] // 2) for dim in dims], dims) if dims else part)


def _frequencies(name: str, one_sided: bool) -> None:
    @aten(name)
    def rule(
        length: Size,
        spacing: Scalar,
        dtype: DType | None = None,
        *_: object,
        backend: Backend,
        declared: TensorType | None,
    ) -> Tensor:
        require(length, "ge", 0, "a size cannot be negative")
        place = iota(backend, length // 2 + 1 if one_sided else length)
        cycles = place if one_sided else where(place * 2 < length, place, place - length)
        return (cycles.to(f64) / (length * spacing)).to(default_dtype(dtype, declared, f32))


_frequencies("fft_fftfreq", False)
_frequencies("fft_rfftfreq", True)


def _taper(like: Tensor, size: int, length: int | None, window: Field | None) -> Any:
    """The window in the middle of a frame."""
    length = size if length is None else length
    require(length, "le", size, "the window must fit in a frame")
    window = window or constant(like.backend, 1, like.dtype)
    return each_part(window, lambda part: part.expand([length]).pad([(size - length) // 2], [(size - length + 1) // 2]))


@aten("stft")
def short_time_transform(
    x: Field,
    size: int,
    hop: int | None,
    length: int | None,
    window: Field | None,
    normalized: bool,
    one_sided: bool | None,
    gives_complex: bool | None,
    aligned: bool | None = None,
) -> Field:
    if aligned and length is not None:
        x = each_part(x, lambda part: part.pad([(size - length) // 2], [(size - length) // 2]))
    frames = each_part(x, lambda part: unfold(part, x.rank - 1, size, size // 4 if hop is None else hop))
    frames = times(frames, _taper(as_complex(x).real, size, length, window))
    if isinstance(frames, Complex):
        spectra, gives_complex = _transformed(frames, [x.rank], normalized, True), gives_complex is not False
    else:
        spectra = real_transform(frames, [x.rank], normalized, one_sided is not False)
    spectra = spectra.map(transpose_matrices)
    return spectra if gives_complex else as_pairs(spectra)


@aten("stft.center")
def centred_transform(
    x: Field,
    size: int,
    hop: int | None,
    length: int | None,
    window: Field | None,
    centred: bool,
    mode: str,
    *others: Any,
) -> Field:
    x = each_part(x, lambda part: pad(part, [size // 2] * 2, mode)) if centred else x
    return short_time_transform(x, size, hop, length, window, *others)


@aten("istft")
def inverse_short_time_transform(
    x: Complex,
    size: int,
    hop: int | None,
    length: int | None,
    window: Tensor | None,
    centred: bool,
    normalized: bool,
    one_sided: bool | None,
    samples: Size | None,
    gives_complex: bool,
) -> Field:
    spectra, last, norm = x.map(transpose_matrices), x.rank - 1, 1 if normalized else 2
    frames = (
        _transformed(spectra, [last], norm, False)
        if gives_complex
        else inverse_real_transform(spectra, [last], norm, size)
    )
    taper, sliding = _taper(x.real, size, length, window), Window(size, size // 4 if hop is None else hop, 0, 1)
    total, start = (x.shape[-1] - 1) * sliding.stride + size, size // 2 * centred
    count = total - 2 * start if samples is None else samples
    energy = (taper * taper).expand([x.shape[-1], size])

    def joined(part: Tensor) -> Tensor:
        signal = overlapped(part, [sliding], [total]) / overlapped(energy, [sliding], [total])
        return pad_constant(signal, [-start, start + count - total])

    return each_part(times(frames, taper), joined)


def _cosine_window(name: str, *weights: float) -> None:
    @aten(f"{name}_window.periodic")
    def window(
        length: Size,
        periodic: bool,
        dtype: DType | None = None,
        *_: object,
        backend: Backend,
        declared: TensorType | None,
    ) -> Tensor:
        require(length, "ge", 0, "a size cannot be negative")
        angle = iota(backend, length).to(f64) * (2 * math.pi) / scalars.maximum(length - (not periodic), 1)
        values = sum((angle * k).math("cos") * weight for k, weight in enumerate(weights))
        return where(constant(backend, length, f64).eq(1), 1, values).to(default_dtype(dtype, declared, f32))

    @aten(f"{name}_window")
    def periodic(
        length: Size, dtype: DType | None = None, *_: object, backend: Backend, declared: TensorType | None
    ) -> Tensor:
        return window(length, True, dtype, backend=backend, declared=declared)


_cosine_window("hann", 0.5, -0.5)
_cosine_window("hamming", 0.54, -0.46)
_cosine_window("blackman", 0.42, -0.5, 0.08)
