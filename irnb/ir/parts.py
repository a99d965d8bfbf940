"""Lets an op's operand groups and attributes be read by name: `op.source`, `op.indices`.

Each name is a property. A `__getattr__` would need no list of names, but Python 3.11 then reads every field of every op
by its slowest path, which costs the passes a sixth of their time.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irnb.ir.ops import Op

SEGMENTS = "operandSegmentSizes"
UNREAD = "<unread>"  # on an op that irnb knows but kept opaque: why its text matched none of its spellings


class Parts:
    __slots__ = ()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def expose(*names: str) -> None:
    """Declaring an op does this for the names in its formats."""
    for name in names:
        if name not in vars(Parts):
            setattr(Parts, name, _part(name))


def _part(name: str) -> property:
    def read(op: Op) -> Any:
        definition = op.definition
        if name not in definition.groups:
            try:
                return op.attributes[name]
            except KeyError:
                if UNREAD in op.attributes:
                    raise op.unread() from None
                raise AttributeError(f"{op.name} has no '{name}'", name=name) from None
        position, arity = definition.groups[name]
        if position < definition.leading_operands and position < len(op.operands):
            return op.operands[position]
        if arity == "*" and position < 2 and SEGMENTS in op.attributes:  # such as linalg's inputs and outputs
            sizes = op.attributes[SEGMENTS]
            if len(sizes) == 2 == len(definition.groups):
                return op.operands[sizes[0] :] if position else op.operands[: sizes[0]]
        values = op.group(name)
        return values if arity == "*" else values[0] if values else None

    return property(read)


# Attributes that a directive spells, so that no format names them.
expose(
    "arg_attrs", "assumptions", "bare_storage", "case_operand_segments", "case_values", "cases", "entry_points",
    "function_ref", "function_type", "initial_value", "iterator_types", "lifetime_intervals", "lowerBoundsMap",
    "res_attrs", "resource_encodings", "static_lower", "static_step", "static_upper", "sym_visibility", "tied_operands",
    "upperBoundsMap",
)  # fmt: skip
