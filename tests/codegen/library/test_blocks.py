from itertools import product

import numpy as np
import pytest

from irnb.ir import target
from tests.codegen.library.harness import DTYPES, assert_same, run
from tests.codegen.library.test_memory import before_a_guard_page

HOST = target.host()


def matmul(name, c, a, b, n):
    body = f"matmul(buffer(args, 0, {name}), args[1], buffer(args, 2, {name}), args[3], buffer(args, 4, {name}), args[5], args[6], args[7], args[8])"
    run(body, c, c.shape[1], a, a.shape[1], b, b.shape[1], len(a), n, len(b))


@pytest.mark.parametrize("name", ["f32", "f64", "f16", "bf16", "i8", "i16", "i32", "i64"])
def test_matmul_at_every_edge(name):
    dtype, random = np.dtype(DTYPES[name]), np.random.default_rng(0)
    lanes = HOST.lanes(dtype.itemsize)
    limit = 100 if name.startswith("i") else 3  # Sums wrap in i8 and i16, and are exact in every float.
    for m in range(18):
        for n in (0, 1, *(vectors * lanes - vectors % 2 for vectors in range(1, 10))):
            k = int(random.integers(0, 9))
            width = HOST.padded(n, dtype.itemsize) + lanes
            a, b, c = (random.integers(-limit, limit, shape) for shape in ((m, k + 2), (k, width), (m + 1, width)))
            expected = c.copy()
            expected[:m] += a[:, :k] @ b
            result = c.astype(dtype)
            matmul(name, result, a.astype(dtype), b.astype(dtype), n)
            assert_same(result[:m, :n], expected[:m, :n].astype(dtype))
            assert_same(result[:, n:], c[:, n:].astype(dtype))
            assert_same(result[m], c[m].astype(dtype))


@pytest.mark.parametrize("name", ["f32", "f64", "i16"])
def test_matmul_touches_nothing_past_its_operands(name):
    dtype, random = np.dtype(DTYPES[name]), np.random.default_rng(0)
    lanes = HOST.lanes(dtype.itemsize)
    sizes = [(53, vectors * lanes, k) for vectors, k in product(range(1, 10), (48, HOST.block_k, HOST.block_k + 1))]
    sizes += product((3, 7, 53, 401), (1, lanes + 1, 26 * lanes - 1, 26 * lanes), (5, 2 * HOST.block_k - 1))
    for m, n, k in sizes:
        a, b, c = (random.integers(-9, 9, shape).astype(dtype) for shape in ((m, k), (k, n), (m, n)))
        expected, c = c + a @ b, before_a_guard_page(c.ravel()).reshape(m, n)
        matmul(name, c, *(before_a_guard_page(x.ravel()).reshape(x.shape) for x in (a, b)), n)
        assert_same(c, expected)


def test_matmul_sums_a_block_before_adding_it():
    c = np.full((1, 16), 2**24, np.float32)
    matmul("f32", c, np.ones((1, 8), np.float32), np.ones((8, 16), np.float32), 1)
    assert c[0, 0] == 2**24 + 8


def test_matmul_overflows_where_its_type_does():
    c = np.zeros((1, 32), np.float16)
    matmul("f16", c, np.float16([[60000, 60000, -60000]]), np.ones((3, 32), np.float16), 1)
    assert c[0, 0] == np.inf


@pytest.mark.parametrize("name", ["i8", "f16", "f32", "f64"])
def test_transpose(name):
    source = np.random.default_rng(0).integers(-99, 99, (48, 80)).astype(DTYPES[name])
    for rows, columns in ((0, 5), (1, 1), (16, 32), (37, 70)):
        result = np.zeros((80, 64), source.dtype)
        run(
            f"transpose(buffer(args, 0, {name}), 64, buffer(args, 1, {name}), 80, args[2], args[3])",
            result,
            source,
            rows,
            columns,
        )
        assert_same(result[:columns, :rows], source[:rows, :columns].T)
        assert not result[:, rows:].any()
        assert not result[columns:].any()


def test_a_transpose_of_complex_numbers_needs_only_the_alignment_of_their_parts():
    source, result = (np.arange(2 * 99 + 1.0)[1:].view(np.complex128) for _ in range(2))
    run("transpose(buffer(args, 0, complex128), 9, buffer(args, 1, complex128), 11, 9, 11)", result, source)
    np.testing.assert_array_equal(result.reshape(11, 9), source.reshape(9, 11).T)


@pytest.mark.parametrize("itemsize", [1, 2, 4, 8])
def test_a_block_of_each_operand_fits_in_scratch(itemsize):
    wide, deep = HOST.padded(HOST.block_n, itemsize), HOST.padded(HOST.block_k, itemsize)
    assert wide >= HOST.block_n
    assert wide * itemsize % HOST.vector_bytes == 0
    assert ((HOST.block_m + HOST.block_k) * wide + HOST.block_m * deep) * itemsize <= target.SCRATCH_BYTES
