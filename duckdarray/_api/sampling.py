"""Drawing from NumPy's generators a tile at a time, with the values of one whole draw.

NumPy fills a result in C order from one stream, so flat blocks drawn in turn give the same values.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import (
    DuckArray,
    as_duck,
    as_view,
    call_numpy,
    fall_back,
    find,
    from_ndarray,
    stored_among,
    substitute,
    writing,
)
from duckdarray._base import BYTE, INTP, Array, Box, DType, Shape
from duckdarray._engine import tiles_for
from duckdarray._functions.conversion import store
from duckdarray._functions.creation import filled
from duckdarray._functions.placing import Place, place_among
from duckdarray._layout import Blocks, box_shape
from duckdarray._memory import Size, allocator

_COMPRESSED = Place("compressed")
#: The parameters that come before ``size``, and broadcast to it.
_SCALAR = {
    "beta": "a b", "binomial": "n p", "chisquare": "df", "exponential": "scale",
    "f": "dfnum dfden", "gamma": "shape scale", "geometric": "p", "gumbel": "loc scale",
    "hypergeometric": "ngood nbad nsample", "integers": "low high", "laplace": "loc scale",
    "logistic": "loc scale", "lognormal": "mean sigma", "logseries": "p",
    "negative_binomial": "n p", "noncentral_chisquare": "df nonc",
    "noncentral_f": "dfnum dfden nonc", "normal": "loc scale", "pareto": "a", "poisson": "lam",
    "power": "a", "randint": "low high", "random": "", "random_integers": "low high",
    "random_sample": "", "rayleigh": "scale", "standard_cauchy": "", "standard_exponential": "",
    "standard_gamma": "shape", "standard_normal": "", "standard_t": "df",
    "triangular": "left mode right", "uniform": "low high", "vonmises": "mu kappa",
    "wald": "mean scale", "weibull": "a", "zipf": "a",
}  # fmt: skip
#: Each draw is a vector, and these parameters are the same for all.
_VECTOR = {
    "dirichlet": "alpha",
    "multinomial": "n pvals",
    "multivariate_hypergeometric": "colors nsample",
    "multivariate_normal": "mean cov",
}
_AFTER_SIZE = {
    "integers": "dtype endpoint",
    "multivariate_hypergeometric": "method",
    "multivariate_normal": "check_valid tol",
    "randint": "dtype",
    "random": "dtype out",
    "standard_exponential": "dtype method out",
    "standard_gamma": "dtype out",
    "standard_normal": "dtype out",
}


def _named(name: str, names: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    given = dict(zip(names.split(), args, strict=False))
    if len(given) < len(args):
        raise TypeError(f"{name}() takes at most {len(given)} positional arguments")
    for twice in given.keys() & kwargs.keys():
        raise TypeError(f"{name}() got multiple values for argument {twice!r}")
    return given | kwargs


def _shape(size: Any) -> Shape:
    return tuple(np.empty(substitute(size, np.asarray, DuckArray), "V0").shape)


def _kept(result: Any, place: Place) -> Any:
    """Store what NumPy drew whole. A single number stays as it is."""
    if type(result) is np.ndarray:
        result = from_ndarray(result)
    if not isinstance(result, DuckArray):
        return result
    if result.dtype.hasobject:
        return store(result, place)
    on_heap = allocator.on_heap()
    return store(result, place.or_option(), copy=None if on_heap else True)


def _whole(method: Callable[..., Any], given: dict[str, Any], place: Place) -> Any:
    arrays = find(given.values(), [])
    return _kept(fall_back(method, f"random.{method.__name__}", (), given, arrays), place)


def _at_once(count: int, place: Place) -> bool:
    on_heap = place.storage == "dense" and allocator.on_heap()
    return on_heap or count <= 1


def _filled(
    shape: Shape, dtype: DType, block: Callable[[Box], Array], place: Place, vectors: bool = False
) -> DuckArray:
    """Return an array of the blocks that `block` gives when called in C order."""
    place.settings(dtype)
    is_sparse = place.storage == "sparse"
    result = filled(np.empty, shape, dtype, None, _COMPRESSED if is_sparse else place.exact())
    with writing(result) as view:
        for box in tiles_for(shape, dtype, (), whole=(len(shape) - 1,) * vectors):
            view.write(box, block(box))
    return result.store_as("sparse") if is_sparse else place.rounded(result.evaluate())


class _ShortIntegers:
    """Integers of under 32 bits, which NumPy cuts from 32-bit words, rejecting some pieces.

    Each of its calls drops what is left of its last word. Here that is kept for the next block.
    """

    def __init__(self, method: Callable[..., Any], low: int, count: int, dtype: DType) -> None:
        self._method, self._low, self._count, self._dtype = method, low, count, dtype
        self._bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
        self._left = np.empty(0, np.uint32)

    def _accepted(self, words: int) -> Array:
        bits, count = self._bits, self._count
        shifts, ones = np.arange(0, 32, bits, dtype=np.uint32), (1 << bits) - 1
        pieces = (self._method(0, 1 << 32, (words, 1), np.uint32) >> shifts).ravel() & ones
        if self._method.__name__ == "randint":  # masked rejection
            pieces &= (1 << (count - 1).bit_length()) - 1
            return np.asarray(pieces[pieces < count])
        pieces *= count  # Lemire's method
        return np.asarray(pieces[pieces & ones >= (1 << bits) % count] >> bits)

    def __call__(self, box: Box) -> Array:
        shape = box_shape(box)
        size, parts = math.prod(shape), [self._left]
        while (missing := size - sum(map(len, parts))) > 0:
            parts.append(self._accepted(-(-missing * self._bits // 32)))
        values = np.concatenate(parts)
        self._left = values[size:].copy()
        return (values[:size].astype(np.int32) + self._low).astype(self._dtype).reshape(shape)


def _short_integers(
    method: Callable[..., Any], given: dict[str, Any], dtype: DType
) -> _ShortIntegers | None:
    low, high = int(given["low"]), given.get("high")
    low, high = (0, low) if high is None else (low, int(high))
    count = high - low + bool(given.get("endpoint"))
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not least <= low <= low + count - 1 <= most:
        method(**given | {"size": 1})  # which raises
    return _ShortIntegers(method, low, count, dtype) if count > 1 else None


def _scalars(method: Callable[..., Any], given: dict[str, Any], place: Place) -> Any:
    """Draw one number for each element."""
    arrays = {
        key: given[key] for key in _SCALAR[method.__name__].split() if np.ndim(given.get(key, 0))
    }
    if place.storage is None and stored_among(arrays.values()):
        place = _COMPRESSED
    size, out = given.get("size"), given.get("out")
    if out is not None and stored_among([out]):
        return _into(method, given, out)
    if out is not None:
        return call_numpy(method, method.__name__, (), given)
    shape = np.broadcast_shapes(*map(np.shape, arrays.values())) if size is None else _shape(size)
    place = place.settled(math.prod(shape), np.dtype(given.get("dtype")))
    numbers = {
        key: np.asarray(x)[()] if isinstance(x, DuckArray) and key not in arrays else x
        for key, x in given.items()
    }
    dense = not stored_among(arrays.values())
    if (dense and _at_once(math.prod(shape), place)) or not shape:
        return _kept(call_numpy(method, method.__name__, (), numbers), place)
    views = {key: as_view(x).broadcast_to(shape) for key, x in arrays.items()}

    def block(box: Box) -> Array:
        parameters = {key: view.read(box) for key, view in views.items()}
        values: Array = method(**numbers | parameters | {"size": box_shape(box)})
        return values

    dtype = block((slice(0, 0),) * len(shape)).dtype
    if dtype.itemsize < 4:
        if arrays:
            return _whole(method, numbers, place)
        return _filled(shape, dtype, _short_integers(method, numbers, dtype) or block, place)
    return _filled(shape, dtype, block, place)


def _into(method: Callable[..., Any], given: dict[str, Any], out: DuckArray) -> DuckArray:
    if given.get("size") is not None and _shape(given["size"]) != out.shape:
        raise ValueError("size must match out.shape when used together")
    method(**given | {"out": np.empty(0, out.dtype), "size": None})  # NumPy checks the dtype
    layout = out._view().layout
    target = out if layout.is_packed() else out.T
    if not target._view().layout.is_packed() or not out._is_writeable():
        raise ValueError("Supplied output array must be contiguous and writable.")
    with allocator.intermediate():
        drawn = _scalars(method, given | {"out": None, "size": target.shape}, _COMPRESSED)
    target[...] = drawn
    return out


def _vectors(method: Callable[..., Any], given: dict[str, Any], place: Place) -> Any:
    """Draw a vector for each element of ``size``."""
    size = given.get("size")
    # These do not draw one row after another from the same state.
    entangled = (
        given.get("method") == "count"
        or np.ndim(given.get("n", 0))
        or np.ndim(given.get("pvals", 0)) > 1
    )
    given = {key: substitute(x, np.asarray, DuckArray) for key, x in given.items()}
    if size is None or entangled:
        return _whole(method, given, place)
    model, count = method(**given | {"size": 0}), math.prod(_shape(size))
    place = place.settled(count * model.shape[-1], model.dtype)
    if _at_once(count, place):
        return _whole(method, given, place)

    def block(box: Box) -> Array:
        values: Array = method(**given | {"size": box_shape(box)[:-1]})
        return values

    return _filled((*_shape(size), model.shape[-1]), model.dtype, block, place, vectors=True)


def _weighted(source: Any, count: int, size: Any, p: Any) -> Any:
    """Draw indices as NumPy does with replacement: find uniform numbers among the running sums."""
    if p.shape != (count,):
        raise ValueError(
            "p must be 1-dimensional" if p.ndim != 1 else "a and p must have same size"
        )
    with allocator.intermediate():
        # NumPy judges the least weight and the total, in the precision of the weights.
        least, total = np.min(p), np.sum(p, dtype=float)
        source.choice(2, 0, p=np.array([least, total - least], p.dtype))
        sums = np.cumsum(p, dtype=float)
        shares = sums / sums[-1]
        uniform = _scalars(source.random, {"size": size}, _COMPRESSED)
    found = np.searchsorted(shares, uniform, "right")
    return found if size is not None else int(found)


def _choice(source: Any, args: tuple[Any, ...], kwargs: dict[str, Any], place: Place) -> Any:
    given = _named("choice", "a size replace p axis shuffle", args, kwargs)
    pool, axis = given.get("a", 0), given.get("axis", 0)
    legacy = isinstance(source, np.random.RandomState)
    if np.ndim(pool) == 0 or (legacy and np.ndim(pool) > 1):
        pool = None
    else:
        pool = as_duck(pool)
        given["a"] = pool.shape[axis]
        given.pop("axis", None)
    weights = given.get("p")
    is_long = isinstance(weights, DuckArray) and weights.nbytes > Size.BAND.nbytes
    if is_long := is_long and bool(stored_among([weights]) and given.get("replace", True)):
        del given["p"]
    given = {key: substitute(x, np.asarray, DuckArray) for key, x in given.items()}
    size = given.get("size")
    count = 1 if size is None else math.prod(_shape(size))
    wanted = (place if pool is None else Place(place.storage)).settled(count, INTP)
    if is_long:
        picks = _kept(_weighted(source, operator.index(given["a"]), size, weights), wanted)
    elif not given.get("replace", True) or _at_once(count, wanted):
        picks = _whole(source.choice, given, wanted)
    else:
        dtype = source.choice(**given | {"size": 0}).dtype
        picks = _filled(
            _shape(size),
            dtype,
            lambda box: source.choice(**given | {"size": box_shape(box)}),
            wanted,
        )
    if pool is None:
        return picks
    chosen = np.take(pool, picks, axis)
    return chosen if size is None and pool.ndim == 1 else store(chosen, place)


def _reordered(source: Any, x: DuckArray, axis: int) -> Any:
    """NumPy makes the same swaps whatever it shuffles, so shuffling the indices gives its order."""
    if x.ndim == 0:
        raise TypeError("len() of unsized object")
    order = source.permutation(x.shape[np.lib.array_utils.normalize_axis_index(axis, x.ndim)])
    return np.take(x, order, axis)


def _axis_of(source: Any, name: str, args: tuple[Any, ...], kwargs: Any) -> tuple[Any, int]:
    given = _named(name, "x axis", args, kwargs)
    allowed = {"x"} if isinstance(source, np.random.RandomState) else {"x", "axis"}
    if "x" not in given or given.keys() - allowed:
        getattr(source, name)(*args, **kwargs)  # which raises
    return given["x"], operator.index(given.get("axis", 0))


def _shuffle(source: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    x, axis = _axis_of(source, "shuffle", args, kwargs)
    if not isinstance(x, DuckArray):
        source.shuffle(*args, **kwargs)
    elif not stored_among([x]):
        call_numpy(source.shuffle, "shuffle", args, kwargs)
    elif not x._is_writeable():
        raise ValueError("array is read-only")
    elif x.size:
        with allocator.intermediate():
            shuffled = _reordered(source, x, axis)
        x[...] = shuffled


def _permutation(source: Any, args: tuple[Any, ...], kwargs: dict[str, Any], place: Place) -> Any:
    x, axis = _axis_of(source, "permutation", args, kwargs)
    if isinstance(x, DuckArray) and x.ndim and stored_among([x]):
        return store(_reordered(source, x, axis), place)
    if isinstance(x, DuckArray):
        x = np.asarray(x)[()]
    return _kept(source.permutation(x, **({"axis": axis} if axis else {})), place)


def _permuted(
    source: Any, place: Place, /, x: Any, *, axis: int | None = None, out: Any = None
) -> Any:
    if not stored_among((x, out)):
        result = call_numpy(source.permuted, "permuted", (x,), {"axis": axis, "out": out})
        return result if out is not None else _kept(result, place)
    if out is None:
        result = store(x, place, copy=True)
    elif out.shape != np.shape(x):
        raise ValueError("out must have the same shape as x")
    else:
        np.copyto(np.empty(0, out.dtype), np.empty(0, as_view(x).dtype), "safe")
        out[...] = x
        result = out
    if axis is None:
        flat = np.ravel(result, "A")
        _shuffle(source, (flat,), {})
        layout = as_view(result).layout
        if not (layout.is_packed() or as_view(result.T).layout.is_packed()):
            result[...] = flat.reshape(result.shape)
        return result
    with writing(np.moveaxis(result, axis, -1)) as lanes:
        for box in Blocks.flat(
            lanes.shape, Size.BAND.nbytes // lanes.dtype.itemsize, None, (lanes.ndim - 1,)
        ):
            lanes.write(box, source.permuted(lanes.read(box), axis=-1))
    return result


METHODS = frozenset(
    {*_SCALAR, *_VECTOR, "choice", "permutation", "permuted", "rand", "randn", "shuffle"}
)


def draw(source: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Do what the method `name` of the NumPy generator `source` does, and return DuckArrays."""
    if name == "shuffle":
        return _shuffle(source, args, kwargs)
    place = place_among(kwargs, _SCALAR.get(name, "").split())
    if place.names_codec:
        if kwargs.get("out") is not None:
            raise TypeError("out keeps its own codec, so give one or the other")
        place.settled(math.inf, BYTE).settings(BYTE)  # before the stream moves on
    if name == "permuted":
        result = _permuted(source, Place(place.storage), *args, **kwargs)
        return store(result, place) if place.names_codec else result
    if name == "choice":
        return _choice(source, args, kwargs, place)
    if name == "permutation":
        return _permutation(source, args, kwargs, place)
    if name in ("rand", "randn"):
        name, args = "random_sample" if name == "rand" else "standard_normal", (args or None,)
    before = _SCALAR[name] if name in _SCALAR else _VECTOR[name]
    given = _named(name, f"{before} size {_AFTER_SIZE.get(name, '')}", args, kwargs)
    method = getattr(source, name)
    if "size" not in given and all(type(x) in (int, float) for x in given.values()):
        return method(**given)
    return (_scalars if name in _SCALAR else _vectors)(method, given, place)
