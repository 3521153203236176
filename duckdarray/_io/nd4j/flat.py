"""ND4J's FlatArray: a FlatBuffers table of shapeInfo, bytes, dtype and byte order."""

import io
import struct

import numpy as np

from duckdarray._base import Array, require
from duckdarray._io import raw
from duckdarray._io.nd4j import codecs, types
from duckdarray._io.nd4j.types import Malformed, ShapeInfo
from duckdarray._storage import View
from duckdarray.errors import CorruptDataError

_SHAPE, _BUFFER, _DTYPE, _BYTE_ORDER = range(4)
_KINDS = {kind.flat: kind for kind in types.KINDS}
_FLOAT8 = 2
_REFUSED = {
    0: "INHERIT",
    4: "HALF2",
    15: "QINT8",
    16: "QINT16",
    50: "UTF8",
    51: "UTF16",
    52: "UTF32",
}
MAX_BYTES = (1 << 31) - 1024  # a FlatBuffer has 31-bit offsets


def pack(view: View, order: str) -> bytes:
    kind = types.kind_of(view.dtype)
    fortran = types.is_fortran(view.layout, order)
    words = types.shape_info(view.shape, fortran, kind)
    if view.nbytes > MAX_BYTES:
        raise ValueError(
            f"a FlatArray holds at most {MAX_BYTES:,} bytes, and this has {view.nbytes:,}; "
            "use dk.nd4j.write"
        )
    builder = require("flatbuffers", "a FlatArray").Builder(view.nbytes + 1000)
    elements = io.BytesIO()
    stored = view.transpose(range(view.ndim)[::-1]) if fortran else view
    raw.write_elements(elements, stored, lambda flat: types.to_bytes(flat, "<"))
    builder.Prep(8, view.nbytes)  # so that a reader can use the elements in place
    buffer = builder.CreateByteVector(elements.getvalue()) if view.size else 0
    shape = builder.CreateNumpyVector(np.array(words, "<i8"))
    builder.StartObject(4)
    builder.PrependUOffsetTRelativeSlot(_SHAPE, shape, 0)
    builder.PrependUOffsetTRelativeSlot(_BUFFER, buffer, 0)
    builder.PrependInt8Slot(_DTYPE, kind.flat, 0)
    builder.Finish(builder.EndObject())
    return bytes(builder.Output())


class _Fields:
    """The table's fields. Each vector is given as its length, and all the data from its start."""

    def __init__(self, data: memoryview, position: int | None) -> None:
        flatbuffers = require("flatbuffers", "a FlatArray")
        try:
            if position is None:
                (position,) = struct.unpack_from("<I", data)
            table = flatbuffers.table.Table(data, position)
            places = [table.Offset(4 + 2 * field) for field in range(4)]
            self.shape, self.buffer = (
                (table.VectorLen(place), data[table.Vector(place) :]) if place else (0, data[:0])
                for place in places[:2]
            )
            self.dtype, self.byte_order = (
                data[position + place] if place else 0 for place in places[2:]
            )
        except (IndexError, TypeError, struct.error):  # TypeError is for offsets out of range
            raise Malformed("an offset points outside the data") from None


def _shape_info(count: int, data: memoryview) -> ShapeInfo:
    """The words have 64 bits, or 32 in early files, and nothing but their values says which."""
    if count <= 2 * types.MAX_RANK + 4:
        for code in "qi":
            try:
                return ShapeInfo.parse(struct.unpack_from(f"<{count}{code}", data))
            except (Malformed, struct.error):
                continue
    raise Malformed("its shapeInfo is not valid")


def unpack(data: memoryview, position: int | None, name: str = "the data") -> Array:
    """Return the array at `position`, or at the root, in new memory."""
    try:
        return _array(_Fields(data, position))
    except Malformed as error:
        raise CorruptDataError(f"{name} is not a valid FlatArray: {error}") from None


def _array(fields: _Fields) -> Array:
    info, (nbytes, rest) = _shape_info(*fields.shape), fields.buffer
    if fields.dtype in _REFUSED:
        raise ValueError(f"duckdarray does not read a FlatArray of {_REFUSED[fields.dtype]}")
    if fields.dtype not in (*_KINDS, _FLOAT8) or fields.byte_order > 1:
        raise Malformed("its dtype or its byte order is none of ND4J's")
    if nbytes > len(rest):
        raise Malformed(f"its buffer needs {nbytes:,} bytes, and only {len(rest):,} are left")
    stored = np.frombuffer(rest[:nbytes], np.uint8)
    if fields.dtype == _FLOAT8:
        flat = codecs.decode("FLOAT8", stored.tobytes(), np.dtype(np.float32))
    else:
        dtype = _KINDS[fields.dtype].dtype
        if info.kind is None and dtype.itemsize != 4 and nbytes == 4 * info.size != 0:
            dtype = np.dtype(np.float32)  # early versions wrote these as floats, under any tag
        if nbytes % dtype.itemsize:
            raise Malformed(f"its {nbytes:,} bytes are not a whole number of {dtype}")
        flat = types.from_bytes(stored, dtype, "<>"[fields.byte_order])
    layout = info.layout(flat.dtype, flat.size)
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    values = layout.over(flat.view(np.uint8))
    return (
        values
        if layout.size == flat.size and layout.is_packed(layout.order())
        else values.copy("K")
    )
