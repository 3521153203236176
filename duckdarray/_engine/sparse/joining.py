"""Concatenation, and what is built on it, by moving entries."""

import math
from collections.abc import Callable, Sequence

from duckdarray._base import Array, DType
from duckdarray._engine.sparse.results import may_grow, stored
from duckdarray._engine.sparse.storing import find_entries
from duckdarray._layout import replaced
from duckdarray._memory import allocator
from duckdarray._storage import View
from duckdarray._storage.sparse import (
    Entries,
    Run,
    beside,
    fill_of,
    joined,
    may_list,
    raw,
    restride,
    sorting,
    stands_for,
    steps,
)


def _own_entries(piece: View, fill: Array, size: int) -> Entries | None:
    """Return a piece's entries beside `fill`, if they are known without visiting its elements."""
    if any(piece.layout.strides):
        return beside(piece, fill, size)
    own = piece.constant()
    return (
        Entries.none(piece.shape, fill) if own is not None and stands_for(fill, own, size) else None
    )


def join_entries(
    pieces: Sequence[View], axis: int, dtype: DType, cast: Callable[[View, DType], View]
) -> View | None:
    """Return the pieces joined, in C order."""
    if all(fill_of(piece) is None for piece in pieces):
        return None
    with allocator.intermediate():
        pieces = [
            x if x.dtype == dtype else cast(x.unbroadcast(), dtype).broadcast_to(x.shape)
            for x in pieces
            if x.size
        ]
    fills = [(piece.size, fill) for piece in pieces if (fill := fill_of(piece)) is not None]
    if not fills:
        return None
    fill = max(fills, key=lambda pair: pair[0])[1]
    lengths = [piece.shape[axis] for piece in pieces]
    shape = replaced(pieces[0].shape, axis, sum(lengths))
    size, weights = math.prod(shape), steps(shape)
    known = [_own_entries(piece, fill, size) for piece in pieces]
    given = sum(listed.nnz for listed in known if listed is not None)
    visited = sum(x.size for x, listed in zip(pieces, known, strict=True) if listed is None)
    if not may_grow(given + visited, given, size, dtype):
        return None
    if not may_list(visited, size):
        return None
    runs, start = [], 0
    for piece, listed in zip(pieces, known, strict=True):
        listed = listed or find_entries(piece, fill)
        indices = restride(listed.indices, piece.shape, weights)
        runs.append(Run(indices + start * weights[axis] if start else indices, raw(listed.values)))
        start += piece.shape[axis]
    indices, words = joined(runs)
    if math.prod(shape[:axis]) > 1:
        indices, order = sorting(indices, size)
        words = words[order]
    return stored(Entries(shape, indices, words.view(dtype), fill), given)
