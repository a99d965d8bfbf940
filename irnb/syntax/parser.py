"""Reads ops, blocks and regions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from irnb.ir import (
    Attribute,
    Block,
    Dense,
    DenseArray,
    Error,
    FunctionType,
    Location,
    Op,
    OpDefinition,
    Region,
    Source,
    Value,
    plural,
)
from irnb.ir.definitions import DEFINITIONS, OPAQUE, lookup
from irnb.ir.ops import MALFORMED, SEGMENTS, UNREAD
from irnb.ir.types import i32
from irnb.syntax.formats import State, compile_format
from irnb.syntax.opaque import OP_START, PROPERTIES, may_end_block, read_opaque
from irnb.syntax.scanner import IDENTIFIER, MAX_NESTING, SPACE, STRING, SUFFIX, Misuse, token
from irnb.syntax.templates import Template, match_line, split_line, template_of
from irnb.syntax.value_parser import RESULTS, Argument, Scope, ValueParser

__all__ = ["Argument", "Parser"]

# People write these by hand, and irnb knows their spellings, so text that matches none is a mistake. Any other op that
# matches none is likelier to come from another version of a compiler, and is kept opaque.
STRICT = (
    "arith.", "builtin.", "cf.", "complex.", "func.", "index.", "linalg.", "math.", "memref.", "scf.", "tensor.",
    "torch.aten.", "torch.constant.",
)  # fmt: skip
_MOST_REREADINGS = 8  # of the whole text, as nested ops give up spellings whose regions they have read

_PLAIN_HEAD = token(rf"(?:%({SUFFIX}) = )?({IDENTIFIER})")
_RESULTS = token(f"({RESULTS})")
_RESULT = re.compile(rf"%({SUFFIX})(?::([0-9]+))?|//[^\n]*")
_DICTIONARY = re.compile(rf"\{{{SPACE}(?:\}}|(?:{IDENTIFIER}|{STRING}){SPACE}[=,}}])")
_REGION_START = re.compile(rf"\{{{SPACE}(?:({IDENTIFIER})\s*+=)?")
_OP_END = re.compile(rf"{OP_START}|loc\(")
_CONTINUATION = re.compile(rf"{IDENTIFIER}\s*+[(\[{{<=]")  # as in a line that begins `outs(` or `attributes {`
_new_tuple = tuple.__new__  # skips the Python code in a NamedTuple's constructor


class Parser(ValueParser):
    def __init__(self, source: Source, constants: Mapping[str, Attribute]) -> None:
        super().__init__(source, constants)
        self.region_end = 0  # just past the last region's `}`
        self.upgradable: list[Op] = []
        self._nesting = 0
        self._reread = 0
        # What a name without its dialect means depends on the region, so each kind has its own.
        self._all_templates: dict[object, dict[str, Template | None]] = defaultdict(dict)
        self._templates = self._all_templates[None]

    def forget(self) -> None:
        super().forget()
        for templates in self._all_templates.values():
            templates.clear()

    def op(self, block: Block) -> None:
        """Reads an op into the block: from the template of an earlier line if there is one."""
        first = self.position
        if not (found := match_line(self.text, first)):
            self._op(block)
            return
        line, debug = found[1], None
        if line[-1] == ")":
            head, _, alias = line.rpartition(" loc(#")
            if head and alias[:-1].isalnum():
                line, debug = head + " loc", "#" + alias[:-1]
        pieces = split_line(line)
        key = "\n".join(pieces[::2])
        template = self._templates.get(key)
        if template is None:
            op = self._op(block)
            if key not in self._templates:
                self._templates[key] = None  # many lines never come again, so a template waits for the second
            elif self.position == found.end() and op.location and debug in (None, op.location.debug):
                is_guess = not self.guessed.isdisjoint(op.results)
                self._templates[key] = template_of(op, pieces, self.values, op.location.offset - first, is_guess)
            return
        name, definition, places, types, attributes, is_named, offset, own_debug, is_guess = template
        operands, values = [], self.values
        for place, type in places:
            value = values.get(pieces[place])
            if value is None or value.type is not type:
                self._op(block)
                return
            operands.append(value)
        start = first + offset + len(pieces[1]) if is_named else first
        location = _new_tuple(Location, (self.source, start, debug or own_debug))
        op = block.insert(Op(name, operands, types, attributes.copy(), (), location, (), definition))
        if is_named:
            if "#" in pieces[1]:
                raise self.error("a result's name cannot have a '#'", first)
            self.define(pieces[1], op.results[0], first)
        if is_guess:
            self.guessed.update(op.results)
        if definition.upgrade:
            self.upgradable.append(op)
        self.position = found.end()

    def _op(self, block: Block) -> Op:
        """op ::= (names `=`)? (string generic-form | name custom-form) location?"""
        text, first = self.text, self.position
        if head := _PLAIN_HEAD.match(text, first):
            names, name, start, self.position = [head[1]] if head[1] else [], head[2], head.start(2), head.end()
        else:
            names, start = self._result_names(), self.position
            name = (
                self.key()
                if self.peek('"')
                else self.word("an op" if names or not self.peek("%") else "'=' after the result's name")
            )
        if text[start] == '"':
            state = State(lookup(name), len(names))
            operands = self._generic_form(state)
        else:
            state = self._custom_form(name, len(names), start)
            operands = _operands(state)
        definition, regions = state.definition, state.regions
        while definition.regions and len(regions) < definition.regions:
            regions.append(Region())
        debug = self.debug_location() if text.startswith("loc(", self.position) else None
        location = _new_tuple(Location, (self.source, start, debug))
        op = Op(name, operands, state.types or (), state.attributes, regions, location, state.successors, definition)
        if state.types is None and definition.infer:
            try:
                op.results = [Value(type, op) for type in definition.infer(op)]
            except MALFORMED as error:
                raise op.malformed(error) from error
        if state.is_guess:
            self.guessed.update(op.results)
        if names:
            if len(names) != len(op.results):
                raise op.error(f"it has {plural(len(op.results), 'result')}, but {plural(len(names), 'name')} for them")
            for i, name in enumerate(names):
                self.define(name, op.results[i], first)
        if definition.upgrade:
            self.upgradable.append(op)
        return block.insert(op)

    def _result_names(self) -> list[str]:
        """names ::= name (`:` count)? (`,` names)?"""
        names: list[str] = []
        if results := self.match(_RESULTS):
            for name, count in _RESULT.findall(results[1]):
                if count and not int(count):
                    raise self.error(f"%{name} must name at least one result", results.start())
                names += [f"{name}#{i}" for i in range(int(count))] if count else [name] * bool(name)
        return names

    def _generic_form(self, state: State) -> list[Value]:
        """`(` operands `)` successors? (`<` dictionary `>`)? (`(` regions `)`)? dictionary? `:` function-type"""
        self.expect("(")
        operands = self.operands()
        self.expect(")")
        if self.peek("["):
            state.successors = self.bracketed("[]", self.successor)
        if self.accept("<"):
            state.attributes.update(
                {PROPERTIES: self.attribute()} if state.definition is OPAQUE else self._attributes()
            )
            self.expect(">")
        if self.peek("("):
            self.bracketed("()", lambda: self.region(state, may_be_empty=True))
        if self.peek("{"):
            state.attributes.update(self._attributes())
        if state.definition is not OPAQUE:
            sizes = state.attributes.pop("operand_segment_sizes", state.attributes.get(SEGMENTS))
            if sizes is not None:  # until mid-2022 they were a dense vector
                is_dense = isinstance(sizes, Dense) and sizes.type.shape == (len(state.definition.groups),)
                state.attributes[SEGMENTS] = DenseArray(sizes.array.tolist(), i32) if is_dense else sizes
        self.expect(":")
        start, type = self.position, self.function_type()
        self.check_signature(operands, type, start)
        state.types = list(type.results)
        return operands

    def _attributes(self) -> dict[str, Attribute]:
        start, attributes = self.position, self.dictionary()
        if reserved := [name for name in attributes if name.startswith("<")]:
            raise self.error(f"irnb keeps the attribute name '{reserved[0]}' for its own use", start)
        return attributes

    def check_signature(self, operands: Sequence[Value], type: FunctionType, start: int) -> None:
        if len(operands) != len(type.inputs):
            raise self.error(f"{plural(len(operands), 'operand')}, but {plural(len(type.inputs), 'type')}", start)
        for operand, declared in zip(operands, type.inputs, strict=True):
            self.check_type(operand, declared, start)

    def _definition(self, name: str, start: int) -> OpDefinition:
        if "." in name:
            return lookup(name)
        scope = self.scope
        if scope.definition is OPAQUE and name not in ("module", "func"):
            return OPAQUE  # it is of that op's own dialect
        definition = lookup(f"{scope.default_dialect}.{name}") if scope.default_dialect else OPAQUE
        definition = lookup(name) if definition is OPAQUE else definition
        if definition is OPAQUE and not scope.within_opaque:
            raise self.error(f"expected an op, found '{name[:40]}'", start)
        return definition

    def _custom_form(self, name: str, result_count: int, start: int) -> State:
        """Tries each of the op's spellings, and reports the error of the one that got furthest."""
        definition = ("." in name and DEFINITIONS.get(name)) or self._definition(name, start)
        if definition is OPAQUE:
            return read_opaque(self, State(OPAQUE, result_count), name, start + len(name))
        position, scope, errors = self.position, self.scope, []
        upgradable, settled = len(self.upgradable), len(self._settled)
        for spelling in definition.formats:
            state = State(definition, result_count)
            try:
                compile_format(spelling).parse(self, state)
                if _OP_END.match(self.text, self.position) or self._is_at_bare_op():
                    return state
                raise self.expected("the end of the op")
            except Error as error:
                if self.scope is not scope:  # the fault is that of an op inside its region
                    raise
                errors.append(error)
            except MALFORMED:
                errors.append(self.expected("something else"))
            self._give_up(state, position, errors[-1])
            self.unsettle(settled)
            del self.upgradable[upgradable:]
        furthest = max(errors, key=_offset)
        failure = Error(f"{definition.name}: {furthest.message}", furthest.location)
        if definition.display_only is not True and (definition.name.startswith(STRICT) or isinstance(furthest, Misuse)):
            raise failure
        try:
            state = read_opaque(self, State(OPAQUE, result_count), name, start + len(name))
        except Error as error:
            raise max(failure, error, key=_offset) from None
        state.attributes[UNREAD] = furthest.message
        return state

    def _is_at_bare_op(self) -> bool:
        """Whether what is next could be an op without its dialect, or else is a line with a fault of its own."""
        word = self.peek_word()
        if word and (word in DEFINITIONS or f"{self.scope.default_dialect}.{word}" in DEFINITIONS):
            return True
        line = self.text[max(self.position - 200, 0) : self.position].rpartition("\n")
        is_first = bool(line[1]) and not line[2].strip()
        return is_first and (self.peek("%") or (bool(word) and not _CONTINUATION.match(self.text, self.position)))

    def _give_up(self, state: State, position: int, error: Error) -> None:
        """Goes back to where a spelling began."""
        if state.regions:
            self._reread += self.position - position
            if self._reread > _MOST_REREADINGS * len(self.text):
                raise error
            for op in [op for region in state.regions for block in region.blocks for op in block.ops]:
                op.erase()
        self.position = position

    def at_dictionary(self) -> bool:
        return _DICTIONARY.match(self.text, self.position) is not None

    def region(self, state: State, arguments: Sequence[Argument] = (), may_be_empty: bool = False) -> Region:
        """region ::= `{` op* (block-name (`(` arguments `)`)? `:` op*)* `}`. It is added to `state`."""
        text, start, definition = self.text, self.position, state.definition
        if not (opening := self.match(_REGION_START)):
            raise self.expected("'{'")
        if key := opening[1]:  # raised out here, so that the op's other spellings may read it as a dictionary
            raise self.error(f"expected an op, found an entry for '{key}'", opening.start(1))
        outer = self.scope, self.values, self._forward, self._templates
        scope = self.scope = Scope(definition, self.scope)
        if self._nesting == MAX_NESTING:
            raise self.error(f"regions are nested more than {MAX_NESTING} deep", start)
        self._nesting += 1
        if definition.isolated:
            self.values, self._forward = {}, {}
        self._templates = self._all_templates[scope.default_dialect, definition is OPAQUE, scope.within_opaque]
        region = Region()
        if arguments or not text.startswith(("^", "}") if may_be_empty else "^", self.position):
            self._block(region.append(Block()), arguments, start)
        while text.startswith("^", self.position):
            block, arguments = self.label()
            self._block(region.append(block), arguments, start)
        self.region_end = self.position + 1
        self.move_to(self.region_end)
        self.leave(scope, definition.isolated)
        self._nesting -= 1
        self.scope, self.values, self._forward, self._templates = outer
        state.regions.append(region)
        return region

    def _block(self, block: Block, arguments: Sequence[Argument], opened_at: int) -> None:
        for name, type, position in arguments:
            block.arguments.append(value := Value(type, block))
            self.define(name, value, position)
            if self.argument_locations:
                value.location = self.argument_locations.get(position)
            if position in self.guessed_arguments:
                self.guessed.add(value)
        text, end = self.text, len(self.text)
        while self.position < end and text[self.position] not in "}^":
            self.op(block)
        if self.position == end:
            raise self.never_closed(opened_at)
        implicit = self.scope.definition and self.scope.definition.implicit_terminator
        if implicit and not (block.last and may_end_block(block.last)):
            block.insert(Op(implicit, location=Location(self.source, self.position)))


def _offset(error: Error) -> int:
    return error.location.offset if error.location else 0


def _operands(state: State) -> list[Value]:
    """The operands of the groups that were read. Their sizes go into the attributes if they would be ambiguous."""
    groups, operands, sizes = state.groups, list[Value](), []
    for name in state.definition.groups:
        operands += (group := groups.get(name, ()))
        sizes.append(len(group))
    if state.definition.variadic_groups > 1:
        state.attributes[SEGMENTS] = DenseArray(sizes, i32)
    return operands
