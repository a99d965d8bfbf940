import importlib

import numpy as np
import pytest

import irnb
from irnb.interp import interpret
from irnb.ir import ErrorList
from tests.ir_text import after, filecheck, iree_opt, parsed

PASS = "convert-torch-to-linalg"

BOUNDARIES = """
// CHECK: func.func private @scale(%x: tensor<?xi8> {iree.abi.encoding = tensor<?xui8>}, %by: f64) -> tensor<?xf32>
func.func private @scale(%x: !torch.vtensor<[?],ui8>, %by: !torch.float) -> !torch.vtensor<[?],f32> {
  // CHECK: arith.uitofp
  %y = torch.aten.mul.Scalar %x, %by : !torch.vtensor<[?],ui8>, !torch.float -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}
// CHECK: func.func @main({{.*}}, %by: f64) -> (tensor<?xf32>, i64, tensor<3xi8> {iree.abi.encoding = tensor<3xui8>})
func.func @main(%x: !torch.vtensor<[3],ui8>, %by: f64) -> (tensor<?xf32>, !torch.int, !torch.vtensor<[3],ui8>) {
  %factor = torch_c.from_f64 %by
  %open = torch.tensor_static_info_cast %x : !torch.vtensor<[3],ui8> to !torch.vtensor<[?],ui8>
  // CHECK: %y = call @scale({{.*}}, %by) : (tensor<?xi8>, f64) -> tensor<?xf32>
  %y = call @scale(%open, %factor) : (!torch.vtensor<[?],ui8>, !torch.float) -> !torch.vtensor<[?],f32>
  %count = torch.aten.numel %y : !torch.vtensor<[?],f32> -> !torch.int
  %builtin = torch_c.to_builtin_tensor %y : !torch.vtensor<[?],f32> -> tensor<?xf32>
  // CHECK: return %y, {{.*}}, %x
  return %builtin, %count, %x : tensor<?xf32>, !torch.int, !torch.vtensor<[3],ui8>
}
"""


def test_signatures_calls_and_casts():
    lowered = after(BOUNDARIES, PASS)
    filecheck(lowered, BOUNDARIES)
    assert "torch" not in str(lowered)
    x = np.array([1, 128, 255], np.uint8)
    for module in (parsed(BOUNDARIES), lowered):
        scaled, count, same = interpret(module, x, 0.5, entry="main")
        assert (scaled.tolist(), count, same.tolist()) == ([0.5, 64, 127.5], 3, [1, 128, 255])


@pytest.mark.iree
def test_iree_accepts_the_boundaries():
    assert "iree.abi.encoding" in iree_opt(str(after(BOUNDARIES, PASS)))


def test_an_op_becomes_one_generic_with_its_name_and_line():
    text = """func.func @main(%x: !torch.vtensor<[?,4],f16>, %b: !torch.vtensor<[1,4],f16>) -> !torch.vtensor<[?,4],f16> {
      %sum = torch.aten.mul.Tensor %x, %b : !torch.vtensor<[?,4],f16>, !torch.vtensor<[1,4],f16> -> !torch.vtensor<[?,4],f16>
      %gate = torch.aten.silu %sum : !torch.vtensor<[?,4],f16> -> !torch.vtensor<[?,4],f16>
      return %gate : !torch.vtensor<[?,4],f16>
    }"""
    first, second = (op for op in after(text, PASS).walk() if op.name == "linalg.generic")
    assert [(op.result.name, {inner.line for inner in op.walk()}) for op in (first, second)] == [
        ("sum", {2}),
        ("gate", {3}),
    ]
    assert str(first.indexing_maps[1]) == "affine_map<(d0, d1) -> (0, d1)>"
    assert first.outputs[0].op.operands == second.outputs[0].op.operands


def test_sizes_are_checked_once():
    text = """
    // CHECK: cf.assert
    // CHECK-NOT: cf.assert
    func.func @main(%a: !torch.vtensor<[?],f32>, %b: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
      %0 = torch.aten.mul.Tensor %a, %b : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
      %1 = torch.aten.maximum %b, %0 : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
      return %1 : !torch.vtensor<[?],f32>
    }"""
    filecheck(after(text, PASS), text)


def test_a_narrow_matmul_accumulates_in_f32():
    text = """
    // CHECK: linalg.matmul ins(%a, %a : tensor<4x4xf16>, tensor<4x4xf16>) outs({{.*}} : tensor<4x4xf32>)
    // CHECK: arith.truncf
    func.func @main(%a: !torch.vtensor<[4,4],f16>) -> !torch.vtensor<[4,4],f16> {
      %0 = torch.aten.mm %a, %a : !torch.vtensor<[4,4],f16>, !torch.vtensor<[4,4],f16> -> !torch.vtensor<[4,4],f16>
      return %0 : !torch.vtensor<[4,4],f16>
    }"""
    filecheck(after(text, PASS), text)


def test_torch_ops_inside_a_loop():
    text = """func.func @main(%x: !torch.vtensor<[?],f32>, %n: index) -> !torch.vtensor<[?],f32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %two = torch.constant.int 2
      %y = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> (!torch.vtensor<[?],f32>) {
        %next = torch.aten.mul.Scalar %t, %two : !torch.vtensor<[?],f32>, !torch.int -> !torch.vtensor<[?],f32>
        scf.yield %next : !torch.vtensor<[?],f32>
      }
      %z = torch.aten.mul.Scalar %y, %two : !torch.vtensor<[?],f32>, !torch.int -> !torch.vtensor<[?],f32>
      return %z : !torch.vtensor<[?],f32>
    }"""
    assert interpret(after(text, PASS), np.ones(2, np.float32), 3).tolist() == [16, 16]


def test_every_failure_is_listed():
    text = """func.func @main(%x: !torch.vtensor<[3],f32>) -> !torch.vtensor<[3],f32> {
      %0 = torch.aten.bernoulli %x : !torch.vtensor<[3],f32> -> !torch.vtensor<[3],f32>
      %1 = torch.aten.relu %0 : !torch.vtensor<[3],f32> -> !torch.vtensor<[4],f32>
      %2 = torch.operator "torch.mine.split"(%x) : (!torch.vtensor<[3],f32>) -> !torch.list<vtensor>
      %3 = torch.prim.ListUnpack %2 : !torch.list<vtensor> -> !torch.vtensor<[3],f32>
      return %3 : !torch.vtensor<[3],f32>
    }
    func.func @unranked(%x: !torch.vtensor) -> !torch.vtensor {
      %0 = torch.aten.relu %x : !torch.vtensor -> !torch.vtensor
      return %0 : !torch.vtensor
    }"""
    with pytest.raises(ErrorList, match="4 ops cannot be converted") as caught:
        after(text, PASS)
    causes = {
        2: "bernoulli: irnb has no rule",
        3: "has shape [3], not [4]",
        4: "torch.mine.split",
        8: "no builtin form",
    }
    assert [error.line for error in caught.value.errors] == list(causes)
    assert all(causes[error.line] in error.message for error in caught.value.errors)


def test_other_modules_are_left_alone():
    text = "func.func @main(%x: f32) -> f32 {\n  %unused = arith.addf %x, %x : f32\n  return %x : f32\n}"
    assert str(after(text, PASS)) == str(parsed(text))


@pytest.mark.shared
@pytest.mark.parametrize("name", ["histogram", "view"])
@pytest.mark.parametrize("pipeline", ["", PASS, "torch-backend-to-linalg-on-tensors-backend-pipeline"])
def test_programs(shared, monkeypatch, name, pipeline):
    monkeypatch.syspath_prepend(shared / "programs")
    case = getattr(importlib.import_module("reference"), name)()
    results = interpret(after((shared / "programs" / f"{name}_torch.mlir").read_text(), pipeline), *case.inputs)
    for result, expected in zip(results if isinstance(results, tuple) else [results], case.outputs, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, strict=True)


def test_updating_a_cache_along_an_inner_dim_moves_only_the_new_rows():
    C, P, N = "!torch.vtensor<[2,3,50,8],f32>", "!torch.vtensor<[2],si64>", "!torch.vtensor<[2,3,2,8],f32>"
    module = parsed(f"""func.func @main(%cache: {C}, %at: {P}, %new: {N}) -> {C} {{
      %dim = torch.constant.int 2
      %r = torch.aten.index_copy %cache, %dim, %at, %new : {C}, !torch.int, {P}, {N} -> {C}
      return %r : {C} }}""")
    cache, new = np.zeros((2, 3, 50, 8), np.float32), np.arange(96, dtype=np.float32).reshape(2, 3, 2, 8)
    result = irnb.compile(module)(cache, np.array([7, 4]), new)
    cache[:, :, [7, 4]] = new
    np.testing.assert_array_equal(result, cache)
    assert len(irnb.graph(module).dispatches) == 1
