"""Operations on 100 elements, and the cost of deferring one, as multiples of NumPy's time."""

import argparse
import statistics
import timeit

import numpy as np

import duckdarray as dk
from benchmarks.datasets import DATASETS
from benchmarks.measure import format_ratio, format_time, table

OPERATIONS = {
    "add": "a + b",
    "slice": "a[10:90]",
    "item": "a[50]",
    "`+=`": "a += b",
    "ufunc": "np.sqrt(a)",
    "sum": "a.sum()",
    "`@`": "a @ b",
    "slice assignment": "a[10:20] = b[30:40]",
}


def seconds(statement: str, operands: list[list[object]], number: int = 5000) -> list[float]:
    """Time a statement on each pair of operands, in turns, so that all meet the same noise."""
    timers = [
        timeit.Timer(statement, "a, b = pair", globals={"np": np, "pair": pair})
        for pair in operands
    ]
    rounds = [[timer.timeit(number) / number for timer in timers] for _ in range(15)]
    return list(map(min, zip(*rounds, strict=True)))


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.small", description=__doc__).parse_args()
    values = DATASETS["climate"]().astype(np.float64)
    rows, ratios = [], []
    for name, statement in OPERATIONS.items():
        makers = np.asarray, dk.compressed, dk.asarray
        pairs = [[make(values[i : i + 100].copy()) for i in (0, 100)] for make in makers]
        theirs, *ours = seconds(statement, pairs)
        ratios.append([time / theirs for time in ours])
        rows.append([name, format_time(theirs), *map(format_ratio, ratios[-1])])
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    rows.append(["geometric mean", "", *map(format_ratio, means)])
    print(table(["Operation", "NumPy", "compressed", "dense"], rows))
    large = [dk.compressed(np.resize(values[i:], 1 << 23)) for i in (0, 100)]
    for statement in "a + b", "2 * a", "np.sqrt(a)":
        print(f"Deferring {statement} on 64 MiB: {format_time(*seconds(statement, [large], 200))}")


if __name__ == "__main__":
    main()
