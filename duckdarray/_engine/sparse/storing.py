"""Finding the entries of any array, a block at a time."""

from typing import Any

import numpy as np

from duckdarray._base import Array, Box
from duckdarray._engine.passes import prepare
from duckdarray._layout import Layout, box_shape
from duckdarray._memory import scratch
from duckdarray._storage import Computed, View, check_visit
from duckdarray._storage.sparse import (
    INDEX,
    MAX_VISITED,
    Entries,
    Run,
    SparseStorage,
    affordable,
    as_fill,
    differs,
    entries,
    fill_of,
    joined,
    raw,
    steps,
)
from duckdarray.errors import DensifyError


def _check_count(count: int, view: View) -> None:
    if not affordable(count):
        raise DensifyError(
            f"at least {count:,} elements of this array of shape {view.shape} differ from the fill "
            "value, which is more than max_dense_bytes has room for as sparse entries; use "
            "compressed storage, or another fill_value"
        )


def _scanned(view: View, fill: Array) -> Entries:
    """Visit every element, and keep those that are not `fill`."""
    work, weights = prepare([view]), steps(view.shape)
    runs = [Run(np.empty(0, INDEX), np.empty(0, raw(fill).dtype))]
    count = 0

    def task(box: Box) -> Run:
        values = work.views[0].fetch(box)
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

    work.run(task, keep)
    indices, words = joined(runs)
    return Entries(view.shape, indices, words.view(view.dtype), fill)


def find_entries(view: View, fill: Array | None = None) -> Entries:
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


def copy_entries(view: View) -> View | None:
    """Return a C-ordered copy of a sparse view, unless its entries cannot be listed."""
    if view.covers and view.facts.dtype == view.dtype and (own := view.form(SparseStorage)):
        return View(own.snapshot(), Layout.packed(view.shape, view.dtype))
    return None if (listed := entries(view)) is None else listed.view()


def to_sparse(view: View, fill_value: Any = None) -> View:
    """Return a C-ordered sparse copy. One value that is broadcast becomes the fill value."""
    fill = None if fill_value is None else as_fill(fill_value, view.dtype)
    if fill is None and fill_of(view) is None and view.size > 1 and not any(view.layout.strides):
        value = view.constant()
        assert value is not None
        fill = raw(value).copy().view(view.dtype)
    return find_entries(view, fill).view()
