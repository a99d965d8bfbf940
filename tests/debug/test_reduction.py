import numpy as np
import pytest

import irnb
from irnb.abi import Signature, entry_point
from irnb.debug.reduction import reduce
from irnb.ir import progress
from tests.debug.planting import elementwise, model
from tests.iree_runner import compiled_by_iree

TWO_FUNCTIONS = """
func.func private @helper(%x: tensor<8x16xf32>, %c: i1) -> tensor<8x16xf32> {
  %y = scf.if %c -> tensor<8x16xf32> {
    %a = math.exp %x : tensor<8x16xf32>
    %b = math.tanh %a : tensor<8x16xf32>
    scf.yield %b : tensor<8x16xf32>
  } else { scf.yield %x : tensor<8x16xf32> }
  return %y : tensor<8x16xf32>
}
func.func @main(%x: tensor<8x16xf32>, %c: i1) -> (tensor<8x16xf32>, tensor<8x16xf32>) {
  %w = arith.constant dense<2.0> : tensor<8x16xf32>
  %a = arith.mulf %x, %w : tensor<8x16xf32>
  %b = func.call @helper(%a, %c) : (tensor<8x16xf32>, i1) -> tensor<8x16xf32>
  %d = math.sin %a : tensor<8x16xf32>
  %unused = math.cos %a : tensor<8x16xf32>
  return %b, %d : tensor<8x16xf32>, tensor<8x16xf32>
}
func.func @other() { return }"""


def has(name, seen=None):
    def predicate(module):
        irnb.parse(str(module))  # raises if it is not valid
        if seen is not None:
            seen.append(str(module))
        return any(op.name == name for op in module.walk())

    return predicate


def work(module):
    return [op.name for op in module.walk() if op.results]


@pytest.mark.parametrize("name", ["math.tanh", "math.sin", "math.cos"])
def test_only_the_op_is_left(name):
    module, seen = irnb.parse(TWO_FUNCTIONS), []
    before = str(module)
    reduced = reduce(module, has(name, seen))
    assert work(reduced) == [name]
    assert "8x16" not in str(reduced)
    assert len(seen) == len(set(seen)) < 60
    assert str(module) == before


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "form", "op", "left"),
    [
        ("llama", "torch", "torch.aten.rsqrt", ["torch.aten.rsqrt"]),
        ("bert", "linalg", "math.erf", ["tensor.empty", "linalg.generic", "math.erf"]),
        ("resnet", "linalg", "linalg.conv_2d_nchw_fchw", ["linalg.conv_2d_nchw_fchw"]),
    ],
)
def test_a_model_shrinks_to_one_op_in_few_calls(name, form, op, left):
    seen = []
    reduced = reduce(model(f"models/{name}", form)[0], has(op, seen))
    assert work(reduced) == left
    assert len(seen) < 80
    irnb.interpret(reduced, *Signature.of(entry_point(reduced)).random_arguments())


@pytest.mark.shared
@pytest.mark.iree
@pytest.mark.parametrize(("form", "op"), [("flow", "linalg.softmax"), ("torch", "torch.aten.mm")])
def test_iree_accepts_the_result(form, op):
    assert compiled_by_iree(str(reduce(model("models/mlp", form)[0], has(op))))


def test_a_predicate_with_inputs_of_its_own_keeps_the_signature():
    x = np.ones((8, 16), np.float32)

    def is_negative(module):
        results = irnb.interpret(module, x * 2, True)
        return any((result < 0).any() for result in (results if isinstance(results, tuple) else [results]))

    assert work(reduce(irnb.parse(TWO_FUNCTIONS), is_negative)) == ["arith.constant", "arith.mulf", "math.sin"]


@pytest.mark.parametrize(
    ("stop", "said"), [(KeyboardInterrupt, "was interrupted"), (ZeroDivisionError, "ZeroDivision")]
)
def test_the_best_so_far_survives(stop, said):
    seen, reports = [], []

    def predicate(module):
        if len(seen) == 6:
            raise stop
        return has("math.sin", seen)(module)

    progress.listen(reports.append)
    try:
        with pytest.warns(UserWarning, match=said):
            reduced = reduce(irnb.parse(TWO_FUNCTIONS), predicate)
    finally:
        progress.listen(None)
    assert str(reduced) == [text for text in seen if "math.sin" in text][-1] != seen[0]
    assert "ops left" in str(reports[0])
    assert reports[-1] is None


def test_bad_input():
    with pytest.raises(irnb.Error, match="does not hold for the module as given"):
        reduce(irnb.parse(TWO_FUNCTIONS), has("math.log"))
    with pytest.raises(irnb.Error, match="takes a predicate"):
        reduce(irnb.parse(TWO_FUNCTIONS), "math.sin")
    with pytest.raises(irnb.Error, match="takes a Module"):
        reduce(TWO_FUNCTIONS, has("math.sin"))


@pytest.mark.iree
def test_a_real_miscompile_shrinks_to_its_op():
    body = "%c = arith.constant 5.0 : $ %s = math.sin %a : $ %p = math.powf %s, %c : $ %r = arith.addf %p, %a : $"
    reduced = reduce(irnb.parse(elementwise(body, "tensor<?xf32>")), irnb.find_bad_dispatch)
    assert work(reduced) == ["linalg.generic", "arith.constant", "math.powf"]
