"""Past ``memory_bytes`` tiles go to disk, and nothing else changes."""

import errno
import gc
import itertools
import operator
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._array.direct import call_numpy
from duckdarray._base import system
from duckdarray._layout import Blocks
from duckdarray._memory import ledger, spilling
from duckdarray._storage import Pieces
from duckdarray._storage.tiles import TileTable
from tests.helpers import (
    KERNELS,
    assert_eq,
    compiled,
    kernels,
    on_linux,
    peak_bytes,
    run_python,
    stored,
)

KIB = 1 << 10
NOISE = np.random.default_rng(0).random((256, 512))  # 1 MiB
CEILING = 128 * KIB


@pytest.fixture(autouse=True)
def before():
    """Small options. Give the memory in use, once what other tests left has gone to disk."""
    gc.collect()
    with dk.options(memory_bytes=1):
        start = dk.memory()
    sizes = {"tile_bytes": 16 * KIB, "work_bytes": 256 * KIB, "memory_bytes": start.ram + CEILING}
    with dk.options(**sizes, threads=2, fallback="raise"):
        yield start


def test_memory_follows_an_array_to_disk_and_to_its_end(before):
    a = dk.compressed(NOISE)
    ram, _, disk = np.subtract(dk.memory(), before)
    assert CEILING / 2 < ram <= CEILING
    assert ram + disk == a.stored_nbytes
    assert_eq(a, NOISE)
    del a
    assert (dk.memory().ram, dk.memory().disk) == (before.ram, before.disk)


def test_a_lower_ceiling_applies_at_once(before):
    with dk.options(memory_bytes="1GB"):
        a = dk.compressed(NOISE)
        assert dk.memory().disk == before.disk
        with dk.options(memory_bytes=before.ram + CEILING):
            assert dk.memory().ram <= before.ram + CEILING
    assert_eq(a, NOISE)


def test_the_cache_is_reported():
    a = dk.compressed(NOISE) + 1
    for row in 3, 103:  # two tiles, since the newest two entries stay whatever their size
        assert a[row, 3] == NOISE[row, 3] + 1
    assert 16 * KIB <= dk.memory().cache <= 256 * KIB


@pytest.mark.parametrize("name", KERNELS)
def test_tiles_in_use_stay_in_memory(name):
    with kernels(name):
        hot = dk.compressed(NOISE[:8])
        tiles, cold = hot._view().buffer.tiles(), []
        for start in range(0, len(NOISE), 4):
            assert_eq(hot[:, 0].copy(), NOISE[:8, 0])
            cold.append(dk.compressed(NOISE[start : start + 4]))
    assert all(tile.in_memory for tile in tiles)
    assert not cold[0]._view().buffer.tile(0).in_memory


def test_small_reads_and_writes_keep_to_the_ceiling(before):
    a, values, rng = dk.compressed(NOISE), NOISE.copy(), np.random.default_rng(1)
    for row, column in rng.integers(256, size=(1500, 2)).tolist():
        for x in a, values:
            x[row, column : column + 40] += x[column, row]
        assert dk.memory().ram <= before.ram + CEILING + 64 * KIB  # edits are counted in steps
    assert_eq(a, values)


def test_threads_lose_nothing_while_tiles_come_and_go():
    a, options = dk.compressed(NOISE), dk.get_options()

    def work(column):
        with dk.options(memory_bytes=options.memory_bytes, work_bytes=options.work_bytes):
            for row in range(0, len(NOISE), 3):
                a[row, column] += 1
                assert a[-row, -1] == NOISE[-row, -1]
            a[:, column] *= 2
            return a[:, 8:].max()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(4))) == {NOISE[:, 8:].max()}
    want = NOISE.copy()
    want[::3, :4] += 1
    want[:, :4] *= 2
    assert_eq(a, want)


def logistic(x):
    for _ in range(12):
        x = 3.5 * x * (1 - x)
    return x


def in_errstate(x):
    with np.errstate(all="raise"):
        return x * 2


OF_FILES = {
    "sum of eleven": lambda new: sum(new() for _ in range(11)),
    "long expression": lambda new: logistic(new()),
    "errstate": lambda new: in_errstate(new()),
    "in place": lambda new: operator.iadd(np.ones_like(new()), new()),
    "sort": lambda new: np.sort(new(), axis=0),
    "fftshift": lambda new: np.fft.fftshift(new()),
    "copy": lambda new: new().T.copy(),
}


@pytest.mark.parametrize("suffix", [".npy", ".b2nd"])
@pytest.mark.parametrize("name", OF_FILES)
def test_results_of_files_go_to_disk(name, suffix, before, tmp_path):
    dk.save(path := tmp_path / f"a{suffix}", dk.compressed(NOISE))
    result = OF_FILES[name](lambda: dk.open(path)).evaluate()
    assert dk.memory().ram <= before.ram + CEILING
    assert dk.memory().disk - before.disk > NOISE.nbytes / 2
    assert_eq(result, OF_FILES[name](lambda: NOISE))


@pytest.mark.parametrize("suffix", [".npy", ".b2nd"])
def test_saving_and_loading_keep_to_the_ceiling(suffix, tmp_path):
    values, path, loaded = np.tile(NOISE, (4, 1)), tmp_path / f"a{suffix}", []
    dk.save(path, a := dk.compressed(values))
    assert peak_bytes(lambda: dk.save(path, a)) < values.nbytes / 4
    assert peak_bytes(lambda: loaded.append(dk.load(path))) < values.nbytes / 4
    assert_eq(loaded[0], values)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_an_array_on_disk_is_pickled(protocol, tmp_path):
    a = dk.compressed(NOISE)
    a.dump(tmp_path / "a")
    for data in pickle.dumps(a, protocol), (tmp_path / "a").read_bytes():
        assert_eq(pickle.loads(data), NOISE)


# A full disk


@contextmanager
def full_disk(after=0):
    """Let so many writes through, and then only a part of each."""
    pwrite, left = os.pwrite, iter(range(after))

    def write(number, data, offset):
        if next(left, None) is not None:
            return pwrite(number, data, offset)
        if len(data) > 100:
            return pwrite(number, data[: len(data) // 2], offset)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "pwrite", write)
        yield


def lent(a, b):
    with a.as_ndarray() if isinstance(a, dk.DuckArray) else nullcontext(a) as values:
        values[...] = NOISE[::-1]


def by_numpy(a, b):
    call_numpy(np.copyto, "copyto", (a, NOISE[::-1]), {})


ORDER = np.random.default_rng(2).permutation(len(NOISE))
WRITES = {
    "in place": lambda a, b: operator.iadd(a, b),
    "assignment": lambda a, b: operator.setitem(a, ..., b[::-1]),
    "columns": lambda a, b: operator.setitem(a, np.s_[:, ::2], b[:, 1::2]),
    "mask": lambda a, b: operator.setitem(a, b > 0.5, 0.25),
    "masked values": lambda a, b: operator.setitem(a, b > 0.5, NOISE[NOISE[::-1] > 0.5][::-1]),
    "rows": lambda a, b: operator.setitem(a, ORDER, b),
    "where": lambda a, b: np.copyto(a, b, where=b > 0.5),
    "at": lambda a, b: np.add.at(a, ORDER, b),
    "sort": lambda a, b: a.sort(axis=0),
    "out": lambda a, b: np.cumsum(b, axis=1, out=a),
    "product": lambda a, b: np.matmul(b, np.eye(512), out=a),
    "flat": lambda a, b: setattr(a, "flat", b[::-1]),
    "putmask": lambda a, b: np.putmask(a, b > 0.5, b),
    "byteswap": lambda a, b: a.byteswap(inplace=True),
    "lent": lent,
    "fallback": by_numpy,
}
#: These change less than a tile's worth, but all over the array.
SMALL_WRITES = {
    "points": lambda a: np.add.at(a, (ORDER, ORDER[::-1]), 1.0),
    "strided rows": lambda a: operator.setitem(a, np.s_[ORDER[:9], ::3], a[ORDER[:9], ::3] * 1.5),
    "column": lambda a: operator.iadd(a[:, 7], 1),
    "across two tiles": lambda a: operator.iadd(a.reshape(-1)[1500:3000], 1),
    "a few rows": lambda a: operator.setitem(a, ORDER[:4].tolist(), float(a[ORDER[0], 0]) + 1),
    "a few points": lambda a: operator.setitem(a, ([3, 90, 200], [0, 7, 9]), float(a[3, 0]) + 1),
    "diagonal": lambda a: np.fill_diagonal(a[:, :100], a[0, 0] + 1, wrap=True),
    "column by NumPy": lambda a: call_numpy(operator.iadd, "iadd", (a[:, 7], 1), {}),
    "element": lambda a: operator.setitem(a, (200, 3), a[200, 3] + 1),
}


@pytest.mark.parametrize("after", [0, 20])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_on_a_full_disk_raises_and_is_taken_back(name, after):
    a, b, want = dk.compressed(NOISE), dk.compressed(NOISE[::-1]), NOISE.copy()
    with full_disk(after):
        with pytest.raises(OSError, match=r"No space.*TMPDIR"):
            WRITES[name](a, b)
        assert_eq(a, NOISE)
        assert_eq(b, NOISE[::-1])
    WRITES[name](a, b)
    WRITES[name](want, NOISE[::-1])
    assert_eq(a, want)


@pytest.mark.parametrize(
    ("name", "after", "kernel"),
    [
        *itertools.product(SMALL_WRITES, [0], [KERNELS[0], KERNELS[-1]]),
        # Here the disk fills between the steps of one write.
        *itertools.product(["column", "a few rows", "column by NumPy"], [9, 13], ["python"]),
    ],
)
def test_a_small_write_that_raises_on_a_full_disk_has_changed_nothing(name, after, kernel, before):
    with kernels(kernel):
        a, want = dk.compressed(NOISE), NOISE.copy()
        with full_disk(after):
            with pytest.raises(OSError, match="No space"), dk.options(memory_bytes=before.ram + 1):
                for _ in range(200):
                    SMALL_WRITES[name](a)
                    SMALL_WRITES[name](want)
            assert_eq(a, want)
        for x in a, want:
            SMALL_WRITES[name](x)
        assert_eq(a, want)


@pytest.mark.parametrize("name", [*WRITES, *SMALL_WRITES])
def test_a_write_in_a_workspace_on_a_full_disk_is_whole_or_taken_back(name):
    def write(a, b):
        return WRITES[name](a, b) if name in WRITES else SMALL_WRITES[name](a)

    with dk.options(memory_bytes="1GB"), dk.workspace(limit=1, spill="disk"):
        a, b, want = dk.compressed(NOISE), dk.compressed(NOISE[::-1]), NOISE.copy()
        with full_disk(9):
            with suppress(OSError):
                for _ in range(20):
                    write(a, b)
                    write(want, NOISE[::-1])
                assert name in SMALL_WRITES
            assert_eq(a, want)
        write(a, b)
        write(want, NOISE[::-1])
        assert_eq(a, want)


def test_both_outputs_are_taken_back():
    a, b = (dk.zeros(NOISE.shape, storage="compressed") for _ in "ab")
    with dk.options(work_bytes="64MiB"), full_disk():  # the whole parts fit, and the rest does not
        with pytest.raises(OSError, match="No space"):
            np.divmod(NOISE, 0.6, out=(a, b))
        assert not a.any() and not b.any()


@pytest.mark.parametrize("kernel", [KERNELS[0], KERNELS[-1]])
def test_edits_on_a_full_disk_do_not_bring_their_tiles_into_ram(kernel, before):
    with kernels(kernel):
        a, want = dk.compressed(NOISE), NOISE.copy()
        with full_disk():
            with pytest.raises(OSError, match="No space"):
                for column in range(512):
                    a[:, column] = want[:, column] = NOISE[:, 0]
            for read in a.sum, a.copy, lambda: a.stored_nbytes, lambda: pickle.dumps(a):
                read()
                assert dk.memory().ram <= before.ram + 2 * CEILING
            assert_eq(a, want)
            saved = pickle.dumps(a)
        assert_eq(pickle.loads(saved), want)


def test_reads_on_a_full_disk_keep_to_the_ceiling(before):
    a = dk.compressed(NOISE)
    with full_disk():
        for row in range(len(a)):
            assert a[row, 7] == NOISE[row, 7]
            assert ledger.stored_bytes() <= before.ram + CEILING + 16 * KIB


def test_a_full_disk_stops_new_arrays_and_no_reading(before):
    a = dk.compressed(NOISE)
    waiting = a * 2
    with full_disk():
        for make in waiting.evaluate, a.T.copy, lambda: a.store_as("compressed", "lz4"):
            with pytest.raises(OSError, match="No space"):
                make()
        assert [a[row, 7] for row in range(len(a))] == list(NOISE[:, 7])
        assert waiting.max() == 2 * NOISE.max()
    assert_eq(waiting.evaluate(), NOISE * 2)
    assert dk.memory().ram <= before.ram + CEILING


def test_a_loop_of_small_writes_on_a_full_disk_stops_and_keeps_what_it_wrote():
    a, want = dk.zeros(NOISE.shape, storage="compressed"), np.zeros(NOISE.shape)
    with full_disk():
        with pytest.raises(OSError, match="No space"):
            for row in range(len(NOISE)):
                for start in range(0, 512, 16):
                    last = row, slice(start, start + 16)
                    a[last] = want[last] = NOISE[last]
        assert_eq(a, want)


def test_a_shuffled_write_is_taken_back_far_below_the_ceiling():
    order = np.random.default_rng(0).permutation(NOISE.size)
    with dk.options(memory_bytes="1GB", threads=1):
        a, b = dk.compressed(NOISE).reshape(-1), dk.compressed(NOISE + 1).reshape(-1)
        with dk.profile() as profile:
            a.copy()[order] = b
        with full_disk(profile.to_dict()["spill"]["count"] * 9 // 10), pytest.raises(OSError):
            a[order] = b
        assert_eq(a, NOISE.reshape(-1))


@pytest.mark.parametrize("name", ["in place", "assignment"])
def test_a_write_from_a_source_that_fails_is_taken_back(name):
    class Source:
        shape, dtype = NOISE.shape, NOISE.dtype

        def __getitem__(self, index):
            if 100 in range(256)[index[0]]:
                raise KeyError("gone")
            return NOISE[index] + 1

    with dk.options(memory_bytes="1GB", threads=1):
        a = dk.compressed(NOISE)
        with pytest.raises(KeyError, match="gone"):
            WRITES[name](a, dk.open(Source()))
        assert_eq(a, NOISE)


def test_a_spill_file_that_is_closing_takes_no_more(monkeypatch, tmp_path):
    """Closing lets another thread run, which may spill."""
    handle, close, later = spilling.spill(b"a" * 99, str(tmp_path)), os.close, []

    def closing(number):
        monkeypatch.undo()
        close(number)
        later.append(spilling.spill(b"b" * 99, str(tmp_path)))

    monkeypatch.setattr(os, "close", closing)
    del handle
    assert list(map(bytes, later)) == [b"b" * 99]


def test_pieces_on_disk_give_their_files_back_as_they_are_read():
    def in_files():
        sizes = [os.fstat(x.number).st_size for x in spilling._segments if x.kind.group]
        assert len(sizes) <= 8
        return sum(sizes)

    columns = Blocks(NOISE.shape, (256, 16))
    pieces = Pieces(columns, NOISE.dtype, (0, 1))
    with dk.options(work_bytes=32 * KIB):
        for rows in Blocks(NOISE.shape, (64, 512)):
            pieces.put(rows, NOISE[rows])
    full = in_files()
    assert full > 0.7 * NOISE.nbytes
    for number, box in enumerate(columns):
        assert in_files() <= full * (1 - number / len(columns) + 1 / 7)
        assert np.array_equal(pieces.take(box), NOISE[box])
    assert in_files() == 0


def test_pieces_of_noise_are_seldom_encoded_and_the_others_are():
    def kept(values):
        pieces = Pieces(columns := Blocks(values.shape, (256, 8)), values.dtype, (0, 1))
        pieces.put((slice(0, 256), slice(0, 512)), values)
        found = [piece._encoding for ((_, piece),) in pieces._pieces.values()]
        assert all(np.array_equal(pieces.take(box), values[box]) for box in columns)
        return found

    mixed = np.where(np.arange(512) < 250, NOISE, (10 * NOISE).round())
    assert kept(NOISE).count("raw") >= 56  # of 64: the stretch that is skipped grows with the run
    assert "raw" not in kept(mixed)[32 + 15 :]  # at most 15 are skipped after the noise ends


@compiled
def test_pending_writes_past_the_ceiling_are_reported_as_cache(before):
    x, ceiling = np.random.default_rng(0).random((1000, 1000)), before.ram + 512 * KIB
    with dk.options(memory_bytes=ceiling, work_bytes="256 MiB", tile_bytes="1 MiB"):
        a = dk.compressed(x)
        a[:, :300] = x[:, :300] = x[:, 700:]
        use = dk.memory()
        assert use.ram <= ceiling and use.ram + use.cache >= x[:, :300].nbytes
        assert_eq(a, x)


def test_long_tiles_share_a_few_files():
    payloads = [bytes([number]) * (1 << 18) for number in range(12)]
    handles = list(map(spilling.spill, payloads))
    assert len({handle._segment for handle in handles}) == 4
    assert list(map(bytes, handles)) == payloads


@compiled
def test_small_writes_do_not_send_a_workspaces_tiles_to_disk_again():
    want = NOISE.copy()
    with dk.workspace(limit=1, spill="disk") as workspace:
        a = dk.compressed(want)
        once = workspace.stats.spilled_bytes
        a[::8, 5] = want[::8, 5] = 1
        assert_eq((a - 1).max(axis=1), (want - 1).max(axis=1))
        assert workspace.stats.spilled_bytes < 1.1 * once


def test_many_groups_hold_few_files():
    payloads = [bytes([group]) * 5000 for group in range(200)]
    handles = [spilling.spill(payload, group=payload[0]) for payload in payloads]
    assert len(list(spilling._segments)) <= 66
    assert list(map(bytes, handles)) == payloads


def test_a_missing_folder_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "gone"))
    spilling._stop_holes()  # so that the next tile needs a new file
    with pytest.raises(FileNotFoundError, match=r"TMPDIR.*gone"):
        dk.compressed(NOISE)


# Spill files

SPILLING = """
import glob, os, sys, numpy as np, duckdarray as dk
dk.set_options(tile_bytes="16KiB", work_bytes="256KiB", memory_bytes="64KiB")
x = np.random.default_rng(0).random((64, 2048))
a = dk.compressed(x)

def files():
    paths = glob.glob("/proc/self/fd/*")
    return [os.stat(path) for path in paths if os.path.realpath(path).startswith(sys.argv[1])]

def taken():
    return sum(file.st_blocks for file in files()) * 512 / x.nbytes

def churn(a, x):
    for row in range(12):
        a[row:] += 1
        x[row:] += 1
    assert np.array_equal(a, x)
"""


@on_linux
def test_spill_files_give_back_the_space_of_dead_tiles(tmp_path):
    code = """
dk._memory.spilling._SEGMENT_BYTES = x.nbytes
churn(a, x)
assert 0.5 < taken() < 1.5, taken()
assert len(files()) <= 2
del a
assert not files() and dk.memory().disk == 0
"""
    run_python(SPILLING + code, tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert not list(tmp_path.iterdir())


@on_linux
def test_neither_side_of_a_fork_frees_the_others_tiles(tmp_path):
    code = """
for child_goes_first in True, False:
    wait, signal = os.pipe()
    child = os.fork()
    if (child == 0) != child_goes_first:
        os.read(wait, 1)
        assert np.array_equal(a, x)
    try:
        churn(a, x)
    finally:
        os.write(signal, b".")
    assert taken() < 3, taken()
    if child == 0:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
a += 1
assert taken() < 1.5, taken()
"""
    run_python(SPILLING + code, tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}, timeout=120)


@on_linux
def test_space_comes_back_once_a_child_has_ended(tmp_path):
    code = """
kept = []
for step in range(6):
    wait, signal = os.pipe()
    if (child := os.fork()) == 0:
        os.close(signal)
        os.read(wait, 1)
        os._exit(not np.array_equal(a, x))
    churn(a, x)
    kept.append(dk.compressed(x[:4] + step))
    assert 1.3 < (reported := dk.memory().disk / x.nbytes) <= taken() < 1.4 * reported < 3
    os.write(signal, b".")
    assert os.waitpid(child, 0)[1] == 0
assert dk.memory().disk < 1.2 * x.nbytes and taken() < 1.5 and len(files()) <= 2
"""
    run_python(SPILLING + code, tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}, timeout=120)


@on_linux
def test_a_child_can_outlive_its_parent(tmp_path):
    code = """
wait, held = os.pipe()
if os.fork() == 0:
    os.close(held)
    os.read(wait, 1)
    print(np.array_equal(a, x), flush=True)
    os._exit(0)
"""
    assert run_python(SPILLING + code, tmp_path).strip() == "True"


@on_linux
def test_a_lower_ceiling_gives_memory_back_to_the_system():
    code = """
import duckdarray as dk
from benchmarks.measure import rss
dk.set_options(tile_bytes="64KiB", large_tile_bytes="64KiB")
a = dk.random.default_rng(0).random(1 << 23, storage="compressed")
before, later = rss(), bytearray(1 << 16)
dk.set_options(memory_bytes="1MiB")
print((before - rss()) / a.stored_nbytes)
"""
    assert float(run_python(code)) > 0.8


def test_a_tile_dies_without_running_python():
    """Python drops a KeyboardInterrupt that arrives in a finalizer."""
    keeps_the_file, a, calls = dk.compressed(NOISE), dk.compressed(NOISE), []
    a += 1
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    del a
    sys.setprofile(None)
    assert calls == [] and dk.memory().disk > keeps_the_file.stored_nbytes / 2


# Small reads of tiles on disk

_rng = np.random.default_rng(3)
ON_DISK = {
    "noise": _rng.random(1 << 20),
    "raw": _rng.integers(1 << 32, size=1 << 20, dtype="u4"),
    "dictionary": _rng.random(999)[_rng.integers(999, size=1 << 21)][:-77].astype(">f4"),
    "gaps": np.where(np.arange(1 << 21) // 20_000 % 3, _rng.integers(1 << 15, size=1 << 21), 0),
    "bytes": _rng.integers(100, size=(1 << 22) + 5, dtype="u1"),
}


@compiled
@pytest.mark.parametrize("name", ON_DISK)
def test_a_scattered_read_fetches_only_a_part_of_a_tile(name, before, monkeypatch):
    values, rng, fetched, read_at = ON_DISK[name], np.random.default_rng(0), [], system.read_at
    with dk.options(tile_bytes=values.nbytes // 4 + 4096, memory_bytes=before.ram + 1):
        a = dk.compressed(values)
        edges = [edge // values.itemsize for edge in a._view().buffer.bounds]
        monkeypatch.setattr(system, "read_at", lambda *x: fetched.append(x[1]) or read_at(*x))
        for turn in range(3):
            for low, high in itertools.pairwise(edges):
                start = [low, rng.integers(low, high - 9000), high - 9000][turn]
                a._view().buffer._fetched = TileTable._fetched  # as if nothing had been read
                assert_eq(a[start : start + 9000].copy(), values[start : start + 9000])
            assert sum(fetched) < a.stored_nbytes * (0.5 if turn else 1.5)
            fetched.clear()


@compiled
def test_a_damaged_part_of_a_spill_file_is_noticed():
    handle = spilling.spill(payload := NOISE.tobytes())
    assert handle.part(5, 9) == payload[5:9] and bytes(handle) == payload
    os.pwrite(handle._segment.number, b"damage", handle._offset + 50_000)
    assert handle.part(100_000, 1 << 30) == payload[100_000:]
    with pytest.raises(dk.CorruptDataError):
        handle.part(49_990, 50_010)


# Sparse entries

SCATTERED = np.where(NOISE < 0.04, NOISE, 0)


def test_sparse_entries_count_and_tiles_make_way(before):
    a = dk.compressed(NOISE)
    tiles = dk.memory().disk
    s = dk.sparse(SCATTERED)
    assert dk.memory().disk - tiles > 16 * s.nnz - 32 * KIB > 0
    assert dk.memory().ram <= before.ram + CEILING
    del a
    copy = s.copy()  # shares the entries
    assert dk.memory().ram - before.ram == 16 * s.nnz
    s[0] = 1
    assert s.nnz > copy.nnz
    assert dk.memory().ram - before.ram == 16 * (s.nnz + copy.nnz)
    del s, copy
    assert dk.memory().ram == before.ram


def test_sparse_entries_count_towards_a_workspaces_limit(before):
    entries = 16 * np.count_nonzero(SCATTERED)
    with dk.workspace(limit=entries * 3 // 2, spill="fail") as workspace:
        s = dk.sparse(SCATTERED)
        assert workspace.stats.used == entries
        with pytest.raises(dk.WorkspaceMemoryError):
            s.T.copy()
        assert np.array_equal(s.to_numpy(), SCATTERED)
        del s
        assert workspace.stats.used == 0
    with dk.workspace(limit=1, spill="disk"):
        s = dk.sparse(SCATTERED) * 2
    assert dk.memory().ram == before.ram
    assert_eq(s, SCATTERED * 2)


# What a result keeps alive

ON_PARTS = {
    "rows": lambda a: a[:12] * 2,
    "one tile": lambda a: a[:1] * a[:12],
    "columns": lambda a: a[:, :24] + 1,
    "steps": lambda a: -a[::20],
    "both ends": lambda a: a[:12] - a[-12:],
    "of a result": lambda a: (a * 2)[:12] + 1,
    "a row, spread": lambda a: a[5] + np.zeros_like(a, shape=(12, 512)),
    "cast": lambda a: a[:12].astype("f4"),
    "copy": lambda a: a[:12].copy(),
    "copy of a result": lambda a: (a * 2)[:12].copy(),
    "where": lambda a: np.where(a[:12] > 0.5, a[12:24], 0),
    "join": lambda a: np.concatenate([a[:6], a[-6:]]),
    "triu": lambda a: np.triu(a[:12]),
}


@pytest.mark.parametrize("storage", ["compressed", "sparse"])
@pytest.mark.parametrize("name", ON_PARTS)
def test_a_result_on_a_part_lets_the_whole_go(name, storage, before):
    result = ON_PARTS[name](stored(NOISE, storage))
    ram, _, disk = np.subtract(dk.memory(), before)
    assert ram + disk < NOISE.nbytes / 4
    assert_eq(result, ON_PARTS[name](NOISE))
