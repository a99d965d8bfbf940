import os
import signal
import threading

import numpy as np
import pytest

import irnb
from irnb.codegen import kernel_sources
from irnb.passes import lowered
from tests.passes.checking import generic

# With a combiner that must run in order, so that it stays one task.
PAIRS = "%p = arith.mulf %a, %b : f32 %r = arith.subf %p, %out : f32"


def over_pairs(size):
    vector = f"tensor<{size}xf32>"
    op = generic("%y", [f"%x: {vector}"] * 2, "%z: tensor<f32>", "i,j->", PAIRS)
    return irnb.parse(
        f"func.func @main(%x: {vector}, %z: tensor<f32>) -> tensor<f32> {{ {op} return %y : tensor<f32> }}"
    )


@pytest.mark.parametrize("size", ["?", 1 << 22])
def test_a_task_that_would_take_hours_can_be_interrupted(size):
    program, x = irnb.compile(over_pairs(size)), np.ones(1 << 22, np.float32)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        program(x, np.float32(0))
    assert irnb.compile(over_pairs("?"))(x[:3], np.float32(0)) == 1


def test_a_short_task_does_not_poll():
    (source,) = kernel_sources(lowered(over_pairs(100))).values()
    assert "interrupted" not in source


def test_the_hint_is_never_code():
    text = str(lowered(over_pairs("?")))
    assert irnb.compile(irnb.parse(text))(np.ones(3, np.float32), np.float32(0)) == 1
    with pytest.raises(irnb.Error, match="polls must be an integer"):
        irnb.compile(irnb.parse(text.replace("irnb.polls = 0 : i64", 'irnb.polls = "exit()"')))
