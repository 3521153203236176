"""Saving and loading against blosc2, and a mean over a file that is much larger than the budget."""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import blosc2
import numpy as np

import duckdarray as dk
from benchmarks import datasets
from benchmarks.measure import (
    MIB,
    Cost,
    add_selection,
    best_time,
    format_mib,
    format_ratio,
    format_time,
    in_fresh_process,
    measure,
    positive,
    progress,
    table,
)

#: For each of our codecs, blosc2's codec and level. blosc2 shuffles bytes.
PEERS = {
    "fast": (blosc2.Codec.LZ4, 5),
    "lz4": (blosc2.Codec.LZ4, 5),
    "zstd": (blosc2.Codec.ZSTD, 5),
}


def sync(path: Path) -> None:
    """Sync a file and its directory, as ``dk.save`` does."""
    for name in path, path.parent:
        descriptor = os.open(name, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def evict(path: Path) -> Path:
    """Drop a synced file from the page cache."""
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return path


def race(ours: Callable[[], object], theirs: Callable[[], object], repeats: int) -> list[str]:
    """Time both in turn, so that they share the disk's moods."""
    times = [(best_time(ours, 1), best_time(theirs, 1)) for _ in range(repeats)]
    mine, peer = np.min(times, axis=0)
    return [format_time(mine), format_time(peer), format_ratio(mine / peer)]


def compare(values: np.ndarray, codec: str, folder: Path, repeats: int) -> list[list[str]]:
    ours, theirs = folder / "ours.b2nd", folder / "theirs.b2nd"
    kind, level = PEERS[codec]
    cparams = {"codec": kind, "clevel": level, "nthreads": dk.get_options().threads}
    duck, peer = dk.compressed(values, codec), blosc2.asarray(values, cparams=cparams)

    def from_ndarray() -> None:
        blosc2.asarray(values, cparams=cparams, urlpath=str(theirs), mode="w")
        sync(theirs)

    def from_compressed() -> None:
        peer.save(str(theirs), mode="w")
        sync(theirs)

    steps = {
        "save an ndarray": (lambda: dk.save(ours, values, codec), from_ndarray),
        "save compressed": (lambda: dk.save(ours, duck), from_compressed),
        "load from disk": (lambda: dk.load(evict(ours)), lambda: blosc2.load(str(evict(theirs)))),
        "load from the page cache": (lambda: dk.load(ours), lambda: blosc2.load(str(theirs))),
        "load to an ndarray": (lambda: np.asarray(dk.open(ours)), lambda: blosc2.open(theirs)[:]),
    }
    rows = []
    for step, sides in steps.items():
        times = race(*sides, repeats)
        rows.append([step, *times, format_ratio(ours.stat().st_size / theirs.stat().st_size)])
    for path in ours, theirs:
        for array in dk.load(path), blosc2.open(path)[:]:
            if not np.array_equal(array, values, equal_nan=True):
                raise SystemExit(f"{path.name} does not hold the array")
    return rows


def write_large(path: Path, gib: int) -> tuple[np.ndarray, int, Cost]:
    """Save the MRI set, repeated, from a view that holds it once. Return its columns' means."""
    values = datasets.mri()
    once = datasets.rows(values, 0, values.size // datasets.COLUMNS)
    repeated = np.broadcast_to(once, (-(-(gib << 30) // once.nbytes), *once.shape))
    _, cost = measure(dk.save, path, repeated)
    return once.mean(axis=0, dtype=np.float64), repeated.nbytes, cost


def mean_of_file(path: Path) -> tuple[np.ndarray, Cost]:
    return measure(lambda: np.asarray(dk.open(path).reshape(-1, datasets.COLUMNS).mean(axis=0)))


def larger_than_memory(folder: Path, gib: int) -> str:
    path = folder / "large.b2nd"
    want, nbytes, saving = in_fresh_process(write_large, path, gib)
    got, reading = in_fresh_process(mean_of_file, path)
    np.testing.assert_allclose(got, want, rtol=1e-4)
    title = f"{nbytes / (1 << 30):.1f} GiB of the MRI set, in {format_mib(path.stat().st_size)}."
    costs = {"dk.save": saving, "dk.open(path).mean(axis=0)": reading}
    rows = [[name, format_time(c.seconds), format_mib(c.peak)] for name, c in costs.items()]
    return f"{title}\n\n{table(['Step', 'Time', 'Peak RSS'], rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.files", description=__doc__)
    add_selection(parser, "--datasets", datasets.DATASETS)
    add_selection(parser, "--codecs", PEERS)
    parser.set_defaults(codecs=["fast", "lz4"])  # zstd takes longer than all the rest
    parser.add_argument("--mib", type=positive, default=128, help="size to save and load (128)")
    parser.add_argument("--repeats", type=positive, default=3, help="the quickest counts (3)")
    parser.add_argument("--gib", type=positive, default=2, help="size of the large file (2)")
    parser.add_argument("--only", choices=["speed", "memory"], help="run one of the two parts")
    parser.add_argument("--directory", help="where files go, until the end (the temporary one)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.directory) as name:
        if args.only != "memory":
            rows = []
            for dataset in args.datasets:
                values = datasets.matrix(dataset, args.mib * MIB)
                for codec in args.codecs:
                    progress(f"{dataset}, {codec}")
                    found = compare(values, codec, Path(name), args.repeats)
                    rows += [[dataset, codec, *row] for row in found]
            print(f"{args.mib} MiB, synced when saved. A ratio below 1 is in our favour.\n")
            header = ["Data", "Codec", "Step", "duckdarray", "blosc2", "Time ratio", "Size ratio"]
            print(table(header, rows, labels=3))
        if args.only != "speed":
            print(larger_than_memory(Path(name), args.gib))


if __name__ == "__main__":
    main()
