"""Copies of an array, in its own storage or another."""

from typing import Any

import numpy as np

from duckdarray._base import BYTE, Array, Axes, Shape, check_dense_size
from duckdarray._codecs import Codec, get_codec
from duckdarray._engine.grain import Grain, Like, tiles_for
from duckdarray._engine.relayout import copy_values, in_order, is_costly
from duckdarray._engine.results import dense_result, encode, filled, new_dense
from duckdarray._engine.sparse.storing import copy_entries, to_sparse
from duckdarray._layout import Layout, inverse
from duckdarray._storage import Deferred, Storage, TileTable, View, hot


def decode(
    view: View, order: Axes | None = None, action: str = "this conversion", *, share: bool = False
) -> Array:
    """Return all of `view` in a new ndarray, on the heap, packed in `order` (default: C).

    `share` is for a caller that only reads, and has bounded the size: it may get any ndarray.
    """
    is_stored = view.memory is None
    if share and (view.fits_tile or not is_stored):
        return view.read()
    if is_stored and not share:
        check_dense_size(view.nbytes, action)
    order = order or tuple(range(view.ndim))
    view = view.transpose(order)
    values = np.empty(view.shape, view.dtype)
    if view.nbytes <= view.tile_bytes and view.layout.is_packed():
        values[...] = view.read()
    elif view.size:
        copy_values(View.of(values), view)
    return values if order == tuple(range(view.ndim)) else values.transpose(inverse(order))


def _shared(view: View, *, deferred: bool) -> View | None:
    """Return a C-ordered copy that needs no decoding, if there is one."""
    if not view.covers or view.facts.dtype != view.dtype or view.facts.derived:
        return None
    layout = Layout.packed(view.shape, view.dtype)
    if view.form(Deferred) is not None:
        # It is never written: an array stores it, as its own tiles, before a write.
        if not deferred or not view.reads_file:
            return View(view.buffer, layout) if deferred else None
    if (table := view.form(TileTable)) is not None and (twin := hot.copied(table)) is not None:
        return View(twin, layout)
    if (found := view.own_tiles()) is None:
        return None
    table = found.table.copy()
    table.is_copy = True
    return View(table, layout)


def _visited(view: View, grain: Grain, dense: View | None) -> View:
    """Return a copy: `dense` if that is given, and otherwise a compressed one."""
    shape, dtype = view.shape, view.dtype
    view.admit()
    if dense is None:
        if not grain.codec.lossy and (value := view.constant()) is not None:
            return filled(shape, value, grain)
        blocks = tiles_for(shape, dtype, grain)
        if grain.codec.lossy or not is_costly(view, blocks):
            return encode(shape, dtype, grain, in_order(view, blocks).fetch)
    result = dense or filled(shape, np.zeros((), dtype), grain)
    copy_values(result, view)
    return result


def _copy(
    view: View, storage: str | None, like: Like, codec: Codec | None = None, **more: Any
) -> View:
    shape, dtype = view.shape, view.dtype
    if storage == "sparse":
        return to_sparse(view, **more)
    if storage == "dense":
        if view.memory is None:
            check_dense_size(view.nbytes, "dense storage")
        return _visited(view, Grain.of(view), new_dense(shape, dtype, None, dense_only=True))
    if storage == "compressed":
        if codec is None and (shared := _shared(view, deferred=False)) is not None:
            return shared
        codec = codec or get_codec()
        codec.check(dtype)
        return _visited(view, Grain.of((), dtype, view.nbytes)._replace(codec=codec), None)
    if like is view and (own := copy_entries(view) or _shared(view, deferred=True)) is not None:
        return own
    view.admit()
    grain = Grain.of(like, dtype, view.nbytes)
    return _visited(view, grain, dense_result(shape, dtype, grain, None))


def copy(
    view: View, order: Axes | None = None, storage: str | None = None, **settings: Any
) -> View:
    """Return a copy packed in `order` (default: C). A whole compressed array shares its tiles.

    It has the `storage` that is named, with its settings. Or else it is stored as a result of its
    size should be, like `view` unless the setting ``like`` is given.
    """
    order = order or tuple(range(view.ndim))
    view = view.transpose(order)
    return _copy(view, storage, settings.pop("like", view), **settings).transpose(inverse(order))


def reshape(view: View, shape: Shape) -> View:
    """Return the elements in C order with a new shape: a view if possible, and else a copy."""
    layout = view.layout.reshaped(shape)
    if layout is None:
        return View(copy(view).buffer, Layout.packed(shape, view.dtype))
    return view.with_layout(layout)


def restored(view: View, storage: str, **settings: Any) -> Storage:
    """Return a `storage` that holds the view's elements at the same offsets."""
    nbytes = view.facts.nbytes
    if view.size:
        view = view.with_layout(view.layout.unbroadcast().ascending()[0])
    result = copy(view, None, storage, **settings)
    if view.covers or not view.size:
        return result.buffer
    # The elements are spread out, so the bytes between them become zeros.
    dtype = BYTE if nbytes % view.dtype.itemsize else view.dtype
    zeros = View.of(np.zeros((), dtype)).broadcast_to((nbytes // dtype.itemsize,))
    codec = result.codec
    spread = copy(zeros, None, storage, **({"codec": codec.exact} if codec else settings)).buffer
    copy_values(View(spread, view.layout), result)
    spread.facts = spread.facts._replace(codec=codec)
    return spread
