"""The shared PyTorch exports, compiled."""

import json

import numpy as np
import pytest

import irnb
from tests.aten.test_models import tolerances
from tests.conftest import SHARED
from tests.passes.checking import as_tuple

FILES = [
    str(path.relative_to(SHARED))
    for form in ("torch", "composite", "linalg", "flow")
    for path in sorted(SHARED.glob(f"models/*/{form}.mlir"))
]


@pytest.mark.shared
@pytest.mark.parametrize("name", FILES)
def test_one_compiled_program_matches_pytorch_at_every_size(name):
    path = SHARED / name
    program = irnb.compile(irnb.load(path))
    for io in map(np.load, path.parent.glob("io*.npz")):
        inputs, outputs = (
            [io[f"{way}{i}"] for i in range(sum(key.startswith(way) for key in io))] for way in ("in", "out")
        )
        for result, expected in zip(as_tuple(program(*inputs)), outputs, strict=True):
            np.testing.assert_allclose(
                result.astype(np.float64), expected.astype(np.float64), strict=True, **tolerances(path.parent)
            )


@pytest.mark.shared
@pytest.mark.parametrize("name", ["bert", "gpt2", "llama", "resnet", "vit", "vae_decoder_f16", "vae_decoder_f32"])
def test_no_more_dispatches_than_iree(name):
    (case,) = (case for case in json.loads((SHARED / "models/cases.json").read_text()) if case["name"] == name)
    for form, key in (("torch", "iree"), ("composite", "iree_on_composite"), ("linalg", "iree_on_linalg")):
        most = case[key].get("dispatches") or case["iree"]["dispatches"]
        assert len(irnb.graph(irnb.load(SHARED / "models" / name / f"{form}.mlir")).dispatches) <= most
