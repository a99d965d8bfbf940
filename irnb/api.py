"""The functions that `import irnb` offers. Each imports its heavy layers when it is first called."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from irnb.dataflow import Graph
from irnb.explore import Lowering, graph_of
from irnb.ir import Error, Module, Source, verify
from irnb.ir.collector import collector_paused
from irnb.rewrite.reproducer import adopt_configuration, embedded_pipeline
from irnb.syntax import clean, parse_module, read_abridged, read_source
from irnb.syntax.text import BYTECODE_MAGIC
from irnb.trace import Step, Trace
from irnb.trace.dumps import open_dumps
from irnb.trace.logs import trace_of

if TYPE_CHECKING:
    from irnb.debug.inspection import Run
    from irnb.runtime import Program

FilePath = str | os.PathLike[str]
Parameters = Mapping[str, Any] | FilePath | Sequence[Mapping[str, Any] | FilePath] | None


def parse(text: str, *, name: str = "text", first_line: int = 1) -> Module:
    """Parses and verifies MLIR. Errors call the text `name`, and count its lines from `first_line`."""
    if not isinstance(text, str):
        advice = "; irnb.load reads a file" if isinstance(text, os.PathLike) else ""
        raise Error(f"irnb.parse takes MLIR as a str, not {_describe(text)}{advice}")
    if text.endswith(".mlir") and len(text.split(maxsplit=1)) == 1:  # it would parse, as an unknown op
        raise Error(f"irnb.parse takes MLIR, and '{text}' looks like a path; irnb.load reads a file")
    return _module(Source(name, clean(text), first_line))


def load(path: FilePath, *, tool: FilePath | None = None) -> Module:
    """Parses and verifies a file of MLIR. A `tool`, such as iree-opt, prints it first, so that it may be bytecode."""
    file = _require_path(path, "load", "; irnb.parse reads MLIR from a str")
    if tool is not None:
        from irnb.external import as_text

        return parse(as_text(_require_tool(tool), file), name=f"{path} (as text)")
    if _is_bytecode(file):
        raise Error(
            f"'{path}' is MLIR bytecode, which only a compiler can read; name one to turn it into text, "
            'as in irnb.load(path, tool="iree-opt") or %mlir PATH --read-with iree-opt'
        )
    return _module(*read_abridged(path))


@collector_paused()
def save_html(shown: Module | Trace | Graph, path: FilePath) -> None:
    """Writes the view of a module, trace or graph as one interactive file, which needs no kernel and no network."""
    import_module("irnb.widgets.saving").save_html(shown, path)


def _module(source: Source, weights: Mapping[str, Any] | None = None) -> Module:
    module = parse_module(source, weights)
    verify(module.op)
    adopt_configuration(module, source.text)
    return module


def _is_bytecode(path: Path) -> bool:
    with suppress(OSError, RuntimeError, ValueError):
        if path.expanduser().is_file():  # a pipe can be read only once
            with path.expanduser().open("rb") as file:
                return file.read(len(BYTECODE_MAGIC)) == BYTECODE_MAGIC
    return False


def from_torch(model: Any, /, *example_inputs: Any, dynamic_shapes: Any = None, **named_inputs: Any) -> Module:
    """A PyTorch module, function or ExportedProgram in the torch dialect, with a copy of its weights.

    The function takes the tensors among the inputs, and returns those among the results, in order. `dynamic_shapes`
    is as for `torch.export.export`.
    """
    if missing := [name for name in ("torch", "torch-mlir") if find_spec(name.replace("-", "_")) is None]:
        raise Error(f"irnb.from_torch needs {' and '.join(missing)}; run: pip install {' '.join(missing)}")
    from irnb.external.torch_export import exported
    from irnb.external.torch_module import module_of

    program = exported(model, example_inputs, named_inputs, dynamic_shapes)
    return module_of(program, getattr(model, "__name__", type(model).__name__))


def load_log(path: FilePath) -> Trace:
    """One step for each dump that another compiler wrote: to a log, a tree directory or a directory of phases."""
    dumps = open_dumps(_require_path(path, "load_log"))
    if not dumps.heads:
        raise Error(f"'{path}' has no IR dumps; a compiler writes them to stderr with --mlir-print-ir-after-all")
    return trace_of(dumps)


def run_tool(tool: FilePath, source: Module | FilePath, flags: Sequence[str] = ()) -> Trace:
    """Runs a real compiler, with a list of flags, on a module or a file. The trace is of that compiler's passes."""
    from irnb import external

    if not isinstance(flags, list | tuple) or not all(isinstance(flag, str) for flag in flags):
        raise Error('irnb.run_tool takes its flags as a list of str, such as ["--canonicalize", "--cse"]')
    given = str(source) if isinstance(source, Module) else _require_path(source, "run_tool")
    return external.run_tool(_require_tool(tool), given, flags)


def replay(module: Module) -> Trace:
    """One step for each pass of a reproducer's own pipeline. Those that irnb lacks have the status `not run`."""
    _require_module(module, "replay")
    if (pipeline := embedded_pipeline(module)) is None:
        raise Error("this module is not a reproducer: it has no mlir_reproducer section with a pipeline")
    from irnb.external import replayed_steps

    return Trace(replayed_steps(module, pipeline))


def lower(module: Module, pipeline: str | None = None, to: str | None = None) -> Lowering:
    """Runs passes on a copy of the module, and records what each left.

    `pipeline` is in MLIR's textual syntax. Without it, the default pipeline runs to the end of the phase `to`, or
    all the way to numba source.
    """
    _require_module(module, "lower")
    _require_text("lower", pipeline=pipeline, to=to)
    return Lowering.of(module, pipeline, to)


def graph(module: Module | FilePath, entry: str | None = None) -> Graph:
    """The dispatch graph of every public function, or of `entry`. A module without dispatches is lowered to them.

    In place of a module it takes the path of a .dot file from IREE.
    """
    _require_text("graph", entry=entry)
    if isinstance(module, str | os.PathLike) and is_dot(module):
        if entry is not None:
            raise Error("a .dot file does not name its functions, so it is drawn whole")
        return Graph.from_dot(read_source(module))
    _require_module(module, "graph")
    assert isinstance(module, Module)
    return graph_of(module, entry)


def is_dot(path: FilePath) -> bool:
    return str(path).lower().endswith((".dot", ".gv", ".dot.gz"))


def compile(module: Module, parameters: Parameters = None, *, random_weights: bool | int = False) -> Program:
    """Compiles the module for this CPU.

    `parameters` is a mapping of key to array, a file's path, a list of these, or a dict of scope to any of them.
    `random_weights`, True or a seed, makes up the weights that are elided or missing.
    """
    _require_module(module, "compile")
    from irnb.runtime import Program

    return Program(module, parameters, random_weights)


def interpret(
    module: Module,
    /,
    *arguments: Any,
    entry: str | None = None,
    parameters: Parameters = None,
    random_weights: bool | int = False,
    **named: Any,
) -> Any:
    """Runs a function of the module, at any stage, on the NumPy reference interpreter. Options are as for `compile`."""
    _require_module(module, "interpret")
    _require_text("interpret", entry=entry)
    from irnb import interp

    return interp.interpret(
        module, *arguments, entry=entry, parameters=parameters, random_weights=random_weights, **named
    )


def inspect(
    module: Module,
    /,
    *arguments: Any,
    entry: str | None = None,
    parameters: Parameters = None,
    random_weights: bool | int = False,
    ignore: Iterable[int] = (),
    **named: Any,
) -> Run:
    """Runs a function once, compiled, and finds the first op that makes a NaN or an infinity, inside a kernel too.

    `ignore` lists lines on which that is no fault. Other options are as for `compile`.
    """
    _require_module(module, "inspect")
    _require_text("inspect", entry=entry)
    from irnb.debug import inspection

    return inspection.inspect(module, arguments, named, entry, parameters, random_weights, ignore)


def _require_module(given: object, function: str) -> None:
    if isinstance(given, Module):
        return
    advice = "get one from irnb.parse(text) or irnb.load(path)"
    if isinstance(given, Step | Trace):
        advice = f"pass {'step' if isinstance(given, Step) else 'trace[-1]'}.module"
    raise Error(f"irnb.{function} takes a Module, not {_describe(given)}; {advice}")


def _require_path(given: object, function: str, advice: str = "") -> Path:
    if not isinstance(given, str | os.PathLike):
        raise Error(f"irnb.{function} takes a file's path, not {_describe(given)}")
    if "\n" in str(given):
        raise Error(f"irnb.{function} takes a file's path, and this has several lines{advice}")
    return Path(given)


def _require_tool(given: object) -> str:
    if not isinstance(given, str | os.PathLike):
        raise Error(f"a tool is given by its name or its path, not by {_describe(given)}")
    return os.fsdecode(given)


def _require_text(function: str, **options: object) -> None:
    for keyword, value in options.items():
        if not isinstance(value, str | None):
            raise Error(f"irnb.{function} takes a str for '{keyword}', not {_describe(value)}")


def _describe(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _display_hook(name: str) -> Callable[..., Any]:
    """A method that imports the views only when something is first shown."""
    return lambda value, **options: getattr(import_module("irnb.widgets.display"), name)(value, **options)


_HOOKS = {"_repr_mimebundle_": "static_bundle", "_ipython_display_": "show", "_display_": "live_view"}
for _shown in (Module, Trace, Step, Graph):
    for _method, _function in _HOOKS.items():
        setattr(_shown, _method, _display_hook(_function))
Trace.save_html = Graph.save_html = save_html  # type: ignore[attr-defined]
