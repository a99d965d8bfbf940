import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from irnb.abi import Parameters, initial_globals
from irnb.ir import Error, ErrorList
from tests.ir_text import parsed

MODULE = """
util.global private @w = #flow.parameter.named<"model"::"layer.weight"> : tensor<2xbf16>
util.global private @b = #stream.parameter.named<"model"::"layer.bias"> : tensor<1xf32>
util.global private mutable @state = #stream.parameter.named<"state"> : tensor<1xf32>
util.global private @count = 3 : i32
util.global private mutable @zeros : tensor<2xi64>
util.global private @device = #hal.device.target<"local"> : !hal.device
ml_program.global private @table(dense<[1, 2]> : tensor<2xi8>) : tensor<2xi8>
"""
GIVEN = {"layer.weight": np.array([1, 2], ml_dtypes.bfloat16), "layer.bias": np.float32([3]), "state": np.float32([4])}
EXPECTED = {"w": [1, 2], "b": [3], "state": [4], "count": 3, "zeros": [0, 0], "device": None, "table": [1, 2]}


def test_a_mapping_is_not_copied_or_exposed_to_writes():
    values = initial_globals(parsed(MODULE), Parameters(GIVEN))
    assert {name: np.asarray(value).tolist() for name, value in values.items()} == EXPECTED
    assert np.shares_memory(values["b"], GIVEN["layer.bias"]) and not values["b"].flags.writeable
    assert not np.shares_memory(values["state"], GIVEN["state"])


def test_safetensors(tmp_path):
    save_file(GIVEN, tmp_path / "weights.safetensors")
    values = initial_globals(parsed(MODULE), Parameters(tmp_path / "weights.safetensors"))
    assert {name: np.asarray(value).tolist() for name, value in values.items()} == EXPECTED


def test_all_faults_are_reported_at_once():
    given = {"layer.weights": GIVEN["layer.weight"], "layer.bias": np.float32([1, 2]), "state": np.float64([1])}
    with pytest.raises(ErrorList, match="3 globals cannot be set") as caught:
        initial_globals(parsed(MODULE), Parameters(given))
    assert [error.line for error in caught.value.errors] == [2, 3, 4]
    for error, cause in zip(caught.value.errors, ["is missing", "must have shape [1]", "not float64"], strict=True):
        assert cause in error.message


@pytest.mark.parametrize("name", ["weights.gguf", "absent.safetensors", "broken.safetensors"])
def test_bad_files(tmp_path, name):
    (tmp_path / "broken.safetensors").write_text("not an archive")
    with pytest.raises(Error, match=f"cannot read parameters from .*{name}"):
        Parameters(tmp_path / name)
