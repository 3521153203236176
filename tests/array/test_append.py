"""Appending in memory. tests/io/test_writing.py has the stateful test, on every storage."""

import pickle

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import STORAGES, assert_eq, peak_bytes, sample, tiny

every_storage = pytest.mark.parametrize("storage", STORAGES)


@every_storage
def test_rows_of_any_kind(storage):
    with tiny():
        array = dk.zeros((0, 2), "i2", storage=storage)
        for rows in [1, 2], [], [[3.7, 4]], np.ones((2, 2)), [dk.asarray([5, 6])] * 2, array:
            array.append(rows)
        assert array.storage == storage
        assert_eq(array, np.array([[1, 2], [3, 4], [1, 1], [1, 1], [5, 6], [5, 6]] * 2, "i2"))


@every_storage
def test_bad_rows_change_nothing(storage):
    with tiny():
        array = dk.asarray(want := sample((9, 2), "f8"), storage=storage)
        for rows in 1, [1, 2, 3], np.ones((1, 1)), np.ones((1, 1, 2)), np.array([["1", "x"]] * 9):
            with pytest.raises(ValueError):
                array.append(rows)
        with pytest.raises(TypeError, match="mask"):
            array.append(np.ma.masked_equal([[1, 2]], 2))
        with pytest.raises(ValueError, match="a view"):
            array[:2].append([1, 2])
        with pytest.raises(ValueError, match="0-d"):
            dk.asarray(1, storage=storage).append(1)
        assert_eq(array, want)


@every_storage
def test_another_order_is_straightened_unless_there_are_views(storage):
    with tiny():
        array = dk.asarray(want := sample((9, 4), "f8"), storage=storage).copy("F")
        view = array[1]
        with pytest.raises(ValueError, match="views cannot follow"):
            array.append(want)
        del view
        array.append(want)
        assert array.storage == storage
        assert_eq(array, np.concatenate([want, want]))


def test_arrays_that_shared_memory_part_ways():
    one = dk.asarray(source := np.arange(4))
    one.append(4)
    other = dk.asarray(np.asarray(one))
    one.append(5), other.append(6)
    assert (one.tolist(), other.tolist()) == ([0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 6])
    assert source.tolist() == [0, 1, 2, 3]


def test_objects():
    array = dk.asarray(np.array([None], object))
    array.append(["a", 2])
    assert array.tolist() == [None, "a", 2]


def test_a_grown_array_stays_compressed_and_keeps_its_codec():
    row, array = np.arange(1024.0), dk.compressed(np.empty((0, 1024)), "zstd")
    array.append(np.tile(row, (200, 1)))
    assert peak_bytes(lambda: [array.append(row) for _ in range(3000)]) < 8 << 20
    assert array.shape == (3200, 1024) and array.compression_ratio > 20
    for twin in array.copy(), pickle.loads(pickle.dumps(array)):
        assert twin.descriptor.codec == "zstd" and (twin == row).all()
