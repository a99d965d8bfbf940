"""Hands matrix products and convolutions to `np.matmul`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irnb.dialects import structured
from irnb.dialects.elementwise import evaluate
from irnb.interp import grid
from irnb.interp.loops import Access, nested_box
from irnb.ir import Op, Value
from irnb.ir.types import dtype_of

_PANEL_ELEMENTS = 1 << 22  # bounds the copy that turns a convolution's windows into a matrix
_LONG_SUM = 1 << 13  # BLAS adds up its blocks one by one, which past this many terms loses too much in f32


def is_matrix_product(op: Op) -> bool:
    """Whether `np.matmul` accumulates as the op does. It does not for floats narrower than f32, or for i1."""
    if structured.as_contraction(op) is None or not structured.indexing_maps(op)[2].is_projection:
        return False
    dtype = dtype_of(op.outputs[0].type)
    is_linear = all(expr.linear() for map in structured.indexing_maps(op) for expr in map.results)
    return is_linear and (dtype.kind in "iuc" or dtype in (np.float32, np.float64))


def _converted(argument: Value, array: Any) -> Any:
    """An input after the casts that the body applies to it."""
    while len((user := next(iter(argument.uses))).operands) == 1:
        argument, array = user.result, evaluate(user, array)
    return array


def _matrices(view: np.ndarray, batch: list[int], rows: list[int], summed: list[int]) -> np.ndarray:
    """The view as [batch, rows, summed]. If that takes a copy, it runs along the view's own inner axis."""
    is_column_major = bool(rows and summed) and abs(view.strides[rows[-1]]) <= abs(view.strides[summed[-1]])
    groups = (batch, summed, rows) if is_column_major else (batch, rows, summed)
    order = [loop for group in groups for loop in group]
    ordered = view.transpose(order + [loop for loop in range(view.ndim) if loop not in order])
    matrices = np.ascontiguousarray(ordered).reshape([math.prod(view.shape[i] for i in group) for group in groups])
    return matrices.swapaxes(1, 2) if is_column_major else matrices


def contract(op: Op, inputs: Sequence[Any], output: Access, shape: Sequence[int]) -> None:
    """Adds the product to the output."""
    factors = [
        Access(op, value, map, _converted(argument, array), shape)
        for array, value, map, argument in zip(
            inputs, op.operands, structured.indexing_maps(op), structured.body(op).arguments, strict=False
        )
    ]
    loops = [loop for loop, size in enumerate(shape) if size > 1]
    summed = [loop for loop in loops if loop not in output.map.dims]
    kept = [loop for loop in loops if loop in output.map.dims]
    rows = [loop for loop in kept if loop not in factors[1].map.dims]
    columns = [loop for loop in kept if loop not in rows and loop not in factors[0].map.dims]
    batch = [loop for loop in kept if loop not in rows + columns]
    depth, height, width = (math.prod(shape[loop] for loop in group) for group in (summed, rows, columns))
    whole = summed, tuple(slice(0, shape[loop]) for loop in summed)
    dtype = output.array.dtype
    dtype = np.promote_types(dtype, np.float64) if depth > _LONG_SUM and dtype.kind in "fc" else dtype

    def cut(group: list[int], size: int) -> list[tuple[list[int], grid.Box]]:
        return [(group, box) for box in grid.boxes([shape[loop] for loop in group], _PANEL_ELEMENTS // size)]

    def panel(factor: Access, some: tuple[list[int], grid.Box], part: tuple[list[int], grid.Box]) -> np.ndarray:
        box = nested_box(len(shape), some, part, whole)
        view = np.broadcast_to(factor.read(box), grid.extents(box))
        return _matrices(view, batch, part[0], summed).astype(dtype, copy=False)

    for some in cut(batch, depth * max(height, width)):
        for left in cut(rows, depth):
            lhs = panel(factors[0], some, left)
            for right in cut(columns, depth):
                product = lhs @ panel(factors[1], some, right).swapaxes(1, 2)
                order = [*batch, *rows, *columns]
                order += [loop for loop in range(len(shape)) if loop not in order]
                target = output.read(nested_box(len(shape), some, left, right)).transpose(order)
                target += product.reshape(target.shape)
    if (element := op.outputs[0].type.element).is_padded:
        output.array[...] = element.wrap_array(output.array)
