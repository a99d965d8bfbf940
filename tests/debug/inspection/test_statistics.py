import ml_dtypes
import numpy as np
import pytest

from irnb.debug.inspection.statistics import statistics_of

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, ml_dtypes.float8_e4m3fn]


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.uint8, np.int64, bool, ml_dtypes.int4])
def test_it_agrees_with_numpy(dtype):
    generator = np.random.default_rng(0)
    for size in (1, 15, 16, 1000, 300_007):
        array = generator.integers(0 if dtype is np.uint8 else -5, 7, size).astype(np.float32).astype(dtype)
        found, wide = statistics_of(array), array.astype(np.float64)
        assert (found.min, found.max, found.nans, found.infs) == (wide.min(), wide.max(), 0, 0)
        assert (found.mean, found.zeros) == pytest.approx((wide.mean(), (wide == 0).mean()))


@pytest.mark.parametrize("dtype", FLOATS[:4])
def test_specials_are_counted_and_left_out_of_the_rest(dtype):
    array = np.full(100_003, 2, dtype)
    array[[5, 70_000, 100_002]], array[[6, 7]], array[9], array[10] = np.nan, -np.inf, np.inf, -0.0
    found = statistics_of(array)
    assert (found.nans, found.infs, found.negative_infs, found.min, found.max) == (3, 3, 2, 0, 2)
    assert (found.mean, found.zeros) == pytest.approx((2 * 99_996 / 99_997, 1 / 100_003))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_mean_of_huge_numbers_is_finite(dtype):
    assert statistics_of(np.full(1000, np.finfo(dtype).max / 2, dtype)).mean == pytest.approx(np.finfo(dtype).max / 2)


def test_empty_strided_and_complex_arrays():
    assert str(statistics_of(np.zeros((0, 3), np.float32))) == "float32[0, 3]: empty"
    assert statistics_of(np.arange(12, dtype=np.float32).reshape(3, 4)[:, 1]).mean == pytest.approx(5)
    assert statistics_of(np.array([1 + 2j, complex(0, np.inf)], np.complex64)).infs == 1
