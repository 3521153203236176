"""What xarray must be told. It takes any duck array to be in memory, and to index poorly."""

import functools
import importlib
from types import ModuleType
from typing import Any

import numpy as np

from duckdarray._array import DuckArray


def allow_pointwise_indexing(indexing: ModuleType) -> None:
    """Send a DuckArray's pointwise indexing to xarray's adapter for arrays that index as NumPy's.

    xarray refuses it for every array that has a namespace. Other arrays are left as they were,
    and so is an xarray that is arranged differently, whose import must not fail for our sake.
    """
    standard: Any = getattr(indexing, "ArrayApiIndexingAdapter", None)
    numpy_like = getattr(indexing, "NdArrayLikeIndexingAdapter", None)

    def reroute(name: str) -> None:
        original = getattr(standard, name)

        def method(self: Any, *args: Any) -> Any:
            if isinstance(self.array, DuckArray):
                return getattr(numpy_like(self.array), name)(*args)  # type: ignore[misc]
            return original(self, *args)

        setattr(standard, name, method)

    for name in "_vindex_get", "_vindex_set":
        if hasattr(standard, name) and hasattr(numpy_like, name):
            reroute(name)


def _needs_file(data: Any) -> bool:
    """Look through the adapters in which xarray keeps a backend's array."""
    while not isinstance(data, DuckArray):
        if not type(data).__module__.startswith("xarray.") or not hasattr(data, "array"):
            return False
        data = data.array
    return data._ndarray() is None and data._view().reads_file


def _wrap(owner: type, name: str, before: Any) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(self: Any, *args: Any, **keywords: Any) -> Any:
        before(self)
        return original(self, *args, **keywords)

    setattr(owner, name, method)


def _load(variable: Any) -> None:
    if _needs_file(variable._data):
        variable.data = variable.data.copy("K")


def _load_all(labelled: Any) -> None:
    is_dataset = hasattr(type(labelled), "variables")
    for variable in labelled.variables.values() if is_dataset else [labelled.variable]:
        _load(variable)


def prepare_for_writers(common: ModuleType) -> None:
    """Every writer of netCDF reads under the lock that reading a file needs, so read before it."""
    owner: Any = getattr(common, "AbstractWritableDataStore", None)
    if (original := getattr(owner, "store", None)) is None:
        return

    @functools.wraps(original)
    def store(self: Any, variables: Any, *args: Any, **keywords: Any) -> Any:
        variables = {name: variable.copy(deep=False) for name, variable in variables.items()}
        for variable in variables.values():
            _load(variable)
            if variable.dtype.kind == "U" and isinstance(variable._data, DuckArray):
                variable.data = np.asarray(variable._data)  # netCDF4 takes text in no other type
        return original(self, variables, *args, **keywords)

    owner.store = store


def treat_files_as_unloaded(xarray: ModuleType) -> None:
    """Part an open array from its file wherever xarray counts on having none.

    After ``load``, users overwrite the file, and a writer may be about to do so. A deep copy of a
    backend's array would be that same array.
    """
    _wrap(xarray.Variable, "load", _load)
    for owner in xarray.Dataset, xarray.DataArray:
        for name in "to_netcdf", "to_zarr":
            _wrap(owner, name, _load_all)
    shared = getattr(importlib.import_module("xarray.core.indexing"), "CopyOnWriteArray", None)
    if shared is not None and (original := getattr(shared, "__deepcopy__", None)):

        def deep_copy(self: Any, memo: Any) -> Any:
            if isinstance(data := getattr(self.array, "array", None), DuckArray):
                return type(self)(data.copy("K"))
            return original(self, memo)

        shared.__deepcopy__ = deep_copy
