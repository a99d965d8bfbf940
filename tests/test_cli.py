import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import irnb
from irnb.cli import main
from tests.conftest import SHARED

TEXT = """func.func @main(%x: tensor<2x?xf32>, %n: i32) -> (tensor<2x?xf32>, i32) {
  %a = arith.addf %x, %x : tensor<2x?xf32>
  %b = arith.addf %x, %x : tensor<2x?xf32>
  %y = arith.mulf %a, %b : tensor<2x?xf32>
  return %y, %n : tensor<2x?xf32>, i32
}
func.func @same(%x: tensor<2xbf16>) -> tensor<2xbf16> { return %x : tensor<2xbf16> }
"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("m.mlir").write_text(TEXT)
    return lambda *words: (main(words), *capsys.readouterr())


@pytest.mark.parametrize(
    "flags", [["--pass-pipeline=builtin.module(func.func(cse))"], ["--cse", "-canonicalize=top-down=false"]]
)
def test_opt_runs_passes(cli, flags):
    status, out, _ = cli("opt", "m.mlir", *flags)
    assert (status, out.count("arith.addf")) == (0, 1)


def test_opt_reads_standard_input_and_its_dumps_are_a_log(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-16"))))
    _, out, err = cli("opt", "--to=flow", "--mlir-print-ir-after-all", "-o", "flow.mlir")
    Path("all.log").write_text(err)
    assert out == "" and "flow.dispatch" in Path("flow.mlir").read_text()
    assert [step.name for step in irnb.load_log("all.log")] == [
        step.name for step in irnb.lower(irnb.parse(TEXT), to="flow")
    ][1:]
    assert cli("view", "all.log")[:2] == (0, "all.log.html\n")


def test_run_prints_and_writes_results(cli):
    assert cli("run", "m.mlir", "--input=2x2xf32=[1 2][3, 4.5]", "--input=-7")[:2] == (
        0,
        "EXEC @main\nresult[0]: 2x2xf32=[4 16][36 81]\nresult[1]: i32=-7\n",
    )
    assert (
        cli("run", "--module=m.mlir", "--input=2x3xf32=1", "--input=i32=5", "--output=@y.npy", "--output=+y.npy")[0]
        == 0
    )
    assert cli("run", "m.mlir", "--input=*y.npy", "--output=-", "--output=", "--output_max_element_count=4")[
        1
    ].endswith("2x3xf32=[64 64 64][64...]\n")
    assert cli("run", "m.mlir", "--function=same", "--input=2xbf16=1.5 2", "--output=@x.bin")[0] == 0
    assert "2xbf16=1.5 2" in cli("run", "m.mlir", "--function=same", "--input=2xbf16=@x.bin")[1]


def test_run_checks_results(cli):
    words = ["run", "m.mlir", "--input=2x1xf32=1 2", "--input=3"]
    assert cli(*words, "--expected_output=2x1xf32=4 16.00001", "--expected_output=3")[0] == 0
    assert cli(*words, "--expected_output=(ignored)", "--expected_output=3")[0] == 0
    status, out, _ = cli(*words, "--expected_output=2x1xf32=4 17", "--expected_output=1xi32=3")
    assert status == 1 and "element [1, 0] is 16.0, not 17.0; 1 of 2 differ" in out and "not 1xi32" in out


def test_an_ignored_result_follows_all_those_of_a_file(cli):
    Path("m.mlir").write_text(
        "func.func @main(%a: i32, %b: i32, %c: i32) -> (i32, i32, i32) { return %a, %b, %c : i32, i32, i32 }"
    )
    words = ["run", "m.mlir", "--input=1", "--input=2", "--input=3"]
    cli(*words, "--output=@y.npy", "--output=+y.npy", "--output=")
    assert cli(*words, "--expected_output=*y.npy", "--expected_output=(ignored)")[0] == 0


def test_raw_files_are_packed_as_irees_are(cli):
    Path("m.mlir").write_text("func.func @main(%a: tensor<4xi4>) -> tensor<4xi4> { return %a : tensor<4xi4> }")
    cli("run", "m.mlir", "--input=4xi4=1 15 -8 7", "--output=@x.bin")
    assert Path("x.bin").read_bytes() == b"\xf1\x78"
    assert "4xi4=1 -1 -8 7" in cli("run", "m.mlir", "--input=4xi4=@x.bin")[1]


def test_a_scope_ends_at_the_first_equals_sign(cli):
    Path("m.mlir").write_text("""util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<2xf32>
    func.func @main() -> tensor<2xf32> {
      %w = util.global.load @w : tensor<2xf32>
      return %w : tensor<2xf32>
    }""")
    save_file({"w": np.float32([1, 2])}, "epoch=3.safetensors")
    for word in ("epoch=3.safetensors", "model=epoch=3.safetensors"):
        assert "2xf32=1 2" in cli("run", "m.mlir", f"--parameters={word}")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["opt", "none.mlir"], "cannot read 'none.mlir'"),
        (["opt", "m.mlir", "--csee"], "csee"),
        (["run", "m.mlir"], "takes 2 arguments"),
        (["run", "m.mlir", "--input=2x2xf32=1 2 3"], "has 4 elements, but it holds 3"),
        (["run", "m.mlir", "--input=2xfloat=1"], "float is not an element type"),
        (["run", "m.mlir", "--input=2xf32=one"], "'one'"),
        (["run", "m.mlir", "--input=@m.mlir"], "cannot use '@m.mlir'"),
        (["run", "m.mlir", "--input=@objects.npy"], "pickle"),
        (["run", "m.mlir", "--input=9999999999x9999999999xf32"], "cannot use"),
        (["run", "m.mlir", "--input=2x1xf32", "--input=1", "--output=-"], "has 2 results, but --output names 1"),
        (["run", "m.mlir", "--function=same", "--input=2xbf16", "--output=@x.npy"], "cannot hold bfloat16"),
        (["run", "m.mlir", "--input=2xi8=1 256"], "256 does not fit in i8"),
        (["run", "m.mlir", "--input=2xi8=-129"], "-129 does not fit in i8"),
        (["run", "m.mlir", "--parameters=~no-such-user/w.safetensors"], "No such file"),
        (["run", "m.mlir", f"--parameters=model={'w' * 300}.safetensors"], "too long"),
        (["view", "m.mlir", "-o", "~no-such-user/m.html"], "cannot write"),
        (["view", "m.mlir", "-o", "no/such.html"], "cannot write"),
    ],
)
def test_errors_are_messages(cli, words, message):
    np.save("objects.npy", np.array([None]))
    status, _, err = cli(*words)
    assert status == 1 and message in err


@pytest.mark.parametrize("flags", [[], ["--graph"]])
def test_view_writes_one_page(cli, flags):
    assert cli("view", "m.mlir", *flags)[:2] == (0, "m.mlir.html\n")
    assert Path("m.mlir.html").read_text().startswith("<!doctype html>")


@pytest.mark.shared
def test_the_installed_command_takes_parameters(tmp_path):
    arrays = np.load(SHARED / "dumps/io.npz")
    for name in ("in0", "out0"):
        np.save(tmp_path / name, arrays[name])
    words = [
        SHARED / "dumps/turbine.mlir",
        f"--parameters=model={SHARED}/dumps/turbine.safetensors",
        "--input=@in0.npy",
    ]
    command = [Path(sys.executable).with_name("irnb"), "run", *words, "--expected_output=@out0.npy"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "[SUCCESS]" in done.stdout, done.stderr
