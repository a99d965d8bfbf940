"""Runs a real compiler, and reads its log."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from irnb.ir import Error
from irnb.ir.processes import child_process
from irnb.trace import Step, Trace
from irnb.trace.dumps import LogFile
from irnb.trace.logs import trace_of

_IREE = "pip install iree-base-compiler"
INSTALL = {
    "iree-compile": _IREE,
    "iree-opt": _IREE,
    "mlir-opt": "conda install -c conda-forge mlir",
    "torch-mlir-opt": "pip install torch-mlir",
}
_THIS_CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]
_LARGE_INPUT = 1 << 20  # bytes; its weights would be printed again in each of thousands of dumps
_ELIDE = ["--mlir-elide-elementsattrs-if-larger=1024", "--mlir-elide-resource-strings-if-larger=8192"]


def find_tool(tool: str | os.PathLike[str]) -> str:
    """A notebook's kernel often runs without its environment's programs on PATH, so those are looked at first."""
    name = os.fspath(tool)
    places = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
    with suppress(RuntimeError, ValueError):
        if found := shutil.which(str(Path(name).expanduser()) if name.startswith("~") else name, path=places):
            return str(Path(found).absolute())
    if name in INSTALL:
        raise Error(f"{name} is not installed; install it with: {INSTALL[name]}")
    raise Error(f"there is no program '{name}'; give its path, or one of: {', '.join(INSTALL)}")


def run_tool(tool: str | os.PathLike[str], source: Path | str, flags: Sequence[str]) -> Trace:
    """The trace of a tool's passes on a file, or on a text."""
    program = find_tool(tool)
    name, given = Path(program).stem, [flag.lstrip("-") for flag in flags]

    def unless(prefixes: str | tuple[str, ...], defaults: list[str]) -> list[str]:
        return [] if any(flag.startswith(prefixes) for flag in given) else defaults

    # A pass that crashes prints nothing after it, so only a dump before it tells which one it was.
    dumping = ["--mlir-print-ir-before-all", "--mlir-print-ir-after-all"]
    dumping = unless(("mlir-print-ir-before", "mlir-print-ir-after=", "mlir-print-ir-after-"), dumping)
    added = [*dumping, *unless("mlir-disable-threading", ["--mlir-disable-threading"])]
    if "compile" in name:
        added += target_flags(flags)
    else:  # its pipeline may never print the whole module otherwise
        added += unless("mlir-print-ir-module-scope", ["--mlir-print-ir-module-scope"])
    if not any(flag == "o" or flag.startswith("o=") for flag in given):
        added += ["-o", os.devnull]
    with _input_file(source) as path:
        added += unless("mlir-elide", _ELIDE) if path.stat().st_size > _LARGE_INPUT else []
        log = tempfile.TemporaryFile()  # noqa: SIM115  (the trace closes it)
        try:
            status = run_process([program, str(path), *flags, *added], subprocess.DEVNULL, log)
        except BaseException:
            log.close()
            raise
    dumps = LogFile(name, log)
    if not dumps.heads:
        if status:
            raise Error(f"{ending_of(name, status)} before any pass ran:\n{dumps.preamble}")
        raise Error(f"{name} ran no pass with the flags '{shlex.join(flags)}'; name some, as in --canonicalize")
    steps = _passes(trace_of(dumps), ending_of(name, status) if status else None, only_after=bool(dumping))
    return Trace(steps)


def target_flags(flags: Sequence[str]) -> list[str]:
    """Those that make IREE compile for this CPU, as far as some flags leave the target open."""
    given = [flag.lstrip("-") for flag in flags]
    if any(flag.startswith(("iree-hal-target", "iree-hal-local-target")) for flag in given):
        return []
    names_cpu = any(flag.startswith(("iree-llvmcpu-target-cpu", "iree-llvmcpu-target-triple")) for flag in given)
    return _THIS_CPU[: 3 - names_cpu]


def _passes(dumps: Trace, ending: str | None, only_after: bool) -> list[Step]:
    """The steps up to the pass that went wrong. `only_after` keeps one dump for each pass, and the input."""
    steps: list[Step] = []
    running: list[Step] = []  # a pass may run others
    culprit = None
    for number, step in enumerate(dumps):
        if step.when == "before":
            running.append(step)
        elif running:
            running.pop()
        if step.when == "after" or not only_after:
            steps.append(step)
        if ending and step.failed:
            culprit = number
            break
    if only_after:
        steps.insert(0, Step("input", dumps[0].after, summary="The module as the tool read it."))
    if ending:
        said = [step.message for step in dumps[culprit or -1 :]]
        if culprit is None:
            state = dumps[-1].after
            crashed = running[-1] if running and only_after else None
            steps.append(
                Step(crashed.name if crashed else "exit", state, state, scope=crashed.scope if crashed else "")
            )
        steps[-1].status = "failed"
        steps[-1].message = "\n".join(filter(None, [f"{ending}.", *dict.fromkeys(said)]))
    return steps


def as_text(tool: str | os.PathLike[str], path: Path) -> str:
    """A file, such as one of bytecode, as an opt tool prints it."""
    program = find_tool(tool)
    with _input_file(path) as file, tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        status = run_process([program, str(file)], output, log)
        printed = log if status else output
        printed.seek(0)
        text = printed.read().decode(errors="replace")
    if status:
        raise Error(f"{ending_of(Path(program).stem, status)} on '{path}':\n{text.strip()}")
    return text


@contextmanager
def _input_file(source: Path | str) -> Iterator[Path]:
    """An absolute path, which a tool cannot take for a flag."""
    if isinstance(source, Path):
        with suppress(OSError, RuntimeError, ValueError):
            source = source.expanduser().absolute()
        if not os.path.isfile(source):  # noqa: PTH113  (this one never raises)
            raise Error(f"cannot read '{source}': there is no such file")
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="irnb-") as folder:
        path = Path(folder, "input.mlir")
        path.write_text(source, encoding="utf-8", errors="surrogateescape")
        yield path


def run_process(command: list[str], output: IO[bytes] | int, log: IO[bytes], timeout: float | None = None) -> int:
    """Gives its exit status."""
    try:
        with child_process(command, stdin=subprocess.DEVNULL, stdout=output, stderr=log) as process:
            return process.wait(timeout)
    except (OSError, ValueError) as error:
        raise Error(f"cannot run '{command[0]}': {getattr(error, 'strerror', None) or error}") from None


def ending_of(name: str, status: int) -> str:
    """A script passes on its child's signal as 256 less its number, and a shell as 128 more."""
    number = -status if status < 0 else 256 - status if 224 < status < 255 else status - 128
    if number in set(signal.Signals):
        return f"{name} crashed with {signal.Signals(number).name}"
    return f"{name} failed with exit status {status}"
