"""The encodings that store a small code for each element: narrow and scaled.

A payload is a header, the codes, and then the *patches*: the elements that no code stands for, as
a bit mask and their exact values. ``docs/formats.md`` specifies the bytes.
"""

import math
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from duckdarray._base import BYTE, Array, DType, require
from duckdarray._codecs import plain
from duckdarray._codecs.base import Encoded
from duckdarray._codecs.chunks import Bytes
from duckdarray._codecs.plain import UNSIGNED
from duckdarray._memory import scratch
from duckdarray.errors import CorruptDataError

NARROW = "narrow"
SCALED = "scaled"

#: The element's dtype, the codes' type, three stream encodings, two stream sizes, offset and scale.
_HEADERS = {NARROW: struct.Struct("<3s4BxIIQ8x"), SCALED: struct.Struct("<3s4BxIIdd")}
_HEADER_SIZE = 32
# Positions in these two lists are stored, so they only ever grow.
_CODE_TYPES = (
    *("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float16"),
    *("bfloat16", "float8_e3m4", "float8_e4m3fn", "float8_e5m2"),
)
_STREAMS = (None, plain.CONSTANT, plain.RAW, plain.BLOSC2, plain.DELTA, plain.STEPS)

_NUMPY_CODES = tuple(np.dtype(name).newbyteorder("<") for name in _CODE_TYPES[:8])
_CODE_NUMBERS = {dtype: number for number, dtype in enumerate(_NUMPY_CODES)}
_FLOAT16 = _CODE_TYPES.index("float16")
_ELEMENTS = {
    (order + kind).encode(): np.dtype(order + kind)
    for kind in ("f2", "f4", "f8", "i2", "i4", "i8", "u2", "u4", "u8")
    for order in "<>"
}
_FLOAT64 = np.dtype(np.float64)


class Patches(NamedTuple):
    """A bit for each element, and the bits of the marked ones: just one, if all are the same."""

    mask: Array
    values: Array

    @staticmethod
    def of(values: Array, marked: Array) -> "Patches":
        exact = values.view(UNSIGNED[values.itemsize])[marked]
        same = exact.tobytes() == exact[:1].tobytes() * exact.size
        return Patches(np.packbits(marked, bitorder="little"), exact[:1] if same else exact)


def code_type(name: str) -> DType:
    """Return one of the types that codes may have."""
    number = _CODE_TYPES.index(name)
    if number < len(_NUMPY_CODES):
        return _NUMPY_CODES[number]
    dtype: DType = np.dtype(
        getattr(require("ml_dtypes", f"the {name.partition('_')[0]!r} codec"), name)
    )
    return dtype


def expand(codes: Array, out: Array, offset: float = 0, scale: float | None = None) -> Array:
    """Put the values that `codes` stand for in `out`. Encoders check their codes with this."""
    if scale is not None:
        exact = out if out.dtype == _FLOAT64 else scratch.empty(codes.shape, _FLOAT64)
        exact[:] = codes
        exact *= scale
        exact += offset
        if exact is not out:
            out[:] = exact
        return out
    out[:] = codes
    if offset:
        out += offset
    return out


def pack(
    values: Array,
    codes: Array,
    patches: Patches | None,
    store: Callable[[Array, str | None], Encoded],
    offset: float = 0,
    scale: float | None = None,
) -> Encoded:
    """Encode `values` as `codes` and `patches`.

    `store` gives a stream one of the plain encodings, with the filter named or else its own choice.
    """
    number = _CODE_NUMBERS.get(codes.dtype)
    if number is None:
        number = _CODE_TYPES.index(codes.dtype.name)
    streams = [store(codes.view(UNSIGNED[codes.itemsize]), None)]
    if patches is not None:
        streams += store(patches.mask, "none"), store(patches.values, None)
    kinds = [_STREAMS.index(encoding) for encoding, _ in streams] + [0, 0]
    sizes = [len(payload) for _, payload in streams] + [0]
    encoding, shift = (
        (NARROW, [int(offset) % 2**64]) if scale is None else (SCALED, [offset, scale])
    )
    header = _HEADERS[encoding].pack(
        values.dtype.str.encode(), number, *kinds[:3], *sizes[:2], *shift
    )
    return encoding, b"".join([header, *(payload for _, payload in streams)])


class _Header(NamedTuple):
    element: bytes
    code_type: int
    codes: int
    mask: int
    patches: int
    codes_size: int
    mask_size: int
    offset: float
    scale: float | None = None


def _header(encoding: str, payload: Bytes) -> _Header:
    if len(payload) < _HEADER_SIZE:
        raise CorruptDataError(f"a {encoding} tile is shorter than its header")
    header = _Header(*_HEADERS[encoding].unpack_from(payload))
    rest = len(payload) - _HEADER_SIZE - header.codes_size
    if (
        header.element not in _ELEMENTS
        or header.code_type >= len(_CODE_TYPES)
        or (rest <= header.mask_size if header.mask else rest or header.patches or header.mask_size)
    ):
        raise CorruptDataError(f"a {encoding} tile has an impossible header")
    return header


def _stream_encoding(kind: int) -> str:
    encoding = _STREAMS[kind] if kind < len(_STREAMS) else None
    if encoding is None:
        raise CorruptDataError(f"a tile holds a stream of the unknown kind {kind}")
    return encoding


def _stream(
    kind: int, payload: Bytes, count: int, dtype: DType, part: range | None = None
) -> Array:
    """Return a stream of `count` elements, or the `part` of it that is some whole blocks."""
    encoding, part, size = _stream_encoding(kind), part or range(count), dtype.itemsize
    if encoding == plain.RAW:
        return plain.read_raw(payload, count * size).view(dtype)[part.start : part.stop]
    out = scratch.empty((len(part) * size,), BYTE)
    if encoding == plain.CONSTANT and len(payload) != size:
        raise CorruptDataError("a tile holds a constant stream of the wrong size")
    plain.DECODERS[encoding].fill(payload, count * size, part.start * size, out)
    return out.view(dtype)


def _code_stream(header: _Header, payload: Bytes) -> tuple[Bytes, DType]:
    stream = memoryview(payload)[_HEADER_SIZE : _HEADER_SIZE + header.codes_size]
    return stream, code_type(_CODE_TYPES[header.code_type])


def _codes(header: _Header, payload: Bytes, count: int, part: range | None = None) -> Array:
    stream, dtype = _code_stream(header, payload)
    return _stream(header.codes, stream, count, dtype, part)


def block_bytes(encoding: str, payload: Bytes) -> int:
    header = _header(encoding, payload)
    stream, dtype = _code_stream(header, payload)
    measure = plain.DECODERS[_stream_encoding(header.codes)].block_bytes
    codes = math.lcm(measure(stream), dtype.itemsize) // dtype.itemsize if measure else 1 << 40
    return codes * _ELEMENTS[header.element].itemsize


def decode(encoding: str, payload: Bytes, nbytes: int, start: int, out: Array) -> None:
    """Fill `out`, which is contiguous uint8, with whole blocks from `start` on."""
    header = _header(encoding, payload)
    dtype = _ELEMENTS[header.element]
    if nbytes % dtype.itemsize:
        raise CorruptDataError(f"a {encoding} tile of {dtype} cannot fill {nbytes} bytes")
    values, count, first = out.view(dtype), nbytes // dtype.itemsize, start // dtype.itemsize
    codes = _codes(header, payload, count, range(first, first + values.size))
    offset = header.offset
    if offset and encoding == NARROW:
        wrapped = np.uint64(offset).astype(np.int64)
        offset = wrapped.item() if dtype.kind == "f" else wrapped.astype(dtype).item()
    with np.errstate(all="ignore"):
        expand(codes, values, offset, header.scale)
    if header.mask:
        rest = memoryview(payload)[_HEADER_SIZE + header.codes_size :]
        bits = _stream(header.mask, rest[: header.mask_size], (count + 7) // 8, BYTE)
        mask = np.unpackbits(bits, count=count, bitorder="little").view(bool)
        own = mask[first : first + values.size]
        target, patches = out.view(UNSIGNED[dtype.itemsize]), rest[header.mask_size :]
        if header.patches == _STREAMS.index(plain.CONSTANT):
            np.copyto(target, _stream(header.patches, patches, 1, target.dtype), where=own)
        else:
            exact = _stream(header.patches, patches, int(np.count_nonzero(mask)), target.dtype)
            target[own] = exact[np.count_nonzero(mask[:first]) :][: np.count_nonzero(own)]


def decode_codes(payload: Bytes, dtype: DType, count: int) -> Array | None:
    """Return a narrow tile's codes, if they are its values as `dtype` and quick to compute with."""
    header = _header(NARROW, payload)
    if header.mask or header.offset or header.code_type >= _FLOAT16:
        return None
    return _codes(header, payload, count) if _ELEMENTS[header.element] == dtype else None
