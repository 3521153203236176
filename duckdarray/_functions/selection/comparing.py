"""Comparing whole arrays, exactly or within a tolerance."""

import operator
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import as_operand, as_view, deliver, dummy, implements, wrap
from duckdarray._base import BOOL, Array
from duckdarray._engine import elementwise
from duckdarray._memory import allocator
from duckdarray._storage import View


def _close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: Any) -> View:
    kernel = partial(np.isclose, equal_nan=bool(equal_nan))
    operands = [as_operand(value) for value in (a, b, rtol, atol)]
    kernel(*map(dummy, operands))
    return elementwise(kernel, operands, BOOL, name="subtract")


@implements(np.isclose, dense="large")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return deliver(_close(a, b, rtol, atol, equal_nan))


@implements(np.allclose, dense="large")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> bool:
    with allocator.intermediate():
        return bool(np.all(wrap(_close(a, b, rtol, atol, equal_nan))))


def _alike(one: Array, other: Array) -> Any:
    return (one == other) | (np.isnan(one) & np.isnan(other))


def _equal(one: View, other: View, equal_nan: bool) -> bool:
    np.array_equal(dummy(one), dummy(other), equal_nan)
    with allocator.intermediate():
        same = elementwise(_alike if equal_nan else operator.eq, [one, other], BOOL)
        return bool(np.all(wrap(same)))


def _views(a1: Any, a2: Any) -> tuple[View, View] | None:
    try:
        return as_view(a1), as_view(a2)
    except ValueError:  # a ragged list equals no array
        return None


@implements(np.array_equal, dense="large")
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> bool:
    if a1 is None or a2 is None:
        return False
    views = _views(a1, a2)
    if views is None or views[0].shape != views[1].shape:
        return False
    return bool(equal_nan and a1 is a2) or _equal(*views, bool(equal_nan))


@implements(np.array_equiv, dense="large")
def array_equiv(a1: Any, a2: Any) -> bool:
    if (views := _views(a1, a2)) is None:
        return False
    try:
        np.broadcast_shapes(views[0].shape, views[1].shape)
    except ValueError:
        return False
    return _equal(*views, False)
