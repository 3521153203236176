"""Other libraries' lazy arrays as arguments, which are read in pieces while the call lasts."""

import functools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from duckdarray._array.core import Core, as_duck, substitute, wrap
from duckdarray._base import get_options, scoped
from duckdarray._engine import computed, copy
from duckdarray._layout import copy_order
from duckdarray._memory import Size, allocator
from duckdarray._storage import View, is_streamable, packages_of, sliced_view
from duckdarray._storage.masks import filled, holds_arrays

#: A read of these cannot stop at a mask, and any thread may make it.
_DIRECT = frozenset({"blosc2", "h5py", "nibabel", "xarray", "zarr"})


def unlabelled(obj: Any, load_small: bool = True) -> Any:
    """Return the DuckArray, ndarray or dask array that an xarray object holds; or else `obj`."""
    xarray = sys.modules.get("xarray")
    if xarray is None or not isinstance(obj, (xarray.DataArray, xarray.Variable)):
        return obj
    # Asking for its data would load an array that xarray has left on disk, so ask for none of it.
    if obj.ndim and obj.nbytes > Size.TILE.nbytes * load_small and not obj._in_memory:
        if type(obj[(slice(0, 0),) * obj.ndim].data) is np.ndarray:
            return getattr(obj, "variable", obj)
    data = obj.data
    is_known = type(data) is np.ndarray or isinstance(data, Core) or obj.chunks is not None
    return data if is_known else obj


@functools.lru_cache(256)
def _is_lazy(kind: type) -> bool:
    """Tell whether objects of this type may be arrays that are not in memory."""
    if issubclass(kind, (Core, np.ndarray, np.generic)) or not hasattr(kind, "__getitem__"):
        return False
    package = kind.__module__.partition(".")[0]
    protocols = "__array_function__", "__array_ufunc__", "__dlpack__"
    return package not in ("builtins", "scipy") and (
        package == "blosc2"
        or hasattr(kind, "chunks")
        or not any(hasattr(kind, name) for name in protocols)
    )


def _nbytes(value: Any) -> float:
    """Return the size of a lazy array of plain bytes, and 0 for anything else."""
    if not _is_lazy(type(value)):  # type: ignore[arg-type]
        return 0
    shape, dtype = getattr(value, "shape", None), getattr(value, "dtype", None)
    if not isinstance(shape, tuple) or not isinstance(dtype, np.dtype) or None in shape:
        return 0
    nbytes: float = math.prod(shape) * dtype.itemsize * is_streamable(dtype)
    return math.inf if math.isnan(nbytes) else nbytes  # dask may not know yet


def _relayed(view: View) -> View:
    """Return a temporary array in a form whose tiles no result can share."""
    return computed(view.shape, view.dtype, (), view.read)


def _compressed_chunk(chunk: Any, masked: Any, dtype: Any) -> Any:
    with allocator.intermediate():
        return sys.modules["duckdarray"].compressed(filled(chunk, masked, dtype), dtype=dtype)


@contextmanager
def _no_stragglers(array: Any) -> Iterator[dict[str, Any]]:
    """Give keywords for ``compute``, and wait for the tasks that dask leaves running at an error.

    They may be inside a library, such as netCDF, that crashes if the caller now uses it too.
    """
    import dask.threaded

    pools = getattr(dask.threaded, "ContextAwareThreadPoolExecutor", None)
    is_threaded = dask.base.get_scheduler(collections=[array]) is dask.threaded.get
    if pools is None or not is_threaded or dask.config.get("pool", None):
        yield {}
    else:
        with pools(dask.config.get("num_workers", None) or get_options().threads) as pool:
            yield {"pool": pool}


def _computed_once(array: Any, masked: Any, dtype: Any) -> View:
    """Compute a dask array in one run, since each slice would repeat the work that all share."""
    dtype = None if masked is None else dtype
    meta = as_duck(np.empty((0,) * array.ndim, array.dtype if dtype is None else dtype))
    with allocator.intermediate(), _no_stragglers(array) as how:
        found = array.map_blocks(_compressed_chunk, masked, dtype, meta=meta).compute(**how)
    return _relayed(found._view())


def source_view(obj: Any, masked: Any = None, dtype: Any = None) -> View | None:
    """Return a view, for use at once, of a lazy array that is chunked or larger than a tile.

    `masked` takes the place of masked elements, after a cast to `dtype`. Without it they raise.
    """
    packages = packages_of(obj)
    if not (nbytes := _nbytes(obj)):
        return None
    is_chunked = obj.shape and getattr(obj, "chunks", None) and "dask" not in packages
    if nbytes <= Size.TILE.nbytes and not is_chunked:
        return None
    if masked is not None and dtype is not None and np.dtype(dtype).hasobject:
        return None
    if "dask" in packages:
        return _computed_once(obj, masked, dtype)
    try:
        return sliced_view(lambda: nullcontext(obj), masked, dtype, at_once=True)
    except (LookupError, NotImplementedError, TypeError):  # it takes no slices
        return None


def is_large_source(value: Any) -> bool:
    return (nbytes := _nbytes(value)) > 0 and nbytes > Size.BAND.nbytes


def has_large_source(values: Iterable[Any]) -> bool:
    for value in values:
        kind: type = type(value)
        if kind is list or kind is tuple:
            if holds_arrays(value) and has_large_source(value):
                return True
        elif _is_lazy(kind) and is_large_source(value):
            return True
    return False


def lent(source: Any) -> Any:
    """Return a lazy array as a read-only DuckArray for one call, if it can be read in pieces."""
    if isinstance(source := unlabelled(source), Core | np.ndarray):
        view = as_duck(source)._view()
    elif (view := source_view(source)) is None:
        return None
    elif view.facts.one_thread and not packages_of(source) & _DIRECT:
        # Copied first, so that a masked element is found before anything is written.
        with allocator.intermediate(), scoped(threads=1):
            view = _relayed(copy(view, None, "compressed"))
    array = as_duck(view)
    array._layout, array._writeable = view.layout, False
    return array


def on_sources(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call `function` with DuckArrays for the large sources. Decline if none can be had."""
    arrays: dict[int, Any] = {}

    def change(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(change, value)) if holds_arrays(value) else value
        if id(value) not in arrays and is_large_source(value):
            arrays[id(value)] = lent(value)
        return value if (array := arrays.get(id(value))) is None else array

    args = tuple(map(change, args))
    kwargs = {key: value if key == "out" else change(value) for key, value in kwargs.items()}
    holders = [array._holder for array in arrays.values() if array is not None]
    if not holders:
        return NotImplemented

    def own(result: Core) -> Core:
        """A view would outlive the call, and its source may then be closed."""
        if result._holder not in holders:
            return result
        view = result._view()
        return wrap(copy(view, copy_order(view.layout)))

    return substitute(function(*args, **kwargs), own, Core)
