"""An array's entries, in the forms that other libraries take."""

from typing import Any

import numpy as np

from duckdarray._array.core import Core
from duckdarray._base import Array, check_dense_size, one_of, require
from duckdarray._engine import copy, fold
from duckdarray._memory import allocator
from duckdarray._storage import View, is_streamable
from duckdarray._storage.sparse import (
    Entries,
    SparseStorage,
    differs,
    differs_beyond_sign,
    entries,
    fill_of,
)

_FORMATS = ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")


def _plain_view(array: Core) -> View:
    if not is_streamable(array.dtype):
        raise TypeError(f"an array of dtype {array.dtype} has no sparse form")
    return array._view()


def listed_entries(array: Core) -> Entries:
    """Return the elements that differ from the fill value, or else from zero."""
    view = _plain_view(array)
    if (listed := entries(view)) is None:
        fill = fill_of(view)
        with allocator.using(allocator.HEAP):
            listed = entries(copy(view, None, "sparse", fill_value=0 if fill is None else fill))
    assert listed is not None
    return listed


def fill_value(array: Core) -> Any:
    if (fill := fill_of(array._view()) if is_streamable(array.dtype) else None) is None:
        has_entries = is_streamable(array.dtype) and array._view().form(SparseStorage) is not None
        kind = "cuts unlike parts from one" if has_entries else "is not sparse"
        raise AttributeError(f"this array has no fill_value, since it {kind}")
    return fill.copy()[()]


def count_entries(array: Core) -> int:
    view = _plain_view(array)
    if view.size == 0:
        return 0
    own = view.with_layout(view.layout.unbroadcast().ascending()[0])
    if (listed := entries(own)) is not None:
        return listed.nnz * (view.size // own.size)
    fill = np.zeros((), view.dtype) if (known := fill_of(view)) is None else known
    return fold([view], lambda block: int(np.count_nonzero(differs(block, fill))), int.__add__)


def to_csr(array: Core) -> tuple[Array, Array, Array]:
    if array.ndim != 2:
        raise ValueError(f"CSR needs 2 axes, and this array has {array.ndim}; use to_coo()")
    check_dense_size(8 * array.shape[0], "the indptr of so many rows")
    listed = listed_entries(array)
    return listed.values.copy(), listed.indices % max(1, array.shape[1]), listed.row_starts()


def to_scipy(array: Core, format: str) -> Any:
    one_of(format, "format", _FORMATS)
    sparse, view = require("scipy.sparse", "to_scipy"), _plain_view(array)
    dtype = view.dtype.newbyteorder("=")
    if dtype.kind not in "biufc" or dtype == np.float16:
        raise TypeError(f"scipy.sparse has no dtype {view.dtype}; cast the array first")
    fill = fill_of(view)
    if fill is not None and differs_beyond_sign(fill, np.zeros((), view.dtype)):
        raise ValueError(
            f"scipy.sparse leaves out only zeros, and this array's fill value is {fill}; use "
            "to_coo(), or duckdarray.sparse(a, fill_value=0) first"
        )
    listed = listed_entries(array)
    # Some of SciPy's and scikit-learn's routines take only 32-bit indices.
    index = np.int32 if max((*view.shape, listed.nnz)) < 1 << 31 else np.int64
    coordinates = tuple(listed.coordinates().astype(index, copy=False))
    result = sparse.coo_array((listed.values.astype(dtype), coordinates), shape=view.shape)
    result.has_canonical_format = True
    return result.asformat(format)
