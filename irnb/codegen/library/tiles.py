"""The register tiles of `matmul`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from llvmlite import ir

from irnb.codegen.library.control import branch, define, loop, repeat
from irnb.codegen.library.narrow import round_to, widen
from irnb.codegen.library.system import stack_words
from irnb.codegen.library.values import Element, Pointer, Value, constant, i1, index, multiply_add, where
from irnb.ir.target import host

_FEWEST_ROWS_TO_COPY, _SHALLOWEST_COPY = 48, 48


def _accumulate(total: Value, a: Value, b: Value | None = None) -> Value:
    """`total + a * b`, or `total + a`, in the type of `total`; the others are already widened."""
    exact = a + widen(total) if b is None else multiply_add(a, b, widen(total))
    return round_to(exact, total.element) if total.element.is_narrow else exact


def _opaque(place: Pointer) -> Pointer:
    """The same address. LLVM would otherwise derive each row's from the last, with an addition in every step."""
    same = place.builder.asm(ir.FunctionType(place.raw.type, [place.raw.type]), "", "=r,0", [place.raw], False)
    return Pointer(place.builder, same, place.element)


def _side_by_side(b: Pointer, ldb: Value, m: Value, vectors: Value, k: Value) -> tuple[Pointer, Value]:
    """A panel of B and its leading dimension: a dense copy, if many tiles will read it.

    It may not stay in the first-level cache, and the CPU fetches ahead well only where nothing lies between rows.
    """
    lanes, width, most = host().lanes(b.element.itemsize), host().panel(b.element.itemsize), host().block_k
    copy = stack_words(k.like(most * width * b.element.itemsize // 8)).view(b.element)
    pays = (ldb > width) & (m >= _FEWEST_ROWS_TO_COPY) & (k >= _SHALLOWEST_COPY) & (k <= most)

    def row(depth: Value) -> None:
        for j in range(width // lanes):
            column = (vectors - 1).intrinsic("smin", j) * lanes
            (copy + (depth * width + column)).write((b + (depth * ldb + column)).read(lanes))

    loop(k.like(0), where(pays, k, 0), 1, row)
    return copy.where(pays, b), where(pays, width, ldb)


class Product(NamedTuple):
    """The elements of the operands and of the result, and `step(total, left, right)` on vectors of them."""

    factor: Element
    total: Element
    step: Callable[[Value, Value, Value], Value] = _accumulate


def _tile_heights() -> dict[int, int]:
    """The rows of the register tile for each width in vectors. Its sums, a row of B and one of A fill the registers."""
    return {4: 6, 3: 8, 2: 8, 1: 8} if host().vector_registers >= 32 else {2: 6, 1: 8}


def define_matmul(
    module: ir.Module, symbol: str, product: Product, is_internal: bool = False, most_rows: int = 8
) -> ir.Function:
    """An internal one multiplies by one panel, which is a copy, and takes two more arguments: the panel to fetch ahead,
    of as many bytes, and the row that the sums start from.
    """
    parameters = [None, index] * 3 + [index] * 3 + [i1] + [None] * 2 * is_internal
    c, ldc, a, lda, b, ldb, m, n, k, is_new, *given = define(module, symbol, parameters, product.factor)
    builder, lanes, heights = m.builder, host().lanes(product.total.itemsize), _tile_heights()
    c, widest = c.view(product.total), max(heights)
    # Weights that were packed at load time lie panel after panel, far away. The tiles take turns to fetch the next.
    # Otherwise they fetch what is at hand: each fetch from a page that was never touched would walk the page tables.
    is_panel = ldb == widest * lanes
    following = given[0] if given else (b + k * ldb).where(is_panel, b)
    share = (m + (heights[widest] - 1)).binary("udiv", heights[widest]).intrinsic("smax", 1)
    pace = where(is_panel, (share + (widest * lanes - 1)).binary("udiv", share), 0)

    def tile(column: Value, right: Pointer, leading: Value, rows: int, vectors: int, row: Value) -> None:
        a_rows = [_opaque(a + (row + i) * lda) for i in range(rows)]
        places = [c + ((row + i) * ldc + column + j * lanes) for i in range(rows) for j in range(vectors)]
        ahead = following + row.binary("udiv", heights[vectors]) * (k * pace)

        def step(depth: Value, *sums: Value) -> list[Value]:
            rights = [widen((right + (depth * leading + j * lanes)).read(lanes)) for j in range(vectors)]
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
            (given[1].view(zero.element) + (column + j * lanes)).read(lanes) if given else zero for j in range(vectors)
        ]
        _, *sums = loop(k.like(0), k, 1, step, *starts * rows)

        def finish(previous: Callable[[Pointer], Value]) -> None:
            for place, total in zip(places, sums, strict=True):
                place.write(_accumulate(previous(place), widen(total)))

        branch(is_new, partial(finish, lambda _: zero), partial(finish, lambda place: place.read(lanes)))

    def panel(column: Value) -> list[Value]:
        left = (n - column + (lanes - 1)).binary("udiv", lanes)
        # Narrow tiles load more for each product, so the last two panels share their vectors evenly.
        width = where(left <= widest, left, where(left < 2 * widest, (left + 1) >> 1, widest))
        right, leading = (b + column, ldb) if is_internal else _side_by_side(b + column, ldb, m, width, k)
        for vectors, height in heights.items():
            with builder.if_then((width == vectors).raw):
                row = m.like(0)
                for rows in (rows for rows in (height, 4, 2, 1) if rows <= most_rows):
                    (row,) = loop(row, m - (rows - 1), rows, partial(tile, column, right, leading, rows, vectors))
        return [column + width * lanes]

    with builder.if_then((k > 0).raw):
        repeat([n.like(0)], lambda column: column < n, panel)
    builder.ret_void()
    builder.function.linkage = "internal" if is_internal else ""
    return builder.function
