"""MLIR's types. They are immutable and interned, so `is` compares them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from irnb.ir.interning import interned

Shape = tuple[int | None, ...]  # None is a dynamic size


class Type:
    """A type, known by its spelling."""

    text: str
    is_definite = True  # whether irnb knows enough of it to check the ops that use it

    def _derive(self) -> dict[str, object]:
        return {"text": self._spell()}

    def _spell(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.text


class OpaqueType(Type):
    """A dialect's type, or a builtin one that irnb only carries along, such as `tuple<...>`."""

    def __new__(cls, text: str) -> Self:
        return interned(cls, text=text)


class IndefiniteType(OpaqueType):
    """An unranked tensor or memref, or a scalable vector. `head` is what precedes the element, as in `tensor<*x`."""

    is_definite = False
    head: str
    element: Type
    suffix: str

    def __new__(cls, head: str, element: Type, suffix: str = "") -> Self:
        return interned(cls, head=head, element=element, suffix=suffix)

    def _spell(self) -> str:
        return f"{self.head}{self.element}{self.suffix and ', '}{self.suffix}>"

    def with_element(self, element: Type) -> Self:
        return type(self)(self.head, element)


class _UnknownType(OpaqueType):
    is_definite = False


class ScalarType(Type):
    """An integer, index, float or complex type."""

    width: int

    def __new__(cls, text: str, width: int) -> Self:
        return interned(cls, text=text, width=width)

    @property
    def dtype(self) -> np.dtype | None:
        """How NumPy holds it, if it can. Signless integers are held as signed."""
        return _dtype_named(self.text)

    @cached_property
    def is_padded(self) -> bool:
        """Whether its dtype has more bits than it does, as that of i4 or i24 has. That of i1 needs no such care."""
        return self.dtype is not None and 1 < self.width < 8 * self.dtype.itemsize


class IntegerType(ScalarType):
    """`i32`, `si32`, `ui32` or `index`."""

    def wrap(self, value: int) -> int:
        """The value with the same low bits that this type's dtype would hold."""
        value &= (1 << self.width) - 1
        if self.width > 1 and not self.text.startswith("u") and value >> (self.width - 1):
            return value - (1 << self.width)
        return value

    def wrap_array(self, values: Any) -> Any:
        """`wrap` for NumPy's own integers, in the narrowest of them that holds this type."""
        size = dtype_of(self).itemsize
        spare, kind = 8 * size - self.width, "u" if self.text.startswith("u") else "i"
        return values.astype(f"{kind}{size}") << spare >> spare


class FloatType(ScalarType):
    """`f32`, `bf16`, `f8E5M2` and so on."""


class ComplexType(ScalarType):
    """`complex<f32>`."""

    @property
    def part(self) -> ScalarType:
        """The type of its real and imaginary parts."""
        text = self.text.removeprefix("complex<")[:-1]
        return (IntegerType if text[0] in "isu" else FloatType)(text, self.width // 2)


class ShapedType(Type):
    """A tensor, memref or vector. `suffix` is the encoding, layout or memory space, as text."""

    keyword: ClassVar[str]
    shape: Shape
    element: Type
    suffix: str
    rank: int

    def __new__(cls, shape: Sequence[int | None], element: Type, suffix: str = "") -> Self:
        return interned(cls, shape=tuple(shape), element=element, suffix=suffix)

    def _spell(self) -> str:
        sizes = "".join(["?x" if size is None else f"{size}x" for size in self.shape])
        return f"{self.keyword}<{sizes}{self.element.text}{self.suffix and ', '}{self.suffix}>"

    def _derive(self) -> dict[str, object]:
        return {"text": self._spell(), "rank": len(self.shape)}

    @cached_property
    def size(self) -> int | None:
        """The number of elements, if it is static."""
        return static_product(self.shape)

    @property
    def dynamic_dims(self) -> list[int]:
        return [dim for dim, size in enumerate(self.shape) if size is None] if None in self.shape else []

    def with_shape(self, shape: Sequence[int | None]) -> Self:
        return type(self)(shape, self.element)

    def with_element(self, element: Type) -> Self:
        return type(self)(self.shape, element)

    def admits(self, shape: Sequence[int | None]) -> bool:
        """Whether a value could have both this type's shape and the given one."""
        return len(shape) == self.rank and all(
            a is None or b is None or a == b for a, b in zip(self.shape, shape, strict=True)
        )


class TensorType(ShapedType):
    keyword = "tensor"


class MemRefType(ShapedType):
    keyword = "memref"


class VectorType(ShapedType):
    keyword = "vector"


class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __new__(cls, inputs: Sequence[Type], results: Sequence[Type]) -> Self:
        return interned(cls, inputs=tuple(inputs), results=tuple(results))

    def _spell(self) -> str:
        return f"({', '.join(map(str, self.inputs))}) -> {spell_results(self.results)}"


_CONTAINERS = (ShapedType, IndefiniteType)


def spell_results(types: Sequence[Type]) -> str:
    """What follows an arrow: parentheses are needed unless there is one plain type."""
    if len(types) == 1 and not isinstance(types[0], FunctionType):
        return types[0].text
    return f"({', '.join(map(str, types))})"


def static_product(sizes: Sequence[int | None]) -> int | None:
    return None if None in sizes else math.prod(sizes)  # type: ignore[arg-type]


def element_of(type: Type) -> Type:
    return type.element if isinstance(type, _CONTAINERS) else type


def shape_of(type: Type) -> Shape:
    return type.shape if isinstance(type, ShapedType) else ()


def dtype_of(type: Type) -> np.dtype:
    """The dtype of a scalar type or of a shaped type's elements. KeyError if NumPy has none."""
    if (dtype := _dtype_named(element_of(type).text)) is None:
        raise KeyError(type)
    return dtype


def like(type: Type, element: Type) -> Type:
    """`element`, in the shape of `type` if that has one."""
    return type.with_element(element) if isinstance(type, _CONTAINERS) else element


def integer(width: int) -> IntegerType:
    return IntegerType(f"i{width}", width)


_NUMPY_NAMES = {
    **{
        f"{sign}i{width}": f"{sign.strip('s')}int{max(8, 1 << (width - 1).bit_length())}" if width > 1 else "bool"
        for sign in ("", "s", "u")
        for width in range(1, 65)
    },
    **{f"f{width}": f"float{width}" for width in (16, 32, 64)},
    "index": "int64",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}
_FP8 = ("E3M4", "E4M3", "E4M3FN", "E4M3FNUZ", "E4M3B11FNUZ", "E5M2", "E5M2FNUZ", "E8M0FNU")
_ML_DTYPES_NAMES = {
    "bf16": "bfloat16",
    **{f"f8{layout}": f"float8_{layout.lower()}" for layout in _FP8},
    **{name: f"float{name[1]}_{name[2:].lower()}" for name in ("f6E2M3FN", "f6E3M2FN", "f4E2M1FN")},
    **{f"{sign}i{width}": f"{sign.strip('s')}int{width}" for sign in ("", "s", "u") for width in (2, 4)},
}


@lru_cache(maxsize=256)
def _dtype_named(text: str) -> np.dtype | None:
    if text in _ML_DTYPES_NAMES:
        import ml_dtypes  # only when needed: it takes longer to import than all of irnb

        return np.dtype(getattr(ml_dtypes, _ML_DTYPES_NAMES[text]))
    return np.dtype(_NUMPY_NAMES[text]) if text in _NUMPY_NAMES else None


i1, i8, i16, i32, i64 = map(integer, (1, 8, 16, 32, 64))
index = IntegerType("index", 64)
f16, bf16, f32, f64 = FloatType("f16", 16), FloatType("bf16", 16), FloatType("f32", 32), FloatType("f64", 64)
UNKNOWN = _UnknownType("<unknown>")  # an opaque op's result, until a use spells its type
