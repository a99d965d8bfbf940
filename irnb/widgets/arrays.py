"""Shows arrays: shape, dtype, statistics, a histogram and a heat map. It is plain HTML, so it needs no kernel."""

from __future__ import annotations

import base64
import struct
import zlib
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from irnb.abi.slots import as_array
from irnb.ir import Error
from irnb.widgets.static import frame
from irnb.widgets.statistics import BINS, Statistics, as_real

_MOST_SPELLED = 12  # elements
_MOST_SHOWN = 16  # arrays
_ROWS, _COLUMNS = 48, 96  # of a heat map
_NEGATIVE, _POSITIVE, _NOT_FINITE = (47, 111, 222), (240, 110, 29), (225, 0, 200, 255)


@dataclass(repr=False)
class Summary:
    arrays: dict[str, np.ndarray]
    title: str = "Arrays"
    note: str = ""

    @property
    def statistics(self) -> dict[str, Statistics]:
        return {name: Statistics.of(array) for name, array in self.arrays.items()}

    def body(self) -> str:
        shown, rest = list(self.arrays.items())[:_MOST_SHOWN], len(self.arrays) - _MOST_SHOWN
        return "".join(_array_html(*each) for each in shown) + f'<div class="ir-gap">⋯ {rest} more</div>' * (rest > 0)

    def _repr_html_(self) -> str:
        return frame("", escape(self.title), self.note, self.body(), "arrays.css")

    def __repr__(self) -> str:
        lines = [f"{self.title}: {self.note}"] if self.note else []
        for name, array in list(self.arrays.items())[:_MOST_SHOWN]:
            facts = ", ".join(f"{key} {value}" for key, value in _facts(array, Statistics.of(array)).items())
            lines.append(f"{name}: {_type(array)}, {facts}")
        return "\n".join(lines)


def summarize(*arrays: Any, **named: Any) -> Summary:
    given = {f"result {number}" if len(arrays) > 1 else "result": array for number, array in enumerate(arrays)} | named
    return Summary({name: _numbers(name, value) for name, value in given.items()})


def _numbers(name: str, value: Any) -> np.ndarray:
    try:
        array = as_array(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"irnb.summarize cannot read '{name}' as an array: {error}") from None
    if not np.can_cast(array.dtype, np.clongdouble) and not np.can_cast(array.dtype, np.float64):
        raise Error(f"irnb.summarize takes arrays of numbers, and '{name}' has the dtype {array.dtype}")
    return array


def _type(array: np.ndarray) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _facts(array: np.ndarray, found: Statistics) -> dict[str, str]:
    numbers = {name: f"{getattr(found, name):.5g}" for name in ("min", "max", "mean", "std")}
    zeros = "all" if found.zeros == array.size > 0 else f"{found.zeros:,}"
    return numbers | {"zeros": zeros, "NaN": f"{found.nans:,}", "Inf": f"{found.infinities:,}"}


def _array_html(name: str, array: np.ndarray) -> str:
    found = Statistics.of(array)
    alarms = {"NaN": found.nans, "Inf": found.infinities, "zeros": found.zeros == array.size > _MOST_SPELLED}
    facts = "".join(
        f'<span class="ir-fact"><span class="ir-faint">{key}</span> '
        + (f'<b class="ir-minus">⚠ {value}</b></span>' if alarms.get(key) else f"{value}</span>")
        for key, value in _facts(array, found).items()
    )
    title = f'<div><b>{escape(name)}</b> <span class="ir-type ir-mono">{escape(_type(array))}</span></div>'
    if array.size <= _MOST_SPELLED:
        figures = f'<div class="ir-mono ir-values">{escape(str(array))}</div>'
    else:
        figures = _histogram(found) + _heat_map(array, found)
    facts = f'<div class="ir-facts">{facts}</div>' * (array.size > 1)
    return f'<div class="ir-array"><div>{title}{facts}</div>{figures}</div>'


def _figure(picture: str, *captions: str) -> str:
    spans = "".join(f"<span>{caption}</span>" for caption in captions)
    return f'<div class="ir-figure">{picture}<div class="ir-caption">{spans}</div></div>'


def _histogram(found: Statistics) -> str:
    if not found.min < found.max:
        return ""
    heights = np.ceil(56 * found.histogram / found.histogram.max())
    bars = "".join(f"M{4 * bin},56h3.4v-{height:g}h-3.4z" for bin, height in enumerate(heights) if height)
    picture = (
        f'<svg class="ir-histogram" width="{4 * BINS}" height="56" aria-label="Histogram"><path d="{bars}"/></svg>'
    )
    return _figure(picture, f"{found.min:.3g}", f"{found.max:.3g}")


def _heat_map(array: np.ndarray, found: Statistics) -> str:
    """Elements are sampled, but a cell shows as not finite if any of its elements is."""
    if (squeezed := array.squeeze()).ndim < 2:
        return ""
    table = squeezed.reshape(-1, squeezed.shape[-1])
    rows, columns = (
        np.unique(np.arange(most) * size // most) for size, most in zip(table.shape, (_ROWS, _COLUMNS), strict=True)
    )
    values = np.nan_to_num(as_real(table[np.ix_(rows, columns)]), posinf=0, neginf=0)
    pixels = np.empty((*values.shape, 4), np.uint8)
    pixels[..., :3] = np.where(values[..., None] < 0, _NEGATIVE, _POSITIVE)
    pixels[..., 3] = 255 * (np.abs(values) / (np.abs(values).max() or 1)) ** 0.7
    if found.nans or found.infinities:
        pixels[np.logical_or.reduceat(np.logical_or.reduceat(~np.isfinite(table), rows), columns, axis=1)] = _NOT_FINITE
    source = f"data:image/png;base64,{base64.b64encode(_png(pixels)).decode()}"
    picture = f'<img class="ir-heat-map" src="{source}" alt="Heat map">'
    key = '<b class="ir-below">&minus;</b> <b class="ir-above">+</b>'
    key += ' <b class="ir-broken">NaN, Inf</b>' * bool(found.nans or found.infinities)
    return _figure(picture, f"{table.shape[0]:,} &times; {table.shape[1]:,}", key)


def _png(pixels: np.ndarray) -> bytes:
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 6, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
