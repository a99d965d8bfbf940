"""Reads what a module that was compiled with `--iree-flow-trace-dispatch-tensors` prints."""

from __future__ import annotations

import math
import os
import re
from typing import NamedTuple

import numpy as np

from irnb.abi.values import read_elements, split_elements
from irnb.external.iree import TRACING, Recording
from irnb.ir import Error, Location, Type, plural
from irnb.ir.types import dtype_of
from irnb.syntax import read_source

RESOLUTION = 5e-6  # of six significant digits
_HEADER = re.compile(r"=== (\S+ (?:in|out)puts)(?: with \{[^=\n]*)? ===")
_TENSOR = re.compile(r"(?<![\w<])((?:[0-9]+x)*)(?:[su]?i|b?f|complex<f|\*)[0-9]\w*>?=")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Printed(NamedTuple):
    """A tensor's line, which is read when its type is known."""

    shape: tuple[int, ...]
    location: Location
    elements: slice

    def read(self, type: Type) -> np.ndarray:
        size = math.prod(self.shape)
        words = split_elements(_COLOUR.sub("", self.location.source.text[self.elements]))
        if len(words) != size or words[-1:] == ["..."]:
            message = f"this tensor has {plural(size, 'element')}, but its line has {plural(len(words), 'number')}"
            raise Error(
                f"{message}; the log was cut, or other text is in the line, or long lines were wrapped", self.location
            )
        try:
            return read_elements(words, dtype_of(type)).reshape(self.shape)
        except ValueError as error:
            raise Error(f"this tensor cannot be read as {type}: {error}", self.location) from None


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
