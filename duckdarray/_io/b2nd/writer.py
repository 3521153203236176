"""Writing a standard ``.b2nd``, front to back, with a chunk for each flat tile."""

import functools
import math
import os
from collections.abc import Callable
from typing import BinaryIO

import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray import _codecs
from duckdarray._base import BYTE, Array, Box, DType, Shape
from duckdarray._codecs import Codec, Header, plain
from duckdarray._engine import prepare, tiles_for
from duckdarray._io import dtypes, limits
from duckdarray._io.atomic import Writeback, replacing
from duckdarray._io.b2nd import frame, seal
from duckdarray._io.b2nd.blocks import Place, block_checksums
from duckdarray._io.b2nd.encoding import SAMPLED_BYTES, Encoder, Outline, choose_block
from duckdarray._io.b2nd.entries import sparse_records
from duckdarray._layout import Blocks
from duckdarray._memory import scratch
from duckdarray._pool import run
from duckdarray._storage import Encoded, Tile, View

_SAMPLED_CHUNKS = 3


def check(shape: Shape, dtype: DType, name: str) -> None:
    """Refuse an array that the format cannot hold."""
    for what, value, limit in (
        ("dimensions", len(shape), limits.MAX_DIMENSIONS),
        ("bytes in an element", dtype.itemsize, limits.MAX_BLOCK_BYTES),
        ("bytes", math.prod(shape) * dtype.itemsize, limits.MAX_BYTES),
    ):
        if value > limit:
            raise ValueError(f"a .b2nd holds at most {limit:,} {what}, and this has {value:,}")
    if os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name):
        raise ValueError(f"{name!r} is a pipe or a device, and a .b2nd needs a file")


def _grid(view: View) -> Blocks:
    """Return the file's chunks: the array's own tiles where they will do."""
    if view.memory is None:
        own = tiles_for(view.shape, view.dtype, view)
        small = own.elements * view.dtype.itemsize <= limits.MAX_BLOCK_BYTES
        if small and own.elements * limits.MAX_CHUNKS >= 4 * view.size:
            return own
    return limits.flat_tiles(view.shape, view.dtype)


def _stored_tiles(view: View, grid: Blocks, codec: Codec) -> Callable[[int], Tile | None]:
    """Return a way to get each box of `grid` as it is already encoded, where there is one."""
    found = view.form(Encoded) if view.codec == codec and view.covers else None
    if found is None or found.table.bounds != grid.bounds(view.dtype.itemsize):
        return lambda _: None
    return found.table.tile if found.in_file else found.tiles().__getitem__


def _own_block(grid: Blocks, stored: Callable[[int], Tile | None]) -> int | None:
    """Return the bytes in a block of the tiles, if those could go in as they are."""
    for number in range(0, len(grid), -(-len(grid) // _SAMPLED_CHUNKS) or 1):
        tile = stored(number)
        if tile is not None and tile.encoding in (plain.BLOSC2, plain.PADDED):
            return Header.of(bytes(tile.payload)).block_bytes
    return None


def _flat(view: View, box: Box, rounding: Codec | None) -> Array:
    flat = scratch.contiguous(view.read(box)).reshape(-1)
    return flat if rounding is None else _codecs.rounded(rounding, flat)


def save(
    name: str,
    view: View,
    codec: Codec | None,
    notes: frame.Notes | None = None,
    *,
    keep_sparse: bool = True,
) -> None:
    """Replace a file with `view`. A lossy `codec` rounds; the view's own does not."""
    if codec is not None:
        codec.check(view.dtype)
    sparse = None
    if keep_sparse and not (codec and codec.lossy) and (found := sparse_records(view)) is not None:
        view, sparse = found
    check(view.shape, view.dtype, name)
    if notes is not None and len(notes.layers) > limits.MAX_USER_LAYERS:
        raise ValueError(
            f"a .b2nd with checksums has room for {limits.MAX_USER_LAYERS} entries of meta, and "
            f"this has {len(notes.layers)}"
        )
    with replacing(name) as file:
        _write(file, view, codec, sparse, notes or frame.Notes({}, {}))


def _write(
    file: BinaryIO, view: View, codec: Codec | None, sparse: seal.Sparse | None, notes: frame.Notes
) -> None:
    dtype = view.dtype
    rounding = codec if codec is not None and codec.lossy else None
    codec = codec or view.codec or _codecs.get_codec()
    grid = _grid(view)
    stored = _stored_tiles(view, grid, codec)
    source = prepare([view], blocks=grid).views[0] if view.size else view

    @functools.cache
    def sample() -> Array:
        count = min(_SAMPLED_CHUNKS, len(grid))
        boxes = [grid[len(grid) * (2 * n + 1) // (2 * count)] for n in range(count)]
        length = max(1, SAMPLED_BYTES // dtype.itemsize) * dtype.itemsize
        return np.concatenate([_flat(source, box, rounding).view(BYTE)[:length] for box in boxes])

    block = choose_block(
        grid.chunk, dtype, codec, _own_block(grid, stored), sample if view.size else None
    )
    encoder = Encoder(
        frame.Geometry(view.shape, grid.chunk, block, dtypes.to_text(dtype)), dtype, codec
    )
    outline = Outline(encoder.geometry, dtype, codec, encoder.settings, notes, sparse)
    places: list[Place] = []
    written, writeback = 0, Writeback(file)

    def task(number: int) -> tuple[bytes, bytes, int]:
        chunk, box = None, grid[number]
        if rounding is None:
            if (tile := stored(number)) is not None:
                chunk = encoder.reuse(tile)
            elif (value := source.constant(box)) is not None:
                chunk = encoder.constant(value.tobytes())
        if chunk is None:
            chunk = encoder.chunk(_flat(source, box, rounding), sample)
        checksum = crc32(chunk)
        return block_checksums(chunk, checksum, encoder.geometry, dtype), chunk, checksum

    def append(result: tuple[bytes, bytes, int]) -> None:
        nonlocal written
        lead, chunk, checksum = result
        places.append((written + len(lead), len(chunk), checksum))
        written += file.write(lead) + file.write(chunk)
        writeback.advance(len(lead) + len(chunk))

    file.write(outline.header(0, 0))
    if view.size:
        with writeback:
            run(task, len(grid), append, weight=grid.elements * dtype.itemsize)
        if view.reads_file:  # a read notices a change, and copying its chunks does not
            view.read((slice(0, 1),) * view.ndim)
    rest_bytes = file.write(outline.ending(places, written))
    file.seek(0)
    file.write(outline.header(written, rest_bytes))
    encoder.warn_if_hindered()
