"""For each workload, the share of its time under the GIL, and the gain from a second thread."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import duckdarray as dk
from benchmarks import datasets
from benchmarks.backends import Duck
from benchmarks.measure import MIB, best_time, format_ratio, table
from benchmarks.workloads import WORKLOADS, needs, small_operands

SECONDS = 1.5


def steps(dataset: str) -> Iterator[Callable[[], object]]:
    """Give a call for each workload, with the workload's name as its code's file name."""
    values, backend = datasets.matrix(dataset, 256 * MIB), Duck("compressed")
    operands = small_operands(values, datasets.COLUMNS)
    operands |= {"a": dk.compressed(values), "b": dk.compressed(values[::-1])}
    for name, workload in WORKLOADS.items():
        arguments = [operands[key] for key in needs(workload)]
        code = compile("backend.finish(workload(*arguments))", f"workload-{name}", "eval")
        yield partial(
            eval, code, {"backend": backend, "workload": workload, "arguments": arguments}
        )


def repeat_each(dataset: str) -> None:
    """Run on one thread, where holding the GIL and wanting it are the same."""
    dk.set_options(threads=1)
    for step in steps(dataset):
        stop = time.perf_counter() + SECONDS
        while time.perf_counter() < stop:
            step()


def gain(step: Callable[[], object]) -> float:
    """The speed on two threads over that on one, each at its quickest, in turns."""

    def seconds(threads: int) -> float:
        with dk.options(threads=threads):
            return best_time(step)

    one, two = np.min([[seconds(1), seconds(2)] for _ in range(5)], axis=0)
    return float(one / two)


def samples(dataset: str, *flags: str) -> dict[str, int]:
    """Count the stacks that py-spy finds in each workload."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stacks")
        spy = ["py-spy", "record", "--rate", "400", "--format", "raw", "--output", str(path)]
        child = [sys.executable, "-m", "benchmarks.gil", "--dataset", dataset, "--child"]
        subprocess.run([*spy, *flags, "--", *child], stdout=subprocess.DEVNULL)
        stacks = [line.rsplit(" ", 1) for line in path.read_text().splitlines()]
    return {n: sum(int(k) for stack, k in stacks if f"(workload-{n}:" in stack) for n in WORKLOADS}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gil", description=__doc__)
    parser.add_argument("--dataset", choices=list(datasets.DATASETS), default="mri")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        repeat_each(args.dataset)
        return
    held, every = samples(args.dataset, "--gil"), samples(args.dataset, "--idle")
    shares = ["Under the GIL", *(f"{held[n] / every[n]:.0%}" for n in WORKLOADS)]
    gains = ["Two threads over one", *(format_ratio(gain(x)) for x in steps(args.dataset))]
    print(table(["", *WORKLOADS], [shares, gains]))


if __name__ == "__main__":
    main()
