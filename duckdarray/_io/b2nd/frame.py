"""The container of a ``.b2nd``: a header, chunks, an index of their offsets, and a trailer.

It is parsed here because ``blosc2.open`` runs the recipes, and follows the paths, that a file may
hold. This module knows the places of things, and docs/formats.md shows them.
"""

import math
import struct
from typing import Any, NamedTuple

from duckdarray._base import Shape
from duckdarray._codecs import ZEROS
from duckdarray._io import dtypes, limits
from duckdarray._io.b2nd import chunks
from duckdarray._io.disk import OpenFile

MAGIC = b"\x9e\xa8b2frame\x00"
#: The file that holds everything but the chunks, when a frame is a directory.
DIRECTORY_INDEX = "chunks.b2frame"
#: Set in an offset whose chunk is not stored. The rest of the top byte is the chunk's kind.
NOT_STORED = 1 << 63
#: The offset of a chunk of zeros.
LEFT_OUT = NOT_STORED | ZEROS << 56

_HEADER = struct.Struct(">10sBiBQBBBBBBqBqBiBiBiBhBhBBB6sBB6sBB")
_TAIL = struct.Struct(">BIBB16s")
_USER_CODEC = 6
_CODECS = {0: "BLOSCLZ", 1: "LZ4", 2: "LZ4HC", 4: "ZLIB", 5: "ZSTD", 32: "NDLZ"}
_CODECS |= {33: "ZFP_ACC", 34: "ZFP_PREC", 35: "ZFP_RATE"}


class Geometry(NamedTuple):
    """The ``b2nd`` metalayer. Chunks cut the array and blocks cut a chunk; both are padded."""

    shape: Shape
    chunk: Shape
    block: Shape
    dtype: str

    @property
    def chunk_count(self) -> int:
        if 0 in self.shape:
            return 0
        return math.prod([-(-n // c) for n, c in zip(self.shape, self.chunk, strict=True)])

    @property
    def blocks_in_chunk(self) -> Shape:
        return tuple([-(-c // (b or 1)) for c, b in zip(self.chunk, self.block, strict=True)])

    @property
    def padded_elements(self) -> int:
        return math.prod(self.blocks_in_chunk) * math.prod(self.block)

    def pack(self) -> bytes:
        ndim, text = len(self.shape), self.dtype.encode()
        parts = [bytes([0x97, 0, ndim])]
        for lengths, tag, code in zip(self[:3], b"\xd3\xd2\xd2", "qii", strict=True):
            parts += [bytes([0x90 + ndim]), *(struct.pack(f">B{code}", tag, n) for n in lengths)]
        return b"".join([*parts, struct.pack(">BBI", 0, 0xDB, len(text)), text])

    @staticmethod
    def unpack(data: bytes, typesize: int) -> "Geometry":
        # With 16 dimensions this is not valid msgpack, so it is read by position.
        ndim, place, found = data[2], 3, []
        for code in "qii":
            layout = struct.Struct(">x" + f"x{code}" * ndim)
            found.append(layout.unpack_from(data, place))
            place += layout.size
        shape, chunk, block = found
        if place == len(data):  # the earliest files have no dtype
            return Geometry(shape, chunk, block, f"S{typesize}")
        style, size = struct.unpack_from(">BxI", data, place)
        if style != 0 or place + 6 + size > len(data):
            raise ValueError("the dtype is not NumPy's")
        return Geometry(shape, chunk, block, data[place + 6 : place + 6 + size].decode())


class Settings(NamedTuple):
    """What a writer would use for new chunks. Each chunk says how it was in fact compressed."""

    codec: int = 1
    level: int = 5
    filters: bytes = bytes(6)
    filter_settings: bytes = bytes(6)

    @property
    def codec_name(self) -> str:
        return _CODECS.get(self.codec, str(self.codec))


class Notes(NamedTuple):
    """Users' metadata: blosc2's ``meta`` and ``vlmeta`` as stored, and our own `attrs`."""

    layers: dict[str, bytes]
    values: dict[str, bytes]
    attrs: dict[str, Any] | None = None


def _pack_layers(layers: dict[str, bytes], start: int, bias: int) -> bytes:
    """Return a table of named values that will stand at offset `start`."""
    table_bytes = 7 + sum(len(name.encode()) + 6 for name in layers)
    place = start + table_bytes + 3
    table = [struct.pack(">BBHBH", 0x93, 0xCD, table_bytes - bias, 0xDE, len(layers))]
    values = [struct.pack(">BH", 0xDC, len(layers))]
    for name, value in layers.items():
        text = name.encode()
        table.append(bytes([0xA0 + len(text)]) + text + struct.pack(">Bi", 0xD2, place))
        values.append(struct.pack(">BI", 0xC6, len(value)) + value)
        place += 5 + len(value)
    return b"".join(table + values)


def _unpack_layers(data: bytes, start: int) -> dict[str, bytes]:
    *tags, count = struct.unpack_from(">BBxxBH", data, start)
    if tags != [0x93, 0xCD, 0xDE]:
        raise ValueError("no table of metadata")
    place, room, layers = start + 7, len(data), {}
    for _ in range(count):
        name, tag, offset = struct.unpack_from(f">x{data[place] - 0xA0}sBI", data, place)
        place += len(name) + 6
        value_tag, size = struct.unpack_from(">BI", data, offset)
        room -= size
        if (tag, value_tag) != (0xD2, 0xC6) or offset + 5 + size > len(data) or room < 0:
            raise ValueError("an invalid table of metadata")
        layers[name.decode(errors="replace")] = data[offset + 5 : offset + 5 + size]
    return layers


def pack_header(
    geometry: Geometry,
    itemsize: int,
    settings: Settings,
    layers: dict[str, bytes],
    chunk_bytes: int = 0,
    rest_bytes: int = 0,
) -> bytes:
    """Return the header of a frame with `chunk_bytes` of chunks, and `rest_bytes` after them."""
    table = _pack_layers({"b2nd": geometry.pack(), **layers}, _HEADER.size, 0)
    size = _HEADER.size + len(table)
    padded = geometry.padded_elements * itemsize
    codec = min(settings.codec, _USER_CODEC) | settings.level << 4
    fields = (
        *(MAGIC, 0xD2, size, 0xCF, size + chunk_bytes + rest_bytes),
        *(0xA4, 0x12, 0, codec, 2),  # version 2 with 64-bit offsets; one file; automatic splits
        *(0xD3, geometry.chunk_count * padded, 0xD3, chunk_bytes),
        *(0xD2, itemsize, 0xD2, math.prod(geometry.block) * itemsize, 0xD2, padded),
        *(0xD1, 1, 0xD1, 1, 0xC3 if layers else 0xC2),  # threads; whether the trailer has values
        *(0xD8, 6, settings.filters, settings.codec, 0, settings.filter_settings, 0, 0),
    )
    return _HEADER.pack(*fields) + table


def pack_trailer(values: dict[str, bytes]) -> bytes:
    """Return a trailer for values that are each a chunk."""
    table = b"\x94\x01" + _pack_layers(values, 2, 1)
    return table + _TAIL.pack(0xCE, len(table) + _TAIL.size, 0xD8, 0, b"")


def lasting_part(header: bytes) -> bytes:
    """Return the bytes of a header that stay the same when blosc2 adds a value to the trailer."""
    return header[:16] + header[24:63] + header[68:]  # all but the length and the thread counts


def placeless_part(header: bytes) -> bytes:
    """Return those that also stay the same when blosc2 packs the chunks together, in a copy."""
    return lasting_part(header[:39] + bytes(8) + header[47:])


class Frame:
    """A frame's header and trailer, taken apart. Only their structure has been checked."""

    def __init__(self, file: OpenFile) -> None:
        self.file = file
        fields = _HEADER.unpack(file.read(0, _HEADER.size, "the header"))
        if fields[0] != MAGIC:
            raise file.corrupt("it does not start as a blosc2 frame does")
        header_bytes, length = fields[2], fields[4]
        self.length: int = length
        self.is_directory = bool(fields[7])
        # After a resize to nothing, blosc2 leaves the old count of stored bytes.
        self.chunk_bytes: int = fields[13] if fields[11] else 0
        self.typesize: int = fields[15]
        codec = fields[28] if fields[8] & 0x0F == _USER_CODEC else fields[8] & 0x0F
        self.settings = Settings(codec, fields[8] >> 4, fields[27], fields[30])
        file.require(0, length, "the frame")
        if not _HEADER.size < header_bytes <= min(length - _TAIL.size, 64 * dtypes.MAX_TEXT):
            raise file.corrupt("the length of its header is not valid")
        self.header = file.read(0, header_bytes, "the header")
        tag, trailer_bytes, *_ = _TAIL.unpack(file.read(length - _TAIL.size, _TAIL.size, "the end"))
        self.index_start = header_bytes + (0 if self.is_directory else self.chunk_bytes)
        self.index_stop = length - trailer_bytes
        if not fields[11]:  # an empty array has no index, whatever lies before its trailer
            self.index_start = self.index_stop
        if (
            tag != 0xCE
            or not header_bytes <= self.index_start <= self.index_stop
            or self.index_stop - self.index_start > 9 * limits.MAX_CHUNKS
            or file.read(self.index_stop, 4, "the trailer")[2:] != b"\x93\xcd"
        ):
            raise file.corrupt("the lengths of its parts do not add up")
        trailer = file.read(self.index_stop, trailer_bytes, "the trailer")
        try:
            self.layers = _unpack_layers(self.header, _HEADER.size)
            self.values = _unpack_layers(trailer, 2)
        except (struct.error, IndexError, ValueError):
            raise file.corrupt("its metadata cannot be found") from None

    @staticmethod
    def of(file: OpenFile) -> "Frame":
        """Return the frame in a file or in a directory."""
        return Frame(OpenFile(DIRECTORY_INDEX, file) if file.is_directory else file)

    def index(self) -> bytes:
        """Return the chunk that holds the offsets of the others."""
        return self.file.read(self.index_start, self.index_stop - self.index_start, "the index")

    def geometry(self) -> Geometry:
        layer = self.layers.get("b2nd", self.layers.get("caterva"))
        if layer is None:
            packed = "__pack_tensor__" in self.values
            hint = " in .b2nd form; read it with blosc2.load_tensor" if packed else ""
            raise ValueError(f"{self.file.name!r} is a blosc2 frame, but holds no array{hint}")
        try:
            geometry = Geometry.unpack(layer, self.typesize)
        except (struct.error, IndexError, ValueError):
            raise self.file.corrupt("its shape and dtype cannot be read") from None
        least = 0 if 0 in geometry.shape else 1
        if any(length < least for lengths in geometry[:3] for length in lengths):
            raise self.file.corrupt("its shape, chunks or blocks are not valid")
        return geometry


def around(chunk: bytes, geometry: Geometry, itemsize: int) -> bytes:
    """Return a whole frame for an array of one chunk."""
    rest = chunks.copied(bytes(8), 8) + pack_trailer({})
    return pack_header(geometry, itemsize, Settings(), {}, len(chunk), len(rest)) + chunk + rest
