"""Ops that work along one dim of a tensor: scans and softmax."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from irnb.dialects.linalg_ext import SCANS
from irnb.interp import grid
from irnb.interp.arrays import spell
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.ir import Block, Op
from irnb.ir.types import dtype_of


def require_shape(op: Op, operand: int, array: np.ndarray, shape: Sequence[int]) -> None:
    if array.shape != tuple(shape):
        raise op.error(f"{op.operands[operand]} must have shape {spell(shape)}, but has {spell(array.shape)}")


def run_on_arrays(
    interpreter: Interpreter, body: Block, arguments: Sequence[Any], has_indices: bool = False
) -> list[np.ndarray]:
    """What a scalar body yields for each element of some arrays that broadcast. It may ask for their indices."""
    arrays = np.broadcast_arrays(*arguments)
    shape = arrays[0].shape if arrays else ()
    results = [np.empty(shape, dtype_of(value.type)) for value in body.terminator.operands]
    for box in grid.boxes(shape, interpreter.prepared(grid.capacity_of, body)):
        if has_indices:
            interpreter.frame.loop_indices = grid.counters(box)
        values = grid.run_on_box(interpreter, body, [array[box] for array in arrays])
        for result, value in zip(results, values, strict=True):
            result[box] = value
    return results


@rule(*SCANS)
def scan(interpreter: Interpreter, op: Op, source: np.ndarray, output: np.ndarray, start: np.ndarray) -> list[Any]:
    terms = np.moveaxis(source, op.dimension, 0)
    require_shape(op, 1, output, source.shape)
    require_shape(op, 2, start, terms.shape[1:])
    running = np.empty_like(terms)
    running[:1] = terms[:1] if op.inclusive else start
    for i in range(1, len(terms)):
        (running[i],) = run_on_arrays(interpreter, op.body, [running[i - 1], terms[i if op.inclusive else i - 1]])
    return [np.moveaxis(running, 0, op.dimension), running[-1, ...] if len(terms) > 1 else start]


@rule("linalg.softmax")
def softmax(interpreter: Interpreter, op: Op, source: np.ndarray, output: np.ndarray) -> Any:
    """Each step rounds to the element type, as in MLIR's own decomposition."""
    require_shape(op, 1, output, source.shape)
    dtype, along = source.dtype, {"axis": op.dimension, "keepdims": True}
    shifted = source - np.fmax.reduce(source.astype(np.float64), initial=-np.inf, **along).astype(dtype)
    powers = np.exp(shifted.astype(np.float64)).astype(dtype)
    return powers / powers.astype(np.float64).sum(**along).astype(dtype)


@rule("iree_linalg_ext.fft")
def fft(interpreter: Interpreter, op: Op, stage: Any, *operands: np.ndarray) -> list[Any]:
    *factors, real, imaginary = operands
    require_shape(op, len(operands), imaginary, real.shape)
    if not 0 < stage < 63 or real.shape[-1] % (1 << int(stage)):
        raise op.error(f"a length of {real.shape[-1]} has no stage {stage}")
    half = 1 << int(stage) - 1
    for number, factor in enumerate(factors, 1):
        require_shape(op, number, factor, [half])
    turns = factors[0] + 1j * factors[1] if factors else np.exp(-1j * np.pi * np.arange(half) / half)
    even, odd = np.moveaxis((real + 1j * imaginary).reshape(-1, 2, half), 1, 0)
    result = np.stack([even + turns * odd, even - turns * odd], 1).reshape(real.shape)
    return [result.real.astype(real.dtype), result.imag.astype(real.dtype)]
