"""The numerical rules, through the whole compiler."""

import ml_dtypes
import numpy as np
import pytest

import irnb
from tests.passes.checking import generic

f16, f32, f64 = np.float16, np.float32, np.float64
NAMES = {f16: "f16", ml_dtypes.bfloat16: "bf16", f32: "f32", f64: "f64", np.int8: "i8", np.int32: "i32", np.bool_: "i1"}


def type_of(array, dynamic=False):
    return f"tensor<{''.join('?x' if dynamic else f'{size}x' for size in array.shape)}{NAMES[array.dtype.type]}>"


def run(build, *arrays, dynamic=False):
    """`build` gives the op that defines %y from typed operands; the last array is its output."""
    operands = [f"%x{i}: {type_of(array, dynamic)}" for i, array in enumerate(arrays)]
    result = type_of(arrays[-1], dynamic)
    text = f"func.func @main({', '.join(operands)}) -> {result} {{\n{build(operands)}\nreturn %y : {result}\n}}"
    return irnb.compile(irnb.parse(text))(*arrays)


def einsum(maps, body, *arrays, **options):
    return run(lambda operands: generic("%y", operands[:-1], operands[-1], maps, body), *arrays, **options)


def named(head, *arrays, **options):
    def build(operands):
        a, b, c = (operand.partition(": ")[2] for operand in operands)
        return f"%y = {head} ins(%x0, %x1 : {a}, {b}) outs(%x2 : {c}) -> {c}"

    return run(build, *arrays, **options)


def test_f16_overflows_inside_a_fused_kernel():
    x = np.array([200, 300, -0.0, np.nan], f16)
    result = einsum("i->i", "%p = arith.mulf %a, %a : f16 %r = arith.divf %p, %a : f16", x, x)
    np.testing.assert_array_equal(result, [200, np.inf, np.nan, np.nan])


def test_elementwise_ops_are_not_contracted():
    x = np.random.default_rng(0).standard_normal(1000).astype(f32)
    np.testing.assert_array_equal(
        einsum("i,i->i", "%p = arith.mulf %a, %a : f32 %r = arith.subf %p, %b : f32", x, x * x, x), 0
    )


def test_integers_wrap():
    x = np.arange(-128, 128).astype(np.int8)
    np.testing.assert_array_equal(
        einsum("i->i", "%p = arith.muli %a, %a : i8 %r = arith.maxsi %p, %a : i8", x, x), np.maximum(x * x, x)
    )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("shape", "maps"),
    [((4_000_000,), "i->"), ((2000, 2000), "ij->"), ((4_000_000, 2), "ij->j"), ((2, 4_000_000), "ij->i")],
)
def test_four_million_terms_stay_within_a_millionth(shape, maps, dynamic):
    for x in (np.full(shape, 0.1, f32), np.random.default_rng(0).random(shape, f32)):
        exact = np.einsum(maps, x.astype(f64))
        result = einsum(maps, "%r = arith.addf %a, %out : f32", x, np.zeros(exact.shape, f32), dynamic=dynamic)
        np.testing.assert_allclose(result, exact, rtol=1e-6)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_deep_matmul_is_a_long_sum_too(dynamic):
    a, b = np.random.default_rng(0).random((2, 4_000_000), f32)
    result = named("linalg.matmul", a[None], b[:, None], np.zeros((1, 1), f32), dynamic=dynamic)
    np.testing.assert_allclose(result, a.astype(f64) @ b.astype(f64), rtol=1e-6)


@pytest.mark.parametrize("maps", ["ij->i", "ij->j"])
def test_reductions_keep_nan_and_signed_zero(maps):
    x = np.full((70, 70), -0.0, f32)
    x[3, 3] = np.nan
    for combiner in ("addf", "maximumf", "minimumf"):
        result = einsum(maps, f"%r = arith.{combiner} %a, %out : f32", x, x[0])
        assert np.isnan(result[3])
        assert np.signbit(np.delete(result, 3)).all()


def test_an_f16_sum_overflows_where_f16_does():
    assert einsum("i->", "%r = arith.addf %a, %out : f16", np.full(70_000, 1, f16), np.zeros((), f16)) == np.inf


def test_a_body_that_cannot_be_reordered_runs_in_order():
    x = np.random.default_rng(0).integers(0, 9, (40, 5)).astype(np.int32)
    body = "%ten = arith.constant 10 : i32 %p = arith.muli %out, %ten : i32 %r = arith.addi %p, %a : i32"
    np.testing.assert_array_equal(einsum("ij->i", body, x, np.zeros(40, np.int32)), x @ 10 ** np.arange(4, -1, -1))


def test_booleans():
    x = np.random.default_rng(0).random((50, 90)) < 0.01
    np.testing.assert_array_equal(einsum("ij->i", "%r = arith.ori %a, %out : i1", x, np.zeros(50, bool)), x.any(1))


def test_a_map_with_mod_and_floordiv():
    maps = "[affine_map<(i) -> ((i + 3) mod 10, i floordiv 8)>, affine_map<(i) -> (i)>]"
    op = f'%y = linalg.generic {{indexing_maps = {maps}, iterator_types = ["parallel"]}} ins(%x0 : tensor<?x?xf32>) outs(%x1 : tensor<?xf32>) {{\n^bb0(%a: f32, %out: f32):\nlinalg.yield %a : f32\n}} -> tensor<?xf32>'
    x, i = np.arange(50, dtype=f32).reshape(10, 5), np.arange(40)
    np.testing.assert_array_equal(run(lambda _: op, x, np.zeros(40, f32), dynamic=True), x[(i + 3) % 10, i // 8])
    with pytest.raises(irnb.Error, match="d0 floordiv 8 is out of bounds"):
        run(lambda _: op, x, np.zeros(41, f32), dynamic=True)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("factor", "accumulator"),
    [(f32, f32), (f64, f64), (f16, f32), (f16, f16), (ml_dtypes.bfloat16, f32), (np.int8, np.int32)],
)
@pytest.mark.parametrize(("m", "n", "k"), [(1, 70, 300), (333, 801, 200), (7, 9, 0)])
def test_matmul(m, n, k, factor, accumulator, dynamic):
    a, b, c = (np.random.default_rng(0).integers(-1, 2, shape) for shape in [(m, k), (k, n), (m, n)])
    result = named("linalg.matmul", a.astype(factor), b.astype(factor), c.astype(accumulator), dynamic=dynamic)
    np.testing.assert_array_equal(result, a.astype(f32) @ b.astype(f32) + c)


@pytest.mark.parametrize("maps", ["mk,nk->mn", "km,kn->mn", "km,nk->nm"])
def test_matmul_with_transposed_operands(maps):
    sizes = {"m": 45, "n": 130, "k": 211}
    terms = maps.replace("->", ",").split(",")
    a, b, c = (np.random.default_rng(0).integers(-3, 4, [sizes[loop] for loop in term]).astype(f32) for term in terms)
    result = einsum(maps, "%p = arith.mulf %a, %b : f32 %r = arith.addf %out, %p : f32", a, b, c)
    np.testing.assert_array_equal(result, np.einsum(maps, a, b) + c)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 3)])
@pytest.mark.parametrize("layout", ["nchw_fchw", "nhwc_hwcf"])
def test_convolution(layout, stride, dilation, dynamic):
    x, w = (np.random.default_rng(0).integers(-3, 4, shape).astype(f32) for shape in [(2, 25, 19, 23), (13, 25, 3, 3)])
    windows = np.lib.stride_tricks.sliding_window_view(x, (2 * dilation + 1,) * 2, (2, 3))
    expected = np.einsum("nchwyx,fcyx->nfhw", windows[:, :, ::stride, ::stride, ::dilation, ::dilation], w)
    if layout == "nhwc_hwcf":
        x, w, expected = x.transpose(0, 2, 3, 1), w.transpose(2, 3, 1, 0), expected.transpose(0, 2, 3, 1)
    head = f"linalg.conv_2d_{layout} {{strides = dense<{stride}> : vector<2xi64>, dilations = dense<{dilation}> : vector<2xi64>}}"
    np.testing.assert_array_equal(named(head, x, w, np.zeros_like(expected), dynamic=dynamic), expected)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [f16, f32, f64, np.int8, np.bool_])
@pytest.mark.parametrize(
    ("shape", "maps"), [((130, 275), "ij->ji"), ((3, 70, 41), "ijk->ikj"), ((40, 3, 50), "ijk->kji")]
)
def test_transposes(shape, maps, dtype, dynamic):
    x = np.random.default_rng(0).integers(0, 99, shape).astype(dtype)
    expected = np.einsum(maps, x)
    np.testing.assert_array_equal(einsum(maps, "", x, np.zeros_like(expected), dynamic=dynamic), expected)


def test_an_empty_inner_dim():
    assert einsum("i->ij", "", np.ones(3, f32), np.ones((3, 0), f32)).shape == (3, 0)
