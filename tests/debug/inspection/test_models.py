"""The shared models: no alarm on a clean one, and the planted line every time."""

import zlib

import numpy as np
import pytest

import irnb
from tests.conftest import SHARED
from tests.debug.inspection.planting import planted

pytestmark = pytest.mark.shared

FORMS = sorted(
    path for form in ("torch", "composite", "linalg", "flow") for path in SHARED.glob(f"models/*/{form}.mlir")
)
IN_BODIES = ("bert", "cumsum", "group_norm", "mlp_f16", "pooling", "reductions", "scatter", "sdpa_masked")
PLANTED = [
    path
    for path in FORMS
    if path.stem in ("torch", "flow") or (path.stem == "linalg" and path.parent.name in IN_BODIES)
    if planted(path.read_text(), np.random.default_rng(0), True)
]


def name(path):
    return f"{path.parent.name}-{path.stem}"


def inputs(archive):
    with np.load(archive) as arrays:
        return [arrays[f"in{i}"] for i in range(sum(key.startswith("in") for key in arrays))]


def test_the_hidden_overflow_is_on_line_17():
    x, w1, w2 = inputs(SHARED / "numerics" / "hidden_overflow.npz")
    run = irnb.inspect(irnb.load(SHARED / "numerics" / "hidden_overflow.mlir"), x, w1, w2)
    fault = run.first_nonfinite
    assert (fault.line, fault.op.name, fault.dispatch) == (17, "torch.aten.mul.Tensor", run.dispatches[1])
    assert all(output.is_finite for dispatch in run.dispatches for output in dispatch.outputs)
    groups = (x.astype(np.float32) @ w1.astype(np.float32)).reshape(4, 4, 16)
    squares = (groups - groups.mean(2, keepdims=True)) ** 2
    assert fault.index == tuple(np.argwhere(squares > 65520)[0])
    assert fault.operands[0] == pytest.approx(squares[fault.index], rel=1e-2)


@pytest.mark.parametrize("path", FORMS, ids=name)
def test_a_clean_model_raises_no_alarm(path):
    module = irnb.load(path)
    for archive in sorted(path.parent.glob("io*.npz")):
        run = irnb.inspect(module, *inputs(archive))
        assert (run.findings, run.nonfinite_inputs) == ([], [])
    assert [one.name for one in run.dispatches] == [one.name for one in irnb.graph(module).dispatches]


@pytest.mark.parametrize("path", PLANTED, ids=name)
def test_a_planted_overflow_is_named(path):
    generator = np.random.default_rng(zlib.crc32(name(path).encode()))
    text, line = planted(path.read_text(), generator, is_hidden=generator.random() < 0.7)
    fault = irnb.inspect(irnb.parse(text), *inputs(path.parent / "io.npz")).first_nonfinite
    assert fault is not None and fault.line == line, fault
    assert ".mul" in fault.op.name and np.isinf(fault.result)
