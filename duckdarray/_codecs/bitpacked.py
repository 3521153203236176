"""The bit-packed encoding, in which any element is found in constant time.

The compiled core writes and reads it. `decode_with_numpy` serves where there is no core, and is
what the kernels are tested against. ``docs/formats.md`` specifies the bytes.
"""

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from duckdarray import _native
from duckdarray._base import BYTE, Array, DType
from duckdarray._codecs.chunks import Bytes
from duckdarray._memory import scratch
from duckdarray.errors import CorruptDataError

BITPACKED = "bitpacked"
#: The lanes in a block.
BLOCK = 512

_HEADER = struct.Struct("<BcBBIQQQii")
_BITS, _LINEAR, _FOLDED, _WHOLE, _DIVIDED, _AFFINE, _DICTIONARY = range(7)
_DENSE, _MASKED, _RUNS = range(3)
_SECTION, _EMPTY, _PADDING = 16, 0xFFFF, 8
_SHORT = [(np.dtype(kind), np.iinfo(kind)) for kind in ("u1", "i1", "u2", "i2", "i4")]


class _Header(NamedTuple):
    size: int
    kind: bytes
    big_endian: int
    mapping: int
    lanes: int
    fill: int
    origin: int
    step: int
    low: int
    high: int


@functools.lru_cache(256)
def lane_type(dtype: DType) -> DType | None:
    """Return the type of the numbers that make up `dtype`, if they can be bit-packed."""
    parts = {"b": ("u", 1), "c": ("f", dtype.itemsize // 2), "m": ("i", 8), "M": ("i", 8)}
    kind, size = parts.get(dtype.kind, (dtype.kind, dtype.itemsize))
    if kind not in "iuf" or size not in ((2, 4, 8) if kind == "f" else (1, 2, 4, 8)):
        return None
    return np.dtype(f"{kind}{size}").newbyteorder(dtype.byteorder)


def can_encode(dtype: DType) -> bool:
    return _native.core is not None and lane_type(dtype) is not None


def _scratch(nbytes: int) -> Array:
    """Return room for a tile that is worth packing."""
    return scratch.empty((nbytes - nbytes // 64 + _native.core.SLACK,), BYTE)


def encode(
    values: Array, scaling: tuple[float, float] | None = None, probe_above: int = 1 << 62
) -> tuple[bytes | None, bool]:
    """Return the payload, or None if it would save nothing; and whether the values repeat.

    `scaling` is an offset and a scale that the values may follow from. Repeats are looked for
    only if the payload is longer than `probe_above`.
    """
    lanes = values.view(lane_type(values.dtype) or values.dtype)
    payload, repeats = _native.core.encode(lanes, _scratch(values.nbytes), scaling, probe_above)
    return payload, repeats


def merged(checked: Any, edits: Any, nbytes: int) -> bytes | None:
    """Return a payload in which only the blocks that `edits` touch have been encoded again."""
    payload: bytes | None = checked.merged(edits, _scratch(nbytes))
    return payload


def check(encoding: str, payload: Bytes, nbytes: int) -> Any:
    """Return the core's handle to a raw, constant or bit-packed payload, which it has checked."""
    try:
        return _native.core.Payload(encoding, bytes(payload), nbytes)
    except ValueError as error:
        raise CorruptDataError(f"a {encoding} tile is damaged: {error}") from None


def decode(payload: Bytes, nbytes: int, start: int, out: Array) -> None:
    """Fill `out`, which is contiguous uint8, with whole blocks of a tile of `nbytes`."""
    if _native.core is None:
        decode_with_numpy(payload, nbytes, start, out)
    else:
        check(BITPACKED, payload, nbytes).decode(out, start)


def decode_whole(payload: bytes, dtype: DType, count: int, checked: Any = None) -> Array | None:
    """Return the values as short integers, if that is what they are when read as `dtype`."""
    if _native.core is None or dtype.kind not in "iuf":
        return None
    checked = checked or check(BITPACKED, payload, count * dtype.itemsize)
    header = _Header(*_HEADER.unpack_from(payload))
    own = f"{'<>'[header.big_endian]}{header.kind.decode()}{header.size}"
    if header.low > header.high or dtype.str != own:
        return None
    widest = min(dtype.itemsize // 2, 2 if dtype.kind == "f" else 4)
    for short, limits in _SHORT:
        if short.itemsize <= widest and limits.min <= header.low and header.high <= limits.max:
            out = scratch.empty((count,), short)
            checked.decode_whole(out)
            return out
    return None


def part(
    fetch: Callable[[int, int], bytes], size: int, nbytes: int, start: int, stop: int
) -> tuple[bytes, range]:
    """Return a shorter tile that has a range of one of `nbytes`, and the range that it holds.

    ``fetch(start, stop)`` gives a range of the payload, which has `size` bytes.
    """
    head = fetch(0, _HEADER.size + nbytes // 200 + 8)  # it takes in both tables
    header = _Header(*_HEADER.unpack_from(head))
    blocks, section_bytes = -(-header.lanes // BLOCK), _SECTION * BLOCK * header.size
    sections = struct.unpack_from(f"<{-(-blocks // _SECTION)}I", head, _HEADER.size)
    table = _HEADER.size + 4 * len(sections)
    bodies = table + 2 * blocks
    end = size - _PADDING - header.step * header.size * (header.mapping == _DICTIONARY)
    first, last = start // section_bytes, -(-stop // section_bytes)
    low, high = sections[first], sections[last] if last < len(sections) else end - bodies
    held = range(first * section_bytes, min(nbytes, last * section_bytes))
    pieces = [
        _HEADER.pack(*header._replace(lanes=len(held) // header.size)),
        struct.pack(f"<{last - first}I", *[offset - low for offset in sections[first:last]]),
        head[table + 2 * _SECTION * first : table + 2 * min(blocks, _SECTION * last)],
        fetch(bodies + low, bodies + high),
        fetch(end, size) if size - end > _PADDING else bytes(_PADDING),
    ]
    return b"".join(pieces), held


def block_bytes(payload: Bytes) -> int:
    return BLOCK * max(1, payload[0]) if payload else BLOCK


def decode_with_numpy(payload: Bytes, nbytes: int, start: int, out: Array) -> None:
    try:
        with np.errstate(all="ignore"):
            _Decoder(payload, nbytes).fill(start, out)
    except (ValueError, IndexError, TypeError, OverflowError, struct.error) as error:
        raise CorruptDataError(f"a bitpacked tile is damaged: {error}") from None


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


class _Decoder:
    def __init__(self, payload: Bytes, nbytes: int) -> None:
        self._header = header = _Header(*_HEADER.unpack_from(payload))
        _require(header.size * header.lanes == nbytes > 0, "it does not hold the bytes expected")
        self._payload, self._at = payload, _HEADER.size
        self._lane = np.dtype(f"<u{header.size}")
        blocks = -(-header.lanes // BLOCK)
        sections = self._take("<u4", -(-blocks // _SECTION)).repeat(_SECTION)[:blocks]
        offsets = self._take("<u2", blocks)
        self._empty = offsets == _EMPTY
        self._starts = self._at + sections.astype(np.int64) + offsets
        self._first = self._at
        entries = header.step if header.mapping == _DICTIONARY else 0
        self._end = self._at = len(payload) - _PADDING - entries * header.size
        _require(self._end >= self._first, "it is shorter than its tables")
        self._dictionary = self._take(self._lane, entries)

    def _take(self, dtype: Any, count: int) -> Array:
        values = np.frombuffer(self._payload, dtype, count, self._at)
        self._at += values.nbytes
        return values

    def _bits(self, count: int) -> Array:
        return np.unpackbits(self._take(BYTE, -(-count // 8)), count=count, bitorder="little")

    def fill(self, start: int, out: Array) -> None:
        header = self._header
        lanes = out.view(self._lane.newbyteorder(">" if header.big_endian else "<"))
        lanes[:] = header.fill % 256**header.size
        self._at = self._first
        for number, place in enumerate(range(0, lanes.size, BLOCK), start // header.size // BLOCK):
            if not self._empty[number]:
                _require(start or self._at == self._starts[number], "its blocks have gaps")
                self._at = int(self._starts[number])
                self._block(lanes[place : place + BLOCK])
        is_whole = lanes.size == header.lanes
        _require(self._at == self._end if is_whole else self._at <= self._end, "it ends wrongly")

    def _block(self, out: Array) -> None:
        width, flags, exceptions = self._take(BYTE, 3).tolist()
        form = flags & 3
        _require(width <= 64 and form <= _RUNS and flags >> 4 <= 8, "a block is impossible")
        base = int.from_bytes(self._take(BYTE, flags >> 4).tobytes(), "little", signed=True)
        marked = np.ones(out.size, bool)
        if form != _DENSE:
            groups, mixed = self._bits(64) * np.uint8(255), self._bits(64).view(bool)
            groups[mixed] = self._take(BYTE, int(mixed.sum()))
            marked = np.unpackbits(groups, count=out.size, bitorder="little").view(bool)
        places, others = self._take("<u2", exceptions), self._take(self._lane, exceptions)
        count = int(marked.sum())
        bits = np.zeros((count, 64), BYTE)
        bits[:, :width] = self._bits(count * width).reshape(count, width)
        keys = np.packbits(bits, bitorder="little").view("<u8") + np.uint64(base % 2**64)
        values = self._lanes(keys, _BITS if flags & 4 else self._header.mapping).astype(self._lane)
        values[places] = others
        if form == _RUNS:
            _require(marked[0], "a block starts in no run")
            out[:] = values[marked.cumsum() - 1]
        else:
            out[marked] = values

    def _lanes(self, keys: Array, mapping: int) -> Array:
        size, origin, step = self._header.size, self._header.origin, self._header.step
        key_bytes = max(4, size)
        keys = keys.astype(f"u{key_bytes}")
        if mapping == _BITS:
            return keys
        if mapping == _LINEAR:
            return keys.astype(np.uint64) * np.uint64(step) + np.uint64(origin)
        if mapping == _FOLDED:
            keys -= (1 << 8 * key_bytes - 1) + 1
            return keys >> 1 << step | keys << 8 * size - 1
        if mapping == _DICTIONARY:
            return self._dictionary[np.minimum(keys, step - 1)]
        _require(mapping <= _AFFINE and size >= 4, "its mapping is impossible")
        offset, scale = np.array([origin, step], np.uint64).view(np.float64)
        values = keys.view(f"i{size}").astype(f"f{size}")
        if mapping == _DIVIDED:
            values /= values.dtype.type(scale)
        elif mapping == _AFFINE:
            values[:] = values.astype(np.float64) * scale + offset
        return values.view(f"u{size}")
