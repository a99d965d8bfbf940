import numpy as np
import pytest

import irnb
from irnb.passes.loops import chains
from tests.passes.checking import generic
from tests.passes.test_weights import tensor_type

RNG = np.random.default_rng(0)
HEADS, QUERIES, KEYS, DEPTH = 2, 203, 331, 20
ADD = "%r = arith.addf %a, %b : f32"
CHOOSE = """%half = arith.constant 0.5 : f32
    %scaled = arith.mulf %a, %half : f32
    %is_number = arith.cmpf oge, %b, %half : f32
    %low = arith.constant 0xFF800000 : f32
    %r = arith.select %is_number, %scaled, %low : f32"""
SOFTMAX = "%p = linalg.softmax dimension(2) ins(%t : {S}) outs(%none : {S}) -> {S}"
ROW, COLUMN = np.ogrid[:QUERIES, :KEYS]
SEEN = {
    "causal": COLUMN <= ROW,
    "window": abs(COLUMN - ROW) < 9,
    "padding": np.broadcast_to(COLUMN < 128, (QUERIES, KEYS)),
    "one late key": (COLUMN <= ROW) | ((ROW == 50) & (COLUMN == KEYS - 1)),
    "empty rows": COLUMN < ROW - 100,
}


@pytest.fixture(autouse=True)
def small_scores_are_chained(monkeypatch):
    monkeypatch.setattr(chains, "NEAR_CACHE_BYTES", 1000)


def attention(masking=ADD, weighting=SOFTMAX):
    shapes = (
        (HEADS, QUERIES, DEPTH),
        (HEADS, DEPTH, KEYS),
        (HEADS, KEYS, DEPTH),
        (QUERIES, KEYS),
        (HEADS, QUERIES, KEYS),
    )
    Q, K, V, M, S = map(tensor_type, shapes)
    return irnb.parse(f"""func.func @main(%q: {Q}, %k: {K}, %v: {V}, %m: {M}) -> {Q} {{
      %none = arith.constant dense<0.0> : {S}
      %zeros = arith.constant dense<0.0> : {Q}
      %s = linalg.batch_matmul ins(%q, %k : {Q}, {K}) outs(%none : {S}) -> {S}
      {generic("%t", [f"%s: {S}", f"%m: {M}"], f"%none: {S}", "hij,ij->hij", masking)}
      {weighting.replace("{S}", S)}
      %y = linalg.batch_matmul ins(%p, %v : {S}, {V}) outs(%zeros : {Q}) -> {Q}
      return %y : {Q} }}""")


def arguments(seen):
    shapes = (HEADS, QUERIES, DEPTH), (HEADS, DEPTH, KEYS), (HEADS, KEYS, DEPTH)
    return [
        *(RNG.standard_normal(shape, np.float32) for shape in shapes),
        np.where(seen, 1, -np.inf).astype(np.float32),
    ]


def skips(module):
    assert len(irnb.graph(module).dispatches) == 1
    return "absf(" in irnb.lower(module)[-1].text


def reference(q, k, v, mask, masking=ADD):
    with np.errstate(all="ignore"):
        scores = q @ k + mask if masking == ADD else np.where(mask > 0, q @ k / 2, -np.inf)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return np.einsum("hij,hjd->hid", weights / weights.sum(-1, keepdims=True), v)


@pytest.mark.parametrize("masking", [ADD, CHOOSE], ids=["added", "chosen"])
def test_hidden_keys_change_nothing(masking):
    module = attention(masking)
    assert skips(module)
    program = irnb.compile(module)
    for seen in SEEN.values():
        given = arguments(seen)
        np.testing.assert_allclose(program(*given), reference(*given, masking), atol=2e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
@pytest.mark.parametrize(
    ("operand", "place"), [(0, (1, 3, 0)), (1, (1, 0, KEYS - 1)), (1, (1, 0, 128)), (2, (0, 300, 19))]
)
def test_what_lies_behind_the_mask_still_spreads(value, operand, place):
    given = arguments(SEEN["causal"])
    given[operand][place] = value
    np.testing.assert_allclose(irnb.compile(attention())(*given), reference(*given), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("term", "weight"),
    [
        pytest.param("%e = math.tanh %a : f32", "%r = arith.divf %e, %b : f32", id="weights are not 0"),
        pytest.param(
            "%e = math.tanh %a : f32", "%x = math.exp %a : f32 %r = arith.divf %x, %b : f32", id="terms are not 0"
        ),
    ],
)
def test_masked_keys_that_count_are_kept(term, weight):
    S, R = tensor_type((HEADS, QUERIES, KEYS)), tensor_type((HEADS, QUERIES))
    total = generic("%n", [f"%t: {S}"], f"%start: {R}", "hij->hi", f"{term} %r = arith.addf %e, %out : f32")
    weights = generic("%p", [f"%t: {S}", f"%n: {R}"], f"%none: {S}", "hij,hi->hij", f"{term} {weight}")
    module = attention(weighting=f"%start = arith.constant dense<1000.0> : {R} {total} {weights}")
    assert not skips(module)
    given = arguments(SEEN["causal"])
    given[0] /= 4
    np.testing.assert_allclose(irnb.compile(module)(*given), irnb.interpret(module, *given), atol=2e-5, rtol=1e-4)


def test_the_loops_mean_the_same():
    given = arguments(SEEN["causal"])
    loops = irnb.parse(irnb.lower(attention())[-2].text)
    np.testing.assert_allclose(irnb.interpret(loops, *given), reference(*given), atol=2e-5)
