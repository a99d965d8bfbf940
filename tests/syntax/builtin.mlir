// Every builtin attribute, type and structure. Each part is accepted by iree-opt with unregistered dialects allowed.
"test.numbers"() {
  a = 1, b = -1 : i4, c = 255 : i8, d = 255 : ui8, e = -3 : si5, f = 0x10 : index, g = 1 : i1, h = 0 : i0,
  i = 340282366920938463463374607431768211455 : ui128, j = -9223372036854775808, k = true, l = unit, m,
  n = 1.0, o = -0.0 : f32, p = 0.1 : f16, q = 0.1 : bf16, r = 1.0e+39 : f32, s = 4.9e-324 : f64, t = 0.1 : f32,
  u = 1.5 : f4E2M1FN, v = 0.125 : f6E2M3FN, w = 3.0 : f6E3M2FN, x = 0.1 : f80, y = 0.1 : f128, z = 0.1 : tf32
} : () -> ()
"test.bits"() {
  quiet = 0x7FC00123 : f32, signalling = 0x7F800001 : f32, negative = 0xFFC00000 : f32, infinity = 0xFF800000 : f32,
  half = 0x7C01 : f16, brain = 0x7F85 : bf16, double = 0x7FF0000000000001 : f64, eight = 0x7D : f8E5M2,
  fnuz = 0x80 : f8E4M3FNUZ, scale = 0xFF : f8E8M0FNU, long = 0x3FFF8000000000000001 : f80,
  quad = 0x7FFF0000000000000000000000000001 : f128, tensor = 0x3FC01 : tf32, four = 0x7 : f4E2M1FN,
  dense = dense<[0x7F800001, 1.0, 0xFFC00002]> : tensor<3xf32>, splat = dense<0x7F81> : tensor<2xbf16>,
  array = array<f32: 0x7F800002, 2.5>
} : () -> ()

// -----

"test.strings"() {
  "odd key" = "a\"b\\c\n\t\00\FF é", typed = "text" : i32, list = ["a" : !test.name, "}", "%x", "// no comment"],
  symbols = [@a, @a::@b, @"not bare"::@"1"], nested = {a = {b = [[], [{}]]}}, numbers = [1, 1 : i32, 1.0, 1.0 : f32],
  arrays = [array<i64>, array<i1: true, false>, array<i8: -1>, array<f64: 0.1>],
  distinct = [distinct[0]<42 : i32>, distinct[1]<>, distinct[0]<42 : i32>]
} : () -> ()

// -----

"test.elements"() {
  empty = dense<> : tensor<0x3xf32>, scalar = dense<3> : tensor<i32>, bools = dense<[[true], [false]]> : tensor<2x1xi1>,
  commented = dense<[[1, 2],  // the first row ]
                     [3, 4]]> : tensor<2x2xui8>,
  hex = dense<"0x0000803F00000040"> : tensor<2xf32>, hex_splat = dense<"0x0100"> : vector<4xi16>,
  nibbles = dense<[1, -8, 7]> : tensor<3xi4>, wide = dense<[1, 18446744073709551616]> : tensor<2xi128>,
  fours = dense<[0.5, 6.0]> : tensor<2xf4E2M1FN>, eights = dense<[0.5, 448.0]> : tensor<2xf8E4M3FN>,
  complex = dense<[(1.0, -2.0), (0.1, 0x7FC00001)]> : tensor<2xcomplex<f32>>, gaussian = dense<(1, 2)> : tensor<2xcomplex<i32>>,
  strings = dense<["a>", "b"]> : tensor<2x!test.string>, indices = dense<[0, -1]> : vector<2xindex>,
  scalable = dense<1.0> : vector<[4]xf32>, sparse = sparse<[[0, 1], [1, 0]], [1.5, 2.5]> : tensor<2x2xf32>,
  elided = dense_resource<__elided__> : tensor<4xf32>, blob = dense_resource<weights> : tensor<2xi32>,
  carried = dense_resource<"odd name"> : tensor<2xi4>
} : () -> ()
{-#
  dialect_resources: { builtin: { weights: "0x040000000100000002000000", "odd name": "0x010000000102" } }
#-}

// -----

!pair = tuple<i32, tuple<>>
!alias-with-dash = tensor<?x4x!test.inner<"a>b", (i32) -> i32>>
#space = 3 : i32
"test.types"() {types = [
  none, i1234, si0, complex<f16>, !pair, !alias-with-dash, () -> (), (i32, f32) -> (() -> i1), ((i1) -> i1) -> (i1, i1),
  tensor<f32>, tensor<0x0xf32>, tensor<4 x ? x f32>, tensor<*xf32>, tensor<4xvector<2xf32>>, tensor<4xf32, "encoding">,
  tensor<4xf32, #test.encoding<{a = [1, 2]}>>, vector<f32>, vector<2x[4]x[8]xbf16>, memref<*xf32, 1>, memref<4xf32, 0>,
  memref<4xf32, #space>, memref<4x?xf32, strided<[?,1],offset:?>, "shared">, memref<4xf32, strided<[-1], offset: 0>>,
  memref<4xf32, affine_map<(d0) -> (d0)>>, memref<4xf32, affine_map<(i)[n] -> (i * 2 + n)>, 2>, memref<2xmemref<3xi8>>,
  !test<"anything [goes">
]} : () -> ()

// -----

#set = affine_set<(i, j)[n] : (i - 1 >= 0, n - j >= 0, i mod 2 == 0, i <= 10)>
#map = affine_map<(i, j)[n] -> (i floordiv 2 + j ceildiv 3 - n, -i, (i + j) mod 4, 2 * (i - (j - 3)), -(i floordiv 2), 7)>
"test.affine"() {
  set = #set, map = #map, none = affine_map<() -> ()>, semi = affine_map<(d0)[s0, s1] -> (d0 * s0, d0 floordiv s1, s0 - d0 * -3)>,
  both = [#set, #map], inside = #test.holder<[1, {a}]>
} : () -> ()

// -----

#callee = loc("callee.py":3:4)
#info = #test.info<"scope">
func.func @locations(%a: i32 loc("name"("f.py":1:2)), %b: i32 {test.note} loc(#callee)) -> i32 {
  %0 = arith.addi %a, %b : i32 loc(callsite(#callee at "caller.py":5:6))
  %1 = "test.op"(%0) ({
  ^bb0(%c: i32 loc(#later)):
    "test.end"() : () -> () loc(fused<#info>["a", unknown, #callee])
  }) {where = #callee, inline = loc("f.py":1:2 to 3:4)} : (i32) -> i32 loc(#later)
  return %1 : i32 loc(unknown)
} loc("a \"quoted)\" name")
#later = loc(fused[#callee, "g.py":7:8])

// -----

func.func @blocks(%flag: i1, %x: i32) -> i32 {
  cf.br ^define
^use:
  %sum = arith.addi %late, %pair#1 : i32
  "test.switch"(%sum)[^exit, ^use] : (i32) -> ()
^define:
  %late = arith.muli %x, %x : i32
  %pair:2, %third = "test.three"() : () -> (i1, i32, f32)
  cf.cond_br %pair#0, ^use, ^exit
^exit:
  return %x : i32
^unreached(%y: i32):
  return %sum : i32
}

// -----

%first = "test.graph"(%second) : (i32) -> i32
%second = "test.graph"(%first) ({
  %a = "test.node"(%b, %a) : (f32, f32) -> f32
  %b = "test.node"(%a) : (f32) -> f32
}, {
}, {
^empty:
}) : (i32) -> i32
"test.properties"() <{a = 1 : i32, b = [unit]}> {a = "not the property"} : () -> ()
"test.property"() <"any attribute"> : () -> ()

// -----

"builtin.module"() <{sym_name = "generic"}> ({
  "func.func"() <{function_type = (f32) -> f32, sym_name = "f", sym_visibility = "private"}> ({
  ^bb0(%x: f32):
    %0 = "arith.addf"(%x, %x) <{fastmath = #arith.fastmath<nnan>}> {extra} : (f32, f32) -> f32
    "func.return"(%0) : (f32) -> ()
  }) : () -> ()
}) {test.attribute = 1} : () -> ()

// -----

func.func @indefinite(%v: vector<[4]xf32>, %t: tensor<*xf32>) -> (vector<[4]xi1>, tensor<?xf32>) {
  %one = arith.constant dense<1.0> : vector<[4]xf32>
  %sum = arith.addf %v, %one : vector<[4] x f32>
  %less = arith.cmpf olt, %sum, %v : vector<[4]xf32>
  %ranked = tensor.cast %t : tensor<*xf32> to tensor<?xf32>
  return %less, %ranked : vector<[4]xi1>, tensor<?xf32>
}
