"""Values, ops, blocks and regions, with use lists kept up to date."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from irnb.ir.attributes import Attribute, Dense, DenseArray, Number
from irnb.ir.definitions import OPAQUE, OpDefinition, lookup
from irnb.ir.diagnostics import Error, Location
from irnb.ir.naming import assign_names
from irnb.ir.parts import SEGMENTS as SEGMENTS
from irnb.ir.parts import UNREAD as UNREAD
from irnb.ir.parts import Parts
from irnb.ir.types import Type, i32

MALFORMED = (AssertionError, AttributeError, LookupError, TypeError, ValueError, ArithmeticError, StopIteration)


class MissingPart(Error, AttributeError):
    """Code that goes by an op's name has asked an unread op for one of its parts."""


class Value:
    """An op's result or a block's argument. `uses` counts how often each op has it as an operand.

    `op` is its `owner` if that is an op, and None for a block's argument.
    Only an argument that was written with a `loc(...)` has a `location`.
    """

    __slots__ = ("location", "name", "op", "owner", "type", "uses")

    def __init__(self, type: Type, owner: Op | Block | None = None, name: str | None = None) -> None:
        self.type: Any = type
        self.owner = owner
        self.op = owner if isinstance(owner, Op) else None
        self.name = name
        self.uses: dict[Op, int] = {}
        self.location: Location | None = None

    @property
    def index(self) -> int:
        assert self.owner is not None
        return (self.owner.results if isinstance(self.owner, Op) else self.owner.arguments).index(self)

    def defined_by(self, *names: str) -> Op | None:
        op = self.op
        return op if op is not None and op.name in names else None

    @property
    def constant(self) -> Any:
        """Its Python value if it is a scalar constant, else None."""
        owner = self.op
        if owner is None or not owner.definition.constant:
            return None
        value = owner.attributes.get("value")
        if owner.name == "complex.constant":
            return complex(*map(float, value))  # type: ignore[arg-type]
        return value.value if isinstance(value, Number) else value if isinstance(value, int | str) else None

    @property
    def dense(self) -> Dense | None:
        """Its elements, if it is a constant that spells them."""
        op = self.op
        if op is None or not op.definition.constant:
            return None
        value = op.attributes.get("value")
        return value if isinstance(value, Dense) else None

    def replace_uses(self, new: Value, within: Iterable[Op] | None = None) -> None:
        """Makes its users, or just those given, use `new`."""
        uses = self.uses
        for user in list(uses if within is None else within):
            if count := uses.pop(user, 0):
                operands = list(user.operands)
                position = -1
                for _ in range(count):
                    position = operands.index(self, position + 1)
                    operands[position] = new
                user.operands = tuple(operands)
                new.uses[user] = new.uses.get(user, 0) + count

    def __repr__(self) -> str:
        if self.name is None and (owner := self.op or (self.owner.op if isinstance(self.owner, Block) else None)):
            outer = [owner, *owner.ancestors()][self.op is not None :]
            if scope := next((op for op in outer if op.definition.isolated), None):
                assign_names(scope)
        return f"%{self.name or '?'}"


class Op(Parts):
    """An operation. Operand groups and attributes can be read by name: `op.source`, `op.indices`."""

    __slots__ = (
        "attributes",
        "block",
        "definition",
        "location",
        "name",
        "next",
        "operands",
        "previous",
        "regions",
        "results",
        "successors",
    )

    def __init__(
        self,
        name: str,
        operands: Sequence[Value] = (),
        types: Iterable[Type] = (),
        attributes: dict[str, Attribute] | None = None,
        regions: Sequence[Region] = (),
        location: Location | None = None,
        successors: Sequence[Block] = (),
        definition: OpDefinition | None = None,
    ) -> None:
        self.definition = definition = definition or lookup(name)
        self.name = definition.name or name
        self.operands: tuple[Value, ...] = tuple(operands)
        self.results: list[Value] = []
        for type in types:
            self.results.append(Value(type, self))
        self.attributes = {} if attributes is None else attributes
        self.regions = tuple(regions)
        self.successors = tuple(successors)
        self.location = location
        self.block: Block | None = None
        self.previous: Op | None = None
        self.next: Op | None = None
        for operand in operands:
            uses = operand.uses
            uses[self] = uses[self] + 1 if self in uses else 1
        for region in regions:
            region.op = self

    def unread(self) -> Error:
        return MissingPart(self.error("it can only be shown").message, self.location)

    def group(self, name: str) -> tuple[Value, ...]:
        """The operands of one group."""
        definition, operands = self.definition, self.operands
        groups = definition.groups
        if name not in groups and UNREAD in self.attributes:
            raise self.unread()
        position = groups[name][0]
        if not definition.variadic_groups:
            return operands[position : position + 1]
        if len(groups) == 1:
            return operands
        if sizes := self.attributes.get(SEGMENTS):
            start = sum(sizes[:position]) if position else 0
            return operands[start : start + sizes[position]]
        spare, start = len(operands) - len(groups) + 1, 0
        for other, arity in groups.values():
            if other < position:
                start += spare if arity else 1
        return operands[start : start + (spare if groups[name][1] else 1)]

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def type(self) -> Any:
        (result,) = self.results
        return result.type

    @property
    def body(self) -> Block:
        return self.regions[0].blocks[0]

    @property
    def parent(self) -> Op | None:
        block = self.block
        return block.region.op if block and block.region else None

    @property
    def line(self) -> int | None:
        """Its line in the text that was parsed. An op made by a pass has the line of what it replaced."""
        return self.location.line if self.location else None

    @property
    def is_opaque(self) -> bool:
        return self.definition is OPAQUE

    @property
    def has_graph_regions(self) -> bool:
        """Whether an op in its regions may use a value that a later one defines."""
        return self.definition is OPAQUE or self.name == "builtin.module"

    @property
    def is_pure(self) -> bool:
        """Whether it can be dropped or repeated unnoticed."""
        if not self.definition.pure or not self.results:  # on memrefs, an op has effects in place of results
            return False
        for region in self.regions:
            for block in region.blocks:
                op = block.first
                while op is not None:
                    if not (op.definition.terminator or op.is_pure):
                        return False
                    op = op.next
        return True

    def error(self, message: str) -> Error:
        if UNREAD in self.attributes:
            message += f" (irnb does not know this spelling of it: {self.attributes[UNREAD]})"
        return Error(f"{self.name}: {message}", self.location)

    def malformed(self, cause: Exception) -> Error:
        """The error for one of `MALFORMED`, raised by code that read the op as if it were well formed."""
        if isinstance(cause, Error):
            return cause
        return self.error(f"its operands, attributes or regions are not of the kinds it takes ({cause})")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Guards code that reads the op as if it were well formed. Generic syntax can put anything anywhere."""
        try:
            yield
        except MALFORMED as error:
            raise self.malformed(error) from error

    def ancestors(self) -> Iterator[Op]:
        op = self.parent
        while op is not None:
            yield op
            op = op.parent

    def ancestor_in(self, block: Block | None) -> Op | None:
        """This op or the one around it that lies directly in `block`."""
        op: Op | None = self
        while op is not None and op.block is not block:
            op = op.parent
        return op

    def walk(self) -> list[Op]:
        """This op and all inside it, in the order of the text. It is a snapshot, so ops may be changed meanwhile."""
        found = [self]
        if self.regions:
            self._collect(found)
        return found

    def _collect(self, found: list[Op]) -> None:
        for region in self.regions:
            for block in region.blocks:
                op = block.first
                while op is not None:
                    found.append(op)
                    if op.regions:
                        op._collect(found)
                    op = op.next

    def used_values(self) -> list[Value]:
        """Its operands, then the outer values that its regions use, each once."""
        if not self.regions:
            return list(dict.fromkeys(self.operands))
        used = dict.fromkeys(self.operands)
        inner: set[Block | None] = set()
        self._collect_uses(used, inner)
        return [v for v in used if (v.op.block if v.op else v.owner) not in inner and v.op is not self]

    def _collect_uses(self, used: dict[Value, None], blocks: set[Block | None]) -> None:
        for region in self.regions:
            for block in region.blocks:
                blocks.add(block)
                op = block.first
                while op is not None:
                    for operand in op.operands:
                        if operand.owner is not block:
                            used[operand] = None
                    if op.regions:
                        op._collect_uses(used, blocks)
                    op = op.next

    def set_operands(self, operands: Sequence[Value]) -> None:
        for operand in self.operands:
            operand.uses.pop(self, None)
        self.operands = tuple(operands)
        for operand in operands:
            uses = operand.uses
            uses[self] = uses[self] + 1 if self in uses else 1

    def set_groups(self, **groups: Sequence[Value]) -> None:
        """Replaces the named operand groups."""
        values = [groups[name] if name in groups else self.group(name) for name in self.definition.groups]
        self.set_operands(flatten_groups(self.definition, values, self.attributes))

    def detach(self) -> Op:
        """Takes it out of its block, keeping its operands and uses."""
        if (block := self.block) is not None:
            if self.previous:
                self.previous.next = self.next
            else:
                block.first = self.next
            if self.next:
                self.next.previous = self.previous
            else:
                block.last = self.previous
            self.block = self.previous = self.next = None
        return self

    def erase(self) -> None:
        """Its parts also stop pointing back at it, so that it is freed at once and not by the cycle collector."""
        for region in self.regions:
            region.op = None
            for block in region.blocks:
                block.region = None
                for argument in block.arguments:
                    argument.owner = None
                while block.last is not None:
                    block.last.erase()
        for result in self.results:
            result.owner = result.op = None
        for operand in self.operands:
            operand.uses.pop(self, None)
        self.operands = ()
        self.detach()

    def replace(self, values: Sequence[Value]) -> None:
        """Erases it in favour of `values`, which take over its results' names so that diffs stay small."""
        for result, value in zip(self.results, values, strict=True):
            if value.name is None and value.constant is None:
                value.name = result.name
            result.replace_uses(value)
        self.erase()

    def clone(self, mapping: dict[Any, Any] | None = None, location: Location | None = None) -> Op:
        """A detached deep copy. `mapping` gives stand-ins for outer values, and gains the copied ones.

        Ops that have no location get the one given.
        """
        mapping = {} if mapping is None else mapping
        operands, regions, successors = [], self.regions, self.successors
        for operand in self.operands:
            operands.append(mapping[operand] if operand in mapping else operand)  # faster than `get`
        copy = Op(
            self.name,
            operands,
            (),
            self.attributes.copy(),
            regions and [region.clone(mapping, location) for region in regions],
            self.location or location,
            successors and [mapping.get(block, block) for block in successors],
            self.definition,
        )
        for result in self.results:
            mapping[result] = new = Value(result.type, copy, result.name)
            copy.results.append(new)
        return copy

    def __repr__(self) -> str:
        return f"<{self.name}{f' at line {self.line}' if self.location else ''}>"


class Block:
    """Arguments and a doubly linked list of ops."""

    __slots__ = ("arguments", "first", "last", "name", "region")

    def __init__(self, types: Iterable[Type] = (), name: str | None = None) -> None:
        self.arguments = [Value(type, self) for type in types] if types else []
        self.name = name
        self.first: Op | None = None
        self.last: Op | None = None
        self.region: Region | None = None

    @property
    def op(self) -> Op | None:
        return self.region.op if self.region else None

    @property
    def ops(self) -> list[Op]:
        """A snapshot of its ops."""
        ops, op = [], self.first
        while op is not None:
            ops.append(op)
            op = op.next
        return ops

    @property
    def terminator(self) -> Op:
        assert self.last is not None
        return self.last

    def add_argument(self, type: Type, name: str | None = None) -> Value:
        self.arguments.append(Value(type, self, name))
        return self.arguments[-1]

    def insert(self, op: Op, before: Op | None = None) -> Op:
        """Puts a detached op ahead of `before`, or at the end."""
        op.block, op.next = self, before
        op.previous = before.previous if before else self.last
        if op.previous:
            op.previous.next = op
        else:
            self.first = op
        if before:
            before.previous = op
        else:
            self.last = op
        return op


class Region:
    __slots__ = ("blocks", "op")

    def __init__(self, *blocks: Block) -> None:
        self.blocks: list[Block] = []
        self.op: Op | None = None
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> Block:
        block.region = self
        self.blocks.append(block)
        return block

    def clone(self, mapping: dict[Any, Any], location: Location | None = None) -> Region:
        copy = Region()
        for block in self.blocks:
            mapping[block] = new = copy.append(Block((), block.name))
            for argument in block.arguments:
                mapping[argument] = value = Value(argument.type, new, argument.name)
                value.location = argument.location
                new.arguments.append(value)
        for block in self.blocks:
            new, op = mapping[block], block.first
            while op is not None:
                new.insert(op.clone(mapping, location))
                op = op.next
        if len(self.blocks) > 1 or (self.op and self.op.has_graph_regions):  # a use may come before its definition
            copies = [op for block in copy.blocks for op in block.ops]
            if len(self.blocks) > 1 or any(op.results for op in copies):
                for op in (inner for outer in copies for inner in outer.walk()):
                    op.set_operands([mapping.get(operand, operand) for operand in op.operands])
        return copy


def flatten_groups(
    definition: OpDefinition, groups: Sequence[Value | Sequence[Value] | None], attributes: dict[str, Attribute]
) -> list[Value]:
    """The operands of the given groups. Their sizes go into `attributes` if they would be ambiguous."""
    operands: list[Value] = []
    sizes = []
    for group in groups:
        if type(group) is Value:
            operands.append(group)
            sizes.append(1)
        elif group:
            operands += group  # type: ignore[arg-type]
            sizes.append(len(group))  # type: ignore[arg-type]
        else:
            sizes.append(0)
    if definition.variadic_groups > 1:
        attributes[SEGMENTS] = _segments(len(definition.groups), *sizes)
    return operands


@lru_cache(1024)
def _segments(count: int, *sizes: int) -> DenseArray:
    return DenseArray([*sizes, *[0] * (count - len(sizes))], i32)
