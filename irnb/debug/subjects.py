"""A module's function with its inputs, which can be run again and again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from irnb.abi import Parameters, Signature, entry_point
from irnb.abi.dtypes import is_inexact
from irnb.debug.jitter import Jittered, Noise
from irnb.debug.memo import Memo
from irnb.debug.rounding import Reference
from irnb.dialects import torch
from irnb.interp import Interpreter, require_runnable
from irnb.interp.support import initializers
from irnb.interp.torch import released
from irnb.ir import Error, ErrorList, FloatType, Location, Module
from irnb.ir.types import dtype_of
from irnb.passes import schedule


class Subject:
    """The module has all its weights. Its outcome is its results, and then the arguments that it writes."""

    def __init__(self, module: Module, entry: str | None, parameters: Parameters, memo: Memo | None = None) -> None:
        self.module, self.parameters, self._memo = module, parameters, memo
        self.function = entry_point(module, entry)
        self.signature = Signature.of(self.function)
        self.arguments: list[Any] = []
        self.written: list[int] = []
        self.notes: list[str] = []

    def given(self, arguments: Sequence[Any], named: Mapping[str, Any]) -> Subject:
        """Takes a user's inputs, which it never changes, or random ones if there are none."""
        if self.signature.arguments and not (arguments or named):
            arguments, self.notes = (
                self.signature.random_arguments(),
                ["No inputs were given, so random ones were used."],
            )
        bound = self.signature.bind(self.signature.in_order(arguments, named))
        slots = self.signature.arguments
        self.arguments = [
            slot.present(value) for slot, value in zip(slots, (one for one in bound if one is not None), strict=True)
        ]
        self.written = [number for number, slot in enumerate(slots) if slot.is_mutated]
        return self

    def like(self, other: Subject) -> Subject:
        """Takes another's inputs, in whatever types passes have given them since."""
        slots = self.signature.arguments
        converted = [_as(value, slot.dtype) for value, slot in zip(other.arguments, slots, strict=False)]
        self.arguments, self.written = [*converted, *other.arguments[len(slots) :]], other.written
        self.bound()
        return self

    def require_runnable(self) -> None:
        require_runnable([self.function, *initializers(self.module)])

    def bound(self) -> list[Any]:
        """Values for the function's own arguments. Those that it may write are copies."""
        pairs = zip(self.arguments, [*self.signature.arguments, *[None] * len(self.arguments)], strict=False)
        return self.signature.bind([value.copy() if slot and slot.is_mutated else value for value, slot in pairs])

    def outcome(self, results: Any, bound: Sequence[Any]) -> list[np.ndarray]:
        """`results` are as a caller gets them."""
        shown = [value for value in bound if value is not None]
        return [*_flat(results), *(np.asarray(shown[number]) for number in self.written)]

    def names(self, count: int) -> list[str]:
        results = [f"result {number}" for number in range(count - len(self.written))]
        return [*results, *(f"%{self.signature.arguments[number].name}" for number in self.written)]

    def run(self, interpreter: Interpreter | None = None) -> list[np.ndarray]:
        bound = self.bound()
        interpreter = interpreter or (self._memo.interpreter if self._memo else Jittered)(self.module, self.parameters)
        results = interpreter.call(self.function, bound)
        return self.outcome(self.signature.wrap([released(result) for result in results]), bound)

    def reference(self, witness: Subject | None = None, resolution: float = 0) -> Reference:
        """Its outcome as the right one. What rounding can do is measured on `witness`, if that is given."""
        return Reference(self.plain, self.names(len(self.plain)), (witness or self)._rerun, resolution)

    def is_wider_than(self, other: Subject) -> bool:
        """Whether its callers see floats that the other has in less precision."""
        ours, theirs = ([*one.signature.arguments, *one.signature.results] for one in (self, other))
        pairs = ((a.dtype, b.dtype) for a, b in zip(ours, theirs, strict=False))
        return any(a is not None and b is not None and is_inexact(a) and a.itemsize > b.itemsize for a, b in pairs)

    @cached_property
    def plain(self) -> list[np.ndarray]:
        return self.run()

    def _rerun(self, run: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        subject = self._spelled_out
        return subject.plain, subject.run(Jittered(subject.module, self.parameters, Noise(run), self._declared))

    @cached_property
    def _declared(self) -> dict[Location | None, np.dtype]:
        declared: dict[Location | None, np.dtype] = {}
        for op in self.module.walk():
            type = torch.tensor_type(op.results[0].type) if op.results and op.location else None
            if type and isinstance(type.element, FloatType) and op.name.startswith("torch."):
                declared[op.location] = dtype_of(type)
        return declared

    @cached_property
    def _spelled_out(self) -> Subject:
        """A torch op rounds many times, and only its lowering shows where."""
        if any(op.name.startswith("torch.") for op in self.module.walk()):
            with suppress(Error):
                module = self.module.clone()
                for scheduled in schedule("convert-torch-to-linalg"):
                    scheduled.run(module)
                return Subject(module, self.function.sym_name, self.parameters, self._memo).like(self)
        return self


def first_message(error: Error) -> str:
    """Why a subject cannot run, in one line."""
    return (error.errors[0] if isinstance(error, ErrorList) and error.errors else error).message


def _as(value: Any, dtype: np.dtype | None) -> Any:
    if dtype is None or value.dtype == dtype:
        return value
    return value.view(dtype) if value.itemsize == dtype.itemsize and not is_inexact(dtype) else value.astype(dtype)


def _flat(results: Any) -> list[np.ndarray]:
    if isinstance(results, tuple):
        return [array for result in results for array in _flat(result)]
    return [] if results is None else [np.asarray(results)]
