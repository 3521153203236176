"""The options that hand other libraries what they expect of NumPy."""

import os

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import EVERY_STORAGE, assert_eq, run_python, sample, stored, tiny

VALUES = sample((40, 6), "f8")
NEW = """
a[[3, 1]]
a[a[:, 0] > 7]
a[0] + 1, 1 - a[0], -a[1], a[0] ** 2, a[0] == a[1]
divmod(a[0], 2)
a[:2] @ a[0], np.ones(6) * a[0], np.sqrt(abs(a[0])), np.maximum.reduce(a)
a.max(0), a.argmin(axis=0), a[0].copy(), a[0].astype("f4"), a[:2].flatten(), a[0].clip(0, 1)
a[:2].T.reshape(-1), a.take([1], 0), a.flat[3:9]
np.stack([a[0], a[1]]), np.where(a[0] > 0, a[1], 0), np.median(a, axis=0), np.zeros_like(a[0])
np.unique(a[:3], return_counts=True)
np.linalg.qr(a[:2])
""".strip().splitlines()


@pytest.fixture(params=EVERY_STORAGE)
def a(request):
    with tiny(256, small_results="ndarray", fallback="allow"):
        yield stored(VALUES, request.param)


@pytest.mark.parametrize("code", NEW)
def test_a_small_new_result_is_an_ndarray(code, a):
    got, want = (eval(code, {"np": np, "a": x}) for x in (a, VALUES))
    for one, other in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        assert type(one) is np.ndarray
        np.testing.assert_array_equal(one, other, strict=True)
        one[...] = 1
    assert_eq(a, VALUES)


def test_views_operands_and_large_results_stay_ours(a):
    row = a[0]
    views = a[1], a.T[0], row.reshape(2, 3), np.flip(row), np.ravel(a=row), *np.split(row, 2)
    assert all(type(view) is dk.DuckArray and np.shares_memory(view, a) for view in views)
    assert np.add(row, 1, out=row) is np.sum(a[1:3], axis=0, out=row) is row.astype("f8", copy=0)
    row += 1
    assert_eq(a[0], VALUES[1:3].sum(0) + 1)
    assert_eq(a[1:] * 2, VALUES[1:] * 2)
    assert_eq(np.zeros(2, like=a), np.zeros(2))


def test_the_namespace_keeps_to_the_standard(a):
    results = dk.sum(a), dk.add(a[0], 1), dk.sort(a[0]), dk.tanh(dk.asarray([1j])), dk.ones(2)
    results += *dk.unique_counts(a[0]), *dk.linalg.svd(a[:2]), dk.fft.fft(a[0]), dk.median(a, 0)
    results += dk.random.default_rng(0).permutation(a[0]), dk.take(a, dk.asarray([0]), axis=0)
    assert {type(result) for result in results} == {dk.DuckArray}


def test_the_tile_is_the_operands_if_that_is_larger():
    a = dk.compressed(VALUES)
    with tiny(small_results="ndarray"):
        assert type(a + 1) is np.ndarray


def test_numpy_shuffles_a_batch(a):
    batch, want = a[[5, 1, 9, 30]], VALUES[[5, 1, 9, 30]]
    for rows in batch, want:
        np.random.default_rng(0).shuffle(rows)
    assert np.array_equal(batch, want)


@pytest.mark.parametrize("index", [0, ...], ids=["small", "large"])
@pytest.mark.parametrize("storage", EVERY_STORAGE[1:])
def test_writeable_copies(storage, index):
    with tiny(256):
        a = stored(VALUES, storage)[index]
        assert not np.asarray(a).flags.writeable
        with dk.options(writeable_copies=True):
            np.asarray(a)[...] = 99
        assert_eq(a, VALUES[index])


def test_the_environment_sets_both():
    code = """
        import numpy as np, duckdarray as dk
        a = dk.compressed([1, 2])
        print(type(a + 1).__name__, np.asarray(a).flags.writeable)
    """
    variables = {"DUCKDARRAY_SMALL_RESULTS": "ndarray", "DUCKDARRAY_WRITEABLE_COPIES": "1"}
    assert run_python(code, env=os.environ | variables) == "ndarray True\n"
    with pytest.raises(AssertionError, match="DUCKDARRAY_WRITEABLE_COPIES must be one of"):
        run_python(code, env=os.environ | {"DUCKDARRAY_WRITEABLE_COPIES": "maybe"})
