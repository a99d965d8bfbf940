import tracemalloc

import numpy as np
import pytest

import irnb
from irnb.ir import Source
from irnb.syntax import parse_module, print_module
from irnb.syntax.spelling import spell

WEIGHTS = np.arange(300_000, dtype=np.float32)
DIGITS, TYPE = WEIGHTS.tobytes().hex().upper(), f"tensor<{WEIGHTS.size}xf32>"
RESOURCES = f'{{-# dialect_resources: {{builtin: {{w: "0x04000000{DIGITS}"}}}} #-}}'
INLINE = f'%w = arith.constant dense<"0x{DIGITS}"> : {TYPE}'
RESOURCE = f"%w = arith.constant dense_resource<w> : {TYPE}\n{RESOURCES}"


def attribute(text):
    return irnb.parse(f'"my.op"() {{a = {text}}} : () -> ()').opaque_ops[0].attributes["a"]


@pytest.mark.parametrize(
    "text",
    [
        "0x7F800001 : f32",
        "0xFFC00000 : f32",
        "0x7F85 : bf16",
        "0x3FFF8000000000000001 : f80",
        "0.12345678901234567890123 : f128",
        "-0.000000e+00 : f16",
        "1.0000001e+00 : f32",
        "-8 : i4",
        "dense<[0x7F800001, 1.000000e+00]> : tensor<2xf32>",
        "dense<[1, -8]> : tensor<2xi4>",
        "dense_resource<__elided__> : tensor<4xf32>",
        'opaque<"elided_large_const", "0xDEADBEEF"> : tensor<4xf32>',
    ],
)
def test_a_constant_keeps_every_bit(text):
    assert spell(attribute(text)) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dense<[[1, 255], [0x10, -1]]> : tensor<2x2xi8>", [[1, -1], [16, -1]]),
        ('dense<"0x0000803F"> : tensor<2xf32>', [1.0, 1.0]),
        ('dense<"0x05"> : tensor<3xi1>', [True, False, True]),
        ('dense<"0x010001"> : tensor<3xi1>', [True, False, True]),
        ("dense<(1.0, -2.0)> : tensor<1xcomplex<f64>>", [1 - 2j]),
        ("dense<> : tensor<0xf32>", []),
    ],
)
def test_dense_elements(text, expected):
    assert attribute(text).array.tolist() == expected


@pytest.mark.parametrize("text", [INLINE, RESOURCE], ids=["inline", "resource"])
@pytest.mark.parametrize("name", ["arith.constant", "my.constant"])
def test_weights_are_neither_copied_nor_decoded_to_be_shown(text, name):
    text = text.replace("arith.constant", name)
    irnb.parse(text)  # compiles the formats
    tracemalloc.start()
    try:
        constants = {}
        listing = print_module(irnb.parse(text), constants=constants)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < WEIGHTS.nbytes / 4
    assert DIGITS in str(parse_module(Source("listing", listing), constants))


@pytest.mark.parametrize("text", [INLINE, RESOURCE], ids=["inline", "resource"])
def test_weights_are_decoded_when_used(text):
    array = irnb.parse(text).op.body.first.value.array
    np.testing.assert_array_equal(array, WEIGHTS)
    assert not array.flags.writeable
    damaged = irnb.parse(text.replace(DIGITS, DIGITS[:-1] + "G")).op.body.first.value
    with pytest.raises(irnb.Error, match="not valid hexadecimal"):
        _ = damaged.array


def test_equal_weights_are_equal_however_they_are_held():
    encoded = irnb.parse(INLINE).op.body.first.value
    decoded = irnb.ir.Dense(WEIGHTS, encoded.type)
    assert encoded == decoded
    assert hash(encoded) == hash(decoded)
    assert encoded != irnb.ir.Dense(np.minimum(WEIGHTS, 1000), encoded.type)


def test_a_resource_stays_while_carried_text_names_it():
    module = irnb.parse(f"my.op #my.holder<[#my.file<dense_resource<w>>]>\n{RESOURCE}")
    module.op.body.last.erase()
    assert DIGITS in str(module)


def test_elided_values_say_so():
    with pytest.raises(irnb.Error, match="were elided"):
        _ = attribute("dense_resource<__elided__> : tensor<4xf32>").array
