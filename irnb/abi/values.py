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

from irnb.abi.dtypes import element_name, element_named, is_inexact
from irnb.ir import Error, IntegerType, plural, storage
from irnb.ir.types import dtype_of

_TYPED = re.compile(r"\s*&?((?:[0-9]+x)*)([a-z]\w*)\s*(?:=(.*))?", re.DOTALL)
_SEPARATORS = str.maketrans("[],", "   ")


def split_elements(text: str) -> list[str]:
    return text.translate(_SEPARATORS).split()


def read_elements(words: list[str], dtype: np.dtype) -> np.ndarray:
    """Integers wrap, since the tools print signless ones either way. ValueError if a word is not a number."""
    if is_inexact(dtype):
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
    """`@file` is a file's first array, `+file` its next one and `*file` all that are left. `(ignored)` is None."""
    values, offsets = list[Any](), defaultdict[str, int](int)
    for text in texts:
        with _about(text):
            if not text.startswith(("@", "+", "*")):
                values.append(None if text == "(ignored)" else _read_literal(text))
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
    if (element := element_named(found[2])) is None:
        raise ValueError(f"{found[2]} is not an element type")
    if contents.startswith("@"):
        elements = storage.unpack(np.fromfile(contents[1:], np.uint8), element)
    else:
        elements = read_elements(words := split_elements(contents), dtype_of(element))
        if isinstance(element, IntegerType):
            _require_fitting(words, element)
        if len(elements) == 1:
            return np.full(shape, elements[0])
    if len(elements) != math.prod(shape):
        raise ValueError(f"its shape has {plural(math.prod(shape), 'element')}, but it holds {len(elements)}")
    return elements.reshape(shape)


def _require_fitting(words: list[str], type: IntegerType) -> None:
    """Either reading of the bits will do."""
    for word in words:
        if not -(1 << type.width) <= 2 * int(word) < 2 << type.width:
            raise ValueError(f"{word} does not fit in {type}")


def write_value(target: str, value: np.ndarray) -> None:
    """`@file` replaces a file and `+file` adds to it. Only a .npy file records the shape and the type."""
    with _about(target):
        if not target.startswith(("@", "+")):
            raise ValueError("an output is @FILE, +FILE, - to print it, or nothing to drop it")
        if target.endswith(".npy") and value.dtype.type.__module__ != "numpy":
            raise ValueError(f"a .npy file cannot hold {value.dtype}; name a .bin file")
        with Path(target[1:]).open("wb" if target[0] == "@" else "ab") as file:
            if target.endswith(".npy"):
                np.save(file, value)
            else:
                element = element_named(element_name(value.dtype))
                file.write((storage.pack(value, element) if element else value).tobytes())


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

    shape = "".join(f"{size}x" for size in value.shape)
    return f"{shape}{element_name(value.dtype)}={spell(value) if value.size else ''}"
