"""What duckdarray adds to a ``.b2nd``: two markers, and a record under a checksum."""

from typing import Any, NamedTuple

import msgpack
import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray._base import Array, DType, Shape
from duckdarray._codecs import HEADER_BYTES, BadChunk, Header, NeedsPlugin
from duckdarray._io import attributes, dtypes, limits
from duckdarray._io.b2nd import chunks, frame
from duckdarray.errors import FormatVersionError

VERSION = 2
#: The name of both markers: one is in the header, and the other in the trailer.
NAME = "duckdarray"
#: Follows any failed checksum, since blosc2 carries the markers into files that it changes.
ADVICE = "if another program rewrote it on purpose, verify=False reads it as a plain .b2nd"
_MAX_BYTES = 9 * limits.MAX_CHUNKS + attributes.MAX_BYTES


class Sparse(NamedTuple):
    """The array that a file of entries stands for."""

    shape: Shape
    fill: bytes


class Record(NamedTuple):
    version: int
    dtype: DType
    descriptor: dict[str, Any]
    #: The CRC-32 of each chunk, as stored.
    checksums: Array
    sparse: Sparse | None
    #: The stored size of each chunk. Without these, each ends where the next starts.
    sizes: Array | None
    attrs: dict[str, Any]


def marker() -> dict[str, bytes]:
    return {NAME: msgpack.packb({"version": VERSION})}


def _frame_checksum(header: bytes, index: bytes) -> bytes:
    return crc32(index, crc32(frame.lasting_part(header))).to_bytes(4, "little")


def _header_checksum(header: bytes) -> bytes:
    return crc32(frame.placeless_part(header)).to_bytes(4, "little")


def _frame_matches(fields: dict[str, Any], source: frame.Frame, index: bytes) -> bool:
    header = source.header
    if fields.get("frame") == _frame_checksum(header, index):
        return True
    try:  # when blosc2 copies a file, it encodes the index afresh and closes the gaps
        offsets = chunks.read_index(index, len(fields["chunks"]) // 4)
        if fields.get("header") == _header_checksum(header):
            sizes = np.frombuffer(fields["sizes"], "<u4").astype("<u8")
            packed = np.where(sizes, sizes.cumsum() - sizes, np.uint64(frame.LEFT_OUT))
            if (offsets == packed).all() and source.chunk_bytes == sizes.sum():
                return True
    except (BadChunk, NeedsPlugin, *dtypes.MALFORMED):
        return False
    return fields.get("frame") == _frame_checksum(header, chunks.index_of(offsets))


def is_users(name: str) -> bool:
    """Tell whether metadata is a user's. blosc2's describes chunks, which another file has anew."""
    own = NAME, "b2nd", "caterva", "fill_state", "fill_nonce"
    return name not in own and not name.lstrip("_").startswith("blosc2")


def notes_of(source: frame.Frame) -> frame.Notes:
    def kept(items: dict[str, bytes]) -> dict[str, bytes]:
        return {name: value for name, value in items.items() if is_users(name)}

    try:
        attrs = attributes.checked(_open_envelope(source).get("attrs", {}))
    except dtypes.MALFORMED:
        attrs = {}
    return frame.Notes(kept(source.layers), kept(source.values), attrs)


def pack(record: Record, header: bytes, index: bytes) -> dict[str, bytes]:
    """Return the trailer's values. Their length does not depend on the header."""
    assert record.sizes is not None
    fields = {
        "version": record.version,
        "dtype": dtypes.to_data(record.dtype),
        "descriptor": record.descriptor,
        "frame": _frame_checksum(header, index),
        "chunks": record.checksums.astype("<u4").tobytes(),
        "header": _header_checksum(header),
        "sizes": record.sizes.astype("<u4").tobytes(),
    }
    if record.attrs:
        fields["attrs"] = record.attrs
    if record.sparse is not None:
        fields["sparse"] = record.sparse._asdict()
    body = msgpack.packb(fields)
    return {NAME: chunks.copied(msgpack.packb([crc32(body).to_bytes(4, "little"), body]))}


def _open_envelope(source: frame.Frame) -> dict[str, Any]:
    stored = source.values[NAME]
    content = stored[HEADER_BYTES:]
    try:  # blosc2 compresses it in a copy
        if not (header := Header.of(stored)).is_copied and header.nbytes <= _MAX_BYTES:
            chunks.decompress(stored, memory := np.empty(header.nbytes, np.uint8))
            content = memory.tobytes()
    except BadChunk:
        raise ValueError from None
    checksum, body = msgpack.unpackb(content)
    if crc32(body).to_bytes(4, "little") != checksum:
        raise ValueError
    fields: dict[str, Any] = msgpack.unpackb(body)
    if type(fields["version"]) is not int or fields["version"] < 1:
        raise ValueError
    return fields


def _maybe_newer(source: frame.Frame) -> str:
    """Return a hint if the header's marker, which no checksum now vouches for, says so."""
    try:
        newer = msgpack.unpackb(source.layers[NAME])["version"] > VERSION
    except dtypes.MALFORMED:
        newer = False
    return "; or it has a newer format version, and you must upgrade duckdarray" if newer else ""


def unpack(source: frame.Frame, index: bytes) -> Record | None:
    """Return the verified record, or None for a file that has neither marker."""
    file = source.file
    if NAME not in source.layers and NAME not in source.values:
        return None
    try:
        fields = _open_envelope(source)
    except dtypes.MALFORMED:
        problem = "its record of checksums is missing or fails its own"
        raise file.corrupt(f"{problem}{_maybe_newer(source)} ({ADVICE})") from None
    if fields["version"] > VERSION:
        raise FormatVersionError(
            f"{file.name!r} has format version {fields['version']}, and this duckdarray reads up "
            f"to {VERSION}: upgrade duckdarray"
        )
    if not _frame_matches(fields, source, index):
        problem = "its header or its index fails the checksum"
        raise file.corrupt(f"{problem}{_maybe_newer(source)} ({ADVICE})")
    try:
        sparse = fields.get("sparse")
        return Record(
            fields["version"],
            dtypes.from_data(fields["dtype"]),
            dict(fields["descriptor"]),
            np.frombuffer(fields["chunks"], "<u4"),
            None if sparse is None else Sparse(tuple(sparse["shape"]), b"" + sparse["fill"]),
            np.frombuffer(fields["sizes"], "<u4") if "sizes" in fields else None,
            attributes.checked(fields.get("attrs", {})),
        )
    except dtypes.MALFORMED as error:
        raise file.corrupt(f"its record is not valid ({error!r})") from None
