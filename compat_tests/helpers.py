"""Running a library's code on ndarrays and on DuckArrays, and comparing the two."""

import numpy as np

import duckdarray as dk
from tests.helpers import stored


def undecoded(*arrays):
    """Options under which decoding the largest of `arrays` whole raises, whoever asks for it."""
    return dk.options(max_dense_bytes=max(array.nbytes for array in arrays) - 1)


def assert_close(got, want, rtol=1e-7):
    """Assert a DuckArray of NumPy's shape, dtype and values, or a tuple of them."""
    if isinstance(want, (tuple, list)):
        for one, other in zip(got, want, strict=True):
            assert_close(one, other, rtol)
        return
    # A library that picks an element gets a NumPy scalar, as it would from an ndarray.
    assert isinstance(got, (dk.DuckArray, np.generic)), f"expected a DuckArray, got {type(got)}"
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind in "fc":
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol * scale)
    else:
        np.testing.assert_array_equal(got, want)


def compare(function, storage, *arrays, rtol=1e-7):
    """Assert that `function` gives NumPy's answer as DuckArrays, and changes no operand."""
    ducks = [stored(array, storage) for array in arrays]
    with undecoded(*arrays):
        got = function(*ducks)
    assert_close(got, function(*[array.copy() for array in arrays]), rtol)
    assert_close(ducks, arrays, 0)
    assert all(duck.storage == storage for duck in ducks)
    return got
