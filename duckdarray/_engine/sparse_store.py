"""Finding the entries of any array, a block at a time."""

from typing import Any

import numpy as np

from duckdarray._engine.grain import Grain
from duckdarray._engine.map import prepared
from duckdarray._engine.relayout import read_or_constant
from duckdarray._layout import box_shape
from duckdarray._memory import scratch
from duckdarray._pool import run
from duckdarray._storage import Computed, View
from duckdarray._storage.sparse.entries import Entries, entries, fill_of
from duckdarray._storage.sparse.grid import steps
from duckdarray._storage.sparse.runs import INDEX, Run, affordable, differs, joined, raw
from duckdarray._storage.sparse.storage import MAX_VISITED
from duckdarray._storage.view import check_visit
from duckdarray._typing import Array, DType
from duckdarray.errors import DensifyError


def as_fill(value: Any, dtype: DType) -> Array:
    """Return a user's fill value as a 0-d array. Floats may round, and nothing else may change."""
    fill = np.zeros((), dtype)
    if type(value) is int and value == 0:  # also for text, dates and records
        return fill
    if not dtype.names and np.ndim(value):
        raise ValueError(f"fill_value must be a scalar, not an array of shape {np.shape(value)}")
    problem = f"fill_value {value!r} cannot be held by dtype {dtype}"
    if dtype.kind in "biuf" and np.iscomplexobj(value):
        raise ValueError(problem)
    try:
        with np.errstate(all="raise"):
            fill[()] = value
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"{problem}: {error}") from None
    if dtype.kind in "biu" and fill != value:
        raise ValueError(problem)
    if dtype.kind in "SU" and fill != np.array(value, dtype.kind):
        raise ValueError(problem)
    return fill


def _check_count(count: int, view: View) -> None:
    if not affordable(count):
        raise DensifyError(
            f"at least {count:,} elements of this array of shape {view.shape} differ from the fill "
            "value, which is more than max_dense_bytes has room for as sparse entries; use "
            "compressed storage, or another fill_value"
        )


def _scanned(view: View, fill: Array) -> Entries:
    """Visit every element, and keep those that are not `fill`."""
    view.admit()
    blocks, weights = Grain.of(view).blocks(view.shape, view.dtype), steps(view.shape)
    source = prepared(view, blocks)
    runs = [Run(np.empty(0, INDEX), np.empty(0, raw(fill).dtype))]
    count = 0

    def task(index: int) -> Run:
        box = blocks[index]
        values = read_or_constant(source, box)
        if values.ndim == 0 and not differs(values, fill):
            return runs[0]
        words = scratch.contiguous(np.broadcast_to(raw(values), box_shape(box))).reshape(-1)
        # The gaps in a record count, since another view of the buffer may show them.
        compared = fill if fill.dtype.kind in "fc" else raw(fill)
        keys = np.flatnonzero(differs(words.view(compared.dtype), compared))
        start = sum(part.start * weight for part, weight in zip(box, weights, strict=True))
        return Run(keys + start, words[keys])

    def keep(found: Run) -> None:
        nonlocal count
        if found:
            count += found.size
            _check_count(count, view)
            runs.append(found)

    run(task, len(blocks), keep, weight=blocks.elements * view.dtype.itemsize)
    indices, words = joined(runs)
    return Entries(view.shape, indices, words.view(view.dtype), fill)


def gather_entries(view: View, fill: Array | None = None) -> Entries:
    """Return the elements that differ from `fill`: by default the view's own, or else zero."""
    own = fill_of(view)
    if fill is None:
        fill = np.zeros((), view.dtype) if own is None else own
    if view.size == 0:
        return Entries.none(view.shape, fill)
    if own is not None and not differs(own, fill) and (listed := entries(view)) is not None:
        return listed
    if type(view.buffer) is Computed:  # a creation function's, which nobody has had to store
        check_visit(view.layout, MAX_VISITED)
    if (value := view.constant()) is not None:
        if not differs(value, fill):
            return Entries.none(view.shape, fill)
        _check_count(view.size, view)
    return _scanned(view, fill)


def to_sparse(view: View, fill_value: Any = None) -> View:
    """Return a C-ordered sparse copy. One value that is broadcast becomes the fill value."""
    fill = None if fill_value is None else as_fill(fill_value, view.dtype)
    if fill is None and fill_of(view) is None and view.size > 1 and not any(view.layout.strides):
        value = view.constant()
        assert value is not None
        fill = raw(value).copy().view(view.dtype)
    return gather_entries(view, fill).view()
