"""Each way that a contraction or a window can be compiled, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import irnb
from tests.passes.checking import generic
from tests.passes.test_weights import tensor_type, with_weights

RNG = np.random.default_rng(0)
NARROW = {
    "bf16": (ml_dtypes.bfloat16, "f32", np.float32),
    "i8": (np.int8, "i32", np.int32),
    "f32": (np.float32, "f32", np.float32),
}


def matmul(a, b, element, is_constant=False):
    _, wide, dtype = NARROW[element]
    A, B, C = tensor_type(a.shape, element), tensor_type(b.shape, element), tensor_type((len(a), b.shape[1]), wide)
    argument, load = with_weights(b, element, is_constant)
    module = irnb.parse(f"""func.func @main(%a: {A}, %c: {C}{argument}) -> {C} {{ {load}
      %r = linalg.matmul ins(%a, %w : {A}, {B}) outs(%c : {C}) -> {C}
      return %r : {C} }}""")
    return irnb.compile(module)(a, np.ones((len(a), b.shape[1]), dtype), *[b] * (not is_constant))


@pytest.mark.parametrize("element", NARROW)
@pytest.mark.parametrize(
    ("m", "k", "n", "is_constant"),
    [
        (7, 5, 9, False),
        (201, 777, 81, False),
        (8, 601, 1100, False),
        (8, 150, 4112, False),
        (13, 1555, 70, True),
        (40, 8200, 57, False),
        (57, 8192, 40, True),
    ],
)
def test_products_are_exact(m, k, n, is_constant, element):
    low, high = (-128, 128) if element == "i8" else (-9, 10)
    a, b = RNG.integers(low, high, (m, k)), RNG.integers(low, high, (k, n))
    np.testing.assert_array_equal(
        matmul(a.astype(NARROW[element][0]), b.astype(NARROW[element][0]), element, is_constant), a @ b + 1
    )


@pytest.mark.parametrize("element", NARROW)
@pytest.mark.parametrize(("m", "k", "n"), [(16, 259, 67), (9, 1025, 2051)])
def test_few_rows_times_transposed_weights_are_exact(m, k, n, element):
    dtype, wide, wide_dtype = NARROW[element]
    a, b, c = RNG.integers(-9, 10, (m, k)), RNG.integers(-9, 10, (n, k)), RNG.integers(-9, 10, (m, n))
    A, B, C = tensor_type(a.shape, element), tensor_type(b.shape, element), tensor_type(c.shape, wide)
    module = irnb.parse(f"""func.func @main(%a: {A}, %b: {B}, %c: {C}) -> {C} {{
      %r = linalg.matmul_transpose_b ins(%a, %b : {A}, {B}) outs(%c : {C}) -> {C}
      return %r : {C} }}""")
    result = irnb.compile(module)(a.astype(dtype), b.astype(dtype), c.astype(wide_dtype))
    np.testing.assert_array_equal(result, a @ b.T + c)


@pytest.mark.parametrize("side", range(2))
def test_bf16_subnormals_and_infinities_count(side):
    a, b = np.zeros((16, 17)), np.zeros((17, 16))
    a[3, 16], b[16, 5] = [2.0**-130, 2.0**127][:: 1 - 2 * side]
    a[4, 15], b[15] = np.inf, 1
    expected = np.ones((16, 16))
    expected[3, 5], expected[4] = 1.125, np.inf
    np.testing.assert_array_equal(matmul(a.astype(ml_dtypes.bfloat16), b.astype(ml_dtypes.bfloat16), "bf16"), expected)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("stride", "size"), [(1, 14), (2, 37), (3, 20), (4, 70)])
@pytest.mark.parametrize(("name", "padding"), [("depthwise_conv_2d_nchw_chw", 0.0), ("pooling_nchw_max", -2.0)])
def test_windows_read_their_padding_in_place(name, padding, stride, size, dynamic):
    x, w = (RNG.integers(-9, 9, shape).astype(np.float32) for shape in ((2, 3, size, size + 1), (3, 3, 3)))
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 2), (2, 1)], constant_values=padding), (3, 3), (2, 3))[
        :, :, ::stride, ::stride
    ]
    w = w if padding == 0 else w[0]
    expected = np.einsum("nchwij,cij->nchw", windows, w) - 20 if padding == 0 else windows.max((4, 5))
    X, P, Y = (
        tensor_type((2, 3, "?", "?") if dynamic else shape)
        for shape in (x.shape, (2, 3, size + 3, size + 4), expected.shape)
    )
    module = irnb.parse(f"""func.func @main(%x: {X}, %w: {tensor_type(w.shape)}, %y: {Y}) -> {Y} {{
      %edge = arith.constant {padding} : f32
      %p = tensor.pad %x low[0, 0, 1, 2] high[0, 0, 2, 1] {{ ^bb0(%i: index, %j: index, %k: index, %l: index): tensor.yield %edge : f32 }} : {X} to {P}
      %r = linalg.{name} {{strides = dense<{stride}> : tensor<2xi64>}} ins(%p, %w : {P}, {tensor_type(w.shape)}) outs(%y : {Y}) -> {Y}
      return %r : {Y} }}""")
    assert len(irnb.graph(module).dispatches) == 1
    np.testing.assert_array_equal(irnb.compile(module)(x, w, np.full(expected.shape, -20, np.float32)), expected)


@pytest.mark.parametrize(("shape", "maps"), [((3 << 17,), "i->"), ((70, 2, 2000), "ijk->j"), ((262147,), "i->")])
@pytest.mark.parametrize(("name", "fold"), [("addf", np.sum), ("maximumf", np.max)])
def test_a_long_reduction_is_split_for_threads(shape, maps, name, fold):
    x, start = RNG.integers(-9, 0, shape).astype(np.float32), np.full(shape[1:2], -20, np.float32)
    X, Y = tensor_type(shape), tensor_type(start.shape)
    reduction = generic("%0", [f"%x: {X}"], f"%y: {Y}", maps, f"%r = arith.{name} %a, %out : f32")
    module = irnb.parse(f"func.func @main(%x: {X}, %y: {Y}) -> {Y} {{ {reduction}\nreturn %0 : {Y} }}")
    assert len(irnb.graph(module).dispatches) == 2
    np.testing.assert_array_equal(irnb.compile(module)(x, start), fold(x, tuple(range(0, x.ndim, 2)), initial=-20))


@pytest.mark.parametrize("maps", ["ik,jk->ij", "ki,kj->ij"])
def test_factors_that_lie_across_are_converted_even_if_back_to_their_own_type(maps):
    a, b = (RNG.integers(256, 512, (24, 24)).astype(np.float32) for _ in range(2))
    body = """%x = arith.truncf %a : f32 to bf16  %y = arith.truncf %b : f32 to bf16
      %u = arith.extf %x : bf16 to f32  %v = arith.extf %y : bf16 to f32
      %p = arith.mulf %u, %v : f32  %r = arith.addf %p, %out : f32"""
    T = tensor_type(a.shape)
    op = generic("%c", [f"%f: {T}", f"%g: {T}"], f"%z: {T}", maps, body)
    module = irnb.parse(f"func.func @main(%f: {T}, %g: {T}, %z: {T}) -> {T} {{ {op} return %c : {T} }}")
    expected = np.einsum(maps, *(x.astype(ml_dtypes.bfloat16).astype(np.float32) for x in (a, b)))
    np.testing.assert_array_equal(irnb.compile(module)(a, b, np.zeros_like(a)), expected)


def contraction(maps, shapes, element="f32", dynamic=""):
    """`main` adds the product of its first two arguments to its third."""
    terms = maps.replace("->", ",").split(",")
    A, B, C = (
        tensor_type(["?" if loop in dynamic else size for loop, size in zip(term, shape, strict=True)], each)
        for term, shape, each in zip(terms, shapes, (element, element, "f32"), strict=True)
    )
    widen = "" if element == "f32" else f"%u = arith.extf %a : {element} to f32  %v = arith.extf %b : {element} to f32"
    body = f"{widen} %p = arith.mulf {'%u, %v' if widen else '%a, %b'} : f32  %r = arith.addf %p, %out : f32"
    op = generic("%c", [f"%f: {A}", f"%g: {B}"], f"%z: {C}", maps, body)
    return irnb.parse(f"func.func @main(%f: {A}, %g: {B}, %z: {C}) -> {C} {{ {op} return %c : {C} }}")


def check_contraction(maps, sizes, element="f32", dynamic=""):
    shapes = [[sizes[loop] for loop in term] for term in maps.replace("->", ",").split(",")]
    a, b, c = (RNG.integers(-9, 10, shape).astype(np.float32) for shape in shapes)
    module, dtype = contraction(maps, shapes, element, dynamic), np.float32 if element == "f32" else np.float16
    result = irnb.compile(module)(a.astype(dtype), b.astype(dtype), c)
    np.testing.assert_array_equal(result, np.einsum(maps, a, b, optimize=True) + c)
    return module


@pytest.mark.parametrize("maps", ["ik,kj->ij", "ik,jk->ij", "ki,jk->ji"])
@pytest.mark.parametrize(("element", "dynamic"), [("f32", ""), ("f16", ""), ("f32", "ijk")])
@pytest.mark.parametrize(("i", "k", "j"), [(1030, 401, 477), (31, 801, 1100), (530, 9, 211)])
def test_blocks_of_any_shape_are_exact(i, k, j, element, dynamic, maps):
    check_contraction(maps, {"i": i, "j": j, "k": k}, element, dynamic)


def test_a_lone_product_needs_no_scratch():
    module = check_contraction("bik,bkj->bij", {"b": 3, "i": 70, "k": 90, "j": 101})
    assert not any(op.name == "memref.alloca" for op in irnb.compile(module).module.walk())


@pytest.mark.parametrize("maps", ["ik,kj->ij", "ki,kj->ij"])
@pytest.mark.parametrize("depth", [8192, 10007])
def test_a_deep_product_with_a_small_result_is_split_for_threads(depth, maps):
    assert len(irnb.graph(check_contraction(maps, {"i": 40, "k": depth, "j": 57})).dispatches) > 1


def test_a_product_may_be_added_to_its_own_factor():
    T, x = tensor_type((400, 400)), RNG.integers(-9, 10, (400, 400)).astype(np.float32)
    module = irnb.parse(f"""func.func @main(%x: {T}) -> {T} {{
      %y = arith.negf %x : {T}
      %r = linalg.matmul ins(%y, %y : {T}, {T}) outs(%y : {T}) -> {T}
      return %r : {T} }}""")
    np.testing.assert_array_equal(irnb.compile(module)(x), x @ x - x)
