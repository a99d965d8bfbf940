"""Lets a result show itself, without this layer importing the views until it does."""

from __future__ import annotations

from importlib import import_module
from typing import Any


class Shown:
    def __repr__(self) -> str:
        return import_module("irnb.widgets.verdicts").text_of(self)

    def _repr_html_(self) -> str:
        return import_module("irnb.widgets.verdicts").html_of(self)


class Finding(Shown):
    def view(self) -> Any:
        """Its graph as a widget, coloured by error, with the culprit selected."""
        return import_module("irnb.widgets.verdicts").graph_view(self)
