"""An interpreter that rounds differently on each run, as far as a right compiler might.

This is Monte Carlo arithmetic. What is exact stays exact, so an index that is computed in floats does not move.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from irnb.abi import Parameters
from irnb.abi.dtypes import is_inexact
from irnb.debug.rounding import ulp, widened
from irnb.dialects import flow, structured
from irnb.dialects.attention import ATTENTIONS
from irnb.interp import Interpreter
from irnb.interp.contraction import is_matrix_product
from irnb.interp.reductions import combiner_of
from irnb.ir import Builder, Location, Module, Op

FUNCTION_ULPS = 4
UNDEFINED = ("tensor.empty", "flow.tensor.empty", "flow.tensor.alloca")
_POOL = 1 << 18

_CORRECTLY_ROUNDED: dict[str, Callable[..., Any]] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "math.sqrt": np.sqrt,
    "math.fma": lambda a, b, c: a * b + c,
    **dict.fromkeys(("arith.truncf", "arith.convertf", "arith.sitofp"), np.positive),
}
_EXACT = {
    *(f"math.{name}" for name in ("absf", "ceil", "clampf", "copysign", "floor", "round", "roundeven", "trunc")),
    *(f"complex.{name}" for name in ("bitcast", "conj", "constant", "create", "im", "neg", "re")),
}
# Polynomials for these are good beside 1, not beside a result near 0.
_ABSOLUTE = {"math.cos", "math.sin", "math.sincos", "math.erf", "math.erfc"}
# These have sums inside that no op of their own shows.
_COMPOSITE = (*ATTENTIONS, "linalg.softmax", "vector.reduction", "iree_linalg_ext.winograd", "torch.aten.")


@cache
def _pool() -> np.ndarray:
    generator = np.random.default_rng(0)
    return (generator.uniform(0.5, 1, 2 * _POOL) * generator.choice([-1, 1], 2 * _POOL)).astype(np.float32)


class Noise:
    """Numbers of either sign whose size is from a half to 1. An odd run has the opposites of the run before it."""

    def __init__(self, run: int) -> None:
        self._generator, self._pool = np.random.default_rng(run // 2), -_pool() if run % 2 else _pool()

    def like(self, values: Any) -> Any:
        size = np.size(values)
        starts = self._generator.integers(_POOL, size=size // _POOL + 1)
        pieces = [self._pool[start : start + min(size, _POOL)] for start in starts]
        drawn = (np.concatenate(pieces)[:size] if len(pieces) > 1 else pieces[0]).reshape(np.shape(values))
        return drawn + 1j * np.flip(drawn) if np.iscomplexobj(values) else drawn

    def moved(self, values: Any, amount: Callable[[np.ndarray], Any]) -> Any:
        """Floats, each moved by up to `amount(floats)`. Anything else comes back as it is."""
        if not isinstance(values, np.ndarray | np.generic) or not is_inexact(values.dtype):
            return values
        wide = widened(values)
        moved = np.where(np.isfinite(wide), wide + amount(wide) * self.like(wide), wide).astype(values.dtype)
        return moved if isinstance(values, np.ndarray) else moved[()]

    def garbage(self, array: np.ndarray) -> np.ndarray:
        if is_inexact(array.dtype):
            return np.full_like(array, np.nan)
        return self._generator.integers(0, 2 if array.dtype == np.bool_ else 2**63, array.shape).astype(array.dtype)


class _Folds(NamedTuple):
    """The results of a structured op that are sums or products, and an op that sums the terms' magnitudes."""

    sums: list[int]
    products: list[int]
    magnitudes: Op | None  # None if the op itself does that, given the magnitudes of its operands


def _folds(op: Op) -> _Folds:
    body = structured.body(op)
    pairs = zip(body.arguments[len(op.inputs) :], body.terminator.operands, strict=True)
    found = [combiner_of(*pair) for pair in pairs] if op.results and structured.reduction_loops(op) else []
    sums, products = (
        [number for number, one in enumerate(found) if one and one[0].name == name]
        for name in ("arith.addf", "arith.mulf")
    )
    if found and is_matrix_product(op):
        return _Folds([0], [], None)
    if not sums or op.name not in ("linalg.generic", "linalg.reduce"):
        return _Folds(sums, products, None)
    copies: dict[Any, Any] = {}
    copy = op.clone(copies)
    for combiner, term in (one for number, one in enumerate(found) if one and number in sums):
        adder, term = copies[combiner.result].op, copies.get(term, term)
        term.replace_uses(Builder.before(adder).op("math.absf", [term]).result, within=[adder])
    return _Folds(sums, products, copy)


class Jittered(Interpreter):
    """While `noise` is None, it is the plain interpreter.

    A torch op does not say how wide its steps are. `declared` has its float type, by its place, for what it became.
    """

    def __init__(
        self,
        module: Module,
        parameters: Parameters | None = None,
        noise: Noise | None = None,
        declared: Mapping[Location | None, np.dtype] | None = None,
    ) -> None:
        self.noise, self._declared = noise, declared or {}
        super().__init__(module, parameters)

    @property
    def sees_each_rounding(self) -> bool:
        return self.noise is not None

    def _precision(self, op: Op, dtype: np.dtype, least: int = 0) -> np.dtype:
        """The narrowest type that a right compiler might compute the op in. `least` is 4 for a sum, in bytes."""
        declared = self._declared.get(op.location, dtype)
        declared = np.dtype(np.float32) if declared.itemsize < least else declared
        return declared if declared.itemsize < dtype.itemsize else dtype

    def call(self, function: Op, arguments: Sequence[Any]) -> list[Any]:
        """What a dispatch leaves unwritten may be anything."""
        for value, array in zip(function.body.arguments, arguments, strict=True) if self.noise else ():
            if self.noise and (binding := flow.binding_of(value.type)) and binding[0] == "writeonly":
                array[...] = self.noise.garbage(array)
        return super().call(function, arguments)

    def execute(self, op: Op, operands: Sequence[Any]) -> list[Any]:
        noise, name = self.noise, op.name
        if name == "flow.tensor.trace":  # it would print on each run
            return []
        if noise is None:
            return super().execute(op, operands)
        if name.startswith(("math.", "complex.")) and name not in _EXACT and name not in _CORRECTLY_ROUNDED:
            return self._function(op, operands, noise)
        if name.startswith(_COMPOSITE):
            return self._composite(op, operands, noise)
        results = super().execute(op, operands)
        if name in _CORRECTLY_ROUNDED:
            return [_rounded(name, operands, results[0], self._precision(op, results[0].dtype), noise)]
        if name in UNDEFINED:
            return [noise.garbage(results[0])]
        return self._reordered(op, operands, results, noise) if structured.is_structured(op) else results

    def _function(self, op: Op, operands: Sequence[Any], noise: Noise) -> list[Any]:
        """An approximation is off by a few ULP of f32 or wider, and a power by more, as it is exp(y log x)."""

        def amount(values: np.ndarray, dtype: np.dtype) -> Any:
            inner = self._precision(op, values.dtype, 4)
            error = ulp(np.ones_like(values) if op.name in _ABSOLUTE else values, inner) * FUNCTION_ULPS
            if op.name in ("math.powf", "math.fpowi", "complex.pow", "math.exp2"):
                error = error * (1 + np.abs(np.nan_to_num(np.log(np.abs(values)), neginf=0)) / 2)
            elif op.name in ("math.cos", "math.sin", "math.sincos"):  # the argument is reduced in its own precision
                error = error + ulp(widened(operands[0]), inner)
            return np.where(values == 0, 0, np.maximum(error, ulp(values, self._precision(op, dtype))))

        results = super().execute(op, operands)
        return [noise.moved(result, lambda values, like=result: amount(values, like.dtype)) for result in results]  # type: ignore[misc]

    def _composite(self, op: Op, operands: Sequence[Any], noise: Noise) -> list[Any]:
        length = max((size for operand in operands for size in getattr(operand, "shape", ())), default=1)

        def moved(value: Any) -> Any:
            return noise.moved(value, lambda x: (x != 0) * (ulp(x, value.dtype) + math.sqrt(length) * ulp(x, x.dtype)))

        return [moved(result) for result in super().execute(op, [moved(operand) for operand in operands])]

    def _reordered(self, op: Op, operands: Sequence[Any], results: list[Any], noise: Noise) -> list[Any]:
        """The interpreter adds pairwise, which hardly errs. This is the error of adding one term after another."""
        folds = self.prepared(_folds, op)
        if not (folds.sums or folds.products) or not any(is_inexact(result.dtype) for result in results):
            return results
        count = _terms(op, operands)
        if folds.sums:
            first = len(op.inputs) if folds.magnitudes else 0
            sizes = [_magnitude(value) if number >= first else value for number, value in enumerate(operands)]
            self.noise = None
            try:
                magnitudes = super().execute(folds.magnitudes or op, sizes)
            finally:
                self.noise = noise
        for number in (*folds.sums, *folds.products):
            info = ml_dtypes.finfo(self._precision(op, results[number].dtype, 4))
            size = np.abs(widened(results[number]))
            if number in folds.sums:  # errors at random, and those that all lean one way, as when the terms are equal
                total = np.minimum(np.abs(widened(magnitudes[number])), float(info.max))
                error = (1 + math.sqrt(count) / 8) * float(info.eps) / 2 * total + (count - 1) / 8 * float(
                    info.eps
                ) * size
            else:
                error = math.sqrt(count) * float(info.eps) * size
            results[number] = noise.moved(results[number], lambda _, error=error: error)  # type: ignore[misc]
        return results


def _magnitude(value: Any) -> Any:
    return np.abs(value).astype(value.dtype) if is_inexact(value.dtype) else value


def _terms(op: Op, operands: Sequence[Any]) -> int:
    known, sources = dict(zip(op.operands, operands, strict=True)), structured.loop_sources(op)
    reduced = (sources[loop][0] for loop in structured.reduction_loops(op) if sources[loop])
    return math.prod(known[value].shape[dim] for value, dim in reduced)


def _rounded(name: str, operands: Sequence[Any], result: Any, precision: np.dtype, noise: Noise) -> Any:
    """The exact result, moved by up to an ULP before it is rounded, unless it needs no rounding."""
    wide = [np.asarray(operand).astype(np.float64) for operand in operands]
    exact = size = _CORRECTLY_ROUNDED[name](*wide)
    # Nothing is wider than f64, but a number that fits f32 was hardly rounded.
    stays = exact == exact.astype(np.float32 if precision == np.float64 else precision).astype(np.float64)
    if name in ("arith.addf", "arith.subf"):  # a sum that is exact by chance need not be in another order
        a, b = wide
        is_round = (np.rint(a * 16) == a * 16) & (np.rint(b * 16) == b * 16)
        stays = (stays & is_round) | (exact == 0) | (a == 0) | (b == 0)
        size = np.maximum(np.abs(exact), np.maximum(np.abs(a), np.abs(b)))
    moved = (exact + ulp(size, precision) * noise.like(exact)).astype(result.dtype)
    moved = np.where(stays | ~np.isfinite(exact), result, moved)
    return moved if isinstance(result, np.ndarray) else moved[()]
