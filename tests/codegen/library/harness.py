"""Runs kernel-language expressions over NumPy arrays."""

import ctypes

import ml_dtypes
import numpy as np

from irnb.codegen.cache import load_kernel

FLOATS = {
    "f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E5M2": ml_dtypes.float8_e5m2, "bf16": ml_dtypes.bfloat16,
    "f16": np.float16, "f32": np.float32, "f64": np.float64,
}  # fmt: skip
INTEGERS = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
DTYPES = {**FLOATS, **INTEGERS, "i1": np.bool_, "index": np.int64}
NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items() if name != "index"}


def source(body):
    lines = "".join(f"    {line}\n" for line in body.strip("\n").splitlines())
    return f"from irnb.codegen.library import *\n\n@kernel\ndef test(args, first, last, scratch, fault):\n{lines}    return 0\n"


def call(address, *arguments, tasks=1):
    """Gives the kernel's result and its fault record."""
    words = np.array([each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments], np.int64)
    scratch, fault = np.zeros(1 << 13, np.int64), np.zeros(2, np.int64)
    function = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(address)
    return function(words.ctypes.data, 0, tasks, scratch.ctypes.data, fault.ctypes.data), fault


def run(body, *arguments, tasks=1):
    kernel = load_kernel(source(body))
    return call(kernel.address, *arguments, tasks=tasks)


def evaluate(expressions, lanes=16, **inputs):
    """`expressions` maps code over the inputs' names to its element type. Gives an array for each."""
    (size,) = {len(each) for each in inputs.values()}
    padded = -(-size // lanes) * lanes
    arrays = [np.resize(each, padded) for each in inputs.values()]
    outputs = [np.zeros(padded, DTYPES[element]) for element in expressions.values()]
    lines = [f"for i in range(0, last, {lanes}):"]
    for position, (name, each) in enumerate(inputs.items()):
        lines.append(f"    {name} = load(buffer(args, {position}, {NAMES[each.dtype]}), i, {lanes})")
    for position, (code, element) in enumerate(expressions.items(), len(inputs)):
        lines.append(f"    store(buffer(args, {position}, {element}), i, splat({code}, {lanes}))")
    run("\n".join(lines), *arrays, *outputs, tasks=padded)
    return {code: output[:size] for code, output in zip(expressions, outputs, strict=True)}


def assert_same(actual, expected, what=""):
    """Equal in value and in the sign of zero. Any NaN equals any other."""
    expected = np.asarray(expected)
    assert actual.dtype == expected.dtype, what
    if NAMES[actual.dtype] in FLOATS:
        with np.errstate(invalid="ignore"):
            actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), err_msg=what)
    np.testing.assert_array_equal(actual, expected, err_msg=what)


def check(cases, lanes=16, **inputs):
    """`cases` maps code to its exact result."""
    results = evaluate({code: NAMES[expected.dtype] for code, expected in cases.items()}, lanes, **inputs)
    for code, expected in cases.items():
        assert_same(results[code], expected, code)


def pairs(values):
    return tuple(each.ravel() for each in np.meshgrid(values, values))


def special_floats(dtype):
    info = ml_dtypes.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2, 2.5, 3, info.max, np.inf, np.nan]
    return np.array([sign * float(size) for size in sizes for sign in (1, -1)]).astype(dtype)


def random_bits(dtype, count, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize), dtype)
