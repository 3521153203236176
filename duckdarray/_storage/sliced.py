"""Any object with ``shape``, ``dtype`` and ``__getitem__``, read along its own chunks."""

import math
import mmap
import numbers
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from duckdarray._base import Array, Box, DType, Read, Shape, new_lock, require
from duckdarray._layout import TILE_PARTS, Blocks, Layout, box_shape
from duckdarray._memory import Size
from duckdarray._pool import needed_locks
from duckdarray._storage.boxed import Boxed
from duckdarray._storage.groups import follows_chunks, layer_of
from duckdarray._storage.masks import filled
from duckdarray._storage.raw_chunks import raw_reader
from duckdarray._storage.records import is_streamable
from duckdarray._storage.source import OpenArray, Source
from duckdarray._storage.streams import Stream, unpacked
from duckdarray._storage.view import View

#: Held while a library reads, unless it is known to be safe. netCDF's has global state.
LIBRARY_LOCK = new_lock()
needed_locks.append(LIBRARY_LOCK)
_THREAD_SAFE = frozenset({"blosc2", "dask", "duckdarray", "h5py", "nibabel", "zarr"})
#: Their slices are new memory.
_FRESH = frozenset({"h5py", "netCDF4", "zarr"})
_MOST_TILES = 1 << 20
#: What stands for a masked element, by kind. netCDF masks the padding of short strings.
_MISSING = {"f": np.nan, "c": np.nan, "S": b""}


class Sliced(Boxed):
    """An array whose boxes come from `read`, in C order and as the caller's own."""

    def __init__(
        self, shape: Shape, dtype: DType, unit: Shape, read: Read, check: Callable[[], None]
    ) -> None:
        self.dtype, self._source, self._check = dtype, read, check
        chunks = Blocks(shape, unit)
        elements = max(1, Size.TILE.nbytes // dtype.itemsize, math.prod(shape) // _MOST_TILES)
        tiles = Blocks.flat(shape, elements, parts=TILE_PARTS)
        if any(u > k for u, k in zip(chunks.chunk, tiles.chunk, strict=True)):
            self.chunks = chunks
            # A tile grows to a layer of whole chunks, if that is not too large.
            layer = layer_of(chunks)
            tiles = layer if layer.elements * dtype.itemsize <= Size.BAND.nbytes // 2 else tiles
        self._plan(tiles, chunks.chunk)

    def check(self) -> None:
        self._check()

    def avoids_tiles(self, layout: Layout) -> bool:
        return super().avoids_tiles(layout) or follows_chunks(layout, self.chunks, self.dtype)

    def _read(self, box: Box, out: Array | None = None) -> Array:
        if out is None:
            return self._source(box)
        out[...] = self._source(box)
        return out


def page_of(shape: Shape, dtype: DType) -> Shape:
    """Return the unit for a file with no chunks, where a short run costs as much as a page."""
    return Blocks.flat(shape, max(1, min(mmap.PAGESIZE, Size.TILE.nbytes) // dtype.itemsize)).chunk


def whole_view(array: OpenArray, fortran: bool = False) -> View:
    """Return all of an open array, which with `fortran` has its axes reversed."""
    view = View(Source(array), Layout.packed(array.tiles.shape, array.dtype))
    return view.transpose(range(view.ndim)[::-1]) if fortran else view


def packages_of(source: Any) -> frozenset[str]:
    return frozenset(kind.__module__.partition(".")[0] for kind in type(source).__mro__)


def _lengths(value: Any) -> Shape | None:
    if isinstance(value, tuple | list) and all(isinstance(n, numbers.Integral) for n in value):
        return tuple(map(int, value))
    return None


def _unit(source: Any, packages: frozenset[str]) -> Shape | None:
    """Return the shape of the smallest part that `source` can decode, if it is chunked."""
    if hasattr(type(source), "chunking"):  # netCDF's
        return _lengths(source.chunking())
    if "xarray" in packages and hasattr(source, "encoding"):
        preferred = source.encoding.get("preferred_chunks", {})
        return _lengths([preferred.get(name, 1) for name in source.dims])
    own = "chunksize" if "dask" in packages else "blocks" if "blosc2" in packages else "chunks"
    return _lengths(getattr(source, own, None)) or _lengths(getattr(source, "chunks", None))


def _is_read_only(source: Any, packages: frozenset[str]) -> bool:
    if "h5py" in packages:
        return bool(getattr(getattr(source, "file", None), "mode", None) == "r")
    return bool(source.read_only if "zarr" in packages else packages & {"dask", "nibabel"})


def _values(found: Any) -> Any:
    """Return a slice as an ndarray, with its mask."""
    return np.asanyarray(found.compute() if hasattr(found, "__dask_graph__") else found)


def _outline(source: Any, packages: frozenset[str], probe: bool) -> tuple[Shape, DType]:
    """Return the shape, and the dtype of the slices, which a scale factor may have changed."""
    name, shape = type(source).__name__, _lengths(getattr(source, "shape", None))
    if shape is None or not hasattr(source, "dtype") or not hasattr(source, "__getitem__"):
        raise TypeError(
            f"a {name} is no path, and no array with a known shape, a dtype and __getitem__"
        )
    if "blosc2" in packages and len(getattr(source, "_where_args", ())) == 1:
        raise ValueError(
            "a filtered or sorted blosc2 expression does not know its own shape: pass its compute()"
        )
    dtype = np.dtype(source.dtype)
    if 0 not in shape and (probe or packages & {"netCDF4", "nibabel"}):
        found = _values(source[(slice(0, int("netCDF4" not in packages)),) * len(shape)])
        dtype = dtype if found is np.ma.masked or dtype.shape else found.dtype
    if not is_streamable(dtype):
        raise TypeError(f"this {name} has dtype {dtype}, whose elements have no fixed size")
    return shape, dtype


def _filling(own: DType, masked: Any, dtype: Any, lenient: bool) -> tuple[Any, DType]:
    """Return the value for masked elements, and the dtype of the filled array."""
    if masked is None:
        return _MISSING.get(own.kind) if lenient else None, own
    if dtype is not None:
        return masked, np.empty(0, own).astype(dtype).dtype
    widens = lenient and own.kind in "iu" and np.ndim(masked) == 0 and masked != masked
    return masked, np.promote_types(own, "f4") if widens else own


def _rewindable(proxy: Any) -> Any:
    """Return a twin of nibabel's proxy for a packed file, whose every slice would start afresh."""
    nibabel, path = require("nibabel", "reading NIfTI"), getattr(proxy, "file_like", None)
    if type(proxy) is not nibabel.arrayproxy.ArrayProxy or not isinstance(path, str | os.PathLike):
        return None
    if not os.fspath(path).lower().endswith((".gz", ".mgz", ".bz2", ".zst")):
        return None
    stream = Stream(unpacked(nibabel.openers.ImageOpener(path).fobj))
    settings = proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter
    return type(proxy)(stream, settings, order=proxy.order)


def sliced_view(
    borrow: Callable[[], AbstractContextManager[Any]],
    masked: Any = None,
    dtype: Any = None,
    *,
    at_once: bool = False,
    check: Callable[[], None] | None = None,
    safe: bool = False,
) -> View:
    """Return a lazy view of the object that `borrow` lends.

    `masked` takes the place of masked elements, after a cast to `dtype`. Unless the view is used
    `at_once`, it is by default NaN for floats and empty for bytes, and as NaN it makes floats of
    integers. With `check` the object is ours, and never changes. `safe` says that threads may read
    it together.
    """
    with borrow() as source:
        packages, name = packages_of(source), type(source).__name__
        if "nibabel" in packages and (proxy := _rewindable(source)) is not None:
            return sliced_view(lambda: nullcontext(proxy), masked, dtype, at_once=at_once)
        lock: Any = nullcontext() if safe or packages & _THREAD_SAFE else LIBRARY_LOCK
        with lock:
            unit = _unit(source, packages)
            shape, own = _outline(
                source, packages, at_once and unit is None and "h5py" not in packages
            )
        frozen = check is not None or (not at_once and _is_read_only(source, packages))
        raw = raw_reader(source, packages)
        memory = np.asarray(source) if type(source) in (np.ndarray, np.memmap) else None
        fortran = "nibabel" in packages and getattr(source, "order", "C") == "F"
    unit = page_of(shape[::-1], own)[::-1] if fortran else unit
    unit = unit if unit is not None and len(unit) == len(shape) else (1,) * len(shape)
    # The axes of a dtype such as "(3,)f8" follow the source's own, which alone can be sliced.
    ndim, items = len(shape), np.empty(0, own)
    shape, unit, own = shape + items.shape[1:], unit + items.shape[1:], items.dtype
    masked, result = _filling(own, masked, dtype, not at_once and not packages & {"h5py", "zarr"})
    step, copy = -1 if fortran else 1, None if packages & _FRESH else True

    def read(box: Box) -> Array:
        box = box[::step]
        with lock, borrow() as source:
            found = raw(source, box) if raw else _values(source[box[:ndim]])
        if check is not None:
            check()
        wanted = box_shape(box[:ndim]) + shape[ndim:]
        # Scalars of strings, and the masked one, do not keep their dtype.
        if found.shape != wanted or (wanted and not np.can_cast(found.dtype, own, "same_kind")):
            raise ValueError(
                f"a slice of this {name} has shape {found.shape} and dtype {found.dtype}, where "
                f"its own shape, {shape}, and dtype promise {wanted} and {own}"
            )
        found = filled(found, masked, result)
        found = found[(..., *box[ndim:])] if box[ndim:] else found
        return np.array(found.T if fortran else found, result, order="C", copy=copy)

    array = Sliced(shape[::step], result, unit[::step], read, check or (lambda: None))
    array.frozen, array.memory = frozen, memory
    array.one_thread = at_once and not packages & {"blosc2", "nibabel", "zarr"}
    return whole_view(array, fortran)
