"""The codec "quantize"."""

import pickle

import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray import _codecs
from tests.helpers import assert_eq


@given(
    odd=hnp.arrays(st.sampled_from(["f2", "f4", ">f4", "f8", "c8"]), st.integers(0, 9)),
    tolerance=st.sampled_from([1e-300, 1e-7, 0.01, 0.25, 3, 1e30]),
)
def test_the_tolerance_holds_and_odd_values_are_kept(odd, tolerance):
    values = np.cumsum(np.random.default_rng(0).normal(size=40_000) / 9).astype(odd.dtype)
    values[: 999 * odd.size : 999], values[5:8] = odd, [np.nan, np.inf, -np.inf]
    array = dk.compressed(values, "quantize", tolerance=tolerance)
    got, want = (x.view(x.real.dtype).astype("f8") for x in (np.asarray(array), values))
    finite = np.isfinite(want)
    assert (abs(got[finite] - want[finite]) <= tolerance).all()
    assert np.array_equal(got[~finite], want[~finite], equal_nan=True)
    assert_eq(array[20_000:20_009], np.asarray(array)[20_000:20_009])
    assert_eq(pickle.loads(pickle.dumps(array)), np.asarray(array))


def test_climate_temperatures_shrink_in_memory_and_in_a_file(tmp_path, monkeypatch):
    pytest.importorskip("iris_sample_data"), pytest.importorskip("netCDF4")
    from benchmarks.datasets import climate

    array = dk.compressed(values := climate(), "quantize", tolerance=0.01)
    assert array.compression_ratio >= 4 and array.descriptor.bound == dk.Bound(absolute=0.01)
    dk.save(one := tmp_path / "one.b2nd", array)
    dk.save(other := tmp_path / "other.b2nd", values, "quantize", tolerance=0.01)
    for path in one, other:
        assert path.stat().st_size <= 1.3 * array.stored_nbytes
        assert_eq(dk.load(path), np.asarray(array))
        assert dk.load(path).descriptor.parameters == {"tolerance": 0.01}
    sizes, decode = [], _codecs.decode
    monkeypatch.setattr(_codecs, "decode", lambda *x: sizes.append(x[2].size) or decode(*x))
    assert abs(array[123_456] - values[123_456]) <= 0.01 and sum(sizes) <= 1 << 16


def test_white_noise_stays_bit_packed():
    values = np.random.default_rng(0).uniform(size=100_000)
    quantized = dk.compressed(values, "quantize", tolerance=0.01)
    assert quantized.stored_nbytes <= dk.compressed(values, abs_error=0.01).stored_nbytes


@pytest.mark.parametrize("tolerance", [0, -1, np.nan, "1"])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises((TypeError, ValueError), match="tolerance"):
        dk.compressed([1.0], "quantize", tolerance=tolerance)
