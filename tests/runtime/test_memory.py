"""A tensor that cannot be had is an error, and the program goes on working."""

import pytest

import irnb
from irnb.ir import memory

FILL = """
func.func @f(%n: index, %x: f32) -> tensor<SHAPExf32> {
  %empty = tensor.empty(SIZES) : tensor<SHAPExf32>
  %full = linalg.fill ins(%x : f32) outs(%empty : tensor<SHAPExf32>) -> tensor<SHAPExf32>
  return %full : tensor<SHAPExf32>
}
"""


def fill(shape="?x?", sizes="%n, %n"):
    return irnb.compile(irnb.parse(FILL.replace("SHAPE", shape).replace("SIZES", sizes)))


@pytest.mark.parametrize("size", [1 << 24, 1 << 31, 1 << 32, 1 << 40])
def test_a_size_that_is_too_large_or_overflows(size):
    for program in (fill(f"{size}x{size}", ""), dynamic := fill()):
        with pytest.raises(irnb.Error, match=f"not enough memory.* {4 * size * size:,} bytes"):
            program(size, 1.0)
    assert dynamic(2, 1.0).tolist() == [[1, 1], [1, 1]]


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
