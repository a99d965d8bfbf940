import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.errors import TypingError

from irnb.codegen.library import buffer, f32, kernel
from irnb.ir.target import host
from tests.codegen.library.harness import call, run, source

x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 CPUs")
ULP = "test_maths.py::test_polynomials_are_within_four_ulp_in_scalars_and_vectors_alike"
HASWELL = "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+sse4.2"


def test_control_flow_means_what_it_does_in_python():
    body = """
a, b, c, d = 0, 1, args[1], args[2]
for i in range(args[1], args[2], args[3]):
    a, b, c, d = b, (a + b) % 1000, d, c
    if i % 3 == 0 and not i < -4:
        continue
    a += i // 4 + max(i, 2, b) - min(-i, 1) + abs(i) // args[3] + i % args[3]
    if a > 5000 or i == 17:
        break
for j in range(3):
    while b > 10:
        b >>= 1
    c = c + 1 if b & 1 else c << 2
out = buffer(args, 0, index)
out[0] = a
out[1] = b
out[2] = c
out[3] = d
"""
    for bounds in ((0, 0, 1), (-9, 30, 1), (12, -20, -5), (3, 50, 4), (5, 1, 2)):
        actual, expected = np.zeros(4, np.int64), [0] * 4
        run(body, actual, *bounds)
        exec(body, {"args": [expected, *bounds], "buffer": lambda args, position, _: args[position], "index": None})
        assert actual.tolist() == expected


def test_a_name_may_be_carried_by_a_loop_and_reused():
    body = """
total = splat(f32(0.0), 4)
for i in range(3):
    v = load(buffer(args, 0, f32), i * 4, 4)
    total += v
for i in range(2):
    v = splat(truncf(f64(0.5), f32), 4)
    total = total * v
buffer(args, 0, f32)[0] = reduce("add", total)
"""
    x = np.arange(12, dtype=np.float32)
    run(body, x)
    assert x[0] == 66 / 4


def test_a_decorated_function_has_an_address():
    @kernel
    def double(args, first, last, scratch, fault):
        x = buffer(args, 0, f32)
        for i in range(first, last):
            x[i] = x[i] * f32(2.0)
        return 7

    x = np.ones(3, np.float32)
    assert call(double.address, x, tasks=2)[0] == 7
    assert x.tolist() == [2, 2, 1]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("v = f32(1.0) + f16(1.0)", "the operands disagree"),
        ("v = addi(f32(1.0), f32(1.0))", "expected an integer"),
        ("v = iota(4) + iota(8)", "cannot be broadcast"),
        ("v = iota(last)", "literal power of two"),
        ("buffer(args, 0, f32)[0] = f16(1.0)", "cannot be stored"),
        ("v = cmpi('olt', first, last)", "not a predicate"),
    ],
)
def test_a_type_error_names_its_cause_and_line(statement, message):
    with pytest.raises(TypingError, match=f"(?s){message}.*line 5"):
        run(statement)


def python_for(cpu, features, *arguments):
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, cwd=Path(__file__).parents[3]
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assembly_for(triple, cpu, features, body):
    script = f"""
import llvmlite.binding as llvm
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
llvm.get_process_triple = lambda: {triple!r}
from irnb.codegen.library import compiler, machine
exec({source(body)!r})
print(machine.assembly(machine.listing(compiler.lower([test]))))
"""
    return python_for(cpu, features, "-c", script)


@x86
def test_intel_gets_whole_512_bit_vectors():
    body = "store(buffer(args, 0, i32), 0, fptosi(tanh(load(buffer(args, 1, f32), 0, 16)), i32))"
    text = assembly_for(
        "x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f,+avx512bw,+avx512dq,+avx512vl,+fma", body
    )
    assert "zmm" in text
    assert "ymm" not in text
    assert "cvttss2si" not in text


@x86
@pytest.mark.parametrize(
    ("cpu", "features", "tests"),
    [
        (
            "haswell",
            HASWELL,
            [
                ULP,
                "test_memory.py::test_masked_lanes_read_zero_and_touch_nothing[f16-16]",
                "test_blocks.py::test_matmul_at_every_edge[f32]",
                "test_blocks.py::test_matmul_touches_nothing_past_its_operands[f32]",
                "../../passes/loops/test_masks.py::test_hidden_keys_change_nothing[added]",
                "../../passes/loops/test_contraction.py::test_products_are_exact[201-777-81-False-i8]",
                "../../passes/loops/test_nests.py::test_a_strided_window_over_padding_reads_nothing_past_the_end",
            ],
        ),
        (
            "generic",
            "",
            [
                ULP,
                "test_arith.py::test_narrow_floats_widen_exactly_and_round_once[f16]",
                "test_blocks.py::test_transpose[f32]",
            ],
        ),
    ],
    ids=["haswell", "generic"],
)
def test_older_cpus(cpu, features, tests):
    if features and not host().has("avx2"):
        pytest.skip("needs AVX2")
    paths = [str(Path(__file__).parent / test) for test in tests]
    assert f"{len(tests)} passed" in python_for(cpu, features, "-m", "pytest", "-q", "-p", "no:cacheprovider", *paths)
