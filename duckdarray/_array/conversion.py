"""From a DuckArray to an ndarray, a Python scalar or bytes."""

import io
import sys
from typing import Any

import numpy as np

from duckdarray._array.core import Core, stand_ins
from duckdarray._array.direct import WARN_BYTES, read_all
from duckdarray._array.undispatched import AS_STRIDED, with_surroundings
from duckdarray._base import Array, check_dense_size, format_size, get_options
from duckdarray._engine import cast, decode, prepare
from duckdarray._layout import copy_order, named_order
from duckdarray._memory import allocator, events
from duckdarray.errors import DensifyWarning


def to_array(array: Core, dtype: Any = None, copy: bool | None = None) -> Array:
    """``__array__``, which other libraries call unasked. So a large decode warns."""
    caller = sys._getframe().f_back
    if caller and caller.f_code is AS_STRIDED and array.size and array._shown() is None:
        values = with_surroundings(array._view(), caller.f_locals)
        values.setflags(write=False)
        warn_decoded(array, values.base.nbytes)  # type: ignore[union-attr]
        return values
    values = decoded(array, dtype, copy)
    if values.nbytes > WARN_BYTES and array._ndarray() is None and events.running.get() is None:
        warn_decoded(array, values.nbytes)
    return values


def warn_decoded(array: Core, nbytes: int) -> None:
    """Warn if a decode that the user did not ask for by name is large."""
    if nbytes > WARN_BYTES and get_options().fallback != "allow":
        events.warn(
            f"a {array.storage} array was decoded whole, to {format_size(nbytes)}, "
            "because an ndarray was asked for; to_numpy() does so without a warning",
            DensifyWarning,
        )


def decoded(array: Core, dtype: Any = None, copy: bool | None = None) -> Array:
    """Return a view of dense storage and a read-only copy of any other, or a `copy` of either."""
    if (values := array._ndarray() if copy else array._shown()) is not None:
        return np.array(values.view(), dtype, copy=copy)
    if copy is False:
        raise ValueError(
            f"an ndarray of a {array.storage} array needs a copy, so copy=False cannot be met"
        )
    view = array._view()
    if events.running.get() is not None:  # a streamed function let NumPy convert an argument
        values = read_all(view)
    else:
        if dtype is not None and view.dtype.kind in "biuf" and np.dtype(dtype).kind in "biufc":
            if np.dtype(dtype) != view.dtype:  # on the way, so that only the result is whole
                with allocator.intermediate():
                    view = cast(view, np.dtype(dtype))
        values = decode(view, copy_order(view.layout), "numpy.asarray")
        if not view.fits_tile:
            events.fell_back("numpy.asarray", view.nbytes)
    values = np.asarray(values, dtype)
    if not (copy or get_options().writeable_copies):
        values.setflags(write=False)  # a write could not reach this array, so let it fail
    return values


def memory_of(array: Core, name: str) -> Array:
    """Return a dense array's own memory, for the attribute `name`."""
    if (values := array._shown()) is None:
        raise AttributeError(
            f"a {array.storage} array has no {name!r}, since its elements are not in memory as "
            "they are; use numpy.asarray(a) for a copy, or a.store_as('dense')"
        )
    return values.view()


def lone(array: Core) -> Any:
    """Return the array if it has one element at most, and else something that fails alike."""
    if (values := array._ndarray()) is not None:
        return values
    return array._view().read() if array.size <= 1 else stand_ins(array)


def item(array: Core, args: tuple[Any, ...]) -> Any:
    if (values := array._ndarray()) is not None:
        return values.item(*args)
    stand_ins(array).item(*args)
    index = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
    if len(index) <= 1:
        index = np.unravel_index(int(index[0]) % array.size if index else 0, array.shape)
    return array._view()[tuple(map(int, index))].read().item()


def to_bytes(array: Core, order: Any) -> bytes:
    if (values := array._ndarray()) is not None:
        return values.tobytes(order)
    view, order, sink = array._view(), named_order(order, "C"), io.BytesIO()
    check_dense_size(view.nbytes, "tobytes")
    view = view.transpose(copy_order(view.layout, "C" if order == "K" else order))
    prepare([view]).stream(lambda _, block: block.tobytes(), sink.write)
    return sink.getvalue()
