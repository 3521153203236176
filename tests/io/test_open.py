"""Arrays that stay in their files."""

import gc
import os
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import blosc2
import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._cli import main
from tests.helpers import assert_eq, check, peak_bytes, tiny

VALUES = np.random.default_rng(0).normal(size=(9, 8, 7)).round(1)
VALUES[2:5] = 0


def _npy(path, values):
    with open(path, "wb") as file:
        np.save(file, values)


def _cubes(path, values):
    blosc2.asarray(values, chunks=(5, 5, 5), blocks=(4, 2, 3), urlpath=str(path), mode="w")


WRITERS = {
    "ours": dk.save,
    "npy": _npy,
    "fortran": lambda path, values: _npy(path, np.asfortranarray(values)),
    "cubes": _cubes,
}
every_format = pytest.mark.parametrize("write", WRITERS.values(), ids=list(WRITERS))


@every_format
@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.mean(axis=0),
        lambda a: a.T.std(axis=1),
        lambda a: (a * 2 + a[::-1]).max(axis=(0, 2)),
        lambda a: a.reshape(-1, 14)[::3].copy(),
        lambda a: a.transpose(2, 0, 1).astype("f4", order="C"),
        lambda a: a[4, 5, 6],
    ],
)
def test_streamed_functions(path, write, function):
    with tiny(64):
        write(path, VALUES)
        check(function, (dk.open(path), VALUES), close=True)


@every_format
def test_it_is_read_only(path, write):
    write(path, VALUES)
    array = dk.open(path)
    assert array.storage == array[1:].storage == "file"
    for change in lambda: np.copyto(array, 1), lambda: np.add(array, 1, out=array):
        with pytest.raises(ValueError, match="read-only"):
            change()
    with pytest.raises(ValueError, match="read-only"):
        array[1][2] = 3
    with pytest.raises(ValueError, match="'r', 'c'"):
        dk.open(path, "a")


@every_format
@settings(max_examples=8)
@given(data=st.data())
def test_copy_on_write(shared_path, write, data):
    with tiny(data.draw(st.sampled_from([64, 200, 500]))):
        write(shared_path, VALUES)
        before = shared_path.read_bytes()
        array, want = dk.open(shared_path, "c"), VALUES.copy()
        results = []
        for index in data.draw(st.lists(hnp.basic_indices(VALUES.shape), max_size=3)):
            results.append((array + 1, want + 1))
            array[index] += 1
            want[index] += 1
            assert_eq(array[1:7, 2:, ::2], want[1:7, 2:, ::2])
        for got, earlier in [(array, want), *results]:
            assert_eq(got, earlier)
        assert array.storage == "file"
        assert shared_path.read_bytes() == before
        dk.save(shared_path, array)
        assert_eq(dk.load(shared_path), want)
        assert_eq(array, want)
        shared_path.unlink()


def test_written_tiles_spill(path):
    dk.save(path, np.random.default_rng(0).random(1 << 22))  # 32 MiB that do not compress
    with dk.options(work_bytes="8 MiB", threads=2):
        array = dk.open(path, "c")
        assert peak_bytes(lambda: np.add(array, 1, out=array)) < 16 << 20
        assert array.min() >= 1


@every_format
def test_it_outlives_its_path(path, write):
    with tiny(64):
        write(path, VALUES)
        array = dk.open(path)
        dk.save(path, array[::-1] * 2)
        assert_eq(dk.load(path), VALUES[::-1] * 2)
        path.unlink()
        assert_eq(array, VALUES)


@every_format
@pytest.mark.parametrize("change", ["overwrite", "truncate", "append"])
def test_a_change_in_place_raises(path, write, change):
    write(path, VALUES)
    os.utime(path, (0, 0))  # a clock can be too coarse for a test this quick
    array = dk.open(path)
    assert array[0, 0, 0] == VALUES[0, 0, 0]
    with open(path, "r+b") as file:
        file.seek(0, os.SEEK_END) if change == "append" else file.seek(300)
        file.truncate() if change == "truncate" else file.write(b"changed!")
    for read in array.sum, lambda: array[0, 0, 0]:
        with pytest.raises(dk.CorruptDataError, match=r"array\.b2nd.*changed in place"):
            read()


def test_the_file_closes_with_its_last_array(path):
    dk.save(path, VALUES)
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    for write in WRITERS.values():
        write(path, VALUES)
        for mode in "rc":
            dk.open(path, mode)[1:].sum()
        dk.load(path)
    assert len(os.listdir("/dev/fd")) == before


@every_format
def test_threads_read_at_once(path, write):
    with tiny(64):
        write(path, VALUES)
        array = dk.open(path)
    with ThreadPoolExecutor(4) as pool:
        for row, got in enumerate(pool.map(lambda n: np.array(array[n % 9]), range(36))):
            np.testing.assert_array_equal(got, VALUES[row % 9])


def test_an_open_array_is_like_itself(path):
    dk.save(path, VALUES)
    array = dk.open(path, "c")
    assert np.asarray(array, like=array) is array is np.array(array, copy=False, like=array)
    assert np.array(array, like=array).storage == "compressed"


@every_format
def test_the_warning_filters_are_never_touched(path, write):
    """To swap them and swap them back is not safe while other threads run."""
    write(path, VALUES)
    filters, others = warnings.filters, []
    before = list(filters)

    def watch(frame, event, argument):
        if warnings.filters is not filters or filters != before:
            others.append(frame.f_code.co_name)

    sys.setprofile(watch)
    try:
        array = dk.open(path)
        status = main(["info", str(path)])
    finally:
        sys.setprofile(None)
    assert (others, status, array.shape) == ([], 0, VALUES.shape)
