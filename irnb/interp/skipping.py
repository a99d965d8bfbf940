"""Skips the steps of a recurrence that leave its state as it is, as nearly all of an argmax's or a top-k's do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from irnb.dialects.arith import DIVISIONS
from irnb.dialects.elementwise import is_elementwise
from irnb.ir import Block

_LEAST_REACH = 8  # a shorter look ahead costs as much as the steps that it could save


def is_harmless(body: Block) -> bool:
    """Whether it can be tried on values that it would never have met: it has no effects and cannot fail."""
    return all(
        op.definition.constant or op.name == "linalg.index" or (is_elementwise(op) and op.name not in DIVISIONS)
        for op in body.ops[:-1]
    )


def eventful_steps(count: int, most: int, changes: Callable[[slice], Any]) -> Iterator[int]:
    """The steps that the caller must take, in order. It brings its state up to date before it asks for the next.

    `changes` says, for each of up to `most` steps, whether it would change the present state.
    """
    start, reach, blind = 0, _LEAST_REACH, 1
    while start < count and most >= _LEAST_REACH:
        stop = min(start + reach, count)
        found = np.flatnonzero(changes(slice(start, stop)))
        if not found.size:
            start, reach, blind = stop, min(2 * reach, most), 1
            continue
        blind = 1 if found[0] else 2 * blind  # where every step counts, looking ahead soon stops
        first = start + int(found[0])
        start, reach = min(first + blind, count), max(reach // 2, _LEAST_REACH)
        yield from range(first, start)
    yield from range(start, count)


def any_but_along(flags: np.ndarray, axis: int) -> Any:
    return flags.any(tuple(other for other in range(flags.ndim) if other != axis % flags.ndim))


def differs(a: Any, b: Any) -> Any:
    """By their bits, so that NaN equals itself and -0 is not 0."""
    a, b = np.asarray(a), np.asarray(b)
    bits = f"{'u' if a.itemsize <= 8 else 'V'}{a.itemsize}"
    return a.view(bits) != b.view(bits)
