"""Distinct values, tallied and sorted."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._functions.ordering.counting import count_codes, counted_values
from tests.helpers import EVERY_KIND, assert_eq, budgets, check, pairs, peak_bytes, shapes, tiny

SHAPES = st.one_of(shapes(), shapes(1, 1, 20, 150), st.sampled_from([(40, 2), (2, 50)]))


def without_negative_zero(pair):
    """Which of 0.0 and -0.0 stands for both is arbitrary."""
    if pair[1].dtype.kind == "f":
        for array in pair:
            array += 0
    return pair


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("inverse", [False, True])
@given(data=st.data())
def test_unique(index, inverse, data):
    with budgets(data):
        a = without_negative_zero(data.draw(pairs(SHAPES, EVERY_KIND, special=True)))
        counts = data.draw(st.booleans())
        # Distinct NaNs are numbered in an arbitrary order, unless the sort is stable.
        equal_nan = data.draw(st.booleans()) or (inverse and not index)
        assume(index or not inverse or not a[1].dtype.names)  # and those in records stay distinct
        check(lambda x: np.unique(x, index, inverse, counts, equal_nan=equal_nan), a)


@given(data=st.data())
def test_unique_slices(data):
    with budgets(data):
        a = data.draw(pairs(SHAPES, ("?", "u1", "f8", "S3"), special=True))
        a, axis = without_negative_zero(a), data.draw(st.integers(-1, 1))
        check(lambda x: np.unique(x, axis=axis), a)
        check(lambda x: np.unique(x, True, True, True, axis), a)


@given(data=st.data())
def test_variants(data):
    with budgets(data):
        a = data.draw(pairs(SHAPES, ("i4", "f4", "c16")))
        for function in np.unique_all, np.unique_counts, np.unique_inverse:
            assert type(check(function, a)) is type(function(a[1]))
        check(lambda x: np.sort(np.unique_values(x)), a)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
@pytest.mark.parametrize("size", [5, 70_003, 300_001])
@pytest.mark.parametrize("zeros", [0, 0.4, 1])
def test_counting_agrees_with_sorting(dtype, size, zeros):
    values = np.random.default_rng(0).integers(-(2**15), 2**15, size).astype(dtype)
    values[: int(size * zeros)] = 0
    got = counted_values(count_codes(values), values.dtype.kind)
    np.testing.assert_array_equal(got, np.unique(values, return_counts=True))


def test_narrowed_and_constant_tiles():
    rng = np.random.default_rng(0)
    parts = [
        rng.integers(low, high, 9000) for low, high in [(0, 256), (-99, 9), (-999, 999), (7, 8)]
    ]
    values = np.concatenate([*parts, rng.random(99), np.full(9000, np.nan)])
    with tiny(1 << 15):
        a = dk.compressed(values), values
        check(lambda x: np.unique(x, return_counts=True), a)
        check(lambda x: np.unique(x, True, True, True), a)
        check(np.unique_counts, a)


@pytest.mark.parametrize("distinct", [100, 10**9])
def test_memory_is_bounded(distinct):
    values, results = np.random.default_rng(0).integers(distinct, size=(4000, 200)) * np.pi, []
    want = np.unique(values)  # NumPy imports modules on first use, which would count
    with tiny(1 << 16, work_bytes=1 << 21, threads=2):
        a = dk.compressed(values)
        peak = peak_bytes(lambda: results.append(np.unique(a)))
        assert peak - results[0].stored_nbytes < values.nbytes * 0.6
    assert_eq(results[0], want)


@given(data=st.data())
def test_wide_slices(data):
    with budgets(data), pytest.MonkeyPatch.context() as patch:
        patch.setattr("duckdarray._functions.ordering.unique._WIDE_BYTES", 0)
        a = data.draw(
            pairs(shapes(2, 3, 1), ("?", "i1", ">f8", "c16", "M8[s]", "S3"), special=True)
        )
        axis = data.draw(st.integers(-1, 1))
        picks = data.draw(st.lists(st.integers(0, a[1].shape[axis] - 1), min_size=1, max_size=12))
        a = [x.take(picks, axis) for x in a]
        for x in a:  # repeats, of which one differs only at its end
            x[(-1,) * x.ndim] = x[(0,) * x.ndim]
        check(lambda x: np.unique(x, True, True, True, axis), tuple(a))
        check(lambda x: np.unique(x, True, axis=axis), tuple(a))


def test_wide_slices_take_bounded_memory():
    values = (
        np.random.default_rng(0).integers(3, size=(32, 8192)).astype("f8")[np.arange(1024) % 32]
    )
    with dk.options(work_bytes="16 MiB", tile_bytes="256 KiB", threads=2):  # of 64 MiB
        array, results = dk.compressed(values), []
        np.unique(array[:2], axis=0)  # imports
        assert peak_bytes(lambda: results.append(np.unique(array, axis=0))) < 20 << 20
    assert_eq(results[0], values[np.lexsort(values[:32].T[::-1])])
