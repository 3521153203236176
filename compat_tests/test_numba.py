"""numba's functions, on scikit-image's photograph of coins."""

import sys

import numba
import numpy as np
import pytest
from skimage import data

import duckdarray as dk
from compat_tests.helpers import assert_close
from tests.helpers import EVERY_STORAGE, stored, tiny

COINS = data.coins()[:60, :80].astype("f8")
pytestmark = pytest.mark.parametrize("kind", EVERY_STORAGE)


@pytest.fixture(autouse=True)
def small_tiles():
    with tiny(1024):
        yield


@numba.njit
def weighted(image):
    total = 0.0
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            total += image[i, j] * (i + 3 * j)
    return total


@numba.njit
def invert(image, out):
    for i in range(image.shape[0]):
        for j in range(image.shape[1]):
            out[i, j] = 1 / image[i, j]
    row = out[0]
    if not image.size:
        image = np.zeros((1, 1))  # so that the two types must unify
    return row[: len(image.T)]


def test_any_array_is_read(kind):
    a = stored(COINS, kind)
    for view in lambda x: x, np.transpose, lambda x: x[::-2, 3:], lambda x: x + 1:
        assert weighted(view(a)) == weighted.py_func(view(COINS))
    a.flags.writeable = False
    assert weighted(a) == weighted.py_func(COINS)


def test_writes_reach_the_array_even_before_an_error(kind):
    image, want, out = COINS.copy(), np.zeros_like(COINS), stored(np.zeros_like(COINS), kind)
    a, count = stored(image, kind), sys.getrefcount(out)
    assert np.array_equal(invert(a, out), 1 / image[0])
    assert_close(out, 1 / image, 0)
    a[30, 5] = image[30, 5] = out[...] = 0
    for pair in (a, out), (image, want):
        with pytest.raises(ZeroDivisionError):
            invert(*pair)
    assert_close(out, want, 0)
    del pair
    assert sys.getrefcount(out) == count


def test_a_decode_past_the_limit_is_refused_unless_it_is_lent(kind):
    a, out = stored(COINS, kind), dk.zeros(COINS.shape)
    with dk.options(max_dense_bytes=1000):
        if kind != "dense":
            with pytest.raises(dk.DensifyError, match="numba"):
                invert(out, a)
        with a.as_ndarray() as x:
            assert weighted(x) == weighted.py_func(COINS)


@numba.njit("f8(f8[:])")
def first(row):
    return row[0]


def test_an_explicit_signature_needs_a_loan(kind):
    a = stored(COINS, kind)
    with pytest.raises(TypeError):
        first(a[3])
    with a[3].as_ndarray() as row:
        assert first(row) == COINS[3, 0]


def test_a_vectorized_function_streams(kind):
    stretch = numba.vectorize(lambda x, gain: min(x * gain, 255.0))
    with dk.options(max_dense_bytes=1000):
        got = stretch(stored(COINS, kind), 2)
    assert_close(got, np.minimum(COINS * 2, 255), 0)


@numba.njit
def carry(one, other):
    for i in range(1, len(one)):
        one[i] += other[i - 1]


def test_arguments_that_overlap(kind):
    a, want = stored(COINS, kind), COINS.copy()
    for image in a, want:
        carry(image, image)
        carry(image[0], image[1])
    if a.storage == "dense":
        carry(want[1:], want[:-1])
        carry(a[1:], a[:-1])
    else:
        with pytest.raises(ValueError, match="overlap"):
            carry(a[1:], a[:-1])
    for image in a, want:
        carry(image[1:], COINS)
    assert_close(a, want)
