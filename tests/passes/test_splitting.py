import numpy as np
import pytest

import irnb
from tests.passes.checking import check_pass, generic

PASS = "iree-dispatch-creation-split-reduction-ops"
SUM = "%r = arith.addi %a, %out : i64"
WEIGHTED = """%i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i64
    %term = arith.muli %a, %n : i64
    %r = arith.addi %term, %out : i64"""


def program(shape, result, maps, body=SUM, checks=""):
    source, target = f"tensor<{shape}xi64>", f"tensor<{result}i64>"
    op = generic("%y", [f"%x: {source}"], f"%z: {target}", maps, body)
    return f"func.func @main(%x: {source}, %z: {target}) -> {target} {{\n{op}\nreturn %y : {target}\n}}\n{checks}"


def terms(*shape):
    return np.random.default_rng(0).integers(-99, 99, shape)


def test_a_prime_length_leaves_a_rest():
    checks = """// CHECK: tensor<32x9375xi64>) outs({{.*}} : tensor<32xi64>)
    // CHECK: tensor<32xi64>) outs(%z
    // CHECK: tensor<7xi64>) outs("""
    check_pass(PASS, program(300007, "", "i->", WEIGHTED, checks), [terms(300007), np.array(5)])


@pytest.mark.parametrize(
    ("shape", "result", "maps", "sizes"),
    [
        ("?", "", "i->", [(0,), (5,), (65536,), (100_003,)]),
        ("?x3", "", "ij->", [(0, 3), (50_001, 3)]),
        ("?x?", "", "ij->", [(0, 4), (4, 0), (70, 1001)]),
        ("?x20", "20x", "ij->j", [(1, 20), (5003, 20)]),
        ("20011x20", "20x", "ij->j", [(20011, 20)]),
    ],
)
def test_threads_get_parts_of_any_size(shape, result, maps, sizes):
    module = irnb.parse(program(shape, result, maps, WEIGHTED))
    assert len(irnb.graph(module).dispatches) > 1
    compiled = irnb.compile(module)
    for x in (terms(*each) for each in sizes):
        expected = (x.T * np.arange(len(x))).T.sum(0 if result else None)
        np.testing.assert_array_equal(compiled(x, np.full_like(expected, 7)), expected + 7)


@pytest.mark.parametrize(
    ("shape", "result", "maps"), [("1000", "", "i->"), ("?x?", "?x", "ij->i"), ("8x?", "8x", "ij->i")]
)
def test_short_reductions_and_those_with_results_to_share_stay_whole(shape, result, maps):
    assert not irnb.lower(irnb.parse(program(shape, result, maps)), PASS)[-1].changed
