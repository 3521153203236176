"""Four processes of eight threads mix reads, writes, spills and flushes under a small ceiling.

    python -m tests.soak [SECONDS]

A process's threads share one array in memory and two in files. Each owns every eighth column, so
they all meet in every tile, and checks its own against an ndarray.
Each process also reads another's file.
"""

import faulthandler
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

import duckdarray as dk

PROCESSES, THREADS, ROWS, COLUMNS = 4, 8, 1024, 256
MIB = 1 << 20


def step(rng, ours, mirror):
    row, rows = rng.integers(ROWS - 40), rng.choice(ROWS, 20, replace=False)
    values = rng.integers(-(2**30), 2**30, (40, mirror.shape[1]))  # so that it does not compress
    kind = rng.integers(8)
    if kind == 0:  # a result keeps its meaning through a later write
        later, want = ours[row:] * 2 + 1, mirror[row:] * 2 + 1
        ours[row:, 3] = mirror[row:, 3] = values[0, 0]
        assert np.array_equal(later, want)
    elif kind == 1:
        assert np.array_equal(ours.sum(axis=0), mirror.sum(axis=0))
    elif kind == 2:
        assert np.array_equal(np.sort(ours[:, 5]), np.sort(mirror[:, 5]))
    for a in ours, mirror:
        if kind == 3:
            a[rows] = values[:20]
        elif kind == 4:
            a[row : row + 40] ^= values
        elif kind == 5:  # long enough to make these rows hot
            for k in range(120):
                a[row + k % 4, k % 7] = a[row + k % 3, k % 5] // 2 + k
        elif kind == 6:
            a[row : row + 40] = values
    assert np.array_equal(ours[rows], mirror[rows]) and np.array_equal(ours[row], mirror[row])


def exchange(own, other, count):
    """Each flush of these files holds one value throughout."""
    own[...] = count
    own.flush()
    with suppress(FileNotFoundError, dk.CorruptDataError):  # it has changed since it was opened
        seen = np.array(dk.open(other))
        assert (seen == seen[0]).all()


def process(number, folder, seconds):
    """Return the number of steps, and samples of the peak RSS and the bytes on disk."""
    faulthandler.dump_traceback_later(seconds + 120, exit=True)
    dk.set_options(memory_bytes=MIB, work_bytes=4 * MIB, tile_bytes=MIB // 16)
    paths = [folder / f"{number}{end}" for end in (".b2nd", ".npy", "-shown.b2nd")]
    files = [dk.open(path, "w", shape=(ROWS, COLUMNS), dtype="i8") for path in paths[:2]]
    shown = dk.open(paths[2], "w", shape=(100_000,), dtype="i4")
    arrays = [dk.zeros((ROWS, COLUMNS), "i8", storage="compressed"), *files]
    mirrors = np.zeros((len(arrays), ROWS, COLUMNS), "i8")
    end, samples = time.monotonic() + seconds, []

    def thread(lane):
        rng, count = np.random.default_rng([number, lane]), 0
        while time.monotonic() < end:
            which, count = rng.choice(3, p=[0.6, 0.2, 0.2]), count + 1
            step(rng, arrays[which][:, lane::THREADS], mirrors[which][:, lane::THREADS])
            if count % 16 == 0:
                files[lane % 2].flush()
            if lane == 0 and count % 8 == 1:
                exchange(shown, folder / f"{(number + 1) % PROCESSES}-shown.b2nd", count)
                disk = dk.memory().disk + sum(path.stat().st_size for path in paths)
                samples.append((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, disk))
        return count

    with ThreadPoolExecutor(THREADS) as pool:
        steps = sum(pool.map(thread, range(THREADS)))
    assert np.array_equal(arrays[0], mirrors[0])
    for file, path, mirror in zip(files, paths, mirrors[1:], strict=False):
        file.close()
        assert np.array_equal(dk.load(path), mirror)
    return steps, np.array(samples)


def soak(seconds):
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(PROCESSES, context) as pool:
        jobs = [pool.submit(process, n, Path(folder), seconds) for n in range(PROCESSES)]
        return [job.result() for job in jobs]


if __name__ == "__main__":
    for steps, samples in soak(float(sys.argv[1]) if sys.argv[1:] else 600):
        early, late = (half.max(axis=0) / MIB for half in np.array_split(samples, 2))
        print(f"{steps:,} steps. MiB of RSS and disk, by halves: {early.round()}, {late.round()}")
        assert (late < 1.1 * early + 8).all(), "memory or disk grows"
