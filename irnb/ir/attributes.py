"""Attributes: immutable, hashable values.

Where Python has the thing already, that is used: `str`, `bool`, `int` (an i64), `tuple` (an array), and types and
affine maps stand for themselves. The classes here cover the rest.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from irnb.ir import storage
from irnb.ir.diagnostics import Error, Location
from irnb.ir.hexadecimal import ALIGNMENT_BYTES, Hex
from irnb.ir.types import ComplexType, FloatType, IntegerType, ScalarType, ShapedType, Type, dtype_of, f32, f64, i1, i64

Attribute = Any
DYNAMIC = -(2**63)  # marks the entries of a static list that an operand supplies
ELIDED = "__elided__"


@dataclass(frozen=True, slots=True)
class OpaqueAttribute:
    """A dialect's attribute, or a builtin one that irnb only carries along."""

    text: str
    type: Type | None = None


UNIT = OpaqueAttribute("unit")


class ExactFloat(float):
    """A float that keeps its literal, since a Python float would lose a NaN's payload, or the digits of an f80.

    The bits of a format that NumPy lacks read as NaN.
    """

    literal: str
    type: Type


@dataclass(frozen=True, slots=True, eq=False)
class Number:
    """A float, or an integer that is neither i1 nor i64."""

    value: int | float
    type: Type

    def __index__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def _identity(self) -> object:
        """Floats go by their bits, so that a NaN equals itself and the two zeros differ."""
        value = self.value
        if isinstance(value, ExactFloat):
            return value.literal
        return struct.pack("d", value) if isinstance(value, float) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and self.type is other.type and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash((self._identity(), self.type))


@dataclass(frozen=True, slots=True)
class SymbolRef:
    """`@outer::@inner`."""

    path: tuple[str, ...]


class DenseArray(tuple):
    """`array<i64: 1, 2>`."""

    element: Type

    def __new__(cls, values: Iterable[int | float], element: Type = i64) -> Self:
        array = super().__new__(cls, values)
        array.element = element
        return array


class Dictionary(dict[str, Attribute]):
    """A dictionary attribute. It is never changed once it is on an op."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


class Dense:
    """`dense<...>`. `data` has the type's shape, or rank 0 for a splat."""

    def __init__(self, data: np.ndarray, type: ShapedType) -> None:
        self.data = data.reshape(()) if data.size == 1 else data.view()
        self.data.flags.writeable = False
        self.type = type

    @property
    def is_splat(self) -> bool:
        return self.data.ndim == 0

    @property
    def array(self) -> np.ndarray:
        return np.broadcast_to(self.data, self.type.shape)  # type: ignore[arg-type]

    @property
    def stored(self) -> int:
        """How many elements it holds: one for a splat."""
        return self.data.size

    def head(self, count: int) -> bytes:
        """The bytes of its first elements."""
        return self.data.flat[:count].tobytes()

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Dense) or self.type is not other.type or self.head(16) != other.head(16):
            return False
        return np.array_equal(np.ravel(self.data).view(np.uint8), np.ravel(other.data).view(np.uint8))

    def __hash__(self) -> int:
        return hash((self.type, self.head(16)))


class EncodedDense(Dense):
    """A long `dense<"0x...">`, decoded when its elements are first needed."""

    def __init__(self, digits: Hex, type: ShapedType, location: Location) -> None:
        self.digits = digits
        self.type = type
        self._location = location

    def _decode(self, count: int | None = None) -> np.ndarray:
        try:
            data = self.digits.decode("this constant", count=count and count * storage.spelled_width(self.type))
        except Error as error:
            raise Error(error.message, self._location) from None
        elements = storage.from_bytes(data, self.type)
        elements.flags.writeable = False
        return elements

    @cached_property
    def data(self) -> np.ndarray:  # type: ignore[override]
        return self._decode().reshape(self.type.shape)  # type: ignore[arg-type]

    @property
    def is_splat(self) -> bool:
        return False

    @property
    def stored(self) -> int:
        return self.type.size or 0

    def head(self, count: int) -> bytes:
        return self._decode(count).tobytes()


@dataclass(eq=False)
class Blob:
    """An entry of `dialect_resources`. `digits` is None if the file does not have it."""

    name: str
    digits: Hex | None = None

    @cached_property
    def data(self) -> np.ndarray:
        if self.digits is None:
            cause = "were elided from the text" if self.name == ELIDED else f"('{self.name}') are not in the text"
            raise Error(f"the values of this constant {cause}")
        return self.digits.decode(f"resource '{self.name}'", skip=ALIGNMENT_BYTES)


@dataclass(frozen=True, slots=True)
class Resource:
    """`dense_resource<...>`."""

    blob: Blob
    type: ShapedType

    @property
    def array(self) -> np.ndarray:
        data, size = self.blob.data, self.type.size or 0
        if data.size == (expected := size * storage.spelled_width(self.type)):
            elements = storage.from_bytes(data, self.type)
        elif storage.is_packed(self.type) and data.size == -(-size * self.type.element.width // 8):  # type: ignore[attr-defined]
            elements = storage.unpack(data, self.type)[:size]
        else:
            raise Error(f"resource '{self.blob.name}' has {data.size} bytes, but {self.type} needs {expected}")
        elements.flags.writeable = False
        return elements.reshape(self.type.shape)  # type: ignore[arg-type]


def make_constant(value: Any, type: Type) -> Attribute:
    """The attribute for a number or array, rounded or wrapped to the type. A number fills a shaped type."""
    if isinstance(type, ShapedType):
        if np.ndim(value) == 0 and isinstance(type.element, IntegerType):
            value = type.element.wrap(int(value))
        elif isinstance(type.element, IntegerType) and type.element.is_padded:
            value = type.element.wrap_array(np.asarray(value))
        with np.errstate(over="ignore"):
            return Dense(np.asarray(storage.cast(np.asarray(value), dtype_of(type)), order="C"), type)
    if isinstance(type, ComplexType):
        return tuple(make_constant(part, type.part) for part in (complex(value).real, complex(value).imag))
    if isinstance(type, FloatType):
        if isinstance(value, ExactFloat) and value.type is type:
            return Number(value, type)
        if type is f64 or (type is f32 and isinstance(value, float) and abs(value) < 1e38):  # cannot overflow
            return Number(float(value if type is f64 else np.float32(value)), type)
        with np.errstate(over="ignore"):
            return Number(float(storage.cast(np.asarray(value, np.float64), type.dtype) if type.dtype else value), type)
    assert isinstance(type, IntegerType), type
    wrapped = type.wrap(int(value))
    return bool(wrapped) if type is i1 else wrapped if type is i64 else Number(wrapped, type)


def type_of(attribute: Attribute) -> Type | None:
    if isinstance(attribute, int):
        return i1 if isinstance(attribute, bool) else i64
    return getattr(attribute, "type", None)


def byte_width(type: Type) -> int:
    """The bytes that one element of a scalar or shaped type takes in memory."""
    element = type.element if isinstance(type, ShapedType) else type
    assert isinstance(element, ScalarType), type
    return storage.spelled_width(element) if element.dtype is None else element.dtype.itemsize


def static_bytes(type: Type) -> int:
    """The bytes that a shaped type takes in memory. 0 if that is not static, and for any other type."""
    return (type.size or 0) * byte_width(type) if isinstance(type, ShapedType) else 0
