"""The register tiles of `matmul`."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from llvmlite import ir

from irnb.codegen.library.control import branch, define, loop, repeat
from irnb.codegen.library.lanes import first_lanes
from irnb.codegen.library.memory import load, store
from irnb.codegen.library.narrow import round_to, widen
from irnb.codegen.library.system import address_of
from irnb.codegen.library.values import Element, Pointer, Value, constant, i1, index, multiply_add, where
from irnb.ir.target import CACHE_LINE, STREAMS, host

MATMUL_PARAMETERS = [None, index] * 3 + [index] * 3 + [i1]
_LINES_AHEAD = 4


def _accumulate(total: Value, a: Value, b: Value | None = None) -> Value:
    """`total + a * b`, or `total + a`, in the type of `total`; the others are already widened."""
    exact = a + widen(total) if b is None else multiply_add(a, b, widen(total))
    return round_to(exact, total.element) if total.element.is_narrow else exact


def _opaque(place: Pointer) -> Pointer:
    """The same address. LLVM would otherwise derive each row's from the last, with an addition in every step."""
    same = place.builder.asm(ir.FunctionType(place.raw.type, [place.raw.type]), "", "=r,0", [place.raw], False)
    return Pointer(place.builder, same, place.element)


def _rows(first: Pointer, leading: Value, count: int) -> list[Pointer]:
    return list(accumulate([leading] * (count - 1), lambda row, step: _opaque(row + step), initial=_opaque(first)))


class Product(NamedTuple):
    """The elements of the operands and of the result, and `step(total, left, right)` on vectors of them."""

    factor: Element
    total: Element
    step: Callable[[Value, Value, Value], Value] = _accumulate


def _tile_heights() -> dict[int, int]:
    """The rows of the register tile for each width in vectors. Its sums, a row of B and one of A fill the registers."""
    return {4: 6, 3: 8, 2: 8, 1: 8} if host().vector_registers >= 32 else {2: 6, 1: 8}


def define_tiles(
    module: ir.Module, symbol: str, product: Product, has_starts: bool = False, most_rows: int = 8
) -> ir.Function:
    """It takes `matmul`'s arguments, then a panel to fetch ahead, or B for none, and any row that sums start from."""
    parameters = [*MATMUL_PARAMETERS, None] + [None] * has_starts
    c, ldc, a, lda, b, ldb, m, n, k, is_new, following, *given = define(module, symbol, parameters, product.factor)
    builder, lanes, heights = m.builder, host().lanes(product.total.itemsize), _tile_heights()
    c, widest = c.view(product.total), max(heights)
    # The tiles take turns to fetch. With nothing to fetch they stay on a page that is there, since each fetch from one
    # that was never touched would walk the page tables.
    share = (m + (heights[widest] - 1)).binary("udiv", heights[widest]).intrinsic("smax", 1)
    pace = where(address_of(following) != address_of(b), (share + (widest * lanes - 1)).binary("udiv", share), 0)
    streams = (k <= STREAMS) & (ldb > 2 * widest * lanes)

    def tile(column: Value, rows: int, vectors: int, row: Value) -> None:
        is_main = (vectors, rows) == (widest, heights[widest])
        # The counter rises to zero, so that the addition which steps it also ends the loop.
        a_rows, b_end = _rows(a + (row * lda + k), lda, rows), b + (column + k * ldb)
        ahead = following + (row.binary("udiv", heights[vectors]) + 1) * (k * pace)

        def steps(count: int, first: Value, *sums: Value) -> list[Value]:
            (ahead + first * pace).prefetch()
            totals = list(sums)
            for depth in (first + i for i in range(count)):
                b_row = [b_end + (depth * ldb + j * lanes) for j in range(vectors)]
                rights = [widen(place.read(lanes)) for place in b_row]
                if is_main and count == 1:
                    for place in b_row[:: max(CACHE_LINE // (lanes * b.element.itemsize), 1)]:
                        (place + _LINES_AHEAD * CACHE_LINE // b.element.itemsize).prefetch()
                for i, a_row in enumerate(a_rows):
                    left = widen((a_row + depth).read().splat(lanes))
                    for j, right in enumerate(rights, i * vectors):
                        totals[j] = product.step(totals[j], left, right)
            return [first + count, *totals]

        zero = constant(builder, 0, product.total, lanes)
        sums = [
            (given[0].view(zero.element) + (column + j * lanes)).read(lanes) if given else zero for j in range(vectors)
        ] * rows
        # The main tile takes two steps a turn; with more, LLVM runs out of registers. Where it is the first to read
        # rows that stream by, it takes single steps, which fetch further along each.
        pairs = where(streams & (row == 0), 0, -(k & -2)) if is_main else k.like(0)
        _, *sums = repeat([-k, *sums], lambda depth, *_: depth != pairs, partial(steps, 1))
        if is_main:
            _, *sums = repeat([pairs, *sums], lambda depth, *_: depth != 0, partial(steps, 2))
        places = [each + j * lanes for each in _rows(c + (row * ldc + column), ldc, rows) for j in range(vectors)]
        last = first_lanes(n - (column + (vectors - 1) * lanes), n.like(lanes))
        cells = list(zip(places, [*[None] * (vectors - 1), last] * rows, strict=True))

        def finish(is_added: bool) -> None:
            totals = sums
            if is_added:
                # Short rows share vectors, and a load would wait for a masked store before it.
                previous = [load(place, n.like(0), n.like(lanes), mask) for place, mask in cells]
                totals = [_accumulate(old, widen(total)) for old, total in zip(previous, sums, strict=True)]
            for (place, mask), total in zip(cells, totals, strict=True):
                store(place, n.like(0), total, mask)

        branch(is_new, partial(finish, False), partial(finish, True))

    def panel(column: Value) -> list[Value]:
        left = (n - column + (lanes - 1)).binary("udiv", lanes)
        # Narrow tiles load more for each product, so the last two panels share their vectors evenly.
        width = where(left <= widest, left, where(left < 2 * widest, (left + 1) >> 1, widest))
        for vectors, height in heights.items():
            with builder.if_then((width == vectors).raw):
                row = m.like(0)
                for rows in (rows for rows in (height, 4, 2, 1) if rows <= most_rows):
                    (row,) = loop(row, m - (rows - 1), rows, partial(tile, column, rows, vectors))
        return [column + width * lanes]

    with builder.if_then((k > 0).raw):
        repeat([n.like(0)], lambda column: column < n, panel)
    builder.ret_void()
    builder.function.linkage = "internal"
    builder.function.attributes.add("noinline")
    return builder.function
