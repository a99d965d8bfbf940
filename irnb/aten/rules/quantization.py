"""Affine quantization of plain tensors, as PyTorch 2 exports it and as training imitates it."""

from __future__ import annotations

from irnb.aten.dtypes import DType
from irnb.aten.registry import Axis, aten
from irnb.aten.scalars import Scalar
from irnb.aten.tensor import Tensor
from irnb.ir.types import f32

Parameter = Tensor | Scalar


def _per_tensor(name: str) -> list[str]:
    return [f"torch.quantized_decomposed.{name}_per_tensor{overload}" for overload in ("", ".tensor")]


def _single(value: Parameter) -> Parameter:
    return value.reshape([]) if isinstance(value, Tensor) else value


def _levels(x: Tensor, scale: Parameter, zero: Parameter, least: int, greatest: int) -> Tensor:
    return ((x.widened() * (1.0 / scale)).math("roundeven") + zero).maximum(least).minimum(greatest)


@aten(*_per_tensor("quantize"))
def quantize(
    x: Tensor, scale: Tensor | Scalar, zero: Tensor | Scalar, least: int, greatest: int, dtype: DType
) -> Tensor:
    return _levels(x, _single(scale), _single(zero), least, greatest).to(dtype)


@aten(*_per_tensor("dequantize"))
def dequantize(
    x: Tensor,
    scale: Tensor | Scalar,
    zero: Tensor | Scalar,
    least: object,
    greatest: object,
    stored: object,
    dtype: DType | None = None,
) -> Tensor:
    return ((x.to(dtype or f32).widened() - _single(zero)) * _single(scale)).to(dtype or f32)


@aten("torch.quantized_decomposed.quantize_per_channel")
def quantize_channels(
    x: Tensor, scales: Tensor, zeros: Tensor, dim: Axis, least: int, greatest: int, dtype: DType
) -> Tensor:
    return _levels(x, scales.along(dim, x.shape), zeros.along(dim, x.shape), least, greatest).to(dtype)


@aten("torch.quantized_decomposed.dequantize_per_channel")
def dequantize_channels(
    x: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    dim: Axis,
    least: object,
    greatest: object,
    stored: object,
    dtype: DType | None = None,
) -> Tensor:
    levels = x.to(scales.dtype).widened() - (0 if zeros is None else zeros.along(dim, x.shape))
    return (levels * scales.along(dim, x.shape)).to(dtype or f32)


def _imitated(x: Tensor, scale: Parameter, zero: Parameter, least: int, greatest: int) -> Tensor:
    """NaN gets the least level."""
    return ((_levels(x, scale, zero, least, greatest).binary("fmax", least) - zero) * scale).to(x.dtype)


@aten("fake_quantize_per_tensor_affine", "fake_quantize_per_tensor_affine.tensor_qparams")
def imitate(x: Tensor, scale: Tensor | Scalar, zero: Tensor | Scalar, least: int, greatest: int) -> Tensor:
    return _imitated(x, _single(scale), _single(zero), least, greatest)


@aten("fake_quantize_per_channel_affine")
def imitate_channels(x: Tensor, scales: Tensor, zeros: Tensor, dim: Axis, least: int, greatest: int) -> Tensor:
    return _imitated(x, scales.along(dim, x.shape), zeros.along(dim, x.shape), least, greatest)
