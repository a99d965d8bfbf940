"""Runs torch ops as they are, on the NumPy back end of `irnb.aten`.

A tensor is an ndarray, as everywhere. A scalar is a Python number if it is static and a NumPy scalar if not. A list
holds the rules' own values.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from irnb.aten import NumpyBackend, evaluate, has_rule
from irnb.aten.registry import from_builtin, name_of
from irnb.aten.scalars import Symbol
from irnb.aten.tensor import Tensor
from irnb.dialects import torch
from irnb.interp.rules import rule_family
from irnb.ir import Op, Type

if TYPE_CHECKING:
    from irnb.interp.interpreter import Interpreter

_BACKEND = NumpyBackend()


def _refusal(op: Op) -> str | None:
    return None if has_rule(op) else f"irnb cannot run {name_of(op) if op.name == 'torch.operator' else 'this op'}"


def _operand(value: Any, type: Type) -> Any:
    if isinstance(value, np.ndarray | np.generic) and torch.is_torch_type(type):
        array = np.asarray(value)
        return from_builtin(_BACKEND, array[()] if type in torch.SCALARS else array, type)
    return value


def _result(value: Any, type: Type) -> Any:
    """Where a type does not say all that an array would lose, the rules' value is passed on."""
    return value.data if isinstance(value, Tensor | Symbol) and torch.builtin_type(type) is not None else value


@rule_family("torch.", _refusal)
@rule_family("torch_c.", _refusal)
def run_torch(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    values = [_operand(value, operand.type) for value, operand in zip(operands, op.operands, strict=True)]
    results = evaluate(op, values, _BACKEND)
    return [_result(value, result.type) for value, result in zip(results, op.results, strict=True)]
