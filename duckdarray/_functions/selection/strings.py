"""The functions of ``np.strings`` that are not ufuncs."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import as_view, call_numpy, dummy, implements, wrap, wrap_values
from duckdarray._base import Array
from duckdarray._engine import elementwise, fold
from duckdarray._storage import View, broadcast_shape, streamable

#: Parameters that are not broadcast against the strings.
_SETTINGS = frozenset({"encoding", "errors"})
_SAME_WIDTH = "capitalize", "lower", "swapcase", "title", "upper"
_FITTED = "center", "decode", "encode", "expandtabs", "ljust", "mod", "multiply", "replace", "rjust"


def _mapped(kernel: Callable[..., Array], views: list[View], *, same_width: bool) -> Any:
    """Where the longest result sets the width, a first pass measures it."""
    if same_width:
        dtype = kernel(*map(dummy, views)).dtype
    else:
        dtype = fold(views, lambda *blocks: kernel(*blocks).dtype, np.promote_types)
    if dtype.itemsize == 0:
        return wrap_values(np.ndarray(broadcast_shape(views), dtype))
    return wrap(elementwise(kernel, views, streamable(dtype), order="C"))


def _register(function: Any, parts: int = 0, *, same_width: bool = False) -> None:
    @implements(function)
    def streamed(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        settings = {name: given.pop(name) for name in _SETTINGS & given.keys()}
        for name in {"old", "new"} & given.keys():
            kind = getattr(given["a"], "dtype", None)
            if kind is not None and not hasattr(given[name], "dtype"):  # as replace casts literals
                given[name] = np.asarray(given[name]).astype(kind)
        views = [as_view(value) for value in given.values()]
        shape = broadcast_shape(views)
        if not shape or 0 in shape:
            return call_numpy(function, function.__name__, args, kwargs)

        def kernel(*blocks: Array) -> Any:
            return function(**dict(zip(given, blocks, strict=True)), **settings)

        def part(number: int) -> Any:
            pick = operator.itemgetter(number)
            return _mapped(lambda *blocks: pick(kernel(*blocks)), views, same_width=False)

        if parts:
            return tuple(map(part, range(parts)))
        return _mapped(kernel, views, same_width=same_width)


for _name in _SAME_WIDTH:
    _register(getattr(np.strings, _name), same_width=True)
for _name in (*_FITTED, "zfill"):
    _register(getattr(np.strings, _name))
_register(np.strings.partition, 3)
_register(np.strings.rpartition, 3)
