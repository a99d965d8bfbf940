"""Packs buffers whose lifetimes do not overlap into the same memory."""

from __future__ import annotations

from bisect import insort
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from irnb.dialects import memref
from irnb.dialects.func import FUNCTIONS, KERNEL
from irnb.ir import Builder, Op, Value, byte_width, symbols
from irnb.ir.types import i8
from irnb.rewrite import register_pass

ALIGNMENT = 64  # a cache line, so that no vector access and no two threads' buffers straddle one


class Lifetime(NamedTuple):
    first: int
    last: int
    size: int


def pack(lifetimes: Sequence[Lifetime]) -> tuple[list[int], int]:
    """An offset for each buffer, and the total size. Each takes the lowest gap that is free when it begins."""
    offsets, total = [0] * len(lifetimes), 0
    live: list[tuple[int, int, int]] = []  # start, end and last use, by start
    for i in sorted(range(len(lifetimes)), key=lambda i: lifetimes[i].first):
        first, last, size = lifetimes[i]
        size = -(-size // ALIGNMENT) * ALIGNMENT
        live = [entry for entry in live if entry[2] >= first]
        for start, end, _ in live:
            if offsets[i] + size <= start:
                break
            offsets[i] = max(offsets[i], end)
        insort(live, (offsets[i], offsets[i] + size, last))
        total = max(total, offsets[i] + size)
    return offsets, total


@register_pass("irnb-pack-arena", whole_module=True)
def pack_arena(module: Op) -> Counter[str]:
    """Places a function's temporary buffers of static size in one arena, reusing the memory of dead ones.

    Those of dynamic size are packed in the same way when a call makes their sizes known.
    """
    kernels = {name for name, op in symbols(module).items() if KERNEL in op.attributes}
    fired: Counter[str] = Counter()
    for function in module.body.ops:
        if function.name not in (*FUNCTIONS, "util.initializer") or len(function.regions[0].blocks) != 1:
            continue
        position = {op: i for i, op in enumerate(function.body.ops)}
        lifetimes: dict[Op, Lifetime] = {}
        for op in position:
            if op.name == "memref.alloc" and op.type.size and (users := _private_users(op.result, kernels)):
                uses = [position[user.ancestor_in(function.body)] for user in users]  # type: ignore[index]
                lifetimes[op] = Lifetime(min(uses), max(uses), op.type.size * byte_width(op.type))
        if len(lifetimes) > 1:
            offsets, total = pack(list(lifetimes.values()))
            arena = memref.alloc(Builder.before(next(iter(lifetimes))), [total], i8)
            arena.name = "arena"
            for op, offset in zip(lifetimes, offsets, strict=True):
                build = Builder.before(op)
                op.replace([build.value("memref.view", arena, build.constant(offset), [], type=op.type)])
            fired["buffers"] += len(lifetimes)
    return fired


def _private_users(buffer: Value, kernels: set[str]) -> list[Op] | None:
    """The kernel calls and copies that use a buffer, unless something else does, which might keep it."""
    users = []
    for user in buffer.uses:
        if user.name == "memref.copy" or (user.name == "func.call" and user.callee.path[0] in kernels):
            users.append(user)
        elif user.name == "memref.reinterpret_cast" and (inner := _private_users(user.result, kernels)) is not None:
            users += inner
        elif user.name != "memref.dim":
            return None
    return users
