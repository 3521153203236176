"""How time and working memory grow with the size of a compressed matrix."""

import argparse
from typing import Any, NamedTuple

import numpy as np

from benchmarks.backends import Duck, Source
from benchmarks.datasets import COLUMNS, DATASETS, row_count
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
from benchmarks.workloads import Workload, column_medians, histogram, needs, small_operands


def rms(a: Any) -> Any:
    return np.sqrt(np.mean((a - a.mean(axis=0)) ** 2))


JOBS: dict[str, Workload] = {
    "rms": rms,
    "median": column_medians,
    "percentile": lambda a: np.percentile(a, 90),
    "sort": lambda a: np.sort(a, axis=0),
    "unique": lambda a: np.unique(a),
    "histogram": histogram,
    "cumsum": lambda a: np.cumsum(a, axis=0),
    "gram": lambda a: a.T @ a,
    "transpose": lambda a: a.T.copy(),
}


class Figures(NamedTuple):
    """A job's time, the stored sizes of its operand and result, and the peak beyond those."""

    seconds: float
    operand: int
    result: int
    working: int


def run(job: str, values: np.ndarray, mib: int) -> Figures:
    """Build the matrix and run one job on it."""
    backend = Duck("compressed")
    source = Source(values, (row_count(values, mib * MIB), COLUMNS))
    operands = small_operands(values, COLUMNS)
    baseline = rss()  # taken first, so that whatever building leaves cached counts as working
    operands["a"] = backend.build(source)
    operand = backend.stored_nbytes(operands["a"])
    arguments = [operands[key] for key in needs(JOBS[job])]
    result, cost = measure(lambda: backend.finish(JOBS[job](*arguments)))
    stored = backend.stored_nbytes(result)
    return Figures(cost.seconds, operand, stored, cost.peak - baseline - operand - stored)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--dataset", choices=list(DATASETS), default="mri")
    add_selection(parser, "--jobs", JOBS)
    parser.add_argument(
        "--mib", type=positive, nargs="+", default=[2048, 20480], help="dense sizes (2048 20480)"
    )
    args = parser.parse_args()

    values, rows = DATASETS[args.dataset](), []
    for job in args.jobs:
        times = []
        for mib in args.mib:
            seconds, *sizes = in_fresh_process(run, job, values, mib)
            times.append(seconds)
            timing = [format_time(seconds), format_ratio(seconds / times[0])]
            rows.append([job, format_mib(mib * MIB), *timing, *map(format_mib, sizes)])
            progress("  ".join(rows[-1]))
    header = [args.dataset, "dense size", "time", "growth", "operand", "result", "peak beyond both"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
