import gc
import weakref

import numpy as np
import pytest

import irnb
from irnb.ir import sharing
from irnb.runtime.host import Host
from irnb.runtime.profile import kernel_times

X = np.random.default_rng(0).standard_normal((16, 96), np.float32)


def weights(seed):
    return np.random.default_rng(seed).standard_normal((96, 128), np.float32)


def layer(w, epilogue="math.absf", on_weights="arith.negf"):
    return f"""func.func @main(%x: tensor<16x96xf32>) -> tensor<16x128xf32> {{
      %w = arith.constant dense<"0x{w.tobytes().hex()}"> : tensor<96x128xf32>
      %v = {on_weights} %w : tensor<96x128xf32>
      %zero = arith.constant dense<0.0> : tensor<16x128xf32>
      %y = linalg.matmul ins(%x, %v : tensor<16x96xf32>, tensor<96x128xf32>) outs(%zero : tensor<16x128xf32>) -> tensor<16x128xf32>
      %z = {epilogue} %y : tensor<16x128xf32>
      return %z : tensor<16x128xf32>
    }}"""


def plain_layer(w, epilogue="math.absf"):
    return layer(w, epilogue).replace("%x, %v", "%x, %w")


@pytest.fixture
def launches(monkeypatch):
    calls, launch = [], Host.launch
    monkeypatch.setattr(Host, "launch", lambda *arguments: calls.append(None) or launch(*arguments))
    return calls


def test_an_edit_does_not_pack_weights_again(launches):
    irnb.compile(irnb.parse(plain_layer(w := weights(1))))
    gc.collect()
    assert len(launches) == 1
    edited = irnb.compile(irnb.parse(plain_layer(w, "arith.negf")))
    assert len(launches) == 1
    np.testing.assert_allclose(edited(X), -(X @ w), atol=1e-4)


def test_other_weights_and_other_work_on_them_are_not_shared():
    w, other = weights(2), weights(2)
    other[-1, -1] += 100
    cases = [(w, "arith.negf", -w), (other, "arith.negf", -other), (w, "math.absf", abs(w))]
    programs = [irnb.compile(irnb.parse(layer(given, on_weights=op))) for given, op, _ in cases]
    for program, (*_, used) in zip(programs, cases, strict=True):
        np.testing.assert_allclose(program(X), abs(X @ used), atol=1e-4)


def test_a_parameter_that_was_changed_in_place_is_read_again():
    text = """util.global private @w = #flow.parameter.named<"w"> : tensor<96x128xf32>
    func.func @main(%x: tensor<96x128xf32>) -> tensor<96x128xf32> {
      %w = util.global.load @w : tensor<96x128xf32>
      %v = math.absf %w : tensor<96x128xf32>
      %y = arith.addf %x, %v : tensor<96x128xf32>
      return %y : tensor<96x128xf32>
    }"""
    w, x = weights(3), weights(4)
    for _ in range(2):
        np.testing.assert_array_equal(irnb.compile(irnb.parse(text), {"w": w})(x), x + abs(w))
        w += 1


@pytest.mark.parametrize("spell", [plain_layer, layer])
def test_a_program_holds_only_the_packed_form(spell, tmp_path):
    (path := tmp_path / "layer.mlir").write_text(spell(w := weights(5)))
    module = irnb.load(path)
    plain = weakref.ref(module.op.body.first.body.first.value.array.base)
    program = irnb.compile(module)
    del module
    gc.collect()
    assert plain() is None
    assert sum(array.nbytes for array in sharing._kept) == w.nbytes
    np.testing.assert_allclose(program(X), abs(X @ w), atol=1e-4)


def test_only_the_last_weights_outlive_their_program(monkeypatch):
    irnb.compile(irnb.parse(plain_layer(weights(6))))
    (first,) = map(weakref.ref, sharing._kept)
    irnb.compile(irnb.parse(plain_layer(weights(7))))
    gc.collect()
    assert first() is None
    monkeypatch.setattr(sharing, "_MOST_KEPT_BYTES", 1000)
    (second,) = sharing._kept
    irnb.compile(irnb.parse(plain_layer(weights(8))))
    assert all(array is second for array in sharing._kept)


def test_a_loaded_module_can_be_loaded_again():
    module = irnb.parse(layer(weights(9)))
    _, times = kernel_times(module, [X], compiled=irnb.compile(module))
    assert len(times) == 1
    assert times[0][1] > 0
