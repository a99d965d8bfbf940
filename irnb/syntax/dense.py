"""Number literals and the contents of `dense<...>`, read and written."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from irnb.ir import Dense, Error, FloatType, IntegerType, Location, Number, ScalarType, ShapedType, Type, storage
from irnb.ir.attributes import EncodedDense, ExactFloat
from irnb.ir.hexadecimal import Hex
from irnb.ir.types import ComplexType, dtype_of, i1

_MOST_SPELLED = 100  # longer constants are written as hex, as MLIR does
_MOST_DECODED_EARLY = 4096  # bytes
_ELEMENT = re.compile(r"[^\s,\[\]()]+")
_INNERMOST = re.compile(r"\[([^\[\]]*)\]")


def read_number(text: str, type: Type) -> int | float:
    """A literal's value in a scalar type. Raises ValueError with the cause."""
    if text in ("true", "false") and type is i1:
        return text == "true"
    is_hex = "x" in text
    if isinstance(type, FloatType):
        if type.dtype is None:
            return _exact(math.nan if is_hex and _read_bits(text, type) >= 0 else _read_float(text, type), text, type)
        return _from_bits(_read_bits(text, type), type) if is_hex else _read_float(text, type)
    if not isinstance(type, IntegerType) or not (is_hex or text.lstrip("-").isdecimal()):
        raise ValueError(f"{text} is not a value of type {type}")
    value = int(text, 16 if is_hex else 10)
    if not -(1 << type.width) <= 2 * value < 2 << type.width or (value < 0 and type.text[0] == "u"):
        raise ValueError(f"{text} does not fit in {type}")
    return type.wrap(value)


def _read_float(text: str, type: Type) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text[:40]} is not a value of type {type}") from None


def _read_bits(text: str, type: FloatType) -> int:
    if not 0 <= (bits := int(text, 16)) < 1 << type.width:
        raise ValueError(f"{text} cannot be read as the bits of an {type}")
    return bits


def _exact(value: float, literal: str, type: Type) -> ExactFloat:
    exact = ExactFloat(value)
    exact.literal, exact.type = literal, type
    return exact


def _from_bits(bits: int, type: FloatType) -> float:
    dtype = dtype_of(type)
    with np.errstate(invalid="ignore"):
        value = float(np.array(bits, f"u{dtype.itemsize}").view(dtype))
    return value if _bits(value, dtype) == bits else _exact(value, f"0x{bits:X}", type)


def _bits(value: Any, dtype: np.dtype) -> int:
    if isinstance(value, ExactFloat):
        return int(value.literal, 16)
    with np.errstate(all="ignore"):
        return int(np.array(value, dtype).view(f"u{dtype.itemsize}"))


def spell_number(value: Any, type: Type) -> str:
    if not isinstance(type, FloatType):
        return str(bool(value)).lower() if type is i1 else str(int(value))
    dtype = type.dtype or np.dtype(np.float64)
    if isinstance(value, Number):
        value = value.value
    if isinstance(value, ExactFloat):
        return value.literal
    if not math.isfinite(value):
        return f"0x{_bits(value, dtype):0{-(-type.width // 4)}X}"
    value = float(value)
    short = f"{value:.6e}"
    with np.errstate(over="ignore"):
        if float(dtype.type(float(short))) == value:
            return short
    return np.format_float_scientific(dtype.type(value), unique=True, min_digits=1)


def _static_size(type: ShapedType) -> int:
    if type.size is None:
        raise ValueError(f"a constant needs a static shape, not {type}")
    return type.size


def read_hex(digits: Hex, type: ShapedType, location: Location) -> Dense:
    """The elements of `dense<"0x...">`. Raises ValueError with the cause."""
    width, size = storage.spelled_width(type), _static_size(type)
    is_packed = type.element is i1 and len(digits) != size and len(digits) in (1, -(-size // 8))  # as in older files
    if not is_packed and len(digits) not in (width, size * width):
        raise ValueError(f"the constant has {len(digits)} bytes, but {type} needs {size * width}")
    if len(digits) > _MOST_DECODED_EARLY and type.element is not i1:
        return EncodedDense(digits, type, location)
    try:
        data = digits.decode("this constant")
    except Error as error:
        raise ValueError(error.message) from None
    if is_packed:
        data = np.unpackbits(data, bitorder="little")[: 1 if data.size == 1 and size > 8 else size]
    elements = storage.from_bytes(data, type)
    return Dense(elements if elements.size == 1 else elements.reshape(type.shape), type)  # type: ignore[arg-type]


def read_dense(text: str, type: ShapedType) -> Dense:
    """The numbers between `dense<` and `>`. Raises ValueError with the cause."""
    size, shape, part = _static_size(type), [size or 0 for size in type.shape], _part_type(type.element)
    words, dtype = _ELEMENT.findall(text), dtype_of(part)
    with np.errstate(all="ignore"):
        if not isinstance(part, FloatType):
            elements = np.array([read_number(word, part) for word in words], dtype)
        elif "x" in text:
            elements = np.array([_bits(read_number(word, part), dtype) for word in words], f"u{dtype.itemsize}")
        else:
            elements = storage.cast(np.array([_read_float(word, part) for word in words], np.float64), dtype)
    if part is not type.element and elements.size % 2:
        raise ValueError(f"each element of {type} is a pair, as in (1.0, 0.0)")
    elements = elements.view(dtype_of(type))
    if text.startswith("[") or elements.size != 1:
        if elements.size != size:
            raise ValueError(f"the constant has {elements.size} elements, but {type} has {size}")
        if size and _nesting(text, len(shape)) != shape:
            raise ValueError(f"the constant's brackets do not have the shape of {type}")
    return Dense(elements if elements.size == 1 else elements.reshape(shape), type)


def _nesting(text: str, rank: int) -> list[int] | None:
    """The shape that the brackets spell, unless it is ragged."""
    text, shape = re.sub(r"\([^()]*\)", "", text), list[int]()
    while rows := _INNERMOST.findall(text):
        if len(shape) > min(rank, 64):
            return None
        if len(lengths := {row.count(",") + 1 for row in rows}) > 1:
            return None
        shape.append(lengths.pop())
        text = _INNERMOST.sub("", text)
    return shape[::-1]


def _part_type(element: Type) -> ScalarType:
    """The type of each number in a literal: a complex element has two."""
    assert isinstance(element, ScalarType)
    return element.part if isinstance(element, ComplexType) else element


def spell_dense(dense: Dense) -> str:
    if isinstance(dense, EncodedDense):
        return f'"{dense.digits}"'
    data, part = dense.data, _part_type(dense.type.element)
    if data.size > _MOST_SPELLED and part is not i1:
        return f'"0x{storage.to_bytes(data, dense.type).tobytes().hex().upper()}"'

    def spell(item: Any) -> str:
        if item.ndim:
            return f"[{', '.join(map(spell, item))}]"
        if part is dense.type.element:
            return spell_number(item[()], part)
        return f"({spell_number(item.real, part)},{spell_number(item.imag, part)})"

    return spell(data) if data.size else ""
