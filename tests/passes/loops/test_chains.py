from itertools import pairwise

import numpy as np
import pytest

import irnb
from irnb.passes.loops import chains
from tests.passes.checking import generic
from tests.passes.test_weights import tensor_type

RNG = np.random.default_rng(0)


def attention(heads, queries, keys, depth, is_returned=False):
    shapes = [(heads, queries, depth), (heads, depth, keys), (heads, keys, depth), (heads, queries, keys)]
    Q, K, V, S = map(tensor_type, shapes)
    extra, type = (", %p", f", {S}") if is_returned else ("", "")
    module = irnb.parse(f"""func.func @main(%q: {Q}, %k: {K}, %v: {V}) -> ({Q}{type}) {{
      %none = arith.constant dense<0.0> : {S}
      %zeros = arith.constant dense<0.0> : {Q}
      %s = linalg.batch_matmul ins(%q, %k : {Q}, {K}) outs(%none : {S}) -> {S}
      %p = linalg.softmax dimension(2) ins(%s : {S}) outs(%none : {S}) -> {S}
      %y = linalg.batch_matmul ins(%p, %v : {S}, {V}) outs(%zeros : {Q}) -> {Q}
      return %y{extra} : {Q}{type} }}""")
    return module, [RNG.normal(size=shape).astype(np.float32) for shape in shapes[:3]]


def reference(q, k, v):
    scores = q.astype(np.float64) @ k
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("sizes", [(3, 501, 403, 21), (1, 131, 5003, 16)])
def test_large_scores_are_never_stored(sizes):
    module, arguments = attention(*sizes)
    (dispatch,) = irnb.graph(module).dispatches
    assert not dispatch.not_fused
    np.testing.assert_allclose(irnb.compile(module)(*arguments), reference(*arguments), atol=2e-5)


@pytest.mark.parametrize(
    "case", [(2, 64, 64, 8), (3, 501, 403, 21, True), (1, 40, 16384, 80)], ids=["small", "returned", "few rows"]
)
def test_other_scores_are(case):
    assert len(irnb.graph(attention(*case)[0]).dispatches) == 3


def test_a_score_that_overflows_is_found():
    module, (q, k, v) = attention(3, 501, 403, 21)
    assert irnb.inspect(module, q, k, v).first_nonfinite is None
    q[2, 7], k[2, :, 9] = 1e30, -1e30  # softmax makes this infinity 0
    assert irnb.inspect(module, q, k, v).first_nonfinite.line == 4


def test_the_loops_mean_the_same(monkeypatch):
    monkeypatch.setattr(chains, "NEAR_CACHE_BYTES", 1000)
    module, arguments = attention(2, 53, 35, 9)
    loops = irnb.parse(irnb.lower(module)[-2].text)
    assert len(irnb.graph(module).dispatches) == 1
    np.testing.assert_allclose(irnb.interpret(loops, *arguments), reference(*arguments), atol=2e-5)


@pytest.mark.parametrize("sizes", [(250, 12, 4500, 20), (3000, 10, 200, 700), (70_000, 8, 8, 9)])
def test_two_layers_with_packed_weights(sizes):
    rows, *widths = sizes
    x, first, second = (RNG.integers(-2, 3, shape).astype(np.float32) for shape in pairwise(sizes))
    X, H, Y = (tensor_type((rows, width)) for width in widths)
    A, B = (tensor_type(each.shape) for each in (first, second))
    module = irnb.parse(f"""func.func @main(%x: {X}, %y: {Y}) -> {Y} {{
      %a = arith.constant dense<"0x{first.tobytes().hex()}"> : {A}
      %b = arith.constant dense<"0x{second.tobytes().hex()}"> : {B}
      %zeros = arith.constant dense<0.0> : {H}
      %h = linalg.matmul ins(%x, %a : {X}, {A}) outs(%zeros : {H}) -> {H}
      %r = arith.maximumf %h, %zeros : {H}
      %z = linalg.matmul ins(%r, %b : {H}, {B}) outs(%y : {Y}) -> {Y}
      return %z : {Y} }}""")
    assert len(irnb.graph(module).dispatches) == 1
    result = irnb.compile(module)(x, np.ones((rows, widths[-1]), np.float32))
    np.testing.assert_array_equal(result, np.maximum(x @ first, 0) @ second + 1)


def two_products(x, w, v, maps, hidden, result):
    """Runs them, as one dispatch. `hidden` and `result` are the shapes that they give."""
    X, W, V, H, Y = map(tensor_type, (x.shape, w.shape, v.shape, hidden, result))
    body = "%p = arith.mulf %a, %b : f32  %r = arith.addf %p, %out : f32"
    module = irnb.parse(f"""func.func @main(%x: {X}, %w: {W}, %v: {V}, %y: {Y}) -> {Y} {{
      %zeros = arith.constant dense<0.0> : {H}
      {generic("%h", [f"%x: {X}", f"%w: {W}"], f"%zeros: {H}", maps[0], body)}
      {generic("%z", [f"%h: {H}", f"%v: {V}"], f"%y: {Y}", maps[1], body)}
      return %z : {Y} }}""")
    assert len(irnb.graph(module).dispatches) == 1
    return irnb.compile(module)(x, w, v, np.zeros(result, np.float32))


@pytest.mark.parametrize("columns", [(116, 20), (2, 1160)])
def test_the_last_block_of_a_long_row_leaves_the_next_row_alone(columns):
    x, w, v = (RNG.integers(-2, 3, shape).astype(np.float32) for shape in [(250, 8), (8, *columns), (*columns, 16)])
    result = two_products(x, w, v, ["ik,kpq->ipq", "ipq,pqj->ij"], (250, *columns), (250, 16))
    np.testing.assert_array_equal(result, np.tensordot(np.tensordot(x, w, 1), v))


def test_the_result_may_order_its_rows_differently():
    x, w, v = (RNG.integers(-2, 3, shape).astype(np.float32) for shape in [(499, 7, 8), (8, 200), (200, 16)])
    result = two_products(x, w, v, ["ilk,kp->ilp", "ilp,pj->lij"], (499, 7, 200), (7, 499, 16))
    np.testing.assert_array_equal(result, (x @ w @ v).transpose(1, 0, 2))
