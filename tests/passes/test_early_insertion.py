from tests.passes.checking import check_pass

PASSES = "irnb-decompose-concat-and-pad,irnb-insert-into-results-early"
T, ROW = "tensor<4xf32>", "tensor<1x4xf32>"


def layers(ending, type, checks):
    rows = (f"%r{i} = tensor.expand_shape %k{i} [[0, 1]] output_shape [1, 4] : {T} into {ROW}" for i in range(3))
    return f"""{checks}
    func.func @main(%x: {T}) -> {type} {{
      %k0 = math.sin %x : {T}
      %k1 = math.cos %k0 : {T}
      %k2 = math.tanh %k1 : {T}
      %y = math.exp %k2 : {T}
      {" ".join(rows)}
      %all = tensor.concat dim(0) %r0, %r1, %r2 : ({ROW}, {ROW}, {ROW}) -> tensor<3x4xf32>
      {ending} }}"""


def test_a_piece_goes_into_the_result_after_its_last_use():
    checks = """// CHECK: math.cos
    // CHECK: tensor.insert_slice {{.*}}[0, 0]
    // CHECK-NEXT: math.tanh
    // CHECK: tensor.insert_slice {{.*}}[1, 0]
    // CHECK-NEXT: math.exp"""
    check_pass(PASSES, layers(f"return %y, %all : {T}, tensor<3x4xf32>", f"({T}, tensor<3x4xf32>)", checks))


def test_a_temporary_is_not_made_early():
    ending = f"%z = math.absf %all : tensor<3x4xf32> return %y, %z : {T}, tensor<3x4xf32>"
    check_pass(
        PASSES,
        layers(ending, f"({T}, tensor<3x4xf32>)", "// CHECK: math.exp\n// CHECK: tensor.insert_slice {{.*}}[0, 0]"),
    )


def test_an_insertion_that_others_have_left_next_to_its_piece_stays_there():
    text = f"""// CHECK: math.sin
    // CHECK: tensor.insert_slice
    // CHECK: math.cos
    // CHECK: tensor.insert_slice
    func.func @main(%x: {T}) -> ({ROW}, {ROW}, {T}) {{
      %empty = tensor.empty() : {ROW}
      %p = math.sin %x : {T}
      %y = math.exp %x : {T}
      %q = math.cos %x : {T}
      %a = tensor.insert_slice %p into %empty[0, 0][1, 4][1, 1] : {T} into {ROW}
      %b = tensor.insert_slice %q into %empty[0, 0][1, 4][1, 1] : {T} into {ROW}
      return %a, %b, %y : {ROW}, {ROW}, {T} }}"""
    check_pass("irnb-insert-into-results-early", text)
