"""The views of modules, traces and graphs: as ipywidgets, as static HTML and as text."""

from importlib import import_module
from typing import Any

__all__ = ["GraphView", "ModuleView", "Stepper"]

# Importing ipywidgets would hold up `%load_ext irnb`, so each is imported on first use.
_MODULES = {"GraphView": "graph_view", "ModuleView": "module_view", "Stepper": "stepper"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
