"""What each dialect rejects, and the odd IR that it must not."""

import pytest

import irnb
from irnb.ir import Error
from tests.dialects.oracle import generic_form, generic_form_if_accepted
from tests.dialects.snippets import module_text
from tests.ir_text import parsed

T4, T8, T44, T48 = "tensor<4xf32>", "tensor<8xf32>", "tensor<4x4xf32>", "tensor<4x8xf32>"
IDENTITY = "affine_map<(d0) -> (d0)>"


def generic(maps, operands, arguments, yielded):
    return (
        f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}} {operands} {{\n'
        f"^bb0({arguments}):\nlinalg.yield {yielded}\n}}"
    )


REJECTED = [
    ("%0 = arith.addf %x, %y : i32", "arith.addf: it takes floats, not i32"),
    ("%0 = arith.addi %x, %l : i32", "%l has type i64, but is used here as i32"),
    ("%0 = arith.extf %f : f32 to f16", "it cannot convert f32 to f16"),
    (f"%0 = arith.fptosi %t8 : {T8} to tensor<4xi32>", f"it cannot convert {T8} to tensor<4xi32>"),
    ("%0 = arith.cmpi olt, %x, %y : i32", "'olt' is not one of: eq ne"),
    ("%0 = arith.select %x, %f, %g : f32", "its condition must be i1, not i32"),
    ('%0 = arith.constant "a"', "its value needs a type"),
    ("%0 = math.fpowi %f, %g : f32, f32", "it takes integers, not f32"),
    (f"%0 = affine.apply {IDENTITY}(%i, %j)", "it needs one index for each dimension and symbol"),
    ("%0 = arith.extf %td : tensor<?xf32> to tensor<4xf64>", "it cannot convert tensor<?xf32> to tensor<4xf64>"),
    ("%0 = math.fpowi %f, %ti4 : f32, tensor<4xi32>", "%ti4 does not have the shape of f32"),
    ("cf.cond_br %tp4, ^bb1, ^bb1\n^bb1:", "%tp4 is tensor<4xi1>, but a condition is i1"),
    ("func.func @f() -> f32 {\nscf.yield\n}", "@f must end with a return"),
    ("scf.for %a = %f to %g step %g : f32 {\n}", "its counter must be an integer, not f32"),
    ("%0 = memref.atomic_rmw subf %f, %md[%i] : (f32, memref<?xf32>) -> f32", "it has no kind 'subf'"),
    ('%0 = affine.parallel (%a) = (0) to (4) reduce ("addf") -> i1 {\naffine.yield %p : i1\n}', "does not apply to i1"),
    ("%0 = affine.vector_load %md[0] : memref<?xf32>, vector<4xf64>", "must have the same element type"),
    ("%0 = bufferization.to_tensor %md : memref<?xf32> to tensor<?xf64>", "must have the same element type"),
    (f"%0 = bufferization.to_buffer %t4 : {T4} to memref<8xf32>", "must have the same shape"),
    ("memref.copy %mi, %md : memref<1xi32> to memref<?xf32>", "must have the same element type"),
    (f"%0 = memref.load %t4[%i] : {T4}", "%t4 must be a memref"),
    ("%0 = memref.view %md[%i][] : memref<?xf32> to memref<2xf32>", "each element of %md must be i8, not f32"),
    ("%0 = memref.realloc %m(%n) : memref<4x8xf32> to memref<?xf32>", "must have rank 1"),
    ("%0 = memref.reshape %md(%mi) : (memref<?xf32>, memref<1xi32>) -> memref<?x?xf32>", "a size for each dim"),
    ("%0 = vector.reduction <xor>, %v : vector<4xf32> into f32", "it cannot xor f32"),
    ("%0 = vector.reduction <add>, %v : vector<4xf32> into i32", "must have the same element type"),
    ("%0 = vector.broadcast %v : vector<4xf32> to vector<8xf32>", "it cannot broadcast"),
    ("%0 = vector.create_mask %i : vector<4xf32>", "each element of its result must be i1, not f32"),
    (f"%0 = linalg.transpose ins(%t44 : {T44}) outs(%t44 : {T44}) permutation = [1, 2, 0]", "one of 2 dims"),
    (f"%0 = linalg.broadcast ins(%t4 : {T4}) outs(%t4 : {T4}) dimensions = [3]", "distinct, and less than 1"),
    (f"%0 = tensor.splat %d : {T4}", "must have the same element type"),
    (f"%0 = tensor.dim %t4, %f : {T4}", "%f must be index, not f32"),
    (f"%0 = tensor.bitcast %t4 : {T4} to tensor<8xi32>", "must have the same shape"),
    (f"%0 = tensor.reshape %t4(%ti4) : ({T4}, tensor<4xi32>) -> tensor<?xf32>", "a size for each dim"),
    (f"%0 = linalg.reduce {{ arith.addf }} ins(%t4 : {T4}) outs(%t4 : {T4}) dimensions = [3]", "less than 1"),
    ('cf.assert %x, "a"', "its condition must be i1, not i32"),
    ("cf.br ^bb1(%x : i32)\n^bb1(%a: f32):", "%x is i32, but ^bb1 takes f32"),
    ("%0 = call @callee(%f) : (f32) -> i32", "%f is f32, but @callee takes i32"),
    ("func.func @f(%a: i32) -> f32 {\nreturn %a : i32\n}", "%a is i32, but @f returns f32"),
    ("func.func @f() {\n}", "@f must end with a return"),
    ("%0 = scf.if %p -> f32 {\nscf.yield %f : f32\n}", "it needs an else region"),
    ("%0 = scf.for %a = %i to %j step %k iter_args(%b = %f) -> f32 {\n}", "it has 0 values, but scf.for needs 1"),
    ("%0 = scf.for %a = %i to %j step %k iter_args(%b = %f) -> i32 {\n}", "%f has type f32, but is used here as i32"),
    ("scf.parallel (%a, %b) = (%i) to (%j) step (%k) {\n}", "it has 3 values, but its counters need 6"),
    ("%0 = tensor.empty() : tensor<?xf32>", "the dynamic sizes of tensor<?xf32> need 1"),
    (f"%0 = tensor.extract %t48[%i] : {T48}", f"an index into {T48} needs 2"),
    (f"%0 = tensor.cast %t4 : {T4} to {T8}", f"it cannot cast {T4} to {T8}"),
    (f"%0 = tensor.extract_slice %t8[0] [3] [1] : {T8} to {T4}", f"a slice of sizes [3] from {T8} is not a {T4}"),
    (f"%0 = tensor.collapse_shape %t48 [[0, 1]] : {T48} into {T8}", f"{T48} cannot become {T8}"),
    ("%0 = tensor.expand_shape %td [[0, 1]] : tensor<?xf32> into tensor<?x?xf32>", "it needs an output_shape"),
    (f"%0 = tensor.concat dim(0) %t4, %t8 : ({T4}, {T8}) -> {T8}", f"its pieces do not add up to {T8}"),
    ("memref.store %x, %md[%i] : memref<?xf32>", "%x is i32, but %md holds f32"),
    ("%0 = vector.broadcast %x : i32 to vector<4xf32>", "it cannot broadcast i32 to vector<4xf32>"),
    ("%0 = vector.reduction <mean>, %v : vector<4xf32> into f32", "'mean' is not a kind of reduction"),
    ("%0 = linalg.index 0 : index", "it belongs in the body of a linalg op"),
    (f"%0 = linalg.dot ins(%t48, %t4 : {T48}, {T4}) outs(%t0 : tensor<f32>) -> tensor<f32>", "must have rank 1"),
    (
        f"%0 = linalg.conv_1d ins(%t8, %t4 : {T8}, {T4}) outs(%t8 : {T8}) -> {T8}",
        "it reaches index 10 in dim 0 of %t8, whose size is 8",
    ),
    (f"%0 = linalg.elementwise <add> ins(%t4 : {T4}) outs(%t4 : {T4}) -> {T4}", "add takes 2 inputs, not 1"),
    (f"%0 = linalg.elementwise <up> ins(%t4 : {T4}) outs(%t4 : {T4}) -> {T4}", "'up' is not a kind"),
    (f"{generic(IDENTITY, f'outs(%t4 : {T4})', '%a: f32', '%x : i32')} -> {T4}", "but the outputs call for f32"),
    (
        f"%0 = iree_linalg_ext.scatter dimension_map = [1] unique_indices(true) ins(%t4, %ti41 : {T4}, tensor<4x1xi32>)"
        f" outs(%t8 : {T8}) {{\n^bb0(%a: f32, %b: f32):\niree_linalg_ext.yield %a : f32\n}} -> {T8}",
        f"its dimension_map does not fit {T8}",
    ),
    ("%0 = util.global.load @counter : f32", "%0 is f32, but @counter holds i32"),
    ("%0 = util.global.load @callee : i32", "@callee is not a global"),
]
ODD = [
    generic(IDENTITY, f"ins(%t4 : {T4})", "%a: f32", ""),
    generic(
        f"affine_map<(d0) -> ()>, {IDENTITY}",
        "ins(%v : vector<4xf32>) outs(%md : memref<?xf32>)",
        "%a: vector<4xf32>, %b: f32",
        "%b : f32",
    ),
    f"%0 = linalg.elementwise <add> ins(%td, %t4 : tensor<?xf32>, {T4}) outs(%t8 : {T8}) -> {T8}",
    '%0 = tensor.empty() : tensor<4xf32, "e">\n%1 = arith.cmpf oeq, %0, %0 : tensor<4xf32, "e">\n'
    '%2 = arith.select %1, %0, %0 : tensor<4xi1, "e">, tensor<4xf32, "e">',
    "%0 = arith.cmpf oeq, %scalable, %scalable : vector<[4]xf32>",
    "%0 = tensor.collapse_shape %td [] : tensor<?xf32> into tensor<f32>",
    "%0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0 - d1 + 1)>, affine_map<(d0, d1) -> (d0, d1)>],"
    f' iterator_types = ["parallel", "parallel"]}} ins(%t4 : {T4}) outs(%t44 : tensor<4x4xf32>) {{\n'
    "^bb0(%a: f32, %b: f32):\nlinalg.yield %a : f32\n} -> tensor<4x4xf32>",
    'util.global private @g = "a" : !util.buffer',
    "%0 = vector.multi_reduction #vector.kind<add>, %v44, %v [1] : vector<4x4xf32> to vector<4xf32>",
    "%0 = memref.dim %mu, %i : memref<*xf32>",
    "%0 = bufferization.to_tensor %mu : memref<*xf32> to tensor<*xf32>",
    "%0 = arith.select %p, %m, %m : memref<4x8xf32>",
    f"%0 = arith.fptosi %td : tensor<?xf32> to tensor<?xi32>\n%1 = tensor.cast %t4 : {T4} to tensor<*xf32>",
    "util.global private @g : tensor<?xf32>\n"
    f"util.func @f() -> {T4} {{\n%0 = util.global.load @g : {T4}\nutil.return %0 : {T4}\n}}",
    "util.global private mutable @g = #stream.timepoint<immediate>",
    "util.func @f(%a: index) -> index, index {\nutil.return %a, %a : index, index\n}",
    "util.func @f() {\nutil.unreachable\n}",
    '%0 = tensor.empty(%n) : tensor<?xf32, "a?">\n%1 = flow.tensor.clone %0 : tensor<?xf32, "a?">{%n}',
]


@pytest.mark.parametrize(("snippet", "message"), REJECTED, ids=[message for _, message in REJECTED])
def test_rejects(snippet, message):
    with pytest.raises(Error) as caught:
        parsed(module_text(snippet))
    assert message in str(caught.value)


@pytest.mark.parametrize("snippet", ODD, ids=range(len(ODD)))
def test_accepts(snippet):
    assert not any(op.is_opaque for op in parsed(module_text(snippet)).walk())


@pytest.mark.iree
def test_iree_agrees():
    assert [snippet for snippet, _ in REJECTED if generic_form_if_accepted(module_text(snippet))] == []
    for text in map(module_text, ODD):
        assert generic_form(str(parsed(text))) == generic_form(text)


def test_an_error_says_where_and_what():
    with pytest.raises(Error) as caught:
        irnb.parse(
            "func.func @f(%a: tensor<4x64xf32>, %b: tensor<32x8xf32>, %c: tensor<4x8xf32>) {\n"
            "  %y = linalg.matmul ins(%a, %b : tensor<4x64xf32>, tensor<32x8xf32>)\n"
            "    outs(%c : tensor<4x8xf32>) -> tensor<4x8xf32>\n  return\n}"
        )
    assert str(caught.value).endswith(
        ":2:8: error: linalg.matmul: the operands disagree on k: 64 in %a, 32 in %b\n"
        "  %y = linalg.matmul ins(%a, %b : tensor<4x64xf32>, tensor<32x8xf32>)\n"
        "       ^"
    )
