"""Finding a smaller type that holds a tile's values bit for bit."""

import functools
from typing import NamedTuple

import numpy as np

from duckdarray._base import Array, DType
from duckdarray._codecs import bitpacked, coded, plain
from duckdarray._memory import scratch

#: Integer codes, best first: their type, their limits, and whether they count from an offset. Up to
#: 16 bits, those with no offset lead, since the engine can compute with them as they are.
_CODES = [
    (coded.code_type(name), np.iinfo(name).min, np.iinfo(name).max, shifted)
    for names, shifted in (
        (("uint8", "int8", "uint16", "int16"), False),
        (("uint8", "uint16"), True),
        (("int32", "uint32"), False),
        (("uint32",), True),
    )
    for name in names
]
_FLOAT32 = coded.code_type("float32")
#: Patches that differ from each other are stored whole, so at most one element in this many is one.
_PATCH_SHARE = 32


class Narrowed(NamedTuple):
    """``values == codes + offset``, apart from the patches."""

    codes: Array
    offset: int = 0
    patches: coded.Patches | None = None


@functools.lru_cache(256)
def lane_type(dtype: DType) -> DType | None:
    """Return the type of the numbers that make up `dtype`, if they might be narrowed."""
    if dtype.kind == "U":
        return np.dtype("u4").newbyteorder(dtype.byteorder)
    lane = bitpacked.lane_type(dtype)
    return lane if lane is not None and lane.itemsize > (2 if lane.kind == "f" else 1) else None


def narrow(lanes: Array, *, thorough: bool) -> Narrowed | None:
    """Return codes for `lanes`, whose dtype came from `lane_type`, or None if none are smaller.

    Unless `thorough`, floats are not given the codes that save least for their time: those of
    32-bit integers, and those with an offset that only halve the size.
    """
    few = plain.sample(lanes)
    if lanes.dtype.kind != "f":
        return _integers(lanes, few)
    with np.errstate(all="ignore"):
        if not np.count_nonzero(abs(np.rint(few) - few) > 0):
            found = _fit_floats(few, thorough) and _whole_floats(lanes, thorough)
            # Large whole numbers end in zero bytes, which shuffling removes for less.
            if found or not thorough:
                return found
        return _single_floats(lanes, few) if lanes.itemsize == 8 else None


def _fit(low: int, high: int, itemsize: int) -> tuple[DType, int] | None:
    """Return the type of the codes for a range, and their offset."""
    for kind, least, most, shifted in _CODES:
        if kind.itemsize < itemsize:
            offset = low if shifted else 0
            if least <= low - offset and high - offset <= most:
                return kind, offset
    return None


def _integers(lanes: Array, few: Array) -> Narrowed | None:
    if _fit(int(few.min()), int(few.max()), lanes.itemsize) is None:
        return None
    fit = _fit(int(lanes.min()), int(lanes.max()), lanes.itemsize)
    if fit is None:
        return None
    kind, offset = fit
    codes = plain.cast(lanes, kind)
    if offset:
        codes -= offset % (1 << 8 * kind.itemsize)  # both sides wrapped, so the difference is right
    return Narrowed(codes, offset)


def _fit_floats(values: Array, thorough: bool) -> tuple[DType, int] | None:
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if not (low.is_integer() and high.is_integer() and max(-low, high) < 2**53):
        return None
    fit = _fit(int(low), int(high), values.itemsize)
    if fit is None or thorough:
        return fit
    width = fit[0].itemsize
    return None if width == 4 or (fit[1] and 2 * width == values.itemsize) else fit


def _whole_floats(lanes: Array, thorough: bool) -> Narrowed | None:
    fit = _fit_floats(lanes, thorough)
    if fit is None:
        return None
    kind, offset = fit
    again = scratch.empty(lanes.shape, lanes.dtype)
    codes = plain.cast(np.subtract(lanes, offset, out=again) if offset else lanes, kind)
    mask = plain.differences(lanes, coded.expand(codes, again, offset))
    if not plain.any_true(mask):
        return Narrowed(codes, offset)
    patches = coded.Patches.of(lanes, mask)
    if patches.values.size > lanes.size // _PATCH_SHARE:
        return None
    np.copyto(codes, 0, where=mask)  # what a NaN casts to depends on the processor
    return Narrowed(codes, offset, patches)


def _single_floats(lanes: Array, few: Array) -> Narrowed | None:
    if few.astype(_FLOAT32).astype(few.dtype).tobytes() != few.tobytes():
        return None
    codes = plain.cast(lanes, _FLOAT32)
    again = coded.expand(codes, scratch.empty(lanes.shape, lanes.dtype))
    return None if plain.any_true(plain.differences(lanes, again)) else Narrowed(codes)
