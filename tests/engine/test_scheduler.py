import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._pool import progress, run
from tests.helpers import STORAGES, assert_eq, run_python, stored, tiny

BUFFERS = [*STORAGES, "deferred", "file"]


@pytest.fixture
def hasty_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture
def ctrl_c():
    """A process started in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def make(values, kind, folder):
    if kind == "file":
        dk.save(folder / "a.b2nd", values)
        return dk.open(folder / "a.b2nd", mode="c")
    return dk.compressed(values) + 0 if kind == "deferred" else stored(values, kind)


@pytest.mark.parametrize(("tiles", "most"), [(0, 12), (1, 12), (2, 6), (8, 4)])
def test_results_are_consumed_in_order_with_few_waiting(tiles, most):
    started, seen = [], []

    def task(index):
        started.append(index)
        time.sleep(0.02 * (index == 0))
        return index

    with dk.options(threads=3, tile_bytes=1024):
        run(task, 100, lambda index: seen.append((index, len(started))), weight=tiles * 1024)
    assert [index for index, _ in seen] == list(range(100))
    assert max(count - index for index, count in seen) <= most


def test_a_workers_error_reaches_the_caller_and_stops_the_rest():
    done = []

    def task(index):
        if threading.current_thread() is not threading.main_thread():
            raise KeyError("from a worker")
        time.sleep(0.001)
        done.append(index)

    with dk.options(threads=2), pytest.raises(KeyError, match="from a worker"):
        run(task, 20_000)
    assert len(done) < 10_000


def test_workers_have_the_callers_options_and_errstate():
    both, seen = threading.Barrier(2), []

    def task(_):
        both.wait(10)
        seen.append((dk.get_options().tile_bytes, np.geterr()["over"]))

    with dk.options(threads=2, tile_bytes=77), np.errstate(over="raise"):
        run(task, 2)
    assert seen == [(77, "raise")] * 2


@pytest.mark.parametrize("in_workspace", [False, True])
@pytest.mark.parametrize("kind", BUFFERS)
def test_eight_threads_writing_one_tile_lose_nothing(kind, in_workspace, tmp_path, hasty_switches):
    want = np.arange(1.0, 513)

    def write(number):
        with tiny(2048, work_bytes=2048), dk.workspace() if in_workspace else dk.no_workspace():
            for index in range(number, 256, 8):
                a[index] = want[index]
                if index % 5 == 0:
                    a.evaluate()
            a[256 + number : 384 : 8] = want[256 + number : 384 : 8]
            mask = (np.arange(512) % 8 == number) & (want > 384)
            np.add(a, want, out=a, where=mask)

    with tiny(2048), dk.workspace() if in_workspace else dk.no_workspace():
        a = make(np.zeros(512), kind, tmp_path)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    assert_eq(a, want)


def test_readers_and_writers_lose_nothing_during_store_as(hasty_switches):
    values = np.arange(600.0).reshape(30, 20)
    a, stop = dk.asarray(values.copy()), threading.Event()

    def read():
        while not stop.is_set():
            assert a[1:].sum() == values[1:].sum()
            assert a.T[3, 4] == values[4, 3]
            assert_eq(a[1:] + 1, values[1:] + 1)

    def write():
        count = 0
        while not stop.is_set():
            a[0, 0] += 1
            count += 1
        return count

    with ThreadPoolExecutor(3) as pool, tiny(512):
        jobs = [pool.submit(job) for job in (read, read, write)]
        try:
            for storage in STORAGES * 15:
                a.store_as(storage)
        finally:
            stop.set()
        assert [job.result() for job in jobs][-1] == a[0, 0]


def test_a_forked_child_works_on_every_buffer(tmp_path):
    run_python(
        """
        import os, sys, threading, numpy as np, duckdarray as dk
        dk.set_options(tile_bytes=512, threads=3)
        values = np.arange(5000.0)
        dk.save(sys.argv[1], values)
        with dk.workspace(limit=50_000, spill="disk"):
            arrays = [dk.array(values, storage=storage) for storage in sys.argv[2:]]
            arrays += [dk.compressed(values) + 0, dk.open(sys.argv[1], mode="c")]
            stop = threading.Event()

            def keep_busy():
                while not stop.is_set():
                    for a in arrays:
                        a[7] = 7.0
                        a.sum()

            busy = threading.Thread(target=keep_busy, daemon=True)
            busy.start()
            for _ in range(8):
                if (child := os.fork()) == 0:
                    for a in arrays:
                        a += 1
                    right = all((a * 2).evaluate().sum() == 2 * (values + 1).sum() for a in arrays)
                    os._exit(0 if right else 1)
                assert os.waitpid(child, 0)[1] == 0
            stop.set()
            busy.join()
            assert all(a.sum() == values.sum() for a in arrays)
        """,
        tmp_path / "a.b2nd",
        *STORAGES,
        timeout=120,
    )


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("in_place", [False, True])
def test_an_interruption_leaves_every_tile_old_or_new(error, in_place, monkeypatch, ctrl_c):
    values = np.arange(64_000.0).reshape(2000, 32)
    with tiny(256, threads=2):
        a = dk.compressed(values)
        result = a + 0.5
        kind, calls = type(a._view().buffer.codec), []
        encode = kind.encode

        def failing(self, values):
            calls.append(1)
            if len(calls) == 100:
                if error is MemoryError:
                    raise MemoryError
                signal.raise_signal(signal.SIGINT)
            return encode(self, values)

        with monkeypatch.context() as patch:
            patch.setattr(kind, "encode", failing)
            with pytest.raises(error):
                a.__iadd__(0.5) if in_place else result.evaluate()
        assert len(calls) < 1500
        change = np.asarray(a) - values
        assert set(np.unique(change)) == ({0, 0.5} if in_place else {0})
        assert (change == change[:, :1]).all()
        assert_eq(result.evaluate(), values + 0.5)


def test_progress_shows_on_long_work_only_when_asked(capsys, monkeypatch):
    with tiny():
        a = dk.compressed(np.arange(400.0))
        with dk.options(progress=True):
            monkeypatch.setattr(progress, "DELAY", 1000)
            a.sum()
            assert capsys.readouterr().err == ""
            monkeypatch.setattr(progress, "DELAY", 0)
            a.sum()
            shown = capsys.readouterr().err
        a.sum()
    assert "numpy.sum" in shown
    assert "100%" in shown
    assert capsys.readouterr().err == ""


def test_work_is_done_where_no_thread_can_start():
    output = run_python(
        """
        import threading, numpy as np, duckdarray as dk

        def refuse(thread):
            raise RuntimeError("can't start new thread")

        threading.Thread.start = refuse
        with dk.options(threads=4, tile_bytes=800):
            print(dk.compressed(np.arange(1000)).sum())
        """
    )
    assert output.strip() == "499500"
