"""Conversions, copies and pickles that keep an array sparse."""

import numpy as np

from duckdarray._array.pickling import PACKERS, State
from duckdarray._engine import convert
from duckdarray._engine.sparse_store import to_sparse
from duckdarray._layout import Layout
from duckdarray._storage import Storage, View
from duckdarray._storage.sparse.entries import entries
from duckdarray._storage.sparse.runs import INDEX
from duckdarray._storage.sparse.storage import SparseStorage
from duckdarray._typing import DType
from duckdarray.errors import CorruptDataError


def _copy(view: View) -> View | None:
    buffer = view.buffer
    if convert.covers(view) and isinstance(buffer, SparseStorage) and buffer.dtype == view.dtype:
        return View(buffer.snapshot(), Layout.packed(view.shape, view.dtype))
    listed = entries(view)
    return None if listed is None else listed.view()


def _pack(buffer: SparseStorage, protocol: int) -> State:
    contents = buffer.settled()
    ((indices, words),) = contents.runs
    return {
        "size": buffer.facts.nbytes // buffer.dtype.itemsize,
        "indices": indices,
        "values": np.ascontiguousarray(words).view(np.uint8),
        "fill": contents.fill.tobytes(),
    }


def _unpack(state: State, dtype: DType) -> Storage:
    # Copies, since arrays that travel out of band share the sender's memory.
    size, indices, values = state["size"], np.array(state["indices"], INDEX), state["values"].copy()
    if values.size != indices.size * dtype.itemsize or len(state["fill"]) != dtype.itemsize:
        raise CorruptDataError("the pickle's sparse values do not match its indices and dtype")
    if (np.diff(indices, prepend=-1, append=size) <= 0).any() and indices.size:
        raise CorruptDataError("the pickle's sparse indices are out of order or out of range")
    return SparseStorage(size, indices, values.view(dtype), np.ndarray((), dtype, state["fill"]))


PACKERS["sparse"] = _pack, _unpack
convert.COPIERS["sparse"] = _copy
convert.STORERS["sparse"] = to_sparse
