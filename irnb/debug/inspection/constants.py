"""Finds a fault among ops on constants. Passes fold those, so no kernel ever runs them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from irnb.abi.dtypes import is_inexact
from irnb.debug.inspection.culprit import Culprit
from irnb.dialects import torch
from irnb.interp import Interpreter
from irnb.interp.torch import released
from irnb.ir import Block, Dense, Error, FloatType, Module, Op, Region, Resource, ShapedType, Value
from irnb.ir.types import element_of

_LARGEST = 1 << 12  # in elements


def _is_small_and_plain(op: Op) -> bool:
    """Weights are left out: what is computed from them runs at load time, where it is watched."""
    value = op.attributes.get("value")
    if isinstance(value, Resource) or (isinstance(value, Dense) and not value.is_splat) or op.regions or op.is_opaque:
        return False
    types = (torch.builtin_type(result.type) or result.type for result in op.results)
    is_small = all(not isinstance(type, ShapedType) or (type.size or _LARGEST + 1) <= _LARGEST for type in types)
    return is_small and len(op.results) == 1 and op.name.startswith(("arith.", "math.", "torch."))


def _floats(values: list[Any]) -> list[np.ndarray]:
    arrays = (
        np.asarray(value) for value in map(released, values) if isinstance(value, float | np.ndarray | np.generic)
    )
    return [array for array in arrays if is_inexact(array.dtype)]


def folded_fault(function: Op, ignored: Collection[int]) -> Culprit | None:
    """The first op to make +inf of finite constants, or NaN of any others. A constant -inf is a mask."""
    interpreter = Interpreter(Module(Op("builtin.module", regions=[Region(Block())])))
    constant = set[Value]()
    for op in function.walk():
        if not constant.issuperset(op.operands) or not _is_small_and_plain(op):
            continue
        constant.add(result := op.result)
        is_inexact = isinstance(element_of(torch.builtin_type(result.type) or result.type), FloatType)
        if not (is_inexact and op.operands and result.uses) or op.line in ignored:
            continue
        try:
            values = interpreter.evaluate([*op.operands, result], {})
        except Error:  # the run reports it, if it gets there
            constant.remove(result)
            continue
        operands, made = _floats(values[:-1]), _floats(values[-1:])
        for array in made:
            is_new_nan = np.isnan(array) & all(not np.isnan(operand).any() for operand in operands)
            is_bad = is_new_nan | ((array == np.inf) & all(np.isfinite(operand).all() for operand in operands))
            if is_bad.any():
                shown = tuple(operand.flat[0] for operand in operands if operand.size == 1)
                return Culprit(op, op.location, shown, array.flat[is_bad.argmax()], is_folded=True)
    return None
