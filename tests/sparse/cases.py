"""Operands that are really sparse, and a check against NumPy and the general paths."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._storage.sparse.storage import SparseStorage
from tests.helpers import check, sample, tiny

N = 10**6

seeds = st.integers(0, 1 << 30)


@contextmanager
def general_paths():
    """Within this block sparse storage gives no form, so every function must read it."""
    with (
        mock.patch.object(SparseStorage, "_form", return_value=None),
        mock.patch.object(SparseStorage, "_take", return_value=False),
    ):
        yield


def fills(dtype):
    kind = np.dtype(dtype).kind
    return [0, 0, 0, 1, np.nan, -0.0, -2.5] if kind in "fc" else [0, 0, 1] if kind in "biu" else [0]


def pair(rng, shape, dtype="f8", fill=None, special=True, storage="sparse"):
    """Return a sparse array and an equal ndarray, both seen through the same random view."""
    order, steps = np.arange(len(shape)), np.ones(len(shape), int)
    if rng.random() < 0.6:
        order, steps = rng.permutation(order), rng.choice([1, 1, 1, -1, 2], len(shape))
    margin = int(rng.integers(2))
    whole = [shape[axis] * abs(steps[axis]) + margin for axis in order]
    values = sample(whole, dtype, int(rng.integers(1000)), special)
    if fill is None:
        fill = fills(dtype)[rng.integers(len(fills(dtype)))]
    blank = rng.random(whole) >= rng.choice([0, 0.08, 0.08, 0.4, 1])
    values[blank] = fill if np.dtype(dtype).kind in "biufc" else np.zeros((), dtype)
    if storage == "sparse":
        duck = dk.sparse(values, fill)
    else:
        duck = dk.asarray(values, copy=True, storage=storage)
    crop = (*[slice(margin, None)] * len(shape), ...)
    index = (*[slice(None, None, step) for step in steps], ...)
    back = np.argsort(order)
    return duck[crop].transpose(back)[index], values[crop].transpose(back)[index]


def random_shape(rng, min_dims=1, max_dims=3):
    return tuple(rng.choice([1, 2, 3, 5, 8, 9], rng.integers(min_dims, max_dims + 1)).tolist())


def compare(function, operands, seed, close=False):
    """Check `function` on ``operands(rng)`` against NumPy, with the sparse paths and without.

    Return the result of the sparse paths.
    """
    with tiny(24, work_bytes=1 << 16):
        with general_paths():
            check(function, *operands(np.random.default_rng(seed)), close=close)
        return check(function, *operands(np.random.default_rng(seed)), close=close)


def huge(count=2000, seed=0):
    """Return a matrix of 10**12 elements, which only a sparse path can serve, and SciPy's equal."""
    import scipy.sparse

    rng = np.random.default_rng(seed)
    # Few distinct rows and columns, so that entries meet in sums and products.
    coords = rng.choice([0, N - 1, *np.random.default_rng(7).integers(N, size=300)], (2, count))
    values = rng.integers(-9, 10, count).astype(float)
    peer = scipy.sparse.coo_array((values, tuple(coords)), (N, N)).tocsr()
    peer.eliminate_zeros()
    return dk.from_coo(coords, values, (N, N)), peer


def assert_same_matrix(got, want):
    """Assert that a sparse result has the non-zeros of a SciPy array."""
    assert (got.storage, got.shape, got.dtype) == ("sparse", want.shape, want.dtype)
    got, want = got.to_scipy("coo"), want.tocoo()
    for matrix in got, want:
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    np.testing.assert_array_equal(got.coords, want.coords)
    np.testing.assert_allclose(got.data, want.data, rtol=1e-14)
