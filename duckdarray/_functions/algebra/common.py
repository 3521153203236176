"""What the linear algebra functions share."""

from collections.abc import Callable
from typing import Any

from duckdarray._array import call_numpy
from duckdarray._base import DType
from duckdarray._storage import Unstreamable, View


def numeric(dtype: DType) -> DType:
    """Return `dtype` if it is one of NumPy's numbers. Anything else is left to NumPy."""
    if dtype.kind not in "biufc":
        raise Unstreamable
    return dtype


def is_small(result_bytes: int, *views: View) -> bool:
    """Tell whether the operands and the result each fit in a tile, so NumPy can do it all."""
    return all(x.fits_tile for x in views) and result_bytes <= max(x.tile_bytes for x in views)


def directly(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call NumPy's own `function`, on operands that are known to be small."""
    own = getattr(function, "_implementation", function)
    return call_numpy(own, function.__name__, args, kwargs)
