"""Files of parameters. Each format's own library checks the file, and the values stay mapped where they lie."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from irnb.ir import Error

# As safetensors spells them.
_DTYPES = {
    **{f"{kind[0].upper()}{width}": f"{kind}{width}" for kind in ("int", "uint", "float") for width in (8, 16, 32, 64)},
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


@dataclass(frozen=True)
class Untyped:
    """`length` bytes that only the IR gives a type. If `data` is shorter, it repeats."""

    data: np.ndarray
    length: int
    as_floats: Callable[[], np.ndarray] | None = None  # decodes a quantised tensor


def open_archive(path: Path) -> dict[str, np.ndarray | Untyped]:
    import ml_dtypes  # noqa: F401  (NumPy then knows "bfloat16" by name)

    with suppress(RuntimeError):  # there is no such user, and so no such file
        path = path.expanduser()
    try:
        if (reader := _READERS.get(path.suffix.lower())) is None:
            raise Error(f"its name must end in one of {', '.join(_READERS)}")
        with path.open("rb") as file:
            if file.read(23) == b"version https://git-lfs":
                raise Error("it is a Git LFS pointer, not the weights; run git lfs pull")
        return reader(path)
    except Error as error:
        cause = error.message
    except OSError as error:
        cause = error.strerror or str(error)
    except Exception as error:  # each library has its own ways to fail on bad bytes
        cause = f"it is cut short, corrupt or not a {path.suffix} file ({str(error).strip()})"
    raise Error(f"cannot read parameters from {path}: {cause}")


def _library(name: str, package: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise Error(f"that needs {name}; install it with: pip install {package}") from None


def _safetensors(path: Path) -> dict[str, np.ndarray | Untyped]:
    """The library would copy each tensor, so they are taken from the header that it has checked."""
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        keys = file.keys()
    mapped = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int(mapped[:8].view("<u8")[0])
    header = json.loads(mapped[8:start].tobytes())
    entries: dict[str, np.ndarray | Untyped] = {}
    for key in keys:
        data, dtype = mapped[start:][slice(*header[key]["data_offsets"])], _DTYPES.get(header[key]["dtype"])
        entries[key] = data.view(dtype).reshape(header[key]["shape"]) if dtype else Untyped(data, data.size)
    return entries


def _gguf(path: Path) -> dict[str, np.ndarray | Untyped]:
    gguf = _library("gguf", "gguf")
    reader = gguf.GGUFReader(path)
    if reader.byte_order == "S":  # bf16 and quantised tensors come as bytes, which the library does not swap
        raise Error(f"its byte order is not this CPU's; convert it with: gguf-convert-endian FILE {sys.byteorder}")
    entries: dict[str, np.ndarray | Untyped] = {}
    for tensor in reader.tensors:
        data = np.asarray(tensor.data)
        if tensor.tensor_type.name == "BF16":
            entries[tensor.name] = data.view("bfloat16")
        elif data.dtype == np.uint8:
            entries[tensor.name] = Untyped(data.ravel(), data.size, partial(gguf.dequantize, data, tensor.tensor_type))
        else:
            entries[tensor.name] = data
    return entries


def _irpa(path: Path) -> dict[str, np.ndarray | Untyped]:
    index = _library("iree.runtime", "iree-base-runtime").ParameterIndex()
    index.load(str(path), "irpa")
    mapped = np.asarray(np.memmap(path, np.uint8, "r"))  # which, unlike the index's own mapping, arrays keep alive
    entries: dict[str, np.ndarray | Untyped] = {}
    for key, entry in index.items():
        if entry.is_splat:
            data = np.frombuffer(entry.splat_pattern, np.uint8)
        else:
            data = mapped[entry.file_storage[1] :][: entry.length]
            if data.size < entry.length:
                raise Error(f"it is cut short: '{key}' has {data.size} of its {entry.length} bytes")
        entries[key] = Untyped(data, entry.length)
    return entries


_READERS = {".safetensors": _safetensors, ".gguf": _gguf, ".irpa": _irpa}
