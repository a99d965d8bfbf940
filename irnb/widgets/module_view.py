"""A module's highlighted text."""

from __future__ import annotations

from typing import Any

from irnb.dialects.func import functions
from irnb.ir import Attribute, Module, plural
from irnb.syntax import print_module
from irnb.widgets.base import View, assets
from irnb.widgets.rows import TextRows


class Listing:
    """A module as it stood when it was shown."""

    def __init__(self, module: Module) -> None:
        constants: dict[str, Attribute] = {}
        self.rows = TextRows(print_module(module, constants=constants))
        ops = module.walk()[1:]
        facts = [plural(len(functions(module)), "function"), plural(len(ops), "op")]
        if opaque := sum(op.is_opaque for op in ops):
            facts.append(f"{opaque} of them opaque")
        if constants:
            facts.append(f"{plural(len(constants), 'constant')} shown by name")
        self.summary = ", ".join(facts)


class ModuleView(View):
    """A module of any length, whose rows arrive as they are scrolled to."""

    _esm = assets("shared.js", "module.js")
    _css = assets("code.css", "controls.css")

    def __init__(self, module: Module | Listing, **traits: Any) -> None:
        super().__init__(**traits)
        self._listing = module if isinstance(module, Listing) else Listing(module)

    def answer_summary(self) -> str:
        return self._listing.summary

    def answer_rows(self, **stretch: Any) -> str:
        return self._listing.rows.page(**stretch)
