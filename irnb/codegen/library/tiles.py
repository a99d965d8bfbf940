"""The register tiles of `matmul`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from llvmlite import ir

from irnb.codegen.library.control import branch, define, loop, repeat
from irnb.codegen.library.lanes import first_lanes
from irnb.codegen.library.memory import load, store
from irnb.codegen.library.narrow import round_to, widen
from irnb.codegen.library.system import address_of
from irnb.codegen.library.values import Element, Pointer, Value, constant, i1, index, multiply_add, where
from irnb.ir.target import host

MATMUL_PARAMETERS = [None, index] * 3 + [index] * 3 + [i1]


def _accumulate(total: Value, a: Value, b: Value | None = None) -> Value:
    """`total + a * b`, or `total + a`, in the type of `total`; the others are already widened."""
    exact = a + widen(total) if b is None else multiply_add(a, b, widen(total))
    return round_to(exact, total.element) if total.element.is_narrow else exact


def _opaque(place: Pointer) -> Pointer:
    """The same address. LLVM would otherwise derive each row's from the last, with an addition in every step."""
    same = place.builder.asm(ir.FunctionType(place.raw.type, [place.raw.type]), "", "=r,0", [place.raw], False)
    return Pointer(place.builder, same, place.element)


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

    def tile(column: Value, rows: int, vectors: int, row: Value) -> None:
        a_rows = [_opaque(a + (row + i) * lda) for i in range(rows)]
        places = [(row + i) * ldc + column + j * lanes for i in range(rows) for j in range(vectors)]
        ahead = following + row.binary("udiv", heights[vectors]) * (k * pace)

        def step(depth: Value, *sums: Value) -> list[Value]:
            rights = [widen((b + (column + depth * ldb + j * lanes)).read(lanes)) for j in range(vectors)]
            (ahead + depth * pace).prefetch()
            updated: list[Value] = []
            for a_row in a_rows:
                left = widen((a_row + depth).read().splat(lanes))
                updated += [
                    product.step(total, left, right) for total, right in zip(sums[len(updated) :], rights, strict=False)
                ]
            return updated

        zero = constant(builder, 0, product.total, lanes)
        starts = [
            (given[0].view(zero.element) + (column + j * lanes)).read(lanes) if given else zero for j in range(vectors)
        ]
        _, *sums = loop(k.like(0), k, 1, step, *starts * rows)

        def finish(is_added: bool) -> None:
            masks = [*[None] * (vectors - 1), first_lanes(n - (column + (vectors - 1) * lanes), n.like(lanes))]
            # Short rows share vectors, and a load would wait for a masked store before it.
            cells = list(zip(places, masks * rows, strict=True))
            previous = [load(c, place, n.like(lanes), mask) if is_added else zero for place, mask in cells]
            totals = [_accumulate(old, widen(total)) for old, total in zip(previous, sums, strict=True)]
            for (place, mask), total in zip(cells, totals, strict=True):
                store(c, place, total, mask)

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
