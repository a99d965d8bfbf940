"""Op definitions: what irnb knows about each op name."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from irnb.ir.parts import expose

if TYPE_CHECKING:
    from irnb.ir.builder import Builder
    from irnb.ir.ops import Op
    from irnb.ir.types import Type


@dataclass(eq=False)
class OpDefinition:
    """One op's syntax, traits and hooks. `irnb.syntax.formats` describes the format strings."""

    name: str
    formats: Sequence[str] = ()  # all are read; the first is printed
    operands: str | None = None  # as in "%source %indices*", if the first format has them in another order
    results: int | None = None  # how many, if that is fixed
    regions: int | None = 0
    pure: bool = False  # no effects beyond those of the ops in its regions
    terminator: bool = False
    isolated: bool = False  # its regions cannot see outer values
    commutative: bool = False
    constant: bool = False  # its result is its `value` attribute
    # It can be read, checked and shown, but neither lowered nor run. A predicate picks such forms, and may say why.
    display_only: bool | Callable[[Op], object] = False
    default_dialect: str | None = None  # the prefix that ops in its regions may leave out
    implicit_terminator: str | None = None  # may be left out when it has no operands
    infer: Callable[[Op], Sequence[Type]] | None = None  # result types that the format does not spell
    upgrade: Callable[[Op, Builder], None] | None = None  # brings an old or generic spelling to today's, in place
    verify: Callable[[Op], None] | None = None
    symbol: tuple[str, Callable[[Op, Op], None]] | None = None  # its reference, and a check against the op named
    fold: Callable[[Op], Any] | None = None  # an existing value or a constant that equals the one result, or None
    name_hint: Callable[[Op], str] | str | None = None
    groups: dict[str, tuple[int, str]] = field(init=False)  # operand group: its position, and "", "?" or "*"
    variadic_groups: int = field(init=False)
    leading_operands: int = field(init=False)  # how many come before the first such group

    def __post_init__(self) -> None:
        spelled = self.operands if self.operands is not None else self.formats[0] if self.formats else "%arguments*"
        arities = dict(re.findall(r"%(\w+)([*?]?)", spelled))
        self.groups = {name: (position, arity) for position, (name, arity) in enumerate(arities.items())}
        self.variadic_groups = sum(map(bool, arities.values()))
        self.leading_operands = len(list(takewhile(lambda arity: not arity, arities.values())))
        expose(*self.groups, *re.findall(r"\$(\w+)", " ".join(self.formats)))


DEFINITIONS: dict[str, OpDefinition] = {}
_FAMILIES: dict[str, OpDefinition] = {}
OPAQUE = OpDefinition("", regions=None)


def define(name: str, *formats: str, formerly: str = "", **traits: Any) -> OpDefinition:
    """Declares an op. `formerly` lists its older names; a name that ends in `.*` declares a whole family."""
    definition = OpDefinition(name, formats, **traits)
    if name.endswith(".*"):
        _FAMILIES[name[:-1]] = definition
    else:
        DEFINITIONS.update(dict.fromkeys([name, *formerly.split()], definition))
    return definition


def lookup(name: str) -> OpDefinition:
    """The definition of an op under any of its names, or `OPAQUE`."""
    if definition := DEFINITIONS.get(name):
        return definition
    for prefix, family in _FAMILIES.items():
        if name.startswith(prefix):
            return DEFINITIONS.setdefault(name, replace(family, name=name))
    return OPAQUE


def is_display_only(op: Op) -> bool:
    """Whether irnb knows the op in this form, but can neither lower nor run it."""
    return why_display_only(op) is not None


def why_display_only(op: Op) -> str | None:
    """None unless the op is display-only. Otherwise, an ending for a message that says so: ": cause", or nothing."""
    trait = op.definition.display_only
    found = trait(op) if callable(trait) else trait
    return None if not found else f": {found}" if isinstance(found, str) else ""
