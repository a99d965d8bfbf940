import ml_dtypes
import numpy as np
import pytest

import irnb


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.int8, bool, np.complex64])
def test_statistics_agree_with_numpy(dtype):
    array = (np.random.default_rng(0).standard_normal((3, 50, 70)) * 9).astype(dtype).transpose(1, 0, 2)
    summary, real = irnb.summarize(array), (np.abs(array) if dtype is np.complex64 else array).astype(float)
    found = summary.statistics["result"]
    np.testing.assert_allclose(
        [found.min, found.max, found.mean, found.std], [real.min(), real.max(), real.mean(), real.std()], atol=1e-12
    )
    assert (found.zeros, found.histogram.sum()) == ((real == 0).sum(), array.size)
    assert "ir-heat-map" in summary._repr_html_()


@pytest.mark.filterwarnings("error")
def test_special_values_are_counted_apart():
    array = np.array([[np.nan, np.inf, -np.inf, 1.7e308, -1.7e308, 0]] * 3)
    found = irnb.summarize(x=array).statistics["x"]
    assert (found.nans, found.infinities, found.zeros, found.mean, found.max) == (3, 6, 3, 0, 1.7e308)
    for awkward in (array, np.empty((0, 4)), np.float32(2), np.full((9, 9), np.nan), np.zeros((9, 9))):
        assert str(np.asarray(awkward).dtype) in irnb.summarize(awkward)._repr_html_()


def test_only_numbers_are_summarized():
    with pytest.raises(irnb.Error, match="arrays of numbers"):
        irnb.summarize("text")


def test_what_is_not_an_array_is_refused():
    with pytest.raises(irnb.Error, match="cannot read 'rows' as an array"):
        irnb.summarize(rows=[[1], [1, 2]])


@pytest.mark.torch
def test_pytorchs_tensors_are_taken_as_a_program_takes_them():
    import torch

    assert irnb.summarize(x=torch.full([3], 2.0, dtype=torch.bfloat16, requires_grad=True)).statistics["x"].mean == 2
