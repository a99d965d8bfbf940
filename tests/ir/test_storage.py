import numpy as np
import pytest

import irnb
from irnb.ir import storage
from irnb.ir.types import integer
from tests.ir_text import iree_opt


def constant(value, type, resources=""):
    return irnb.parse(
        f"func.func @main() -> {type} {{ %c = arith.constant {value} : {type} return %c : {type} }}{resources}"
    )


@pytest.mark.parametrize(
    ("digits", "element", "expected"),
    [
        ("010FF7", "i4", [1, -1, 7]),
        ("010F", "ui4", [1, 15]),
        ("FF0F0100", "i12", [-1, 1]),
        ("FF0F0100", "ui12", [4095, 1]),
        ("FFFFFF010000", "i24", [-1, 1]),
        ("010FF2", "f4E2M1FN", [0.5, -6, 1]),
    ],
)
@pytest.mark.parametrize("copies", [1, 3000])
def test_hexadecimal_constants_and_resources(digits, element, expected, copies):
    type, digits = f"tensor<{len(expected) * copies}x{element}>", digits * copies
    resources = f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{digits}" }} }} #-}}'
    for module in (constant(f'dense<"0x{digits}">', type), constant("dense_resource<w>", type, resources)):
        for each in (module, irnb.parse(str(module))):
            assert irnb.interpret(each).tolist() == expected * copies


def test_a_resource_may_be_packed():
    resources = '{-# dialect_resources: { builtin: { w: "0x04000000F107" } } #-}'
    assert irnb.interpret(constant("dense_resource<w>", "tensor<3xi4>", resources)).tolist() == [1, -1, 7]


def test_packing_puts_the_first_element_lowest():
    data = np.uint8([0b11100100, 0b01])
    elements = storage.unpack(data, integer(2))
    assert elements.tolist() == [0, 1, -2, -1, 1, 0, 0, 0]
    np.testing.assert_array_equal(storage.pack(elements[:5], integer(2)), data)


@pytest.mark.iree
@pytest.mark.parametrize("element", ["i2", "i4", "i12", "i24", "i48", "f4E2M1FN", "f6E2M3FN", "f8E4M3FNUZ"])
def test_iree_spells_the_same_bytes(element):
    numbers, type = [-2, 1, 0, -1] * 30, f"tensor<120x{element}>"
    listed = f"dense<{[float(n) for n in numbers] if element[0] == 'f' else numbers}>"
    theirs = iree_opt(f"func.func @main() -> {type} {{ %c = arith.constant {listed} : {type} return %c : {type} }}")
    digits = str(constant(listed, type)).split('"')[1]
    assert f'dense<"{digits}">' in theirs
    assert irnb.interpret(irnb.parse(theirs)).tolist() == numbers
