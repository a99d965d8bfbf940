"""The block routines, `matmul` and `transpose`: built once for each element type, and linked to kernels by name."""

from collections.abc import Callable
from functools import partial

from llvmlite import ir

from irnb.codegen.library.control import define, loop, repeat
from irnb.codegen.library.narrow import round_to, widen
from irnb.codegen.library.values import (
    ELEMENTS,
    VOID,
    Element,
    Pointer,
    Value,
    call,
    constant,
    index,
    multiply_add,
    require,
    where,
)
from irnb.ir.target import host

PREFIX = "irnb.block."


def matmul(
    c: Pointer, ldc: Value, a: Pointer, lda: Value, b: Pointer, ldb: Value, m: Value, n: Value, k: Value
) -> None:
    """`C[m, n] += A[m, k] @ B[k, n]`, row-major. Reads B and updates C up to `n` rounded up to a whole vector."""
    require(a.element is b.element is c.element, f"the operands disagree: {c}, {a} and {b}")
    _call(f"matmul.{c.element}", c, ldc, a, lda, b, ldb, m, n, k)


def transpose(
    target: Pointer, ld_target: Value, source: Pointer, ld_source: Value, rows: Value, columns: Value
) -> None:
    """`target[j, i] = source[i, j]`. Both must be padded to whole vectors in both dimensions."""
    require(target.element is source.element, f"the operands disagree: {target} and {source}")
    _call(f"transpose.i{8 * target.element.itemsize}", target, ld_target, source, ld_source, rows, columns)


def _call(routine: str, *operands: Pointer | Value) -> None:
    arguments = [(each if isinstance(each, Pointer) else each.as_index()).raw for each in operands]
    call(operands[0].builder, PREFIX + routine, VOID, *arguments)


def build(symbol: str) -> ir.Module:
    """The module that defines a routine such as `irnb.block.matmul.f32`."""
    name, element = symbol.removeprefix(PREFIX).split(".")
    module = ir.Module(symbol)
    _ROUTINES[name](module, symbol, ELEMENTS[element])
    return module


def _tile_heights() -> dict[int, int]:
    """The rows of the register tile for each width in vectors. Its sums, a row of B and one of A fill the registers."""
    return {4: 6, 3: 8, 2: 8, 1: 8} if host().vector_registers >= 32 else {2: 6, 1: 8}


def _accumulate(total: Value, a: Value, b: Value | None = None) -> Value:
    """`total + a * b`, or `total + a`, in the type of `total`; the others are already widened."""
    exact = a + widen(total) if b is None else multiply_add(a, b, widen(total))
    return round_to(exact, total.element) if total.element.is_narrow else exact


def _tile(
    c: Pointer,
    ldc: Value,
    a: Pointer,
    lda: Value,
    b: Pointer,
    ldb: Value,
    k: Value,
    rows: int,
    vectors: int,
    ahead: Pointer,
    pace: Value,
) -> None:
    lanes = host().lanes(c.element.itemsize)
    a_rows = [a + lda * row for row in range(rows)]
    c_rows = [c + ldc * row for row in range(rows)]
    places = [row + vector * lanes for row in c_rows for vector in range(vectors)]

    def step(depth: Value, *sums: Value) -> list[Value]:
        b_row = b + depth * ldb
        rights = [widen((b_row + vector * lanes).read(lanes)) for vector in range(vectors)]
        (ahead + depth * pace).prefetch()
        updated: list[Value] = []
        for a_row in a_rows:
            left = widen((a_row + depth).read().splat(lanes))
            for right in rights:
                updated.append(_accumulate(sums[len(updated)], left, right))
        return updated

    _, *sums = loop(k.like(0), k, 1, step, *[constant(c.builder, 0, c.element, lanes)] * len(places))
    for place, total in zip(places, sums, strict=True):
        place.write(_accumulate(place.read(lanes), widen(total)))


def _matmul(module: ir.Module, symbol: str, element: Element) -> None:
    c, ldc, a, lda, b, ldb, m, n, k = define(module, symbol, [None, index] * 3 + [index] * 3, element)
    builder, lanes, heights = m.builder, host().lanes(element.itemsize), _tile_heights()
    widest = max(heights)
    # Weights that were packed at load time lie panel after panel, far away. The tiles take turns to fetch the next.
    following, share = b + k * ldb, (m + (heights[widest] - 1)).binary("udiv", heights[widest]).intrinsic("smax", 1)
    pace = where(ldb == widest * lanes, (share + (widest * lanes - 1)).binary("udiv", share), 0)

    def tile(column: Value, rows: int, vectors: int, row: Value) -> None:
        ahead = following + row.binary("udiv", heights[vectors]) * (k * pace)
        _tile(c + (row * ldc + column), ldc, a + row * lda, lda, b + column, ldb, k, rows, vectors, ahead, pace)

    def panel(column: Value) -> list[Value]:
        left = (n - column + (lanes - 1)).binary("udiv", lanes)
        # Narrow tiles load more for each product, so the last two panels share their vectors evenly.
        width = where(left <= widest, left, where(left < 2 * widest, (left + 1) >> 1, widest))
        for vectors, height in heights.items():
            with builder.if_then((width == vectors).raw):
                row = m.like(0)
                for rows in (height, 4, 2, 1):
                    (row,) = loop(row, m - (rows - 1), rows, partial(tile, column, rows, vectors))
        return [column + width * lanes]

    with builder.if_then((k > 0).raw):
        repeat([n.like(0)], lambda column: column < n, panel)
    builder.ret_void()


def _transpose(module: ir.Module, symbol: str, element: Element) -> None:
    target, ld_target, source, ld_source, rows, columns = define(
        module, symbol, [None, index] * 2 + [index] * 2, element
    )
    lanes = host().lanes(element.itemsize)

    def square(row: Value, column: Value) -> None:
        vectors = [(source + ((row + i) * ld_source + column)).read(lanes) for i in range(lanes)]
        # Swap the two off-diagonal quarters of every 2x2 block, then of every 4x4 block, and so on.
        for size in (1 << level for level in range(lanes.bit_length() - 1)):
            upper = [lanes + j - size if j & size else j for j in range(lanes)]
            lower = [lanes + j if j & size else j + size for j in range(lanes)]
            vectors = [
                vectors[i & ~size].shuffle(lower if i & size else upper, vectors[i | size]) for i in range(lanes)
            ]
        for j, vector in enumerate(vectors):
            (target + ((column + j) * ld_target + row)).write(vector)

    def strip(row: Value) -> None:
        loop(columns.like(0), columns, lanes, partial(square, row))

    loop(rows.like(0), rows, lanes, strip)
    rows.builder.ret_void()


_ROUTINES: dict[str, Callable[[ir.Module, str, Element], None]] = {"matmul": _matmul, "transpose": _transpose}
