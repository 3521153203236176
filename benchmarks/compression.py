"""Compare the "fast" and "small" codecs with blosc2, in size and speed, on the real data sets.

blosc2 runs with its own choice of chunks and with chunks of one tile, and at LZ4 also at its
default level and at level 5. Each of its figures is the best of those.
"""

import argparse
import itertools
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import blosc2
import numpy as np

import duckdarray as dk
from benchmarks.datasets import DATASETS, matrix
from benchmarks.measure import add_selection, best_time, format_ratio, positive, progress, table
from duckdarray import _codecs

#: For each of our codecs, blosc2's settings and the least that we must gain in size.
PEERS: dict[str, tuple[str, list[dict[str, Any]], float]] = {
    "fast": ("LZ4", [{"codec": blosc2.Codec.LZ4}, {"codec": blosc2.Codec.LZ4, "clevel": 5}], 1.15),
    "small": ("its default", [{}], 1.05),
}
FIGURES = ("ratio", "decode tiles GB/s", "decode array GB/s", "encode array GB/s")


class Entrant(NamedTuple):
    """A compressed array's size, and the work to time.

    Tiles are decoded on one thread into reused memory. Arrays use every core and new memory.
    """

    stored: int
    decode_tiles: Callable[[], object]
    decode_array: Callable[[], np.ndarray]
    encode_array: Callable[[], object]


def _tiles(values: np.ndarray) -> list[np.ndarray]:
    step = dk.get_options().tile_bytes // values.itemsize
    return [values[start : start + step] for start in range(0, values.size, step)]


def ours(values: np.ndarray, codec: str) -> Entrant:
    array = dk.compressed(values, codec)
    out = np.empty(dk.get_options().tile_bytes, np.uint8)
    jobs = [(*_codecs.get_codec(codec).encode(t), out[: t.nbytes]) for t in _tiles(values)]
    return Entrant(
        array.stored_nbytes,
        lambda: [_codecs.decode(*job) for job in jobs],
        partial(np.asarray, array),
        partial(dk.compressed, values, codec),
    )


def theirs(values: np.ndarray, settings: dict[str, Any], chunks: tuple[int] | None) -> Entrant:
    encode = partial(blosc2.asarray, values, cparams=settings, chunks=chunks)
    array = encode()
    out = np.empty(array.schunk.chunksize, np.uint8)
    stored = [array.schunk.get_chunk(number) for number in range(array.schunk.nchunks)]
    alone = [blosc2.compress2(t, typesize=t.itemsize, **settings) for t in _tiles(values)]
    stored = alone if chunks else stored
    return Entrant(
        min(array.schunk.cbytes, sum(map(len, stored))),
        lambda: [blosc2.decompress2(chunk, out, nthreads=1) for chunk in stored],
        lambda: array[:],
        encode,
    )


def compare(values: np.ndarray, codec: str, repeats: int) -> tuple[np.ndarray, np.ndarray]:
    """Return our `FIGURES` and blosc2's best. Runs alternate, so that noise falls on all alike."""
    peers = itertools.product(PEERS[codec][1], (None, _tiles(values)[0].shape))
    entrants = [ours(values, codec), *(theirs(values, *peer) for peer in peers)]
    if any(entrant.decode_array().tobytes() != values.tobytes() for entrant in entrants):
        raise SystemExit("a round trip changed the data")
    rounds = [
        [[best_time(work, repeats=1) for work in entrant[1:]] for entrant in entrants]
        for _ in range(repeats)
    ]
    ratios = [values.nbytes / entrant.stored for entrant in entrants]
    figures = np.column_stack([ratios, values.nbytes / 1e9 / np.min(rounds, axis=0)])
    return figures[0], figures[1:].max(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compression", description=__doc__)
    add_selection(parser, "--datasets", DATASETS)
    parser.add_argument("--repeats", type=positive, default=9, help="the quickest counts (9)")
    parser.add_argument("--mib", type=positive, help="repeat each set to this size")
    args = parser.parse_args()
    results: dict[str, dict[str, Any]] = {codec: {} for codec in PEERS}
    for name in args.datasets:
        progress(name)
        values = matrix(name, args.mib << 20).ravel() if args.mib else DATASETS[name]()
        for codec in PEERS:
            results[codec][name] = compare(values, codec, args.repeats)
    for codec, (peer, _, goal) in PEERS.items():
        rows = [
            [name, *(f"{own:.2f} / {other:.2f}" for own, other in zip(*pair, strict=True))]
            for name, pair in results[codec].items()
        ]
        gains = np.transpose([own / other for own, other in results[codec].values()])
        rows.append(
            ["geometric mean", *(format_ratio(statistics.geometric_mean(g)) for g in gains)]
        )
        print(f'"{codec}" / blosc2 at {peer}. The goal is {goal}x the ratio.\n')
        print(table(["data", *FIGURES], rows))


if __name__ == "__main__":
    main()
