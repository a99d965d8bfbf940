"""`matmul` of bf16 or i8 blocks on x86's dot products, which take two or four steps of the depth at once.

Both operands are first copied as words that each hold that many steps, with zeros past the end.
"""

from functools import partial

from llvmlite import ir

from irnb.codegen.library.control import define, loop
from irnb.codegen.library.lanes import first_lanes
from irnb.codegen.library.memory import load
from irnb.codegen.library.system import stack_words
from irnb.codegen.library.tiles import MATMUL_PARAMETERS, Product, define_tiles
from irnb.codegen.library.values import (
    INTEGERS,
    Element,
    Pointer,
    Value,
    bf16,
    call,
    constant,
    f32,
    i16,
    i32,
    llvm_type,
    multiply_add,
)
from irnb.ir.target import host

_ROWS, _WORDS, _LANES, _PANEL = 192, 192, host().lanes(4), host().panel(4)
_LEADING = _WORDS + 16
# The instruction takes subnormals for 0. Products of numbers from 2**-56 up, and sums of those, are never subnormal.
_LEAST_SAFE_BITS = (127 - 56) << 7


def _instruction(name: str, total: Value, a: Value, b: Value) -> Value:
    return total.derive(call(total.builder, f"llvm.x86.{name}.{32 * _LANES}", total.raw.type, total.raw, a.raw, b.raw))


def _pairs_exactly(total: Value, a: Value, b: Value) -> Value:
    total = multiply_add((a << 16).view(f32), (b << 16).view(f32), total)
    return multiply_add((a & -(1 << 16)).view(f32), (b & -(1 << 16)).view(f32), total)


def _pairs_of_halves(total: Value, a: Value, b: Value) -> Value:
    name, halves = "avx512.pmaddw.d.512" if _LANES == 16 else "avx2.pmadd.wd", llvm_type(i16, 2 * _LANES)
    factors = (total.builder.bitcast(each.raw, halves) for each in (a, b))
    return total + total.derive(call(total.builder, f"llvm.x86.{name}", total.raw.type, *factors))


_PAIRS = Product(i32, f32, partial(_instruction, "avx512bf16.dpbf16ps"))
_QUADS = Product(i32, i32, partial(_instruction, "avx512.vpdpbusd"))  # its left factors are unsigned
_HALVES = Product(i32, i32, _pairs_of_halves)  # bytes are widened to 16 bits as they are copied


def _as_words(x: Value) -> Value:
    x = x.resize(INTEGERS[32 * _LANES // x.lanes])
    return Value(x.builder, x.builder.bitcast(x.raw, ir.VectorType(ir.IntType(32), _LANES)), i32, _LANES)


def _note(least: Value, x: Value) -> Value:
    """Keeps the least magnitude other than 0 among bf16 bits, less one."""
    return least.intrinsic("umin", (x & 0x7FFF) - 1) if least.element.bits == 16 else least


def _copy_left(words: Pointer, a: Pointer, lda: Value, m: Value, k: Value, least: Value) -> Value:
    """For quads, it adds 128 to each element."""
    group = least.lanes // _LANES

    def row(i: Value, least: Value) -> list[Value]:
        def vector(j: Value, least: Value) -> list[Value]:
            x = load(a, i * lda + j, j.like(least.lanes), first_lanes(k - j, j.like(least.lanes)))
            (words + (i * _LEADING + j.binary("udiv", group))).write(_as_words(x if group == 2 else x ^ -128))
            return [_note(least, x)]

        return loop(k.like(0), k, least.lanes, vector, least)[1:]

    return loop(m.like(0), m, 1, row, least)[1]


def _copy_right(words: Pointer, b: Pointer, ldb: Value, n: Value, k: Value, least: Value) -> list[Value]:
    """Also gives, for quads, 128 times the sum of each column, in vectors."""
    group, width = least.lanes // _LANES, min(least.lanes, _PANEL)
    masks = [first_lanes(n - start, n.like(width)) for start in range(0, _PANEL, width)]
    offset = constant(n.builder, -0x7F7F7F80, i32, _LANES)  # 0x80 in each byte

    def step(i: Value, least: Value, *excess: Value) -> list[Value]:
        vectors: list[Value] = []
        for start, mask in zip(range(0, _PANEL, width), masks, strict=True):
            rows = [load(b, (i + r) * ldb + start, n.like(width), mask & (i + r < k)) for r in range(group)]
            for x in rows:
                least = _note(least, x)
            while len(rows) > 1:
                half, lanes = len(rows) // 2, rows[0].lanes
                order = [lane // 2 + lanes * (lane % 2) for lane in range(2 * lanes)]
                rows = [x.shuffle(order, y) for x, y in zip(rows[:half], rows[half:], strict=True)]
            starts = range(0, rows[0].lanes, least.lanes)
            vectors += [_as_words(rows[0].shuffle(range(first, first + least.lanes))) for first in starts]
        for j, vector in enumerate(vectors):
            (words + (i * (_PANEL // group) + j * _LANES)).write(vector)
        return [least, *(_QUADS.step(total, offset, x) for total, x in zip(excess, vectors, strict=False))]

    return loop(k.like(0), k, group, step, least, *[offset.like(0)] * (_PANEL // _LANES if group == 4 else 0))[1:]


def define_dot_matmul(module: ir.Module, symbol: str, element: Element) -> None:
    has_quads = host().has("avx512vnni" if _LANES == 16 else "avxvnni")
    product = _PAIRS if element is bf16 else _QUADS if has_quads else _HALVES
    group, bits = 4 if product is _QUADS else 2, INTEGERS[element.bits]
    quick = exact = define_tiles(module, f"{symbol}.words", product, has_starts=True)
    if product is _PAIRS:
        exact = define_tiles(module, f"{symbol}.exact", product._replace(step=_pairs_exactly), True, 2)
    c, ldc, a, lda, b, ldb, m, n, k, is_new = define(module, symbol, MATMUL_PARAMETERS, bits)
    builder, c = m.builder, c.view(product.total)
    counts = _ROWS * _LEADING, _WORDS * _PANEL, _PANEL
    left, right, starts = (stack_words(m.like(count // 2)).view(i32) for count in counts)
    nothing = constant(builder, -1, bits, group * _LANES)

    def block(depth: Value, row: Value) -> None:
        steps, height = (k - depth).intrinsic("smin", group * _WORDS), (m - row).intrinsic("smin", _ROWS)
        least_left = _copy_left(left, a + (row * lda + depth), lda, height, steps, nothing)

        def panel(column: Value) -> None:
            width, corner = (n - column).intrinsic("smin", _PANEL), c + (row * ldc + column)
            least, *excess = _copy_right(right, b + (depth * ldb + column), ldb, width, steps, least_left)
            sizes = height, width, (steps + (group - 1)).binary("udiv", group)
            following = builder.select((ldb == _PANEL).raw, (b + (depth + steps) * ldb).raw, right.raw)
            for j in range(_PANEL // _LANES):
                (starts + j * _LANES).write(-excess[j] if excess else constant(builder, 0, i32, _LANES))
            matrices = corner, ldc, left, m.like(_LEADING), right, m.like(_PANEL)
            arguments = [*(x.raw for x in (*matrices, *sizes, is_new & (depth == 0))), following, starts.raw]
            is_tiny = least.compare("<", _LEAST_SAFE_BITS - 1, unsigned=True).any().raw if exact is not quick else None
            builder.call(builder.select(is_tiny, exact, quick) if is_tiny else quick, arguments)

        loop(n.like(0), n, _PANEL, panel)

    loop(k.like(0), k, group * _WORDS, lambda depth: loop(m.like(0), m, _ROWS, partial(block, depth)) and None)
    builder.ret_void()
