"""A module made ready to be inspected, which any number of runs can share."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from irnb.abi import Parameters, Signature, entry_point, initial_globals, with_weights
from irnb.abi.dtypes import is_inexact
from irnb.debug.inspection import sites
from irnb.debug.inspection.constants import folded_fault
from irnb.debug.inspection.host import Edits, Host, Observer
from irnb.debug.inspection.rule import can_overflow
from irnb.debug.inspection.statistics import Statistics, statistics_of
from irnb.debug.inspection.watch import Watch
from irnb.interp import require_runnable
from irnb.ir import Dense, Location, Module, Op, Resource, symbols


@dataclass(eq=False)
class Input:
    """An argument or a weight that is not all finite. `index` is that of its first such element."""

    kind: str
    name: str
    op: Op
    statistics: Statistics
    index: tuple[int, ...]


def examine(kind: str, name: str, op: Op, value: Any, statistics: Statistics | None = None) -> Iterator[Input]:
    if isinstance(value, np.ndarray | np.generic) and is_inexact(value.dtype):
        statistics = statistics or statistics_of(np.asarray(value))
        if not statistics.is_finite:
            with np.errstate(invalid="ignore"):
                is_bad = ~np.isfinite(value) if statistics.could_be_mask else ~np.isfinite(value) & (value != -np.inf)
            yield Input(kind, name, op, statistics, tuple(map(int, np.unravel_index(np.argmax(is_bad), value.shape))))


class Build:
    def __init__(
        self, module: Module, entry: str | None, parameters: Any, random_weights: Any, ignored: frozenset[int]
    ) -> None:
        self.ignored, self._parameters = ignored, Parameters(parameters)
        self.source = entry_point(module, entry)
        self.signature = Signature.of(self.source)
        self._top = module.op
        filled = with_weights(module, self._parameters, random_weights).clone()
        self.lowered = sites.lower(filled, self.source.sym_name)
        self._function = symbols(self.lowered.module.op)[self.source.sym_name]
        require_runnable([self._function])
        self.bad_weights = list(self._examine_weights(filled))
        self._kernels, self._lock = Host.kernels_of(self.lowered), threading.RLock()
        self._is_checked = cache(lambda op: can_overflow(op) and op.line not in ignored)
        self.loading = self.watch()
        if folded := folded_fault(symbols(filled.op)[self.source.sym_name], ignored):
            self.loading.culprit = None, folded
        self.loading.seeks_culprit = not folded and all(one.statistics.could_be_mask for one in self.bad_weights)
        self._host = self.load(self.loading)

    def _examine_weights(self, module: Module) -> Iterator[Input]:
        """A constant of one value is left out: it is a mask, or the start of a reduction."""
        declared = symbols(module.op)
        for name, value in initial_globals(module, self._parameters).items():
            if np.size(value) > 1 and any(value.strides):
                yield from examine("weight", f"@{name}", declared[name], value)
        for op in module.walk():
            value = op.attributes.get("value")
            if op.results and (isinstance(value, Resource) or (isinstance(value, Dense) and not value.is_splat)):
                name = f"'{value.blob.name}'" if isinstance(value, Resource) else str(op.results[0])
                yield from examine("weight", name, op, value.array)

    def watch(self, start: int = 0) -> Watch:
        return Watch(self.lowered.empties, self.ignored, self._is_checked, start)

    def load(self, observer: Observer) -> Host:
        with self._lock:
            return Host(self.lowered, self._kernels, self._parameters, observer)

    def play(self, arguments: Sequence[Any], observer: Observer, edits: Edits) -> list[Any] | None:
        with self._lock:
            return self._host.play(self._function, arguments, observer, edits)

    @cached_property
    def _ops(self) -> dict[Location | None, Op]:
        return {op.location: op for op in reversed(self._top.walk())}

    def users_op(self, op: Op, location: Location | None = None) -> Op:
        """The op in the user's text that one of a later stage came from."""
        location = location or op.location
        return self._ops.get(location, op) if location else op


_latest: weakref.WeakKeyDictionary[Module, tuple[Any, Build]] = weakref.WeakKeyDictionary()


def build_of(module: Module, entry: str | None, parameters: Any, random_weights: Any, ignored: frozenset[int]) -> Build:
    """A module's last build is kept with it. Not one with parameters, whose values may have changed unseen."""
    if parameters is not None and not (isinstance(parameters, Mapping) and not parameters):
        return Build(module, entry, parameters, random_weights, ignored)
    contents = [
        (op, op.name, op.operands, *op.attributes.items(), *[v.type for v in op.results]) for op in module.walk()
    ]
    key = entry, repr(random_weights), ignored, contents
    if module not in _latest or _latest[module][0] != key:
        _latest[module] = key, Build(module, entry, None, random_weights, ignored)
    return _latest[module][1]
