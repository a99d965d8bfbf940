"""Attention, in at least f32. A row whose keys are all masked gives zeros, as in PyTorch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irnb.dialects.attention import ATTENTIONS, INDEX, Attention, Indexed
from irnb.interp import linalg
from irnb.interp.grid import run_on_arrays
from irnb.interp.interpreter import Interpreter
from irnb.interp.rules import rule
from irnb.ir import IntegerType, Op
from irnb.ir.types import dtype_of


@rule(INDEX, on_grids=True)
def index(interpreter: Interpreter, op: Op) -> Any:
    """A `custom_op` runs as one tile, which starts at 0."""
    return linalg.index(interpreter, op) if any(outer.name in ATTENTIONS for outer in op.ancestors()) else np.int64(0)


def _along(array: np.ndarray, loops: Sequence[int], wanted: Sequence[int]) -> np.ndarray:
    """The array with an axis for each wanted loop, which has size 1 if it does not run along that."""
    missing = [loop for loop in wanted if loop not in loops]
    return np.einsum(array.reshape(*array.shape, *[1] * len(missing)), [*loops, *missing], list(wanted))


@rule(*ATTENTIONS)
def attention(interpreter: Interpreter, op: Op, *operands: Any) -> list[Any]:
    parts, known, sizes = Attention.of(op), dict(zip(op.operands, operands, strict=True)), dict[int, int]()
    for value, loops in parts.tensors:
        for dim, (loop, size) in enumerate(zip(loops, known[value].shape, strict=True)):
            if sizes.setdefault(loop, size) != size:
                raise op.error(f"dim {dim} of {value} has size {size}, where the other operands have {sizes[loop]}")
    wide: Any = np.float64 if dtype_of(parts.query.value.type) == np.float64 else np.float32
    rows, keys, (output, *running) = parts.row_loops, parts.key_loops, parts.outputs
    along_keys: dict[str, Any] = {"axis": tuple(range(len(rows), len(rows + keys))), "keepdims": True}

    def term(operand: Indexed) -> tuple[np.ndarray, list[int]]:
        return known[operand.value].astype(wide), list(operand.loops)

    default = 1 / math.sqrt(max(operands[0].shape[-1], 1)) if op.name.startswith("tm_") else 1
    scale = known[parts.scale] if parts.scale else float(op.attributes.get("scale", default))
    # IREE's scores are exponents of 2, also where its body and its running maximum see them.
    scores = np.einsum(*term(parts.query), *term(parts.key), list(rows + keys), optimize=True)
    scores = scores * (wide(scale) * wide(math.log2(math.e)))
    if parts.body:
        arguments = [scores.astype(dtype_of(parts.body.arguments[0].type))]
        scores = run_on_arrays(interpreter, parts.body, arguments, has_indices=True)[0].astype(wide)
    if parts.mask:
        mask = _along(*term(parts.mask), rows + keys)
        is_boolean = isinstance(parts.mask.value.type.element, IntegerType)
        scores = np.where(mask != 0, scores, -np.inf) if is_boolean else scores + mask * wide(math.log2(math.e))
    old_top, old_total = [_along(*term(each), rows + keys) for each in running] or [wide(-np.inf), wide(0)]
    top = np.maximum(old_top, scores.max(initial=-np.inf, **along_keys))
    shift = np.maximum(top, np.finfo(wide).min)
    weights, decay = np.exp2(scores - shift), np.exp2(old_top - shift)
    total = old_total * decay + weights.sum(**along_keys)
    weights = weights if running else weights / np.where(total == 0, 1, total)
    results = [np.einsum(weights, list(rows + keys), *term(parts.value), list(output.loops), optimize=True)]
    if running:
        decay, top, total = (each.squeeze(along_keys["axis"]) for each in (decay, top, total))
        results[0] = results[0] + term(output)[0] * _along(decay, rows, output.loops)
        results += [_along(top, rows, running[0].loops), _along(total, rows, running[1].loops)]
    return [result.astype(dtype_of(value.type)) for result, value in zip(results, op.results, strict=True)]
