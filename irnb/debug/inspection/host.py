"""Runs a program's host code, and hands each call of a kernel to an observer."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from irnb.abi import Parameters
from irnb.debug.inspection.kernels import Kernel, Variant
from irnb.debug.inspection.sites import Lowered, Site
from irnb.dialects.func import KERNEL
from irnb.dialects.util import LOADS
from irnb.interp import Interpreter
from irnb.interp.interpreter import Frame
from irnb.interp.plans import Plan, plan_of
from irnb.ir import Op, Value, symbols

_T = TypeVar("_T")
_TO_BUFFER = "bufferization.to_buffer"
Edits = Mapping[int, Mapping[str, np.ndarray]]  # the live values to overwrite, by the step after which to do it


def storage_of(array: np.ndarray) -> np.ndarray:
    return array.base if isinstance(array.base, np.ndarray) else array


class ByBuffer(Generic[_T]):
    """Something for each buffer, found through any view of it, and kept only while it lives."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref, _T]] = {}

    def __setitem__(self, array: np.ndarray, item: _T) -> None:
        key, entries = id(storage_of(array)), self._entries
        entries[key] = weakref.ref(storage_of(array), lambda _: entries.pop(key, None)), item

    def get(self, array: np.ndarray) -> _T | None:
        entry = self._entries.get(id(storage_of(array)))
        return entry[1] if entry else None

    def discard(self, array: np.ndarray) -> None:
        self._entries.pop(id(storage_of(array)), None)

    def __bool__(self) -> bool:
        return bool(self._entries)


class Launch(NamedTuple):
    """One call of a kernel. `step` counts the calls before it."""

    host: Host
    call: Op
    site: Site
    kernel: Kernel
    operands: Sequence[Any]
    step: int

    def run(self, variant: Variant | None = None) -> tuple[float, int | None]:
        return (variant or self.kernel.plain).run(self.host, self.call, self.operands)


class Stop(Exception):
    """Raised by an observer that has seen enough."""


class Observer:
    needs_live_values = False

    def launch(self, launch: Launch) -> None:
        """Has to run the kernel."""
        launch.run()

    def launched(self, launch: Launch) -> None:
        """Comes after any edits."""

    def executed(self, op: Op, operands: Sequence[Any], results: Sequence[Any]) -> None:
        """For every other op."""

    def edited(self, array: np.ndarray) -> None:
        pass


class Host(Interpreter):
    """Making one runs the initializers. It serves one call at a time."""

    def __init__(
        self, lowered: Lowered, kernels: dict[str, Kernel], parameters: Parameters, observer: Observer
    ) -> None:
        self._sites, self._kernels = lowered.sites, kernels
        self._begin(observer, {})
        with suppress(Stop):
            super().__init__(lowered.module, parameters)
        self._begin(Observer(), {})
        declared = symbols(lowered.module.op)
        self._loaded = self.globals
        self._plans: dict[Op, tuple[dict[Value, Any], Plan]] = {}
        self._mutable = [name for name in self.globals if "is_mutable" in declared[name].attributes]

    @staticmethod
    def kernels_of(lowered: Lowered) -> dict[str, Kernel]:
        return {name: Kernel(op) for name, op in symbols(lowered.module.op).items() if KERNEL in op.attributes}

    def _begin(self, observer: Observer, edits: Edits) -> None:
        self._observer, self._edits, self._step = observer, edits, 0
        self._names: ByBuffer[tuple[int, str, tuple[int, ...]]] | None = None
        if edits or observer.needs_live_values:
            self._names = ByBuffer()

    def play(self, function: Op, arguments: Sequence[Any], observer: Observer, edits: Edits) -> list[Any] | None:
        """The results of a first call after loading, or None if the observer stopped it."""
        self._begin(observer, edits)
        self.globals = self._loaded | {name: _copy(self._loaded[name]) for name in self._mutable}
        for value, array in zip(function.body.arguments, arguments, strict=True):
            if self._names is not None and isinstance(array, np.ndarray):
                self._names[array] = -1, str(value), array.shape
        try:
            if len(function.regions[0].blocks) > 1:
                return self.call(function, arguments)
            if function not in self._plans:
                self._plans[function] = self._without_weights(function)
            weights, plan = self._plans[function]
            return self._in_frame(dict(weights), self.run_plan, plan, arguments)
        except Stop:
            return None
        finally:
            self._begin(Observer(), {})
            self.globals = self._loaded

    def _without_weights(self, function: Op) -> tuple[dict[Value, Any], Plan]:
        """The constants and their views, which are most of a model's host code, and the plan for all the rest."""
        fixed: dict[Value, None] = {}
        plan, steps = plan_of(function.body), []
        for op, dead in plan.steps:
            is_weight = op.name in LOADS and op.attributes["global"].path[-1] not in self._mutable
            is_view = op.name == "memref.reinterpret_cast" or (op.name == _TO_BUFFER and "read_only" in op.attributes)
            if is_weight or op.name == "arith.constant" or (is_view and all(one in fixed for one in op.operands)):
                fixed[op.result] = None
            else:
                steps.append((op, dead))
        return dict(zip(fixed, self.evaluate(list(fixed), {}), strict=True)), plan._replace(steps=steps)

    def execute(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        if (site := self._sites.get(op)) is None:
            results = super().execute(op, operands)
            if self._names is not None and op.name == "memref.copy" and (name := self._names.get(operands[0])):
                self._names[operands[1]] = name
            self._observer.executed(op, operands, results)
            return results
        launch = Launch(self, op, site, self._kernels[op.callee.path[0]], operands, self._step)
        self._step += 1
        self._observer.launch(launch)
        if self._names is not None:
            for port in site.outputs:
                self._names[operands[port.position]] = launch.step, port.name, operands[port.position].shape
            if launch.step in self._edits:
                live = self.live_values(op)
                for label, values in self._edits[launch.step].items():
                    live[label][...] = values
                    self._observer.edited(live[label])
        self._observer.launched(launch)
        return []

    def live_values(self, call: Op) -> dict[str, np.ndarray]:
        """The arguments and dispatch results that are still needed after the call that is running, oldest first."""
        assert self._names is not None
        found = {id(storage_of(array)): (name, array) for array in self._held(call) if (name := self._names.get(array))}
        live: dict[str, np.ndarray] = {}
        for (_, label, shape), array in sorted(found.values(), key=lambda pair: pair[0][0])[::-1]:
            while label in live:  # from an earlier trip of a loop
                label += "'"
            live[label] = storage_of(array).view(array.dtype).reshape(shape)
        return dict(reversed(live.items()))

    def _held(self, call: Op) -> Iterator[np.ndarray]:
        assert call.block is not None
        dead = next(values for op, values in self.prepared(plan_of, call.block).steps if op is call)
        frame: Frame | None = self.frame
        while frame is not None:
            yield from (x for value, x in frame.values.items() if isinstance(x, np.ndarray) and value not in dead)
            frame = frame.caller


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value
