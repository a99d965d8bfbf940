import re

import numpy as np
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from safetensors.numpy import save_file
from traitlets.config import Config

import irnb
from irnb import magics
from tests.dataflow.test_foreign import FRAGMENT
from tests.trace.logs import LOG, dump
from tests.widgets.samples import SCALED, TWICE


@pytest.fixture(scope="module")
def shell():
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.run_line_magic("load_ext", "irnb")
    yield shell
    InteractiveShell.clear_instance()


@pytest.fixture
def run(shell):
    """Runs a cell, and gives its result with what it printed and the text of what it displayed."""
    shell.user_ns.update(x=np.float32([1, 2]), model="as it was", weights={"scale": np.float32([3, 5])})

    def run(cell):
        with capture_output() as captured:
            outcome = shell.run_cell(cell)
        outcome.printed = captured.stdout
        outcome.shown = [output.data["text/plain"] for output in captured.outputs]
        return outcome

    return run


def value_of(shell, line, cell=TWICE):
    return shell.run_cell_magic("mlir", line, cell)


def test_a_cell_binds_and_shows_its_module(shell, run):
    outcome = run(f"%%mlir model\n{TWICE}")
    assert isinstance(shell.user_ns["model"], irnb.Module)
    assert outcome.shown == [str(irnb.parse(TWICE)).rstrip()]


def test_a_line_reads_a_file(shell, run, tmp_path):
    path = tmp_path / "my {x} $x.mlir"
    path.write_text(TWICE)
    run(f'%mlir model "{path}"').raise_error()
    assert str(shell.user_ns["model"]) == str(irnb.parse(TWICE))


def test_options_combine(shell, run):
    outcome = run(f"%%mlir model --step --to flow --graph --run x\n{TWICE}")
    outcome.raise_error()
    assert [text.partition(":")[0] for text in outcome.shown[:2]] == ["Trace", "Dispatch graph"]
    assert str(shell.user_ns["model"]) == str(irnb.parse(TWICE))


def test_the_result_of_run_is_the_cells_value(shell, run):
    np.testing.assert_array_equal(value_of(shell, "--run x"), [2, 8])


@pytest.mark.parametrize("pipeline", ["cse", "'cse, cse'", "builtin.module(func.func(cse, cse{ }))", "cse, cse"])
def test_a_pipeline_without_step_shows_its_result(run, pipeline):
    (shown,) = run(f"%%mlir --pipeline {pipeline}\n{TWICE}").shown
    assert "arith.addf %a, %a" in shown


def test_nothing_in_the_cell_is_expanded(shell, run):
    run("%%mlir model\nfunc.func private @f$x() attributes {x}").raise_error()
    assert "@f$x() attributes {x}" in str(shell.user_ns["model"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%%mlir m --r", ["--random-weights", "--read-with", "--replay", "--run"]),
        ("%mlir a.mlir --to st", ["stream"]),
        ("%%mlir --pipeline func.func(cse,canonicaliz", ["canonicalize"]),
    ],
)
def test_completion(shell, line, expected):
    with provisionalcompleter():
        found = list(shell.Completer.completions(line, len(line)))
    assert sorted(one.text for one in found) == expected
    assert all(one.text.startswith(line[one.start :]) for one in found)


def test_inspect_gives_a_run(shell, run):
    shell.user_ns["large"] = np.float32([1e30])
    assert value_of(shell, "--inspect large").first_nonfinite.op.name == "arith.mulf"
    assert value_of(shell, "--inspect").first_nonfinite is None
    assert "--run does not go with --inspect" in str(run(f"%%mlir --inspect --run\n{TWICE}").error_in_exec)


def test_missing_weights_can_be_made_up(shell, run):
    first, other = (value_of(shell, f"--run x --entry scaled --random-weights --seed {n}", SCALED) for n in (0, 1))
    assert np.isfinite(first).all() and not np.array_equal(first, other)


def test_an_argument_that_is_written_is_written_once_though_the_run_is_timed(shell, run):
    cell = """func.func @bump(%m: memref<f32>) {
      %x = memref.load %m[] : memref<f32>
      %y = arith.addf %x, %x : f32
      memref.store %y, %m[] : memref<f32>
      return
    }"""
    shell.user_ns["m"] = np.array(1, np.float32)
    assert "ran in" in run(f"%%mlir --graph --run m\n{cell}").shown[-1]
    assert shell.user_ns["m"] == 2


def test_random_inputs_are_seeded_and_announced(shell, capsys):
    first, again, other = (value_of(shell, line) for line in ("--run", "--run --seed 0", "--seed 1 --run"))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert "random inputs (seed 1): float32[4]" in capsys.readouterr().out


def test_parameters_come_from_a_variable_or_a_file(shell, run, tmp_path):
    save_file(shell.user_ns["weights"], tmp_path / "w.safetensors")
    for source in ("weights", tmp_path / "w.safetensors", f"model={tmp_path}/w.safetensors --parameters b=weights"):
        np.testing.assert_array_equal(value_of(shell, f"--run x --entry scaled --parameters {source}", SCALED), [3, 10])


@pytest.mark.parametrize("blank_lines", [0, 2])
def test_errors_count_lines_as_the_editor_does(run, blank_lines):
    outcome = run("\n" * blank_lines + "%%mlir\n\n" + TWICE.replace("%a, %b", "%a, %c"))
    assert outcome.printed.startswith(f"cell:{6 + blank_lines}:25: error: %c is not defined\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%%mlir model --stepp", "unrecognized arguments: --stepp"),
        ("%%mlir model other", "takes one name"),
        ("%%mlir my-model", "cannot be the name"),
        ("%%mlir model --pipeline 'cse", "never closed"),
        ("%%mlir model --pipeline csee", "did you mean 'cse'"),
        ("%%mlir model --step --to nowhere", "no phase 'nowhere'"),
        ("%%mlir model --run weigths", "no variable 'weigths'; did you mean 'weights'"),
        ("%%mlir model --run x, x", "'x,' is not a name"),
        ("%%mlir model --run x x", "takes 1 argument"),
        ("%%mlir model --run --entry absent", "no public function @absent"),
        ("%%mlir model --run --parameters absent", "no variable 'absent'"),
        ("%%mlir model --run --seed -1", "--seed takes"),
        ("%%mlir model --seed 1", "needs --run"),
        ("%%mlir model --entry twice", "needs --run or --graph"),
        ("%mlir", "needs a file's path"),
        ("%mlir model absent.mlir", "cannot read 'absent.mlir'"),
    ],
)
def test_a_failed_cell_shows_only_its_message_and_binds_nothing(shell, run, line, message):
    outcome = run(f"{line}\n{TWICE}" if line.startswith("%%") else line)
    assert isinstance(outcome.error_in_exec, irnb.Error)
    assert message in outcome.printed
    assert outcome.printed.strip() == str(outcome.error_in_exec)
    assert shell.user_ns["model"] == "as it was"


def test_the_help_explains_every_option(shell):
    explained = re.findall(r"^\s*(--[\w-]+)(?: [A-Z\[].*)?$", shell.find_cell_magic("mlir").__doc__, re.MULTILINE)
    assert sorted(explained) == sorted(re.findall(r"--[\w-]+", magics._PARSER.format_usage()))


def test_a_log_binds_and_shows_its_trace(shell, run, tmp_path):
    (path := tmp_path / "stderr.txt").write_text(LOG, encoding="utf-16")
    outcome = run(f"%mlir model {path} --step")
    assert len(shell.user_ns["model"]) == 6 and "2 of 6 passes changed" in outcome.shown[0]
    assert "--run does not go with a log" in str(run(f"%mlir {path} --run").error_in_exec)


def test_a_log_may_be_pasted_into_a_cell(run):
    assert "2 of 6 passes changed" in run(f"%%mlir --step\n{LOG}").shown[0]


def test_one_dump_saved_as_mlir_is_a_module(shell, run, tmp_path):
    (path := tmp_path / "3_cse.mlir").write_text(dump("cse", TWICE))
    run(f"%mlir model {path}")
    assert isinstance(shell.user_ns["model"], irnb.Module)


def test_a_dot_file_binds_its_graph(shell, run, tmp_path):
    (path := tmp_path / "part.dot").write_text(FRAGMENT)
    assert "2 dispatches" in run(f"%mlir model {path}").shown[0]
    assert isinstance(shell.user_ns["model"], irnb.Graph)


def test_a_replay_names_what_it_did_not_run(run):
    outcome = run(f"%%mlir --replay --run x\n// configuration: -pass-pipeline='theirs,cse'\n{TWICE}")
    assert re.search(r"theirs +not run", outcome.shown[0])
    np.testing.assert_array_equal(outcome.result, [2, 8])


@pytest.mark.iree
def test_a_tool_gets_the_flags_that_are_not_irnbs(shell, run):
    run(f"%%mlir model --tool iree-opt --cse --step -- --symbol-dce\n{TWICE}")
    assert [step.name for step in shell.user_ns["model"]] == ["input", "cse", "symbol-dce"]
    assert ":3:" in str(run("%%mlir --tool iree-opt --cse\n\nnonsense").error_in_exec)
