"""How fast irnb reads MLIR: beside xDSL, with embedded weights, and as the input grows.

Run `python benchmarks/parsing.py [speed] [weights] [growth]`. `speed` needs `pip install xdsl`.
Times are CPU seconds, each the best of several runs.
"""

from __future__ import annotations

import argparse
import gc
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import irnb
from irnb.ir import Source
from irnb.syntax import parse_module

HEADER = """\
#same = affine_map<(d0, d1) -> (d0, d1)>
#row = affine_map<(d0, d1) -> (d0)>
#column = affine_map<(d0, d1) -> (d1)>
"""


def layer(rng: random.Random, n: int, rows: int, inner: int, columns: int) -> str:
    """A linear layer, a random activation and a row sum, as torch-mlir lowers them. It reads `%y{n - 1}`."""
    x, w, y = (f"tensor<{a}x{b}xf32>" for a, b in ((rows, inner), (inner, columns), (rows, columns)))
    bias, total = f"tensor<{columns}xf32>", f"tensor<{rows}xf32>"
    body = []
    for i in range(1, rng.randint(2, 6)):
        unary = f"math.{rng.choice(['exp', 'tanh', 'sqrt', 'erf'])} %t{n}_{i - 1}"
        binary = f"arith.{rng.choice(['addf', 'subf', 'mulf', 'divf'])} %t{n}_{i - 1}, {rng.choice(['%in', f'%k{n}'])}"
        body.append(f"    %t{n}_{i} = {rng.choice([unary, binary, binary])} : f32\n")
    return f"""\
  %k{n} = arith.constant {rng.random():.6e} : f32
  %w{n} = arith.constant dense_resource<weight{n}> : {w}
  %b{n} = arith.constant dense_resource<bias{n}> : {bias}
  %e{n} = tensor.empty() : {y}
  %z{n} = linalg.fill ins(%zero : f32) outs(%e{n} : {y}) -> {y}
  %m{n} = linalg.matmul ins(%y{n - 1}, %w{n} : {x}, {w}) outs(%z{n} : {y}) -> {y}
  %a{n} = linalg.generic {{indexing_maps = [#same, #column, #same], iterator_types = ["parallel", "parallel"]}} \
ins(%m{n}, %b{n} : {y}, {bias}) outs(%e{n} : {y}) {{
  ^bb0(%in: f32, %in_{n}: f32, %out: f32):
    %t{n}_0 = arith.addf %in, %in_{n} : f32
{"".join(body)}    linalg.yield %t{n}_{len(body)} : f32
  }} -> {y}
  %f{n} = tensor.empty() : {total}
  %g{n} = linalg.fill ins(%zero : f32) outs(%f{n} : {total}) -> {total}
  %s{n} = linalg.generic {{indexing_maps = [#same, #row], iterator_types = ["parallel", "reduction"]}} \
ins(%a{n} : {y}) outs(%g{n} : {total}) {{
  ^bb0(%in: f32, %out: f32):
    %u{n} = arith.addf %in, %out : f32
    linalg.yield %u{n} : f32
  }} -> {total}
  %y{n} = linalg.generic {{indexing_maps = [#same, #row, #same], iterator_types = ["parallel", "parallel"]}} \
ins(%a{n}, %s{n} : {y}, {total}) outs(%e{n} : {y}) {{
  ^bb0(%in: f32, %in_{n}: f32, %out: f32):
    %v{n} = arith.divf %in, %in_{n} : f32
    linalg.yield %v{n} : f32
  }} -> {y}
"""


def model(layers: int, widths: int, name: str = "main") -> str:
    """A function of about 26 lines a layer, whose layers each take one of so many widths."""
    rng = random.Random(0)
    sizes = [8 * rng.randint(1, widths) for _ in range(layers + 1)]
    first, last = f"tensor<16x{sizes[0]}xf32>", f"tensor<16x{sizes[-1]}xf32>"
    body = "".join(layer(rng, n, 16, sizes[n - 1], sizes[n]) for n in range(1, layers + 1))
    opening = f"func.func @{name}(%y0: {first}) -> {last} {{\n  %zero = arith.constant 0.0 : f32\n"
    return f"{opening}{body}  return %y{layers} : {last}\n}}\n"


def seconds(action: Callable[[], object], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        gc.collect()
        start = time.process_time()
        result = action()
        times.append(time.process_time() - start)
        del result
    return min(times)


def first_use(tool: str, path: Path) -> None:
    """Prints the time that this process takes to parse the file, and then to verify it. Imports are not counted."""
    text = path.read_text()
    if tool == "irnb":
        start = time.process_time()
        module = parse_module(Source("benchmark", text))
        parsed = time.process_time()
        irnb.ir.verify(module.op)
    else:
        from xdsl.context import Context
        from xdsl.dialects import get_all_dialects
        from xdsl.parser import Parser

        context = Context()
        for name in ("builtin", "func", "arith", "math", "tensor", "linalg"):
            context.load_dialect(get_all_dialects()[name]())
        start = time.process_time()
        theirs = Parser(context, text).parse_module()
        parsed = time.process_time()
        theirs.verify()
    print(parsed - start, time.process_time() - start)


def speed(folder: Path) -> None:
    print("Lines a second, in a new process each time (irnb, xDSL, ratio)")
    for label, widths in (("8 layer widths", 8), ("no two layers alike", 100_000)):
        text, path = HEADER + model(800, widths), folder / "model.mlir"
        path.write_text(text)
        lines, runs = text.count("\n"), {"irnb": [], "xdsl": []}
        for tool in ("irnb", "xdsl", "irnb") * 3:
            output = subprocess.check_output([sys.executable, __file__, "--first-use", tool, path], text=True)
            runs[tool].append([float(word) for word in output.split()])
        print(f"  {label}, {lines:,} lines")
        for column, stage in enumerate(("parse", "parse and verify")):
            ours, theirs = (min(run[column] for run in runs[tool]) for tool in ("irnb", "xdsl"))
            print(f"    {stage:18}{lines / ours:9,.0f}{lines / theirs:9,.0f}{theirs / ours:7.1f}x")
        print(f"    {'print':18}{lines / seconds(irnb.parse(text).__str__):9,.0f}")


def weights(folder: Path) -> None:
    print("Seconds to open 180 MB of weights (read the file, irnb.load, the limit of twice the first plus 1 s)")
    count, size = 90, 250_000
    type, digits = f"tensor<{size}xf32>", [os.urandom(4 * size).hex().upper() for _ in range(count)]
    forms = {
        "resources": lambda i: f"arith.constant dense_resource<w{i}> : {type}",
        "inline hex": lambda i: f'arith.constant dense<"0x{digits[i]}"> : {type}',
        "in opaque ops": lambda i: f'stablehlo.constant dense<"0x{digits[i]}"> : {type}',
    }
    for label, constant in forms.items():
        path = folder / "weights.mlir"
        with path.open("w") as file:
            file.write("func.func @main() {\n")
            file.writelines(f"  %w{i} = {constant(i)}\n" for i in range(count))
            file.write("  return\n}\n")
            if label == "resources":
                entries = ",\n".join(f'w{i}: "0x04000000{digits[i]}"' for i in range(count))
                file.write(f"{{-# dialect_resources: {{ builtin: {{\n{entries}\n}} }} #-}}\n")
        read, load = seconds(path.read_text), seconds(lambda path=path: irnb.load(path))
        print(f"  {label:16}{read:6.2f}{load:6.2f}{2 * read + 1:6.2f}")


def _function(body: str) -> str:
    return f"func.func @f(%v0: i32, %flag: i1) {{\n{body}  return\n}}\n"


def _chain(n: int, separator: str) -> str:
    return "".join(f"  %v{i + 1} = arith.addi %v{i}, %v0 : i32{separator}" for i in range(n))


def _blocks(n: int) -> str:
    step = "  %v{1} = arith.addi %v{0}, %v0 : i32\n  cf.cond_br %flag, ^b{1}, ^exit\n^b{1}:\n"
    return "".join(step.format(i, i + 1) for i in range(n)) + "  cf.br ^exit\n^exit:\n"


def _operands(n: int) -> str:
    return f'  "my.op"({", ".join(["%v0"] * n)}) : ({", ".join(["i32"] * n)}) -> ()\n'


def _locations(n: int) -> str:
    aliases = "".join(f"#loc{i + 1} = loc(callsite(#loc{i} at #loc{i}))\n" for i in range(n))
    return aliases + _function("".join(f"  my.op %v0 loc(#loc{i})\n" for i in range(n)))


GROWING: dict[str, Callable[[int], str]] = {
    "one wide block": lambda n: _function(_chain(5 * n, "\n")),
    "many functions": lambda n: HEADER + "".join(model(1, 8, f"f{i}") for i in range(n // 10)),
    "many blocks": lambda n: _function(_blocks(n)),
    "many parts": lambda n: "// -----\n".join([_function(_chain(3, "\n"))] * (n // 4)),
    "one line of ops": lambda n: _function(_chain(2 * n, "")),
    "one op's operands": lambda n: _function(_operands(10 * n)),
    "one constant": lambda n: _function(f"  %c = arith.constant dense<{[0.5] * 10 * n}> : tensor<{10 * n}xf32>\n"),
    "opaque ops": lambda n: _function("".join(f"  %v{i + 1} = my.op %v{i} {{n = {i}}} : i32\n" for i in range(n))),
    "chained locations": _locations,
}


def growth(folder: Path) -> None:
    print("Seconds to parse and verify, then to print (small, ten times that, ratio)")
    for label, generate in GROWING.items():
        texts, row = [generate(2000), generate(20_000)], f"  {label:20}"
        for prepare in (lambda text: lambda: irnb.parse(text), lambda text: irnb.parse(text).__str__):
            small, large = (seconds(prepare(text), runs=5) for text in texts)
            row += f"{small:8.3f}{large:7.3f}{large / small:6.1f}x"
        print(row)


def main() -> None:
    sections = {section.__name__: section for section in (speed, weights, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(sections))
    parser.add_argument("--first-use", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.first_use:
        first_use(arguments.first_use[0], Path(arguments.first_use[1]))
        return
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.sections or sections:
            sections[name](Path(folder))


if __name__ == "__main__":
    main()
