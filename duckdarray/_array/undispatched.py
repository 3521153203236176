"""NumPy's own code that does not dispatch, and would go wrong in silence. It is known by its frame.

``as_strided`` lays an array's strides over what ``__array__`` gives, so in a packed copy it would
read the wrong elements, and past the end. An ndarray's ``mean``, ``var`` and ``std`` add up into
``out=``, and then finish in place only if that is an ndarray.
"""

import inspect
from collections.abc import Mapping
from types import FrameType
from typing import Any

import numpy as np

from duckdarray._base import Array
from duckdarray._engine import decode
from duckdarray._layout import Layout
from duckdarray._memory import calling_frame
from duckdarray._storage import View

AS_STRIDED = inspect.unwrap(np.lib.stride_tricks.as_strided).__code__


def with_surroundings(view: View, call: Mapping[str, Any]) -> Array:
    """Return a copy with the view's own strides, amid all that `call` of as_strided will reach."""
    own, wanted = view.layout, view.strided(call["shape"], call["strides"])
    starts, stops = zip(*[x.span() for x in (own, wanted) if x.size], strict=True)
    span = view.with_layout(Layout.of_bytes(min(starts), max(stops)))
    return own.over(decode(span, None, "numpy's as_strided"), min(starts))


class _Unfinished(np.ndarray[Any, Any]):
    """Passes on to `target` the ufuncs that NumPy applies in place, and then gives way to it."""

    target: Any
    steps: int

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        ufunc(self.target, *inputs[1:], **kwargs | {"out": self.target})
        self.steps -= 1
        return self if self.steps else self.target


def _is_numpys(frame: FrameType | None, name: str) -> bool:
    place = frame and (frame.f_globals.get("__name__"), frame.f_code.co_name)
    return place == ("numpy._core._methods", name)


def for_caller(total: Any) -> Any:
    """Return what a reduction into ``out=`` must, so that a mean or a variance gets finished."""
    frame = calling_frame()[0]
    if not (_is_numpys(frame, "_mean") or _is_numpys(frame, "_var")):
        return total
    result = _Unfinished(0)
    result.target, result.steps = total, 1 + _is_numpys(frame.f_back, "_std")
    return result
