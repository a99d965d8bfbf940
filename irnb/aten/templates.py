"""Runs a rule once for each signature of static operands, and copies the linalg that it emitted wherever that recurs.

A template is made from its signature alone, on stand-in operands, so nothing of one program can reach another.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from irnb.aten.linalg_backend import LinalgBackend
from irnb.aten.registry import Rule, evaluate, rule_named
from irnb.aten.tensor import Tensor
from irnb.dialects import torch
from irnb.ir import Block, Error, Number, Op, ScalarType, TensorType, Type, Value
from irnb.ir.types import f64

_LARGEST = 256  # in ops


class _Template(NamedTuple):
    body: Block  # it takes each distinct tensor among the operands
    results: list[tuple[Value, ScalarType]]  # with their dtypes


class _NotStatic(Exception):
    pass


def from_template(op: Op, operands: Sequence[Any], backend: LinalgBackend) -> list[Tensor] | None:
    """What `evaluate` gives, if the op has a template."""
    name, tensors = torch.name_of(op), dict[Value, int]()
    if (rule := rule_named(name)) is None or rule.looks_around(op):
        return None
    try:
        signature = tuple([_describe(operand, tensors) for operand in operands])
    except _NotStatic:
        return None
    if (template := _template(rule, name, signature, *[result.type for result in op.results])) is None:
        return None
    copies = dict(zip(template.body.arguments, tensors, strict=True))
    backend.copy(template.body, copies)
    return [Tensor(backend, copies[value], value.type.shape, dtype) for value, dtype in template.results]


def _describe(operand: Any, tensors: dict[Value, int]) -> tuple[Any, ...]:
    """Its class, and what `_stand_in` makes it from."""
    kind = type(operand)
    if kind is Tensor:
        data = operand.data
        if type(data) is Value and data.type.shape == operand.shape:  # so no size is a symbol
            return kind, tensors.setdefault(data, len(tensors)), data.type, operand.dtype
    elif kind is list:
        return kind, *[_describe(item, tensors) for item in operand]
    elif kind is float:
        return kind, Number(operand, f64)  # which tells the two zeros apart
    elif kind is int or kind is bool or kind is str or operand is None:
        return kind, operand
    raise _NotStatic


def _stand_in(description: tuple[Any, ...], body: Block, backend: LinalgBackend) -> Any:
    kind, *parts = description
    if kind is Tensor:
        number, type, dtype = parts
        data = body.arguments[number] if number < len(body.arguments) else body.add_argument(type)
        return Tensor(backend, data, type.shape, dtype)
    if kind is list:
        return [_stand_in(part, body, backend) for part in parts]
    return parts[0].value if kind is float else parts[0]


@lru_cache(maxsize=4096)
def _template(rule: Rule, name: str, signature: tuple[Any, ...], *types: Type) -> _Template | None:
    """None if the rule fails, or leaves work to the host. It then runs on the real op, whose constants may help."""
    if not types or any(torch.is_mutable(type) or torch.tensor_type(type) is None for type in types):
        return None
    body = Block()
    op = body.insert(Op("torch.operator", [Value(f64) for _ in signature], types, {"name": name}))
    backend = LinalgBackend(op)
    try:
        results = evaluate(op, [_stand_in(description, body, backend) for description in signature], backend)
        if not all(isinstance(result, Tensor) and result.type.size is not None for result in results):
            return None
        template = _Template(body, [(backend.stored(result), result.dtype) for result in results])
    except Error:
        return None
    op.erase()
    ops = [inner for outer in body.ops for inner in outer.walk()]
    return template if len(ops) <= _LARGEST and all(map(_is_plain, body.ops)) else None


def _is_plain(op: Op) -> bool:
    """Whether it is a scalar constant, or computes tensors. Tables are too large to keep."""
    is_on_tensors = bool(op.results) and all(isinstance(result.type, TensorType) for result in op.results)
    return is_on_tensors != op.definition.constant
