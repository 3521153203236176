"""Kinds of fault that chunked arrays are prone to. Each program must give NumPy's answer."""

import numpy as np
import pytest

from tests.helpers import STORAGES, check, stored, tiny

PROGRAMS = [
    "v = a[2:5]; v += 1",
    "a[1][2] = 9",
    "np.add(b[0], b[1], out=a[3])",
    "r = a + b; a[:] = 0",
    "a[1:] += a[:-1]",
    "a -= a[0]",
    "r = a.astype('f4'); r += b",
    "r = a.astype('i8'); r += 0.5",
    "u = np.full_like(a, 200, 'u1'); r = np.add(u, u, dtype='i4')",
    "a[0, :4] = [1, 5, np.nan, 2]; r = np.argmax(a)",
    "r = a.reshape(2, 3, 8)[0, :, [1, 3]]",
    "r = np.add.reduce(a.astype('i8'))",
    "a[:] = -0.0; r = np.signbit(a)",
    "r = np.cumsum(a, axis=1)",
    "r = np.percentile(a, [10, 50, 99])",
    "np.copyto(a, b)",
    "np.putmask(a, b > 0, b)",
    "np.fill_diagonal(a, 7)",
    "r = np.block([[a[:, :3], b[:, 3:]], [a], [1, b[0, 1:]]])",
]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_gives_numpys_answer(program, storage):
    def run(a, b):
        names = {"np": np, "a": a, "b": b}
        exec(program, names)
        return names.get("r")

    values = np.random.default_rng(0).normal(0, 9, (2, 6, 8))
    with tiny(24):
        check(run, *[(stored(x, storage), x) for x in values])
