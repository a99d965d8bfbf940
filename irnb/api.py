"""The functions that `import irnb` offers. Each imports its heavy layers when it is first called."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from irnb.dataflow import Graph
from irnb.dialects.func import KERNEL, functions
from irnb.ir import Error, Module, Source, verify
from irnb.syntax import parse_module
from irnb.trace import KernelSnapshot, ModuleSnapshot, Step, Trace

if TYPE_CHECKING:
    from irnb.runtime import Program

Parameters = Mapping[str, Any] | str | os.PathLike[str] | None


def parse(text: str, *, name: str = "text", first_line: int = 1) -> Module:
    """Parses and verifies MLIR. Errors call the text `name`, and count its lines from `first_line`."""
    if not isinstance(text, str):
        advice = "; irnb.load reads a file" if isinstance(text, os.PathLike) else ""
        raise Error(f"irnb.parse takes MLIR as a str, not {_describe(text)}{advice}")
    if text.endswith(".mlir") and len(text.split(maxsplit=1)) == 1:  # it would parse, as an unknown op
        raise Error(f"irnb.parse takes MLIR, and '{text}' looks like a path; irnb.load reads a file")
    module = parse_module(Source(name, text, first_line))
    verify(module.op)
    return module


def load(path: str | os.PathLike[str]) -> Module:
    """Parses and verifies a file of MLIR in UTF-8."""
    if not isinstance(path, str | os.PathLike):
        raise Error(f"irnb.load takes a file's path, not {_describe(path)}")
    if "\n" in str(path):
        raise Error("irnb.load takes a file's path, and this has several lines; irnb.parse reads MLIR from a str")
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Error(f"cannot read '{path}': it is not UTF-8 text ({error.reason} at byte {error.start})") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise Error(f"cannot read '{path}': {getattr(error, 'strerror', None) or error}") from None
    return parse(text, name=str(path))


def lower(module: Module, pipeline: str | None = None, to: str | None = None) -> Trace:
    """Runs passes on a copy of the module, and records what each left.

    `pipeline` is in MLIR's textual syntax. Without it, the default pipeline runs to the end of the phase `to`, or
    all the way to numba source.
    """
    _require_module(module, "lower")
    _require_text("lower", pipeline=pipeline, to=to)
    return Trace(_record(module.clone(), pipeline, to))


def _record(module: Module, pipeline: str | None, to: str | None) -> Iterator[Step]:
    from irnb.passes import schedule

    passes = schedule(pipeline, to)
    snapshot = ModuleSnapshot.of(module)
    yield Step("input", snapshot, summary="The module as it was given, in today's spelling.")
    for scheduled in passes:
        start = time.perf_counter()
        rules = scheduled.run(module)
        seconds = time.perf_counter() - start
        if pipeline is not None or scheduled is passes[-1]:
            verify(module.op)
        before, snapshot = snapshot, snapshot.successor(module)
        definition = scheduled.definition
        yield Step(definition.name, snapshot, before, scheduled.phase, definition.summary, seconds, rules)
    if pipeline is None and to in (None, "codegen"):
        from irnb.codegen import kernel_sources

        start = time.perf_counter()
        source = KernelSnapshot(kernel_sources(module), snapshot)
        summary = "The Python that numba compiles for each dispatch."
        yield Step("numba-source", source, None, "codegen", summary, time.perf_counter() - start)


def graph(module: Module, entry: str | None = None) -> Graph:
    """The dispatch graph of every public function, or of `entry`. A module without dispatches is lowered to them."""
    _require_module(module, "graph")
    _require_text("graph", entry=entry)
    from irnb.abi import entry_point, entry_points

    top_level = module.op.body.ops
    if any(KERNEL in op.attributes or op.name in ("stream.executable", "hal.executable") for op in top_level):
        raise Error("this module is past the 'flow' phase and has no dispatches left to draw; graph an earlier one")
    original = module.clone()

    def sources() -> dict[str, str]:
        from irnb.codegen import kernel_sources

        return kernel_sources(_lowered(original, to=None))

    outlined = original if any(op.name == "flow.executable" for op in top_level) else _lowered(original, to="flow")
    drawn = list(entry_points(outlined).values()) if entry is None else [entry_point(outlined, entry)]
    return Graph(outlined, drawn or functions(outlined), sources)


def _lowered(module: Module, to: str | None) -> Module:
    from irnb.passes import schedule

    module = module.clone()
    for scheduled in schedule(to=to):
        scheduled.run(module)
    verify(module.op)
    return module


def compile(module: Module, parameters: Parameters = None) -> Program:
    """Compiles the module for this CPU. `parameters` is a mapping of key to array, or a file's path."""
    _require_module(module, "compile")
    from irnb.runtime import Program

    return Program(module, parameters)


def interpret(module: Module, *arguments: Any, entry: str | None = None, parameters: Parameters = None) -> Any:
    """Runs a function of the module, at any stage, on the NumPy reference interpreter."""
    _require_module(module, "interpret")
    _require_text("interpret", entry=entry)
    from irnb import interp

    return interp.interpret(module, *arguments, entry=entry, parameters=parameters)


def _require_module(given: object, function: str) -> None:
    if isinstance(given, Module):
        return
    advice = "get one from irnb.parse(text) or irnb.load(path)"
    if isinstance(given, Step | Trace):
        advice = f"pass {'step' if isinstance(given, Step) else 'trace[-1]'}.module"
    raise Error(f"irnb.{function} takes a Module, not {_describe(given)}; {advice}")


def _require_text(function: str, **options: object) -> None:
    for keyword, value in options.items():
        if not isinstance(value, str | None):
            raise Error(f"irnb.{function} takes a str for '{keyword}', not {_describe(value)}")


def _describe(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"
