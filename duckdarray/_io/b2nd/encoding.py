"""The bytes of a file of ours: its chunks, and the header, index and trailer around them."""

import dataclasses
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duckdarray import _codecs
from duckdarray._base import BYTE, Array, DType, Shape
from duckdarray._codecs import CONSTANT, Codec, Header, block_shape, plain
from duckdarray._io.b2nd import chunks, frame, seal
from duckdarray._io.b2nd.blocks import Place
from duckdarray._memory import events
from duckdarray._storage import Tile

#: How many times smaller another filter must make a sample, to take the place of the shuffle.
_LEAST_GAIN = {"fast": 1.25, "small": 1.03}
SAMPLED_BYTES = 1 << 15
#: LZ4 decodes a block of this size in about the time that it takes to fetch one.
_SMALL_BLOCK = 1 << 12
#: Small blocks may make a sample this many times larger.
_MOST_LOSS = 1.5


def _size(raw: Array, parameters: dict[str, Any], block_bytes: int) -> int:
    return len(_codecs.compress_chunk(raw, parameters | {"blocksize": block_bytes}) or raw)


def choose_block(
    chunk: Shape,
    dtype: DType,
    codec: Codec,
    own_bytes: int | None = None,
    sample: Callable[[], Array] | None = None,
) -> Shape:
    """Return the shape of a file's blocks. Tiles that have blocks of `own_bytes` could be kept."""
    codec, itemsize = codec.in_files, dtype.itemsize
    usual = codec.block_length(itemsize)
    lengths = [usual]
    if own_bytes is not None and (own := block_shape(chunk, max(1, own_bytes // itemsize))):
        if math.prod(own) * itemsize == own_bytes:
            lengths = [math.prod(own)]
    if codec.name in ("fast", "noop") and lengths[0] * itemsize > 8 * _SMALL_BLOCK:
        small = max(1, _SMALL_BLOCK // min(itemsize, max(4, itemsize // 2)))  # twice, if wide
        if sample is None or math.prod(chunk) <= 4 * small or codec.name == "noop":
            lengths.insert(0, small)
        else:
            raw, parameters = sample(), codec.blosc2_parameters(dtype)
            whole = max(_size(raw, parameters, raw.size), raw.size // 100)
            if _size(raw, parameters, small * itemsize) <= _MOST_LOSS * whole:
                lengths.insert(0, small)
    while lengths[-1] < math.prod(chunk):  # the length of a row may have no divisor near
        lengths.append(4 * lengths[-1])
    return next(filter(None, [block_shape(chunk, length) for length in lengths]), chunk)


class Encoder:
    """Makes chunks of the file's size and blocks. An empty result stands for a chunk of zeros."""

    _parameters: dict[str, Any] | None = None
    _gave_up = False

    def __init__(self, geometry: frame.Geometry, dtype: DType, codec: Codec) -> None:
        self.geometry, self._dtype, self._codec = geometry, dtype, codec.in_files
        self._nbytes = math.prod(geometry.chunk) * dtype.itemsize
        self._block_bytes = math.prod(geometry.block) * dtype.itemsize
        self._typesize = dtype.itemsize if dtype.itemsize < 256 else 1
        parameters = self._codec.blosc2_parameters(dtype)
        self.settings = frame.Settings(
            parameters["codec"].value,
            parameters["clevel"],
            bytes(item.value for item in parameters["filters"]),
            bytes(parameters["filters_meta"]),
        )

    def _chosen(self, sample: Callable[[], Array]) -> dict[str, Any]:
        """An adaptive codec's own encodings are not standard, so it tries blosc2's filters."""
        codec, dtype = self._codec, self._dtype
        best = codec.blosc2_parameters(dtype)
        if codec.name in _LEAST_GAIN and "filters" not in codec.parameters and self._nbytes > 4096:
            raw = sample()
            block_bytes = min(raw.size, self._block_bytes)
            least = _size(raw, best, block_bytes) / _LEAST_GAIN[codec.name]
            for name in "none", "bitshuffle", "delta":
                other = _codecs.get_codec(codec.name, **codec.parameters, filters=name)
                parameters = other.blosc2_parameters(dtype)
                if (found := _size(raw, parameters, block_bytes)) < least:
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
        return chunks.repeated(element, self._nbytes, self._block_bytes) if fits else None

    def reuse(self, tile: Tile) -> bytes | None:
        if tile.encoding == CONSTANT:
            return self.constant(bytes(tile.payload))
        if tile.encoding == plain.RAW and tile.nbytes == self._nbytes:
            return chunks.copied(bytes(tile.payload), self._typesize)
        if tile.encoding in (plain.BLOSC2, plain.PADDED):
            if self._suits(chunk := bytes(tile.payload)):
                return chunk
        return None

    def chunk(self, flat: Array, sample: Callable[[], Array]) -> bytes:
        """Encode a tile. The `sample` chooses a filter, which serves until `choose_again`."""
        if plain.is_constant(flat) and (chunk := self.constant(flat[:1].tobytes())) is not None:
            return chunk
        raw = flat.view(BYTE)
        if raw.size < self._nbytes:
            raw = np.concatenate([raw, np.zeros(self._nbytes - raw.size, BYTE)])
        parameters = self._parameters = self._parameters or self._chosen(sample)
        is_fast = self._codec.packs(self._dtype)
        compress = _codecs.compress_quickly if is_fast else _codecs.compress_chunk
        chunk = events.timed("encode", raw.size, compress, raw, parameters)
        if chunk is not None and self._suits(chunk):
            return chunk
        if chunk is None or len(chunk) < raw.size:
            self._gave_up = True
        return chunks.copied(raw.tobytes(), self._typesize)

    def choose_again(self) -> None:
        self._parameters = None

    def warn_if_hindered(self) -> None:
        if self._gave_up and (names := [name for name in os.environ if name.startswith("BLOSC_")]):
            self._gave_up = False
            events.warn(
                "chunks were saved uncompressed, because blosc2 could not make valid ones under "
                f"the environment variables {', '.join(names)}"
            )


class Outline(NamedTuple):
    """All that a file says about its array, but for where the chunks are."""

    geometry: frame.Geometry
    dtype: DType
    codec: Codec
    settings: frame.Settings
    notes: frame.Notes
    sparse: seal.Sparse | None = None

    def header(self, chunk_bytes: int, rest_bytes: int) -> bytes:
        layers, itemsize = seal.marker() | self.notes.layers, self.dtype.itemsize
        return frame.pack_header(
            self.geometry, itemsize, self.settings, layers, chunk_bytes, rest_bytes
        )

    def ending(self, places: Sequence[Place], chunk_bytes: int) -> bytes:
        """Return the index and the trailer. Their length does not depend on `chunk_bytes`."""
        offsets, sizes, checksums = np.array(places, "<u8").reshape(-1, 3).T
        index = chunks.index_of(np.where(sizes, offsets, np.uint64(frame.LEFT_OUT)))
        size, dtype = math.prod(self.geometry.shape), self.dtype
        descriptor = _codecs.describe(self.codec, "file", size, dtype.itemsize, int(sizes.sum()))
        facts = dataclasses.asdict(descriptor), checksums, self.sparse, sizes
        record = seal.Record(seal.VERSION, dtype, *facts, self.notes.attrs or {})
        values = seal.pack(record, self.header(chunk_bytes, 0), index)
        return index + frame.pack_trailer(values | self.notes.values)
