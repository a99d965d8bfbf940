"""Ops that pick elements by a mask. Where the result's size depends on the data, the run reads it back."""

from __future__ import annotations

import math

from irnb.aten import scalars
from irnb.aten.backend import Backend
from irnb.aten.dtypes import DType, si64
from irnb.aten.registry import aten
from irnb.aten.rules.creation import filled
from irnb.aten.rules.views import at_least, ravel
from irnb.aten.scalars import Size, require
from irnb.aten.tensor import Tensor, broadcast, concat, where
from irnb.ir.types import i1


def _first_true(mask: Tensor, count: Size | None) -> Tensor:
    """The flat positions of the true elements: all of them, or `count`, with -1 for those that it lacks."""
    flat = ravel(mask.to(i1))
    count = flat.to(si64).sum([0]).size() if count is None else count
    places = where(flat, flat.to(si64).scan("add", 0) - 1, count).minimum(count)  # the rest go to one spare place
    return filled(mask.backend, [count + 1], -1, si64).scatter([places], flat.positions(0)).slice(0, 0, count)


def _unravelled(flat: Tensor, mask: Tensor) -> list[Tensor]:
    sizes = [scalars.maximum(size, 1) for size in mask.shape]
    return [(flat / scalars.product(sizes[dim + 1 :])).binary("fmod", size) for dim, size in enumerate(sizes)]


def true_positions(mask: Tensor, count: Size | None = None) -> list[Tensor]:
    """A vector for each dim. Give `count` if it is known."""
    return _unravelled(_first_true(mask, count), mask)


def _as_rows(columns: list[Tensor], flat: Tensor) -> Tensor:
    if not columns:
        return filled(flat.backend, [*flat.shape, 0], 0, si64)
    return concat([column.unsqueeze(1) for column in columns], 1)


@aten("nonzero", "argwhere")
def nonzero(x: Tensor) -> Tensor:
    flat = _first_true(x, None)
    return _as_rows(_unravelled(flat, x), flat)


@aten("nonzero_static")
def nonzero_padded(x: Tensor, count: Size, filler: Size = -1) -> Tensor:
    require(count, "ge", 0, "a size cannot be negative")
    flat = _first_true(x, count)
    return _as_rows([where(flat < 0, filler, column) for column in _unravelled(flat, x)], flat)


@aten("nonzero_numpy", "where")
def nonzero_columns(x: Tensor) -> list[Tensor]:
    return true_positions(at_least(1, x))


@aten("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = broadcast(x, mask)
    return ravel(x).gather([_first_true(mask, None)])


@aten("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = broadcast(x, mask.to(i1))
    taken = where(mask, ravel(mask).to(si64).scan("add", 0).reshape(x.shape), 0)
    return where(mask, ravel(source).pad([1], [0]).gather([taken]).to(x.dtype), x)  # the source may be empty


def triangle(backend: Backend, rows: Size, columns: Size, offset: int, lower: bool, count: Size) -> list[Tensor]:
    grid = filled(backend, [rows, columns], 0, si64)
    return true_positions((grid.positions(1) - grid.positions(0)).compare("le" if lower else "ge", offset), count)


def _below(number: int) -> int:
    """The sum of the natural numbers below it."""
    return math.comb(max(number, 0), 2)


def _triangle_indices(name: str, lower: bool) -> None:
    @aten(name)
    def rule(rows: int, columns: int, offset: int, dtype: DType | None = None, *_: object, backend: Backend) -> Tensor:
        first = offset + lower  # how many columns of row 0 lie before the border, were there no edges
        before = _below(first + rows) - _below(first) - _below(first + rows - columns) + _below(first - columns)
        lines = triangle(backend, rows, columns, offset, lower, before if lower else rows * columns - before)
        return concat([line.unsqueeze(0) for line in lines], 0).to(dtype or si64)


_triangle_indices("tril_indices", True)
_triangle_indices("triu_indices", False)
