import numpy as np
import pytest

from tests.codegen.library.harness import check, run


def spread(reduced):
    return np.repeat(reduced, 16)


def test_integer_reductions():
    x = np.random.default_rng(0).integers(-128, 128, (8, 16), np.int8) | 1
    ufuncs = {
        "add": np.add,
        "mul": np.multiply,
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
        "maxsi": np.maximum,
        "minsi": np.minimum,
    }
    cases = {f"reduce('{kind}', x)": spread(ufunc.reduce(x, 1, np.int8)) for kind, ufunc in ufuncs.items()}
    cases["reduce('maxui', x)"] = spread(x.view(np.uint8).max(1).view(np.int8))
    cases["reduce('minui', x)"] = spread(x.view(np.uint8).min(1).view(np.int8))
    cases["reduce('or', x > i8(110))"] = spread((x > 110).any(1))
    check(cases, x=x.ravel())


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_float_reductions(dtype):
    x = np.random.default_rng(0).choice([-2, -1, 0.5, 1], (8, 16)).astype(dtype)
    x[3, 5] = np.nan
    ufuncs = {
        "add": np.add,
        "mul": np.multiply,
        "maximumf": np.maximum,
        "minimumf": np.minimum,
        "maxnumf": np.fmax,
        "minnumf": np.fmin,
    }
    check({f"reduce('{kind}', x)": spread(ufunc.reduce(x, 1)) for kind, ufunc in ufuncs.items()}, x=x.ravel())


def test_first_lanes_takes_any_count():
    for count in (-(2**63), -1, 0, 3, 16, 17, 2**32, 2**63 - 1):
        mask = np.zeros(16, bool)
        run("store(buffer(args, 0, i1), 0, first_lanes(args[1], 16))", mask, count)
        assert mask.tolist() == [lane < count for lane in range(16)]


def test_violated_records_the_first_failing_lane():
    body = """
x = load(buffer(args, 0, f16), 0, 8)
if violated(x < f16(3.0), fault, x, i8(-4)):
    return 1
if violated(args[1] < 10, fault, args[1]):
    return 2
if violated(args[1] != 5, fault):
    return 3
"""
    status, fault = run(body, np.float16([0, 1, 2, 7, 0, 9, 0, 0]), 0)
    assert (status, fault.view(np.float64)[0], fault[1]) == (1, 7.0, -4)
    for value, expected in ((12, (2, [12, 0])), (5, (3, [0, 0])), (0, (0, [0, 0]))):
        status, fault = run(body, np.zeros(8, np.float16), value)
        assert (status, fault.tolist()) == expected
