"""`%%mlir` and `%mlir`: a thin layer over the Python API."""

from __future__ import annotations

import argparse
import difflib
import io
import keyword
import shlex
import threading
from collections.abc import Callable
from importlib import import_module
from itertools import compress, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from IPython.display import display

import irnb
from irnb.ir import Error, Module, progress
from irnb.widgets.cell_progress import CellProgress
from irnb.widgets.completion import OptionMatcher

# The rest of irnb is imported in the background, or where it is used.
if TYPE_CHECKING:
    from irnb.api import Parameters
    from irnb.dataflow import Graph
    from irnb.trace import Trace


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; %%mlir? explains the options")


_SWITCH = {"action": "store_true"}
_OPTIONS: dict[str, dict[str, Any]] = {
    "--step": _SWITCH,
    "--pipeline": {},
    "--to": {},
    "--graph": _SWITCH,
    "--run": {"nargs": "*"},
    "--inspect": {"nargs": "*"},
    "--entry": {},
    "--parameters": {"action": "append"},
    "--random-weights": _SWITCH,
    "--seed": {"type": int},
    "--replay": _SWITCH,
    "--tool": {},
    "--read-with": {},
}
_PARSER = _Parser(add_help=False, allow_abbrev=False)
_PARSER.add_argument("words", nargs="*")
for _option, _settings in _OPTIONS.items():
    _PARSER.add_argument(_option, **_settings)


@magics_class
class MlirMagics(Magics):
    shell: InteractiveShell
    _raw_cell = ""
    _undo_formatter: Callable[[], object] | None = None

    def begin_cell(self, info: Any) -> None:
        self._raw_cell = info.raw_cell or ""  # IPython drops the blank lines above a magic, but the editor numbers them
        progress.listen(CellProgress(self._is_notebook))

    def end_cell(self, result: Any = None) -> None:
        progress.report(None)
        progress.listen(None)
        self._restore_formatter()

    @property
    def _is_notebook(self) -> bool:
        return hasattr(self.shell, "kernel")

    @no_var_expand
    @line_cell_magic
    def mlir(self, line: str, cell: str | None = None) -> Any:
        """Parse MLIR, and show it, step through its passes, draw its dispatches or run it.

        Usage::

          %%mlir [NAME] [options]       the rest of the cell is MLIR
          %mlir [NAME] PATH [options]   the MLIR is in a file; or PATH is a compiler's log, or a .dot graph

        NAME is bound to the parsed module, unless the cell fails: to the trace for a log or --tool, and to the graph
        for a .dot file. With no options, that is shown. Options combine:

        --step
          Show what each pass does.
        --to PHASE
          Stop after input, global-optimization, dispatch-creation, flow, stream or codegen.
          Without --step, show the module as it is then.
        --pipeline TEXT
          Use these passes, as in 'func.func(canonicalize,cse)'. Without --step, show their result.
          --graph and --run start from that result.
        --graph
          Draw the dispatch graph. With --run, it is coloured by each dispatch's time.
        --run [VARIABLE ...]
          Compile, and run on the notebook's variables, or on random inputs if none are named.
          The result is the cell's value, and is shown with its statistics and its time.
        --inspect [VARIABLE ...]
          Like --run, and with its options, but name the first op that makes a NaN or an Inf.
          The cell's value is what irnb.inspect gives.
        --entry FUNCTION
          The function to run or draw.
        --parameters [SCOPE=]VARIABLE_OR_PATH
          The named parameters for --run: a mapping of key to array, or a file. It may be repeated.
        --random-weights
          For --run, make up the weights that are elided or missing.
        --seed N
          The seed of the random inputs and weights. The default is 0.
        --replay
          Step through a crash reproducer's own pipeline. --graph and --run start from its result.
        --tool TOOL [FLAG ...]
          Step through the passes of iree-compile, iree-opt, mlir-opt, torch-mlir-opt or a program at a path.
          It gets every flag that is not listed here, and all that follows a lone --.
        --read-with TOOL
          Have iree-opt or the like print the file first, as MLIR bytecode needs.

        Neither the line nor the cell has $x or {x} expanded. Tab completes options, phases, passes and tools.
        """
        options = _read_options(line)
        name, path = _name_and_path(options.words, wants_path=cell is None)
        if (foreign := self._open_foreign(options, path, cell)) is not None:
            display(foreign)
            if name:
                self.shell.user_ns[name] = foreign
            return None
        arguments = [self._variable(variable) for variable in options.run or ()]
        parameters = self._parameters(options.parameters)
        if cell is None:
            module = irnb.load(path, tool=options.read_with)
        else:
            _refuse(options, "MLIR in a cell", "read_with")
            module = irnb.parse(cell, name="cell", first_line=self._first_line())

        program = module
        if options.replay:
            _refuse(options, "--replay", "pipeline", "to")
            display(trace := irnb.replay(module))
            program = trace[-1].module
        elif options.step or options.pipeline is not None or options.to is not None:
            trace = irnb.lower(module, options.pipeline, options.to)
            display(trace if options.step else trace[-1].module)
            if options.pipeline is not None:
                program = trace[-1].module
        elif not options.graph and options.run is None:
            display(module)
        graph = irnb.graph(program, options.entry) if options.graph and options.inspect is None else None
        result = None
        seed = options.seed or 0
        settings = {"entry": options.entry, "parameters": parameters, "random_weights": options.random_weights and seed}
        if options.inspect is not None:  # a run shows its own graph
            result = irnb.inspect(program, *(arguments or _random_arguments(program, options.entry, seed)), **settings)
        elif options.run is not None:
            result = self._run(program, arguments, graph, seed=seed, **settings)
        elif graph:
            display(graph)
        if name:
            self.shell.user_ns[name] = module
        return result

    def _run(self, module: Module, arguments: list[Any], graph: Graph | None, **options: Any) -> Any:
        from irnb.widgets.running import timed_run

        try:
            result, summary = timed_run(module, arguments, graph, **options)
        finally:
            if graph:
                display(graph)
        if result is None or not self._is_notebook:
            display(summary)
        else:
            self._format_as(result, summary._repr_html_())
        return result

    def _format_as(self, result: object, html: str) -> None:
        """The cell's value stays an array, but shows as `html` for as long as the cell runs."""
        self._restore_formatter()
        formatter, kind = self.shell.display_formatter.formatters["text/html"], type(result)  # type: ignore[union-attr]
        usual: Any = formatter.for_type(kind, lambda value: html if value is result else usual and usual(value))
        self._undo_formatter = lambda: formatter.for_type(kind, usual) if usual else formatter.pop(kind, None)

    def _restore_formatter(self) -> None:
        if self._undo_formatter:
            self._undo_formatter()
        self._undo_formatter = None

    def _open_foreign(self, options: argparse.Namespace, path: str, cell: str | None) -> Trace | Graph | None:
        """What another compiler made or makes. irnb does not parse its input, which may be anything."""
        from irnb.api import is_dot
        from irnb.syntax import clean
        from irnb.trace.dumps import LogFile, looks_like_log
        from irnb.trace.logs import trace_of

        for_modules = ("inspect", "run", "entry", "replay", "read_with")
        if options.tool is not None:
            from irnb.external import run_tool

            _refuse(options, "--tool", "graph", "to", "pipeline", *for_modules)
            source = Path(path) if cell is None else "\n" * (self._first_line() - 1) + clean(cell)
            return run_tool(options.tool, source, options.flags)
        if cell is None and is_dot(path):
            _refuse(options, "a .dot file", "step", "to", "pipeline", *for_modules)
            return irnb.graph(path)
        if cell is None and looks_like_log(Path(path)):
            _refuse(options, "a log (pick a step, and use its .module)", "graph", "to", "pipeline", *for_modules)
            return irnb.load_log(path)
        if (
            cell is not None
            and len((pasted := LogFile("cell", io.BytesIO(clean(cell).encode(errors="replace")))).heads) > 1
        ):
            _refuse(options, "a log", "graph", "to", "pipeline", *for_modules)
            return trace_of(pasted)
        return None

    def _first_line(self) -> int:
        above, found, _ = self._raw_cell.partition("%%mlir")
        return 2 + (above.count("\n") if found else 0)

    def _variable(self, name: str) -> Any:
        if name in self.shell.user_ns:
            return self.shell.user_ns[name]
        if not name.isidentifier():
            raise Error(f"--run takes the names of variables, with spaces between them, and '{name}' is not a name")
        close = difflib.get_close_matches(name, self.shell.user_ns.keys() - self.shell.user_ns_hidden.keys(), 1)
        raise Error(f"there is no variable '{name}'" + (f"; did you mean '{close[0]}'?" if close else ""))

    def _parameters(self, words: list[str] | None) -> Parameters:
        from irnb.abi.parameters import split_scope

        sources: list[Any] = []
        for word in words or ():
            scope, name = split_scope(word)
            is_variable = name.isidentifier() and (name in self.shell.user_ns or not Path(name).exists())
            source = self._variable(name) if is_variable else name
            sources.append({scope: source} if scope else source)
        return sources[0] if len(sources) == 1 else sources or None


def _read_options(line: str) -> argparse.Namespace:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""  # a backslash is part of a Windows path
    words: list[str] = []
    try:
        for word in takewhile(lambda word: word != "#", lexer):  # a lone # starts a comment
            if words[-2:-1] == ["--pipeline"] and _is_unfinished(words[-1]) and not word.startswith("--"):
                words[-1] += f" {word}"
            else:
                words.append(word)
    except ValueError:
        raise Error("a quote in the options is never closed") from None
    end = words.index("--") if "--" in words else len(words)
    ours, flags = words[:end], words[end + 1 :]
    if any(word.partition("=")[0] == "--tool" for word in ours):
        theirs = [word.startswith("-") and word.partition("=")[0] not in _OPTIONS for word in ours]
        flags = [*compress(ours, theirs), *flags]
        ours = [word for word, is_theirs in zip(ours, theirs, strict=True) if not is_theirs]
    elif flags:
        raise Error("what follows -- goes to a tool, so it needs --tool")
    options = _PARSER.parse_intermixed_args(ours, argparse.Namespace(flags=flags))
    if options.inspect is not None:
        _refuse(options, "--inspect", "run")
        options.run = options.inspect
    if options.seed is not None and ((options.run != [] and not options.random_weights) or options.seed < 0):
        raise Error("--seed takes a number from 0 up, and needs --run with no variables or with --random-weights")
    if (options.parameters or options.random_weights) and options.run is None:
        raise Error(f"--{'parameters' if options.parameters else 'random-weights'} needs --run")
    if options.entry is not None:
        if options.run is None and not options.graph:
            raise Error("--entry needs --run or --graph")
        options.entry = options.entry.removeprefix("@")
    return options


def _refuse(options: argparse.Namespace, what: str, *names: str) -> None:
    for name in names:
        if getattr(options, name) not in (None, False):
            raise Error(f"--{name.replace('_', '-')} does not go with {what}")


def _is_unfinished(pipeline: str) -> bool:
    """So that a pipeline with spaces needs no quotes."""
    return pipeline.endswith(",") or sum(map(pipeline.count, "({")) > sum(map(pipeline.count, ")}"))


def _name_and_path(words: list[str], wants_path: bool) -> tuple[str | None, str]:
    if wants_path and not words:
        raise Error("%mlir needs a file's path; for MLIR in the cell, write %%mlir on its first line")
    names, path = (words[:-1], words[-1]) if wants_path else (words, "")
    if len(names) > 1:
        usage = "%mlir takes a name and a path (in quotes if it has spaces)" if wants_path else "%%mlir takes one name"
        raise Error(f"{usage}, but was given: {' '.join(words)}")
    if names and (not names[0].isidentifier() or keyword.iskeyword(names[0])):
        raise Error(f"'{names[0]}' cannot be the name of a Python variable")
    return names[0] if names else None, path


def _random_arguments(module: Module, entry: str | None, seed: int) -> list[Any]:
    from irnb.abi import Signature, entry_point

    if arguments := Signature.of(entry_point(module, entry)).random_arguments(seed):
        print(f"On random inputs (seed {seed}). To use your own, name their variables after --inspect.")
    return arguments


class _WarmUp:
    """Imports irnb, and starts numba and LLVM, in the background once the cell that loaded the extension has ended.

    Two threads that import one package can each see the other's part half done, so a cell waits for the imports.
    """

    def __init__(self) -> None:
        self._thread = threading.Thread(target=self._run, name="irnb-warm-up", daemon=True)
        self._imported = threading.Event()

    def start(self, result: Any = None) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def wait(self, info: Any = None) -> None:
        if self._thread.is_alive():
            self._imported.wait()

    def _run(self) -> None:
        try:
            import_module("irnb.api")
            executor = import_module("irnb.runtime.executor")
        finally:
            self._imported.set()
        executor.warm_up()


def register(shell: InteractiveShell) -> None:
    magics = MlirMagics(shell)
    shell.register_magics(magics)
    shell.events.register("pre_run_cell", magics.begin_cell)
    shell.events.register("post_run_cell", magics.end_cell)
    shell.Completer.custom_matchers.append(OptionMatcher(_OPTIONS))
    warm_up = _WarmUp()
    shell.events.register("pre_run_cell", warm_up.wait)
    shell.events.register("post_run_cell", warm_up.start)
