"""Reads types and attributes."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from irnb.ir import (
    UNIT,
    AffineMap,
    Attribute,
    DenseArray,
    Dictionary,
    FloatType,
    FunctionType,
    IntegerType,
    Location,
    MemRefType,
    OpaqueAttribute,
    OpaqueType,
    Resource,
    ScalarType,
    ShapedType,
    Source,
    SymbolRef,
    TensorType,
    Type,
    VectorType,
    make_constant,
)
from irnb.ir.attributes import Blob
from irnb.ir.diagnostics import ABRIDGED
from irnb.ir.hexadecimal import Hex
from irnb.ir.types import ComplexType, IndefiniteType, bf16, f64, i64, index
from irnb.syntax.affine_parser import read_affine_map
from irnb.syntax.dense import read_dense, read_hex, read_number
from irnb.syntax.locations import spell_out
from irnb.syntax.scanner import MAX_NESTING, SPACE, STRING, SUFFIX, Misuse, Scanner, token, unquote
from irnb.syntax.spelling import spell

# By dialect: turns the old spellings of its types into today's.
TYPE_UPGRADES: dict[str, Callable[[str], str]] = {}

_SHAPED = {kind.keyword: kind for kind in (TensorType, MemRefType, VectorType)}
_CARRIED_ATTRIBUTES = ("affine_set", "opaque", "sparse", "distinct")
_NAMED_TYPES = {"index": index, "bf16": bf16, "tf32": FloatType("tf32", 19), "none": OpaqueType("none")}
MAX_ALIAS_GROWTH = 1 << 20  # characters by which an alias, spelled out, may outgrow the whole text
_MOST_LOCATION_ALIASES = 4096  # in a location that is used as an attribute, and so is spelled out

# Most types, maps and dictionaries are matched whole and looked up by their text.
FLAT_TYPE = r"!?[\w.$]++(?:<(?:[^<>\"\n]++|<[^<>\"\n]*+>)*+>|(?!-(?!>)|\s*<))"
_FLAT_TYPE = token(f"({FLAT_TYPE})")
_FLAT_MAP = token(r"(affine_map<[^<>]*+>[^<>]*+>)")
_FLAT_DICTIONARY = token(r"(\{[^{}\n]{0,2000}+\})")
_FLAT_ARRAY = token(r"(\[[^\[\]\n]{0,2000}+\])")
_FLAT_LOCATION = token(r'loc\((#\w++|"[^"\\\n]*+":[0-9]++:[0-9]++|unknown)\)')
_PLAIN_TENSOR = re.compile(r"tensor<((?:(?:[0-9]{1,18}|\?)x)*+)(\w++)>")
_SIZES = token(r"((?:(?:[0-9]{1,18}|[?*]|\[\s*[0-9]{1,18}(?:x[0-9]{1,18})*\s*\])\s*x\s*)*+)")
_PLAIN_RESOURCE = token(r"dense_resource<([\w$.]++)> :")
_RESOURCE_NAME = re.compile(rf"dense_resource<\s*+({STRING}|[\w$.]++)")
_HEX_CONSTANT = re.compile(r'<\s*(?="0x)')
_LINE_BREAK = re.compile(rf"({STRING})|(?<!\s)[ \t]*+(?=\n|//){SPACE}")
_NUMBER = token(r"(-?(?:0x[0-9A-Fa-f]{1,999}|[0-9]{1,999}(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?)|true|false)")
_DIALECT_NAME = re.compile(r"[#!](?:[\w$.]++|-(?!>))++")
_ALIAS_USE = re.compile(rf"{STRING}|[#!]{SUFFIX}(?!<)")
_INTEGER_NAME = re.compile(r"[su]?i(0|[1-9][0-9]{0,6})")
_FLOAT_NAME = re.compile(r"f(16|32|64|80|128)|f([468])E[0-9]M[0-9]\w*")


class AttributeParser(Scanner):
    def __init__(self, source: Source, constants: Mapping[str, Attribute]) -> None:
        super().__init__(source)
        self.aliases: dict[str, Attribute] = {}
        self.blobs: dict[str, Blob] = {}
        self.carried_resources: set[str] = set()  # named in text that irnb does not look into
        self.constants = constants
        self._known: dict[str, Attribute] = {}
        self._dialect_types: dict[str, Type] = {}  # by their text without spaces
        self._alias_extents: dict[str, tuple[int, int]] = {}  # how long and how deep each is, spelled out

    def forget(self) -> None:
        """Drops what was remembered by its text, which may hold an alias that now means something else."""
        self._known.clear()
        self._dialect_types.clear()

    def define_alias(self, name: str, start: int) -> None:
        """Reads what follows `#name =` or `!name =`."""
        if (location := self.debug_location()) is not None:
            self.source.location_aliases[name] = location
            return
        value = self.type() if name[0] == "!" else self._member()
        size, depth = self.position - start, 0
        if any(self.text.find(sigil, start + 1, self.position) >= 0 for sigil in "#!"):
            for use in _ALIAS_USE.findall(self.text, start + 1, self.position):
                inner_size, inner_depth = self._alias_extents.get(use, (0, 0))
                size, depth = size + inner_size, max(depth, inner_depth)
        if depth >= MAX_NESTING or size > len(self.text) + MAX_ALIAS_GROWTH:
            cause = f"is more than {MAX_NESTING} aliases deep" if depth >= MAX_NESTING else f"has {size:,} characters"
            raise self.error(f"{name} is too large: spelled out, it {cause}", start)
        if name in self.aliases:
            self.forget()
        self.aliases[name], self._alias_extents[name] = value, (size, depth + 1)

    def _remembered(self, pattern: re.Pattern[str], parse: Callable[[], Attribute]) -> Attribute:
        found = pattern.match(self.text, self.position)
        if found and (known := self._known.get(found[1])) is not None:
            self.position = found.end()
            return known
        parsed = self.nested(parse)
        if found and self.position == found.end():
            self._known[found[1]] = parsed
        return parsed

    def type(self) -> Type:
        """type ::= scalar | (`tensor` | `memref` | `vector`) `<` ... `>` | function-type | `!` name body?"""
        found = _FLAT_TYPE.match(self.text, self.position)
        if found:
            type = self._known.get(found[1])
            if type is None and (plain := _PLAIN_TENSOR.fullmatch(found[1])) and (element := self._known.get(plain[2])):
                type = self._known[found[1]] = TensorType(_shape(plain[1]), element)
            if isinstance(type, Type):
                self.position = found.end()
                return type
        type = self.nested(self._type)
        if found and self.position == found.end():
            self._known[found[1]] = type
        return type

    def _type(self) -> Type:
        start = self.position
        if self.peek("("):
            return self.function_type()
        if self.peek("!"):
            text = self._dialect_text()
            if text in self.aliases:
                return self.aliases[text]
            upgrade = TYPE_UPGRADES.get(text[1:].partition(".")[0])
            text = upgrade(text) if upgrade else text
            return self._dialect_types.setdefault(text if '"' in text else text.replace(" ", ""), OpaqueType(text))
        word = self.word("a type")
        if word in _SHAPED:
            return self._shaped_type(word)
        if word == "complex":
            self.expect("<")
            part = self.type()
            self.expect(">")
            return ComplexType(f"complex<{part}>", 2 * part.width if isinstance(part, ScalarType) else 0)
        if word == "tuple":
            return OpaqueType(f"tuple<{', '.join(map(str, self.bracketed('<>', self.type)))}>")
        if found := _INTEGER_NAME.fullmatch(word):
            return IntegerType(word, int(found[1]))
        if found := _FLOAT_NAME.fullmatch(word):
            return FloatType(word, int(found[1] or found[2]))
        if word in _NAMED_TYPES:
            return _NAMED_TYPES[word]
        self.position = start
        raise self.expected("a type")

    def _shaped_type(self, keyword: str) -> Type:
        """`<` (size `x`)* element (`,` encoding, layout or memory space)* `>`"""
        self.expect("<")
        start, sizes = self.position, "".join(self.require(_SIZES, "sizes").split())
        if ("*" in sizes and (sizes != "*x" or keyword == "vector")) or ("[" in sizes and keyword != "vector"):
            raise self.error(f"a {keyword} cannot have the shape {sizes[:-1]}", start)
        element, extras = self.type(), []
        while self.accept(","):
            extra = self._old_layout() if self.peek("offset") else self._member()
            is_default = extra.is_identity and not extra.symbol_count if isinstance(extra, AffineMap) else extra == 0
            if not (is_default and keyword == "memref"):
                extras.append(spell(extra, bare=True))
        self.expect(">")
        if "*" in sizes or "[" in sizes:
            return IndefiniteType(f"{keyword}<{sizes}", element, ", ".join(extras))
        return _SHAPED[keyword](_shape(sizes), element, ", ".join(extras))

    def _stride(self) -> str:
        return "?" if self.accept("?") else str(self.integer())

    def _labelled(self, label: str, read: Callable[[], Attribute]) -> Attribute:
        self.expect(label)
        self.expect(":")
        return read()

    def _old_layout(self) -> OpaqueAttribute:
        """`offset` `:` stride `,` `strides` `:` `[` strides `]`"""
        offset = self._labelled("offset", self._stride)
        self.expect(",")
        return _strided(self._labelled("strides", lambda: self.bracketed("[]", self._stride)), offset)

    def _strided_layout(self) -> OpaqueAttribute:
        """`strided` `<` `[` strides `]` (`,` `offset` `:` stride)? `>`"""
        self.word()
        self.expect("<")
        strides = self.bracketed("[]", self._stride)
        offset = self._labelled("offset", self._stride) if self.accept(",") else "0"
        self.expect(">")
        return _strided(strides, offset)

    def function_type(self) -> FunctionType:
        """function-type ::= `(` types `)` `->` result-types"""
        inputs = self.bracketed("()", self.type)
        self.expect("->")
        return FunctionType(inputs, self.result_types())

    def result_types(self) -> list[Type]:
        """result-types ::= type | `(` types `)`"""
        return self.bracketed("()", self.type) if self.peek("(") else [self.type()]

    def _dialect_text(self) -> str:
        """An alias's name, or the whole of a dialect's type or attribute with its aliases spelled out."""
        start = self.position
        if not (found := _DIALECT_NAME.match(self.text, start)):
            raise self.expected("a name")
        name = found[0]
        if self.text.startswith("<", found.end()):
            self.position = found.end()
            return name + self._carried_body()
        if name not in self.aliases and "." not in name and name not in self.source.location_aliases:
            raise Misuse(f"{name} is not defined: its definition belongs above this use", Location(self.source, start))
        self.move_to(found.end())
        return name

    def _carried_body(self, keep_locations: bool = False) -> str:
        """The bracketed text that is next, on one line and without aliases."""
        return self.expand_aliases(_one_line(self.balanced()), keep_locations)

    def expand_aliases(self, text: str, keep_locations: bool = False) -> str:
        def expand(use: re.Match[str]) -> str:
            if use[0] in self.aliases:
                return spell(self.aliases[use[0]])
            is_location = not keep_locations and use[0] in self.source.location_aliases
            return self._location_attribute(use[0], self.position).text if is_location else use[0]

        text = _ALIAS_USE.sub(expand, text) if "#" in text or "!" in text else text
        if "dense_resource<" in text:
            self.carried_resources.update(name.strip('"') for name in _RESOURCE_NAME.findall(text))
        return self._unabridged(text)

    def string(self) -> str:
        return self._unabridged(super().string())

    def _unabridged(self, text: str) -> str:
        """Text that is kept as text needs the digits that were taken out as its file was read."""
        if "..." not in text:
            return text
        return ABRIDGED.sub(lambda found: str(self.constants.get(found[0], found[0])), text)

    def _member(self) -> Attribute:
        """An attribute where no other syntax can claim a `:` after it, so that a string may have a type."""
        attribute = self.attribute()
        return self._carried(spell(attribute)) if isinstance(attribute, str) and self.peek(":") else attribute

    def attribute(self) -> Attribute:
        """attribute ::= number (`:` type)? | string | array | dictionary | symbol | type | `#` name body? | ..."""
        start = self.position
        first = self.text[start : start + 1]
        if first == "d" and self.text.startswith(("dense<", "dense_resource<"), start):
            return self._elements()
        if first == "#":
            text = self._dialect_text()
            if text in self.aliases:
                return self.aliases[text]
            return (
                self._location_attribute(text, start) if text in self.source.location_aliases else self._carried(text)
            )
        if first == '"':
            return self.string()
        if first == "[":
            return self._remembered(_FLAT_ARRAY, lambda: tuple(self.bracketed("[]", self._member)))
        if first == "{":
            return Dictionary(self.dictionary())
        if first == "@":
            path = [self.symbol()]
            while self.accept("::"):
                path.append(self.symbol())
            return SymbolRef(tuple(path))
        if first == "-" or first.isdigit():
            literal = self.require(_NUMBER, "a number")
            default = i64 if "x" in literal or literal.lstrip("-").isdigit() else f64
            type = self.type() if self.accept(":") else default
            value = self._convert(read_number, literal, type, start)
            return value if type is i64 else make_constant(value, type)
        return self._keyword_attribute()

    def _keyword_attribute(self) -> Attribute:
        word = self.peek_word()
        if word == "affine_map":
            return self._remembered(_FLAT_MAP, lambda: read_affine_map(self))
        if word in ("true", "false", "unit"):
            return {"true": True, "false": False, "unit": UNIT}[self.word()]
        if word in ("dense", "dense_resource"):
            return self._elements()
        if word == "array":
            return self._dense_array()
        if word == "strided":
            return self._strided_layout()
        if word == "loc":
            start, location = self.position, self.debug_location()
            if location is not None:
                return self._location_attribute(location, start)
        if word in _CARRIED_ATTRIBUTES:
            text = self.word() + (self.balanced() if self.peek("[") else "")
            if not self.peek("<"):
                raise self.expected("'<'")
            return self._carried(text + self._carried_body())
        if word is None and not self.peek(("!", "(")):
            raise self.expected("an attribute")
        return self.type()

    def _location_attribute(self, text: str, start: int) -> OpaqueAttribute:
        if (spelled := spell_out(self.source, text, _MOST_LOCATION_ALIASES)) is None:
            raise self.error(
                f"a location used as an attribute may hold {_MOST_LOCATION_ALIASES} aliases at most", start
            )
        return OpaqueAttribute(f"loc({spelled})")

    def _carried(self, text: str) -> OpaqueAttribute:
        return OpaqueAttribute(text, self.type() if self.accept(":") else None)

    def _convert(self, read: Callable, text: object, type: Type, start: int) -> Attribute:
        try:
            return read(text, type)
        except ValueError as error:
            raise self.error(str(error), start) from None

    def number(self, type: Type) -> int | float:
        start = self.position
        return self._convert(read_number, self.require(_NUMBER, "a number"), type, start)

    def _dense_array(self) -> DenseArray:
        self.word()
        self.expect("<")
        element = self.type()
        values = self.separated(lambda: self.number(element)) if self.accept(":") else []
        self.expect(">")
        return DenseArray(values, element)

    def _elements(self) -> Attribute:
        """(`dense` | `dense_resource`) `<` contents `>` `:` type"""
        if found := self.match(_PLAIN_RESOURCE):
            if isinstance(type := self.type(), ShapedType):
                return self._resource(found[1], type)
            self.position = found.start()
        start, keyword = self.position, self.word()
        if not self.peek("<"):
            raise self.expected("'<'")
        opening, end = self.position, self.balanced_end(self.position)
        self.move_to(end)
        self.expect(":")
        type = self.type()
        if not isinstance(type, ShapedType | OpaqueType):
            raise self.error(f"a dense constant needs a shaped type, not {type}", start)
        if keyword == "dense_resource" and isinstance(type, ShapedType):
            name = self.text[opening + 1 : end - 1].strip()
            return self._resource(unquote(name) if name.startswith('"') else name, type)
        element = type.element if isinstance(type, ShapedType) else None
        is_numeric = isinstance(element, ScalarType) and element.dtype is not None
        if is_numeric and (found := _HEX_CONSTANT.match(self.text, opening)):
            digits, place = self.hex_string(found.end()), Location(self.source, start)
            return self._convert(lambda digits, type: read_hex(digits, type, place), digits, type, start)
        contents = _one_line(self.text[opening + 1 : end - 1]).strip()
        if not is_numeric:
            return OpaqueAttribute(f"{keyword}<{self._unabridged(contents)}>", type)
        return self._convert(read_dense, contents, type, start)

    def _resource(self, name: str, type: ShapedType) -> Attribute:
        known = self.constants.get(name) or self.blobs.setdefault(name, Blob(name))
        return Resource(known, type) if isinstance(known, Blob) else known

    def hex_string(self, start: int) -> Hex:
        """The digits of the `"0x..."` at `start`."""
        if (found := ABRIDGED.match(self.text, start + 1)) and found[0] in self.constants:
            return self.constants[found[0]]
        return Hex(self.text, start + len('"0x'), self.string_end(start) - 1)

    def dictionary(self, brackets: str = "{}") -> dict[str, Attribute]:
        """dictionary ::= `{` (key (`=` attribute)?),* `}`"""
        if brackets != "{}":
            return self._entries(brackets)
        return self._remembered(_FLAT_DICTIONARY, self._entries).copy()

    def _entries(self, brackets: str = "{}") -> dict[str, Attribute]:
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            start, key = self.position, self.key()
            if key in entries:
                raise self.error(f"'{key}' is given twice", start)
            entries[key] = self._member() if self.accept("=") else UNIT

        self.bracketed(brackets, entry)
        return entries

    def debug_location(self) -> str | None:
        """What stands inside the `loc(...)` that is next, if one is. Its aliases stay: they may be defined later."""
        if not self.text.startswith("loc(", self.position):
            return None
        if found := self.match(_FLAT_LOCATION):
            return found[1]
        self.position += len("loc")
        return self._carried_body(keep_locations=True)[1:-1].strip()


def _one_line(text: str) -> str:
    return _LINE_BREAK.sub(lambda found: found[1] or " ", text) if "\n" in text else text


def _shape(sizes: str) -> list[int | None]:
    return [None if size == "?" else int(size) for size in sizes.split("x")[:-1]]


def _strided(strides: list[str], offset: str) -> OpaqueAttribute:
    return OpaqueAttribute(f"strided<[{', '.join(strides)}]{'' if offset == '0' else f', offset: {offset}'}>")
