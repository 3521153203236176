import warnings

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._engine.deferring import MAX_DEPTH
from tests.helpers import assert_eq, peak_bytes, sample, tiny

VALUES = sample((30, 16), "f8", 5) + np.arange(16) / 7


@pytest.fixture(autouse=True)
def small_tiles():
    with tiny(256):
        yield


def traffic(work):
    with dk.profile() as p:
        work()
    return p.to_dict()["decode"]["nbytes"], p.to_dict()["encode"]["nbytes"]


def test_a_reduction_decodes_each_operand_once_and_stores_nothing():
    a, b = dk.compressed(VALUES), dk.compressed(VALUES[::-1])
    assert traffic(lambda: (a * b + 2 * a - 1).sum()) == (2 * VALUES.nbytes, 0)
    assert traffic(lambda: (a * b).evaluate()) == (2 * VALUES.nbytes, VALUES.nbytes)
    with dk.options(fuse=False):
        assert traffic(lambda: a * 2 + 1)[1] == 2 * VALUES.nbytes


def test_copies_views_and_constants_decode_nothing():
    a = dk.compressed(VALUES)
    assert traffic(lambda: (a.copy(), a.T.copy("K"), a[1:].T, a.reshape(-1), a + 1)) == (0, 0)
    zeros = dk.zeros((30, 16), storage="compressed")
    assert traffic(lambda: (np.exp(zeros).evaluate().sum(0), zeros.__iadd__(2))) == (0, 0)
    assert traffic(lambda: zeros.__setitem__(..., a)) == (0, 0)
    assert_eq(zeros, VALUES)


def test_a_loop_over_rows_decodes_each_tile_once():
    a = dk.compressed(VALUES)
    assert traffic(lambda: [row.sum() for row in a])[0] == VALUES.nbytes


def test_a_result_ignores_later_writes_to_its_operands():
    row, whole = VALUES[0].copy(), VALUES.copy()
    a = dk.compressed(VALUES)
    results = a + row, a + whole, (a + 1).copy()
    a[:] = row[:] = whole[:] = 0
    for result, other in zip(results, (VALUES[0], VALUES, 1), strict=True):
        assert_eq(result, VALUES + other)


def test_the_second_full_pass_stores_the_result_if_it_fits():
    for work_bytes, stored in (1 << 20, True), (2048, False):
        with dk.options(work_bytes=work_bytes):
            c = np.sin(dk.compressed(VALUES))
            c.sum()
            assert c._holder.is_deferred
            c.sum()
            assert c._holder.is_deferred != stored


def test_long_chains_stay_shallow():
    a, want = dk.compressed(VALUES), VALUES
    for _ in range(3 * MAX_DEPTH):
        a, want = a[::-1] * 0.5 + a, want[::-1] * 0.5 + want
        assert a._view().buffer.depth <= MAX_DEPTH
    assert_eq(a, want)


def test_errors_that_depend_on_values_come_at_the_call():
    a = dk.compressed(np.arange(-1, 99))
    with pytest.raises(ValueError, match="negative"):
        a**a
    with pytest.raises(ValueError, match="could not convert"):
        dk.compressed(np.array(["1"] * 99 + ["x"])).astype(float)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        1 / a
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(RuntimeWarning):
            1 / a


def test_a_failed_update_leaves_the_target_unchanged():
    a = dk.compressed(np.arange(99.0, -1, -1))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        np.divide(1, a, out=a)
    with pytest.raises(ValueError, match="could not convert"):
        a[:] = np.array(["1"] * 99 + ["x"])
    assert_eq(a, np.arange(99.0, -1, -1))


def test_a_warning_ignored_at_the_call_stays_ignored():
    a = dk.compressed(np.arange(100.0))
    with np.errstate(divide="ignore"):
        quiet = 1 / a
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "divide by zero")
        filtered = 1 / a
    loud = 1 / a
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert quiet.max() == filtered.max() == np.inf
        with pytest.raises(RuntimeWarning):
            loud.evaluate()
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert loud.evaluate()[1] == 1


def test_the_main_job_needs_a_few_tiles():
    rows = np.random.default_rng(0).integers(0, 9, (100, 1000)).astype("f4")
    with dk.options(tile_bytes="1MiB", work_bytes="256MiB", threads=2):
        a = dk.compressed(np.broadcast_to(rows, (500, 100, 1000))).reshape(-1, 1000)
        answers = []
        peak = peak_bytes(lambda: answers.append(np.sqrt(np.mean((a - a.mean(axis=0)) ** 2))))
    assert peak < a.nbytes / 10
    assert answers[0] == pytest.approx(np.sqrt(rows.var(0, "f8").mean()), rel=1e-6)


def test_centring_a_fresh_copy_in_place_stores_nothing():
    a = dk.compressed(VALUES)
    copy, means = a.copy(), VALUES.mean(0)
    view = copy.T
    assert traffic(lambda: copy.__isub__(means).__imul__(2)) == (0, 0)
    want = (VALUES - means) * 2
    means[:] = 0
    view[1, 0] = want[0, 1] = 9
    assert_eq(copy, want)
    assert_eq(a, VALUES)
    assert traffic(lambda: a.__iadd__(1))[1] == VALUES.nbytes
