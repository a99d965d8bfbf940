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
_TALLEST = 8  # a tile of so many rows also serves for one fewer


def _accumulate(total: Value, a: Value, b: Value | None = None) -> Value:
    """`total + a * b`, or `total + a`, in the type of `total`; the others are already widened."""
    exact = a + widen(total) if b is None else multiply_add(a, b, widen(total))
    return round_to(exact, total.element) if total.element.is_narrow else exact


def _opaque(place: Pointer) -> Pointer:
    """The same address. LLVM would otherwise derive each row's from the last, with an addition in every step."""
    same = place.builder.asm(ir.FunctionType(place.raw.type, [place.raw.type]), "", "=r,0", [place.raw], False)
    return Pointer(place.builder, same, place.element)


def _rows(first: Pointer, leading: Value, count: int, has_last: Value | None) -> list[Pointer]:
    """If there is no last row, the one before stands in for it."""
    steps = [leading] * (count - 1)
    if has_last is not None:
        steps[-1] = where(has_last, leading, 0)
    return list(accumulate(steps, lambda row, step: _opaque(row + step), initial=_opaque(first)))


class Product(NamedTuple):
    """The elements of the operands and of the result, and `step(total, left, right)` on vectors of them."""

    factor: Element
    total: Element
    step: Callable[[Value, Value, Value], Value] = _accumulate


def _tile_heights() -> dict[int, int]:
    """The rows of the register tile for each width in vectors. Its sums, a row of B and one of A fill the registers."""
    return {4: 6, 3: 8, 2: 8, 1: 8} if host().vector_registers >= 32 else {2: 6, 1: 8}


def define_tiles(
    module: ir.Module, symbol: str, product: Product, has_starts: bool = False, most_rows: int = _TALLEST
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
    # Where B streams by, a narrower tile that holds all of A's rows reads it just once.
    most = where(streams & (m > heights[widest]) & (m <= _TALLEST), 3, m.like(widest)) if 3 in heights else widest

    def tile(column: Value, overlap: Value, rows: int, vectors: int, row: Value) -> None:
        """The first `overlap` columns belong to the tile before."""
        is_main = rows * vectors == widest * heights[widest]
        has_last = row + rows <= m if rows == _TALLEST else None
        ahead = following + (row.binary("udiv", heights[vectors]) + 1) * (k * pace)
        # Of each vector of the next tile, the end lies in a line that no earlier vector has touched.
        to_next_tile = where(column + vectors * lanes < n, vectors * lanes, k * ldb - column) + (lanes - 1)

        def sweep(first: Value, last: Value, unrolled: int, sums: list[Value], fetch_tile: bool) -> list[Value]:
            """The counter rises to zero, so that the addition which steps it also ends the loop."""
            a_rows, b_end = _rows(a + (row * lda + last), lda, rows, has_last), _opaque(b + (column + last * ldb))

            def turn(counter: Value, *sums: Value) -> list[Value]:
                totals = list(sums)
                for depth in (counter + i for i in range(unrolled)):
                    places = [b_end + (depth * ldb + j * lanes) for j in range(vectors)]
                    rights = [widen(place.read(lanes)) for place in places]
                    for i, a_row in enumerate(a_rows):
                        left = widen((a_row + depth).read().splat(lanes))
                        for j, right in enumerate(rights, i * vectors):
                            totals[j] = product.step(totals[j], left, right)
                lines = places[:: CACHE_LINE // (lanes * b.element.itemsize)]
                for place in [line + to_next_tile for line in lines] if fetch_tile else [ahead + counter * pace]:
                    place.prefetch()
                return [counter + unrolled, *totals]

            return repeat([first - last, *sums], lambda counter, *_: counter != 0, turn)[1:]

        zero = constant(builder, 0, product.total, lanes)
        sums = [
            (given[0].view(zero.element) + (column + j * lanes)).read(lanes) if given else zero for j in range(vectors)
        ] * rows
        # A main tile takes two steps a turn; with more, LLVM runs out of registers. Where it is the first to read
        # rows that stream by, it takes single steps, which fetch the next tile's part of B.
        done = k.like(0)
        if is_main:
            done = where(streams & (row == 0), 0, k & -2)
            sums = sweep(k.like(0), done, 2, sums, fetch_tile=False)
        sums = sweep(done, k, 1, sums, fetch_tile=is_main)
        write(_rows(c + (row * ldc + column), ldc, rows, has_last), column, overlap, sums)

    def write(c_rows: list[Pointer], column: Value, overlap: Value, sums: list[Value]) -> None:
        vectors, zero, count = len(sums) // len(c_rows), n.like(0), n.like(lanes)
        masks: list[Value | None] = [None] * vectors
        masks[-1] = last = first_lanes(n - (column + (vectors - 1) * lanes), count)
        masks[0] = ~first_lanes(overlap, count) & (last if vectors == 1 else True)
        cells = [(c_row + j * lanes, mask) for c_row in c_rows for j, mask in enumerate(masks)]

        def put(totals: list[Value]) -> None:
            for (place, mask), total in zip(cells, totals, strict=True):
                store(place, zero, total, mask)

        def add() -> None:
            # All loads come first: short rows share vectors, and a load would wait for a masked store before it.
            previous = [load(place, zero, count, mask) for place, mask in cells]
            put([_accumulate(old, widen(total)) for old, total in zip(previous, sums, strict=True)])

        branch(is_new, partial(put, sums), add)

    def panel(column: Value) -> list[Value]:
        left = (n - column + (lanes - 1)).binary("udiv", lanes)
        # Narrow tiles load more for each product, so the last two panels share their vectors, unless B streams by.
        width = where(left <= most, left, where((left < 2 * widest) & ~streams, (left + 1) >> 1, most))
        # The last of several panels steps back to end with B's rows, so that nothing past them is read.
        overlap = where(column > 0, (column + width * lanes - n).intrinsic("smax", 0), 0)
        for vectors, height in heights.items():
            with builder.if_then((width == vectors).raw):
                row = m.like(0)
                for rows in (rows for rows in (height, 4, 2, 1) if rows <= most_rows):
                    end = m - (rows - 1 - (rows == _TALLEST))
                    (row,) = loop(row, end, rows, partial(tile, column - overlap, overlap, rows, vectors))
        return [column + width * lanes]

    with builder.if_then((k > 0).raw):
        repeat([n.like(0)], lambda column: column < n, panel)
    builder.ret_void()
    builder.function.linkage = "internal"
    builder.function.attributes.add("noinline")
    return builder.function
