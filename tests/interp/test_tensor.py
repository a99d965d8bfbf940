import numpy as np
import pytest

import irnb
from irnb.ir import Error
from tests.interp.running import assert_same, counting, run

X, M, V = counting(3, 4), "tensor<?x?xf32>", "tensor<?xf32>"
ARGUMENTS = f"%x: {M}, %n: index"
SUM = "^bb0(%i: index, %j: index): %k = arith.addi %i, %j : index %w = arith.index_cast %k : index to i32 %f = arith.sitofp %w : i32 to f32 tensor.yield %f : f32"
GRID = np.add.outer(np.arange(5), np.arange(5))


def replaced(array, where, value):
    array = array.astype(np.float32)
    array[where] = value
    return array


SLICE = f"%r = tensor.extract_slice %x[1, %n] [1, %c2] [1, 1] : {M} to {V}"
EXTRACT = f"%r = tensor.extract %x[%c1, %n] : {M}"
EXPAND = f"%r = tensor.expand_shape %x [[0], [1, 2]] output_shape [%c3, %n, 2] : {M} into tensor<?x?x2xf32>"
EMPTY = f"%r = tensor.empty(%n) : {V}"


@pytest.mark.parametrize(
    ("type", "body", "expected"),
    [
        (V, SLICE, X[1, 2:]),
        (M, f"%r = tensor.extract_slice %x[%n, 0] [%c3, %n] [-1, 3] : {M} to {M}", X[::-1, ::3]),
        (M, f"%r = tensor.extract_slice %x[3, 0] [%c0, %n] [1, 1] : {M} to {M}", X[3:, :2]),
        ("f32", EXTRACT, X[1, 2]),
        ("index", f"%r = tensor.dim %x, %c1 : {M}", 4),
        (V, f"%r = tensor.collapse_shape %x [[0, 1]] : {M} into {V}", X.ravel()),
        ("tensor<?x?x2xf32>", EXPAND, X.reshape(3, 2, 2)),
        (M, f"%r = tensor.concat dim(1) %x, %x : ({M}, {M}) -> {M}", np.hstack([X, X])),
        (M, f"%s = tensor.from_elements %n, %c6 : tensor<2xindex> %r = tensor.reshape %x(%s) : ({M}, tensor<2xindex>) -> {M}", X.reshape(2, 6)),
        (M, f"%v = arith.constant 9.5 : f32 %r = tensor.insert %v into %x[%n, %c0] : {M}", replaced(X, (2, 0), 9.5)),
        (M, f"%v = arith.constant 9.5 : f32 %s = tensor.splat %v[%n] : {V} %r = tensor.insert_slice %s into %x[0, 1] [%n, 1] [2, 1] : {V} into {M}", replaced(X, np.s_[::2, 1], 9.5)),
        (M, f"%r = tensor.generate %n, %c3 {{ {SUM} }} : {M}", GRID[:2, :3]),
        (M, f"%r = tensor.pad %x low[%n, 0] high[0, 1] {{ {SUM} }} : {M} to {M}", replaced(GRID, np.s_[2:, :4], X)),
    ],
)  # fmt: skip
def test_op(type, body, expected):
    x = X.copy()
    result = run(ARGUMENTS, type, body, x, 2)
    assert_same(result, expected)
    assert_same(x, X)
    assert np.isscalar(result) or (result.flags.carray and not np.shares_memory(result, x))


@pytest.mark.parametrize(
    ("type", "body", "n", "message"),
    [
        (V, SLICE, 3, "from 3 to 4 in dim 1, whose size is 4"),
        (V, SLICE, -1, "from -1 to 0"),
        ("f32", EXTRACT, 4, "index 4 is out of bounds for dim 1 of %x"),
        ("f32", EXTRACT, -1, "index -1 is out of bounds"),
        ("index", f"%r = tensor.dim %x, %n : {M}", -1, "has no dim -1"),
        ("tensor<?x?x2xf32>", EXPAND, 3, r"cannot be split into \[3, 2\]"),
        ("tensor<4x?xf32>", f"%r = tensor.cast %x : {M} to tensor<4x?xf32>", 0, r"shape \[3, 4\] is not a"),
        (M, f"%r = tensor.insert_slice %x into %x[0, 0] [%n, %n] [1, 1] : {M} into {M}", 2, "does not fit"),
        (V, EMPTY, -2, "size -2"),
        (V, EMPTY, 2**50, "not enough memory"),
        (V, EMPTY, 2**62, "not enough memory"),
    ],
)
def test_error(type, body, n, message):
    with pytest.raises(Error, match=message) as caught:
        run(ARGUMENTS, type, body, X, n)
    assert caught.value.line == 2


def test_updates_leave_tensors_that_are_still_seen():
    body = f"""
      %v = arith.constant 0.5 : f32
      %a = tensor.insert %v into %x[%c0] : {V}
      %view = tensor.cast %a : {V} to {V}
      %b = tensor.insert %v into %a[%c1] : {V}
      %c = tensor.insert %v into %b[%c2] : {V}
      %late = tensor.extract %b[%c2] : {V}
      %sums = scf.for %i = %c1 to %c3 step %c1 iter_args(%t = %view) -> {V} {{
        %j = arith.subi %i, %c1 : index
        %p = tensor.extract %t[%j] : {V}
        %q = tensor.extract %t[%i] : {V}
        %s = arith.addf %p, %q : f32
        %u = tensor.insert %s into %t[%i] : {V}
        scf.yield %u : {V}
      }}
      %r:4 = util.optimization_barrier %view, %c, %late, %sums : {V}, {V}, f32, {V}"""
    results = run(f"%x: {V}", f"{V}, {V}, f32, {V}", body, [1, 2, 3])
    assert [result.tolist() for result in results] == [[0.5, 2, 3], [0.5] * 3, 3, [0.5, 2.5, 5.5]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%r = builtin.unrealized_conversion_cast %t : tensor<?xf32> to tensor<8xf32>", "shape [4] is not a"),
        (
            "%i = arith.fptosi %t : tensor<?xf32> to tensor<?xi8>\n%u = tensor.cast %i : tensor<?xi8> to tensor<*xi8>\n"
            "%r = tensor.cast %u : tensor<*xi8> to tensor<8xf32>",
            "a value of int8 is not a",
        ),
        ("%r = tensor.bitcast %t : tensor<?xf32> to tensor<8xf32>", "shape [4] is not a"),
        ("%v = util.null : !hal.buffer_view\n%r = hal.tensor.import %v : !hal.buffer_view -> tensor<8xf32>", "is null"),
        (
            "%k = arith.constant dense<1.0> : tensor<8xf32>\n"
            "%v = hal.tensor.export %k : tensor<8xf32> -> !hal.buffer_view\n%e = tensor.empty() : tensor<8xf32>\n"
            "%r = hal.tensor.alias %e : tensor<8xf32> to %v : !hal.buffer_view",
            "read-only",
        ),
    ],
)
def test_a_value_that_is_not_what_its_type_says_is_an_error(body, message):
    with pytest.raises(Error) as caught:
        run("%t: tensor<?xf32>", "tensor<8xf32>", body, counting(4))
    assert message in str(caught.value)


def test_the_dim_of_an_unranked_tensor_must_be_an_index():
    module = irnb.parse("""func.func @f(%a: tensor<4xf32>, %i: vector<2xindex>) -> index {
      %u = tensor.cast %a : tensor<4xf32> to tensor<*xf32>
      %d = "tensor.dim"(%u, %i) : (tensor<*xf32>, vector<2xindex>) -> index
      return %d : index }""")
    with pytest.raises(Error, match="its dim must be an index"):
        irnb.interpret(module, np.ones(4, np.float32), np.zeros(2, int))
