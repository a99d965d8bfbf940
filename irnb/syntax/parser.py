"""Reads ops, blocks, regions and whole files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from irnb.ir import (
    Attribute,
    Block,
    Builder,
    Dictionary,
    Error,
    Location,
    Module,
    Op,
    OpDefinition,
    Region,
    Source,
    Type,
    Value,
    plural,
)
from irnb.ir.attributes import Blob
from irnb.ir.definitions import OPAQUE, lookup
from irnb.ir.ops import SEGMENTS, flatten_groups
from irnb.ir.types import UNKNOWN
from irnb.syntax.attribute_parser import AttributeParser
from irnb.syntax.formats import State, compile_format
from irnb.syntax.opaque import PROPERTIES, read_opaque
from irnb.syntax.scanner import IDENTIFIER, SPACE, STRING, SUFFIX, token

MAX_NESTING = 64

_RESULT = rf"%{SUFFIX}(?::[0-9]{{1,4}})?"
_RESULTS = token(rf"({_RESULT}(?:\s*,\s*{_RESULT})*){SPACE}=(?!>)")
_OPERAND = token(rf"%({SUFFIX}(?:#[0-9]+)?)")
_BLOCK = token(rf"\^({SUFFIX})")
_ALIAS = token(rf"([#!]{SUFFIX}){SPACE}=(?:\s*type\b)?")
_DICTIONARY = re.compile(rf"\{{{SPACE}(?:\}}|(?:{IDENTIFIER}|{STRING})\s*[=,}}])")

Argument = tuple[str, Type, int]  # a name, its type and its position in the text


@dataclass
class _Scope:
    """The names of one region. `hidden` holds what they meant outside it."""

    definition: OpDefinition
    default_dialect: str | None
    hidden: dict[str, Value | None] = field(default_factory=dict)
    blocks: dict[str, tuple[Block, int]] = field(default_factory=dict)


class Parser(AttributeParser):
    def __init__(self, source: Source, constants: Mapping[str, Attribute]) -> None:
        super().__init__(source, constants)
        self.values: dict[str, Value] = {}
        self.region_end = 0  # just past the last region's `}`
        self._forward: dict[str, tuple[Value, int]] = {}
        self._scopes = [_Scope(OPAQUE, None)]
        self._regions_opened = 0
        self._upgradable: list[Op] = []

    def module(self) -> Module:
        """file ::= (op | alias `=` attribute | `{-#` metadata `#-}`)*"""
        block, metadata = Block(), dict[str, Any]()
        while self.position < len(self.text):
            if alias := self.match(_ALIAS):
                if (location := self.location()) is not None:
                    self.source.location_aliases[alias[1]] = location
                else:
                    self.aliases[alias[1]] = self.attribute()
            elif self.accept("{-#"):
                metadata.update(self.separated(self._metadata_entry) if not self.peek("#-}") else ())
                self.expect("#-}")
            else:
                self._op(block)
        self._check_forward_uses()
        if block.first is None:
            raise self.error("there is no MLIR here", 0)
        for op in self._upgradable:
            self._upgrade(op)
        resources = metadata.get("dialect_resources")
        for name, digits in (resources.pop("builtin", {}) if isinstance(resources, dict) else {}).items():
            self.blobs.setdefault(name, Blob(name)).digits = digits
        if block.first is block.last and block.first.name == "builtin.module":
            return Module(block.first.detach(), metadata)
        return Module(Op("builtin.module", regions=[Region(block)], location=Location(self.source, 0)), metadata)

    def _metadata_entry(self) -> tuple[str, Any]:
        """entry ::= key `:` (`{` entries `}` | string | boolean)"""
        key = self.key()
        self.expect(":")
        return key, dict(self.bracketed("{}", self._metadata_entry)) if self.peek("{") else self.attribute()

    def _upgrade(self, op: Op) -> None:
        assert op.definition.upgrade is not None
        with op.reading():
            op.definition.upgrade(op, Builder.before(op))

    def _op(self, block: Block) -> None:
        """op ::= (names `=`)? (string generic-form | name custom-form) location?"""
        names: list[str] = []
        first = self.position
        if results := self.match(_RESULTS):
            for result in results[1].split(","):
                name, _, count = result.strip()[1:].partition(":")
                names += [f"{name}#{i}" for i in range(int(count))] if count else [name]
        start = self.position
        if self.peek('"'):
            name = self.string()
            state = State(lookup(name), len(names))
            operands = self._generic_form(state)
        else:
            name = self.word("an op" if results or not self.peek("%") else "'=' after the result's name")
            state = self._custom_form(name, len(names), start)
            groups = [state.groups.get(group, ()) for group in state.definition.groups]
            operands = flatten_groups(state.definition, groups, state.attributes)
        definition = state.definition
        if definition.regions:
            state.regions += [Region() for _ in range(definition.regions - len(state.regions))]
        location = Location(self.source, start, self.location())
        op = Op(
            name, operands, state.types or (), state.attributes, state.regions, location, state.successors, definition
        )
        if state.types is None and definition.infer:
            with op.reading():
                op.results = [Value(type, op) for type in definition.infer(op)]
        if names and len(names) != len(op.results):
            raise op.error(f"it has {plural(len(op.results), 'result')}, but {plural(len(names), 'name')} for them")
        for result, name in zip(op.results, names, strict=False):
            self._define(name, result, first)
        block.insert(op)
        if definition.upgrade:
            self._upgradable.append(op)

    def _generic_form(self, state: State) -> list[Value]:
        """`(` operands `)` successors? (`<` dictionary `>`)? (`(` regions `)`)? dictionary? `:` function-type"""
        operands = self.bracketed("()", self.operand)
        if self.peek("["):
            state.successors = self.bracketed("[]", self.successor)
        if self.accept("<"):
            properties = self.dictionary()
            state.attributes.update({PROPERTIES: Dictionary(properties)} if state.definition is OPAQUE else properties)
            self.expect(">")
        if self.peek("("):
            self.bracketed("()", lambda: self.region(state, may_be_empty=True))
        if self.peek("{"):
            state.attributes.update(self.dictionary())
        if "operand_segment_sizes" in state.attributes and state.definition is not OPAQUE:
            state.attributes[SEGMENTS] = state.attributes.pop("operand_segment_sizes")
        self.expect(":")
        state.groups = dict.fromkeys(list(state.definition.groups)[:1], operands)
        compile_format("&signature").parse(self, state)
        return operands

    def _custom_form(self, name: str, result_count: int, start: int) -> State:
        """Tries each of the op's spellings, and reports the error of the one that got furthest."""
        default = self._scopes[-1].default_dialect
        definition = lookup(f"{default}.{name}") if default and "." not in name else OPAQUE
        definition = lookup(name) if definition is OPAQUE else definition
        if definition is OPAQUE:
            if "." not in name and not any(scope.definition is OPAQUE for scope in self._scopes[1:]):
                raise self.error(f"expected an op, found '{name}'", start)
            return read_opaque(self, State(OPAQUE, result_count), start + len(name))
        position, regions_opened, errors = self.position, self._regions_opened, []
        for spelling in definition.formats:
            state = State(definition, result_count)
            try:
                compile_format(spelling).parse(self, state)
            except Error as error:
                if self._regions_opened != regions_opened:  # it has defined values: there is no going back
                    raise
                errors.append(error)
                self.position = position
            else:
                return state
        furthest = max(errors, key=lambda error: error.location.offset if error.location else 0)
        raise Error(f"{definition.name}: {furthest.message}", furthest.location)

    def at_dictionary(self) -> bool:
        return _DICTIONARY.match(self.text, self.position) is not None

    def at_operand(self) -> bool:
        """Whether a value is next that does not begin the next op."""
        return self.peek("%") and not _RESULTS.match(self.text, self.position)

    def operand(self) -> Value:
        start = self.position
        name = self.require(_OPERAND, "a value such as %x")
        return self.values.get(name) or self.resolve(name, start)

    def is_defined(self, name: str) -> bool:
        return name in self.values or name.removesuffix("#0") in self.values or f"{name}#0" in self.values

    def resolve(self, name: str, position: int) -> Value:
        """The value of that name, or a stand-in until it is defined."""
        for spelling in (name, name.removesuffix("#0"), f"{name}#0"):
            if spelling in self.values:
                return self.values[spelling]
        return self._forward.setdefault(name, (Value(UNKNOWN, None, name), position))[0]

    def operands(self) -> list[Value]:
        """(value (`,` value)*)?, leaving a comma that something else follows."""
        values = [self.operand()] if self.at_operand() else []
        while values and self.peek(","):
            comma = self.position
            self.accept(",")
            if not self.peek("%"):
                self.position = comma
                break
            values.append(self.operand())
        return values

    def types_of(self, values: Sequence[Value]) -> None:
        """Reads one type for each value."""
        for i, value in enumerate(values):
            if i and not self.accept(","):
                raise self.expected(f"',' and the type of {value}")
            start = self.position
            self.check_type(value, self.type(), start)

    def check_type(self, value: Value, type: Type, position: int) -> None:
        if value.type is UNKNOWN:
            value.type = type
        elif value.type is not type:
            raise self.error(f"{value} has type {value.type}, but is used here as {type}", position)

    def new_name(self) -> tuple[str, int]:
        """The name of a value that a region is about to define, and its position."""
        start = self.position
        return self.require(_OPERAND, "a name such as %x"), start

    def argument(self) -> Argument:
        """argument ::= name `:` type location?"""
        name, start = self.new_name()
        self.expect(":")
        type = self.type()
        self.location()
        return name, type, start

    def _define(self, name: str, value: Value, position: int) -> None:
        hidden = self._scopes[-1].hidden
        if name in hidden:
            raise self.error(f"%{name} is defined twice", position)
        hidden[name] = self.values.get(name)
        self.values[name] = value
        value.name = name
        if name in self._forward:
            stand_in, used_at = self._forward.pop(name)
            if stand_in.type is not UNKNOWN:
                self.check_type(value, stand_in.type, used_at)
            stand_in.replace_uses(value)

    def _check_forward_uses(self) -> None:
        for name, (_, position) in self._forward.items():
            raise self.error(f"%{name} is not defined", position)

    def successor(self) -> Block:
        start = self.position
        name = self.require(_BLOCK, "a block such as ^bb1")
        return self._scopes[-1].blocks.setdefault(name, (Block(name=name), start))[0]

    def region(self, state: State, arguments: Sequence[Argument] = (), may_be_empty: bool = False) -> Region:
        """region ::= `{` op* (block-name (`(` arguments `)`)? `:` op*)* `}`. It is added to `state`."""
        start, definition = self.position, state.definition
        self.expect("{")
        if len(self._scopes) > MAX_NESTING:
            raise self.error(f"regions are nested more than {MAX_NESTING} deep", start)
        self._regions_opened += 1
        outer = self.values, self._forward
        if definition.isolated:
            self.values, self._forward = {}, {}
        scope = _Scope(definition, definition.default_dialect or self._scopes[-1].default_dialect)
        self._scopes.append(scope)
        region = Region()
        if arguments or not (self.peek("^") or (may_be_empty and self.peek("}"))):
            self._block(region.append(Block()), arguments, start)
        while self.peek("^"):
            label, block = self.position, self.successor()
            if block.region:
                raise self.error(f"^{block.name} is defined twice", label)
            arguments = self.bracketed("()", self.argument) if self.peek("(") else ()
            self.expect(":")
            self._block(region.append(block), arguments, start)
        self.region_end = self.position + 1
        self.expect("}")
        self._leave(scope)
        self.values, self._forward = outer
        state.regions.append(region)
        return region

    def _block(self, block: Block, arguments: Sequence[Argument], opened_at: int) -> None:
        for name, type, position in arguments:
            self._define(name, block.add_argument(type), position)
        while not self.peek(("}", "^")):
            if self.position == len(self.text):
                raise self.error("this '{' is never closed: is the text cut short?", opened_at)
            self._op(block)
        implicit = self._scopes[-1].definition.implicit_terminator
        if implicit and not (block.last and (block.last.definition.terminator or block.last.is_opaque)):
            block.insert(Op(implicit, location=Location(self.source, self.position)))

    def _leave(self, scope: _Scope) -> None:
        self._scopes.pop()
        for name, (block, position) in scope.blocks.items():
            if block.region is None:
                raise self.error(f"^{name} is not defined", position)
        if scope.definition.isolated:
            self._check_forward_uses()
        for name, value in scope.hidden.items():
            if value is None:
                del self.values[name]
            else:
                self.values[name] = value


def parse_module(source: Source, constants: Mapping[str, Attribute] | None = None) -> Module:
    """Parses without verifying. `constants` are those that `print_module` set aside."""
    parser = Parser(source, constants or {})
    try:
        return parser.module()
    except RecursionError:
        raise parser.error("types or attributes are nested too deeply") from None
