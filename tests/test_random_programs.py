"""Random programs give the same results after every pass, and when compiled."""

import numpy as np
import pytest

import irnb
from irnb.ir import verify
from irnb.passes import schedule
from irnb.passes.loops import bodies, memo
from tests.passes.checking import as_tuple
from tests.random_programs import random_program


def first_difference(seed):
    """The first pass after which results differ, or "compiled", or None."""
    text, inputs = random_program(seed, steps=12)
    module, originals = irnb.parse(text), list(map(np.copy, inputs))
    expected, program = as_tuple(irnb.interpret(module, *inputs)), irnb.compile(module)

    def differs(results):
        pairs = [*zip(as_tuple(results), expected, strict=True), *zip(inputs, originals, strict=True)]
        return not all(np.array_equal(*pair) for pair in pairs)

    for scheduled in schedule():
        scheduled.run(module)
        verify(module.op)
        if text != (text := str(module)) and differs(irnb.interpret(irnb.parse(text), *inputs)):
            return scheduled.definition.name
    return "compiled" if differs(program(*inputs)) or differs(program(*inputs)) else None


@pytest.mark.parametrize("seed", range(60))
def test_every_stage_agrees(seed):
    assert first_difference(seed) is None


def outcome(function, *arguments):
    try:
        return as_tuple(function(*arguments))
    except irnb.Error:
        return None


@pytest.mark.parametrize("seed", [*range(100, 130), 698])
def test_wrong_sizes_are_an_error_or_harmless(seed):
    text, inputs = random_program(seed, steps=6)
    module = irnb.parse(text)
    program = irnb.compile(module)
    for position, value in enumerate(inputs):
        wrong = [-1, 0, value + 1] if isinstance(value, int) else [np.resize(value, np.add(value.shape, 1))]
        for arguments in ([*inputs[:position], each, *inputs[position + 1 :]] for each in wrong):
            results, expected = outcome(program, *arguments), outcome(irnb.interpret, module, *arguments)
            if expected is not None:  # the interpreter also runs ops that nothing uses, so it fails more often
                assert all(np.array_equal(*pair) for pair in zip(results, expected, strict=True))


def test_a_planted_bug_is_noticed(monkeypatch):
    write = bodies.Bodies.write

    def write_zeros(self, op, point, values):
        write(self, op, point, [self.emitter.constant(0, result.type.element) for result in op.results])

    monkeypatch.setattr(bodies.Bodies, "write", write_zeros)
    monkeypatch.setattr(memo, "remembered", lambda *key: [])  # or the bug would be missed, or reach other tests
    assert "irnb-lower-to-loops" in map(first_difference, range(3))
