"""Histograms, bincount, digitize and covariance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._functions.statistics.binning import _EvenBins
from tests.helpers import REALS, check, pairs, peak_bytes, shapes, tile_sizes, tiny

BINS = st.sampled_from([1, 4, 10, 0, [-1, 0, 0.5, 8], [3, 1], range(9), 2.5])
RANGES = st.sampled_from([None, None, (0, 8), (-1.5, 2.1), (1, 1), (2, 0), (0, np.inf)])
RULES = ["auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges", "unknown"]


@given(data=st.data())
def test_histogram(data):
    with tiny(data.draw(tile_sizes)):
        a = data.draw(pairs(dtype=(*REALS, "?", "i1", "f2", ">f8"), special=True, writeable=False))
        bins, limits, density = data.draw(BINS), data.draw(RANGES), data.draw(st.booleans())
        check(lambda x: np.histogram(x, bins, limits, density), a)
        check(lambda x: np.histogram_bin_edges(x, bins, limits), a)
        weights = data.draw(pairs(a[1].shape, ("i4", "f4", "f8", "c16")))
        check(lambda x, w: np.histogram(x, bins, limits, weights=w), a, weights, close=True)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("dtype", "limits"), [("f8", None), ("f4", (-20, 31.5)), ("i1", None), ("i8", (900, 999))]
)
def test_estimated_bins(rule, dtype, limits):
    values = (np.random.default_rng(0).gamma(2, 25, (20, 9)).clip(0, 220) - 100).astype(dtype)
    with tiny(96):
        check(lambda x: np.histogram(x, rule, limits), (dk.compressed(values), values))
        check(lambda x: np.histogram_bin_edges(x * 0, rule), (dk.compressed(values), values))


@given(data=st.data())
def test_even_bins_agree_with_numpy_beside_every_edge(data):
    dtype = np.dtype(data.draw(st.sampled_from(["f4", "f8", "i8", "i4"])))
    bins = data.draw(st.sampled_from([1, 3, 64, 254, 255, 1000]))
    scale = data.draw(st.sampled_from([1, 1e-3, 1e6, *[1e-30, 1e30] * (dtype.kind == "f")]))
    low = data.draw(st.floats(-1000, 1000)) * scale
    kind = data.draw(st.sampled_from([float, np.float32, np.float64]))
    limits = kind(low), kind(low + data.draw(st.floats(0.5, 1000)) * scale)
    edges = np.linspace(*limits, bins + 1).astype(dtype)
    steps = np.arange(-40, 41)[:, None] * (np.spacing(edges) if dtype.kind == "f" else 1)
    spread = np.random.default_rng(0).uniform(*map(float, limits), 3000).astype(dtype)
    odd = [np.nan, np.inf, -np.inf, 0, np.finfo(dtype).max] if dtype.kind == "f" else [0]
    values = np.concatenate([(edges + steps).ravel(), odd, spread], dtype=dtype, casting="unsafe")
    with tiny(1 << 14):
        check(lambda x: np.histogram(x, bins, limits), (dk.compressed(values), values))


def test_even_bins_leave_little_in_doubt():
    values = np.random.default_rng(0).uniform(250, 310, 100_000).astype("f4")
    kernel = _EvenBins(np.histogram_bin_edges(values, 64, (257, 307)))
    assert kernel.usable
    assert 0 < kernel.count(values)[1].sum() < 200


@pytest.mark.parametrize("storage", ["compressed", "dense"])
@pytest.mark.parametrize("bins", [64, 7, [-50, 0, 0.5, 255], "sturges"])
def test_narrowed_and_constant_tiles(bins, storage):
    rng = np.random.default_rng(0)
    ranges = [(0, 256), (-99, 9), (0, 9999), (-999, 999), (7, 8), (0, 10**6)]
    parts = [rng.integers(low, high, 9000) for low, high in ranges]
    values = np.concatenate([*parts, rng.random(9000).astype("f4"), np.zeros(9000)])
    values = np.append(values, rng.normal(-9, 30, 9000).clip(0))
    with tiny(1 << 15):
        a = dk.asarray(values, storage=storage), values
        check(lambda x: np.histogram(x, bins), a)
        check(lambda x: np.histogram(x, bins, (0, 256)), a)
        for part in values[:9000], values[18000:27000], abs(values):
            whole = part.astype(int)
            check(np.bincount, (dk.compressed(whole), whole))


@given(data=st.data())
def test_several_variables(data):
    with tiny(data.draw(tile_sizes)):
        count, density = data.draw(st.integers(0, 30)), data.draw(st.booleans())
        x, y = (data.draw(pairs((count,), REALS, special=True)) for _ in range(2))
        weights = data.draw(pairs((count,), REALS))
        bins = data.draw(st.sampled_from([3, (2, 4), [0, 1, 4, 8], ([0, 1, 2], 3), (1, 2, 3, 0)]))
        limits = data.draw(st.sampled_from([None, [(0, 8), (-1, 1)], [None, (0, 2)]]))
        check(lambda x, y: np.histogram2d(x, y, bins, limits, density), x, y)
        check(lambda x, y, w: np.histogram2d(x, y, bins, limits, weights=w), x, y, weights)
        matrix = data.draw(pairs((count, data.draw(st.integers(1, 3))), REALS))
        check(lambda m, w: np.histogramdd(m, bins, limits, weights=w), matrix, weights)
        check(lambda m: np.histogramdd(m, 3, density=density), matrix)
        check(lambda x: np.histogramdd(x, 3), x)


@given(data=st.data())
def test_bincount(data):
    with tiny(data.draw(tile_sizes)):
        x = data.draw(pairs(shapes(1, 1, 0, 40), ("?", "u1", "i4", "i8")))
        weights = data.draw(pairs(x[1].shape, REALS))
        least, factor = (
            data.draw(st.sampled_from([0, 20, -1])),
            data.draw(st.sampled_from([1, 500])),
        )
        check(lambda x: np.bincount(x, minlength=least), x)
        check(lambda x: np.bincount(abs(x) * np.int64(factor)), x)
        check(lambda x, w: np.bincount(abs(x) * np.int64(factor), w, least), x, weights)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.bincount(a),
        lambda a: np.bincount(a[:, 0] * 0.5),
        lambda a: np.bincount(a[:, 0], a[1:, 0]),
        lambda a: np.bincount(a[:, 0], a[:, 0] * 1j),
        lambda a: np.histogram(a, weights=a[0]),
        lambda a: np.histogram(a, "auto", weights=a),
        lambda a: np.histogram(a, a[:, 0], (a[0, 0, ...], a[1, 1, ...])),
        lambda a: np.histogram(np.arange(99), a[:, 0]),
        lambda a: np.histogram(a.astype("M8[s]"), np.array([0, 5, 50], "M8[s]")),
        lambda a: np.histogram2d(a[:, 0], a[1:, 1]),
        lambda a: np.histogramdd([a[:, 0], a[:, 1], list(range(20))], 2),
        lambda a: np.histogramdd(a[None]),
        lambda a: np.digitize(a * 1j, [0, 1]),
        lambda a: np.digitize(7, a[::-1, 0]),
    ],
)
def test_mixed_operands_and_bad_input(call):
    values = np.arange(60).reshape(20, 3)
    with tiny():
        check(call, (dk.compressed(values), values))


@given(data=st.data())
def test_digitize(data):
    with tiny(data.draw(tile_sizes)):
        a = data.draw(pairs(dtype=REALS, special=True, writeable=False))
        bins = data.draw(st.sampled_from([[], [1], [-1, 0.3, 0.3, 5], [5, 1, 0], [1, 0, 2]]))
        right = data.draw(st.booleans())
        check(lambda x: np.digitize(x, bins, right), a)


@given(data=st.data())
def test_covariance(data):
    with tiny(data.draw(tile_sizes)):
        rowvar, count = data.draw(st.booleans()), data.draw(st.integers(4, 12))
        forms = [(count,), *[(n, count) if rowvar else (count, n) for n in (1, 3)]]
        m, y = (data.draw(pairs(st.sampled_from(forms), ("i4", "f4", "f8", "c16"))) for _ in "my")
        m, y = ([x + np.arange(x.size).reshape(x.shape) ** 2 for x in pair] for pair in (m, y))
        how = data.draw(st.sampled_from([{}, {"bias": True}, {"ddof": 2}, {"ddof": 0.5}]))
        check(lambda m: np.cov(m, rowvar=rowvar, **how), m, close=True)
        check(lambda m: np.corrcoef(m, rowvar=rowvar), m, close=True)
        check(lambda m, y: np.corrcoef(m, y, rowvar), m, y, close=True)
        w = data.draw(pairs((count,), "u1"))
        names = data.draw(st.sets(st.sampled_from(["fweights", "aweights"])))

        def weighted(m, y, w):
            return np.cov(m, y, rowvar, **how, **{name: w + float(len(name)) for name in names})

        check(weighted, m, y, w, close=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.cov(a, dtype="f4"),
        lambda a: np.corrcoef(a, dtype="f4"),
        lambda a: np.cov(a, dtype="i8"),
        lambda a: np.cov(a[None]),
        lambda a: np.cov(a[:0]),
        lambda a: np.cov(a[:, :1]),
        lambda a: np.cov(a[:1], rowvar=False),
        lambda a: np.cov(a, a[:, 1:]),
        lambda a: np.cov(a, fweights=a[0]),
        lambda a: np.cov(a, aweights=-a[0]),
        lambda a: np.cov(a, aweights=a[0] * 0),
        lambda a: np.cov(np.ones(9), aweights=a[0]),
    ],
)
def test_covariance_keywords_and_bad_input(call):
    values = np.random.default_rng(0).random((4, 9))
    with tiny():
        check(call, (dk.compressed(values), values), close=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.histogram(a, 64),
        lambda a: np.histogram(a, "auto"),
        lambda a: np.histogram(a, [0, 0.1, 1], weights=a),
        lambda a: np.histogramdd(a.reshape(-1, 2)),
        lambda a: np.bincount((a * 99).astype(int).ravel(), a.ravel()),
        lambda a: np.corrcoef(a.reshape(-1, 50), rowvar=False),
    ],
)
def test_memory_is_bounded(call):
    values = np.random.default_rng(0).random((3000, 250))
    call(values[:2])  # NumPy imports modules on first use, which would count
    with tiny(1 << 16, work_bytes=1 << 20, threads=2):
        a = dk.compressed(values)
        assert peak_bytes(lambda: call(a)) < values.nbytes / 2


def test_many_variables_take_one_grid():
    values = np.random.default_rng(0).random((500, 8))
    with dk.options(tile_bytes=8000, threads=2):
        array = dk.compressed(values)
        check(lambda a: np.histogramdd(a, 2), (array, values))
        assert peak_bytes(lambda: np.histogramdd(array, 4)) < 4 * 8 * 4**8  # NumPy's has 6**8 cells
