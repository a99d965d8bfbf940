"""The texts that the parser's tests share, and generators of more."""

import random
import re
from pathlib import Path

from irnb.syntax import read_source, split_sources

HERE = Path(__file__).parent

PROGRAM = """\
#map = affine_map<(d0, d1) -> (d0, d1)>
#row = affine_map<(d0, d1) -> (d0)>
module @program attributes {test.note = "a b"} {
  util.global private @scale = dense<[1.5, 2.5]> : tensor<2xf32>
  func.func @sum(%x: tensor<?x4xf32>, %n: index) -> tensor<?xf32> {
    %zero = arith.constant 0.000000e+00 : f32 loc("model.py":3:4)
    %weights = arith.constant dense_resource<weights> : tensor<2xi32>
    %empty = tensor.empty(%n) : tensor<?xf32>
    %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
    %0 = linalg.generic {indexing_maps = [#map, #row], iterator_types = ["parallel", "reduction"]} ins(%x : tensor<?x4xf32>) outs(%init : tensor<?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %1 = arith.addf %in, %out fastmath<fast> : f32
      linalg.yield %1 : f32
    } -> tensor<?xf32>
    %2 = scf.for %i = %n to %n step %n iter_args(%a = %0) -> (tensor<?xf32>) {
      %slice = tensor.extract_slice %a[%i] [%n] [1] : tensor<?xf32> to tensor<?xf32>
      %3 = flow.tensor.reshape %slice : tensor<?xf32>{%n} -> tensor<?xf32>{%n}
      scf.yield %3 : tensor<?xf32>
    }
    %4 = my.op %2 {limit = 3 : i8} : tensor<?xf32> -> tensor<?xf32>
    return %4 : tensor<?xf32>
  }
  func.func @torch(%t: !torch.vtensor<[2,?],f32>) -> !torch.vtensor<[2,?],f32> {
    %int1 = torch.constant.int 1
    %0 = torch.aten.add.Tensor %t, %t, %int1 : !torch.vtensor<[2,?],f32>, !torch.vtensor<[2,?],f32>, !torch.int -> !torch.vtensor<[2,?],f32>
    return %0 : !torch.vtensor<[2,?],f32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      weights: "0x040000000100000002000000"
    }
  }
#-}
"""


def parts(name):
    return [source.text for source in split_sources(read_source(HERE / name))]


BUILTIN, FOREIGN = parts("builtin.mlir"), parts("foreign.mlir")

_TOKEN = re.compile(r'\s+|[%@^#!]?[\w$.]+|"[^"\n]*"|->|.', re.DOTALL)
_ODDITIES = [*'{}()[]<>,:=-+*?"\\%^#!@\n', "0", "-1", "9" * 30, "0x", "1e999", "i0", "é", "\0", "loc(", "// -----\n"]


def mutated(rng, text):
    """The text with a few tokens dropped, repeated, swapped or replaced."""
    tokens = _TOKEN.findall(text)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        i, j = rng.randrange(len(tokens)), rng.randrange(len(tokens))
        match rng.randrange(6):
            case 0:
                del tokens[i : i + rng.choice([1, 1, 3, 10])]
            case 1:
                tokens[i:i] = tokens[j : j + rng.choice([1, 3, 30])]
            case 2:
                tokens[i], tokens[j] = tokens[j], tokens[i]
            case 3:
                tokens[i] = rng.choice(_ODDITIES)
            case _:  # one of its kind, so that the text often still parses
                tokens[i] = rng.choice([token for token in tokens if token[0] == tokens[i][0]])
    return "".join(tokens)


class RandomModule:
    """Valid modules of generic, structured and opaque ops, with random types, attributes and nesting."""

    def __init__(self, seed, custom_syntax=True):
        self.rng, self.count, self.custom_syntax = random.Random(seed), 0, custom_syntax

    def __str__(self):
        return "".join(f"func.func @f{i}() {{\n{self.ops([], 3)}return\n}}\n" for i in range(self.rng.randint(1, 3)))

    def some(self, make, most=3):
        return ", ".join(make() for _ in range(self.rng.randint(0, most)))

    def scalar(self):
        return self.rng.choice(
            ["i1", "i4", "si8", "ui16", "i32", "i64", "index", "f16", "bf16", "f32", "f64", "f8E5M2", "f80"]
        )

    def type(self, depth=2):
        rng = self.rng
        shape = "".join(f"{rng.choice(['?', 0, 1, 17])}x" for _ in range(rng.randrange(4)))
        makers = [
            self.scalar,
            lambda: f"{rng.choice(['tensor', 'memref'])}<{rng.choice([shape, '*x'])}{self.scalar()}>",
            lambda: f"vector<{rng.choice(['', '4x', '2x[4]x'])}{self.scalar()}>",
            lambda: f"!my.type<{rng.randrange(3)}>",
            lambda: f"tuple<{self.some(lambda: self.type(depth - 1))}>",
            lambda: f"({self.some(lambda: self.type(depth - 1))}) -> ({self.some(lambda: self.type(depth - 1))})",
        ]
        return rng.choice(makers if depth else makers[:4])()

    def literal(self, type):
        rng = self.rng
        if type == "i1":
            return rng.choice(["true", "false"])
        width = 64 if type == "index" else int(re.search(r"\d+", type)[0])
        if "f" in type:
            return rng.choice([f"0x{rng.getrandbits(width):X}", f"{rng.uniform(-9, 9):.{rng.randint(1, 17)}e}"])
        return str(rng.getrandbits(width) - (0 if type[0] == "u" else 1 << width - 1))

    def expression(self, depth=3):
        rng = self.rng
        if not depth or rng.random() < 0.2:
            return rng.choice(["d0", "d1", "s0", str(rng.randint(-4, 4))])
        left, right = self.expression(depth - 1), self.expression(depth - 1)
        scaled = f"({left}) {rng.choice(['*', 'floordiv', 'ceildiv', 'mod'])} {rng.randint(1, 5)}"
        return rng.choice([f"{left} + {right}", f"{left} - ({right})", f"-({left})", scaled])

    def attribute(self, depth=2):
        rng, scalar, size = self.rng, self.scalar(), self.rng.choice([1, 2, 120])
        makers = [
            lambda: self.literal(scalar) + ("" if scalar == "i1" else f" : {scalar}"),
            lambda: '"' + "".join(rng.choices(["a", " ", "%x", "}", "\\22", "\\n", "\\FF", "é", "//"], k=3)) + '"',
            lambda: f"dense<[{', '.join(self.literal(scalar) for _ in range(size))}]> : tensor<{size}x{scalar}>",
            lambda: f"affine_map<(d0, d1)[s0] -> ({self.some(self.expression)})>",
            lambda: rng.choice(["unit", "@a", '@"a b"::@c', "#my.attribute<1>", "array<i32: 1, -2>"]),
            self.type,
            lambda: f"[{self.some(lambda: self.attribute(depth - 1))}]",
            lambda: self.dictionary(depth - 1),
        ]
        return rng.choice(makers if depth else makers[:6])()

    def dictionary(self, depth=2):
        keys = self.rng.sample(["a", "b.c", '"d e"'], self.rng.randrange(3))
        return f"{{{', '.join(f'{key} = {self.attribute(depth)}' for key in keys)}}}"

    def value(self, type):
        self.count += 1
        return f"%{self.rng.choice(['', 'v', 'a.b-'])}{self.count}", type

    def ops(self, outer, depth):
        values = list(outer)
        return "".join(self.op(values, depth) + "\n" for _ in range(self.rng.randint(1, 6)))

    def op(self, values, depth):
        rng = self.rng
        operands = rng.choices(values, k=rng.randrange(4)) if values else []
        names, types = (", ".join(pair[i] for pair in operands) for i in (0, 1))
        floats = [name for name, type in values if type == "f32"]
        results = [self.value(rng.choice(["f32", self.type()])) for _ in range(rng.randrange(3))]
        signature = f"({types}) -> ({', '.join(type for _, type in results)})"
        kind = rng.randrange(5 if depth else 3)
        if kind == 0 and floats:
            results = [self.value("f32")]
            text = f"arith.{rng.choice(['addf', 'subf'])} {rng.choice(floats)}, {rng.choice(floats)} : f32"
        elif kind == 1 and self.custom_syntax:
            text = f"my.custom {names} {self.dictionary()} : {signature}"
        elif kind < 3:
            text = f'"my.generic"({names}) <{self.dictionary()}> {self.dictionary()} : {signature}'
        else:
            name, type = argument = self.value(self.type())
            body = self.ops([*values, argument], depth - 1)
            if kind == 3 and self.custom_syntax:
                text = f"my.loop {names} with({name}: {type}) {{\n{body}}} : {signature}"
            else:
                text = f'"my.nest"({names}) ({{\n^entry({name}: {type}):\n{body}}}) : {signature}'
        values += results
        return f"{', '.join(name for name, _ in results)} = {text}" if results else text
