"""A flush under a full disk, a power cut and a kill. DUCKDARRAY_KILLS sets the number of kills."""

import errno
import itertools
import os
import signal
import subprocess
import sys
import time

import blosc2
import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import ROOT, assert_eq, tiny

RNG = np.random.default_rng(0)
OLD, NEW = RNG.normal(size=(21, 8)).round(1), RNG.normal(size=(30, 8)).round(1)
NEW[4:8], NEW[8:12], NEW[12:16] = 0, 7, OLD[12:16]


class Disk:
    """Counts writes and syncs, fails from the `nth` on, and notes what a power cut could leave."""

    def __init__(self, patch, path, nth, *, lasting):
        self.path, self.nth, self.lasting, self.calls = path, nth, lasting, 0
        self.synced, self.unsynced, self.cuts = path.read_bytes(), [], []
        self.pwrite = os.pwrite
        patch.setattr(os, "pwrite", self.write)
        patch.setattr(os, "fsync", self.sync)

    def count(self):
        self.calls += 1
        if self.calls == self.nth or (self.lasting and self.calls > self.nth):
            raise OSError(errno.ENOSPC, "No space left on device")

    def write(self, descriptor, data, offset):
        if not os.path.samestat(os.fstat(descriptor), self.path.stat()):
            return self.pwrite(descriptor, data, offset)
        if self.calls + 1 == self.nth and offset > 512:  # only a sector is written whole or not
            self.pwrite(descriptor, data[: len(data) // 2], offset)
        self.count()
        self.unsynced.append((offset, bytes(data)))
        for writes in self.unsynced, self.unsynced[-1:]:
            left = bytearray(self.synced)
            for start, chunk in writes:
                left.extend(bytes(max(0, start - len(left))))
                left[start : start + len(chunk)] = chunk
            self.cuts.append(bytes(left))
        return self.pwrite(descriptor, data, offset)

    def sync(self, descriptor):
        self.count()
        self.synced, self.unsynced = self.path.read_bytes(), []


def change(array):
    array[:12], array[16:] = NEW[:12], NEW[16:21]
    array.append(NEW[21:])
    array.attrs["step"] = 2


def held(path):
    """Return which of the two states the file holds, whole, for us and for blosc2."""
    array = dk.load(path)
    want = NEW if array.attrs else OLD
    assert_eq(array, want)
    assert np.array_equal(blosc2.open(path)[:], want)
    return want


@pytest.mark.parametrize("lasting", [False, True], ids=["once", "from then on"])
@pytest.mark.parametrize("end", ["flush", "close"])
def test_a_failure_at_every_write_and_sync(path, monkeypatch, end, lasting):
    outcomes = []
    for nth in itertools.count(1):
        with tiny(256, threads=1):
            dk.save(path, OLD)
            array = dk.open(path, "r+")
            with monkeypatch.context() as patch:
                disk = Disk(patch, path, nth, lasting=lasting)
                try:
                    change(array)
                    getattr(array, end)()
                    failed = False
                except OSError as error:
                    assert (error.errno, error.filename) == (errno.ENOSPC, str(path))
                    failed = True
            outcomes.append(failed)
            state = held(path)
            # Only if the old header cannot be put back may a failed flush have taken effect.
            assert state is (OLD if failed else NEW) or (failed and lasting)
            if end == "flush":  # once there is room again, nothing has been lost
                if not array.attrs:
                    change(array)
                array.flush()
                assert held(path) is NEW
            array.close()
        if disk.calls < nth:
            break
    assert sum(outcomes) >= 6 and not outcomes[-1]


def test_a_power_cut_after_every_write(path, tmp_path, monkeypatch):
    with tiny(256, threads=1):
        dk.save(path, OLD)
        with monkeypatch.context() as patch, dk.open(path, "r+") as array:
            disk = Disk(patch, path, np.inf, lasting=False)
            change(array)
    states, left = [], tmp_path / "left.b2nd"
    for data in disk.cuts:
        left.write_bytes(data)
        states.append(held(left) is NEW)
    assert states == sorted(states) and 10 < states.index(True) < len(states) - 6


@pytest.mark.parametrize("lasting", [False, True], ids=["once", "from then on"])
def test_an_npy_never_claims_rows_that_it_lacks(tmp_path, monkeypatch, lasting):
    path = tmp_path / "a.npy"
    for nth in itertools.count(1):
        np.save(path, OLD)
        with tiny(256, threads=1), dk.open(path, "r+") as array:
            with monkeypatch.context() as patch:
                disk = Disk(patch, path, nth, lasting=lasting)
                try:
                    array.append(NEW)
                    array.flush()
                except OSError:
                    assert len(np.load(path)) == len(OLD) or lasting
            assert len(array) in (len(OLD), len(OLD) + len(NEW))
            found = np.load(path)
            assert np.array_equal(found, np.concatenate([OLD, NEW])[: len(found)])
        if disk.calls < nth:
            break
    assert nth > 5


def state(step):
    """The array after a step, each of which rewrites some rows and appends three."""
    values = np.zeros((40 + 3 * step, 64))
    for earlier in range(1, step + 1):
        advance(values[: 40 + 3 * earlier], earlier)
    return values


def advance(array, step):
    rng = np.random.default_rng(step)
    start = rng.integers(len(array) - 30)
    array[start : start + 30] = rng.normal(size=(30, 64)).round(step % 4)
    array[-3:] = step


def write_until_killed(path):
    for step in itertools.count(1):
        if step % 5 == 1:
            array = dk.open(path, "r+")
        array.append(np.ones((3, 64)))
        advance(array, step)
        array.attrs["step"] = step
        array.flush() if step % 5 else array.close()
        os.write(1, b".")


def serve(path):
    """Fork a writer for each line, so that a kill costs no start of Python."""
    for _ in sys.stdin:
        dk.open(path, "r+").close()  # the imports
        if not (child := os.fork()):
            os.write(1, b"%d\n" % os.getpid())
            write_until_killed(path)
        os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def test_kills_lose_no_flushed_data(path):
    code = f"import blosc2, tests.io.test_flush_failures as t; t.serve({str(path)!r})"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, **pipes) as server:
        for _ in range(int(os.environ.get("DUCKDARRAY_KILLS", 5))):
            with dk.options(tile_bytes=4096):
                dk.open(path, "w", shape=(40, 64), attrs={"step": 0}).close()
            server.stdin.write(b"\n"), server.stdin.flush()
            child, waited = int(server.stdout.readline()), int(RNG.integers(1, 8))
            assert server.stdout.read(waited) == b"." * waited
            time.sleep(RNG.uniform(0, 0.01))
            os.kill(child, signal.SIGKILL)
            rest = server.stdout.readline()
            assert int(rest.lstrip(b".")) == -signal.SIGKILL
            with dk.open(path, "r+") as array:
                step = array.attrs["step"]
                assert step - waited - rest.count(b".") in (0, 1)
                assert_eq(array, state(step))
            assert np.array_equal(blosc2.open(path)[:], state(step))
