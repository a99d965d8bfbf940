"""Attributes: immutable, hashable values.

Where Python has the thing already, that is used: `str`, `bool`, `int` (an i64), `tuple` (an array), and types and
affine maps stand for themselves. The classes here cover the rest.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from irnb.ir.diagnostics import Error
from irnb.ir.types import FloatType, IntegerType, ScalarType, ShapedType, Type, dtype_of, i1, i64

Attribute = Any
DYNAMIC = -(2**63)  # marks the entries of a static list that an operand supplies
ELIDED = "__elided__"


@dataclass(frozen=True, slots=True)
class OpaqueAttribute:
    """A dialect's attribute, or a builtin one that irnb only carries along."""

    text: str
    type: Type | None = None


UNIT = OpaqueAttribute("unit")


@dataclass(frozen=True, slots=True, eq=False)
class Number:
    """A float, or an integer that is neither i1 nor i64."""

    value: int | float
    type: Type

    def __index__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __eq__(self, other: object) -> bool:
        # By spelling, so that NaN equals itself and the two zeros differ.
        return isinstance(other, Number) and self.type is other.type and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash((repr(self.value), self.type))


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

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Dense) and self.type is other.type and self.data.tobytes() == other.data.tobytes()
        )

    def __hash__(self) -> int:
        return hash((self.type, self.data.flat[:16].tobytes()))


@dataclass(eq=False)
class Blob:
    """An entry of `dialect_resources`. `digits` is its hex text, or None if the file does not have it."""

    name: str
    digits: str | None = None

    @cached_property
    def data(self) -> np.ndarray:
        if self.digits is None:
            cause = "were elided from the text" if self.name == ELIDED else f"('{self.name}') are not in the text"
            raise Error(f"the values of this constant {cause}")
        try:
            return np.frombuffer(bytes.fromhex(self.digits[10:]), np.uint8)  # past "0x" and the alignment
        except ValueError:
            raise Error(f"resource '{self.name}' is not valid hexadecimal") from None


@dataclass(frozen=True, slots=True)
class Resource:
    """`dense_resource<...>`."""

    blob: Blob
    type: ShapedType

    @property
    def array(self) -> np.ndarray:
        data, dtype = self.blob.data, dtype_of(self.type)
        if data.size != (expected := (self.type.size or 0) * dtype.itemsize):
            raise Error(f"resource '{self.blob.name}' has {data.size} bytes, but {self.type} needs {expected}")
        return data.view(dtype).reshape(self.type.shape)  # type: ignore[arg-type]


def make_constant(value: Any, type: Type) -> Attribute:
    """The attribute for a number or array, rounded or wrapped to the type. A number fills a shaped type."""
    if isinstance(type, ShapedType):
        if np.ndim(value) == 0 and isinstance(type.element, IntegerType):
            value = type.element.wrap(int(value))
        with np.errstate(over="ignore"):
            return Dense(np.asarray(value).astype(dtype_of(type), order="C", copy=False), type)
    if isinstance(type, FloatType):
        with np.errstate(over="ignore"):
            return Number(float(type.dtype.type(value) if type.dtype else value), type)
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
    return -(-element.width // 8)
