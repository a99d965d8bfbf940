"""The rule, against results that NumPy computes in other orders and precisions."""

import ml_dtypes
import numpy as np
import pytest

import irnb
from irnb.abi import Parameters
from irnb.debug.subjects import Subject
from tests.debug.planting import elementwise, times

DTYPES = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32, "f64": np.float64}


def mismatch(text, x, actual):
    return Subject(irnb.parse(text), None, Parameters()).given([x], {}).reference().compare([actual]).mismatch


def normal(size, type, seed=0):
    return np.random.default_rng(seed).standard_normal(size).astype(DTYPES[type])


def row_sums(rows, length, type):
    return f"""func.func @main(%x: tensor<{rows}x{length}x{type}>) -> tensor<{rows}x{type}> {{
      %zero = arith.constant dense<0.0> : tensor<{rows}x{type}>
      %y = linalg.reduce {{arith.addf}} ins(%x : tensor<{rows}x{length}x{type}>) outs(%zero : tensor<{rows}x{type}>) dimensions = [1]
      return %y : tensor<{rows}x{type}> }}"""


@pytest.mark.parametrize(
    ("type", "length"), [("f32", 300_000), ("f32", 7), ("f16", 3000), ("bf16", 200), ("f64", 5000)]
)
@pytest.mark.parametrize("terms", ["normal", "positive", "equal", "sorted"])
def test_a_sum_may_be_taken_one_term_after_another(type, length, terms):
    x = normal((4, length), type)
    x = {"normal": x, "positive": np.abs(x), "equal": np.full_like(x, 0.1), "sorted": np.sort(x.astype(float))}[terms]
    x = x.astype(DTYPES[type])
    assert mismatch(row_sums(4, length, type), x, np.add.accumulate(x, 1, x.dtype)[:, -1]) is None


def test_a_long_sum_may_not_drop_a_term():
    x = normal((8, 4096), "f32")
    assert mismatch(row_sums(8, 4096, "f32"), x, x[:, :-1].sum(1)).count > 4


@pytest.mark.parametrize("type", ["bf16", "f16", "f32"])
@pytest.mark.parametrize(
    ("body", "rewritten"),
    [
        ("%s = arith.mulf %a, %a : $ %c = arith.constant 1.0 : $ %r = arith.subf %s, %c : $", lambda a: a * a - 1),
        ("%c = arith.constant 100.0 : $ %s = arith.addf %a, %c : $ %r = arith.subf %s, %c : $", lambda a: a),
        ("%s = math.exp %a : $ %c = arith.constant 1.0 : $ %r = arith.subf %s, %c : $", np.expm1),
    ],
)
def test_a_cancellation_may_be_computed_more_exactly(type, body, rewritten):
    x = normal(100_000, type)
    better = rewritten(x.astype(np.float64)).astype(x.dtype)
    assert mismatch(elementwise(body, f"tensor<100000x{type}>"), x, better) is None


@pytest.mark.parametrize(("type", "off"), [("bf16", 3e-2), ("f16", 4e-3), ("f32", 1e-6), ("f64", 2e-15)])
def test_a_slightly_wrong_factor_is_caught(type, off):
    x, text = normal(64, type), times(0.3, f"tensor<64x{type}>")
    factor = float(np.array(0.3).astype(x.dtype))
    assert mismatch(text, x, (x.astype(float) / (1 / factor)).astype(x.dtype)) is None
    assert mismatch(text, x, (x.astype(float) * factor * (1 + off)).astype(x.dtype))


def test_one_wrong_element_is_named_though_it_is_small():
    x = normal(64, "f32")
    x[17] = 1e-12
    y = x * np.float32(0.3)
    y[17] *= 1.001
    found = mismatch(times(0.3), x, y)
    assert (found.index, found.count, found.actual) == ((17,), 1, y[17])


def test_special_values_must_match():
    x = np.resize(np.float32([np.nan, np.inf, -np.inf, 1]), 64)
    assert mismatch(times(2.0), x, x * 2) is None
    for place, value in enumerate([0, -np.inf, np.nan, np.inf]):
        y = x * 2
        y[place] = value
        assert mismatch(times(2.0), x, y).index == (place,)


def test_an_index_that_is_exact_in_floats_gets_no_allowance():
    text = elementwise(
        "%c = arith.constant 0.5 : $ %h = arith.mulf %a, %c : $ %s = arith.addf %h, %c : $ %r = math.floor %s : $"
    )
    x = np.arange(64, dtype=np.float32)
    y = np.floor(x / 2 + 0.5)
    y[1] -= 1
    assert mismatch(text, x, y).index == (1,)


def test_large_integers_must_be_equal():
    x = np.full(64, 2**62)
    assert mismatch(elementwise("%r = arith.ori %a, %a : $", "tensor<64xi64>"), x, x + 1).count == 64


def test_what_nothing_wrote_may_be_anything():
    text = """func.func @main(%x: tensor<2xf32>) -> tensor<3xf32> { %e = tensor.empty() : tensor<3xf32>
      %y = tensor.insert_slice %x into %e[0] [2] [1] : tensor<2xf32> into tensor<3xf32> return %y : tensor<3xf32> }"""
    assert mismatch(text, np.float32([1, 2]), np.float32([1, 2, 99])) is None
    assert mismatch(text, np.float32([1, 2]), np.float32([1, 3, 99])).index == (1,)


@pytest.mark.parametrize("kind", ["scan", "scatter"])
def test_a_scan_or_a_scatter_may_add_in_another_order(kind):
    ops = {
        "scan": "torch.aten.cumsum %x, %zero, %none : $, !torch.int, !torch.none -> $",
        "scatter": "torch.aten.scatter_add %x, %zero, %places, %x : $, !torch.int, !torch.vtensor<[64],si64>, $ -> $",
    }
    text = f"""func.func @main(%x: $) -> $ {{ %zero = torch.constant.int 0
      %none = torch.constant.none
      %places = torch.vtensor.literal(dense<0> : tensor<64xsi64>) : !torch.vtensor<[64],si64>
      %y = {ops[kind]}
      return %y : $ }}""".replace("$", "!torch.vtensor<[64],f32>")
    x = normal(64, "f32")
    x[-1] -= x.sum() + x[0] * (kind == "scatter")  # so that the last sum cancels
    wide = x.astype(np.float64)
    exact = np.cumsum(x) if kind == "scan" else np.append(wide[0] + wide.sum(), wide[1:])
    assert mismatch(text, x, exact.astype(np.float32)) is None
    assert mismatch(text, x, (exact + 1e-3).astype(np.float32)) is not None
