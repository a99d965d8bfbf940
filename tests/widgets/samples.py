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


def layered(count, widths=(4, 8, 2)):
    """A flow-stage module of `count` equal layers, each with one dispatch for each width and a weight as an argument."""
    binding = "!iree_tensor_ext.dispatch.tensor"
    kernels, body, value, last = [], [], "%x", widths[-1]
    for number, (old, new) in enumerate(zip([last, *widths], widths, strict=False)):
        taken, given = f"tensor<{old}xf32>", f"tensor<{new}xf32>"
        kernels.append(f"""\
flow.executable private @main_dispatch_{number} {{
  flow.executable.export public @main_dispatch_{number}_matvec_{new}x{old}_f32
  builtin.module {{
    func.func @main_dispatch_{number}_matvec_{new}x{old}_f32(%in: {binding}<readonly:{taken}>, %w: {binding}<readonly:tensor<1xf32>>, %out: {binding}<writeonly:{given}>) {{
      %0 = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [{old}], strides = [1] : {binding}<readonly:{taken}> -> {taken}
      %ones = arith.constant dense<1.0> : tensor<{new}x{old}xf32>
      %zeros = arith.constant dense<0.0> : {given}
      %1 = linalg.matvec ins(%ones, %0 : tensor<{new}x{old}xf32>, {taken}) outs(%zeros : {given}) -> {given}
      iree_tensor_ext.dispatch.tensor.store %1, %out, offsets = [0], sizes = [{new}], strides = [1] : {given} -> {binding}<writeonly:{given}>
      return
    }}
  }}
}}""")
    for layer in range(count):
        for number, (old, new) in enumerate(zip([last, *widths], widths, strict=False)):
            call = f"flow.dispatch @main_dispatch_{number}::@main_dispatch_{number}_matvec_{new}x{old}_f32({value}, %w{layer})"
            value = f"%v{layer}_{number}"
            body.append(f"  {value} = {call} : (tensor<{old}xf32>, tensor<1xf32>) -> tensor<{new}xf32>")
    weights, type = "".join(f", %w{layer}: tensor<1xf32>" for layer in range(count)), f"tensor<{last}xf32>"
    return "\n".join(
        [*kernels, f"func.func @main(%x: {type}{weights}) -> {type} {{", *body, f"  return {value} : {type}", "}"]
    )


MLP = """\
!rows = !torch.vtensor<[16,32],f32>
!square = !torch.vtensor<[32,32],f32>
func.func @mlp(%x: !rows, %w: !square) -> !rows {
  %up = torch.aten.mm %x, %w : !rows, !square -> !rows
  %active = torch.aten.silu %up : !rows -> !rows
  %down = torch.aten.mm %active, %w : !rows, !square -> !rows
  return %down : !rows
}
"""

SHIFTING = '''\
@irnb.rewrite_rule("arith.addi")
def double_by_shifting(op, build):
    """Turns x + x into a shift."""
    return build.value("arith.shli", op.lhs, build.constant(1, op.type)) if op.lhs is op.rhs else None
'''

DOUBLING = """\
func.func @f(%x: i32) -> i32 {
  %a = arith.muli %x, %x : i32
  %b = arith.muli %x, %x : i32
  %sum = arith.addi %a, %b : i32
  return %sum : i32
}
func.func @g(%x: i32) -> i32 {
  return %x : i32
}
"""

HOSTILE = r"""<script>window.broken=1</script><img src=x onerror=window.broken=1>'\N&lt;"""
HOSTILE_IN_MLIR = f'"{HOSTILE}"'.replace("\\", r"\5C")
