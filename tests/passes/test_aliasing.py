"""Sharing storage, and moving work to another time, leave results as they were."""

import numpy as np

import irnb

T, HALF = "tensor<8xf32>", "tensor<4xf32>"
X = np.arange(1, 9, dtype=np.float32)


def test_a_tensor_that_a_loop_carries_twice_is_not_updated_in_place():
    module = irnb.parse(f"""func.func @main(%a: {T}) -> ({T}, {T}) {{
      %c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %c2 = arith.constant 2 : index
      %r:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%x = %a, %y = %a) -> ({T}, {T}) {{
        %h = tensor.extract_slice %a[0][4][1] : {T} to {HALF}
        %d = arith.negf %h : {HALF}
        %u = tensor.insert_slice %d into %x[%i][4][1] : {HALF} into {T}
        %w = arith.addf %y, %u : {T}
        %is_first = arith.cmpi eq, %i, %c0 : index
        %s = scf.if %is_first -> {T} {{ scf.yield %u : {T} }} else {{ scf.yield %w : {T} }}
        scf.yield %u, %s : {T}, {T}
      }}
      return %r#0, %r#1 : {T}, {T}
    }}""")
    first, second = np.float32([-1, -2, -3, -4, 5, 6, 7, 8]), np.float32([-1, -1, -2, -3, -4, 6, 7, 8])
    np.testing.assert_array_equal(irnb.compile(module)(X), [second, first + second])


def test_a_function_that_an_initializer_calls_keeps_its_constant_work():
    module = irnb.parse(f"""util.global private @g : {HALF}
    func.func private @f(%x: {HALF}, %is_done: i1) -> {HALF} {{
      %k = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : {HALF}
      %e = linalg.add ins(%k, %k : {HALF}, {HALF}) outs(%k : {HALF}) -> {HALF}
      %r = arith.addf %e, %x : {HALF}
      cf.cond_br %is_done, ^done, ^again
    ^done:
      return %r : {HALF}
    ^again:
      %true = arith.constant true
      %q = func.call @f(%r, %true) : ({HALF}, i1) -> {HALF}
      return %q : {HALF}
    }}
    util.initializer {{
      %ones = arith.constant dense<1.0> : {HALF} %false = arith.constant false
      %r = func.call @f(%ones, %false) : ({HALF}, i1) -> {HALF}
      util.global.store %r, @g : {HALF}
      util.return
    }}
    func.func @main() -> {HALF} {{ %g = util.global.load @g : {HALF} return %g : {HALF} }}""")
    np.testing.assert_array_equal(irnb.compile(module)(), [5, 9, 13, 17])


def test_fusion_does_not_move_a_read_past_a_store():
    module = irnb.parse(f"""func.func @main(%m: memref<8xf32>) -> {T} {{
      %c0 = arith.constant 0 : index %zero = arith.constant 0.0 : f32
      %t = bufferization.to_tensor %m : memref<8xf32> to {T}
      %u = arith.negf %t : {T}
      memref.store %zero, %m[%c0] : memref<8xf32>
      %w = arith.addf %u, %u : {T}
      return %w : {T}
    }}""")
    np.testing.assert_array_equal(irnb.compile(module)(X.copy()), -2 * X)
