import numpy as np
import pytest

import irnb
from irnb.dialects.structured import is_structured
from irnb.passes.host import is_loose
from tests.passes.checking import as_tuple, check_pass, generic
from tests.random_programs import random_program

FUSE = "iree-dispatch-creation-elementwise-op-fusion"
REGIONS = "iree-dispatch-creation-form-dispatch-regions"
T, ROW = "tensor<4x6xf32>", "tensor<4xf32>"
EXP, ADD, SUM = "%r = math.exp %a : f32", "%r = arith.addf %a, %b : f32", "%r = arith.addf %a, %out : f32"


def test_unit_dims_go_and_the_result_keeps_its_name():
    check_pass(
        "linalg-fold-unit-extent-dims",
        f"""
        // CHECK: %first = linalg.generic {{{{.*}}}} outs({{{{.*}}}} : tensor<4xf32>)
        // CHECK-NOT: _shape
        // CHECK: %second = linalg.generic {{{{.*}}}} ins(%first : tensor<4xf32>)
        // CHECK: tensor.expand_shape %second
        func.func @main(%x: tensor<1x4x1xf32>) -> tensor<1x4x1xf32> {{
          {generic("%first", ["%x: tensor<1x4x1xf32>"], "%x: tensor<1x4x1xf32>", "ijk->ijk", EXP)}
          {generic("%second", ["%first: tensor<1x4x1xf32>"], "%x: tensor<1x4x1xf32>", "0j0->ijk", EXP)}
          return %second : tensor<1x4x1xf32>
        }}""",
    )


def test_a_transpose_folds_into_a_matmul():
    check_pass(
        "iree-global-opt-generalize-linalg-named-ops,iree-global-opt-propagate-linalg-transpose",
        f"""
        // CHECK-NOT: linalg.transpose
        // CHECK: affine_map<(d0, d1, d2) -> (d1, d2)>{{{{.*}}}} ins(%x, %w :
        func.func @main(%x: {T}, %w: tensor<5x6xf32>, %c: tensor<4x5xf32>) -> tensor<4x5xf32> {{
          %e = tensor.empty() : tensor<6x5xf32>
          %t = linalg.transpose ins(%w : tensor<5x6xf32>) outs(%e : tensor<6x5xf32>) permutation = [1, 0]
          %0 = linalg.matmul ins(%x, %t : {T}, tensor<6x5xf32>) outs(%c : tensor<4x5xf32>) -> tensor<4x5xf32>
          return %0 : tensor<4x5xf32>
        }}""",
    )


def test_work_on_parameters_moves_to_load_time_but_a_broadcast_does_not():
    check_pass(
        "canonicalize,iree-util-hoist-into-globals",
        f"""
        // CHECK: func.func @main
        // CHECK-NOT: math.exp
        // CHECK: util.global.load @__hoisted_0 : {ROW}
        // CHECK: linalg.yield %a
        // CHECK: util.initializer
        // CHECK: math.exp
        util.global private @w = #flow.parameter.named<"model"::"w"> : {ROW}
        func.func @main(%x: {T}) -> {T} {{
          %w = util.global.load @w : {ROW}
          %e = tensor.empty() : {T}
          {generic("%0", [f"%w: {ROW}"], f"%w: {ROW}", "i->i", EXP)}
          {generic("%1", [f"%0: {ROW}"], f"%e: {T}", "i->ij", "")}
          {generic("%2", [f"%1: {T}", f"%x: {T}"], f"%e: {T}", "ij,ij->ij", ADD)}
          return %2 : {T}
        }}""",
        parameters={"w": np.arange(4, dtype=np.float32)},
    )


def test_a_chain_fuses_through_a_reshape():
    check_pass(
        f"iree-dispatch-creation-bubble-up-expand-shapes,{FUSE}",
        f"""
        // CHECK: linalg.generic
        // CHECK: math.exp
        // CHECK-NOT: linalg.generic
        // CHECK: linalg.index 1
        func.func @main(%x: {T}, %y: tensor<24xf32>) -> tensor<24xf32> {{
          {generic("%0", [f"%x: {T}"], f"%x: {T}", "ij->ij", EXP)}
          %flat = tensor.collapse_shape %0 [[0, 1]] : {T} into tensor<24xf32>
          {generic("%1", ["%flat: tensor<24xf32>"], "%y: tensor<24xf32>", "i->i", "%i = linalg.index 0 : index %j = arith.index_cast %i : index to i32 %f = arith.sitofp %j : i32 to f32 %r = arith.addf %a, %f : f32")}
          return %1 : tensor<24xf32>
        }}""",
    )


def test_a_producer_is_not_computed_again_for_each_broadcast_element():
    check_pass(
        FUSE,
        f"""
        // CHECK-COUNT-2: linalg.generic
        func.func @main(%x: {T}, %y: {ROW}) -> {T} {{
          {generic("%0", [f"%y: {ROW}"], f"%y: {ROW}", "i->i", EXP)}
          {generic("%1", [f"%x: {T}", f"%0: {ROW}"], f"%x: {T}", "ij,i->ij", ADD)}
          return %1 : {T}
        }}""",
    )


def test_a_mask_from_indices_is_computed_where_it_is_added():
    stack = "tensor<3x4x6xf32>"
    causal = """%i = linalg.index 0 : index
      %j = linalg.index 1 : index
      %seen = arith.cmpi sle, %j, %i : index
      %r = arith.select %seen, %zero, %low : f32"""
    check_pass(
        FUSE,
        f"""
        // CHECK: linalg.generic
        // CHECK: arith.select
        // CHECK-NOT: linalg.generic
        // CHECK: arith.addf
        func.func @main(%x: {stack}) -> {stack} {{
          %zero = arith.constant 0.0 : f32
          %low = arith.constant 0xFF800000 : f32
          %empty = tensor.empty() : {T}
          {generic("%0", [], f"%empty: {T}", "->ij", causal)}
          {generic("%1", [f"%x: {stack}", f"%0: {T}"], f"%x: {stack}", "hij,ij->hij", ADD)}
          return %1 : {stack}
        }}""",
    )


def test_stacked_indices_fuse_into_their_scatter():
    check_pass(
        f"iree-dispatch-creation-bubble-up-expand-shapes,{FUSE},{REGIONS}",
        f"""
        // CHECK-NOT: tensor.concat
        // CHECK: flow.dispatch.region
        // CHECK: arith.select
        // CHECK-NOT: flow.dispatch.region
        // CHECK: iree_linalg_ext.scatter {{{{.*}}}} {T}, tensor<4x6x2xi32>)
        func.func @main(%u: {T}, %rows: tensor<4xi32>, %columns: tensor<6xi32>, %d: tensor<2x2xf32>) -> tensor<2x2xf32> {{
          %e = tensor.empty() : tensor<4x6xi32>
          {generic("%0", ["%rows: tensor<4xi32>"], "%e: tensor<4x6xi32>", "i->ij", "")}
          {generic("%1", ["%columns: tensor<6xi32>"], "%e: tensor<4x6xi32>", "j->ij", "")}
          %2 = tensor.collapse_shape %0 [[0, 1]] : tensor<4x6xi32> into tensor<24xi32>
          %3 = tensor.collapse_shape %1 [[0, 1]] : tensor<4x6xi32> into tensor<24xi32>
          %4 = tensor.expand_shape %2 [[0, 1]] output_shape [24, 1] : tensor<24xi32> into tensor<24x1xi32>
          %5 = tensor.expand_shape %3 [[0, 1]] output_shape [24, 1] : tensor<24xi32> into tensor<24x1xi32>
          %i = tensor.concat dim(1) %4, %5 : (tensor<24x1xi32>, tensor<24x1xi32>) -> tensor<24x2xi32>
          %flat = tensor.collapse_shape %u [[0, 1]] : {T} into tensor<24xf32>
          %6 = iree_linalg_ext.scatter dimension_map = [0, 1] unique_indices(false) ins(%flat, %i : tensor<24xf32>, tensor<24x2xi32>) outs(%d : tensor<2x2xf32>) {{
          ^bb0(%new: f32, %old: f32):
            %sum = arith.addf %new, %old : f32
            iree_linalg_ext.yield %sum : f32
          }} -> tensor<2x2xf32>
          return %6 : tensor<2x2xf32>
        }}""",
    )


def test_a_row_reduction_shares_a_dispatch_with_its_readers_but_not_with_a_matmul():
    check_pass(
        f"canonicalize,{REGIONS}",
        f"""
        // CHECK: flow.dispatch.region
        // CHECK-NOT: flow.dispatch.region
        // CHECK-COUNT-3: linalg.generic
        // CHECK: flow.dispatch.region {{{{.*}}}}is not fused: a contraction reads each element of its operands many times
        // CHECK: linalg.matmul
        // CHECK-NOT: flow.dispatch.region
        // CHECK: math.exp
        func.func @main(%x: {T}, %start: {ROW}, %w: tensor<6x6xf32>) -> {T} {{
          {generic("%0", [f"%x: {T}"], f"%x: {T}", "ij->ij", EXP)}
          {generic("%1", [f"%0: {T}"], f"%start: {ROW}", "ij->i", SUM)}
          {generic("%2", [f"%0: {T}", f"%1: {ROW}"], f"%x: {T}", "ij,i->ij", "%r = arith.divf %a, %b : f32")}
          %3 = linalg.matmul ins(%2, %w : {T}, tensor<6x6xf32>) outs(%x : {T}) -> {T}
          {generic("%4", [f"%3: {T}"], f"%x: {T}", "ij->ij", EXP)}
          return %4 : {T}
        }}""",
    )


def test_a_value_with_two_readers_stays_in_registers():
    check_pass(
        f"canonicalize,{REGIONS},iree-dispatch-creation-fuse-multi-use-elementwise-producer",
        f"""
        // CHECK: linalg.generic {{{{.*}}}} outs({{{{.*}}}} : {T}, {T})
        // CHECK-NOT: linalg.generic
        func.func @main(%x: {T}) -> ({T}, {T}) {{
          {generic("%0", [f"%x: {T}"], f"%x: {T}", "ij->ij", EXP)}
          {generic("%1", [f"%0: {T}", f"%x: {T}"], f"%x: {T}", "ij,ij->ij", ADD)}
          return %0, %1 : {T}, {T}
        }}""",
    )


def test_producers_write_straight_into_a_concatenation():
    check_pass(
        f"irnb-decompose-concat-and-pad,{REGIONS}",
        f"""
        // CHECK: math.exp
        // CHECK-NOT: flow.dispatch.region
        // CHECK: tensor.insert_slice {{{{.*}}}}[0, 6] [4, 6]
        func.func @main(%x: {T}) -> tensor<4x12xf32> {{
          {generic("%0", [f"%x: {T}"], f"%x: {T}", "ij->ij", EXP)}
          %1 = tensor.concat dim(1) %x, %0 : ({T}, {T}) -> tensor<4x12xf32>
          return %1 : tensor<4x12xf32>
        }}""",
    )


def test_a_long_chain_of_slices_is_read_in_place():
    count = 1500
    lines = (
        f"%{i + 1} = tensor.extract_slice %{i}[1] [{count + 3 - i}] [1] : tensor<{count + 4 - i}xf32> to tensor<{count + 3 - i}xf32>"
        for i in range(count)
    )
    text = f"""func.func @main(%0: tensor<{count + 4}xf32>) -> {ROW} {{
      {" ".join(lines)}
      %y = arith.negf %{count} : {ROW}
      return %y : {ROW}
    }}"""
    x = np.arange(count + 4, dtype=np.float32)
    assert irnb.compile(irnb.parse(text))(x).tolist() == (-x[-4:]).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_with_both_fusing_passes_off_each_op_is_a_dispatch(seed):
    text, inputs = random_program(seed, steps=12)
    module = irnb.parse(text)
    trace = irnb.lower(module, to="flow").switched("iree-dispatch-creation-elementwise-op-fusion", on=False)
    unfused = trace.switched(REGIONS, on=False)[-1].module
    assert not any(map(is_loose, unfused.walk()))
    for executable in (op for op in unfused.walk() if op.name == "flow.executable"):
        assert sum(is_structured(op) and op.name != "linalg.fill" for op in executable.walk()) <= 1
    results = irnb.compile(unfused)(*inputs), irnb.interpret(module, *inputs)
    assert all(np.array_equal(*pair) for pair in zip(*map(as_tuple, results), strict=True))
