"""HDF5, netCDF and zarr, which keep chunked arrays in groups."""

import os
import posixpath
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from duckdarray._base import require
from duckdarray._io.disk import OpenFile
from duckdarray._io.libraries.container import Container, Entry, attrs_of
from duckdarray._storage import LIBRARY_LOCK, View, sliced_view

ZARR_METADATA = "zarr.json", ".zarray", ".zgroup"
#: We keep chunks ourselves. But with no cache at all, HDF5 reads a small chunk row by row.
_CACHE_BYTES = 1 << 20


@contextmanager
def small_netcdf_caches() -> Iterator[None]:
    """Open netCDF files within this. Each variable would get a cache of 64 MiB.

    A variable's own setting comes too late, since HDF5 shares it among all handles to a file.
    """
    library = require("netCDF4", "reading netCDF")
    with LIBRARY_LOCK:
        before = library.get_chunk_cache()
        library.set_chunk_cache(_CACHE_BYTES)
        try:
            yield
        finally:
            library.set_chunk_cache(*before)


class _Handle:
    """A library's open file, and the arrays that have been found in it."""

    def __init__(self, root: Any, close: Callable[[], object] | None = None) -> None:
        self.root, self._close = root, close
        self.arrays: dict[str, Any] = {}

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._close is not None and not is_finalizing():
            with LIBRARY_LOCK:
                self._close()


class _Groups(Container):
    @abstractmethod
    def _open(self, path: str) -> _Handle: ...

    @abstractmethod
    def _find(self, root: Any, name: str) -> Any:
        """Return an array, or None."""

    def _handle(self) -> _Handle:
        return self.file.handle(self._open)

    @contextmanager
    def _borrow(self, name: str) -> Iterator[Any]:
        with self._reading():
            handle = self._handle()
            if name not in handle.arrays:
                handle.arrays[name] = self._find(handle.root, name)
        try:
            yield handle.arrays[name]
        except TypeError:  # ours, for a dtype that cannot be held
            raise
        except Exception:
            with self._reading():
                raise

    def watch(self, name: str) -> Callable[[], None]:
        """Return a function that raises if an array has changed."""
        return self.file.check

    def attrs(self, name: str) -> dict[str, Any]:
        with self._borrow(name) as array:
            return attrs_of(array)

    def _has(self, name: str) -> bool:
        with self._borrow(name) as array:
            return array is not None

    def _view(self, name: str, masked: Any) -> View:
        return sliced_view(partial(self._borrow, name), masked, check=self.watch(name))


class Hdf5(_Groups):
    format = "HDF5"

    def _open(self, path: str) -> _Handle:
        return _Handle(require("h5py", "reading HDF5").File(path, "r", rdcc_nbytes=_CACHE_BYTES))

    def is_netcdf(self) -> bool:
        with self._reading():
            return any(key in self._handle().root.attrs for key in ("_NCProperties", "_nc3_strict"))

    def _find(self, root: Any, name: str) -> Any:
        found = root.get(name) if name else None
        return found if getattr(found, "shape", None) is not None else None

    def _stored_nbytes(self, name: str) -> int:
        with self._borrow(name) as dataset:
            return int(dataset.id.get_storage_size())

    def _entries(self) -> dict[str, Entry]:
        entries, root = {}, self._handle().root

        def add(name: str, item: Any) -> None:
            if getattr(item, "shape", None) is not None:
                entries[name] = Entry(item.shape, [posixpath.basename(name)] * item.is_scale)

        root.visititems(add)
        links: dict[str, Any] = {}
        root.visititems_links(links.__setitem__)
        # A master file's arrays lie in other files. Links within a file are only aliases.
        for name in [name for name, link in links.items() if hasattr(link, "filename")]:
            if (item := root.get(name)) is None:
                raise ValueError(f"{name!r} is a broken link to the file {links[name].filename!r}")
            add(name, item)
            if hasattr(item, "visititems"):
                item.visititems(lambda inner, found, outer=name: add(f"{outer}/{inner}", found))
        return entries


class NetCdf(_Groups):
    format = "netCDF"

    def _open(self, path: str) -> _Handle:
        with small_netcdf_caches():
            root = require("netCDF4", "reading netCDF").Dataset(path)
        handle = _Handle(root, root.close)
        if root.disk_format == "NETCDF3":  # the library would read zeros past the end
            sizes = [x.size * x.dtype.itemsize for x in root.variables.values()]
            self.file.require(0, int(sum(sizes)), "its data")
        return handle

    @contextmanager
    def _borrow(self, name: str) -> Iterator[Any]:
        with LIBRARY_LOCK, super()._borrow(name) as variable:
            yield variable

    def _find(self, root: Any, name: str) -> Any:
        with suppress(LookupError):
            if hasattr(variable := root[name], "set_auto_chartostring"):
                variable.set_auto_chartostring(False)  # which would take an axis away
                return variable
        return None

    def _entries(self) -> dict[str, Entry]:
        def walk(group: Any) -> Iterator[tuple[str, Entry]]:
            for name, x in group.variables.items():
                yield posixpath.join(group.path, name)[1:], Entry(x.shape, x.dimensions, x.__dict__)
            for child in group.groups.values():
                yield from walk(child)

        with LIBRARY_LOCK:
            handle = self._handle()
            return dict(walk(handle.root))


class Zarr(_Groups):
    format = "zarr"

    def __init__(self, file: OpenFile, folder: str = "") -> None:
        """`folder` is where the store lies in a zip archive."""
        super().__init__(file)
        self._folder = folder

    def _open(self, path: str) -> _Handle:
        zarr = require("zarr", "reading zarr")
        if self.file.is_directory:
            return _Handle(zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r"))
        store = zarr.storage.ZipStore(path, mode="r")
        return _Handle(zarr.open(store, mode="r", path=self._folder), store.close)

    def _find(self, root: Any, name: str) -> Any:
        if hasattr(root, "shape"):
            return None if name.strip("/") else root
        found = root.get(name.strip("/")) if name.strip("/") else None
        return found if hasattr(found, "shape") else None

    def _entries(self) -> dict[str, Entry]:
        handle = self._handle()
        root, entries = handle.root, {}
        members = [("", root)] if hasattr(root, "shape") else root.members(max_depth=None)
        for name, x in sorted(members, key=lambda member: member[0]):
            if hasattr(x, "shape"):
                axes = getattr(x.metadata, "dimension_names", None)
                entries[name] = Entry(
                    x.shape, axes or x.attrs.get("_ARRAY_DIMENSIONS", ()), x.attrs
                )
        return entries

    def watch(self, name: str) -> Callable[[], None]:
        """A chunk that has gone would read as the fill value, so the array must stay in place."""
        paths = [os.path.join(self.file.name, name.strip("/"), x) for x in ZARR_METADATA]
        found = next(filter(os.path.isfile, paths), None)
        return self.file.check if found is None else OpenFile(found).require_at_path

    def _stored_nbytes(self, name: str) -> int:
        with self._borrow(name) as array:
            return int(array.nbytes_stored())
