import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tests.codegen.library.harness import FLOATS, INTEGERS, check, evaluate, pairs, random_bits, special_floats

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
NARROW = ["f8E4M3FN", "f8E5M2", "bf16", "f16"]


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype)


def special_integers(dtype):
    info = np.iinfo(dtype)
    return np.array([0, 1, -1, 2, -2, 3, 7, -7, info.bits - 1, info.bits, info.max, info.min, info.min + 1], dtype)


@pytest.mark.parametrize(("name", "lanes"), [*((name, 8) for name in FLOATS), ("f16", 1), ("f64", 1)])
def test_float_ops_round_to_their_type(name, lanes):
    dtype = FLOATS[name]
    a, b = (
        np.concatenate([each, random_bits(dtype, 4000, seed)]) for seed, each in enumerate(pairs(special_floats(dtype)))
    )
    x, y = a.astype(np.float64), b.astype(np.float64)
    zeros, unordered = (x == 0) & (y == 0), np.isnan(x) | np.isnan(y)
    larger, smaller = np.where(zeros, x + y, np.maximum(x, y)), np.where(zeros, -(-x - y), np.minimum(x, y))
    exact = {
        "a + b": x + y, "a - b": x - y, "a * b": x * y, "a / b": x / y, "remf(a, b)": np.fmod(x, y), "-a": -x,
        "maximumf(a, b)": larger, "minimumf(a, b)": smaller,
        "maxnumf(a, b)": np.where(np.isnan(x), y, np.where(np.isnan(y), x, larger)),
        "minnumf(a, b)": np.where(np.isnan(x), y, np.where(np.isnan(y), x, smaller)),
        "select(a < b, a, b)": np.where(x < y, x, y), "a * b + a": (x * y).astype(dtype).astype(np.float64) + x,
        "absf(a)": abs(x), "copysign(a, b)": np.copysign(x, np.where(b.view(f"i{b.itemsize}") < 0, -1, 1)),
        "ceil(a)": np.ceil(x), "floor(a)": np.floor(x), "trunc(a)": np.trunc(x), "roundeven(a)": np.rint(x),
        "round(a)": np.where(abs(x - np.trunc(x)) == 0.5, x + np.copysign(0.5, x), np.rint(x)), "sqrt(a)": np.sqrt(x),
    }  # fmt: skip
    cases = {code: value.astype(dtype) for code, value in exact.items()}
    for relation, holds in RELATIONS.items():
        cases[f"cmpf('o{relation}', a, b)"] = holds(x, y) & ~unordered
        cases[f"cmpf('u{relation}', a, b)"] = holds(x, y) | unordered
    cases |= {"cmpf('uno', a, b)": unordered, "cmpf('ord', a, b)": ~unordered, "a != b": x != y, "a == b": x == y}
    cases |= {"cmpf('true', a, b)": np.ones_like(zeros), "cmpf('false', a, b)": np.zeros_like(zeros)}
    cases |= {"isnan(a)": np.isnan(x), "isinf(a)": np.isinf(x), "isfinite(a)": np.isfinite(x)}
    check(cases, lanes, a=a, b=b)


@pytest.mark.parametrize(("name", "lanes"), [*((name, 4) for name in INTEGERS), ("i32", 1)])
def test_integer_ops_wrap_and_never_trap(name, lanes):
    dtype = INTEGERS[name]
    bits = np.iinfo(dtype).bits
    a, b = (
        np.concatenate([each, random_bits(dtype, 200, seed)])
        for seed, each in enumerate(pairs(special_integers(dtype)))
    )
    x, y = a.astype(object), b.astype(object)
    u, v = x % 2**bits, y % 2**bits
    divisor, unsigned_divisor, shift = np.where(y == 0, 1, y), np.where(v == 0, 1, v), np.minimum(v, bits)
    quotient = abs(x) // abs(divisor) * np.sign(x) * np.sign(divisor)
    exact = {
        "a + b": x + y, "a - b": x - y, "a * b": x * y, "-a": -x, "a & b": x & y, "a | b": x | y, "a ^ b": x ^ y,
        "shli(a, b)": x << shift, "shrsi(a, b)": x >> shift, "shrui(a, b)": u >> shift,
        "maxsi(a, b)": np.maximum(x, y), "minsi(a, b)": np.minimum(x, y), "maxui(a, b)": np.maximum(u, v), "minui(a, b)": np.minimum(u, v),
        "absi(a)": abs(x), "ctpop(a)": [each.bit_count() for each in u], "ctlz(a)": [bits - each.bit_length() for each in u],
        "cttz(a)": [(each & -each).bit_length() - 1 if each else bits for each in u],
        f"a // {name}(4)": x // 4, f"a // {name}(7)": x // 7, f"a % {name}(7)": x % 7, f"a // {name}(-7)": x // -7,
        "ipowi(a, b)": [pow(p, abs(q), 2**bits) if q >= 0 or abs(p) == 1 else 0 for p, q in zip(x, y, strict=True)],
        f"ipowi(a, {name}(5))": x**5,
    }  # fmt: skip
    divisions = {
        "divsi": quotient, "remsi": x - quotient * divisor, "divui": u // unsigned_divisor, "remui": u % unsigned_divisor,
        "floordivsi": x // divisor, "ceildivsi": -(-x // divisor), "ceildivui": -(-u // unsigned_divisor),
    }  # fmt: skip
    exact |= {f"select(b == {name}(0), b, {op}(a, b))": np.where(y == 0, 0, value) for op, value in divisions.items()}
    cases = {
        code: np.array([each % 2**bits for each in value], np.uint64).astype(dtype) for code, value in exact.items()
    }
    for relation, holds in RELATIONS.items():
        for sign, operands in {"": (x, y)}.items() if relation in ("eq", "ne") else {"s": (x, y), "u": (u, v)}.items():
            cases[f"cmpi('{sign}{relation}', a, b)"] = holds(*operands)
    check(cases, lanes, a=a, b=b)


def test_division_by_zero_gives_a_value():
    ops = ["divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui"]
    a = special_integers(np.int32)
    results = evaluate({f"{op}(a, {zero})": "i32" for op in ops for zero in ("b", "i32(0)")}, 1, a=a, b=a * 0)
    for op in ops:
        np.testing.assert_array_equal(results[f"{op}(a, b)"], results[f"{op}(a, i32(0))"])


@pytest.mark.parametrize("lanes", [1, 16])
def test_booleans(lanes):
    a, b = pairs(np.array([False, True]))
    cases = {
        "a & b": a & b, "a | b": a | b, "addi(a, b)": a ^ b, "xori(a, i1(1))": ~a, "xori(a, True)": ~a, "maxui(a, b)": a | b,
        "cmpi('slt', a, b)": a & ~b, "divsi(a, True)": a, "extui(a, i32)": a.astype(np.int32), "extsi(a, i8)": -a.astype(np.int8),
        "uitofp(a, f16)": a.astype(np.float16), "sitofp(a, f32)": 0 - a.astype(np.float32), "trunci(extui(a, i8) + i8(2), i1)": a,
    }  # fmt: skip
    check(cases, lanes, a=a, b=b)


@pytest.mark.parametrize("name", NARROW)
def test_narrow_floats_widen_exactly_and_round_once(name):
    dtype = FLOATS[name]
    values = every_value(dtype)
    check({"extf(a, f32)": values.astype(np.float32), "extf(a, f64)": values.astype(np.float64)}, a=values)

    steps = np.unique(values[np.isfinite(values.astype(np.float32))].astype(np.float64))
    ties = (steps[:-1] + steps[1:]) / 2
    past = steps[-1] + (steps[-1] - steps[-2]) / 2
    single = np.concatenate([steps, ties, [past, -past], special_floats(np.float32)]).astype(np.float32)
    single = np.concatenate(
        [single, np.nextafter(single, np.inf), np.nextafter(single, -np.inf), random_bits(np.float32, 9999)]
    )
    check({f"truncf(a, {name})": single.astype(dtype)}, a=single)

    # A hair off a tie is still a tie in f32, so going through f32 would round half of these the wrong way.
    near = np.concatenate([np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf), [1e300, -np.inf, np.nan, 1e-300]])
    expected = np.concatenate([steps[:-1], steps[1:], near[-4:]])
    check({f"truncf(a, {name})": np.copysign(expected, near).astype(dtype)}, a=near)


def round_exactly(number, dtype):
    """An integer in a float type, without going through another."""
    unit = 2 ** max(abs(number).bit_length() - 1 - ml_dtypes.finfo(dtype).nmant, 0)
    return float(round(Fraction(number, unit)) * unit)


@pytest.mark.parametrize("name", INTEGERS)
def test_casts_from_integers(name):
    dtype = INTEGERS[name]
    bits = np.iinfo(dtype).bits
    near_ties = [sign * ((257 << shift) + step) for shift in range(bits - 9) for step in (-1, 0, 1) for sign in (1, -1)]
    a = np.concatenate([special_integers(dtype), np.array(near_ties, dtype), random_bits(dtype, 100)])
    unsigned = a.view(f"u{a.itemsize}")
    cases = {
        "index_cast(index_cast(a, index), i64)": a.astype(np.int64),
        "index_cast(index_castui(a, index), i64)": unsigned.astype(np.int64),
    }
    for target, to in FLOATS.items():
        for op, values in (("sitofp", a), ("uitofp", unsigned)):
            cases[f"{op}(a, {target})"] = np.array([round_exactly(each, to) for each in values.tolist()]).astype(to)
        if np.dtype(to).itemsize == a.itemsize:
            cases[f"bitcast(bitcast(a, {target}), {name})"] = a
    cases["trunci(a, i8)"] = a.astype(np.int8)
    check(cases, 8, a=a)


@pytest.mark.parametrize("name", ["f16", "f32", "f64"])
def test_casts_to_integers_saturate(name):
    edges = np.array(
        [
            sign * 2.0**power + step
            for power in (7, 8, 15, 16, 31, 32, 63, 64)
            for sign in (1, -1)
            for step in (-1, -0.5, 0)
        ]
    )
    edges = edges.astype(FLOATS[name])
    a = np.concatenate([special_floats(FLOATS[name]), edges, np.nextafter(edges, edges * 0)])
    cases = {}
    for target, dtype in INTEGERS.items():
        for op, kind in (("fptosi", "i"), ("fptoui", "u")):
            info = np.iinfo(f"{kind}{np.dtype(dtype).itemsize}")
            clipped = [0 if each != each else int(min(max(each, info.min), info.max)) for each in a.tolist()]
            cases[f"{op}(a, {target})"] = np.array(clipped, info.dtype).view(dtype)
    check(cases, a=a)


def test_constants():
    cases = {
        f"{name}({text})": np.array([float(text)]).astype(dtype)
        for name, dtype in FLOATS.items()
        for text in ("0.1", "-0.0", "3", "-inf", "nan")
    }
    cases |= {
        "i8(-3)": np.int8([-3]),
        "i8(255)": np.int8([-1]),
        f"i64({-(2**63)})": np.int64([-(2**63)]),
        f"i64({2**64 - 1})": np.int64([-1]),
    }
    check(cases, 2, a=np.zeros(1))


@pytest.mark.parametrize("lanes", [1, 16])
def test_a_converted_integer_beats_nan(lanes):
    n, x = np.int32([3, 0, -2]), np.full(3, np.nan, np.float32)
    orders = ("sitofp(n, f32), x", "x, sitofp(n, f32)")
    check({f"{op}({both})": np.float32(n) for op in ("maxnumf", "minnumf") for both in orders}, lanes, n=n, x=x)
