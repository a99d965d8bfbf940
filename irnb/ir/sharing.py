"""Read-only arrays that are known by what they were made from, so that an edit to a program leaves its weights alone.

An array is found for as long as something holds it: a module, a program, or the list of the last program's weights.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from weakref import WeakValueDictionary

import numpy as np
from xxhash import xxh3_128_digest as digest

from irnb.ir.memory import most_bytes

__all__ = ["FEWEST_BYTES", "digest", "find", "keep_only", "share"]

FEWEST_BYTES = 4096  # smaller arrays are made again
_MOST_KEPT_BYTES = 1 << 30

_arrays: WeakValueDictionary[Hashable, np.ndarray] = WeakValueDictionary()
_kept: list[np.ndarray] = []


def find(key: Hashable) -> np.ndarray | None:
    return _arrays.get(key)


def share(key: Hashable, array: np.ndarray) -> np.ndarray:
    """Freezes an array from `memory.new_bytes`, which its views keep alive, and lets it be found."""
    array.flags.writeable = False
    return _arrays.setdefault(key, array)


def keep_only(weights: Iterable[object]) -> None:
    """Holds on to the shared arrays behind a program's weights, in place of those of the last program that had any.

    By the time that an edit is compiled, the program before it is often gone.
    """
    shared = {id(array): array for reference in _arrays.valuerefs() if (array := reference()) is not None}
    owners = (id(each) for weight in weights for each in (weight, getattr(weight, "base", None)))
    kept, room = [], min(_MOST_KEPT_BYTES, most_bytes() // 8)
    for array in [shared[owner] for owner in dict.fromkeys(owners) if owner in shared]:
        if array.nbytes <= room:
            kept.append(array)
            room -= array.nbytes
    _kept[:] = kept or _kept
