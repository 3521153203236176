"""Where compressed storage loses to dense NumPy, and the cost of the import."""

import argparse
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.compare import Run, compare, require_agreement
from benchmarks.datasets import DATASETS
from benchmarks.measure import MIB, format_ratio, format_time, positive, progress, table
from benchmarks.workloads import Workload, arithmetic, total

PEERS = ["duckdarray", "blosc2-lz4"]


def symmetric(a: Any) -> Any:
    return a + a.T


AGAINST_THE_GRAIN: dict[str, Workload] = {"a + a.T": symmetric}
INCOMPRESSIBLE: dict[str, Workload] = {"sum": total, "a * b + 2 * a - 1": arithmetic}


def loss_rows(dataset: str, runs: dict[str, Run]) -> Iterator[list[str]]:
    for label, dense in runs["numpy"].seconds.items():
        times = (runs[peer].seconds[label] for peer in PEERS)
        cells = (f"{format_time(time)} ({format_ratio(time / dense)})" for time in times)
        yield [dataset, label, format_time(dense), *cells]
    yield [dataset, "compression", *(format_ratio(run.compression) for run in runs.values())]


def import_times() -> list[float]:
    """The seconds that a new interpreter takes to import NumPy, and then duckdarray."""
    code = (
        "from time import perf_counter as now; t0 = now(); import numpy; t1 = now();"
        "import duckdarray; print(t1 - t0, now() - t1)"
    )
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    printed = subprocess.check_output([sys.executable, "-c", code], env=cached)
    return [float(word) for word in printed.split()]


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
    imports = np.min([import_times() for _ in range(args.repeats + 1)], axis=0)  # one may compile
    print("Importing NumPy takes {}, and then duckdarray {}.".format(*map(format_time, imports)))
    require_agreement(results)


if __name__ == "__main__":
    main()
