"""Writes ops and modules as MLIR, in today's spelling."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from irnb.ir import Attribute, Block, Dense, Location, Module, Op, Region, Resource, Value
from irnb.ir.attributes import Blob
from irnb.ir.collector import collector_paused
from irnb.ir.definitions import OPAQUE
from irnb.ir.hexadecimal import Hex
from irnb.ir.naming import assign_names
from irnb.ir.ops import MALFORMED
from irnb.ir.types import spell_results
from irnb.syntax.formats import compile_format
from irnb.syntax.locations import LocationWriter
from irnb.syntax.opaque import PROPERTIES, TEXT, print_opaque
from irnb.syntax.spelling import quote, spell, spell_elements, spell_entries, spell_key

_MOST_INLINE_WHEN_SET_ASIDE = 64


class Printer:
    def __init__(self, constants: dict[str, Attribute] | None, locations: bool) -> None:
        self.blobs: dict[str, Blob] = {}
        self._constants = constants
        self._locations = LocationWriter() if locations else None
        self.indent = ""
        self._malformed: set[Op] = set()

    def with_aliases(self, text: str) -> str:
        """The text that was printed, below the aliases that it uses."""
        return "".join([*self._locations.definitions, text]) if self._locations else text

    def values(self, values: Sequence[Value]) -> str:
        if len(values) == 1:
            return f"%{values[0].name}"
        return ", ".join([f"%{value.name}" for value in values])

    def types(self, values: Sequence[Value]) -> str:
        return values[0].type.text if len(values) == 1 else ", ".join([value.type.text for value in values])

    def arguments(self, block: Block) -> str:
        return ", ".join(
            [f"%{value.name}: {value.type.text}{self.location(value.location)}" for value in block.arguments]
        )

    def location(self, location: Location | None) -> str:
        """` loc(...)`, if there is one and locations are being printed."""
        if self._locations and location and location.debug:
            return f" {self._locations.spell(location.source, location.debug)}"
        return ""

    def attribute(self, attribute: Attribute) -> str:
        return spell(attribute, self.elements)

    def entries(self, entries: Iterable[tuple[str, Attribute]]) -> str:
        return spell_entries(entries, self.elements)

    def elements(self, attribute: Dense | Resource) -> str:
        if isinstance(attribute, Resource):
            self.blobs[attribute.blob.name] = attribute.blob
        elif self._constants is not None and attribute.stored > _MOST_INLINE_WHEN_SET_ASIDE:
            name = f"constant_{zlib.crc32(attribute.head(4096)):08x}"
            while self._constants.setdefault(name, attribute) != attribute:
                name += "_"
            return f"dense_resource<{name}>"
        return spell_elements(attribute)

    def op(self, op: Op) -> str:
        definition, results, indent = op.definition, op.results, self.indent
        if definition is OPAQUE:
            text = print_opaque(self, op) if TEXT in op.attributes else self._generic(op)
        elif op in self._malformed:
            text = self._generic(op)
        else:
            name = self._short_name(op) if definition.name.startswith(("builtin.", "func.")) else definition.name
            try:
                text = name + compile_format(definition.formats[0]).print(self, op)
            except MALFORMED:  # as in MLIR, an op that its own syntax cannot spell takes the generic form
                self._malformed.add(op)
                self.indent = indent
                text = self._generic(op)
        if self._locations:
            text += self.location(op.location)
        if not results:
            return text
        first = results[0].name or ""
        if "#" in first:
            return f"%{first.partition('#')[0]}:{len(results)} = {text}"
        return f"{self.values(results)} = {text}"

    def _short_name(self, op: Op) -> str:
        dialect, _, short = op.name.partition(".")
        return short if dialect == (op.parent.definition.default_dialect if op.parent else "builtin") else op.name

    def _generic(self, op: Op) -> str:
        attributes = dict(op.attributes)
        text = f"{quote(op.name)}({self.values(op.operands)})"
        if op.successors:
            text += f"[{', '.join(f'^{block.name}' for block in op.successors)}]"
        if PROPERTIES in attributes:
            text += f" <{self.attribute(attributes.pop(PROPERTIES))}>"
        if op.regions:
            text += f" ({', '.join([self._region(region, True, None, True) for region in op.regions])})"
        if attributes:
            text += f" {self.attribute(attributes)}"
        return f"{text} : ({self.types(op.operands)}) -> {spell_results([value.type for value in op.results])}"

    def region(self, region: Region, header: bool = True) -> str:
        """`header` is false when the op's own syntax has declared the entry block's arguments."""
        return self._region(region, header, region.op.definition.implicit_terminator if region.op else None, False)

    def _region(self, region: Region, header: bool, implicit: str | None, is_generic: bool) -> str:
        outer, lines = self.indent, ["{"]
        self.indent = indent = outer + "  "
        for number, block in enumerate(region.blocks):
            op = block.first
            if number or (header and (block.arguments or (op is None and (is_generic or len(region.blocks) > 1)))):
                lines.append(f"{outer}^{block.name}{f'({self.arguments(block)})' if block.arguments else ''}:")
            while op is not None:
                if op.name != implicit or op.operands or op.attributes or _has_body(op):
                    lines.append(indent + self.op(op))
                op = op.next
        self.indent = outer
        return "\n".join([*lines, outer + "}"])


def _has_body(op: Op) -> bool:
    return any(block.first for region in op.regions for block in region.blocks)


def print_op(op: Op, *, constants: dict[str, Attribute] | None = None, locations: bool = False) -> str:
    """One op's text, with the names that it has in its module. See `print_module` for the options."""
    assign_names(next((outer for outer in (op, *op.ancestors()) if outer.definition.isolated), op))
    printer = Printer(constants, locations)
    return printer.with_aliases(printer.op(op))


def print_module(module: Module, *, constants: dict[str, Attribute] | None = None, locations: bool = False) -> str:
    """A module's text.

    Given `constants`, large ones are set aside there and only named in the text, and the `{-# #-}` section is left
    out. `parse_module` takes the same dictionary to put them back.
    """
    printer = Printer(constants, locations)
    with collector_paused():
        assign_names(module.op)
        text = printer.with_aliases(printer.op(module.op) + "\n")
    if constants is not None:
        constants.update(printer.blobs)
        return text
    metadata = {name: section for name, section in module.metadata.items() if section}
    if blobs := {name: blob.digits for name, blob in printer.blobs.items() if blob.digits is not None}:
        resources = metadata.get("dialect_resources", {})
        metadata["dialect_resources"] = {
            **resources,
            "builtin": dict(sorted((resources.get("builtin", {}) | blobs).items())),
        }
    return "".join([text, "\n{-#\n", *_spell_metadata(metadata, "  "), "\n#-}\n"]) if metadata else text


def _spell_metadata(entries: dict[str, Any], indent: str) -> Iterator[str]:
    """In pieces, so that weights are copied once."""
    for number, (name, item) in enumerate(entries.items()):
        yield ",\n" * bool(number) + f"{indent}{spell_key(name)}: "
        if isinstance(item, dict):
            yield from ("{\n", *_spell_metadata(item, indent + "  "), f"\n{indent}}}")
        else:
            yield from ('"', str(item), '"') if isinstance(item, Hex) else (spell(item),)


Module.print = print_module
