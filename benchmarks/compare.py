"""Run workloads on each backend in a fresh process, and check the answers against NumPy's."""

import gc
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.backends import BACKENDS, Backend, Source
from benchmarks.measure import MIB, Cost, in_fresh_process, measure, progress, rss
from benchmarks.workloads import Workload, needs, small_operands

#: The matrices, and the rows by which each is rolled.
ROLLS = {"a": 0, "b": 1013}

#: Libraries add in different orders, and NumPy sums a float32 column one row after another.
TOLERANCES = {"float32": 1e-3, "float64": 1e-9}


@dataclass
class Run:
    """One backend's figures on one matrix. Peaks count the operands but not the imports."""

    compression: float
    seconds: dict[str, float]
    peaks: dict[str, int]
    wrong: list[str]


def _answer(result: Any, height: int) -> np.ndarray:
    """A result's values, or for a matrix the sum of each row, read `height` rows at a time."""
    if result.ndim < 2:
        return np.array(result)
    bands = (np.asarray(result[i : i + height]) for i in range(0, result.shape[0], height))
    return np.concatenate([band.sum(axis=1, dtype=np.float64) for band in bands])


def _agree(answer: np.ndarray, expected: np.ndarray, dtype: np.dtype) -> bool:
    rtol = TOLERANCES[dtype.name] if expected.dtype.kind == "f" else 0
    return answer.shape == expected.shape and np.allclose(answer, expected, rtol, 0, equal_nan=True)


def _finished(backend: Backend, workload: Workload, operands: dict[str, Any]) -> Any:
    return backend.finish(workload(*(operands[key] for key in needs(workload))))


def _warm_up(backend: Backend, values: np.ndarray, workloads: dict[str, Workload]) -> None:
    """Run on tiny operands, so that late imports count in neither the time nor the memory."""
    tiny = {key: backend.build(Source(values, (128, 128))) for key in ROLLS}
    for workload in workloads.values():
        _finished(backend, workload, tiny | small_operands(values, 128))


def _enough(costs: list[Cost], repeats: int | None) -> bool:
    if repeats is None:
        return len(costs) == 3 or sum(cost.seconds for cost in costs) > 1
    return len(costs) == repeats


def _run(
    name: str,
    values: np.ndarray,
    shape: tuple[int, int],
    workloads: dict[str, Workload],
    repeats: int | None,
) -> tuple[Run, dict[str, np.ndarray]]:
    backend, source = BACKENDS[name](), Source(values, shape)
    operands = small_operands(values, shape[1])
    workloads = {key: own for key, work in workloads.items() if (own := backend.spelled(work))}
    if not workloads:
        return Run(1, {}, {}, []), {}
    _warm_up(backend, values, workloads)
    baseline = rss()
    for key in ROLLS.keys() & {key for work in workloads.values() for key in needs(work)}:
        operands[key] = backend.build(source, ROLLS[key])
    run, answers = Run(source.nbytes / backend.stored_nbytes(operands["a"]), {}, {}, []), {}
    for label, workload in workloads.items():
        costs: list[Cost] = []
        while not _enough(costs, repeats):
            for key in ROLLS.keys() & needs(workload):
                operands[key] = backend.renew(operands[key])
            gc.collect()
            result, cost = measure(_finished, backend, workload, operands)
            costs.append(cost)
            if _enough(costs, repeats):
                answers[label] = _answer(result, source.height(16 * MIB))
            del result
        run.seconds[label] = min(cost.seconds for cost in costs)
        run.peaks[label] = max(cost.peak for cost in costs) - baseline
    return run, answers


def compare(
    backends: list[str],
    values: np.ndarray,
    shape: tuple[int, int],
    workloads: dict[str, Workload],
    repeats: int | None,
) -> dict[str, Run]:
    """Measure NumPy and `backends` on the matrix of `shape` that repeats `values`.

    The quickest of `repeats` runs counts. None means three, or fewer once they have taken a second.
    """
    runs, answers = {}, {}
    for name in dict.fromkeys(["numpy", *backends]):
        progress(f"  {name}")
        runs[name], answers[name] = in_fresh_process(_run, name, values, shape, workloads, repeats)
        for label, answer in answers[name].items():
            if not _agree(answer, answers["numpy"][label], values.dtype):
                runs[name].wrong.append(label)
    return {name: run for name, run in runs.items() if run.seconds}


def require_agreement(results: dict[str, dict[str, Run]]) -> None:
    """Exit with an error that lists the answers that differ from NumPy's, if any does."""
    wrong = [
        f"{name}: {label} on {dataset}"
        for dataset, runs in results.items()
        for name, run in runs.items()
        for label in run.wrong
    ]
    if wrong:
        raise SystemExit("These answers differ from NumPy's:\n  " + "\n  ".join(wrong))
    print("Every answer agrees with NumPy's.")
