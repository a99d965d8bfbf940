"""Weights that are packed or transformed beforehand give what NumPy does."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import irnb
from irnb.codegen import kernel_source
from irnb.passes.loops.winograd import Convolution
from tests.passes.checking import generic

RNG = np.random.default_rng(0)


def tensor_type(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def with_weights(weights, element, is_constant):
    """A function's extra argument, or else the op that defines %w."""
    type = tensor_type(weights.shape, element)
    return (
        ("", f'%w = arith.constant dense<"0x{weights.tobytes().hex()}"> : {type}')
        if is_constant
        else (f", %w: {type}", "")
    )


def fired(module, name):
    return sum(irnb.lower(module, to="dispatch-creation")[name].rules.values())


def convolution(x, w, layout, pad=1, dynamic=False, is_constant=True):
    """The module, and a function that runs it. Arrays are NCHW and FCHW on the outside."""
    element = {2: "f16", 4: "f32"}[x.itemsize]
    order, turn = ([0, 1, 2, 3],) * 2 if layout == "nchw_fchw" else ([0, 2, 3, 1], [2, 3, 1, 0])
    w, pads = np.ascontiguousarray(w.transpose(turn)), [[0, 0, pad, pad][dim] for dim in order]
    shape = [x.shape[dim] for dim in order]
    padded = [size + 2 * extra for size, extra in zip(shape, pads, strict=True)]
    result = [[len(x), w.shape[turn.index(0)], *(size + 2 * pad - 2 for size in x.shape[2:])][dim] for dim in order]
    hidden = [dim for dim in range(4) if dynamic and order[dim] != 1]
    X, P, Y = (
        tensor_type(["?" if dim in hidden else size for dim, size in enumerate(each)], type)
        for each, type in ((shape, element), (padded, element), (result, "f32"))
    )
    argument, load = with_weights(w, element, is_constant)
    module = irnb.parse(f"""
    func.func @main(%x: {X}, %y: {Y}{argument}) -> {Y} {{
      {load}
      %zero = arith.constant 0.0 : f32 %edge = arith.constant 0.0 : {element}
      %p = tensor.pad %x low{pads} high{pads} {{ ^bb0(%i: index, %j: index, %k: index, %l: index): tensor.yield %edge : {element} }} : {X} to {P}
      %start = linalg.fill ins(%zero : f32) outs(%y : {Y}) -> {Y}
      %c = linalg.conv_2d_{layout} ins(%p, %w : {P}, {tensor_type(w.shape, element)}) outs(%start : {Y}) -> {Y}
      %r = arith.addf %c, %y : {Y}
      return %r : {Y}
    }}""")
    program = irnb.compile(module)
    return module, lambda x: program(
        x.transpose(order), np.zeros(result, np.float32), *[w] * (not is_constant)
    ).transpose(np.argsort(order))


def convolved(x, w, pad=1):
    windows = sliding_window_view(
        np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad, pad), (pad, pad)]), (3, 3), (2, 3)
    )
    with np.errstate(invalid="ignore"):
        return np.einsum("nchwij,fcij->nfhw", windows, w.astype(np.float64), optimize=True)


@pytest.mark.parametrize("layout", ["nchw_fchw", "nhwc_hwcf"])
@pytest.mark.parametrize(
    ("shape", "features", "options"),
    [
        ((1, 64, 14, 14), 130, {}),
        ((2, 35, 29, 13), 47, {}),
        ((1, 200, 9, 210), 33, {"pad": 0}),
        ((1, 32, 21, 18), 64, {"pad": 3}),
        ((1, 16, 47, 50), 17, {}),
        ((37, 40, 4, 7), 33, {}),
        ((11, 32, 17, 18), 20, {"is_constant": False}),
        ((3, 24, 5, 7), 300, {"dynamic": True}),
        ((1, 20, 37, 70), 90, {"dynamic": True, "pad": 0}),
        ((2, 40, 30, 37), 70, {"dynamic": True}),
        ((1, 33, 50, 49), 32, {"is_constant": False}),
    ],
)
def test_winograd_stays_within_its_bound(shape, features, options, layout):
    dtype = np.float16 if features == 47 else np.float32
    x, w = (RNG.standard_normal(each).astype(dtype) for each in (shape, (features, shape[1], 3, 3)))
    module, run = convolution(x + 1, w, layout, **options)
    expected = convolved(x + 1, w, options.get("pad", 1))
    assert fired(module, "irnb-use-winograd") == 1
    np.testing.assert_allclose(run(x + 1), expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("layout", ["nchw_fchw", "nhwc_hwcf"])
def test_winograd_puts_non_finite_values_where_the_direct_method_does(layout):
    x, w = (RNG.standard_normal(each, np.float32) for each in ((1, 32, 70, 30), (40, 32, 3, 3)))
    _, run = convolution(x, w / 100, layout)
    x[0, 3, 5, 7], x[0, 31, 69, 29], x[0, 0, 40, 0], x[0, 1, 20, 20] = np.nan, np.inf, -np.inf, 3e38
    result, expected = run(x), convolved(x, w / 100)
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


def test_convolutions_that_differ_in_what_follows_share_their_stage():
    x, w = (RNG.standard_normal(each, np.float32) for each in ((1, 64, 14, 14), (64, 64, 3, 3)))
    text = str(convolution(x, w, "nchw_fchw")[0])
    programs = [irnb.compile(irnb.parse(each)) for each in (text, text.replace("arith.addf", "arith.subf"))]
    kernels = ([op for op in each.module.walk() if op.name == "scf.execute_region"] for each in programs)
    first, second = (kernel_source(stage.parent.parent) for (stage,) in kernels)
    assert first.text != second.text
    assert "matmul(" in first.stage == second.stage
    np.testing.assert_allclose(programs[1](x, x), convolved(x, w) - x, atol=1e-3)


@pytest.mark.parametrize("is_sliced", [False, True])
def test_winograd_ignores_pixels_that_the_convolution_does_not_read(is_sliced):
    x, w = (RNG.standard_normal(each, np.float32) for each in ((1, 64, 30, 30), (64, 64, 3, 3)))
    X, P, S, Y = (tensor_type([1, 64, size, size]) for size in (30, 31, 24, 22))
    x[:, :, 24:] = x[:, :, :, 24:] = 1e12
    image = f"%s, %w : {S}" if is_sliced else f"%p, %w : {P}"
    module = irnb.parse(f"""func.func @main(%x: {X}, %y: {Y}) -> {Y} {{
      {with_weights(w, "f32", True)[1]}
      %zero = arith.constant 0.0 : f32
      %p = tensor.pad %x low[0, 0, 0, 0] high[0, 0, 1, 1] {{
      ^bb0(%i: index, %j: index, %k: index, %l: index): tensor.yield %zero : f32 }} : {X} to {P}
      %s = tensor.extract_slice %p[0, 0, 0, 0][1, 64, 24, 24][1, 1, 1, 1] : {P} to {S}
      %start = linalg.fill ins(%zero : f32) outs(%y : {Y}) -> {Y}
      %r = linalg.conv_2d_nchw_fchw ins({image}, {tensor_type(w.shape)}) outs(%start : {Y}) -> {Y}
      return %r : {Y}
    }}""")
    expected = convolved(x[:, :, :24, :24], w, 0)
    assert fired(module, "irnb-use-winograd") == 1
    result = irnb.compile(module)(x, np.zeros(expected.shape, np.float32))
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("maps", "sizes", "element"),
    [
        ("mk,nk->mn", {"m": 33, "k": 401, "n": 130}, "f32"),
        ("mk,kn->mn", {"m": "?", "k": 20, "n": 9}, "f64"),
        ("km,hnk->mhn", {"m": 17, "k": 50, "h": 36, "n": 24}, "f32"),
        ("bmk,bnk->bmn", {"b": 3, "m": 7, "k": 200, "n": 70}, "i32"),
        ("mjk,knj->mn", {"m": 400, "j": 3, "k": 250, "n": 1000}, "f32"),
        ("kmj,nk->nmj", {"m": 3, "j": 7, "k": 130, "n": 90}, "f32"),
    ],
)
def test_weights_in_panels(maps, sizes, element):
    terms, dtype = maps.replace("->", ",").split(","), np.dtype(element[0] + str(int(element[1:]) // 8))
    x, w, y = (RNG.integers(-3, 4, [{"?": 50}.get(sizes[d], sizes[d]) for d in term]).astype(dtype) for term in terms)
    X, W, Y = (tensor_type([sizes[d] for d in term], element) for term in terms)
    _, load = with_weights(w, element, True)
    body = f"%p = arith.mul{element[0]} %a, %b : {element}\n%r = arith.add{element[0]} %out, %p : {element}"
    product = generic("%c", [f"%x: {X}", f"%w: {W}"], f"%y: {Y}", maps, body)
    module = irnb.parse(f"func.func @main(%x: {X}, %y: {Y}) -> {Y} {{ {load}\n{product}\nreturn %c : {Y} }}")
    assert fired(module, "irnb-pack-weights") == 1
    saved = irnb.parse(irnb.lower(module, to="flow")[-1].text)
    assert "matmul(" in irnb.lower(saved)[-1].text
    for each in (module, saved):
        np.testing.assert_array_equal(irnb.compile(each)(x, y), y + np.einsum(maps, x, w, optimize=True))


def test_parameters_are_not_copied_to_be_packed():
    module = irnb.parse("""util.global private @w = #flow.parameter.named<"s"::"w"> : tensor<64x64xf32>
    func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
      %w = util.global.load @w : tensor<64x64xf32>
      %y = linalg.matmul ins(%x, %w : tensor<64x64xf32>, tensor<64x64xf32>) outs(%x : tensor<64x64xf32>) -> tensor<64x64xf32>
      return %y : tensor<64x64xf32>
    }""")
    assert not irnb.lower(module, to="dispatch-creation")["irnb-pack-weights"].changed


def test_alike_weights_are_packed_by_one_function_and_keep_their_own_values():
    x, weights = RNG.standard_normal((64, 96), np.float32), RNG.standard_normal((3, 96, 96), np.float32) / 10
    X, W = tensor_type(x.shape), tensor_type((96, 96))
    layers = "\n".join(
        f"""%w{i} = arith.constant dense<"0x{w.tobytes().hex()}"> : {W}
        %x{i + 1} = linalg.matmul ins(%x{i}, %w{i} : {X}, {W}) outs(%x0 : {X}) -> {X}"""
        for i, w in enumerate(weights)
    )
    module, expected = irnb.parse(f"func.func @main(%x0: {X}) -> {X} {{ {layers} return %x3 : {X} }}"), x
    text = irnb.lower(module, to="dispatch-creation")["irnb-pack-weights"].text
    assert (text.count("func.func private @__pack"), text.count("call @__pack_0(")) == (1, 3)
    for w in weights:
        expected = x + expected @ w
    np.testing.assert_allclose(irnb.compile(module)(x), expected, atol=1e-4)


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_stage_is_lowered_once_for_whatever_follows_it_in_its_own_layout(monkeypatch, is_turned):
    x, w = (RNG.standard_normal(each, np.float32) for each in ((2, 48, 38, 38), (48, 48, 3, 3)))
    text, T = str(convolution(x, w, "nchw_fchw")[0]), tensor_type(x.shape)
    turn = f"%t = linalg.transpose ins(%r : {T}) outs(%y : {T}) permutation = [0, 1, 3, 2]\nreturn %t"
    compute, calls = Convolution._compute, []
    monkeypatch.setattr(Convolution, "_compute", lambda *arguments: calls.append(compute(*arguments)))
    edited = text.replace("arith.addf", "arith.subf").replace("return %r", turn if is_turned else "return %r")
    expected = convolved(x, w) - x
    result = irnb.compile(irnb.parse(edited))(x, x)
    np.testing.assert_allclose(result, expected.swapaxes(2, 3) if is_turned else expected, atol=1e-3)
    assert is_turned or not calls
