import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import irnb
from irnb.abi import Parameters, initial_globals

WEIGHTS = {
    "w": np.arange(64, dtype=np.float32).reshape(2, 32) - 9,
    "half": np.array([1.5, -2, 3], ml_dtypes.bfloat16),
    "ids": np.int32([7, -1]),
}
TYPES = {"w": "2x32xf32", "half": "3xbf16", "ids": "2xi32"}


def write_gguf(weights, path, **quantised):
    import gguf

    writer = gguf.GGUFWriter(path, "test")
    for key, array in weights.items():
        if array.dtype == ml_dtypes.bfloat16:
            writer.add_tensor(key, array.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(key, array, raw_dtype=quantised.get(key))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_irpa(weights, path):
    import iree.runtime

    entries = {key: value.view(np.uint8) if isinstance(value, np.ndarray) else value for key, value in weights.items()}
    iree.runtime.save_archive_file(entries, path)


WRITERS = {"safetensors": save_file, "gguf": write_gguf, "irpa": write_irpa}
FORMATS = ["safetensors", pytest.param("gguf", marks=pytest.mark.gguf), pytest.param("irpa", marks=pytest.mark.iree)]


def loaded(parameters, types=TYPES):
    lines = (
        f'util.global @{key} = #flow.parameter.named<"m"::"{key}"> : tensor<{type}>' for key, type in types.items()
    )
    return initial_globals(irnb.parse("\n".join(lines)), Parameters(parameters))


@pytest.fixture(params=FORMATS)
def archive(request, tmp_path):
    path = tmp_path / f"my weights é.{request.param}"
    WRITERS[request.param](WEIGHTS, path)
    return path


def test_values_are_mapped(archive):
    values = loaded(archive)
    for key, array in WEIGHTS.items():
        np.testing.assert_array_equal(values[key], array, strict=True)
    with archive.open("r+b") as file:
        file.seek(archive.read_bytes().index(WEIGHTS["w"].tobytes()))
        file.write(np.float32(42).tobytes())
    assert values["w"][0, 0] == 42


def test_a_wrong_shape_names_the_key(archive):
    with pytest.raises(irnb.Error, match=r"'w' \(tensor<3x32xf32>\) must have (shape \[3, 32\]|384 bytes)"):
        loaded(archive, {"w": "3x32xf32"})


def test_every_truncation_is_refused(archive):
    data = archive.read_bytes()
    end = max(data.index(array.tobytes()) + array.nbytes for array in WEIGHTS.values())
    for size in [*range(0, end, 13), end - 1]:
        (cut := archive.with_stem(f"cut{size}")).write_bytes(data[:size])
        with pytest.raises(irnb.Error, match=f"cannot read parameters from .*cut{size}.*cut short"):
            loaded(cut)


def test_a_git_lfs_pointer(archive):
    archive.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n")
    with pytest.raises(irnb.Error, match="git lfs pull"):
        loaded(archive)


@pytest.mark.parametrize(
    ("suffix", "library", "package"), [("gguf", "gguf", "gguf"), ("irpa", "iree.runtime", "iree-base-runtime")]
)
def test_a_missing_library_names_the_command(tmp_path, monkeypatch, suffix, library, package):
    monkeypatch.setitem(sys.modules, library, None)
    (path := tmp_path / f"weights.{suffix}").write_bytes(b"")
    with pytest.raises(irnb.Error, match=f"pip install {package}"):
        loaded(path)


def test_fp8(tmp_path):
    save_file({"w": np.array([0.5, -448], ml_dtypes.float8_e4m3fn)}, tmp_path / "w.safetensors")
    assert loaded(tmp_path / "w.safetensors", {"w": "2xf8E4M3FN"})["w"].tolist() == [0.5, -448]


@pytest.mark.gguf
def test_a_quantised_tensor_is_its_bytes_or_its_numbers(tmp_path):
    import gguf

    kind, path = gguf.GGMLQuantizationType.Q8_0, tmp_path / "q.gguf"
    blocks = gguf.quantize(WEIGHTS["w"], kind)
    write_gguf({"w": blocks}, path, w=kind)
    assert loaded(path, {"w": "68xi8"})["w"].tobytes() == blocks.tobytes()
    np.testing.assert_allclose(loaded(path, {"w": "2x32xf16"})["w"], WEIGHTS["w"], atol=54 / 127)
    with pytest.raises(irnb.Error, match=r"'w' .* must have shape \[32, 2\]"):
        loaded(path, {"w": "32x2xf32"})


@pytest.mark.iree
def test_splats_and_packed_integers(tmp_path):
    from iree.runtime import SplatValue

    write_irpa({"s": SplatValue(np.float32([2.5]), 6), "q": np.uint8([0xF1, 0x07])}, tmp_path / "w.irpa")
    values = loaded(tmp_path / "w.irpa", {"s": "2x3xf32", "q": "3xi4"})
    assert (values["s"].tolist(), values["q"].tolist()) == ([[2.5] * 3] * 2, [1, -1, 7])


@pytest.mark.gguf
def test_a_gguf_file_of_the_other_byte_order_is_refused(tmp_path):
    import gguf

    writer = gguf.GGUFWriter(path := tmp_path / "weights.gguf", "test", endianess=gguf.GGUFEndian.BIG)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    with pytest.raises(irnb.Error, match="gguf-convert-endian FILE little"):
        loaded(path)
