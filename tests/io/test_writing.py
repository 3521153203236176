"""Files that are open for writing, against an ndarray."""

import gc
import os
import pickle
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import blosc2
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import duckdarray as dk
from duckdarray._io import inspection
from duckdarray._io.b2nd import encoding
from tests.helpers import RECORD, assert_eq, on_linux, peak_bytes, run_python, sample, tiny

SUFFIXES = ".b2nd", ".npy"
both = pytest.mark.parametrize("suffix", SUFFIXES)
seeds = st.integers(0, 99)


def foreign(path):
    """Return the file's array, as the format's own library reads it."""
    return dk.asarray(np.load(path) if path.suffix == ".npy" else blosc2.open(path)[...])


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).round(2).astype("f4")


class Writing(RuleBasedStateMachine):
    """The array follows an ndarray, the file follows its flushes, and old results never change."""

    array = None

    @initialize(
        kind=st.sampled_from([".b2nd", ".b2nd", ".b2nd", ".npy", "compressed", "dense", "sparse"]),
        inner=st.sampled_from([(), (3,), (37,), (2, 5), (0,)]),
        rows=st.sampled_from([0, 1, 9, 40]),
        dtype=st.sampled_from(["i1", "f4", ">f8", "c16"]),
        tile=st.sampled_from([24, 200, 2048, 2048]),
        saved=st.booleans(),
    )
    def start(self, kind, inner, rows, dtype, tile, saved):
        self.folder, self.options = Path(tempfile.mkdtemp()), tiny(tile, fallback="allow")
        self.options.__enter__()
        self.block, encoding._SMALL_BLOCK = encoding._SMALL_BLOCK, 128
        self.path = self.folder / f"a{kind}" if kind in SUFFIXES else None
        self.want = sample((rows, *inner), dtype) if saved else np.zeros((rows, *inner), dtype)
        if self.path is None:
            self.array = dk.asarray(self.want, storage=kind, copy=True)
        elif saved:
            with dk.options(tile_bytes=tile * (1 + rows % 2)):
                dk.save(self.path, self.want)
            self.array = dk.open(self.path, "r+")
        else:
            self.array = dk.open(self.path, "x", shape=self.want.shape, dtype=dtype)
        self.flushed, self.attrs, self.old = self.want.copy(), {}, []
        self.storage, self.view = self.array.storage, self.array[: rows // 2]

    def teardown(self):
        if self.array is not None:
            self.array.close()
            encoding._SMALL_BLOCK = self.block
            self.options.__exit__(None, None, None)
            shutil.rmtree(self.folder)

    def index(self, data):
        return data.draw(hnp.basic_indices(self.want.shape, allow_newaxis=False))

    @rule(data=st.data(), seed=seeds)
    def assign(self, data, seed):
        index = self.index(data)
        shape = self.want[index].shape if seed % 3 else ()
        self.array[index] = self.want[index] = sample(shape, self.want.dtype, seed)

    @rule(data=st.data())
    def update(self, data):
        index = self.index(data)
        self.array[index] += 1
        self.want[index] += 1

    @rule(seed=seeds)
    def pick(self, seed):
        if len(self.want):
            rows = np.random.default_rng(seed).integers(len(self.want), size=1 + seed % 5)
            assert_eq(self.array[rows], self.want[rows])
            self.array[rows] = self.want[rows] = seed

    @rule()
    def mask_and_out(self):
        for array in self.array, self.want:
            array[array.real > 3] = 2
            np.negative(array[::-1], out=array)

    @rule(count=st.sampled_from([None, 0, 1, 2, 30]), seed=seeds)
    def append(self, count, seed):
        rows = sample((count,) * (count is not None) + self.want.shape[1:], self.want.dtype, seed)
        self.array.append(dk.compressed(rows) if seed % 4 == 0 else rows)
        rows = rows[None] if count is None else rows
        self.want = np.concatenate([self.want, rows], dtype=rows.dtype)

    @rule(kind=st.sampled_from(["deferred", "copy", "pickle", "saved"]))
    def remember(self, kind):
        if kind == "saved":
            dk.save(self.folder / "copy.b2nd", self.array)
        makers = {
            "deferred": lambda: np.positive(self.array),
            "copy": self.array.copy,
            "pickle": lambda: pickle.loads(pickle.dumps(self.array)),
            "saved": lambda: dk.load(self.folder / "copy.b2nd"),
        }
        self.old = [*self.old[-2:], (makers[kind](), self.want.copy())]

    @rule(seed=seeds)
    def label(self, seed):
        if self.path is None or self.path.suffix == ".b2nd":
            self.array.attrs["note"] = self.attrs["note"] = "x" * seed

    @rule()
    def flush(self):
        self.array.flush()
        self.flushed = self.want.copy()
        if self.path is not None:
            assert_eq(dk.open(self.path), self.want)
            assert_eq(foreign(self.path), self.want)
            assert dk.open(self.path).attrs == self.attrs

    @rule()
    def reopen(self):
        if self.path is not None:
            self.array.close()
            self.old = [*self.old[-2:], (self.view, self.want[: len(self.view)].copy())]
            assert_eq(foreign(self.path), self.want)
            self.flushed, self.array = self.want.copy(), dk.open(self.path, "r+")
            self.view = self.array[: len(self.want) // 2]

    @invariant()
    def agrees(self):
        assert (self.array.storage, self.array.attrs) == (self.storage, self.attrs)
        assert_eq(self.array, self.want)
        assert_eq(self.view, self.want[: len(self.view)])
        for result, want in self.old:
            assert np.array_equal(np.asarray(result), want)
        if self.path is not None and self.path.suffix == ".b2nd":
            assert_eq(dk.load(self.path), self.flushed)


TestWriting = Writing.TestCase
TestWriting.settings = settings(stateful_step_count=14)


@both
def test_with_flushes_and_closes(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    with pytest.raises(ZeroDivisionError), dk.open(path, "w", shape=(4, 3), dtype="i2") as array:
        view = array[2]
        view[:] = 7
        raise ZeroDivisionError
    assert foreign(path).tolist() == [[0] * 3] * 2 + [[7] * 3, [0] * 3]
    assert view.tolist() == [7] * 3 and "closed" in repr(array)
    for use in array.sum, array.flush, lambda: array[0], lambda: array.fill(1), array.copy:
        with pytest.raises(ValueError, match="closed"):
            use()
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 1
    array.close()


@both
@on_linux
@pytest.mark.parametrize("mode", ["r", "c", "r+"])
def test_closing_gives_the_descriptors_back(tmp_path, suffix, mode):
    dk.save(path := tmp_path / f"a{suffix}", noise((50, 4)))
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    with dk.open(path, mode) as array:
        array[np.arange(20)].sum()
    assert len(os.listdir("/proc/self/fd")) == before


@both
def test_an_array_that_is_dropped_or_left_open_is_flushed(tmp_path, suffix):
    dk.open(path := tmp_path / f"a{suffix}", "w", shape=0).append([1, 2])
    code = "import sys, duckdarray as dk; a = dk.open(sys.argv[1], 'r+'); a.append(3); a.me = a"
    run_python(code, path)
    assert foreign(path).tolist() == [1, 2, 3]


@both
@pytest.mark.parametrize("change", ["", "a.flush()", "a.flush(); a[1] = 5"])
def test_the_collector_loses_nothing_of_an_array_in_a_cycle(tmp_path, suffix, change):
    names = {"a": dk.open(path := tmp_path / f"a{suffix}", "w", shape=4)}
    exec(f"a += 5; a.append([1, 2]); me = globals(); {change}", names)
    del names
    gc.collect()
    with dk.open(path, "r+") as again:
        assert again.tolist() == foreign(path).tolist() == [5, 5, 5, 5, 1, 2]


@both
def test_a_script_with_a_function_and_a_late_handler_leaves_a_whole_file(tmp_path, suffix):
    code = """
        import atexit, sys
        atexit.register(lambda: late.append([7, 8]))
        import duckdarray as dk
        a, late = (dk.open(name, "w", shape=2) for name in sys.argv[1:])
        a += 5
        a.flush()
        def cycle(): pass
    """
    run_python(code, path := tmp_path / f"a{suffix}", late := tmp_path / f"late{suffix}")
    assert dk.load(path).tolist() == foreign(path).tolist() == [5, 5]
    assert dk.load(late).tolist() == foreign(late).tolist() == [0, 0, 7, 8]


@on_linux
@both
def test_a_forked_worker_flushes_what_it_leaves_open(tmp_path, suffix):
    code = """
        import multiprocessing, sys
        import duckdarray as dk
        def work():
            global a
            a = dk.open(sys.argv[1], "w", shape=0)
            a.append([1, 2])
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
    """
    run_python(code, path := tmp_path / f"a{suffix}")
    assert foreign(path).tolist() == [1, 2]


@both
def test_a_second_writer_is_refused(tmp_path, suffix):
    with dk.open(path := tmp_path / f"a{suffix}", "w", shape=3) as array:
        array[:] = 5
        for rival in (
            lambda: dk.open(path, "r+"),
            lambda: dk.open(path, "w", shape=1),
            lambda: dk.save(path, [1]),
        ):
            with pytest.raises(BlockingIOError, match="open for writing"):
                rival()
        with pytest.raises(FileExistsError):
            dk.open(path, "x", shape=1)
    assert foreign(path).tolist() == [5] * 3
    dk.open(path, "r+").close()


@both
@on_linux
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_but_never_writes(tmp_path, suffix):
    with dk.open(path := tmp_path / f"a{suffix}", "w", shape=3) as array:
        array[:] = 5
        if not (child := os.fork()):
            try:
                with pytest.raises(ValueError, match="another process"):
                    array[0] = 1
                total = int(array.sum())
                array.close()
                os._exit(total)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 15
        with pytest.raises(BlockingIOError):
            dk.open(path, "r+")
    assert foreign(path).tolist() == [5] * 3


@both
def test_a_file_that_was_removed_is_not_flushed_in_silence(tmp_path, suffix):
    array = dk.open(path := tmp_path / f"a{suffix}", "w", shape=3)
    array[0] = 1
    path.unlink()
    with pytest.raises(FileNotFoundError, match="removed or replaced"):
        array.flush()
    assert array.tolist() == [1, 0, 0]


@both
def test_threads_append_write_and_flush_at_once(tmp_path, suffix):
    def work(row):
        for step in range(12):
            array.append(np.full((9, 4), row))
            array[row] = (array * 2)[row] / 2 + 1
            array.flush() if step % 4 == row else None

    path = tmp_path / f"a{suffix}"
    with tiny(256), dk.open(path, "w", shape=(4, 4)) as array, ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [1, 2, 3]))
    assert foreign(path)[:4, 0].tolist() == [0, 12, 12, 12]
    assert np.bincount(foreign(path)[4:].astype(int).ravel()).tolist() == [0, 432, 432, 432]


def test_a_reader_sees_one_flush_or_an_error(path):
    with tiny(256), dk.open(path, "w", shape=(40, 16), dtype="f4") as array:
        array[:] = first = noise((40, 16))
        array.flush()
        reader = dk.open(path)
        assert_eq(reader, first)
        for seed in 1, 2:
            array[:] = noise((40, 16), seed)
            array.flush()
        os.utime(path, (0, 0))
        with pytest.raises(dk.CorruptDataError, match="changed"):
            reader.sum()


@both
def test_results_outlive_flushes_and_later_writers(tmp_path, suffix):
    path, first = tmp_path / f"a{suffix}", noise((64, 16))
    with tiny(256):
        with dk.open(path, "w", shape=first.shape, dtype="f4") as array:
            array[:] = first
            doubled = array * 2
            assert doubled._view().reads_file
        for seed in 1, 2, 3:
            with dk.open(path, "r+") as array:
                array[:] = noise(first.shape, seed)
        with dk.open(path, "r+") as array:
            array[:] = doubled[::-1]
        assert_eq(doubled, first * 2)
        assert_eq(foreign(path), first[::-1] * 2)


@both
@pytest.mark.parametrize("dtype", ["?", "f2", "M8[s]", "U2", "S300", RECORD], ids=str)
@pytest.mark.parametrize("shape", [(), (9, 2)])
def test_every_kind_of_element(tmp_path, suffix, dtype, shape):
    path, want = tmp_path / f"a{suffix}", sample(shape, dtype, 3)
    with tiny(1200), dk.open(path, "w", shape=shape, dtype=dtype) as array:
        array[...] = want
        if shape:
            array.append(same := np.broadcast_to(want[0, 0], (700, 2)))
            want = np.concatenate([want, same], dtype=dtype)
    assert_eq(dk.open(path), want)
    assert np.asarray(foreign(path)).tobytes() == want.tobytes()


def test_rewrites_and_appends_do_not_bloat_the_file(path, tmp_path):
    rng, fresh = np.random.default_rng(0), tmp_path / "fresh.b2nd"

    def bloat():
        dk.save(fresh, np.asarray(array))
        return path.stat().st_size / fresh.stat().st_size

    with dk.options(tile_bytes=1 << 14, threads=1):
        array = dk.open(path, "w", shape=(0, 256), dtype="f4")
        for seed in range(100):
            array.append(noise((11, 256), seed))
            array.flush()
        assert bloat() < 1.4
        size = path.stat().st_size
        for seed in range(100):
            start = rng.integers(1000)
            array[start : start + 40] = noise((40, 256), seed).round(seed % 3)
            array.flush()
            assert path.stat().st_size < 1.1 * size
        for _ in range(3):
            array += 1
            array.flush()
            assert path.stat().st_size < 2.1 * size
        closing, array = array, np.asarray(array)
        closing.close()
        assert bloat() < 1.25
        assert_eq(dk.load(path), array)
        assert blosc2.ndarray_from_cframe(path.read_bytes())[:].tobytes() == array.tobytes()


def test_a_flush_costs_what_changed(path, monkeypatch):
    dk.save(path, np.broadcast_to(noise((256, 1024)), (24, 256, 1024)).reshape(-1, 1024))
    sizes, pwrite = [], os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda *x: sizes.append(len(x[1])) or pwrite(*x))
    with dk.open(path, "r+") as array:
        array[7, :9].sum()
        array.flush()
        assert not sizes
        array[3000, 5] = 1
        array.append(noise((10, 1024)))
    assert sum(sizes) < 1.2 * 2**20 < path.stat().st_size / 10


@both
def test_a_large_result_goes_to_disk_in_bounded_memory(tmp_path, suffix):
    path, part = tmp_path / f"a{suffix}", noise((64, 1024))
    source = np.broadcast_to(part, (96, 64, 1024))

    def work():
        with dk.open(path, "w", shape=source.shape, dtype="f4") as array:
            np.add(source, 1, out=array)
            array[:, :, 3] = 0
            array.append(array[:32] * 2)

    dk.save(path, part)  # imports
    with dk.options(tile_bytes=1 << 18, work_bytes=4 << 20):
        assert peak_bytes(work) < 8 << 20
    want = part + 1
    want[:, 3] = 0
    assert_eq(dk.open(path)[95:97], np.stack([want, want * 2]))


def test_a_small_file_gets_full_chunks_when_it_grows(path):
    dk.save(path, first := noise((2, 5)))
    with dk.open(path, "r+") as array:
        array.append(more := noise((30_000, 5)))
    assert blosc2.open(path).schunk.nchunks == 1
    assert_eq(foreign(path), np.concatenate([first, more]))


@pytest.mark.parametrize("name", ["v1-fast", "v1-noop", "v1-empty", "v1-zstd-delta", "v2-blocks"])
def test_earlier_files_can_be_written(path, name):
    shutil.copy(Path(__file__).parent / "kept" / f"{name}.b2nd", path)
    want = np.array(dk.load(path))
    with dk.open(path, "r+") as array:
        array[:1] = want[:1] = 4
        array.append(rows := np.ones((3, want.shape[1]), want.dtype))
    assert inspection.verify(str(path))
    assert_eq(foreign(path), np.concatenate([want, rows]))


def test_a_written_file_keeps_others_notes_and_survives_their_copy(path, tmp_path):
    with dk.options(tile_bytes=1 << 16):
        dk.save(path, want := noise((100, 1024)))
    theirs = blosc2.open(path, "a")
    theirs.vlmeta["by"] = "them"
    with dk.open(path, "r+") as array:
        array[:16] = want[:16] = 0
        array[20] = want[20] = 3
    theirs = blosc2.open(path)
    assert theirs.vlmeta["by"] == "them"
    theirs.save(str(copy := tmp_path / "copy.b2nd"))
    assert_eq(dk.open(copy)[[70, 3, 20]], want[[70, 3, 20]])
    assert_eq(dk.load(copy), want)


def test_every_flip_in_a_written_file_is_caught_or_harmless(path):
    with tiny(256), dk.open(path, "w", shape=(0, 8), dtype="f4", attrs={"units": "K"}) as array:
        for seed in range(3):
            array.append(noise((6, 8), seed))
            array.flush()
        want = np.asarray(array)
    data, caught = path.read_bytes(), 0
    for byte in range(len(data)):
        path.write_bytes(data[:byte] + bytes([data[byte] ^ 1 << byte % 8]) + data[byte + 1 :])
        try:
            loaded = dk.load(path)
        except dk.CorruptDataError:
            caught += 1
        else:
            assert np.asarray(loaded).tobytes() == want.tobytes() and loaded.attrs == {"units": "K"}
    assert caught > 0.8 * len(data)


def test_a_lossy_codec_rounds_what_the_array_is_given(path):
    values = np.cumsum(noise((64, 1024)) / 9, axis=1)
    settings = {"codec": "quantize", "tolerance": 0.01}
    with dk.open(path, "w", shape=(32, 1024), dtype="f4", **settings) as array:
        array[:] = values[:32]
        array.append(values[32:])
        rounded = np.asarray(array)
    assert_eq(dk.compressed(values, **settings), rounded)
    assert path.stat().st_size < values.nbytes / 3
    with dk.open(path, "r+") as array:
        array[0, 0] = exact = np.float32(0.123456)
    assert dk.open(path)[0, 0] == exact and dk.open(path).descriptor.codec == "quantize"
    assert_eq(dk.open(path)[1:], rounded[1:])


def test_an_npy_keeps_its_order_and_its_neighbours(tmp_path):
    np.save(path := tmp_path / "a.npy", want := np.asfortranarray(noise((5, 3))))
    with dk.open(path, "r+") as array:
        array[1] = want[1] = 9
        with pytest.raises(ValueError, match="C order"):
            array.append(want)
    assert_eq(foreign(path), want)
    with open(path, "wb") as file:
        np.save(file, [1]), np.save(file, [2])
    with dk.open(path, "r+") as array, pytest.raises(ValueError, match="another array"):
        array.append(3)
    text = b"{'descr':'|u1','fortran_order':False,'shape':(1,)}\n"
    path.write_bytes(b"\x93NUMPY\1\0" + bytes([len(text), 0]) + text + b"\7")
    with dk.open(path, "r+") as array, pytest.raises(ValueError, match="no room"):
        array.append(3)
    assert np.load(path).tolist() == [7]


REFUSED = {
    "needs shape=": ("a.b2nd", "w", {}),
    "negative": ("a.b2nd", "w", {"shape": -1}),
    "object": ("a.npy", "w", {"shape": 1, "dtype": object}),
    "at most 16 dimensions": ("a.b2nd", "w", {"shape": (1,) * 17}),
    "at most 17,592": ("a.npy", "w", {"shape": 1 << 50}),
    "takes no codec": ("a.npy", "w", {"shape": 1, "codec": "zstd"}),
    "unknown codec": ("a.b2nd", "w", {"shape": 1, "codec": "zip"}),
    "cannot serve dtype": ("a.b2nd", "w", {"shape": 1, "dtype": "i4", "keepbits": 3}),
    "give scale=": ("a.b2nd", "w", {"shape": 1, "codec": "int8"}),
    "of type set": ("a.b2nd", "w", {"shape": 1, "attrs": {"a": {1}}}),
    "from the file": ("a.b2nd", "r+", {"shape": 1}),
    "takes no 'shape'": ("a.b2nd", "r", {"shape": 1}),
    "verify=False": ("a.b2nd", "r+", {"verify": False}),
    "mode": ("a.b2nd", "a", {}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_request_leaves_the_file_alone(tmp_path, message):
    name, mode, keywords = REFUSED[message]
    dk.save(path := tmp_path / name, [1, 2])
    with pytest.raises((TypeError, ValueError), match=message):
        dk.open(path, mode, **keywords)
    assert dk.open(path, "r+").tolist() == [1, 2]


def test_what_cannot_be_written_in_place(path):
    blosc2.asarray(np.arange(3), urlpath=str(path))
    with pytest.raises(ValueError, match="written by blosc2"):
        dk.open(path, "r+")
    dk.save(path, dk.sparse(np.eye(3)))
    with pytest.raises(ValueError, match="is sparse"):
        dk.open(path, "r+")
    dk.save(path, dk.compressed(dk.open(path)))
    with dk.open(path, "r+") as array:
        for part in lambda: array.resize(20), lambda: array.store_as("dense"):
            with pytest.raises(ValueError, match="part this array from the file"):
                part()
    for mode, message in ("r", "read-only"), ("c", "mode='r\\+'"):
        with pytest.raises(ValueError, match=message):
            dk.open(path, mode).append([1, 2, 3])
