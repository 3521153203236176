"""Sparse storage against scipy.sparse and pydata/sparse: time, and peak memory."""

import argparse
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

import duckdarray as dk
from benchmarks import datasets
from benchmarks.measure import (
    best_time,
    format_mib,
    format_ratio,
    format_time,
    in_fresh_process,
    measure,
    positive,
    progress,
    table,
)

Triples = tuple[np.ndarray, np.ndarray, tuple[int, int]]
Work = Callable[[Any, SimpleNamespace], Any]


def scattered(side: int, count: int) -> Triples:
    """A square matrix whose entries lie at random."""
    rng = np.random.default_rng(0)
    return rng.integers(side, size=(2, count)), rng.normal(size=count), (side, side)


def digits() -> Triples:
    """The MNIST digits, one to a row."""
    pixels = datasets.mnist().reshape(-1, 784) / 255
    coords = np.array(pixels.nonzero())
    return coords, pixels[tuple(coords)], pixels.shape


def _joined(a: Any, _: SimpleNamespace) -> Any:
    import scipy.sparse

    return (scipy.sparse.vstack if scipy.sparse.issparse(a) else np.concatenate)([a, a])


#: Each gets the matrix, and operands that suit its library.
WORKLOADS: dict[str, Work] = {
    "a @ v": lambda a, x: a @ x.v,
    "u @ a": lambda a, x: x.u @ a,
    "a.T @ a": lambda a, x: a.T @ a,
    "a * 2": lambda a, x: a * 2,
    "np.expm1(a)": lambda a, x: a.expm1() if x.scipy else np.expm1(a),
    "a + b": lambda a, x: a + x.b,
    "a * b": lambda a, x: a * x.b,
    "a * v": lambda a, x: a * x.v,
    "a.astype(f4)": lambda a, x: a.astype(np.float32),
    "a.sum()": lambda a, x: a.sum(),
    "a.sum(0)": lambda a, x: a.sum(axis=0),
    "a.sum(1)": lambda a, x: a.sum(axis=1),
    "a.max(0)": lambda a, x: a.max(axis=0),
    "a.mean(1)": lambda a, x: a.mean(axis=1),
    "(a * 2 + a.T).sum(0)": lambda a, x: (a * 2 + a.T).sum(axis=0),
    "a[rows]": lambda a, x: a[x.rows],
    "concatenate": _joined,
}
SQUARE_ONLY = {"(a * 2 + a.T).sum(0)"}


def _builders() -> dict[str, Callable[..., Any]]:
    import scipy.sparse
    import sparse

    return {
        "duckdarray": dk.from_coo,
        "SciPy": lambda c, v, shape: scipy.sparse.coo_array((v, tuple(c)), shape).tocsr(),
        "pydata/sparse": lambda c, v, shape: sparse.COO(c, v, shape),
    }


def _digest(result: Any) -> float:
    """The sum of magnitudes, by which the libraries' answers are compared."""
    return float(abs(result).sum())


def compare(triples: Triples, repeats: int) -> str:
    coords, values, shape = triples
    rng = np.random.default_rng(1)
    shared = {
        "v": rng.normal(size=shape[1]),
        "u": rng.normal(size=shape[0]),
        "rows": rng.integers(shape[0], size=shape[0] // 10),
    }
    shifted = (coords + np.array([[0], [1]])) % np.array(shape)[:, None]
    operands = {
        name: (
            build(coords, values, shape),
            SimpleNamespace(b=build(shifted, values, shape), scipy=name == "SciPy", **shared),
        )
        for name, build in _builders().items()
    }
    rows = []
    for label, work in WORKLOADS.items():
        if label in SQUARE_ONLY and shape[0] != shape[1]:
            continue
        progress(label)
        seconds, digests = {}, []
        for name, (a, x) in operands.items():
            # pydata/sparse multiplies two sparse matrices in time that grows with rows x columns.
            if name == "pydata/sparse" and label == "a.T @ a" and shape[1] > 10**5:
                continue
            digests.append(_digest(work(a, x)))  # also compiles kernels and fills caches
            seconds[name] = best_time(lambda: work(a, x), repeats)  # noqa: B023
        if not np.allclose(digests, digests[0], rtol=1e-4):
            raise SystemExit(f"the libraries disagree on {label}: {digests}")
        ours, *peers = (seconds.get(name) for name in operands)
        cells = [f"{format_time(t)} ({format_ratio(ours / t)})" if t else "-" for t in peers]
        rows.append([f"`{label}`", format_time(ours), *cells])
    return table(["Operation", *operands], rows)


def insertions(side: int, count: int, repeats: int) -> str:
    import scipy.sparse

    places = np.random.default_rng(2).integers(side, size=(count, 2)).tolist()

    def fill(a: Any) -> int:
        for row, column in places:
            a[row, column] = 1.5
        return a.nnz

    ours = best_time(lambda: fill(dk.zeros((side, side), storage="sparse")), repeats)
    theirs = best_time(lambda: fill(scipy.sparse.dok_array((side, side))), repeats)
    row = [
        f"{count:,}",
        format_time(ours),
        f"{format_time(theirs)} ({format_ratio(ours / theirs)})",
    ]
    return table(["Single insertions", "duckdarray", "SciPy's dok_array"], [row])


def footprint(side: int, count: int) -> list[list[str]]:
    """The whole process's peak, imports and the matrix included, at each step."""
    a, cost = measure(lambda: dk.from_coo(*scattered(side, count)))
    v = np.ones(side)

    def write() -> None:
        a[5 % side][7 % side] = 3

    costs = {"from_coo": cost}
    import scipy.sparse  # noqa: F401  (or its import would be timed)

    costs["a @ v, the first"] = measure(lambda: a @ v)[1]
    costs["(a * 2 + a.T).sum(axis=0)"] = measure(lambda: (a * 2 + a.T).sum(axis=0))[1]
    costs["a[5][7] = 3"] = measure(write)[1]
    costs["a @ v, after the write"] = measure(lambda: a @ v)[1]
    return [[label, format_time(c.seconds), format_mib(c.peak)] for label, c in costs.items()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sparse", description=__doc__)
    parser.add_argument("--side", type=positive, default=10**6, help="rows and columns (10^6)")
    parser.add_argument("--entries", type=positive, default=2 * 10**6, help="non-zeros (2 million)")
    parser.add_argument("--insertions", type=positive, default=10**5, help="single writes (10^5)")
    parser.add_argument("--repeats", type=positive, default=3, help="the quickest counts (3)")
    args = parser.parse_args()
    size = f"{args.side:,} x {args.side:,} with {args.entries:,} entries at random"
    print(f"Peak memory of a fresh process: {size}.\n")
    print(table(["Step", "Time", "Peak"], in_fresh_process(footprint, args.side, args.entries)))
    print("In brackets: duckdarray's time over the peer's, so less than 1 is faster.\n")
    print(insertions(args.side, args.insertions, args.repeats))
    print(f"{size}.\n\n{compare(scattered(args.side, args.entries), args.repeats)}", flush=True)
    print(f"MNIST, 5,000 x 784.\n\n{compare(digits(), args.repeats)}")


if __name__ == "__main__":
    main()
