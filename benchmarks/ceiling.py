"""Standardise, sort and multiply a file of noise, which does not compress, under a low ceiling."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import duckdarray as dk
from benchmarks.measure import (
    MIB,
    Cost,
    add_selection,
    format_mib,
    format_ratio,
    format_time,
    in_fresh_process,
    measure,
    positive,
    progress,
    table,
)

COLUMNS = 256
#: The rows in 16 MiB, which is the size of dask's chunks.
ROWS = 16 * MIB // (8 * COLUMNS)


def standardised(x: Any) -> Any:
    return (x - x.mean(axis=0)) / x.std(axis=0)


def with_duckdarray(path: Path) -> np.ndarray:
    ordered = np.sort(standardised(dk.open(path)), axis=0)
    return np.asarray(ordered.T @ ordered)


def with_memmap(path: Path) -> np.ndarray:
    """Work in place in a second file, since any temporary would be as large as the first."""
    x = np.load(path, mmap_mode="r")
    with tempfile.TemporaryFile(dir=path.parent) as file:
        z = np.memmap(file, x.dtype, "w+", shape=x.shape, order="F")  # so that columns sort quickly
        mean = x.mean(axis=0)
        for start in range(0, len(x), ROWS // 16):
            z[start : start + ROWS // 16] = x[start : start + ROWS // 16] - mean
        z /= np.sqrt(np.einsum("ij,ij->j", z, z) / len(z))
        z.sort(axis=0)
        return np.asarray(z.T @ z)


def with_dask(path: Path) -> np.ndarray:
    """dask has no sort, so each block gets whole columns."""
    import dask.array as da

    x = da.from_array(np.load(path, mmap_mode="r"), (ROWS, -1), name=False)
    columns = standardised(x).rechunk((-1, max(1, COLUMNS * ROWS // len(x))))
    ordered = columns.map_blocks(np.sort, axis=0, dtype=x.dtype).rechunk((ROWS, -1))
    grams = ordered.map_blocks(lambda z: (z.T @ z)[None], new_axis=1, chunks=(1, COLUMNS, COLUMNS))
    return np.asarray(grams.sum(axis=0).compute())


BACKENDS = {"duckdarray": with_duckdarray, "memmap": with_memmap, "dask": with_dask}


def run(backend: str, path: Path, ceiling: int) -> tuple[np.ndarray, Cost]:
    dk.set_options(memory_bytes=ceiling)
    return measure(BACKENDS[backend], path)


def write_noise(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    with open(path, "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (rows, COLUMNS)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, rows, ROWS):
            rng.random((min(ROWS, rows - start), COLUMNS)).astype("<f8", copy=False).tofile(file)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ceiling", description=__doc__)
    add_selection(parser, "--backends", BACKENDS)
    parser.add_argument("--mib", type=positive, default=1024, help="size of the file (1024)")
    parser.add_argument("--ceiling", type=positive, default=256, help="memory_bytes in MiB (256)")
    args = parser.parse_args()
    rows, results = args.mib * MIB // (8 * COLUMNS), {}
    with tempfile.TemporaryDirectory() as folder:
        write_noise(path := Path(folder) / "noise.npy", rows)
        for backend in args.backends:
            progress(backend)
            results[backend] = in_fresh_process(run, backend, path, args.ceiling * MIB)
    want, first = results[args.backends[0]]
    lines = []
    for backend, (gram, (seconds, peak)) in results.items():
        np.testing.assert_allclose(gram, want, rtol=1e-9)
        # Standardised columns have a norm of one, and sorted ones nearly coincide.
        np.testing.assert_allclose(gram.diagonal(), rows, rtol=1e-9)
        np.testing.assert_allclose(gram, rows, rtol=0.02)
        ratio = format_ratio(seconds / first.seconds)
        lines.append([backend, format_time(seconds), ratio, format_mib(peak)])
    print(f"{args.mib:,} MiB, with a ceiling of {args.ceiling} MiB. Mapped pages count as RSS.\n")
    print(table(["Backend", "Time", "Ratio", "Peak RSS"], lines))


if __name__ == "__main__":
    main()
