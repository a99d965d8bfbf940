"""Creates ops at an insertion point, folding them on the way."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from irnb.ir.attributes import Attribute, make_constant
from irnb.ir.definitions import lookup
from irnb.ir.diagnostics import Location
from irnb.ir.ops import Block, Op, Region, Value, flatten_groups
from irnb.ir.types import ComplexType, Type, index

Group = Value | Sequence[Value] | None


class Builder:
    """Inserts ahead of `anchor`, or at the block's end. New ops get `location`, and are noted in `created`."""

    def __init__(self, block: Block, anchor: Op | None = None, location: Location | None = None) -> None:
        self.block = block
        self.anchor = anchor
        self.location = location
        self.created: list[Op] = []

    @staticmethod
    def before(op: Op) -> Builder:
        assert op.block is not None
        return Builder(op.block, op, op.location)

    @staticmethod
    def after(op: Op) -> Builder:
        assert op.block is not None
        return Builder(op.block, op.next, op.location)

    def inside(self, block: Block) -> Builder:
        """A builder with the same location for the end of another block."""
        return Builder(block, None, self.location)

    def insert(self, op: Op) -> Op:
        self.created.append(op)
        return self.block.insert(op, self.anchor)

    def op(
        self,
        name: str,
        groups: Sequence[Group] = (),
        types: Sequence[Type] | None = None,
        bodies: Sequence[Block] = (),
        /,
        **attributes: Attribute,
    ) -> Op:
        """A new op from its operand groups, in the order declared. Result types are inferred if not given."""
        definition = lookup(name)
        operands = flatten_groups(definition, groups, attributes)
        count = definition.regions or len(bodies)
        regions = [Region(*bodies[i : i + 1]) for i in range(count)] if count else ()
        op = Op(name, operands, types or (), attributes, regions, self.location, (), definition)
        if types is None and definition.infer:
            op.results = [Value(type, op) for type in definition.infer(op)]
        return self.insert(op)

    def value(self, name: str, *groups: Group, type: Type | None = None, **attributes: Attribute) -> Value:
        """The result of a new op, or whatever that folds to."""
        return self.folded(self.op(name, groups, None if type is None else [type], **attributes))

    def folded(self, op: Op) -> Value:
        """The result of the op just made, or what it folds to, in which case the op goes."""
        value = self.fold(op)
        if value is None:
            return op.result
        op.erase()
        return value

    def fold(self, op: Op) -> Value | None:
        """The simpler value that an op's result equals, if its definition knows one."""
        folded = op.definition.fold(op) if op.definition.fold else None
        return folded if folded is None or isinstance(folded, Value) else self.constant(folded, op.type)

    def constant(self, value: Any, type: Type = index) -> Value:
        name = "complex.constant" if isinstance(type, ComplexType) else "arith.constant"
        return self.op(name, (), [type], value=make_constant(value, type)).result

    def inline(self, block: Block, arguments: Sequence[Value], mapping: dict[Any, Any] | None = None) -> list[Value]:
        """Copies a block's ops here, and gives the values that it yields."""
        mapping = {} if mapping is None else mapping
        mapping.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops[:-1]:
            self.insert(op.clone(mapping))
        return [mapping.get(value, value) for value in block.terminator.operands]
