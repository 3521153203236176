"""The payloads of ND4J's compressed records that hold one little-endian code for each element."""

import numpy as np

from duckdarray._base import Array, DType

CODES: dict[str, DType] = {
    "FLOAT16": np.dtype("<f2"),
    "FLOAT8": np.dtype("u1"),
    "INT8": np.dtype("i1"),
    "UINT8": np.dtype("u1"),
    "INT16": np.dtype("<i2"),
}
# FLOAT8 has a sign, 3 bits of exponent with a bias of 3, and 4 bits of fraction.
_SIGN, _INFINITY, _NAN = 0x80, 0x70, 0x7F


def _from_float8(codes: Array) -> Array:
    exponent, fraction = (codes >> 4 & 7).astype(np.int32), (codes & 15).astype(np.float32)
    size = np.ldexp(fraction + np.float32(16) * (exponent > 0), np.maximum(exponent, 1) - 7)
    size = np.where(exponent < 7, size, np.where(fraction, np.float32("nan"), np.float32("inf")))
    return np.where(codes & _SIGN, -size, size)


def _to_float8(values: Array) -> Array:
    size = np.minimum(np.abs(values.astype(np.float64)), 16)
    exponent = np.frexp(np.maximum(size, 0.25))[1] - 1
    codes = 16 * (exponent + 2) + np.rint(np.ldexp(size, 4 - exponent))
    codes = np.minimum(codes, _INFINITY) + _SIGN * np.signbit(values)
    return np.where(np.isnan(values), _NAN, codes).astype(np.uint8)


def decode(name: str, data: bytes, dtype: DType) -> Array:
    codes = np.frombuffer(data, CODES[name])
    with np.errstate(all="ignore"):
        return (_from_float8(codes) if name == "FLOAT8" else codes).astype(dtype)


def encode(name: str, values: Array) -> Array:
    """Round floats as ND4J does. For integers that is towards zero, saturating, with NaN as 0."""
    code = CODES[name]
    with np.errstate(all="ignore"):
        if name == "FLOAT8":
            return _to_float8(values)
        if code.kind == "f":
            return values.astype(np.float32).astype(code)
        limits = np.iinfo(code)
        clipped: Array = np.clip(np.nan_to_num(values.astype(np.float64)), limits.min, limits.max)
        return clipped.astype(code)
