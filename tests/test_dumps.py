"""One model in every form that the compilers print it in."""

import numpy as np
import pytest

import irnb

pytestmark = pytest.mark.shared
STAGES = ("torch", "linalg", "flow")


@pytest.fixture
def dumps(shared):
    return shared / "dumps"


def both_ways(module, dumps, **options):
    x = np.load(dumps / "io.npz")["in0"]
    return irnb.compile(module, **options)(x), irnb.interpret(module, x, **options)


def check(module, dumps, **options):
    for result in both_ways(module, dumps, **options):
        np.testing.assert_allclose(result, np.load(dumps / "io.npz")["out0"], atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "name", ["torch", *(f"{stage}.{form}" for stage in STAGES for form in ("debuginfo", "generic"))]
)
def test_files(dumps, name):
    check(irnb.load(dumps / f"{name}.mlir"), dumps)


@pytest.mark.parametrize("format", ["safetensors", pytest.param("irpa", marks=pytest.mark.iree)])
def test_parameters(dumps, format):
    check(irnb.load(dumps / "turbine.mlir"), dumps, parameters=dumps / f"turbine.{format}")


@pytest.mark.parametrize("name", ["turbine", *(f"{stage}.elided" for stage in STAGES)])
def test_missing_weights(dumps, name):
    module = irnb.load(dumps / f"{name}.mlir")
    with pytest.raises(irnb.Error, match="4 weights cannot be found"):
        irnb.compile(module)
    compiled, interpreted = both_ways(module, dumps, random_weights=True)
    np.testing.assert_allclose(compiled, interpreted, atol=1e-6)
    np.testing.assert_allclose(compiled.sum(1), 1, atol=1e-6)  # it ends in a softmax
    assert compiled.std() > 0.01
