import gc
import os
import subprocess
import sys
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest

import irnb
from tests.debug.inspection.programs import LOOP, NORM, halves, norm_inputs, pointwise

DOUBLED = """func.func @main(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %y = arith.addf %x, %x : tensor<4096xf32>
  return %y : tensor<4096xf32>
}"""
IN_PLACE = """func.func @main(%x: !hal.buffer_view) -> !hal.buffer_view {
  %t = hal.tensor.import %x : !hal.buffer_view -> tensor<4xf32>
  %y = arith.addf %t, %t : tensor<4xf32>
  %z = hal.tensor.alias %y : tensor<4xf32> to %x : !hal.buffer_view
  %r = hal.tensor.export %z : tensor<4xf32> -> !hal.buffer_view
  return %r : !hal.buffer_view
}"""


@pytest.fixture(scope="module")
def module():
    return irnb.parse(NORM)


def only(named):
    (array,) = named.values()
    return array


def test_a_healthy_run(module):
    run = irnb.inspect(module, *norm_inputs())
    assert run.findings == [] and "nothing found" in str(run)
    np.testing.assert_array_equal(run.results, irnb.compile(module)(*norm_inputs()))
    assert [one.name for one in run.dispatches] == [one.name for one in irnb.graph(module).dispatches]
    last = run.dispatches[-1]
    assert last.seconds > 0 and (last.outputs[0].min, last.outputs[0].max) == (run.results.min(), run.results.max())
    assert run.again(*norm_inputs(400)).first_nonfinite.line == 8


def test_a_changed_module_is_built_again_and_a_dropped_one_is_freed():
    module = pointwise("%r = arith.subf %a, %b : f16", "f16", "f16")
    assert irnb.inspect(module, halves(3), halves(1)).results == 2
    op = next(op for op in module.walk() if op.name == "arith.subf")
    op.set_operands(op.operands[::-1])
    assert irnb.inspect(module, halves(3), halves(1)).results == -2
    module = weakref.ref(module)
    gc.collect()
    assert module() is None


def test_a_dropped_run_frees_its_results_at_once(module):
    run = irnb.inspect(module, *norm_inputs(400))
    assert run.graph.tensors(run[0].node)
    results = weakref.ref(run.results)
    del run
    assert results() is None


def test_tensors_are_recomputed_and_kept_within_the_budget(module):
    x, w = norm_inputs()
    run = irnb.inspect(module, x, w)
    np.testing.assert_array_equal(run[0].operands["%x"], x)
    np.testing.assert_array_equal(only(run[-1].results), run.results)
    assert only(run[0].results) is only(run[0].results)
    run.memory_budget = 100
    run[0].results  # noqa: B018
    assert only(run[0].results) is not only(run[0].results)
    x[0, 0] += 1
    with pytest.raises(irnb.Error, match="%x has changed since this run"):
        run[0].results  # noqa: B018


def test_an_argument_that_the_ir_writes_is_written_once():
    x = np.float32([1, 2, 3, 4])
    run = irnb.inspect(irnb.parse(IN_PLACE), x)
    assert only(run[0].operands).tolist() == [1, 2, 3, 4]
    run.precision()
    assert x.tolist() == only(run[0].results).tolist() == [2, 4, 6, 8]


def test_a_mutable_global_starts_afresh_in_each_run():
    module = irnb.parse("""util.global private mutable @total = dense<1.0> : tensor<2xf32>
    func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %old = util.global.load @total : tensor<2xf32>
      %new = arith.addf %old, %x : tensor<2xf32>
      util.global.store %new, @total : tensor<2xf32>
      return %new : tensor<2xf32>
    }""")
    for _ in range(2):
        run = irnb.inspect(module, np.float32([1, 2]))
        assert run.results.tolist() == only(run[0].results).tolist() == [2, 3]


def test_errors_of_a_plain_run_are_raised():
    module = pointwise(
        "%q = arith.divsi %a, %a : i32 %f = arith.sitofp %q : i32 to f16 %r = math.tanh %f : f16", "i32", result="f16"
    )
    with pytest.raises(irnb.Error, match="division by zero") as error:
        irnb.inspect(module, np.int32([1, 0]))
    assert error.value.line == 4
    with pytest.raises(irnb.Error, match="takes 1 argument"):
        irnb.inspect(module)
    with pytest.raises(irnb.Error, match="past the 'flow' phase"):
        irnb.inspect(irnb.lower(module, to="stream")[-1].module, np.int32([1]))


def test_the_first_output_of_only_zeros():
    module = pointwise("%s = arith.mulf %a, %a : f16\n%r = arith.mulf %s, %s : f16", "f16")
    assert irnb.inspect(module, halves(1e-3, 2e-3)).first_zeros.line == 5
    assert irnb.inspect(module, halves(1e-3, 2)).first_zeros is None
    assert irnb.inspect(module, halves(0, 0)).first_zeros is None
    mask = pointwise("%one = arith.constant 1.0 : f16 %r = arith.subf %one, %a : f16", "f16")
    assert irnb.inspect(mask, halves(1, 1)).first_zeros is None


def test_a_matmul_into_an_empty_tensor():
    module = irnb.parse(NORM.replace("arith.constant dense<0.0>", "tensor.empty()"))
    assert [one.line for one in irnb.inspect(module, *norm_inputs()).uninitialized_reads] == [4, 11]


FILLED = """func.func @main(%x: tensor<2xf32>, %count: index) -> tensor<6xf32> {
  %c0 = arith.constant 0 : index %c2 = arith.constant 2 : index %empty = tensor.empty() : tensor<6xf32>
  %all = scf.for %i = %c0 to %count step %c2 iter_args(%t = %empty) -> tensor<6xf32> {
    %more = tensor.insert_slice %x into %t[%i] [2] [1] : tensor<2xf32> into tensor<6xf32>
    scf.yield %more : tensor<6xf32>
  }
  %y = math.exp %all : tensor<6xf32>
  return %RESULT : tensor<6xf32>
}"""


@pytest.mark.parametrize(("result", "line"), [("y", 7), ("all", 8)])
def test_a_tensor_that_is_only_partly_filled(result, line):
    module = irnb.parse(FILLED.replace("RESULT", result))
    assert irnb.inspect(module, np.float32([1, 2]), 6).findings == []
    assert [one.line for one in irnb.inspect(module, np.float32([1, 2]), 4).findings] == [line]


def test_break_change_and_resume(module):
    x, w = norm_inputs(400)
    run = irnb.inspect(module, x, w)
    pause = run.break_at("dispatch_0")
    assert list(pause) == ["%w", "%n"] and "%x" not in pause
    np.testing.assert_array_equal(pause.resume().results, run.results)
    pause["n"] = np.eye(8, 16, dtype=np.float16)
    pause["w"][0] *= 2
    resumed = pause.resume()
    np.testing.assert_array_equal(resumed.results, w[:8] * np.float16([2, *[1] * 7])[:, None])
    np.testing.assert_array_equal(w, norm_inputs()[1])
    np.testing.assert_array_equal(resumed[1].operands["%n"], pause["n"])
    assert resumed.findings == []
    pause["n"] = 60_000.0
    assert pause.resume().first_nonfinite.line == 11
    pause["n"][1, 2] = np.nan
    assert (pause.resume().first_nonfinite.kind, pause.resume().first_nonfinite.index) == ("edit", (1, 2))


def test_breaks_in_a_loop_add_up():
    pause = irnb.inspect(irnb.parse(LOOP), halves(1, 3), 6).break_at(2)
    assert pause["next"].tolist() == [1, 6560]
    pause["next"][1] = 2
    later = pause.resume().break_at(4)
    assert later["next"].tolist() == [1, 16]
    later["next"][0] = 5
    assert later.resume().results.tolist() == [25, 256]


def test_mistakes_at_a_break(module):
    run = irnb.inspect(module, *norm_inputs())
    for which in (2, "dispatch_", None):
        with pytest.raises(irnb.Error, match="there is no dispatch"):
            run.break_at(which)
    with pytest.raises(irnb.Error, match=r"%h is not live .* %w, %n"):
        run.break_at(0)["h"]
    with pytest.raises(irnb.Error, match=r"float16\[8, 16\], and cannot be given a float64\[8, 16\]"):
        run.break_at(0)["n"] = np.zeros((8, 16))


def test_precision_agrees_with_numpy(module):
    x, w = norm_inputs(400)
    run = irnb.inspect(module, x, w)
    precision = run.precision()
    n, y, w = only(run[0].results).astype(float), run.results.astype(float), w.astype(float)
    h = x.astype(float) @ w
    exact = h / (abs(h) + 1)

    def error(found, wanted):
        return pytest.approx(abs(found - wanted).max() / abs(wanted).max())

    assert [(one.own, one.accumulated) for one in precision] == [
        (error(n, exact), error(n, exact)),
        (error(y, n @ w), error(y, exact @ w)),
    ]
    assert precision.worst.dispatch is run[0] and precision[1].own < 0.01 < precision[1].accumulated
    assert len(ElementTree.fromstring(precision.to_svg()).findall("{*}g")) == 2
    assert {"error", "own error"} <= set(run.graph.measures)


def test_precision_with_masks_bitcasts_and_infinite_errors():
    add = pointwise("%r = arith.addf %a, %b : f16", "f16", "f16")
    assert irnb.inspect(add, halves(-40, 1, 2), halves(-65504, -np.inf, 1)).precision()[0].own == 0
    precision = irnb.inspect(add, halves(6e4, 1), halves(6e4, 1)).precision()
    assert precision[0].own == np.inf and "not finite" in precision.to_svg()
    bits = pointwise(
        "%i = arith.bitcast %a : f16 to i16 %j = arith.addi %i, %i : i16 %r = arith.bitcast %j : i16 to f16", "f16"
    )
    assert irnb.inspect(bits, halves(0.5, 1)).precision()[0].own == 0


@pytest.mark.iree
def test_an_exported_dispatch_runs_in_iree(tmp_path):

    commands = irnb.inspect(irnb.parse(LOOP), halves(1, 2, 3), 2)[1].export(tmp_path / "case").commands
    environment = os.environ | {"PATH": f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(" && ".join(commands), shell=True, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "SUCCESS" in done.stdout, done.stdout + done.stderr


def test_an_argument_whose_elements_have_changed_places_is_noticed():
    x = np.arange(4096, dtype=np.float32)
    run = irnb.inspect(irnb.parse(DOUBLED), x)
    x[...] = x[::-1].copy()
    with pytest.raises(irnb.Error, match="%x has changed since this run"):
        run[0].operands  # noqa: B018


def test_a_dispatch_that_shares_a_kernel_is_found_by_its_own_number():
    type = "tensor<8x8xf32>"
    product = f"linalg.matmul ins(%x{{}}, %x0 : {type}, {type}) outs(%zeros : {type}) -> {type}"
    body = "\n".join(f"%x{n + 1} = {product.format(n)}" for n in range(3))
    text = f"func.func @main(%x0: {type}) -> {type} {{\n%zeros = arith.constant dense<0.0> : {type}\n{body}\nreturn %x3 : {type} }}"
    run = irnb.inspect(irnb.parse(text), np.eye(8, dtype=np.float32))
    assert run[2].name == run[1].name
    assert run["dispatch_2"] is run[2] is run.break_at("dispatch_2").dispatch
    assert run[run[2].name] is run[1]
