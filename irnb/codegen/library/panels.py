"""`matmul` of blocks that need no conversion. It copies B's panels where that pays, and runs the register tiles."""

from functools import partial

from llvmlite import ir

from irnb.codegen.library.control import define, loop
from irnb.codegen.library.lanes import first_lanes
from irnb.codegen.library.memory import load
from irnb.codegen.library.system import stack_words
from irnb.codegen.library.tiles import MATMUL_PARAMETERS, Product, define_tiles
from irnb.codegen.library.values import Element, Pointer, Value, where
from irnb.ir.target import NEAR_CACHE_BYTES, host

_FEWEST_ROWS_TO_COPY, _SHALLOWEST_COPY = 48, 48
_ROWS_AHEAD = 12
# If A is too large to stay in the near caches, a few of its rows at a time meet a group of panels.
_FEW_ROWS = 24


def _copy_panel(copy: Pointer, b: Pointer, ldb: Value, n: Value, k: Value) -> None:
    """A panel may not stay in the first-level cache, and the CPU fetches ahead well only if its rows lie together."""
    lanes, width = host().lanes(b.element.itemsize), host().panel(b.element.itemsize)
    masks = {column: first_lanes(n - column, n.like(lanes)) for column in range(0, width, lanes)}

    def row(depth: Value) -> None:
        source, ahead = b + depth * ldb, (depth + _ROWS_AHEAD).intrinsic("smin", k - 1) * ldb
        for column, mask in masks.items():
            (b + (ahead + column)).prefetch()
            (copy + (depth * width + column)).write(load(source, n.like(column), n.like(lanes), mask))

    loop(k.like(0), k, 1, row)


def define_matmul(module: ir.Module, symbol: str, element: Element) -> None:
    tiles = define_tiles(module, f"{symbol}.tiles", Product(element, element))
    c, ldc, a, lda, b, ldb, m, n, k, is_new = define(module, symbol, MATMUL_PARAMETERS, element)
    lanes, width, deepest = host().lanes(element.itemsize), host().panel(element.itemsize), host().block_k
    widest = host().panel_group(element.itemsize)
    copies = stack_words(k.like(deepest * widest * element.itemsize // 8)).view(element)

    def multiply(*operands: Pointer | Value) -> None:
        m.builder.call(tiles, [each.raw for each in operands])

    is_spread = k * ldb * element.itemsize > NEAR_CACHE_BYTES // 4
    pays = (ldb > width + lanes) & (k >= _SHALLOWEST_COPY) & ((m >= _FEWEST_ROWS_TO_COPY) | is_spread)
    # A lone panel that ends inside a vector is always copied, so that nothing past it is read.
    is_copied = pays | ((n < width) & ((n & (lanes - 1)) != 0))
    following = (b + k * ldb).where(ldb == width, b)  # weights that were packed at load time lie panel after panel
    # If the depth is short, what counts is that C is written row by row.
    height = where((k < _SHALLOWEST_COPY) & (n > width), _FEW_ROWS, m)

    def strip_in_place(row: Value) -> None:
        rows = (m - row).intrinsic("smin", height)
        multiply(c + row * ldc, ldc, a + row * lda, lda, b, ldb, rows, n, k, is_new, following)

    is_far = m * k * element.itemsize > NEAR_CACHE_BYTES // 4
    most_rows, most_columns = where(is_far, _FEW_ROWS, m), where(is_far, widest, n.like(width))

    def group(start: Value, depth: Value) -> None:
        end, steps = (start + most_columns).intrinsic("smin", n), (k - depth).intrinsic("smin", deepest)

        def copy(column: Value) -> None:
            _copy_panel(copies + (column - start) * steps, b + (depth * ldb + column), ldb, n - column, steps)

        def panel(row: Value, column: Value) -> None:
            sizes = (m - row).intrinsic("smin", most_rows), (n - column).intrinsic("smin", width), steps
            left, right = a + (row * lda + depth), copies + (column - start) * steps
            corner = c + (row * ldc + column)
            multiply(corner, ldc, left, lda, right, n.like(width), *sizes, is_new & (depth == 0), right)

        def strip(row: Value) -> None:
            loop(start, end, width, partial(panel, row))

        loop(start, end, width, copy)
        loop(m.like(0), m, most_rows, strip)

    def columns(start: Value) -> None:
        loop(k.like(0), k, deepest, partial(group, start))

    with m.builder.if_else(is_copied.raw) as (copied, in_place):
        with copied:
            loop(n.like(0), n, most_columns, columns)
        with in_place:
            loop(m.like(0), m, height, strip_in_place)
    m.builder.ret_void()
