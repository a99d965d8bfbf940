import gzip
import random
import re

import numpy as np
import pytest

import irnb
from irnb.debug.bad_pass import find_bad_pass
from irnb.rewrite import PASSES, register_pass
from tests.debug.planting import elementwise, model, scale, scalings, times, trace_of

X = np.linspace(-2, 3, 64, dtype=np.float32)
OPAQUE = times(2.0).replace("  return", '  "other.op"() : () -> ()\n  return')


@pytest.fixture
def miscompile():
    """A pass that runs a function of the test's."""
    actions = []

    @register_pass("miscompile")
    def run(root):
        """Gets something wrong."""
        actions[-1](root)

    yield actions.append
    del PASSES["miscompile"]


def test_the_first_is_named_though_a_later_pass_undoes_it():
    found = find_bad_pass(trace_of(*map(times, [2.0, 2.0, 2.0001, 2.0, 2.0, 2.0, 2.0, 3.0])), X)
    assert (found.index, found.culprit.name) == (2, "p2")
    assert found.mismatch.expected == X[found.mismatch.index] * 2


def test_a_range_is_given_when_steps_cannot_run():
    found = find_bad_pass(trace_of(times(2.0), OPAQUE, OPAQUE, OPAQUE.replace("2.0", "3.0"), times(3.0)), X)
    assert found
    assert found.culprit is None
    assert [check.index for check in found.suspects] == [1, 3, 4]
    assert [check.index for check in found.not_run] == [1, 2, 3]
    assert "one of 3 passes, from step 1, p1, to step 4, p4" in found.headline


def test_steps_that_cannot_run_are_cleared_by_a_later_one():
    found = find_bad_pass(trace_of(times(2.0), OPAQUE, times(2.0), times(3.0)), X)
    assert found.index == 3


def test_an_answer_that_compared_nothing_says_so():
    assert "Nothing was compared" in find_bad_pass(trace_of(times(2.0), OPAQUE), X).headline


def test_a_new_fault_is_a_difference():
    failing = times(2.0).replace("  return", '  %f = arith.constant false cf.assert %f, "no"\n  return')
    found = find_bad_pass(trace_of(times(2.0), failing), X)
    assert found.index == 1
    assert "it faults" in found.details[0]


def test_arguments_that_are_written_count_and_are_left_alone():
    text = """func.func @main(%m: memref<64xf32>) { %c = arith.constant 1.0 : f32 %i = arith.constant 3 : index
      memref.store %c, %m[%i] : memref<64xf32> return }"""
    x = X.copy()
    found = find_bad_pass(trace_of(text, text.replace("constant 3", "constant 4")), x)
    assert found.mismatch.what == "%m"
    np.testing.assert_array_equal(x, X)


def test_a_narrower_signature_is_judged_in_its_own_precision():
    wide, x = times(0.1, "tensor<64xf64>"), X.astype(np.float64) / 3
    assert find_bad_pass(trace_of(wide, times(0.1), times(0.1001)), x).index == 2


def test_the_last_step_runs_the_compiled_kernels():
    found = find_bad_pass(irnb.lower(irnb.parse(times(0.3))), x=X)
    assert not found
    assert not found.not_run
    assert found.checks[-1].step.name == "numba-source"


def test_bad_input():
    with pytest.raises(irnb.Error, match="takes a Trace"):
        find_bad_pass(irnb.parse(times(2.0)), X)
    with pytest.raises(irnb.Error, match="must have shape"):
        find_bad_pass(trace_of(times(2.0)), X[:3])
    with pytest.raises(irnb.Error, match=r"(?s)other\.op.*no step of this trace can be run"):
        find_bad_pass(trace_of(OPAQUE), X)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["mlp_bf16", "mlp_f16", "cumsum", "sdpa_causal", "gpt2", "vae_decoder_f16"])
def test_no_alarm_on_irnbs_own_passes(name):
    module, inputs = model(f"models/{name}")
    found = find_bad_pass(irnb.lower(module, to="stream"), *inputs)
    assert not found
    assert not found.not_run


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("activations", 1.001),
        ("layer_norm", 1.001),
        ("dynamic_mlp", 1.001),
        ("vit", 1.01),
        ("mlp_f16", 1.1),
        ("mlp_bf16", 1.5),
    ],
)
def test_a_planted_pass_is_named(name, factor, miscompile):
    module, inputs = model(f"models/{name}")
    clean, choose = irnb.lower(module, to="stream"), random.Random(name)
    miscompile(lambda root: scale(choose.choice(scalings(root)), factor))
    for place in choose.sample(range(clean.position("canonicalize"), len(clean)), 3):
        found = find_bad_pass(clean.inserted("miscompile", after=place), *inputs)
        assert found.index == place + 1, found


def test_the_graph_selects_the_dispatch_that_the_pass_spoilt():
    text = """func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
      %z = arith.constant dense<0.0> : tensor<8x8xf32>
      %c = arith.constant dense<3.0> : tensor<8x8xf32>
      %a = linalg.matmul ins(%x, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%z : tensor<8x8xf32>) -> tensor<8x8xf32>
      %b = linalg.matmul ins(%a, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%z : tensor<8x8xf32>) -> tensor<8x8xf32>
      %s = arith.mulf %b, %c : tensor<8x8xf32>
      %d = linalg.matmul ins(%s, %x : tensor<8x8xf32>, tensor<8x8xf32>) outs(%z : tensor<8x8xf32>) -> tensor<8x8xf32>
      return %d : tensor<8x8xf32> }"""
    found = find_bad_pass(trace_of(text, text.replace("3.0", "3.1")), X.reshape(8, 8))
    first, second, third = found.graph.dispatches
    assert found.dispatch is second
    errors = found.graph.measures["error"].values
    assert (errors[first], errors[third]) == (0, pytest.approx(1 / 30, rel=1e-3))


@pytest.mark.shared
@pytest.mark.parametrize("name", ["after_all", "before_all_after_change"])
def test_a_real_log(name, shared, tmp_path):
    """The fault is planted in one dump of a function, so the next dump undoes it."""
    x, path = np.load(shared / "dumps/io.npz")["in0"], shared / f"dumps/{name}.log.gz"
    trace = irnb.load_log(path)
    clean = find_bad_pass(trace, x)
    assert not clean
    assert clean.not_run[0].step.name == "iree-stream-conversion"
    dumps = re.split(r"(?m)^(?=// -+// IR Dump)", gzip.decompress(path.read_bytes()).decode())[1:]
    places = [n for n in range(clean.not_run[0].index) if "arith.addf" in dumps[n] and "util.func" in trace[n].scope]
    place = random.Random(name).choice(places)
    dumps[place] = dumps[place].replace("arith.addf", "arith.subf", 1)
    (tmp_path / "log").write_text("".join(dumps))
    assert find_bad_pass(irnb.load_log(tmp_path / "log"), x).index == place


@pytest.mark.shared
def test_random_weights_stand_in_only_for_named_ones(shared):
    x = np.load(shared / "dumps/io.npz")["in0"]
    named = irnb.lower(irnb.load(shared / "dumps/turbine.mlir"), to="flow")
    found = find_bad_pass(named, x, random_weights=True)
    assert not found
    assert not found.not_run
    elided = times(2.0).replace("  return", "  %w = arith.constant dense_resource<__elided__> : tensor<9xf32> return")
    with pytest.raises(irnb.Error, match="would not be the same in each step"):
        find_bad_pass(trace_of(elided), X, random_weights=True)


@pytest.mark.shared
@pytest.mark.iree
@pytest.mark.parametrize("name", ["mlp_f16", "layer_norm"])
def test_no_alarm_on_irees_passes(name):
    module, inputs = model(f"models/{name}")
    found = find_bad_pass(irnb.run_tool("iree-compile", module, ["--compile-to=flow"]), *inputs)
    assert not found
    assert found.checks[-1].status != "cannot run"


@pytest.mark.parametrize(
    ("old", "new"),
    [("mulf %a, %c", "divf %a, %c"), ("subf %t, %k", "subf %k, %t"), ("3.0", "3.5"), ("7.0", "7.5")],
)
def test_what_an_earlier_step_computed_is_reused_only_for_the_same_op(old, new):
    body = "%c = arith.constant 3.0 : $ %t = arith.mulf %a, %c : $ %r = arith.subf %t, %k : $"
    text = elementwise(body, "tensor<4096xf32>").replace("  %y = ", "  %k = arith.constant 7.0 : f32 %y = ")
    found = find_bad_pass(trace_of(text, text.replace("%t", "%u"), text.replace(old, new)))
    assert found.index == 2
    assert "random" in found.notes[0]
