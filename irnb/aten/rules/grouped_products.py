"""Matrix products in groups of uneven size, as mixture-of-experts layers use them."""

from __future__ import annotations

from itertools import pairwise

from irnb.aten.dtypes import DType, si64
from irnb.aten.registry import aten
from irnb.aten.rules.creation import filled
from irnb.aten.rules.products import wide_matmul
from irnb.aten.rules.slicing import narrow, select, stack
from irnb.aten.scalars import Size, require
from irnb.aten.tensor import Tensor, iota, where
from irnb.ir import Error

# A product of its own for each group is several times faster per multiplication, but has these costs to make up for.
_SETUP = 1 << 21  # the multiplications that one could do in the time that a group's sizes take on the host
_PACKING = 4  # the rows that one could multiply while a group's matrix is packed
_SMALL = 1 << 14  # the elements of a matrix for which that hardly ever pays, which decides if the rows are dynamic


def _by_slices(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    """One product for each group. Their sizes come from the data, so a call to such a program is never replayed."""
    counts = (size for size in (*ends.shape, *a.shape[:-2], *b.shape[:-2]) if isinstance(size, int))
    if (count := next(counts, None)) is None:
        raise Error("the number of groups must be static")
    require(ends.shape[0], "eq", count, "it needs an end for each group")
    cuts, pieces = [0, *(select(ends, 0, group).size() for group in range(count))], []
    for group, (start, end) in enumerate(pairwise(cuts)):
        left = select(a, 0, group) if a.rank == 3 else narrow(a, int(b.rank == 2), start, end - start)
        right = select(b, 0, group) if b.rank == 3 else narrow(b, int(a.rank == 3), start, end - start)
        pieces.append(wide_matmul(left, right))
    if a.rank == b.rank:
        return stack(pieces)
    result = filled(a.backend, [a.shape[-2], b.shape[-1]], 0, pieces[0].dtype)
    for start, piece in zip(cuts, pieces, strict=False):
        result = result.insert(piece, int(a.rank == 3), start)
    return result


def _by_rows(a: Tensor, b: Tensor, ends: Tensor) -> Tensor:
    """Each row looks up its group's matrix, so no size depends on the data."""
    (count, depth, width), rows = b.shape, iota(a.backend, a.shape[0]).unsqueeze(1)
    groups = (ends.along(1, [a.shape[0], count]) <= rows).to(si64).sum([1], keep=True)
    terms = a.widened().unsqueeze(2).expand([a.shape[0], depth, width])
    factors = b.gather([groups.minimum(count - 1).unsqueeze(2), terms.positions(1), terms.positions(2)])
    return where(groups < count, (terms * factors.widened()).sum([1]), 0)


def _suits_rows(rows: Size, count: Size, area: Size) -> bool:
    if not isinstance(count, int):
        return True
    if not isinstance(area, int):
        return False
    return rows * area <= count * (_PACKING * area + _SETUP) if isinstance(rows, int) else area <= _SMALL


@aten("_grouped_mm", "torch.transformers.grouped_mm_fallback")
def grouped_matmul(
    a: Tensor, b: Tensor, ends: Tensor | None = None, bias: Tensor | None = None, dtype: DType | None = None
) -> Tensor:
    """The groups divide the rows, the columns or the depth, whichever has no dim for them. What is in none gives 0."""
    if bias is not None or (ends is None) != (a.rank == b.rank == 3):
        raise Error("it takes no bias, and needs the groups' ends unless both operands have 3 dims")
    if ends is None:
        return wide_matmul(a, b).to(dtype or a.dtype)
    by_rows = (a.rank, b.rank) == (2, 3) and _suits_rows(a.shape[0], b.shape[0], b.count([1, 2]))
    return (_by_rows if by_rows else _by_slices)(a, b, ends).to(dtype or a.dtype)
