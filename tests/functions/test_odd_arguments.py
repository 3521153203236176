"""Arguments of unusual types, which NumPy takes or refuses in its own way."""

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import STORAGES, assert_eq, stored, tiny

each = pytest.mark.parametrize
GRID = np.arange(120).reshape(10, 12) % 7


def flat_by_unsigned(a):
    a.flat[np.array([1, 50], "u8")] = 3
    return a


@each("storage", STORAGES)
@each(
    ("dtype", "work"),
    [
        (">f8", lambda a: a.cumsum(dtype=a.dtype)),
        (">f8", lambda a: np.nancumprod(a, 0, a.dtype)),
        ("m8[s]", lambda a: a.cumsum(1, a.dtype)),
        (">f8", lambda a: a.trace(dtype=a.dtype)),
        ("f8", lambda a: np.tile(a, 3).var(ddof=np.int8(1)).round(9)),
        ("f8", flat_by_unsigned),
    ],
)
def test_numpys_answer(storage, dtype, work):
    with tiny():
        assert_eq(work(stored(GRID.astype(dtype), storage)), work(GRID.astype(dtype)))


@each("dtype", ["u8", "U22"])
def test_each_part_of_a_list_is_cast_before_they_are_joined(dtype):
    large = np.arange(50, dtype="u8") + 2**63 + 1
    with tiny():
        got = dk.asarray([dk.compressed(large), [1] * 50], dtype)
    assert_eq(got, np.asarray([large, [1] * 50], dtype))


@each("storage", STORAGES)
def test_each_appended_row_is_cast_by_itself(storage):
    times = np.arange(50) + 1_700_000_000_000_000_001
    a = stored(times[None].copy(), storage)
    a.append([stored(times, storage), [0.0] * 50])
    assert_eq(a, np.stack([times, times, 0 * times]))


@each(("start", "dtype"), [(-5, "u4"), (300, "u1")])
def test_a_range_does_not_wrap_its_start(start, dtype):
    with tiny(), pytest.raises(OverflowError, match="out of bounds"):
        dk.arange(np.int64(start), 999, dtype=dtype, storage="compressed")


@pytest.mark.filterwarnings("error")
def test_a_range_of_halves_overflows_in_silence():
    with tiny(4096):
        assert_eq(
            dk.arange(70_000, dtype="f2", storage="compressed"), np.arange(70_000, dtype="f2")
        )


def test_spaced_times_round_down():
    with tiny():
        got = dk.linspace(-5, 5, 99, dtype="m8[s]", storage="compressed")
    assert_eq(got, np.linspace(-5, 5, 99, dtype="m8[s]"))


def test_nanvar_takes_a_ddof_for_each_column():
    x, ddof = np.random.default_rng(0).random((600, 5)), np.arange(5) % 2
    with tiny(1024):
        got = np.nanvar(dk.compressed(x), 0, ddof=ddof)
    assert_eq(got, np.nanvar(x, 0, ddof=ddof), close=True)
