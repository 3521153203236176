"""Tiles of every dtype and texture, and a round trip through one codec call."""

import numpy as np
from hypothesis import strategies as st

from duckdarray._codecs import decode

LOSSLESS = ("fast", "small", "lz4", "lz4hc", "zstd", "gzip", "noop", "pcodec")
PADDED = np.dtype([("flag", "u1"), ("x", ">f8"), ("pair", "i2", (2,))], align=True)
DTYPES = (
    *("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", ">i2", ">u4", ">i8"),
    *("f2", "f4", "f8", "g", ">f4", ">f8", "c8", "c16", "G", ">c16"),
    *("M8[ns]", ">m8[s]", "S3", "S300", "U2", ">U70", "V5", PADDED),
)
#: Ranges on both sides of every limit of the narrow types.
RANGES = (
    *((0, 1), (0, 255), (0, 256), (-128, 127), (-129, 127), (0, 65535), (0, 65536)),
    *((-32768, 32767), (-1, 65534), (10**6, 10**6 + 255), (-(10**6), -(10**6) + 65535)),
    *((-(2**31), 2**31 - 1), (0, 2**32 - 1), (0, 2**32), (2**24 - 9, 2**24 + 9)),
    *((2**53 - 9, 2**53 + 9), (2**63 - 200, 2**63 - 1), (-(2**63), -(2**63) + 200), (-90, -1)),
    (10**12, 10**12 + 2**31),
)
#: Bit patterns: -0.0, infinities, and quiet and signalling NaNs with signs and payloads.
ODD_FLOATS = {
    4: [0x80000000, 0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC00001, 0x7F800001, 1],
    8: [1 << 63, 0x7FF << 52, 0xFFF << 52, 0x7FF8 << 48, 0xFFF8 << 48 | 1, 0x7FF << 52 | 1, 1],
}


def make(dtype, count, texture, limits=(0, 255), odd=0.0, seed=0):
    """Return a tile. The fraction `odd` of a float or complex one has strange bit patterns."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if texture == "noise":
        return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    whole = rng.integers(*limits, count, endpoint=True)
    whole[rng.integers(count, size=2)] = limits
    if texture == "sorted":
        whole.sort()
    elif texture in ("constant", "lonely"):
        whole[:] = limits[0]
        whole[rng.integers(count)] = limits[texture == "lonely"]
    if dtype.kind == "V":
        return np.repeat(whole.astype("u1"), dtype.itemsize).view(dtype)
    with np.errstate(all="ignore"):
        if texture == "single" and dtype.kind in "fc":
            whole = (whole / 7).astype("f4")
        values = whole.astype(dtype)
    if dtype.kind in "fc" and (size := values.real.itemsize) in ODD_FLOATS:
        bits = values.view(np.dtype(f"u{size}").newbyteorder(dtype.byteorder))
        chosen = rng.random(bits.size) < odd
        kinds = rng.choice(np.array(ODD_FLOATS[size], "u8"), rng.choice([1, 1, 5]))
        bits[chosen] = rng.choice(kinds, chosen.sum())
    return values


TEXTURES = ("whole", "whole", "sorted", "constant", "lonely", "single", "noise")


def tiles(dtypes=DTYPES):
    return st.builds(
        make,
        st.sampled_from(dtypes),
        st.sampled_from([1, 2, 31, 33, 257, 1023, 1031, 2500]),
        st.sampled_from(TEXTURES),
        st.sampled_from(RANGES),
        st.sampled_from([0, 0, 0.002, 0.02, 0.5, 1]),
        st.integers(0, 999),
    )


def decoded(encoded, like):
    out = np.full(like.nbytes, 0xA5, np.uint8)
    decode(*encoded, out)
    return out.view(like.dtype)


def same_bits(left, right):
    return left.view("u1").tobytes() == right.view("u1").tobytes()
