"""A file of named arrays, and how one is picked from it."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from duckdarray._base import Shape
from duckdarray._engine import prepare
from duckdarray._io import attributes
from duckdarray._io.disk import OpenFile
from duckdarray._storage import LIBRARY_LOCK, View, packages_of
from duckdarray.errors import CorruptDataError

#: In the CF conventions, these attributes name the arrays that only describe another.
_DESCRIBING = "coordinates", "bounds", "climatology", "grid_mapping"
#: These describe the stored values, and netCDF4 gives decoded ones.
_PACKING = (
    "scale_factor", "add_offset", "_Unsigned", "_FillValue", "missing_value", "valid_range",
    "valid_min", "valid_max",
)  # fmt: skip
_MOST_LISTED = 50


def attrs_of(source: Any) -> dict[str, Any]:
    """Return those attributes of another library's array that are plain data."""
    attrs: Any = getattr(source, "attrs", None)
    if "netCDF4" in packages_of(source):
        with LIBRARY_LOCK:
            applied = _PACKING if getattr(source, "scale", False) else ()
            attrs = {key: x for key, x in source.__dict__.items() if key not in applied}
    found: dict[str, Any] = {}
    for key in attrs if isinstance(attrs, Mapping) else ():
        with suppress(OSError, TypeError, ValueError):
            value = attrs[key]
            is_text = getattr(value, "dtype", None) == np.dtype(object)  # as h5py gives strings
            found |= attributes.checked({key: value.tolist() if is_text else value})
    return found


class Entry(NamedTuple):
    shape: Shape
    #: The names of its axes. An array that has its axis's name is a coordinate.
    dimensions: Sequence[str | None] = ()
    attrs: Mapping[str, Any] = {}


class Container(ABC):
    #: The format's name, in messages and for the command.
    format: ClassVar[str]

    def __init__(self, file: OpenFile) -> None:
        self.file = file

    @abstractmethod
    def _entries(self) -> dict[str, Entry]:
        """Return every array by its name."""

    @abstractmethod
    def _has(self, name: str) -> bool: ...

    @abstractmethod
    def _view(self, name: str, masked: Any) -> View: ...

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Name the file in a library's errors, which have many types."""
        try:
            yield
        except (CorruptDataError, ImportError, MemoryError, Warning):
            raise
        except Exception as error:
            if isinstance(error, OSError) and (error.errno or 0) > 0:
                raise  # the system's, such as a lock that a writer holds
            if not self.file.is_directory:
                self.file.check()
            problem = f"{self.file.name!r} cannot be read as {self.format}"
            raise CorruptDataError(f"{problem}: {str(error) or type(error).__name__}") from error

    def entries(self) -> dict[str, Entry]:
        with self._reading():
            return self._entries()

    def only(self) -> str | None:
        """Return the name of the one array, apart from its coordinates, if there is just one."""
        entries, lesser = self.entries(), set()
        for name, (_, dimensions, attrs) in entries.items():
            folder, own = posixpath.split(name)
            named = [x for key in _DESCRIBING for x in str(attrs.get(key, "")).split()]
            lesser |= {posixpath.join(folder, x) for x in named + [own] * (own in dimensions)}
        main = [name for name in entries if name not in lesser] or list(entries)
        return main[0] if len(main) == 1 else None

    def picked(self, name: str | None) -> str:
        """Return the name of an array that exists. With no `name` there must be just one."""
        chosen = self.only() if name is None else name
        with self._reading():
            found = chosen is not None and self._has(chosen)
        if chosen is None or not found:
            listed = [f"{key!r} {entry.shape}" for key, entry in self.entries().items()]
            if len(listed) > _MOST_LISTED:
                listed[_MOST_LISTED:] = [f"and {len(listed) - _MOST_LISTED:,} more"]
            problem = "several arrays" if name is None else f"no array {name!r}"
            advice = f"{problem}; pick one with name=: {', '.join(listed)}"
            raise ValueError(f"{self.file.name!r} holds {advice if listed else 'no arrays'}")
        return chosen

    def view(self, name: str, masked: Any) -> View:
        view = self._view(name, masked)
        array: Any = view.buffer.array  # type: ignore[attr-defined]
        array.measure = partial(self._stored_nbytes, name)
        return view

    def attrs(self, name: str) -> dict[str, Any]:
        return attrs_of(self.entries()[name])

    def _stored_nbytes(self, name: str) -> int:
        return self.file.size

    def verify(self, name: str | None) -> bool:
        """Decode one array, or all that can be opened. Return whether checksums were tested."""
        for each in self.entries() if name is None else [self.picked(name)]:
            try:
                view = self.view(each, None)
                view = self.view(each, 0) if view.dtype.kind in "iu" else view
            except TypeError:  # such as a netCDF file's labels
                if name is not None:
                    raise
            else:
                if view.size:
                    prepare([view], order=view.layout.order()).stream(lambda *_: None)
        return False
