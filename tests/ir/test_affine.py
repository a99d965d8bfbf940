import itertools
import re

import pytest

from irnb.ir import AffineExpr, AffineMap, Source
from irnb.syntax.attribute_parser import AttributeParser
from tests.syntax.samples import RandomModule

d0, d1 = AffineExpr.dim(0), AffineExpr.dim(1)


def read(text):
    return AttributeParser(Source("map", text), {}).attribute()


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (d0 * 1 + 0, "d0"),
        (2 * d0 * 3 + 1 + 1, "d0 * 6 + 2"),
        (d0 - d1 * 2 - 1, "d0 - d1 * 2 - 1"),
        (d0 - (d1 + 1), "d0 - (d1 + 1)"),
        ((d0 + d1) // 2 % 1, "0"),
        ((-d0).ceildiv(2), "(-d0) ceildiv 2"),
    ],
)
def test_constants_fold(expr, text):
    assert str(expr) == text


@pytest.mark.parametrize("seed", range(50))
def test_a_map_computes_what_python_does(seed):
    text = re.sub("ceildiv", "mod", RandomModule(seed).expression(4))
    map = read(f"affine_map<(d0, d1)[s0] -> ({text})>")
    for i, j, n in itertools.product((-7, 0, 5), repeat=3):
        expected = eval(text.replace("floordiv", "//").replace("mod", "%"), {"d0": i, "d1": j, "s0": n})
        assert map.evaluate([i, j], [n]) == read(map.text).evaluate([i, j], [n]) == [expected]


def test_ceildiv_rounds_up():
    assert [d0.ceildiv(2).evaluate([i]) for i in (-3, 0, 3)] == [-1, 0, 2]


def test_linear_terms():
    assert (d0 * 2 + d1 - d0 + 3).linear() == ({0: 1, 1: 1}, 3)
    assert (d0 // 2).linear() is None


def test_permutations():
    rotation = AffineMap.projection(3, [1, 2, 0])
    assert rotation.is_permutation
    assert rotation.compose(rotation.inverse()).is_identity
    assert AffineMap.projection(3, [2, 0]).is_projection
    assert not AffineMap.of(2, [d0, d0]).is_projection
    assert AffineMap.of(2, [d1, 0]).positions == (1, None)
