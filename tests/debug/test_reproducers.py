import os
import subprocess
import sysconfig

import numpy as np
import pytest

import irnb
from irnb.abi import Parameters
from irnb.debug.bad_dispatch import find_bad_dispatch
from irnb.debug.jitter import Jittered
from irnb.debug.reproducers import export_dispatch, standalone
from irnb.debug.subjects import Subject
from tests.debug.planting import model, times
from tests.passes.checking import as_tuple

AWKWARD = 'it\'s a $(folder); "x"'
SCALAR_AND_TIED = """func.func @main(%x: tensor<?xf32>, %into: tensor<?xf32>, %k: f32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
    ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) { ^bb0(%a: f32, %o: f32): %r = arith.mulf %a, %k : f32 linalg.yield %r : f32 } -> tensor<?xf32>
  %z = tensor.insert_slice %y into %into[1] [%n] [2] : tensor<?xf32> into tensor<?xf32>
  return %z : tensor<?xf32> }"""
INPUTS = [np.float32([1, 2, 3]), np.arange(8, dtype=np.float32), np.float32(0.3)]


def calls(module, inputs):
    """Each of irnb's dispatches, with its operands and results."""
    flow, found = irnb.lower(module, to="flow")[-1].module, []

    class Recorder(Jittered):
        def execute(self, op, operands):
            results = super().execute(op, operands)
            found.extend([(op, operands, results)] * (op.name == "flow.dispatch"))
            return results

    Subject(flow, None, Parameters()).given(inputs, {}).run(Recorder(flow))
    return found


def shell(command):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return subprocess.run(command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path})


def passes(reproducer):
    run = shell(" && ".join(reproducer.commands))
    assert "EXEC @main" in run.stdout, run.stderr
    return run.returncode == 0 and "[SUCCESS]" in run.stdout


@pytest.mark.shared
@pytest.mark.parametrize(
    "name", ["llama", "resnet", "dynamic_layout", "scatter", "index_put", "where_compare", "cumsum"]
)
def test_each_dispatch_computes_the_same_alone(name):
    for op, operands, results in calls(*model(f"models/{name}")):
        module, inputs = standalone(op, operands)
        assert "irnb." not in str(module)
        for alone, within in zip(as_tuple(irnb.interpret(irnb.parse(str(module)), *inputs)), results, strict=True):
            np.testing.assert_array_equal(alone, within, strict=True)


def test_sizes_stay_dynamic():
    op, operands, _ = calls(irnb.parse(SCALAR_AND_TIED), INPUTS)[-1]
    module, inputs = standalone(op, operands)
    longer = [np.resize(one, 2 * one.size) for one in inputs]
    assert irnb.interpret(module, *longer).shape == (16,)


def test_nothing_is_overwritten(tmp_path):
    ((op, operands, _),) = calls(irnb.parse(times(2.0)), [np.ones(64, np.float32)])
    (tmp_path / "dispatch.mlir").write_text("mine")
    with pytest.raises(irnb.Error, match="is not empty"):
        export_dispatch(op, operands, tmp_path)
    with pytest.raises(irnb.Error, match="cannot write to"):
        export_dispatch(op, operands, tmp_path / "dispatch.mlir")
    assert (tmp_path / "dispatch.mlir").read_text() == "mine"


@pytest.mark.iree
def test_scalar_and_tied_operands_of_both_compilers(tmp_path):
    module = irnb.parse(SCALAR_AND_TIED)
    op, operands, _ = calls(module, INPUTS)[-1]
    ours, theirs = export_dispatch(op, operands, tmp_path / AWKWARD), find_bad_dispatch(module, *INPUTS).checks[-1]
    for reproducer in (ours, theirs.export(tmp_path / "iree")):
        np.testing.assert_array_equal(reproducer.outputs[0], irnb.interpret(module, *INPUTS))
        assert passes(reproducer)
    ours.path.parent.rename(tmp_path / "moved")
    assert "[SUCCESS]" in shell(str(tmp_path / "moved/run.sh")).stdout


@pytest.mark.iree
@pytest.mark.shared
@pytest.mark.parametrize("name", ["mlp_bf16", "dynamic_mlp", "where_compare", "cumsum"])
def test_the_printed_commands_pass(name, tmp_path):
    for number, (op, operands, _) in enumerate(calls(*model(f"models/{name}"))[:3]):
        assert passes(export_dispatch(op, operands, tmp_path / str(number)))


@pytest.mark.iree
@pytest.mark.shared
def test_a_culprits_commands_fail(tmp_path):
    module, inputs = model("reports/odd_power_negative_base", "program")
    assert not passes(find_bad_dispatch(module, *inputs).culprit.export(tmp_path))
