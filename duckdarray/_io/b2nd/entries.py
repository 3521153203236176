"""A sparse array in a file: a 1-D array of records, each a flat index and a value."""

import math

import numpy as np

from duckdarray._base import BYTE, Array, Box, DType
from duckdarray._engine import computed
from duckdarray._io import limits
from duckdarray._io.b2nd import seal
from duckdarray._io.b2nd.reader import Sealed
from duckdarray._layout import box_shape
from duckdarray._memory import scratch
from duckdarray._pool import run_each
from duckdarray._storage import OpenArray, View
from duckdarray._storage.sparse import Entries, entries


def _record(dtype: DType) -> DType:
    return np.dtype([("index", "<i8"), ("value", dtype)])


def _opaque(values: Array) -> Array:
    """Copying through this view keeps the gaps in a structured dtype, which tell values apart."""
    return values.view(f"V{values.itemsize}")


def sparse_records(view: View) -> tuple[View, seal.Sparse] | None:
    """Return the records to save and the facts to go with them, if `view` is sparse."""
    listed = entries(view)
    if listed is None:
        return None
    dtype = _record(view.dtype)

    def records(box: Box) -> Array:
        block = scratch.empty(box_shape(box), dtype)
        block["index"] = listed.indices[box]
        _opaque(block["value"])[:] = _opaque(listed.values[box])
        return block

    stored = computed((listed.nnz,), dtype, (), records)
    return stored, seal.Sparse(view.shape, listed.fill.tobytes())


def sparse_fill(contents: Sealed) -> Array:
    """Return a sparse file's 0-d fill value, after checking that the file can be one."""
    sparse, dtype = contents.record.sparse, contents.dtype
    assert sparse is not None
    if (
        dtype.names != ("index", "value")
        or dtype != _record(dtype["value"])
        or len(sparse.fill) != dtype["value"].itemsize
        or len(contents.tiles.shape) != 1
    ):
        raise contents.file.corrupt("it does not hold the entries of a sparse array")
    limits.check_array(contents.file, sparse.shape, dtype["value"], (1 << 62) - 1)
    return np.ndarray((), dtype["value"], sparse.fill)


def sparse_array(contents: OpenArray) -> View | None:
    """Return the sparse array that a file stands for, in memory; or None for any other file."""
    if not isinstance(contents, Sealed) or contents.record.sparse is None:
        return None
    fill, shape, tiles = sparse_fill(contents), contents.record.sparse.shape, contents.tiles
    indices, values = np.empty(tiles.shape, np.int64), np.empty(tiles.shape, fill.dtype)

    def check_rising(part: Array) -> None:
        if part[0] < 0 or part[-1] >= math.prod(shape) or (part[1:] <= part[:-1]).any():
            raise contents.file.corrupt("its sparse indices are out of order or out of range")

    def read(number: int) -> None:
        box = tiles[number]
        block = scratch.empty(box_shape(box), contents.dtype)
        contents.fill(number, block.view(BYTE))
        check_rising(block["index"])  # now, so that a false count fills no memory
        indices[box] = block["index"]
        _opaque(values[box])[:] = _opaque(block["value"])

    run_each(read, len(tiles))
    if indices.size:
        check_rising(indices)
    return Entries(shape, indices, values, fill).pruned().view()
