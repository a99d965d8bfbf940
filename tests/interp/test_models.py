"""Exported models, in torch-mlir's linalg and IREE's flow, against PyTorch's results."""

import json

import numpy as np
import pytest

from irnb.abi import Signature, entry_point
from irnb.interp import interpret
from tests.conftest import SHARED
from tests.ir_text import parsed

pytestmark = pytest.mark.shared

MODELS = sorted(path for stage in ("linalg", "flow") for path in SHARED.glob(f"models/*/{stage}.mlir"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_model_matches_pytorch(path):
    module = parsed(path.read_text())
    cases = json.loads((SHARED / "models" / "cases.json").read_text())
    case = next(case for case in cases if case["name"] == path.parent.name)
    signature = Signature.of(entry_point(module))
    for archive in map(np.load, sorted(path.parent.glob("io*.npz"))):
        results = interpret(module, *(archive[f"in{i}"] for i in range(len(signature.arguments))))
        for i, result in enumerate(results if isinstance(results, tuple) else [results]):
            expected = archive[f"out{i}"]
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            if result.dtype.kind in "biu":
                np.testing.assert_array_equal(result, expected)
            else:
                np.testing.assert_allclose(result.astype(float), expected.astype(float), case["rtol"], case["atol"])
