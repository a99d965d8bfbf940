"""A tensor that cannot be had is an error, and the program goes on working."""

import numpy as np
import pytest

import irnb
from irnb.ir import memory

TOO_LARGE = r"at most 2\^40 elements"

FILL = """
func.func @f(%n: index, %x: f32) -> tensor<SHAPExf32> {
  %empty = tensor.empty(SIZES) : tensor<SHAPExf32>
  %full = linalg.fill ins(%x : f32) outs(%empty : tensor<SHAPExf32>) -> tensor<SHAPExf32>
  return %full : tensor<SHAPExf32>
}
"""

SUM = """
func.func @f(%a: tensor<?x?xf32>, %n: index, %x: f32) -> tensor<f32> {
  MAKE
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%made : tensor<?x?xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %sum : tensor<f32>
}
"""
FILLED = """%empty = tensor.empty(%n, %n) : tensor<?x?xf32>
  %made = linalg.fill ins(%x : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>"""
PADDED = """%made = tensor.pad %a low[%n, %n] high[%n, %n] {
  ^bb0(%i: index, %j: index):
    tensor.yield %x : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>"""


def fill(shape="?x?", sizes="%n, %n"):
    return irnb.compile(irnb.parse(FILL.replace("SHAPE", shape).replace("SIZES", sizes)))


@pytest.mark.parametrize("size", [1 << 20, 1 << 24, 1 << 31, 1 << 32, 1 << 40])
def test_a_size_that_is_too_large_or_overflows(size):
    cause = f"not enough memory.* {4 * size * size:,} bytes" if size <= 1 << 20 else TOO_LARGE
    for program in (fill(f"{size}x{size}", ""), dynamic := fill()):
        with pytest.raises(irnb.Error, match=cause):
            program(size, 1.0)
    assert dynamic(2, 1.0).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(("make", "count"), [(FILLED, 9), (PADDED, 64)], ids=["fill", "pad"])
@pytest.mark.parametrize("size", [1 << 25, (1 << 31) - 1, 1 << 32, (1 << 63) - 1])
def test_a_tensor_that_is_never_stored_has_a_limit_too(make, count, size):
    program, ones = irnb.compile(irnb.parse(SUM.replace("MAKE", make))), np.ones((2, 2), np.float32)
    with pytest.raises(irnb.Error, match=TOO_LARGE):
        program(ones, size, 1.0)
    assert program(ones, 3, 1.0) == count


@pytest.mark.parametrize(("text", "is_limit"), [("1048576\n", True), ("max\n", False)])
def test_a_containers_limit_counts(tmp_path, monkeypatch, text, is_limit):
    (tmp_path / "memory.max").write_text(text)
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", [tmp_path / "memory.max", tmp_path / "missing"])
    assert (memory.most_bytes.__wrapped__() == 1 << 20) == is_limit


def test_what_the_system_would_promise_but_cannot_give_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "most_bytes", lambda: 1 << 20)
    program = fill()
    with pytest.raises(irnb.Error, match="not enough memory"):
        program(1024, 1.0)
    assert program(256, 1.0).all()
