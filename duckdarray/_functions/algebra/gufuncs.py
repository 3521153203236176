"""``matmul``, ``matvec``, ``vecmat`` and ``vecdot``: the generalized ufuncs."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import as_view, deliver, implements, probe
from duckdarray._base import Axes, DType
from duckdarray._engine import contract
from duckdarray._functions.algebra.common import directly, is_small, numeric
from duckdarray._layout import iteration_order, named_order
from duckdarray._memory import allocator
from duckdarray._storage import View, broadcast_shape

#: The core axes of the operands and of the result. Loop axes are labelled -1, -2 and so on.
_CORES: dict[np.ufunc, tuple[str, str, str]] = {
    np.matmul: ("nk", "km", "nm"),
    np.matvec: ("nk", "k", "n"),
    np.vecmat: ("k", "km", "m"),
    np.vecdot: ("k", "k", ""),
}


def _cores(ufunc: np.ufunc, a: View, b: View) -> list[str]:
    cores = list(_CORES[ufunc])
    for view, optional in (a, "n"), (b, "m"):
        if ufunc is np.matmul and view.ndim == 1:
            cores = [core.replace(optional, "") for core in cores]
    return cores


def _places(keywords: dict[str, Any], which: int, count: int, ndim: int) -> Axes:
    """Return where an argument's core axes are. NumPy has already checked the keywords."""
    if count and "axis" in keywords:
        return normalize_axis_tuple(keywords["axis"], ndim)
    if count and which < len(keywords.get("axes", ())):
        return normalize_axis_tuple(keywords["axes"][which], ndim)
    return tuple(range(ndim - count, ndim))


def _core_last(view: View, places: Axes) -> View:
    return view.transpose([*(axis for axis in range(view.ndim) if axis not in places), *places])


def _loop(view: View, core: str) -> View:
    return view.transpose(range(view.ndim - len(core)))


def _labels(ndim: int, core: str) -> list[Hashable]:
    return [*range(len(core) - ndim, 0), *core]


def _result_dtype(ufunc: np.ufunc, a: View, b: View, out: Any, keywords: dict[str, Any]) -> DType:
    """Let NumPy check the keywords, the dtypes and the numbers of axes."""
    if out is not None:
        if not hasattr(out, "dtype"):
            raise TypeError("return arrays must be of ArrayType")
        ufunc(probe(a), probe(b), out=probe(as_view(out)), **keywords)
        if np.ndim(out) > max(a.ndim, b.ndim):  # the result's axes are counted in `out`
            keywords = {k: v for k, v in keywords.items() if k in ("dtype", "signature", "casting")}
    return numeric(np.asarray(ufunc(probe(a), probe(b), **keywords)).dtype)


def _product(ufunc: np.ufunc, x1: Any, x2: Any, out: Any, keywords: dict[str, Any]) -> Any:
    a, b = given = as_view(x1), as_view(x2)
    if out is None and not keywords and a.size and is_small(_bytes_bound(a, b), a, b):
        return directly(ufunc, x1, x2)
    dtype = _result_dtype(ufunc, a, b, out, keywords)
    first, second, last = _cores(ufunc, a, b)
    a = _core_last(a, _places(keywords, 0, len(first), a.ndim))
    b = _core_last(b, _places(keywords, 1, len(second), b.ndim))
    mine, theirs = a.shape[-1], b.shape[-len(second)]
    if mine != theirs:
        raise ValueError(
            f"{ufunc.__name__}: Input operand 1 has a mismatch in its core dimension 0, with "
            f"gufunc signature {ufunc.signature} (size {theirs} is different from {mine})"
        )
    loops = [_loop(a, first), _loop(b, second)]
    ndim = len(broadcast_shape(loops))
    kept = bool(keywords.get("keepdims"))
    total = ndim + len(last) + kept if out is None else np.ndim(out)
    places = _places(keywords, 2, len(last) + kept, total)
    # Where each axis of (loop axes, core axes) goes in the result.
    goes = [*(axis for axis in range(total) if axis not in places), *places]
    order = named_order(keywords.get("order"))
    if order == "A":
        order = "F" if all(x.layout.is_fortran() for x in given) else "C"
    if order == "K" or out is not None:
        memory = iteration_order([x.layout.with_ndim(ndim) for x in loops])
        memory += tuple(range(ndim, ndim + len(last)))
    else:
        memory = tuple(sorted(range(ndim + len(last)), key=goes.__getitem__, reverse=order == "F"))
    labels = _labels(a.ndim, first), _labels(b.ndim, second), _labels(ndim + len(last), last)
    conjugate = ufunc in (np.vecdot, np.vecmat)
    with allocator.intermediate(out is not None):
        result = contract(
            a, labels[0], b, labels[1], labels[2], dtype, order=memory, conjugate=conjugate
        )
    if kept:
        result = result[..., None]
    if out is not None:  # its loop axes take part in broadcasting
        wanted = _core_last(as_view(out), places).shape[: total - len(places)]
        while result.ndim > total and result.shape[0] == 1:
            result = result[0]
        result = result.broadcast_to(wanted + result.shape[result.ndim - len(places) :])
    return deliver(result.transpose(np.argsort(goes).tolist()), out)


def _bytes_bound(a: View, b: View) -> int:
    """Return a bound on the size of a product that sums over the last axis of `a`."""
    return (
        a.size
        * b.size
        // math.prod(a.shape[-1:]) ** 2
        * 2
        * max(a.dtype.itemsize, b.dtype.itemsize)
    )


def _register(ufunc: np.ufunc) -> None:
    @implements(ufunc)
    def product(x1: Any, x2: Any, /, out: tuple[Any] | None = None, **keywords: Any) -> Any:
        return _product(ufunc, x1, x2, None if out is None else out[0], keywords)


for _ufunc in _CORES:
    _register(_ufunc)


@implements(np.linalg.matmul)
def linalg_matmul(x1: Any, x2: Any, /) -> Any:
    return np.matmul(x1, x2)


@implements(np.linalg.vecdot)
def linalg_vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return _product(np.vecdot, x1, x2, None, {"axis": axis})
