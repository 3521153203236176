"""What the linear algebra functions share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, as_view, call_numpy, wrap
from duckdarray._engine.grain import Grain, fits_tile
from duckdarray._memory import allocator
from duckdarray._storage import Unstreamable, View
from duckdarray._typing import Array, DType


def duck(value: Any) -> Any:
    """Return an array-like or a View as a DuckArray, for reading."""
    if isinstance(value, DuckArray):
        return value
    return wrap(value if isinstance(value, View) else as_view(value))


def numeric(dtype: DType) -> DType:
    """Return `dtype` if it is one of NumPy's numbers. Anything else is left to NumPy."""
    if dtype.kind not in "biufc":
        raise Unstreamable
    return dtype


def ones(view: View) -> Array:
    """Return one element with the same axes and dtype, on which NumPy can check a call."""
    return np.ones((1,) * view.ndim, view.dtype)


def stand_in(view: View) -> Array:
    """Return an ndarray of the same shape and dtype that takes no memory."""
    return np.broadcast_to(np.zeros((), view.dtype), view.shape)


def aside(out: Any) -> AbstractContextManager[None]:
    """Within this block, a result that will be copied into `out` is only an intermediate."""
    return nullcontext() if out is None else allocator.intermediate()


def is_small(result_bytes: int, *views: View) -> bool:
    """Tell whether the operands and the result each fit in a tile, so NumPy can do it all."""
    return all(map(fits_tile, views)) and result_bytes <= Grain.of(*views).tile_bytes


def directly(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call NumPy's own `function`, on operands that are known to be small."""
    own = getattr(function, "_implementation", function)
    return call_numpy(own, function.__name__, args, kwargs)
