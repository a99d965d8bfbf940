"""Runs a function's body, written as text, on arrays."""

import numpy as np

from irnb.interp import interpret
from tests.ir_text import parsed


def function(arguments, results, body):
    """`body` leaves its results in %r, or in %r#0, %r#1 and so on. It starts on line 2."""
    count = results.count(",") + 1 if results else 0
    names = "%r" if count == 1 else ", ".join(f"%r#{i}" for i in range(count))
    constants = " ".join(f"%c{i} = arith.constant {i} : index" for i in range(9))
    end = f"return {names} : {results}" if results else "return"
    return parsed(f"func.func @main({arguments}) -> ({results}) {{ {constants}\n{body}\n{end} }}")


def run(arguments, results, body, *values):
    return interpret(function(arguments, results, body), *values)


def assert_same(actual, expected):
    """Equal in shape, value and the sign of zero."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    if actual.dtype.kind not in "biu":
        actual, expected = actual.astype(float), expected.astype(float)
        np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))
    np.testing.assert_array_equal(actual, expected)


def counting(*shape, dtype=np.float32):
    """Small distinct-looking integers, whose sums and products are exact."""
    return (np.arange(np.prod(shape, dtype=int)) * 7 % 11 + 1).astype(dtype).reshape(shape)
