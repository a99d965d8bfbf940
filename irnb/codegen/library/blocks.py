"""The block routines, `matmul` and `transpose`: built once for each element type, and linked to kernels by name."""

from collections.abc import Callable
from functools import partial

from llvmlite import ir

from irnb.codegen.library.control import branch, define, loop
from irnb.codegen.library.dots import define_dot_matmul
from irnb.codegen.library.lanes import first_lanes
from irnb.codegen.library.memory import load, store
from irnb.codegen.library.tiles import Product, define_matmul
from irnb.codegen.library.values import (
    ELEMENTS,
    VOID,
    Element,
    Pointer,
    Value,
    call,
    index,
    require,
)
from irnb.ir.target import host

PREFIX = "irnb.block."


def matmul(
    c: Pointer, ldc: Value, a: Pointer, lda: Value, b: Pointer, ldb: Value, m: Value, n: Value, k: Value
) -> None:
    """`C[m, n] += A[m, k] @ B[k, n]`, row-major. Reads B and updates C up to `n` rounded up to a whole vector."""
    is_dot = host().dot_products.get(a.element.name) == c.element.name
    require(a.element is b.element and (a.element is c.element or is_dot), f"the operands disagree: {c}, {a} and {b}")
    _call(f"{'dot' if is_dot else 'matmul'}.{a.element}", c, ldc, a, lda, b, ldb, m, n, k)


def transpose(
    target: Pointer, ld_target: Value, source: Pointer, ld_source: Value, rows: Value, columns: Value
) -> None:
    """`target[j, i] = source[i, j]`. It touches no other element."""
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


def _transpose(module: ir.Module, symbol: str, element: Element) -> None:
    target, ld_target, source, ld_source, rows, columns = define(
        module, symbol, [None, index] * 2 + [index] * 2, element
    )
    lanes = host().lanes(element.itemsize)

    width = rows.like(lanes)

    def whole(column: Value, row: Value) -> None:
        vectors = [(source + ((row + i) * ld_source + column)).read(lanes) for i in range(lanes)]
        for j, vector in enumerate(_turned(vectors)):
            (target + ((column + j) * ld_target + row)).write(vector)

    def edge(column: Value, row: Value) -> None:
        """Past the end, the last row is read again. Columns are stored last to first, so the real last one wins."""
        across, down = first_lanes(columns - column, width), first_lanes(rows - row, width)
        starts = ((row + i).intrinsic("smin", rows - 1) * ld_source + column for i in range(lanes))
        vectors = _turned([load(source, start, width, across) for start in starts])
        for j in reversed(range(lanes)):
            store(target, (column + j).intrinsic("smin", columns - 1) * ld_target + row, vectors[j], down)

    def square(column: Value, row: Value) -> None:
        is_whole = (row + lanes <= rows) & (column + lanes <= columns)
        branch(is_whole, partial(whole, column, row), partial(edge, column, row))

    def strip(column: Value) -> None:
        loop(rows.like(0), rows, lanes, partial(square, column))

    loop(columns.like(0), columns, lanes, strip)
    rows.builder.ret_void()


def _turned(vectors: list[Value]) -> list[Value]:
    """Swaps the two off-diagonal quarters of every 2x2 block, then of every 4x4 block, and so on."""
    lanes = len(vectors)
    for size in (1 << level for level in range(lanes.bit_length() - 1)):
        upper = [lanes + j - size if j & size else j for j in range(lanes)]
        lower = [lanes + j if j & size else j + size for j in range(lanes)]
        vectors = [vectors[i & ~size].shuffle(lower if i & size else upper, vectors[i | size]) for i in range(lanes)]
    return vectors


_ROUTINES: dict[str, Callable[[ir.Module, str, Element], object]] = {
    "matmul": lambda module, symbol, element: define_matmul(module, symbol, Product(element, element)),
    "dot": define_dot_matmul,
    "transpose": _transpose,
}
