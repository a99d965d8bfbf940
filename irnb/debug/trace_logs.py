"""Reads what a module that was compiled with `--iree-flow-trace-dispatch-tensors` prints."""

from __future__ import annotations

import math
import os
import re
from typing import NamedTuple

import numpy as np

from irnb.debug.rounding import is_inexact
from irnb.external.iree import TRACING, Recording
from irnb.ir import Error, Location, Type, plural
from irnb.ir.types import dtype_of
from irnb.syntax import read_source

RESOLUTION = 5e-6  # of six significant digits
_HEADER = re.compile(r"=== (\S+ (?:in|out)puts) ===")
_TENSOR = re.compile(r"(?<![\w<])((?:[0-9]+x)*)(?:[su]?i|b?f|complex<f|\*)[0-9]\w*>?=")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SEPARATORS = str.maketrans("[],", "   ")


class Printed(NamedTuple):
    """A tensor's line, which is read when its type is known."""

    shape: tuple[int, ...]
    location: Location
    elements: slice

    def read(self, type: Type) -> np.ndarray:
        dtype, size = dtype_of(type), math.prod(self.shape)
        words = _COLOUR.sub("", self.location.source.text[self.elements]).translate(_SEPARATORS).split()
        if len(words) != size or words[-1:] == ["..."]:
            message = f"this tensor has {plural(size, 'element')}, but its line has {plural(len(words), 'number')}"
            raise Error(f"{message}; the log was cut, or its long lines were wrapped", self.location)
        try:
            if is_inexact(dtype):
                return np.array(words, np.float64).astype(dtype).reshape(self.shape)
            bits = np.array([int(word) % 2**64 for word in words], np.uint64)
        except ValueError as error:
            raise Error(f"this tensor cannot be read as {type}: {error}", self.location) from None
        return bits.astype(dtype).reshape(self.shape)


def read_trace_log(path: str | os.PathLike[str]) -> Recording:
    """Whatever else the log holds is skipped, such as a prefix on each line or the program's results."""
    source, recording = read_source(path), Recording()
    text = source.text
    headers = list(_HEADER.finditer(text))
    if not headers:
        raise Error(f"'{path}' has no traced tensors; compile with {TRACING}, and save what the run prints to stderr")
    for header, stop in zip(headers, [*(header.start() for header in headers[1:]), len(text)], strict=True):
        tensors, start = [], header.end()
        while head := _TENSOR.search(text, start, stop):
            start = end if (end := text.find("\n", head.end(), stop)) >= 0 else stop
            shape = tuple(map(int, head[1].split("x")[:-1]))
            tensors.append(Printed(shape, Location(source, head.start()), slice(head.end(), start)))
        recording.records.append((header[1], tensors))
    return recording
