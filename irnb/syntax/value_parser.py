"""Reads the names of values and blocks, and keeps track of what they mean in each region."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from operator import attrgetter

from irnb.ir import Attribute, Block, Location, OpDefinition, Source, Type, Value
from irnb.ir.definitions import OPAQUE
from irnb.ir.types import UNKNOWN
from irnb.syntax.attribute_parser import FLAT_TYPE, AttributeParser
from irnb.syntax.scanner import SPACE, SUFFIX, Misuse, token

NAME = rf"{SUFFIX}(?:#[0-9]++)?"  # of a value, without its %
_RESULT = rf"%{SUFFIX}(?::[0-9]{{1,4}})?"
RESULTS = rf"{_RESULT}(?:\s*+,\s*+{_RESULT})*+{SPACE}=(?![>=])"

_at_results = token(RESULTS).match
_type_text = attrgetter("type.text")
_OPERAND = token(f"%({NAME})")
_OPERANDS = re.compile(rf"%({NAME}(?:, %{NAME})*+){SPACE}(?![,=]|:[0-9])")
_NEW_NAME = token(f"%({SUFFIX})")
_ARGUMENT = token(rf"%({SUFFIX}): ({FLAT_TYPE}){SPACE}(?!loc\()")
_SCALAR_ARGUMENTS = token(r"\(%(\w++: \w++(?:, %\w++: \w++)*+)\):")
_BLOCK = token(rf"\^({SUFFIX})")
_TYPE_END = re.compile(rf"(?![\w$.]){SPACE}(?!<)")

Argument = tuple[str, Type, int]  # a name, its type and its position in the text


class Scope:
    """The names of one region. `hidden` holds what they meant outside it."""

    __slots__ = ("blocks", "default_dialect", "definition", "hidden", "outer", "within_opaque")

    def __init__(self, definition: OpDefinition | None = None, outer: Scope | None = None) -> None:
        self.definition = definition
        self.outer = outer
        self.hidden: dict[str, Value | None] = {}
        self.blocks: dict[str, tuple[Block, int]] = {}
        self.default_dialect: str | None = None
        self.within_opaque: bool = definition is OPAQUE
        if definition and outer:
            self.default_dialect = definition.default_dialect or outer.default_dialect
            self.within_opaque |= outer.within_opaque


class ValueParser(AttributeParser):
    def __init__(self, source: Source, constants: Mapping[str, Attribute]) -> None:
        super().__init__(source, constants)
        self.scope = Scope()
        self.values: dict[str, Value] = {}
        self.guessed: set[Value] = set()  # typed from an opaque op's text; the first use that spells a type overrules
        self.guessed_arguments: set[int] = set()  # by position, until their regions define them
        self.argument_locations: dict[int, Location] = {}  # by the argument's position
        self._forward: dict[str, tuple[Value, int]] = {}
        self._settled: list[tuple[Value, Type]] = []  # values that a use has typed, with the types they had before
        self._last_argument = -1

    def at_operand(self) -> bool:
        """Whether a value is next that does not begin the next op."""
        return self.text.startswith("%", self.position) and not _at_results(self.text, self.position)

    def operand(self) -> Value:
        start = self.position
        if not (found := _OPERAND.match(self.text, start)):
            raise self.expected("a value such as %x")
        self.position = found.end()
        return self.values.get(found[1]) or self.resolve(found[1], start)

    def defined(self, name: str) -> Value | None:
        values = self.values
        return values.get(name) or values.get(name.removesuffix("#0")) or values.get(f"{name}#0")

    def resolve(self, name: str, position: int) -> Value:
        """The value of that name, or a stand-in until it is defined."""
        if value := self.defined(name):
            return value
        return self._forward.setdefault(name.removesuffix("#0"), (Value(UNKNOWN, None, name), position))[0]

    def operands(self) -> list[Value]:
        """(value (`,` value)*)?, leaving a comma that something else follows."""
        if found := _OPERANDS.match(self.text, self.position):
            values = list(map(self.values.get, found[1].split(", %")))
            if None not in values:
                self.position = found.end()
                return values  # type: ignore[return-value]
        operands = [self.operand()] if self.at_operand() else []
        while operands and self.peek(","):
            comma = self.position
            self.accept(",")
            if not self.peek("%"):
                self.position = comma
                break
            operands.append(self.operand())
        return operands

    def types_of(self, values: Sequence[Value]) -> None:
        """Reads one type for each value."""
        # Nearly always they are spelled just as irnb spells the types that the values have.
        spelled = values[0].type.text if len(values) == 1 else ", ".join(map(_type_text, values))
        end = self.text.startswith(spelled, self.position) and _TYPE_END.match(self.text, self.position + len(spelled))
        if end and self.guessed.isdisjoint(values):
            self.position = end.end()
            return
        for i, value in enumerate(values):
            if i and not self.accept(","):
                raise self.expected(f"',' and the type of {value}")
            start = self.position
            self.check_type(value, self.type(), start)

    def check_type(self, value: Value, type: Type, position: int) -> None:
        if value.type is UNKNOWN or value in self.guessed:
            self._settled.append((value, value.type))
            self.guessed.discard(value)
            value.type = type
        elif value.type is not type:
            message = f"{value} has type {value.type}, but is used here as {type}"
            raise Misuse(message, Location(self.source, position))

    def unsettle(self, count: int) -> None:
        """Takes back all but the first `count` types that uses gave to values."""
        while len(self._settled) > count:
            value, type = self._settled.pop()
            value.type = type
            self.guessed.add(value)

    def new_name(self) -> tuple[str, int]:
        """The name of a value that a region is about to define, and its position."""
        start = self.position
        return self.require(_NEW_NAME, "a name such as %x"), start

    def argument(self) -> Argument:
        """argument ::= name `:` type location?"""
        start = self._last_argument = self.position
        if (found := _ARGUMENT.match(self.text, start)) and (type := self._known.get(found[2])):
            self.position = found.end()
            return found[1], type, start
        name, _ = self.new_name()
        self.expect(":")
        type = self.type()
        self.location()
        return name, type, start

    def location(self) -> str | None:
        """Reads the `loc(...)` that is next, if one is, as that of the latest argument."""
        start, debug = self.position, self.debug_location()
        if debug is not None:
            self.argument_locations.setdefault(self._last_argument, Location(self.source, start, debug))
        return debug

    def define(self, name: str, value: Value, position: int) -> None:
        hidden, values = self.scope.hidden, self.values
        if name in hidden:
            raise self.error(f"%{name} is defined twice", position)
        hidden[name] = values.get(name)
        values[name] = value
        value.name = name
        if self._forward and (forward := self._forward.pop(name.removesuffix("#0"), None)):
            stand_in, used_at = forward
            if stand_in.type is not UNKNOWN and stand_in.uses:
                self.check_type(value, stand_in.type, used_at)
            stand_in.replace_uses(value)

    def successor(self) -> Block:
        start, blocks = self.position, self.scope.blocks
        name = self.require(_BLOCK, "a block such as ^bb1")
        if name not in blocks:
            blocks[name] = Block(name=name), start
        return blocks[name][0]

    def label(self) -> tuple[Block, list[Argument]]:
        """label ::= block-name (`(` arguments `)`)? `:`"""
        start, block = self.position, self.successor()
        if block.region:
            raise self.error(f"^{block.name} is defined twice", start)
        if found := _SCALAR_ARGUMENTS.match(self.text, self.position):  # as in the body of every linalg op
            arguments, position = [], self.position + len("(")
            for argument in found[1].split(", %"):
                name, _, spelled = argument.partition(": ")
                if (type := self._known.get(spelled)) is None:
                    break
                arguments.append((name, type, position))
                position += len(argument) + len(", %")
            else:
                self.position = found.end()
                return block, arguments
        arguments = self.bracketed("()", self.argument) if self.peek("(") else []
        self.expect(":")
        return block, arguments

    def leave(self, scope: Scope, is_isolated: bool) -> None:
        """Ends a region: its names go, and those that it used must have been defined."""
        for name, (block, position) in scope.blocks.items():
            if block.region is None:
                raise self.error(f"^{name} is not defined", position)
        if is_isolated:
            for stand_in, position in self._forward.values():
                if stand_in.uses:  # else only a spelling that was given up had asked for it
                    raise self.error(f"{stand_in} is not defined", position)
            return
        values = self.values
        for name, value in scope.hidden.items():
            if value is None:
                del values[name]
            else:
                values[name] = value
