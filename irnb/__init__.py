"""Explore, step through and run ML compiler IR. In a notebook, start with `%load_ext irnb`."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irnb.api import (
        compile,
        from_torch,
        graph,
        inspect,
        interpret,
        load,
        load_log,
        lower,
        parse,
        replay,
        run_tool,
        save_html,
    )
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

# Each name is imported on first use, so that `%load_ext irnb` returns at once. The others are in `api`.
_HOMES = {
    "Error": "ir",
    "Measure": "dataflow",
    "Run": "debug.inspection",
    "find_bad_dispatch": "debug.bad_dispatch",
    "find_bad_pass": "debug.bad_pass",
    "reduce": "debug.reduction",
    "rewrite_pass": "explore",
    "rewrite_rule": "explore",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("irnb")
    if name in __all__:
        import_module("irnb.api")  # it registers the dialects and the views
        return globals().setdefault(name, getattr(import_module(f"irnb.{_HOMES.get(name, 'api')}"), name))
    if not name.isidentifier() or not find_spec(f"irnb.{name}"):
        raise AttributeError(f"module 'irnb' has no attribute '{name}'")
    return import_module(f"irnb.{name}")


def __dir__() -> list[str]:
    return __all__


def summarize(*arrays: Any, **named: Any) -> Any:
    """Shows each array's shape, dtype, statistics and histogram or heat map, as the result of `--run` is shown."""
    return import_module("irnb.widgets.arrays").summarize(*arrays, **named)


def load_ipython_extension(shell: Any) -> None:
    from irnb.magics import register

    register(shell)
