"""Scalars and sizes: Python numbers where they are static, and symbols where only a run can tell."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from irnb.aten.backend import Backend, Data
from irnb.dialects.arith import RELATIONS
from irnb.ir import Error, ScalarType
from irnb.ir.types import f64, i1, i64, index


def _on_scalars(method: Callable[[Symbol, Any], Any]) -> Callable[[Symbol, Any], Any]:
    """Leaves an operator to the other operand if that is a tensor."""
    return lambda self, other: method(self, other) if isinstance(other, int | float | Symbol) else NotImplemented


class Symbol:
    """An integer (held as `index`), a float or a bool that is not static. `==` is identity; see `compare`."""

    def __init__(self, backend: Backend, data: Data, type: ScalarType = index, natural: bool = False) -> None:
        self.backend = backend
        self.data = data
        self.type = type
        self.natural = natural  # known not to be negative
        self.factors: tuple[Size, ...] = ()  # if it is a product

    def __bool__(self) -> bool:
        raise Error("one of its operands must be a constant")

    def __repr__(self) -> str:
        return "?"

    @_on_scalars
    def __add__(self, other: Scalar) -> Any:
        return self if _is(other, 0) else _natural(_arithmetic("addi", "addf", self, other), self, other)

    @_on_scalars
    def __sub__(self, other: Scalar) -> Any:
        return self if _is(other, 0) else _arithmetic("subi", "subf", self, other)

    def __rsub__(self, other: Scalar) -> Any:
        return _arithmetic("subi", "subf", other, self)

    @_on_scalars
    def __mul__(self, other: Scalar) -> Any:
        if _is(other, 1):
            return self
        result = _natural(_arithmetic("muli", "mulf", self, other), self, other)
        if isinstance(result, Symbol) and result.type is index:
            result.factors = tuple(_factors([self, other]))
        return result

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    @_on_scalars
    def __truediv__(self, other: Scalar) -> Any:
        return apply("arith.divf", f64, self, other)

    def __rtruediv__(self, other: Scalar) -> Any:
        return apply("arith.divf", f64, other, self)

    def __floordiv__(self, other: Size) -> Any:
        return self if _is(other, 1) else _natural(apply("arith.floordivsi", index, self, other), self, other)

    def __rfloordiv__(self, other: Size) -> Any:
        return _natural(apply("arith.floordivsi", index, other, self), self, other)

    def __mod__(self, other: Size) -> Any:
        return _natural(self - self // other * other, other)

    def __rmod__(self, other: Size) -> Any:
        return _natural(other - other // self * self, self)


Size = int | Symbol
Scalar = int | float | Symbol
Shape = Sequence[Size]


def _is(value: Scalar, integer: int) -> bool:
    return type(value) is int and value == integer


def is_natural(value: Scalar) -> bool:
    return value.natural if isinstance(value, Symbol) else value >= 0


def _natural(result: Any, *operands: Scalar) -> Any:
    """Notes that `result` is not negative if none of the operands is."""
    if isinstance(result, Symbol) and result.type is index and all(map(is_natural, operands)):
        result.natural = True
    return result


def type_of(value: Scalar) -> ScalarType:
    if isinstance(value, Symbol):
        return value.type
    return i1 if isinstance(value, bool) else index if isinstance(value, int) else f64


def _common(*values: Scalar) -> ScalarType:
    return f64 if f64 in map(type_of, values) else index


def _backend(*values: Scalar) -> Backend:
    return next(value.backend for value in values if isinstance(value, Symbol))


def emit(backend: Backend, name: str, type: ScalarType, operands: Sequence[Data], **attributes: str) -> Any:
    data = backend.scalar(name, type, operands, **attributes)
    return data if data.__class__ in (bool, int, float) else Symbol(backend, data, type)


def data_of(backend: Backend, value: Scalar, type: ScalarType) -> Data:
    value = to(value, type)
    return value.data if isinstance(value, Symbol) else backend.number(value, type)


def apply(name: str, type: ScalarType, *operands: Scalar) -> Any:
    """An arith or math op whose operands, at least one a symbol, are converted to its result's type."""
    backend = _backend(*operands)
    return emit(backend, name, type, [data_of(backend, operand, type) for operand in operands])


def _arithmetic(integer: str, real: str, a: Scalar, b: Scalar) -> Any:
    type = _common(a, b)
    return apply(f"arith.{real if type is f64 else integer}", type, a, b)


def to(value: Scalar, type: ScalarType) -> Any:
    """Python's `bool`, `int` or `float`. An integer may be asked for as `index` or as `i64`."""
    if not isinstance(value, Symbol):
        return bool(value) if type is i1 else float(value) if type is f64 else int(value)
    if value.type is type:
        return value
    if type is i1:
        return compare(value, "ne", 0)
    if i64 not in (value.type, type):
        return to(to(value, i64), type)
    name = "extui" if value.type is i1 else "fptosi" if value.type is f64 else "sitofp" if type is f64 else "index_cast"
    return emit(value.backend, f"arith.{name}", type, [value.data])


def same(a: Scalar, b: Scalar) -> bool:
    """Whether two scalars are known to be equal."""
    return bool(a.data == b.data) if isinstance(a, Symbol) and isinstance(b, Symbol) else a == b


def predicate(relation: str, is_float: bool, is_unsigned: bool = False) -> str:
    """arith's name for "eq", "lt" and so on. Only "ne" holds for NaN."""
    if is_float:
        return f"{'u' if relation == 'ne' else 'o'}{relation}"
    return relation if relation in ("eq", "ne") else f"{'u' if is_unsigned else 's'}{relation}"


def compare(a: Scalar, relation: str, b: Scalar) -> Any:
    if not isinstance(a, Symbol) and not isinstance(b, Symbol):
        return getattr(operator, relation)(a, b)
    if is_natural(a) and _is(b, 0) and relation in ("ge", "lt"):
        return relation == "ge"
    backend, type = _backend(a, b), _common(a, b)
    operands = [data_of(backend, a, type), data_of(backend, b, type)]
    name = "arith.cmpf" if type is f64 else "arith.cmpi"
    return emit(backend, name, i1, operands, predicate=predicate(relation, type is f64))


def violation(a: object, relation: str, b: object, message: str) -> Error:
    """Worded as `cf.failure` words a failed check."""
    return Error(f"{message} ({a} {RELATIONS[relation[-2:]]} {b} does not hold)")


def require(a: Size, relation: str, b: Size, message: str) -> None:
    """Checks a relation between integers: now if they are static, and otherwise in the run."""
    if not isinstance(a, Symbol) and not isinstance(b, Symbol):
        if not compare(a, relation, b):
            raise violation(a, relation, b, message)
    elif not (relation == "ge" and _is(b, 0) and is_natural(a)):
        backend = _backend(a, b)
        backend.check(data_of(backend, a, index), predicate(relation, False), data_of(backend, b, index), message)


def agreed(a: Size, b: Size, message: str) -> Size:
    """The size that both must be, static if either is."""
    require(a, "eq", b, message)
    return b if isinstance(b, int) else a


def choose(condition: bool | Symbol, a: Scalar, b: Scalar) -> Any:
    if not isinstance(condition, Symbol):
        return a if condition else b
    backend, type = condition.backend, _common(a, b)
    operands = [condition.data, data_of(backend, a, type), data_of(backend, b, type)]
    return _natural(emit(backend, "arith.select", type, operands), a, b)


def _extreme(function: Callable[..., Any], a: Scalar, b: Scalar) -> Any:
    if not isinstance(a, Symbol) and not isinstance(b, Symbol):
        return function(a, b)
    for zero, other in ((a, b), (b, a)):
        if _is(zero, 0) and is_natural(other):
            return other if function is max else 0
    result = _arithmetic(f"{function.__name__}si", f"{function.__name__}imumf", a, b)
    return _natural(result, a, b) if function is min else _natural(_natural(result, a), b)


def minimum(a: Scalar, b: Scalar) -> Any:
    return _extreme(min, a, b)


def maximum(a: Scalar, b: Scalar) -> Any:
    return _extreme(max, a, b)


def ceil_divide(a: Size, b: Size) -> Size:
    """For a positive `b`."""
    return (a + (b - 1)) // b


def wrapped(position: Size, size: Size) -> Size:
    """A negative position counts from the end."""
    if is_natural(position):
        return position
    return choose(compare(position, "lt", 0), position + size, position)


def _factors(sizes: Iterable[Any]) -> list[Size]:
    return [factor for size in sizes for factor in getattr(size, "factors", None) or [size]]


def product(sizes: Iterable[Size]) -> Size:
    ordered: list[Any] = sorted(sizes, key=lambda size: isinstance(size, Symbol))  # so that the static part folds
    return math.prod(ordered)


def factorised(sizes: Shape) -> tuple[int, list[Size]]:
    """The static factor of their product, and the dynamic ones."""
    factors = _factors(sizes)
    return math.prod(f for f in factors if isinstance(f, int)), [f for f in factors if isinstance(f, Symbol)]


def cancelled(first: Shape, second: Shape) -> tuple[Size, Size]:
    """The products of two lists of sizes, without the factors that they have in common."""
    (a, left), (b, right) = factorised(first), factorised(second)
    for symbol in list(left):
        if (match := next((other for other in right if same(symbol, other)), None)) is not None:
            left.remove(symbol)
            right.remove(match)
    divisor = math.gcd(a, b) if a and b else 1
    return product([a // divisor, *left]), product([b // divisor, *right])


def from_builtin(backend: Backend, data: Data, type: ScalarType) -> Any:
    """The scalar for an i64, an f64 or an i1."""
    return to(Symbol(backend, data, type), index if type is i64 else type)
