"""Tells IREE's phases from the names of a log's passes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache

_PREFIXES = {
    "input": ("torch-", "convert-torch-", "iree-stablehlo-", "iree-tosa-", "iree-import-", "iree-abi-"),
    "global-optimization": ("iree-global-opt-",),
    "dispatch-creation": ("iree-dispatch-creation-",),
    "flow": ("iree-flow-",),
    "stream": ("iree-stream-",),
    "hal": ("iree-hal-", "iree-codegen-", "iree-llvmcpu-", "iree-llvmgpu-", "iree-spirv-"),
    "vm": ("iree-vm-",),
}
_PHASES = list(_PREFIXES)


@lru_cache(maxsize=4096)
def _rank(name: str) -> int | None:
    return next((rank for rank, prefixes in enumerate(_PREFIXES.values()) if name.startswith(prefixes)), None)


def phases_of(names: Sequence[str]) -> list[str | None]:
    """Some passes also run outside their own phase, so this goes by the longest run of names that is in order."""
    telling = [(place, rank) for place, name in enumerate(names) if (rank := _rank(name)) is not None]
    tails: list[int] = []
    lengths = []
    for _, rank in telling:
        lengths.append(length := bisect_right(tails, rank))
        tails[length : length + 1] = [rank]
    starts, wanted = dict[int, int](), len(tails) - 1
    for (place, rank), length in zip(reversed(telling), reversed(lengths), strict=True):
        if length == wanted:
            starts[rank], wanted = place, wanted - 1
    phases: list[str | None] = [None] * len(names)
    for order, rank in enumerate(sorted(starts) if len(starts) > 1 else ()):
        start = starts[rank] if order else 0
        phases[start:] = [_PHASES[rank]] * (len(names) - start)
    return phases
