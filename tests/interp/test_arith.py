import numpy as np
import pytest

from irnb.ir import Error
from tests.interp.running import assert_same, run

nan, inf = np.nan, np.inf
T, F = True, False

# The op, its operands' and result's types, the operands, the result.
CASES = [
    ("arith.addf", "f16", "f16", [[60000, 2048, -0.0], [60000, 1, -0.0]], [inf, 2048, -0.0]),
    ("arith.mulf", "bf16", "bf16", [[3, 0], [87, -1]], [260, -0.0]),
    ("arith.divf", "f32", "f32", [[1, -1, 0], [0, 0, 0]], [inf, -inf, nan]),
    ("arith.remf", "f32", "f32", [[-7, 7], [4, -4]], [-3, 3]),
    ("arith.negf", "f32", "f32", [[0.0, -0.0]], [-0.0, 0.0]),
    ("arith.maximumf", "f32", "f32", [[0.0, -0.0, nan, 1], [-0.0, 0.0, 1, nan]], [0.0, 0.0, nan, nan]),
    ("arith.minimumf", "f16", "f16", [[0.0, -0.0, nan, -2], [-0.0, 0.0, 1, -2]], [-0.0, -0.0, nan, -2]),
    ("arith.maxnumf", "f32", "f32", [[nan, 1], [2, nan]], [2, 1]),
    ("arith.addi", "i8", "i8", [[127, -128], [1, -1]], [-128, 127]),
    ("arith.addi", "i1", "i1", [[T, T, F], [T, F, F]], [F, T, F]),
    ("arith.muli", "i64", "i64", [[2**62], [6]], [-(2**63)]),
    ("arith.divsi", "i32", "i32", [[-7, 7, -7], [2, -2, -2]], [-3, -3, 3]),
    ("arith.floordivsi", "i32", "i32", [[-7, 7], [2, 2]], [-4, 3]),
    ("arith.ceildivsi", "i32", "i32", [[-7, 7], [2, 2]], [-3, 4]),
    ("arith.remsi", "i32", "i32", [[-7, 7], [2, -2]], [-1, 1]),
    ("arith.divui", "i8", "i8", [[-2, 5], [2, -1]], [127, 0]),
    ("arith.remui", "i8", "i8", [[-1], [10]], [5]),
    ("arith.ceildivui", "i8", "i8", [[-1], [2]], [-128]),
    ("arith.shrui", "i8", "i8", [[-128], [1]], [64]),
    ("arith.shrsi", "i8", "i8", [[-128], [1]], [-64]),
    ("arith.shli", "i8", "i8", [[65], [1]], [-126]),
    ("arith.maxui", "i32", "i32", [[-1], [1]], [-1]),
    ("arith.maxsi", "i1", "i1", [[T, T], [F, T]], [F, T]),
    ("arith.maxui", "i1", "i1", [[T, F], [F, F]], [T, F]),
    ("arith.cmpi ult,", "i32", "i1", [[-1, 1], [1, -1]], [F, T]),
    ("arith.cmpi slt,", "i1", "i1", [[T, F], [F, T]], [T, F]),
    ("arith.cmpf one,", "f32", "i1", [[nan, 1, 0.0], [1, 2, -0.0]], [F, T, F]),
    ("arith.cmpf ugt,", "f32", "i1", [[nan, 1], [1, 2]], [T, F]),
    ("arith.cmpf uno,", "bf16", "i1", [[nan, 1], [1, 2]], [T, F]),
    ("arith.extsi", "i1", "i32", [[T, F]], [-1, 0]),
    ("arith.extui", "i8", "i32", [[-1]], [255]),
    ("arith.trunci", "i32", "i1", [[2, 3]], [F, T]),
    ("arith.truncf", "f64", "f16", [[1e6, 1 + 2**-11 + 2**-40, -1e-30]], [inf, 1 + 2**-10, -0.0]),
    ("arith.sitofp", "i1", "f32", [[T]], [-1]),
    ("arith.uitofp", "i64", "f32", [[-1]], [2.0**64]),
    ("arith.fptosi", "f32", "i8", [[-1.9, 1e9, -inf, nan]], [-1, 127, -128, 0]),
    ("arith.fptoui", "f32", "i8", [[200.5]], [-56]),
    ("arith.bitcast", "f32", "i32", [[-0.0]], [-(2**31)]),
    ("arith.index_castui", "i32", "index", [[-1]], [2**32 - 1]),
    ("math.round", "f32", "f32", [[0.5, -2.5, -0.25]], [1, -3, -0.0]),
    ("math.roundeven", "f32", "f32", [[0.5, -2.5]], [0.0, -2]),
    ("math.rsqrt", "f32", "f32", [[0.0, -0.0, inf, -1]], [inf, -inf, 0.0, nan]),
    ("math.powf", "f32", "f32", [[-2, -0.0, -2], [3, 0.5, 0.5]], [-8, 0.0, nan]),
    ("math.erf", "f32", "f32", [[-0.0, inf]], [-0.0, 1]),
    ("math.fma", "f32", "f32", [[4097], [4097], [-16785408]], [1]),
    ("math.ctlz", "i32", "i32", [[0, 1, -1]], [32, 31, 0]),
    ("math.cttz", "i8", "i8", [[0, 8, -128]], [8, 3, 7]),
    ("math.ctpop", "i16", "i16", [[-1]], [16]),
    ("math.absi", "i8", "i8", [[-128, -3]], [-128, 3]),
    ("math.ipowi", "i32", "i32", [[-1, 2, 3], [-3, -1, 2]], [-1, 0, 9]),
]


@pytest.mark.parametrize("shaped", ["tensor<?x{}>", "{}"], ids=["tensor", "scalar"])
@pytest.mark.parametrize(("name", "source", "target", "operands", "expected"), CASES, ids=[case[0] for case in CASES])
def test_edge_cases(shaped, name, source, target, operands, expected):
    before, after = shaped.format(source), shaped.format(target)
    names = ["%a", "%b", "%c"][: len(operands)]
    types = f"{before} to {after}" if before != after and "cmp" not in name else before
    text = ", ".join(f"{name}: {before}" for name in names), after, f"%r = {name} {', '.join(names)} : {types}"
    if before == source:
        assert_same([run(*text, *point) for point in zip(*operands, strict=True)], expected)
    else:
        assert_same(run(*text, *operands), expected)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("affine.apply affine_map<(d0)[s0] -> (d0 floordiv 2 + s0 mod 3)>(%a)[%b]", -4 + 2),
        ("affine.min affine_map<(d0)[s0] -> (d0 ceildiv 2, s0, 0)>(%a)[%b]", -3),
        ("affine.max affine_map<(d0)[s0] -> (d0, s0, 0)>(%a)[%b]", 5),
    ],
)
def test_affine(body, expected):
    assert run("%a: index, %b: index", "index", f"%r = {body}", -7, 5) == expected


@pytest.mark.parametrize(
    ("b", "message"), [([1, 0], r"division by zero \(8 / 0\)"), ([1], r"disagree: \[2\] in %a, \[1\] in %b")]
)
def test_errors(b, message):
    type = "tensor<?xi32>"
    with pytest.raises(Error, match=message) as caught:
        run(f"%a: {type}, %b: {type}", type, f"%r = arith.divsi %a, %b : {type}", [7, 8], b)
    assert caught.value.line == 2
