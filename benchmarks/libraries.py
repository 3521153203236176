"""The peak memory of scikit-learn and xarray on a compressed array of 2 GiB.

Each job runs in a fresh process, whose peak includes the libraries and the array itself.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import duckdarray as dk
from benchmarks import datasets
from benchmarks.measure import (
    MIB,
    Cost,
    add_selection,
    format_mib,
    format_time,
    in_fresh_process,
    measure,
    positive,
    progress,
    table,
)

PIXELS = 784
GRID = (370, 490)


def repeated(values: np.ndarray, shape: tuple[int, ...], **codec: Any) -> dk.DuckArray:
    """Repeat `values` to fill `shape`. Each part is encoded by itself, so no tile is shared."""
    row = int(np.prod(shape[1:]))
    step = max(1, 16 * MIB // (row * values.itemsize))

    def part(start: int) -> dk.DuckArray:
        count = min(step, shape[0] - start)
        block = np.resize(np.roll(values, -(start * row % values.size)), count * row)
        return dk.compressed(block.reshape(count, *shape[1:]), **codec)

    return dk.concat([part(start) for start in range(0, shape[0], step)])


def digits(nbytes: int) -> tuple[dk.DuckArray, np.ndarray]:
    """MNIST repeated a whole number of times, and one copy, which has the same fit."""
    values = datasets.mnist()
    copies = -(-nbytes // values.nbytes)
    return repeated(values, (copies * values.size // PIXELS, PIXELS)), values.reshape(-1, PIXELS)


def pca(nbytes: int, folder: Path) -> tuple[dk.DuckArray, Cost]:
    from sklearn import config_context
    from sklearn.decomposition import PCA

    X, once = digits(nbytes)
    want = PCA(10, svd_solver="covariance_eigh").fit(once).components_
    with config_context(array_api_dispatch=True):
        model, cost = measure(PCA(10, svd_solver="covariance_eigh").fit, X)
    np.testing.assert_allclose(model.components_, want, atol=1e-8)
    return X, cost


def ridge(nbytes: int, folder: Path) -> tuple[dk.DuckArray, Cost]:
    from sklearn import config_context
    from sklearn.linear_model import Ridge

    X, once = digits(nbytes)
    copies, labels = len(X) // len(once), np.repeat(np.arange(10.0), len(once) // 10)
    want = Ridge(1e4).fit(once, labels).coef_
    y = dk.asarray(np.tile(labels, copies))
    with config_context(array_api_dispatch=True):
        model, cost = measure(Ridge(1e4 * copies, solver="svd").fit, X, y)
    np.testing.assert_allclose(model.coef_, want, atol=1e-8)
    return X, cost


def monthly_means(field: dk.DuckArray) -> tuple[dk.DuckArray, Cost]:
    import xarray as xr

    days = xr.date_range("2000-01-01", periods=len(field))
    labelled = xr.DataArray(field, {"time": days}, ("time", "y", "x"))
    means, cost = measure(lambda: labelled.groupby("time.month").mean().data.evaluate())
    corner = labelled[:, :2, :50].as_numpy().astype(float).groupby("time.month").mean()
    np.testing.assert_allclose(means[:, :2, :50], corner, rtol=1e-5)
    return field, cost


def temperatures(nbytes: int, **codec: Any) -> dk.DuckArray:
    days = -(-nbytes // (4 * GRID[0] * GRID[1]))
    return repeated(datasets.climate(), (days, *GRID), **codec)


def groupby(nbytes: int, folder: Path) -> tuple[dk.DuckArray, Cost]:
    return monthly_means(temperatures(nbytes, abs_error=0.1))


def write_temperatures(nbytes: int, folder: Path) -> None:
    dk.save(folder / "air.b2nd", temperatures(nbytes))


def groupby_file(nbytes: int, folder: Path) -> tuple[dk.DuckArray, Cost]:
    return monthly_means(dk.open(folder / "air.b2nd"))


JOBS: dict[str, tuple[Callable[[int, Path], tuple[dk.DuckArray, Cost]], str]] = {
    "pca": (pca, "MNIST, in memory"),
    "ridge": (ridge, "MNIST, in memory"),
    "groupby": (groupby, "climate to 0.1 K, in memory"),
    "groupby-file": (groupby_file, "climate, lossless, in a file"),
}


def run(name: str, nbytes: int, folder: Path) -> list[str]:
    dk.set_options(fallback="raise")
    job, data = JOBS[name]
    array, cost = job(nbytes, folder)
    sizes = map(format_mib, (array.nbytes, array.stored_nbytes, cost.peak))
    return [name, data, *sizes, format_time(cost.seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.libraries", description=__doc__)
    add_selection(parser, "--jobs", JOBS)
    parser.add_argument("--mib", type=positive, default=2048, help="dense size of the array (2048)")
    args = parser.parse_args()
    os.environ["SCIPY_ARRAY_API"] = "1"
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in args.jobs:
            progress(name)
            if name == "groupby-file":
                in_fresh_process(write_temperatures, args.mib * MIB, Path(folder))
            rows.append(in_fresh_process(run, name, args.mib * MIB, Path(folder)))
            progress(", ".join(rows[-1][2:]))
    print(table(["Job", "Data", "Dense size", "Stored", "Process peak", "Time"], rows, labels=2))


if __name__ == "__main__":
    main()
