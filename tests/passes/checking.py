"""A pass is tested by the IR that it leaves, and by running the IR before and after it."""

import numpy as np

from irnb.abi import Signature, entry_point
from irnb.interp import interpret
from tests.ir_text import after, filecheck, parsed


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def check_pass(pipeline, text, arguments=None, **options):
    """Matches the text's own CHECK lines, and gives the module that the pipeline leaves."""
    before, module = parsed(text), after(text, pipeline)
    filecheck(module, text)
    arguments = arguments or Signature.of(entry_point(before)).random_arguments()
    results = (interpret(each, *map(np.copy, arguments), **options) for each in (before, parsed(str(module))))
    for old, new in zip(*map(as_tuple, results), strict=True):
        np.testing.assert_allclose(new, old, rtol=1e-5, atol=1e-6, strict=True)
    return module


def generic(result, inputs, output, maps, body):
    """A `linalg.generic` from "%x: type" operands and maps such as "ij,j->ij". Its body has %a, %b and %out, and yields %r."""
    loops = "".join(dict.fromkeys(filter(str.isalpha, maps)))
    terms = maps.replace("->", ",").split(",")[not inputs :]
    spelled = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(term)})>" for term in terms)
    kinds = ", ".join('"parallel"' if loop in terms[-1] else '"reduction"' for loop in loops)
    names, types = zip(*(operand.split(": ") for operand in (*inputs, output)), strict=True)
    elements = [type.removeprefix("tensor<").removesuffix(">").lstrip("0123456789?x") for type in types]
    arguments = ", ".join(
        f"%{name}: {element}" for name, element in zip([*"ab"[: len(inputs)], "out"], elements, strict=True)
    )
    ins = f"ins({', '.join(names[:-1])} : {', '.join(types[:-1])})" if inputs else ""
    head = f"linalg.generic {{indexing_maps = [{spelled}], iterator_types = [{kinds}]}} {ins} outs({names[-1]} : {types[-1]})"
    yielded = "%r" if body else "%a"
    return (
        f"{result} = {head} {{\n^bb0({arguments}):\n{body}\nlinalg.yield {yielded} : {elements[-1]}\n}} -> {types[-1]}"
    )
