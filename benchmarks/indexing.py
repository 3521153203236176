"""Masks and integer arrays on a compressed matrix, against dense NumPy."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import duckdarray as dk
from benchmarks.datasets import DATASETS, matrix
from benchmarks.measure import MIB, add_selection, format_ratio, format_time, positive, table

#: Each is run with a matrix ``a``, a copy of it ``b`` to write to, and the arrays of `indices`.
WORKLOADS = (
    "a[batch]",
    "a[rows]",
    "a[np.sort(rows[::2])]",
    "a[:, columns]",
    "a[:, columns[:3]]",
    "a[np.ix_(rows[::4], columns[::4])]",
    "a[a > t]",
    "a[a[:, 500] > t]",
    "a.ravel()[everything]",
    "a.ravel()[everything[:100_000]]",
    "np.take(table, np.abs(a).astype(np.uint8))",
    "np.take_along_axis(a, a.argmax(1, keepdims=True), 1)",
    "np.nonzero(a > t)",
    "np.isclose(a, t)",
    "np.nan_to_num(a)",
    "b[batch] = 0",
    "b[rows] = a",
    "b[:, columns[:100]] = 1",
    "b[b > t] = 0",
    "b[a > t] = a[a > t] * 2",
    "b.ravel()[everything] = a.ravel()",
    "np.add.at(table, np.abs(a).astype(np.uint8), 1.0)",
)


def indices(values: np.ndarray) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(values))
    return {
        "rows": rows,
        "batch": rows[:128],
        "columns": rng.permutation(values.shape[1]),
        "everything": rng.permutation(values.size),
        "t": np.nanmax(values) / 2,
    }


def timed(
    code: str, a: Any, names: dict[str, Any], clock: Callable[[], float]
) -> tuple[float, Any]:
    """Return the time of the quicker of two runs, and all that the code gave or changed."""
    seconds = []
    for _ in range(2):
        scope = {
            **names,
            "np": np,
            "a": a,
            "b": a.copy(),
            "table": np.arange(256.0),
            "result": None,
        }
        start = clock()
        exec(code if " = " in code else f"result = {code}", scope)
        result = () if scope["result"] is None else scope["result"]
        arrays = [*(result if isinstance(result, tuple) else [result]), scope["b"], scope["table"]]
        for array in arrays:
            getattr(array, "stored_nbytes", None)  # finishes deferred work and encodes every write
        seconds.append(clock() - start)
    return min(seconds), arrays


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.indexing", description=__doc__)
    add_selection(parser, "--datasets", DATASETS)
    parser.add_argument("--mib", type=positive, default=128, help="dense size of the matrix (128)")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.set_defaults(datasets=["mnist", "climate"])
    args = parser.parse_args()
    clock = time.process_time if args.cpu else time.perf_counter
    np.seterr(invalid="ignore")
    lines = []
    for name in args.datasets:
        values = matrix(name, args.mib * MIB)
        stored, names = dk.compressed(values), indices(values)
        for code in WORKLOADS:
            theirs, wanted = timed(code, values, names, clock)
            ours, found = timed(code, stored, names, clock)
            for one, other in zip(found, wanted, strict=True):
                if not np.array_equal(np.asarray(one), other, equal_nan=True):
                    raise SystemExit(f"{code} differs from NumPy on {name}")
            times = format_time(theirs), format_time(ours), format_ratio(theirs / ours)
            lines.append([name, f"`{code}`", *times])
    print(table(["Data", "Code", "NumPy", "duckdarray", "Speed"], lines, labels=2))


if __name__ == "__main__":
    main()
