"""Packs buffers whose lifetimes do not overlap into the same memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irnb.dialects import memref
from irnb.dialects.func import FUNCTIONS, KERNEL
from irnb.ir import Builder, Op, Value, static_bytes, symbols
from irnb.ir.types import i8
from irnb.rewrite import register_pass

ALIGNMENT = 64  # a cache line, so that no vector access and no two threads' buffers straddle one
_LEAST_LENT_BYTES = 1 << 20


class Lifetime(NamedTuple):
    first: int
    last: int
    size: int


def pack(lifetimes: Sequence[Lifetime]) -> tuple[list[int], int]:
    """An offset for each buffer, and the total size. Largest first, each takes the lowest gap that its life leaves."""
    offsets, spans = [0] * len(lifetimes), list[tuple[int, int]]()
    order = sorted(range(len(lifetimes)), key=lambda i: (-lifetimes[i].size, lifetimes[i].first))
    firsts, lasts = (np.array([lifetimes[i][end] for i in order]) for end in range(2))
    for placed, i in enumerate(order):
        first, last, size = lifetimes[i]
        size = -(-size // ALIGNMENT) * ALIGNMENT
        (overlapping,) = ((firsts[:placed] <= last) & (lasts[:placed] >= first)).nonzero()
        for start, end in sorted(map(spans.__getitem__, overlapping.tolist())):
            if offsets[i] + size <= start:
                break
            offsets[i] = max(offsets[i], end)
        spans.append((offsets[i], offsets[i] + size))
    return offsets, max((end for _, end in spans), default=0)


@register_pass("irnb-pack-arena", whole_module=True)
def pack_arena(module: Op) -> Counter[str]:
    """Places a function's temporary buffers of static size in one arena, reusing the memory of dead ones.

    Large ones borrow the buffer of a result that is not written yet. Those of dynamic size are packed in the
    same way when a call makes their sizes known.
    """
    kernels = {name for name, op in symbols(module).items() if KERNEL in op.attributes}
    fired: Counter[str] = Counter()
    for function in module.body.ops:
        if function.name not in (*FUNCTIONS, "util.initializer") or len(function.regions[0].blocks) != 1:
            continue
        position = {op: i for i, op in enumerate(function.body.ops)}
        lifetimes, results = dict[Op, Lifetime](), dict[Op, Lifetime]()
        for op in position:
            if op.name == "memref.alloc" and op.type.size and (users := _users(op.result, kernels)):
                uses = [position[user.ancestor_in(function.body)] for user in users]  # type: ignore[index]
                is_kept = any(user.name == "bufferization.to_tensor" for user in users)
                life = Lifetime(min(uses), max(uses), static_bytes(op.type))
                (results if is_kept else lifetimes)[op] = life
        for result, life in results.items():
            if function.name in FUNCTIONS and life.size >= _LEAST_LENT_BYTES:
                fired += Counter(lent=_lend(result, life, lifetimes, position))
        if len(lifetimes) > 1:
            offsets, total = pack(list(lifetimes.values()))
            arena = memref.alloc(Builder.before(next(iter(lifetimes))), [total], i8)
            arena.name = "arena"
            for op, offset in zip(lifetimes, offsets, strict=True):
                build = Builder.before(op)
                op.replace([build.value("memref.view", arena, build.constant(offset), [], type=op.type)])
            fired["buffers"] += len(lifetimes)
    return fired


def _lend(result: Op, life: Lifetime, temporaries: dict[Op, Lifetime], position: dict[Op, int]) -> int:
    """Takes out of `temporaries` those that can use most of a result's buffer before its first use. Gives how many."""
    free_until, count = life.first, 0
    for op, (first, last, size) in sorted(temporaries.items(), key=lambda item: -item[1].last):
        if last < free_until and life.size // 2 < size <= life.size and _is_like(op, result):
            if position[op] < position[result]:
                position[result] = position[op]
                Builder.before(op).insert(result.detach())
            op.replace([memref.reinterpret(Builder.before(op), result.result, op.type.shape)])
            del temporaries[op]
            free_until, count = first, count + 1
    return count


def _is_like(a: Op, b: Op) -> bool:
    return a.type.element is b.type.element and not (a.type.suffix or b.type.suffix)


def _users(buffer: Value, kernels: set[str]) -> list[Op] | None:
    """The kernel calls, copies and tensors that use a buffer, unless something else does."""
    users = []
    for user in buffer.uses:
        is_kernel = user.name == "func.call" and user.callee.path[0] in kernels
        if is_kernel or user.name in ("memref.copy", "bufferization.to_tensor"):
            users.append(user)
        elif user.name == "memref.reinterpret_cast" and (inner := _users(user.result, kernels)) is not None:
            users += inner
        elif user.name != "memref.dim":
            return None
    return users
