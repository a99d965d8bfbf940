"""Affine expressions and maps. They are immutable and interned, so they hash and compare by identity."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Self

from irnb.ir.interning import interned

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "floordiv": operator.floordiv,
    "ceildiv": lambda a, b: a.ceildiv(b) if isinstance(a, AffineExpr) else -(-a // b),
    "mod": operator.mod,
}


@dataclass(frozen=True, init=False, repr=False, eq=False)
class AffineExpr:
    """A dimension ("d"), a symbol ("s") or a constant ("c") with its `value`, or an operator with `operands`."""

    kind: str
    value: int
    operands: tuple[AffineExpr, ...]
    position: int | None = field(init=False)  # which dimension this is, if it is a bare one
    _dims: frozenset[int] = field(init=False)

    def __new__(cls, kind: str, value: int = 0, operands: tuple[AffineExpr, ...] = ()) -> Self:
        return interned(cls, kind=kind, value=int(value), operands=operands)

    def _derive(self) -> dict[str, object]:
        if self.kind == "d":
            return {"position": self.value, "_dims": frozenset([self.value])}
        return {"position": None, "_dims": frozenset().union(*[operand._dims for operand in self.operands])}

    @staticmethod
    @lru_cache(maxsize=64)
    def dim(position: int) -> AffineExpr:
        return AffineExpr("d", position)

    @staticmethod
    def of(value: AffineExpr | int) -> AffineExpr:
        return value if isinstance(value, AffineExpr) else AffineExpr("c", value)

    def combine(self, kind: str, other: AffineExpr | int) -> AffineExpr:
        """Applies an operator. Constants fold and move to the right."""
        left, right = self, AffineExpr.of(other)
        if left.kind == "c" and kind in "+*":
            left, right = right, left
        if right.kind == "c" and (right.value or kind in "+*"):
            if left.kind == "c":
                return AffineExpr.of(_OPERATORS[kind](left.value, right.value))
            if (kind, right.value) in (("*", 0), ("mod", 1)):
                return AffineExpr.of(0)
            if right.value == (0 if kind == "+" else 1):
                return left
            if kind in "+*" and left.kind == kind and left.operands[1].kind == "c":
                return left.operands[0].combine(kind, left.operands[1].combine(kind, right))
        return AffineExpr(kind, 0, (left, right))

    def __add__(self, other: AffineExpr | int) -> AffineExpr:
        return self.combine("+", other)

    def __mul__(self, other: AffineExpr | int) -> AffineExpr:
        return self.combine("*", other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> AffineExpr:
        return self * -1

    def __sub__(self, other: AffineExpr | int) -> AffineExpr:
        return self + -other

    def __floordiv__(self, other: AffineExpr | int) -> AffineExpr:
        return self.combine("floordiv", other)

    def __mod__(self, other: AffineExpr | int) -> AffineExpr:
        return self.combine("mod", other)

    def ceildiv(self, other: AffineExpr | int) -> AffineExpr:
        return self.combine("ceildiv", other)

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
        """The value at a point, whose coordinates are anything with Python's integer operators."""
        if self.kind == "c":
            return self.value
        if not self.operands:
            return (dims if self.kind == "d" else symbols)[self.value]
        return _OPERATORS[self.kind](*(operand.evaluate(dims, symbols) for operand in self.operands))

    def dims(self) -> frozenset[int]:
        return self._dims

    def linear(self) -> tuple[dict[int, int], int] | None:
        """Each dimension's coefficient and the constant term, unless it divides or has symbols."""
        if self.kind in ("c", "d"):
            return ({}, self.value) if self.kind == "c" else ({self.value: 1}, 0)
        if self.kind not in "+*" or not (left := self.operands[0].linear()) or not (right := self.operands[1].linear()):
            return None
        if self.kind == "+":
            return {d: left[0].get(d, 0) + right[0].get(d, 0) for d in left[0] | right[0]}, left[1] + right[1]
        return None if right[0] else ({d: c * right[1] for d, c in left[0].items()}, left[1] * right[1])

    def _factor(self) -> str:
        return f"({self})" if self.operands else str(self)

    def __repr__(self) -> str:
        if not self.operands:
            return str(self.value) if self.kind == "c" else f"{self.kind}{self.value}"
        left, right = self.operands
        if self.kind == "*" and right == AffineExpr.of(-1):
            return f"-{left._factor()}"
        if self.kind != "+":
            return f"{left._factor()} {self.kind} {right._factor()}"
        scale = right.operands[1] if right.kind == "*" else right
        sign, right = ("-", -right) if scale.kind == "c" and scale.value < 0 else ("+", right)
        return f"{left} {sign} {right._factor() if right.kind == '+' else right}"


@dataclass(frozen=True, init=False, repr=False, eq=False)
class AffineMap:
    dim_count: int
    results: tuple[AffineExpr, ...]
    symbol_count: int
    positions: tuple[int | None, ...] = field(init=False)  # the dimension that each result is, if it is a bare one
    dims: frozenset[int] = field(init=False)  # those that the results depend on
    is_projection: bool = field(init=False)  # the results are distinct bare dimensions: MLIR's projected permutation
    is_permutation: bool = field(init=False)
    is_identity: bool = field(init=False)

    def __new__(cls, dim_count: int, results: tuple[AffineExpr, ...], symbol_count: int = 0) -> Self:
        return interned(cls, dim_count=dim_count, results=results, symbol_count=symbol_count)

    def _derive(self) -> dict[str, object]:
        positions = tuple([result.position for result in self.results])
        dims = frozenset[int]().union(*[result.dims() for result in self.results])
        is_projection = None not in positions and len(dims) == len(positions)
        return {
            "positions": positions,
            "dims": dims,
            "is_projection": is_projection,
            "is_permutation": is_projection and len(positions) == self.dim_count,
            "is_identity": positions == tuple(range(self.dim_count)),
        }

    @staticmethod
    def of(dim_count: int, results: Iterable[AffineExpr | int]) -> AffineMap:
        """A map from expressions, where a plain integer is a constant."""
        return AffineMap(dim_count, tuple(map(AffineExpr.of, results)))

    @staticmethod
    def projection(dim_count: int, positions: Iterable[int]) -> AffineMap:
        return _projection(dim_count, tuple(positions))

    @staticmethod
    def identity(rank: int) -> AffineMap:
        return _projection(rank, range(rank))

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> list[Any]:
        return [result.evaluate(dims, symbols) for result in self.results]

    @lru_cache(maxsize=1024)  # noqa: B019  (maps are small, and layers repeat them)
    def compose(self, inner: AffineMap) -> AffineMap:
        """This map applied to the results of `inner`."""
        return AffineMap.of(inner.dim_count, self.evaluate(inner.results))

    @lru_cache(maxsize=1024)  # noqa: B019
    def inverse(self) -> AffineMap:
        """The inverse of a permutation."""
        return AffineMap.projection(self.dim_count, map(self.positions.index, range(self.dim_count)))

    @cached_property
    def text(self) -> str:
        dims = ", ".join(f"d{i}" for i in range(self.dim_count))
        symbols = f"[{', '.join(f's{i}' for i in range(self.symbol_count))}]" if self.symbol_count else ""
        return f"affine_map<({dims}){symbols} -> ({', '.join(map(str, self.results))})>"

    def __repr__(self) -> str:
        return self.text


@lru_cache(maxsize=1024)
def _projection(dim_count: int, positions: Sequence[int]) -> AffineMap:
    return AffineMap(dim_count, tuple(map(AffineExpr.dim, positions)))
