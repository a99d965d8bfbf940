import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import irnb
from irnb.external import tools
from tests.trace.logs import G_SWAPPED, G, dump, module
from tests.widgets.samples import CHAIN, TWICE

BEFORE, AFTER = dump("swap", module(G), "Before"), dump("swap", module(G_SWAPPED))


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Makes a tool that writes a log and then runs some Python. Nothing may be left among the temporary files."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def fake(log, then=""):
        path = tmp_path / "my opt"
        path.write_text(f"#!{sys.executable}\nimport os, sys\nprint({log!r}, file=sys.stderr, flush=True)\n{then}\n")
        path.chmod(0o755)
        return path

    yield fake
    assert not list(scratch.iterdir())


def test_flags_arrive_as_they_are_given(fake, tmp_path):
    flags = ["--name=a b", "$HOME; *"]
    tool = fake(BEFORE + AFTER, f"assert sys.argv[2:4] == {flags!r} and '@twice' in open(sys.argv[1]).read()")
    trace = irnb.run_tool(tool, irnb.parse(TWICE), flags)
    assert [(step.name, step.status, step.added) for step in trace] == [("input", "ok", 6), ("swap", "ok", 1)]


def test_a_crash_ends_the_trace_at_the_pass_that_was_running(fake):
    log = BEFORE + AFTER + dump("outer", module(G_SWAPPED), "Before") + dump("inner", G_SWAPPED, "Before")
    trace = irnb.run_tool(fake(f"{log}Assertion failed", "os.kill(os.getpid(), 9)"), irnb.parse(TWICE))
    assert [(step.name, step.status) for step in trace[1:]] == [("swap", "ok"), ("inner", "failed")]
    assert trace[-1].message == "my opt crashed with SIGKILL.\nAssertion failed"
    assert trace[-1].text == module(G_SWAPPED)


def test_a_failure_outside_any_pass_is_a_step_too(fake):
    trace = irnb.run_tool(fake(f"{BEFORE}{AFTER}cannot write", "sys.exit(3)"), irnb.parse(TWICE))
    assert (trace[-1].name, trace[-1].message) == ("exit", "my opt failed with exit status 3.\ncannot write")


def test_a_tool_that_runs_no_pass_is_an_error(fake):
    with pytest.raises(irnb.Error, match="status 1 before any pass ran:\nUnknown flag"):
        irnb.run_tool(fake("Unknown flag", "sys.exit(1)"), irnb.parse(TWICE))
    with pytest.raises(irnb.Error, match="ran no pass"):
        irnb.run_tool(fake(""), irnb.parse(TWICE))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_interrupt_ends_the_tool_and_its_child(fake, tmp_path):
    note = tmp_path / "child"
    then = f"import subprocess\nchild = subprocess.Popen(['sleep', '60'])\nopen({str(note)!r}, 'w').write(str(child.pid))\nchild.wait()"

    def interrupt():
        while not (note.exists() and note.read_text()):
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        irnb.run_tool(fake(BEFORE, then), irnb.parse(TWICE))
    signal.signal(signal.SIGUSR1, previous)
    assert ends(note.read_text())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_tool_and_its_child_end_when_the_notebook_is_killed(fake, tmp_path):
    note, path = tmp_path / "children", tmp_path / "twice.mlir"
    path.write_text(TWICE)
    then = f"import subprocess\nchild = subprocess.Popen(['sleep', '60'])\nwith open({str(note)!r}, 'w') as file: print(os.getpid(), child.pid, file=file)\nos.kill(os.getppid(), 9)\nchild.wait()"
    notebook = f"import irnb; irnb.run_tool({str(fake(BEFORE, then))!r}, {str(path)!r})"
    assert subprocess.run([sys.executable, "-c", notebook]).returncode == -signal.SIGKILL
    assert [ends(process) for process in note.read_text().split()] == [True, True]


def ends(process):
    for _ in range(500):
        try:
            if ") Z" in Path(f"/proc/{process}/stat").read_text():
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def test_a_missing_tool_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(tools.shutil, "which", lambda *_, **__: None)
    with pytest.raises(irnb.Error, match="pip install iree-base-compiler"):
        irnb.run_tool("iree-opt", irnb.parse(TWICE))
    with pytest.raises(irnb.Error, match="there is no program 'my-opt'"):
        irnb.run_tool("my-opt", irnb.parse(TWICE))


def test_opening_bytecode_runs_no_tool(tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("ran a tool"))
    (path := tmp_path / "m.mlirbc").write_bytes(b"ML\xefR\x0d")
    with pytest.raises(irnb.Error, match='tool="iree-opt"'):
        irnb.load(path)


@pytest.mark.iree
def test_bytecode_through_iree_opt(tmp_path):
    path = tmp_path / "m.mlirbc"
    subprocess.run(
        [tools.find_tool("iree-opt"), "--emit-bytecode", "-o", os.fspath(path)], input=TWICE.encode(), check=True
    )
    assert irnb.interpret(irnb.load(path, tool="iree-opt"), np.float32([3])) == [18]


@pytest.mark.iree
def test_iree_opts_own_passes():
    trace = irnb.run_tool("iree-opt", irnb.parse(TWICE), ["--pass-pipeline=builtin.module(func.func(cse),symbol-dce)"])
    assert [(step.name, step.added, step.removed) for step in trace[1:]] == [("cse", 1, 2), ("symbol-dce", 0, 0)]
    assert irnb.interpret(trace[-1].module, np.float32([3])) == [18]


@pytest.mark.iree
def test_iree_compiles_own_passes_and_its_failure():
    trace = irnb.run_tool("iree-compile", irnb.parse(CHAIN), ["--compile-to=stream"])
    assert trace["iree-flow-outline-dispatch-regions"].changed
    assert len(irnb.graph(trace[-1].module).dispatches) == 2
    failed = irnb.run_tool("iree-compile", irnb.parse(TWICE.replace("?x", "*x")))[-1]
    assert failed.status == "failed" and "unranked" in failed.message
