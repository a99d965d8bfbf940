"""Builds the simplest collapse and expansion that take a tensor from one shape to another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

from irnb.dialects import tensor
from irnb.dialects.directives import Size
from irnb.dialects.sizes import as_shape, sizes_of, static
from irnb.ir import Builder, Value

Monomial = tuple[int, Counter[Hashable]]  # a static factor, times dynamic ones
Cuts = tuple[tuple[range, range], ...]  # runs of dims, before and after


def _monomial(sizes: Iterable[Size]) -> Monomial:
    factor, unknowns, pending = 1, Counter[Hashable](), list(sizes)
    while pending:
        size = static(pending.pop())
        if isinstance(size, int):
            factor *= size
        elif multiply := size.defined_by("arith.muli"):
            pending += multiply.operands
        elif (cast := size.defined_by("arith.index_cast")) and cast.source.type.width == 64:
            pending.append(cast.source)
        elif (dim := size.defined_by("tensor.dim")) and dim.dimension.constant is not None:
            unknowns[dim.source, dim.dimension.constant] += 1
        else:
            unknowns[size] += 1
    return factor, unknowns


def common_groups(before: Sequence[Size], after: Sequence[Size]) -> Cuts:
    """Cuts two shapes of equal size into the most runs of dims that provably have equal sizes."""
    is_static = Value not in map(type, (*before, *after))
    return (_static_groups if is_static else _common_groups)(tuple(before), tuple(after))


def _common_groups(before: Sequence[Size], after: Sequence[Size]) -> Cuts:
    def cuts(start: tuple[int, int], end: tuple[int, int], from_end: bool) -> list[tuple[int, int]]:
        """Cuts whose equal part lies before them, or after them; they leave dims on both sides for the rest."""
        found: list[tuple[int, int]] = []
        for i in range(start[0] + 1, end[0]):
            for j in range((found[-1] if found else start)[1] + 1, end[1]):
                left, right = (before[i:], after[j:]) if from_end else (before[:i], after[:j])
                if (size := _monomial(left)) == _monomial(right) and size[0]:
                    found.append((i, j))
                    break
        return found

    start, end = (0, 0), (len(before), len(after))
    points = [start, *cuts(start, end, False)]
    points += [*cuts(points[-1], end, True), end]
    return tuple((range(a[0], b[0]), range(a[1], b[1])) for a, b in pairwise(points))


_static_groups = lru_cache(maxsize=1024)(_common_groups)


def reshape(build: Builder, source: Value, shape: Sequence[Size]) -> Value:
    """`source` in a shape with as many elements. The result's type is `shape`."""
    if not shape or not source.type.rank:
        source = tensor.cast(build, source, source.type.with_shape([1] * source.type.rank))
        units = [1] * len(shape)
        result = tensor.expand(build, source, [], units) if shape else tensor.collapse(build, source, [])
        return tensor.cast(build, result, source.type.with_shape(as_shape(shape)))
    groups = common_groups(sizes_of(build, source), shape)
    return tensor.expand(build, tensor.collapse(build, source, [a for a, _ in groups]), [b for _, b in groups], shape)


def unit_groups(shape: Sequence[int | None], dropped: Iterable[int]) -> list[list[int]]:
    """The groups that merge each of the dropped unit dims into a neighbour."""
    kept = sorted(set(range(len(shape))) - set(dropped))
    return [list(range(a, b)) for a, b in pairwise([0, *kept[1:], len(shape)])] if kept else []
