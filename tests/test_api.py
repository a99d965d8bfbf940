import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import irnb
from tests.widgets.samples import CHAIN, SCALED, TWICE


def test_importing_loads_nothing_heavy():
    code = "import irnb, sys; print(*{'numba', 'llvmlite', 'IPython', 'ipywidgets', 'pygraphviz'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_parse_verifies():
    with pytest.raises(irnb.Error, match="returns i64") as caught:
        irnb.parse("func.func @f(%x: i32) -> i64 {\n  return %x : i32\n}")
    assert (caught.value.line, caught.value.column) == (2, 3)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_load_reads_files_as_editors_save_them(tmp_path, encoding, newline):
    path = tmp_path / "twice.mlir"
    path.write_text(f"// größe\n{TWICE}", encoding=encoding, newline=newline)
    assert str(irnb.load(path)) == str(irnb.parse(TWICE))
    assert str(irnb.load(str(path)).walk()[2].location) == f"{path}:3:8"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent.mlir", "No such file"), (".", "cannot read"), ("latin.mlir", "not UTF-8"), ("\0", "null")],
)
def test_load_says_why_a_file_cannot_be_read(tmp_path, name, cause):
    (tmp_path / "latin.mlir").write_text(f"// caf\u00e9\n{TWICE}", encoding="latin-1")
    with pytest.raises(irnb.Error, match=cause):
        irnb.load(tmp_path / name)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: irnb.parse(Path("model.mlir")), "irnb.load reads a file"),
        (lambda: irnb.parse("model.mlir"), "irnb.load reads a file"),
        (lambda: irnb.parse(b"module {}"), "not a value of type bytes"),
        (lambda: irnb.load(TWICE), "irnb.parse reads"),
        (lambda: irnb.load(None), "not None"),
        (lambda: irnb.lower(TWICE), r"irnb.parse\(text\)"),
        (lambda: irnb.graph(TWICE), r"irnb.parse\(text\)"),
        (lambda: irnb.interpret(TWICE), r"irnb.parse\(text\)"),
        (lambda: irnb.compile(irnb.lower(irnb.parse(TWICE), "cse")), r"trace\[-1\].module"),
        (lambda: irnb.compile(irnb.lower(irnb.parse(TWICE), "cse")[0]), "step.module"),
        (lambda: irnb.lower(irnb.parse(TWICE), ["cse"]), "a str for 'pipeline'"),
    ],
)
def test_a_wrong_kind_of_argument_gets_advice(call, advice):
    with pytest.raises(irnb.Error, match=advice):
        call()


@pytest.mark.parametrize("use", [irnb.lower, irnb.graph, irnb.compile])
def test_the_module_is_left_as_it_was(use):
    module = irnb.parse(TWICE)
    before = str(module)
    use(module)
    assert str(module) == before


def test_compiled_and_interpreted_programs_take_parameters():
    module, x, scale = irnb.parse(SCALED), np.float32([1, 2]), np.float32([3, 5])
    np.testing.assert_array_equal(irnb.compile(module, {"scale": scale})["scaled"](x), [3, 10])
    np.testing.assert_array_equal(irnb.interpret(module, x, entry="scaled", parameters={"scale": scale}), [3, 10])


def test_the_full_pipeline_ends_with_numba_source():
    trace = irnb.lower(irnb.parse(CHAIN))
    *_, loops, source = trace
    assert (source.name, source.language, source.phase) == ("numba-source", "python", "codegen")
    compile(source.text, "kernels", "exec")
    assert str(source.module) == loops.text
    assert irnb.lower(irnb.parse(CHAIN), to="flow")[-1].phase == "flow"


def test_graph_lowers_the_module_and_keeps_its_lines():
    graph = irnb.graph(irnb.parse(CHAIN))
    first, second = graph.dispatches
    assert 3 in first.lines and 4 not in first.lines
    assert 4 in second.lines and 3 not in second.lines
    assert second.not_fused and not first.not_fused
    assert graph.numba_source(second).strip() in irnb.lower(irnb.parse(CHAIN))[-1].text


def test_graph_draws_one_function_or_all():
    module = irnb.parse(SCALED)
    assert [dispatch.function for dispatch in irnb.graph(module).dispatches] == ["scaled", "negated"]
    assert [dispatch.function for dispatch in irnb.graph(module, "negated").dispatches] == ["negated"]


def test_graph_refuses_a_module_past_flow():
    with pytest.raises(irnb.Error, match="past the 'flow' phase"):
        irnb.graph(irnb.lower(irnb.parse(CHAIN), to="stream")[-1].module)


def test_the_widgets_need_no_import_of_their_own():
    subprocess.run([sys.executable, "-c", "import irnb; irnb.widgets.Stepper"], check=True)


def test_the_magics_do_not_wait_for_ipywidgets():
    subprocess.run(
        [sys.executable, "-c", "import irnb.magics, sys; assert 'ipywidgets' not in sys.modules"], check=True
    )


def test_a_cell_never_imports_beside_the_warm_up():
    script = """
import sys, threading
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.user_ns.update(sys=sys, threading=threading)
shell.run_cell("%load_ext irnb\\nassert all(t.name != 'irnb-warm-up' for t in threading.enumerate())").raise_error()
shell.run_cell("sys.modules['irnb.api'].parse, sys.modules['irnb.runtime.executor'].warm_up").raise_error()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_marimo_gets_live_views():
    module = irnb.parse("func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }")
    assert isinstance(irnb.lower(module)._display_(), irnb.widgets.Stepper)
    assert isinstance(irnb.graph(module)._display_(), irnb.widgets.GraphView)
    assert "func.func" in module._display_()._repr_html_()


def test_the_version_is_the_package_s():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert irnb.__version__ == project["version"]
