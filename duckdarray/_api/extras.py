"""NumPy's names that make arrays and take none, so that no protocol reaches them."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from duckdarray._api.entry import as_array, run
from duckdarray._api.ufuncs import Ufunc
from duckdarray._array import DuckArray, call_numpy, fall_back, find, substitute, wrap_values
from duckdarray._base import Array, Box
from duckdarray._base.hints import ArrayLike, CodecParameters, DTypeLike, Order, StorageChoice
from duckdarray._functions.conversion import asarray, store
from duckdarray._functions.creation import empty, generate
from duckdarray._functions.placing import ANYWHERE, Place, place_among, place_for
from duckdarray._functions.ranges import linspace


def _stored(result: Any, place: Place) -> Any:
    return substitute(result, lambda x: store(x, place.settled(x.size, x.dtype)), DuckArray)


def _whole(function: Callable[..., Any], args: Any, kwargs: Any, place: Place) -> Any:
    arrays = find((*args, *kwargs.values()), [])
    return _stored(fall_back(function, f"numpy.{function.__name__}", args, kwargs, arrays), place)


def _made_whole(function: Callable[..., Any]) -> Any:
    """Return `function` with ``storage=`` and ``codec=``. NumPy makes the whole result first."""

    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"), updated=())
    def make(*args: Any, **kwargs: Any) -> Any:
        place = place_among(kwargs, ["offset"] if function is np.fromfile else [])
        return _whole(function, args, kwargs, place)

    make.__module__ = "duckdarray"
    return make


bartlett = _made_whole(np.bartlett)
blackman = _made_whole(np.blackman)
diag_indices = _made_whole(np.diag_indices)
fromfile = _made_whole(np.fromfile)
fromiter = _made_whole(np.fromiter)
fromregex = _made_whole(np.fromregex)
fromstring = _made_whole(np.fromstring)
genfromtxt = _made_whole(np.genfromtxt)
geomspace = _made_whole(np.geomspace)
hamming = _made_whole(np.hamming)
hanning = _made_whole(np.hanning)
kaiser = _made_whole(np.kaiser)
loadtxt = _made_whole(np.loadtxt)
mask_indices = _made_whole(np.mask_indices)
tril_indices = _made_whole(np.tril_indices)
triu_indices = _made_whole(np.triu_indices)


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
    *,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return values evenly spaced on a log scale. See :func:`numpy.logspace`."""
    place = place_for(storage, codec, parameters)
    if np.ndim(base):
        whole: DuckArray = _whole(
            np.logspace, (start, stop, num, endpoint, base, dtype, axis), {}, place
        )
        return whole
    first: Any = place.storage
    exponents = linspace(start, stop, num, endpoint, axis=axis, storage=first)
    return store(np.power(base, exponents), place if first else exponents.storage, dtype)


def indices(
    dimensions: Sequence[int],
    dtype: DTypeLike = int,
    sparse: bool = False,
    *,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> Any:
    """Return the index of every point of a grid, for each axis. See :func:`numpy.indices`."""
    place = place_for(storage, codec, parameters)
    if sparse:
        return _whole(np.indices, (dimensions, dtype, True), {}, place)
    return _grid(
        np.indices([*map(operator.index, dimensions)], np.dtype(dtype), sparse=True), dtype, place
    )


def _grid(lines: tuple[Array, ...], dtype: Any, place: Place) -> DuckArray:
    """Broadcast the lines of an open grid against each other, and stack them."""
    spread = np.broadcast_arrays(*lines)
    shape = (len(lines), *[line.size for line in lines])
    if not lines or np.dtype(dtype).hasobject:
        return store(np.array(spread, dtype), place)

    def compute(box: Box) -> Array:
        return np.stack([line[box[1:]] for line in spread[box[0]]])

    return generate(shape, np.dtype(dtype), compute, place)


def fromfunction(
    function: Callable[..., Any],
    shape: Any,
    *,
    dtype: Any = float,
    storage: StorageChoice | None = None,
    **kwargs: Any,
) -> Any:
    """Call `function` with each axis's indices. See :func:`numpy.fromfunction`."""
    return function(*indices(shape, dtype, storage=storage), **kwargs)


def asanyarray(a: Any, dtype: DTypeLike = None, order: Order = None, **keywords: Any) -> Any:
    """Like :func:`asarray`, but a masked array or another ndarray subclass stays what it is."""
    if isinstance(a, np.ndarray) and type(a) not in (np.ndarray, np.memmap):
        return np.asanyarray(a, dtype, order, **keywords)
    return asarray(a, dtype, order, **keywords)


def ascontiguousarray(
    a: Any,
    dtype: DTypeLike = None,
    *,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return an array of at least one axis, in C order."""
    result: DuckArray = run(
        np.atleast_1d, asarray(a, dtype, "C", like=like, storage=storage, codec=codec, **parameters)
    )
    return result


def asfortranarray(
    a: Any,
    dtype: DTypeLike = None,
    *,
    like: ArrayLike | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return an array of at least one axis, in Fortran order."""
    result: DuckArray = run(
        np.atleast_1d, asarray(a, dtype, "F", like=like, storage=storage, codec=codec, **parameters)
    )
    return result


def asarray_chkfinite(
    a: Any,
    dtype: DTypeLike = None,
    order: Order = None,
    *,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Like :func:`asarray`, but NaNs and infinities raise ValueError."""
    result = asarray(a, dtype, order, storage=storage, codec=codec, **parameters)
    if result.dtype.kind in "fc" and not np.all(np.isfinite(result)):
        raise ValueError("array must not contain infs or NaNs")
    return result


def require(
    a: Any, dtype: DTypeLike = None, requirements: Any = None, *, like: ArrayLike | None = None
) -> Any:
    """Return an array that meets `requirements`. See :func:`numpy.require`."""
    if like is not None:
        a = asarray(a, like=like)
    if not isinstance(a, DuckArray) or a._shown() is not None:
        return call_numpy(np.require, "numpy.require", (a, dtype, requirements), {})
    np.require(np.empty(0), None, requirements)
    letters = {name[0].upper() for name in requirements or ()}
    result = asarray(a, dtype, next(iter(letters & {"C", "F"}), None))
    shared = "O" in letters and result.base is not None
    return result.copy("K") if shared or ("W" in letters and not result._is_writeable()) else result


def row_stack(tup: Any, **keywords: Any) -> Any:
    """An old name for :func:`vstack`."""
    return run(np.vstack, tup, **keywords)


def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, **keywords: Any) -> Ufunc:
    """Return a ufunc that calls a Python function. See :func:`numpy.frompyfunc`."""
    return Ufunc(np.frompyfunc(func, nin, nout, **keywords))


class vectorize(np.vectorize):
    """:class:`numpy.vectorize`, returning DuckArrays. It decodes its operands whole."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arrays = find((*args, *kwargs.values()), [])
        return fall_back(super().__call__, "numpy.vectorize", args, kwargs, arrays)


class _OpenGrid:
    """See :data:`numpy.ogrid`."""

    def __getitem__(self, key: Any) -> Any:
        return _stored(substitute(np.ogrid[key], wrap_values, np.ndarray), ANYWHERE)


class _FullGrid:
    """See :data:`numpy.mgrid`."""

    def __getitem__(self, key: Any) -> Any:
        lines = np.ogrid[key]
        if isinstance(lines, np.ndarray):
            return _stored(wrap_values(lines), ANYWHERE)
        return _grid(tuple(lines), lines[0].dtype, ANYWHERE)


class _Joiner:
    """See :data:`numpy.r_` and :data:`numpy.c_`."""

    def __init__(self, original: Any, join: Callable[..., Any]) -> None:
        self._original, self._join = original, join

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        arrays = find(items, [])
        plain = all(array._shown() is not None for array in arrays)
        most = 2 if self._join is np.column_stack else 64
        if plain or isinstance(items[0], str) or any(array.ndim > most for array in arrays):
            return fall_back(self._original.__getitem__, "numpy.r_", (items,), {}, arrays)
        parts = [np.r_[x] if isinstance(x, slice) else x for x in items]
        dtype = np.result_type(*[x if np.isscalar(x) else as_array(x).dtype for x in parts])
        parts = [run(np.atleast_1d, as_array(x)).astype(dtype, copy=False) for x in parts]
        return run(self._join, parts)


ogrid, mgrid = _OpenGrid(), _FullGrid()
r_, c_ = _Joiner(np.r_, np.concatenate), _Joiner(np.c_, np.column_stack)


class _EitherArray(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return cls.__subclasscheck__(type(value))

    def __subclasscheck__(cls, kind: type) -> bool:
        if cls is ndarray:
            return issubclass(kind, (DuckArray, np.ndarray))
        return super().__subclasscheck__(kind)


class ndarray(np.ndarray[Any, Any], metaclass=_EitherArray):
    """What scripts check arrays against: DuckArrays and NumPy's arrays are both instances."""

    def __new__(cls, shape: Any, dtype: DTypeLike = None, *args: Any, **kwargs: Any) -> Any:
        if cls is not ndarray:
            return super().__new__(cls, shape, dtype, *args, **kwargs)
        if args or kwargs:
            return store(np.ndarray(shape, dtype, *args, **kwargs), "dense")
        return empty(shape, dtype)


__all__ = [
    "asanyarray",
    "asarray_chkfinite",
    "ascontiguousarray",
    "asfortranarray",
    "bartlett",
    "blackman",
    "c_",
    "diag_indices",
    "fromfile",
    "fromfunction",
    "fromiter",
    "frompyfunc",
    "fromregex",
    "fromstring",
    "genfromtxt",
    "geomspace",
    "hamming",
    "hanning",
    "indices",
    "kaiser",
    "loadtxt",
    "logspace",
    "mask_indices",
    "mgrid",
    "ndarray",
    "ogrid",
    "r_",
    "require",
    "row_stack",
    "tril_indices",
    "triu_indices",
    "vectorize",
]
