"""Sorts and partitions, by lanes and by merging."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import (
    EVERY_KIND,
    RECORD,
    assert_eq,
    axes_of,
    budgets,
    check,
    numpy_since,
    pairs,
    peak_bytes,
    sample,
    shapes,
    tiny,
)

#: Lanes of a few dozen elements, which the smallest budgets cannot hold.
SHAPES = st.one_of(shapes(), shapes(1, 1, 20, 150), st.sampled_from([(40, 3), (2, 50), (2, 33, 2)]))


def unsigned_zeros(array):
    """An unstable sort may put 0.0 and -0.0 in either order."""
    return array + 0 if array.dtype.kind == "f" else array


@given(data=st.data())
@pytest.mark.parametrize("how", [{}, {"stable": True}, {"kind": "mergesort"}])
def test_sort(how, data):
    with budgets(data):
        a = data.draw(pairs(SHAPES, EVERY_KIND, special=True, writeable=False))
        axis = data.draw(axes_of(a[1].ndim, several=False))
        if how:
            check(lambda x: np.sort(x, axis, **how), a)
            check(lambda x: np.argsort(x, axis, **how), a)
        else:
            check(lambda x: unsigned_zeros(np.sort(x, axis)), a)


def taken(values, indices, axis):
    return np.take_along_axis(values, np.asarray(indices), axis)


def assert_same_lanes(got, values, axis):
    np.testing.assert_array_equal(np.sort(got, axis), np.sort(values, axis))


@given(data=st.data())
def test_unstable_arrangements_are_valid(data):
    with budgets(data):
        shape = data.draw(SHAPES.filter(lambda shape: shape and all(shape)))
        a, values = data.draw(pairs(shape, ("f4", "i8", "u1", "U2", "M8[s]"), special=True))
        axis = data.draw(axes_of(values.ndim, several=False))
        length = values.size if axis is None else shape[axis]
        kth = data.draw(st.lists(st.integers(-length, length - 1), min_size=1, max_size=3))
        order, places = np.argsort(a, axis), np.argpartition(a, kth, axis)
        parted = np.asarray(np.partition(a, kth, axis))
    want = np.sort(values, axis)
    np.testing.assert_array_equal(taken(values, order, axis), want)
    for indices in order, places:
        assert_same_lanes(np.asarray(indices), np.argsort(values, axis), axis)
    for got in parted, taken(values, places, axis):
        for k in kth:
            cuts = [k % length, k % length + 1]
            parts = zip(*[np.split(x, cuts, axis or 0) for x in (got, want)], strict=True)
            for part, wanted in parts:
                assert_same_lanes(part, wanted, axis)


@given(data=st.data())
def test_lexsort(data):
    with budgets(data):
        shape = data.draw(SHAPES)
        count = data.draw(st.integers(1, 3))
        keys = [
            data.draw(pairs(shape, ("f8", "u1", "?", "S3"), special=True)) for _ in range(count)
        ]
        axis = data.draw(st.integers(-1, 1))
        check(lambda *x: np.lexsort(x, axis), *keys)
        check(lambda x: np.lexsort(x), keys[0])


@given(data=st.data())
def test_sort_complex(data):
    with budgets(data):
        check(np.sort_complex, data.draw(pairs(SHAPES, ("i1", "i4", "f4", "c16", "c8", "U2"))))


@pytest.mark.parametrize("work_bytes", [256, 1 << 16])
@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.sort(a, order="x"),
        lambda a: np.argsort(a, order=["pair", "x"], stable=True),
        lambda a: np.partition(a, 40, order="x")[40:41],
        lambda a: np.sort(a, order="missing"),
        lambda a: np.sort(a["n"], order="x"),
        lambda a: np.sort(a, kind="stable", stable=True),
        lambda a: np.sort(a, kind="unknown"),
        lambda a: np.argsort(a, 1),
        lambda a: np.partition(a["n"], 90),
        lambda a: np.argpartition(a["n"], [0, -91]),
        lambda a: np.partition(a["n"], 1.5),
        lambda a: np.lexsort([a["n"], a["x"][1:]]),
    ],
)
def test_fields_and_bad_input(call, work_bytes):
    values = sample(90, RECORD)
    with tiny(48, work_bytes=work_bytes):
        check(call, (dk.compressed(values), values))


@pytest.mark.parametrize("work_bytes", [256, 1 << 16])
@pytest.mark.parametrize("function", [np.sort, np.argsort])
def test_results_have_numpys_memory_order(function, work_bytes):
    values = np.random.default_rng(0).random((40, 30))
    with tiny(64, work_bytes=work_bytes):
        a = dk.compressed(values)
        for axis in 0, 1:
            assert function(a.T, axis).strides == function(values.T, axis).strides


@pytest.mark.parametrize("pattern", ["random", "falling", "two values"])
def test_merging_is_bounded_whatever_the_order(pattern):
    count = 400_000
    values = {
        "random": np.random.default_rng(0).random(count),
        "falling": np.arange(count) * -np.pi,
        "two values": np.arange(count) % 2.0,
    }[pattern]
    results = []
    with tiny(1 << 16, work_bytes=1 << 21, threads=2):
        a = dk.compressed(values)
        peak = peak_bytes(lambda: results.append(np.sort(a)))
        assert peak - results[0].stored_nbytes < 3 << 20
        assert_eq(results[0], np.sort(values))


def test_sorting_columns_is_bounded():
    values, results = np.random.default_rng(0).random((3000, 250)), []
    with tiny(1 << 16, work_bytes=1 << 21, threads=2):
        a = dk.compressed(values)
        peak = peak_bytes(lambda: results.append(np.sort(a, 0)))
        assert peak - results[0].stored_nbytes < values.nbytes * 0.6
        assert_eq(results[0], np.sort(values, 0))


@given(data=st.data())
def test_lexsort_of_many_keys(data):
    shape = data.draw(st.sampled_from([(9, 30), (20, 70), (17, 3, 12)]))
    with budgets(data):
        keys = data.draw(pairs(shape, ("?", "i1", "f8"), special=True))
        for array in keys:
            array[2:-1] = array[2:-1] > 6  # ties, so that the first keys matter
        check(np.lexsort, keys)
        check(lambda x: np.lexsort(tuple(x), 0), keys)


def test_lexsort_of_many_keys_takes_bounded_memory():
    values = np.random.default_rng(0).integers(2, size=(256, 8192)).astype("f8")  # 16 MiB
    with dk.options(work_bytes="4 MiB", tile_bytes="128 KiB", threads=2):
        array, results = dk.compressed(values), []
        np.lexsort(array[:2])  # imports
        assert peak_bytes(lambda: results.append(np.lexsort(array))) < 6 << 20
    assert_eq(results[0], np.lexsort(values))


@numpy_since("2.5.0")
@given(st.data())
def test_descending(data):
    with budgets(data):
        pair = data.draw(pairs(SHAPES, EVERY_KIND, special=True))
        axis, flag = data.draw(axes_of(pair[1].ndim, several=False)), data.draw(st.integers(0, 3))
        how = {"stable": True, "descending": flag > 0}
        check(lambda a: np.sort(a, axis, **how), pair)
        check(lambda a: a.argsort(axis, **how), pair)
        check(lambda a: a.sort(**how), pair)


def test_float16_is_merged_from_runs_that_are_really_sorted():
    x = np.repeat(np.array([-3, 1, -1, 1, -3, 2, -3], "f2"), 3000).reshape(20, 15, 70)[::-1]
    with tiny(1 << 15, work_bytes=1 << 17):
        assert_eq(np.sort(dk.compressed(x), None), np.sort(x, None, stable=True))
