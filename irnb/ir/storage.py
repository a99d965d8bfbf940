"""How elements lie in bytes: in MLIR's constants, and in IREE's buffers, which pack those narrower than a byte."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.ir.types import IntegerType, ScalarType, Type, dtype_of, element_of


def _scalar(type: Type) -> ScalarType:
    element = element_of(type)
    assert isinstance(element, ScalarType), type
    return element


def cast(x: Any, dtype: np.dtype) -> Any:
    """`astype`, but for f8E8M0FNU, to which ml_dtypes before 0.7 misrounds what is subnormal in f32."""
    if dtype.itemsize > 1 or x.dtype == dtype or dtype.type.__name__ != "float8_e8m0fnu":
        return x.astype(dtype, copy=False)
    fraction, exponent = np.frexp(x := x.astype(np.float64))
    biased = np.clip(exponent + 126 + (fraction >= 0.75), 0, 0xFF)
    return np.where((x > 0) & (x < np.inf), biased, 0xFF).astype(np.uint8).view(dtype)


def spelled_width(type: Type) -> int:
    """The bytes that one element takes in a hexadecimal constant."""
    return -(-_scalar(type).width // 8)


def is_packed(type: Type) -> bool:
    """Whether IREE puts several elements in a byte. It does not for i1, or for widths that do not divide 8."""
    return _scalar(type).width in (2, 4)


def from_bytes(data: np.ndarray, type: Type) -> np.ndarray:
    """The elements that the bytes of a constant spell, in a row. Bits past an element's width do not count."""
    element, dtype, count = _scalar(type), dtype_of(type), spelled_width(type)
    if element.width == 1:
        return data != 0
    if not element.is_padded:
        return data.view(dtype)
    if dtype.kind not in "iu":
        return (data & (1 << element.width) - 1).view(dtype)
    assert isinstance(element, IntegerType)
    words = np.zeros((data.size // count, dtype.itemsize), np.uint8)
    words[:, :count] = data.reshape(-1, count)
    return element.wrap_array(words.view(dtype).ravel())


def to_bytes(elements: np.ndarray, type: Type) -> np.ndarray:
    """The inverse of `from_bytes`."""
    element, row = _scalar(type), np.ravel(elements)
    if not element.is_padded:
        return row.view(np.uint8)
    words = row.view(f"u{row.itemsize}") & (1 << element.width) - 1
    return words.view(np.uint8).reshape(-1, row.itemsize)[:, : spelled_width(type)].ravel()


def unpack(data: np.ndarray, type: Type) -> np.ndarray:
    """The elements in the bytes of one of IREE's buffers, in a row. The first of a byte has its lowest bits."""
    if is_packed(type):
        data = (data[:, None] >> np.arange(0, 8, _scalar(type).width, dtype=np.uint8)).ravel()
    return from_bytes(data, type) if is_packed(type) else data.view(dtype_of(type))


def pack(elements: np.ndarray, type: Type) -> np.ndarray:
    """The inverse of `unpack`. Zeros fill the last byte."""
    if not is_packed(type):
        return np.ravel(elements).view(np.uint8)
    shifts = np.arange(0, 8, _scalar(type).width, dtype=np.uint8)
    data = np.pad(to_bytes(elements, type), (0, -elements.size % len(shifts)))
    return np.bitwise_or.reduce(data.reshape(-1, len(shifts)) << shifts, axis=1)
