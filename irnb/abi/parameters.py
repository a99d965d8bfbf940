"""Named parameters, and the values that a module's globals start with."""

from __future__ import annotations

import os
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from irnb.abi.slots import Slot
from irnb.dialects.util import GLOBALS, initial_value, parameter_key
from irnb.ir import Attribute, Dense, Error, ErrorList, Module, Number, Op, OpaqueAttribute, Resource, plural


class Parameters:
    """Arrays by key, from a mapping or a `.safetensors` file. A file's arrays are read when they are asked for."""

    def __init__(self, source: Parameters | Mapping[str, Any] | str | os.PathLike | None = None) -> None:
        self.keys: list[str]
        self._read: Any
        if isinstance(source, Parameters):
            self.keys, self._read = source.keys, source._read
        elif isinstance(source, str | os.PathLike):
            file = _open(Path(source).expanduser())
            self.keys, self._read = file.keys(), file.get_tensor
        elif source is None or isinstance(source, Mapping):
            self.keys, self._read = list(source or {}), (source or {}).__getitem__
        else:
            raise Error(f"parameters must be a mapping of key to array or a file's path, not {type(source).__name__}")
        self._known = set(self.keys)

    def __getitem__(self, key: str) -> Any:
        """An Error's message says what is wrong, as a sentence's predicate."""
        if key not in self._known:
            raise Error("is missing")
        try:
            return self._read(key)
        except (AttributeError, SafetensorError, TypeError) as error:  # a dtype that the library cannot give to NumPy
            raise Error(f"cannot be read: {error}") from None


def _open(path: Path) -> Any:
    if path.suffix != ".safetensors":
        raise Error(f"cannot read parameters from {path}: give a .safetensors file, or a mapping of key to array")
    import ml_dtypes  # noqa: F401  (safetensors asks NumPy for "bfloat16" by name)

    try:
        return safe_open(path, "numpy")
    except (OSError, SafetensorError) as error:
        raise Error(f"cannot read parameters from {path}: {error}") from None


def initial_globals(module: Module, parameters: Parameters) -> dict[str, Any]:
    """Each global's value before the initializers run. Only a mutable one's array is writable, and it is a copy."""
    values, errors = {}, []
    declared = [op for op in module.op.body.ops if op.name in GLOBALS]
    for op in declared:
        try:
            values[op.sym_name] = _starting_value(op, parameters)
        except Error as error:
            errors.append(op.error(error.message))
        except (MemoryError, ValueError):
            errors.append(op.error(f"a {op.attributes['type']} does not fit in memory"))
    if errors:
        raise ErrorList(f"{plural(len(errors), 'global')} cannot be set{_advice(declared, parameters)}", errors)
    return values


def _advice(declared: list[Op], parameters: Parameters) -> str:
    wanted = [key for op in declared if (key := parameter_key(initial_value(op))) is not None]
    given = set(parameters.keys)
    missing = next((key for key in wanted if key not in given), None)
    if missing is None:
        return ""
    if near := get_close_matches(missing, map(str, given.difference(wanted)), 1):
        return f"; '{near[0]}' was given and is not used: is it '{missing}'?"
    return "; give parameters as a mapping of key to array, or as a .safetensors file"


def _starting_value(op: Op, parameters: Parameters) -> Any:
    attribute = initial_value(op)
    key = parameter_key(attribute)
    try:
        slot = Slot.of(op.sym_name, op.attributes["type"])
        if key is not None:
            value = slot.accept(parameters[key])
        elif slot.shape is None:
            return None  # a device, or another handle
        else:
            value = _spelled_value(attribute, slot)
    except Error as error:
        subject = f"@{op.sym_name}" if key is None else f"parameter '{key}' ({op.attributes['type']})"
        raise Error(f"{subject} {error.message}") from None
    if not isinstance(value, np.ndarray):
        return value
    if "is_mutable" in op.attributes:
        return value.copy()
    value = value.view()
    value.flags.writeable = False
    return value


def _spelled_value(attribute: Attribute | None, slot: Slot) -> Any:
    if isinstance(attribute, Dense | Resource):
        try:
            return attribute.array
        except Error as error:
            raise Error(f"cannot be read: {error.message}") from None
    if isinstance(attribute, Number | int):
        return np.array(getattr(attribute, "value", attribute)).astype(slot.held)[()]
    if attribute is None or (isinstance(attribute, OpaqueAttribute) and "uninitialized" in attribute.text):
        zeros = np.zeros([size or 0 for size in slot.shape or ()], slot.held)
        return zeros[()] if slot.is_scalar else zeros
    raise Error(f"starts as {getattr(attribute, 'text', attribute)}, which irnb cannot evaluate")
