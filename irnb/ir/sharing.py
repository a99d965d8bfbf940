"""Read-only arrays that are known by what they were made from, so that an edit to a program leaves its weights alone.

An array is found for as long as something holds it: a module, a program, or the list of the last program's weights.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any
from weakref import WeakValueDictionary, finalize

import numpy as np
from xxhash import xxh3_128_digest as digest

from irnb.ir.memory import most_bytes

__all__ = ["FEWEST_BYTES", "digest", "find", "identity", "keep_only", "share"]

FEWEST_BYTES = 4096  # smaller arrays are made again
_MOST_KEPT_BYTES = 1 << 30

_arrays: WeakValueDictionary[Hashable, np.ndarray] = WeakValueDictionary()
_keys: dict[int, Hashable] = {}  # of the arrays that are alive, by their ids
_kept: list[np.ndarray] = []


def find(key: Hashable) -> np.ndarray | None:
    return _arrays.get(key)


def share(key: Hashable, array: np.ndarray) -> np.ndarray:
    """Freezes an array from `memory.new_bytes`, which its views keep alive, and lets it be found."""
    array.flags.writeable = False
    if id(array := _arrays.setdefault(key, array)) not in _keys:
        _keys[id(array)] = key
        finalize(array, _keys.pop, id(array)).atexit = False
    return array


def identity(array: np.ndarray) -> Hashable:
    """What only contiguous arrays with the same bytes share. The whole of a shared array need not be hashed again."""
    owner = array if id(array) in _keys else array.base
    if isinstance(owner, np.ndarray) and id(owner) in _keys and owner.nbytes == array.nbytes:
        return _keys[id(owner)]
    return digest(array.reshape(-1).view(np.uint8).data)


def keep_only(weights: Iterable[Any]) -> None:
    """Holds on to the shared arrays behind a program's weights, in place of those of the last program that had any.

    By the time that an edit is compiled, the program before it is often gone.
    """
    owners = (each for weight in weights for each in (weight, getattr(weight, "base", weight)))
    kept, room = [], min(_MOST_KEPT_BYTES, most_bytes() // 8)
    for array in {id(owner): owner for owner in owners if id(owner) in _keys}.values():
        if array.nbytes <= room:
            kept.append(array)
            room -= array.nbytes
    _kept[:] = kept or _kept
