"""The encodings that keep elements at their full width: constant, raw, blosc2, padded, delta."""

import functools
import math
from collections.abc import Callable

import numpy as np

from duckdarray._codecs import chunks
from duckdarray._codecs.chunks import Bytes
from duckdarray._memory import scratch
from duckdarray._typing import Array, DType
from duckdarray.errors import CorruptDataError

#: The encoding of a tile that repeats one element. Its payload is that element's bytes.
CONSTANT = "constant"
RAW = "raw"
BLOSC2 = "blosc2"
#: A file's chunk that goes on past the tile's end. It lives in memory only, and in no pickle.
PADDED = "padded"
DELTA = "delta"

BYTE = np.dtype(np.uint8)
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
    return values[:: _prime_from(values.size // _SAMPLE or 1)]


def is_constant(values: Array) -> bool:
    """Tell whether every element has the same bits."""
    size = values.itemsize
    bits = values.view(UNSIGNED.get(size) or f"V{size}")
    few = sample(bits).tobytes()
    if few != few[:size] * (len(few) // size):
        return False
    if len(few) == values.nbytes:
        return True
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


def steps(values: Array) -> Array:
    """Return each element's bits less those before, with the sign moved to the lowest bit."""
    bits = values.view(SIGNED[values.itemsize])
    result = scratch.empty(bits.shape, bits.dtype)
    result[0] = bits[0]
    np.subtract(bits[1:], bits[:-1], out=result[1:])
    signs = np.right_shift(result, 8 * bits.itemsize - 1, out=scratch.empty(bits.shape, bits.dtype))
    result += result
    result ^= signs
    return result


def _decode_constant(payload: Bytes, out: Array) -> None:
    size = len(payload)
    if not size or out.size % size:
        raise CorruptDataError(f"a constant of {size} bytes cannot fill a tile of {out.size}")
    kind = UNSIGNED.get(size) or np.dtype(f"V{size}")
    out.view(kind)[:] = np.frombuffer(payload, kind)


def read_raw(payload: Bytes, nbytes: int) -> Array:
    """Return a raw payload as read-only uint8, without copying it."""
    if len(payload) != nbytes:
        raise CorruptDataError(f"a raw tile has {len(payload)} bytes, where {nbytes} were expected")
    return np.frombuffer(payload, BYTE)


def _decode_raw(payload: Bytes, out: Array) -> None:
    out[:] = read_raw(payload, out.size)


def _decode_padded(payload: Bytes, out: Array) -> None:
    whole = scratch.empty((chunks.decoded_size(payload),), BYTE)
    chunks.decompress(payload, whole)
    out[:] = whole[: out.size]


def _decode_delta(payload: Bytes, out: Array) -> None:
    if not payload or payload[0] not in UNSIGNED or out.size % payload[0]:
        raise CorruptDataError("a delta tile states an impossible element size")
    chunks.decompress(memoryview(payload)[1:], out)
    bits = out.view(UNSIGNED[payload[0]])
    signs = np.bitwise_and(bits, 1, out=scratch.empty(bits.shape, bits.dtype))
    bits >>= 1
    bits ^= np.negative(signs, out=signs)
    np.add.accumulate(bits, dtype=bits.dtype, out=bits)


DECODERS: dict[str, Callable[[Bytes, Array], None]] = {
    CONSTANT: _decode_constant,
    RAW: _decode_raw,
    BLOSC2: chunks.decompress,
    PADDED: _decode_padded,
    DELTA: _decode_delta,
}
