"""Each way that a nest walks through memory, at sizes that leave rests, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import irnb
from irnb.codegen import kernel_sources
from irnb.ir.target import host
from irnb.passes import lowered
from tests.codegen.library.harness import DTYPES
from tests.codegen.library.test_memory import before_a_guard_page
from tests.passes.checking import generic
from tests.passes.test_weights import tensor_type

RNG = np.random.default_rng(0)


def numbers(shape, element="f32"):
    values = RNG.integers(-9, 9, shape).astype(DTYPES[element])
    return before_a_guard_page(values.ravel()).reshape(shape)


def check(text, arguments, expected, uses):
    """`uses` is a word that shows the way in the source. The loops are also interpreted, which checks their bounds."""
    module = irnb.parse(text)
    loops = lowered(module)
    assert uses in "".join(kernel_sources(loops).values())
    np.testing.assert_array_equal(irnb.compile(module)(*arguments), expected)
    if sum(x.size for x in arguments) < 20_000:
        np.testing.assert_array_equal(irnb.interpret(irnb.parse(str(loops)), *arguments), expected)


def check_generic(maps, body, arguments, expected, uses, element="f32", dynamic=False):
    *inputs, output = (tensor_type(["?"] * x.ndim if dynamic else x.shape, element) for x in arguments)
    named = [f"%x{i}: {type}" for i, type in enumerate(inputs)]
    op = generic("%y", named, f"%z: {output}", maps, body)
    text = f"func.func @main({', '.join(named)}, %z: {output}) -> {output} {{ {op} return %y : {output} }}"
    check(text, arguments, expected, uses)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("element", ["i8", "f16", "f32", "f64"])
def test_a_transpose_goes_straight_to_its_place(element, dynamic):
    x, z = numbers((2, 37, 3, 45), element), numbers((2, 3, 45, 37), element)
    check_generic("ijkl->iklj", "", [x, z], x.transpose(0, 2, 3, 1), "transpose(out0", element, dynamic)


@pytest.mark.parametrize("body", ["", "%r = arith.negf %a : f32"])
def test_rows_that_are_pages_apart_are_turned_in_short_tiles(body):
    x, z = numbers((300, 1024)), numbers((1024, 300))
    check_generic("ji->ij", body, [x, z], -x.T if body else x.T, "min(300 - ")


def test_an_operand_that_lies_across_is_turned_in_scratch():
    a, b, z = numbers((301, 19)), numbers((19, 301)), numbers((19, 301))
    check_generic("ji,ij->ij", "%r = arith.subf %a, %b : f32", [a, b, z], a.T - b, "transpose(block0")


@pytest.mark.parametrize(("length", "dynamic"), [(333, False), (5001, False), (0, True), (64, True), (5001, True)])
def test_only_the_last_step_of_a_row_is_masked(length, dynamic):
    x, z = numbers((5, length)), numbers(5)
    check_generic(
        "ij->i", "%r = arith.addf %a, %out : f32", [x, z], x.sum(1) + z, f", {4 * host().lanes(4)})\n", dynamic=dynamic
    )


@pytest.mark.parametrize(("shape", "dynamic"), [((301, 1001), False), ((2999, 131), False), ((29, 131), True)])
@pytest.mark.parametrize(("combiner", "function"), [("addf", np.add), ("maximumf", np.maximum)])
def test_columns_are_reduced_in_bands(combiner, function, shape, dynamic):
    x, z = numbers(shape), numbers(shape[1])
    body = f"%r = arith.{combiner} %a, %out : f32"
    check_generic("ij->j", body, [x, z], function(function.reduce(x), z), "local(scratch", dynamic=dynamic)


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_few_rows_times_a_large_matrix(rows):
    a, b, z = numbers((rows, 613)), numbers((613, 517)), numbers((rows, 517))
    body = "%p = arith.mulf %a, %b : f32 %r = arith.addf %p, %out : f32"
    check_generic("ik,kj->ij", body, [a, b, z], a @ b + z, "stream(")


@pytest.mark.parametrize("stride", [1, 2])
def test_a_window_that_slides_past_the_end_reads_and_writes_nothing_there(stride):
    x, w = numbers((1, 4, 10 * stride + 3, 20)), numbers((3, 3, 20))
    expected = np.einsum("nhwcij,ijc->nhwc", sliding_window_view(x, (3, 3), (1, 2))[:, ::stride, ::stride], w)
    z = numbers(expected.shape)
    X, W, Z = (tensor_type(each.shape) for each in (x, w, z))
    text = f"""func.func @main(%x: {X}, %w: {W}, %z: {Z}) -> {Z} {{
      %y = linalg.depthwise_conv_2d_nhwc_hwc {{strides = dense<{stride}> : tensor<2xi64>}} ins(%x, %w : {X}, {W}) outs(%z : {Z}) -> {Z}
      return %y : {Z} }}"""
    check(text, [x, w, z], expected + z, 'cmpi("ult"')


@pytest.mark.parametrize(("channels", "rows"), [(3, 22), (5, 26)])
def test_a_window_slides_on_from_one_image_into_the_next(channels, rows):
    x, z = numbers((1, channels, rows, 32)), numbers((1, channels, rows // 2, 16))
    X, Z = tensor_type(x.shape), tensor_type(z.shape)
    text = f"""func.func @main(%x: {X}, %z: {Z}) -> {Z} {{
      %w = tensor.empty() : tensor<2x2xf32>
      %y = linalg.pooling_nchw_sum {{strides = dense<2> : tensor<2xi64>}} ins(%x, %w : {X}, tensor<2x2xf32>) outs(%z : {Z}) -> {Z}
      return %y : {Z} }}"""
    check(text, [x, z], x.reshape(1, channels, -1, 2, 16, 2).sum((3, 5)) + z, "acc2")


def test_a_strided_window_over_padding_reads_nothing_past_the_end():
    x, w, z = numbers(259), numbers(2), numbers(130)
    text = """func.func @main(%x: tensor<259xf32>, %w: tensor<2xf32>, %z: tensor<130xf32>) -> tensor<130xf32> {
      %zero = arith.constant 0.0 : f32
      %p = tensor.pad %x low[1] high[1] { ^bb0(%i: index): tensor.yield %zero : f32 } : tensor<259xf32> to tensor<261xf32>
      %y = linalg.generic {iterator_types = ["parallel", "reduction"],
          indexing_maps = [affine_map<(i, k) -> (i * 2 + k * 2)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>]}
          ins(%p, %w : tensor<261xf32>, tensor<2xf32>) outs(%z : tensor<130xf32>) {
        ^bb0(%a: f32, %b: f32, %out: f32):
          %m = arith.mulf %a, %b : f32
          %r = arith.addf %m, %out : f32
          linalg.yield %r : f32
      } -> tensor<130xf32>
      return %y : tensor<130xf32> }"""
    check(text, [x, w, z], np.correlate(np.pad(x, 1)[::2], w) + z, "load_every(")


def test_a_softmax_takes_a_few_rows_at_a_time():
    X = "tensor<64x256xf32>"
    module = irnb.parse(f"""func.func @main(%x: {X}) -> {X} {{
      %y = linalg.softmax dimension(1) ins(%x : {X}) outs(%x : {X}) -> {X}
      return %y : {X} }}""")
    (tasks,) = (op for op in lowered(module).walk() if op.name == "scf.forall")
    assert list(tasks.static_upper) == [8]


def test_threads_that_share_a_scatters_rows_keep_the_updates_in_order():
    updates, places, dest = numbers((40, 300)), RNG.integers(0, 7, (40, 1)).astype(np.int32), numbers((7, 300))
    text = """func.func @main(%u: tensor<40x300xf32>, %i: tensor<40x1xi32>, %d: tensor<?x300xf32>) -> tensor<?x300xf32> {
      %y = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
          ins(%u, %i : tensor<40x300xf32>, tensor<40x1xi32>) outs(%d : tensor<?x300xf32>) {
        ^bb0(%new: f32, %old: f32):
          %r = arith.subf %new, %old : f32
          iree_linalg_ext.yield %r : f32
      } -> tensor<?x300xf32>
      return %y : tensor<?x300xf32> }"""
    expected = dest.copy()
    for update, (place,) in zip(updates, places, strict=True):
        expected[place] = update - expected[place]
    check(text, [updates, places, dest], expected, "violated(")


@pytest.mark.parametrize(("rows", "groups"), [(1, 3), (7, 3), (7, 90)])
def test_rows_share_the_widening_of_quantised_weights(rows, groups):
    a, w, z = numbers((rows, groups, 50)), numbers((9, groups, 50), "i8"), numbers((rows, 9))
    A, W, Z = tensor_type(a.shape), tensor_type(w.shape, "i8"), tensor_type(z.shape)
    body = """%half = arith.constant 0.5 : f32 %wide = arith.sitofp %b : i8 to f32 %real = arith.mulf %wide, %half : f32
      %p = arith.mulf %a, %real : f32 %r = arith.addf %p, %out : f32"""
    op = generic("%y", [f"%x: {A}", f"%w: {W}"], f"%z: {Z}", "igk,jgk->ij", body)
    text = f"func.func @main(%x: {A}, %w: {W}, %z: {Z}) -> {Z} {{ {op} return %y : {Z} }}"
    check(text, [a, w, z], np.einsum("igk,jgk->ij", a, w / 2) + z, "acc2")
