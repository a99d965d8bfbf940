"""What the last op of a snippet folds to: a value by its name, a constant, or None."""

import math

import pytest

from irnb.ir import Builder
from tests.dialects.snippets import module_text
from tests.ir_text import parsed


def constants(type, *values):
    return "".join(f"%c{i} = arith.constant {value} : {type}\n" for i, value in enumerate(values))


def through(narrow, wide):
    return f"%1 = arith.extf %0 : {narrow} to {wide}\n%2 = arith.truncf %1 : {wide} to {narrow}"


@pytest.mark.parametrize(
    ("snippet", "expected"),
    [
        (constants("i8", 100) + "%0 = arith.addi %c0, %c0 : i8", -56),
        (constants("i32", -7, 2) + "%0 = arith.divsi %c0, %c1 : i32", -3),
        (constants("i32", -7, 2) + "%0 = arith.floordivsi %c0, %c1 : i32", -4),
        (constants("i8", -1, 2) + "%0 = arith.divui %c0, %c1 : i8", 127),
        (constants("i32", 7, 0) + "%0 = arith.divsi %c0, %c1 : i32", None),
        (constants("i32", -1, 1) + "%0 = arith.cmpi ult, %c0, %c1 : i32", False),
        (constants("f16", 60000.0) + "%0 = arith.addf %c0, %c0 : f16", math.inf),
        (constants("f32", 0.0, -0.0) + "%0 = arith.minimumf %c0, %c1 : f32", -0.0),
        (constants("f32", 2.5) + "%0 = math.round %c0 : f32", 3.0),
        (constants("f32", 0.1) + "%0 = arith.truncf %c0 upward : f32 to f16", 0.10003662109375),
        (constants("i32", 0) + "%0 = arith.addi %c0, %x : i32", "%x"),
        (constants("i32", 0) + "%0 = arith.muli %x, %c0 : i32", 0),
        (constants("f32", -0.0) + "%0 = arith.addf %f, %c0 : f32", "%f"),
        (constants("f32", 0.0) + "%0 = arith.addf %f, %c0 : f32", None),
        (constants("f32", -0.0) + "%0 = arith.addf %f, %c0 downward : f32", None),
        (constants("f32", 0.0) + "%0 = arith.mulf %f, %c0 : f32", None),
        ("%0 = arith.subi %x, %x : i32", 0),
        ("%0 = arith.cmpi sle, %x, %x : i32", True),
        ("%0 = arith.cmpf oeq, %f, %f : f32", None),
        ("%0 = arith.select %p, %f, %f : f32", "%f"),
        ("%0 = arith.extf %h : f16 to f32\n%1 = arith.truncf %0 : f32 to f16", "%h"),
        ("%0 = arith.truncf %f : f32 to f8E5M2\n" + through("f8E5M2", "f16"), "%0"),
        ("%0 = arith.truncf %f : f32 to f8E8M0FNU\n" + through("f8E8M0FNU", "f16"), None),
        (constants("f8E8M0FNU", "7.0e-39") + "%0 = arith.extf %c0 : f8E8M0FNU to f32", 2.0**-127),
        (constants("f32", "7.0e-39") + "%0 = arith.truncf %c0 : f32 to f8E8M0FNU", 2.0**-127),
        ("%0 = arith.index_cast %i : index to i32\n%1 = arith.index_cast %0 : i32 to index", None),
        (constants("index", 1) + "%0 = tensor.dim %t48, %c0 : tensor<4x8xf32>", 8),
        (constants("index", 0) + "%0 = tensor.dim %tu, %c0 : tensor<*xf32>", None),
        (
            constants("index", 1)
            + "%0 = tensor.from_elements %f, %g : tensor<2xf32>\n%1 = tensor.extract %0[%c0] : tensor<2xf32>",
            "%g",
        ),
        ("%0 = tensor.extract_slice %t4[0] [4] [1] : tensor<4xf32> to tensor<4xf32>", "%t4"),
        ("%0 = tensor.cast %t4 : tensor<4xf32> to tensor<?xf32>", None),
    ],
)
def test_folds(snippet, expected):
    op = parsed(module_text(snippet)).op.body.last.body.terminator.previous
    value = Builder.before(op).fold(op)
    found = value if value is None else repr(value) if value.constant is None else value.constant
    assert repr(found) == repr(expected)
