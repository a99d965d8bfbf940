"""Compiles and runs a module for a view, which shows the results with the time that they took."""

from __future__ import annotations

import io
import time
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from irnb import api
from irnb.abi import entry_point
from irnb.dataflow import Graph
from irnb.dataflow.measures import duration
from irnb.ir import Module
from irnb.widgets.arrays import Summary, summarize

_QUICK = 0.2  # seconds; the first call of a program that is quicker says little about the next


def timed_run(
    module: Module,
    arguments: Sequence[Any] = (),
    graph: Graph | None = None,
    entry: str | None = None,
    seed: int = 0,
    **options: Any,
) -> tuple[Any, Summary]:
    """Without arguments it runs on random ones. `options` are those of `irnb.compile`. A `graph` is profiled."""
    from irnb.runtime.profile import spare_arguments

    name, start = entry_point(module, entry).sym_name, time.perf_counter()
    program = api.compile(module, **options)
    function = program[name]
    notes = [f"compiled in {duration(time.perf_counter() - start)}"]
    if graph:  # first, since the call may write its arguments
        graph.profile(*arguments, entry=name, seed=seed, compiled=program, **options)
    if not arguments and (arguments := function.random_arguments(seed)):
        notes.append(f"on random inputs (seed {seed}): {', '.join(map(_describe, arguments[:6]))}")
        notes[-1] += ", …" * (len(arguments) > 6)
    spare, start = spare_arguments(function.signature, arguments), time.perf_counter()
    result = function(*arguments)
    first = time.perf_counter() - start
    ran = f"ran in {duration(first)}"
    if first < _QUICK:
        with redirect_stdout(io.StringIO()):  # a program may trace tensors
            start = time.perf_counter()
            function(*spare)
            ran = f"ran in {duration(time.perf_counter() - start)} (the first call in {duration(first)})"
    summary = summarize(*(result if isinstance(result, tuple) else [] if result is None else [result]))
    summary.title, summary.note = f"@{name}", " · ".join([ran, *notes])
    return result, summary


def _describe(argument: Any) -> str:
    return f"{argument.dtype}{list(argument.shape)}" if getattr(argument, "ndim", 0) else str(argument)
