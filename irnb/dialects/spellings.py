"""Ways to declare ops that irnb only shows, and spellings that have been replaced or removed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from irnb.ir import Builder, DenseArray, Op, OpaqueAttribute, OpDefinition, Type, define
from irnb.ir.definitions import OPAQUE, lookup
from irnb.ir.ops import MALFORMED, SEGMENTS
from irnb.ir.types import i32
from irnb.syntax.formats import Element, State, compile_format, directive
from irnb.syntax.parser import Parser

Upgrade = Callable[[Op, Builder], None]

_OTHER_READINGS: list[tuple[OpDefinition, str]] = []


def shown(name: str, *formats: str, **traits: Any) -> OpDefinition:
    """Declares an op that can be read and shown, but neither lowered nor run."""
    own = traits.pop("upgrade", None)

    def upgrade(op: Op, build: Builder) -> None:
        try:
            if own:
                own(op, build)
        except MALFORMED:
            op.definition = OPAQUE
        if not _has_todays_parts(op):  # the generic form of another version
            op.definition = OPAQUE

    return define(name, *formats, display_only=True, upgrade=upgrade, **traits)


def _has_todays_parts(op: Op) -> bool:
    definition, count = op.definition, len(op.operands)
    if definition.regions not in (None, len(op.regions)):
        return False
    if definition.variadic_groups > 1:
        sizes = op.attributes.get(SEGMENTS)
        return isinstance(sizes, tuple) and len(sizes) == len(definition.groups)
    return count >= len(definition.groups) - 1 if definition.variadic_groups else count == len(definition.groups)


def replaced(name: str, *formats: str, by: Upgrade, **traits: Any) -> None:
    """Declares an old op that `by` turns into one of today's. If it does not, the op stays as it was."""
    shown(name, *formats, upgrade=by, **traits)


def removed(name: str, spelling: str, **traits: Any) -> None:
    """Adds an old form of a declared op. It is printed as it was, unless its `upgrade` replaces it."""
    also_read(name, OpDefinition(name, [spelling], display_only=True, **traits))


def also_read(name: str, other: OpDefinition) -> None:
    """Lets text under `name` be another op, if it fits none of the formats so far."""
    definition = lookup(name)
    definition.formats = (*definition.formats, f"&other_reading({len(_OTHER_READINGS)})")
    _OTHER_READINGS.append((other, other.formats[0]))


@directive("other_reading")
class _OtherReading(Element):
    number: str

    def parse(self, parser: Parser, state: State) -> None:
        state.definition, spelling = _OTHER_READINGS[int(self.number)]
        compile_format(spelling).parse(parser, state)


def become(op: Op, name: str, **attributes: Any) -> None:
    """Makes it another op with the same operands, results and regions."""
    op.name, op.definition = name, lookup(name)
    op.attributes.update(attributes)


def gives(*types: Type) -> Callable[[Op], list[Type]]:
    """Infers results of fixed types."""
    return lambda op: list(types)


def type_of_group(name: str) -> Callable[[Op], list[Type]]:
    """Infers results of the types of an operand group."""
    return lambda op: [value.type for value in op.group(name)]


def equal_groups(op: Op, build: Builder) -> None:
    """The generic form gives no sizes for operand groups that are equally long."""
    if SEGMENTS not in op.attributes:
        groups, variadic = op.definition.groups, op.definition.variadic_groups
        size = (len(op.operands) - len(groups) + variadic) // variadic
        op.attributes[SEGMENTS] = DenseArray((size if arity else 1 for _, arity in groups.values()), i32)


def without(**defaults: Any) -> Upgrade:
    """Drops attributes that the generic form spells out although they have these values."""

    def upgrade(op: Op, build: Builder) -> None:
        for name, default in defaults.items():
            if op.attributes.get(name) == default:
                del op.attributes[name]

    return upgrade


def keyword_of(attribute: Any) -> Any:
    """`add` for the generic form's `#vector.kind<add>`."""
    return attribute.text.partition("<")[2][:-1] if isinstance(attribute, OpaqueAttribute) else attribute
