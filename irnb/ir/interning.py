"""Keeps one instance of each type, affine expression and map, so that they hash and compare by identity."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

_instances: WeakValueDictionary[tuple, Any] = WeakValueDictionary()
_lock = threading.Lock()


def _intern(cls: type, /, **fields: object) -> Any:
    """The one instance of a class that has these fields. Its method `_derive` gives further fields, from those."""
    instance: Any = object.__new__(cls)
    _set(instance, fields)
    _set(instance, instance._derive())
    with _lock:
        return _instances.setdefault((cls, *fields.values()), instance)


def _set(instance: object, fields: dict[str, object]) -> None:
    for name, value in fields.items():
        object.__setattr__(instance, name, value)


# Several times faster than the weak table, and it keeps recent instances alive.
interned: Callable[..., Any] = lru_cache(maxsize=8192)(_intern)
