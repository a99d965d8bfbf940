"""A module's highlighted text."""

from __future__ import annotations

from collections import Counter
from typing import Any

from irnb.dialects.func import functions
from irnb.ir import Attribute, Module, Op, plural
from irnb.rewrite.reproducer import embedded_pipeline
from irnb.syntax import print_module
from irnb.widgets.base import View, assets, script
from irnb.widgets.rows import Row, Rows

_MOST_NAMED = 4


class Listing:
    """A module as it stood when it was shown."""

    def __init__(self, module: Module) -> None:
        constants: dict[str, Attribute] = {}
        self.lines = print_module(module, constants=constants).removesuffix("\n").split("\n")
        ops = module.walk()[1:]
        facts = [plural(len(functions(module)), "function"), plural(len(ops), "op")]
        if constants:
            facts.append(f"{plural(len(constants), 'constant')} shown by name")
        sentences = [", ".join(facts)]
        if opaque := module.opaque_ops:
            sentences.append(f"{plural(len(opaque), 'opaque op')}, which cannot run: {_names(opaque)}")
        if shown := [op for op in module.unrunnable_ops if not op.is_opaque]:
            sentences.append(f"{plural(len(shown), 'op')} that irnb knows but cannot run: {_names(shown)}")
        if embedded_pipeline(module) is not None:
            sentences.append("a reproducer: --replay or irnb.replay steps through its pipeline")
        self.summary = " · ".join(sentences)


def _names(ops: list[Op]) -> str:
    names = [name for name, _ in Counter(op.name for op in ops).most_common()]
    rest = f" and {plural(len(names) - _MOST_NAMED, 'other kind')}" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest


class ModuleView(View):
    """A module of any length, whose rows arrive as they are scrolled to."""

    _esm = script("module.js")
    _css = assets("code.css", "controls.css")

    def __init__(self, module: Module | Listing, **traits: Any) -> None:
        super().__init__(**traits)
        self._listing = module if isinstance(module, Listing) else Listing(module)
        self._rows = Rows.of_text(self._listing.lines)

    def answer_module(self) -> dict[str, Any]:
        return {"summary": self._listing.summary, "rows": self._rows.opening()}

    def answer_rows(self, **stretch: Any) -> list[Row]:
        return self._rows.stretch(**stretch)
