"""Concatenation, and what is built on it, by moving entries."""

import math
from collections.abc import Sequence

from duckdarray._engine.map import cast
from duckdarray._engine.sparse_store import gather_entries
from duckdarray._functions.shaping.mosaic import JOINERS
from duckdarray._memory import allocator
from duckdarray._sparse.results import may_grow, stored
from duckdarray._storage import View
from duckdarray._storage.sparse.entries import Entries, entries, fill_of
from duckdarray._storage.sparse.grid import restride, steps
from duckdarray._storage.sparse.runs import Run, differs, joined, raw, sorting, stands_for
from duckdarray._typing import Array, DType


def _own_entries(piece: View, fill: Array, size: int) -> Entries | None:
    """Return a piece's entries beside `fill`, if they are known without visiting its elements."""
    own = fill_of(piece) if any(piece.layout.strides) else piece.constant()
    if own is None or not stands_for(fill, own, size):
        return None
    return entries(piece) if any(piece.layout.strides) else Entries.none(piece.shape, fill)


def _join(pieces: Sequence[View], axis: int, dtype: DType) -> View | None:
    with allocator.intermediate():
        pieces = [x if x.dtype == dtype else _cast(x, dtype) for x in pieces if x.size]
    fills = [(piece.size, fill) for piece in pieces if (fill := fill_of(piece)) is not None]
    if not fills:
        return None
    fill = max(fills, key=lambda pair: pair[0])[1]
    lengths = [piece.shape[axis] for piece in pieces]
    shape = (*pieces[0].shape[:axis], sum(lengths), *pieces[0].shape[axis + 1 :])
    size, weights = math.prod(shape), steps(shape)
    known = [_own_entries(piece, fill, size) for piece in pieces]
    given = sum(listed.nnz for listed in known if listed is not None)
    visited = sum(x.size for x, listed in zip(pieces, known, strict=True) if listed is None)
    if not may_grow(given + visited, given, size, dtype):
        return None
    runs, start = [], 0
    for piece, listed in zip(pieces, known, strict=True):
        listed = listed or gather_entries(piece, fill)
        if differs(listed.fill, fill):  # by the sign of a zero
            listed = listed._replace(fill=fill).pruned()
        indices = restride(listed.indices, piece.shape, weights)
        runs.append(Run(indices + start * weights[axis] if start else indices, raw(listed.values)))
        start += piece.shape[axis]
    indices, words = joined(runs)
    if math.prod(shape[:axis]) > 1:
        indices, order = sorting(indices, size)
        words = words[order]
    return stored(Entries(shape, indices, words.view(dtype), fill), given)


def _cast(piece: View, dtype: DType) -> View:
    own = piece.with_layout(piece.layout.unbroadcast())
    return cast(own, dtype).broadcast_to(piece.shape)


JOINERS["sparse"] = _join
