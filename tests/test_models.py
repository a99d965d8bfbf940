"""The shared PyTorch exports and bug reports."""

import json
from functools import partial
from itertools import product

import numpy as np
import pytest

import irnb
from tests.aten.test_models import tolerances
from tests.conftest import SHARED
from tests.passes.checking import as_tuple

PATTERNS = [*(f"models/*/{form}.mlir" for form in ("torch", "composite", "linalg", "flow")), "reports/*/program.mlir"]
FILES = [str(path.relative_to(SHARED)) for pattern in PATTERNS for path in sorted(SHARED.glob(pattern))]
REPORT_TOLERANCES = {"float16": 2e-3, "float32": 1e-4, "float64": 1e-12}


@pytest.mark.shared
@pytest.mark.parametrize("name", FILES)
def test_the_interpreter_and_one_compiled_program_match_at_every_size(name):
    path = SHARED / name
    module = irnb.load(path)
    for run, io in product(
        [irnb.compile(module), partial(irnb.interpret, module)], map(np.load, path.parent.glob("io*.npz"))
    ):
        inputs, outputs = (
            [io[f"{way}{i}"] for i in range(sum(key.startswith(way) for key in io))] for way in ("in", "out")
        )
        for result, expected in zip(as_tuple(run(*inputs)), outputs, strict=True):
            most = REPORT_TOLERANCES.get(expected.dtype.name, 0)
            limits = tolerances(path.parent) if name.startswith("models") and most else {"rtol": most, "atol": most}
            np.testing.assert_allclose(result.astype(np.float64), expected.astype(np.float64), strict=True, **limits)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["bert", "gpt2", "llama", "resnet", "vit", "vae_decoder_f16", "vae_decoder_f32"])
def test_no_more_dispatches_than_iree(name):
    (case,) = (case for case in json.loads((SHARED / "models/cases.json").read_text()) if case["name"] == name)
    for form, key in (("torch", "iree"), ("composite", "iree_on_composite"), ("linalg", "iree_on_linalg")):
        most = case[key].get("dispatches") or case["iree"]["dispatches"]
        assert len(irnb.graph(irnb.load(SHARED / "models" / name / f"{form}.mlir")).dispatches) <= most
