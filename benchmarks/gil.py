"""The share of each workload's time that is spent holding the GIL, sampled by py-spy."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdarray as dk
from benchmarks import datasets
from benchmarks.backends import Duck
from benchmarks.measure import MIB, table
from benchmarks.workloads import WORKLOADS, needs, small_operands

SECONDS = 1.5


def repeat_each(dataset: str) -> None:
    """Run on one thread, where holding the GIL and wanting it are the same."""
    values, backend = datasets.matrix(dataset, 256 * MIB), Duck("compressed")
    operands = small_operands(values, datasets.COLUMNS)
    operands |= {"a": dk.compressed(values), "b": dk.compressed(values[::-1])}
    dk.set_options(threads=1)
    for name, workload in WORKLOADS.items():
        arguments = [operands[key] for key in needs(workload)]
        step = compile("backend.finish(workload(*arguments))", f"workload-{name}", "eval")
        stop = time.perf_counter() + SECONDS
        while time.perf_counter() < stop:
            eval(step, {"backend": backend, "workload": workload, "arguments": arguments})


def samples(dataset: str, *flags: str) -> dict[str, int]:
    """Count the stacks that pass through each workload, which its code's file name marks."""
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
    print(table(list(WORKLOADS), [[f"{held[n] / every[n]:.0%}" for n in WORKLOADS]], labels=0))


if __name__ == "__main__":
    main()
