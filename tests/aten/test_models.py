"""The shared PyTorch exports and bug reports, interpreted as torch IR and after lowering."""

import json

import numpy as np
import pytest

from irnb.interp import interpret
from tests.conftest import SHARED
from tests.ir_text import after, iree_opt, parsed

pytestmark = pytest.mark.shared

FILES = [
    str(path.relative_to(SHARED))
    for pattern in ("models/*/torch.mlir", "models/*/composite.mlir", "reports/*/program.mlir")
    for path in sorted(SHARED.glob(pattern))
    if "!torch." in path.read_text()
]


def both_ways(text):
    return parsed(text), after(text, "convert-torch-to-linalg")


def tolerances(folder):
    cases = {case["name"]: case for case in json.loads((SHARED / "models" / "cases.json").read_text())}
    case = cases[folder.name] if folder.parent.name == "models" else {"rtol": 1e-4, "atol": 1e-4}
    return {"rtol": case["rtol"], "atol": case["atol"]}


def assert_matches(module, io, parameters=None, **tolerance):
    inputs, outputs = (
        [io[f"{way}{i}"] for i in range(sum(key.startswith(way) for key in io))] for way in ("in", "out")
    )
    results = interpret(module, *inputs, parameters=parameters)
    for result, expected in zip(results if isinstance(results, tuple) else [results], outputs, strict=True):
        assert result.shape == expected.shape
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result.astype(np.float64), expected, **tolerance)
        else:
            np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("name", FILES)
def test_matches_pytorch(name):
    path = SHARED / name
    for module in both_ways(path.read_text()):
        for io in [path.with_name("io.npz"), *path.parent.glob("io_alt.npz")]:
            assert_matches(module, np.load(io), **tolerances(path.parent))


@pytest.mark.iree
@pytest.mark.parametrize(
    "name", [*FILES, "programs/histogram_torch.mlir", "programs/view_torch.mlir", "dumps/turbine.mlir"]
)
def test_iree_accepts_the_lowering(name):
    assert "!torch." not in iree_opt(str(after((SHARED / name).read_text(), "convert-torch-to-linalg")))


def test_turbine_export():
    for module in both_ways((SHARED / "dumps/turbine.mlir").read_text()):
        assert_matches(module, np.load(SHARED / "dumps/io.npz"), SHARED / "dumps/turbine.safetensors", atol=1e-5)
