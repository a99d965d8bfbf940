import ctypes
import mmap

import numpy as np
import pytest

from tests.codegen.library.harness import DTYPES, assert_same, run

ELEMENTS = ["i1", "i8", "f16", "f32", "index"]


def before_a_guard_page(values):
    """A copy of `values` that ends where the process's memory does."""
    end = values.nbytes + -values.nbytes % mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    copy = pages[end - values.nbytes : end].view(values.dtype)
    copy[:] = values
    return copy


@pytest.mark.parametrize(("name", "lanes"), [*((name, 16) for name in ELEMENTS), ("i8", 64), ("f64", 2), ("f32", 1)])
def test_masked_lanes_read_zero_and_touch_nothing(name, lanes):
    values = (np.arange(75) % 5).astype(DTYPES[name])
    x, out, seen = before_a_guard_page(values), before_a_guard_page(np.zeros_like(values)), np.ones(192, values.dtype)
    body = f"""
for i in range(0, 192, {lanes}):
    mask = first_lanes(args[3] - i, {lanes})
    prefetch(buffer(args, 0, {name}), i)
    v = load(buffer(args, 0, {name}), i, {lanes}, mask)
    store(buffer(args, 1, {name}), i, v, mask)
    store(buffer(args, 2, {name}), i, v)
"""
    run(body, x, out, seen, 75)
    assert_same(out, values)
    assert_same(seen, np.pad(values, (0, 192 - 75)))


@pytest.mark.parametrize(
    ("cast", "wide", "narrow"),
    [("truncf", "f32", "bf16"), ("truncf", "f32", "f16"), ("trunci", "i32", "i8"), ("trunci", "i64", "i32")],
)
def test_storing_one_narrowed_lane_leaves_its_neighbours(cast, wide, narrow):
    x, out = np.full(16, 3, DTYPES[wide]), np.full(16, 7, DTYPES[narrow])
    value = f"{cast}(load(buffer(args, 0, {wide}), 0, 8), {narrow})"
    run(f"store(buffer(args, 1, {narrow}), 0, {value}, first_lanes(1, 8))", x, out)
    assert out.tolist() == [3] + [7] * 15


@pytest.mark.parametrize("name", ELEMENTS)
def test_gather_and_scatter(name):
    x = (np.arange(40) % 7).astype(DTYPES[name])
    offsets = np.int32([3, -2, 0, 3, 9, 1, 1 << 30, -(1 << 30)])
    gathered, scattered = np.ones(16, x.dtype), np.zeros_like(x)
    body = f"""
x = buffer(args, 0, {name})
offsets = load(buffer(args, 1, i32), 0, 8)
strided = gather(x, 1, iota(8) * 3)
store(buffer(args, 2, {name}), 0, gather(x, 5, offsets, first_lanes(6, 8)))
store(buffer(args, 2, {name}), 8, strided)
scatter(buffer(args, 3, {name}), 5, offsets, strided, first_lanes(6, 8))
scatter(buffer(args, 3, {name}), 20, iota(4) * 2, x[1])
"""
    run(body, x, offsets, gathered, scattered)
    assert_same(gathered, np.concatenate([x[5 + offsets[:6]], np.zeros(2, x.dtype), x[1:25:3]]))
    expected = np.zeros_like(x)
    expected[5 + offsets[:6]] = x[1:19:3]
    expected[20:28:2] = x[1]
    assert_same(scattered, expected)


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("name", ["f32", "i32", "f16"])
def test_a_near_gather_reads_only_between_its_active_lanes(name, lanes):
    random = np.random.default_rng(0)
    x = before_a_guard_page(np.arange(1, 41).astype(DTYPES[name]))
    spreads = [1, 3, lanes - 1, lanes, lanes + 1, 40] * 8
    offsets = np.concatenate([39 - random.integers(spread, size=lanes) for spread in spreads])
    offsets[random.random(offsets.size) < 0.3], offsets[:lanes] = 1 << 40, 1 << 40
    out = np.ones(offsets.size, x.dtype)
    body = f"""
for i in range(0, {offsets.size}, {lanes}):
    offsets = load(buffer(args, 1, index), i, {lanes})
    store(buffer(args, 2, {name}), i, gather_near(buffer(args, 0, {name}), 7, offsets - 7, offsets < 40))
"""
    run(body, x, offsets, out)
    assert_same(out, np.where(offsets < 40, x[offsets % 40], 0).astype(x.dtype))


@pytest.mark.parametrize(("stride", "lanes"), [(2, 2), (2, 16), (3, 4), (3, 16), (3, 64), (4, 8)])
@pytest.mark.parametrize("name", ELEMENTS)
def test_a_short_stride_touches_only_its_own_elements(name, stride, lanes):
    count = 2 * lanes + 1
    x = before_a_guard_page((np.arange((count - 1) * stride + 1) % 5).astype(DTYPES[name]))
    out = before_a_guard_page(np.ones_like(x))
    body = f"""
x, out = buffer(args, 0, {name}), buffer(args, 1, {name})
store_every(out, {(count - lanes) * stride}, {stride}, load_every(x, {(count - lanes) * stride}, {stride}, {lanes}))
store_every(out, 0, {stride}, load_every(x, 0, {stride}, {lanes}))
mask = first_lanes(1, {lanes})
store_every(out, {x.size - 1}, {stride}, load_every(x, {x.size - 1}, {stride}, {lanes}, mask), mask)
for i in range({lanes}, {4 * lanes}, {lanes}):
    mask = first_lanes(args[2] - i, {lanes})
    store_every(out, i * {stride}, {stride}, load_every(x, i * {stride}, {stride}, {lanes}, mask), mask)
"""
    run(body, x, out, count)
    assert_same(out, np.where(np.arange(x.size) % stride, np.ones_like(x), x))


def test_scalars_and_scratch():
    out = np.zeros(4, np.float32)
    body = """
out = buffer(args, 0, f32)
tile = local(scratch, 4096, f32)
tile[-1] = scalar(args, 1, f32)
out[0] = local(scratch, 4092, f32)[0]
out[1] = extf(scalar(args, 2, f16), f32)
out[2] = uitofp(scalar(args, 3, i1), f32)
out[3] += sitofp(scalar(args, 4, i8), f32)
"""
    run(body, out, int(np.float32(2.5).view(np.uint32)), int(np.float16(-3).view(np.uint16)), 1, 255)
    assert out.tolist() == [2.5, -3, 1, -1]
