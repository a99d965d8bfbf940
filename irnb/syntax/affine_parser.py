"""Reads affine maps."""

from __future__ import annotations

from irnb.ir import AffineExpr, AffineMap
from irnb.syntax.scanner import Scanner

MAX_OPERATORS = 128  # in one expression, which is a tree as deep as it is long


class AffineParser:
    """Reads expressions over the given names."""

    def __init__(self, scanner: Scanner, names: dict[str, AffineExpr]) -> None:
        self._scanner = scanner
        self._names = names
        self._operators = 0

    def expression(self) -> AffineExpr:
        self._operators = 0
        return self._sum()

    def _sum(self) -> AffineExpr:
        """sum ::= product ((`+` | `-`) product)*"""
        total = self._product()
        while (plus := self._scanner.accept("+")) or self._scanner.accept("-"):
            total = total + self._product() if plus else total - self._product()
        return total

    def _product(self) -> AffineExpr:
        """product ::= atom ((`*` | `floordiv` | `ceildiv` | `mod`) atom)*"""
        scanner, product = self._scanner, self._atom()
        while kind := "*" if scanner.accept("*") else scanner.accept_word("floordiv", "ceildiv", "mod"):
            start, factor = scanner.position, self._atom()
            if kind != "*" and factor == AffineExpr.of(0):
                raise scanner.error("division by zero in an affine map", start)
            product = product.combine(kind, factor)
        return product

    def _atom(self) -> AffineExpr:
        """atom ::= `-` atom | `(` sum `)` | integer | name"""
        scanner, start = self._scanner, self._scanner.position
        if self._operators > MAX_OPERATORS:
            raise scanner.error(f"this affine expression has more than {MAX_OPERATORS} operators")
        self._operators += 1
        if (word := scanner.peek_word()) is not None:
            if word not in self._names:
                raise scanner.error(f"'{word}' is not a dimension or symbol of this map")
            return self._names[scanner.word()]
        if scanner.accept("-"):
            return -scanner.nested(self._atom)
        if scanner.accept("("):
            inner = scanner.nested(self._sum)
            scanner.expect(")")
            return inner
        if (value := scanner.integer()) > 1 << 63:
            raise scanner.error("this constant does not fit in an index", start)
        return AffineExpr.of(value)


def read_affine_map(scanner: Scanner) -> AffineMap:
    """`affine_map<` `(` names `)` (`[` names `]`)? `->` `(` expressions `)` `>`"""
    scanner.word()
    scanner.expect("<")
    start, dims = scanner.position, scanner.bracketed("()", scanner.word)
    symbols = scanner.bracketed("[]", scanner.word) if scanner.peek("[") else []
    names = {name: AffineExpr(kind, i) for kind, group in (("d", dims), ("s", symbols)) for i, name in enumerate(group)}
    if len(names) < len(dims) + len(symbols):
        raise scanner.error("two dimensions or symbols of this map have the same name", start)
    scanner.expect("->")
    results = scanner.bracketed("()", AffineParser(scanner, names).expression)
    scanner.expect(">")
    return AffineMap(len(dims), tuple(results), len(symbols))
