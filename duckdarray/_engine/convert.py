"""Copies of an array, in its own storage or another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._codecs import Codec, get_codec
from duckdarray._engine import output
from duckdarray._engine.grain import Grain
from duckdarray._engine.map import prepared, reads_file
from duckdarray._engine.relayout import copy_values, is_costly, read_or_constant
from duckdarray._layout import Layout, inverse
from duckdarray._layout.layout import BYTE
from duckdarray._options import get_options
from duckdarray._sizes import format_size
from duckdarray._storage import Deferred, Storage, TileTable, View
from duckdarray._typing import Array, Axes, Shape
from duckdarray.errors import DensifyError

#: For each storage, a function that gives a C-ordered copy in that storage, or None.
COPIERS: dict[str, Callable[[View], View | None]] = {}


def check_dense_size(nbytes: int, action: str) -> None:
    """Refuse a decode past ``max_dense_bytes``, before anything is allocated."""
    limit = get_options().max_dense_bytes
    if nbytes > limit:
        raise DensifyError(
            f"{action} would decode {nbytes:,} bytes ({format_size(nbytes)}), which is more than "
            f"max_dense_bytes ({format_size(limit)}); work on slices, or raise that option"
        )


def decode(view: View, order: Axes | None = None, action: str = "this conversion") -> Array:
    """Return all of `view` in a new ndarray, on the heap, packed in `order` (default: C)."""
    if not view.is_dense:
        check_dense_size(view.nbytes, action)
    order = order or tuple(range(view.ndim))
    view = view.transpose(order)
    values = np.empty(view.shape, view.dtype)
    if view.nbytes <= view.tile_bytes and view.layout.is_packed():
        values[...] = view.read()
    elif view.size:
        copy_values(View.of(values), view)
    return values if order == tuple(range(view.ndim)) else values.transpose(inverse(order))


def covers(view: View) -> bool:
    """Tell whether a view is all of its buffer, in C order."""
    layout = view.layout
    return layout.offset == 0 and layout.nbytes == view.facts.nbytes and layout.is_packed()


def _share(view: View) -> Storage | None:
    """Return a buffer with the same C-ordered contents, if that needs no decoding."""
    if not covers(view) or view.facts.dtype != view.dtype:
        return None
    if type(view.buffer) is Deferred and not reads_file(view):
        return view.buffer  # never written: an array stores it, as its own tiles, before a write
    if (found := view.own_tiles()) is None:
        return None
    shared = found.table.copy()
    shared.is_copy = True
    return shared


def _copy(view: View, grain: Grain, *, always_compressed: bool) -> View:
    shape, dtype = view.shape, view.dtype
    view.admit()
    dense = None if always_compressed else output.dense_result(shape, dtype, grain, None)
    if dense is not None:
        copy_values(dense, view)
        return dense
    if not grain.codec.lossy and (value := view.constant()) is not None:
        return output.filled(shape, value, grain)
    blocks = output.result_tiles(shape, dtype, grain)
    if is_costly(view, blocks) and not grain.codec.lossy:
        result = output.filled(shape, np.zeros((), dtype), grain)
        copy_values(result, view)
        return result
    source = prepared(view, blocks)
    return output.encode(shape, dtype, grain, lambda box: read_or_constant(source, box))


def copy(view: View, order: Axes | None = None) -> View:
    """Return a copy packed in `order` (default: C), stored as a result of its size should be.

    A whole compressed array shares its tiles with the copy.
    """
    order = order or tuple(range(view.ndim))
    view = view.transpose(order)
    copier = COPIERS.get(view.storage)
    if copier is not None and (own := copier(view)) is not None:
        result = own
    elif (shared := _share(view)) is not None:
        result = View(shared, Layout.packed(view.shape, view.dtype))
    else:
        result = _copy(view, Grain.of(view), always_compressed=False)
    return result.transpose(inverse(order))


def reshape(view: View, shape: Shape) -> View:
    """Return the elements in C order with a new shape: a view if possible, and else a copy."""
    layout = view.layout.reshaped(shape)
    if layout is None:
        return View(copy(view).buffer, Layout.packed(shape, view.dtype))
    return view.with_layout(layout)


def _to_dense(view: View) -> View:
    if not view.is_dense:
        check_dense_size(view.nbytes, "dense storage")
    result = output.new_dense(view.shape, view.dtype)
    copy_values(result, view)
    return result


def _to_compressed(view: View, codec: Codec | None = None) -> View:
    if codec is None and type(view.buffer) is TileTable and (shared := _share(view)):
        return View(shared, Layout.packed(view.shape, view.dtype))
    codec = codec or get_codec()
    codec.check(view.dtype)
    return _copy(view, Grain.fresh(view.dtype, codec, nbytes=view.nbytes), always_compressed=True)


#: For each storage, a function that gives a C-ordered copy of a view, and takes its own settings.
STORERS: dict[str, Callable[..., View]] = {"dense": _to_dense, "compressed": _to_compressed}


def convert(view: View, storage: str, order: Axes | None = None, **settings: Any) -> View:
    """Return a copy in `storage`, packed in `order` (default: C)."""
    order = order or tuple(range(view.ndim))
    return STORERS[storage](view.transpose(order), **settings).transpose(inverse(order))


def convert_buffer(view: View, storage: str, **settings: Any) -> Storage:
    """Return a buffer in `storage` that holds the view's elements at the same offsets."""
    nbytes = view.facts.nbytes
    if view.size == 0:
        return convert(view, storage, **settings).buffer
    view = view.with_layout(view.layout.unbroadcast().ascending()[0])
    result = convert(view, storage, **settings)
    if covers(view):
        return result.buffer
    # The elements are spread out, so the bytes between them become zeros.
    dtype = BYTE if nbytes % view.dtype.itemsize else view.dtype
    zeros = View.of(np.zeros((), dtype)).broadcast_to((nbytes // dtype.itemsize,))
    codec = result.codec
    spread = convert(zeros, storage, **({"codec": codec.exact} if codec else settings)).buffer
    copy_values(View(spread, view.layout), result)
    spread.facts = spread.facts._replace(codec=codec)
    return spread
