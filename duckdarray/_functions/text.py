"""Functions that turn an array into text."""

import inspect
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, implements, printing


@implements(np.array2string)
def array2string(*args: Any, **kwargs: Any) -> str:
    settings = inspect.signature(np.array2string).bind(*args, **kwargs).arguments
    return printing.array2string(settings.pop("a"), **settings)


@implements(np.array_repr, dense="always")
def array_repr(
    arr: DuckArray, max_line_width: Any = None, precision: Any = None, suppress_small: Any = None
) -> str:
    return printing.array_repr(
        arr, max_line_width, precision=precision, suppress_small=suppress_small
    )


@implements(np.array_str)
def array_str(
    a: DuckArray, max_line_width: Any = None, precision: Any = None, suppress_small: Any = None
) -> str:
    return array2string(a, max_line_width, precision, suppress_small) if a.ndim else str(a)
