"""The block routines, `matmul` and `transpose`: built once for each element type, and linked to kernels by name."""

from collections.abc import Callable
from functools import partial

from llvmlite import ir

from irnb.codegen.library.control import branch, define, loop
from irnb.codegen.library.dots import define_dot_matmul
from irnb.codegen.library.lanes import first_lanes
from irnb.codegen.library.memory import load, store
from irnb.codegen.library.panels import define_matmul
from irnb.codegen.library.system import stack_words
from irnb.codegen.library.values import (
    ELEMENTS,
    VOID,
    Element,
    Pointer,
    Value,
    call,
    constant,
    i1,
    index,
    require,
    where,
)
from irnb.ir.target import host

PREFIX = "irnb.block."


def matmul(
    c: Pointer,
    ldc: Value,
    a: Pointer,
    lda: Value,
    b: Pointer,
    ldb: Value,
    m: Value,
    n: Value,
    k: Value,
    is_new: Value | None = None,
) -> None:
    """`C[m, n] += A[m, k] @ B[k, n]`, row-major. It touches no other element.

    If `is_new`, C is taken for zeros, and `k` must be positive.
    """
    is_dot = host().dot_products.get(a.element.name) == c.element.name
    require(a.element is b.element and (a.element is c.element or is_dot), f"the operands disagree: {c}, {a} and {b}")
    _call(
        f"{'dot' if is_dot else 'matmul'}.{a.element}",
        c,
        ldc,
        a,
        lda,
        b,
        ldb,
        m,
        n,
        k,
        flag=constant(m.builder, 0, i1) if is_new is None else is_new,
    )


def transpose(
    target: Pointer, ld_target: Value, source: Pointer, ld_source: Value, rows: Value, columns: Value
) -> None:
    """`target[j, i] = source[i, j]`. It touches no other element."""
    require(target.element is source.element, f"the operands disagree: {target} and {source}")
    _call(f"transpose.i{8 * target.element.itemsize}", target, ld_target, source, ld_source, rows, columns)


def _call(routine: str, *operands: Pointer | Value, flag: Value | None = None) -> None:
    arguments = [(each if isinstance(each, Pointer) else each.as_index()).raw for each in operands]
    arguments += [] if flag is None else [flag.raw]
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

    width, room = rows.like(lanes), stack_words(rows.like(lanes * lanes * element.itemsize // 8)).view(element)

    def copy(to: Pointer, ld_to: Value, start: Pointer, ld_start: Value, height: Value, length: Value) -> None:
        mask = first_lanes(length, width)
        loop(height.like(0), height, 1, lambda i: store(to, i * ld_to, load(start, i * ld_start, width, mask), mask))

    def square(column: Value, row: Value) -> None:
        """One that the edge cuts goes by way of the stack."""
        height, length = ((size - start).intrinsic("smin", lanes) for size, start in ((rows, row), (columns, column)))
        is_whole = (height == lanes) & (length == lanes)
        first, last = source + (row * ld_source + column), target + (column * ld_target + row)
        branch(is_whole, lambda: None, partial(copy, room, width, first, ld_source, height, length))
        reader, writer = (place.where(is_whole, room) for place in (first, last))
        down, across = (where(is_whole, leading, lanes) for leading in (ld_source, ld_target))
        # Rows this short defeat the CPU's prefetcher. What follows a row of the target may be another thread's.
        further = where(row + 2 * lanes <= rows, 2 * lanes - 1, rows.like(0))
        for j, vector in enumerate(_turned([(reader + down * i).read(lanes) for i in range(lanes)])):
            (writer + across * j).write(vector)
            (reader + (down * j + (2 * lanes - 1))).prefetch()
            (writer + (across * j + further)).prefetch()
        branch(is_whole, lambda: None, partial(copy, last, ld_target, room, width, length, height))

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
    "matmul": define_matmul,
    "dot": define_dot_matmul,
    "transpose": _transpose,
}
