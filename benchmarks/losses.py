"""Where compressed storage loses to dense NumPy, and the fixed cost of small operations."""

import argparse
import itertools
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import duckdarray as dk
from benchmarks.compare import Run, compare, require_agreement
from benchmarks.datasets import DATASETS, rows
from benchmarks.measure import MIB, best_time, format_ratio, format_time, positive, progress, table
from benchmarks.workloads import Workload, arithmetic, total

PEERS = ["duckdarray", "blosc2-lz4"]


def column(a: Any) -> Any:
    return np.array(a[:, a.shape[1] // 2])


def column_loop(a: Any) -> Any:
    middle = a.shape[1] // 2
    return np.array([a[:, j].sum() for j in range(middle, middle + 50)])


def random_points(a: Any) -> Any:
    points = np.random.default_rng(0).integers(a.shape, size=(1000, 2)).tolist()
    return np.array([a[i, j] for i, j in points])


def symmetric(a: Any) -> Any:
    return a + a.T


AGAINST_THE_GRAIN: dict[str, Workload] = {
    "read a column": column,
    "loop over 50 columns": column_loop,
    "read 1,000 random points": random_points,
    "a + a.T": symmetric,
}
INCOMPRESSIBLE: dict[str, Workload] = {"sum": total, "a * b + 2 * a - 1": arithmetic}


def loss_rows(dataset: str, runs: dict[str, Run]) -> Iterator[list[str]]:
    for label, dense in runs["numpy"].seconds.items():
        times = (runs[peer].seconds[label] for peer in PEERS)
        cells = (f"{format_time(time)} ({format_ratio(time / dense)})" for time in times)
        yield [dataset, label, format_time(dense), *cells]
    yield [dataset, "compression", *(format_ratio(run.compression) for run in runs.values())]


def read_points(a: Any) -> None:
    for index in itertools.product(*map(range, a.shape)):
        a[index]


def write_points(a: Any) -> None:
    for index in itertools.product(*map(range, a.shape)):
        a[index] = index[1]


def import_times() -> list[float]:
    """The seconds that a new interpreter takes to import NumPy, and then duckdarray."""
    code = (
        "from time import perf_counter as now; t0 = now(); import numpy; t1 = now();"
        "import duckdarray; print(t1 - t0, now() - t1)"
    )
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    printed = subprocess.check_output([sys.executable, "-c", code], env=cached)
    return [float(word) for word in printed.split()]


def small_costs(values: np.ndarray, repeats: int) -> Iterator[list[str]]:
    def row(title: str, dense: float, ours: float) -> list[str]:
        return [title, format_time(dense), f"{format_time(ours)} ({format_ratio(ours / dense)})"]

    def add_time(x: Any, y: Any) -> float:
        return best_time(lambda: x + y, repeats, number=100_000)

    x, y = values[:100].copy(), values[100:200].copy()
    yield row("add 100 elements, dense", add_time(x, y), add_time(dk.asarray(x), dk.asarray(y)))
    band = rows(values[values.size // 2 :], 0, 300)  # more than a tile, clear of any empty margin
    for title, loop in (("read", read_points), ("write", write_points)):
        arrays = (band.copy(), dk.compressed(band))
        times = (best_time(partial(loop, a), repeats) / band.size for a in arrays)
        yield row(f"{title} the next point, compressed", *times)
    imports = [import_times() for _ in range(repeats + 1)]  # the first may compile
    yield row("import, after NumPy", *np.min(imports, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.losses", description=__doc__)
    parser.add_argument("--dataset", choices=list(DATASETS), default="mri")
    parser.add_argument("--mib", type=positive, default=256, help="dense size of a matrix (256)")
    parser.add_argument("--repeats", type=positive, default=3, help="the quickest counts (3)")
    args = parser.parse_args()

    values, noise = DATASETS[args.dataset](), np.random.default_rng(0).standard_normal(1 << 22)
    results = {}
    for name, data, workloads in (
        (args.dataset, values, AGAINST_THE_GRAIN),
        ("Gaussian noise", noise, INCOMPRESSIBLE),
    ):
        progress(name)
        side = math.isqrt(args.mib * MIB // data.itemsize)
        results[name] = compare(PEERS, data, (side, side), workloads, args.repeats)
    losses = [row for name, runs in results.items() for row in loss_rows(name, runs)]
    print(f"Time (and its multiple of NumPy's) on a square matrix of {args.mib} MiB.\n")
    print(table(["data", "workload", "numpy", *PEERS], losses, labels=2))
    print(table(["small operation", "numpy", "duckdarray"], small_costs(values, args.repeats)))
    require_agreement(results)


if __name__ == "__main__":
    main()
