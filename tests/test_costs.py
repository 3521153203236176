"""Calls that could pass the budget, follow the dense size, loop in Python or outlast Ctrl-C."""

import io
import os

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._functions.reducers import OrderedReducer
from duckdarray._functions.scans import stencils
from tests.helpers import assert_eq, check, peak_bytes, sample, stored, tiny

KIB = 1 << 10
VALUES = np.zeros(1 << 19)  # 4 MiB
VALUES[::1024] = 1 / 512


def drawn(a, *args):
    return (dk if isinstance(a, dk.DuckArray) else np).random.default_rng(0).choice(*args, p=a)


BOUNDED = {
    "insert with a slice": lambda a: np.insert(a, slice(None, None, 2), 1),
    "insert backwards": lambda a: np.insert(a, slice(None, 5, -2), a[6::2]),
    "insert with a mask": lambda a: np.insert(a, a > 0, 1),
    "delete with a slice": lambda a: np.delete(a, slice(None, None, 2)),
    "repeat": lambda a: np.repeat(a, (a * 512 + 1).astype(int)),
    "choice": lambda a: drawn(a, a.size, 10),
    "choice among elements": lambda a: drawn(a, a[::-1], (3, 4)),
    "narrow pieces": lambda a: np.stack(list(a.reshape(256, -1)[np.arange(256) ^ 1]), 1),
}


@pytest.mark.parametrize("name", BOUNDED)
def test_memory_is_bounded(name):
    with tiny(64 * KIB, work_bytes=1024 * KIB, threads=2):
        a = dk.compressed(VALUES)
        check(BOUNDED[name], (a, VALUES))
        assert peak_bytes(lambda: BOUNDED[name](a)) < VALUES.nbytes * 0.6


@pytest.mark.parametrize("keywords", [{}, {"fmt": "%g", "delimiter": ";", "header": "h"}])
@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_savetxt_of_wide_rows(dtype, keywords, monkeypatch):
    monkeypatch.setattr("duckdarray._functions.files.numpy_saving._COLUMNS", 1000)
    values, ours, theirs = sample((2, 12_050), dtype), io.StringIO(), io.StringIO()
    with tiny(1024):
        np.savetxt(ours, a := dk.compressed(values), **keywords)
        np.savetxt(theirs, values, **keywords)
        assert ours.getvalue() == theirs.getvalue()
        peaks = [peak_bytes(lambda x=x: np.savetxt(os.devnull, x, **keywords)) for x in (a, values)]
        assert peaks[0] - io.DEFAULT_BUFFER_SIZE < (peaks[1] - io.DEFAULT_BUFFER_SIZE) / 2


THREADED = {
    "std": lambda a: a.std(axis=1),
    "arithmetic": lambda a: (np.sqrt(a) * a).sum(axis=0),
    "median": lambda a: np.median(a, axis=0),
    "product": lambda a: a @ np.ones((1024, 2)),
    "transpose": lambda a: a.T.copy(),
    "sort": lambda a: np.sort(a, axis=None),
}


@pytest.mark.parametrize("name", THREADED)
def test_many_threads_keep_to_the_budget(name):
    values = np.random.default_rng(0).integers(0, 2, (8192, 1024), "u1")
    with tiny(64 * KIB, work_bytes=2048 * KIB, memory_bytes=256 * KIB, threads=64):
        a = dk.compressed(values)
        THREADED[name](a[:200])  # imports
        assert peak_bytes(lambda: THREADED[name](a)) < 2 * 2048 * KIB


@pytest.mark.parametrize("rows", [10**6 + 1, 10**6 - 1])
def test_resizing_a_sparse_array_visits_only_its_entries(rows):
    a = dk.zeros((10**6, 10**6), storage="sparse")  # a visit to every element is refused
    a[1, 1] = a[-1, -1] = 1
    for resized in np.resize(a, (rows, 10**6)), (a.resize((rows, 10**6), refcheck=False) or a):
        assert (resized.shape, resized.storage, resized[1, 1]) == ((rows, 10**6), "sparse", 1)
        assert resized.nnz == resized.sum() == 1 + (rows > 10**6)


@pytest.mark.parametrize(("shape", "axis"), [((6000,), 0), ((3000, 2), 0), ((3000, 2), 1)])
def test_an_ordered_reduction_with_a_mask_takes_few_calls(shape, axis, monkeypatch):
    calls, start = [], OrderedReducer.__init__

    class Counting:
        def __call__(self, *args, **keywords):
            calls.append(np.subtract(*args, **keywords))

        def reduce(self, *args, **keywords):
            calls.append(np.subtract.reduce(*args, **keywords))
            return calls[-1]

    monkeypatch.setattr(OrderedReducer, "__init__", lambda x, _, *rest: start(x, Counting(), *rest))
    values = sample(shape, "f8")
    with tiny(8 * KIB):
        pair = stored(values, "compressed"), values
        check(lambda a: np.subtract.reduce(a, axis, where=a > 2, initial=1), pair)
    assert 0 < len(calls) < 40


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("lengths", [(90, 40), (37, 90), (41, 41)])
def test_a_long_kernel_slides_in_steps_that_can_be_stopped(function, mode, lengths, monkeypatch):
    checks = []
    monkeypatch.setattr(stencils, "_PRODUCTS", 200)
    monkeypatch.setattr(stencils, "check_cancelled", lambda: checks.append(1))
    a, v = (sample((length,), "c16", length) for length in lengths)
    with tiny(256):
        got = function(stored(a, "compressed"), v, mode)
    assert_eq(got, function(a, v, mode), close=True)
    assert len(checks) >= got.size * min(lengths) / 200
