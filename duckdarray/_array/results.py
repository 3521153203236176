"""Handing a function's result to the caller."""

from typing import Any

import numpy as np

from duckdarray._array.core import wrap, writing
from duckdarray._engine.map import assign
from duckdarray._storage import View


def deliver(result: View, out: Any = None, *, casting: Any = "unsafe", scalar: bool = True) -> Any:
    """Return a new result as NumPy would: copied into `out` if given, or a scalar if 0-d."""
    if isinstance(out, tuple):
        (out,) = out
    if out is None:
        return result.read().copy()[()] if scalar and result.ndim == 0 else wrap(result)
    with writing(out, "output array") as target:
        if target.shape != result.shape:
            raise ValueError(
                f"the output has shape {target.shape}, but the result has shape {result.shape}"
            )
        if casting != "unsafe":
            np.copyto(np.empty(0, target.dtype), np.empty(0, result.dtype), casting)
        assign(target, result)
    return out
