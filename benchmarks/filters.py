"""A Gaussian filter over a volume: ``map_overlap`` against dask's, and against SciPy alone.

Each runs in a fresh process. The peers get a dense volume, and dask stores into a dense result.
Both leave the volume's edges to SciPy, which is quicker than padding them.
"""

import argparse
import hashlib
import importlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import ndimage

import duckdarray as dk
from benchmarks import datasets
from benchmarks.measure import (
    MIB,
    add_selection,
    format_mib,
    format_time,
    in_fresh_process,
    measure,
    positive,
    rss,
    table,
)

BRAIN = (197, 233, 189)
SIGMA, DEPTH = 2, 8


def volume(nbytes: int, storage: str) -> Any:
    """Repeat the MRI template along each axis, to a near cube whose sides are no powers of two."""
    brain, side = datasets.mri().reshape(BRAIN), round((nbytes / 4) ** (1 / 3)) | 1
    shape = -(-nbytes // (4 * side * side)), side, side
    values = (
        np.empty(shape, "f4") if storage == "ndarray" else dk.empty(shape, "f4", storage=storage)
    )
    for index in range(shape[0]):
        values[index] = np.tile(brain[index % BRAIN[0]], [side // BRAIN[2] + 1] * 2)[:side, :side]
    return values if storage == "ndarray" else values.evaluate()


def ours(a: Any) -> Any:
    return dk.map_overlap(
        ndimage.gaussian_filter, a, depth=DEPTH, boundary="none", sigma=SIGMA
    ).evaluate()


def with_dask(x: np.ndarray) -> np.ndarray:
    import dask.array as da

    counts = [max(2, round(length / 200)) for length in x.shape]
    chunks = [-(-length // count) for length, count in zip(x.shape, counts, strict=True)]
    lazy = da.from_array(x, tuple(chunks), name=False).map_overlap(
        ndimage.gaussian_filter, DEPTH, "none", sigma=SIGMA, meta=x[:0]
    )
    result = np.empty_like(x)
    lazy.store(result, lock=False, num_workers=dk.get_options().threads)
    return result


RUNS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "compressed": ("compressed", ours),
    "dense": ("ndarray", ours),
    "dask": ("ndarray", with_dask),
    "scipy": ("ndarray", lambda x: ndimage.gaussian_filter(x, SIGMA)),
}


def run(name: str, nbytes: int) -> tuple[list[str], bytes]:
    storage, work = RUNS[name]
    importlib.import_module("blosc2")  # which the encoder would load while it is timed
    work(volume(MIB, storage))
    a = volume(nbytes, storage)
    before, start = rss(), time.process_time()
    result, cost = measure(work, a)
    busy, digest = time.process_time() - start, hashlib.sha256()
    for plane in result:
        digest.update(plane.tobytes())
    held, made = (getattr(x, "stored_nbytes", x.nbytes) for x in (a, result))
    sizes = map(format_mib, (held, made, cost.peak - before - made))
    return [name, format_time(cost.seconds), format_time(busy), *sizes], digest.digest()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.filters", description=__doc__)
    add_selection(parser, "--runs", RUNS)
    parser.add_argument("--mib", type=positive, default=2048, help="size of the volume (2048)")
    args = parser.parse_args()
    rows, digests = zip(
        *[in_fresh_process(run, name, args.mib * MIB) for name in args.runs], strict=True
    )
    print(table(["Run", "Time", "CPU time", "Volume", "Result", "Peak beyond both"], rows))
    if len(set(digests)) > 1:
        raise SystemExit("the results differ")
    print(f"All {len(rows)} results have the same bits.")


if __name__ == "__main__":
    main()
