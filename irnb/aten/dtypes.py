"""PyTorch's element types, as torch tensor types spell them, and how they promote."""

from __future__ import annotations

import math

from irnb.ir import FloatType, IntegerType, ScalarType
from irnb.ir.types import ComplexType, bf16, f16, f32, f64, i1

DType = ScalarType
BOOL, INTEGER, FLOAT = range(3)

si8, si16, si32, si64 = (IntegerType(f"si{width}", width) for width in (8, 16, 32, 64))
ui8, ui16, ui32, ui64 = (IntegerType(f"ui{width}", width) for width in (8, 16, 32, 64))

# The numbers of c10::ScalarType.
BY_CODE: dict[int, DType] = {
    **dict(enumerate([ui8, si8, si16, si32, si64, f16, f32, f64])),
    11: i1,
    15: bf16,
    **{23 + i: FloatType(f"f8{name}", 8) for i, name in enumerate(["E5M2", "E4M3FN", "E5M2FNUZ", "E4M3FNUZ"])},
    27: ui16,
    28: ui32,
    29: ui64,
}
# A complex type's number, and the type itself, by the type of its parts.
COMPLEX_CODES: dict[DType, int] = {f16: 8, f32: 9, f64: 10}
COMPLEX: dict[DType, DType] = {part: ComplexType(f"complex<{part}>", 2 * part.width) for part in COMPLEX_CODES}


def kind(dtype: DType) -> int:
    return FLOAT if isinstance(dtype, FloatType) else BOOL if dtype is i1 else INTEGER


def is_unsigned(dtype: DType) -> bool:
    return dtype is i1 or dtype.text.startswith("u")


def promote(a: DType, b: DType) -> DType:
    """`torch.promote_types`."""
    if a is b or kind(a) != kind(b):
        return max(a, b, key=kind)
    if kind(a) == FLOAT:
        return f32 if a.width == b.width else max(a, b, key=lambda dtype: dtype.width)
    width = max(dtype.width * (1 + (is_unsigned(dtype) and is_unsigned(a) != is_unsigned(b))) for dtype in (a, b))
    return IntegerType(f"{'u' if is_unsigned(a) and is_unsigned(b) else 's'}i{min(width, 64)}", min(width, 64))


def widened(dtype: DType) -> DType:
    """The type that PyTorch computes in."""
    return f32 if kind(dtype) == FLOAT and dtype.width < 32 else dtype


def limits(dtype: DType) -> tuple[int | float, int | float]:
    """The least and the greatest value."""
    if kind(dtype) == FLOAT:
        return -math.inf, math.inf
    least = 0 if is_unsigned(dtype) else -(1 << dtype.width - 1)
    return least, least + (1 << dtype.width) - 1
