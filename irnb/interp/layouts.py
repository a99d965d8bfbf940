"""Packing, and Winograd transforms."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from irnb.dialects.layouts import PACKS, WINOGRADS, Packing, channels_last, winograd_matrix
from irnb.interp.arrays import allocate, require_shape, spell
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.ir import Op


@rule(*PACKS)
def pack(interpreter: Interpreter, op: Op, source: np.ndarray, dest: np.ndarray, *rest: Any) -> Any:
    packing, packs = Packing.of(op), op.name == "linalg.pack"
    plain, packed = (source, dest) if packs else (dest, source)
    split = packed.transpose(packing.inverse_order)
    covered = [math.prod(split.shape[dim] for dim in group) for group in packing.groups]
    is_exact = packs and op.padding_value is None
    if any(size > most or (is_exact and size != most) for size, most in zip(plain.shape, covered, strict=True)):
        raise op.error(f"{packing.plain} has shape {spell(plain.shape)}, but the tiles cover {spell(covered)}")
    inside: Any = (*map(slice, plain.shape), ...)
    if not packs:
        return split.reshape(covered)[inside]
    padded = allocate(op, covered, op.type)
    if op.padding_value:
        padded[...] = rest[0]
    padded[inside] = source
    return padded.reshape(split.shape).transpose(packing.order)


@rule(*WINOGRADS)
def winograd_transform(interpreter: Interpreter, op: Op, source: np.ndarray, output: np.ndarray) -> Any:
    matrix, order, source = winograd_matrix(op), channels_last(op), source.astype(np.float64)
    if op.name == WINOGRADS[2]:
        _, _, count, rows, columns, channels = source.shape
        require_shape(op, 0, source, (8, 8, *source.shape[2:]))
        result = np.einsum("ia,jb,abnhwc->nhiwjc", matrix, matrix, source, optimize=True)
        result = result.reshape(count, 6 * rows, 6 * columns, channels).transpose(np.argsort(order))
    elif op.name == WINOGRADS[1]:
        require_shape(op, 0, source, [3 if order.index(dim) < 2 else size for dim, size in enumerate(source.shape)])
        result = np.einsum("ai,bj,ijcf->abcf", matrix, matrix, source.transpose(order))
    else:
        image, (rows, columns) = source.transpose(order), output.shape[3:5]
        padded = np.pad(image, [(0, 0), (0, 6 * rows + 8), (0, 6 * columns + 8), (0, 0)])
        tiles = sliding_window_view(padded, (8, 8), (1, 2))[:, : 6 * rows : 6, : 6 * columns : 6]
        result = np.einsum("ai,bj,nhwcij->abnhwc", matrix, matrix, tiles, optimize=True)
    require_shape(op, 1, output, result.shape)
    return result.astype(output.dtype)
