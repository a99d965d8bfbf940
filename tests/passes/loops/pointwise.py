"""Puts many scalar ops in one `linalg.generic`, and runs it interpreted and compiled."""

import numpy as np

import irnb
from irnb.ir import Source
from irnb.ir.types import dtype_of
from irnb.syntax.attribute_parser import AttributeParser


def dtype_named(name):
    return dtype_of(AttributeParser(Source("type", name), {}).type())


def function(cases, operands, size="?"):
    """`cases` maps an op's text to its result type, or to a tuple of them. `operands` maps names to types."""
    lines, yielded, types = [], [], []
    for i, (text, results) in enumerate(cases.items()):
        results = (results,) if isinstance(results, str) else results
        names = [f"%r{i}_{j}" for j in range(len(results))]
        lines.append(f"{', '.join(names)} = {text}")
        yielded, types = yielded + names, types + list(results)
    ins, outs = ([f"tensor<{size}x{type}>" for type in group] for group in (operands.values(), types))
    empties = "\n".join(f"%e{i} = tensor.empty({'%n' * (size == '?')}) : {type}" for i, type in enumerate(outs))
    maps = ", ".join(["affine_map<(i) -> (i)>"] * len(ins + outs))
    arguments = [f"%{name}: {type}" for name, type in operands.items()] + [f"%o{i}: {t}" for i, t in enumerate(types)]
    body, results = "\n".join(lines), ", ".join(outs)
    return f"""func.func @main({", ".join(f"%x{i}: {type}" for i, type in enumerate(ins))}) -> ({results}) {{
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x0, %c0 : {ins[0]}
      {empties}
      %y:{len(outs)} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(f"%x{i}" for i in range(len(ins)))} : {", ".join(ins)})
          outs({", ".join(f"%e{i}" for i in range(len(outs)))} : {results}) {{
      ^bb0({", ".join(arguments)}):
        {body}
        linalg.yield {", ".join(yielded)} : {", ".join(types)}
      }} -> ({results})
      return {", ".join(f"%y#{i}" for i in range(len(outs)))} : {results}
    }}"""


def both_ways(cases, size="?", **operands):
    """For each way to run and each case: a label, the case and its results. An operand is a type and an array."""
    module = irnb.parse(function(cases, {name: type for name, (type, _) in operands.items()}, size))
    arrays = [array for _, array in operands.values()]
    for way, outcome in {
        "interpreted": irnb.interpret(module, *arrays),
        "compiled": irnb.compile(module)(*arrays),
    }.items():
        results = iter(outcome if isinstance(outcome, tuple) else [outcome])
        for text, types in cases.items():
            yield f"{text}, {way}", text, next(results) if isinstance(types, str) else [next(results) for _ in types]


def assert_exact(cases, **operands):
    """`cases` maps an op's text to its result types and values. Any NaN equals any other, and the two zeros differ."""
    for label, text, results in both_ways({text: types for text, (types, _) in cases.items()}, **operands):
        types, expected = cases[text]
        for actual, wanted in [(results, expected)] if isinstance(types, str) else zip(results, expected, strict=True):
            wanted = np.asarray(wanted)
            assert actual.dtype == wanted.dtype, label
            if wanted.dtype.kind not in "biu":
                actual, wanted = actual.astype(float), wanted.astype(float)
                np.testing.assert_array_equal(np.signbit(actual[wanted == 0]), np.signbit(wanted[wanted == 0]), label)
            np.testing.assert_array_equal(actual, wanted, label)
