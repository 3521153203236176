"""The largest arrays that files hold, and the tiles that they are read in."""

import math

from duckdarray._base import DType, Shape, get_options
from duckdarray._io.disk import OpenFile
from duckdarray._layout import TILE_PARTS, Blocks
from duckdarray.errors import CorruptDataError

MAX_BYTES = 1 << 44
MAX_CHUNKS = 1 << 24
#: blosc2's own limits.
MAX_DIMENSIONS = 16
MAX_USER_LAYERS = 14  # of 16 metalayers, beside the shape and our marker
MAX_BLOCK_BYTES = 536_866_816
MAX_CHUNK_BYTES = 2_147_483_615

_USUAL_TILES = 1 << 20
#: From this size on, tiles are of ``large_tile_bytes``, as they are in memory.
LARGE_ARRAY = 64 << 20


def flat_tiles(shape: Shape, dtype: DType) -> Blocks:
    """Return tiles of ``tile_bytes``, or larger ones where there would be millions."""
    options, is_large = get_options(), math.prod(shape) * dtype.itemsize >= LARGE_ARRAY
    size = options.large_tile_bytes if is_large else options.tile_bytes
    elements = min(size, MAX_BLOCK_BYTES) // dtype.itemsize
    return Blocks.flat(shape, max(1, elements, math.prod(shape) // _USUAL_TILES), parts=TILE_PARTS)


def check_size(shape: Shape, dtype: DType) -> None:
    """Refuse to write an array that could not be read."""
    if (nbytes := math.prod(shape) * dtype.itemsize) > MAX_BYTES:
        raise ValueError(f"a file holds at most {MAX_BYTES:,} bytes, and this has {nbytes:,}")


def check_claim(file: OpenFile, what: str, claimed: int, limit: int) -> None:
    if claimed > limit:
        raise CorruptDataError(
            f"{file.name!r} is damaged or too large: it claims {claimed:,} {what}, "
            f"and the limit is {limit:,}"
        )


def check_array(file: OpenFile, shape: Shape, dtype: DType, limit: int = MAX_BYTES) -> None:
    """Refuse a header whose array is unsafe, impossible or larger than `limit`."""
    if dtype.hasobject:
        raise ValueError(
            f"{file.name!r} has the object dtype {dtype}, whose elements are pickles or pointers; "
            "duckdarray does not read those"
        )
    if dtype.itemsize == 0 or dtype.shape:
        raise file.corrupt(f"no array has the dtype {dtype}")
    if not all(type(length) is int and length >= 0 for length in shape) or len(shape) > 64:
        raise file.corrupt("its shape is not valid")
    nbytes = math.prod([length or 1 for length in shape]) * dtype.itemsize
    check_claim(file, "bytes", nbytes, (1 << 62) if 0 in shape else limit)
