"""Streamed functions whose other tests need not draw a view of several tiles."""

import numpy as np
import pytest

from tests.helpers import STORAGES, check, stored, tiny

CALLS = {
    "linspace": lambda a: np.linspace(a[:, 0], a[:, 1], 3),
    "meshgrid": lambda a: np.meshgrid(a[:, 0], a[0]),
    "kron": lambda a: np.kron(a, a[:2, :3]),
    "dstack": lambda a: np.dstack([a, a.T]),
    "histogram_bin_edges": lambda a: np.histogram_bin_edges(a, "fd"),
    "corrcoef": np.corrcoef,
    "log2": np.emath.log2,
    "log10": np.emath.log10,
    "arccos": np.emath.arccos,
    "nancumprod": lambda a: np.nancumprod(a, 0),
    "outer": lambda a: np.linalg.outer(a[:, 0], a[1]),
    "cross": lambda a: np.cross(a[:, :3], a[:, 3:]),
    "cholesky": np.linalg.cholesky,
    "eig": np.linalg.eig,
    "eigvals": np.linalg.eigvals,
    "ihfft": np.fft.ihfft,
    "irfft2": np.fft.irfft2,
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", CALLS)
def test_gives_numpys_answer(name, storage):
    values = np.random.default_rng(0).normal(size=(7, 12))
    values[:0:-1, ::2] += 9 * np.eye(6)  # so that the view is positive definite
    with tiny(24):
        pair = [x[:0:-1, ::2].T for x in (stored(values, storage), values)]
        check(CALLS[name], pair, close=True)
