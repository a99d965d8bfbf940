"""Arrays as IREE's tools spell them on the command line and print them: `2x2xf32=[1 2][3 4]`, or `@file.npy`."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from irnb.ir import Error, Source, plural, storage
from irnb.ir.types import FloatType, IntegerType
from irnb.syntax.attribute_parser import AttributeParser

_TYPED = re.compile(r"\s*&?((?:[0-9]+x)*)([a-z]\w*)\s*(?:=(.*))?", re.DOTALL)
_SEPARATORS = str.maketrans("[],", "   ")


def split_elements(text: str) -> list[str]:
    return text.translate(_SEPARATORS).split()


def read_elements(words: list[str], dtype: np.dtype) -> np.ndarray:
    """Integers wrap, since the tools print signless ones either way. ValueError if a word is not a number."""
    if "float" in dtype.name or dtype.kind == "c":
        with np.errstate(over="ignore"):
            return np.array(words, np.float64).astype(dtype)
    return np.array([int(word) % 2**64 for word in words], np.uint64).astype(dtype)


@contextmanager
def _about(text: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, OverflowError, MemoryError) as error:
        shown = text if len(text) < 60 else f"{text[:57]}..."
        raise Error(f"cannot use '{shown}': {getattr(error, 'strerror', None) or error}") from None


def read_values(texts: Iterable[str]) -> list[Any]:
    """`@file` is a file's first array, `+file` its next one and `*file` all that are left."""
    values, offsets = list[Any](), defaultdict[str, int](int)
    for text in texts:
        with _about(text):
            if not text.startswith(("@", "+", "*")):
                values.append(_read_literal(text))
                continue
            path = Path(text[1:])
            with path.open("rb") as file:
                file.seek(0 if text[0] == "@" else offsets[text[1:]])
                while text[0] != "*" or file.tell() < path.stat().st_size:
                    values.append(np.lib.format.read_array(file))
                    if text[0] != "*":
                        break
                offsets[text[1:]] = file.tell()
    return values


def _read_literal(text: str) -> Any:
    if text.strip() in ("inf", "nan") or not (found := _TYPED.fullmatch(text)):
        return int(text) if text.strip().lstrip("+-").isdigit() else float(text)
    shape, contents = tuple(map(int, found[1].split("x")[:-1])), (found[3] or "0").strip()
    element = (
        AttributeParser(Source("type", found[2]), {}).type() if re.fullmatch(r"[su]?i\d+|b?f\d\w*", found[2]) else None
    )
    if not isinstance(element, FloatType | IntegerType) or element.dtype is None:
        raise ValueError(f"{found[2]} is not an element type")
    if contents.startswith("@"):
        elements = storage.unpack(np.fromfile(contents[1:], np.uint8), element)
    elif len(elements := read_elements(split_elements(contents), element.dtype)) == 1:
        return np.full(shape, elements[0])
    if len(elements) != math.prod(shape):
        raise ValueError(f"its shape has {plural(math.prod(shape), 'element')}, but it holds {len(elements)}")
    return elements.reshape(shape)


def write_value(target: str, value: np.ndarray) -> None:
    """`@file` replaces a file and `+file` adds to it. Only a .npy file records the shape and the type."""
    with _about(target):
        if not target.startswith(("@", "+")):
            raise ValueError("an output is @FILE, +FILE, - to print it, or nothing to drop it")
        if target.endswith(".npy") and value.dtype.type.__module__ != "numpy":
            raise ValueError(f"a .npy file cannot hold {value.dtype}; name a .bin file")
        with Path(target[1:]).open("wb" if target[0] == "@" else "ab") as file:
            np.save(file, value) if target.endswith(".npy") else file.write(value.tobytes())


def element_name(dtype: np.dtype) -> str:
    name, _, layout = dtype.name.partition("_")
    special = {"bool": "i1", "complex64": "complex<f32>", "complex128": "complex<f64>"}
    return special.get(name) or name.replace("float", "f").replace("int", "i") + layout.upper()


def spell_value(value: np.ndarray, most: int) -> str:
    """With `...` in place of all but the first `most` elements."""
    left = most

    def spell(part: np.ndarray) -> str:
        nonlocal left
        if part.ndim > 1:
            rows = []
            for row in part:
                rows.append(f"[{spell(row)}]" if left > 0 else "[...]")
                if rows[-1] == "[...]":
                    break
            return "".join(rows)
        shown, left = part.ravel()[: max(left, 0)], left - part.size
        words = [f"{x:g}" if isinstance(x, float | complex) else str(int(x)) for x in shown.tolist()]
        return " ".join(words) + "..." * (len(shown) < part.size)

    return f"{''.join(f'{size}x' for size in value.shape)}{element_name(value.dtype)}={spell(value)}"
