"""What the compiled core exports as the buffer of a dense array."""

import numpy as np

from duckdarray._array.core import Core
from duckdarray._base import Array


def _is_described(values: Array) -> bool:
    """``np.asarray`` prefers a buffer to ``__array__``, so the format must give the dtype back."""
    if values.dtype.kind in "biufcSU":
        return values.dtype.metadata is None and values.dtype.names is None
    try:
        back = np.asarray(values.data).dtype
    except (ValueError, TypeError, RuntimeError):
        return False
    return back == values.dtype and repr(back) == repr(values.dtype) and not back.hasobject


def exported(array: Core, with_format: bool) -> Array | None:
    """Return the ndarray whose buffer the array's is, if it has one."""
    values = array._shown()
    if values is None or (with_format and not _is_described(values)):
        return None
    return values.view()
