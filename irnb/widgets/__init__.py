"""The views of modules, traces and graphs: as ipywidgets, as static HTML and as text."""

from irnb.widgets.graph_view import GraphView
from irnb.widgets.module_view import ModuleView
from irnb.widgets.stepper import Stepper

__all__ = ["GraphView", "ModuleView", "Stepper"]
