"""Explore, step through and run ML compiler IR. In a notebook, start with `%load_ext irnb`."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from irnb.api import compile, from_torch, graph, interpret, load, load_log, lower, parse, replay, run_tool
from irnb.dataflow import Graph, Measure
from irnb.explore import rewrite_pass, rewrite_rule
from irnb.ir import Error, Module
from irnb.trace import Step, Trace

__all__ = [
    "Error",
    "Graph",
    "Measure",
    "Module",
    "Step",
    "Trace",
    "compile",
    "from_torch",
    "graph",
    "interpret",
    "load",
    "load_log",
    "lower",
    "parse",
    "replay",
    "rewrite_pass",
    "rewrite_rule",
    "run_tool",
    "save_html",
    "summarize",
]


def save_html(shown: Module | Trace | Graph, path: str | os.PathLike[str]) -> None:
    """Writes the view of a module, trace or graph as one interactive file, which needs no kernel and no network."""
    import_module("irnb.widgets.saving").save_html(shown, path)


def summarize(*arrays: Any, **named: Any) -> Any:
    """Shows each array's shape, dtype, statistics and histogram or heat map, as the result of `--run` is shown."""
    return import_module("irnb.widgets.arrays").summarize(*arrays, **named)


def load_ipython_extension(shell: Any) -> None:
    from irnb.magics import register

    register(shell)


def _display_hook(name: str) -> Callable[..., Any]:
    """A method that imports the views only when something is first shown."""
    return lambda value, **options: getattr(import_module("irnb.widgets.display"), name)(value, **options)


for _shown in (Module, Trace, Step, Graph):
    for _method, _function in (("_repr_mimebundle_", "static_bundle"), ("_ipython_display_", "show")):
        setattr(_shown, _method, _display_hook(_function))
Trace.save_html = Graph.save_html = save_html  # type: ignore[attr-defined]
