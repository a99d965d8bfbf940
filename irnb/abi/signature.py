"""What a function takes from its caller and gives back."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from irnb.abi.slots import Slot
from irnb.abi.tracing import exported_type, imported_type, may_be_written
from irnb.dialects.hal import FENCE
from irnb.ir import Error, MemRefType, Op, SymbolTable, Type, plural

ENCODING = "iree.abi.encoding"
RANDOM_SIZE = 4  # of each dynamic dim of a random argument
_RANDOM_PERIOD = 65521  # a prime, so that rows which repeat it still differ


class Signature:
    """`arguments` and `results` are those that callers see, so fences are left out."""

    def __init__(self, function: Op, arguments: Sequence[Slot | None], results: Sequence[Slot | None]) -> None:
        self._name, self._location = function.sym_name, function.location  # not the op, which holds every weight
        self.arguments = [slot for slot in arguments if slot]
        self.results = [slot for slot in results if slot]
        self._fences = [position for position, slot in enumerate(arguments) if not slot]
        self._mutated = [position for position, slot in enumerate(self.arguments) if slot.is_mutated]
        self._all_results = results
        shown = [value for value, slot in zip(function.body.arguments, arguments, strict=True) if slot]
        self._memrefs = {position for position, value in enumerate(shown) if isinstance(value.type, MemRefType)}

    @staticmethod
    def of(function: Op) -> Signature:
        table = SymbolTable()

        def slot(name: str, type: Type, encoding: Type | None, is_mutated: bool = False) -> Slot | None:
            try:
                return None if type.text == FENCE else Slot.of(name, type, encoding, is_mutated)
            except Error as error:
                raise Error(f"@{function.sym_name}: {name} {error.message}", function.location) from None

        def declared(kind: str, position: int) -> Type | None:
            attributes = function.attributes.get(kind)
            return attributes[position].get(ENCODING) if attributes else None

        arguments, results = [], []
        for position, value in enumerate(function.body.arguments):
            type, encoding = value.type, declared("arg_attrs", position)
            if _is_buffer(type):
                type, encoding = imported_type(value, table)
            arguments.append(slot(value.name or f"arg{position}", type, encoding, may_be_written(value, table)))
        for position, type in enumerate(function.function_type.results):
            encoding = declared("res_attrs", position)
            if _is_buffer(type):
                type, encoding = exported_type(function, position, table)
            results.append(slot(f"result{position}", type, encoding))
        return Signature(function, arguments, results)

    def __str__(self) -> str:
        return f"@{self._name}({', '.join(f'%{slot.name}: {slot}' for slot in self.arguments)})"

    def in_order(self, values: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, ...]:
        """The positional values, followed by those given by the names of the remaining arguments."""
        remaining = dict.fromkeys(slot.name for slot in self.arguments[len(values) :])
        for name in (*named, *remaining) if named else ():
            if name not in remaining or name not in named:
                is_known = any(slot.name == name for slot in self.arguments)
                cause = (
                    "was not given" if name in remaining else "was given twice" if is_known else "is not one of them"
                )
                raise Error(
                    f"{self} takes {plural(len(self.arguments), 'argument')}, and %{name} {cause}",
                    self._location,
                )
        return (*values, *(named[name] for name in remaining if named))

    def bind(self, values: Sequence[Any]) -> list[Any]:
        """One value for each of the function's own arguments: contiguous arrays, NumPy scalars, and None for fences."""
        if len(values) != len(self.arguments):
            message = f"{self} takes {plural(len(self.arguments), 'argument')}, but was given {len(values)}"
            raise Error(message, self._location)
        bound: list[Any] = []
        try:
            for slot, value in zip(self.arguments, values, strict=True):
                bound.append(slot.accept(value))
        except Error as error:
            raise self._error(len(bound), error.message) from None
        for written in self._mutated:
            for position, other in enumerate(bound):
                may_alias = position == written or {position, written} <= self._memrefs
                if not may_alias and np.may_share_memory(bound[written], other):
                    if position in self._mutated:
                        name = self.arguments[written].name
                        raise self._error(position, f"overlaps %{name}, and both are written; pass separate arrays")
                    bound[position] = other.copy()
        for position in self._fences:
            bound.insert(position, None)
        return bound

    def has_aliases(self, bound: Sequence[Any]) -> bool:
        """Whether a written memref overlaps another, which MLIR allows."""
        if len(self._memrefs) < 2:
            return False
        arrays = [value for value in bound if value is not None]
        pairs = ((arrays[a], arrays[b]) for a in self._mutated for b in self._memrefs if a != b)
        return any(np.may_share_memory(a, b) for a, b in pairs)

    def wrap(self, results: Sequence[Any]) -> Any:
        """What the caller gets: an array, a tuple of them, or None."""
        shown = [slot.present(value) for slot, value in zip(self._all_results, results, strict=True) if slot]
        return shown[0] if len(shown) == 1 else tuple(shown) or None

    def random_arguments(self, seed: int = 0, sizes: Iterable[int] = ()) -> list[Any]:
        """Standard normal floats, and integers that are 0 or 1 so that they are safe as indices.

        `sizes` are those of the dynamic dims, in order; the rest are `RANDOM_SIZE`.
        """
        generator, dynamic = np.random.default_rng(seed), chain(sizes, repeat(RANDOM_SIZE))
        try:
            return [_random(slot, generator, dynamic) for slot in self.arguments]
        except (MemoryError, ValueError):
            raise Error(f"the arguments of {self} do not fit in memory", self._location) from None

    def _error(self, position: int, predicate: str) -> Error:
        subject = f"argument {position + 1} (%{self.arguments[position].name})"
        return Error(f"@{self._name}: {subject} {predicate}", self._location)


def _is_buffer(type: Type) -> bool:
    return type.text.startswith("!hal.buffer")


def _random(slot: Slot, generator: np.random.Generator, dynamic: Iterator[int]) -> Any:
    shape = [next(dynamic) if size is None else size for size in ((None,) if slot.shape is None else slot.shape)]
    dtype, size = np.dtype(np.float32) if slot.dtype is None else slot.dtype, math.prod(shape)
    count = min(size, _RANDOM_PERIOD) if slot.is_mutated else size  # state, such as a cache, is large and little read
    values: np.ndarray
    if slot.integer:
        values = generator.integers(0, 2, count, np.int8)
    elif dtype.kind == "c":
        values = generator.standard_normal(2 * count).view(np.complex128)
    else:
        values = generator.standard_normal(count, np.float64 if dtype == np.float64 else np.float32)
    values = values.astype(dtype, copy=False)
    array = (values if count == size else np.resize(values, size)).reshape(shape)
    return array[()] if slot.is_scalar else array
