"""The family of ops that work element by element, on scalars, vectors or tensors.

Each has one NumPy function, which serves both constant folding and the interpreter.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from irnb.ir import FloatType, IntegerType, Op, OpaqueAttribute, ScalarType, Type, Value, define, require
from irnb.ir.types import dtype_of, element_of, shape_of
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

Evaluate = Callable[..., Any]  # takes the op, then its operands as NumPy values
Simplify = Callable[[Op], Any]

_EVALUATE: dict[str, Evaluate] = {}
_NAMES = ("lhs", "rhs", "addend")


def is_elementwise(op: Op) -> bool:
    return op.name in _EVALUATE


def evaluate(op: Op, *operands: Any) -> Any:
    """The op's result for NumPy scalars or arrays, rounded to its type. Integer division may raise ZeroDivisionError.

    Call it with NumPy's floating-point warnings off.
    """
    result, dtype = np.asarray(_EVALUATE[op.name](op, *operands)), dtype_of(op.results[0].type)
    if result.dtype != dtype:
        result = (result & 1 if dtype == np.bool_ else result).astype(dtype)
    return result[()]


def signed(x: Any) -> Any:
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def unsigned(x: Any) -> Any:
    return x.view(f"u{x.dtype.itemsize}")


def at_least_f32(x: Any) -> Any:
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


@directive("flags")
class Flags(Element):
    """`fastmath<...>`, `overflow<...>` and `exact`. They are kept, and never relied on. Brings its own space."""

    spells = ("fastmath", "overflowFlags", "isExact")

    def parse(self, parser: Parser, state: State) -> None:
        while not parser.peek(":") and (word := parser.accept_word("fastmath", "overflow", "exact")):
            name = self.spells[("fastmath", "overflow", "exact").index(word)]
            state.attributes[name] = OpaqueAttribute(f"#arith.{word}{parser.balanced() if parser.peek('<') else ''}")

    def print(self, printer: Printer, op: Op) -> str:
        if not op.attributes:
            return ""
        flags = [op.attributes[name].text.removeprefix("#arith.") for name in self.spells if name in op.attributes]
        return "".join(f" {'exact' if flag == 'unit' else flag}" for flag in flags if not flag.endswith("<none>"))


def elementwise(name: str, *formats: str, function: Evaluate, simplify: Simplify | None = None, **traits: Any) -> None:
    """Declares an op of any signature. `simplify` folds it when its operands are not all constant."""

    def fold(op: Op) -> Any:
        constants = [operand.constant for operand in op.operands]
        if None not in constants and all(_has_dtype(value.type) for value in (*op.operands, op.result)):
            values = [dtype_of(value.type).type(number) for value, number in zip(op.operands, constants, strict=True)]
            try:
                with np.errstate(all="ignore"):
                    return evaluate(op, *values)
            except ZeroDivisionError:
                return None  # left for the run to report
        return simplify(op) if simplify else None

    _EVALUATE[name] = function
    define(name, *formats, results=1, pure=True, fold=fold, **traits)


def _has_dtype(type: Type) -> bool:
    return isinstance(type, ScalarType) and type.dtype is not None


def require_kind(op: Op, value: Value, kind: type[Type]) -> None:
    if not isinstance(element_of(value.type), kind):
        raise op.error(f"it takes {'floats' if kind is FloatType else 'integers'}, not {value.type}")


def require_type(op: Op, type: Type, *values: Value) -> None:
    for value in values:
        if value.type is not type:
            raise op.error(f"{value} has type {value.type}, but is used here as {type}")


def uniform(name: str, arity: int, kind: type[Type], function: Callable[..., Any], **traits: Any) -> None:
    """Declares an op whose operands and result all have one type."""

    def verify(op: Op) -> None:
        require_type(op, op.type, *op.operands)
        require_kind(op, op.result, kind)

    operands = "%operand" if arity == 1 else ", ".join(f"%{name}" for name in _NAMES[:arity])
    elementwise(
        name,
        f" {operands}&flags&attrs : &type(results)",
        function=lambda op, *values: function(*values),
        verify=verify,
        infer=lambda op: [op.operands[0].type],
        **traits,
    )


def cast(
    name: str, source: type[Type], target: type[Type], function: Evaluate, growth: int | None = None, **traits: Any
) -> None:
    """Declares a conversion. `growth` is 1 if it must widen, -1 if it must narrow and 0 if it must do neither."""

    def verify(op: Op) -> None:
        before, after = op.source.type, op.type
        fits = isinstance(element_of(before), source) and isinstance(element_of(after), target)
        fits = fits and shape_of(before) == shape_of(after)
        fits = fits and growth in (None, np.sign(width(after) - width(before)))
        require(op, fits, f"it cannot convert {before} to {after}")

    spelling = " %source&flags&attrs : &type(source) to &type(results)"
    elementwise(name, spelling, function=function, verify=verify, **traits)


def width(type: Type) -> int:
    element = element_of(type)
    assert isinstance(element, IntegerType | FloatType), type
    return element.width
