"""The stream of ``Nd4j.write``: a record of shapeInfo, then a record of elements.

A reader takes exactly one array's bytes, a tile at a time, and allocates only for bytes that have
arrived. So it works on pipes and archive members, and a false length costs nothing.
"""

import gzip
import io
import struct
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from duckdarray._base import Array, DType, check_dense_size, get_options, one_of
from duckdarray._engine import Appender, copy, tile_length, tiles_for
from duckdarray._io import raw
from duckdarray._io.nd4j import codecs, types
from duckdarray._io.nd4j.types import Kind, Malformed, ShapeInfo
from duckdarray._memory import events
from duckdarray._storage import View
from duckdarray.errors import CorruptDataError

LATEST = "MIXED_DATA_TYPES"
#: Each era's name, and how it stores a count.
MODES = {"DIRECT": ">i", "HEAP": ">i", "JAVACPP": ">i", "LONG_SHAPE": ">q", LATEST: ">q"}
COMPRESSIONS = ("GZIP", "NOOP", *codecs.CODES)

_KINDS = {kind.stream: kind for kind in types.KINDS}
_FLOATS = {8: _KINDS["DOUBLE"], 4: _KINDS["FLOAT"], 2: _KINDS["HALF"]}
_LONGEST_NAME = 32
_PIECE_BYTES = 1 << 20


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def _text(name: str) -> bytes:
    return struct.pack(">H", len(name)) + name.encode()


def recognises(start: bytes) -> bool:
    return start.startswith(tuple(map(_text, MODES)))


class _Head(NamedTuple):
    mode: str
    length: int
    type: str

    def pack(self) -> bytes:
        if MODES[self.mode] == ">i" and self.length >= 1 << 31:
            raise ValueError(f"a {self.mode} record cannot have a length of {self.length:,}")
        return _text(self.mode) + struct.pack(MODES[self.mode], self.length) + _text(self.type)


class _Input:
    """A stream whose reads are exact. `room` is how much it has left, where that is known."""

    def __init__(self, file: Readable, room: int | None = None) -> None:
        self._file, self.room = file, room

    def read(self, size: int, /) -> bytes:
        data = self._file.read(size if self.room is None else min(size, self.room))
        if not isinstance(data, bytes | bytearray):
            raise TypeError(f"the file gave a {type(data).__name__}, where bytes were expected")
        if self.room is not None:
            self.room -= len(data)
        return data

    def require(self, size: int) -> None:
        if self.room is not None and size > self.room:
            raise Malformed(f"a record needs {size:,} more bytes, and only {self.room:,} are left")

    def exactly(self, size: int, start: bytes = b"") -> bytes:
        pieces, missing = [start], size - len(start)
        while missing:
            pieces.append(self.read(min(missing, _PIECE_BYTES)))
            if not pieces[-1]:
                raise Malformed("it ends too soon")
            missing -= len(pieces[-1])
        return b"".join(pieces)

    def numbers(self, code: str) -> tuple[Any, ...]:
        return struct.unpack(code, self.exactly(struct.calcsize(code)))

    def text(self, start: bytes = b"") -> str:
        size = int.from_bytes(start := self.exactly(2, start))
        if start == b"PK":
            raise Malformed("it is a zip archive; open a model's coefficients.bin with zipfile")
        if size > _LONGEST_NAME:
            raise Malformed("a record does not start as ND4J's do")
        return self.exactly(size).decode("ascii", "replace")

    def head(self, start: bytes = b"") -> _Head:
        mode = self.text(start)
        if mode not in MODES:
            raise Malformed(f"a record starts with {mode!r}, which is none of ND4J's modes")
        (count,) = self.numbers(MODES[mode])
        if count < 0:
            raise Malformed("a record has a negative length")
        return _Head(mode, count, self.text())

    def pieces(self, count: int, width: int, step: int) -> Iterator[bytes]:
        """Yield `count` elements of `width` bytes, `step` at a time."""
        self.require(count * width)
        for start in range(0, count, step):
            yield self.exactly(min(step, count - start) * width)


class _Elements(NamedTuple):
    dtype: DType
    length: int
    #: Yields them, so many at a time.
    blocks: Callable[[int], Iterator[Array]]
    compression: str | None = None


def _plain(source: _Input, head: _Head) -> _Elements:
    if head.type.startswith("UTF"):
        raise ValueError(f"the array holds strings ({head.type}), which duckdarray does not read")
    if head.type not in _KINDS:
        raise Malformed(f"{head.type!r} is none of ND4J's dtypes")
    return _coded(source, head.length, _KINDS[head.type].dtype, ">")


def _coded(source: _Input, count: int, dtype: DType, byteorder: str) -> _Elements:
    def blocks(step: int) -> Iterator[Array]:
        for data in source.pieces(count, dtype.itemsize, step):
            yield types.from_bytes(data, dtype, byteorder)

    source.require(count * dtype.itemsize)
    return _Elements(dtype, count, blocks)


def _gzipped(payload: _Input, count: int) -> _Elements:
    source = _Input(gzip.GzipFile(fileobj=payload, mode="rb"))  # type: ignore[call-overload]
    inner = _plain(source, source.head())
    if inner.length != count:
        raise Malformed("its GZIP record disagrees about the number of elements")

    def blocks(step: int) -> Iterator[Array]:
        yield from inner.blocks(step)
        if source.read(1):  # which also makes gzip test its checksum
            raise Malformed("its GZIP record is too long")

    return inner._replace(blocks=blocks)


def _thresholded(payload: _Input, count: int, dtype: DType) -> _Elements:
    hits, length, threshold, _ = payload.numbers("<iifi")
    if length != count or hits < 0 or 4 * hits > (payload.room or 0):
        raise Malformed("its THRESHOLD record has an invalid header")
    codes = np.frombuffer(payload.exactly(4 * hits), "<i4").astype(np.int64)
    codes = codes[codes != 0]
    codes = codes[np.argsort(np.abs(codes))]
    places = np.abs(codes) - 1
    if places.size and places[-1] >= count:
        raise Malformed("its THRESHOLD record points outside the array")

    def blocks(step: int) -> Iterator[Array]:
        for start in range(0, count, step):
            block = np.zeros(min(step, count - start), dtype)
            chosen = slice(*np.searchsorted(places, [start, start + step]))
            with np.errstate(all="ignore"):
                amounts = (np.sign(codes[chosen]) * threshold).astype(dtype)
                np.add.at(block, places[chosen] - start, amounts)
            yield block
        for _ in payload.pieces(payload.room or 0, 1, _PIECE_BYTES):
            pass  # room that was kept for more hits

    return _Elements(dtype, count, blocks)


def _compressed(source: _Input, head: _Head, info: ShapeInfo) -> _Elements:
    name = source.text()
    stored, original, count = source.numbers(">qqq")
    ordinal = source.numbers(">i")[0] if head.mode == LATEST else None
    if stored != head.length or count != info.size:
        raise Malformed("the lengths in its compressed record disagree")
    source.require(stored)
    payload = _Input(source, stored)
    if name == "GZIP":
        return _gzipped(payload, count)._replace(compression=name)
    if ordinal is None:
        kind = _FLOATS.get(original // count if count else 4)
    else:
        kind = types.NUMBERED[ordinal] if 0 <= ordinal < len(types.NUMBERED) else info.kind
    if kind is None:
        raise Malformed("its compressed record has no valid dtype")
    dtype = kind.dtype
    if name == "THRESHOLD":
        return _thresholded(payload, count, dtype)._replace(compression=name)
    if name not in COMPRESSIONS:
        raise Malformed(f"{name!r} is none of ND4J's codecs")
    width = codecs.CODES.get(name, dtype).itemsize
    if stored != count * width:
        raise Malformed(f"its {name} record has {stored:,} bytes for {count:,} elements")
    if name == "NOOP":
        return _coded(payload, count, dtype, "<")._replace(compression=name)

    def blocks(step: int) -> Iterator[Array]:
        return (codecs.decode(name, p, dtype) for p in payload.pieces(count, width, step))

    return _Elements(dtype, count, blocks, name)


class Reader:
    """One array of a stream. Making it takes the headers, and `view` or `skip` the rest."""

    def __init__(self, file: Readable) -> None:
        source = _Input(file, _room_in(file))
        head = source.head()
        if head.type not in ("INT", "LONG") or head.length > 2 * types.MAX_RANK + 4:
            raise Malformed("its first record is not a shapeInfo")
        self.mode = head.mode
        words = source.numbers(f">{head.length}{'i' if head.type == 'INT' else 'q'}")
        info = ShapeInfo.parse(words)
        start = source.read(2)
        if not start and not info.size and info.kind is not None:  # an empty array has no buffer
            self._elements = _coded(source, 0, info.kind.dtype, ">")
        elif (head := source.head(start)).type == "COMPRESSED":
            self._elements = _compressed(source, head, info)
        else:
            self._elements = _plain(source, head)
        self.compression = self._elements.compression
        self.layout = info.layout(self._elements.dtype, self._elements.length)

    def skip(self) -> None:
        """Read the elements, and keep none."""
        for _ in self._elements.blocks(_PIECE_BYTES):
            pass

    def view(self, storage: str) -> View:
        dtype, count, blocks, _ = self._elements
        layout, order = self.layout, self.layout.order()
        if storage == "dense" and self.compression is not None:
            check_dense_size(count * dtype.itemsize, "reading this ND4J array")
        like = None if storage == "dense" else ()
        step = tiles_for(layout.transpose(order).shape, dtype, like).elements
        appender = Appender(dtype, like)
        for block in blocks(step if count == layout.size else max(step, tile_length(dtype, like))):
            appender.append(block)
        view = View(appender.finish().buffer, layout)
        if view.storage == storage and count == layout.size and layout.is_packed(order):
            return view
        return copy(view, order, storage)


@contextmanager
def naming(file: Any) -> Iterator[None]:
    """Turn what reading raises for damaged data into an error that names the file."""
    try:
        yield
    except (Malformed, EOFError, gzip.BadGzipFile, zlib.error) as error:
        name = getattr(file, "name", None)
        label = repr(name) if isinstance(name, str) else "the stream"
        raise CorruptDataError(f"{label} is not a valid ND4J array: {error}") from None


def _room_in(file: Any) -> int | None:
    """Return the bytes left in a file, where finding out is cheap."""
    if isinstance(file, io.BytesIO | io.BufferedReader | io.FileIO) and file.seekable():
        here = file.tell()
        end = file.seek(0, io.SEEK_END)
        file.seek(here)
        return end - here
    return None


class Writer:
    """Making a writer checks every argument, so that a refusal writes nothing."""

    def __init__(self, view: View, mode: str, compression: str | None, order: str) -> None:
        self._mode = mode = one_of(mode, "mode", tuple(MODES))
        self._kind: Kind = types.kind_of(view.dtype)
        if mode != LATEST and self._kind not in types.EARLY:
            raise TypeError(f"ND4J had no {self._kind.numpy} before the mode {LATEST}")
        if compression is not None:
            named = compression.upper() if isinstance(compression, str) else compression
            compression = one_of(named, "compression", COMPRESSIONS)
            if compression != "GZIP" and self._kind not in _FLOATS.values():
                raise TypeError(
                    f"ND4J's {compression} takes float16, float32 and float64, not {view.dtype}"
                )
            if mode == LATEST and self._kind not in types.NUMBERED:
                raise TypeError(f"a compressed ND4J record cannot state the dtype {view.dtype}")
            if mode == LATEST and compression in codecs.CODES:
                warnings.warn(
                    f"current ND4J cannot read {compression}, as it has only GZIP and NOOP: use "
                    "one of those, after astype if you want fewer bits",
                    stacklevel=events.calling_frame()[1],
                )
        self._compression = compression
        fortran = types.is_fortran(view.layout, order)
        words = types.shape_info(view.shape, fortran, self._kind if mode == LATEST else None)
        self._head = _Head(mode, view.size, self._kind.stream).pack()
        code = MODES[mode][1]
        if code == "i" and max(words) >= 1 << 31:
            raise ValueError(f"the shape {view.shape} is too large for the mode {mode}")
        head = _Head(mode, len(words), "INT" if code == "i" else "LONG")
        self._info = head.pack() + struct.pack(f">{len(words)}{code}", *words)
        self._view = view.transpose(range(view.ndim)[::-1]) if fortran else view

    def _write_plain(self, file: raw.Writable) -> None:
        raw.write_all(file, self._head)
        raw.write_elements(file, self._view, partial(types.to_bytes, byteorder=">"))

    def _compressed_head(self, name: str, stored: int) -> bytes:
        view, latest = self._view, self._mode == LATEST
        head = _Head(LATEST if latest else "JAVACPP", stored, "COMPRESSED").pack()
        head += _text(name) + struct.pack(">qqq", stored, view.nbytes, view.size)
        return head + struct.pack(">i", types.NUMBERED.index(self._kind)) if latest else head

    def write(self, file: raw.Writable) -> None:
        name, view = self._compression, self._view
        if name is None:
            raw.write_all(file, self._info)
            self._write_plain(file)
        elif name == "GZIP":  # the record starts with its length
            with tempfile.SpooledTemporaryFile(get_options().band_bytes) as spool:
                with gzip.GzipFile("", "wb", 6, spool, mtime=0) as packer:
                    self._write_plain(packer)
                raw.write_all(file, self._info + self._compressed_head(name, spool.tell()))
                spool.seek(0)
                for piece in iter(partial(spool.read, _PIECE_BYTES), b""):
                    raw.write_all(file, piece)
        else:
            stored = view.size * codecs.CODES.get(name, view.dtype).itemsize
            raw.write_all(file, self._info + self._compressed_head(name, stored))
            if name == "NOOP":
                raw.write_elements(file, view, partial(types.to_bytes, byteorder="<"))
            else:
                raw.write_elements(file, view, partial(codecs.encode, name))
