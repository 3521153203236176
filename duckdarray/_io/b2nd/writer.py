"""Writing a standard ``.b2nd``, front to back, with a chunk for each flat tile."""

import dataclasses
import math
import os
from array import array
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray import _codecs
from duckdarray._base import BYTE, Array, Box, DType, Shape, lazy
from duckdarray._codecs import CONSTANT, Codec, Header, block_shape, plain
from duckdarray._engine import prepare, tiles_for
from duckdarray._io import dtypes, limits
from duckdarray._io.atomic import Writeback, replacing
from duckdarray._io.b2nd import chunks, frame, seal
from duckdarray._io.b2nd.entries import sparse_records
from duckdarray._layout import Blocks
from duckdarray._memory import events, scratch
from duckdarray._pool import run
from duckdarray._storage import Encoded, Tile, View

_ZEROS = frame.NOT_STORED | chunks.ZEROS << 56
#: How many times smaller another filter must make a sample, to take the place of the shuffle.
_LEAST_GAIN = {"fast": 1.25, "small": 1.03}
_SAMPLED_CHUNKS, _SAMPLED_BYTES = 3, 1 << 15


def _check(view: View) -> None:
    """Refuse an array that the format cannot hold."""
    for what, value, limit in (
        ("dimensions", view.ndim, limits.MAX_DIMENSIONS),
        ("bytes in an element", view.dtype.itemsize, limits.MAX_BLOCK_BYTES),
        ("bytes", view.nbytes, limits.MAX_BYTES),
    ):
        if value > limit:
            raise ValueError(f"a .b2nd holds at most {limit:,} {what}, and this has {value:,}")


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


def _block(grid: Blocks, dtype: DType, codec: Codec, stored: Callable[[int], Tile | None]) -> Shape:
    """Return the shape of the file's blocks: the tiles' own, if those can go in as they are."""
    lengths = [codec.exact.block_length(dtype.itemsize)]
    for number in range(0, len(grid), -(-len(grid) // _SAMPLED_CHUNKS) or 1):
        tile = stored(number)
        if tile is not None and tile.encoding in (plain.BLOSC2, plain.PADDED):
            lengths.insert(0, Header.of(bytes(tile.payload)).block_bytes // dtype.itemsize)
            break
    for length in lengths:
        block = block_shape(grid.chunk, max(1, length)) if len(grid) else None
        if block is not None and (math.prod(block) == length or length == lengths[-1]):
            return block
    return grid.chunk


class _Encoder:
    """Makes chunks of the file's size and blocks. An empty result stands for a chunk of zeros."""

    def __init__(
        self, dtype: DType, elements: int, block: int, codec: Codec, sample: Callable[[], Array]
    ) -> None:
        self._codec, self._sample = codec.exact, sample
        self._dtype, self._nbytes = dtype, elements * dtype.itemsize
        self._block_bytes = block * dtype.itemsize
        self._typesize = dtype.itemsize if dtype.itemsize < 256 else 1
        parameters = codec.blosc2_parameters(dtype)
        self.settings = frame.Settings(
            parameters["codec"].value,
            parameters["clevel"],
            bytes(item.value for item in parameters["filters"]),
            bytes(parameters["filters_meta"]),
        )
        self.gave_up = False

    @lazy
    def _parameters(self) -> dict[str, Any]:
        """An adaptive codec's own encodings are not standard, so it tries blosc2's filters."""
        codec, dtype = self._codec, self._dtype
        best = codec.blosc2_parameters(dtype)
        if codec.name in _LEAST_GAIN and "filters" not in codec.parameters and self._nbytes > 4096:
            raw = self._sample()

            def size(parameters: dict[str, Any]) -> int:
                return len(_codecs.compress_chunk(raw, parameters | {"blocksize": raw.size}) or raw)

            least = size(best) / _LEAST_GAIN[codec.name]
            for name in "none", "bitshuffle", "delta":
                other = _codecs.get_codec(codec.name, **codec.parameters, filters=name)
                if (found := size(parameters := other.blosc2_parameters(dtype))) < least:
                    best, least = parameters, found
        return best | {"blocksize": self._block_bytes}

    def _suits(self, chunk: bytes) -> bool:
        header = Header.of(chunk)
        sizes = header.typesize, header.nbytes, min(header.block_bytes, header.nbytes)
        return sizes == (self._typesize, self._nbytes, self._block_bytes)

    def constant(self, element: bytes) -> bytes | None:
        if not any(element):
            return b""
        fits = len(element) == self._dtype.itemsize < 256
        return chunks.repeated(element, self._nbytes) if fits else None

    def reuse(self, tile: Tile) -> bytes | None:
        if tile.encoding == CONSTANT:
            return self.constant(bytes(tile.payload))
        if tile.encoding == plain.RAW and tile.nbytes == self._nbytes:
            return chunks.copied(bytes(tile.payload), self._typesize)
        if tile.encoding in (plain.BLOSC2, plain.PADDED):
            if self._suits(chunk := bytes(tile.payload)):
                return chunk
        return None

    def encode(self, flat: Array) -> bytes:
        if plain.is_constant(flat) and (chunk := self.constant(flat[:1].tobytes())) is not None:
            return chunk
        raw = flat.view(BYTE)
        if raw.size < self._nbytes:
            raw = np.concatenate([raw, np.zeros(self._nbytes - raw.size, BYTE)])
        chunk = events.timed("encode", raw.size, _codecs.compress_chunk, raw, self._parameters)
        if chunk is not None and self._suits(chunk):
            return chunk
        if chunk is None or len(chunk) < raw.size:
            self.gave_up = True
        return chunks.copied(raw.tobytes(), self._typesize)


def _flat(view: View, box: Box, rounding: Codec | None) -> Array:
    flat = scratch.contiguous(view.read(box)).reshape(-1)
    if rounding is None:
        return flat
    rounded = scratch.empty((flat.nbytes,), BYTE)
    _codecs.decode(*rounding.encode(flat), rounded)
    return rounded.view(flat.dtype)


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
    _check(view)
    if notes is not None and len(notes.layers) > limits.MAX_USER_LAYERS:
        raise ValueError(
            f"a .b2nd with checksums has room for {limits.MAX_USER_LAYERS} entries of meta, and "
            f"this has {len(notes.layers)}"
        )
    if os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name):
        raise ValueError(f"{name!r} is a pipe or a device, and a .b2nd needs a file")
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
    block = _block(grid, dtype, codec, stored)
    geometry = frame.Geometry(view.shape, grid.chunk, block, dtypes.to_text(dtype))

    def sample() -> Array:
        count = min(_SAMPLED_CHUNKS, len(grid))
        boxes = [grid[len(grid) * (2 * n + 1) // (2 * count)] for n in range(count)]
        length = max(1, _SAMPLED_BYTES // dtype.itemsize) * dtype.itemsize
        return np.concatenate([_flat(source, box, rounding).view(BYTE)[:length] for box in boxes])

    encoder = _Encoder(dtype, grid.elements, math.prod(block), codec, sample)
    offsets, checksums = array("Q"), array("I")
    written, writeback = 0, Writeback(file)

    def header(rest_bytes: int) -> bytes:
        layers, itemsize = seal.marker() | notes.layers, dtype.itemsize
        return frame.pack_header(geometry, itemsize, encoder.settings, layers, written, rest_bytes)

    def task(number: int) -> tuple[bytes, int]:
        chunk, box = None, grid[number]
        if rounding is None:
            if (tile := stored(number)) is not None:
                chunk = encoder.reuse(tile)
            elif (value := source.constant(box)) is not None:
                chunk = encoder.constant(value.tobytes())
        if chunk is None:
            chunk = encoder.encode(_flat(source, box, rounding))
        return chunk, crc32(chunk)

    def append(result: tuple[bytes, int]) -> None:
        nonlocal written
        chunk, checksum = result
        offsets.append(written if chunk else _ZEROS)
        checksums.append(checksum)
        written += file.write(chunk)
        writeback.advance(len(chunk))

    file.write(header(0))
    if view.size:
        (source,) = prepare([view], blocks=grid).views
        with writeback:
            run(task, len(grid), append, weight=grid.elements * dtype.itemsize)
        if view.reads_file:  # a read notices a change, and copying its chunks does not
            view.read((slice(0, 1),) * view.ndim)
    index = chunks.index_of(np.array(offsets, "<u8"))
    descriptor = dataclasses.asdict(
        _codecs.describe(codec, "file", view.size, dtype.itemsize, written)
    )
    record = seal.Record(seal.VERSION, dtype, descriptor, np.array(checksums, "<u4"), sparse)
    trailer = frame.pack_trailer(seal.pack(record, header(0), index) | notes.values)
    file.write(index)
    file.write(trailer)
    file.seek(0)
    file.write(header(len(index) + len(trailer)))
    if encoder.gave_up and (names := [name for name in os.environ if name.startswith("BLOSC_")]):
        events.warn(
            "chunks were saved uncompressed, because blosc2 could not make valid ones under the "
            f"environment variables {', '.join(names)}"
        )
