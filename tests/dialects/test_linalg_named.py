"""Named linalg ops mean what IREE's generalisation of them means, and compile like any other structured op."""

import re

import numpy as np
import pytest

import irnb
from irnb.dialects import structured
from irnb.ir import Op
from tests.dialects.oracle import after_pass
from tests.interp.running import assert_same

PRODUCTS = [name for name, structure in structured.STRUCTURES.items() if structure.loop_names]
DTYPES = {"f32": np.float32, "i1": np.bool_, "i8": np.int8, "i32": np.int32}


def program(head, inputs, output):
    """A function of one op, and arguments for it. Each operand is given as its shape and element type."""
    random, types, values = np.random.default_rng(0), [], []
    for shape, element in (*inputs, output):
        types.append(element if shape is None else f"tensor<{''.join(f'{size}x' for size in shape)}{element}>")
        numbers = random.choice([-5, -3, -2, 1, 2, 4, 7], shape)
        values.append(np.asarray(numbers > 0 if element == "i1" else numbers).astype(DTYPES[element])[()])
    names = [f"%a{i}" for i in range(len(types))]
    arrow = "" if "linalg.map" in head else f" -> {types[-1]}"
    text = f"""func.func @main({", ".join(map("{}: {}".format, names, types))}) -> {types[-1]} {{
      %0 = {head} ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]}){arrow}
      return %0 : {types[-1]}
    }}"""
    return text, values


def product(name, narrow, wide):
    """Every loop has its own length, and every window its own stride and dilation."""
    maps = structured.indexing_maps(Op(name))
    windows = sum(position is None for position in maps[0].positions)
    head = name
    if windows and not re.fullmatch(r"linalg.conv_\dd", name):
        steps = (f"dense<{numbers[:windows]}> : tensor<{windows}xi64>" for numbers in ([2, 1, 3], [1, 3, 2]))
        head += " {{strides = {}, dilations = {}}}".format(*steps)
        attributes = irnb.parse(f'"a.b"() {head.partition(" ")[2]} : () -> ()').op.body.first.attributes
        maps = structured.indexing_maps(Op(name, attributes=attributes))
    last = [1, 2, 3, 1, 2, 3, 1, 2, 1][: maps[0].dim_count]
    *inputs, output = ([index + 1 for index in map.evaluate(last)] for map in maps)
    return program(head, [(shape, narrow) if shape else (None, wide) for shape in inputs], (output, wide))


def assert_means_the_same_to_iree(text, values):
    general = after_pass(str(irnb.parse(text)), "linalg-generalize-named-ops")
    assert "linalg.generic" in general
    assert_same(irnb.interpret(irnb.parse(text), *values), irnb.interpret(irnb.parse(general), *values))


@pytest.mark.iree
@pytest.mark.parametrize("name", PRODUCTS)
def test_product_matches_iree(name):
    assert_means_the_same_to_iree(*product(name, "i8", "i32"))
    if "unsigned" not in name:
        assert_means_the_same_to_iree(*product(name, "f32", "f32"))


@pytest.mark.iree
@pytest.mark.parametrize("head", ["linalg.copy", "linalg.copy {cast = #linalg.type_fn<cast_unsigned>}"])
@pytest.mark.parametrize("element", ["i8", "f32"])
def test_booleans_are_cast_as_iree_casts_them(head, element):
    assert_means_the_same_to_iree(*program(head, [([3, 5], "i1")], ([3, 5], element)))


UNARY = "abs acos acosh asin asinh atan atanh ceil cos erf exp floor log log10 log1p log2 negf reciprocal round rsqrt"
UNARY += " sin sqrt square tan tanh"
BINARY = "add sub mul div max_signed min_signed"


@pytest.mark.iree
@pytest.mark.parametrize(
    ("kind", "elements"),
    [
        *((kind, "f32") for kind in UNARY.split()),
        *((kind, f"{element} {element}") for kind in BINARY.split() for element in ("f32", "i32")),
        *((kind, "i32 i32") for kind in ("div_unsigned", "max_unsigned", "min_unsigned")),
        *[("add", "i1 i1"), ("mul", "i1 i1"), ("powf", "f32 f32"), ("select", "i1 f32 f32")],
    ],
)
def test_elementwise_matches_iree(kind, elements):
    inputs = [([3, 5], element) for element in elements.split()]
    assert_means_the_same_to_iree(*program(f"linalg.elementwise <{kind}>", inputs, inputs[-1]))


def floats(*shape):
    return shape, "f32"


CONTRACT = "affine_map<(m, n, k) -> ({})>"


@pytest.mark.parametrize(
    ("head", "inputs", "output", "expected"),
    [
        ("linalg.matmul_transpose_a", [floats(5, 3), floats(5, 4)], floats(3, 4), lambda a, b, c: c + a.T @ b),
        (
            "linalg.batch_matmul_transpose_b",
            [floats(2, 3, 5), floats(2, 4, 5)],
            floats(2, 3, 4),
            lambda a, b, c: c + a @ b.mT,
        ),
        (
            "linalg.matmul_unsigned",
            [([3, 5], "i8"), ([5, 4], "i8")],
            ([3, 4], "i32"),
            lambda a, b, c: c + a.view(np.uint8).astype(np.int32) @ b.view(np.uint8),
        ),
        (
            "linalg.quantized_matmul",
            [([3, 5], "i8"), ([5, 4], "i8"), (None, "i32"), (None, "i32")],
            ([3, 4], "i32"),
            lambda a, b, y, z, c: c + (a - y) @ (b - z),
        ),
        (
            "linalg.mmt4d",
            [floats(2, 3, 4, 5), floats(6, 3, 7, 5)],
            floats(2, 6, 4, 7),
            lambda a, b, c: c + np.einsum("mkac,nkbc->mnab", a, b),
        ),
        (
            f"linalg.contract indexing_maps = [{', '.join(map(CONTRACT.format, ('k, m', 'k, n', 'n, m')))}]",
            [floats(5, 3), floats(5, 4)],
            floats(4, 3),
            lambda a, b, c: c + b.T @ a,
        ),
        (
            "linalg.pooling_nwc_min",
            [floats(1, 5, 3), floats(2)],
            floats(1, 4, 3),
            lambda a, _, c: np.minimum(c, np.minimum(a[:, :-1], a[:, 1:])),
        ),
        ("linalg.matmul", [([3, 5], "i1"), floats(5, 4)], floats(3, 4), lambda a, b, c: c - a @ b),
        ("linalg.sub", [floats(3, 5)] * 2, floats(3, 5), lambda a, b, _: a - b),
        ("linalg.square", [floats(3, 5)], floats(3, 5), lambda a, _: a * a),
        (
            "linalg.elemwise_binary {fun = #linalg.binary_fn<max_signed>}",
            [floats(3, 5), (None, "f32")],
            floats(3, 5),
            lambda a, b, _: np.maximum(a, b),
        ),
        ("linalg.map { arith.subf }", [floats(3, 5)] * 2, floats(3, 5), lambda a, b, _: a - b),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_runs_and_compiles(head, inputs, output, expected):
    text, values = program(head, inputs, output)
    module = irnb.parse(text)
    assert_same(irnb.interpret(module, *values), expected(*values))
    assert_same(irnb.compile(module)(*values), expected(*values))
