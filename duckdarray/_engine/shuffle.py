"""Bringing records together by the range that their keys fall in, in linear time.

Each batch is cut into a compressed piece for each range. The pieces count against the work budget,
and spill past it. Where the ranges are too many for pieces of a useful size, there are more stages.
"""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from duckdarray._base import Array, DType, Shape, get_options
from duckdarray._pool import check_cancelled, run
from duckdarray._storage import Piece, grouped, stage_count


class Shuffle:
    """Takes records with `keys` in any order, and gives them back in ranges of `width` keys.

    A record's value has `shape` and `dtype`. About `batch` records are decoded at a time.
    """

    def __init__(self, keys: range, width: int, shape: Shape, dtype: DType, batch: int) -> None:
        self._start, self._width = keys.start, width
        self._shape, self._dtype, self._batch = shape, dtype, batch
        ranges = -(-len(keys) // width)
        stages = stage_count(ranges, ranges, get_options().band_bytes)
        self._step = width * math.ceil(ranges ** (1 - 1 / stages))
        self._count = -(-len(keys) // self._step)
        self._key_dtype = np.min_scalar_type(-self._step)
        self._pieces: dict[int, list[tuple[int, Piece, Piece]]] = {}

    def put(self, turn: int, keys: Array, values: Array) -> None:
        """Add records, on any thread. They come back after those of an earlier `turn`."""
        keys = keys - self._start if self._start else keys
        numbers = keys // self._step
        order, bounds = grouped(numbers)
        keys = (keys - numbers * self._step).astype(self._key_dtype)
        for start, stop in itertools.pairwise(bounds):
            chosen = order[start:stop]
            own = values.take(chosen, 0) if values.flags.c_contiguous else values[chosen]
            number = int(numbers[chosen[0]])
            group = Piece.group(self, number, self._count)
            piece = turn, Piece(keys.take(chosen), group), Piece(own, group)
            self._pieces.setdefault(number, []).append(piece)

    def _batches(self, number: int) -> Iterator[tuple[Array, Array]]:
        pieces = sorted(self._pieces.pop(number), key=lambda piece: -piece[0])
        while pieces:
            check_cancelled()
            taken, ends = [pieces.pop()], [0]
            ends.append(taken[0][1].shape[0])
            while pieces and ends[-1] + pieces[-1][1].shape[0] <= self._batch:
                taken.append(pieces.pop())
                ends.append(ends[-1] + taken[-1][1].shape[0])
            keys = np.empty(ends[-1], self._key_dtype)
            values = np.empty((ends[-1], *self._shape), self._dtype)
            while taken:
                (_, own_keys, own_values), part = taken.pop(), slice(ends[-2], ends.pop())
                own_keys.read(keys[part])
                own_values.read(values[part])
            yield np.add(keys, self._start + number * self._step, dtype=np.intp), values

    def drain(self, visit: Callable[[Array, Array], object]) -> None:
        """Call ``visit(keys, values)`` on the pool. One range's batches come one after another."""
        numbers = sorted(self._pieces)

        def task(index: int) -> None:
            batches = self._batches(numbers[index])
            if self._step == self._width:
                for batch in batches:
                    visit(*batch)
                return
            start = self._start + numbers[index] * self._step
            keys = range(start, start + self._step)
            finer = Shuffle(keys, self._width, self._shape, self._dtype, self._batch)
            for turn, batch in enumerate(batches):
                finer.put(turn, *batch)
            finer.drain(visit)

        run(task, len(numbers), weight=get_options().band_bytes)
