"""What dask and xarray have to be told about DuckArray, since no protocol says it."""

from types import ModuleType
from typing import Any

from duckdarray._array import DuckArray
from duckdarray._interop.hooks import when_imported


def _register_chunk_type(chunk_types: ModuleType) -> None:
    chunk_types.register_chunk_type(DuckArray)


def _allow_pointwise_indexing(indexing: ModuleType) -> None:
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


when_imported("dask.array.chunk_types", _register_chunk_type)
when_imported("xarray.core.indexing", _allow_pointwise_indexing)
