"""Named parameters, and the values that a module's globals start with."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from irnb.abi.archives import Untyped, open_archive
from irnb.abi.slots import Slot
from irnb.dialects.util import GLOBALS, initial_value, parameter_key
from irnb.ir import (
    Attribute,
    Dense,
    Error,
    ErrorList,
    FloatType,
    Module,
    Number,
    Op,
    OpaqueAttribute,
    Resource,
    ShapedType,
    TensorType,
    Type,
    plural,
    storage,
)
from irnb.ir.memory import require_memory
from irnb.syntax.scanner import STRING, unquote

_SCOPE = re.compile(rf"<\s*({STRING})\s*::")


def named_parameter(attribute: Attribute) -> tuple[str | None, str] | None:
    """The scope and the key of `#flow.parameter.named<"scope"::"key">`, if that is what this is."""
    if (key := parameter_key(attribute)) is None:
        return None
    scope = _SCOPE.match(attribute.text, attribute.text.index("<"))
    return unquote(scope[1]) if scope else None, key


def split_scope(word: str) -> tuple[str, str]:
    """`[SCOPE=]SOURCE`, as a command line gives it. A file's own name may have an `=`."""
    scope, has_scope, source = word.partition("=")
    return (scope, source) if has_scope and not os.path.exists(word) else ("", word)  # noqa: PTH110  (it never raises)


class _Source(NamedTuple):
    scope: str | None  # None serves every scope
    entries: Mapping[str, Any]
    name: str


def _sources(given: Any, scope: str | None = None) -> Iterator[_Source]:
    if isinstance(given, str | os.PathLike):
        yield _Source(scope, open_archive(Path(given)), os.fsdecode(given))
    elif isinstance(given, list | tuple):
        for item in given:
            yield from _sources(item, scope)
    elif isinstance(given, dict) and scope is None and any(map(_is_source, given.values())):
        yield _Source(None, {key: value for key, value in given.items() if not _is_source(value)}, "the mapping")
        for key, value in given.items():
            yield from _sources(value, key) if _is_source(value) else ()
    elif isinstance(given, Mapping):
        yield _Source(scope, given, "the mapping")
    elif given is not None:
        kinds = "a mapping of key to array, a file's path, or a list of these"
        raise Error(f"parameters must be {kinds}, not {type(given).__name__}")


def _is_source(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, str | os.PathLike | Mapping)


class Parameters:
    """Arrays by scope and key, from a mapping, a file, a list of these, or a dict of scope to any of them."""

    def __init__(self, given: Any = None) -> None:
        self._sources: list[_Source] = given._sources if isinstance(given, Parameters) else list(_sources(given))

    def _holders(self, scope: str | None, key: str) -> list[_Source]:
        holders = [source for source in self._sources if key in source.entries]
        return [one for one in holders if one.scope == scope] or [one for one in holders if one.scope is None]

    def has(self, scope: str | None, key: str) -> bool:
        return bool(self._holders(scope, key))

    def value(self, scope: str | None, key: str, type: Type) -> Any:
        """An Error's message says what is wrong, as a sentence's predicate."""
        holders = self._holders(scope, key)
        if len(holders) != 1:
            raise Error(f"is in both {holders[0].name} and {holders[1].name}" if holders else "is missing")
        value, shaped = holders[0].entries[key], type if isinstance(type, ShapedType) else TensorType((), type)
        slot = Slot.of(key, type)
        if isinstance(value, bytes | bytearray | memoryview) or _is_packed(value, shaped):
            data = np.frombuffer(value.tobytes() if isinstance(value, memoryview | np.ndarray) else value, np.uint8)
            value = Untyped(data, data.size)
        return slot.accept(_typed(value, shaped) if isinstance(value, Untyped) else value)

    def require_unambiguous(self, wanted: Sequence[tuple[str | None, str]]) -> None:
        """One array must not stand for a key in two scopes just because no scope was named."""
        served: dict[str, str | None] = {}
        for scope, key in wanted:
            holders = self._holders(scope, key)
            if scope and holders and holders[0].scope is None and served.setdefault(key, scope) != scope:
                raise Error(
                    f"the scopes '{served[key]}' and '{scope}' both have a parameter '{key}'; "
                    f"say which is which, as in parameters={{'{served[key]}': ..., '{scope}': ...}}"
                )

    def near_miss(self, missing: Sequence[str], wanted: Sequence[str]) -> str:
        """A clause that points at what was probably meant for the first missing key, or nothing."""
        for key in missing[:1]:
            if scopes := [source.scope for source in self._sources if key in source.entries]:
                return f" ('{key}' was given for the scope '{scopes[0]}', which is not its own)"
            unused = {str(other) for source in self._sources for other in source.entries}.difference(wanted)
            if near := get_close_matches(key, unused, 1):
                return f" ('{near[0]}' was given and is not used: is it '{key}'?)"
        return ""


def _is_packed(value: Any, type: ShapedType) -> bool:
    is_bytes = isinstance(value, np.ndarray) and value.dtype in (np.uint8, np.int8)
    return is_bytes and hasattr(type.element, "width") and storage.is_packed(type) and value.size != type.size


def _typed(entry: Untyped, type: ShapedType) -> np.ndarray:
    if type.size is None or (dtype := getattr(type.element, "dtype", None)) is None:
        raise Error("is stored as bytes, so its type must give a static shape")
    if entry.as_floats and isinstance(type.element, FloatType):
        try:
            return entry.as_floats().astype(dtype, copy=False)
        except NotImplementedError as error:
            raise Error(f"cannot be read: {error}") from None
    needed = -(-type.size * type.element.width // 8) if storage.is_packed(type) else type.size * dtype.itemsize  # type: ignore[attr-defined]
    if entry.length != needed:
        raise Error(f"must have {needed} bytes, but has {entry.length}")
    data = entry.data if entry.data.size == needed else np.tile(entry.data, -(-needed // entry.data.size))[:needed]
    return storage.unpack(data, type)[: type.size].reshape(type.shape)  # type: ignore[arg-type]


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
        raise ErrorList(f"{plural(len(errors), 'global')} cannot be set", errors)
    return values


def _starting_value(op: Op, parameters: Parameters) -> Any:
    attribute = initial_value(op)
    scope, key = named_parameter(attribute) or (None, None)
    try:
        slot = Slot.of(op.sym_name, op.attributes["type"])
        if key is not None:
            value = parameters.value(scope, key, op.attributes["type"])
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
        # They take no memory, since an initializer nearly always replaces them.
        zeros = np.broadcast_to(np.zeros((), slot.held), [size or 0 for size in slot.shape or ()])
        require_memory(zeros.nbytes)
        return zeros[()] if slot.is_scalar else zeros
    raise Error(f"starts as {getattr(attribute, 'text', attribute)}, which irnb cannot evaluate")
