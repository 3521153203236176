"""Joining views along an axis, with the tiles that line up shared and never decoded."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from duckdarray._base import Array, Axes, Box, DType, Read, Shape, get_options
from duckdarray._engine.append import Appender
from duckdarray._engine.copying import reshape
from duckdarray._engine.grain import Grain, Like
from duckdarray._engine.mapping import cast
from duckdarray._engine.passes import prepare
from duckdarray._engine.results import build, computed, empty, encode
from duckdarray._engine.sparse.joining import join_entries
from duckdarray._layout import Layout, inverse, replaced, with_range
from duckdarray._memory import Size, allocator
from duckdarray._storage import TileTable, View, read_joined

#: The most pieces that lie side by side in one pass. Each costs a call for every tile.
_FAN_IN = 64


def join(
    pieces: Sequence[View], axis: int, dtype: DType, like: Like, order: Axes, *, lazy: bool = False
) -> View:
    """Return the pieces one after another along `axis`, cast to `dtype` and packed in `order`.

    A `lazy` result stores nothing and follows its pieces, so it must not outlive the call.
    """
    axis = order.index(axis)
    pieces = [piece.transpose(order) for piece in pieces]
    shape = _joined_shape(pieces, axis)
    grain, nbytes = Grain.of(like), math.prod(shape) * dtype.itemsize
    if grain.derived and not grain.compressed and nbytes > Size.BAND.nbytes:
        grain = Grain.of((), dtype, nbytes)  # its pieces are dense only because each is small
    if 0 in shape:
        return empty(shape, dtype, grain).transpose(inverse(order))
    if (special := join_entries(pieces, axis, dtype, cast)) is not None:
        return special.transpose(inverse(order))
    for piece in pieces:
        piece.admit()
    pieces = _coalesced([piece for piece in pieces if piece.shape[axis]], axis)
    large = math.prod(shape) > grain.length(dtype)
    side_by_side = math.prod(shape[:axis]) > 1
    if large and side_by_side:
        pieces = _fewer(pieces, axis, dtype, grain)
    if large and lazy:
        result = computed(shape, dtype, grain, _reader(pieces, axis, dtype))
    elif large and not side_by_side and grain.compressed:
        result = _end_to_end(pieces, axis, dtype, grain)
    else:
        result = _built(pieces, axis, dtype, grain)
    return result.transpose(inverse(order))


def _joined_shape(pieces: Sequence[View], axis: int) -> Shape:
    return replaced(pieces[0].shape, axis, sum(piece.shape[axis] for piece in pieces))


def _continued(first: View, second: View, axis: int) -> View | None:
    """Return the two as one view, if the second takes up where the first stops."""
    one, other = first.layout, second.layout
    if first.buffer is not second.buffer or one.dtype != other.dtype:
        return None
    step, rest = divmod(other.offset - one.offset, one.shape[axis])
    strides = replaced(one.strides, axis, step)
    for layout in one, other:
        steps = zip(layout.shape, layout.strides, strides, strict=True)
        if rest or any(length > 1 and own != wanted for length, own, wanted in steps):
            return None
    shape = _joined_shape([first, second], axis)
    return first.with_layout(Layout(one.offset, shape, strides, one.dtype))


def _coalesced(pieces: list[View], axis: int) -> list[View]:
    """Merge neighbours such as the columns of one matrix, each of which would cost a pass."""
    merged = pieces[:1]
    for piece in pieces[1:]:
        both = _continued(merged[-1], piece, axis)
        if both is None or (_is_shareable(piece) and not both.layout.is_packed()):
            merged.append(piece)
        else:
            merged[-1] = both
    return merged


def _groups(pieces: list[View]) -> Iterator[list[View]]:
    """Yield runs of pieces so short that the cache holds a tile of each."""
    room = get_options().band_bytes // 2
    group: list[View] = []
    held: set[object] = set()
    cost = 0
    for piece in pieces:
        tile = piece.buffer, piece.layout.offset // piece.tile_bytes
        size = 0 if piece.facts.random_access else min(piece.facts.nbytes, piece.tile_bytes)
        if len(group) == _FAN_IN or (len(group) > 2 and tile not in held and cost + size > room):
            yield group
            group, held, cost = [], set(), 0
        cost += 0 if tile in held else size
        held.add(tile)
        group.append(piece)
    yield group


def _fewer(pieces: list[View], axis: int, dtype: DType, grain: Grain) -> list[View]:
    """Join pieces that lie side by side in stages, until one pass can take them all."""
    make = encode if grain.compressed else build  # small dense groups would add up to the whole

    def joined(run: list[View]) -> View:
        return make(_joined_shape(run, axis), dtype, grain, _reader(run, axis, dtype))

    while len(groups := list(_groups(pieces))) > 1:
        with allocator.intermediate():
            pieces = [joined(run) if run[1:] else run[0] for run in groups]
    return pieces


def _reader(pieces: Sequence[View], axis: int, dtype: DType) -> Read:
    """Return a function that gives any box of the joined pieces."""
    pieces = [prepare([x]).views[0] if not x.fits_tile else x for x in pieces]
    starts = [0, *itertools.accumulate(piece.shape[axis] for piece in pieces)]

    def read(box: Box) -> Array:
        low, high = box[axis].start, box[axis].stop
        if high > starts[(first := bisect_right(starts, low) - 1) + 1]:
            return read_joined(pieces, starts, axis, dtype, box)
        return pieces[first].fetch(with_range(box, axis, low - starts[first], high - starts[first]))

    return read


def _built(pieces: Sequence[View], axis: int, dtype: DType, grain: Grain) -> View:
    return build(_joined_shape(pieces, axis), dtype, grain, _reader(pieces, axis, dtype))


def _is_shareable(piece: View) -> bool:
    if 2 * piece.nbytes <= piece.tile_bytes or (table := piece.form(TileTable)) is None:
        return False
    # A result must not keep temporary tiles, which use up the work budget or lie on disk.
    lasting = table.home is not allocator.INTERMEDIATES or table.home is allocator.current()
    return lasting and piece.layout.is_packed()


def _end_to_end(pieces: list[View], axis: int, dtype: DType, grain: Grain) -> View:
    """Join pieces that are each a flat run of the result."""
    runs = itertools.groupby(pieces, lambda piece: piece.dtype == dtype and _is_shareable(piece))
    groups = [(shareable, list(run)) for shareable, run in runs]
    if not any(shareable for shareable, _ in groups):
        return _built(pieces, axis, dtype, grain)
    appender = Appender(dtype, grain)
    for shareable, run in groups:
        if not shareable:
            shape = _joined_shape(run, axis)
            small = math.prod(shape) <= grain.length(dtype)
            read = _reader(run, axis, dtype)
            run = [(build if small else encode)(shape, dtype, grain, read)]
        for piece in run:
            appender.extend(piece)
    return reshape(appender.finish(), _joined_shape(pieces, axis))
