import math

import ml_dtypes
import numpy as np
import pytest

from irnb.codegen.library.polynomials import IN_F64
from tests.codegen.library.harness import FLOATS, assert_same, check, evaluate, pairs, random_bits, special_floats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
POLYNOMIALS = {
    "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1, "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p,
    "tanh": np.tanh, "erf": np.vectorize(math.erf), "sin": np.sin, "cos": np.cos,
}  # fmt: skip
OTHERS = {
    "cbrt": np.cbrt, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "sinh": np.sinh, "cosh": np.cosh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "erfc": np.vectorize(math.erfc), "rsqrt": lambda x: 1 / np.sqrt(x),
}  # fmt: skip


def ulps(actual, exact):
    """The error of each result. One that should be a zero, an infinity or NaN must be exactly that."""
    info = ml_dtypes.finfo(actual.dtype)
    special = (exact == 0) | ~np.isfinite(exact.astype(actual.dtype).astype(np.float64))
    assert_same(actual[special], exact[special].astype(actual.dtype))
    spacing = np.maximum(np.ldexp(1.0, np.frexp(exact)[1] - 1 - info.nmant), float(info.smallest_subnormal))
    return np.where(special, 0, abs(actual.astype(np.float64) - exact) / spacing)


def sweep(dtype, count):
    ranges = [np.linspace(-limit, limit, count) for limit in (1.5, 11, 152)]
    quarter_turns = np.arange(0, 1 << 20, (1 << 20) // count) * (np.pi / 2)
    return np.concatenate(
        [special_floats(dtype), random_bits(dtype, count), np.concatenate([*ranges, quarter_turns]).astype(dtype)]
    )


def test_polynomials_are_within_four_ulp_in_scalars_and_vectors_alike():
    x, references = sweep(np.float32, 50_000), POLYNOMIALS | OTHERS
    x = np.concatenate([x, *(1 + sign * np.arange(99, dtype=np.float32) * 2.0**-24 for sign in (-1, 2))])
    expressions = {f"{name}(x)": "f32" for name in references}
    vectors, scalars = evaluate(expressions, 16, x=x), evaluate(expressions, 1, x=x)
    for name, reference in references.items():
        assert ulps(vectors[f"{name}(x)"], reference(x.astype(np.float64))).max() <= 4, name
        assert_same(scalars[f"{name}(x)"], vectors[f"{name}(x)"], name)


def test_so_are_those_in_f64():
    near = np.random.default_rng(0).uniform(-1, 1, 20_000) * 2.0 ** np.linspace(-60, 0, 20_000)
    x = np.concatenate([sweep(np.float64, 20_000), np.linspace(-750, 750, 20_000), near, near + 1])
    results = evaluate({f"{name}(x)": "f64" for name in IN_F64}, 16, x=x)
    for name in IN_F64:
        exact = POLYNOMIALS[name](x.astype(np.longdouble)).astype(np.float64)
        assert ulps(results[f"{name}(x)"], exact).max() <= 3, name  # and half of one for rounding `exact`


@pytest.mark.parametrize("name", ["bf16", "f16", "f64"])
def test_every_function_in_the_other_types(name):
    x, references = sweep(FLOATS[name], 500), POLYNOMIALS | OTHERS
    results = evaluate({f"{function}(x)": name for function in references}, 4, x=x)
    for function, reference in references.items():
        assert ulps(results[f"{function}(x)"], reference(x.astype(np.float64))).max() <= (4 if x.itemsize > 2 else 1), (
            function
        )


@pytest.mark.parametrize(("name", "lanes"), [("f32", 1), ("f32", 16), ("f64", 2)])
def test_functions_of_two_floats(name, lanes):
    dtype, random = FLOATS[name], np.random.default_rng(0)
    special_x, special_y = pairs(special_floats(dtype))
    bases = np.concatenate([abs(random_bits(np.float32, 20_000)), random.uniform(0.6, 1.5, 20_000)]).astype(dtype)
    x = np.concatenate([special_x, bases, random.uniform(-9, 9, 2000)]).astype(dtype)
    y = np.concatenate(
        [special_y, random.uniform(-152, 130, len(bases)) / np.log2(bases), random.integers(-40, 40, 2000)]
    ).astype(dtype)
    results = evaluate({"powf(x, y)": name, "atan2(x, y)": name}, lanes, x=x, y=y)
    x, y = x.astype(np.float64), y.astype(np.float64)
    assert ulps(results["powf(x, y)"], np.power(x, y)).max() <= 4
    assert ulps(results["atan2(x, y)"], np.arctan2(x, y)).max() <= 4


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
def test_integer_powers(name):
    x = sweep(FLOATS[name], 500)
    n = np.random.default_rng(0).integers(-40, 40, len(x), np.int32)
    exponents = {"n": n, "i32(0)": 0, "i32(2)": 2, "i64(3)": 3, "i32(-2)": -2}
    results = evaluate({f"fpowi(x, {code})": name for code in exponents}, 8, x=x, n=n)
    for code, exponent in exponents.items():
        assert ulps(results[f"fpowi(x, {code})"], np.power(x.astype(np.float64), exponent)).max() <= 4, code


def test_results_that_people_expect_to_be_exact():
    n = np.arange(11, dtype=np.float32)
    cases = {
        "exp2(n)": 2**n,
        "log2(exp2(n))": n,
        "log10(powf(f32(10.0), n))": n,
        "powf(f32(3.0), n)": (3.0 ** n.astype(float)).astype(np.float32),
    }
    cases |= {f"{code} + n": 1 + n for code in ("exp(n - n)", "cos(n - n)", "tanh(n + f32(10.0))", "erf(n + f32(4.0))")}
    check(cases, n=n)


def test_fma_rounds_once():
    x = np.float32([1 + 2**-12])
    check({"fma(x, x, -(x * x))": np.float32([2**-24])}, x=x)


def test_a_remainder_is_exact():
    random = np.random.default_rng(0)
    y = (random.uniform(-2, 2, 32_000) * 2.0 ** random.integers(-140, 90, 32_000)).astype(np.float32)
    x = y * np.round(2.0 ** np.linspace(0, 28, y.size)).astype(np.float32)  # at or beside a multiple
    x, y = (
        np.concatenate(each)
        for each in zip((x, y), (np.nextafter(x, 0), y), pairs(special_floats(np.float32)), strict=True)
    )
    assert_same(evaluate({"remf(x, y)": "f32"}, 16, x=x, y=y)["remf(x, y)"], np.fmod(x, y))
