"""Runs each dispatch again in f64, once on the inputs that it really had and once on those of an all-f64 run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import ml_dtypes
import numpy as np

from irnb.abi.dtypes import is_inexact
from irnb.dataflow import Dispatch, Measure
from irnb.debug.inspection.host import ByBuffer, Launch, Observer
from irnb.debug.inspection.kernels import alone, call_on_copies
from irnb.debug.inspection.plot import error_plot
from irnb.debug.inspection.sites import Port, outer_ports
from irnb.dialects import flow
from irnb.interp import Interpreter
from irnb.ir import Builder, Dense, Error, FloatType, Number, Op, Resource, Type
from irnb.ir.attributes import make_constant
from irnb.ir.types import ComplexType, element_of, f64, like

if TYPE_CHECKING:
    from irnb.debug.inspection.run import DispatchRun, Run

_CHUNK = 1 << 20
_ROUNDINGS = ("arith.extf", "arith.truncf", "arith.convertf")
_FLOOR = 1e-9  # of the colour scale: well below the rounding of f32


def _wide(type: Type) -> Type:
    if binding := flow.binding_of(type):
        return flow.binding_type(binding[0], _wide(binding[1]))
    element = element_of(type)
    if isinstance(element, ComplexType):
        return like(type, ComplexType("complex<f64>", 128))
    return like(type, f64) if isinstance(element, FloatType) else type


def widened(function: Op) -> Op:
    """A copy with every float in f64. Constants keep their values, and a bitcast still sees the declared type."""
    function = function.clone()
    ops = function.walk()
    declared = {op: (op.source.type, op.type) for op in ops if op.name == "arith.bitcast"}
    for op in ops:
        for value in (*op.results, *(x for region in op.regions for block in region.blocks for x in block.arguments)):
            value.type = _wide(value.type)
        if isinstance(constant := op.attributes.get("value"), Dense | Resource | Number) and op.definition.constant:
            values = float(constant.value) if isinstance(constant, Number) else constant.array
            if isinstance(element_of(op.type), FloatType | ComplexType):
                op.attributes["value"] = make_constant(values, op.type)
    for op in ops:
        if op.name in _ROUNDINGS:
            op.replace(op.operands)
        elif op in declared:
            build, value, (source, result) = Builder.before(op), op.source, declared[op]
            value = value if source is value.type else build.value("arith.truncf", value, type=source)
            value = build.value("arith.bitcast", value, type=result)
            op.replace([value if result is op.type else build.value("arith.extf", value, type=op.type)])
    return function


def _in_f64(value: Any) -> Any:
    return value.astype(np.complex128 if value.dtype.kind == "c" else np.float64) if is_inexact(value.dtype) else value


def relative_error(found: np.ndarray, exact: np.ndarray) -> float:
    """The largest difference, over the largest finite magnitude of `exact`. For integers, the share that differs."""
    if not is_inexact(found.dtype):
        return float(np.mean(found != exact)) if found.size else 0.0
    worst = scale = 0.0
    flat, wanted = found.ravel(), exact.ravel()
    for start in range(0, flat.size, _CHUNK):
        a, b = _in_f64(flat[start : start + _CHUNK]), wanted[start : start + _CHUNK]
        # A mask is -inf on one side and a very low number on the other. It would set the scale, and hide the rest.
        counts = ~((a == b) & np.isinf(b)) & ~(np.isnan(a) & np.isnan(b)) & ~_is_mask(a, b, found.dtype)
        gaps = np.nan_to_num(abs(a - b), nan=math.inf, posinf=math.inf)
        worst = max(worst, float(gaps.max(initial=0, where=counts)))
        scale = max(scale, float(abs(b).max(initial=0, where=counts & np.isfinite(b))))
    return worst / scale if scale else math.inf if worst else 0.0


def _is_mask(found: np.ndarray, exact: np.ndarray, dtype: np.dtype) -> Any:
    low = 0.99 * float(ml_dtypes.finfo(dtype).min)
    return np.False_ if dtype.kind == "c" else (found <= low) & (exact <= low) & (exact >= 2.1 * low)


class Comparison(Observer):
    """Keeps an f64 twin of each buffer. The host follows the real run, so both take the same branches."""

    def __init__(self) -> None:
        self.errors: dict[int, dict[Port, tuple[float, float]]] = {}  # own and accumulated, by step
        self._twins = ByBuffer[np.ndarray]()
        self._own = ByBuffer[np.ndarray]()  # between the kernels of one dispatch
        self._interpreters: dict[Op, tuple[Interpreter, Op]] = {}

    def _from(self, twins: ByBuffer[np.ndarray], value: Any) -> Any:
        twin = twins.get(value) if isinstance(value, np.ndarray) else None
        fits = twin is not None and twin.size == value.size and is_inexact(twin.dtype) == is_inexact(value.dtype)
        return twin.reshape(value.shape) if twin is not None and fits else None

    def launch(self, launch: Launch) -> None:
        site = launch.site
        if site.function not in self._interpreters:
            function = widened(site.function)
            self._interpreters[site.function] = Interpreter(alone(function)), function
        interpreter, function = self._interpreters[site.function]
        operands = launch.operands[: len(function.body.arguments)]
        if site.is_first:
            self._own = ByBuffer()
        plain = list(map(_in_f64, operands))
        outcomes: list[list[Any]] = []
        for twins in (self._own, self._twins):
            known = [self._from(twins, value) for value in operands]
            if outcomes and not self._own and all(twin is None for twin in known):
                outcomes.append(outcomes[0])
                continue
            given = [value if twin is None else twin for value, twin in zip(plain, known, strict=True)]
            try:
                outcomes.append(call_on_copies(interpreter, function, given))
            except Error:  # it reads a float's bytes as another type, or an index came out otherwise in f64
                launch.run()
                for position in site.tied:
                    self.edited(operands[position])
                return
        launch.run()
        errors = self.errors[launch.step] = {}
        for port in site.outputs:
            found, own, exact = (values[port.position] for values in (operands, *outcomes))
            self._own[found], self._twins[found] = own, exact
            if store := site.partial_stores.get(port.position):
                found, own, exact = (site.part(launch.host, store, x, operands) for x in (found, own, exact))
            errors[port] = relative_error(found, own), relative_error(found, exact)

    def executed(self, op: Op, operands: Sequence[Any], results: Sequence[Any]) -> None:
        if op.name in ("memref.copy", "memref.store"):
            for twins in (self._own, self._twins):
                twins.discard(operands[1])
                if (twin := self._from(twins, operands[0])) is not None and op.name == "memref.copy":
                    twins[operands[1]] = twin

    def edited(self, array: np.ndarray) -> None:
        self._twins.discard(array)


def _measure(errors: list[tuple[Dispatch, float]], note: str) -> Measure:
    """On a logarithmic scale, since errors differ by many powers of ten. A node in a loop has its largest."""
    ranked = sorted((pair for pair in errors if not math.isnan(pair[1])), key=lambda pair: pair[1])
    levels = [math.log10(1 + error / _FLOOR) for _, error in ranked]
    shown = {level: f"{error:.1e}" for level, (_, error) in zip(levels, ranked, strict=True)}
    return Measure({node: level for level, (node, _) in zip(levels, ranked, strict=True)}, shown.__getitem__, max, note)


class DispatchError(NamedTuple):
    """The worst among a dispatch's outputs, by `relative_error`. Both are NaN if it cannot be run in f64."""

    dispatch: DispatchRun
    own: float
    accumulated: float


class Precision(Sequence[DispatchError]):
    """Each dispatch's error against f64, in the order of the run."""

    def __init__(self, run: Run, comparison: Comparison) -> None:
        self.run, self._errors = run, list[DispatchError]()
        for record in run.dispatches:
            shown = outer_ports([step.site for step in record.steps.values()])[1]
            pairs = [
                pair for step in record.steps for port, pair in comparison.errors.get(step, {}).items() if port in shown
            ]
            self._errors.append(
                DispatchError(record, *(max((pair[i] for pair in pairs), default=math.nan) for i in (0, 1)))
            )

    def __getitem__(self, position: Any) -> Any:
        return self._errors[position]

    def __iter__(self) -> Iterator[DispatchError]:
        return iter(self._errors)

    def __len__(self) -> int:
        return len(self._errors)

    @property
    def worst(self) -> DispatchError | None:
        """The dispatch with the largest error of its own."""
        return max((one for one in self if not math.isnan(one.own)), key=lambda one: one.own, default=None)

    def measures(self) -> dict[str, Measure]:
        return {
            "own error": _measure([(one.dispatch.node, one.own) for one in self], "against f64 on the same inputs"),
            "error": _measure([(one.dispatch.node, one.accumulated) for one in self], "against a run in f64"),
        }

    def view(self) -> Any:
        """The run's graph as a widget, coloured by own error, with the worst dispatch selected."""
        selected = self.worst and self.run.graph.nodes.index(self.worst.dispatch.node)
        return self.run.view(color_by="own error", selected=selected, opened=selected)

    def to_svg(self) -> str:
        return error_plot([(one.dispatch.name, one.own, one.accumulated) for one in self])

    def summary(self) -> str:
        if (worst := self.worst) is None:
            return "No dispatch could be compared with f64"
        lines = worst.dispatch.lines
        place = "" if not lines else f" (line {lines[0]})" if len(lines) == 1 else f" (lines {lines[0]} to {lines[-1]})"
        total = f"The error against f64 ends at {self[-1].accumulated:.1e}"
        return f"{total}. {worst.dispatch.name}{place} adds most: {worst.own:.1e}"

    def __str__(self) -> str:
        rows = (
            f"{one.dispatch.number:>4}  {one.own:8.1e}  {one.accumulated:11.1e}  {one.dispatch.name}" for one in self
        )
        return "\n".join([self.summary(), "   #       own  accumulated  dispatch", *rows])

    def __repr__(self) -> str:
        return f"<irnb.Precision: {self.summary()}>"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return import_module("irnb.widgets.run_view").precision_bundle(self)
