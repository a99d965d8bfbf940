"""The registry of passes, and a pass as it stands in a pipeline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from irnb.dialects.func import is_generated
from irnb.ir import Module, Op, verify
from irnb.ir.collector import collector_paused
from irnb.ir.naming import assign_names

# A pass changes the op that it is given, and may count what it did. Its keyword-only parameters are its options.
PassFunction = Callable[..., "Counter[str] | None"]
F = TypeVar("F", bound=PassFunction)


@dataclass(frozen=True)
class Pass:
    name: str
    function: PassFunction
    whole_module: bool  # it cannot be nested under a function
    only_erases: bool = False  # so it leaves nothing to be named

    @property
    def summary(self) -> str:
        return " ".join((self.function.__doc__ or "").partition("\n\n")[0].split())

    @property
    def defaults(self) -> dict[str, Any]:
        return self.function.__kwdefaults__ or {}


PASSES: dict[str, Pass] = {}
PIPELINES: dict[str, str] = {}  # names that stand for several passes


def register_pass(name: str, *, whole_module: bool = False, only_erases: bool = False) -> Callable[[F], F]:
    """Declares a pass. The first paragraph of its docstring is what the stepper says about it."""

    def register(function: F) -> F:
        PASSES[name] = Pass(name, function, whole_module, only_erases)
        return function

    return register


@dataclass
class ScheduledPass:
    """A pass with its options, and the names of the ops, from the module inward, that it is nested under."""

    definition: Pass
    options: dict[str, Any] = field(default_factory=dict)
    anchors: tuple[str, ...] = ()
    phase: str | None = None
    verifies: bool = False  # whether the module is verified afterwards
    is_off: bool = False  # it keeps its place in a trace's pipeline, but does not run

    @collector_paused()
    def run(self, module: Module, *, names: bool = True) -> Counter[str]:
        """Changes the module in place, and counts the rules that fired.

        Without `names`, new values get theirs only when they are shown.
        """
        roots: list[Op] = [module.op]
        for anchor in self.anchors:
            inner = (op for root in roots for region in root.regions for block in region.blocks for op in block.ops)
            roots = [op for op in inner if op.definition.isolated and anchor in (op.name, "any")]
        counts, fired = [self.definition.function(root, **self.options) for root in roots], Counter[str]()
        for count in counts:
            fired.update(count)
        has_changed = fired or None in counts  # most passes find nothing to do
        if names and has_changed and not self.definition.only_erases:
            assign_names(module.op)
        module.metadata.pop("external_resources", None)  # a reproducer's pipeline was for the IR as it came
        if self.verifies:
            verify(module.op, set(filter(is_generated, module.op.body.ops)) if self.phase == "codegen" else ())
        return fired
