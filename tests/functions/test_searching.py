"""Searches and set operations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import assert_eq, budgets, check, pairs, peak_bytes, sample, shapes, tiny

KINDS = ("u1", "i8", "f4", ">f8", "c16")


def varied(data, shape, dtype=KINDS):
    """Draw an operand with many distinct values, and no negative zero."""
    duck, values = data.draw(pairs(shape, dtype, special=True))
    extra = np.random.default_rng(values.size).integers(
        data.draw(st.integers(1, 60)), size=values.shape
    )
    for array in duck, values:
        array += extra.astype(values.dtype)
    return duck, values


@given(data=st.data())
def test_searchsorted(data):
    with budgets(data):
        a, v = varied(data, shapes(1, 1, 0, 100)), varied(data, shapes())
        side = data.draw(st.sampled_from(["left", "right"]))
        check(lambda a, v: np.searchsorted(np.sort(a), v, side), a, v)
        check(lambda a, v: np.searchsorted(a, v, side, np.argsort(a)), a, v)
        check(lambda a: np.searchsorted(np.sort(a), 3.5, side), a)


@given(data=st.data())
def test_isin(data):
    with budgets(data):
        a, tests = varied(data, shapes()), varied(data, st.one_of(shapes(), st.just((90,))))
        invert = data.draw(st.booleans())
        check(lambda a, t: np.isin(a, t, invert=invert), a, tests)


@pytest.mark.parametrize("function", [np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d])
@given(data=st.data())
def test_sets(function, data):
    with budgets(data):
        one, other = (varied(data, shapes(max_dims=2), KINDS[:4]) for _ in range(2))
        check(function, one, other)
        if function is not np.union1d:
            check(lambda a, b: function(np.unique(a)[::-1], np.unique(b), True), one, other)
        if function is np.intersect1d:
            check(lambda a, b: function(a, b, return_indices=True), one, other)
            check(lambda a, b: function(np.unique(a), np.unique(b)[::-1], True, True), one, other)


@pytest.mark.parametrize("work_bytes", [256, 1 << 16])
@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.searchsorted(np.arange(50), a),
        lambda a: np.searchsorted(a, [[3], [500]], "right"),
        lambda a: np.searchsorted(a.astype("M8[s]"), a.astype("M8[m]")),
        lambda a: np.searchsorted(np.sort(a.astype("U3")), a.astype("U2")),
        lambda a: np.searchsorted(a, 3, "middle"),
        lambda a: np.searchsorted(a[None], 3),
        lambda a: np.searchsorted(a, 3, sorter=a[1:]),
        lambda a: np.searchsorted(a, 3, sorter=a * 0.5),
        lambda a: np.searchsorted(a, 3, sorter=a + 100),
        lambda a: np.isin(a, [3, 4], kind="table"),
        lambda a: np.isin(a, [3.5], kind="table"),
        lambda a: np.isin(a, a, kind="unknown"),
        lambda a: np.isin(a, a[::2], assume_unique=True, kind="sort"),
        lambda a: np.isin(7, a),
        lambda a: np.isin(a + 2**62, a[::3].astype("u8") + 2**62),
        lambda a: np.isin(a.astype("U2"), a[::2].astype("U3")),
        lambda a: np.union1d([1.5], a),
        lambda a: np.setdiff1d([1, 500], a),
    ],
)
def test_mixed_operands_and_bad_input(call, work_bytes):
    values = np.arange(80)
    with tiny(48, work_bytes=work_bytes):
        check(call, (dk.compressed(values), values))


def test_a_later_write_to_the_table_changes_no_result():
    values, table = sample(50, "f8"), np.arange(30.0)
    calls = [lambda x: np.searchsorted(table, x), lambda x: np.isin(x, table[:4])]
    calls.append(lambda x: np.digitize(x, table))
    with tiny():
        got, want = ([call(x) for call in calls] for x in (dk.compressed(values), values))
        table[:] = 99
        assert_eq(got, want)


@pytest.mark.parametrize("function", [np.searchsorted, np.isin, np.intersect1d])
def test_memory_is_bounded(function):
    values, results = np.sort(np.random.default_rng(0).random(400_000)), []
    want = function(values, values[::-40])  # NumPy imports modules on first use, which would count
    with tiny(1 << 16, work_bytes=1 << 20, threads=2):
        a = dk.compressed(values)
        peak = peak_bytes(lambda: results.append(function(a, a[::-40])))
        assert peak - results[0].stored_nbytes < values.nbytes * 0.9
    assert_eq(results[0], want)


@pytest.mark.parametrize("function", [np.isin, np.setxor1d, np.setdiff1d])
@pytest.mark.parametrize("dtype", ["U2", "S2", "M8[D]", "m8[s]"])
@pytest.mark.parametrize("count", [3, 15, 40])
def test_numbers_among_strings_and_dates(function, dtype, count):
    numbers = np.arange(60)
    with tiny():
        for one, other in (numbers, numbers.astype(dtype)), (numbers.astype(dtype), numbers):
            check(function, *[(dk.compressed(x), x) for x in (one, other[:count])])
