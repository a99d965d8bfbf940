"""Number literals and the contents of `dense<...>`, read and written."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from irnb.ir import Dense, FloatType, IntegerType, ScalarType, ShapedType, Type
from irnb.ir.types import dtype_of, i1

_MOST_SPELLED = 100  # longer constants are written as hex, as MLIR does
_ELEMENT = re.compile(r"[^\s,\[\]()]+")
_INNERMOST = re.compile(r"\[([^\[\]]*)\]")


def read_number(text: str, type: Type) -> int | float:
    """A literal's value in a scalar type. Raises ValueError with the cause."""
    if text in ("true", "false") and type is i1:
        return text == "true"
    is_hex = "x" in text
    if isinstance(type, FloatType):
        if not is_hex:
            return float(text)
        bits = int(text, 16)
        if type.dtype is None or not 0 <= bits < 1 << type.width:
            raise ValueError(f"{text} cannot be read as the bits of an {type}")
        return float(np.array(bits, f"u{type.dtype.itemsize}").view(type.dtype))
    if not isinstance(type, IntegerType) or not (is_hex or text.lstrip("-").isdecimal()):
        raise ValueError(f"{text} is not a value of type {type}")
    value = int(text, 16 if is_hex else 10)
    if not -(1 << type.width) <= 2 * value < 2 << type.width:
        raise ValueError(f"{text} does not fit in {type}")
    return type.wrap(value)


def spell_number(value: Any, type: Type) -> str:
    if not isinstance(type, FloatType):
        return str(bool(value)).lower() if type is i1 else str(int(value))
    value, dtype = float(value), type.dtype or np.dtype(np.float64)
    if not math.isfinite(value):
        return f"0x{int(np.array(value, dtype).view(f'u{dtype.itemsize}')):0{2 * dtype.itemsize}X}"
    short = f"{value:.6e}"
    with np.errstate(over="ignore"):
        if float(dtype.type(float(short))) == value:
            return short
    return np.format_float_scientific(dtype.type(value), unique=True, min_digits=1)


def read_dense(text: str, type: ShapedType) -> Dense:
    """The elements between `dense<` and `>`. Raises ValueError with the cause."""
    dtype, size, shape = dtype_of(type), type.size, [size or 0 for size in type.shape]
    if size is None:
        raise ValueError(f"a constant needs a static shape, not {type}")
    if text.startswith('"'):
        data = np.frombuffer(bytes.fromhex(text[3:-1]), np.uint8)
        if type.element is i1 and data.size != size:  # older files pack eight to a byte
            data = np.unpackbits(data, bitorder="little")[: 1 if data.size == 1 and size > 8 else size]
        if data.size not in (dtype.itemsize, size * dtype.itemsize):
            raise ValueError(f"the constant has {data.size} bytes, but {type} needs {size * dtype.itemsize}")
        elements = data.view(dtype)
    else:
        part = _part_type(type.element)
        with np.errstate(over="ignore"):
            elements = np.array([read_number(word, part) for word in _ELEMENT.findall(text)], part.dtype)
        elements = elements.view(dtype)
        if text.startswith("[") or elements.size != 1:
            if elements.size != size:
                raise ValueError(f"the constant has {elements.size} elements, but {type} has {size}")
            if size and _nesting(text) != shape:
                raise ValueError(f"the constant's brackets do not have the shape of {type}")
    return Dense(elements if elements.size == 1 else elements.reshape(shape), type)


def _nesting(text: str) -> list[int] | None:
    """The shape that the brackets spell, unless it is ragged."""
    text, shape = re.sub(r"\([^()]*\)", "", text), []
    while rows := _INNERMOST.findall(text):
        if len(lengths := {row.count(",") + 1 for row in rows}) > 1:
            return None
        shape.append(lengths.pop())
        text = _INNERMOST.sub("", text)
    return shape[::-1]


def _part_type(element: Type) -> ScalarType:
    """The type of each number in a literal: a complex element has two."""
    assert isinstance(element, ScalarType)
    width = element.width // 2
    return element if isinstance(element, FloatType | IntegerType) else FloatType(f"f{width}", width)


def spell_dense(dense: Dense) -> str:
    data, part = dense.data, _part_type(dense.type.element)
    if data.size > _MOST_SPELLED and part is not i1:
        return f'"0x{data.tobytes().hex().upper()}"'

    def spell(item: Any) -> str:
        if np.ndim(item):
            return f"[{', '.join(map(spell, item))}]"
        if part is dense.type.element:
            return spell_number(item, part)
        return f"({spell_number(item.real, part)},{spell_number(item.imag, part)})"

    return spell(data) if data.size else ""
