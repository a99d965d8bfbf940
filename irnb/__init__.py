"""Explore, step through and run ML compiler IR. In a notebook, start with `%load_ext irnb`."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from irnb.api import compile, from_torch, graph, inspect, interpret, load, load_log, lower, parse, replay, run_tool
from irnb.dataflow import Graph, Measure
from irnb.explore import rewrite_pass, rewrite_rule
from irnb.ir import Error, Module
from irnb.trace import Step, Trace

__all__ = [
    "Error",
    "Graph",
    "Measure",
    "Module",
    "Run",
    "Step",
    "Trace",
    "compile",
    "find_bad_dispatch",
    "find_bad_pass",
    "from_torch",
    "graph",
    "inspect",
    "interpret",
    "load",
    "load_log",
    "lower",
    "parse",
    "reduce",
    "replay",
    "rewrite_pass",
    "rewrite_rule",
    "run_tool",
    "save_html",
    "summarize",
]

# These bring the passes and the runtime with them, so each is imported on first use.
_LAZY = {"Run": "inspection", "find_bad_dispatch": "bad_dispatch", "find_bad_pass": "bad_pass", "reduce": "reduction"}


def __getattr__(name: str) -> Any:
    if name == "widgets":
        return import_module("irnb.widgets")
    if name == "__version__":
        return import_module("importlib.metadata").version("irnb")
    if name not in _LAZY:
        raise AttributeError(f"module 'irnb' has no attribute '{name}'")
    return getattr(import_module(f"irnb.debug.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__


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


_HOOKS = {"_repr_mimebundle_": "static_bundle", "_ipython_display_": "show", "_display_": "live_view"}
for _shown in (Module, Trace, Step, Graph):
    for _method, _function in _HOOKS.items():
        setattr(_shown, _method, _display_hook(_function))
Trace.save_html = Graph.save_html = save_html  # type: ignore[attr-defined]
