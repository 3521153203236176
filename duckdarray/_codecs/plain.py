"""The encodings that keep elements at their full width: blosc2's, and a few simple ones."""

import functools
import math
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from duckdarray import _native
from duckdarray._base import BYTE, Array, DType
from duckdarray._codecs import chunks
from duckdarray._codecs.chunks import Bytes
from duckdarray._memory import scratch
from duckdarray.errors import CorruptDataError

#: The encoding of a tile that repeats one element. Its payload is that element's bytes.
CONSTANT = "constant"
RAW = "raw"
BLOSC2 = "blosc2"
#: A file's chunk that goes on past the tile's end. It lives in memory only, and in no pickle.
PADDED = "padded"
#: Differences through the whole tile. It is read, and no longer written.
DELTA = "delta"
#: Differences that start again in each block.
STEPS = "steps"
#: The size of an element, and the elements in a block.
STEPS_HEADER = struct.Struct("<BI")

#: Views through these compare and copy bits, whatever they mean.
UNSIGNED = {size: np.dtype(f"<u{size}") for size in (1, 2, 4, 8)}
SIGNED = {size: np.dtype(f"<i{size}") for size in UNSIGNED}

#: NumPy keeps the GIL for loops of up to 500 elements, and handing it over costs more than they do.
_SAMPLE = 150


@functools.lru_cache(256)
def _prime_from(number: int) -> int:
    while any(number % factor == 0 for factor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


def sample(values: Array) -> Array:
    """Return a view of a few elements from all over. A prime step seldom falls in with rows."""
    return values[:: _prime_from(len(values) // _SAMPLE or 1)]


def is_constant(values: Array) -> bool:
    """Tell whether every element has the same bits."""
    size = values.itemsize
    bits = values.view(UNSIGNED.get(size) or f"V{size}")
    few = sample(bits).tobytes()
    if few != few[:size] * (len(few) // size):
        return False
    if len(few) == values.nbytes:
        return True
    if _native.core is not None and values.flags.c_contiguous:
        return bool(_native.core.is_constant(values))
    words = values.view(UNSIGNED[min(size & -size, 8)])
    lag = size // words.itemsize
    return not any_true(differences(words[lag:], words[:-lag]))


def any_true(mask: Array) -> bool:
    """Like ``mask.any()``, but over in microseconds without handing the GIL to another thread."""
    return b"\1" in mask.tobytes()


def differences(left: Array, right: Array) -> Array:
    """Return a mask, in scratch, of the elements whose bits differ."""
    bits = UNSIGNED[left.itemsize]
    mask = scratch.empty(left.shape, np.dtype(bool))
    np.not_equal(left.view(bits), right.view(bits), out=mask)
    return mask


def cast(values: Array, dtype: DType) -> Array:
    """Like ``values.astype(dtype)``, in scratch."""
    result = scratch.empty(values.shape, dtype)
    np.copyto(result, values, "unsafe")
    return result


def steps(values: Array, block: int) -> Array:
    """Return each element's bits less those before it in its block, with the sign lowest."""
    bits = values.view(SIGNED[values.itemsize])
    result = scratch.empty(bits.shape, bits.dtype)
    np.subtract(bits[1:], bits[:-1], out=result[1:])
    result[::block] = bits[::block]
    signs = np.right_shift(result, 8 * bits.itemsize - 1, out=scratch.empty(bits.shape, bits.dtype))
    result += result
    result ^= signs
    return result


class Decoder(NamedTuple):
    #: ``fill(payload, nbytes, start, out)`` gives whole blocks of a tile of `nbytes`, from `start`.
    fill: Callable[[Bytes, int, int, Array], None]
    #: The decoded size of a block. Without it, the tile is one block.
    block_bytes: Callable[[Bytes], int] | None = None


def _decode_constant(payload: Bytes, nbytes: int, start: int, out: Array) -> None:
    size = len(payload)
    if not size or nbytes % size:
        raise CorruptDataError(f"a constant of {size} bytes cannot fill a tile of {nbytes}")
    kind = UNSIGNED.get(size) or np.dtype(f"V{size}")
    out.view(kind)[:] = np.frombuffer(payload, kind)


def read_raw(payload: Bytes, nbytes: int) -> Array:
    """Return a raw payload as read-only uint8, without copying it."""
    if len(payload) != nbytes:
        raise CorruptDataError(f"a raw tile has {len(payload)} bytes, where {nbytes} were expected")
    return np.frombuffer(payload, BYTE)


def _decode_raw(payload: Bytes, nbytes: int, start: int, out: Array) -> None:
    out[:] = read_raw(payload, nbytes)[start : start + out.size]


def _decode_blosc2(payload: Bytes, nbytes: int, start: int, out: Array) -> None:
    if out.size == nbytes:
        chunks.decompress(payload, out)
    else:
        chunks.checked_header(payload, nbytes)
        chunks.decompress_part(payload, start, out)


def _decode_padded(payload: Bytes, nbytes: int, start: int, out: Array) -> None:
    chunks.decompress_part(payload, start, out)


def _add_up(out: Array, size: int, block: int) -> None:
    bits = out.view(UNSIGNED[size])
    signs = np.bitwise_and(bits, 1, out=scratch.empty(bits.shape, bits.dtype))
    bits >>= 1
    bits ^= np.negative(signs, out=signs)
    done = bits.size - bits.size % block if _native.core and bits.flags.aligned else 0
    if done:
        _native.core.running_sums(bits[:done].reshape(-1, block, 1), bits[:done], None)
    for start in range(done, bits.size, block):
        part = bits[start : start + block]
        np.add.accumulate(part, dtype=bits.dtype, out=part)


def _decode_delta(payload: Bytes, nbytes: int, start: int, out: Array) -> None:
    if not payload or payload[0] not in UNSIGNED or nbytes % payload[0]:
        raise CorruptDataError("a delta tile states an impossible element size")
    chunks.decompress(memoryview(payload)[1:], out)
    _add_up(out, payload[0], nbytes)


def _steps_block_bytes(payload: Bytes) -> int:
    size, block = STEPS_HEADER.unpack_from(payload) if len(payload) > STEPS_HEADER.size else (0, 0)
    if size not in UNSIGNED or not block:
        raise CorruptDataError("a tile of steps has an impossible header")
    return int(size * block)


def _decode_steps(payload: Bytes, nbytes: int, start: int, out: Array) -> None:
    block_bytes = _steps_block_bytes(payload)
    if nbytes % payload[0]:
        raise CorruptDataError("a tile of steps states an impossible element size")
    _decode_blosc2(memoryview(payload)[STEPS_HEADER.size :], nbytes, start, out)
    _add_up(out, payload[0], block_bytes // payload[0])


DECODERS = {
    CONSTANT: Decoder(_decode_constant, lambda payload: len(payload) or 1),
    RAW: Decoder(_decode_raw, lambda _: 1),
    BLOSC2: Decoder(_decode_blosc2, chunks.block_bytes),
    PADDED: Decoder(_decode_padded, chunks.block_bytes),
    DELTA: Decoder(_decode_delta),
    STEPS: Decoder(_decode_steps, _steps_block_bytes),
}
