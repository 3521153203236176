"""Decoding the commonest chunks of HDF5 and zarr on our own threads.

h5py inflates under one lock, and zarr copies each chunk on its way through an event loop. Any chunk
that is unwritten, unusual or damaged is left to the library.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from duckdarray._base import BYTE, Array, Box, require
from duckdarray._layout import Blocks, box_shape, meet, within
from duckdarray._memory import Size, scratch

#: ``decode(source, box, out)`` returns a chunk's bytes, if it can. They may be in `out`.
Decode = Callable[[Any, Box, Array], Any]
#: HDF5's numbers for its filters.
_DEFLATE, _SHUFFLE = 1, 2
#: For a smaller chunk of HDF5, the steps in Python would cost more than they save.
_LEAST_BYTES = 1 << 15


def _hdf5_chunk(filters: list[int], dataset: Any, box: Box, out: Array) -> Any:
    place = tuple([part.start for part in box])
    if not filters:
        return out if len(dataset.id.read_direct_chunk(place, out=out)[1]) == out.size else None
    skipped, data = dataset.id.read_direct_chunk(place)
    if skipped or len(data := zlib_ng.decompress(data, bufsize=out.size)) != out.size:
        return None
    if _SHUFFLE not in filters:
        return data
    count = dataset.dtype.itemsize
    for byte, plane in enumerate(np.frombuffer(data, BYTE).reshape(count, -1)):
        out[byte::count] = plane
    return out


def _hdf5_decoder(dataset: Any) -> Decode | None:
    h5py = require("h5py", "reading HDF5")
    if type(dataset) is not h5py.Dataset or dataset.id.get_type() != h5py.h5t.py_create(
        dataset.dtype
    ):
        return None
    settings = dataset.id.get_create_plist()
    filters = [settings.get_filter(number)[0] for number in range(settings.get_nfilters())]
    nbytes = math.prod(dataset.chunks) * dataset.dtype.itemsize
    is_large = nbytes >= _LEAST_BYTES and (filters or nbytes <= Size.LANE.nbytes)
    is_known = filters in ([], [_DEFLATE], [_SHUFFLE, _DEFLATE])
    return partial(_hdf5_chunk, filters) if is_large and is_known else None


def _zarr_chunk(codec: Any, array: Any, box: Box, out: Array) -> Any:
    place = tuple([part.start // n for part, n in zip(box, array.chunks, strict=True)])
    path = array.store.root / array.path / array.metadata.encode_chunk_key(place)
    return codec.decode(path.read_bytes())


def _zarr_decoder(array: Any) -> Decode | None:
    zarr = require("zarr", "reading zarr")
    if (
        type(array) is not zarr.Array
        or type(getattr(array, "store", None)).__name__ != "LocalStore"
    ):
        return None
    if array.shards or array.filters or len(array.compressors) != 1:
        return None
    (codec,) = array.compressors
    if array.metadata.zarr_format == 2:
        return partial(_zarr_chunk, codec) if array.order == "C" else None
    name, serializer = codec.to_dict()["name"], array.serializer.to_dict()
    is_little = serializer.get("configuration", {}).get("endian") != "big"
    if name not in ("zstd", "blosc", "gzip") or serializer["name"] != "bytes" or not is_little:
        return None
    import numcodecs

    is_plain = array.dtype == array.dtype.newbyteorder("<")
    return partial(_zarr_chunk, numcodecs.get_codec({"id": name})) if is_plain else None


def _read(grid: Blocks, decode: Decode, source: Any, box: Box) -> Array:
    shape, dtype = source.chunks, source.dtype
    out = scratch.empty(box_shape(box), dtype)
    for number in grid.touching(box):
        part = meet(box, whole := grid[number])
        target = out[within(part, box)]
        fits = target.shape == shape and target.flags.c_contiguous
        memory = (target if fits else scratch.empty(shape, dtype)).reshape(-1).view(BYTE)
        try:
            data = decode(source, whole, memory)
            chunk = None if data is None else np.frombuffer(data, dtype).reshape(shape)
        except Exception:  # the library will say what is wrong, if anything is
            data = chunk = None
        if not (fits and data is memory):
            target[...] = source[part] if chunk is None else chunk[within(part, whole)]
    return out


def raw_reader(source: Any, packages: frozenset[str]) -> Callable[[Any, Box], Array] | None:
    """Return ``read(source, box)``, if the source holds plain numbers in such chunks."""
    if not packages & {"h5py", "zarr"} or not getattr(source, "chunks", None):
        return None
    if source.dtype.kind not in "iuf":
        return None
    decode = _hdf5_decoder(source) if "h5py" in packages else _zarr_decoder(source)
    return decode and partial(_read, Blocks(source.shape, source.chunks), decode)
