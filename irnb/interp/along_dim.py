"""Ops that work along one dim of a tensor: scans, softmax and the stages of an FFT."""

from __future__ import annotations

from typing import Any

import numpy as np

from irnb.dialects.elementwise import evaluate
from irnb.dialects.linalg_ext import SCANS
from irnb.interp.arrays import require_shape
from irnb.interp.grid import run_on_arrays
from irnb.interp.interpreter import Interpreter
from irnb.interp.reductions import is_exact, sole_combiner, ufunc_of
from irnb.interp.rules import rule
from irnb.ir import Block, Op


def _accumulate(interpreter: Interpreter, body: Block, running: np.ndarray) -> None:
    combiner = sole_combiner(body)
    if combiner and (ufunc := ufunc_of(combiner)) and (is_exact(combiner) or not interpreter.sees_each_rounding):
        ufunc.accumulate(running, 0, running.dtype, running)
    elif combiner and is_exact(combiner):
        for bit in range(max(len(running) - 1, 0).bit_length()):  # each round doubles the terms that an element has
            running[1 << bit :] = evaluate(combiner, running[: -(1 << bit)], running[1 << bit :])
    else:
        for i in range(1, len(running)):
            (running[i],) = run_on_arrays(interpreter, body, [running[i - 1], running[i]])


@rule(*SCANS)
def scan(interpreter: Interpreter, op: Op, source: np.ndarray, output: np.ndarray, start: np.ndarray) -> list[Any]:
    terms = np.moveaxis(source, op.dimension, 0)
    require_shape(op, 1, output, source.shape)
    require_shape(op, 2, start, terms.shape[1:])
    running = terms.copy("K") if op.inclusive else np.concatenate([start[None], terms])[:-1]
    _accumulate(interpreter, op.body, running)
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
