"""An Adam step in a workspace beside NumPy, and a 6 GB script under a limit of 512 MB."""

import argparse
from contextlib import nullcontext
from typing import Any

import numpy as np

import duckdarray as dk
from benchmarks.datasets import DATASETS
from benchmarks.measure import (
    MIB,
    add_selection,
    best_time,
    format_mib,
    format_ratio,
    format_time,
    in_fresh_process,
    measure,
    table,
)

WARM_UP = 4
#: The script holds this many arrays of this many float64 at once, and one temporary.
FIELDS, LENGTH = 11, 62_500_000


def adam(weights: Any, slope: Any, first: Any, second: Any, step: int) -> tuple[Any, Any, Any]:
    first = 0.9 * first + 0.1 * slope
    second = 0.999 * second + 0.001 * slope**2
    scale = np.sqrt(second / (1 - 0.999**step)) + 1e-8
    return weights - 0.001 * (first / (1 - 0.9**step)) / scale, first, second


def time_adam(mib: int, in_workspace: bool) -> tuple[float, int, float]:
    """Return a step's seconds, the arena bytes mapped after warm-up, and the weights' sum."""
    rng, count = np.random.default_rng(0), mib * MIB // 4
    convert = dk.asarray if in_workspace else np.asarray
    slope, weights = (convert(rng.standard_normal(count, np.float32)) for _ in range(2))
    state = [weights, np.zeros_like(weights), np.zeros_like(weights), 0]
    workspace = dk.workspace("adam")

    def step() -> None:
        with workspace if in_workspace else nullcontext():
            state[:] = *adam(state[0], slope, state[1], state[2], state[3] + 1), state[3] + 1

    for _ in range(WARM_UP):
        step()
    mapped = workspace.stats.mapped
    seconds = best_time(step, repeats=5, number=4)
    return seconds, workspace.stats.mapped - mapped, float(state[0].sum())


def script(xp: Any, data: str) -> float:
    """Ordinary NumPy code. `xp` makes the first array."""
    if data == "random":
        base = xp.random.default_rng(0).random(LENGTH)
    else:
        base, scan = xp.empty(LENGTH), DATASETS[data]()
        for start in range(0, LENGTH, scan.size):
            base[start : start + scan.size] = scan[: LENGTH - start]
    fields = [base]
    for level in range(1, FIELDS):
        fields.append(np.maximum(fields[-1] - level, 0) if data != "random" else fields[-1] * 1.01)
    for field in fields:
        field[::1000] = 1  # a write, so that every field is really stored
    return sum(float(((field - base) ** 2).mean()) for field in fields)


def run_script(data: str, spill: str | None) -> tuple[float, float, int]:
    with dk.workspace(limit="512MB", spill=spill) if spill else nullcontext():
        answer, cost = measure(script, dk if spill else np, data)
    return answer, *cost


def report_adam() -> None:
    rows = []
    for mib in 16, 64:
        theirs, _, want = in_fresh_process(time_adam, mib, False)
        ours, mapped, got = in_fresh_process(time_adam, mib, True)
        np.testing.assert_allclose(got, want, rtol=1e-3)
        times = format_time(theirs), format_time(ours), format_ratio(theirs / ours)
        rows.append([f"{mib} MiB", *times, format_mib(mapped)])
    print(table(["Adam step", "NumPy", "workspace", "speed", "mapped after warm-up"], rows))


def report_limit() -> None:
    rows = []
    for data, spill in ("mri", "compress"), ("random", "disk"):
        want, their_time, their_peak = in_fresh_process(run_script, data, None)
        got, our_time, our_peak = in_fresh_process(run_script, data, spill)
        np.testing.assert_allclose(got, want, rtol=1e-9)
        costs = format_mib(their_peak), format_time(their_time), format_mib(our_peak)
        rows.append([data, spill, *costs, format_time(our_time)])
    heads = ["data", "spill", "NumPy's peak", "NumPy's time", "peak", "time"]
    print(table(heads, rows, labels=2))


def main() -> None:
    reports = {"adam": report_adam, "limit": report_limit}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workspaces", description=__doc__)
    add_selection(parser, "--jobs", reports)
    for job in parser.parse_args().jobs:
        reports[job]()


if __name__ == "__main__":
    main()
