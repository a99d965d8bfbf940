"""Where the interpreter does not go step by step, it gives the bits that going step by step gives."""

import math
from fractions import Fraction

import numpy as np
import pytest

from irnb.interp.skipping import eventful_steps
from tests.interp.running import assert_same, run

RANDOM = np.random.default_rng(0)
ROWS = {
    "random": RANDOM.standard_normal((2, 300)),
    "rising": np.arange(600).reshape(2, 300),
    "zeros": RANDOM.choice([0.0, -0.0, -1.0], (2, 300)),
    "nan": np.where(RANDOM.random((2, 300)) < 0.01, np.nan, RANDOM.standard_normal((2, 300))),
}
T, ROW, PLACES = "tensor<2x300xf32>", "tensor<2xf32>", "tensor<2xi32>"
# A division could fail, so a body that has one is never tried ahead, nor taken for a plain combiner.
STEPWISE = "%unused = arith.divsi %c1, %c1 : index"
START = f"%low = arith.constant dense<-9.0> : {ROW} %none = arith.constant dense<0> : {PLACES}"
COMPARATOR = "{^bb0(%a: f32, %b: f32): HERE %g = arith.cmpf ogt, %a, %b : f32 iree_linalg_ext.yield %g : i1}"
MAPS = ", ".join(f"affine_map<(i, j) -> ({results})>" for results in ("i, j", "i", "i"))


def combining(name):
    return f"{{^bb0(%a: f32, %b: f32): HERE %s = arith.{name} %a, %b : f32 iree_linalg_ext.yield %s : f32}}"


PROGRAMS = {
    "argmax": (
        f"{ROW}, {PLACES}",
        f"""%r:2 = linalg.generic {{indexing_maps = [{MAPS}], iterator_types = ["parallel", "reduction"]}}
          ins(%x : {T}) outs(%low, %none : {ROW}, {PLACES}) {{
        ^bb0(%a: f32, %best: f32, %place: i32):
          HERE
          %j = linalg.index 1 : index
          %k = arith.index_cast %j : index to i32
          %greater = arith.cmpf ogt, %a, %best : f32
          %top = arith.maximumf %a, %best : f32
          %where = arith.select %greater, %k, %place : i32
          linalg.yield %top, %where : f32, i32
        }} -> ({ROW}, {PLACES})""",
    ),
    "arg_compare": (
        f"{ROW}, {PLACES}",
        f"%r:2 = iree_linalg_ext.arg_compare dimension(1) ins(%x : {T}) outs(%low, %none : {ROW}, {PLACES})"
        f" {COMPARATOR} -> {ROW}, {PLACES}",
    ),
    "topk": (
        "tensor<2x3xf32>, tensor<2x3xi32>",
        f"""%k = arith.constant dense<-9.0> : tensor<2x3xf32> %p = arith.constant dense<0> : tensor<2x3xi32>
        %r:2 = iree_linalg_ext.topk dimension(1) ins(%x : {T}) outs(%k, %p : tensor<2x3xf32>, tensor<2x3xi32>)
          {COMPARATOR} -> tensor<2x3xf32>, tensor<2x3xi32>""",
    ),
}
for name in ("addf", "mulf", "maximumf", "minnumf"):
    for inclusive in ("true", "false"):
        PROGRAMS[f"scan {name} {inclusive}"] = (
            f"{T}, {ROW}",
            f"%r:2 = iree_linalg_ext.scan dimension(1) inclusive({inclusive}) ins(%x : {T})"
            f" outs(%x, %low : {T}, {ROW}) {combining(name)} -> {T}, {ROW}",
        )
    PROGRAMS[f"scatter {name}"] = (
        ROW,
        f"""%i = arith.constant dense<{RANDOM.integers(0, 2, (2, 300, 1)).tolist()}> : tensor<2x300x1xi32>
        %r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
          ins(%x, %i : {T}, tensor<2x300x1xi32>) outs(%low : {ROW}) {combining(name)} -> {ROW}""",
    )


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_equals_going_step_by_step(program, rows):
    results, body = PROGRAMS[program]
    fast, slow = (
        run(f"%x: {T}", results, f"{START}\n{body.replace('HERE', extra)}", ROWS[rows].astype(np.float32))
        for extra in ("", STEPWISE)
    )
    for a, b in zip(fast, slow, strict=True):
        assert_same(a, b)


@pytest.mark.parametrize(("events", "most_steps"), [({5, 6, 70_000}, 6), (range(100_000), 100_000)])
def test_looking_ahead_costs_little(events, most_steps):
    flags, looks = np.isin(np.arange(100_000), list(events)), []
    steps = list(eventful_steps(100_000, 1 << 16, lambda part: looks.append(part) or flags[part]))
    assert set(events) <= set(steps)
    assert len(steps) <= most_steps
    assert len(looks) < 40


def test_fma_of_f64_rounds_once():
    random = np.random.default_rng(1)
    x, y = random.standard_normal((2, 3000)) * 2.0 ** random.choice([0, 0, 0, 30, -460, -530, 480], (2, 3000))
    x[:500], y[:500] = 1 + random.integers(0, 8, (2, 500)) * 2.0**-27
    z = x * y * random.choice([-1, 0, 1, 2.0**-53, 2.0**53, -(2.0**-110), 0.3], 3000, True)
    x[-1], y[-1], z[-1] = 2.0**1000, 2.0**24, -(2.0**1023)
    expected = [float(Fraction(a) * Fraction(b) + Fraction(c)) for a, b, c in zip(x, y, z, strict=True)]
    type = "tensor<?xf64>"
    assert_same(
        run(f"%x: {type}, %y: {type}, %z: {type}", type, f"%r = math.fma %x, %y, %z : {type}", x, y, z), expected
    )


def test_erf_of_f32_is_rounded_from_pythons():
    random = np.random.default_rng(2)
    x = np.concatenate([random.uniform(-5, 5, 20_000), 2.0 ** np.arange(-149, 9), [-0.0, np.inf, -np.inf, np.nan]])
    x = x.astype(np.float32)
    result = run("%x: tensor<?xf32>", "tensor<?xf32>", "%r = math.erf %x : tensor<?xf32>", x)
    assert_same(result, np.array([math.erf(each) for each in x], np.float32))
