"""Reads whole files: their aliases, their `// -----` parts and their `{-# ... #-}` section."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from irnb.ir import Attribute, Block, Builder, Error, Location, Module, Op, Region, Source, is_public
from irnb.ir.attributes import ELIDED
from irnb.ir.collector import collector_paused
from irnb.ir.definitions import DEFINITIONS
from irnb.ir.hexadecimal import Hex
from irnb.ir.ops import MALFORMED
from irnb.syntax.parser import Parser
from irnb.syntax.scanner import CUT_SHORT, SPACE, SUFFIX, token
from irnb.syntax.text import split_markers
from irnb.syntax.value_parser import Scope

_ALIAS = token(rf"([#!]{SUFFIX}){SPACE}=(?:\s*type\b)?")
_BLANK = re.compile(SPACE)
_LAST_TOKEN = re.compile(r"\S{0,200}+ ?\Z")


class _FileParser(Parser):
    def __init__(self, source: Source, constants: Mapping[str, Attribute]) -> None:
        super().__init__(source, constants)
        self._whole = source
        self._item_start = 0  # of the top-level op or alias being read
        self._metadata: dict[str, Any] = {}
        self._blob_names: set[str] = set()
        # A marker counts only between top-level ops, so it is known by the token that follows it.
        self._part_starts: set[int] = set()
        end = -1
        for marker in split_markers(self.text):
            if marker > end:
                self._part_starts.add(end := _BLANK.match(self.text, marker).end())  # type: ignore[union-attr]

    def module(self) -> Module:
        """file ::= part (`// -----` part)*"""
        parts = []
        while self.position < len(self.text):
            if part := self._part():
                parts.append(part)
        if not parts:
            cause = f", only aliases: {CUT_SHORT}" if self.aliases or self.source.location_aliases else ""
            raise self.error(f"there is no MLIR here{cause}", 0)
        for op in self.upgradable:
            try:
                op.definition.upgrade(op, Builder.before(op))  # type: ignore[misc]
            except MALFORMED as error:
                raise op.malformed(error) from error
        return Module(parts[0].detach() if len(parts) == 1 else self._nest(parts), self._metadata)

    def _nest(self, parts: list[Op]) -> Op:
        names = set[object]()
        for i, part in enumerate(parts):
            name = part.attributes.get("sym_name")
            if name is not None and name in names:  # two parts may each be a `module @name`
                parts[i] = _module([part], part.location)
            names.add(name)
        return _module(parts, Location(self._whole, 0))

    def _part(self) -> Op | None:
        """part ::= (op | alias `=` attribute | `{-#` entries `#-}`)*"""
        block, start, metadata = Block(), self.position, dict[str, Any]()
        self.source = Source(self._whole.name, self.text, self._whole.first_line, whole=self._whole)
        self.scope, self.values, self._forward, self.aliases, self.blobs = Scope(), {}, {}, {}, {}
        self.forget()
        while self.position == start or not (self.position == len(self.text) or self.position in self._part_starts):
            self._item_start = self.position
            if alias := self.match(_ALIAS):
                self.define_alias(alias[1], alias.start())
            elif self.accept("{-#"):
                _merge(metadata, dict(self.separated(self._entry)) if not self.peek("#-}") else {})
                self.expect("#-}")
            else:
                self.op(block)
                if self.position == len(self.text) and block.last:
                    self._check_last(block.last)
        self.leave(self.scope, is_isolated=True)
        self._claim_resources(metadata)
        _merge(self._metadata, metadata)
        if block.first and block.first is block.last and block.first.name == "builtin.module":
            return block.first
        return _module(block.ops, Location(self.source, start)) if block.first else None

    def _check_last(self, op: Op) -> None:
        """Some ops are still well formed when the text is cut in them."""
        if op.name in ("func.func", "util.func") and is_public(op) and not any(each.blocks for each in op.regions):
            raise op.error(f"the text ends before its body: {CUT_SHORT}")
        if op.is_opaque and self.text.endswith(op.name) and any(name.startswith(op.name) for name in DEFINITIONS):
            raise Error(f"the text ends in the name of an op: {CUT_SHORT}", op.location)

    def _entry(self) -> tuple[str, Any]:
        """entry ::= key `:` (`{` entries `}` | string | boolean)"""
        key = self.key()
        self.expect(":")
        if self.peek("{"):
            return key, dict(self.nested(lambda: self.bracketed("{}", self._entry)))
        if self.peek('"0x'):
            digits = self.hex_string(self.position)
            self.move_to(self.string_end(self.position))
            return key, digits
        if self.peek('"'):
            return key, self.string()
        if word := self.accept_word("true", "false"):
            return key, word == "true"
        raise self.expected("a string, true, false or '{'")

    def _claim_resources(self, metadata: dict[str, Any]) -> None:
        """Gives the constants their data. Data that carried text may need stays in `metadata` as well."""
        sections = metadata.get("dialect_resources", {})
        entries = sections.get("builtin", {}) if isinstance(sections, dict) else None
        if not isinstance(entries, dict):
            raise self.error("dialect_resources must hold a dictionary for each dialect", self._item_start)
        for name, blob in self.blobs.items():
            if isinstance(entries.get(name), Hex):
                blob.digits = entries[name] if name in self.carried_resources else entries.pop(name)
            while blob.name in self._blob_names and name != ELIDED:  # an earlier part has one of that name
                blob.name += f"_{len(self._blob_names)}"
            self._blob_names.add(blob.name)
        if not entries:
            sections.pop("builtin", None)

    def explained(self, error: Error) -> Error:
        """The error, saying that the text is cut short if that is the likely cause."""
        if CUT_SHORT in error.message or error.location is None:
            return error
        offset = error.location.offset
        if self.text.find("\n", max(offset, self.position), self.end_of_content()) >= 0:
            return error
        try:
            depth = sum((found[0] in "([{") - (found[0] in ")]}") for found in self.brackets(self._item_start))
        except Error as unclosed_string:
            return unclosed_string
        if depth > 0 or (_LAST_TOKEN.match(self.text, offset) and not self.text.endswith(("}", ")", ">"))):
            return Error(f"{error.message}; the text ends unfinished: {CUT_SHORT}", error.location)
        return error


def _module(ops: list[Op], location: Location | None) -> Op:
    block = Block()
    for op in ops:
        block.insert(op.detach())
    return Op("builtin.module", regions=[Region(block)], location=location)


def _merge(entries: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(entries.get(key), dict):
            _merge(entries[key], value)
        else:
            entries[key] = value


def parse_module(source: Source, constants: Mapping[str, Attribute] | None = None) -> Module:
    """Parses without verifying. `constants` are those that `print_module` or `read_abridged` set aside.

    A text of several `// -----` parts gives a module that holds one module for each.
    """
    parser = _FileParser(source, constants or {})
    try:
        with collector_paused():
            return parser.module()
    except Error as error:
        raise parser.explained(error) from None
    except RecursionError:  # regions and attributes are each within their limit, but the caller's stack is deep
        raise parser.error("the text is nested too deeply") from None
