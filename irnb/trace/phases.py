"""Tells IREE's phases from the names of a log's passes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from irnb.trace.diff import longest_rising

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
    telling = [(place, (rank, place)) for place, name in enumerate(names) if (rank := _rank(name)) is not None]
    starts = dict(start for _, start in reversed(longest_rising(telling)))
    phases: list[str | None] = [None] * len(names)
    for order, rank in enumerate(sorted(starts) if len(starts) > 1 else ()):
        start = starts[rank] if order else 0
        phases[start:] = [_PHASES[rank]] * (len(names) - start)
    return phases
