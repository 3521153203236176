"""Long loops hold no more at their end than near their start."""

import gc
import sys

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import STORAGES, stored


def growth(step, rounds):
    """Return how many more of Python's blocks are live after `rounds` than after a tenth."""
    counts = []
    for part in range(rounds // 10), range(rounds // 10, rounds):
        for index in part:
            step(index)
        gc.collect()
        counts.append(sys.getallocatedblocks())
    return counts[1] - counts[0]


@pytest.mark.parametrize("storage", ["dense", "compressed"])
def test_adding_again_and_again(storage, rounds=100_000):
    with dk.options(tile_bytes=64, threads=1):
        arrays = [stored(np.arange(12), storage)]
        assert growth(lambda _: arrays.append(arrays.pop() + 1), rounds) < 3000
    assert (arrays[0][11], arrays[0].storage) == (rounds + 11, storage)


@pytest.mark.parametrize("storage", STORAGES)
def test_writing_again_and_again(storage):
    with dk.options(tile_bytes=128, work_bytes=1 << 14):
        a = stored(np.zeros(500), storage)
        assert growth(lambda index: a.__setitem__(index % 500, index), 100_000) < 3000
    assert a.min() == 99_500


def test_cycling_a_workspace_again_and_again():
    arrays = [dk.ones(100)]
    step = dk.workspace(strict=True, cycles=2)(lambda _: arrays.append(arrays.pop() + 1))
    assert growth(step, 5000) < 1000
    assert arrays[0][0] == 5001
