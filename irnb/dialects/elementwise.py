"""The family of ops that work element by element, on scalars, vectors or tensors.

Each has one NumPy function, which serves both constant folding and the interpreter.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from irnb.ir import (
    UNIT,
    FloatType,
    IntegerType,
    Op,
    OpaqueAttribute,
    ScalarType,
    TensorType,
    Type,
    Value,
    VectorType,
    define,
    require,
    require_types,
    storage,
)
from irnb.ir.types import ComplexType, dtype_of, element_of, i1, index, like, shape_of
from irnb.syntax.formats import Element, State, directive
from irnb.syntax.parser import Parser
from irnb.syntax.printer import Printer

Evaluate = Callable[..., Any]  # takes the op, then its operands as NumPy values
Simplify = Callable[[Op], Any]

_EVALUATE: dict[str, Evaluate] = {}
_NAMES = ("lhs", "rhs", "addend")
_KINDS: dict[type[Type], str] = {FloatType: "floats", IntegerType: "integers", ComplexType: "complex numbers"}


def is_elementwise(op: Op) -> bool:
    return op.name in _EVALUATE


def evaluate(op: Op, *operands: Any) -> Any:
    """The op's result for NumPy scalars or arrays, rounded to its type, or a list of them if it has several.

    Integer division may raise ZeroDivisionError. Call it with NumPy's floating-point warnings off.
    """
    outcome = _EVALUATE[op.name](op, *operands)
    if len(op.results) == 1:
        return _held(outcome, op.results[0].type)
    return [_held(each, result.type) for each, result in zip(outcome, op.results, strict=True)]


@lru_cache(maxsize=256)
def scalar_op(name: str, type: Type, arity: int = 2) -> Op:
    """An op that stands in no block, for `evaluate`."""
    return Op(name, [Value(type) for _ in range(arity)], [type])


def _held(numbers: Any, type: Type) -> Any:
    """The numbers in the type's dtype."""
    numbers, dtype = np.asarray(numbers), dtype_of(type)
    element: Any = element_of(type)
    if element.is_padded and isinstance(element, IntegerType):
        numbers = element.wrap_array(numbers)
    elif element.is_padded and numbers.dtype != dtype:  # these floats have no NaN, and ml_dtypes would keep its sign
        numbers = np.where(np.isnan(numbers), 0, numbers)
    if numbers.dtype != dtype:
        numbers = numbers & 1 if dtype == np.bool_ else numbers
        numbers = storage.cast(numbers, dtype)
    return numbers[()]


def signed(x: Any, type: Type) -> Any:
    """Integers of a type as signed numbers, in one of NumPy's own dtypes."""
    if type is index:  # most of what the host computes
        return x
    if x.dtype == np.bool_:
        return -x.astype(np.int8)
    if not (spare := 8 * x.itemsize - width(type)):
        return x if x.dtype.kind == "i" else x.view(f"i{x.itemsize}")
    return x.view(f"i{x.itemsize}") << spare >> spare


def unsigned(x: Any, type: Type) -> Any:
    """The bits of a type's values as unsigned numbers."""
    bits = x.view(f"u{x.itemsize}")
    return bits if width(type) == 8 * x.itemsize else bits & (1 << width(type)) - 1


def at_least_f32(x: Any) -> Any:
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


_FLAGS = {"fastmath": "fastmath", "overflow": "overflowFlags", "exact": "isExact", "nneg": "nonNeg"}
_ROUNDING = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


def _spelled_rounding(op: Op) -> str | None:
    if (mode := op.attributes.get("roundingmode")) is None or mode in _ROUNDING:
        return mode
    number = getattr(mode, "value", mode)  # the generic form has one
    require(op, number in range(len(_ROUNDING)), f"its rounding mode must be one of: {', '.join(_ROUNDING)}")
    return _ROUNDING[int(number)]


def rounding(op: Op) -> str | None:
    """Its rounding mode, unless that is the usual one."""
    return None if (mode := _spelled_rounding(op)) == _ROUNDING[0] else mode


@directive("flags")
class Flags(Element):
    """A rounding mode, then flags such as `fastmath<...>`, which are kept and never relied on. Brings its own space."""

    spells = ("roundingmode", *_FLAGS.values())

    def parse(self, parser: Parser, state: State) -> None:
        while not parser.peek(":") and (word := parser.accept_word(*_FLAGS, *_ROUNDING)):
            if word in _ROUNDING:
                state.attributes["roundingmode"] = word
            else:
                flag = OpaqueAttribute(f"#arith.{word}{parser.balanced()}") if parser.peek("<") else UNIT
                state.attributes[_FLAGS[word]] = flag

    def print(self, printer: Printer, op: Op) -> str:
        if not op.attributes:
            return ""
        flags = [(word, op.attributes[name]) for word, name in _FLAGS.items() if name in op.attributes]
        words = [
            _spelled_rounding(op),
            *(word if flag is UNIT else flag.text.removeprefix("#arith.") for word, flag in flags),
        ]
        return "".join(f" {word}" for word in words if word and not word.endswith("<none>"))


def is_plain(type: Type) -> bool:
    """Whether it is a scalar, a ranked tensor or a nonempty vector of one fixed dim: what irnb computes on."""
    return isinstance(type, ScalarType | TensorType) or (
        isinstance(type, VectorType) and type.rank == 1 and bool(type.size)
    )


def _obstacle(op: Op) -> str | None:
    if op.attributes and rounding(op) and "source" not in op.definition.groups:  # conversions take any mode
        return f"it rounds {rounding(op)}"
    type = op.results[0].type
    picks_whole = op.name == "arith.select" and op.condition.type is i1 and not isinstance(type, VectorType)
    return None if is_plain(type) or picks_whole else f"it computes on {type}"


def elementwise(
    name: str, *formats: str, function: Evaluate, simplify: Simplify | None = None, results: int = 1, **traits: Any
) -> None:
    """Declares an op of any signature. `simplify` folds it when its operands are not all constant."""

    def fold(op: Op) -> Any:
        if op.attributes and _obstacle(op):
            return None
        for operand in op.operands:
            if operand.op is None or not operand.op.definition.constant:  # as nearly always
                return simpler(op)
        constants = [operand.constant for operand in op.operands]
        if None not in constants and all(_has_dtype(value.type) for value in (*op.operands, op.result)):
            values = [dtype_of(value.type).type(number) for value, number in zip(op.operands, constants, strict=True)]
            try:
                with np.errstate(all="ignore"):
                    return evaluate(op, *values)
            except ZeroDivisionError:
                return None  # left for the run to report
        return simpler(op)

    def simpler(op: Op) -> Any:
        if simplify is None or (found := simplify(op)) is None:
            return None
        return found if isinstance(found, Value) or None not in shape_of(op.type) else None  # constants are static

    _EVALUATE[name] = function
    define(
        name,
        *formats,
        results=results,
        pure=True,
        fold=fold if results == 1 else None,
        display_only=_obstacle,
        **traits,
    )


def _has_dtype(type: Type) -> bool:
    return isinstance(type, ScalarType) and type.dtype is not None


def booleans_like(type: Type) -> Type:
    """The type of a comparison of values of this type. Unlike `like`, it keeps a tensor's encoding."""
    return TensorType(type.shape, i1, type.suffix) if isinstance(type, TensorType) else like(type, i1)


def require_kind(op: Op, value: Value, kind: type[Type]) -> None:
    if not isinstance(element_of(value.type), kind):
        raise op.error(f"it takes {_KINDS[kind]}, not {value.type}")


def require_type(op: Op, type: Type, *values: Value) -> None:
    for value in values:
        if value.type is not type:
            raise op.error(f"{value} has type {value.type}, but is used here as {type}")


def require_shape(op: Op, *values: Value) -> None:
    """Their elements may differ from the result's."""
    for value in values:
        require(op, like(value.type, i1) is like(op.type, i1), f"{value} does not have the shape of {op.type}")


def uniform(name: str, arity: int, kind: type[Type], function: Evaluate, *formats: str, **traits: Any) -> None:
    """Declares an op whose operands and result all have one type."""

    def verify(op: Op) -> None:
        require_type(op, op.type, *op.operands)
        require_kind(op, op.result, kind)

    operands = "%operand" if arity == 1 else ", ".join(f"%{name}" for name in _NAMES[:arity])
    elementwise(
        name,
        *formats or [f" {operands}&flags&attrs : &type(results)"],
        function=function,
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
        fits = fits and like(before, i1) is like(after, i1)
        fits = fits and growth in (None, np.sign(width(after) - width(before)))
        require(op, fits, f"it cannot convert {before} to {after}")

    spelling = " %source&flags&attrs : &type(source) to &type(results)"
    elementwise(name, spelling, function=function, verify=verify, **traits)


def paired(name: str, spelling: str, kind: type[Type], function: Evaluate, is_flag: bool = False) -> None:
    """Declares an op with two results of its operands' type, unless the second `is_flag`, and so made of i1."""

    def infer(op: Op) -> list[Type]:
        type = op.operands[0].type
        return [type, booleans_like(type) if is_flag else type]

    def verify(op: Op) -> None:
        require_type(op, op.operands[0].type, *op.operands)
        require_kind(op, op.operands[0], kind)
        require_types(op, op.results, infer(op), "its operands call for")

    elementwise(name, spelling, function=function, results=2, infer=infer, verify=verify)


def width(type: Type) -> int:
    element = element_of(type)
    assert isinstance(element, ScalarType), type
    return element.width
