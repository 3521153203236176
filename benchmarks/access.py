"""Small reads and writes at random positions, as a multiple of NumPy's time.

Every repeat has new positions, which are the same for each contestant. A read's figure is the
median repeat. A write ends in ``evaluate()``, and its figure is the total of all repeats, so that
the occasional merging of edits counts. blosc2 gets the best of several chunks and blocks for each
pattern, as if it had been tuned for that alone.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import duckdarray as dk
from benchmarks.datasets import DATASETS, matrix
from benchmarks.measure import MIB, add_selection, format_time, positive, progress, table

#: The planes of the MRI template. Every set takes this shape where a volume is wanted.
PLANE = 233, 189
SIDE = 64
Draw = Callable[[np.random.Generator, tuple[int, ...]], Any]


class Pattern(NamedTuple):
    ndim: int
    #: How many keys a repeat uses, one after another.
    count: int
    draw: Draw


def one(rng: np.random.Generator, length: int) -> int:
    return int(rng.integers(length))


def row(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    return one(rng, shape[0])


def column(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    return slice(None), *(one(rng, length) for length in shape[1:])


def element(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    return tuple(one(rng, length) for length in shape)


def patch(rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
    return tuple(slice(start, start + SIDE) for start in element(rng, np.subtract(shape, SIDE)))


READS = {
    "256 rows": Pattern(2, 4, lambda rng, shape: rng.integers(shape[0], size=256)),
    "one row": Pattern(2, 200, row),
    "a column": Pattern(2, 2, column),
    "20,000 points": Pattern(2, 1, lambda rng, s: tuple(rng.integers(n, size=20_000) for n in s)),
    "one element": Pattern(2, 200, element),
    "a 64³ patch": Pattern(3, 2, patch),
    "v[:, j]": Pattern(3, 2, lambda rng, shape: column(rng, shape[:2])),
    "v[:, j, k]": Pattern(3, 10, column),
}
WRITES = {
    "500 rows": Pattern(2, 500, row),
    "500 elements": Pattern(2, 500, element),
    "8 patches": Pattern(3, 8, patch),
    "8 columns": Pattern(2, 8, column),
}


def read(array: Any, keys: list[Any], _: list[Any]) -> None:
    for key in keys:
        np.array(array[key])


def write(array: Any, keys: list[Any], values: list[Any]) -> None:
    for key, value in zip(keys, values, strict=True):
        array[key] = value
    if isinstance(array, dk.DuckArray):
        array.evaluate()


def blosc2_arrays(values: np.ndarray) -> Iterator[Any]:
    """Yield LZ4 arrays whose chunks and blocks suit rows, columns or boxes."""
    import blosc2

    width, cube = values.shape[1], (SIDE,) * 3
    choices: list[tuple[Any, Any]] = [(None, None)]
    if values.ndim == 2:
        choices += [((512, width), (1, width)), ((16, width), (1, width))]
        choices += [((8192, 32), (1024, 1)), ((256, 256), (32, 32))]
    else:
        choices += [(cube, (16, 16, 16)), ((128, 4, PLANE[1]), (32, 1, PLANE[1]))]
        choices += [((len(values), 16, 16), (len(values), 1, 1))]
    for chunks, blocks in choices:
        settings = {"codec": blosc2.Codec.LZ4, "clevel": 5}
        yield blosc2.asarray(values, chunks=chunks, blocks=blocks, cparams=settings)


def timed(array: Any, source: np.ndarray, name: str, repeats: int, limit: float = np.inf) -> float:
    """Return the seconds for one read, or for one repeat's writes, which come from `source`."""
    pattern, work = (READS[name], read) if name in READS else (WRITES[name], write)
    rng, times = np.random.default_rng([*READS, *WRITES].index(name)), []
    while len(times) < repeats and sum(times) < limit:
        keys = [pattern.draw(rng, source.shape) for _ in range(pattern.count)]
        others = [pattern.draw(rng, source.shape) for _ in keys if work is write]
        values = [source[key].copy() for key in others]
        start = time.perf_counter()
        work(array, keys, values)
        times.append(time.perf_counter() - start)
    return statistics.median(times) / pattern.count if work is read else statistics.mean(times)


def compare(values: np.ndarray, names: list[str], args: argparse.Namespace) -> dict[str, Any]:
    """Return the seconds of NumPy, duckdarray and blosc2 for each pattern."""
    times: dict[str, list[float]] = {}
    for name in names:
        dense, ours = values.copy(), dk.compressed(values, args.codec)
        times[name] = [timed(array, values, name, args.repeats) for array in (dense, ours)]
        key = (READS | WRITES)[name].draw(np.random.default_rng(), values.shape)
        if any(np.array(ours[part]).tobytes() != dense[part].tobytes() for part in (key, ...)):
            raise SystemExit(f"{name} gave other values than NumPy's")
    for theirs in blosc2_arrays(values) if args.blosc2 else ():
        for name in names:
            times[name].append(timed(theirs, values, name, 5, limit=0.5))
    return {
        name: (dense, ours, min(rest, default=np.nan))
        for name, (dense, ours, *rest) in times.items()
    }


def report(dataset: str, times: dict[str, Any]) -> str:
    rows = []
    for kind, names in ("reads", READS), ("writes", WRITES):
        ratios = np.array([np.divide(times[name][1:], times[name][0]) for name in names])
        labels = [[name, format_time(times[name][0])] for name in names]
        labels += [[f"{kind}: geometric mean", ""], [f"{kind}: worst", ""]]
        figures = [*ratios, np.exp(np.log(ratios).mean(axis=0)), ratios.max(axis=0)]
        rows += [[*a, *(f"{x:,.1f}" for x in b)] for a, b in zip(labels, figures, strict=True)]
    return table([dataset, "NumPy", "duckdarray", "blosc2"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.access", description=__doc__)
    add_selection(parser, "--datasets", DATASETS)
    parser.add_argument("--mib", type=positive, default=256, help="dense size of an array (256)")
    parser.add_argument("--repeats", type=positive, default=25, help="for each pattern (25)")
    parser.add_argument("--codec", default="fast", help="ours (fast)")
    parser.add_argument("--no-blosc2", dest="blosc2", action="store_false", help="leave it out")
    args = parser.parse_args()
    dk.set_options(work_bytes="64MiB")
    print(f"Time as a multiple of NumPy's, on {args.mib} MiB, with the", end=" ")
    print(f"{dk.build_info()['kernels']} kernels.\n")
    for dataset in args.datasets:
        progress(dataset)
        flat, times = matrix(dataset, args.mib * MIB), {}
        depth = flat.size // (PLANE[0] * PLANE[1])
        volume = flat.reshape(-1)[: depth * PLANE[0] * PLANE[1]].reshape(depth, *PLANE)
        for values in flat, volume:
            names = [name for name, p in (READS | WRITES).items() if p.ndim == values.ndim]
            times |= compare(values, names, args)
        print(report(dataset, times), flush=True)


if __name__ == "__main__":
    main()
