"""What counts as a fault, and what is said about one."""

import ml_dtypes
import numpy as np
import pytest

import irnb
from tests.debug.inspection.programs import LOOP, NORM, halves, norm_inputs, pointwise

SQUARE = "%s = arith.mulf %a, %a : f16\n"
ONE = "%one = arith.constant 1.0 : f16 "
LOWEST = np.finfo(np.float16).min


@pytest.mark.parametrize(
    "hiding",
    [
        "%r = math.rsqrt %s : f16",
        "%r = arith.divf %a, %s : f16",
        "%r = math.tanh %s : f16",
        "%r = arith.minimumf %s, %a : f16",
        "%m = arith.negf %s : f16 %r = math.exp %m : f16",
        "%c = arith.cmpf ogt, %s, %a : f16 %r = arith.uitofp %c : i1 to f16",
        "%i = arith.fptosi %s : f16 to i8 %r = arith.sitofp %i : i8 to f16",
    ],
)
def test_an_overflow_that_dies_in_its_kernel(hiding):
    x = np.ones(100_001, np.float16)
    x[[70_001, 90_000]] = -300
    run = irnb.inspect(pointwise(SQUARE + hiding, "f16"), x)
    fault = run.first_nonfinite
    assert np.isfinite(run.results).all()
    assert (fault.line, fault.op.name, fault.index, fault.operands) == (4, "arith.mulf", (70_001,), (-300, -300))
    assert "overflows f16: -300 * -300 gives inf" in fault.message


def test_the_earlier_op_is_named_though_a_later_one_fails_at_an_earlier_element():
    x = np.ones(200_000, np.float16)
    x[0], x[-1] = 20, 300
    fault = irnb.inspect(pointwise(SQUARE + "%r = arith.mulf %s, %s : f16", "f16"), x).first_nonfinite
    assert (fault.line, fault.index) == (4, (199_999,))


@pytest.mark.parametrize(
    ("body", "type", "values", "said"),
    [
        ("%r = math.sqrt %a : f32", "f32", np.float32([4, -1]), "makes a NaN: sqrt(-1) gives NaN"),
        ("%r = math.log %a : f64", "f64", np.float64([4, 0]), "makes an infinity: log(0) gives -inf"),
        ("%r = arith.divf %a, %a : f16", "f16", halves(1, 0), "makes a NaN: 0 / 0 gives NaN"),
        ("%r = arith.mulf %a, %a : bf16", "bf16", np.array([1, 1e30], ml_dtypes.bfloat16), "overflows bf16"),
        ("%q = arith.truncf %a : f32 to f8E4M3FN %r = arith.extf %q : f8E4M3FN to f32", "f32", np.float32([1, 500]), "overflows f8E4M3FN"),
        ("%q = arith.sitofp %a : i32 to f16 %r = arith.fptosi %q : f16 to i32", "i32", np.int32([1, 70_000]), "overflows f16: 70000"),
        ("%k = arith.constant 0x7C00 : f16 %r = arith.mulf %a, %k : f16", "f16", halves(-np.inf, 1), "1 * inf"),
        ("%r = complex.mul %a, %a : complex<f32>", "complex<f32>", np.complex64([1, 1e30]), "overflows complex<f32>"),
    ],
)  # fmt: skip
def test_kinds_of_fault(body, type, values, said):
    fault = irnb.inspect(pointwise(body, type), values).first_nonfinite
    assert (fault.line, fault.index) == (4, (1,))
    assert said in fault.message


@pytest.mark.parametrize(
    ("body", "a", "b"),
    [
        (ONE + "%e = math.exp %a : f16 %d = arith.addf %e, %one : f16 %r = arith.divf %b, %d : f16", 50, 1),  # SiLU
        ("%e = math.exp %a : f16 %l = math.log1p %e : f16 %r = math.tanh %l : f16", 50, 1),  # Mish
        ("%e = math.exp %a : f16 %c = arith.cmpf ogt, %a, %b : f16 %r = arith.select %c, %a, %e : f16", 50, 5),
        ("%m = arith.addf %a, %b : f16 %r = math.exp %m : f16", -40, LOWEST),
        ("%r = arith.addf %a, %b : f16", LOWEST, LOWEST),
        ("%m = arith.subf %b, %a : f16 %r = math.exp %m : f16", 70, LOWEST + 32),
        ("%r = arith.addf %a, %b : f16", 3, -np.inf),
        ("%x = arith.extf %a : f16 to f32 %y = arith.extf %b : f16 to f32 %s = arith.addf %x, %y : f32 %r = arith.truncf %s : f32 to f16", -40, LOWEST),
        ("%x = arith.extf %a : f16 to f32 %k = arith.constant -1.0e9 : f32 %s = arith.mulf %x, %k : f32 %r = arith.truncf %s : f32 to f16", 1, 0),
    ],
)  # fmt: skip
def test_infinities_by_design(body, a, b):
    assert irnb.inspect(pointwise(body, "f16", "f16"), halves(a, 0), halves(b, 1)).first_nonfinite is None


@pytest.mark.parametrize(
    ("body", "a", "b"),
    [
        (ONE + "%e = math.exp %a : f16 %d = arith.addf %e, %one : f16 %r = arith.divf %e, %d : f16", 50, 1),
        ("%e = math.exp %a : f16 %r = arith.divf %b, %e : f16", 12, 60_000),
        ("%e = math.exp %a : f16 %c = arith.cmpf ogt, %a, %b : f16 %r = arith.select %c, %a, %e : f16", 15, 20),
        ("%m = arith.addf %a, %b : f16 %r = math.exp %m : f16", -40_000, -40_000),
    ],
)
def test_their_faulty_neighbours(body, a, b):
    assert irnb.inspect(pointwise(body, "f16", "f16"), halves(a, 0), halves(b, 1)).first_nonfinite.index == (0,)


SOFTMAX = """func.func @main(%x: !T) -> !T {
  %one = torch.constant.int 1 %none = torch.constant.none
  %y = torch.aten.NAME %x, %one, %none : !T, !torch.int, !torch.none -> !T
  return %y : !T
}""".replace("!T", "!torch.vtensor<[?,?],f32>")


def test_a_fully_masked_row_is_a_fault_only_if_its_nan_reaches_a_result():
    x = np.float32([[1, -np.inf], [-np.inf, -np.inf]])
    safe = irnb.inspect(irnb.parse(SOFTMAX.replace("NAME", "_safe_softmax")), x)
    assert safe.findings == [] and "%x holds 3 -inf" in safe.nonfinite_inputs[0].message
    fault = irnb.inspect(irnb.parse(SOFTMAX.replace("NAME", "softmax.int")), x).first_nonfinite
    assert (fault.line, fault.operands) == (3, (-np.inf, -np.inf))


MATMUL = """func.func @main(%x: tensor<8x32xT>, %w: tensor<32x16xT>) -> tensor<8x16xT> {
  %zeros = arith.constant dense<0.0> : tensor<8x16xT>
  %h = linalg.matmul ins(%x, %w : tensor<8x32xT>, tensor<32x16xT>) outs(%zeros : tensor<8x16xT>) -> tensor<8x16xT>
  %y = math.tanh %h : tensor<8x16xT>
  return %RESULT : tensor<8x16xT>
}"""


@pytest.mark.parametrize("result", ["h", "y"])
@pytest.mark.parametrize(("type", "dtype"), [("f16", np.float16), ("f32", np.float32)])
def test_an_overflow_inside_a_matmul(type, dtype, result):
    module = irnb.parse(MATMUL.replace("RESULT", result).replace("xT", f"x{type}"))
    x, w = np.ones((8, 32), dtype), np.zeros((32, 16), dtype)
    x[2], w[:, 7] = np.finfo(dtype).max / 4.5, 1
    fault = irnb.inspect(module, x, w).first_nonfinite
    assert (fault.line, fault.op.name, fault.scalar_op, fault.index) == (3, "linalg.matmul", "arith.addf", (2, 7, 4))
    w[9, 7] = 100
    fault = irnb.inspect(module, x, w).first_nonfinite
    assert (fault.scalar_op, fault.index, fault.operands) == ("arith.mulf", (2, 7, 9), (x[2, 9], 100))


@pytest.mark.parametrize(
    "line",
    [
        "%y = torch.aten.cumsum %x, %zero, %none : !T, !torch.int, !torch.none -> !T",
        "%s = torch.aten.sum %x, %none : !T, !torch.none -> !torch.vtensor<[],f32> %y = torch.aten.div.Tensor %x, %s : !T, !torch.vtensor<[],f32> -> !T",
        "%y = torch.aten.index_add %x, %zero, %i, %x, %one : !T, !torch.int, !I, !T, !torch.int -> !T",
    ],
)
def test_an_overflow_in_a_scan_a_sum_or_a_scatter(line):
    module = irnb.parse(f"""!T = !torch.vtensor<[40],f32> !I = !torch.vtensor<[40],si64>
func.func @main(%x: !T, %i: !I) -> !T {{ %zero = torch.constant.int 0 %one = torch.constant.int 1 %none = torch.constant.none
{line}
return %y : !T }}""")
    arguments = np.full(40, 1e37, np.float32), np.zeros(40, np.int64)
    run = irnb.inspect(module, *arguments)
    assert (run.first_nonfinite.line, run.first_nonfinite.result) == (3, np.inf)
    np.testing.assert_array_equal(run.results, irnb.compile(module)(*arguments))


def test_a_shared_kernel_names_the_line_of_the_dispatch_that_failed():
    module = irnb.parse("""func.func @main(%a: tensor<8xf16>, %b: tensor<8xf16>) -> (tensor<8xf16>, tensor<8xf16>) {
      %x = math.exp %a : tensor<8xf16>
      %y = math.exp %b : tensor<8xf16>
      return %x, %y : tensor<8xf16>, tensor<8xf16>
    }""")
    run = irnb.inspect(module, np.ones(8, np.float16), np.full(8, 20, np.float16))
    assert run[0].name == run[1].name
    assert (run.first_nonfinite.line, run.first_nonfinite.dispatch.number) == (3, 1)


def test_the_trip_of_a_host_loop():
    run = irnb.inspect(irnb.parse(LOOP), halves(1, 1, 3), 6)
    assert len(run.dispatches) == 6
    assert (run.first_nonfinite.line, run.first_nonfinite.dispatch.number, run.first_nonfinite.index) == (5, 3, (2,))


def test_scalar_code_on_the_host():
    module = irnb.parse(
        "func.func @f(%a: f32) -> f32 {\n%s = math.exp %a : f32\n%r = math.rsqrt %s : f32 return %r : f32 }"
    )
    fault = irnb.inspect(module, 100.0).first_nonfinite
    assert (fault.line, fault.dispatch, fault.operands) == (2, None, (100,))


WEIGHTED = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf16>
func.func @main(%x: tensor<4xf16>) -> tensor<4xf16> { %w = util.global.load @w : tensor<4xf16>
  %s = arith.mulf %w, %w : tensor<4xf16>
  %y = arith.divf %x, %s : tensor<4xf16>
  return %y : tensor<4xf16>
}"""


def test_an_overflow_at_load_time():
    run = irnb.inspect(irnb.parse(WEIGHTED), halves(1, 2, 3, 4), parameters={"w": halves(1, 1, 300, 1)})
    fault = run.first_nonfinite
    assert (fault.line, fault.index, fault.dispatch) == (3, (2,), run.initializers[0])
    assert np.isinf(next(iter(fault.dispatch.results.values()))[2])


def test_bad_arguments_and_weights_are_reported_as_such():
    module, good, bad = irnb.parse(WEIGHTED), halves(1, 2, 3, 4), halves(1, -np.inf, np.nan, 4)
    fault = irnb.inspect(module, good, parameters={"w": bad}).first_nonfinite
    assert (fault.kind, fault.line, fault.index, fault.dispatch) == ("weight", 1, (2,), None)
    fault = irnb.inspect(module, bad, parameters={"w": good}).first_nonfinite
    assert (fault.kind, fault.message) == ("argument", "the argument %x holds 1 NaN, 1 -inf")
    fault = irnb.inspect(module, halves(1, 1, 1, 1), parameters={"w": halves(1, 1, 1, np.inf)}).first_nonfinite
    assert fault.kind == "weight"


def test_a_nan_in_a_result_is_never_passed_over():
    run = irnb.inspect(pointwise("%k = arith.constant 0x7E00 : f16 %r = arith.maximumf %a, %k : f16", "f16"), halves(1))
    assert "no op made" in run.first_nonfinite.message


def test_an_overflow_that_the_compiler_folds():
    body = "%k = arith.constant 300.0 : f16\n%s = arith.mulf %k, %k : f16\n%r = arith.divf %a, %s : f16"
    fault = irnb.inspect(pointwise(body, "f16"), halves(1)).first_nonfinite
    assert (fault.line, fault.operands, fault.result) == (5, (300, 300), np.inf)


def test_ignored_lines():
    module = irnb.parse(NORM)
    assert irnb.inspect(module, *norm_inputs(400)).first_nonfinite.line == 8
    assert irnb.inspect(module, *norm_inputs(400), ignore=[8]).first_nonfinite is None
    with pytest.raises(irnb.Error, match="line numbers"):
        irnb.inspect(module, *norm_inputs(), ignore="8")
