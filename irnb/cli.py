"""The `irnb` command: a thin layer over the Python API, with the flags of mlir-opt and iree-run-module."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import irnb
from irnb import Error, Graph, Module, Trace
from irnb.abi.dtypes import element_name, is_inexact
from irnb.abi.parameters import split_scope
from irnb.abi.values import read_values, spell_value, write_value
from irnb.api import is_dot
from irnb.ir import plural
from irnb.syntax.text import decode
from irnb.trace.dumps import looks_like_log
from irnb.trace.steps import write_text

_THRESHOLDS = {"f16": 1e-3, "bf16": 1e-2, "f32": 1e-4, "f64": 1e-4}  # iree-run-module's


def _load(path: str) -> Module:
    return irnb.parse(decode(sys.stdin.buffer.read()), name="<stdin>") if path == "-" else irnb.load(path)


def _opt(options: argparse.Namespace) -> int:
    module, pipeline = _load(options.file), options.pass_pipeline
    if options.passes and pipeline is not None:
        raise Error(f"give either --pass-pipeline or passes as flags, such as {options.passes[0]}, not both")
    if options.passes:
        flags = (flag.lstrip("-").partition("=") for flag in options.passes)
        pipeline = ",".join(f"{name}{{{settings}}}" if settings else name for name, _, settings in flags)
    if pipeline is not None or options.to is not None:
        steps = [step for step in irnb.lower(module, pipeline, options.to) if step.language == "mlir"]
        for step in steps[1:]:
            if options.mlir_print_ir_after_all and (step.changed or not options.mlir_print_ir_after_change):
                print(f"// -----// IR Dump After {step.name} ({step.name}) //----- //\n{step.text}\n", file=sys.stderr)
        text = steps[-1].text
    elif options.mlir_print_ir_after_all:
        raise Error("no pass runs; name some with --pass-pipeline, or use the default ones with --to=codegen")
    else:
        text = str(module)
    text = text.rstrip("\n") + "\n"
    sys.stdout.write(text) if options.output == "-" else write_text(options.output, text)
    return 0


def _run(options: argparse.Namespace) -> int:
    arguments = read_values(options.input)
    expected = read_values(options.expected_output)
    sources = [{scope: path} if scope else path for scope, path in map(split_scope, options.parameters)]
    program = irnb.compile(
        _load(options.module or options.file), sources or None, random_weights=options.random_weights
    )
    function = program[name := (options.function or program.entry).removeprefix("@")]
    print(f"EXEC @{name}")
    returned = function(*arguments)
    results = list(map(np.asarray, returned if isinstance(returned, tuple) else [] if returned is None else [returned]))
    for flag, given in (("--output", options.output), ("--expected_output", expected)):
        if given and len(given) != len(results):
            raise Error(f"@{name} has {plural(len(results), 'result')}, but {flag} names {len(given)}")
    for number, (result, target) in enumerate(zip(results, options.output or ["-"] * len(results), strict=True)):
        if target not in ("", "-"):
            write_value(target, result)
        elif target and (options.output or not options.expected_output):
            print(f"result[{number}]: {spell_value(result, options.output_max_element_count)}")
    pairs = enumerate(zip(results, expected, strict=False))
    failures = [f"result[{i}]: {why}" for i, (a, b) in pairs if b is not None and (why := _difference(a, b, options))]
    if options.expected_output:
        print(
            "\n".join(f"[FAILED] {line}" for line in failures) or "[SUCCESS] all results match their expected values."
        )
    return int(bool(failures))


def _difference(result: np.ndarray, wanted: Any, options: argparse.Namespace) -> str | None:
    expected = np.asarray(wanted)  # a bare number has no type to compare
    element, other = element_name(result.dtype), element_name(expected.dtype)
    if result.shape != expected.shape or (expected is wanted and element.lstrip("u") != other.lstrip("u")):
        return f"it is {spell_value(result, 0)}, not {spell_value(expected, 0)}"
    if is_inexact(result.dtype):
        limit, wide = getattr(options, f"expected_{element}_threshold", 0), np.complex128
        agrees = np.isclose(result.astype(wide), expected.astype(wide), options.expected_rtol, limit, equal_nan=True)
    else:
        agrees = result == (expected.astype(result.dtype) if expected is wanted else expected)
    if agrees.all():
        return None
    place = tuple(map(int, np.unravel_index(agrees.argmin(), result.shape)))
    count = f"{agrees.size - np.count_nonzero(agrees)} of {agrees.size} differ"
    return f"element {list(place)} is {result[place]!s}, not {expected[place]!s}; {count}"


def _view(options: argparse.Namespace) -> int:
    path = Path(options.file)
    shown: Module | Trace | Graph
    if is_dot(path):
        shown = irnb.graph(path)
    elif options.file != "-" and looks_like_log(path):
        if options.graph or options.pass_pipeline or options.to:
            raise Error("a log already has its steps, and no graph; leave out --graph, --pass-pipeline and --to")
        shown = irnb.load_log(path)
    else:
        shown = module = _load(options.file)
        if options.pass_pipeline or options.to or not (options.graph or module.unrunnable_ops):
            shown = irnb.lower(module, options.pass_pipeline, options.to)
        if options.graph:
            shown = irnb.graph(shown[-1].module if isinstance(shown, Trace) else module)
    output = options.output or f"{'stdin' if options.file == '-' else path.name}.html"
    irnb.save_html(shown, output)
    print(output)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("irnb", description="Lower, run and view ML compiler IR.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=version("irnb"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Any, about: str) -> argparse.ArgumentParser:
        added = commands.add_parser(action.__name__[1:], help=about, description=about, allow_abbrev=False)
        added.set_defaults(action=action)
        added.add_argument("file", nargs="?", default="-", help="standard input, if left out")
        return added

    opt = command(_opt, "Run passes and print the result, as mlir-opt does. A pass may also be given as a flag: --cse.")
    run = command(_run, "Compile a module and call one of its functions, as iree-run-module does.")
    view = command(_view, "Write the stepper or the graph of a module, a log or a .dot file as one page of HTML.")
    for each in (opt, view):
        each.add_argument("--pass-pipeline", metavar="TEXT", help="such as 'builtin.module(canonicalize,cse)'")
        each.add_argument("--to", metavar="PHASE", help="run the default pipeline up to the end of this phase")
    opt.add_argument("-o", "--output", default="-", metavar="FILE")
    opt.add_argument("--mlir-print-ir-after-all", action="store_true", help="print each step to standard error")
    opt.add_argument("--mlir-print-ir-after-change", action="store_true", help="but only those that change something")
    view.add_argument(
        "-o", "--output", metavar="FILE", help="the default is the input's name with .html, in this folder"
    )
    view.add_argument("--graph", action="store_true", help="the dispatch graph in place of the stepper")
    run.add_argument("--module", metavar="FILE", help="another way to name the file")
    run.add_argument("--function", metavar="NAME")
    for flag, form, about in (
        ("--input", "VALUE", "2x2xf32=1 2 3 4, 4xi32=7, 3.5, @x.npy or 2x2xbf16=@x.bin"),
        ("--output", "TARGET", "@y.npy, +y.npy to add to it, @y.bin, - to print it, or nothing to drop it"),
        ("--expected_output", "VALUE", "as for --input, or (ignored). The exit status is 1 if a result differs"),
        ("--parameters", "[SCOPE=]FILE", ".safetensors, .gguf or .irpa"),
    ):
        run.add_argument(flag, action="append", default=[], metavar=form, help=about)
    run.add_argument("--random-weights", action="store_true", help="make up the weights that are elided or missing")
    run.add_argument("--output_max_element_count", type=int, default=1024, metavar="N")
    run.add_argument("--expected_rtol", type=float, default=1e-5, metavar="X")
    for element, default in _THRESHOLDS.items():
        run.add_argument(f"--expected_{element}_threshold", type=float, default=default, metavar="X")
    run.add_argument("--device", help="ignored, so that IREE's commands can be pasted")
    return parser


def main(words: Sequence[str] | None = None) -> int:
    """Gives the exit status."""
    parser = _parser()
    options, others = parser.parse_known_args(words)
    if others and (options.action is not _opt or not all(word.startswith("-") for word in others)):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    options.passes = others
    try:
        return options.action(options)
    except Error as error:
        print(error, file=sys.stderr)
        return 1
    except BrokenPipeError:  # as under `| head`
        sys.stdout = None
        return 1
    except KeyboardInterrupt:
        return 130
