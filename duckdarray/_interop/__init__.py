"""What other libraries must be told about DuckArray, since no protocol says it."""

import functools
import importlib
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, call_numpy
from duckdarray._interop import labelled
from duckdarray._interop.hooks import when_imported
from duckdarray._pool import needed_locks


def _register_chunk_type(chunk_types: ModuleType) -> None:
    chunk_types.register_chunk_type(DuckArray)


def _register_percentile(backends: ModuleType) -> None:
    """dask's other lookups go to NumPy's functions by default."""
    lookup = backends.percentile_lookup
    lookup.register(DuckArray, lookup.dispatch(np.ndarray))


#: einops finds its backends among the live subclasses of its base class.
_einops_backends: list[type] = []


def _add_einops_backend(backends: ModuleType) -> None:
    class DuckBackend(backends.NumpyBackend):  # type: ignore[misc,name-defined]
        framework_name = "duckdarray"

        def is_appropriate_type(self, tensor: Any) -> bool:
            return isinstance(tensor, DuckArray)

    _einops_backends.append(DuckBackend)


def _on_ndarrays(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function`, made to get an ndarray for each argument that is a DuckArray."""

    def plain(value: Any) -> Any:
        return np.asarray(value) if isinstance(value, DuckArray) else value

    @functools.wraps(function)
    def converting(*args: Any, **kwargs: Any) -> Any:
        return function(*map(plain, args), **{key: plain(x) for key, x in kwargs.items()})

    return converting


#: Given one of these that is no ndarray, many of ndimage's functions fill a new array instead.
_NDIMAGE_OUTPUTS = frozenset({"output", "distances", "indices"})


def _filling(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function`, made to write into a DuckArray. Other calls pass straight through."""

    @functools.wraps(function)
    def filling(*args: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, DuckArray) for x in (*args, *kwargs.values())):
            given = inspect.signature(function).bind(*args, **kwargs).arguments
            if any(isinstance(given.get(name), DuckArray) for name in _NDIMAGE_OUTPUTS):
                return call_numpy(function, function.__name__, args, kwargs)
            if any(isinstance(x, np.ndarray) for x in given.values()):  # dispatch refuses a mix
                return _on_ndarrays(function)(*args, **kwargs)
        return function(*args, **kwargs)

    filling.__module__ = "scipy.ndimage"  # where pickle finds it
    return filling


def _fill_ndimage_outputs(ndimage: ModuleType) -> None:
    for name in ndimage.__all__:
        if inspect.isfunction(function := getattr(ndimage, name)):
            if _NDIMAGE_OUTPUTS.intersection(inspect.signature(function).parameters):
                setattr(ndimage, name, _filling(function))


def _accept_in_fromarray(image: ModuleType) -> None:
    """Pillow wants ``__array_interface__``, which NumPy would take in place of ``__array__``."""
    vars(image)["fromarray"] = _on_ndarrays(image.fromarray)


def _accept_in_numcodecs(compat: ModuleType) -> None:
    """zarr hands on a chunk as it is, and the codecs of its format 2 refuse to have it copied."""
    if hasattr(compat, "ensure_ndarray_like"):
        vars(compat)["ensure_ndarray_like"] = _on_ndarrays(compat.ensure_ndarray_like)


def _register_collation(collate: ModuleType) -> None:
    """Let PyTorch's DataLoader make a batch of samples that are views of a DuckArray."""

    def collate_arrays(batch: list[Any], **keywords: Any) -> Any:
        return collate.collate([np.array(sample) for sample in batch], **keywords)

    collate.default_collate_fn_map[DuckArray] = collate_arrays


#: Under dispatch these apply NumPy's functions to their input, and count on ndarrays coming back,
#: which they hand to SciPy's compiled code. The first two then fail, and the last goes wrong.
_NEED_NDARRAYS = {
    "sklearn.gaussian_process": "GaussianProcessRegressor",
    "sklearn.neighbors": "NeighborhoodComponentsAnalysis",
    "sklearn.linear_model": "OrthogonalMatchingPursuitCV",
}


def _fit_on_ndarrays(package: ModuleType) -> None:
    estimator = getattr(package, _NEED_NDARRAYS[package.__name__])
    for name in {"fit", "predict"}.intersection(dir(estimator)):
        setattr(estimator, name, _on_ndarrays(getattr(estimator, name)))


for _package in _NEED_NDARRAYS:
    when_imported(_package, _fit_on_ndarrays)
when_imported("PIL.Image", _accept_in_fromarray)
when_imported("numcodecs.compat", _accept_in_numcodecs)
when_imported("numba", lambda _: importlib.import_module("duckdarray._interop.jit"))
when_imported("dask.array.chunk_types", _register_chunk_type)
when_imported("dask.array.backends", _register_percentile)
when_imported("einops._backends", _add_einops_backend)
# h5py holds its lock throughout a loop over a group.
when_imported("h5py", lambda h5py: needed_locks.append(h5py._objects.phil))
when_imported("scipy.ndimage", _fill_ndimage_outputs)
when_imported("xarray.core.indexing", labelled.allow_pointwise_indexing)
when_imported("xarray.backends.common", labelled.prepare_for_writers)
when_imported("xarray", labelled.treat_files_as_unloaded)
when_imported("torch.utils.data._utils.collate", _register_collation)
