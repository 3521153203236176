"""Programs made of loops, on an array twice the work budget, as multiples of NumPy's time."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import duckdarray as dk
from benchmarks import datasets
from benchmarks.measure import MIB, add_selection, format_ratio, format_time, positive, table


def training(a: Any) -> Any:
    """Logistic regression on shuffled batches of 128 rows."""
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(2, size=len(a)).astype(a.dtype), np.zeros(a.shape[1], a.dtype)
    order = rng.permutation(len(a))
    for start in range(0, len(a), 128):
        rows = order[start : start + 128]
        batch = a[rows] / 4096
        errors = 1 / (1 + np.exp(-(batch @ weights))) - labels[rows]
        weights -= 0.001 * (batch.T @ errors) / len(rows)
    return weights


def replay(a: Any) -> Any:
    """A ring buffer: each step stores a row, and every fourth averages 32 random ones."""
    rng, fresh, total = np.random.default_rng(0), np.array(a[len(a) // 2 :][:100]), 0.0
    for step in range(4000):
        a[step % len(a)] = fresh[step % 100]
        if step % 4 == 0:
            total += float(a[rng.integers(len(a), size=32)].mean())
    return total


def frames(a: Any) -> Any:
    """The mean change from each frame of 64 rows to the next."""
    video = a[: len(a) // 64 * 64].reshape(-1, 64, a.shape[1])
    return [float(np.abs(video[i + 1] - video[i]).mean()) for i in range(len(video) - 1)]


def columns(a: Any) -> Any:
    """The mean and deviation of 200 columns, one at a time."""
    return [(float(a[:, j].mean()), float(a[:, j].std())) for j in range(200)]


def stencil(a: Any) -> Any:
    """Two sweeps of a five-point average, in place."""
    for _ in range(2):
        a[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
    return a[::101].sum(dtype=float)


PROGRAMS = {program.__name__: program for program in (training, replay, frames, columns, stencil)}


def timed(program: Callable[[Any], Any], a: Any) -> tuple[float, Any]:
    """Run a program, and finish any writes that it leaves pending."""
    start = time.perf_counter()
    result = program(a)
    if isinstance(a, dk.DuckArray):
        a.evaluate()
    return time.perf_counter() - start, np.array(result)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.loops", description=__doc__)
    add_selection(parser, "--datasets", datasets.DATASETS)
    add_selection(parser, "--programs", PROGRAMS)
    parser.add_argument("--mib", type=positive, default=128, help="dense size of the array (128)")
    args, rows = parser.parse_args(), []
    dk.set_options(work_bytes=args.mib * MIB // 2)
    for dataset in args.datasets:
        values, cells, ratios = np.nan_to_num(datasets.matrix(dataset, args.mib * MIB)), [], []
        for name in args.programs:
            runs = [
                [timed(PROGRAMS[name], make(values)) for make in (np.array, dk.compressed)]
                for _ in range(3)
            ]
            np.testing.assert_allclose(runs[0][1][1], runs[0][0][1], rtol=1e-3, atol=1e-6)
            theirs, ours = (min(run[side][0] for run in runs) for side in (0, 1))
            ratios.append(ours / theirs)
            cells.append(f"{format_ratio(ratios[-1])} ({format_time(ours)})")
        rows.append([dataset, *cells, format_ratio(statistics.geometric_mean(ratios))])
    print(table(["Set", *args.programs, "geometric mean"], rows))


if __name__ == "__main__":
    main()
