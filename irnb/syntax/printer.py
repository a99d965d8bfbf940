"""Writes ops and modules as MLIR, in today's spelling."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from irnb.ir import Attribute, Block, Dense, Location, Module, Op, Region, Resource, Value
from irnb.ir.attributes import Blob
from irnb.ir.definitions import OPAQUE
from irnb.ir.types import spell_results
from irnb.syntax.formats import compile_format
from irnb.syntax.naming import assign_names
from irnb.syntax.opaque import PROPERTIES, TEXT, print_opaque
from irnb.syntax.scanner import STRING, SUFFIX
from irnb.syntax.spelling import quote, spell, spell_elements, spell_entries, spell_key

_MOST_INLINE_WHEN_SET_ASIDE = 64
_LOCATION_ALIAS = re.compile(f"{STRING}|#{SUFFIX}")


class Printer:
    def __init__(self, constants: dict[str, Attribute] | None, locations: bool) -> None:
        self.blobs: dict[str, Blob] = {}
        self._constants = constants
        self._locations = locations
        self._indent = ""

    def values(self, values: Sequence[Value]) -> str:
        return ", ".join([f"%{value.name}" for value in values])

    def types(self, values: Sequence[Value]) -> str:
        return ", ".join([value.type.text for value in values])

    def arguments(self, block: Block) -> str:
        return ", ".join([f"%{value.name}: {value.type}" for value in block.arguments])

    def attribute(self, attribute: Attribute) -> str:
        return spell(attribute, self._elements)

    def entries(self, entries: Iterable[tuple[str, Attribute]]) -> str:
        return spell_entries(entries, self._elements)

    def _elements(self, attribute: Dense | Resource) -> str:
        if isinstance(attribute, Resource):
            self.blobs[attribute.blob.name] = attribute.blob
        elif self._constants is not None and attribute.data.size > _MOST_INLINE_WHEN_SET_ASIDE:
            name = f"constant_{zlib.crc32(attribute.data.flat[:4096].tobytes()):08x}"
            while self._constants.setdefault(name, attribute) != attribute:
                name += "_"
            return f"dense_resource<{name}>"
        return spell_elements(attribute)

    def op(self, op: Op) -> str:
        if op.definition is not OPAQUE:
            text = self._short_name(op) + compile_format(op.definition.formats[0]).print(self, op)
        else:
            text = print_opaque(self, op) if TEXT in op.attributes else self._generic(op)
        if self._locations and op.location and op.location.debug:
            text += f" loc({_expand_location(op.location, op.location.debug)})"
        if not op.results:
            return text
        group, is_group, _ = (op.results[0].name or "").partition("#")
        return f"%{group}:{len(op.results)} = {text}" if is_group else f"{self.values(op.results)} = {text}"

    def _short_name(self, op: Op) -> str:
        dialect, _, short = op.name.partition(".")
        if dialect not in ("builtin", "func"):
            return op.name
        return short if dialect == (op.parent.definition.default_dialect if op.parent else "builtin") else op.name

    def _generic(self, op: Op) -> str:
        attributes = dict(op.attributes)
        text = f"{quote(op.name)}({self.values(op.operands)})"
        if op.successors:
            text += f"[{', '.join(f'^{block.name}' for block in op.successors)}]"
        if PROPERTIES in attributes:
            text += f" <{self.attribute(attributes.pop(PROPERTIES))}>"
        if op.regions:
            text += f" ({', '.join(map(self.region, op.regions))})"
        if attributes:
            text += f" {self.attribute(attributes)}"
        return f"{text} : ({self.types(op.operands)}) -> {spell_results([value.type for value in op.results])}"

    def region(self, region: Region, header: bool = True) -> str:
        """`header` is false when the op's own syntax has declared the entry block's arguments."""
        outer, lines = self._indent, ["{"]
        self._indent = indent = outer + "  "
        implicit = region.op.definition.implicit_terminator if region.op else None
        for number, block in enumerate(region.blocks):
            if number or (header and block.arguments):
                lines.append(f"{outer}^{block.name}{f'({self.arguments(block)})' if block.arguments else ''}:")
            lines += [indent + self.op(op) for op in block.ops if op.name != implicit or op.operands or op.attributes]
        self._indent = outer
        return "\n".join([*lines, outer + "}"])


def print_op(op: Op, *, constants: dict[str, Attribute] | None = None, locations: bool = False) -> str:
    """One op's text, with the names that it has in its module. See `print_module` for the options."""
    assign_names(next((outer for outer in (op, *op.ancestors()) if outer.definition.isolated), op))
    return Printer(constants, locations).op(op)


def print_module(module: Module, *, constants: dict[str, Attribute] | None = None, locations: bool = False) -> str:
    """A module's text.

    Given `constants`, large ones are set aside there and only named in the text, and the `{-# #-}` section is left
    out. `parse_module` takes the same dictionary to put them back.
    """
    assign_names(module.op)
    printer = Printer(constants, locations)
    text = printer.op(module.op) + "\n"
    if constants is not None:
        constants.update(printer.blobs)
        return text
    metadata = {name: dict(section) for name, section in module.metadata.items() if section}
    if blobs := {name: blob.digits for name, blob in printer.blobs.items() if blob.digits is not None}:
        metadata.setdefault("dialect_resources", {})["builtin"] = blobs
    return f"{text}\n{{-#\n{_spell_metadata(metadata, '  ')}\n#-}}\n" if metadata else text


def _spell_metadata(entries: dict[str, Any], indent: str) -> str:
    def value(item: Any) -> str:
        return f"{{\n{_spell_metadata(item, indent + '  ')}\n{indent}}}" if isinstance(item, dict) else spell(item)

    return ",\n".join(f"{indent}{spell_key(name)}: {value(item)}" for name, item in entries.items())


def _expand_location(location: Location, text: str, depth: int = 0) -> str:
    def expand(found: re.Match[str]) -> str:
        if found[0][0] == '"':
            return found[0]
        definition = location.source.location_aliases.get(found[0]) if depth < 16 else None
        return _expand_location(location, definition or "unknown", depth + 1)

    return _LOCATION_ALIAS.sub(expand, text)


Module.print = print_module
