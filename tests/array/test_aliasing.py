"""Memory that is reached in two ways at once."""

import operator
import threading
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import duckdarray as dk
from duckdarray._layout import Layout
from tests.helpers import STORAGES, assert_eq, peak_bytes, stored, tiny

each = pytest.mark.parametrize


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-9, 9)), max_size=3))
def test_no_overlap_within_a_layout_is_missed(axes):
    shape, strides = tuple(zip(*axes, strict=True)) or ((), ())
    starts = np.sort([np.dot(index, strides) for index in np.ndindex(shape)])
    assert Layout(99, shape, strides, np.dtype("u2")).may_overlap() or (np.diff(starts) >= 2).all()
    assert not Layout.packed(shape, np.dtype("u2")).may_overlap()


@each("storage", STORAGES)
@each(
    "write",
    [
        lambda v: operator.iadd(v, 1),
        lambda v: np.add.at(v, np.s_[:], 1),
        lambda v: np.add.at(v, np.s_[::2, 1:], [1, 2, 3]),
    ],
)
def test_a_write_through_sliding_windows(storage, write):
    x = np.arange(60.0) % 3
    with tiny():
        a = stored(x.copy(), storage)
        write(sliding_window_view(a, 4, writeable=True))
    write(sliding_window_view(x, 4, writeable=True))
    assert_eq(a, x)


@each("step", [1, 2])
@each(
    "write",
    [
        lambda source, x: np.copyto(x, source[::-1]),
        lambda source, x: np.add(source[::-1], 1, out=x),
        lambda source, x: np.add(source, 1, out=x),
    ],
)
def test_an_open_ndarray_may_be_written_from_itself(write, step):
    x, want = np.arange(400.0)[::step], np.arange(400.0)[::step]
    with tiny():
        write(dk.open(x), x)
    write(want, want)
    assert np.array_equal(x, want)


@each("view", [np.asfortranarray, np.flip, np.flipud, np.asarray])
@each("turn", [np.transpose, np.flip, np.flipud])
def test_an_open_ndarray_is_not_taken_for_another_view_of_itself(view, turn):
    x, want = (view(np.arange(400.0).reshape(20, 20)) for _ in range(2))
    with tiny():
        np.copyto(x, turn(dk.open(x)))
        assert np.array_equal(x, turn(want))
        np.add(turn(dk.open(x)), 1, out=x)
    assert np.array_equal(x, want + 1)


@each("view", [np.asarray, np.transpose, lambda x: x[:, :1000]])
def test_an_open_ndarray_is_changed_in_place_without_a_copy(view):
    x, other = (view(np.zeros((1024, 1024))) for _ in range(2))
    with tiny(1 << 14, threads=2):
        np.add(dk.open(other), 1, out=other)  # what only a first call allocates is no copy
        assert peak_bytes(lambda: np.add(dk.open(x), 1, out=x)) < x.nbytes / 8
    assert (x == 1).all()


def test_a_deferred_result_keeps_the_values_of_scalars_that_can_change():
    records, right = np.ones(1, "i4,f8"), np.array(True)
    with tiny():
        chosen = np.where(
            np.arange(50) > 9, dk.zeros(50, "i4,f8", storage="compressed"), records[0]
        )
        places = np.digitize(dk.ones(50, storage="compressed"), [0, 1, 2], right)
        absent = np.isin(dk.ones(50, storage="compressed"), [2], invert=right)
    records["f0"], right[()] = 7, False
    assert chosen[0].item() == (1, 1.0) and places[0] == 1 and absent[0]


@each("scope", [nullcontext, dk.workspace])
def test_a_result_does_not_follow_the_memory_of_an_array_that_has_grown(scope):
    with scope():
        a = dk.ones(1_000_000)
        a.append([1.0])
        memory, b = np.asarray(a), a + 1
        memory[...] = 50
        assert b[0] == 2


def test_a_scalar_result_becomes_an_array_like_any():
    alias = a = dk.asarray(dk.sum(dk.arange(4)))
    alias += 1
    assert a == 7 and (a * [1, 2]).tolist() == [7, 14]


def test_a_record_of_a_small_result_is_a_view_however_many_results_there_are():
    with dk.options(work_bytes="64KB"):
        a = dk.zeros(200_000, "i4,f8", storage="compressed")
        results = [a[np.arange(1000)] for _ in range(9)]
        for result in results:
            result[3]["f0"] = 1
        assert [result["f0"].sum() for result in results] == [1] * 9


def test_an_overlapping_write_is_made_once_while_another_thread_cools_the_array():
    a, done = dk.compressed(x := np.arange(100_000.0)), threading.Event()

    def meddle():
        while not done.wait(0.0005):
            a.evaluate()

    (meddler := threading.Thread(target=meddle)).start()
    for _ in range(3000):
        a[1:] = a[:-1]
    done.set()
    meddler.join()
    assert_eq(a, np.maximum(x - 3000, 0))


def test_threads_that_name_two_outputs_in_opposite_orders_both_finish():
    x = np.arange(500.0)
    with tiny(256):
        a, b = (dk.zeros(1000, storage="compressed") for _ in range(2))

    def divide(*out):
        for _ in range(100):
            np.divmod(x, 7, out=out)

    pairs = (a[:500], b[:500]), (b[500:], a[500:])
    threads = [threading.Thread(target=divide, args=pair, daemon=True) for pair in pairs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert not any(thread.is_alive() for thread in threads)
    assert_eq(a, np.concatenate(divmod(x, 7)))
