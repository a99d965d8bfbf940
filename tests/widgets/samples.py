"""Small programs for the tests of the API, the magics and the views."""

import re

TWICE = """\
func.func @twice(%x: tensor<?xf32>) -> tensor<?xf32> {
  %a = arith.mulf %x, %x : tensor<?xf32>
  %b = arith.mulf %x, %x : tensor<?xf32>
  %sum = arith.addf %a, %b : tensor<?xf32>
  return %sum : tensor<?xf32>
}
"""

CHAIN = """\
func.func @chain(%x: tensor<8x8xf32>, %w: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x8xf32>
  %a = linalg.matmul ins(%x, %w : tensor<8x8xf32>, tensor<8x8xf32>) outs(%zeros : tensor<8x8xf32>) -> tensor<8x8xf32>
  %b = linalg.matmul ins(%a, %w : tensor<8x8xf32>, tensor<8x8xf32>) outs(%zeros : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %b : tensor<8x8xf32>
}
"""

SCALED = """\
util.global private @scale = #flow.parameter.named<"model"::"scale"> : tensor<2xf32>
func.func @scaled(%x: tensor<2xf32>) -> tensor<2xf32> {
  %scale = util.global.load @scale : tensor<2xf32>
  %y = arith.mulf %x, %scale : tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func @negated(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = arith.negf %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
"""

MARKUP = '<script>"\\N&lt;'
MARKUP_IN_MLIR = r'"<script>\22\5CN&lt;"'


def outlined(body, signature="(%x: tensor<4xf32>) -> tensor<4xf32>", before="", kernel="negate"):
    """A flow-stage module whose `main` has the body. In it, `NEGATE(%v)` dispatches the one kernel."""
    tensor, binding = "tensor<4xf32>", "!iree_tensor_ext.dispatch.tensor"
    text = f"""\
flow.executable private @kernels {{
  flow.executable.export public @{kernel}
  builtin.module {{
    func.func @{kernel}(%in: {binding}<readonly:{tensor}>, %out: {binding}<writeonly:{tensor}>) {{
      %0 = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [4], strides = [1] : {binding}<readonly:{tensor}> -> {tensor}
      %1 = arith.negf %0 : {tensor}
      iree_tensor_ext.dispatch.tensor.store %1, %out, offsets = [0], sizes = [4], strides = [1] : {tensor} -> {binding}<writeonly:{tensor}>
      return
    }}
  }}
}}
{before}
func.func @main{signature} {{
{body}
}}
"""
    call = f"flow.dispatch @kernels::@{kernel}"
    return re.sub(r"NEGATE(\(.*)", lambda found: f"{call}{found[1]} : ({tensor}) -> {tensor}", text)


def long_function(count):
    """Has `count` ops, of which `cse` removes just the second and then renames its one use."""
    ops = [f"  %v{n + 1} = arith.addi %v{n}, %x : i32" for n in range(count - 2)]
    head = [
        "func.func @long(%x: i32) -> i32 {",
        "  %first = arith.muli %x, %x : i32",
        "  %again = arith.muli %x, %x : i32",
    ]
    return "\n".join(
        [*head, "  %v0 = arith.addi %first, %again : i32", *ops[:-1], f"  return %v{count - 3} : i32", "}"]
    )
