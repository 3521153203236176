"""Small writes to tiles of a real size: their values, their memory, and other threads."""

import os
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._memory.spilling import spill
from tests.helpers import KERNELS, assert_eq, compiled, kernels, peak_bytes, sample

KIB = 1 << 10


def random_key(rng, shape):
    def item(length):
        start, step = int(rng.integers(length)), int(rng.choice([1, 1, 1, 2, -1, 37]))
        part = slice(start, start + step * int(rng.choice([1, 9, length])) % (length + 1), step)
        return [start, slice(None), part][rng.integers(3)]

    if rng.random() < 0.2:
        return tuple(rng.integers(length, size=50) for length in shape[: rng.integers(1, 3)])
    return tuple(map(item, shape))


@pytest.mark.parametrize("route", sorted({KERNELS[0], KERNELS[-1]}))
@given(
    st.sampled_from(["u1", "f4", ">f8", "c16"]),
    st.sampled_from(["fast", "fast", "zstd", "noop"]),
    st.sampled_from([64 * KIB, 4096 * KIB]),
    st.integers(0, 1 << 30),
)
def test_many_writes_between_snapshots(route, dtype, codec, work_bytes, seed):
    rng = np.random.default_rng(seed)
    want, copies = sample((150, 211), dtype, seed, special=True), []
    with kernels(route), dk.options(tile_bytes=20 * KIB, work_bytes=work_bytes):
        a = dk.compressed(want, codec)
        if seed % 2:
            a, want = a.T, want.T
        for step in range(40):
            key = random_key(rng, want.shape)
            new = sample(want[key].shape, dtype, step)[()] if step % 3 else step
            a[key] = want[key] = new
            key = random_key(rng, want.shape)
            assert_eq(a[key], want[key])
            if rng.random() < 0.1:
                copies.append(
                    ([a.copy, lambda: a + 0][step % 2](), want + 0 if step % 2 else want.copy())
                )
        for copy, then in [*copies, (a, want), (pickle.loads(pickle.dumps(a)), want)]:
            assert_eq(copy, then)


@compiled
def test_a_small_write_costs_its_own_size_and_tracemalloc_sees_it():
    a = dk.compressed(np.random.default_rng(0).random((2000, 1000)))
    snapshot, row, before = a.copy(), np.arange(1000.0), a.stored_nbytes

    def write():
        for index in range(0, 2000, 100):
            a[index] = row

    assert 20 * row.nbytes < peak_bytes(write) < 80 * row.nbytes
    assert 20 * row.nbytes < a.stored_nbytes - before < 30 * row.nbytes
    assert snapshot[100, 5] != a[100, 5] == 5


def test_endless_small_writes_hold_bounded_memory():
    rng = np.random.default_rng(0)
    with dk.options(tile_bytes=64 * KIB, work_bytes=1024 * KIB):
        a = dk.zeros((2000, 1000), "f8", storage="compressed")
        rows, row = rng.integers(2000, size=4000).tolist(), rng.integers(2, size=1000) * 1.0

        def write():
            for index in rows:
                a[index] = row

        assert peak_bytes(write) < a.nbytes / 8
        assert a.compression_ratio > 25
    assert a.sum() == len(set(rows)) * row.sum()


@dk.options(threads=1)  # each thread keeps blocks for reuse
def test_dropping_an_array_frees_what_the_core_holds():
    values = np.random.default_rng(0).random((500, 1000))
    dk.compressed(values)[::50] = 1  # so that caches are warm
    tracemalloc.start()
    try:
        for _ in range(5):
            a = dk.compressed(values)
            a[::50, ::3] = 1
            del a
        assert tracemalloc.get_traced_memory()[0] < values.nbytes / 2
    finally:
        tracemalloc.stop()


def test_threads_lose_no_write_and_see_no_torn_element():
    with dk.options(tile_bytes=32 * KIB):
        a = dk.zeros((400, 64), "i8", storage="compressed")
    problems = []

    def work(number):
        with dk.options(work_bytes=256 * KIB):
            for step in range(1, 60):
                a[:, number::4] = step * 0x0101010101010101
                seen = np.asarray(a.copy() if step % 5 else a[::3])
                if (seen % 0x0101010101010101).any() or (seen[:, number] >> 56 != step).any():
                    problems.append((number, step))

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert problems == []
    assert (a == 59 * 0x0101010101010101).all()


@pytest.mark.parametrize("codec", ["zstd", "lz4", "small"])
def test_a_row_of_a_blosc2_tile_decodes_only_its_blocks(codec):
    values = np.random.default_rng(0).integers(0, 999, (1024, 1000)) / 7
    a = dk.compressed(values, codec)
    with dk.profile() as profile:
        assert_eq(a[517], values[517])
    assert 0 < profile.to_dict()["decode"]["nbytes"] <= dk.get_options().tile_bytes / 4


@compiled
def test_close_cells_over_a_blosc2_tile_become_one_edit():
    want = sample((64, 8192), "u1")
    a = dk.compressed(want, "zstd")
    a[3, :2000:2] = want[3, :2000:2] = 1
    assert a._holder.buffer._slots.get(0)[1].nbytes < 5 * KIB  # and not 9 bytes for each cell
    assert_eq(a, want)


def test_a_damaged_spill_file_is_noticed():
    handle = spill(bytes(range(99)))
    os.pwrite(handle._segment.number, b"x", handle._offset + 50)
    with pytest.raises(dk.CorruptDataError, match="spill file"):
        bytes(handle)
