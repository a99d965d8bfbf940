"""Runs torch ops as they are, on the NumPy back end of `irnb.aten`.

A value tensor is an ndarray, as everywhere. A scalar is a Python number if it is static and a NumPy scalar if not. A
list holds the rules' own values. A mutable tensor is a `Reference`, or the caller's array.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from irnb.aten import NumpyBackend, dtypes, has_rule
from irnb.aten.complex import Complex
from irnb.aten.mutation import Reference, Storage, contents
from irnb.aten.registry import from_builtin
from irnb.aten.scalars import Symbol
from irnb.aten.statements import execute
from irnb.aten.tensor import Tensor
from irnb.dialects import torch
from irnb.dialects.torch import name_of
from irnb.interp.rules import rule, rule_family
from irnb.ir import Error, Op, Type, Value

if TYPE_CHECKING:
    from irnb.interp.interpreter import Interpreter

_BACKEND = NumpyBackend()
_TWINS: WeakValueDictionary[int, set[Storage]] = WeakValueDictionary()  # by array, since each use wraps that anew


class _Argument(Storage):
    """The caller's array. What is read from it is a copy, which a later write leaves alone."""

    def __init__(self, array: np.ndarray, type: Type) -> None:
        super().__init__(_tensor(array, type), is_argument=array.flags.writeable)
        self._array, self._type = array, type
        self.twins = _TWINS.setdefault(id(array), self.twins)

    def load(self) -> Tensor:
        return _tensor(self._array.copy() if self.is_argument else self._array, self._type)

    def store(self, value: Tensor) -> None:
        super().store(value)
        self._array[...] = value.data


def _refusal(op: Op) -> str | None:
    return None if has_rule(op) else f"irnb cannot run {name_of(op) if op.name == 'torch.operator' else 'this op'}"


def _tensor(array: np.ndarray, type: Type) -> Any:
    if torch.tensor_type(type) is not None:
        return from_builtin(_BACKEND, array, type)
    for dtype in dtypes.BY_CODE.values():  # the type leaves it to the array
        if dtype.dtype == array.dtype:
            return Tensor(_BACKEND, array.view(torch.signless(dtype).dtype), array.shape, dtype)
    raise Error(f"PyTorch has no tensors of {array.dtype}")


def _operand(value: Any, type: Type) -> Any:
    if not (isinstance(value, np.ndarray | np.generic) and torch.is_torch_type(type)):
        return value
    array = np.asarray(value)
    if type in torch.SCALARS:
        return from_builtin(_BACKEND, array[()], type)
    return Reference(_Argument(array, type)) if torch.is_mutable(type) else _tensor(array, type)


def _result(value: Any, type: Type) -> Any:
    """Where a type does not say all that an array would lose, the rules' value is passed on."""
    return value.data if isinstance(value, Tensor | Symbol) and torch.builtin_type(type) is not None else value


def released(value: Any) -> Any:
    """A function's result as NumPy values."""
    value = contents(value)
    if isinstance(value, list):
        return tuple(map(released, value))
    if isinstance(value, Complex):
        parts = np.stack([released(value.real), released(value.imag)], -1)
        return parts.view(f"c{2 * parts.itemsize}")[..., 0]
    if isinstance(value, Tensor):
        return np.array(value.data).view(value.dtype.dtype)
    return value.data if isinstance(value, Symbol) else value


@rule_family("torch.", _refusal)
@rule_family("torch_c.", _refusal)
def run_torch(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    values = [_operand(value, operand.type) for value, operand in zip(operands, op.operands, strict=True)]
    results = execute(op, values, _BACKEND)
    return [_result(value, result.type) for value, result in zip(results, op.results, strict=True)]


def _passed(values: Sequence[Any], sources: Sequence[Value], targets: Sequence[Value]) -> list[Any]:
    """The type on one side of a region's border may say more than that on the other."""
    triples = zip(values, sources, targets, strict=True)
    return [value if a.type is b.type else _result(_operand(value, a.type), b.type) for value, a, b in triples]


@rule("torch.prim.If")
def if_(interpreter: Interpreter, op: Op, condition: Any) -> list[Any]:
    region = op.regions[0 if condition else 1]
    return _passed(interpreter.run_region(region), region.blocks[0].terminator.operands, op.results)


@rule("torch.prim.Loop")
def loop(interpreter: Interpreter, op: Op, count: Any, running: Any, *inits: Any) -> list[Any]:
    arguments, yielded = op.body.arguments[1:], op.body.terminator.operands[1:]
    carried, counter = _passed(inits, op.inits, arguments), 0
    while running and counter < count:
        running, *carried = interpreter.run_region(op.regions[0], [counter, *carried])
        carried, counter = _passed(carried, yielded, arguments), counter + 1
    return _passed(carried, arguments, op.results)
