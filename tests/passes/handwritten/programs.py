"""Loop programs as learners write them, each with a NumPy version."""

import math

import numpy as np

INDICES = "".join(f"%c{i} = arith.constant {i} : index\n" for i in range(5))
ONES = "%z = arith.constant 0 : i32\n%one = arith.constant 1 : i32\n%two = arith.constant 2 : i32\n"
PROGRAMS = {}


def text(signature, body, rest=""):
    return f"{rest}func.func @main{signature} {{\n{INDICES}{ONES}{body}\n}}"


def program(name, signature, body, arguments, expected, rest=""):
    PROGRAMS[name] = text(signature, body, rest), arguments, expected


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-9, 10, shape).astype(dtype)


M, V, T = "memref<?x?xf32>", "memref<?xf32>", "tensor<?xf32>"
S = "memref<?x?xf32, strided<[?, 1], offset: ?>>"
MATMUL = f"""(%a: {M}, %b: {M}) -> {M}"""
SIZES = f"""%m = memref.dim %a, %c0 : {M}
%k = memref.dim %a, %c1 : {M}
%n = memref.dim %b, %c1 : {M}
%c = memref.alloc(%m, %n) : {M}
%zero = arith.constant 0.0 : f32
linalg.fill ins(%zero : f32) outs(%c : {M})
"""
FACTORS = [numbers(6, 5), numbers(5, 7)]
program("affine matmul", MATMUL, f"""{SIZES}
affine.for %i = 0 to %m {{ affine.for %p = 0 to %k {{ affine.for %j = 0 to %n {{
  %x = affine.load %a[%i, %p] : {M}
  %y = affine.load %b[%p, %j] : {M}
  %s = affine.load %c[%i, %j] : {M}
  %t = arith.mulf %x, %y : f32
  %u = arith.addf %s, %t : f32
  affine.store %u, %c[%i, %j] : {M}
}} }} }}
return %c : {M}""", FACTORS, np.matmul)  # fmt: skip
program("linalg on buffers", MATMUL, f"{SIZES}linalg.matmul ins(%a, %b : {M}, {M}) outs(%c : {M})\nreturn %c : {M}", FACTORS, np.matmul)  # fmt: skip
program("tiled matmul", MATMUL, f"""{SIZES}
scf.parallel (%i, %j) = (%c0, %c0) to (%m, %n) step (%c4, %c4) {{
  %h = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%m]
  %w = affine.min affine_map<(i)[n] -> (4, n - i)>(%j)[%n]
  %x = memref.subview %a[%i, 0] [%h, %k] [1, 1] : {M} to {S}
  %y = memref.subview %b[0, %j] [%k, %w] [1, 1] : {M} to {S}
  %t = memref.subview %c[%i, %j] [%h, %w] [1, 1] : {M} to {S}
  linalg.matmul ins(%x, %y : {S}, {S}) outs(%t : {S})
}}
return %c : {M}""", FACTORS, np.matmul)  # fmt: skip
program("prefix sum", f"(%x: {T}) -> {T}", f"""%n = tensor.dim %x, %c0 : {T}
%r = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> {T} {{
  %h = index.sub %i, %c1
  %a = tensor.extract %t[%h] : {T}
  %b = tensor.extract %x[%i] : {T}
  %s = arith.addf %a, %b : f32
  %u = tensor.insert %s into %t[%i] : {T}
  scf.yield %u : {T}
}}
return %r : {T}""", [numbers(9)], np.cumsum)  # fmt: skip


def smoothed(x):
    for _ in range(3):
        x = np.r_[x[0], x[:-2] + x[2:], x[-1]]
    return x


program("stencil on tensors", f"(%x: {T}) -> {T}", f"""%n = tensor.dim %x, %c0 : {T}
%e = arith.subi %n, %c1 : index
%r = affine.for %s = 0 to 3 iter_args(%t = %x) -> {T} {{
  %v = scf.for %i = %c1 to %e step %c1 iter_args(%u = %t) -> {T} {{
    %l = arith.subi %i, %c1 : index
    %h = arith.addi %i, %c1 : index
    %a = tensor.extract %t[%l] : {T}
    %b = tensor.extract %t[%h] : {T}
    %c = arith.addf %a, %b : f32
    %w = tensor.insert %c into %u[%i] : {T}
    scf.yield %w : {T}
  }}
  affine.yield %v : {T}
}}
return %r : {T}""", [numbers(9)], smoothed)  # fmt: skip
program("stencil on two buffers", f"(%x: {V}) -> {V}", f"""%n = memref.dim %x, %c0 : {V}
%y = bufferization.clone %x : {V} to {V}
%r:2 = scf.for %s = %c0 to %c3 step %c1 iter_args(%t = %x, %u = %y) -> ({V}, {V}) {{
  affine.for %i = 0 to %n {{
    affine.if affine_set<(i)[n] : (i >= 1, i <= n - 2)>(%i)[%n] {{
      %a = affine.load %t[%i - 1] : {V}
      %b = affine.load %t[%i + 1] : {V}
      %c = arith.addf %a, %b : f32
      affine.store %c, %u[%i] : {V}
    }}
  }}
  scf.yield %u, %t : {V}, {V}
}}
return %y : {V}""", [numbers(9)], smoothed)  # fmt: skip
program("bubble sort", f"(%x: {T}) -> {T}", f"""%n = tensor.dim %x, %c0 : {T}
%yes = arith.constant true
%no = arith.constant false
%r = scf.while (%t = %x, %again = %yes) : ({T}, i1) -> {T} {{
  scf.condition(%again) %t : {T}
}} do {{
^bb0(%t: {T}):
  %p:2 = scf.for %i = %c1 to %n step %c1 iter_args(%u = %t, %swapped = %no) -> ({T}, i1) {{
    %h = arith.subi %i, %c1 : index
    %a = tensor.extract %u[%h] : {T}
    %b = tensor.extract %u[%i] : {T}
    %g = arith.cmpf ogt, %a, %b : f32
    %q:2 = scf.if %g -> ({T}, i1) {{
      %v = tensor.insert %b into %u[%h] : {T}
      %w = tensor.insert %a into %v[%i] : {T}
      scf.yield %w, %yes : {T}, i1
    }} else {{
      scf.yield %u, %swapped : {T}, i1
    }}
    scf.yield %q#0, %q#1 : {T}, i1
  }}
  scf.yield %p#0, %p#1 : {T}, i1
}}
return %r : {T}""", [numbers(9)], np.sort)  # fmt: skip
program("collatz", "(%x: i32) -> i32", """%r:2 = scf.while (%n = %x, %k = %z) : (i32, i32) -> (i32, i32) {
  %go = arith.cmpi ne, %n, %one : i32
  scf.condition(%go) %n, %k : i32, i32
} do {
^bb0(%n: i32, %k: i32):
  %odd = arith.remsi %n, %two : i32
  %case = index.casts %odd : i32 to index
  %next = scf.index_switch %case -> i32
  case 0 { %h = arith.divsi %n, %two : i32
    scf.yield %h : i32 }
  default { %three = arith.constant 3 : i32
    %t = arith.muli %n, %three : i32
    %u = arith.addi %t, %one : i32
    scf.yield %u : i32 }
  %l = arith.addi %k, %one : i32
  scf.yield %next, %l : i32, i32
}
return %r#1 : i32""", [np.int32(27)], lambda x: 111)  # fmt: skip
program("gcd", "(%x: i32, %y: i32) -> i32", """cf.br ^test(%x, %y : i32, i32)
^test(%a: i32, %b: i32):
  cf.switch %b : i32, [default: ^step, 0: ^done(%a : i32)]
^step:
  %r = arith.remsi %a, %b : i32
  cf.br ^test(%b, %r : i32, i32)
^done(%g: i32):
  return %g : i32""", [np.int32(1071), np.int32(462)], math.gcd)  # fmt: skip
FIBONACCI = f"""func.func private @fib(%n: i32) -> i32 {{
{ONES}%small = arith.cmpi slt, %n, %two : i32
  cf.cond_br %small, ^done(%n : i32), ^more
^more:
  %a = arith.subi %n, %one : i32
  %b = arith.subi %n, %two : i32
  %x = call @fib(%a) : (i32) -> i32
  %y = call @fib(%b) : (i32) -> i32
  %s = arith.addi %x, %y : i32
  cf.br ^done(%s : i32)
^done(%r: i32):
  return %r : i32
}}
"""
program("fibonacci", "(%n: i32) -> i32", """%f = func.constant @fib : (i32) -> i32
%r = func.call_indirect %f(%n) : (i32) -> i32
return %r : i32""", [np.int32(10)], lambda n: 55, FIBONACCI)  # fmt: skip
program("histogram", "(%x: memref<40xi32>) -> memref<4xi32>", """%g = memref.get_global @bins : memref<4xi32>
%h = memref.alloc() : memref<4xi32>
memref.copy %g, %h : memref<4xi32> to memref<4xi32>
scf.forall (%i) = (0) to (40) step (2) {
  %v = memref.load %x[%i] : memref<40xi32>
  %w = arith.index_cast %v : i32 to index
  %p:2 = affine.delinearize_index %w into (4) : index, index
  %old = memref.atomic_rmw addi %one, %h[%p#1] : (i32, memref<4xi32>) -> i32
}
return %h : memref<4xi32>""", [numbers(40, dtype=np.int32)], lambda x: np.bincount(x[::2] % 4, minlength=4) + np.arange(4),
'memref.global "private" constant @bins : memref<4xi32> = dense<[0, 1, 2, 3]>\n')  # fmt: skip
program("reductions", "(%x: memref<2x6xf32>) -> (f32, f32)", """%t = memref.transpose %x (i, j) -> (j, i) : memref<2x6xf32> to memref<6x2xf32, strided<[1, 6]>>
%top = affine.parallel (%i, %j) = (0, 0) to (3, 2) reduce ("maximumf") -> f32 {
  %v = affine.load %t[%i * 2, %j] : memref<6x2xf32, strided<[1, 6]>>
  affine.yield %v : f32
}
%sum = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%top) -> f32 {
  %f = memref.collapse_shape %x [[0, 1]] : memref<2x6xf32> into memref<12xf32>
  %e = memref.expand_shape %f [[0, 1]] output_shape [4, 3] : memref<12xf32> into memref<4x3xf32>
  %v = memref.load %e[%i, %c1] : memref<4x3xf32>
  scf.reduce(%v : f32) {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    scf.reduce.return %s : f32
  }
}
return %top, %sum : f32, f32""", [numbers(2, 6)], lambda x: (x[:, ::2].max(), x[:, ::2].max() + x.ravel()[1::3].sum()))  # fmt: skip
program("unsigned counter", "(%a: i8, %b: i8, %s: i8) -> i32", """%r = scf.for unsigned %i = %a to %b step %s iter_args(%t = %z) -> i32 : i8 {
  %w = arith.extui %i : i8 to i32
  %u = arith.addi %t, %w : i32
  scf.yield %u : i32
}
return %r : i32""", [np.uint8(100), np.uint8(255), np.uint8(7)], lambda *bounds: sum(range(*map(int, bounds))))  # fmt: skip
program("shared outputs", "(%x: tensor<8xf32>) -> tensor<8xf32>", """%r = scf.forall (%i) = (0) to (8) step (4) shared_outs(%o = %x) -> tensor<8xf32> {
  %p = tensor.extract_slice %o[%i] [2] [1] : tensor<8xf32> to tensor<2xf32>
  %q = arith.negf %p : tensor<2xf32>
  scf.forall.in_parallel {
    tensor.parallel_insert_slice %q into %o[%i] [2] [1] : tensor<2xf32> into tensor<8xf32>
  }
}
return %r : tensor<8xf32>""", [numbers(8)], lambda x: x * np.tile([-1, -1, 1, 1], 2))  # fmt: skip
program("masked vectors", f"(%x: {V}) -> f32", f"""%n = memref.dim %x, %c0 : {V}
%ones = arith.constant dense<1.0> : vector<4xf32>
%start = arith.constant 0.0 : f32
%r = scf.for %i = %c0 to %n step %c4 iter_args(%t = %start) -> f32 {{
  %left = arith.subi %n, %i : index
  %mask = vector.create_mask %left : vector<4xi1>
  %v = vector.maskedload %x[%i], %mask, %ones : {V}, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %u = vector.reduction <add>, %v, %t : vector<4xf32> into f32
  scf.yield %u : f32
}}
return %r : f32""", [numbers(9)], lambda x: x.sum() + 3)  # fmt: skip
program("transfers", f"(%x: {V}) -> {V}", f"""%n = memref.dim %x, %c0 : {V}
%pad = arith.constant 0.0 : f32
%head = vector.transfer_read %x[%c0], %pad {{in_bounds = [true]}} : {V}, vector<4xf32>
%y = memref.alloc(%n) : {V}
affine.for %i = 0 to %n step 4 {{
  %v = vector.transfer_read %x[%i], %pad : {V}, vector<4xf32>
  %w = vector.fma %v, %v, %v : vector<4xf32>
  vector.transfer_write %w, %y[%i] : vector<4xf32>, {V}
}}
vector.transfer_write %head, %y[%c0] {{in_bounds = [true]}} : vector<4xf32>, {V}
return %y : {V}""", [numbers(9)], lambda x: np.r_[x[:4], (x * x + x)[4:]])  # fmt: skip


def escape_times(points):
    z, counts, inside = np.zeros_like(points), np.zeros(points.shape, int), np.ones(points.shape, bool)
    for _ in range(20):
        inside &= abs(z) < 2
        z, counts = np.where(inside, z * z + points, z), counts + inside
    return counts


C = "complex<f64>"
program("mandelbrot", f"(%p: memref<5x7x{C}>) -> memref<5x7xi32>", f"""%out = memref.alloc() : memref<5x7xi32>
%origin = complex.constant [0.0, 0.0] : {C}
%radius = arith.constant 2.0 : f64
%most = arith.constant 20 : i32
affine.parallel (%i, %j) = (0, 0) to (5, 7) {{
  %c = affine.load %p[%i, %j] : memref<5x7x{C}>
  %r:2 = scf.while (%w = %origin, %k = %z) : ({C}, i32) -> ({C}, i32) {{
    %size = complex.abs %w : {C}
    %near = arith.cmpf olt, %size, %radius : f64
    %early = arith.cmpi slt, %k, %most : i32
    %go = arith.andi %near, %early : i1
    scf.condition(%go) %w, %k : {C}, i32
  }} do {{
  ^bb0(%w: {C}, %k: i32):
    %square = complex.mul %w, %w : {C}
    %next = complex.add %square, %c : {C}
    %l = arith.addi %k, %one : i32
    scf.yield %next, %l : {C}, i32
  }}
  affine.store %r#1, %out[%i, %j] : memref<5x7xi32>
}}
return %out : memref<5x7xi32>""", [np.linspace(-1.9, 0.6, 7) + 1j * np.linspace(-1, 1, 5)[:, None]], escape_times)  # fmt: skip
