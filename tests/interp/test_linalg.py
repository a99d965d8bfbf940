"""Structured ops and scatters, on tensors and memrefs, whole and cut into small boxes."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from irnb.interp import contraction, grid
from irnb.ir import Error
from tests.interp.running import assert_same, counting, run

ELEMENTS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "int32": "i32", "int8": "i8", "bool": "i1"}


@pytest.fixture(params=["tensor", "memref", "boxes"])
def apply(request, monkeypatch):
    """Runs an op whose text has `@` for its operands, and gives its outputs."""
    if request.param == "boxes":
        monkeypatch.setattr(grid, "BOX_ELEMENTS", 5)
        monkeypatch.setattr(contraction, "_PANEL_ELEMENTS", 20)
    kind = "memref" if request.param == "memref" else "tensor"

    def apply(text, inputs, outputs):
        arrays, count = [array.copy() for array in (*inputs, *outputs)], len(inputs)
        types = [f"{kind}<{'?x' * array.ndim}{ELEMENTS[array.dtype.name]}>" for array in arrays]
        names = [f"%x{i}" for i in range(len(arrays))]
        ins, outs = (f"({', '.join(names[s])} : {', '.join(types[s])})" for s in (slice(count), slice(count, None)))
        text = text.replace("@", f"ins{ins} outs{outs}")
        arguments, results = ", ".join(map("{}: {}".format, names, types)), ", ".join(types[count:])
        if kind == "memref":
            run(arguments, "", text, *arrays)
            return arrays[-1] if len(outputs) == 1 else arrays[count:]
        arrow = "" if "dimensions" in text or "permutation" in text else f"-> ({results})"
        found = run(arguments, results, f"%r:{len(outputs)} = {text} {arrow}", *arrays)
        for before, after in zip(outputs, arrays[count:], strict=True):
            assert_same(after, before)
        return found

    return apply


def generic(loops, maps, arguments, body):
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({map})>" for map in maps.split("|"))
    kinds = ", ".join('"reduction"' if loop in "kl" else '"parallel"' for loop in loops)
    return f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} @ {{ ^bb0({arguments}): {body} }}"


def folding(name, type="f32"):
    return f"%a: {type}, %o: {type}", f"%y = arith.{name} %o, %a : {type} linalg.yield %y : {type}"


COPY = "%a: f32, %o: f32", "linalg.yield %a : f32"
PRODUCT = (
    "%a: f32, %b: f32, %o: f32",
    "%p = arith.mulf %a, %b : f32 %y = arith.addf %p, %o : f32 linalg.yield %y : f32",
)
A, B, C, IMAGE, KERNEL = counting(3, 7), counting(7, 4), counting(3, 4), counting(2, 3, 7, 6), counting(4, 3, 2, 3)
WINDOWS = sliding_window_view(IMAGE, (3, 3), (2, 3))[:, :, ::2, :, ::2]
STEPS = "{strides = dense<[2, 1]> : vector<2xi64>, dilations = dense<[2, 1]> : vector<2xi64>}"
ZEROS = np.zeros((3, 7), np.float32)

CASES = {
    "matmul": ("linalg.matmul @", [A, B], C, A @ B + C),
    "f16 factors": ("linalg.matmul @", [A.astype("f2"), B.astype("f2")], C, A @ B + C),
    "f16 matmul": ("linalg.matmul @", [A.astype("f2"), B.astype("f2")], C.astype("f2"), A @ B + C),
    "i8 matmul": ("linalg.matmul @", [A.astype("i1"), B.astype("i1")], C.astype("i1"), (A @ B + C).astype(int).astype("i1")),
    "i1 matmul": ("linalg.matmul @", [A > 9, B > 9], C > 10, (A > 9) @ (B > 9) | (C > 10)),
    "no terms": ("linalg.matmul @", [A[:, :0], B[:0]], C, C),
    "dot": ("linalg.dot @", [A[0], A[1]], np.array(1, "f4"), A[0] @ A[1] + 1),
    "batches": ("linalg.batch_matmul @", [IMAGE[0], IMAGE[1].swapaxes(1, 2)], np.zeros((3, 7, 7), "f4"), IMAGE[0] @ IMAGE[1].swapaxes(1, 2)),
    "lopsided product": (generic("ijkl", "i, k|j, l|j, i", *PRODUCT), [A, B], ZEROS.T, np.outer(B.sum(1), A.sum(1))),
    "conv": (f"linalg.conv_2d_nchw_fchw {STEPS} @", [IMAGE, KERNEL], np.zeros((2, 4, 3, 4), "f4"), np.einsum("ncyxij,fcij->nfyx", WINDOWS, KERNEL)),
    "depthwise": (f"linalg.depthwise_conv_2d_nchw_chw {STEPS} @", [IMAGE, KERNEL[0]], np.zeros((2, 3, 3, 4), "f4"), np.einsum("ncyxij,cij->ncyx", WINDOWS, KERNEL[0])),
    "pooling": (f"linalg.pooling_nchw_max {STEPS} @", [IMAGE.astype(ml_dtypes.bfloat16), KERNEL[0, 0]], np.zeros((2, 3, 3, 4), "f4"), WINDOWS.max((4, 5))),
    "transpose": ("linalg.transpose @ permutation = [1, 2, 0]", [IMAGE[0]], np.zeros((7, 6, 3), "f4"), IMAGE[0].transpose(1, 2, 0)),
    "broadcast": ("linalg.broadcast @ dimensions = [0]", [A[0]], ZEROS, ZEROS + A[0]),
    "reduce": ("linalg.reduce { arith.addf } @ dimensions = [0, 2]", [IMAGE], C @ counting(4, 6), IMAGE.sum((0, 2)) + C @ counting(4, 6)),
    "ordered reduction": (generic("ik", "i, k|i", "%a: f32, %o: f32", "%y = arith.subf %a, %o : f32 linalg.yield %y : f32"), [A], C[:, 0], A @ [1, -1, 1, -1, 1, -1, 1] - C[:, 0]),
    "f16 sums overflow": (generic("k", "k|", *folding("addf", "f16")), [np.full(3, 30000, "f2")], np.array(-30000, "f2"), np.inf),
    "unsigned maximum": (generic("k", "k|", *folding("maxui", "i8")), [np.int8([1, -2, 3])], np.array(0, "i1"), -2),
    "sum of negative zeros": (generic("k", "k|", *folding("addf")), [-ZEROS[0]], np.array(-0.0, "f4"), -0.0),
    "reversal": (generic("ij", "2 - i, j|i, j", *COPY), [A], ZEROS, A[::-1]),
    "modulo": (generic("ij", "i, (j + 2) mod 7|i, j", *COPY), [A], ZEROS, np.roll(A, -2, 1)),
    "diagonal": (generic("i", "i|i, i", *COPY), [A[0, :3]], ZEROS[:, :3], np.diag(A[0, :3])),
    "overlapping outputs": (generic("ij", "i|j|i + j", *PRODUCT), [A[0], C[0]], np.zeros(10, "f4"), np.convolve(A[0], C[0])),
}  # fmt: skip


@pytest.mark.parametrize(("text", "inputs", "output", "expected"), CASES.values(), ids=CASES)
def test_structured(apply, text, inputs, output, expected):
    assert_same(apply(text, inputs, [output]), expected)


def test_argmax_takes_the_first(apply):
    body = """%k = linalg.index 1 : index  %w = arith.index_cast %k : index to i32  %more = arith.cmpf ogt, %a, %best : f32
      %m = arith.maximumf %a, %best : f32  %p = arith.select %more, %w, %at : i32  linalg.yield %m, %p : f32, i32"""
    x = counting(4, 30)
    text = generic("ik", "i, k|i|i", "%a: f32, %best: f32, %at: i32", body)
    best, at = apply(text, [x], [np.zeros(4, "f4"), np.zeros(4, "i4")])
    assert_same(best, x.max(1))
    assert_same(at, x.argmax(1))


def test_a_reduction_beside_an_elementwise_output(apply):
    body = "%s = arith.mulf %a, %a : f32  %t = arith.addf %o, %s : f32  linalg.yield %s, %t : f32, f32"
    squares, sums = apply(generic("ik", "i, k|i, k|i", "%a: f32, %e: f32, %o: f32", body), [A], [ZEROS, ZEROS[:, 0]])
    assert_same(squares, A * A)
    assert_same(sums, (A * A).sum(1))


@pytest.mark.parametrize(
    ("text", "count"),
    [(generic("ik", "k, i|i", *folding("addf")), 1), (generic("ik", "k, i|k, i|i", *PRODUCT), 2)],
    ids=["sum", "product"],
)
def test_long_sums_stay_accurate(text, count):
    terms, matrix, vector = np.full((4_000_000, 2), 0.1, np.float32), "tensor<?x2xf32>", "tensor<2xf32>"
    text = text.replace("@", f"ins({', '.join(['%x'] * count)} : {', '.join([matrix] * count)}) outs(%z : {vector})")
    result = run(f"%x: {matrix}, %z: {vector}", vector, f"%r = {text} -> {vector}", terms, [0, 0])
    np.testing.assert_allclose(result, float(terms[0, 0]) ** count * len(terms), 1e-6)


def test_a_branch_guards_its_ops(apply):
    body = """%zero = arith.constant 0 : i32  %ok = arith.cmpi ne, %b, %zero : i32
      %y = scf.if %ok -> i32 { %q = arith.divsi %a, %b : i32  scf.yield %q : i32 } else { scf.yield %o : i32 }
      linalg.yield %y : i32"""
    a, b = np.int32([8, 9, 10]), np.int32([2, 0, 5])
    assert_same(apply(generic("i", "i|i|i", "%a: i32, %b: i32, %o: i32", body), [a, b], [-a]), [4, -9, 2])


def test_a_body_with_tensors_in_it_runs_point_by_point(apply):
    body = """%t = tensor.from_elements %a, %o : tensor<2xf32>  %i = linalg.index 0 : index  %j = arith.remui %i, %c2 : index
      %y = tensor.extract %t[%j] : tensor<2xf32>  linalg.yield %y : f32"""
    assert_same(apply(generic("i", "i|i", COPY[0], body), [A[0]], [A[1]]), np.where(np.arange(7) % 2, A[1], A[0]))


@pytest.mark.parametrize(
    ("text", "inputs", "output", "message"),
    [
        ("linalg.matmul @", [A, B[:5]], C, "disagree on k: 7 in %x0, 5 in %x1"),
        (generic("ij", "i, j + 1|i, j", *COPY), [A], ZEROS, "index 7 is out of bounds for dim 1 of %x0"),
        (generic("ij", "i, j floordiv 2 - 1|i, j", *COPY), [A], ZEROS, "index -1 is out of bounds"),
    ],
)
def test_error(apply, text, inputs, output, message):
    with pytest.raises(Error, match=message):
        apply(text, inputs, [output])


def scatter(dims, body):
    return (
        f"iree_linalg_ext.scatter dimension_map = [{dims}] unique_indices(false) @ {{ ^bb0(%u: f32, %o: f32): {body} }}"
    )


COMBINERS = [
    ("iree_linalg_ext.yield %u : f32", lambda update, old: update),
    ("%y = arith.addf %u, %o : f32  iree_linalg_ext.yield %y : f32", np.add),
    ("%y = arith.subf %u, %o : f32  iree_linalg_ext.yield %y : f32", np.subtract),
]


@pytest.mark.parametrize(("body", "combine"), COMBINERS, ids=["replace", "add", "subtract"])
def test_scatter_combines_duplicates_in_order(apply, body, combine):
    rows, expected = np.int32([2, 0, 2, 2, 1, 0, 2]), C.copy()
    for row, update in zip(rows, B, strict=True):
        expected[row] = combine(update, expected[row])
    assert_same(apply(scatter("0", body), [B, rows], [C]), expected)


@pytest.mark.parametrize("row", [3, -1])
def test_scatter_checks_its_indices(apply, row):
    with pytest.raises(Error, match=f"index {row} is out of bounds for dim 0"):
        apply(scatter("0", COMBINERS[0][0]), [B[:2], np.int32([0, row])], [C])


def test_scatter_follows_its_dimension_map():
    types = "tensor<2xf32>", "tensor<2x2xi32>", "tensor<2x3xf32>"
    text = scatter("1, 0", COMBINERS[0][0]).replace("@", "ins(%a, %b : {}, {}) outs(%d : {})".format(*types))
    arguments = "%a: {}, %b: {}, %d: {}".format(*types)
    result = run(arguments, types[2], f"%r = {text} -> {types[2]}", [5, 6], [[2, 0], [0, 1]], [[0] * 3] * 2)
    assert_same(result, [[0, 0, 5], [6, 0, 0]])
