"""One dask job on two worker processes, with DuckArray chunks beside NumPy chunks.

The job is the difference between a matrix and its reverse. Every chunk of the result has one
operand on each worker, and the matrix and the result both stay in the workers' memory.
"""

import argparse
import functools
import time
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import duckdarray as dk
from benchmarks import datasets
from benchmarks.measure import (
    MIB,
    _status,
    add_selection,
    format_mib,
    format_time,
    positive,
    progress,
    rss,
    table,
)

CHUNK_BYTES = 32 * MIB
KINDS: dict[str, Any] = {"NumPy": np.asarray, "DuckArray": dk.compressed}


@functools.cache
def values_of(dataset: str) -> np.ndarray:
    return datasets.DATASETS[dataset]()


def load(dataset: str, kind: str, start: int, stop: int) -> Any:
    return KINDS[kind](datasets.rows(values_of(dataset), start, stop))


def warm_up(dataset: str, kind: str) -> int:
    """Import what the job needs, and return the memory from which its peak is counted."""
    dk.set_options(threads=1, fallback="raise")
    load(dataset, kind, 0, 1)
    before = rss()
    Path("/proc/self/clear_refs").write_text("5")
    return before


def loopback_bytes() -> int:
    """The bytes that have crossed this machine's loopback interface, from any process."""
    return int(Path("/proc/net/dev").read_text().split(" lo:")[1].split()[0])


def run(dataset: str, kind: str, nbytes: int) -> tuple[list[str], float]:
    values = values_of(dataset)
    rows, count = datasets.row_count(values, CHUNK_BYTES), 2 * max(1, nbytes // CHUNK_BYTES // 2)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        before = client.run(warm_up, dataset, kind)
        workers = list(before)
        chunks = [
            client.submit(load, dataset, kind, n * rows, (n + 1) * rows, workers=[workers[n % 2]])
            for n in range(count)
        ]
        wait(chunks)
        shape, meta = (rows, datasets.COLUMNS), load(dataset, kind, 0, 0)
        x = da.concatenate([da.from_delayed(chunk, shape, meta=meta) for chunk in chunks])
        sent, start = loopback_bytes(), time.perf_counter()
        change = abs(x - x[::-1]).persist()
        answer = float(da.nanmean(change, dtype=float).compute())
        seconds, sent = time.perf_counter() - start, loopback_bytes() - sent
        held = sum(client.run(rss).values()) - sum(before.values())
        peak = sum(client.run(_status, "VmHWM").values()) - sum(before.values())
    return [dataset, kind, *map(format_mib, (held, peak, sent)), format_time(seconds)], answer


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    add_selection(parser, "--datasets", datasets.DATASETS)
    parser.set_defaults(datasets=["mri", "climate"])
    parser.add_argument("--mib", type=positive, default=1024, help="dense size of a matrix (1024)")
    args = parser.parse_args()
    rows = []
    for dataset in args.datasets:
        answers = []
        for kind in KINDS:
            progress(f"{dataset}: {kind}")
            row, answer = run(dataset, kind, args.mib * MIB)
            rows.append(row)
            answers.append(answer)
        np.testing.assert_allclose(answers, answers[0])
    print(f"Both workers together, beyond their imports, on {args.mib} MiB.\n")
    print(table(["Data", "Chunks", "Memory after", "Peak", "Transferred", "Time"], rows, labels=2))


if __name__ == "__main__":
    main()
