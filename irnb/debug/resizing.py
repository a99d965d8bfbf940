"""Replaces one static size with a smaller one throughout a program."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from irnb.abi import Parameters, entry_points, with_weights
from irnb.debug.subjects import Subject
from irnb.dialects import flow, torch
from irnb.ir import Dense, DenseArray, Error, FunctionType, Module, Number, OpaqueType, Resource, ShapedType, Type
from irnb.ir.types import index

_SIZE_LISTS = ("static_sizes", "static_output_shape")
_MOST_ELEMENTS = 1 << 22  # of a tensor in a program that is run just to see that its sizes fit


def _shaped(type: Type) -> ShapedType | None:
    found = torch.tensor_type(type) or (flow.binding_of(type) or (None, type))[1]
    return found if isinstance(found, ShapedType) else None


def _shapes(module: Module) -> list[Any]:
    types = {value.type for op in module.walk() for value in (*op.operands, *op.results)}
    return [shaped.shape for type in types if (shaped := _shaped(type))]


def static_sizes(module: Module) -> list[int]:
    """Those above 1, the largest first."""
    return sorted({size for shape in _shapes(module) for size in shape if size and size > 1}, reverse=True)


def resize(module: Module, old: int, new: int) -> None:
    """In types, in constants, which are cut, and in the numbers that spell sizes."""

    def sizes(shape: Any) -> list[Any]:
        return [new if size == old else size for size in shape]

    def retyped(type: Any) -> Any:
        if isinstance(type, FunctionType):
            return FunctionType([*map(retyped, type.inputs)], [*map(retyped, type.results)])
        if isinstance(type, ShapedType):
            return type.__class__(sizes(type.shape), type.element, type.suffix)
        return OpaqueType(re.sub(rf"(?<=[<\[,x]){old}(?=[x,\]])", str(new), type.text)) if _shaped(type) else type

    for op in module.walk():
        arguments = (value for region in op.regions for block in region.blocks for value in block.arguments)
        for value in (*op.results, *arguments):
            value.type = retyped(value.type)
        for key, attribute in op.attributes.items():
            if isinstance(attribute, Type):
                op.attributes[key] = retyped(attribute)
            elif isinstance(attribute, Dense | Resource) and old in attribute.type.shape and not op.regions:
                type = retyped(attribute.type)
                is_splat = isinstance(attribute, Dense) and attribute.is_splat
                kept = attribute.data if is_splat else attribute.array[tuple(map(slice, type.shape))]  # type: ignore[union-attr]
                op.attributes[key] = Dense(np.array(kept), type)
            elif key in _SIZE_LISTS:
                op.attributes[key] = DenseArray(sizes(attribute))
            elif key == "value" and op.name == "torch.constant.int" and attribute == old:
                op.attributes[key] = new
            elif key == "value" and attribute == Number(old, index):
                op.attributes[key] = Number(new, index)


def is_consistent(module: Module) -> bool:
    """Whether it runs on random inputs. The verifier does not know how the sizes of a torch op relate."""
    if any(math.prod(size or 1 for size in shape) > _MOST_ELEMENTS for shape in _shapes(module)):
        return False
    try:
        module = with_weights(module, Parameters(), True)
        for name in entry_points(module):
            subject = Subject(module, name, Parameters()).given([], {})
            subject.require_runnable()
            subject.run()
    except Error:
        return False
    return True
