import numpy as np
import pytest

import irnb
from irnb import Error, interpret
from irnb.passes import PHASES, schedule
from tests.ir_text import after, parsed
from tests.passes.checking import check_pass


def test_everything_that_cannot_be_lowered_is_listed_at_once():
    text = """func.func @main(%x: tensor<4xf32>, %t: !torch.vtensor<[4],f32>, %w: i128) -> tensor<4xf32> {
      %0 = stablehlo.add %x, %x : tensor<4xf32>
      %1 = torch.aten.no_such_op %t : !torch.vtensor<[4],f32> -> !torch.vtensor<[4],f32>
      %2 = arith.addi %w, %w : i128
      %3 = "mine.op"(%x) : (tensor<4xf32>) -> tensor<4xf32>
      return %3 : tensor<4xf32>
    }"""
    with pytest.raises(Error, match="4 ops cannot be lowered") as caught:
        after(text)
    assert [error.line for error in caught.value.errors] == [2, 3, 4, 5]


def test_calls_are_inlined_but_recursion_stays():
    check_pass(
        "inline,symbol-dce",
        """
        // CHECK-NOT: @twice
        func.func private @twice(%x: i64) -> i64 {
          %0 = arith.addi %x, %x : i64
          return %0 : i64
        }
        // CHECK: func.func private @down
        func.func private @down(%n: i64) -> i64 {
          %one = arith.constant 1 : i64
          %more = arith.cmpi sgt, %n, %one : i64
          %0 = scf.if %more -> i64 {
            %less = arith.subi %n, %one : i64
            %1 = func.call @down(%less) : (i64) -> i64
            %2 = func.call @twice(%1) : (i64) -> i64
            scf.yield %2 : i64
          } else {
            scf.yield %one : i64
          }
          return %0 : i64
        }
        // CHECK: func.func @main
        // CHECK-NOT: @twice
        // CHECK: func.call @down
        func.func @main(%x: i64) -> i64 {
          %0 = call @twice(%x) : (i64) -> i64
          %1 = call @down(%0) : (i64) -> i64
          return %1 : i64
        }""",
        [3],
    )


def test_a_chain_of_calls_is_inlined_once():
    functions = [
        f"func.func private @f{i}(%x: f32) -> f32 {{ %y = call @f{i + 1}(%x) : (f32) -> f32 return %y : f32 }}"
        for i in range(50)
    ]
    last = "func.func private @f50(%x: f32) -> f32 { %y = math.exp %x : f32 return %y : f32 }"
    module = parsed("\n".join([*functions, last]).replace("private @f0", "@main"))
    assert sum(schedule("inline")[0].run(module).values()) == 50
    assert [op.name for op in module.op.body.first.body.ops] == ["math.exp", "func.return"]


def test_fences_go_and_the_async_twin_is_inlined():
    check_pass(
        "irnb-drop-fences,inline,symbol-dce,canonicalize",
        """
        // CHECK-NOT: fence
        // CHECK: util.func public @main(
        // CHECK-NEXT: hal.tensor.import %x
        // CHECK-NEXT: hal.tensor.export
        // CHECK-NOT: async
        util.func public @main$async(%x: !hal.buffer_view, %wait: !hal.fence, %done: !hal.fence) -> !hal.buffer_view {
          %0 = hal.tensor.import wait(%wait) => %x : !hal.buffer_view -> tensor<2xf32>
          %1 = hal.tensor.barrier join(%0 : tensor<2xf32>) => %done : !hal.fence
          %2 = hal.tensor.export %1 : tensor<2xf32> -> !hal.buffer_view
          util.return %2 : !hal.buffer_view
        }
        util.func public @main(%x: !hal.buffer_view) -> !hal.buffer_view {
          %none = util.null : !hal.fence
          %forever = arith.constant -1 : i32
          %0 = util.call @main$async(%x, %none, %none) : (!hal.buffer_view, !hal.fence, !hal.fence) -> !hal.buffer_view
          %status = hal.fence.await until([%none]) timeout_millis(%forever) : i32
          util.return %0 : !hal.buffer_view
        }""",
    )


def test_an_old_tm_tensor_scatter_becomes_todays():
    check_pass(
        "torch-iree-tm-tensor-to-linalg-ext",
        """
        // CHECK: tensor.collapse_shape %u {{.*}} into tensor<3xf32>
        // CHECK: iree_linalg_ext.scatter dimension_map = [0, 1]
        // CHECK: iree_linalg_ext.yield
        func.func @main(%u: tensor<3x1x1xf32>, %i: tensor<3x2xi32>, %d: tensor<4x2xf32>) -> tensor<4x2xf32> {
          %0 = tm_tensor.scatter unique_indices(false) ins(%u, %i : tensor<3x1x1xf32>, tensor<3x2xi32>) outs(%d : tensor<4x2xf32>) {
          ^bb0(%new: f32, %old: f32):
            %sum = arith.addf %new, %old : f32
            tm_tensor.yield %sum : f32
          } -> tensor<4x2xf32>
          return %0 : tensor<4x2xf32>
        }""",
    )


MATMUL = """func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x3xf32>, %c: tensor<?x3xf32>) -> tensor<?x3xf32> {
  // CHECK: cf.assert {{.*}} "linalg.matmul: %a and %c disagree on the size of m"
  // CHECK: cf.assert {{.*}} "linalg.matmul: %a and %b disagree on the size of k"
  // CHECK-NOT: cf.assert
  %0 = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x3xf32>) outs(%c : tensor<?x3xf32>) -> tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}"""


def test_dynamic_sizes_are_checked_once():
    module = check_pass("irnb-insert-shape-checks,irnb-insert-shape-checks,canonicalize,cse", MATMUL)
    with pytest.raises(Error, match=r"size of k \(4 == 5 does not hold\)") as caught:
        interpret(module, *(np.ones(shape, np.float32) for shape in [(2, 4), (5, 3), (2, 3)]))
    assert caught.value.line == 5


def test_canonicalize_resolves_sizes_and_merges_reshapes():
    check_pass(
        "canonicalize,cse",
        """
        // CHECK-NOT: tensor.expand_shape
        // CHECK: %[[N:.*]] = tensor.dim %x
        // CHECK-NEXT: %[[FLAT:.*]] = tensor.collapse_shape %x {{.*}} tensor<?x6xf32> into tensor<?xf32>
        // CHECK-NEXT: return %[[FLAT]], %[[N]]
        func.func @main(%x: tensor<?x6xf32>) -> (tensor<?xf32>, index) {
          %c0 = arith.constant 0 : index
          %n = tensor.dim %x, %c0 : tensor<?x6xf32>
          %0 = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 2, 3] : tensor<?x6xf32> into tensor<?x2x3xf32>
          %1 = tensor.collapse_shape %0 [[0, 1, 2]] : tensor<?x2x3xf32> into tensor<?xf32>
          %again = tensor.dim %0, %c0 : tensor<?x2x3xf32>
          return %1, %again : tensor<?xf32>, index
        }""",
    )


def test_canonicalize_keeps_what_ieee_tells_apart():
    check_pass(
        "canonicalize",
        """
        // CHECK: arith.addf %x, %zero
        // CHECK-NEXT: arith.mulf %x, %zero
        // CHECK-NEXT: return %0, %1, %x
        func.func @main(%x: f32) -> (f32, f32, f32) {
          %zero = arith.constant 0.0 : f32
          %minus = arith.constant -0.0 : f32
          %0 = arith.addf %x, %zero : f32
          %1 = arith.mulf %x, %zero : f32
          %2 = arith.addf %x, %minus : f32
          return %0, %1, %2 : f32, f32, f32
        }""",
    )


def test_cse_merges_commuted_ops_but_not_across_branches_or_effects():
    check_pass(
        "func.func(cse)",
        """
        // CHECK: %0 = arith.addi
        // CHECK-NOT: arith.addi
        // CHECK-COUNT-2: arith.muli %0, %0
        // CHECK-COUNT-2: memref.alloc
        func.func @main(%x: i32, %y: i32, %c: i1) -> i32 {
          %0 = arith.addi %x, %y : i32
          %1 = arith.addi %y, %x : i32
          %2 = scf.if %c -> i32 {
            %3 = arith.muli %0, %1 : i32
            scf.yield %3 : i32
          } else {
            %4 = arith.muli %0, %1 : i32
            scf.yield %4 : i32
          }
          %a = memref.alloc() : memref<i32>
          %b = memref.alloc() : memref<i32>
          return %2 : i32
        }""",
    )


def test_phases_nest_and_an_unknown_one_is_an_error():
    assert [schedule(to=phase)[-1].phase for phase in PHASES] == list(PHASES)
    with pytest.raises(Error, match="there is no phase 'hal'"):
        schedule(to="hal")


def test_a_pass_with_nothing_to_do_changes_nothing():
    assert str(
        after(MATMUL, "torch-iree-tm-tensor-to-linalg-ext,irnb-drop-fences,convert-elementwise-to-linalg")
    ) == str(parsed(MATMUL))


def test_a_misspelt_op_gets_a_suggestion():
    with pytest.raises(Error, match=r"did you mean arith\.addf\?"):
        after("func.func @main(%x: f32) {\n%0 = arith.adf %x, %x : f32\nreturn\n}")


def test_a_long_chain_of_dynamic_sizes_is_checked_to_its_end():
    type, count = "tensor<?xf32>", 1200
    joins = [f"%x{n + 1} = tensor.concat dim(0) %x{n}, %x0 : ({type}, {type}) -> {type}" for n in range(count)]
    last = f"%y = tensor.cast %x{count} : {type} to tensor<{count + 1}xf32> return %y : tensor<{count + 1}xf32> }}"
    text = "\n".join([f"func.func @main(%x0: {type}) -> tensor<{count + 1}xf32> {{", *joins, last])
    module = after(text, "irnb-insert-shape-checks")
    assert len(module.walk()) < 10 * count
    assert interpret(module, np.ones(1, np.float32)).sum() == count + 1
    with pytest.raises(Error, match=rf"%x{count} is not a tensor.*\({2 * count + 2} == {count + 1} does not hold"):
        interpret(module, np.ones(2, np.float32))


def padded(count, paddings):
    """Pads a dynamic tensor again and again, by a row and by %n columns."""
    T = "tensor<?x?xf32>"
    pads = "\n".join(
        f"%x{i + 1} = tensor.pad %x{i} low[1, 0] high[0, %n] {{ ^bb0(%i: index, %j: index): "
        f"tensor.yield %{paddings[i % len(paddings)]} : f32 }} : {T} to {T}"
        for i in range(count)
    )
    return f"func.func @main(%x0: {T}, %n: index, %a: f32, %b: f32) -> {T} {{\n{pads}\nreturn %x{count} : {T} }}"


@pytest.mark.parametrize(("count", "paddings", "left"), [(700, "a", 1), (4, "aab", 3)])
def test_pads_in_a_row_merge_if_their_paddings_are_equal(count, paddings, left):
    module, values = irnb.parse(padded(count, paddings)), {"a": 2.0, "b": 3.0}
    expected = x = np.ones((2, 3), np.float32)
    for i in range(count):
        expected = np.pad(expected, [(1, 0), (0, 1)], constant_values=values[paddings[i % len(paddings)]])
    assert irnb.lower(module, "canonicalize")[-1].text.count("tensor.pad") == left
    np.testing.assert_array_equal(irnb.compile(module)(x, 1, *values.values()), expected)


def test_a_size_that_too_many_ops_compute_is_refused():
    with pytest.raises(Error, match=r"tensor\.pad: a dynamic size is computed through hundreds of ops"):
        irnb.compile(irnb.parse(padded(2000, "ab")))
