"""Writes attributes as text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from irnb.ir import UNIT, AffineMap, Attribute, Dense, DenseArray, Number, OpaqueAttribute, Resource, SymbolRef
from irnb.syntax.dense import spell_dense, spell_number

_BARE = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_UNSAFE = re.compile(r"[^ !#-\[\]-~]")


def quote(text: str) -> str:
    if not _UNSAFE.search(text):
        return f'"{text}"'

    def escape(found: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in found[0].encode(errors="surrogateescape"))

    return f'"{_UNSAFE.sub(escape, text)}"'


def spell_key(name: str) -> str:
    return name if _BARE.fullmatch(name) else quote(name)


def spell_symbol(name: str) -> str:
    return f"@{spell_key(name)}"


def spell_elements(attribute: Dense | Resource) -> str:
    if isinstance(attribute, Resource):
        return f"dense_resource<{spell_key(attribute.blob.name)}>"
    return f"dense<{spell_dense(attribute)}>"


Elements = Callable[[Dense | Resource], str]


def spell(attribute: Attribute, elements: Elements = spell_elements, *, bare: bool = False) -> str:
    """An attribute's text. `bare` leaves out the type of an i64, as MLIR does inside arrays."""
    if isinstance(attribute, AffineMap):
        return attribute.text
    match attribute:
        case str():
            return quote(attribute)
        case bool():
            return str(attribute).lower()
        case int():
            return str(attribute) if bare else f"{attribute} : i64"
        case Number(value, type):
            return f"{spell_number(value, type)} : {type}"
        case DenseArray():
            values = ", ".join(spell_number(value, attribute.element) for value in attribute)
            return f"array<{attribute.element}{values and ': '}{values}>"
        case tuple():
            return f"[{', '.join([spell(item, elements, bare=True) for item in attribute])}]"
        case dict():
            return f"{{{spell_entries(attribute.items(), elements)}}}"
        case SymbolRef(path):
            return "::".join(map(spell_symbol, path))
        case OpaqueAttribute(text, type):
            return f"{text} : {type}" if type else text
        case Dense() | Resource():
            return f"{elements(attribute)} : {attribute.type}"
    return attribute.text


def spell_entries(entries: Iterable[tuple[str, Attribute]], elements: Elements = spell_elements) -> str:
    return ", ".join(
        spell_key(name) if value is UNIT else f"{spell_key(name)} = {spell(value, elements)}"
        for name, value in sorted(entries, key=lambda entry: entry[0])
    )
