"""Random rows from open files, appending to a file, and the codec "quantize"."""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import duckdarray as dk
from benchmarks import datasets
from benchmarks.measure import (
    MIB,
    add_selection,
    best_time,
    format_mib,
    format_ratio,
    format_time,
    positive,
    progress,
    table,
)

ROWS, BATCHES = 256, 40


def random_rows(values: np.ndarray, folder: Path) -> list[str]:
    """Time batches that differ, each side in turn, and take the median."""
    for name in "rows.npy", "rows.b2nd":
        dk.save(folder / name, values)
    arrays = [np.load(folder / "rows.npy", mmap_mode="r")]
    arrays += [dk.open(folder / "rows.npy"), dk.open(folder / "rows.b2nd")]
    rng, medians = np.random.default_rng(0), []

    def read(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.asarray(array[rows])

    for array in arrays:
        for rows in rng.permutation(len(values) // ROWS * ROWS).reshape(-1, ROWS):  # an epoch
            if not np.array_equal(read(array, rows), values[rows], equal_nan=True):
                raise SystemExit("a batch is wrong")
    for rows in rng.integers(len(values), size=(BATCHES, len(arrays), ROWS)):
        medians.append([best_time(partial(read, *x), 1) for x in zip(arrays, rows, strict=True)])
    peer, *ours = np.median(medians, axis=0)
    return [format_time(peer), *[format_ratio(seconds / peer) for seconds in ours]]


def appending(frames: np.ndarray, folder: Path) -> list[str]:
    """Append frames one at a time. zarr has a chunk for each, the same codec, and never syncs."""
    import zarr
    from zarr.codecs import BloscCodec

    shape, dtype = (0, *frames.shape[1:]), frames.dtype

    def ours(name: str) -> None:
        with dk.open(folder / name, "w", shape=shape, dtype=dtype) as array:
            for frame in frames:
                array.append(frame)

    def theirs() -> None:
        codec = BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
        settings = {"chunks": (1, *shape[1:]), "compressors": codec, "overwrite": True}
        array = zarr.create_array(folder / "frames.zarr", shape=shape, dtype=dtype, **settings)
        for frame in frames:
            array.append(frame[None])

    sides: list[Callable[[], None]] = [
        theirs,
        partial(ours, "frames.b2nd"),
        partial(ours, "frames.npy"),
    ]
    peer, *mine = np.min([[best_time(side, 1) for side in sides] for _ in range(3)], axis=0)
    if not np.array_equal(dk.open(folder / "frames.b2nd"), frames, equal_nan=True):
        raise SystemExit("the frames are wrong")
    return [format_time(peer), *[format_ratio(seconds / peer) for seconds in mine]]


def bytes_written() -> int:
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def ten_rows(folder: Path) -> str:
    path, once = folder / "large.b2nd", datasets.rows(datasets.climate(), 0, 4096)
    with dk.open(path, "w", shape=(0, datasets.COLUMNS), dtype=once.dtype) as array:
        while array.nbytes < 1 << 30:
            array.append(once)
        array.append(once[:200])
    before = bytes_written()
    with dk.open(path, "r+") as array:
        array.append(once[:10])
    written, size = bytes_written() - before, format_mib(path.stat().st_size)
    return f"Appending ten rows to 1 GiB ({size} on disk) writes {written / MIB:.2f} MiB."


def quantized(folder: Path) -> str:
    values, path, rows = datasets.climate(), folder / "climate.b2nd", []
    for codec, parameters in (
        ("fast", {}),
        ("fast", {"abs_error": 0.01}),
        ("quantize", {"tolerance": 0.01}),
    ):
        array = dk.compressed(values, codec, **parameters)
        dk.save(path, array)
        seconds = best_time(lambda: np.asarray(array[200_000:201_000]), 3)  # noqa: B023
        label = ", ".join([codec, *[f"{key}={value}" for key, value in parameters.items()]])
        sizes = array.compression_ratio, os.path.getsize(path) / array.stored_nbytes
        error = f"{float(abs(dk.open(path) - values).max()):.4f}"
        rows.append([label, *map(format_ratio, sizes), error, format_time(seconds)])
    return table(["Climate", "Times smaller", "File over memory", "Error", "1,000 values"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.writing", description=__doc__)
    add_selection(parser, "--datasets", datasets.DATASETS)
    add_selection(parser, "--parts", ["rows", "append", "cost", "quantize"])
    parser.add_argument("--mib", type=positive, default=256, help="size of a file to read (256)")
    parser.add_argument("--directory", help="where files go, until the end (the temporary one)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.directory) as name:
        folder, reads, appends = Path(name), [], []
        for dataset in args.datasets if {"rows", "append"} & set(args.parts) else ():
            progress(dataset)
            values = datasets.matrix(dataset, args.mib * MIB)
            if "rows" in args.parts:
                reads.append([dataset, *random_rows(values, folder)])
            if "append" in args.parts:
                frames = values.ravel()[: 64 * 512 * 512].reshape(-1, 512, 512)
                appends.append([dataset, *appending(frames, folder)])
        if reads:
            print(table([f"{ROWS} random rows", "np.memmap", ".npy", ".b2nd"], reads), end="\n\n")
        if appends:
            print(table(["64 frames of 512 by 512", "zarr", ".b2nd", ".npy"], appends), end="\n\n")
        if "cost" in args.parts:
            print(ten_rows(folder), end="\n\n")
        if "quantize" in args.parts:
            print(quantized(folder))


if __name__ == "__main__":
    main()
