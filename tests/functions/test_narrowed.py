"""Work on tiles that are stored in a smaller dtype, and the quick sums, against NumPy."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import check, tiny

RANGES = [(0, 256), (250, 256), (-128, 128), (0, 65536), (-30000, 30000), (10**6, 10**6 + 9)]


@st.composite
def narrowed(draw):
    """Tiles of several kinds in one array: narrowed, constant, float32 in float64, and plain."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    rows = draw(st.sampled_from([40, 300, 1100]))
    values = rng.integers(*draw(st.sampled_from(RANGES)), (4 * rows, 37))
    values = values.astype(draw(st.sampled_from(["f4", "f8", "i8", "i4"])))
    values[rows : 2 * rows] = values[0, 0]
    if values.dtype.kind == "f" and draw(st.booleans()):
        values[-rows:] = rng.random((rows, 37)).astype("f4")
    with tiny(rows * 37 * values.itemsize):
        return dk.compressed(values), values


@settings(max_examples=2 * settings().max_examples)
@given(narrowed(), st.data())
def test_comparisons(pair, data):
    compare = data.draw(st.sampled_from("lt le gt ge eq ne".split()))  # noqa: SIM905
    element = pair[1][data.draw(st.sampled_from([2, -1])), 3].item()
    near = element + data.draw(st.sampled_from([0, 0.5, -0.5, 1e-9, -1e-9]))
    far = st.sampled_from([-1, 256, 1e10, 2**70, np.nan, -np.inf, -0.0, True])
    scalar = data.draw(st.sampled_from([near, np.float64(near), np.float32(near), int(near)]) | far)
    check(lambda a: getattr(operator, compare)(a, scalar), pair)
    check(lambda a: getattr(operator, compare)(a, scalar) * a, pair)


@given(narrowed(), st.sampled_from([None, 0, 1]))
def test_reductions(pair, axis):
    a, values = pair
    exact = values.astype("f8") if values.dtype.kind == "f" else values
    for function in np.sum, np.mean, np.std:
        np.testing.assert_allclose(np.asarray(function(a, axis)), function(exact, axis), 2e-6, 1e-9)
    for function in np.min, np.max:
        check(lambda a, f=function: f(a, axis), pair)
    check(lambda a: a.sum(axis, "i1" if a.dtype.kind == "i" else "f8"), pair, close=True)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2"])
def test_the_largest_small_integers_do_not_overflow(dtype):
    for value in np.iinfo(dtype).min, np.iinfo(dtype).max:
        values = np.full((1000, 400), value, dtype)
        values[::7, 0] = 1
        with tiny(200_000):
            for axis in None, 0, 1:
                check(lambda a, axis=axis: a.sum(axis), (dk.compressed(values), values))


def test_a_sample_that_misses_the_mean_costs_no_accuracy():
    values = np.full(26_000, 1000, "f4") + np.random.default_rng(0).random(26_000, "f4")
    values[:: 13_000 // 13 | 1] = 0
    with tiny(52_000):
        assert dk.compressed(values).var() == pytest.approx(values.var(dtype="f8"), rel=1e-6)
