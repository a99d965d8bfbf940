"""Small programs for the tests of inspection."""

import numpy as np

import irnb


def pointwise(body, *types, result=None):
    """A function of vectors %a, %b and %c whose body yields %r. The body starts on line 4."""
    result, names = result or types[0], "abc"[: len(types)]
    tensors = [f"tensor<?x{type}>" for type in types]
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (len(types) + 1))
    return irnb.parse(f"""func.func @main({", ".join(f"%{n}s: {t}" for n, t in zip(names, tensors, strict=True))}) -> tensor<?x{result}> {{
%c0 = arith.constant 0 : index %n = tensor.dim %as, %c0 : {tensors[0]} %empty = tensor.empty(%n) : tensor<?x{result}>
%y = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}} ins({", ".join(f"%{n}s" for n in names)} : {", ".join(tensors)}) outs(%empty : tensor<?x{result}>) {{ ^bb0({", ".join(f"%{n}: {t}" for n, t in zip(names, types, strict=True))}, %out: {result}):
{body.strip()}
linalg.yield %r : {result} }} -> tensor<?x{result}>
return %y : tensor<?x{result}> }}""")


def halves(*values):
    return np.array(values, np.float16)


# Line 8 squares what line 4 makes, and line 9 hides an overflow of that.
NORM = """func.func @main(%x: tensor<8x16xf16>, %w: tensor<16x16xf16>) -> tensor<8x16xf16> {
  %zeros = arith.constant dense<0.0> : tensor<8x16xf16>
  // two products around a normalisation
  %h = linalg.matmul ins(%x, %w : tensor<8x16xf16>, tensor<16x16xf16>) outs(%zeros : tensor<8x16xf16>) -> tensor<8x16xf16>
  %one = arith.constant dense<1.0> : tensor<8x16xf16>
  %size = math.absf %h : tensor<8x16xf16>
  %more = arith.addf %size, %one : tensor<8x16xf16>
  %square = arith.mulf %more, %more : tensor<8x16xf16>
  %scale = math.rsqrt %square : tensor<8x16xf16>
  %n = arith.mulf %h, %scale : tensor<8x16xf16>
  %y = linalg.matmul ins(%n, %w : tensor<8x16xf16>, tensor<16x16xf16>) outs(%zeros : tensor<8x16xf16>) -> tensor<8x16xf16>
  return %y : tensor<8x16xf16>
}"""

# Squares a vector %count times, on line 5.
LOOP = """func.func @main(%x: tensor<?xf16>, %count: index) -> tensor<?xf16> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %count step %c1 iter_args(%v = %x) -> tensor<?xf16> {
    %next = arith.mulf %v, %v : tensor<?xf16>
    scf.yield %next : tensor<?xf16>
  }
  return %y : tensor<?xf16>
}"""


def norm_inputs(peak=None):
    generator = np.random.default_rng(0)
    x, w = generator.standard_normal((8, 16)), np.eye(16) + generator.standard_normal((16, 16)) / 100
    if peak:
        x[5, 3] = peak
    return x.astype(np.float16), w.astype(np.float16)
