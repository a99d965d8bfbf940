import os
import random
import signal
import subprocess
import threading

import numpy as np
import pytest

import irnb
from irnb.debug.bad_dispatch import find_bad_dispatch
from irnb.dialects.flow import dispatched_function
from irnb.external import iree as driver
from irnb.external.tools import find_tool, target_flags
from irnb.ir import SymbolTable
from tests.debug.planting import elementwise, model, scale, scalings, times
from tests.iree_runner import compiled_by_iree

pytestmark = pytest.mark.iree
X = np.linspace(-2, 3, 64, dtype=np.float32)
ENDLESS = elementwise("""%r = scf.while (%v = %a) : ($) -> $ { %go = arith.cmpf oeq, %v, %v : $ scf.condition(%go) %v : $ }
  do { ^bb0(%v: $): %n = math.sin %v : $ scf.yield %n : $ }""")


@pytest.fixture
def iree_compiles(monkeypatch):
    """Makes IREE run another program than the one that it showed, as a miscompiling back end would."""
    real = driver.Iree.run

    def swap(text):
        def run(self, *arguments):
            self.to_flow(irnb.parse(text))
            return real(self, *arguments)

        monkeypatch.setattr(driver.Iree, "run", run)

    return swap


def saved_log(text, inputs, folder, start=driver.TRACING):
    """What a user gets from IREE's own tools."""
    (folder / "m.mlir").write_text(text)
    flags = [*target_flags([]), start]
    subprocess.run([find_tool("iree-compile"), "m.mlir", *flags, "-o", "m.vmfb"], cwd=folder, check=True)
    for number, array in enumerate(inputs):
        np.save(folder / f"{number}.npy", array)
    given = [f"--input=@{number}.npy" for number in range(len(inputs))]
    with (folder / "trace.log").open("wb") as log:
        command = [find_tool("iree-run-module"), "--module=m.vmfb", "--function=main", *given]
        subprocess.run(command, cwd=folder, stdout=log, stderr=log, check=True)
    return folder / "trace.log"


def planted(name, factor, seed, *flags):
    """IREE's flow IR of a model, its inputs, the same with one wrong constant, and the name of that dispatch."""
    module, inputs = model(f"models/{name}")
    text = compiled_by_iree(str(module), "--compile-to=flow", *flags).decode()
    spoilt, table, choose = irnb.parse(text), SymbolTable(), random.Random(seed)
    kernels = dict.fromkeys(dispatched_function(op, table) for op in spoilt.walk() if op.name == "flow.dispatch")
    kernel = choose.choice([kernel for kernel in kernels if scalings(kernel)])
    scale(choose.choice(scalings(kernel)), factor)
    return irnb.parse(text), inputs, str(spoilt), kernel.sym_name


@pytest.mark.shared
def test_irees_power_of_a_negative_base():
    module, (x,) = model("reports/odd_power_negative_base", "program")
    found = find_bad_dispatch(module, x)
    assert (found.culprit.line, found.culprit.lines) == (3, [3, 7])
    assert found.mismatch.count == (x < 0).sum()
    assert np.isnan(found.mismatch.actual)
    assert found.mismatch.expected == pytest.approx(x[found.mismatch.index] ** 5)
    assert found.graph.measures["error"].values == {found.dispatch: 1}


@pytest.mark.shared
@pytest.mark.parametrize("name", ["activations", "cumsum", "dynamic_layout", "index_put", "mlp_f16", "llama"])
def test_no_alarm_on_a_model_that_iree_gets_right(name):
    module, inputs = model(f"models/{name}")
    found = find_bad_dispatch(module, *inputs)
    assert not found, found
    assert found.checks
    assert not (found.not_run or found.notes)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "factor"), [("activations", 1.0001), ("dynamic_mlp", 1.0001), ("gpt2", 1.001), ("mlp_f16", 1.03)]
)
def test_a_planted_constant_is_named(name, factor, iree_compiles):
    module, inputs, spoilt, kernel = planted(name, factor, name)
    iree_compiles(spoilt)
    found = find_bad_dispatch(module, *inputs)
    assert {check.name for check in found.culprits} == {kernel}


@pytest.mark.shared
def test_a_saved_log(tmp_path, monkeypatch):
    module, inputs, spoilt, kernel = planted("dynamic_mlp", 1.001, 0, driver.TRACING)
    source = model("models/dynamic_mlp")[0]
    log = saved_log(str(source), inputs, tmp_path)
    clean = find_bad_dispatch(source, *inputs, log=log)
    assert (bool(clean), len(clean.checks), clean.notes) == (False, 3, [])
    with pytest.raises(irnb.Error, match="the log is of other inputs"):
        find_bad_dispatch(module, inputs[0] + 1, log=log)

    text = log.read_text()
    log.write_text("".join(f"12:00:01 \x1b[32m{line}\x1b[0m\r\n" for line in text.splitlines()), "utf-16")
    assert not find_bad_dispatch(module, *inputs, log=log)
    log.write_text(text[: text.rindex("outputs ===") + 40])
    assert "The log ends in" in find_bad_dispatch(module, *inputs, log=log).notes[0]
    log.write_text(text.replace("matmul", "other"))
    with pytest.raises(irnb.Error, match="another compilation's log"):
        find_bad_dispatch(module, *inputs, log=log)
    log.write_text(text.replace(" ", "\n", 30).replace("===\nmain", "=== main").replace("\ninputs\n", " inputs "))
    with pytest.raises(irnb.Error, match="long lines were wrapped"):
        find_bad_dispatch(module, *inputs, log=log)

    log = saved_log(spoilt, inputs, tmp_path, "--compile-from=flow")
    monkeypatch.setattr(driver, "find_tool", None)  # flow IR and a log need no IREE
    assert find_bad_dispatch(module, *inputs, log=log).culprit.name == kernel


@pytest.mark.shared
def test_parameters_and_flags(shared):
    x, module = np.load(shared / "dumps/io.npz")["in0"], irnb.load(shared / "dumps/turbine.mlir")
    found = find_bad_dispatch(module, x, parameters=shared / "dumps/turbine.safetensors", flags=["--iree-opt-level=O3"])
    assert not found
    np.testing.assert_allclose(found.checks[-1].outputs[0], np.load(shared / "dumps/io.npz")["out0"], atol=1e-6)
    with pytest.raises(irnb.Error, match="no-such-flag"):
        find_bad_dispatch(module, x, random_weights=True, flags=["--no-such-flag"])


@pytest.mark.shared
def test_a_fault_before_the_dispatches_is_told_apart():
    module, inputs = model("reports/f64_scalar_broadcast", "program")
    found = find_bad_dispatch(module, *inputs)
    assert found
    assert found.culprit is None
    assert "demote-f64" in found.notes[0]
    assert not find_bad_dispatch(module, *inputs, flags=["--iree-input-demote-f64-to-f32=false"])


@pytest.mark.shared
def test_data_tiling():
    module, inputs = model("models/mlp_f16")
    found = find_bad_dispatch(module, *inputs, flags=["--iree-opt-data-tiling"])
    assert not found, found
    assert [check.reason for check in found.not_run] == []


def test_a_wrong_copy_between_dispatches(iree_compiles):
    text = times(2.0, "tensor<32xf32>").replace(
        "(%x: tensor<32xf32>) -> tensor<32xf32> {",
        "(%all: tensor<64xf32>) -> tensor<32xf32> { %n = arith.constant 32 : index %at = arith.constant 1 : index\n"
        "%x = flow.tensor.slice %all[%at for %n] : tensor<64xf32> -> tensor<32xf32>",
    )
    iree_compiles(text.replace("constant 1 :", "constant 2 :"))
    assert find_bad_dispatch(irnb.parse(text), X).culprit.status == "wrong input"


def test_a_crash_stays_in_its_process():
    body = "%i = arith.fptosi %a : $ to i64 %j = arith.index_cast %i : i64 to index %r = tensor.extract %x[%j] : tensor<64xf32>"
    found = find_bad_dispatch(
        irnb.parse(elementwise(body)), np.full(64, 1e9, np.float32), flags=["--iree-opt-level=O0"]
    )
    assert found.culprit.status == "stopped"
    assert "crashed with SIG" in found.culprit.reason


def test_a_hang_is_stopped_and_named():
    found = find_bad_dispatch(irnb.parse(ENDLESS), X, timeout=5)
    assert (found.culprit.status, found.culprit.line) == ("stopped", 2)
    assert "stopped after 5 s" in found.culprit.reason


def test_an_interrupt_ends_the_child(monkeypatch):
    children, real = [], subprocess.Popen

    def start(command, **options):
        children.append(real(command, **options))
        if "-P" in command:
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        return children[-1]

    monkeypatch.setattr(subprocess, "Popen", start)
    with pytest.raises(KeyboardInterrupt):
        find_bad_dispatch(irnb.parse(ENDLESS), X)
    assert children[-1].returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    ("options", "message"),
    [({"flags": "--x"}, "list of str"), ({"timeout": 0}, "above 0"), ({"log": __file__}, "has no traced tensors")],
)
def test_bad_options(options, message):
    with pytest.raises(irnb.Error, match=message):
        find_bad_dispatch(irnb.parse(times(2.0)), X, **options)


@pytest.mark.iree
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"entry": 3}, "entry must be a function's name"),
        ({"device": 3}, "device must be a str"),
        ({}, r"parameter 'w' \(tensor<4xf32>\) must have dtype float32"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    module = irnb.parse("""util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %w = util.global.load @w : tensor<4xf32>
      %y = arith.addf %x, %w : tensor<4xf32>
      return %y : tensor<4xf32>
    }""")
    with pytest.raises(irnb.Error, match=cause):
        irnb.find_bad_dispatch(module, parameters={"w": np.ones(4)}, **options)
