"""The op table against PyTorch: interpreted as torch IR, lowered and then interpreted, and compiled."""

import random

import numpy as np
import pytest

import irnb
from irnb.interp import interpret
from irnb.ir import Error
from tests.aten.cases import FULL, Row, T, case_of
from tests.aten.rows import IMAGE, ROWS, X
from tests.ir_text import after, iree_opt, parsed

pytestmark = pytest.mark.torch
forms = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


@forms
@pytest.mark.parametrize("row", ROWS, ids=repr)
def test_matches_pytorch(row, dynamic):
    case = case_of(row, dynamic)
    case.check(interpret(parsed(case.text), *case.inputs))
    case.check(interpret(after(case.text, "convert-torch-to-linalg"), *case.inputs))


@forms
@pytest.mark.iree
def test_iree_accepts_every_lowering(dynamic):
    functions = (case_of(row, dynamic).text.replace("@main", f"@row{i}") for i, row in enumerate(ROWS))
    iree_opt(str(after("".join(functions), "convert-torch-to-linalg")))


@forms
@pytest.mark.parametrize("row", ROWS if FULL else random.Random(0).sample(ROWS, 100), ids=repr)
def test_compiled_matches_pytorch(row, dynamic):
    case = case_of(row, dynamic)
    case.check(irnb.compile(parsed(case.text))(*case.inputs))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (Row("stack", [], 0), "'tensors' cannot be empty"),
        (Row("max_pool2d", IMAGE, [2], [1], [2], [1], False), "padding cannot exceed half the kernel"),
        (Row("avg_pool2d", IMAGE, [2], [1], [0], False, True, 0), "divisor cannot be 0"),
        (Row("adaptive_avg_pool2d", IMAGE, [-1, 2]), "size cannot be negative"),
        (Row("conv2d.padding", IMAGE, T(1, 4, 3, 3), None, [2, 2], "same", [1, 1], 1), "no padding 'same' for strides"),
        (Row("roll", X, [1, 2], [0]), "cannot shift dims"),
        (Row("movedim.intlist", X, [0, 1], [1, 1]), "cannot move dims"),
        (Row("neg", T(2, of="i1")), "does not take elements of type i1"),
        (Row("topk", X, 6, 1, True, True), "k cannot exceed the size of dim 1"),
        (Row("fft_irfft", T(1, of="complex<f32>"), None, -1, None), "the result cannot be empty"),
        (Row("fft_fftfreq", -1, 1.0), "size cannot be negative"),
        (Row("mse_loss", X, X, 3), "no reduction number 3"),
        (Row("chunk", T(0), 1 << 40, 0), "unrolls at most 65,536 pieces"),
        (Row("diff", X, 1 << 40, 0), "unrolls at most 65,536 differences"),
        (Row("mul.left_t", [1, 2], 1 << 40), "unrolls at most 65,536 items"),
        (
            Row("convolution_backward", T(1, 3, 6), T(1, 3, 4), T(3, 3, 3), [3], [2], [2], [1], False, [0], 1, None),
            "the gradient must have the shape",
        ),
        (Row("masked_scatter", X, T(values=[True], of="i1"), T(14)), "out of bounds"),
        (Row("_grouped_mm", T(2, 3, 4), T(4, 5), T(values=[2, 6], of="si32"), None, None), "must be within dim 1"),
    ],
    ids=repr,
)
def test_what_pytorch_refuses_is_an_error(row, message):
    case = case_of(row.meaning(lambda *_: pytest.importorskip("torch").zeros(3, 5)))
    with pytest.raises(Error, match=message):
        interpret(parsed(case.text), *case.inputs)


@forms
@pytest.mark.parametrize(
    ("sizes", "kernel", "strides", "padding", "dilations", "extra", "groups"),
    [
        ([5], [4], [2], [1], [1], [0], 1),
        ([4], [2], [3], [0], [1], [2], 2),
        ([3], [131], [2], [5], [1], [1], 1),
        ([3, 4], [3, 2], [2, 1], [1, 0], [1, 2], [1, 1], 2),
        ([2, 3, 2], [3, 2, 1], [2, 3, 2], [2, 0, 0], [2, 2, 1], [1, 0, 1], 1),
    ],
    ids=str,
)
def test_an_infinite_weight_of_a_transposed_convolution_meets_only_inputs(
    sizes, kernel, strides, padding, dilations, extra, groups, dynamic, monkeypatch
):
    monkeypatch.setattr("torch.backends.mkldnn.enabled", False)  # it gives NaN in the output's padding
    weight = np.random.default_rng(0).standard_normal([4, 2, *kernel])
    weight.flat[0] = weight.flat[-1] = np.inf
    x, weight = T(2, 4, *sizes), T(values=weight, fixed=True)
    case = case_of(Row("convolution", x, weight, None, strides, padding, dilations, True, extra, groups), dynamic)
    assert not np.isnan(case.expected[0]).any()
    case.check(interpret(parsed(case.text), *case.inputs))
    case.check(irnb.compile(parsed(case.text))(*case.inputs))
