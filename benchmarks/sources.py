"""``mean(axis=0)`` over zarr and HDF5 files, beside dask at its best size of chunk."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import zarr

import duckdarray as dk
from benchmarks import datasets
from benchmarks.measure import (
    MIB,
    add_selection,
    best_time,
    format_ratio,
    format_time,
    positive,
    progress,
    table,
)

FRAME = (512, 1024)
CHUNKS = {"frames": (1, *FRAME), "cubes": (32, 128, 128)}
FORMATS = {"zarr": None, "HDF5, gzip": "gzip", "HDF5, raw": None}


def write(values: np.ndarray, kind: str, chunks: tuple[int, ...], path: Path) -> None:
    if kind == "zarr":
        zarr.create_array(path, data=values, chunks=chunks)
        return
    filters = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=values, chunks=chunks, **filters if FORMATS[kind] else {})


def ours(path: Path) -> np.ndarray:
    return np.asarray(dk.open(path).mean(axis=0))


def theirs(path: Path, size: str | None) -> np.ndarray:
    """`size` is that of dask's chunks, which are otherwise the file's own."""
    source = zarr.open_array(path, mode="r") if path.is_dir() else h5py.File(path)["v"]
    lazy = da.from_array(source, size or source.chunks, name=False)
    return lazy.mean(axis=0).compute(num_workers=dk.get_options().threads)


def compare(path: Path, want: np.ndarray, repeats: int) -> list[str]:
    sides = [partial(ours, path), *[partial(theirs, path, x) for x in (None, "16MiB", "auto")]]
    np.testing.assert_allclose(sides[0](), want, rtol=1e-4, atol=1e-4)
    mine, *peers = np.min([[best_time(side, 1) for side in sides] for _ in range(repeats)], axis=0)
    return [format_time(mine), format_time(min(peers)), format_ratio(mine / min(peers))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sources", description=__doc__)
    add_selection(parser, "--datasets", datasets.DATASETS)
    parser.set_defaults(datasets=["climate", "mri"])
    parser.add_argument("--mib", type=positive, default=128, help="size of the array (128)")
    parser.add_argument("--repeats", type=positive, default=2, help="the quickest counts (2)")
    args = parser.parse_args()
    rows = []
    for dataset in args.datasets:
        values = datasets.DATASETS[dataset]()
        values = np.resize(values, (args.mib * MIB // values.itemsize // np.prod(FRAME), *FRAME))
        want = values.mean(axis=0, dtype=np.float64)
        for kind in FORMATS:
            for name, chunks in CHUNKS.items():
                progress(f"{dataset}, {kind}, {name}")
                with tempfile.TemporaryDirectory() as folder:
                    write(values, kind, chunks, path := Path(folder) / "array")
                    rows.append([dataset, kind, name, *compare(path, want, args.repeats)])
    print(f"{args.mib} MiB, from the page cache. A ratio below 1 is in our favour.\n")
    print(table(["Data", "Format", "Chunks", "duckdarray", "dask", "Ratio"], rows, labels=3))


if __name__ == "__main__":
    main()
