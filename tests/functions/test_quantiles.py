"""Medians and quantiles, by every route."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._functions.statistics import order_statistics, quantiles
from tests.helpers import assert_eq, axes_of, budgets, check, pairs, peak_bytes, shapes, tiny

METHODS = [
    *("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"),
    *("hazen", "weibull", "linear", "median_unbiased", "normal_unbiased"),
    *("lower", "higher", "midpoint", "nearest"),
]
SHAPES = st.one_of(shapes(), shapes(1, 1, 20, 150), st.sampled_from([(40, 3), (2, 50), (2, 33, 2)]))
LEVELS = st.sampled_from([0, 1, 0.5, 0.3, 0.99, [0.25, 0.7, 0.1], [0, 1], [[0.2], [0.9]], 1.5])


def unsigned_zeros(result):
    """Which of 0.0 and -0.0 a partition leaves at a rank is arbitrary."""
    result = result if result.ndim else result[()]  # NumPy gives some 0-d arrays
    return result + 0 if result.dtype.kind == "f" else result


@pytest.mark.parametrize("function", [np.median, np.nanmedian])
@given(data=st.data())
def test_median(function, data):
    with budgets(data):
        kinds = ("?", "i1", "i8", "f2", "f4", "f8", ">f8", "m8[ms]")
        a = data.draw(pairs(SHAPES, kinds, special=True, writeable=False))
        axis, keepdims = data.draw(axes_of(a[1].ndim)), data.draw(st.booleans())
        check(lambda x: unsigned_zeros(function(x, axis, keepdims=keepdims)), a)


@pytest.mark.parametrize("function", [np.quantile, np.percentile, np.nanquantile, np.nanpercentile])
@given(data=st.data())
def test_quantiles(function, data):
    with budgets(data):
        q, method = data.draw(LEVELS), data.draw(st.sampled_from(METHODS))
        # With NaNs and an array of levels, NumPy's dtype depends on where the NaNs fall.
        kinds = ("u1", "i8", "f8", *["f2", "f4"] * np.isscalar(q))
        a = data.draw(pairs(SHAPES, kinds, special=True, writeable=False))
        if "percentile" in function.__name__:
            q = np.multiply(q, 100).tolist()
        axis, keepdims = data.draw(axes_of(a[1].ndim)), data.draw(st.booleans())
        assume(axis != () or np.ndim(q) < 2)  # NumPy's nan functions then misplace an axis
        check(lambda x: unsigned_zeros(function(x, q, axis, method=method, keepdims=keepdims)), a)


@pytest.mark.parametrize("function", [np.quantile, np.nanpercentile])
@given(data=st.data())
def test_weighted_quantiles(function, data):
    with budgets(data):
        shape = tuple(length or 1 for length in data.draw(SHAPES))
        a = data.draw(pairs(shape, ("i4", "f8"), special=True))
        axis = data.draw(axes_of(a[1].ndim, several=False))
        if axis is not None and function is np.quantile and data.draw(st.booleans()):
            shape = (shape[axis],)
        weights = data.draw(pairs(shape, "u1"))
        q = data.draw(LEVELS)
        q = q if function is np.quantile else np.multiply(q, 100).tolist()

        def call(x, w):
            return unsigned_zeros(function(x, q, axis, method="inverted_cdf", weights=w + 0.25))

        check(call, a, weights)


@pytest.mark.parametrize("work_bytes", [256, 1 << 16])
@pytest.mark.parametrize(
    "call",
    [
        lambda a, out: np.median(a, 0, out),
        lambda a, out: np.nanquantile(a, 0.4, 0, out),
        lambda a, out: np.percentile(a, [10, 50, 60], out=out),
        lambda a, out: np.median(a, 1, out),
        lambda a, out: np.median(a + 0, 0, overwrite_input=True),
        lambda a, out: np.median(a * (1 - 2j), 0),
        lambda a, out: np.quantile(a * 1j, 0.5),
        lambda a, out: np.quantile(a, [], 0),
        lambda a, out: np.quantile(a, out + 0.3, 0),
        lambda a, out: np.quantile(a, np.linspace(0, 1, 50), 1),
        lambda a, out: np.quantile(a.astype("f4"), [0.1, 0.37], 0),
        lambda a, out: np.quantile(a.astype("i8").astype("M8[s]"), 0.37, 0),
        lambda a, out: np.quantile(a.astype("U3"), 0.37, method="lower"),
        lambda a, out: np.quantile(a, 0.5, method="unknown"),
        lambda a, out: np.quantile(a, 0.5, weights=a),
        lambda a, out: np.quantile(a, [0, 0.5, 1], weights=a > 30, method="inverted_cdf"),
        lambda a, out: np.quantile(a, 0.5, weights=a - 1, method="inverted_cdf"),
        lambda a, out: np.quantile(a, 0.5, weights=out, method="inverted_cdf"),
    ],
)
def test_keywords_and_bad_input(call, work_bytes):
    values = np.random.default_rng(0).permutation(120).reshape(40, 3) * 0.7
    with tiny(48, work_bytes=work_bytes):
        check(call, *[(dk.compressed(x), x) for x in (values, np.zeros(3))])


def long_lanes(kind, shape):
    rng = np.random.default_rng(1)
    noise = rng.standard_normal(shape)
    ramp = np.arange(noise.size).reshape(shape)
    return {
        "noise": noise.astype("f4"),
        "bytes": rng.integers(0, 256, shape).astype("f4"),
        "background": np.where(noise > 0.7, rng.integers(0, 256, shape), 0.0),
        "mixed tiles": np.where(ramp < noise.size // 2, np.rint(noise * 20), noise * 20),
        "steps": (ramp // (noise.size // 7)).astype(">i4"),
        "falling": -ramp,
        "huge": rng.integers(2**64 - 999, 2**64, shape, np.uint64),
        "infinite": np.where(abs(noise) > 1, noise * np.inf, noise),
        "some NaN": np.where((noise > 1) & (ramp % 2 == 0), np.nan, noise),
        "all NaN": np.where(ramp > 20, np.nan, noise),
    }[kind]


KINDS = ["noise", "bytes", "background", "mixed tiles", "steps", "falling", "huge", "infinite"]
KINDS += ["some NaN", "all NaN"]


@pytest.fixture
def selected(monkeypatch):
    """Whether each selection gave the answer."""
    outcomes = []

    def spy(*args):
        result = order_statistics.select(*args)
        outcomes.append(result is not None)
        return result

    monkeypatch.setattr(quantiles, "select", spy)
    return outcomes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("shape", "axis", "work_bytes"),
    [((4100, 50), 0, 1 << 23), ((3, 5001, 2), 1, 1 << 18), ((300, 200), None, 1 << 15)],
)
def test_selection(kind, shape, axis, work_bytes, selected):
    values, back = long_lanes(kind, shape), None if axis is None else -1 - axis
    with tiny(values.nbytes // 24, work_bytes=work_bytes):
        a = dk.compressed(values), values
        check(lambda x: unsigned_zeros(np.median(x, axis)), a)
        check(lambda x: unsigned_zeros(np.nanquantile(x.T, [0, 0.31, 1], back)), a)
    assert selected == [True, True]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [100, 101])
def test_rows_that_are_partitioned_or_sorted(kind, length):
    values = long_lanes(kind, (12, length))
    with tiny(1 << 12):
        a = dk.compressed(values), values
        check(lambda x: unsigned_zeros(np.median(x, 1)), a)
        for q in 0.0, 0.37, 1.0:
            check(lambda x, q=q: unsigned_zeros(np.nanquantile(x, q, 1, method="hazen")), a)


@given(data=st.data())
def test_selection_through_views(data):
    with tiny(data.draw(st.sampled_from([1 << 13, 1 << 15]))):
        a = data.draw(pairs((65, 2, 64, 2), ("i1", "i8", "f4"), special=True))
        axis = data.draw(st.sampled_from([None, (0, 2), (2, 1, 0), (0, 2, 3)]))
        function = data.draw(st.sampled_from([np.median, np.nanmedian]))
        check(lambda x: unsigned_zeros(function(x, axis)), a)


def test_selection_on_dense_storage(selected):
    values = long_lanes("noise", (5000, 60))
    with tiny(1 << 14):
        check(lambda x: np.percentile(x[::-1, ::2], 90, 0), (dk.asarray(values), values))
    assert selected == [True]


def test_a_bracket_that_misses_costs_only_time(selected, monkeypatch):
    monkeypatch.setattr(order_statistics, "_DEVIATIONS", 0)
    values = long_lanes("noise", (5000, 8))
    with tiny(1 << 12):
        check(lambda x: np.median(x, 0), (dk.compressed(values), values))
    assert selected == [False]


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.median(a, 0),
        lambda a: np.median(a[:4000], 0),
        lambda a: np.percentile(a, 90),
        lambda a: np.percentile(a, np.arange(0, 101, 5)),
    ],
)
def test_memory_is_bounded(call):
    values, results = np.random.default_rng(0).random((8000, 125)), []
    want = call(values)  # NumPy imports modules on first use, which would count
    with tiny(1 << 16, work_bytes=1 << 21, threads=2):
        a = dk.compressed(values)
        assert peak_bytes(lambda: results.append(call(a))) < values.nbytes / 2
    assert_eq(results[0], want)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.median(a, 0),
        lambda a: np.nanpercentile(a, [5, 50]),
        lambda a: np.sort(a, None),
        lambda a: np.unique(a, True, True, True),
        lambda a: np.histogram(a, "auto"),
        lambda a: np.searchsorted(np.sort(a[:, 0]), a),
        lambda a: np.setxor1d(a[:50], a[20:]),
    ],
)
def test_dense_operands_in_a_workspace_and_files(call, tmp_path):
    values = np.random.default_rng(0).integers(500, size=(150, 7)) * 0.5
    with tiny(256, work_bytes=1 << 13):
        with dk.workspace("order statistics"):
            check(call, (dk.asarray(values), values))
        dk.save(tmp_path / "a.b2nd", dk.compressed(values))
        check(call, (dk.open(tmp_path / "a.b2nd"), values))
