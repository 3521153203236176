"""Sums, products and places of extremes that pass over NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array import as_view, implements, nontrivial, probe, wrap
from duckdarray._base import INTP, NO_VALUE, Array, Box
from duckdarray._engine import elementwise
from duckdarray._functions.reducers import ArgReducer, without_nans
from duckdarray._functions.reductions import (
    aside_unless_dense,
    out_probe,
    reduced_axes,
    run_reduction,
)


def _replaced(block: Array, value: float) -> Array:
    missing = np.isnan(block)
    if not missing.any():
        return block
    return without_nans(block) if value == 0 else np.where(missing, block.dtype.type(value), block)


class _NanArg(ArgReducer):
    """The state also tells whether each lane has met a number."""

    entries = None

    def partial(self, box: Box, *blocks: Array) -> Any:
        (block,) = blocks
        worst = -np.inf if self._function is np.argmax else np.inf
        empty = np.isnan(block).all(self.axes, keepdims=True)
        return super().partial(box, _replaced(block, worst)), empty

    def merge(self, first: Any, second: Any) -> Any:
        return super().merge(first[0], second[0]), first[1] & second[1]

    def finish(self, state: Any) -> Array:
        if state[1].any():
            raise ValueError("All-NaN slice encountered")
        return super().finish(state[0])


def _register_total(function: Callable[..., Any], plain: Callable[..., Any], neutral: int) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def total(a: Any, *args: Any, **kwargs: Any) -> Any:
        view = as_view(a)
        if view.dtype.kind in "fc":
            with aside_unless_dense(view):
                a = wrap(elementwise(lambda x: _replaced(x, neutral), [view], view.dtype))
        return plain(a, *args, **kwargs)


def _register_arg(function: Callable[..., Any], plain: Callable[..., Any]) -> None:
    @implements(function, dense="large", direct_if_small=True)
    def arg(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = NO_VALUE) -> Any:
        view = as_view(a)
        if view.dtype.kind not in "fc" or view.size == 0:
            return plain(a, axis, out, keepdims=keepdims)
        function(probe(nontrivial(a)), axis, out_probe(view, out), keepdims=True)
        reducer = _NanArg(plain, view.shape, reduced_axes(axis, view.ndim))
        return run_reduction([view], reducer, INTP, keepdims, out)


_register_total(np.nansum, np.sum, 0)
_register_total(np.nanprod, np.prod, 1)
_register_arg(np.nanargmin, np.argmin)
_register_arg(np.nanargmax, np.argmax)
