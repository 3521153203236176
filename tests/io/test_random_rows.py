"""Batches of rows from open files, which take routes of their own."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._io import opening
from duckdarray._storage import Picks, RawFile
from tests.helpers import KERNELS, assert_eq, compiled, kernels, on_linux, run_python

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(600, 1024)).round(1).astype("f4")
VALUES[64:128], VALUES[128:192] = 0, 7
VALUES[192:256] = RNG.integers(1 << 30, size=(64, 1024), dtype="u4").view("f4")


@given(
    shape=st.sampled_from([(600, 1024), (6144, 100), (614400,), (2, 300, 1024), (5, 122880)]),
    codec=st.sampled_from(["fast", "noop", "lz4"]),
    mode=st.sampled_from(["r", "c", "r+"]),
    seed=st.integers(0, 99),
)
def test_rows_of_a_b2nd(shared_path, shape, codec, mode, seed):
    with dk.options(tile_bytes=1 << 18, work_bytes=1 << 22):
        dk.save(shared_path, VALUES.reshape(shape), codec)
        with dk.open(shared_path, mode) as array:
            rng = np.random.default_rng(seed)
            for width in 1024, 100, 3:
                got, want = array.reshape(-1, width), VALUES.reshape(-1, width)
                rows = rng.integers(len(want), size=20)
                for part in np.s_[:], np.s_[::-1, 1:], np.s_[:, ::2]:
                    assert_eq(got[part][rows], want[part][rows])
                assert_eq(got[rows[0]], want[rows[0]])
                assert_eq(got[(-rows).tolist()], want[-rows])


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_batch_fetches_little_more_than_its_rows(path, monkeypatch, mode):
    dk.save(path, values := np.tile(VALUES[256:], (8, 1)))
    array, rows = dk.open(path, mode), RNG.integers(len(values), size=40)
    sizes, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *x: sizes.append(x[1]) or pread(*x))
    assert_eq(array[rows], values[rows])
    assert 0 < sum(sizes) < 1.5 * values[rows].nbytes


def test_damage_never_gets_past_the_checksums_of_blocks(path):
    with dk.options(tile_bytes=1 << 16):
        dk.save(path, values := VALUES[256:320])
    data, rows, caught = path.read_bytes(), np.array([1, 50]), 0
    offset, size, _ = opening.contents_of(path).stored_place(0)
    for byte in *range(offset - 64, offset + 96), *range(offset + 96, offset + size // 8, 61):
        path.write_bytes(data[:byte] + bytes([data[byte] ^ 1 << byte % 8]) + data[byte + 1 :])
        try:
            assert_eq(dk.open(path)[rows], values[rows])
        except dk.CorruptDataError:
            caught += 1
    assert caught > 120


@pytest.mark.parametrize("name", sorted({KERNELS[-1], "python"}))
@pytest.mark.parametrize("memory", [1 << 20, 1 << 30], ids=["too large to map", "mapped"])
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_rows_of_an_npy(tmp_path, name, memory, mode):
    np.save(path := tmp_path / "a.npy", VALUES)
    with kernels(name), dk.options(memory_bytes=memory):
        array, rows = dk.open(path, mode), RNG.integers(600, size=50)
        for part in np.s_[:], np.s_[::-1, 5:9], np.s_[:, 7]:
            assert_eq(array[part][rows], VALUES[part][rows])
        with pytest.raises(IndexError):
            array[rows + 600]
        os.truncate(path, 5000)
        with pytest.raises(dk.CorruptDataError, match=r"changed|truncated"):
            array[rows]


@compiled
def test_a_truncation_during_a_read_from_the_map_is_no_crash(tmp_path):
    (path := tmp_path / "raw").write_bytes(VALUES.tobytes())
    where = Picks.of(dk.asarray(VALUES)._view().layout, 0, np.array([0, 599]))
    raw, out = RawFile(0, VALUES.nbytes), np.empty((2, 1024), "f4")
    with open(path, "rb") as file:
        assert raw.read(file.fileno(), where, out) and raw._map
        assert np.array_equal(out, VALUES[[0, 599]])
        os.truncate(path, 5000)
        for _ in range(2):
            assert not raw.read(file.fileno(), where, out)


@on_linux
def test_passes_and_large_files_leave_no_pages_behind(tmp_path):
    code = """
        import sys, numpy as np, duckdarray as dk
        def mapped():
            return int(open("/proc/self/status").read().split("RssFile:")[1].split()[0]) << 10
        dk.open(sys.argv[1], "w", shape=(1 << 14, 1024), dtype="f4").close()
        array, rows = dk.open(sys.argv[1]), np.random.default_rng(0).permutation(1 << 14)
        array[rows[:99]].sum()
        before = mapped()
        array.sum(), array[rows].sum()
        with dk.options(memory_bytes="128MiB"):
            array = dk.open(sys.argv[1])
            [array[batch].sum() for batch in rows.reshape(-1, 256)]
        print(mapped() - before)
    """
    assert int(run_python(code, tmp_path / "a.npy")) < 16 << 20
