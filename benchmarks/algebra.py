"""Linear algebra on a tall compressed matrix, against NumPy on the dense one.

Run it as ``python -m benchmarks.algebra``. Each figure comes from a fresh process.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import duckdarray as dk
from benchmarks import datasets
from benchmarks.measure import (
    MIB,
    add_selection,
    format_mib,
    format_ratio,
    format_time,
    in_fresh_process,
    measure,
    positive,
    progress,
    rss,
    table,
)


def centred(a: Any) -> Any:
    mean = a.mean(axis=0)
    return (a - mean).T @ (a - mean)


WORKLOADS: dict[str, Callable[[Any], Any]] = {
    "gram": lambda a: a.T @ a,
    "centred": centred,
    "project": lambda a: a @ np.linspace(0, 1, 20_000, dtype=a.dtype).reshape(-1, 20),
    "row_norms": lambda a: np.linalg.norm(a, axis=1),
    "rfft": lambda a: abs(np.fft.rfft(a)).mean(axis=0),
    "lstsq": lambda a: np.linalg.lstsq(a[:, 1:], a[:, 0]),
    "svd": lambda a: np.linalg.svd(a, full_matrices=False),
}


def operand(name: str, nbytes: int, *, dense: bool) -> Any:
    if dense:
        return datasets.matrix(name, nbytes)
    values = datasets.DATASETS[name]()
    count = datasets.row_count(values, nbytes)
    a = dk.empty((count, datasets.COLUMNS), dtype=values.dtype, storage="compressed")
    for start in range(0, count, 2000):
        a[start : start + 2000] = datasets.rows(values, start, min(count, start + 2000))
    return a.evaluate()


def run(name: str, nbytes: int, workload: str, dense: bool) -> tuple[float, float, int]:
    """Return the wall time, the processor time, and the peak memory beyond the operand."""
    a = operand(name, nbytes, dense=dense)
    before, start = rss(), time.process_time()
    with dk.options(fallback="raise"):
        _, cost = measure(WORKLOADS[workload], a)
    return cost.seconds, time.process_time() - start, cost.peak - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=positive, default=256, help="the matrix's dense size")
    parser.add_argument("--data", choices=["mnist", "mri", "climate"], default="mnist")
    add_selection(parser, "--workloads", WORKLOADS)
    arguments = parser.parse_args()
    rows = []
    for workload in arguments.workloads:
        progress(workload)
        ours, numpy = (
            in_fresh_process(run, arguments.data, arguments.mib * MIB, workload, dense)
            for dense in (False, True)
        )
        ratios = [format_ratio(ours[i] / numpy[i]) for i in (0, 1)]
        rows.append(
            [workload, format_time(ours[0]), *ratios, *map(format_mib, (ours[2], numpy[2]))]
        )
    header = ["workload", "time", "to NumPy's", "CPU to NumPy's", "extra memory", "NumPy's"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
