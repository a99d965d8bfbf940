"""The programs that irnb was conceived for, as they were posted, at every stage of the pipeline."""

import importlib.util
import sys
import tracemalloc
from functools import cache

import numpy as np
import pytest

import irnb
from tests.conftest import SHARED
from tests.ir_text import iree_opt

pytestmark = pytest.mark.shared

PROGRAMS = {
    "histogram_torch": "histogram",
    "histogram_linalg": "histogram",
    "view_torch": "view",
    "llama_decode": "llama_decode",
    "conv_scatter_reproducer": "conv_scatter",
}


@cache
def reference():
    spec = importlib.util.spec_from_file_location("reference", SHARED / "programs" / "reference.py")
    sys.modules["reference"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def case_of(name, seed):
    return getattr(reference(), PROGRAMS[name])(seed)


def load(name):
    return irnb.load(SHARED / "programs" / f"{name}.mlir")


def check(case, function):
    inputs = [array.copy() for array in case.inputs]
    results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    for result, expected in zip(results, case.outputs, strict=True):
        np.testing.assert_allclose(result, expected, rtol=case.tolerance, atol=case.tolerance, strict=True)
        assert not any(np.may_share_memory(result, array) for array in inputs)
    for position, (array, original) in enumerate(zip(inputs, case.inputs, strict=True)):
        expected = case.mutated.get(position, original)
        differs = array.view(f"u{array.itemsize}") != expected.view(f"u{array.itemsize}")  # f16 arithmetic is slow
        tolerance = case.tolerance * (position in case.mutated)
        np.testing.assert_allclose(array[differs], expected[differs], rtol=tolerance, atol=tolerance)


def check_both_ways(case, module):
    check(case, lambda *inputs: irnb.interpret(module, *inputs, entry=case.entry, parameters=case.parameters))
    function = irnb.compile(module, case.parameters)[case.entry]
    check(case, function)
    check(case, function)  # the second call is replayed


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", PROGRAMS)
def test_results(name, seed):
    check_both_ways(case_of(name, seed), load(name))


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_step_parses_back_and_gives_the_same_results(name):
    case = case_of(name, 3)
    for step in irnb.lower(load(name))[:-1]:
        if step.changed:
            check_both_ways(case, irnb.parse(step.text, name=step.name))


@pytest.mark.iree
@pytest.mark.parametrize("name", PROGRAMS)
def test_iree_accepts_every_step_from_the_end_of_input(name):
    steps = irnb.lower(load(name))[:-1]
    end_of_input = max(i for i, step in enumerate(steps) if step.phase == "input")
    for text in {step.text for step in steps[end_of_input:]}:
        assert "builtin.module" in iree_opt(text)


def test_one_program_takes_any_size():
    program = irnb.compile(load("view_torch"))
    for seed in range(6):
        check(case_of("view_torch", seed), program)


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_llama_copies_neither_the_cache_nor_the_weights():
    case = case_of("llama_decode", 0)
    irnb.compile(load("llama_decode"), case.parameters)(*case.inputs)  # so that numba's own start is not counted
    assert peak_bytes(lambda: irnb.compile(load("llama_decode"), case.parameters)(*case.inputs)) < 10 << 20


def test_conv_scatter_never_builds_its_index_tensors():
    case, program = case_of("conv_scatter_reproducer", 0), irnb.compile(load("conv_scatter_reproducer"))
    winograd_filters = 36 * 640 * 640 * 4
    assert peak_bytes(program, *case.inputs) - winograd_filters < 80 << 20
