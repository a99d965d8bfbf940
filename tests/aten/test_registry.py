"""Decoding, checks and errors, which must be the same whether torch IR is interpreted or lowered. NumPy is the oracle."""

import numpy as np
import pytest

from irnb.aten import RULES, families, has_rule, is_torch, numpy_backend
from irnb.interp import interpret
from irnb.ir import Error
from tests.ir_text import after, parsed

CONSTANTS = """
  %none = torch.constant.none
  %false = torch.constant.bool false
  %c0 = torch.constant.int 0
  %c1 = torch.constant.int 1
  %c2 = torch.constant.int 2
  %last = torch.constant.int -1
"""


def program(arguments, body, result):
    """`<[2],f32>` is short for a value tensor, and the body's `%r` is returned."""
    text = f"func.func @main({arguments}) -> {result} {{{CONSTANTS}  {body}\n  return %r : {result}\n}}"
    return text.replace(" <[", " !torch.vtensor<[").replace("(<[", "(!torch.vtensor<[")


@pytest.fixture(params=["interpreted", "lowered"])
def run(request):
    def run(text, *arguments):
        return interpret(
            after(text, "convert-torch-to-linalg") if request.param == "lowered" else parsed(text), *arguments
        )

    return run


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


ADD = program(
    "%a: <[?],f32>, %b: <[?],f32>",
    "%r = torch.aten.add.Tensor %a, %b, %c2 : <[?],f32>, <[?],f32>, !torch.int -> <[?],f32>",
    " <[?],f32>",
)
VIEW = program(
    "%a: <[?,4],f32>, %n: !torch.int",
    """%l = torch.prim.ListConstruct %n, %last : (!torch.int, !torch.int) -> !torch.list<int>
  %r = torch.aten.view %a, %l : <[?,4],f32>, !torch.list<int> -> <[?,?],f32>""",
    " <[?,?],f32>",
)
INDICES = "%l = torch.prim.ListConstruct %i : (<[?],si32>) -> !torch.list<vtensor>\n  "
INDEX = program(
    "%a: <[4],f32>, %i: <[?],si32>",
    INDICES + "%r = torch.aten.index.Tensor %a, %l : <[4],f32>, !torch.list<vtensor> -> <[?],f32>",
    " <[?],f32>",
)
PUT = program(
    "%a: <[4],f32>, %i: <[?],si32>",
    INDICES
    + """%v = torch.vtensor.literal(dense<7.0> : tensor<f32>) : <[],f32>
  %r = torch.aten.index_put %a, %l, %v, %false : <[4],f32>, !torch.list<vtensor>, <[],f32>, !torch.bool -> <[4],f32>""",
    " <[4],f32>",
)


def test_dynamic_sizes_must_be_equal_to_broadcast(run):
    np.testing.assert_array_equal(run(ADD, floats(3), floats(3)), floats(3) + 2 * floats(3))
    with pytest.raises(
        Error,
        match=r"test:8:8: error: torch.aten.add.Tensor: the sizes in dim 0 must be equal.*\(3 == 1 does not hold\)",
    ):
        run(ADD, floats(3), floats(1))


def test_a_view_must_fit(run):
    np.testing.assert_array_equal(run(VIEW, floats(3, 4), 6), floats(3, 4).reshape(6, 2))
    with pytest.raises(Error, match=r"torch.aten.view: the new sizes must hold as many elements as the old \(12 == 10"):
        run(VIEW, floats(3, 4), 5)
    with pytest.raises(Error, match=r"torch\.aten\.view: a size cannot be negative"):
        run(VIEW, floats(3, 4), -3)


def test_negative_indices_wrap(run):
    x, positions = floats(4), np.array([-4, 3, -2], np.int32)
    np.testing.assert_array_equal(run(INDEX, x, positions), x[positions])
    np.testing.assert_array_equal(run(PUT, x, positions), [7, x[1], 7, 7])


@pytest.mark.parametrize("position", [4, -5])
@pytest.mark.parametrize("text", [INDEX, PUT], ids=["index", "index_put"])
def test_indices_wrap_only_once(run, text, position):
    with pytest.raises(Error, match="out of") as caught:
        run(text, floats(4), np.array([0, position], np.int32))
    assert "torch.aten.index" in text.splitlines()[caught.value.line - 1]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("relu %a : <[2,3],f32> -> <[3,2],f32>", r"its result has shape \[2, 3\], not \[3, 2\]"),
        ("relu %a : <[2,3],f32> -> <[2,3],si32>", r"its result is a \[2, 3\] tensor of f32, not"),
        ("mm %a, %a : <[2,3],f32>, <[2,3],f32> -> <[2,3],f32>", r"summed over must be equal \(3 == 2"),
        ("relu %a, %a : <[2,3],f32>, <[2,3],f32> -> <[2,3],f32>", "it cannot have 2 operands"),
        ("relu %none : !torch.none -> <[2,3],f32>", "'x' must be a tensor, not None"),
        ("unsqueeze %a, %n : <[2,3],f32>, !torch.int -> <[1,2,3],f32>", "'dim' must be a constant integer"),
        (
            "softmax.int %a, %c2, %none : <[2,3],f32>, !torch.int, !torch.none -> <[2,3],f32>",
            "there is no dim 2 among 2 dims",
        ),
        ("bitwise_not %a : <[2,3],f32> -> <[2,3],f32>", "does not take elements of type f32"),
        ("select.int %a, %c0, %c2 : <[2,3],f32>, !torch.int, !torch.int -> <[3],f32>", r"within dim 0 \(2 < 2"),
        ("size.int %p, %c0 : <[],f32>, !torch.int -> !torch.int", "there is no dim 0 in a tensor of rank 0"),
        ("view_as_complex %a : <[2,3],f32> -> <[2],complex<f32>>", r"must have size 2 \(3 == 2"),
        ("floordiv.int %c1, %c0 : !torch.int, !torch.int -> !torch.int", "division by zero"),
    ],
)
def test_a_contradiction_is_an_error_at_its_op(run, op, message):
    text = program("%a: <[2,3],f32>, %n: !torch.int, %p: <[],f32>", f"%r = torch.aten.{op}", op.rpartition("->")[2])
    with pytest.raises(Error, match=f"test:8:8: error: torch.aten.{op.split()[0]}: .*{message}"):
        run(text, floats(2, 3), 0, np.zeros((), np.float32))


def test_operator_spelling(run):
    text = program(
        "%a: <[3],f32>", '%r = torch.operator "torch.aten.neg.default"(%a) : (<[3],f32>) -> <[3],f32>', " <[3],f32>"
    )
    np.testing.assert_array_equal(run(text, floats(3)), -floats(3))


def test_types_may_be_left_open_inside_a_function(run):
    body = """%t = torch.tensor_static_info_cast %a : <[3],ui8> to !torch.vtensor
  %u = torch.aten.div.Scalar %t, %c2 : !torch.vtensor, !torch.int -> !torch.vtensor<*,f32>
  %r = torch.tensor_static_info_cast %u : !torch.vtensor<*,f32> to <[?],f32>"""
    np.testing.assert_array_equal(
        run(program("%a: <[3],ui8>", body, " <[?],f32>"), np.array([1, 128, 255], np.uint8)), [0.5, 64, 127.5]
    )


def test_lists(run):
    body = """%s = torch.aten.size %a : <[?,3],f32> -> !torch.list<int>
  %twice = torch.aten.add.t %s, %s : !torch.list<int>, !torch.list<int> -> !torch.list<int>
  %tail = torch.aten.slice.t %twice, %c1, %none, %c1 : !torch.list<int>, !torch.int, !torch.none, !torch.int -> !torch.list<int>
  %count = torch.aten.len.t %tail : !torch.list<int> -> !torch.int
  %item = torch.aten.__getitem__.t %tail, %c1 : !torch.list<int>, !torch.int -> !torch.int
  %given = torch.aten.__isnot__ %a, %none : <[?,3],f32>, !torch.none -> !torch.bool
  %flag = torch.aten.Int.bool %given : !torch.bool -> !torch.int
  %l = torch.prim.ListConstruct %count, %item, %flag : (!torch.int, !torch.int, !torch.int) -> !torch.list<int>
  %r = torch.aten.tensor %l, %none, %none, %false : !torch.list<int>, !torch.none, !torch.none, !torch.bool -> <[3],si64>"""
    assert run(program("%a: <[?,3],f32>", body, " <[3],si64>"), floats(5, 3)).tolist() == [3, 5, 1]


def test_a_bool_scalar_passed_as_an_int_keeps_a_mask_boolean(run):
    body = """%int = torch.aten.Int.bool %flag : !torch.bool -> !torch.int
  %r = torch.aten.__or__.Scalar %a, %int : <[2],i1>, !torch.int -> <[2],i1>"""
    text = program("%a: <[2],i1>, %flag: !torch.bool", body, " <[2],i1>")
    assert [run(text, np.array([True, False]), flag).tolist() for flag in (False, True)] == [
        [True, False],
        [True, True],
    ]


@pytest.mark.parametrize("kind", ["vtensor", "tensor"])
def test_literals(run, kind):
    type = f"!torch.{kind}<[2],ui8>"
    body = f"""%l = torch.{kind}.literal(dense<[200, 7]> : tensor<2xui8>) : {type}
  %r = torch.aten.div.Scalar %l, %c2 : {type}, !torch.int -> <[2],f32>"""
    assert run(program("", body, " <[2],f32>")).tolist() == [100, 3.5]


def test_complex_arguments_literals_and_results(run):
    type = " <[2],complex<f32>>"
    body = f"""%l = torch.vtensor.literal(dense<[(0.0, 1.0), (2.0, -3.0)]> : tensor<2xcomplex<f32>>) :{type}
  %r = torch.aten.mul.Tensor %a, %l :{type},{type} ->{type}"""
    z = np.array([1 + 2j, -0.5j], np.complex64)
    np.testing.assert_array_equal(
        run(program(f"%a:{type}", body, type), z), z * np.array([1j, 2 - 3j], z.dtype), strict=True
    )
    with pytest.raises(Error, match=r"torch\.aten\.erf: irnb cannot run it on complex tensors"):
        run(program(f"%a:{type}", f"%r = torch.aten.erf %a :{type} ->{type}", type), z)


def test_strides_that_the_ir_does_not_record_are_refused(run):
    body = """%t = torch.aten.t %a : <[2,3],f32> -> <[3,2],f32>
  %c = torch.aten.clone %t, %none : <[3,2],f32>, !torch.none -> <[3,2],f32>
  %n = torch.aten.neg %c : <[3,2],f32> -> <[3,2],f32>
  %l = torch.prim.ListConstruct %c2 : (!torch.int) -> !torch.list<int>
  %r = torch.aten.as_strided %n, %l, %l, %none : <[3,2],f32>, !torch.list<int>, !torch.list<int>, !torch.none -> <[2],f32>"""
    with pytest.raises(Error, match=r"as_strided: it depends on the strides that torch\.aten\.t leaves"):
        run(program("%a: <[2,3],f32>", body, " <[2],f32>"), floats(2, 3))
    dense = body.replace("%t, %none : <[3,2],f32>, !torch.none", "%t, %c0 : <[3,2],f32>, !torch.int")
    np.testing.assert_array_equal(
        run(program("%a: <[2,3],f32>", dense, " <[2],f32>"), floats(2, 3)), -floats(2, 3)[0, :2]
    )


def test_a_result_that_is_not_computed_cannot_be_used(run):
    body = "%y, %r = torch.aten.log_sigmoid_forward %a : <[3],f32> -> <[3],f32>, <[3],f32>"
    with pytest.raises(Error, match="irnb does not compute its result %r, which is used"):
        run(program("%a: <[3],f32>", body, " <[3],f32>"), floats(3))


def test_a_size_may_depend_on_the_data(run):
    body = """%m = torch.aten.gt.Scalar %a, %c0 : <[4],f32>, !torch.int -> <[4],i1>
  %r = torch.aten.masked_select %a, %m : <[4],f32>, <[4],i1> -> <[?],f32>"""
    for x in np.array([[1, -2, 3, 4], [-1, -2, -3, -4], [-1, 5, -3, -4]], np.float32):
        np.testing.assert_array_equal(run(program("%a: <[4],f32>", body, " <[?],f32>"), x), x[x > 0])


def test_families_list_each_op_once():
    assert sorted(name for names in families().values() for name in names) == sorted(RULES)
    assert "torch.aten.topk" in families()["sorting"]


def test_runtime_assertion(run):
    body = (
        '%r = torch.aten.gt.int %n, %c2 : !torch.int, !torch.int -> !torch.bool\n  torch.runtime.assert %r, "too short"'
    )
    text = program("%n: !torch.int", body, "!torch.bool")
    assert run(text, 3)
    with pytest.raises(Error, match=r"torch\.runtime\.assert: too short"):
        run(text, 2)


def test_a_large_contraction_works_in_parts(monkeypatch):
    monkeypatch.setattr(numpy_backend, "_MOST_ELEMENTS", 8)
    body = "%r = torch.aten.matmul %a, %b : <[3,5,4],f32>, <[4,7],f32> -> <[3,5,7],f32>"
    result = interpret(
        parsed(program("%a: <[3,5,4],f32>, %b: <[4,7],f32>", body, " <[3,5,7],f32>")), floats(3, 5, 4), floats(4, 7)
    )
    np.testing.assert_allclose(result, floats(3, 5, 4) @ floats(4, 7), atol=1e-6)


def test_has_rule():
    body = """%r = torch.aten.relu_ %a : <[3],f32> -> <[3],f32>
  %1 = torch.operator "torch.aten.multinomial"(%a, %c0, %none) : (<[3],f32>, !torch.int, !torch.none) -> <[3],f32>
  %2 = torch_c.to_i64 %c1"""
    ops = parsed(program("%a: <[3],f32>", body, " <[3],f32>")).walk()
    assert [op.result.name for op in ops if is_torch(op) and not has_rule(op)] == ["1"]
