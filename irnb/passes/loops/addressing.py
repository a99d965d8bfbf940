"""Symbolic indices, and where a tensor's elements lie in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from irnb.dialects.directives import Size
from irnb.dialects.sizes import static
from irnb.ir import AffineMap, Value, VectorType


@dataclass(frozen=True)
class Index:
    """A sum of index values with constant factors. Keeping it symbolic shows how an address moves from lane to lane."""

    terms: dict[Value, int] = field(default_factory=dict)
    constant: int = 0

    @staticmethod
    def of(size: Size | Index) -> Index:
        if isinstance(size, Index):
            return size
        size = static(size)
        return Index({size: 1}) if isinstance(size, Value) else Index({}, size)

    def __add__(self, other: Size | Index) -> Index:
        other = Index.of(other)
        if not (self.terms and other.terms):
            return Index(self.terms or other.terms, self.constant + other.constant)
        terms = {value: self.terms.get(value, 0) + other.terms.get(value, 0) for value in self.terms | other.terms}
        return Index({value: factor for value, factor in terms.items() if factor}, self.constant + other.constant)

    def __mul__(self, factor: int) -> Index:
        return Index({value: own * factor for value, own in self.terms.items() if factor}, self.constant * factor)

    def __sub__(self, other: Size | Index) -> Index:
        return self + Index.of(other) * -1

    def split(self) -> tuple[Index, Index]:
        """The part that all lanes share, and the part that they do not."""
        parts: tuple[dict[Value, int], ...] = {}, {}
        for value, factor in self.terms.items():
            parts[type(value.type) is VectorType][value] = factor
        return Index(parts[0], self.constant), Index(parts[1])


class View(NamedTuple):
    """A tensor laid over a flat memref. `base` is a scalar if that is every element, and None if there are none yet."""

    base: Value | None
    sizes: Sequence[Size]
    strides: Sequence[Size]
    offset: Index = Index()
    borders: tuple[Border, ...] = ()  # the padding around the elements in memory, innermost first
    ahead: int = 0  # how many elements ahead loads should fetch

    def mapped(self, move: Callable[[View], View]) -> View:
        """Applies a slice or a reshape."""
        return move(self)._replace(borders=tuple(each._replace(ruler=move(each.ruler)) for each in self.borders))


class Border(NamedTuple):
    """One padded dim. An element is `padding` unless its address in `ruler` is from 0 up to `size`."""

    ruler: View
    size: Size
    padding: Value

    @staticmethod
    def along(view: View, dim: int, size: Size, padding: Value) -> Border:
        """Pads what lies outside the first `size` elements of a view's dim."""
        return Border(View(None, view.sizes, [int(d == dim) for d in range(len(view.sizes))]), size, padding)

    def ends_within(self, other: Border) -> bool:
        """Whether it is known to start its high padding no later than another."""
        gap = (Index.of(other.size) - other.ruler.offset) - (Index.of(self.size) - self.ruler.offset)
        return list(self.ruler.strides) == list(other.ruler.strides) and not gap.terms and gap.constant >= 0


class Access(NamedTuple):
    view: View
    map: AffineMap

    @property
    def with_rulers(self) -> list[Access]:
        return [self, *(Access(border.ruler, self.map) for border in self.view.borders)]

    def stride(self, loop: int) -> int | None:
        """How many elements one step of a loop moves by, if that is a constant."""
        total = 0
        for expr, stride in zip(self.map.results, self.view.strides, strict=True):
            if loop in expr.dims():
                if (linear := expr.linear()) is None or isinstance(stride, Value):
                    return None
                total += linear[0][loop] * stride
        return total


class Span(NamedTuple):
    """The part of a loop that one tile covers. `most` bounds its extent, where that is known."""

    start: Index
    extent: Size
    most: int | None

    @staticmethod
    def whole(size: Size) -> Span:
        return Span(Index(), size, None if isinstance(size, Value) else size)

    def fits(self, size: int) -> bool:
        """Whether it is exactly one tile of that size, so that it needs no loop."""
        return self.most is not None and 0 < self.most <= size


Box = list[Span]  # one span for each loop of an op


def dense_view(buffer: Value, box: Box, strides: Sequence[int]) -> View:
    """Lays a box over a buffer that starts at the box's first point, while indices stay those of the whole."""
    offset = sum((span.start * -stride for span, stride in zip(box, strides, strict=True)), Index())
    return View(buffer, [span.extent for span in box], strides, offset)


def choose_tile(sizes: Sequence[int | None], budget: int, multiples: Sequence[int] | None = None) -> list[int]:
    """Tile sizes that cover about `budget` points, taking inner dims whole first, so that a tile is one dense run."""
    tile = []
    for size, multiple in reversed(list(zip(sizes, multiples or [1] * len(sizes), strict=True))):
        budget = max(budget, 1)
        even = budget if size is None else -(-size // max(-(-size // budget), 1))
        rounded = -(-even // multiple) * multiple
        tile.append(max(rounded if size is None else min(rounded, size), 1))
        budget = budget // tile[-1] if size is not None and size <= tile[-1] else 1
    return tile[::-1]
