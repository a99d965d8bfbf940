"""Explore, step through and run ML compiler IR. In a notebook, start with `%load_ext irnb`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from irnb.api import compile, from_torch, graph, interpret, load, load_log, lower, parse, replay, run_tool
from irnb.dataflow import Graph
from irnb.ir import Error, Module
from irnb.trace import Step, Trace

__all__ = [
    "Error",
    "Graph",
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
    "run_tool",
]


def load_ipython_extension(shell: Any) -> None:
    from irnb.magics import register

    register(shell)


def _display_hook(name: str) -> Callable[..., Any]:
    """A method that imports the views only when something is first shown."""
    return lambda value, **options: getattr(import_module("irnb.widgets.display"), name)(value, **options)


for _shown in (Module, Trace, Step, Graph):
    for _method, _function in (("_repr_mimebundle_", "static_bundle"), ("_ipython_display_", "show")):
        setattr(_shown, _method, _display_hook(_function))
