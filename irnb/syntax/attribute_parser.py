"""Reads types, attributes and affine maps."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from irnb.ir import (
    UNIT,
    AffineExpr,
    AffineMap,
    Attribute,
    DenseArray,
    Dictionary,
    FloatType,
    FunctionType,
    IntegerType,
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
from irnb.ir.types import ComplexType, bf16, f64, i64, index
from irnb.syntax.dense import read_dense, read_number
from irnb.syntax.scanner import IDENTIFIER, SPACE, STRING, SUFFIX, Scanner, token
from irnb.syntax.spelling import spell

# By dialect: turns the old spellings of its types into today's.
TYPE_UPGRADES: dict[str, Callable[[str], str]] = {}

_SHAPED = {kind.keyword: kind for kind in (TensorType, MemRefType, VectorType)}
_CARRIED_ATTRIBUTES = ("affine_set", "opaque", "sparse", "strided", "distinct")
# Most types and maps are matched whole and looked up by their text.
_FLAT_TYPE = token(r"(!?[\w.]++(?:<[^<>\"\n]*+>|(?!\s*<)))")
_FLAT_MAP = token(r"(affine_map<[^<>]*+>[^<>]*+>)")
_SIZES = token(rf"((?:(?:[0-9]{{1,18}}|\?){SPACE}x{SPACE})*+)")
_NUMBER = token(r"(-?(?:0x[0-9A-Fa-f]{1,999}|[0-9]{1,999}(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?)|true|false)")
_DIALECT_NAME = re.compile(f"[#!]{IDENTIFIER}")
_ALIAS_USE = re.compile(rf"{STRING}|[#!]{SUFFIX}(?!<)")
_INTEGER_NAME = re.compile(r"[su]?i([0-9]{1,7})")
_FLOAT_NAME = re.compile(r"t?f(16|32|64|80|128)|f([468])E[0-9]M[0-9]\w*")


class AttributeParser(Scanner):
    def __init__(self, source: Source, constants: Mapping[str, Attribute]) -> None:
        super().__init__(source)
        self.aliases: dict[str, Attribute] = {}
        self.blobs: dict[str, Blob] = {}
        self._constants = constants
        self._known: dict[str, Attribute] = {}

    def _remembered(self, pattern: re.Pattern[str], parse: Callable[[], Attribute]) -> Attribute:
        found = pattern.match(self.text, self.position)
        if found and (known := self._known.get(found[1])) is not None:
            self.position = found.end()
            return known
        parsed = parse()
        if found and self.position == found.end():
            self._known[found[1]] = parsed
        return parsed

    def type(self) -> Type:
        """type ::= scalar | (`tensor` | `memref` | `vector`) `<` ... `>` | function-type | `!` name body?"""
        return self._remembered(_FLAT_TYPE, self._type)

    def _type(self) -> Type:
        start = self.position
        if self.peek("("):
            return self.function_type()
        if self.peek("!"):
            text = self._dialect_text()
            if text in self.aliases:
                return self.aliases[text]
            upgrade = TYPE_UPGRADES.get(text[1:].partition(".")[0])
            return OpaqueType(upgrade(text) if upgrade else text)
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
        if word in ("index", "bf16", "none"):
            return {"index": index, "bf16": bf16, "none": OpaqueType("none")}[word]
        self.position = start
        raise self.expected("a type")

    def _shaped_type(self, keyword: str) -> Type:
        start = self.position
        self.expect("<")
        sizes = self.require(_SIZES, "sizes").split("x")[:-1]
        if self.peek(("*", "[")):  # unranked or scalable
            self.position = start
            return OpaqueType(keyword + self.expand_aliases(self.balanced()))
        element, suffix = self.type(), []
        while self.accept(","):
            suffix.append(spell(self.attribute(), bare=True))
        self.expect(">")
        return _SHAPED[keyword]([None if "?" in size else int(size) for size in sizes], element, ", ".join(suffix))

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
            return name + self.expand_aliases(self.balanced())
        if name not in self.aliases and "." not in name:
            raise self.error(f"{name} is not defined: its definition belongs above this use", start)
        self.move_to(found.end())
        return name

    def expand_aliases(self, text: str) -> str:
        return _ALIAS_USE.sub(lambda use: spell(self.aliases[use[0]]) if use[0] in self.aliases else use[0], text)

    def attribute(self) -> Attribute:
        """attribute ::= number (`:` type)? | string | array | dictionary | symbol | type | `#` name body? | ..."""
        start = self.position
        first = self.text[start : start + 1]
        if first == "#":
            text = self._dialect_text()
            return self.aliases[text] if text in self.aliases else self._carried(text)
        if first == '"':
            return self.string()
        if first == "[":
            return tuple(self.bracketed("[]", self.attribute))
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
            return make_constant(self._convert(read_number, literal, type, start), type)
        return self._keyword_attribute()

    def _keyword_attribute(self) -> Attribute:
        word = self.peek_word()
        if word == "affine_map":
            return self._remembered(_FLAT_MAP, self._affine_map)
        if word in ("true", "false", "unit"):
            return {"true": True, "false": False, "unit": UNIT}[self.word()]
        if word in ("dense", "dense_resource"):
            return self._elements()
        if word == "array":
            return self._dense_array()
        if word == "loc":
            return OpaqueAttribute(f"loc({self.location()})")
        if word in _CARRIED_ATTRIBUTES:
            text = self.word() + (self.balanced() if self.peek("[") else "")
            if not self.peek("<"):
                raise self.expected("'<'")
            return self._carried(text + self.expand_aliases(self.balanced()))
        if word is None and not self.peek(("!", "(")):
            raise self.expected("an attribute")
        return self.type()

    def _carried(self, text: str) -> OpaqueAttribute:
        return OpaqueAttribute(text, self.type() if self.accept(":") else None)

    def _convert(self, read: Callable, text: str, type: Type, start: int) -> Attribute:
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
        start, keyword = self.position, self.word()
        if not self.peek("<"):
            raise self.expected("'<'")
        contents = self.balanced()[1:-1].strip()
        self.expect(":")
        type = self.type()
        if not isinstance(type, ShapedType):
            raise self.error(f"a dense constant needs a shaped type, not {type}", start)
        if keyword == "dense_resource":
            name = contents.strip('"')
            known = self._constants.get(name) or self.blobs.setdefault(name, Blob(name))
            return Resource(known, type) if isinstance(known, Blob) else known
        if not isinstance(type.element, ScalarType) or type.element.dtype is None:
            return OpaqueAttribute(f"dense<{contents}>", type)
        return self._convert(read_dense, contents, type, start)

    def dictionary(self, brackets: str = "{}") -> dict[str, Attribute]:
        """dictionary ::= `{` (key (`=` attribute)?),* `}`"""
        return dict(self.bracketed(brackets, lambda: (self.key(), self.attribute() if self.accept("=") else UNIT)))

    def location(self) -> str | None:
        """What stands inside the `loc(...)` that is next, if one is. Aliases stay: they may be defined later."""
        if not self.peek("loc("):
            return None
        self.position += len("loc")
        return self.balanced()[1:-1]

    def _affine_map(self) -> AffineMap:
        """`affine_map<` `(` names `)` (`[` names `]`)? `->` `(` expressions `)` `>`"""
        self.word()
        self.expect("<")
        dims = self.bracketed("()", self.word)
        symbols = self.bracketed("[]", self.word) if self.peek("[") else []
        names = {name: AffineExpr(kind, i) for kind, group in zip("ds", (dims, symbols), strict=True)
                 for i, name in enumerate(group)}  # fmt: skip
        self.expect("->")
        results = self.bracketed("()", lambda: self._affine_sum(names))
        self.expect(">")
        return AffineMap(len(dims), tuple(results), len(symbols))

    def _affine_sum(self, names: dict[str, AffineExpr]) -> AffineExpr:
        total = self._affine_product(names)
        while (plus := self.accept("+")) or self.accept("-"):
            total = total + self._affine_product(names) if plus else total - self._affine_product(names)
        return total

    def _affine_product(self, names: dict[str, AffineExpr]) -> AffineExpr:
        product = self._affine_atom(names)
        while kind := "*" if self.accept("*") else self.accept_word("floordiv", "ceildiv", "mod"):
            start, factor = self.position, self._affine_atom(names)
            if kind != "*" and factor == AffineExpr.of(0):
                raise self.error("division by zero in an affine map", start)
            product = product.combine(kind, factor)
        return product

    def _affine_atom(self, names: dict[str, AffineExpr]) -> AffineExpr:
        if self.accept("-"):
            return -self._affine_atom(names)
        if self.accept("("):
            inner = self._affine_sum(names)
            self.expect(")")
            return inner
        if (word := self.peek_word()) is None:
            return AffineExpr.of(self.integer())
        if word not in names:
            raise self.error(f"'{word}' is not a dimension or symbol of this map")
        return names[self.word()]
