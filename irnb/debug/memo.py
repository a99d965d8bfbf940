"""Spares one step of a trace the work that the step before it did. Most passes leave most ops as they were."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from irnb.abi import Parameters
from irnb.debug.jitter import Jittered
from irnb.dialects import structured
from irnb.ir import MemRefType, Module, Op, Value
from irnb.ir.sharing import digest
from irnb.ir.structure import structure_of

_BUDGET = 1 << 29  # bytes of the results of one run
_FEWEST_ELEMENTS = 1 << 10  # below this, an op is as quick to run as to look up


class Memo:
    """The results of the structured ops of this run and the last, by what they compute and from what."""

    def __init__(self) -> None:
        self._old: dict[Hashable, list[np.ndarray]] = {}
        self._new: dict[Hashable, list[np.ndarray]] = {}
        self._size = 0

    def interpreter(self, module: Module, parameters: Parameters) -> Jittered:
        """Starts a run."""
        self._old, self._new, self._size = self._new, {}, 0
        return _Remembering(module, parameters, self)

    def clear(self) -> None:
        self._old, self._new = {}, {}

    def get(self, key: Hashable) -> list[np.ndarray] | None:
        return self._new.get(key) or self._old.pop(key, None)

    def keep(self, key: Hashable, results: list[np.ndarray]) -> None:
        if key not in self._new and (size := self._size + sum(result.nbytes for result in results)) <= _BUDGET:
            self._new[key], self._size = results, size


class _Remembering(Jittered):
    def __init__(self, module: Module, parameters: Parameters, memo: Memo) -> None:
        self._memo = memo
        super().__init__(module, parameters)

    def execute(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        is_large = structured.is_structured(op) and max(map(np.size, operands)) >= _FEWEST_ELEMENTS
        if not is_large or (found := self.prepared(_form, op)) is None:
            return super().execute(op, operands)
        form, outer = found
        read = [_digest(one) if structured.reads(op, number) else one.shape for number, one in enumerate(operands)]
        key = form, *read, *(_digest(self.frame.values[value]) for value in outer)
        results = self._memo.get(key) or super().execute(op, operands)
        self._memo.keep(key, results)
        return [result.copy() for result in results]  # a later op may take one for a buffer


def _form(op: Op) -> tuple[Hashable, list[Value]] | None:
    """All that an op says but names and places, and the outer values that its body uses.

    None if it has effects, or if it only moves or widens elements, which is as quick as copying a result.
    """
    ops = op.walk()
    if all(inner.name in ("arith.extf", "linalg.yield") for inner in structured.body(op).ops):
        return None
    if not op.is_pure or any(isinstance(value.type, MemRefType) for value in op.used_values()):
        return None
    if any(inner.successors for inner in ops):
        return None
    used, in_body = op.used_values(), {value for inner in ops[1:] for value in inner.operands}
    form = structure_of(op, {value: (number, value.type) for number, value in enumerate(used)})
    return form, [value for value in used if value in in_body]


def _digest(value: Any) -> Hashable:
    array = np.asarray(value)
    return array.shape, digest(np.ravel(array).view(np.uint8).data)
