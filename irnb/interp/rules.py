"""The table of what each op does.

A rule is `f(interpreter, op, *operands)`. It returns the value of the op's one result, or a list with a value for each
result; an op without results may return None. A list is always read as the results, so a value that is itself a list
must be wrapped in one. Tensors, memrefs and buffer views are ndarrays, and scalars are NumPy scalars.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from irnb.dialects.elementwise import is_elementwise
from irnb.ir import Op
from irnb.ir.definitions import why_display_only

Rule = Callable[..., Any]
Refusal = Callable[[Op], str | None]
_F = TypeVar("_F", bound=Rule)

ELEMENTWISE = "<elementwise>"  # the name that the rule for all of `dialects.elementwise` goes under
RULES: dict[str, Rule] = {}
GRID_OPS: set[str] = set()
_FAMILIES: dict[str, tuple[Rule, Refusal | None]] = {}


def rule(*names: str, on_grids: bool = False) -> Callable[[_F], _F]:
    """Registers the rule for some ops. `on_grids` says that it also takes arrays for scalars (see `grid`)."""

    def register(function: _F) -> _F:
        RULES.update(dict.fromkeys(names, function))
        GRID_OPS.update(names if on_grids else ())
        return function

    return register


def rule_family(prefix: str, refusal: Refusal | None = None) -> Callable[[_F], _F]:
    """Registers the rule for ops with a prefix and no rule of their own. `refusal` may say why one cannot be run."""

    def register(function: _F) -> _F:
        _FAMILIES[prefix] = function, refusal
        return function

    return register


def find_rule(op: Op) -> Rule:
    """The op's rule. If it has none, an Error says why."""
    if (cause := why_display_only(op)) is not None:
        raise op.error(f"irnb cannot run this op{cause}")
    if not op.is_opaque:
        if is_elementwise(op):
            RULES.setdefault(op.name, RULES[ELEMENTWISE])
        if op.name in RULES:
            return RULES[op.name]
        for prefix, (function, refusal) in _FAMILIES.items():
            if op.name.startswith(prefix):
                if refusal and (reason := refusal(op)):
                    raise op.error(reason)
                return function
    raise op.error("irnb cannot run this op")
