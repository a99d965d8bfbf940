"""The scalar ops whose meaning NumPy cannot vouch for, against what IREE computes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.passes.loops.pointwise import both_ways, function

pytestmark = pytest.mark.iree


def iree_results(text, arrays, count, folder):
    tools = Path(sys.executable).parent
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    command = [tools / "iree-compile", "-", *target, "--iree-llvmcpu-target-cpu=host", "-o", folder / "main.vmfb"]
    subprocess.run(command, input=text, text=True, check=True)
    for i, array in enumerate(arrays):
        np.save(folder / f"in{i}.npy", array)
    files = [*(f"--input=@in{i}.npy" for i in range(len(arrays))), *(f"--output=@out{i}.npy" for i in range(count))]
    subprocess.run([tools / "iree-run-module", "--module=main.vmfb", "--function=main", *files], cwd=folder, check=True)
    return [np.load(folder / f"out{i}.npy") for i in range(count)]


def compare(cases, folder, tolerance=0, **operands):
    """Of a case with two results, the second counts."""
    arrays = [array for _, array in operands.values()]
    text = function(cases, {name: type for name, (type, _) in operands.items()}, len(arrays[0]))
    ends = np.cumsum([1 if isinstance(types, str) else len(types) for types in cases.values()])
    results = iree_results(text, arrays, ends[-1], folder)
    theirs = {case: results[end - 1] for case, end in zip(cases, ends, strict=True)}
    for label, case, result in both_ways(cases, **operands):
        np.testing.assert_allclose(
            result[1] if isinstance(result, list) else result, theirs[case], tolerance, err_msg=label
        )


def test_extended_and_scaling_arithmetic(tmp_path):
    random = np.random.default_rng(0)
    a, b = random.integers(-(2**31), 2**31, (2, 64), np.int32)
    h, s = random.standard_normal(64).astype(np.float16), random.uniform(0.01, 100, 64).astype(np.float32)
    cases = {
        "arith.mulsi_extended %a, %b : i32": ("i32", "i32"),
        "arith.mului_extended %a, %b : i32": ("i32", "i32"),
        "arith.addui_extended %a, %b : i32, i1": ("i32", "i1"),
        "arith.scaling_extf %h, %s : f16, f32 to f32": "f32",
    }
    compare(cases, tmp_path, a=("i32", a), b=("i32", b), h=("f16", h), s=("f32", s))


def test_complex_functions(tmp_path):
    t = "complex<f32>"
    a, b = np.random.default_rng(0).standard_normal((2, 128), np.float32).view(np.complex64)
    cases = {f"complex.{name} %a : {t}": t for name in ("exp", "expm1", "log1p", "rsqrt", "sign", "sqrt", "tanh")}
    cases |= {f"complex.{name} %a, %b : {t}": t for name in ("atan2", "div", "pow")}
    compare(cases, tmp_path, 1e-4, a=(t, a), b=(t, b))
